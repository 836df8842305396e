"""Tells a gain from noise by ranks alone, so that outliers and skew cannot fake one."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from math import comb
from statistics import median

from regfix.engine.results import SpeedUp

_CONFIDENCE = 0.95


def speed_up(original: Sequence[float], patched: Sequence[float]) -> SpeedUp:
    """The Hodges-Lehmann estimate from two sets of times, with its confidence interval."""
    ratios = sorted(before / after for before in original for after in patched)
    tail = _cumulative(len(original), len(patched))
    outside = max(0, sum(chance <= (1 - _CONFIDENCE) / 2 for chance in tail) - 1)
    return SpeedUp(median(ratios), ratios[outside], ratios[-1 - outside], len(patched))


def chance_of_luck(original: Sequence[float], patched: Sequence[float]) -> float:
    """How often equal programs would look this good: the exact one-sided Mann-Whitney test."""
    losses = sum(after >= before for before in original for after in patched)
    return _cumulative(len(original), len(patched))[losses]


def _cumulative(m: int, n: int) -> list[float]:
    orders = comb(m + n, m)
    return list(accumulate(_orders(m, n, losses) / orders for losses in range(m * n + 1)))


@cache
def _orders(m: int, n: int, losses: int) -> int:
    """The ways to interleave m and n values so that exactly `losses` pairs are out of order."""
    if losses < 0 or not m or not n:
        return int(losses == 0)
    return _orders(m - 1, n, losses - n) + _orders(m, n - 1, losses)
