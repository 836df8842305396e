"""How often each instruction of machine code runs, as far as its loops show it.

This is an estimate for verdicts, and no proof rests on it. Both arms of a branch count in full.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

# Of a loop whose bounds do not show, before it is unrolled.
UNKNOWN_TRIPS = 32
_UNROLLINGS = (2, 4, 8, 16)
# A count beyond this is likelier a limit than what the loop really runs to.
_MOST_TRIPS = 1 << 16


class Branch(NamedTuple):
    targets: tuple[int, ...]
    falls_through: bool
    # The predicate that decides it.
    condition: Hashable = None


class Write(NamedTuple):
    register: Hashable
    # What it leaves there, or adds to what was there; or the mask that the result fits.
    constant: int | None = None
    step: int = 0
    mask: int | None = None


class Comparison(NamedTuple):
    condition: Hashable
    register: Hashable
    # None for another register.
    bound: int | None


@dataclass
class Control:
    """What decides the loops, each by the index of its instruction."""

    length: int = 0
    branches: dict[int, Branch] = field(default_factory=dict)
    writes: dict[int, Write] = field(default_factory=dict)
    comparisons: dict[int, Comparison] = field(default_factory=dict)


@dataclass(frozen=True)
class Block:
    indices: range
    # For one run of its function.
    runs: float
    in_loop: bool


def blocks_from(entry: int, control: Control) -> tuple[list[Block], list[float]]:
    """Those that the function at `entry` reaches, in order, and the trips that were guessed."""
    ends = (at + 1 for at in control.branches)
    targets = (target for branch in control.branches.values() for target in branch.targets)
    inside = (target for target in targets if 0 <= target < control.length)
    starts = sorted({entry, control.length, *ends, *inside})
    extents = {start: range(start, end) for start, end in pairwise(starts)}
    successors = {}
    for start, extent in extents.items():
        branch = control.branches.get(extent[-1], Branch((), True))
        following = (*branch.targets, *[extent.stop] * branch.falls_through)
        successors[start] = [each for each in following if each in extents]
    reached, loops = _natural_loops(entry, successors) if entry in extents else ([], {})
    runs, looping, guesses = dict.fromkeys(reached, 1.0), set[int](), []
    for body in sorted(loops.values(), key=len):
        own = [at for start in sorted(body - looping) for at in extents[start]]
        exits = (extents[start][-1] for start in body if not body.issuperset(successors[start]))
        conditions = {control.branches[at].condition for at in exits if at in control.branches}
        trips, is_known = _trips(control, own, conditions, range(min(body) - 1, entry - 1, -1))
        guesses += [] if is_known else [trips]
        runs |= {start: runs[start] * trips for start in body}
        looping |= body
    return [Block(extents[at], runs[at], at in looping) for at in sorted(reached)], guesses


def _natural_loops(
    entry: int, successors: dict[int, list[int]]
) -> tuple[list[int], dict[int, set[int]]]:
    """The blocks that are reached, and those of each loop by its header."""
    order = {entry: 0}
    predecessors: dict[int, list[int]] = defaultdict(list)
    latches: dict[int, list[int]] = defaultdict(list)
    path: dict[int, Iterator[int]] = {entry: iter(successors[entry])}
    loops = {}
    while path:
        block = next(reversed(path))
        if (following := next(path[block], None)) is None:
            del path[block]
            if block in latches:
                loops[block] = _body(block, latches[block], predecessors, order)
            continue
        predecessors[following].append(block)
        if following in path:
            latches[following].append(block)
        elif following not in order:
            order[following], path[following] = len(order), iter(successors[following])
    return list(order), loops


def _body(
    header: int, latches: list[int], predecessors: dict[int, list[int]], order: dict[int, int]
) -> set[int]:
    """A second way into the loop comes from a block that was found before its header."""
    body, waiting = {header}, list(latches)
    while waiting:
        if (block := waiting.pop()) not in body and order[block] > order[header]:
            body.add(block)
            waiting += predecessors[block]
    return body


def _trips(
    control: Control, own: Sequence[int], conditions: set[Hashable], before: range
) -> tuple[float, bool]:
    """And whether the code shows them.

    `own` are the instructions that no inner loop has. `before` runs back from the loop.
    """
    steps: Counter[Hashable] = Counter()
    for write in filter(None, map(control.writes.get, own)):
        steps[write.register] += write.step
    tests = [c for c in map(control.comparisons.get, own) if c and steps[c.register]]
    deciding = [test for test in tests if test.condition in conditions] or tests
    if deciding and (test := deciding[-1]).bound is not None:
        earlier = filter(None, map(control.writes.get, before))
        first = next((w for w in earlier if w.register == test.register), Write(None))
        if first.mask and not test.bound and first.mask < UNKNOWN_TRIPS:
            # What an unrolled loop has left over.
            return (first.mask + 1) / 2, False
        # A counter that starts at the thread's number goes much as one from 0 does.
        trips = (test.bound - (first.constant or 0)) / steps[test.register]
        if 1 < trips < _MOST_TRIPS:
            return round(trips), first.constant is not None
    least = min(filter(None, map(abs, steps.values())), default=1)
    return UNKNOWN_TRIPS / (least if least in _UNROLLINGS else 1), False
