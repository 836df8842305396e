"""Searches one kernel's variants at one of its launches."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from regfix.project.settings import Effort
from regfix.replay.program import NotReplayableError
from regfix.replay.replayer import Difference, Replayer, VariantError
from regfix.replay.vendor import Code, code_of
from regfix.search.candidate import Candidate, Variant
from regfix.search.effort import SCALES, Budget
from regfix.search.explore import UNEDITED, KernelSearch, log_variant, next_round
from regfix.search.results import Entry, Permission
from regfix.search.trials import Trials, code_bytes
from regfix.search.verdict import Pair
from regfix.tuning.results import TIE, TimedResults
from regfix.tuning.stopwatch import race

_ROUND_SHARES = (0.4, 0.25, 0.2, 0.15)
_FEWEST_VARIANTS, _MOST_VARIANTS, _UNCLONED_VARIANTS = 24, 240, 40
# What the variants of a kernel that takes all the time may cost: to compile, and to run once.
_COMPILED_BYTES, _GPU_SECONDS = 4_000_000, 15.0
# So that a time limit is looked at often.
_SHORT_ROUND = 16
# The rest of a time limit is for paring.
_CLIMBING_SHARE = 0.75
# One run rules out a variant that is this much slower than the original, beyond what a first run
# takes to fetch its instructions.
_HOPELESS, _FETCH_SECONDS = 1.15, 1e-4
# One run of a kernel this long varies less than variants tie.
_STEADY_SECONDS = 0.02
_RACE_SECONDS, _RACE_RUNS = 0.01, (2, 6)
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
        replayer: Replayer,
        allowance: Allowance,
    ) -> None:
        unsafe = results.kernel.function.program.project.settings.unsafe_fixes
        super().__init__(results, candidates, trials, Permission(unsafe, trades=True))
        # Edits that spoil any variant that they are all in, with what they do.
        self.culprits: dict[Variant, str] = {}
        # Why it ended before it was done.
        self.cut_short: str | None = None
        self._replayer = replayer
        self._allowance = allowance
        self._started = time.monotonic()
        self._original = results.original
        # Of each machine code, by its last race; or else what it does wrong.
        self._speed_ups: dict[Code, float] = {self._original: 1.0}
        self._faults: dict[Code, str] = {}
        self._original_seconds = 0.0
        self._best = [1.0]

    def run(self, progress: Callable[[int], None]) -> None:
        """`progress` is told how many variants have been tried. Raises NotReplayableError."""
        self._original_seconds = require_faithful(self._replayer, self._original)
        rounds = self.rounds()
        while variants := next_round(rounds, self.results):
            if self.results.tried and self._must_end():
                break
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
        if unedited and abs(unedited.progress) < 2 * TIE:
            return True
        self.results.timed.clear()
        return False

    def _is_over(self) -> bool:
        """Two rounds have found nothing new, or the time is up."""
        self._best.append(self.results.allowed(self.permission.unsafe)[0].speed_up)
        is_limited = math.isfinite(self._allowance.seconds)
        rounds = 4 if is_limited else 2
        is_stuck = len(self._best) > rounds and self._best[-1] < self._best[-1 - rounds] * (1 + TIE)
        return is_stuck or self._must_end(_CLIMBING_SHARE)

    def _must_end(self, share: float = 1.0) -> bool:
        if self._replayer.restarts >= _MOST_RESTARTS:
            self.cut_short = f"after {_MOST_RESTARTS} variants had faulted or hung"
        elif time.monotonic() - self._started > share * self._allowance.seconds:
            self.cut_short = "by --time-limit"
        else:
            return False
        return True

    def _budget(self) -> Budget:
        effort: Effort = self.project.settings.effort
        scale = SCALES[effort] * max(math.sqrt(self._allowance.share), 0.3)
        is_cloned = self.trials.clones(self.kernel)
        by_size = (
            _COMPILED_BYTES / code_bytes(self.kernel.before) if is_cloned else _UNCLONED_VARIANTS
        )
        affordable = min(by_size, _GPU_SECONDS / self._replayer.launch.seconds, _MOST_VARIANTS)
        variants = max(affordable, _FEWEST_VARIANTS) * scale
        rounds = [max(round(variants * share), 3) for share in _ROUND_SHARES]
        if math.isfinite(self._allowance.seconds):
            rounds = [min(rounds[0], _SHORT_ROUND)] * max(len(rounds), sum(rounds) // _SHORT_ROUND)
        return Budget(tuple(rounds), max(self._allowance.jobs // 2, 2) if is_cloned else rounds[0])

    def _try(self, variants: Sequence[Variant]) -> None:
        is_first = not self.results.tried
        self.results.tried.update(variants)
        figures = self.trials.run([(self.kernel, v) for v in variants if not self._is_spoilt(v)])
        passed: dict[Variant, list[Pair]] = {}
        fresh: list[Code] = []
        for (_, variant), pairs in figures.items():
            if self._replayer.restarts >= _MOST_RESTARTS or (not is_first and self._must_end()):
                break
            if not pairs or self._is_spoilt(variant) or not self.results.may_launch(variant, pairs):
                continue
            code = code_of(pairs[0][1].resources)
            # A clone can have the original's instructions, and yet other variables.
            if not variant or (code not in self._speed_ups and code not in self._faults):
                fresh.append(code)
                self._check(code)
            if code not in self._faults:
                passed[variant] = pairs
            elif variant:
                self._blame(variant, self._faults[code], [*passed, *self.results.timed])
            else:
                del self._faults[code]
                return
        self._race(fresh)
        self._record(passed)

    def _check(self, code: Code) -> None:
        try:
            seconds, difference = self._replayer.check(code)
        except VariantError as error:
            self._faults[code] = str(error)
            return
        if difference.is_too_large:
            self._faults[code] = too_different(difference)
        elif code != self._original:
            self._speed_ups[code] = self._original_seconds / seconds

    def _race(self, fresh: Sequence[Code]) -> None:
        """The leaders run again, so that none keeps its place by one lucky time."""
        leaders = [entry.code for entry in self.results.allowed(self.permission.unsafe)]
        defenders = list(dict.fromkeys(leaders))[:_DEFENDERS]
        slowest = _HOPELESS + _FETCH_SECONDS / self._original_seconds
        hopeful = [code for code in fresh if self._speed_ups.get(code, 0) > 1 / slowest]
        if self._replayer.launch.seconds > _STEADY_SECONDS or not hopeful:
            return
        codes = list(dict.fromkeys([self._original, *defenders, *hopeful]))
        found = race(self._replayer, codes, _RACE_SECONDS, _RACE_RUNS)
        if isinstance(original := found.pop(self._original), VariantError):
            raise NotReplayableError(f"even unchanged, {original}")
        self._original_seconds = median(original)
        for code, times in found.items():
            if isinstance(times, VariantError):
                self._faults[code] = str(times)
            else:
                self._speed_ups[code] = self._original_seconds / median(times)

    def _record(self, passed: dict[Variant, list[Pair]]) -> None:
        earlier = {variant: entry.pairs for variant, entry in self.results.timed.items()}
        for variant, pairs in (earlier | passed).items():
            code = code_of(pairs[0][1].resources)
            if code not in self._faults:
                self.results.enter(variant, pairs, self._speed_ups[code])
                continue
            if variant in earlier:
                self.results.remove(variant)
            self.culprits[variant] = self._faults[code]
        for variant in passed:
            log_variant(self.results, variant)

    def _is_spoilt(self, variant: Variant) -> bool:
        return any(culprit <= variant for culprit in self.culprits)

    def _blame(self, variant: Variant, fault: str, sound: Sequence[Variant]) -> None:
        """What it adds to the largest variant within it that is sound."""
        within = max((each for each in sound if each < variant), key=len, default=UNEDITED)
        culprit = variant - within
        self.culprits = {each: why for each, why in self.culprits.items() if not culprit < each}
        self.culprits[culprit] = fault


def require_faithful(replayer: Replayer, unedited: Code) -> float:
    """The seconds of our own compile of the kernel, which must do what the program's does."""
    try:
        seconds, difference = replayer.check(unedited)
    except VariantError as error:
        raise NotReplayableError(f"in a module of its own, even unchanged, {error}") from None
    if difference.is_too_large:
        cause = too_different(difference)
        raise NotReplayableError(f"in a module of its own, even unchanged, {cause}")
    return seconds


def too_different(difference: Difference) -> str:
    return f"its results differ by {difference.norm:.2g}, more than --tolerance allows"
