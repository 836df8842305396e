"""Moves every definition of a function down to its first use, until none is worth moving."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from tree_sitter import Node

from regfix.analysis.flow.dependence import Need, Needs, needs_to_swap
from regfix.analysis.flow.series import with_series_joined
from regfix.analysis.flow.statements import Block, Statement, blocks_of
from regfix.analysis.flow.variables import is_unaliased
from regfix.analysis.pressure.arrangement import Arrangement, length_of
from regfix.analysis.pressure.live_ranges import Lifetime, variable_lifetimes
from regfix.analysis.pressure.uniformity import origins_of
from regfix.rewrite import motion
from regfix.rewrite.restrict_for_moves import Promises
from regfix.semantic.function import Function, Role
from regfix.semantic.layers import kernels_running
from regfix.semantic.programming_model import Flag
from regfix.semantic.queries import declared_types, has_kind
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import Kind
from regfix.source import layout, syntax

_LARGEST_SLICE = 12
# Arithmetic that waits for no load gives way to loads, whose latency an early start hides.
_UNLOADED_WEIGHT = 2


class Sinking:
    def __init__(self, function: Function, promises: Promises, *, keeps_series: bool) -> None:
        self.function, self.promises, self.keeps_series = function, promises, keeps_series
        units = with_series_joined if keeps_series else iter
        # Copies, since a branch takes on the effects of what sinks into it.
        copies = (
            Block(block.node, [replace(s) for s in units(block.statements)])
            for block in blocks_of(function)
        )
        self.blocks = {block.node: block for block in copies}
        # For each moved statement, what its move relies on.
        self.needs: dict[Statement, set[Need]] = {}

    def settle(self) -> Iterator[motion.Landing]:
        for block in self.blocks.values():
            order = _Sinker(self, block).settle()
            for landing in motion.landings(order, self.needs):
                if any(not syntax.holds(block.node, s.nodes[0]) for s in landing.statements):
                    staying = next(s for s in order if s not in self.needs)
                    indent = layout.indent(self.function.file, staying.span.start)
                    landing = replace(landing, indent=indent)
                yield landing


class _Sinker:
    """Of one block."""

    def __init__(self, whole: Sinking, block: Block) -> None:
        self.function, self.promises = whole.function, whole.promises
        self.blocks, self.needs = whole.blocks, whole.needs
        self.own = frozenset(v for statement in block.statements for v in statement.declares)
        self.movable = {s for s in block.statements if _is_definition(s)}
        lifetimes = variable_lifetimes(self.function, block) if self.movable else []
        self.arrangement = Arrangement(block.statements, lifetimes, self._weight)
        self.statements = block.statements
        # The `if` that each statement has sunk into.
        self.hosts: dict[Statement, Statement] = {}

    @cached_property
    def naming(self) -> dict[str, list[Statement]]:
        found = defaultdict(list)
        for statement in self.statements:
            for name in statement.names:
                found[name].append(statement)
        return found

    def settle(self) -> list[Statement]:
        order = self.arrangement.order
        while [s for s in order[::-1] if s in self.movable and self._move(s)]:
            pass
        return order

    def _move(self, definition: Statement) -> bool:
        order = self.arrangement.order
        start = self.arrangement.index(definition)
        made = (v for v in self.arrangement.held[definition] if v.variable in definition.defines)
        users = (s for v in made if v.statements[0] is definition for s in v.statements[1:])
        end = min(map(self.arrangement.index, users), default=start)
        if not start < end < start + motion.LONGEST_MOVE:
            return False
        is_far = sum(map(length_of, order[start + 1 : end])) >= motion.SHORTEST_MOVE
        if order[end].is_simple and not is_far:
            return False
        needs: set[Need] = set()
        for other in order[start + 1 : end]:
            if (more := self._passing(definition, other)) is None:
                return False
            needs |= more
        has_entered = self._enter(definition, order[end], needs)
        return has_entered or (is_far and self._approach(start, end, needs))

    def _passing(self, definition: Statement, other: Statement) -> Needs | None:
        """A `return` ends every variable, but a `break` only this block's."""
        if Flag.LEAVES in other.effects.flags and not definition.effects.writes <= self.own:
            return None
        needs = needs_to_swap(definition, other)
        return needs if needs is not None and self.promises.can_meet(needs) else None

    def _approach(self, start: int, end: int, needs: set[Need]) -> bool:
        """Moves a definition to just before its use, with its slice if that saves more."""
        order = self.arrangement.order
        slices = [{order[start]: needs}, self._slice(start, end, needs)]
        moving = max(slices, key=lambda each: self.arrangement.saving(*self._placed(each, end)))
        if self.arrangement.saving(*self._placed(moving, end)) <= 0:
            return False
        # Definitions that go to the same use keep their order, if that still saves.
        stop = end
        while order[stop - 1] in self.needs and order[stop - 1].span > order[start].span:
            stop -= 1
        if self.arrangement.saving(*self._placed(moving, stop)) <= 0:
            stop = end
        self.arrangement.change(*self._placed(moving, stop))
        for statement, relied_on in moving.items():
            self.needs.setdefault(statement, set()).update(relied_on)
        return True

    def _placed(self, moving: dict[Statement, set[Need]], end: int) -> tuple[int, list[Statement]]:
        start = min(map(self.arrangement.index, moving))
        return start, sorted(self.arrangement.order[start:end], key=lambda s: s in moving)

    def _slice(self, start: int, end: int, needs: set[Need]) -> dict[Statement, set[Need]]:
        """A definition, and the earlier ones that serve only it and can follow it."""
        order, held = self.arrangement.order, self.arrangement.held
        moving = {order[start]: needs}
        for index in range(start - 1, max(end - motion.LONGEST_MOVE, -1), -1):
            feeder = order[index]
            if len(moving) == _LARGEST_SLICE:
                break
            if feeder not in self.movable:
                continue
            made = [value for value in held[feeder] if value.statements[0] is feeder]
            users = (s for v in made if not v.enters for s in islice(v.statements, 1, None))
            feeds = any(feeder.defines & s.effects.reads for s in moving)
            if not feeds or not all(s in moving for s in users):
                continue
            passes = [self._passing(feeder, s) for s in order[index + 1 : end] if s not in moving]
            if None not in passes:
                moving[feeder] = set().union(*filter(None, passes))
        return moving

    def _enter(self, definition: Statement, user: Statement, needs: set[Need]) -> bool:
        """Moves a definition into the one branch of an `if` that uses it."""
        if len(user.nodes) > 1 or user.nodes[0].type != "if_statement" or user.is_wall:
            return False
        is_written = self.function.file.is_written
        chain = syntax.find(user.nodes[0], "if_statement")
        if not self._serves_only(definition, user) or not all(map(is_written, chain)):
            return False
        names = {variable.name for variable in definition.effects.writes}
        tests: list[Statement] = []
        entered = None
        for test, arm in _branches(user.nodes[0]):
            if test and not entered:
                tests.append(Statement(self.function, (test,)))
            elif test and names & Statement(self.function, (test,)).names:
                return False
            block = self.blocks.get(arm)
            parts = block.statements if block else [Statement(self.function, (arm,))]
            if any(names & part.names for part in parts):
                if entered or not block or not _can_open(definition, block):
                    return False
                entered = block
        passes = [self._passing_test(definition, test) for test in tests]
        if not entered or None in passes:
            return False
        self.arrangement.absorb(definition, user)
        self.hosts[definition] = user
        entered.statements.insert(0, definition)
        self.needs.setdefault(definition, set()).update(needs, *filter(None, passes))
        return True

    def _passing_test(self, definition: Statement, test: Statement) -> Needs | None:
        test.is_wall = Flag.UNREADABLE in test.effects.flags
        declared = (n for n in syntax.walk(test.nodes[0]) if n.type == "declaration")
        return None if any(declared) else self._passing(definition, test)

    def _serves_only(self, definition: Statement, user: Statement) -> bool:
        writes = definition.effects.writes
        made = [v for v in self.arrangement.held[definition] if v.variable in writes]
        if not writes <= self.own or any(set(v.statements) - {definition, user} for v in made):
            return False
        # A name may also be needed where its value is not: by a later assignment, or a `sizeof`.
        naming = (s for name in definition.declared_names for s in self.naming[name])
        return all(s in (definition, user) or self.hosts.get(s) is user for s in naming)

    def _weight(self, lifetime: Lifetime) -> int:
        variable = lifetime.variable
        enters_kernel = lifetime.enters and self.function.role is Role.KERNEL
        if variable is None or (variable.is_parameter and enters_kernel):
            return 0
        # What a layer's lambda captures is its kernel's parameter.
        if variable in symbols_of(self.function).captured and kernels_running(self.function):
            return 0
        is_loaded = variable in origins_of(self.function).loaded
        if is_loaded or lifetime.statements[0] not in self.movable or lifetime.enters:
            return lifetime.words
        return lifetime.words * _UNLOADED_WEIGHT


def _is_definition(statement: Statement) -> bool:
    """Whether it only gives variables values, and at least one of those takes a register."""
    if not statement.is_simple or not statement.defines:
        return False
    effects, function = statement.effects, statement.function
    if effects.stores or effects.flags or effects.writes - statement.defines - statement.declares:
        return False
    for variable in statement.defines | statement.declares:
        if variable.is_array or not is_unaliased(function, variable):
            return False
        # Its destructor would run at another time.
        if any(t.layout and t.layout.destructors for t in declared_types(function, variable)):
            return False
    takes_register = any(_takes_register(statement, v) for v in statement.defines)
    return takes_register and not motion.is_pinned(statement)


def _takes_register(statement: Statement, variable: Variable) -> bool:
    """Constants, copies, the thread's own index and sizes from a struct are not worth a move."""
    effects, function = statement.effects, statement.function
    if effects.loads:
        return True
    assignment = statement.nodes[0].named_children[0]
    is_declared = variable in statement.declares
    value = variable.initializer if is_declared else syntax.field(assignment, "right")
    if value and value.type == "identifier" and symbols_of(function).resolve(value):
        return False
    if has_kind(function, variable, Kind.POINTER, Kind.INT, Kind.BOOL):
        return bool(effects.reads) and not (value and value.type == "field_expression")
    return bool(effects.reads) or effects.names_thread


def _branches(statement: Node) -> Iterator[tuple[Node | None, Node]]:
    """The test and body of each arm of an `if` and its `else if`s."""
    rest: Node | None = statement
    while rest and rest.type == "if_statement":
        yield syntax.field(rest, "condition"), syntax.field(rest, "consequence") or rest
        alternative = syntax.field(rest, "alternative")
        rest = alternative.named_children[0] if alternative else None
    if rest:
        yield None, rest


def _can_open(definition: Statement, block: Block) -> bool:
    """Whether the definition can become the block's first statement."""
    lines, file = motion.lines_of(definition), definition.function.file
    if re.search(rb'\\\r?\n|R"', file.data[lines.start : lines.end]) or block.statements[0].is_wall:
        return False
    return all(definition.declared_names.isdisjoint(s.declared_names) for s in block.statements)
