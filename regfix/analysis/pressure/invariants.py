"""The values that a compiler is likely to compute once and then hold in registers.

These are estimates that steer the search. No proof rests on them.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from math import prod

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.flow.loops import Loop, loops_around
from regfix.analysis.flow.subscripts import arrays_around
from regfix.analysis.flow.variables import object_of
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.source import syntax
from regfix.source.syntax import ancestors, compact, holds, operator, walk

_OPERATIONS = {
    "binary_expression", "unary_expression", "conditional_expression", "call_expression",
    "subscript_expression", "cast_expression", "parenthesized_expression", "argument_list",
    "subscript_argument_list",
}  # fmt: skip
_CONSTANTS = {
    "number_literal", "char_literal", "true", "false", "type_descriptor", "primitive_type",
    "sizeof_expression", "qualified_identifier", "template_function",
}  # fmt: skip
_BRANCHES = ("if_statement", "case_statement")
_LONGEST_REPEAT = 240
_MOST_COPIES = 128


@dataclass(frozen=True)
class Place:
    """A variable, or a member of one."""

    variable: Variable
    written: str
    node: Node = field(compare=False)


@dataclass
class Held:
    """What is held at one point, in operations saved."""

    # By the variables that it is computed from.
    inputs: Counter[Place] = field(default_factory=Counter)
    loads: int = 0
    # Calls, divisions and loads that every pass would repeat if nothing were held.
    repeated: int = 0

    @property
    def weight(self) -> int:
        return sum(self.inputs.values()) + self.loads


def hoistable(loop: Loop) -> Held:
    """What may be computed before the loop, with its inner loops unrolled."""
    function = loop.function
    effects = effects_of(function, loop.node)
    inputs: dict[Node, frozenset[Place]] = {}
    held = Held()
    for node in _operands_first(loop.body):
        if place := place_at(function, node):
            found = _invariant(loop, place, effects.writes, inputs)
            if found is not None:
                inputs[node] = found
        elif _is_unchanging(node) or (
            node.type in _OPERATIONS and all(part in inputs for part in node.named_children)
        ):
            parts = (inputs.get(part, ()) for part in node.named_children)
            inputs[node] = frozenset().union(*parts)
            _count(held, node, inputs[node], loop)
        elif node.type == "subscript_argument_list":
            # An address is split into a part that stays and a part that steps.
            fixed = {place for part in walk(node) for place in inputs.get(part, ())}
            held.inputs.update(dict.fromkeys(fixed, 1))
    held.loads *= not effects.synchronizes
    return held


def reused(function: Function, block: Node) -> list[Held]:
    """For each statement of a block, what earlier ones computed that it or a later one repeats."""
    statements = block.named_children
    seen: dict[str, list[tuple[int, Node]]] = defaultdict(list)
    changed: dict[Variable, list[int]] = defaultdict(list)
    for position, statement in enumerate(statements):
        effects = effects_of(function, statement)
        for variable in () if effects.opaque else effects.writes:
            changed[variable].append(position)
        for node in walk(statement):
            if _cost(node) and node.end_byte - node.start_byte < _LONGEST_REPEAT:
                seen[compact(node)].append((position, node))
    # Each repeat is held from the statement after its first use, up to the one with its next.
    steps = [Held() for _ in range(len(statements) + 1)]
    for uses in seen.values():
        for (first, node), (second, _) in pairwise(uses):
            places = _places_in(function, node) if first < second else []
            changes = (at for place in places for at in changed[place.variable])
            if places and not any(first <= at < second for at in changes):
                _hold(function, node, places, steps[first + 1], steps[second + 1])
    return list(accumulate(steps[:-1], _sum))


def place_at(function: Function, node: Node) -> Place | None:
    variable = object_of(function, node)
    return Place(variable, compact(node), node) if variable else None


def _operands_first(root: Node) -> list[Node]:
    nodes = walk(root, skip=_CONSTANTS | {"field_expression"})
    return sorted(nodes, key=lambda node: (node.end_byte, node.descendant_count))


def _is_unchanging(node: Node) -> bool:
    """A literal, or a name from outside the function."""
    is_member = node.type == "field_expression" and "[" not in syntax.text(node)
    return node.type in _CONSTANTS or node.type == "identifier" or is_member


def _invariant(
    loop: Loop, place: Place, changed: frozenset[Variable], inputs: dict[Node, frozenset[Place]]
) -> frozenset[Place] | None:
    variable = place.variable
    for inner in _loops_within(loop, place.node):
        if variable in inner.counters:
            return frozenset() if inner.is_fixed else None
    if holds(loop.node, variable.declaration):
        return inputs.get(variable.initializer) if variable.initializer else None
    return None if variable in changed else frozenset({place})


def _loops_within(loop: Loop, node: Node) -> list[Loop]:
    around = loops_around(loop.function, node)
    return around[: around.index(loop)]


def _cost(node: Node) -> int:
    if node.type == "binary_expression":
        return 4 if operator(node) in ("/", "%") else 1
    return {"call_expression": 8, "subscript_expression": 2}.get(node.type, 0)


def _count(held: Held, node: Node, places: frozenset[Place], loop: Loop) -> None:
    if not places or not _cost(node):
        return
    copies = min(prod(inner.copies for inner in _loops_within(loop, node)), _MOST_COPIES)
    weight = _cost(node) * copies
    held.inputs.update(dict.fromkeys(places, weight))
    held.loads += weight * _is_load(loop.function, node)
    branches = (around for around in ancestors(node) if around.type in _BRANCHES)
    if _cost(node) > 1 and not any(holds(loop.body, branch) for branch in branches):
        held.repeated += weight


def _is_load(function: Function, node: Node) -> bool:
    base: Node | None = node
    while base and base.type == "subscript_expression":
        base = syntax.field(base, "argument")
    return base != node and symbols_of(function).resolve(base) not in _local_names(function)


@derived
def _local_names(function: Function) -> frozenset[Variable]:
    return frozenset(name for indexing in arrays_around(function) for name, _ in indexing.names)


def _places_in(function: Function, node: Node) -> list[Place]:
    parts = walk(node, skip=("field_expression",))
    return list(dict.fromkeys(place for part in parts if (place := place_at(function, part))))


def _hold(function: Function, node: Node, places: list[Place], start: Held, end: Held) -> None:
    for step, weight in ((start, _cost(node)), (end, -_cost(node))):
        step.inputs.update(dict.fromkeys(places, weight))
        step.loads += weight * _is_load(function, node)
        step.repeated += weight * (_cost(node) > 1)


def _sum(total: Held, step: Held) -> Held:
    inputs = total.inputs.copy()
    inputs.update(step.inputs)
    return Held(+inputs, total.loads + step.loads, total.repeated + step.repeated)
