"""The locals that are made as copies and only read, and the edits that make them refer instead."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of, escapes
from regfix.analysis.effects.uses import Access, Usage, accesses, usage_of
from regfix.analysis.flow.counting import counter_of
from regfix.analysis.flow.indices import is_index, operation
from regfix.analysis.flow.statements import Statement, blocks_of
from regfix.analysis.flow.variables import declared_by, is_own, named_in
from regfix.rewrite.lines import is_plain_block
from regfix.rewrite.motion import is_pinned
from regfix.rewrite.references import can_be_referred_to, const_reference, type_start
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.macro_arguments import in_macro_argument
from regfix.semantic.queries import (
    constant_value,
    declared_types,
    has_kind,
    has_open_type,
    resolved,
    type_of,
)
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import means_the_same, symbols_of
from regfix.semantic.types import Kind
from regfix.source.edit import Edit, Span
from regfix.source.layout import own_lines
from regfix.source.syntax import compact, field, find, operator, text

# A smaller one is loaded whole, in an instruction or two.
_SMALLEST_BYTES = 32


@dataclass(frozen=True)
class Copy:
    variable: Variable
    # What is copied; of an array, one element.
    source: Node
    # The declaration, and the loop that fills an array.
    statements: tuple[Node, ...]
    edits: tuple[Edit, ...]


def copies_in(function: Function) -> Iterator[Copy]:
    if "decltype" in function.names_used:
        return
    for block in (each for each in blocks_of(function) if is_plain_block(each.node)):
        for node in block.node.named_children:
            yield from filter(None, [_struct_copy(function, node)])
        for first, second in pairwise(block.statements):
            yield from filter(None, [_array_copy(function, first, second)])


def _large_local(function: Function, declaration: Node, kind: Kind) -> Variable | None:
    """The one that it declares."""
    declared = declared_by(function, declaration) if declaration.type == "declaration" else []
    if len(declared) != 1 or not has_kind(function, variable := declared[0], kind):
        return None
    symbols, types = symbols_of(function), declared_types(function, variable)
    if not is_own(function, variable) or variable.conditional or escapes(function, variable):
        return None
    if max(each.size or 0 for each in types) < _SMALLEST_BYTES or has_open_type(function, variable):
        return None
    # An attribute, such as an alignment, would mean something else on a reference.
    if function.file.decorations_in(function.file.start_of(declaration), declaration.end_byte):
        return None
    is_plain = variable.specifiers.isdisjoint(("constexpr", "register", "alignas", "volatile"))
    is_seen = symbols.uses(variable) and not symbols.has_hidden_use(variable)
    return variable if is_plain and is_seen and not any(each.volatile for each in types) else None


def _struct_copy(function: Function, declaration: Node) -> Copy | None:
    variable = _large_local(function, declaration, Kind.RECORD)
    source = variable and variable.initializer
    if not variable or not source or variable.shape or not _is_bitwise(function, variable, source):
        return None
    if set(accesses(function, variable).values()) != {Access.READS}:
        return None
    edits = const_reference(function, function.file, declaration, variable.identifier)
    return Copy(variable, source, (declaration,), edits) if edits else None


def _is_bitwise(function: Function, variable: Variable, source: Node) -> bool:
    """Whether the variable starts as the very bytes of an object of its own type."""
    found = [each for _, each in resolved(function, source)]
    for node in found:
        place, declared = node.uncast, node.parent
        if not declared or declared.op is not Op.DECLARE:
            return False
        if not can_be_referred_to(function.program, place):
            return False
        wanted, layout = declared.named.type.unqualified, declared.named.type.layout
        if place.type.unqualified != wanted:
            return False
        if (
            not layout
            or not layout.is_copied_bitwise
            or layout.destructors
            or layout.is_polymorphic
        ):
            return False
    return bool(found) and not in_macro_argument(function, source)


def _array_copy(function: Function, first: Statement, second: Statement) -> Copy | None:
    """`T a[N];` and then `for (int k = 0; k < N; k++) a[k] = p[start + k];`."""
    declaration, loop = first.nodes[-1], second.nodes[0]
    array = loop.type == "for_statement" and _large_local(function, declaration, Kind.ARRAY)
    if not array or array.shape != ("array",) or array.initializer or len(second.nodes) > 1:
        return None
    counter, store = counter_of(function, loop), _only_assignment(loop)
    if (
        not counter
        or not store
        or is_pinned(second)
        or not _runs_from_zero(function, counter, array)
    ):
        return None
    filled, *reads = map(_element, symbols_of(function).uses(array))
    source = field(store, "right")
    if not filled or not source or filled != field(store, "left") or not reads:
        return None
    if symbols_of(function).resolve(_subscript(filled)) is not counter:
        return None
    if not all(each and usage_of(function, each) is Usage.READ for each in reads):
        return None
    types = [type_of(function, each) for each in (filled, source)]
    if not types[0] or not types[1] or not types[0].is_arithmetic or types[1].volatile:
        return None
    start = _first_element(function, source, counter) if types[0] == types[1].unqualified else None
    written = compact(source).replace(counter.name, "")
    if not start or not means_the_same(
        function, written, loop.start_byte, array.declarator.end_byte
    ):
        return None
    if array in named_in(function, source) or not (lines := own_lines(function.file, loop)):
        return None
    span, name = function.file.span, function.file.span(array.identifier)
    edits = (
        Edit.insert(name.path, type_start(declaration), b"const "),
        Edit.replace(span(array.declarator), b"*", name, b" = ", *start),
        Edit.replace(lines),
    )
    return Copy(array, source, (declaration, loop), edits)


def _only_assignment(loop: Node) -> Node | None:
    node = field(loop, "body")
    while node and node.type in ("compound_statement", "expression_statement"):
        node = node.named_children[0] if node.named_child_count == 1 else None
    return node if node and node.type == "assignment_expression" and operator(node) == "=" else None


def _runs_from_zero(function: Function, counter: Variable, array: Variable) -> bool:
    """In steps of one, and at least once."""
    test, update = field(counter.scope, "condition"), field(counter.scope, "update")
    parts = test and operation(function, test)
    if not parts or parts[0] != "<" or symbols_of(function).resolve(parts[1]) is not counter:
        return False
    is_whole = compact(parts[2]) == compact(array.extents[0])
    is_from_zero = counter.initializer and constant_value(function, counter.initializer) == 0
    is_stepped = update and operator(update) == "++"
    return bool(is_from_zero and is_stepped) and (
        is_whole or (constant_value(function, parts[2]) or 0) > 0
    )


def _element(use: Node) -> Node | None:
    parent = use.parent
    return parent if parent and parent.type == "subscript_expression" else None


def _subscript(element: Node) -> Node | None:
    listed = field(element, "indices")
    return listed.named_children[0] if listed and listed.named_child_count == 1 else None


def _first_element(
    function: Function, source: Node, counter: Variable
) -> tuple[bytes | Span, ...] | None:
    """The address of `p[k]`, `p[start + k]` or `p[k + start]` in the first trip."""
    index, owner = _subscript(source), field(source, "argument")
    found = [each.uncast for _, each in resolved(function, source)]
    elements = (n.op is Op.INDEX and can_be_referred_to(function.program, n) for n in found)
    is_plain = bool(found) and all(elements)
    if not index or not owner or not is_plain or not effects_of(function, source).is_pure:
        return None
    # The elements of a vector type have no address.
    if any(each.type.kind is Kind.VECTOR for node in found for each in node.walk()):
        return None
    symbols, span = symbols_of(function), function.file.span
    if sum(text(name) == counter.name for name in find(source, "identifier")) != 1:
        return None
    if symbols.resolve(index) is counter:
        return (span(owner),)
    parts = operation(function, index)
    if not parts or parts[0] != "+" or not is_index(function, index):
        return None
    start = [each for each in parts[1:] if symbols.resolve(each) is not counter]
    is_same = len(start) == 1 and type_of(function, start[0]) and is_index(function, start[0])
    return (b"&", span(owner), b"[", span(start[0]), b"]") if is_same else None
