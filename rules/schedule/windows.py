"""Straight-line stretches of a function, as graphs to be put in order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise

from regfix.analysis.flow.dependence import Need, Needs, needs_to_swap
from regfix.analysis.flow.statements import Statement, blocks_of
from regfix.analysis.pressure.live_ranges import Lifetime, memory_lifetimes, variable_lifetimes
from regfix.analysis.pressure.liveness import liveness_of
from regfix.analysis.pressure.scheduling import Graph, Held, Order
from regfix.analysis.pressure.uniformity import origins_of
from regfix.rewrite.motion import is_pinned
from regfix.rewrite.restrict_for_moves import Promises
from regfix.semantic.function import Function
from regfix.semantic.programming_model import Flag
from regfix.semantic.scopes import Variable
from regfix.source.syntax import find

from .renaming import Renaming

# In statements. The work on a window grows with the square of its length.
SHORTEST_WINDOW, LONGEST_WINDOW = 4, 96
# A run of more than this gets windows of half the length.
_LONG_RUN = 1000
# NVIDIA keeps a uniform float in a vector register as often as not, and AMD always does.
_UNIFORM_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Window:
    function: Function
    statements: Sequence[Statement]
    values: Sequence[Held]
    # A new declaration is an error where a `case` label jumps past it.
    can_declare: bool

    @cached_property
    def renaming(self) -> Renaming:
        return Renaming(self.function, self.statements, enabled=self.can_declare)

    @cached_property
    def peak(self) -> int:
        """Of the whole function's live registers, at their most in here."""
        return max(live for statement in self.statements for live in self._live(statement))

    @cached_property
    def bare_declarations(self) -> set[int]:
        """The places of those that set nothing. To move one only lengthens the diff."""
        return {
            place
            for place, statement in enumerate(self.statements)
            if all(
                n.type == "declaration" and not any(find(n, "init_declarator"))
                for n in statement.nodes
            )
        }

    def graph(self, promises: Promises, restricted: frozenset[Variable]) -> Graph:
        before = [0] * len(self.statements)
        for (first, second), needs in self._swaps.items():
            if needs is None or not promises.can_meet(needs):
                before[second] |= 1 << first
        for first, second in self.renaming.edges():
            before[second] |= 1 << first
        bits = {statement: 1 << place for place, statement in enumerate(self.statements)}
        loads = memory_lifetimes(self.function, self.statements, restricted)
        kept = [Held(sum(bits[s] for s in load.statements), load.words) for load in loads]
        return Graph(before, [*self.values, *kept], list(map(self._burden, self.statements)))

    def needs_of(self, order: Order) -> set[Need]:
        rank = {place: position for position, place in enumerate(order)}
        swapped = (n for (first, second), n in self._swaps.items() if rank[first] > rank[second])
        return set().union(*(needs or () for needs in swapped))

    @cached_property
    def _swaps(self) -> dict[tuple[int, int], Needs | None]:
        """The pairs of places that cannot simply be swapped."""
        swaps = {}
        for second, later in enumerate(self.statements):
            for first, earlier in enumerate(self.statements[:second]):
                needs = needs_to_swap(earlier, later, self.renaming.variables)
                if needs is None or needs:
                    swaps[first, second] = needs
        return swaps

    def _live(self, statement: Statement) -> list[int]:
        """The registers on each of its lines that has code."""
        by_line, last = liveness_of(self.function).by_line, statement.span.end - 1
        lines = range(statement.line, self.function.file.line(last) + 1)
        return [by_line[line] for line in lines if line in by_line] or [0]

    def _burden(self, statement: Statement) -> int:
        return 0 if statement.is_simple else max(live := self._live(statement)) - min(live)


def windows_of(function: Function) -> Iterator[Window]:
    for block in blocks_of(function):
        if len(block.statements) < SHORTEST_WINDOW:
            continue
        held: dict[Statement, list[Lifetime]] = defaultdict(list)
        for lifetime in variable_lifetimes(function, block):
            for statement in lifetime.statements:
                held[statement].append(lifetime)
        can_declare = not any(Flag.ENTERED in s.effects.flags for s in block.statements)
        for statements in _stretches(block.statements):
            yield Window(function, statements, _values(function, statements, held), can_declare)


def _stretches(statements: Sequence[Statement]) -> Iterator[Sequence[Statement]]:
    for is_border, group in groupby(statements, key=lambda s: s.effects.jumps or is_pinned(s)):
        run = list(group)
        if not is_border and len(run) >= SHORTEST_WINDOW:
            count = -(-len(run) // LONGEST_WINDOW) * (2 if len(run) > _LONG_RUN else 1)
            cuts = (n * len(run) // count for n in range(count + 1))
            yield from (run[start:end] for start, end in pairwise(cuts))


def _values(
    function: Function, statements: Sequence[Statement], held: dict[Statement, list[Lifetime]]
) -> list[Held]:
    masks: dict[Lifetime, int] = defaultdict(int)
    for place, statement in enumerate(statements):
        for lifetime in held[statement]:
            masks[lifetime] |= 1 << place
    inside, varying = set(statements), origins_of(function).varying
    values = []
    for lifetime, mask in masks.items():
        weight: float = lifetime.words
        if lifetime.variable and lifetime.variable not in varying:
            weight *= 0 if lifetime.variable.is_parameter else _UNIFORM_SHARE
        enters = lifetime.enters or lifetime.statements[0] not in inside
        outlives = lifetime.outlives or lifetime.statements[-1] not in inside
        if weight and not (enters and outlives):
            values.append(Held(mask, weight, enters, outlives))
    return values
