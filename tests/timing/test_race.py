"""The race on simulated timings, where thousands of trials cost nothing."""

import random
from collections import Counter
from itertools import combinations

import pytest

from regfix.timing.noise import chance_of_luck, speed_up
from regfix.timing.race import Race


def hold_race(true_times, noise, seed, groups=1):
    """Entrant 0 is the original. Gives the winners, and how often each entrant ran."""
    rng, runs = random.Random(seed), Counter()

    def time(entrant):
        runs[entrant] += 1
        warming = 1 + 0.2 * noise / runs.total()
        hiccup = 2 if rng.random() < noise else 1
        return true_times[entrant] * rng.lognormvariate(0, noise) * warming * hiccup

    race = Race(0, time)
    entrants = range(1, len(true_times))
    return race.confirm(race.screen([entrants[i::groups] for i in range(groups)])), runs


@pytest.mark.parametrize(("entrants", "groups"), [(1, 1), (30, 1), (30, 6)])
def test_ties_rarely_win_however_many_enter(entrants, groups):
    wins = sum(bool(hold_race([1] * (entrants + 1), 0.1, seed, groups)[0]) for seed in range(400))
    assert wins <= 8


def test_a_small_true_gain_is_found_among_losers():
    times = [1, 1.0, 1.3, 0.94, 1.02, 0.99, 2.0, 1.0, 1.05]
    winners = [hold_race(times, 0.015, seed)[0] for seed in range(100)]
    found = [winner[3] for winner in winners if 3 in winner]
    assert len(found) >= 92
    assert sum(gain.low <= 1 / 0.94 <= gain.high for gain in found) >= 0.9 * len(found)


def test_clear_losers_run_once():
    winners, runs = hold_race([1, 1.5, 0.5, 3], 0.001, seed=0)
    assert list(winners) == [2]
    assert runs == {0: 6, 1: 1, 2: 6, 3: 1}


def test_a_sure_but_negligible_gain_does_not_win():
    assert hold_race([1, 0.997], 0.0001, seed=0)[0] == {}


def test_an_entrant_that_fails_late_does_not_win():
    times = {"original": iter([2] * 20), "flaky": iter([1, 1, None])}
    assert Race("original", lambda name: next(times[name])).confirm(["flaky"]) == {}


def test_the_chance_of_luck_is_exact():
    splits = [(set(range(7)) - set(picked), picked) for picked in combinations(range(7), 3)]
    losses = [sum(b > a for a in first for b in second) for first, second in splits]
    for (first, second), count in zip(splits, losses, strict=True):
        expected = sum(other <= count for other in losses) / len(splits)
        assert chance_of_luck(list(first), second) == pytest.approx(expected)


def test_one_outlier_does_not_move_the_speed_up():
    assert speed_up([2, 2, 2, 2, 50], [1] * 5).ratio == 2
