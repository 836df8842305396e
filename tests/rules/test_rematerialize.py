import re

import pytest
from support.pressure import assert_equal_results, measure_all, program, run_pressured
from support.rules import run_rule

from regfix.gpu.architectures import parse_target

FORMULAS = "".join(
    f"    case {k}: sum += sum * expf(x / {k + 2}) + logf(x + {k}); break;\n" for k in range(24)
)
LOOP = f"""  float sum = 1;
  for (int i = 0; i < n; i++) {{
    switch (in[t + i]) {{
{FORMULAS}    }}
  }}
"""
HOISTED = program(f"  const float x = in[t] / 4.f + 1;\n{LOOP}  out[t] = sum;")
MUTABLE = HOISTED.replace("const float x", "float x").replace("const int t", "int t")
TERMS = " + ".join(f"exp(x / {k})" for k in range(2, 20))
REPEATED = program(f"""  double x = in[t], sum;
  sum = {TERMS};
  for (int i = 0; i < n; i++) sum = sqrt(sum + i);
  out[t] = sum * ({TERMS.replace("+", "-")});""")
WEIGHTS = program("""  float state = t;
  for (int i = 0; i < n; i++) {
    for (int k = 0; k < 48; k++) state = state * 0.5f + in[64 + k] * (t + i);
  }
  out[t] = state;""")
OWNED = f"__device__ void step(float2 &p, const int *in, int t, int n) {{\n{LOOP}  p.x = sum;\n}}"
OWNED = OWNED.replace("(x ", "(p.x ")
CALL = "  float2 p = {t / 9.f + 1, 0};\n  step(p, in, t, n);\n  out[t] = p.x;"
SOURCES = [HOISTED, REPEATED, WEIGHTS, program(CALL, OWNED)]


def best(folder, source, arch="sm_90"):
    found = run_pressured("rematerialize", folder, source, arch)
    return found.rewritten(max(found.fixes, key=lambda fix: fix.promise))


@pytest.mark.parametrize("arch", ["sm_90", "gfx90a"])
def test_the_compilers_need_fewer_registers(tmp_path, arch):
    rewrites = [best(tmp_path, source, arch) for source in SOURCES]
    measured = measure_all(tmp_path, arch, [*SOURCES, *rewrites])
    before, after = measured[: len(SOURCES)], measured[len(SOURCES) :]
    fewer = [new.registers < old.registers for old, new in zip(before, after, strict=True)]
    assert fewer[0] and sum(fewer) >= 3


def test_other_compilers_give_equal_results(tmp_path):
    assert_equal_results([[source, best(tmp_path, source)] for source in SOURCES])


def test_drops_const_and_guards_the_asm(tmp_path):
    text = best(tmp_path, HOISTED)
    assert "\n  float x = in[t]" in text
    assert (
        "{\n    // Compiler barrier: recomputing what follows from `x` and `t` saves registers.\n"
        '#if defined(__CUDA_ARCH__)\n    asm volatile("" : "+f"(x), "+r"(t));\n#endif\n'
    ) in text
    assert 'asm volatile("" ::: "memory");' in best(tmp_path, WEIGHTS)


def test_each_vendor_gets_its_constraint(tmp_path):
    targets = map(parse_target, ["sm_90", "gfx90a"])
    text = run_rule("rematerialize", tmp_path, REPEATED, targets=targets).rewritten()
    assert '__AMDGCN__)\n  asm volatile("" : "+v"(x));\n#elif defined(__CUDA_ARCH__)\n' in text
    assert '"+d"(x)' in text


def test_dropping_const_is_a_trade(tmp_path):
    found = run_pressured("rematerialize", tmp_path, HOISTED, "gfx90a", figures={"spill_bytes": 64})
    assert found.fixes[0].cost == "`x` and `t` can no longer be `const`"


def test_without_spills_it_is_a_trade_that_says_why(tmp_path):
    assert "maintain" in run_pressured("rematerialize", tmp_path, MUTABLE, "gfx90a").fixes[0].cost
    repeated = run_pressured("rematerialize", tmp_path, REPEATED, "gfx90a").fixes
    assert {"repeated" in fix.cost for fix in repeated} == {True}


@pytest.mark.parametrize(("spills", "is_trade"), [(0, True), (64, False)])
def test_on_nvidia_only_spills_pay_for_repeated_work(tmp_path, spills, is_trade):
    found = run_pressured("rematerialize", tmp_path, MUTABLE, figures={"spill_bytes": spills})
    assert bool(found.fixes[0].cost) is is_trade


def with_x(declaration, helpers="", after=""):
    return program(f"  {declaration}\n{LOOP}  out[t] = sum;{after}", helpers)


UNHIDDEN = {
    "shared": with_x("__shared__ float x; x = 2;"),
    "volatile": with_x("volatile float x = t;"),
    "a reference to memory": with_x("float &x = out[0];"),
    "a reference behind a typedef": with_x("Ref x = out[0];", "typedef float &Ref;"),
    "a constant": with_x("const int x = 4;"),
    "too narrow": with_x("short x = t;"),
    "const behind a typedef": with_x("Fixed x = t;", "typedef const float Fixed;"),
    "const picks an overload": with_x(
        "const float x = t;",
        "__device__ void f(const float &) {}\n__device__ void f(float &x) { x = 0; }",
        " f(x);",
    ),
    "type depends on the build": with_x(
        "Real x = t;", "#ifdef WIDE\ntypedef double Real;\n#else\ntypedef float Real;\n#endif"
    ),
    "a parameter that is not stored to": program(CALL, OWNED.replace("p.x = sum", "p.y = sum")),
    "a parameter that is not always stored to": program(
        CALL, OWNED.replace("p.x = sum", "if (t) return;\n  p.x = sum")
    ),
    "a parameter of a helper with a barrier": program(
        CALL, OWNED.replace("p.x = sum", "__syncthreads();\n  p.x = sum")
    ),
    "constexpr": program(CALL, "constexpr " + OWNED),
}


@pytest.mark.parametrize("name", UNHIDDEN)
def test_leaves_the_variable_alone(tmp_path, name):
    fixes = run_pressured("rematerialize", tmp_path, UNHIDDEN[name]).fixes
    assert not [fix.summary for fix in fixes if "x`" in fix.summary]


EARLY = "".join(f"  const float v{k} = in[t + {64 * k}];\n  out[t] += v{k};\n" for k in range(12))
PEAK = """  float a[16];
  for (int k = 0; k < 16; k++) a[k] = out[t] + k;
  for (int i = 0; i < n; i++)
    for (int k = 0; k < 16; k++) a[k] = a[k] / 2 + a[(k + 5) % 16] / 4;
  out[t] = a[3];
"""
LATE = "  out[t] *= " + " - ".join(f"v{k}" for k in range(12)) + ";"
OVERLAPPING = program(EARLY + PEAK + LATE)
APART = OVERLAPPING.replace("const int *in,", "const int *__restrict__ in,")


def late_uses(folder, source):
    found = run_pressured("rematerialize", folder, source, "gfx90a")
    return found, [fix for fix in found.fixes if "late uses" in fix.bundles]


def unguarded(text):
    """The CPU then runs the assignments too."""
    return re.sub(r"#if .*__AMDGCN__.*\n.*asm.*", "#if 1", text)


def test_reloads_at_the_late_use(tmp_path):
    found, fixes = late_uses(tmp_path, APART)
    text = found.rewritten(*fixes)
    assert "  v11 = in[t + 704];\n" in text
    assert_equal_results([[APART, unguarded(text)]])
    before, after = measure_all(tmp_path, "gfx90a", [APART, text])
    assert after.registers < before.registers


def test_recomputes_integer_arithmetic(tmp_path):
    source = program(f"  int next = t + 64;\n  out[next] = 1;\n{PEAK}  out[next] += out[t];")
    found, fixes = late_uses(tmp_path, source)
    assert '"+v"(t));\n  next = t + 64;\n#endif' in found.rewritten(*fixes)


@pytest.mark.parametrize(
    "source",
    [
        OVERLAPPING,
        APART.replace("const int *__", "int *__").replace("out[t] = a[3]", "in[t] = a[3]"),
        APART.replace("const int t", "int t").replace("out[t] = a[3];", "t += a[3];"),
        APART.replace("in[t + ", "out[t] * in[t + "),
    ],
)
def test_reloads_nothing_that_may_have_changed(tmp_path, source):
    assert not late_uses(tmp_path, source)[1]
