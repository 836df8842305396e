"""Two globals or members that each get a buffer of their own, and then only trade places."""

import re

from tree_sitter import Node

from regfix.analysis.host.storage import stored_in
from regfix.analysis.host.trace import Tracer
from regfix.analysis.host.values import Fresh, Leaf, Shared, Value, values_of
from regfix.analysis.host.view import Site
from regfix.analysis.host.writes import ANY_INDEX, Copy, Write
from regfix.source.syntax import arguments, callee_name, compact, enclosing, field, holds, text

_BY_HAND = re.compile(
    r"(?:[\w:\s*]+?[\s*])?(\w+) ?= ?([\w.>\[\]-]+) ?; ?\2 ?= ?([\w.>\[\]-]+) ?; ?\3 ?= ?\1 ?;"
)


def unswapped(first: Value, second: Value, tracer: Tracer) -> tuple[list[Leaf], list[Leaf]] | None:
    """What each of two arguments of one call would hold if the two were never swapped."""
    if not isinstance(first, Shared) or not isinstance(second, Shared):
        return None
    lists = {enclosing(each.name.node, ("argument_list",)) for each in (first, second)}
    if len(lists) > 1 or None in lists or object_of(first) != object_of(second):
        return None
    slots = {_slot(first), _slot(second)}
    if len(slots) < 2 or ANY_INDEX in first.path + second.path:
        return None
    own: list[Write] = []

    def counts(write: Write) -> bool:
        is_swap = _swapped_by(write) == slots
        own.extend([] if is_swap else [write])
        return not is_swap

    found = list(stored_in(first, tracer, counts)), list(stored_in(second, tracer, counts))
    # A buffer that is assigned a second time may by then be in the other place.
    return found if _are_new(found[0] + found[1], own) else None


def _slot(value: Shared) -> tuple[str, ...]:
    return (text(value.name.node), *value.path)


def object_of(value: Value) -> str:
    """The `a` of `a.member`; empty for a member of `this`, and for all that is no member."""
    if not isinstance(value, Shared):
        return ""
    name = value.name.node
    owner = compact(field(name.parent, "argument")) if name.type == "field_identifier" else ""
    return "" if owner == "this" else owner


def _swapped_by(write: Write) -> set[tuple[str, ...]]:
    sides = [v for side in _sides(write) for v in values_of(side, (), pointers=True)]
    shared = [side for side in sides if isinstance(side, Shared) and not side.is_shifted]
    is_pair = len(sides) == len(shared) == 2 and object_of(shared[0]) == object_of(shared[1])
    return set(map(_slot, shared)) if is_pair else set()


def _sides(write: Write) -> list[Site]:
    """The `a` and `b` of `swap(a, b)` or `t = a; a = b; b = t;`, if the write is part of one."""
    site, node = write.site, write.site.node
    if not isinstance(write.source, Copy):
        return []
    if node.type == "call_expression" and callee_name(node) == "swap":
        return list(map(site.at, arguments(node)))
    statement = node.parent
    block = statement.parent if statement else None
    if not statement or not block or block.type != "compound_statement":
        return []
    listed = block.named_children
    place = listed.index(statement)
    for three in (listed[max(place - back, 0) : place - back + 3] for back in (1, 2)):
        if len(three) == 3 and _BY_HAND.fullmatch(" ".join(map(compact, three))):
            middle = three[1].named_children[0]
            return [site.at(field(middle, side) or middle) for side in ("left", "right")]
    return []


def _are_new(leaves: list[Leaf], writes: list[Write]) -> bool:
    """Whether each write stores null, or a buffer that its own statement allocates."""
    made = [leaf for leaf in leaves if isinstance(leaf, Fresh)]
    storing = [w for w in writes if not (isinstance(w.source, Copy) and _is_null(w.source.node))]
    return all(any(_makes(write, leaf) for write in storing) for leaf in made) and all(
        any(_makes(write, leaf) for leaf in made) for write in storing
    )


def _is_null(node: Node) -> bool:
    return compact(node).strip("({})") in ("nullptr", "NULL", "0", "")


def _makes(write: Write, buffer: Fresh) -> bool:
    sites = [buffer.site, *(call.site for call in buffer.site.calls)]
    return any(s.file is write.site.file and holds(write.site.node, s.node) for s in sites)
