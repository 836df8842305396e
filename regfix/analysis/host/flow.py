"""Which of some statements may be the last of them to run before a point of a function."""

import re
from collections.abc import Collection, Iterable

from tree_sitter import Node

from regfix.source.syntax import (
    CONDITIONAL_DIRECTIVES,
    LOOPS,
    ancestors,
    callee_name,
    field,
    holds,
    operator,
    text,
)

# Any of their parts may be skipped.
_OPTIONAL = (LOOPS - {"do_statement"}) | {
    "switch_statement", "try_statement", "conditional_expression", "case_statement",
}  # fmt: skip
_BRANCHING = CONDITIONAL_DIRECTIVES | {"if_statement"}
_JUMP = re.compile(r"\b(?:break|continue|return)\b")
_GOTO = re.compile(rb"\bgoto\b")

# The events that may come last, and whether it may be that none of them runs.
Last = tuple[set[Node], bool]


def last_before(point: Node, events: Collection[Node], function: Node) -> Last:
    """A `point` that is the function itself stands for its end."""
    if not events:
        return set(), True
    if function.has_error or _GOTO.search(function.text or b""):
        return set(events), True
    if point == function:
        return _last_in(function, events)
    found, may_pass = _in_turn(_parts(point, events), events)
    if not may_pass:
        return found, False
    child = point
    for parent in ancestors(point):
        # A lambda may run at any time, and a handler after any statement.
        if parent.type in ("lambda_expression", "catch_clause"):
            return set(events), True
        last, may_pass = _last_earlier(parent, child, events)
        found |= last
        if not may_pass or parent == function:
            return found, may_pass
        child = parent
    return found, True


def _last_earlier(parent: Node, child: Node, events: Collection[Node]) -> Last:
    parts = _parts(parent, events)
    earlier = [part for part in parts if part.end_byte <= child.start_byte]
    if parent.type in LOOPS:
        return _any_of(parts, events)
    if parent.type in _BRANCHING and (parent.type == "if_statement" or _is_else(parent, child)):
        return _any_of([part for part in earlier if part == field(parent, "condition")], events)
    if parent.type in _OPTIONAL - {"case_statement"} or child.type == "case_statement":
        return _any_of(earlier, events)
    return _in_turn(earlier, events)


def _last_in(node: Node, events: Collection[Node]) -> Last:
    if node in events:
        return {node}, False
    if node.type == "try_statement" or callee_name(node) == "assert":
        return {event for event in events if holds(node, event)}, True
    parts = _parts(node, events)
    if node.type in _BRANCHING - {"preproc_else"}:
        return _either_branch(node, parts, events)
    if node.type in _OPTIONAL or operator(node) in ("&&", "||"):
        return _any_of(parts, events)
    found, may_pass = set[Node](), True
    for part in reversed(node.named_children):
        # A jump leaves before whatever follows it.
        if may_pass and part not in parts:
            continue
        if may_pass or _JUMP.search(text(part)):
            last, may_pass = _last_in(part, events) if part in parts else (set(), True)
            found |= last
    return found, may_pass


def _either_branch(node: Node, parts: list[Node], events: Collection[Node]) -> Last:
    other = field(node, "alternative")
    if not other or other not in parts or _JUMP.search(text(node)):
        return _any_of(parts, events)
    first, passes_first = _in_turn([part for part in parts if part != other], events)
    second, passes_second = _last_in(other, events)
    condition, _ = _any_of([part for part in parts if part == field(node, "condition")], events)
    return first | second | condition, passes_first or passes_second


def _in_turn(parts: list[Node], events: Collection[Node]) -> Last:
    found: set[Node] = set()
    for part in reversed(parts):
        last, may_pass = _last_in(part, events)
        found |= last
        if not may_pass:
            return found, False
    return found, True


def _any_of(parts: Iterable[Node], events: Collection[Node]) -> Last:
    return {event for part in parts for event in _last_in(part, events)[0]}, True


def _parts(node: Node, events: Collection[Node]) -> list[Node]:
    """The children that hold an event, in order."""
    inside = (event for event in events if holds(node, event) and event != node)
    children = {node.child_with_descendant(event) for event in inside}
    return sorted((child for child in children if child), key=lambda child: child.start_byte)


def _is_else(directive: Node, child: Node) -> bool:
    return field(directive, "alternative") == child
