"""How a function's local arrays are indexed, also through pointers and helpers."""

from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.flow.loops import Bindings, Folding, Loop, Unrolling
from regfix.semantic.call_graph import kernels_reaching, reach, receivers
from regfix.semantic.function import Function, Role, per_function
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


@dataclass(frozen=True)
class Indexing:
    """Everything that is done with one array. It steers the search and proves nothing."""

    # Unrolling these makes the indices that depend on their counters constants.
    loops: frozenset[Loop]
    # The indices that no unrolling makes constant, each with the function that it stands in.
    dynamic: tuple[tuple[Function, Node], ...]
    # The functions that get its address.
    helpers: tuple[Function, ...]
    # The array itself, and the pointers and references that lead to it.
    names: frozenset[Variable]
    # Its address is cast, so it may be read in wider pieces than it is aligned for.
    is_cast: bool


@per_function
def local_arrays(function: Function) -> dict[Variable, Indexing]:
    """Its automatic arrays, and its structs that it or a helper subscripts."""
    found = {}
    for variable in symbols_of(function).variables:
        is_object = not variable.shape and not variable.is_parameter
        is_indexable = variable.is_array or (is_object and _is_record(function, variable))
        if is_indexable and is_private(function, variable):
            indexing = _Tracer().trace(function, variable)
            if variable.is_array or indexing.loops or indexing.dynamic:
                found[variable] = indexing
    return found


@per_function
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
        listed = field(parent, "indices")
        if parent is None or listed is None or field(parent, "argument") != array:
            return None
        if listed.named_child_count != 1:
            return None
        array, indices = parent, [*indices, listed.named_children[0]]
    return array, indices


def array_indexed_by(index: Node) -> Node | None:
    """The `a` of the `a[i][j]` that has this index."""
    listed = index.parent
    array = listed.parent if listed and listed.type == "subscript_argument_list" else None
    while array and array.type == "subscript_expression":
        array = field(array, "argument")
    return array


def _is_record(function: Function, variable: Variable) -> bool:
    parents = (use.parent for use in symbols_of(function).uses(variable))
    if not any(parent and parent.type == "field_expression" for parent in parents):
        return False
    return has_kind(function, variable, Kind.RECORD)


class _Tracer:
    def __init__(self) -> None:
        self._loops: set[Loop] = set()
        self._dynamic: dict[tuple[Function, Node], None] = {}
        self._helpers: dict[Function, None] = {}
        self._seen: set[tuple[Variable, object]] = set()
        self._is_cast = False

    def trace(self, function: Function, variable: Variable) -> Indexing:
        self._follow(function, variable, {}, 0)
        loops, names = frozenset(self._loops), frozenset(name for name, _ in self._seen)
        return Indexing(loops, tuple(self._dynamic), tuple(self._helpers), names, self._is_cast)

    def _follow(self, function: Function, name: Variable, bindings: Bindings, depth: int) -> None:
        key = (name, tuple(bindings.items()))
        if key in self._seen or len(self._seen) > _MOST_STEPS:
            return
        self._seen.add(key)
        folding = Folding(function, bindings)
        for use in symbols_of(function).uses(name):
            place, indices, is_address = _extent_of_use(function, use, name)
            self._is_cast |= _is_cast(use, place, is_address)
            for index in indices:
                self._note(function, index, folding.of(index))
            if alias := _alias(function, place, is_address):
                self._follow(function, alias, bindings, depth)
            if depth < _DEEPEST_CALL:
                for callee, parameter in _borrowers(function, place, is_address):
                    self._helpers[callee] = None
                    self._follow(callee, parameter, _bound(callee, place, folding), depth + 1)

    def _note(self, function: Function, index: Node, needs: Unrolling) -> None:
        if needs is None:
            self._dynamic[function, index] = None
        else:
            self._loops |= needs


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


def _borrowers(
    function: Function, argument: Node, is_address: bool
) -> Iterator[tuple[Function, Variable]]:
    for callee, parameter in receivers(function, argument):
        is_usable = callee.role is not Role.HOST and not callee.fault
        if is_usable and parameter and (is_address or may_be_reference(callee, parameter)):
            yield callee, parameter


def _bound(callee: Function, argument: Node, folding: Folding) -> Bindings:
    call = argument.parent and argument.parent.parent
    given = zip(callee.parameters, arguments(call) if call else [], strict=False)
    return {each: folding.of(value) for each, value in given if each and not each.shape}
