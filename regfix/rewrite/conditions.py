"""What every edit has to keep to, whichever rule makes it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from regfix.semantic.declared_names import definitions_behind
from regfix.semantic.derived import derived
from regfix.semantic.function import Function, Role
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.linkage import ALL_HERE, may_be_instantiated_elsewhere
from regfix.semantic.program import Program
from regfix.semantic.tree import Node
from regfix.semantic.variation import variation_of
from regfix.source.edit import Edit, Span, by_path, flatten
from regfix.source.lexing import lex, split_arguments
from regfix.source.syntax import callee_name

_STRINGIFIED = re.compile(rb"(?<!#)#(?!#)")


def keeps_meaning_of_text(program: Program, edits: Sequence[Edit]) -> bool:
    """Whether they leave alone what the syntax tree hides, and `__LINE__` and `__COUNTER__`."""
    for path, own in by_path(edits).items():
        file = program.file(path)
        replaced = (edit.span for edit in own if edit.pieces and edit.span not in edit.pieces)
        if any(file.is_masked(span.start, span.end) for span in replaced):
            return False
        copied = (piece for edit in own for piece in edit.pieces if isinstance(piece, Span))
        spans = (*(edit.span for edit in own), *copied)
        if any("__COUNTER__" in variation_of(program).names_in(span) for span in spans):
            return False
        numbered = [span.start for span in _line_numbers(program) if span.path == path]
        for change in flatten(file.data, own) if numbered else ():
            old_lines = file.data.count(b"\n", change.start, change.end)
            if change.text.count(b"\n") != old_lines and change.start <= max(numbered):
                return False
    return True


def pinned(function: Function, edits: Sequence[Edit]) -> tuple[Edit, ...]:
    """With a mark on those that formatting could upset, by `__LINE__` or a macro's `#`."""
    paths = _verbatim_paths(function)
    return tuple(replace(e, is_verbatim=True) if e.span.path in paths else e for e in edits)


@derived
def _verbatim_paths(function: Function) -> set[Path]:
    paths = {span.path for span in _line_numbers(function.program)}
    return paths | ({function.file.path} if _makes_strings(function) else set())


def fits_macro_argument(function: Function, edits: Sequence[Edit]) -> bool:
    """A body that is a macro's argument can take no directive, and no comma that would end it."""
    if function.macro_use is None:
        return True
    file, body = function.file, function.file.span(function.body)
    if _stringifies(function.program, callee_name(function.macro_use)):
        return False
    changes = flatten(file.data, (edit for edit in edits if body.contains(edit.span)))
    added = (lex(change.text).code for change in changes)
    return not any(b"#" in text or split_arguments(text, 0, len(text))[1:] for text in added)


@derived
def instantiation_assumption(function: Function) -> str | None:
    """What a proof on each instantiation in sight takes on trust."""
    found = instances_of(function)
    if not any(Trait.INSTANCE in body.symbol.traits for body in found.bodies):
        return None
    assumption = f"`{function.name}` has only the instantiations in sight"
    if found.gap:
        return f"{assumption} (not proven: {found.gap})"
    if function.template_parameters and may_be_instantiated_elsewhere(function):
        return f"{assumption} (other code may include it; {ALL_HERE})"
    return None


def _makes_strings(function: Function) -> bool:
    program = function.program
    return any(
        _stringifies(program, name) for name in function.names_used if name in program.macros
    )


def _stringifies(program: Program, name: str) -> bool:
    macros = definitions_behind(program.macros, name)
    return any(_STRINGIFIED.search(lex(macro.body).code) for macro in macros)


@derived
def _line_numbers(program: Program) -> list[Span]:
    """Where device code computes with `__LINE__`. To print it changes no result."""
    found = []
    for path, offset in program.occurrences("__LINE__"):
        function = program.function_at(program.file(path), offset)
        if function is None or function.role is Role.HOST:
            continue
        nodes = (node for body in instances_of(function).all for node in body.nodes)
        line = function.file.line(offset)
        here = (n for n in nodes if n.op is Op.CONSTANT and n.start <= offset <= n.end)
        uses = [node for node in here if (node.value or 0) >= line]
        if not uses or not all(_is_printed(program, use) for use in uses):
            found.append(Span(path, offset, offset))
    return found


def _is_printed(program: Program, value: Node) -> bool:
    callee = value.parent.symbol if value.parent else None
    is_known = callee and program.language.behaviour(callee)
    return bool(callee and is_known and callee.name in ("printf", "__assert_fail"))
