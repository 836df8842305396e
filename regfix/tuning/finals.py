"""Times whole patches afresh, as their real files compile, at every launch that they change."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from regfix.engine.results import SpeedUp
from regfix.engine.workers import Workers
from regfix.errors import CompileError
from regfix.plan.patch import Patch
from regfix.replay.program import NotReplayableError
from regfix.replay.replayer import SAME_BITS, Difference
from regfix.replay.trace import Launch
from regfix.replay.vendor import Code
from regfix.source.edit import Span
from regfix.timing.noise import speed_up
from regfix.tuning.replays import Replays
from regfix.tuning.sampling import Sample

# Four runs of each are the fewest that give a 95% interval.
_SECONDS, _RUNS = 0.1, (4, 15)


@dataclass(frozen=True)
class Replayed:
    """A patched kernel at one launch."""

    speed_up: SpeedUp | None = None
    difference: Difference = SAME_BITS
    fault: str | None = None
    # Why not even the original could be run there.
    obstacle: str | None = None


@dataclass(frozen=True)
class Final:
    """A patched kernel over all of its launches."""

    # The seconds that it saves: the estimate, and the ends of its interval.
    saved: tuple[float, float, float]
    runs: int
    difference: Difference
    fault: str | None
    # Why one of its launches could not be replayed.
    obstacle: str | None

    def speed_up(self, seconds: float) -> SpeedUp:
        """Of something that takes this long, and of which the kernel is a part."""
        ratio, low, high = (seconds / (seconds - each) for each in self.saved)
        return SpeedUp(ratio, low, high, self.runs)


def together(finals: Iterable[Final]) -> Final:
    each = list(finals)
    ratio, low, high = (sum(final.saved[at] for final in each) for at in range(3))
    return Final(
        (ratio, low, high),
        min((final.runs for final in each if final.runs), default=0),
        max((final.difference for final in each), default=SAME_BITS),
        next((final.fault for final in each if final.fault), None),
        next((final.obstacle for final in each if final.obstacle), None),
    )


class Finals:
    def __init__(
        self, replays: Replays, samples: Mapping[Span, Sequence[Sample]], workers: Workers
    ) -> None:
        self._replays = replays
        self._binary = replays.binary
        self._samples = samples
        self._timed_launches = {s.launch for each in samples.values() for s in each if s.seconds}
        self._workers = workers
        self._replayed: dict[tuple[Launch, Code], Replayed] = {}

    def of(self, patches: Sequence[Patch]) -> list[dict[Span, Final]]:
        """For each patch, the kernels that ran and that it changes. One run serves them all."""
        changed = self._workers.map("Compiling", self._changed, patches)
        wanted: dict[Launch, list[Code]] = defaultdict(list)
        for kernels in changed:
            for sample, code in (pair for pairs in kernels.values() for pair in pairs):
                if (sample.launch, code) not in self._replayed:
                    wanted[sample.launch].append(code)
        with self._replays.setup.program.stopping_at(wanted):
            for done, launch in enumerate(sorted(wanted, key=lambda each: each.order)):
                self._workers.progress("Timing the patch", done, len(wanted))
                try:
                    found = self._replay(launch, wanted[launch])
                except NotReplayableError as error:
                    found = dict.fromkeys(wanted[launch], Replayed(obstacle=str(error)))
                self._replayed |= {(launch, code): each for code, each in found.items()}
        return [
            {place: together(self._final(*pair) for pair in pairs) for place, pairs in each.items()}
            for each in changed
        ]

    def _changed(self, patch: Patch) -> dict[Span, list[tuple[Sample, Code]]]:
        view = {file.path: file.after for file in patch}
        changed = defaultdict(list)
        for place, samples in self._samples.items():
            for sample in samples:
                if not self._binary.reads(sample.launch.symbol, view.keys()):
                    continue
                instance = self._binary.instance(sample.launch.symbol)
                try:
                    before, after = (self._binary.loadable(instance, each) for each in ({}, view))
                except CompileError:
                    return {}
                if before and after and before.code != after.code:
                    changed[place].append((sample, after.code))
        return changed

    def _replay(self, launch: Launch, codes: Sequence[Code]) -> dict[Code, Replayed]:
        with self._replays.at(launch) as stopwatch:
            sound = list(filter(stopwatch.admit, codes))
            is_timed = sound and launch in self._timed_launches
            times = stopwatch.race(sound, _SECONDS, _RUNS) if is_timed else {}
        gains = {code: speed_up(times[stopwatch.original], each) for code, each in times.items()}
        differences, faults = stopwatch.differences, stopwatch.faults
        return {
            code: Replayed(gains.get(code), differences.get(code, SAME_BITS), faults.get(code))
            for code in codes
        }

    def _final(self, sample: Sample, code: Code) -> Final:
        each = self._replayed[sample.launch, code]
        if each.obstacle and sample.fallback:
            each = self._replayed[sample.fallback, code]
        gain = each.speed_up or SpeedUp(1, 1, 1, 0)
        ratio, low, high = (sample.seconds * (1 - 1 / r) for r in (gain.ratio, gain.low, gain.high))
        return Final((ratio, low, high), gain.runs, each.difference, each.fault, each.obstacle)
