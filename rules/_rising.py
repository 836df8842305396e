"""Finds statements that end live ranges, and how far up each can go."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from regfix.analysis.arrangement import length_of
from regfix.analysis.dependence import Need, needs_to_swap
from regfix.analysis.function import Function
from regfix.analysis.lifetimes import Lifetime, variable_lifetimes
from regfix.analysis.statements import Block, Statement, blocks_of
from regfix.analysis.uniformity import origins_of
from regfix.rules._motion import LONGEST_MOVE, SHORTEST_MOVE, Landing, is_pinned
from regfix.rules._promises import Promises


@dataclass(frozen=True)
class Rise:
    landing: Landing
    # The variables that end sooner.
    ended: tuple[str, ...]
    needs: frozenset[Need]
    # Registers times statements.
    saving: int


def rises(function: Function, promises: Promises) -> Iterator[Rise]:
    varying = origins_of(function).varying
    for block in blocks_of(function):
        held: dict[Statement, list[Lifetime]] = defaultdict(list)
        for lifetime in variable_lifetimes(function, block):
            for statement in lifetime.statements if lifetime.variable in varying else ():
                held[statement].append(lifetime)
        for index, statement in enumerate(block.statements):
            can_move = statement.is_simple and not statement.effects.flags
            if can_move and (rise := _rise(block, index, held[statement], promises)):
                yield rise


def _rise(block: Block, index: int, held: list[Lifetime], promises: Promises) -> Rise | None:
    """To the highest place at which it still frees more than it starts."""
    statement = block.statements[index]
    started = sum(v.words for v in held if v.statements[0] is statement and not v.enters)
    ending = [v for v in held if v.statements[-1] is statement and not v.outlives]
    ended, needs, saving, distance = ending, set[Need](), 0, 0
    best = None
    for other in reversed(block.statements[max(index - LONGEST_MOVE, 0) : index]):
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
