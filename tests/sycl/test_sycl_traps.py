"""Every safe fix that any rule has for a file of SYCL traps, run on the CPU device."""

import re
from pathlib import Path

import pytest
from support.rules import program_of
from support.sycl import figures, run_each

from regfix.engine.candidates import Inspector, candidates_of, device_functions
from regfix.registry import all_rules
from regfix.rule import Context
from regfix.search.candidate import compatible, edits_of
from regfix.source.edit import apply_edits

SOURCE = (Path(__file__).parents[1] / "fixtures/sycl/traps.cpp").read_text()
# The large register file throws on a CPU, and float-precision is meant to change results.
NOT_RUN = ("grf-size", "float-precision")


@pytest.fixture(scope="module")
def candidates(tmp_path_factory):
    main = "int main() { sycl::queue q; run(q); }\n"
    program = program_of(tmp_path_factory.mktemp("traps"), SOURCE + main, "traps.cpp")
    seen = figures(private=640)
    context = Context(program.project.settings, *map(tuple, seen.values()))
    inspector = Inspector(program.project, lambda _: True)
    rules = [rule for rule in all_rules() if rule.name not in NOT_RUN]
    found = [
        candidate
        for function in device_functions(program, program.unit.path)
        for candidate in candidates_of(function, inspector.findings(function, rules, context))
    ]
    assert inspector.faults == []
    return found


def rewritten(candidates):
    read = candidates[0].function.program.project.read
    safe = compatible((c for c in candidates if not c.fix.assumption), read)
    return apply_edits(SOURCE.encode(), edits_of(safe)).decode()


def function_named(name, source):
    return re.search(rf"^[^\n;]* {name}\(.*?^}}", source, re.S | re.M)[0]


def test_the_results_stay_the_same(candidates, tmp_path):
    # Fixes that clash give way to the earlier, so the two orders make different ones.
    versions = [SOURCE, rewritten(candidates), rewritten(candidates[::-1])]
    assert len(set(versions)) == 3
    original, *others = run_each(tmp_path, versions)
    assert original.count("\n") == 12
    assert others == [original, original]


@pytest.mark.parametrize(
    ("name", "required", "forbidden"),
    [
        ("powers", ["x * x * x * (y * y)", "sycl::powr(y, 2.0f)", "args_restrict"], ["pown"]),
        ("counted_power", ["= x++;"], ["x++ * x++"]),
        ("angles", ["sine = sycl::sincos(phi, &cosine);", "sycl::cos(moved)"], []),
        ("level", ["static const int levels[16] = {"], []),
        ("tables", [], ["static", "work_group"]),
        ("across_barrier", ["reqd_work_group_size(32)"], ["restrict", "sub_group_size"]),
        ("across_atomic", [], ["restrict", "sub_group_size"]),
        ("scale", [], ["restrict"]),
        ("same_buffer", [], ["restrict", "no_alias"]),
        ("own_buffers", ["no_alias"], ["restrict"]),
        ("histogram", ["work_group_static<int[20][32]> count;", "get_nd_item<2>()"], []),
        ("two_dimensions", ["reqd_work_group_size(ROWS, COLUMNS)", "passed_slices"], []),
        ("changed_size", [], ["reqd_work_group_size", "work_group_static"]),
    ],
)
def test_what_is_rewritten(candidates, name, required, forbidden):
    text = function_named(name, rewritten(candidates))
    assert [each for each in required if each not in text] == [], text
    assert [each for each in forbidden if each in text] == [], text


def test_a_functor_with_two_sizes_gets_neither(candidates):
    rules = {c.rule for c in candidates if c.function.qualifiers == ("Stamp",)}
    assert "launch-bounds" not in rules


def test_no_assumption_covers_data_that_is_seen_to_alias(candidates):
    hosts = {
        c.function.name for c in candidates if "restrict" in c.fix.summary or c.rule == "restrict"
    }
    assert hosts.isdisjoint(("lambda in scale", "lambda in same_buffer"))
