"""Where the time of the source's kernels goes, and which of their launches are replayed."""

from collections.abc import Collection

from regfix.project.settings import Effort
from regfix.replay.trace import Launch
from regfix.source.edit import Span
from regfix.tuning.binary import Binary
from regfix.tuning.sampling import (
    Sample,
    samples_of,
    total_seconds,
    with_first_launch,
    with_late_launch,
)

# Of the time of the kernels that were asked for.
_HOT_SHARE = 0.02
_MOST_KERNELS = {Effort.QUICK: 3, Effort.NORMAL: 8, Effort.THOROUGH: 24}
# Below this share of a kernel's time, one launch does not speak for the others.
_DOMINANT = 0.85


class HotSpots:
    """Everything is by the kernel's place, and of the one rank that is tuned."""

    def __init__(self, binary: Binary, wanted: Collection[Span], effort: Effort) -> None:
        self.launches: dict[Span, list[Launch]] = {}
        for place, symbols in binary.symbols_at.items():
            if launches := [each for symbol in symbols for each in binary.launches.get(symbol, ())]:
                self.launches[place] = launches
        self.seconds = {place: total_seconds(each) for place, each in self.launches.items()}
        ran = sorted(self.seconds.keys() & wanted, key=lambda place: (-self.seconds[place], place))
        least = _HOT_SHARE * sum(self.seconds[place] for place in ran)
        # The longest first.
        self.hot = [place for place in ran[: _MOST_KERNELS[effort]] if self.seconds[place] >= least]
        # The others have one too, since they may share a helper with a kernel that is hot.
        self.samples: dict[Span, list[Sample]] = {}
        # Those whose main launch is unlike many of the others.
        self.varied: set[Span] = set()
        self.obstacles: dict[Span, str] = {}
        for place, launches in self.launches.items():
            if any(map(binary.is_ambiguous, binary.symbols_at[place])):
                self.obstacles[place] = "a kernel of another file has the same name"
            elif place not in self.hot:
                self.samples[place] = samples_of(launches, 1)
            elif samples := samples_of(launches):
                if samples[0].seconds < _DOMINANT * self.seconds[place]:
                    self.varied.add(place)
                samples = with_late_launch(samples, launches)
                self.samples[place] = with_first_launch(samples, launches)
            else:
                self.obstacles[place] = "only graphs launch it"

    def main_launch(self, place: Span) -> Launch:
        return self.samples[place][0].launch
