"""Times whole patches afresh, as their real files compile, at every launch that they change."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from regfix.engine.results import SpeedUp
from regfix.engine.workers import Workers
from regfix.errors import CompileError
from regfix.plan.patch import Patch
from regfix.replay.program import NotReplayableError, Program
from regfix.replay.replayer import SAME_BITS, Difference, Replayer, VariantError
from regfix.replay.trace import Launch
from regfix.replay.vendor import Code
from regfix.source.edit import Span
from regfix.timing.noise import speed_up
from regfix.tuning.binary import Binary, Instance
from regfix.tuning.sampling import Sample
from regfix.tuning.search import require_faithful, too_different
from regfix.tuning.stopwatch import race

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
    # Some launches that it changes could not be timed.
    is_partial: bool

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
        any(final.is_partial for final in each),
    )


class Finals:
    def __init__(
        self,
        binary: Binary,
        samples: Mapping[Span, Sequence[Sample]],
        program: Program,
        open_replayer: Callable[[Instance, Launch], Replayer],
        workers: Workers,
        progress: Callable[[str, int, int], None],
    ) -> None:
        self._binary = binary
        self._samples = samples
        self._timed_launches = {s.launch for each in samples.values() for s in each if s.seconds}
        self._program = program
        self._open_replayer = open_replayer
        self._workers = workers
        self._progress = progress
        self._replayed: dict[tuple[Launch, Code], Replayed] = {}

    def of(self, patches: Sequence[Patch]) -> list[dict[Span, Final]]:
        """For each patch, the kernels that ran and that it changes. One run serves them all."""
        changed = self._workers.map("Compiling", self._changed, patches)
        wanted: dict[Launch, list[Code]] = defaultdict(list)
        for kernels in changed:
            for sample, code in (pair for pairs in kernels.values() for pair in pairs):
                if (sample.launch, code) not in self._replayed:
                    wanted[sample.launch].append(code)
        self._program.plan(wanted)
        for done, launch in enumerate(
            sorted(wanted, key=lambda each: (each.process, each.sequence))
        ):
            self._progress("Timing the patch", done, len(wanted))
            self._replay(launch, list(dict.fromkeys(wanted[launch])))
        self._program.close()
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

    def _replay(self, launch: Launch, codes: Sequence[Code]) -> None:
        instance = self._binary.instance(launch.symbol)
        original = self._binary.original(instance).code
        try:
            with closing(self._open_replayer(instance, launch)) as replayer:
                require_faithful(replayer, original)
                found = self._timed(replayer, original, codes)
        except NotReplayableError as error:
            found = dict.fromkeys(codes, Replayed(obstacle=str(error)))
        self._replayed |= {(launch, code): each for code, each in found.items()}

    def _timed(
        self, replayer: Replayer, original: Code, codes: Sequence[Code]
    ) -> dict[Code, Replayed]:
        found = {code: _checked(replayer, code) for code in codes}
        sound = [code for code in codes if not found[code].fault]
        if not sound or replayer.launch not in self._timed_launches:
            return found
        times = race(replayer, [original, *sound], _SECONDS, _RUNS)
        if isinstance(before := times.pop(original), VariantError):
            raise NotReplayableError(f"even unchanged, {before}")
        for code, after in times.items():
            if isinstance(after, VariantError):
                found[code] = Replayed(fault=str(after))
            else:
                found[code] = Replayed(speed_up(before, after), found[code].difference)
        return found

    def _final(self, sample: Sample, code: Code) -> Final:
        each = self._replayed[sample.launch, code]
        gain = each.speed_up or SpeedUp(1, 1, 1, 0)
        ratio, low, high = (sample.seconds * (1 - 1 / r) for r in (gain.ratio, gain.low, gain.high))
        is_partial = bool(each.obstacle and sample.seconds)
        return Final((ratio, low, high), gain.runs, each.difference, each.fault, is_partial)


def _checked(replayer: Replayer, code: Code) -> Replayed:
    try:
        _, difference = replayer.check(code)
    except VariantError as error:
        return Replayed(fault=str(error))
    fault = too_different(difference) if difference.is_too_large else None
    return Replayed(difference=difference, fault=fault)
