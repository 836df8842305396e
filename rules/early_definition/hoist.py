"""Finds statements that end live ranges, and how far up each can go."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest

from regfix.analysis.flow.dependence import Need, needs_to_swap
from regfix.analysis.flow.statements import Block, Statement, blocks_of
from regfix.analysis.pressure.arrangement import length_of
from regfix.analysis.pressure.live_ranges import Lifetime, variable_lifetimes
from regfix.analysis.pressure.uniformity import origins_of
from regfix.rewrite.motion import LONGEST_MOVE, SHORTEST_MOVE, Landing, is_pinned
from regfix.rewrite.restrict_for_moves import Promises
from regfix.semantic.derived import derived
from regfix.semantic.function import Function

_MOST_TRIED = 32


@dataclass(frozen=True)
class Rise:
    landing: Landing
    # The variables that end sooner.
    ended: tuple[str, ...]
    needs: frozenset[Need]
    # Registers times statements.
    saving: int


@dataclass(frozen=True)
class _LastUse:
    statement: Statement
    # What is above it, as far up as it could gain anything; the nearest last.
    above: Sequence[Statement]
    ending: Sequence[Lifetime]
    # The registers of what it defines.
    started: int

    @property
    def best_saving(self) -> int:
        return (sum(value.words for value in self.ending) - self.started) * len(self.above)


def rises(function: Function, promises: Promises) -> Iterator[Rise]:
    for use in _last_uses(function):
        if rise := _rise(use, promises):
            yield rise


@derived
def _last_uses(function: Function) -> list[_LastUse]:
    """Those that could save most."""
    found = (use for block in blocks_of(function) for use in _last_uses_in(function, block))
    return nlargest(_MOST_TRIED, found, key=lambda use: use.best_saving)


def _last_uses_in(function: Function, block: Block) -> Iterator[_LastUse]:
    varying = origins_of(function).varying
    places = {statement: place for place, statement in enumerate(block.statements)}
    ending: dict[Statement, list[Lifetime]] = defaultdict(list)
    started: Counter[Statement] = Counter()
    for value in variable_lifetimes(function, block):
        if value.variable in varying:
            started[value.statements[0]] += 0 if value.enters else value.words
            ending[value.statements[-1]] += [] if value.outlives else [value]
    for statement, values in ending.items():
        if values and statement.is_simple and not statement.effects.flags:
            place = places[statement]
            earlier = (places[v.statements[-2]] + 1 if v.statements[1:] else 0 for v in values)
            above = block.statements[max(min(earlier), place - LONGEST_MOVE) : place]
            yield _LastUse(statement, above, values, started[statement])


def _rise(use: _LastUse, promises: Promises) -> Rise | None:
    """To the highest place at which it still frees more than it starts."""
    statement, ending, started = use.statement, use.ending, use.started
    ended, needs, saving, distance = ending, set[Need](), 0, 0
    best = None
    for other in reversed(use.above):
        # What `other` uses too stays live from there on.
        ending = [v for v in ending if other not in v.statements[-2:]]
        freed = sum(v.words for v in ending) - started
        if freed <= 0 or other.effects.jumps or other.lines is None:
            break
        more = needs_to_swap(other, statement)
        if more is None or not promises.can_meet(more):
            break
        needs |= more
        saving += freed * length_of(other)
        distance += length_of(other)
        best, ended = other.lines.start, ending
    if best is None or distance < SHORTEST_MOVE or is_pinned(statement):
        return None
    names = tuple(value.variable.name for value in ended if value.variable)
    return Rise(Landing((statement,), best), names, frozenset(needs), saving)
