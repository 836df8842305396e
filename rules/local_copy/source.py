"""Whether what a local was copied from stays as it is until the local's last use."""

from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.effects.events import Region, Space
from regfix.analysis.effects.summary import Effects, effects_of, is_leaked, storage_of
from regfix.analysis.flow.dependence import NO_NEEDS, Needs, overlap_need
from regfix.analysis.launch.thread_sharing import exchange
from regfix.rewrite.references import compares_addresses
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.programming_model import Flag
from regfix.semantic.queries import resolved
from regfix.semantic.symbols import symbols_of

from .copies import Copy


def needs_to_keep(function: Function, copy: Copy) -> Needs | None:
    """None if no promise about pointers would do."""
    regions = storage_of(function, copy.source)
    parts = [effects_of(function, node) for node in _until_last_use(function, copy)]
    if not regions or not parts or compares_addresses(function):
        return None
    between = sum(parts[1:], parts[0])
    if between.opaque or Flag.ENTERED in between.flags:
        return None
    needs = [_needs(function, region, between) for region in regions]
    return None if None in needs else NO_NEEDS.union(*filter(None, needs))


def _needs(function: Function, source: Region, between: Effects) -> Needs | None:
    if source.space is Space.CONSTANT:
        return NO_NEEDS
    if source.space is Space.LOCAL:
        # Any other local could itself become a reference, whose source is kept for less long.
        is_given = source.variable is not None and source.variable.is_parameter
        return NO_NEEDS if is_given and source.variable not in between.writes else None
    if source.space is Space.UNKNOWN and any(is_leaked(function, v) for v in between.writes):
        return None
    stores = between.stores
    if Flag.ORDERS in between.flags:
        # Another thread may now write it, at any place in the kernel.
        whole, pointer = effects_of(function, function.body), source.variable
        is_given = source.space is Space.POINTEE and function.is_launched
        if not (is_given and pointer and exchange(function, pointer).is_proven):
            return None
        stores = whole.stores
    needs = [overlap_need(function, source, store) for store in stores]
    return None if frozenset() in needs else frozenset(filter(None, needs))


def _until_last_use(function: Function, copy: Copy) -> Iterator[Node]:
    """The statements after the copy; of a last one that is `x = y;`, only the two sides."""
    last_use, node = symbols_of(function).uses(copy.variable)[-1], copy.statements[-1]
    while (following := node.next_named_sibling) and following.start_byte <= last_use.start_byte:
        node = following
        sides = _sides(function, node) if node.end_byte >= last_use.end_byte else None
        yield from sides or [node]


def _sides(function: Function, statement: Node) -> list[Node] | None:
    """A number is stored only once both have been evaluated."""
    inner = statement.named_children if statement.type == "expression_statement" else []
    if len(inner) != 1 or inner[0].type != "assignment_expression":
        return None
    found = [each for _, each in resolved(function, inner[0])]
    is_plain = bool(found) and all(n.op is Op.ASSIGN and n.type.is_arithmetic for n in found)
    return inner[0].named_children if is_plain else None
