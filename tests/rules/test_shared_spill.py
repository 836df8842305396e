import pytest
from support.command import database
from support.pressure import assert_equal_results, measure_all, program, run_pressured
from support.toolbox import bench, write

PEAK = """  float a[24];
  for (int k = 0; k < 24; k++) a[k] = in[t + k];
  for (int i = 0; i < n; i++) {
    __syncthreads();
    for (int k = 0; k < 24; k++) a[k] = a[k] * a[(k + 7) % 24] / 16 + 1;
  }
"""
HELD = program(f"""  const double first = in[t] + 1.5, second = in[t + 1], third = in[t + 2];
  double late;
  late = first / 3 + t;
{PEAK}  late += a[5];
  out[t] = late * first + second * a[0] + third;""")
SPILLS = {"spill_bytes": 16}


def parking(found):
    return [fix for fix in found.fixes if "park" in fix.summary]


def pragmas(found):
    return [fix for fix in found.fixes if fix not in parking(found)]


def test_parked_values_give_equal_results(tmp_path):
    found = run_pressured("shared-spill", tmp_path, HELD, figures=SPILLS)
    fixes = parking(found)
    text = found.rewritten(fixes[-1])
    assert all(f"&{name} =" in text for name in ("first", "second", "third", "late"))
    assert all(fix.cost for fix in found.fixes)
    assert not any(fix.assumption for fix in fixes)
    assert_equal_results([[HELD, *map(found.rewritten, fixes)]])


@pytest.mark.parametrize("arch", ["sm_90", "gfx90a"])
def test_parked_values_relieve_spills(tmp_path, arch):
    early = "".join(f"  double v{k} = ((double *)out)[t + {k}];\n" for k in range(16))
    late = " * ".join(f"v{k}" for k in range(16))
    source = program(
        f"{early}  __syncthreads();\n{PEAK.replace('24', '76')}  out[t] = a[5] * {late};"
    )
    cap = {"sm_90": "__launch_bounds__(64, 10)", "gfx90a": "__launch_bounds__(256, 5)"}[arch]
    source = source.replace("void kernel", f"void {cap} kernel")
    found = run_pressured("shared-spill", tmp_path, source, arch, figures={"spill_bytes": 64})
    before, after = measure_all(tmp_path, arch, [source, found.rewritten(parking(found)[-1])])
    assert after.shared_bytes and after.spill_bytes < before.spill_bytes / 2


def test_the_pragma_moves_spills_and_yields_to_separate_compilation(tmp_path):
    source = HELD.replace("24", "60").replace(
        "void kernel", "void __launch_bounds__(64, 20) kernel"
    )
    found = run_pressured("shared-spill", tmp_path, source, figures=SPILLS)
    text = found.rewritten(*pragmas(found))
    before, after = measure_all(tmp_path, "sm_90", [source, text])
    assert after.spill_bytes < before.spill_bytes and after.shared_bytes
    path = write(tmp_path / "debug" / "kernel.cu", text)
    assert not bench(path, "sm_90", flags=("-G",)).measure()["kernel"].shared_bytes


@pytest.mark.parametrize(
    "source",
    [
        HELD.replace("<<<1, 64", "<<<1, 64, 128"),
        HELD.replace("  double late;", "  extern __shared__ int pool[];\n  double late;"),
    ],
)
def test_no_pragma_beside_dynamic_shared_memory(tmp_path, source):
    assert not pragmas(run_pressured("shared-spill", tmp_path, source))


@pytest.mark.parametrize(("block", "bound"), [(100, None), (64, 100)])
def test_no_pragma_where_blocks_are_not_whole_warps(tmp_path, block, bound):
    source, figures = HELD.replace("<<<1, 64", f"<<<1, {block}"), {**SPILLS, "max_threads": bound}
    assert not pragmas(run_pressured("shared-spill", tmp_path, source, figures=figures))


def test_the_pragma_is_unsafe_under_a_bound_that_a_build_can_change(tmp_path):
    source = HELD.replace("void kernel", "void __launch_bounds__(THREADS) kernel")
    source = f"#ifndef THREADS\n#define THREADS 64\n#endif\n{source}"
    [fix] = pragmas(run_pressured("shared-spill", tmp_path, source, figures=SPILLS))
    assert "multiple of 32" in fix.assumption


def test_the_pragma_is_safe_only_where_the_builds_flags_are_known(tmp_path):
    [fix] = pragmas(run_pressured("shared-spill", tmp_path, HELD, figures=SPILLS))
    assert "-Ofc" in fix.assumption
    known = database(tmp_path, ("kernel.cu", "nvcc"))
    [fix] = pragmas(run_pressured("shared-spill", tmp_path, HELD, figures=SPILLS, build_path=known))
    assert fix.assumption is None


def test_the_pragma_brings_a_cap_where_nothing_spills(tmp_path):
    found = run_pressured("shared-spill", tmp_path, HELD)
    text = found.rewritten(pragmas(found)[0])
    assert "__launch_bounds__(64, 10)" in text and "enable_smem_spilling" in text


def test_no_pragma_for_amd(tmp_path):
    assert not pragmas(run_pressured("shared-spill", tmp_path, HELD, "gfx90a"))


def test_with_no_launch_in_sight_there_is_only_an_unsafe_pragma(tmp_path):
    source = HELD.partition("int main")[0]
    [fix] = run_pressured("shared-spill", tmp_path, source, figures=SPILLS).fixes
    assert "dynamic shared memory" in fix.assumption


@pytest.mark.parametrize(
    "use", ["double *p = &late; *p = 1;", "[=] { out[t] = late; }();", "LATE;"]
)
def test_parks_nothing_that_has_another_name(tmp_path, use):
    source = "#define LATE late++\n" + HELD.replace("late += a[5];", use)
    found = run_pressured("shared-spill", tmp_path, source, figures=SPILLS)
    fixes = parking(found)
    assert fixes and not any("late_parked" in found.rewritten(fix) for fix in fixes)
