"""Checks and times machine code at one launch, against our own compile of the original."""

import random
from collections.abc import Sequence
from statistics import median

from regfix.replay.program import NotReplayableError
from regfix.replay.replayer import Difference, Replayer, VariantError
from regfix.replay.vendor import Code

_BURST, _BURST_SECONDS = 3, 0.002
# One run rules out a variant that is this much slower than the original, beyond what a first run
# takes to fetch its instructions.
_HOPELESS, _FETCH_SECONDS = 1.15, 1e-4
# One run of a kernel this long varies less than variants tie.
_STEADY_SECONDS = 0.02
_SCREENING_SECONDS, _SCREENING_RUNS = 0.01, (2, 6)


class Stopwatch:
    def __init__(self, replayer: Replayer, original: Code) -> None:
        """Raises NotReplayableError unless `original` does what the program's own kernel does."""
        self.replayer = replayer
        self.original = original
        # By the latest timing.
        self.speed_ups: dict[Code, float] = {}
        self.differences: dict[Code, Difference] = {}
        # What each does wrong: "it faults".
        self.faults: dict[Code, str] = {}
        self._original_seconds = 0.0
        if fault := self.check(original):
            raise NotReplayableError(f"in a module of its own, even unchanged, {fault}")

    def check(self, code: Code) -> str | None:
        """Runs it once, and returns what it does wrong."""
        try:
            seconds, difference = self.replayer.check(code)
        except VariantError as error:
            return str(error)
        if difference.is_too_large:
            return f"its results differ by {difference.norm:.2g}, more than --tolerance allows"
        self._original_seconds = self._original_seconds or seconds
        self.speed_ups.setdefault(code, self._original_seconds / seconds)
        self.differences.setdefault(code, difference)
        return None

    def admit(self, code: Code) -> bool:
        """Checks it, unless that has been done. Returns whether it is new, and sound."""
        if code in self.speed_ups or code in self.faults:
            return False
        if fault := self.check(code):
            self.faults[code] = fault
        return not fault

    def screen(self, new: Sequence[Code], leaders: Sequence[Code]) -> None:
        """A few runs more. The leaders take part, so that none stays by one lucky time."""
        slowest = _HOPELESS + _FETCH_SECONDS / self._original_seconds
        hopeful = [code for code in new if self.speed_ups[code] > 1 / slowest]
        if hopeful and self.replayer.launch.seconds <= _STEADY_SECONDS:
            self.race([*leaders, *hopeful], _SCREENING_SECONDS, _SCREENING_RUNS)

    def race(
        self, codes: Sequence[Code], seconds: float, runs: tuple[int, int]
    ) -> dict[Code, list[float]]:
        """The times of these and the original, which take turns.

        Each gets about `seconds`, within the fewest and the most `runs`.
        """
        duration = self.replayer.launch.seconds
        wanted = max(runs[0], min(int(seconds / duration), runs[1]))
        burst = _BURST if duration < _BURST_SECONDS else 1
        times: dict[Code, list[float]] = {code: [] for code in (self.original, *codes)}
        shuffled = random.Random(0)
        for _ in range(-(-wanted // burst)):
            for code in shuffled.sample(list(times), len(times)):
                try:
                    times[code] += self.replayer.time(code, burst)
                except VariantError as error:
                    if code == self.original:
                        raise NotReplayableError(f"even unchanged, {error}") from None
                    self.faults[code] = str(error)
                    del times[code]
        self._original_seconds = median(times[self.original])
        self.speed_ups |= {code: self._original_seconds / median(times[code]) for code in times}
        return times
