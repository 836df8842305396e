"""Renamed copies of functions, which all kinds of clone are made of."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tree_sitter import Node

from regfix.gpu.resources import Measurement
from regfix.search.candidate import Variant, edits_of
from regfix.search.kernel import Kernel
from regfix.semantic.call_graph import reach
from regfix.semantic.function import CLASSES, Function, Role
from regfix.source.edit import Edit, Span, apply_edits
from regfix.source.file import SourceFile
from regfix.source.lexing import lex
from regfix.source.syntax import enclosing, field

TAG = "_regfix_clone{}"
# A lambda is named after the functions around it, so its clone goes in a lambda that takes this.
MARKER = "char (*)[7007{:05}]"
NUMBERED = re.compile(r"_regfix_clone(\d+)|char \(\*\) ?\[7007(\d{5})\]")
CALL_OPERATOR = "operator()"
_WORD = re.compile(rb"(?<!\w)(?:operator\s*\(\s*\)(?=\s*\()|\w+)")
_AFTER_OBJECT = re.compile(rb"(?:\.|->)$")


@dataclass(frozen=True)
class Clone:
    kernel: Kernel
    variant: Variant
    # The instantiations to measure.
    sample: tuple[Measurement, ...]


@dataclass(frozen=True)
class Copier:
    """Makes one clone's text."""

    number: int
    edits: list[Edit]
    # The copied functions, which go by new names in all of it.
    renamed: Collection[Function]

    def text(self, file: SourceFile, span: Span) -> bytes:
        edited = apply_edits(file.data, (edit for edit in self.edits if span.contains(edit.span)))
        text = edited[span.start : len(edited) - (len(file.data) - span.end)]
        code, parts, at = lex(text).code, [], 0
        for word in _WORD.finditer(code):
            is_member = _AFTER_OBJECT.search(code, max(word.start() - 2, 0), word.start())
            name = b"".join(word[0].split()).decode()
            if any(f.name == name and not (is_member and is_free(f)) for f in self.renamed):
                parts += [text[at : word.start()], self.name(name).encode()]
                at = word.end()
        return self.marked(b"".join([*parts, text[at:]]))

    def name(self, old: str) -> str:
        return old.removesuffix("()") + TAG.format(self.number)

    def marked(self, text: bytes) -> bytes:
        """Under a file name of its own, which `blamed` finds in an error."""
        form = b'\n#line 1 "regfix_clone%d"\n%s\n#line 1 "regfix_original"\n'
        return form % (self.number, text)

    def in_marker(self, statements: bytes) -> bytes:
        """An expression that gives the lambdas in them this clone's number."""
        return b"[&](%s) {%s;}(nullptr)" % (MARKER.format(self.number).encode(), statements)

    def beside(self, function: Function) -> Iterator[Edit]:
        """A copy after it, and one of its declaration in its class."""
        places = [(function.file, function.span), *filter(None, [class_declaration(function)])]
        return (Edit.insert(span.path, span.end, self.text(file, span)) for file, span in places)


def functions_to_copy(kernel: Kernel, variant: Variant) -> list[Function]:
    """The edited functions and their callers up to the kernel, with all their overloads."""
    entry = kernel.function
    reached = reach(entry)[1:]
    named = (f for f in reached if f.name != CALL_OPERATOR)
    overloads = (each for f in named for each in entry.program.functions_named(f.name))
    helpers = list(dict.fromkeys([*reached, *(f for f in overloads if f.role is Role.DEVICE)]))
    spans = [edit.span for edit in edits_of(variant)]
    names = {f.name for f in helpers if any(f.span.contains(span) for span in spans)}
    while callers := {f.name for f in helpers if f.names_used & names} - names:
        names |= callers
    return [entry, *(helper for helper in helpers if helper.name in names)]


def is_free(function: Function) -> bool:
    is_plain = field(function.declarator, "declarator") == function.name_node
    return is_plain and function.name.isidentifier() and not enclosing(function.node, CLASSES)


def is_copyable_method(function: Function) -> bool:
    is_constructor = function.qualifiers[-1:] == (function.name,)
    is_declared = enclosing(function.node, CLASSES) or class_declaration(function)
    is_virtual = not function.specifiers.isdisjoint(("virtual", "override", "final"))
    return bool(is_declared) and not (is_constructor or is_virtual)


def class_declaration(method: Function) -> tuple[SourceFile, Span] | None:
    """Of a method that is defined outside its class."""
    if method.is_lambda or is_free(method) or enclosing(method.node, CLASSES):
        return None
    model = method.program.model()
    own = {each.number for each in model.ending_at(*method.end, instantiated=False)}
    for path, offset in (place for place, number in model.declarations.items() if number in own):
        file = method.program.file(path)
        node: Node | None = file.root.descendant_for_byte_range(offset, offset + 1)
        while node and node.parent and node.parent.type != "field_declaration_list":
            node = node.parent
        if node and node.parent:
            return file, Span(file.path, file.start_of(node), node.end_byte)
    return None
