import pytest
from support.builds import assert_every_compiler_takes
from support.expressions import Rewrite
from support.pressure import GFX90A, SM90, measured
from support.rules import program_of, run_rule

from regfix.engine.candidates import Inspector, candidates_of, unmeasured_context
from regfix.registry import rule_named

PREAMBLE = """
#define STEPS 11
#ifndef GAIN
#define GAIN 3
#endif
#define RESET t[1] = 0
enum class Stride { Row = 4 };
namespace quant { constexpr int step = 3; __device__ int level(int i) { return i * step; } }
struct Tap { int offset; float weight[2]; };
struct Summed { double v[2]; __device__ void operator=(const Summed &o) { v[0] = o.v[0] + 1; } };
struct Counter { int hits; __device__ int hit() { return ++hits; } };
struct Source { __device__ void operator>>(double &v) { v = 9; } };
__device__ double pick(const double *v, int i) { return v[i]; }
__device__ double borrow(double *v, int i) { return v[i]; }
__device__ void clear(double *v) { v[0] = 0; }
__device__ void bump(double &v) { v++; }
__device__ void set(int rows[][2], int a, int b, int k) { rows[k][0] = a; rows[k][1] = b; }
"""
TABLE = "double t[6] = {1, -2, 1.0 / 3, M_PI, GAIN, 6};"
MADE_CONST = [
    f"{TABLE} return t[n % 6];",
    f"{TABLE} return pick(t + 1, n % 5) + sizeof t;",
    f"{TABLE} const double *q = &t[1]; for (double v : t) y += v; return y + q[n % 5];",
    "Tap t[4] = {{1, {2, 3}}, {4, {5, 6}}}; Tap c = t[1]; return t[n % 2].weight[1] + c.offset;",
    "double a[] = {1, 2, 3, 4, 5}, b[] = {6, 7, 8, 9, 0}; return a[n % 5] * b[n % 4];",
]
MADE_STATIC = [f"const {TABLE} return t[n % 6];", f"{TABLE} return borrow(t, n % 6);"]
FILLED = {
    "double t[5];\n  t[0] = 1;\n\n  t[1] = 2;\n \n  t[2] = 3;\n\n  return t[n % 3];": (
        "static const double t[5] = {1, 2, 3, 0, 0};\n\n  return t[n % 3];"
    ),
    "double t[5]; using real = float; t[0] = real(1); t[1] = 2; return t[n % 2];": (
        "static const double t[5] = {1.0, 2.0, 0, 0, 0}; using real = float; return t[n % 2];"
    ),
    "long t[5]; for (int i = 0; i < 5; i++) t[i] = quant::level(i) + int(Stride::Row);"
    " return t[n % 5];": (
        "static const long t[5] = {4, 7, 10, 13, 16};\n  static_assert(quant::step == 3 &&"
        ' int(Stride::Row) == 4, "t was computed for these values"); return t[n % 5];'
    ),
    "int t[12]; for (int i = 0; i < 12; i++) t[i] = 99 * i / STEPS; return t[n % 12];": (
        "static const int t[12] = {0, 9, 18, 27, 36, 45, 54, 63, 72, 81, 90, 99};\n"
        '  static_assert(STEPS == 11, "t was computed for these values"); return t[n % 12];'
    ),
    "double t[5];\n  t[0] = 1.0 / 3;\n  y++;\n  t[1] = STEPS;\n  return y * t[n % 2];": (
        "static const double t[5] = {1.0 / 3, STEPS, 0, 0, 0};\n  y++;\n  return y * t[n % 2];"
    ),
    "long t[5];\n  t[0] = 7;;\n  t[1] = 8; // eight\n  return t[n % 2];": (
        "static const long t[5] = {\n    7,\n    8, // eight\n    0,\n    0,\n    0,\n  };\n"
        "  return t[n % 2];"
    ),
    "int k = 0; int t[5][2]; while (k < 5) { set(t, k, -k, k); k++; } return t[n % k][1];": (
        "int k = 0; static const int t[5][2] = {{0, 0}, {1, -1}, {2, -2}, {3, -3}, {4, -4}};"
        " k = 5; return t[n % k][1];"
    ),
    "int i, j = n % 5; long t[5]; for (i = 0; i < 5; i++) t[i] = i; return t[j];": (
        "int j = n % 5; static const long t[5] = {0, 1, 2, 3, 4}; return t[j];"
    ),
    "Tap t[4];\n  t[0] = {1, {2, 3}};\n  t[1] = {STEPS};\n  t[2] = {};\n  t[3] = {};\n"
    "  return t[n % 4].offset;": (
        "static const Tap t[4] = {{1, {2, 3}}, {STEPS}, {}, {}};\n  return t[n % 4].offset;"
    ),
    "const int N = 5; long t[N]; for (int i = 0; i < N; i++) t[i] = i; return t[n % N];": (
        "const int N = 5; static const long t[N] = {0, 1, 2, 3, 4};\n"
        '  static_assert(N == 5, "t was computed for these values"); return t[n % N];'
    ),
    "alignas(16) long t[5]; t[0] = t[1] = 3; return t[n % 2];": (
        "alignas(16) static const long t[5] = {3, 3, 0, 0, 0}; return t[n % 2];"
    ),
    "float t[10]; int i; for (i = 0; i < 10; ++i) t[i] = i % 2 ? i / 10.0 : 1; return t[n % 10];": (
        "static const float t[10] = {1.0f, 0.1f, 1.0f, 0.3f, 1.0f, 0.5f, 1.0f, 0.7f, 1.0f, 0.9f};"
        " return t[n % 10];"
    ),
}
FILL = "double t[6]; for (int i = 0; i < 6; i++) t[i] = %s; return t[n %% 6];"
TAPS = "Tap t[4]; t[0] = {1}; t[1] = {2}; t[2] = {3}; %s; return t[n %% 3].offset;"
LEFT_ALONE = [
    *(f"{TABLE} {write}; return t[n % 6];" for write in (
        "t[n % 3] += 1", "clear(t)", "bump(t[1])", "RESET", "double *q = t; q[1] = x",
        "double *q = t; q[n % 6] = t[1] + x", "double &r = t[2]; r += t[1]",
        "double *q = t; for (int i = 0; i < 2; i++, *q++ += x) { y++; }",
        "struct Span { double *p; } s{t}; s.p[1] = x", "double u[6], *q = n ? t : u; q[1] = x",
        "for (double &v : t) v = x", "(n ? t[0] : t[1]) = x", "auto g = [&] { t[1]++; }; g()",
        "memcpy(t, p, 16)", "Source s; s >> t[1]",
    )),
    *(FILL % value for value in ("x", "i * GAIN", "sqrt(1.0 * i)", "0.1 * i - 0.3", "n + i")),
    "double t[6]; for (int i = 0; i < 6; i++) t[i] = i; if (n) t[1] = 9; return t[n % 6];",
    "int k = 0; int t[5][2]; set(t, 1 + k++, k, 0); return t[n % 5][1];",
    *(TAPS % last for last in (
        "t[3] = {n}", "t[1] = {4}", "y++", "t[3] = {4}; t[n % 2].offset++", "t[3] = t[0]",
    )),
    "Summed t[4]; t[0] = {1}; t[1] = {2}; t[2] = {3}; t[3] = {4}; return t[n % 4].v[0] > 9e9;",
    "double t[6] = {1, 2, x}; return t[n % 6];",
    f"const {TABLE} auto at = [&t](int i) {{ return t[i]; }}; return at(1) + t[n % 6];",
    "int k; do { long t[6]; k = 0; t[k++] = 1; if (n) break; t[k++] = 2; y = t[n % 2]; } while (0);"
    " return y + k;",
    "Counter t[12] = {{1}, {2}}; return t[n % 2].hit();",
    f"{TABLE} for (int i = 0; i < 6; i++) y += t[i]; return y;",
    "auto at = [](int i) { long t[5] = {1, 2, 3, 4, 5}; return t[i]; }; return at(n % 5);",
    "int t[3] = {4, 2, 7}; return t[n % 3];",
    "const int u[2] = {5, 7}; const double t[6] = {1.0 * u[0], 2}; return t[n % 6];",
]  # fmt: skip


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    bodies = [*MADE_CONST, *MADE_STATIC, *FILLED, *LEFT_ALONE]
    return Rewrite("constant-table", tmp_path_factory.mktemp("cuda"), PREAMBLE, bodies)


@pytest.mark.parametrize("body", MADE_CONST)
def test_a_table_that_is_only_read_becomes_static_const(cuda, body):
    assert cuda.bodies[body] == "static const " + body


@pytest.mark.parametrize("body", MADE_STATIC)
def test_const_is_not_added_twice_or_where_it_would_not_compile(cuda, body):
    assert cuda.bodies[body] == "static " + body


@pytest.mark.parametrize("body", FILLED)
def test_a_fill_becomes_the_initializer(cuda, body):
    assert cuda.bodies[body] == FILLED[body]


@pytest.mark.parametrize("body", LEFT_ALONE)
def test_leaves_look_alikes_alone(cuda, body):
    assert cuda.bodies[body] == body


def test_results_are_equal(cuda):
    before, after = cuda.results()
    assert before == after


@pytest.mark.parametrize("hip", [False, True])
def test_every_form_builds(tmp_path, hip):
    bodies = [*MADE_CONST, *MADE_STATIC, *FILLED]
    options = {"hip": hip, "select": ("constant-table",)}
    rewrite = Rewrite("constant-table", tmp_path, PREAMBLE, bodies, **options)
    assert len(rewrite.found.safe_fixes) == len(bodies)
    assert rewrite.measured().scratch_bytes <= 64


@pytest.mark.parametrize(
    ("head", "count"),
    [("__host__ __device__", 1), ("template <int N> __device__", 1), ("__device__ constexpr", 0)],
)
def test_kinds_of_function(tmp_path, head, count):
    source = f"{head} int f(int i) {{ long t[5] = {{1, 2, 3, 4, 5}}; return t[i]; }}"
    assert len(run_rule("constant-table", tmp_path, source).fixes) == count


RAMP = (
    "int t[5][2];  // levels\n\n  // Rising and falling.\n  int k;\n"
    "  for (k = 0; k < 5; k++) set(t, k * STEPS, -k, k);\n  return t[n % 5][0];"
)
CHECKED = "if (k < 0) {\n#ifdef DEBUG\n__trap();\n#endif\n} else "
VECTORS = "float4 t[3]; t[0] = {1, 2, 3, 4}; t[1] = {5, 6, 7, 8}; t[2] = {}; return t[n % 3].y;"


@pytest.mark.parametrize("target", [SM90, GFX90A], ids=lambda each: each.name)
def test_where_a_compiler_measures_it_runs_the_fill_itself(tmp_path, target):
    options = {"hip": target is GFX90A, **measured(target, 32, scratch_bytes=88)}
    rewrite = Rewrite("constant-table", tmp_path, PREAMBLE, [RAMP, VECTORS], **options)
    assert rewrite.bodies[RAMP] == (
        "// The compiler fills this, so that no thread needs a copy.\n  struct TTable {\n"
        "    int t[5][2];  // levels\n    __host__ __device__ constexpr TTable filled() {\n"
        "      // Rising and falling.\n      int k = 0;\n"
        "      for (k = 0; k < 5; k++) set(t, k * STEPS, -k, k);\n      return *this;\n    }\n"
        "  };\n  static constexpr auto t_table = TTable{}.filled();\n"
        "  const auto &t = t_table.t;\n  return t[n % 5][0];"
    )
    assert "__host__ __device__ constexpr void set(" in rewrite.after
    assert rewrite.bodies[VECTORS].startswith("static const")
    assert [bool(fix.cost) for fix in rewrite.found.fixes] == [False, True, False]
    assert not rewrite.measured().scratch_bytes
    before, after = rewrite.results()
    assert before == after
    if target is SM90:
        assert_every_compiler_takes(tmp_path, "after.cu")


@pytest.mark.parametrize(
    ("before", "body", "flags"),
    [
        ("", RAMP, ("-std=c++11",)),
        ("", RAMP.replace("[0];", "[0] + k;"), ()),
        ("", RAMP.replace("int k;", "int k;\n  y++;"), ()),
        ("__device__ void set(int rows[][2], int a, int b, int k);", RAMP, ()),
        ("", RAMP.replace("set(t", CHECKED + "set(t"), ()),
        ("", RAMP.replace("set(t", "if (k < 0) __trap(); else set(t"), ()),
        ("#define FAIL __trap()", RAMP.replace("set(t", "if (k < 0) FAIL; else set(t"), ()),
        ("", RAMP.replace("set(t", 'if (k < 0) asm("trap;"); else set(t'), ()),
    ],
    ids=[
        "C++11",
        "counter read later",
        "other code between",
        "prototype",
        "#if",
        "device-only call",
        "the same by a macro",
        "asm",
    ],
)
def test_a_fill_that_cannot_move_is_worked_out(tmp_path, before, body, flags):
    options = {"flags": flags, **measured(SM90, 32, scratch_bytes=88)}
    found = Rewrite("constant-table", tmp_path, before + PREAMBLE, [body], **options).found
    assert [(fix.summary.endswith("worked out"), fix.cost) for fix in found.fixes] == [(True, None)]


@pytest.mark.parametrize(
    ("members", "count"),
    [
        ("W() = default; __device__ constexpr W(float x) : a(x) {}", 1),
        ("#ifdef OWN\nW() = default; __device__ W(float x) : a(x) {}\n#endif", 0),
    ],
)
def test_a_constructor_of_another_build_keeps_a_table_local(tmp_path, members, count):
    source = f"""struct W {{ float a;\n{members}\n}};
    __global__ void k(float *p, int n) {{ W t[2]; t[0] = {{1}}; t[1] = {{2}}; *p = t[n].a; }}"""
    found = run_rule("constant-table", tmp_path, source, **measured(SM90, 32, scratch_bytes=8))
    assert len(found.fixes) == count


def test_an_endless_fill_is_given_up(tmp_path):
    source = "__device__ int f(int i) { int t[20]; while (true) t[0] = 1; return t[i]; }"
    assert not run_rule("constant-table", tmp_path, source).findings


def test_a_plain_cpp_file_has_a_say_in_a_shared_header(tmp_path):
    table = "T w[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}; return w[i] * x;"
    own = "struct D { D(int) {} D operator*(D) { return 0; } };"
    others = {
        "m.h": f"template <class T> __host__ __device__ T weigh(T x, int i) {{ {table} }}",
        "ad.cpp": f'#include "m.h"\n{own}\nD slope() {{ return weigh(D(2), 3); }}',
    }
    source = '#include "m.h"\n__global__ void k(int *p) { *p = weigh(*p, *p); }\nint main() {}'
    unit = program_of(tmp_path, source, others=others)
    (helper,), inspector = unit.functions_named("weigh"), Inspector(unit.project, lambda _: True)
    found = inspector.findings(helper, [rule_named("constant-table")], unmeasured_context(unit))
    assert len(candidates := candidates_of(helper, found)) == 1
    assert not inspector.holding_in_every_unit(candidates)
