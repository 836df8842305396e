import pytest
from support.expressions import Rewrite
from support.rules import run_rule

from regfix.analysis.numerics import contraction
from regfix.gpu.architectures import parse_target

PREAMBLE = """
#ifndef REAL
#define REAL double
#endif
#ifndef ORDER
#define ORDER 2
#endif
#define LOOSE x + 1
#define AT(i) p[i]
#define CELL(row, column) (&f)[(row) * 12 + column]
#define TWICE(e) ((e) + (e))
#define LARGER(a, b) ((a) > (b) ? (a) : (b))
#define INVERSE(e) 1 / e
#define LENGTH(e) (sizeof #e + (e))
#define IF_ODD if (n % 2)
#define IF_ODD_ADD if (n % 2) y +=
constexpr double kLight = 1;
constexpr int kCube = 3;
__device__ double next(double &state) { return state += 1.5; }
__device__ double square(double v) { return pow(v, 2); }
__device__ void square_into(double v, double *out) { *out = pow(v, 2); }
__device__ double root(double v) { return sqrt(v); }
__device__ double soft(double v, double eps) { return 1 / sqrt(pow(v, 2) + eps); }
__device__ double shifted(double v, double by) { return 1 / (pow(v, 2) + by); }
template <class T> __device__ T same(T v) { return pow(v, T(2)); }
template <class T> __device__ double mixed(T v) { return pow(v, 2); }
namespace own {
__device__ int powf(int b, int e) { return b + e; }
__device__ int use(int b) { return powf(b, 2); }
}
"""
REWRITES = {
    "return pow(x, 2) + pow(y, 2.0);": "return x * x + y * y;",
    "return y / std::pow(x, kCube) + pow(y, kCube);": (
        'static_assert(kCube == 3, "this power is written out");\n'
        "  return y / (x * x * x) + y * y * y;"
    ),
    "return pow(n * 0.25f + 1, 2.0f);": (
        "const float n_sum = n * 0.25f + 1;\n  return n_sum * n_sum;"
    ),
    "return LARGER(pow(x - y, 2), y);": "return LARGER((x - y) * (x - y), y);",
    "return TWICE(pow(x, 2));": (
        "// Each power is rounded by itself, so that equal ones cancel exactly.\n"
        "  return TWICE(__dmul_rn(x, x));"
    ),
    "return pow(p[0] - p[1], 2) + pow(1 - x, 3);": (
        "const double one_minus_x = 1 - x;\n"
        "  return (p[0] - p[1]) * (p[0] - p[1]) + one_minus_x * one_minus_x * one_minus_x;"
    ),
    "double stepSize = x / 2; return pow(stepSize + p[1], 2);": (
        "double stepSize = x / 2; const double stepSizePlusP = stepSize + p[1];"
        " return stepSizePlusP * stepSizePlusP;"
    ),
    "if (n) { y = pow(p[n % 2] - p[3], 2); } else { y = pow(p[n % 2] - p[4], 2); } return y;": (
        "if (n) { const double y_base = p[n % 2] - p[3]; y = y_base * y_base; }"
        " else { const double y_base = p[n % 2] - p[4]; y = y_base * y_base; } return y;"
    ),
    "return sqrt(pow(x, 2) + 0.3 * p[1] / p[2]);": "return sqrt(x * x + 0.3 * p[1] / p[2]);",
    "return -pow(x, 4) * y;": "return -((x * x) * (x * x)) * y;",
    "return y * pow(x, -1);": "return y * (1 / x);",
    "return pow(n, 2);": "return double(n) * n;",
    "return pow(f, 2.0);": "return double(f) * f;",
    "return pow(f, 2.0f);": "return f * f;",
    "return powf(x, 2);": "return float(x) * float(x);",
    "float s = pow(f, 2); return s;": "float s = f * f; return s;",
    "REAL r = f; return pow(r, 2);": "REAL r = f; return double(r) * r;",
    "return pow(AT(1), 2);": "return AT(1) * AT(1);",
    "return pow(CELL(0, 0), 2.0f);": "return CELL(0, 0) * CELL(0, 0);",
    "return pow(LOOSE, 2);": "const double LOOSE_base = LOOSE;\n  return LOOSE_base * LOOSE_base;",
    "return pow(next(x), 2);": "const double x_base = next(x);\n  return x_base * x_base;",
    "return pow(pow(x + 1, 2), 2);": (
        "const double pow_base = (x + 1) * (x + 1);\n  return pow_base * pow_base;"
    ),
    "*p = pow(next(p[1]), 2) / 3; return *p;": (
        "const double p_base = next(p[1]);\n  *p = p_base * p_base / 3; return *p;"
    ),
    "return n ? pow(x - y, 2) : 0;": "return n ? (x - y) * (x - y) : 0;",
    "while (pow(x - y, 2) < 50) x++; return x;": "while ((x - y) * (x - y) < 50) x++; return x;",
    "double a = x, b = pow(a + y, 2); return b;": "double a = x, b = (a + y) * (a + y); return b;",
    "return x++, pow(x + y, 2);": "return x++, (x + y) * (x + y);",
    "if (n) y = pow(*p++, 2); else y = 1; return y + *p;": (
        "if (n) { const double p_base = *p++; y = p_base * p_base; } else y = 1; return y + *p;"
    ),
    "if (n)\n    y = pow(x / y, 3); // why\n  return y;": (
        "if (n) {\n    const double x_over_y = x / y;\n"
        "    y = x_over_y * x_over_y * x_over_y; // why\n  }\n  return y;"
    ),
    "IF_ODD y = pow(next(x), 2); return x + y;": (
        "IF_ODD { const double x_base = next(x); y = x_base * x_base; } return x + y;"
    ),
    "switch (n) { case 1: y = pow(x++, 2); case 3: y += x; } return y;": (
        "switch (n) { case 1: { const double x_base = x++; y = x_base * x_base; } case 3: y += x; }"
        " return y;"
    ),
    "if (n) goto end; y = pow(x++, 2); end: return y;": (
        "if (n) goto end; { const double x_base = x++; y = x_base * x_base; } end: return y;"
    ),
    "return pow(x, 2) - pow(y, 2);": "return x * x - y * y;",
    "return sqrt(pow(x, 2) + pow(y, 2));": "return sqrt(x * x + y * y);",
    "double s = 0; while (n-- % 4) s += pow(x, 2); return sqrt(s);": (
        "double s = 0; while (n-- % 4) s += x * x; return sqrt(s);"
    ),
}
LEFT_ALONE = [
    "return pow(x, 2.5) + pow(x, 3 / 2) + pow(x, n % 3) + pow(2.0, 3);",
    "return pow(x, ORDER);",
    "return pow(x, 5) + pow(x, -2);",
    "return INVERSE(pow(x, 2)) + LENGTH(pow(x, 2));",
    "return LARGER(pow(next(x), 2), y) + x;",
    "IF_ODD_ADD -pow(next(x), 2); return x + y;",
    "IF_ODD_ADD p[0] = pow(next(x), 2); return x + y;",
    "return soft(x, 0.01) + shifted(x, 2) + shifted(x, -2);",
    "return own::use(n);",
    "return sizeof(pow(f, 2.0));",
    "return n && pow(next(x), 2) > 9 ? x : -x;",
    "return pow(next(x), 2) + pow(next(x), 2);",
    "for (; pow(next(y), 2) < 90;) n++; return n;",
    "return same(x) + same(f) + mixed(f) + mixed(n);",
]
# Each is zero for n = 1, unless a product is fused.
CANCELLING = [
    "return sqrt(fabs(pow(x, 2) - pow(y, 2)));",
    "double a = pow(x, 2), b = pow(y, 2); a -= b; return a == 0;",
    "return 1 / (1e-30 + 2 * (pow(x, 3) - pow(y, 3)));",
    "return root(fabs(square(x) - square(y)));",
    "square_into(x, p); square_into(y, p + 1); return p[0] - p[1] == 0;",
    "return root(fabs(pow(x, 2) + pow(p[1], 2) - (pow(p[1], 2) + pow(y, 2))));",
    "return sqrt(fabs(pow(x, 2) - pow(y, 2) * (kLight * kLight)));",
    "return fabs(pow(x, 2)) - fabs(pow(y, 2)) == 0;",
    "bool differs = pow(x, 2) - pow(y, 2); return differs;",
    "*p = 0; atomicAdd(p, pow(x, 2) - pow(y, 2)); return *p == 0;",
    "double m = -pow(y, 2); return pow(x, 2) + m == 0;",
]
BODIES = [*REWRITES, *LEFT_ALONE, *CANCELLING]


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    return Rewrite("pow-integer", tmp_path_factory.mktemp("cuda"), PREAMBLE, BODIES)


@pytest.fixture(scope="module")
def hip(tmp_path_factory):
    return Rewrite("pow-integer", tmp_path_factory.mktemp("hip"), PREAMBLE, BODIES, hip=True)


@pytest.mark.parametrize("body", REWRITES)
def test_writes_the_product(cuda, body):
    assert cuda.bodies[body] == REWRITES[body]


@pytest.mark.parametrize("body", LEFT_ALONE)
def test_makes_no_safe_fix_for_look_alikes(cuda, body):
    assert cuda.bodies[body] == body


@pytest.mark.parametrize("body", CANCELLING)
def test_keeps_sensitive_differences_from_fusing(cuda, hip, body):
    assert "pow(" not in cuda.bodies[body]
    assert cuda.bodies[body].count("__dmul_rn(") == body.count("pow(")
    assert hip.bodies[body].count("fma(") == body.count("pow(")


def test_follows_products_out_of_helpers(cuda):
    assert "{ return __dmul_rn(v, v); }" in cuda.after
    assert "{ *out = __dmul_rn(v, v); }" in cuda.after


def test_a_term_that_every_caller_gives_as_positive_cancels_nothing(cuda):
    assert "sqrt(v * v + eps)" in cuda.after
    assert "(__dmul_rn(v, v) + by)" in cuda.after


@pytest.mark.parametrize(
    ("reader", "is_rounded"),
    [
        ("", False),
        ("__global__ void root(double *d) { *d = sqrt(*d); }", True),
        ("double root(double *d) { return sqrt(*d); }", True),
        ("template <class T> T root(T *d) { return sqrt(*d); }", True),
        ("double twice(double log) { return 2 * log; }", False),
    ],
)
def test_a_stored_difference_may_be_read_elsewhere(tmp_path, reader, is_rounded):
    source = (
        reader + "\n__global__ void k(double *p, double *d) { *d = pow(*p, 2) - pow(p[1], 2); }"
    )
    assert ("fma(" in run_rule("pow-integer", tmp_path, source).rewritten()) == is_rounded


@pytest.mark.parametrize(("last", "is_rounded"), [("{}", False), ("sqrt({})", True)])
def test_a_chain_of_powers_is_followed_once(tmp_path, monkeypatch, last, is_rounded):
    count, steps, onward = 40, [], contraction._onward
    monkeypatch.setattr(contraction, "_onward", lambda flow: steps.append(flow) or onward(flow))
    chain = "".join(f"double v{n + 1} = pow(v{n}, 2) + p[{n}];\n" for n in range(count))
    source = f"__global__ void k(double v0, double *p) {{\n{chain}*p = {last.format('v40')}; }}"
    after = run_rule("pow-integer", tmp_path, source).rewritten()
    assert "pow(" not in after
    assert after.count("fma(") == count * is_rounded
    assert len(steps) < 10 * count


def test_templates_keep_the_type_of_the_call(cuda, hip):
    assert "T same(T v) { return v * v; }" in cuda.after
    assert "mixed(T v) { return double(v) * v; }" in cuda.after
    assert "mixed(T v) { return decltype(pow(v, 2))(v) * v; }" in hip.after


@pytest.mark.parametrize(
    ("heading", "arch", "product"),
    [
        ("#include <hip/hip_runtime.h>", (), "p[1] * p[1]"),
        ("#include <cuda_runtime.h>", (), "double(p[1]) * p[1]"),
        ("#include <hip/hip_runtime.h>", ("gfx90a", "sm_90"), None),
        ("#include <hip/hip_runtime.h>\n#ifdef __HIP_PLATFORM_NVIDIA__\n#endif", (), None),
        ("", (), None),
    ],
)
def test_a_float_squared_has_its_compilers_type_or_is_a_trade(tmp_path, heading, arch, product):
    source = heading + "\n__global__ void k(float *p) { p[0] = pow(p[1], 2) / 3; }"
    found = run_rule("pow-integer", tmp_path, source, targets=map(parse_target, arch))
    [fix] = found.fixes
    assert f"= {product or 'decltype(pow(p[1], 2))(p[1]) * p[1]'} / 3" in found.rewritten()
    assert (fix.blind, not fix.cost) == (bool(product), bool(product))


def test_the_host_side_of_hip_keeps_its_double(tmp_path):
    source = """#include <hip/hip_runtime.h>
__host__ __device__ double above(float x) { return std::pow(x, 2) + 1; }"""
    [fix] = (found := run_rule("pow-integer", tmp_path, source)).fixes
    assert "decltype(" in found.rewritten(fix) and fix.cost


@pytest.mark.parametrize("dialect", ["cuda", "hip"])
def test_results_are_equal_when_products_fuse(request, dialect):
    rewrite = request.getfixturevalue(dialect)
    before, after = rewrite.results("-ffp-contract=fast", "-march=native", "-fno-builtin-pow")
    # The one difference that goes straight to memory may keep a residue.
    assert [float(v) for v in after.split()] == pytest.approx(
        [float(v) for v in before.split()], 1e-12, 1e-15
    )
    assert rewrite.measured().registers


def test_other_exponents_are_unsafe_and_side_effects_are_advice(tmp_path):
    source = """__global__ void k(double *p, int n) {
        p[0] = pow(p[1], 6); p[2] = pow(p[1], -2); p[3] = n ? pow(p[n++], 2) : 0; }"""
    found = run_rule("pow-integer", tmp_path, source)
    assert [bool(fix.assumption) for fix in found.fixes] == [True, True]
    assert "p[2] = 1 / (p[1] * p[1]);" in found.rewritten(*found.fixes)
    assert "side effect" in found.findings[2].message


def test_kernels_that_hip_may_include_get_the_portable_form(tmp_path):
    source = "__global__ void k(float *p) { p[0] = 1 / (powf(p[1], 2) - p[2]); }"
    assert "fmaf(p[1], p[1], 0.0f)" in run_rule("pow-integer", tmp_path, source).rewritten()


def test_terms_that_cancel_change_together(tmp_path):
    kernel = "__global__ void k(double *p) { p[0] = sqrt(pow(p[1], 3) - %s(p[2], 3)); }"
    (fix,) = run_rule("pow-integer", tmp_path, kernel % "pow").safe_fixes
    assert len(fix.edits) == 2
    hidden = run_rule("pow-integer", tmp_path, "#define POWER pow\n" + kernel % "POWER")
    assert [bool(fix.assumption) for fix in hidden.fixes] == [True]
    general = kernel.replace("%s(p[2], 3)", "pow(p[2], p[3])")
    assert [bool(fix.assumption) for fix in run_rule("pow-integer", tmp_path, general).fixes] == [1]


@pytest.mark.parametrize(("call", "is_rounded"), [("norm", False), ("SWAPPED", True)])
def test_a_macros_arguments_are_not_taken_for_the_calls(tmp_path, call, is_rounded):
    source = f"""__device__ double norm(double x, double bias) {{ return sqrt(pow(x, 2) + bias); }}
    #define SWAPPED(bias, x) norm(x, bias)
    __global__ void k(double *p) {{ *p = {call}(p[1], p[0] * p[0]); }}"""
    after = run_rule("pow-integer", tmp_path, source).rewritten()
    assert "pow(" not in after and ("sqrt(x * x + bias)" not in after) == is_rounded


@pytest.mark.parametrize(("branch", "is_repeated"), [("int other;", True), ("volatile", False)])
def test_a_branch_that_is_not_taken_may_start_a_declaration(tmp_path, branch, is_repeated):
    source = f"""#ifdef POLLED\n{branch}\n#endif\n__device__ double x;
    __global__ void k(double *p) {{ *p = pow(x, 2); }}"""
    assert ("x * x" in run_rule("pow-integer", tmp_path, source).rewritten()) == is_repeated


def test_leaves_complex_numbers_and_a_pow_macro_alone(tmp_path):
    kernel = "__global__ void k(%s *p) { p[0] = pow(p[1], 2); }"
    complex_ = "#include <complex>\n" + kernel % "std::complex<float>"
    assert not run_rule("pow-integer", tmp_path, complex_).fixes
    macro = "#define pow(a, b) (a)\n"
    assert not run_rule("pow-integer", tmp_path, macro + kernel % "double").findings


@pytest.mark.parametrize(
    ("declared", "is_library"),
    [
        ("namespace own { __device__ int pow(int, int); }", True),
        ("__device__ float3 pow(float3, float);", True),
        ("namespace own { __device__ int pow(int, int); } using namespace own;", False),
        ("namespace { __device__ int pow(int, int); }", False),
        ("__device__ int pow(int, int);", False),
        ("namespace vendor { __device__ int pow(int, int); } using vendor::pow;", False),
    ],
)
def test_tells_the_library_from_a_namesake(tmp_path, declared, is_library):
    source = declared + "\n__global__ void k(int *p) { p[0] = pow(p[1], 2); }"
    assert bool(run_rule("pow-integer", tmp_path, source).findings) == is_library


def test_keeps_line_ends(tmp_path):
    source = "__global__ void k(double *p, double x) {\r\n\tp[0] = pow(x + 1, 3);\r\n}"
    assert run_rule("pow-integer", tmp_path, source).rewritten() == (
        "__global__ void k(double *p, double x) {\r\n"
        "\tconst double x_plus_one = x + 1;\r\n"
        "\tp[0] = x_plus_one * x_plus_one * x_plus_one;\r\n}"
    )
