"""Finds the fastest of many entrants in few runs.

Screening only chooses; a win is decided on fresh runs. So a hundred entrants are no likelier to
yield a false win than one.
"""

import random
from collections.abc import Callable, Hashable, Sequence
from statistics import median
from typing import Generic, TypeVar

from regfix.engine.results import SpeedUp
from regfix.timing.noise import chance_of_luck, speed_up

Entrant = TypeVar("Entrant", bound=Hashable)

# Less than this is not worth a patch, however sure it is.
MIN_SPEED_UP = 1.01
# How many of a group go on after each round of screening.
_SURVIVORS = (5, 3, 1)
_CLEAR_LOSS = 1.10
_MAX_ROUNDS = 12
# Five clean wins in five rounds pass it. Over all rounds, luck passes about once in a hundred.
_SIGNIFICANCE = 0.004
_HOPELESS = 0.3


class Race(Generic[Entrant]):
    def __init__(self, original: Entrant, time: Callable[[Entrant], float | None]) -> None:
        """`time` runs an entrant once. Lower is better, and None means that it failed."""
        self._original = original
        self._time = time
        self._shuffle = random.Random(0).shuffle

    def screen(self, groups: Sequence[Sequence[Entrant]]) -> list[Entrant]:
        """The best-looking entrant of each group, unless all are clearly slower."""
        times = self._start([entrant for group in groups for entrant in group])
        for survivors in _SURVIVORS:
            if all(len(group) < 2 for group in groups):
                break
            self._round(times)
            limit = _CLEAR_LOSS * max(times[self._original])
            groups = [
                sorted(
                    (each for each in group if each in times and min(times[each]) < limit),
                    key=lambda each: min(times[each]) + median(times[each]),
                )[:survivors]
                for group in groups
            ]
            times = {each: times[each] for group in [[self._original], *groups] for each in group}
        return [entrant for group in groups for entrant in group]

    def confirm(self, finalists: Sequence[Entrant]) -> dict[Entrant, SpeedUp]:
        """Those that beat the original by more than the noise, the fastest first."""
        times = self._start(finalists)
        winners = {}
        for rounds in range(1, _MAX_ROUNDS + 1):
            if len(times) == 1:
                break
            self._round(times)
            original = times[self._original]
            for entrant in [each for each in finalists if each in times]:
                gain = speed_up(original, times[entrant])
                luck = chance_of_luck(original, times[entrant])
                if luck <= _SIGNIFICANCE / len(finalists) and gain.ratio >= MIN_SPEED_UP:
                    winners[entrant] = gain
                if entrant in winners or _hopeless(rounds, gain, luck):
                    del times[entrant]
        return dict(sorted(winners.items(), key=lambda winner: -winner[1].ratio))

    def _start(self, entrants: Sequence[Entrant]) -> dict[Entrant, list[float]]:
        return {entrant: [] for entrant in [self._original, *entrants]}

    def _round(self, times: dict[Entrant, list[float]]) -> None:
        """Runs each once, in an order that favours none as the machine warms up."""
        order = list(times)
        self._shuffle(order)
        for entrant in order:
            if (time := self._time(entrant)) is None:
                del times[entrant]
            else:
                times[entrant].append(time)


def _hopeless(rounds: int, gain: SpeedUp, luck: float) -> bool:
    return (rounds >= 3 and gain.high < MIN_SPEED_UP) or (rounds >= 6 and luck > _HOPELESS)
