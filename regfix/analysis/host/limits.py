"""Tests that put a ceiling on a variable: a loop's condition, or `if (n > MOST) n = MOST;`."""

from collections.abc import Sequence

from tree_sitter import Node

from regfix.analysis.host.writes import Place
from regfix.source.syntax import (
    LOOPS,
    ancestors,
    compact,
    enclosing,
    field,
    holds,
    operator,
    text,
    unparenthesized,
)


def limit_at(point: Node, place: Place, changes: Sequence[Node]) -> Node | None:
    """An expression that the variable does not exceed at `point`, given all that `changes` it."""
    is_changed = len(changes) > (0 if place.variables[0].is_parameter else 1)
    if not is_changed or "goto" in place.function.names_used or len(place.variables) > 1:
        return None
    if any(enclosing(node, ("lambda_expression",)) for node in (point, *changes)):
        return None
    child = point
    for parent in ancestors(point):
        if parent.type == "for_statement" and child == field(parent, "body"):
            is_stepped = any(holds(field(parent, "update") or child, node) for node in changes)
            if is_stepped and not any(holds(child, node) for node in changes):
                return _compared(field(parent, "condition"), place.name, ("<", "<="))
        is_repeated = parent.type in LOOPS and any(holds(parent, node) for node in changes)
        earlier = [s for s in parent.named_children if s.end_byte <= child.start_byte]
        last = next((s for s in earlier[::-1] if any(holds(s, node) for node in changes)), None)
        if last or is_repeated:
            is_block = parent.type == "compound_statement"
            return _clamp(last, place.name) if last and is_block else None
        child = parent
    return None


def _clamp(statement: Node, name: str) -> Node | None:
    if statement.type != "if_statement" or field(statement, "alternative"):
        return None
    limit = _compared(field(field(statement, "condition"), "value"), name, (">", ">="))
    done = "".join(text(field(statement, "consequence")).split()).strip("{;}")
    return limit if limit and done == "".join(f"{name}={text(limit)}".split()) else None


def _compared(test: Node | None, name: str, signs: tuple[str, ...]) -> Node | None:
    test = unparenthesized(test) if test else None
    if not test or operator(test) not in signs or compact(field(test, "left")) != name:
        return None
    return field(test, "right")
