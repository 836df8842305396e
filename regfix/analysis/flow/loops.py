"""A function's loops: how they nest, how often they run, and whether they can be unrolled.

These are estimates that steer the search. No proof rests on them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.effects.uses import assignments
from regfix.semantic.call_graph import function_of
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.queries import as_built, current_value
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.tree import Symbol
from regfix.source.syntax import (
    LOOPS,
    ancestors,
    field,
    find,
    holds,
    operator,
    unparenthesized,
    walk,
)

# The loops that must be unrolled for a value to become a constant; None if it never does.
Unrolling = frozenset["Loop"] | None
# The same for each parameter of a helper, at one call.
Bindings = Mapping[Variable, Unrolling]

# Taken for a loop whose count is a constant of unknown value, such as a template's parameter.
USUAL_TRIPS = 8
_WEIGHTS = {"binary_expression": 1, "assignment_expression": 1, "subscript_expression": 2}
_CALL_WEIGHT, _DEEPEST_CALL = 8, 4
_AT_RUN_TIME = (Op.THREAD, Op.MEMBER, Op.DEREFERENCE, Op.ADDRESS)


@dataclass(eq=False)
class Loop:
    function: Function
    node: Node
    body: Node

    @property
    def line(self) -> int:
        return self.function.file.line(self.node.start_byte)

    @property
    def title(self) -> str:
        """What a message calls it."""
        counter = next(iter(self.counters), None)
        return f"the loop over `{counter.name}`" if counter else f"the loop at line {self.line}"

    @cached_property
    def parent(self) -> Loop | None:
        return next(iter(loops_around(self.function, self.node)), None)

    @cached_property
    def children(self) -> list[Loop]:
        return [loop for loop in loops_of(self.function) if loop.parent is self]

    @cached_property
    def counters(self) -> dict[Variable, Node]:
        """The variables that the header of a `for` starts and steps, with their first values."""
        initializer, update = field(self.node, "initializer"), field(self.node, "update")
        if initializer is None or update is None or self.node.type != "for_statement":
            return {}
        scopes = symbols_of(self.function)
        stepped = {scopes.resolve(name) for name in find(update, "identifier")}
        found = {}
        for start in find(initializer, "init_declarator", "assignment_expression"):
            variable = scopes.resolve(field(start, "declarator") or field(start, "left"))
            value = field(start, "value") or field(start, "right")
            if variable and value and variable in stepped:
                found[variable] = value
        return found

    @cached_property
    def is_fixed(self) -> bool:
        """Whether its count is known when compiling, at least once outer loops are unrolled."""
        return Folding(self.function).of_loop(self) is not None

    @cached_property
    def trips(self) -> int | None:
        """How often it runs in this build, where its header counts plainly."""
        condition, update = field(self.node, "condition"), field(self.node, "update")
        if not self.is_fixed or len(self.counters) != 1 or not condition or not update:
            return None
        first = current_value(self.function, next(iter(self.counters.values())))
        limit = field(unparenthesized(condition), "right")
        last = current_value(self.function, limit) if limit else None
        step = field(update, "right") if operator(update) in ("+=", "-=") else None
        stride = current_value(self.function, step) if step else None
        stride = 1 if update.type == "update_expression" else stride
        if first is None or last is None or not stride:
            return None
        inclusive = operator(unparenthesized(condition)) in ("<=", ">=")
        return math.ceil((abs(last - first) + inclusive) / abs(stride))

    @cached_property
    def copies(self) -> int:
        """How many copies of its body unrolling may make."""
        return min(self.trips or USUAL_TRIPS, 64) if self.is_fixed else 1

    @cached_property
    def weight(self) -> int:
        """The operations of one trip, with inner loops unrolled."""
        inner = sum(loop.weight * loop.copies for loop in self.children)
        return inner + (0 if self.body.type in LOOPS else weight_of(self.body))


def weight_of(node: Node) -> int:
    """Roughly how many operations it holds, outside its inner loops."""
    kinds = [each.type for each in walk(node, skip=LOOPS)]
    calls = kinds.count("call_expression")
    return _CALL_WEIGHT * calls + sum(_WEIGHTS.get(kind, 0) for kind in kinds)


def total_weight(function: Function, node: Node, depth: int = _DEEPEST_CALL) -> int:
    """With its loops unrolled, and the project's functions that it calls inlined."""
    total = 0
    for each in walk(node):
        own = _CALL_WEIGHT if each.type == "call_expression" else _WEIGHTS.get(each.type, 0)
        if each.type == "call_expression" and depth:
            own = next((_inlined(callee, depth - 1) for callee in _callees(function, each)), own)
        inner = (loop for loop in loops_around(function, each) if holds(node, loop.node))
        total += own and own * math.prod(loop.copies for loop in inner)
    return total


@derived
def _inlined(function: Function, depth: int) -> int:
    return total_weight(function, function.body, depth)


def _callees(function: Function, call: Node) -> Iterator[Function]:
    named = ((body, each.uncast.symbol) for body, each in as_built(function, call))
    found = (function_of(function.program, body.model, symbol) for body, symbol in named if symbol)
    return (each for each in found if each and each is not function)


@derived
def loops_of(function: Function) -> list[Loop]:
    """In source order."""
    nodes = filter(function.file.is_written, find(function.body, *LOOPS))
    return [Loop(function, node, body) for node in nodes if (body := field(node, "body"))]


def loops_around(function: Function, node: Node) -> list[Loop]:
    """Innermost first."""
    by_node = _by_node(function)
    return [by_node[a] for a in ancestors(node) if a.type in LOOPS and a in by_node]


@derived
def _by_node(function: Function) -> dict[Node, Loop]:
    return {loop.node: loop for loop in loops_of(function)}


class Folding:
    """Finds which loops the compiler must unroll to turn an expression into a constant."""

    def __init__(self, function: Function, bindings: Bindings | None = None) -> None:
        self._function = function
        self._bindings = bindings or {}
        self._known: dict[Variable | Loop, Unrolling] = {}

    def of(self, node: Node) -> Unrolling:
        try:
            return _together(self._parts(node))
        except RecursionError:
            return None

    def of_loop(self, loop: Loop) -> Unrolling:
        if loop not in self._known:
            # Its header names its own counter.
            self._known[loop] = frozenset({loop})
            tests = [field(loop.node, "condition"), field(loop.node, "update")]
            header = [*loop.counters.values(), *filter(None, tests)]
            is_counted = bool(loop.counters) and all(tests)
            needs = [self._known[loop], *map(self.of, header)]
            self._known[loop] = _together(needs) if is_counted else None
        return self._known[loop]

    def _parts(self, written: Node) -> Iterator[Unrolling]:
        pending = [each for _, each in as_built(self._function, written)]
        if not pending:
            yield from map(self.of, written.named_children)
        while pending:
            node = pending.pop()
            if node.value is not None:
                continue
            if node.op in _AT_RUN_TIME or (node.op is Op.CALL and not node.children):
                yield None
            elif node.op is Op.NAME and node.is_place:
                yield self._name(node.named, written)
            pending += node.children

    def _name(self, symbol: Symbol, at: Node) -> Unrolling:
        if variable := symbols_of(self._function).variable_of(symbol):
            return frozenset() if variable.is_made_by_macro else self._variable(variable, at)
        return frozenset() if symbol.type.const and Trait.ON_DEVICE not in symbol.traits else None

    def _variable(self, variable: Variable, at: Node) -> Unrolling:
        for loop in loops_around(self._function, at):
            if variable in loop.counters:
                return self.of_loop(loop)
        if variable not in self._known:
            self._known[variable] = frozenset()
            self._known[variable] = _together(self._sources(variable))
        return self._known[variable]

    def _sources(self, variable: Variable) -> Iterator[Unrolling]:
        changes = assignments(self._function, variable)
        if variable in _changed_in_other_ways(self._function):
            yield None
        elif variable.is_parameter:
            yield self._bindings.get(variable)
        elif variable.initializer:
            yield self.of(variable.initializer)
        elif not changes:
            yield None
        for change in changes:
            value = field(change, "right")
            yield self.of(value) if value else frozenset()
            if operator(change) != "=" or len(changes) > 1:
                yield from self._control(change, variable)

    def _control(self, change: Node, variable: Variable) -> Iterator[Unrolling]:
        """What decides whether, and how often, a variable is changed."""
        for around in ancestors(change):
            if holds(around, variable.declaration) and around.type == "compound_statement":
                return
            if loop := _by_node(self._function).get(around):
                yield self.of_loop(loop)
            elif condition := field(around, "condition"):
                yield self.of(condition)


@derived
def _changed_in_other_ways(function: Function) -> set[Variable]:
    """Than by an assignment to their name: by element, by member, or in a call."""
    found: set[Variable] = set()
    for node in find(function.body, "call_expression"):
        effects = effects_of(function, node)
        found |= set() if effects.opaque else effects.writes
    for node in find(function.body, "assignment_expression", "update_expression"):
        target = root = field(node, "left") or field(node, "argument")
        while root and root.type in ("subscript_expression", "field_expression"):
            root = field(root, "argument")
        if root != target and (variable := symbols_of(function).resolve(root)):
            found.add(variable)
    return found


def _together(parts: Iterable[Unrolling]) -> Unrolling:
    found: frozenset[Loop] = frozenset()
    for part in parts:
        if part is None:
            return None
        found |= part
    return found
