"""A class's conversion is a call that nobody wrote, and may bind what looks only read."""

import pytest
from support.pressure import program, run_pressured

KERNEL = "__global__ void k(double *p) { %s }"
TABLE = "struct Table { float w[32]; };\n"


def taking(parameter):
    return (
        f"struct Taker {{ __device__ Taker({parameter}, int = 0) {{}} }};\n"
        "__device__ int take(Taker) { return 1; }\n"
    )


def fixes(folder, rule, source):
    found = run_pressured(rule, folder, source)
    return [found.rewritten(fix) for fix in found.safe_fixes]


@pytest.mark.parametrize(
    "use",
    [
        "out[t] = take(a[in[t]]);",
        "out[t] = take((a[in[t]]));",
        "out[t] = take({a[in[t]]});",
        "out[t] = take(n ? a[in[t]] : a[0]);",
        "Taker taker = a[in[t]];",
        "const Taker &taker = a[in[t]];",
    ],
)
def test_an_element_that_a_constructor_binds_gets_no_selects(tmp_path, use):
    body = f"  int a[8] = {{}};\n  a[in[t + 1]]++;\n  {use}\n  out[t] += a[1];"
    sources = (program(body, taking(parameter)) for parameter in ("int", "int &"))
    taken, refused = (fixes(tmp_path, "indexed-array", each) for each in sources)
    assert any("get_a" in each for each in taken)
    assert refused and not any("get_a" in each for each in refused)


@pytest.mark.parametrize(("given", "parameter"), [("a", "double *"), ("a[1]", "double &")])
def test_a_table_that_a_constructor_borrows_is_not_made_const(tmp_path, given, parameter):
    body = f"  double a[6] = {{1, 2, 3, 4, 5, 6}};\n  out[t] = a[in[t] % 6] + take({given});"
    sources = (program(body, taking(word + parameter)) for word in ("const ", ""))
    taken, refused = (fixes(tmp_path, "constant-table", each) for each in sources)
    assert any("static const double a" in each for each in taken)
    assert any("static double a" in each for each in refused)


@pytest.mark.parametrize(
    "helpers",
    [
        TABLE + taking("CONST Table &"),
        "struct Table { float w[32]; __device__ operator int() CONST { return 1; } };\n"
        "__device__ int take(int) { return 1; }\n",
    ],
)
def test_an_argument_that_a_conversion_borrows_is_not_made_const(tmp_path, helpers):
    kernel = "__global__ void k(Table t, float *p) { *p = t.w[threadIdx.x] + take(t); }"
    sources = (helpers.replace("CONST", word) + kernel for word in ("const", ""))
    taken, refused = (fixes(tmp_path, "large-argument", each) for each in sources)
    assert taken and not refused


@pytest.mark.parametrize(
    "use",
    ["*p = root(square);", "*p = root(Gap(square));", "Gap g{square}; *p = g.root;"],
)
def test_a_product_that_a_constructor_may_cancel_is_rounded(tmp_path, use):
    gap = (
        "struct Gap { double root; __device__ Gap(double v) : root(sqrt(v - 0.01)) {} };\n"
        "__device__ double root(Gap gap) { return gap.root; }\n"
    )
    body = f"const double square = pow(*p, 2); {use}"
    (plain,) = fixes(tmp_path, "pow-integer", gap + KERNEL % "*p = pow(*p, 2);")
    (rounded,) = fixes(tmp_path, "pow-integer", gap + KERNEL % body)
    assert "fma(" not in plain and "fma(" in rounded
