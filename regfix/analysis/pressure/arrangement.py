"""A block's statements in a changing order, and what each change saves."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence

from regfix.analysis.flow.statements import Statement
from regfix.analysis.pressure.live_ranges import Lifetime

_LOOP_LENGTH, _BRANCH_LENGTH = 4, 2


def length_of(statement: Statement) -> int:
    """How long it keeps a value waiting, in plain statements."""
    if statement.is_simple:
        return 0 if statement.is_trivial else 1
    return _LOOP_LENGTH if statement.has_loop else _BRANCH_LENGTH


class Arrangement:
    """Its cost is the sum, over values, of weight times how long each is live.

    Changes that each lower that cost come to an end, at an order that none of them improves.
    """

    def __init__(
        self,
        statements: Sequence[Statement],
        lifetimes: Sequence[Lifetime],
        weigh: Callable[[Lifetime], int],
    ) -> None:
        self.order = list(statements)
        self.held: dict[Statement, list[Lifetime]] = defaultdict(list)
        self._weights = {lifetime: weigh(lifetime) for lifetime in lifetimes}
        # Ranks rise along `order`, but have gaps once a statement has been absorbed.
        self._ranks = {statement: rank for rank, statement in enumerate(statements)}
        for lifetime in lifetimes:
            for statement in lifetime.statements:
                self.held[statement].append(lifetime)

    def index(self, statement: Statement) -> int:
        return bisect_left(self.order, self._ranks[statement], key=self._ranks.__getitem__)

    def saving(self, start: int, changed: Sequence[Statement]) -> int:
        """Of putting the statements from `start` on into the order `changed`."""
        current = self.order[start : start + len(changed)]
        last = self._ranks[current[-1]]
        return self._cost(current, last) - self._cost(changed, last)

    def change(self, start: int, changed: Sequence[Statement]) -> None:
        ranks = [self._ranks[s] for s in self.order[start : start + len(changed)]]
        self.order[start : start + len(changed)] = changed
        self._ranks.update(zip(changed, ranks, strict=True))

    def absorb(self, statement: Statement, host: Statement) -> None:
        """Makes a statement part of a later one."""
        del self.order[self.index(statement)]
        for lifetime in self.held.pop(statement):
            if lifetime in self.held[host]:
                lifetime.statements.remove(statement)
            else:
                lifetime.statements[lifetime.statements.index(statement)] = host
                self.held[host].append(lifetime)
        host.effects = statement.effects + host.effects
        host.names |= statement.names

    def _cost(self, part: Sequence[Statement], last_rank: int) -> int:
        """Leaves out the values that `part` does not touch."""
        inside = set(part)
        born: dict[Lifetime, int] = {}
        used: dict[Lifetime, int] = {}
        clock = 0
        for statement in part:
            for lifetime in self.held[statement]:
                is_new = not lifetime.enters and lifetime.statements[0] in inside
                born.setdefault(lifetime, clock + length_of(statement) if is_new else 0)
                used[lifetime] = clock
            clock += length_of(statement)
        cost = 0
        for lifetime, start in born.items():
            later = (self._ranks[s] > last_rank for s in reversed(lifetime.statements))
            end = clock if lifetime.outlives or any(later) else used[lifetime]
            cost += self._weights[lifetime] * max(end - start, 0)
        return cost
