"""Removes the declarations that an edit leaves with no use."""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from tree_sitter import Node

from regfix.semantic.function import Function
from regfix.semantic.kinds import Sort
from regfix.semantic.queries import symbols_behind
from regfix.semantic.scopes import Variable
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.syntax import enclosing, find, holds

_LISTS = ("translation_unit", "declaration_list", "compound_statement")


def removals(function: Function, variables: Collection[Variable]) -> Iterator[Edit]:
    for declaration in dict.fromkeys(each.declaration for each in variables):
        yield from _without(function.file, declaration, [each.declarator for each in variables])


def unused_constants(function: Function, removed: Sequence[Node]) -> Iterator[Edit]:
    """Compilers warn of a constant in a source file that only the removed text names."""
    file, program = function.file, function.program
    named = {symbol for node in removed for symbol in symbols_behind(function, node)}
    own = (s for s in named if s.sort is Sort.VARIABLE and s.path == file.path == program.unit.path)
    gone: dict[Node, list[Node]] = {}
    for symbol in sorted((s for s in own if s.value is not None), key=lambda s: s.offset):
        kept = [n for n in file.words(symbol.name) if not any(holds(each, n) for each in removed)]
        is_alone = len(kept) == 1 and len(program.paths_naming(symbol.name)) == 1
        declarator = enclosing(kept[0], ("init_declarator",)) if is_alone else None
        owner = declarator and declarator.parent
        if (
            declarator
            and owner
            and owner.parent
            and owner.parent.type in _LISTS
            and not _names_any(declarator)
        ):
            gone.setdefault(owner, []).append(declarator)
    for declaration, declarators in gone.items():
        yield from _without(file, declaration, declarators)


def _names_any(declarator: Node) -> bool:
    return len(list(find(declarator, "identifier"))) > 1


def _without(file: SourceFile, declaration: Node, gone: Collection[Node]) -> Iterator[Edit]:
    declarators = declaration.children_by_field_name("declarator")
    kept = [each for each in declarators if each not in gone]
    if not kept:
        rest = file.data[declaration.end_byte : layout.line_end(file, declaration.end_byte)]
        end = declaration.end_byte + len(rest) - len(rest.lstrip(b" \t"))
        alone = Span(file.path, file.start_of(declaration), end)
        yield Edit.replace(layout.own_lines(file, declaration) or alone)
        return
    if kept[0] != declarators[0]:
        yield Edit.replace(Span(file.path, declarators[0].start_byte, kept[0].start_byte))
    for before, each in pairwise(declarators):
        if each in gone and each.start_byte > kept[0].start_byte:
            yield Edit.replace(Span(file.path, before.end_byte, each.end_byte))
