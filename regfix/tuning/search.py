"""Searches one kernel's variants at one of its launches."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from regfix.replay.vendor import Code
from regfix.search.candidate import Candidate, Variant
from regfix.search.effort import SCALES, Budget
from regfix.search.explore import UNEDITED, KernelSearch, log_variant, next_round
from regfix.search.model import Pair
from regfix.search.results import Entry, Permission
from regfix.search.trials import Trials, code_bytes
from regfix.tuning.results import TIE, TimedResults, code_after
from regfix.tuning.stopwatch import Stopwatch

_ROUND_SHARES = (0.4, 0.25, 0.2, 0.15)
_FEWEST_VARIANTS, _MOST_VARIANTS, _UNCLONED_VARIANTS = 24, 240, 40
# What the variants of a kernel that takes all the time may cost: to compile, and to run once.
_COMPILED_BYTES, _GPU_SECONDS = 4_000_000, 15.0
# So that a time limit is looked at often.
_SHORT_ROUND = 16
# The rest of a time limit is for paring.
_CLIMBING_SHARE = 0.75
_DEFENDERS = 3
_MOST_RESTARTS = 8


@dataclass(frozen=True)
class Allowance:
    # Of the time of the kernels that are tuned.
    share: float
    jobs: int
    # Infinite with no `--time-limit`.
    seconds: float


class TimedSearch(KernelSearch):
    results: TimedResults

    def __init__(
        self,
        results: TimedResults,
        candidates: Sequence[Candidate],
        trials: Trials,
        stopwatch: Stopwatch,
        allowance: Allowance,
    ) -> None:
        super().__init__(results, candidates, trials, Permission(results.unsafe, trades=True))
        # Edits that spoil any variant that they are all in, with what they do.
        self.culprits: dict[Variant, str] = {}
        # Why it ended before it was done.
        self.cut_short: str | None = None
        self._stopwatch = stopwatch
        self._allowance = allowance
        self._is_limited = math.isfinite(allowance.seconds)
        self._started = time.monotonic()
        # The best speed-up after each round.
        self._best = [1.0]

    def run(self, progress: Callable[[int], None]) -> None:
        """`progress` is told how many variants have been tried. Raises NotReplayableError."""
        rounds = self.rounds()
        while (variants := next_round(rounds, self.results)) and not self._must_end():
            progress(len(self.results.tried))
            self._try(variants)

    def _open(self) -> Iterator[list[Variant]]:
        yield from super()._open()
        self.results.tried.add(UNEDITED)
        self.results.enter(UNEDITED, [(each, each) for each in self.kernel.before], 1.0)
        if self.proposer.drop_base():
            budget = self._budget()
            yield self._mixed(self.proposer.opening, budget.rounds[0], budget)

    def _is_faithful(self, unedited: Entry | None) -> bool:
        return unedited is not None and abs(unedited.progress) < 2 * TIE

    def _is_over(self) -> bool:
        self._best.append(self.results.fastest(self.results.unsafe)[0].speed_up)
        rounds = 4 if self._is_limited else 2
        is_stuck = len(self._best) > rounds and self._best[-1] < self._best[-1 - rounds] * (1 + TIE)
        return is_stuck or self._must_end(_CLIMBING_SHARE)

    def _must_end(self, share: float = 1.0) -> bool:
        """A time limit lets the first round finish, so that there is a best so far."""
        if self._stopwatch.replayer.restarts >= _MOST_RESTARTS:
            self.cut_short = f"after {_MOST_RESTARTS} variants had faulted or hung"
        elif (
            self.results.tried
            and time.monotonic() > self._started + share * self._allowance.seconds
        ):
            self.cut_short = "by --time-limit"
        else:
            return False
        return True

    def _budget(self) -> Budget:
        is_cloned = self.trials.clones(self.kernel)
        to_compile = _COMPILED_BYTES / code_bytes(self.kernel.before)
        to_run = _GPU_SECONDS / self._stopwatch.replayer.launch.seconds
        affordable = min(to_compile, to_run, _MOST_VARIANTS if is_cloned else _UNCLONED_VARIANTS)
        scale = SCALES[self.project.settings.effort] * max(math.sqrt(self._allowance.share), 0.3)
        variants = max(affordable, _FEWEST_VARIANTS) * scale
        rounds = [max(round(variants * share), 3) for share in _ROUND_SHARES]
        if self._is_limited:
            rounds = [min(rounds[0], _SHORT_ROUND)] * max(len(rounds), sum(rounds) // _SHORT_ROUND)
        return Budget(tuple(rounds), max(self._allowance.jobs // 2, 2) if is_cloned else rounds[0])

    def _try(self, variants: Sequence[Variant]) -> None:
        stopwatch = self._stopwatch
        figures = self.trials.run([(self.kernel, v) for v in variants if not self._is_spoilt(v)])
        passed: dict[Variant, list[Pair]] = {}
        new: list[Code] = []
        for (_, variant), pairs in figures.items():
            if not pairs or self._is_spoilt(variant) or not self.results.may_launch(variant, pairs):
                continue
            code = code_after(pairs)
            # A clone can have the original's instructions, and yet other variables.
            if self._must_end() or (variant == UNEDITED and stopwatch.check(code)):
                break
            new += [code] * (stopwatch.admit(code) or variant == UNEDITED)
            if code in stopwatch.faults:
                self._blame(variant, stopwatch.faults[code], [*passed, *self.results.entries])
            else:
                passed[variant] = pairs
        leaders = dict.fromkeys(entry.code for entry in self.results.fastest(self.results.unsafe))
        stopwatch.screen(new, list(leaders)[:_DEFENDERS])
        self.results.tried.update(variants)
        self._record(passed)

    def _record(self, passed: dict[Variant, list[Pair]]) -> None:
        """Earlier variants are entered again, since some have been timed again."""
        earlier = {variant: entry.pairs for variant, entry in self.results.entries.items()}
        self.results.entries.clear()
        for variant, pairs in (earlier | passed).items():
            if fault := self._stopwatch.faults.get(code := code_after(pairs)):
                self.culprits[variant] = fault
            else:
                self.results.enter(variant, pairs, self._stopwatch.speed_ups[code])
        for variant in passed:
            log_variant(self.results, variant)

    def _is_spoilt(self, variant: Variant) -> bool:
        return any(culprit <= variant for culprit in self.culprits)

    def _blame(self, variant: Variant, fault: str, sound: Iterable[Variant]) -> None:
        """What it adds to the largest variant within it that is sound."""
        culprit = variant - max(
            (each for each in sound if each < variant), key=len, default=UNEDITED
        )
        self.culprits = {each: why for each, why in self.culprits.items() if not culprit < each}
        self.culprits[culprit] = fault
