"""Chooses a few launches to stand for all of a kernel's."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from regfix.replay.trace import Launch

MOST_SAMPLES, MOST_INSTANTIATIONS = 4, 16
_COVERED = 0.95
# Launches are alike if they differ by less than these factors.
_LIKE_SECONDS, _LIKE_BLOCKS = 1.5, 4
_TYPICAL = 0.03
_MANY = 8


@dataclass(frozen=True)
class Sample:
    launch: Launch
    # Of the launches that it stands for. With none, its results are only checked.
    seconds: float
    # It is asked instead where this one cannot be replayed, as when a rerun ends sooner.
    fallback: Launch | None = None


def total_seconds(launches: Iterable[Launch]) -> float:
    return math.fsum(launch.seconds for launch in launches)


def samples_of(launches: Sequence[Launch], most: int = MOST_SAMPLES) -> list[Sample]:
    """The heaviest first. Beyond `most`, an instantiation that has none yet still gets one."""
    groups = sorted(_alike(launches), key=total_seconds, reverse=True)
    left = _COVERED * total_seconds(launches)
    weights: dict[Launch, float] = {}
    for group in groups:
        seconds, typical = total_seconds(group), _typical(group)
        own = [launch for launch in weights if launch.symbol == group[0].symbol]
        is_wanted = left > 0 and len(weights) < most
        if typical and (is_wanted or (not own and len(weights) < MOST_INSTANTIATIONS)):
            weights[typical] = seconds
            left -= seconds
        elif own:
            weights[min(own, key=lambda each: _distance(each, group[len(group) // 2]))] += seconds
    return sorted((Sample(*each) for each in weights.items()), key=lambda each: -each.seconds)


def with_late_launch(samples: Sequence[Sample], launches: Iterable[Launch]) -> list[Sample]:
    """As the data change, so may a variant's time, even where the original's does not."""
    early, half = samples[0].launch, samples[0].seconds / 2
    group = next(each for each in _alike(launches) if early in each)
    last_quarter = sorted(group, key=lambda each: each.order)[3 * len(group) // 4 :]
    late = _typical(sorted(last_quarter, key=lambda each: each.seconds))
    if len(group) < _MANY or late is None or late == early:
        return list(samples)
    return [Sample(early, half), Sample(late, half, early), *samples[1:]]


def with_first_launch(samples: Sequence[Sample], launches: Iterable[Launch]) -> list[Sample]:
    """A later launch often finds its results there already, which would hide a missing store."""
    own = (
        each for each in launches if each.ordinal == 0 and each.symbol == samples[0].launch.symbol
    )
    first = next(own)
    is_new = all(first != sample.launch for sample in samples)
    return [*samples, Sample(first, 0.0)] if is_new else list(samples)


def _alike(launches: Iterable[Launch]) -> Iterator[list[Launch]]:
    """Each group is sorted by duration."""
    shapes = defaultdict(list)
    for each in launches:
        grid = round(math.log(max(each.blocks, 1), _LIKE_BLOCKS))
        shapes[each.symbol, each.threads, each.dynamic_bytes.bit_length(), grid].append(each)
    for same in shapes.values():
        same.sort(key=lambda launch: launch.seconds)
        while same:
            at = bisect_left(same, same[-1].seconds / _LIKE_SECONDS, key=lambda each: each.seconds)
            yield same[at:]
            del same[at:]


def _typical(group: Sequence[Launch]) -> Launch | None:
    """An early one, which is soon reached; but not the first, which finds every cache cold."""
    sums = list(accumulate(launch.seconds for launch in group))
    middle = group[bisect_left(sums, sums[-1] / 2)].seconds

    def rank(launch: Launch) -> tuple[object, ...]:
        away = max(abs(launch.seconds / middle - 1), _TYPICAL)
        return away, launch.ordinal == 0, launch.order

    return min((each for each in group if each.ordinal is not None), key=rank, default=None)


def _distance(first: Launch, second: Launch) -> tuple[bool, float]:
    return first.threads != second.threads, abs(math.log(first.seconds / second.seconds))
