"""Replaces the variable subscripts of a small array by a comparison with every index."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.effects.uses import Usage, usage_of
from regfix.analysis.flow.subscripts import element_of
from regfix.rewrite.asm_barrier import takes_asm
from regfix.rewrite.lines import is_plain_block, lines_before
from regfix.rewrite.portability import is_marked_by_library
from regfix.semantic.function import Function
from regfix.semantic.macro_arguments import has_loose_macro, in_macro_argument, macros_in
from regfix.semantic.queries import (
    has_bare_base_type,
    is_generic,
    lies_in_object,
    may_be_reference,
    possible_types,
)
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import means_the_same, symbols_of
from regfix.semantic.types import Kind, Type
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.syntax import compact, field, find, holds, operator, text, with_parentheses

_MOST_ELEMENTS = 64
Pieces = list[bytes | Span]
_TIGHT = ("identifier", "number_literal", "call_expression", "subscript_expression")


@dataclass(frozen=True)
class Array:
    """An array as one function names it: `a`, `state.a`, or a member `a` of its own class."""

    function: Function
    # Where it is subscripted with a variable.
    uses: tuple[Node, ...]
    # The local that it is, or is part of. Only such an array may be stored to whole.
    owner: Variable | None

    @property
    def written(self) -> str:
        return compact(self.uses[0])

    @property
    def variable(self) -> Variable | None:
        """The local that it is the whole of."""
        return self.owner if self.uses[0].type == "identifier" else None

    @property
    def types(self) -> frozenset[Type]:
        return possible_types(self.function, self.variable or self.uses[0]) or frozenset()

    @property
    def elements(self) -> int:
        """The most in any instantiation; 0 where that is not known."""
        counts = [prod(_lengths(type_)) for type_ in self.types]
        return max(counts) if counts and all(counts) else 0

    @property
    def is_small(self) -> bool:
        return 0 < self.elements <= _MOST_ELEMENTS

    def extent(self, depth: int) -> str:
        """The length of one dimension, as an expression that holds wherever the array is seen."""
        whole = self.variable
        extent = whole.extents[depth] if whole and depth < len(whole.extents) else None
        if whole and extent and _means_the_same_throughout(self.function, extent, whole.scope):
            return text(extent)
        row = self.written + "[0]" * depth
        return f"int(sizeof {row} / sizeof {row}[0])"


def select_edits(array: Array) -> tuple[Edit, ...]:
    """Empty where some use cannot be rewritten."""
    function, ranks = array.function, {len(_lengths(type_)) for type_ in array.types}
    if not array.is_small or array.elements == 1 or ranks not in ({1}, {2}):
        return ()
    rank, anchor = ranks.pop(), _anchor(array)
    spelling = _element_spelling(array, rank)
    if not anchor or not spelling or not all(_is_number(t.innermost) for t in array.types):
        return ()
    writer = _Writer(array, rank, spelling)
    edits = [writer.rewrite(use) for use in array.uses]
    if not all(edits):
        return ()
    return (lines_before(function.file, anchor, writer.definitions()), *filter(None, edits))


def _may_overrun(indices: Sequence[Node]) -> bool:
    """`a[0][i]` is a common way to walk all rows, as a member `a[1]` is to walk what follows."""
    return len(indices) > 1 and text(indices[0]) == "0"


def _means_the_same_throughout(function: Function, extent: Node, scope: Node) -> bool:
    if extent.type != "identifier" or has_loose_macro(function.program, extent):
        return extent.type == "number_literal"
    names = function.program.macros.names_behind([text(extent)])
    namesakes = (variable for name in names for variable in symbols_of(function).named(name))
    is_shadowed = any(v.identifier.start_byte > extent.start_byte for v in namesakes)
    start, end = extent.start_byte, scope.end_byte - 1
    return not is_shadowed and means_the_same(function, text(extent), start, end)


def _lengths(type_: Type) -> list[int]:
    """0 for one that is not known."""
    if type_.kind is not Kind.ARRAY or type_.element is None:
        return []
    return [type_.length or 0, *_lengths(type_.element)]


def _is_number(type_: Type) -> bool:
    """Selects read elements that were never set, which is harmless only in a plain number."""
    return type_.kind in (Kind.INT, Kind.FLOAT) and not type_.volatile


def _element_spelling(array: Array, rank: int) -> str | None:
    variable = array.variable
    if variable and variable.is_array and variable.shape == ("array",) * rank:
        offsets = variable.declaration.start_byte, min(use.start_byte for use in array.uses)
        is_same = means_the_same(array.function, variable.base_type, *offsets)
        is_bare = has_bare_base_type(array.function, variable)
        return variable.base_type if is_same and is_bare else None
    if is_generic(array.function, array.uses[0]):
        return None
    names = {type_.innermost.spelling for type_ in array.types}
    return names.pop() if len(names) == 1 else None


def _anchor(array: Array) -> Node | None:
    """The statement before which a lambda sees the array, and is seen by every use."""
    function = array.function
    block = array.owner.scope if array.owner and not array.owner.is_parameter else function.body
    if not is_plain_block(block) or "goto" in function.names_used:
        return None
    if not all(takes_asm(function, use) and holds(block, use) for use in array.uses):
        return None
    first = min(array.uses, key=lambda use: use.start_byte)
    anchor = next(statement for statement in block.named_children if holds(statement, first))
    if array.owner and (array.owner.conditional or holds(anchor, array.owner.declaration)):
        return None
    return anchor


class _Writer:
    def __init__(self, array: Array, rank: int, element_type: str) -> None:
        self._array = array
        self._function = function = array.function
        self._rank = rank
        self._element_type = element_type
        stem = re.sub(r"\W+", "_", array.written).strip("_")
        namesakes = symbols_of(function).named(array.owner.name) if array.owner else []
        if array.owner and len(namesakes) > 1:
            stem += str(namesakes.index(array.owner) + 1)
        self._get, self._set = (function.fresh_name(f"{verb}_{stem}") for verb in ("get", "set"))
        self._needed: set[str] = set()

    def rewrite(self, use: Node) -> Edit | None:
        function, span = self._function, self._function.file.span
        element, indices = element_of(use, self._rank) or (None, [])
        if not element or in_macro_argument(function, element):
            return None
        if _may_overrun(indices) or any(index.type == "comma_expression" for index in indices):
            return None
        at: Pieces = [piece for index in indices for piece in (b", ", span(index))][1:]
        usage = usage_of(function, element)
        if usage is Usage.READ:
            return Edit.replace(span(element), *self._call(self._get, at))
        change = with_parentheses(element).parent
        if usage is Usage.OTHER or change is None or not self._may_store(change, indices, usage):
            return None
        value = self._new_value(change, at)
        return Edit.replace(span(change), *self._call(self._set, [*at, b", ", *value]))

    def definitions(self) -> list[bytes]:
        name = self._function.fresh_name
        wanted = [name("index")] if self._rank == 1 else [name("row"), name("column")]
        counters, value = [name("k"), name("m")][: self._rank], name("value")
        candidate = name("element")
        step = layout.indent_step(self._function.file, self._function.body).decode()
        array, parameters = self._array.written, ", ".join(f"int {each}" for each in wanted)
        element = array + "".join(f"[{counter}]" for counter in counters)
        test = " && ".join(f"{a} == {b}" for a, b in zip(counters, wanted, strict=True))
        # A host back end's compiler would warn of it.
        loops, hint = [], ["#pragma unroll"] * (not is_marked_by_library(self._function))
        for depth, k in enumerate(counters):
            head = f"for (int {k} = 0; {k} < {self._array.extent(depth)}; {k}++)"
            loops += [step * (depth + 1) + line for line in (*hint, head)]
        inner, type_, lines = step * (self._rank + 1), self._element_type, []
        if self._get in self._needed:
            lines += [f"const auto {self._get} = [&]({parameters}) {{"]
            lines += [f"{step}{type_} {value} = {array}{'[0]' * self._rank};", *loops]
            # Loaded before it is chosen, or the compiler chooses between addresses instead.
            lines[-1] += " {"
            lines += [f"{inner}const {type_} {candidate} = {element};"]
            lines += [f"{inner}{value} = {test} ? {candidate} : {value};", step * self._rank + "}"]
            lines += [f"{step}return {value};", "};"]
        if self._set in self._needed:
            lines += [f"const auto {self._set} = [&]({parameters}, {type_} {value}) {{"]
            lines += [*loops, f"{inner}{element} = {test} ? {value} : {element};", "};"]
        return [line.encode() for line in lines]

    def _call(self, name: str, given: Pieces) -> Pieces:
        self._needed.add(name)
        return [f"{name}(".encode(), *given, b")"]

    def _new_value(self, change: Node, at: Pieces) -> Pieces:
        right, span = field(change, "right"), self._function.file.span
        if right is None:
            return [*self._call(self._get, at), f" {operator(change)[0]} 1".encode()]
        if operator(change) == "=":
            return [span(right)]
        is_tight = right.type in _TIGHT and not macros_in(self._function.program, right)
        operand: Pieces = [span(right)] if is_tight else [b"(", span(right), b")"]
        return [*self._call(self._get, at), f" {operator(change)[:-1]} ".encode(), *operand]

    def _may_store(self, change: Node, indices: Sequence[Node], usage: Usage) -> bool:
        """The index and the value become arguments, which are evaluated in any order."""
        owner, right = self._array.owner, field(change, "right")
        is_discarded = change.parent is not None and change.parent.type == "expression_statement"
        if owner is None or may_be_reference(self._function, owner) or not is_discarded:
            return False
        if not lies_in_object(self._function, self._array.uses[0]):
            return False
        if right and (right.type == "initializer_list" or any(find(right, "lambda_expression"))):
            return False
        operands = [effects_of(self._function, each) for each in (*indices, right) if each]
        impure = [each for each in operands if not each.is_pure]
        if usage is Usage.UPDATE or not impure:
            return not impure
        # As in `stack[top++] = x`: one operand changes locals that the others do not read.
        active = impure[0]
        others = [each for each in operands if each is not active]
        if len(impure) > 1 or active.stores or active.flags or owner in active.writes:
            return False
        return all(active.writes.isdisjoint(each.reads) for each in others)
