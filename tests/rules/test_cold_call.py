import pytest
from support.pressure import assert_equal_results, measure_all, program, run_pressured

EXACT = """__device__ double exact(double x) {
  return pow(x, 0.3) + exp(x) * log(x) + tanh(x) * erf(x) + cbrt(x);
}"""
BODY = """  double x = t + 1;
  for (int i = 0; i < n; i++) {
    x = x / 3 + in[t + i] * 0.25 + in[t + 2 * i] * 0.125;
    if (x < 1) x = exact(x);
  }
  out[t] = x;"""


def fixes_of(folder, helper=EXACT, body=BODY):
    return run_pressured("cold-call", folder, program(body, helper))


def test_keeps_the_helper_out_of_line(tmp_path):
    plain = fixes_of(tmp_path).rewritten()
    forced = fixes_of(tmp_path, "__forceinline__ " + EXACT).rewritten()
    assert "__device__ __noinline__ double exact" in plain
    assert "__noinline__ inline __device__ double exact" in forced
    assert_equal_results([[program(BODY, EXACT), plain, forced]])
    for arch in ("sm_90", "gfx90a"):
        inlined, *called = measure_all(tmp_path, arch, [program(BODY, EXACT), plain, forced])
        assert called[0].registers == called[1].registers != inlined.registers


def test_a_leading_attribute_stays_first(tmp_path):
    helper = "#define DEVICE __device__\n" + EXACT.replace("__device__", "[[nodiscard]] DEVICE")
    assert "[[nodiscard]] DEVICE __noinline__ double" in fixes_of(tmp_path, helper).rewritten()


@pytest.mark.parametrize(
    ("test", "is_trade"),
    [
        ("(x < 1)", True),
        ("(__builtin_expect(x < 1, 0))", False),
        ("(x < 1) [[unlikely]]", False),
        ("(__builtin_expect(x < 1, 1))", True),
        ("(!__builtin_expect(x < 1, 0))", True),
    ],
)
def test_is_a_trade_unless_the_branch_is_marked(tmp_path, test, is_trade):
    [fix] = fixes_of(tmp_path, body=BODY.replace("(x < 1)", test)).fixes
    assert bool(fix.cost) == is_trade


@pytest.mark.parametrize(
    ("helper", "body"),
    [
        (EXACT, "  out[t] = exact(t);"),
        (EXACT.replace("return", "__syncthreads();\n  return"), BODY),
        ("__noinline__ " + EXACT, BODY),
        ("__device__ double exact(double x) { return 2 * x; }", BODY),
        ("#ifdef __CUDACC__\n#define GPU __device__\n#endif\nGPU" + EXACT[10:], BODY),
    ],
)
def test_leaves_alone(tmp_path, helper, body):
    assert not fixes_of(tmp_path, helper, body).findings


def test_printf_and_assert_are_only_measured_without(tmp_path):
    body = '  assert(n);\n  assert(t < 64);\n  if (!n) printf("none");'
    for top, names, calls in (("", "`assert` and `printf`", 3), ("#define NDEBUG", "`printf`", 1)):
        (finding,) = fixes_of(tmp_path, f"{top}\n#include <assert.h>", body).findings
        assert finding.message.endswith(f"leaving out {names}") and not finding.fixes
        assert [len(edits) for edits in finding.what_if] == [calls]
