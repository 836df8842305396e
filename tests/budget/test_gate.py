from dataclasses import replace
from pathlib import Path

import pytest

from regfix.baseline.baseline import Baseline, read_baseline, write_baseline
from regfix.baseline.gate import compare
from regfix.output.budget import comparison_markdown

FROZEN = Path(__file__).parents[1] / "fixtures/version-1/baseline.json"
STORED = read_baseline(FROZEN)
COLLIDE, STREAM = STORED.entries


def against(*entries, stored=STORED, compilers=STORED.compilers):
    return compare(stored, Baseline(compilers, entries), lambda file: file == COLLIDE.file)


def test_a_version_1_baseline_is_written_back_whole(tmp_path):
    write_baseline(tmp_path / "b.json", STORED)
    written = (tmp_path / "b.json").read_bytes()
    assert written.replace(b'  "counting": 1,\n', b"") == FROZEN.read_bytes()


@pytest.mark.parametrize(
    ("counting", "change", "failures"),
    [
        (1, {"waves": 3}, 0),
        (1, {"waves": 3, "shared_bytes": 60000}, 1),
        (1, {"spill_bytes": 20}, 1),
        (2, {"waves": 3}, 1),
    ],
)
def test_counting_more_than_the_baseline_did_is_no_regression(counting, change, failures):
    stored = replace(STORED, counting=counting)
    current = Baseline(STORED.compilers, (replace(COLLIDE, **change),))
    comparison = compare(stored, current, lambda _: False, {COLLIDE.key})
    assert comparison.failures == failures
    assert bool(comparison.notes) == (counting == 1)


@pytest.mark.parametrize(
    ("change", "failure"),
    [
        ({"spill_bytes": 20}, "more spills"),
        ({"scratch_bytes": 36}, "more scratch"),
        ({"waves": 3}, "occupancy lost"),
        ({"waves": 1, "spill_bytes": 0}, None),
        ({"registers": 128}, None),
        ({"name": "collide(double*, long)", "waves": 3}, "occupancy lost"),
        ({"file": "src/moved.hip", "waves": 3}, "occupancy lost"),
    ],
)
def test_only_a_real_loss_fails(change, failure):
    [difference] = against(replace(COLLIDE, **change)).differences
    assert (difference.old, difference.failure) == (COLLIDE, failure)


@pytest.mark.parametrize("change", [{"name": "relax(double*)"}, {"file": "src/moved.hip"}])
def test_a_kernel_that_is_renamed_or_moved_is_unchanged(change):
    comparison = against(replace(COLLIDE, **change))
    assert (comparison.differences, comparison.unchanged) == ((), 1)


def test_a_layers_kernel_keeps_its_budget_in_another_file_and_under_a_bound():
    name = "void Kokkos::launch<Kokkos::ParallelFor<F, Kokkos::RangePolicy<{}> > >(F)"
    old = replace(COLLIDE, file="unit.cpp", name=name.format("Tag"), spill_bytes=64)
    moved = replace(old, file="body.h")
    assert against(moved, stored=replace(STORED, entries=(old,))).unchanged == 1
    bounded = replace(moved, name=name.format("Tag, Kokkos::LaunchBounds<256u, 1u>"), spill_bytes=8)
    assert against(bounded, stored=replace(STORED, entries=(moved,))).passed


def test_a_new_kernel_fails_only_if_it_spills():
    new = replace(COLLIDE, name="other()", registers=20)
    assert against(COLLIDE, new).failures == 1
    assert against(COLLIDE, replace(new, spill_bytes=0)).failures == 0


def test_a_lambda_put_before_another_does_not_take_its_budget():
    first, second = (f"for_each<f()::{{lambda(int)#{n}}}>()" for n in (1, 2))
    stored = replace(STORED, entries=(replace(COLLIDE, name=first),))
    light = replace(COLLIDE, name=first, spill_bytes=0)
    assert against(light, replace(COLLIDE, name=second), stored=stored).failures == 0


def test_only_kernels_of_the_files_in_the_run_count_as_removed():
    assert [(d.old, d.new) for d in against().differences] == [(COLLIDE, None)]


def test_markdown_tells_of_another_compiler_and_keeps_names_as_text():
    named = replace(COLLIDE, name="k<a|b>`\n<img>", registers=1)
    lines = list(comparison_markdown(against(COLLIDE, named, compilers={"gfx90a": "clang 22"})))
    assert lines[0] == "### Register budget: failed"
    assert lines[6].startswith(r"| `` k<a\|b>` <img> `` | `src/k.hip` |")
    assert "made with clang 19.1.7, and this run used clang 22" in lines[-1]
