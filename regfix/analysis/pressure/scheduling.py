"""Orders of a dependence graph that keep few registers live. Sets of nodes are bit masks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import nsmallest
from itertools import islice, takewhile
from random import Random
from typing import NamedTuple

Order = tuple[int, ...]
# How many of the nodes that are ready each partial order is extended by.
_BRANCHING = 24
_LONGEST_WALK = 40


class Held(NamedTuple):
    """A value, live from the first of its nodes until the last."""

    nodes: int
    weight: float
    enters: bool = False
    outlives: bool = False


@dataclass(frozen=True)
class Graph:
    # For each node, those that must run before it. The nodes' own order is a legal one.
    before: Sequence[int]
    values: Sequence[Held]
    # What each node needs while it runs, such as a loop's own values.
    burdens: Sequence[float]

    def __len__(self) -> int:
        return len(self.before)

    @cached_property
    def _held_by(self) -> list[list[Held]]:
        held: list[list[Held]] = [[] for _ in self.before]
        for value in self.values:
            for node in members(value.nodes):
                held[node].append(value)
        return held

    @cached_property
    def live_on_entry(self) -> float:
        return sum(value.weight for value in self.values if value.enters)

    def growth(self, done: int, node: int) -> float:
        """What running `node` after those `done` adds to the live weight."""
        change, waiting = 0.0, ~(done | 1 << node)
        for nodes, weight, enters, outlives in self._held_by[node]:
            if not (enters or nodes & done):
                change += weight
            if not (outlives or nodes & waiting):
                change -= weight
        return change

    def ready(self, done: int) -> Iterator[int]:
        waiting = ~done & (1 << len(self)) - 1
        return (node for node in members(waiting) if not self.before[node] & waiting)

    def profile(
        self, order: Sequence[int], done: int = 0, live: float | None = None
    ) -> Iterator[float]:
        """The live weight at each node."""
        live = self.live_on_entry if live is None else live
        for node in order:
            live += self.growth(done, node)
            done |= 1 << node
            yield live + self.burdens[node]

    def peak(self, order: Sequence[int]) -> float:
        return max(self.profile(order))

    def reversed(self) -> "Graph":
        """The same problem from the bottom up, with the nodes numbered from the end."""
        last = len(self) - 1
        after = [0] * len(self)
        for node, earlier in enumerate(self.before):
            for other in members(earlier):
                after[last - other] |= 1 << last - node
        values = [
            Held(sum(1 << last - n for n in members(v.nodes)), v.weight, v.outlives, v.enters)
            for v in self.values
        ]
        return Graph(after, values, self.burdens[::-1])


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def top_down(graph: Graph, width: int) -> Order:
    """Beam search. Of partial orders, it keeps those with the least peak, then the least live."""
    # Peak, live weight, sum of the live weights, order; by the nodes that are done.
    beam: dict[int, tuple[float, float, float, Order]] = {0: (0.0, graph.live_on_entry, 0.0, ())}
    for _ in range(len(graph)):
        longer: dict[int, tuple[float, float, float, Order]] = {}
        for done, (peak, live, area, order) in beam.items():
            for node in islice(graph.ready(done), _BRANCHING):
                now = live + graph.growth(done, node)
                state = max(peak, now + graph.burdens[node]), now, area + now, (*order, node)
                key = done | 1 << node
                if key not in longer or state < longer[key]:
                    longer[key] = state
        beam = dict(nsmallest(width, longer.items(), key=lambda item: item[1]))
    return next(iter(beam.values()))[3]


def bottom_up(graph: Graph, width: int) -> Order:
    return tuple(len(graph) - 1 - node for node in reversed(top_down(graph.reversed(), width)))


def shaken(graph: Graph, order: Order, draw: Random) -> Order:
    """A random walk from `order` over the legal orders whose peak is no higher."""
    current, limit = list(order), graph.peak(order)
    for _ in range(min(2 * len(graph), _LONGEST_WALK)):
        node = current.pop(was := draw.randrange(len(graph)))
        place = draw.randint(*_legal_places(graph, current, node))
        is_low = place == was or graph.peak([*current[:place], node, *current[place:]]) <= limit
        current.insert(place if is_low else was, node)
    return tuple(current)


def returned(graph: Graph, order: Order, nodes: Collection[int]) -> Order:
    """With these nodes as near to where they were written as the others allow."""
    others = tuple(node for node in order if node not in nodes)
    moved, current = moved_in(others, [1] * len(graph)) if others else set(), list(order)
    for node in sorted(nodes):
        current.remove(node)
        above = (p + 1 for p, other in enumerate(current) if other < node and other not in moved)
        first, last = _legal_places(graph, current, node)
        current.insert(min(max([first, *above]), last), node)
    return tuple(current)


def _legal_places(graph: Graph, others: Sequence[int], node: int) -> tuple[int, int]:
    """The first and the last."""
    after = (p + 1 for p, other in enumerate(others) if graph.before[node] >> other & 1)
    until = (p for p, other in enumerate(others) if graph.before[other] >> node & 1)
    return max(after, default=0), min(until, default=len(others))


def tidied(graph: Graph, order: Order, slack: float) -> Order:
    """Undoes each move that does not lower the peak, and saves at most `slack` over its length."""
    limit = graph.peak(order)
    rest, result = list(order), []
    done, live = 0, graph.live_on_entry
    while rest:
        chosen = rest[0]
        for node in islice(graph.ready(done), _BRANCHING):
            if node >= rest[0]:
                break
            passed = rest[: rest.index(node)]
            profile = graph.profile([node, *passed], done, live)
            sooner = list(takewhile(lambda weight: weight <= limit, profile))
            later = graph.profile([*passed, node], done, live)
            if len(sooner) > len(passed) and sum(sooner) <= slack + sum(later):
                chosen = node
                break
        rest.remove(chosen)
        result.append(chosen)
        live += graph.growth(done, chosen)
        done |= 1 << chosen
    return tuple(result)


def moved_in(order: Order, sizes: Sequence[int]) -> set[int]:
    """The nodes of least total size that must move to give `order`."""
    # The heaviest rising run that ends at each node.
    runs: dict[int, tuple[int, Order]] = {}
    for node in order:
        size, run = max((runs[other] for other in runs if other < node), default=(0, ()))
        runs[node] = size + sizes[node], (*run, node)
    return set(order).difference(max(runs.values())[1])
