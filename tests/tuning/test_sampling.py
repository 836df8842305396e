from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regfix.replay.trace import Launch, Process
from regfix.tuning.sampling import MOST_SAMPLES, samples_of, total_seconds, with_late_launch


def launches(*kinds):
    """Each kind is a count, microseconds, and the fields that differ from the usual."""
    numbers = count()
    return [
        Launch(Process(0, 0), "k", number, number, micro / 1e6, 100, 256, 0)._replace(**fields)
        for times, micro, fields in kinds
        for number in (next(numbers) for _ in range(times))
    ]


def chosen(*kinds):
    return [(s.launch.ordinal, round(s.seconds * 1e6)) for s in samples_of(launches(*kinds))]


def test_of_equal_launches_the_second_is_taken():
    assert chosen((100, 10, {})) == [(1, 1000)]


def test_a_slow_start_is_not_taken_for_typical():
    assert chosen((5, 13, {}), (100, 10, {})) == [(5, 1065)]


@pytest.mark.parametrize(
    "fields", [{"threads": 64}, {"blocks": 2}, {"dynamic_bytes": 4096}, {"symbol": "other"}]
)
def test_another_shape_gets_a_sample_of_its_own(fields):
    assert chosen((10, 10, {}), (20, 10, fields)) == [(10, 200), (1, 100)]


def test_many_short_launches_weigh_less_than_a_long_one():
    assert chosen((50, 2, {}), (1, 900, {})) == [(50, 900), (1, 100)]


def test_a_graphs_launches_count_but_are_not_taken():
    assert chosen((1, 10, {}), (9, 10, {"ordinal": None})) == [(0, 100)]
    assert chosen((9, 10, {"ordinal": None})) == []


@pytest.mark.parametrize(("times", "expected"), [(100, [(1, 500), (75, 500)]), (7, [(1, 70)])])
def test_a_late_launch_shares_the_weight_of_many(times, expected):
    every = launches((times, 10, {}))
    samples = with_late_launch(samples_of(every), every)
    assert [(s.launch.ordinal, round(s.seconds * 1e6)) for s in samples] == expected


def test_a_minor_instantiation_has_its_own_sample_too():
    assert chosen((100, 10, {}), (1, 10, {"symbol": "other"})) == [(1, 1000), (100, 10)]


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 10**5)), min_size=1, max_size=12))
def test_a_few_samples_stand_for_all_the_time(kinds):
    every = launches(*((times, micro, {}) for times, micro in kinds))
    samples = samples_of(every)
    assert len(samples) <= MOST_SAMPLES
    assert sum(sample.seconds for sample in samples) == pytest.approx(total_seconds(every))
