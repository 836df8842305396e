"""A quick run of what scripts/compare-random-kernels does at length."""

import random
import subprocess

import pytest
from support.pressure import assert_equal_results, run_pressured
from support.random_kernels.compare import compare
from support.random_kernels.flags import flagged_program
from support.random_kernels.patterns import PATTERNS, values_needed_again, wave_number
from support.random_kernels.program import make_case, make_program
from support.random_kernels.renaming import renamed
from support.toolbox import bench, write

from regfix.analysis.flow import dependence
from regfix.registry import all_rules
from regfix.rules.rematerialize import reloading

# The generator writes CUDA and HIP.
SYCL_ONLY = {"grf-size", "sub-group-size"}
ADVICE_ONLY = {"kernel-split", "tile-size"}


@pytest.fixture(scope="module")
def comparison():
    both = compare(range(30), hip=False)
    both.add(compare(range(30, 40), hip=False, renaming=True))
    both.add(compare(range(40, 70), hip=True))
    both.add(compare(range(70, 80), hip=True, renaming=True))
    # Few of those have blocks of a proven shape.
    waves = range(PATTERNS.index(wave_number), 10 * len(PATTERNS), len(PATTERNS))
    both.add(compare(waves, hip=True, select=("wave-uniform",)))
    return both


def test_no_safe_fix_changes_a_result(comparison):
    assert not comparison.differences, "\n".join(comparison.differences[:3])


def test_renaming_changes_no_safe_fix(comparison):
    assert not comparison.renaming_differences, "\n".join(comparison.renaming_differences[:3])


def test_every_function_is_analysed(comparison):
    assert not comparison.skipped


def test_clang_accepts_the_programs_under_all_their_names(tmp_path):
    """An error in host code skips no kernel, but would leave its launches unproven."""
    text = make_program([make_case(seed, hip=True) for seed in range(60)], hip=True)
    for source in (text, *renamed(text, random.Random(0))):
        real = bench(write(tmp_path / "k.hip", source), "gfx90a")
        command = real.toolbox.plain_command(real.unit, real.target, tmp_path)
        done = subprocess.run([*command, "-fsyntax-only", "-w"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def test_every_safe_rule_is_exercised(comparison):
    safe_rules = {rule.name for rule in all_rules() if not rule.opt_in}
    assert set(comparison.fixes) == safe_rules - SYCL_ONLY - ADVICE_ONLY - {"specialize"}


def test_specializing_changes_no_result(tmp_path):
    """It edits the launches, which the other kernels' versions share."""
    sources = [flagged_program(random.Random(seed)) for seed in range(24)]
    found = [run_pressured("specialize", tmp_path, each) for each in sources]
    patched = [each.rewritten(*each.safe_fixes[:1]) for each in found]
    versions = [pair for pair in zip(sources, patched, strict=True) if pair[0] != pair[1]]
    assert len(sources) / 3 < len(versions) < len(sources)
    assert_equal_results(versions)


def test_a_missing_dependence_check_is_caught(monkeypatch):
    monkeypatch.setattr(dependence, "overlap_need", lambda *_: None)
    differences = compare(range(40), hip=False, select=("early-definition",)).differences
    assert any("the results differ" in difference for difference in differences)


def test_a_wrong_reload_under_a_device_guard_is_caught(monkeypatch):
    monkeypatch.setattr(reloading, "_stays", lambda *_: True)
    seeds = range(PATTERNS.index(values_needed_again), 6 * len(PATTERNS), len(PATTERNS))
    differences = compare(seeds, hip=False, select=("rematerialize",)).differences
    assert any("reload `" in each and "the results differ" in each for each in differences)
