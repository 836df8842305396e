"""Rarer ways to write ordinary things, each beside the usual way, which a rule takes."""

import pytest
from support.cpu import run_many_on_cpu
from support.pressure import program, run_pressured
from support.rules import run_rule


def rewrites(folder, rule, source):
    found = run_pressured(rule, folder, source)
    return [found.rewritten(fix) for fix in found.safe_fixes]


@pytest.mark.parametrize(
    "value", ["not(k % 3)", "compl k", "k bitand 5", "k > 2 and k not_eq 5", "k xor 3"]
)
def test_an_operator_that_is_a_word_fills_the_same_table(tmp_path, value):
    fill = f"  int a[12];\n  for (int k = 0; k < 12; k++) a[k] = {value};\n"
    source = program(f"{fill}  out[t] = a[in[t] % 12];")
    (rewritten,) = rewrites(tmp_path, "constant-table", source)
    assert "static const int a[12] = {" in rewritten
    before, after = run_many_on_cpu([source, rewritten])
    assert before == after


def test_a_new_variable_does_not_hide_a_pasted_name(tmp_path):
    source = """#define STAGE(field, when) field##_##when
__device__ float in_early[32];
__global__ void k(const float *in, float s) {
  float w = 1 / s;
  STAGE(in, early)[threadIdx.x] = in[threadIdx.x] * w;
}"""
    assert "in_early2 = in[" in run_rule("late-load", tmp_path, source).rewritten()


def test_a_new_variable_is_not_named_as_a_template_parameter(tmp_path):
    helper = """template <int v_base> struct Digits {
  __device__ float of(const float *v, int t) { return powf(fabsf(v[t]), 2.0f); }
};"""
    source = program("  out[t] = Digits<2>().of(out, t);", helper)
    found = run_pressured("pow-integer", tmp_path, source)
    assert "float v_base2 = " in found.rewritten(found.fixes[0])


EXTRA = "\n#if NDIM > 2\n  %s\n#endif\n"
DIMENSIONS = [
    ("constexpr int axes[] = {0, 1, %s};\nconstexpr int dims = sizeof axes / sizeof *axes;", "2,"),
    ("constexpr int dims = 2 %s;", "+ 1"),
    ("constexpr int dims = %s + 2;", "1"),
    ("enum Axis { X, Y, %s dims };", "Z,"),
    ("enum { X, Y, %s dims };", "Z,"),
    ("typedef char Axes[2 %s];\nconstexpr int dims = sizeof(Axes);", "+ 1"),
    ("constexpr int count(int n = 2 %s) { return n; }\nconstexpr int dims = count();", "+ 1"),
    ("constexpr int count() { return 2 %s; }\nconstexpr int dims = count();", "+ 1"),
    ("struct Grid { static constexpr int n = 2 %s; };\nconstexpr int dims = Grid::n;", "+ 1"),
]


@pytest.mark.parametrize(("declaration", "extra"), DIMENSIONS)
def test_an_if_within_a_declaration_counts(tmp_path, declaration, extra):
    body = "  double h = out[t];\n  out[t] = pow(h, double(dims));"
    sources = (program(body, declaration % each) for each in ("", EXTRA % extra))
    taken, refused = (rewrites(tmp_path, "pow-integer", each) for each in sources)
    assert taken and not refused


@pytest.mark.parametrize(
    ("taker", "rival"),
    [
        ("__device__ double take(const double &x) { return x; }\n%s", "void take(double &x) {}"),
        ("__device__ double take(double x) { return x; }\n%s", "void take(double &x) {}"),
        (
            "struct take { __device__ take(const double &x) {}\n%s\n"
            "__device__ operator double() { return 1; } };",
            "take(double &x) {}",
        ),
    ],
)
def test_a_variable_does_not_choose_another_overload(tmp_path, taker, rival):
    body = "  double a = out[t];\n  out[t] = take(sin(a)) + cos(a);"
    rivals = (rival.replace("double &", "int "), rival)
    sources = (program(body, taker % f"__device__ {each}") for each in rivals)
    taken, refused = (rewrites(tmp_path, "sincos", each) for each in sources)
    assert taken and not refused


@pytest.mark.parametrize(
    "enumeration",
    [
        "enum { RING = 16 };",
        "enum : unsigned { RING = 16 };",
        "enum : unsigned char { RING = 16 };",
        "enum : unsigned long { RING = 16 };",
        "enum { RING = 16, TOP = 0x80000000 };",
    ],
)
@pytest.mark.parametrize(
    "fill", ["a[k] = (k - 1) % RING;", "a[k] = k - 1 < (RING);", "a[k] = k - 1, a[k] %= RING;"]
)
def test_an_enumerator_has_the_sign_of_its_enumeration(tmp_path, enumeration, fill):
    body = f"  int a[16];\n  for (int k = 0; k < 16; k++) {fill}\n  out[t] = a[t % 16];"
    source = program(body, enumeration)
    (rewritten,) = rewrites(tmp_path, "constant-table", source)
    before, after = run_many_on_cpu([source, rewritten])
    assert before == after


STEPPED = "__device__ int stepped(int k) { return k * %s; }\n"


@pytest.mark.parametrize(
    ("helper", "plain", "rare"),
    [
        ("constexpr int %s = 8;\n" + STEPPED, ("m", "m"), ("n", "n")),
        ("#undef STEP\n#define STEP 17\n" + STEPPED + "%s", ("STEP", ""), ("STEP", "#undef STEP")),
    ],
)
def test_a_helpers_constant_must_be_nameable_at_the_table(tmp_path, helper, plain, rare):
    body = "  int a[16];\n  for (int k = 0; k < 16; k++) a[k] = stepped(k);\n  out[t] = a[t % 16];"
    sources = (program(body, helper % each) for each in (plain, rare))
    taken, refused = (rewrites(tmp_path, "constant-table", each) for each in sources)
    assert taken and not refused


@pytest.mark.parametrize("first", ["a(x)", "a{x}", "a = x"])
@pytest.mark.parametrize(
    ("rule", "value"), [("pow-integer", "powf(x + 1, 2)"), ("sincos", "sinf(x) + cosf(x)")]
)
def test_an_earlier_declarator_runs_its_constructor_first(tmp_path, first, rule, value):
    helper = "struct Half { float v; __device__ Half(float &x, float y = 0) : v(y) { %s } };"
    body = f"  float x = out[t], z = 1;\n  Half {first}, b(z, {value});\n  out[t] = b.v;"
    for change, is_hoisted in (("", True), ("x /= 2;", False)):
        source = program(body, helper % change)
        found = rewrites(tmp_path, rule, source)
        before, *after = run_many_on_cpu([source, *found])
        assert (found or not is_hoisted) and all(each == before for each in after)


@pytest.mark.parametrize(
    ("outside", "inside", "name"),
    [
        ("constexpr int step = 4;", "constexpr int step = 1;", "::step"),
        (
            "namespace detail { constexpr int step = 4; }\nusing detail::step;",
            "namespace detail {}",
            "step",
        ),
    ],
)
def test_a_tables_constant_is_named_as_it_was_written(tmp_path, outside, inside, name):
    helper = f"""{outside}
namespace app {{
{inside}
__device__ int level(int at) {{
  int a[16];
  for (int k = 0; k < 16; k++) a[k] = k * {name};
  return a[at];
}}
}}"""
    source = program("  out[t] = app::level(t % 16);", helper)
    (rewritten,) = rewrites(tmp_path, "constant-table", source)
    assert f"static_assert({name} == 4" in rewritten


@pytest.mark.parametrize("hiding", ["enum { SLOTS = 2 };", "using small::SLOTS;"])
def test_an_extent_is_not_copied_to_where_it_is_hidden(tmp_path, hiding):
    body = f"""  float v[SLOTS];
  for (int k = 0; k < SLOTS; k++) v[k] = in[t + k] + k;
  {hiding}
  out[t] = v[t & 3] + SLOTS;"""
    source = program(body, "constexpr int SLOTS = 8;\nnamespace small { const int SLOTS = 2; }")
    before, *after = run_many_on_cpu([source, *rewrites(tmp_path, "indexed-array", source)])
    assert after and all(each == before for each in after)


def test_a_bit_field_does_not_keep_a_product_wide(tmp_path):
    helper = "struct Image { unsigned long pitch %s; };"
    body = "  Image d{1 << 23};\n  size_t row = threadIdx.x + 500;\n  out[t] = in[row * d.pitch];"
    sources = (program(body, helper % width) for width in ("", ": 24"))
    taken, refused = (rewrites(tmp_path, "narrow-index", each) for each in sources)
    assert taken and not refused


@pytest.mark.parametrize(
    "constant",
    [
        "%s double half = 1.5;\nconst int N = 2 * half;",
        "%s int sizes[] = {2, 3};\nconst int N = sizes[1];",
    ],
)
@pytest.mark.parametrize(
    ("rule", "body", "use"),
    [
        ("launch-bounds", "  out[t] = 1;", "__launch_bounds__(N"),
        ("pow-integer", "  double h = out[t];\n  out[t] = pow(h, N);", "static_assert(N"),
        (
            "constant-table",
            "  int a[16];\n  for (int k = 0; k < 16; k++) a[k] = k * N;\n  out[t] = a[t % 16];",
            "static_assert(N",
        ),
    ],
)
def test_what_clang_only_folds_is_no_constant_expression(tmp_path, constant, rule, body, use):
    sources = (program(body, constant % word, block="N") for word in ("constexpr", "const"))
    marked, folded = ("".join(rewrites(tmp_path, rule, each)) for each in sources)
    assert use in marked and use not in folded
