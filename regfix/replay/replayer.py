"""Checks and times kernels at one launch, and outlives those that fault or hang."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from regfix.replay.channel import PATIENCE_SECONDS, DriverError, HungError, LostError
from regfix.replay.program import NotReplayableError, Program
from regfix.replay.regions import Region
from regfix.replay.stop import Function, Stop
from regfix.replay.trace import Launch
from regfix.replay.vendor import Code, Image

# A kernel hangs once it has taken this long, and this many times the original's time.
HANG_SECONDS, _HANG_FACTOR = 5.0, 10
# Of the difference between two runs of the original.
_NOISE_FACTOR = 4
# Past this, the state of the cache no longer shows, and a run more or less does.
_LONG_SECONDS = 0.005


class VariantError(Exception):
    """Its argument says what the variant did: "it faults"."""


@dataclass(frozen=True, order=True)
class Difference:
    """From the memory that the program's own kernel leaves, where it is largest."""

    is_too_large: bool = False
    norm: float = 0.0
    has_other_bits: bool = False
    # Between two runs of the original, in the same place.
    noise: float = 0.0


SAME_BITS = Difference()


@dataclass(frozen=True)
class Setup:
    program: Program
    folder: Path
    helpers: Image
    tolerance: float


class Replayer:
    def __init__(
        self, setup: Setup, launch: Launch, variables: Mapping[str, str], parameters: Sequence[str]
    ) -> None:
        self.launch = launch
        self.card = ""
        # How often the program had to be started again.
        self.restarts = 0
        self._setup = setup
        self._open: Callable[[], Stop] = lambda: Stop(
            setup.program.reach(launch), setup.folder, setup.helpers, variables, parameters
        )
        self._stop: Stop | None = None
        self._functions: dict[Code, Function] = {}
        self._noise: dict[Region, float] = {}
        self._is_cold = False

    def check(self, code: Code) -> tuple[float, Difference]:
        """The seconds of one run, and what it left. Raises VariantError."""
        with self._trying() as stop:
            function = stop.load(code)
            self._functions.setdefault(code, function)
            seconds, norms = stop.check(function, self._is_cold, self._patience(1))
        found = (self._difference(region, norm) for region, norm in norms.items())
        return seconds, max(found, default=SAME_BITS)

    def time(self, code: Code, count: int) -> list[float]:
        """Raises VariantError."""
        if code not in self._functions:
            self.check(code)
        # The first run of a short kernel also fetches its instructions.
        runs = count + (self.launch.seconds < _LONG_SECONDS)
        with self._trying() as stop:
            times = stop.time(self._functions[code], runs, self._is_cold, self._patience(runs))
        return times[-count:]

    def close(self) -> None:
        """The program can then go on from its own memory."""
        try:
            if self._stop:
                self._stop.leave()
        except (DriverError, LostError):
            self._setup.program.close()
        self._stop = None

    def _difference(self, region: Region, norm: float) -> Difference:
        noise = self._noise.get(region, 0.0)
        allowed = max(self._setup.tolerance, _NOISE_FACTOR * noise)
        return Difference(norm > allowed, norm, has_other_bits=True, noise=noise)

    def _patience(self, runs: int) -> float:
        return HANG_SECONDS + _HANG_FACTOR * runs * self.launch.seconds

    @contextmanager
    def _trying(self) -> Iterator[Stop]:
        stop = self._stop or self._begin()
        try:
            try:
                yield stop
            except DriverError as error:
                if stop.is_sound():
                    raise VariantError(f"it does not launch ({error})") from None
                raise
        except (DriverError, LostError) as error:
            self._setup.program.close()
            self._stop, self._functions, self.restarts = None, {}, self.restarts + 1
            raise VariantError(_failure(error)) from None

    def _begin(self) -> Stop:
        try:
            stop, patience = self._open(), PATIENCE_SECONDS + self._patience(4)
            stop.expect(patience)
            self._noise, self.card = {}, stop.card
            is_long = self.launch.seconds >= _LONG_SECONDS
            for _ in range(1 if self.launch.seconds > 20 * _LONG_SECONDS else 3):
                for region, norm in stop.check(stop.original, False, patience)[1].items():
                    self._noise[region] = max(norm, self._noise.get(region, 0.0))
            if not is_long and not self.restarts:
                self._is_cold = self._ran_cold(stop, patience)
        except (DriverError, LostError) as error:
            self._setup.program.close()
            raise NotReplayableError(f"even unchanged, {_failure(error)}") from None
        self._stop = stop
        return stop

    def _ran_cold(self, stop: Stop, patience: float) -> bool:
        """Whether the program's launch took more nearly as long as one from an empty cache."""
        warm, cold = (median(stop.time(stop.original, 5, each, patience)) for each in (False, True))
        return cold > 1.02 * warm and self.launch.seconds > math.sqrt(warm * cold)


def _failure(error: Exception) -> str:
    if isinstance(error, DriverError):
        return f"it faults ({error})"
    return "it hangs" if isinstance(error, HungError) else "it ends the program"
