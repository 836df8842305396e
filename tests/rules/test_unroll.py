import re

import pytest
from support.pressure import assert_equal_results, measure_all, program, run_pressured

STEP = "out[t] = out[t] / 2 + in[t + k] * in[t + 2 * k];"
LOOP = f"for (int k = 0; k < 32; k++) {STEP}"
ROLLED = "#pragma unroll 1  // more would take too many registers"
SHAPES = {
    "plain": (f"  {LOOP}", f"  {ROLLED}\n  for"),
    "changed": (f"#pragma unroll 32 // all\n  {LOOP}", "#pragma unroll 1 // all\n  for"),
    "operator": (f'  _Pragma("unroll") {LOOP}', '_Pragma("unroll 1") for'),
    "macro": (f"  UNROLL\n  {LOOP}", f"  {ROLLED}\n  for"),
    "after an if": (f"  if (n) {LOOP} else out[t] = 1;", f"if (n) \n  {ROLLED}\n  for"),
    "while": (f"  int k = 0;\n  while (++k < n) {STEP}", f"  {ROLLED}\n  while"),
}
MACRO = '#define UNROLL _Pragma("unroll")'


def factors(found):
    return [re.sub(r".*loop (over `k`|at line \d+) ", "", fix.summary) for fix in found.fixes]


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return {
        name: run_pressured("unroll", tmp_path_factory.mktemp("case"), program(body, MACRO))
        for name, (body, _) in SHAPES.items()
    }


@pytest.mark.parametrize("name", SHAPES)
def test_writes_the_pragma_on_its_loop(found, name):
    assert SHAPES[name][1] in found[name].rewritten()


def test_rewrites_give_equal_results(found):
    originals = {name: program(body, MACRO) for name, (body, _) in SHAPES.items()}
    assert_equal_results([[originals[name], found[name].rewritten()] for name in SHAPES])


@pytest.mark.parametrize("arch", ["sm_90", "gfx90a"])
def test_rolled_loops_compile_to_less_code(found, tmp_path, arch):
    sources = [program(SHAPES["changed"][0]), *(each.rewritten() for each in found.values())]
    unrolled, *rolled = measure_all(tmp_path, arch, sources)
    assert all(each.code_bytes < unrolled.code_bytes / 2 for each in rolled)


def test_only_less_unrolling_is_a_trade(found):
    assert factors(found["plain"]) == ["rolled", "by 4", "by 2", "by 8", "in full"]
    assert [bool(fix.cost) for fix in found["plain"].fixes] == [True] * 4 + [False]
    assert factors(found["while"]) == ["rolled", "by 2"]


def test_a_nest_is_bundled(tmp_path):
    source = program(f"  for (int i = 0; i < n; i++)\n    {LOOP}\n  {LOOP}")
    rolled = [finding.fixes[0] for finding in run_pressured("unroll", tmp_path, source).findings]
    assert len({fix.bundles[0] for fix in rolled}) == 1
    assert len({fix.bundles[1] for fix in rolled}) == 2


def test_rolls_a_loop_that_indexes_an_array_only_beside_spills(tmp_path):
    helper = "__device__ void fill(float *a) { for (int k = 0; k < 16; k++) a[k] = sinf(k); }"
    source = program("  float a[16];\n  fill(a);\n  out[t] = a[3];", helper)
    assert factors(run_pressured("unroll", tmp_path, source)) == ["in full"]
    spilling = run_pressured("unroll", tmp_path, source, figures={"spill_bytes": 40})
    assert factors(spilling) == ["rolled", "in full"]


def test_hides_the_pragma_from_the_host_compiler(tmp_path):
    helper = f"__host__ __device__ void both(const int *in, float *out, int t) {{\n  {LOOP}\n}}"
    text = run_pressured("unroll", tmp_path, program("", helper)).rewritten()
    assert f"#ifdef __CUDA_ARCH__\n  {ROLLED}\n  #endif\n  for" in text


@pytest.mark.parametrize(
    "body",
    [
        f"#ifdef FAST\n#pragma unroll\n#endif\n  {LOOP}",
        f"#pragma clang loop vectorize(enable)\n  {LOOP}",
        f"  RUN([&] {{ {LOOP} }});",
        "  for (int k = 0; k < 2; k++) n++;",
    ],
)
def test_leaves_alone(tmp_path, body):
    assert not run_pressured("unroll", tmp_path, program(body, "#define RUN(f) f()")).findings


def test_where_fixes_are_timed_an_innermost_loop_is_also_unrolled_further(tmp_path):
    source = program(f"  for (int i = 0; i < n; i++)\n    for (int k = i; k < n; k++) {STEP}")
    found = run_pressured("unroll", tmp_path, source, timed=True)
    wider = [fix for fix in found.fixes if not fix.cost]
    assert [fix.summary.split()[-1] for fix in wider] == ["4", "8", "16"]
    assert "#pragma unroll 16\n    for (int k" in found.rewritten(wider[-1])
    assert_equal_results([[source, *map(found.rewritten, wider)]])
