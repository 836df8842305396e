"""How a function's local arrays are indexed, also through pointers and helpers."""

import dataclasses
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.effects.uses import Usage, usage_of
from regfix.analysis.flow.loops import Bindings, Folding, Loop
from regfix.semantic.call_graph import kernels_reaching, reach, receivers
from regfix.semantic.derived import derived
from regfix.semantic.function import Function, Role
from regfix.semantic.queries import as_built, has_kind, is_private, may_be_reference
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import Kind
from regfix.source.syntax import (
    ancestors,
    arguments,
    callee_name,
    declarator_chain,
    field,
    holds,
    operator,
    with_parentheses,
)

_DEEPEST_CALL = 4
_MOST_STEPS = 2000


@dataclass
class Indexing:
    """Everything that is done with one array. It steers the search and proves nothing."""

    # Unrolling these makes the indices that depend on their counters constants.
    loops: set[Loop] = dataclasses.field(default_factory=set)
    # The indices that no unrolling makes constant, each with the function that it stands in.
    dynamic: dict[Node, Function] = dataclasses.field(default_factory=dict)
    # The functions that get its address.
    helpers: list[Function] = dataclasses.field(default_factory=list)
    # The array itself, and the pointers and references that lead to it, as each call binds them.
    names: set[tuple[Variable, object]] = dataclasses.field(default_factory=set)
    # Its address is cast, so it may be read in wider pieces than it is aligned for.
    is_cast: bool = False


@derived
def local_arrays(function: Function) -> dict[Variable, Indexing]:
    """Its automatic arrays, and its structs that it or a helper subscripts."""
    found = {}
    for variable in symbols_of(function).variables:
        is_object = not variable.shape and not variable.is_parameter
        is_indexable = variable.is_array or (is_object and _is_record(function, variable))
        if is_indexable and is_private(function, variable):
            _follow(indexing := Indexing(), function, variable, {}, 0)
            if variable.is_array or indexing.loops or indexing.dynamic:
                found[variable] = indexing
    return found


@derived
def arrays_around(function: Function) -> list[Indexing]:
    """The local arrays that it may touch: its own, and those of the kernels that run it."""
    reached = (f for kernel in kernels_reaching(function) for f in reach(kernel))
    owners = dict.fromkeys([function, *(owner for owner in reached if not owner.fault)])
    return [indexing for owner in owners for indexing in local_arrays(owner).values()]


def element_of(array: Node, rank: int) -> tuple[Node, list[Node]] | None:
    """The `a[i][j]` that starts with this `a`, and its indices, if it has `rank` of them."""
    indices: list[Node] = []
    for _ in range(rank):
        parent = array.parent
        listed = field(parent, "indices") if field(parent, "argument") == array else None
        if parent is None or listed is None or listed.named_child_count != 1:
            return None
        array, indices = parent, [*indices, listed.named_children[0]]
    return array, indices


def element_usages(function: Function, array: Variable) -> set[Usage]:
    """What is done with its elements. A use that is not of one element is OTHER."""
    found = (element_of(use, len(array.extents)) for use in symbols_of(function).uses(array))
    return {usage_of(function, each[0]) if each else Usage.OTHER for each in found}


def array_indexed_by(index: Node) -> Node | None:
    """The `a` of the `a[i][j]` that has this index."""
    listed = index.parent
    array = listed.parent if listed and listed.type == "subscript_argument_list" else None
    while array and array.type == "subscript_expression":
        array = field(array, "argument")
    return array


def _is_record(function: Function, variable: Variable) -> bool:
    parents = (use.parent for use in symbols_of(function).uses(variable))
    names_member = any(parent and parent.type == "field_expression" for parent in parents)
    return names_member and has_kind(function, variable, Kind.RECORD)


def _follow(
    found: Indexing, function: Function, name: Variable, bound: Bindings, depth: int
) -> None:
    key = (name, tuple(bound.items()))
    if key in found.names or len(found.names) > _MOST_STEPS:
        return
    found.names.add(key)
    folding = Folding(function, bound)
    for use in symbols_of(function).uses(name):
        place, indices, is_address = _extent_of_use(function, use, name)
        found.is_cast |= _is_cast(use, place, is_address)
        for index in indices:
            if (needed := folding.of(index)) is None:
                found.dynamic[index] = function
            else:
                found.loops |= needed
        if alias := _alias(function, place, is_address):
            _follow(found, function, alias, bound, depth)
        for callee, parameter in receivers(function, place) if depth < _DEEPEST_CALL else ():
            is_usable = callee.role is not Role.HOST and not callee.fault
            if is_usable and parameter and (is_address or may_be_reference(callee, parameter)):
                found.helpers.append(callee)
                _follow(found, callee, parameter, _bound(callee, place, folding), depth + 1)


def _extent_of_use(function: Function, use: Node, name: Variable) -> tuple[Node, list[Node], bool]:
    """The widest expression that is still in the array, its offsets, and if it is an address."""
    indices = []
    levels = sum(kind in ("array", "pointer") for kind in name.shape[:1])
    levels += sum(kind == "array" for kind in name.shape[1:])
    place = with_parentheses(use)
    while parent := place.parent:
        sign = operator(parent)
        if (element := element_of(place, 1)) and (levels or _is_array(function, place)):
            indices += element[1]
            levels = max(levels - 1, 0)
        elif parent.type == "pointer_expression" and (levels or sign == "&"):
            levels += 1 if sign == "&" else -1
        elif parent.type == "field_expression" and (levels or sign == "."):
            levels = 0
        elif parent.type == "binary_expression" and levels and sign in ("+", "-"):
            indices += [side for side in parent.named_children if side != place]
        elif parent.type == "update_expression" and levels:
            indices.append(parent)
        elif parent.type != "cast_expression" or not levels:
            break
        place = with_parentheses(parent)
    return place, indices, bool(levels) or _is_array(function, place)


def _is_cast(use: Node, place: Node, is_address: bool) -> bool:
    call = place.parent and place.parent.parent
    if is_address and call and callee_name(call) in ("reinterpret_cast", "static_cast"):
        return True
    return any(node.type == "cast_expression" and holds(place, node) for node in ancestors(use))


def _is_array(function: Function, place: Node) -> bool:
    """Of a member, whose shape is not written in the function."""
    found = as_built(function, place) if place.type.startswith(("field", "subscript")) else []
    return any(each.uncast.type.kind is Kind.ARRAY for _, each in found)


def _alias(function: Function, place: Node, is_address: bool) -> Variable | None:
    parent = place.parent
    if parent is None:
        return None
    if parent.type == "init_declarator":
        variable = symbols_of(function).resolve(declarator_chain(parent)[-1])
        is_alias = variable and (is_address or may_be_reference(function, variable))
        return variable if is_alias else None
    is_copied = parent.type == "assignment_expression" and field(parent, "right") == place
    return symbols_of(function).resolve(field(parent, "left")) if is_copied and is_address else None


def _bound(callee: Function, argument: Node, folding: Folding) -> Bindings:
    call = argument.parent and argument.parent.parent
    given = zip(callee.parameters, arguments(call) if call else [], strict=False)
    return {each: folding.of(value) for each, value in given if each and not each.shape}
