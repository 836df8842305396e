"""Whether each use of an array only reads it, and would still compile if it were const."""

from enum import IntEnum

from tree_sitter import Node

from regfix.analysis.types import Kind, possible_types
from regfix.analysis.usage import (
    Usage,
    in_macro_argument,
    is_behind_macro,
    receivers,
    usage_of,
    with_parentheses,
)
from regfix.semantic.function import Function
from regfix.semantic.scopes import Variable
from regfix.source.syntax import callee_name, declarator_chain, enclosing, field, operator

_DEEPEST_CALL = 6


class Access(IntEnum):
    READS = 1
    # Reads through a pointer or reference that is not const.
    BORROWS = 2
    # May write, or lets its address go out of sight.
    WRITES = 3


def accesses(function: Function, array: Variable, depth: int = 0) -> dict[Node, Access]:
    """For each use of an array, or of a pointer or reference into one, in source order."""
    return {use: _access(function, use, depth) for use in function.scopes.uses(array)}


def _access(function: Function, use: Node, depth: int) -> Access:
    if enclosing(use, ("sizeof_expression",)):
        return Access.READS
    if in_macro_argument(function, use) or enclosing(use, ("lambda_capture_specifier",)):
        return Access.WRITES
    place = _widest(function, use)
    is_address = _is_address(function, place)
    if is_address is None or field(place.parent, "function") == place:
        return Access.WRITES
    if _is_streamed(function, place):
        return Access.WRITES
    if not is_address and usage_of(function, place) is Usage.READ:
        return Access.READS
    aliases = _aliases(function, place)
    if not aliases or depth > _DEEPEST_CALL:
        return Access.WRITES
    return max(_through(owner, alias, depth) for owner, alias in aliases)


def _is_streamed(function: Function, place: Node) -> bool:
    """An overloaded shift, as in `generator >> t[0]`, may take a reference."""
    parent = place.parent
    if parent is None or operator(parent) not in ("<<", ">>"):
        return False
    types = possible_types(function, parent.named_children[0])
    return not types or not all(type_.is_integer for type_ in types)


def _widest(function: Function, use: Node) -> Node:
    """The element, member or address in the array that is formed from `use`."""
    place = with_parentheses(use)
    while parent := place.parent:
        is_step = parent.type in ("subscript_expression", "field_expression", "pointer_expression")
        is_offset = parent.type == "binary_expression" and operator(parent) in ("+", "-")
        if not is_step and not (is_offset and _is_address(function, place)):
            break
        place = with_parentheses(parent)
    return place


def _is_address(function: Function, place: Node) -> bool | None:
    kinds = {t.kind in (Kind.POINTER, Kind.ARRAY) for t in possible_types(function, place) or ()}
    return kinds.pop() if len(kinds) == 1 else None


def _aliases(function: Function, place: Node) -> list[tuple[Function, Variable | None]]:
    parent = place.parent
    if parent and parent.type == "init_declarator":
        return [(function, function.scopes.resolve(declarator_chain(parent)[-1]))]
    if parent and parent.type == "for_range_loop":
        return [(function, v) for v in function.scopes.variables if v.declaration == parent]
    call = parent and parent.parent
    is_named = call is not None and not function.scopes.named(callee_name(call))
    return receivers(function, place) if is_named else []


def _through(function: Function, alias: Variable | None, depth: int) -> Access:
    if alias is None or function.fault or is_behind_macro(function, alias.name):
        return Access.WRITES
    if not alias.shape and _is_address(function, alias.identifier) is False:
        return Access.READS
    is_const = "const" in alias.specifiers and bool(alias.shape)
    least = Access.READS if is_const else Access.BORROWS
    return max([least, *accesses(function, alias, depth + 1).values()])
