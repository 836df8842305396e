import pytest
from support.cpu import run_many_on_cpu
from support.expressions import Rewrite, program
from support.rules import run_rule

from regfix.engine.check import check
from regfix.project.project import Project
from regfix.project.settings import Settings

PREAMBLE = """
#define SHIFT x += 1
__device__ double wrap(double a) { return a; }
namespace fast { __device__ double wrap(double a) { return a - 1; } }
#define NOISE (__COUNTER__ % 2)
#define BOTH(a, b) ((a) + (b))
__device__ void turn(double &angle) { angle += 1; }
template <class T> __host__ __device__ T generic(T phi) { return sin(phi) * cos(phi); }
double on_host(float f) { return generic(f) + generic(1.0); }
"""
BOTH = "double sin_x, cos_x;\n  sincos(x, &sin_x, &cos_x);\n  "
REWRITES = {
    "return y * cos(x) - std::sin(x);": BOTH + "return y * cos_x - sin_x;",
    "double s = sin(x);\n  double c = cos(x);\n  return s - c;": (
        "double s, c;\n  sincos(x, &s, &c);\n  return s - c;"
    ),
    "double s = sin(x), c = cos(x);\n  return s - c;": (
        "double s, c;\n  sincos(x, &s, &c);\n  return s - c;"
    ),
    "float s, c; c = cosf(x); s = sinf(x); return s - c;": (
        "float s, c; sincosf(x, &s, &c); return s - c;"
    ),
    "float2 v = make_float2(cos(f), sinf(f)); return v.x - v.y;": (
        "float sin_f, cos_f;\n  sincosf(f, &sin_f, &cos_f);\n"
        "  float2 v = make_float2(cos_f, sin_f); return v.x - v.y;"
    ),
    "y = sin(x); if (n) y *= sin(x); x = cos(x); return y + sin(x);": (
        BOTH + "y = sin_x; if (n) y *= sin_x; x = cos_x; return y + sin(x);"
    ),
    "y = cos(x);\n  double s = sin(x);\n  return y - s * sin(x);": (
        "double s, cos_x;\n  sincos(x, &s, &cos_x);\n  y = cos_x;\n  return y - s * s;"
    ),
    "switch (n) {\n  case 0:\n    y = sin(x) - cos(x);\n  case 1:\n    y += sin(x) * cos(x);\n  }"
    "\n  return y;": (
        "switch (n) {\n  case 0: {\n    double sin_x, cos_x;\n    sincos(x, &sin_x, &cos_x);\n"
        "    y = sin_x - cos_x;\n  }\n  case 1: {\n    double sin_x, cos_x;\n"
        "    sincos(x, &sin_x, &cos_x);\n    y += sin_x * cos_x;\n  }\n  }\n  return y;"
    ),
    "y = cos(x);\n  double sinphi = sin(x);\n  return y - sinphi;": (
        "double sinphi, cosphi;\n  sincos(x, &sinphi, &cosphi);\n"
        "  y = cosphi;\n  return y - sinphi;"
    ),
    "if (n) y = sinpi(x + 1) / cospi(x+1); return y;": (
        "if (n) { double sin_x_plus_one, cos_x_plus_one;"
        " sincospi(x + 1, &sin_x_plus_one, &cos_x_plus_one);"
        " y = sin_x_plus_one / cos_x_plus_one; } return y;"
    ),
}
ONLY_RUN = [
    "if (double s = sin(x), c = cos(x); s > c) y = s - c; return y;",
    "y = sin(x); x = cos(x); return x - y;",
    "x = sin(x + y); f = cos(x + y); return x - f;",
    "double s, c; s = x; s = sin(s*2); c = cos(s*2); return s - c;",
    "double a = sin(x) * cos(y), b = cos(x) * sin(y); return a - b;",
    "switch (n) { case 0: y = sin(x) + cos(x); case 1: y += cos(x); } return y;",
    "y = cos(x);\n  double s = sin(x);\n  s += 1;\n  return y - s * sin(x);",
    "y = cos(x);\n  double s = sin(x);\n  for (int s = 1; s; s--) y += s * sin(x);\n  return y;",
    "{\n  *p = cos(y);\n  double x = sin(y);\n  SHIFT;\n  return x * sin(y) + *p;\n  }",
    "switch (n) {\n  case 0:\n    y = sin(x) - cos(x);\n    if (x > 0) y++;\n#ifdef BACK\n"
    "    else y--;\n#endif\n  }\n  return y;",
    "{\n  x += 0; *p = cos(x) + y;\n  double y = sin(x);\n  return *p - y;\n  }",
    "switch (n) {\n  case 0:\n    double a;\n    y = sin(x) - cos(x);\n  case 1:\n    a = y;\n  }"
    "\n  return y;",
    "return generic(x) + generic(f);",
]
LEFT_ALONE = [
    "return sin(x) + cos(y) + sinf(y);",
    "return n ? sin(x) : cos(x);",
    "y = sin(x); turn(x); return y + cos(x);",
    "y = sin(x); SHIFT; return y + cos(x);",
    "y = sin(p[0]); p[n % 2] = 1; return y + cos(p[0]);",
    "double *q = &x; y = sin(x); *q = 2; return y + cos(x);",
    "y = sin(x); { double x = y; return cos(x); }",
    "y = sin(x); again: y += cos(x); x++; if (n++ < 2) goto again; return y;",
    "y = sin(x++); return y + cos(x++);",
    "const float a = 30; return sinf(a * M_PI) + cosf(a * M_PI);",
    "return BOTH(sin(x), cos(x));",
    "y = sin(wrap(x)); using fast::wrap; return y + cos(wrap(x));",
    "y = sin(x + NOISE); return y + cos(x + NOISE);",
    "return __sinf(f) + __cosf(f);",
]
BODIES = [*REWRITES, *ONLY_RUN, *LEFT_ALONE]


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    return Rewrite("sincos", tmp_path_factory.mktemp("cuda"), PREAMBLE, BODIES)


@pytest.mark.parametrize("body", REWRITES)
def test_shares_the_angle(cuda, body):
    assert cuda.bodies[body] == REWRITES[body]


@pytest.mark.parametrize("body", LEFT_ALONE)
def test_leaves_look_alikes_alone(cuda, body):
    assert cuda.bodies[body] == body


def test_cuda_results_are_equal(cuda):
    assert "if (sizeof(sin_phi) == sizeof(float)) sincosf(" in cuda.after
    before, after = cuda.results()
    assert before == after
    assert cuda.measured().registers


def test_a_measured_cuda_file_uses_the_overload(cuda, tmp_path):
    rewrite = Rewrite("sincos", tmp_path, PREAMBLE, ONLY_RUN[-1:], measurements=[cuda.measured()])
    assert "T sin_phi, cos_phi; sincos(phi, &sin_phi, &cos_phi);" in rewrite.after
    assert rewrite.measured().registers


def test_hip_picks_the_precision_by_size(tmp_path):
    hip = Rewrite("sincos", tmp_path, PREAMBLE, BODIES, hip=True)
    assert "if (sizeof(sin_phi) == sizeof(float)) sincosf(" in hip.after
    assert [fix.blind for fix in hip.found.fixes if fix.cost] == [False]
    before, after = hip.results()
    assert before == after
    assert hip.measured().registers


def test_intrinsics_are_paired_when_selected(tmp_path):
    rewrite = Rewrite("sincos", tmp_path, "", LEFT_ALONE[-1:], select=("sincos",))
    assert "__sincosf(f, &sin_f, &cos_f);" in rewrite.after


@pytest.mark.parametrize(
    ("top", "body", "call"),
    [
        ("", "return sin ( x ) / cos ( x );", "sincos ( x, &sin_x, &cos_x );"),
        ("", "return sin( x ) / cos( x );", "sincos( x, &sin_x, &cos_x );"),
        ("", "return sin(\n x) / cos(x);", "sincos(x, &sin_x, &cos_x);"),
        (
            "struct Turn { double sinphi, cosphi; };",
            "double phi = x * y; return sin(phi) / cos(phi);",
            "sincos(phi, &sinphi, &cosphi);",
        ),
        (
            "#define Angle(k) (x + k)\n",
            "return sin(Angle(3)) / cos(Angle(3));",
            "sincos(Angle(3), &sin_angle, &cos_angle);",
        ),
    ],
)
def test_spaces_and_names_follow_the_file(tmp_path, top, body, call):
    assert call in run_rule("sincos", tmp_path, program(top, [body])).rewritten()


@pytest.mark.parametrize(
    ("top", "rest", "is_reused"),
    [
        ("", "p[1] = s * sin(x);", True),
        ("", 'asm("neg.f64 %0, %0;" : "+d"(s));\n  p[1] = s * sin(x);', False),
        ("#define HALVE(v) v /= 2", "HALVE(s);\n  p[1] = s * sin(x);", False),
        ("namespace c { constexpr double s = 2; }", "{ using c::s; p[1] = s * sin(x); }", False),
        ("", "{ union { double s; long bits; }; bits = n; p[1] = s * sin(x); }", False),
        ("#define V(a, b) a##b", "p[1] = s * sin(x) + V(1, 0);", False),
    ],
)
def test_a_variable_stands_for_its_call_only_while_it_holds_it(tmp_path, top, rest, is_reused):
    body = f"*p = cos(x);\n  double s = sin(x);\n  {rest}\n  return s;"
    after = run_rule("sincos", tmp_path, program(top + "\n", [body])).rewritten()
    assert "sincos(x, &" in after
    assert ("sincos(x, &s, " in after) == is_reused


@pytest.mark.parametrize(("meaning", "count"), [("y *= 2", 1), ("x *= 2", 0)])
@pytest.mark.parametrize("use", ["TWICE;", "T;", "TWICE ;"])
def test_a_macro_that_is_empty_here_may_change_the_angle(tmp_path, use, meaning, count):
    name = use.rstrip(" ;")
    top = f"#ifdef X\n#define {name} {meaning}\n#else\n#define {name}\n#endif\n"
    body = f"*p = cos(x);\n  {use}\n  return sin(x);"
    assert len(run_rule("sincos", tmp_path, program(top, [body])).fixes) == count


@pytest.mark.parametrize(
    ("rest", "is_braced"), [("y += 2;", True), ("USE;", False), ("real (z);", False)]
)
def test_a_case_gets_braces_only_where_they_hide_nothing(tmp_path, rest, is_braced):
    top = "typedef double real;\n#define USE typedef double wide\n"
    body = f"switch (n) {{\n  case 0:\n    y = sin(x) - cos(x);\n    {rest}\n  }}\n  return y;"
    after = run_rule("sincos", tmp_path, program(top, [body])).rewritten()
    assert "sincos(" in after
    assert ("case 0: {" in after) == is_braced


@pytest.mark.parametrize("head", ["if (*p > 0)", "if (n) n++; else", "while (*p > 0)"])
def test_a_label_that_is_a_body_leaves_the_function_unknown(tmp_path, head):
    source = f"""__global__ void k(double *p, int n) {{
      switch (n) {{ default: {head} case 0: *p = sin(*p) - cos(*p); p[1] = 2; }}
    }}"""
    assert not run_rule("sincos", tmp_path, source, unknown=["k"]).fixes


TURN = """
__device__ double turn(double *angle, double *other) {
  double rise = sin(angle[0]);
  other[0] += rise;
  return cos(angle[0]);
}
"""


@pytest.mark.parametrize(
    ("calls", "is_shared"),
    [
        ("turn(a, b) + turn(b, a)", True),
        ("turn(a, b) + turn(a, a)", False),
        ("turn(a, n ? a : b)", False),
        ("turn(a, same)", False),
        ("turn(a, alias)", False),
        ("turn(p, p + n)", False),
        ("turn(a, b) + (*&turn)(a, a)", False),
        ("turn(a, b)\n#ifdef TWICE\n+ turn(b, b)\n#endif\n", False),
    ],
)
def test_a_helpers_store_spares_an_array_that_every_caller_keeps_apart(tmp_path, calls, is_shared):
    body = f"double a[1] = {{x}}, b[1] = {{y}}, *same = a, (&alias)[1] = a; return {calls};"
    assert len(run_rule("sincos", tmp_path, program(TURN, [body])).fixes) == is_shared


def test_a_helper_that_other_code_may_call_is_not_judged_by_the_callers_in_sight(tmp_path):
    source = (
        TURN + "__global__ void k(double *p) { double a[1] = {*p}, b[1] = {}; *p = turn(a, b); }"
    )
    assert not run_rule("sincos", tmp_path, source).fixes
    assert run_rule("sincos", tmp_path, "static" + source).fixes


def test_combines_with_powers_of_its_results(tmp_path):
    bodies = [
        "if (n)\n    y = pow(sin(x), 2) + 2 * pow(cos(x), 3);\n  return y;",
        "double s = sin(x - y) * cos(x - y); { s += pow(sin(x) - y, 2) * sin(x - y); } return s;",
        "switch (n) { case 0: y = pow(sin(x) + 1, 2); y += cos(x); case 1: y++; } return y;",
        "const int e = 2;\n  double s = pow(x + 1, e) * sin(y);\n  x *= cos(y);\n  return s + x;",
    ]
    source = program("", bodies)
    (tmp_path / "kernel.cu").write_text(source)
    (patch,) = check(Project(tmp_path, Settings()), [tmp_path]).patch
    assert b"pow(" not in patch.after
    assert b"sincos(" in patch.after
    before, after = run_many_on_cpu([source, patch.after])
    assert before == after
