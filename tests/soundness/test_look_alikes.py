"""Programs on which an edit would go wrong only on a GPU, in another build, or beside another."""

# ruff: noqa: E501
import pytest
from support.pressure import program, run_pressured

from regfix.engine.workload import workload_of
from regfix.gpu.architectures import parse_target
from regfix.gpu.resources import Resources
from regfix.search.kernel import measured
from regfix.search.verdict import judge
from regfix.source.edit import apply_edits


def offers(folder, rule, source, words, arch="sm_90", **options):
    found = run_pressured(rule, folder, source, arch, **options)
    return [fix for fix in found.safe_fixes if words in fix.summary]


def loop_over(name):
    terms = " + ".join(f"expf({name} / {k})" for k in range(2, 6))
    return f"  for (int i = 0; i < n; i++) {{ out[t] += in[i] * ({terms}); }}\n"


def hiding(declaration, helpers="", name="x"):
    return program(f"  {declaration}\n{loop_over(name)}", helpers)


def generic(argument):
    helper = f"template <class T> __device__ void step(T x, const int *in, float *out, int t, int n) {{\n{loop_over('x')}}}"
    return program(f"  step<{argument}>(out[99], in, out, t, n);", helper)


LENGTH = "\n#ifdef BUFFERED\n  float buffer[x];\n#endif"
# What the rule takes, then what only looks like it.
HIDDEN = {
    "const on a reference": [hiding("const Real x = out[99];", f"typedef float {r}Real;") for r in ("", "&")],
    "a reference member": [hiding("S s{out[99]};", f"struct S {{ float {r}x; }};", "s.x") for r in ("", "&")],
    "in a reference member": [hiding("S s{*(float2 *)out};", f"struct S {{ float2 {r}p; }};", "s.p.x") for r in ("", "&")],
    "a static member": [hiding("S s = {};", f"struct S {{ {w} float x = 2; }};", "s.x") for w in ("", "static constexpr")],
    "a bit-field": [hiding("S s{t};", f"struct S {{ int x{w}; }};", "s.x") for w in ("", " : 5")],
    "a template's reference": [generic("float"), generic("float &")],
    "a length": [hiding(f"const int x = {v}", "constexpr __device__ int width() { return 4; }") for v in ("t + 1;", f"width();{LENGTH}")],
    "a grid constant": [hiding("").replace("int n)", f"int n, const {w} float x = 1)") for w in ("", "__grid_constant__")],
}  # fmt: skip


@pytest.mark.parametrize("name", HIDDEN)
def test_an_asm_stores_only_to_the_threads_own_variables(tmp_path, name):
    taken, refused = (offers(tmp_path, "rematerialize", each, "x`") for each in HIDDEN[name])
    assert taken and not refused


PEAK = """  float a[16];
  for (int k = 0; k < 16; k++) a[k] = out[t] + k;
  for (int i = 0; i < n; i++)
    for (int k = 0; k < 16; k++) a[k] = a[k] / 2 + a[(k + 5) % 16] / 4;
  out[t] = a[3];
"""


def repeating(value, given="in"):
    source = program(f"  int at = {value};\n  out[t] = at;\n{PEAK}  out[t] += at;")
    return source.replace("*in,", "*__restrict__ in,").replace("(in, out", f"({given}, out")


@pytest.mark.parametrize(
    "sources",
    [
        [repeating("t * 7 + 3"), repeating("t * 0.7f + 0.3f")],
        [repeating("t + 3"), repeating("t + __LINE__")],
        [repeating("in[t * 7]"), repeating("in[(int)(t * 0.7f + 0.3f)]")],
        [repeating("in[t]"), repeating("in[t]", given="(int *)out")],
    ],
)
def test_a_repeated_value_is_the_same(tmp_path, sources):
    taken, refused = (offers(tmp_path, "rematerialize", each, "`at` here") for each in sources)
    assert taken and not refused


COUNT = "int a[16] = {};\n  for (int k = 0; k < 9; k++) a[in[t + k]]++;"
PICK = f"__device__ int pick(const int *in, int t) {{\n  {COUNT}\n  return a[in[t]];\n}}\n"
OWN = f"  {COUNT}\n  out[t] = a[in[t]];"
UNSET = "int a[16];\n  a[in[t]] = t;\n  out[t] = a[in[t]];"


def beside(other, launch="big<<<1, 256>>>(in, out);"):
    source = program("  out[t] = pick(in, t);", PICK + other)
    return source.replace("  kernel<<<", f"  {launch}\n  kernel<<<")


def big(statement, name="big"):
    return f"__global__ void {name}(const int *in, float *out) {{ {statement} }}"


def flag(name, value):
    return f"#ifndef {name}\n#define {name} {value}\n#endif"


CALL = "*out = pick(in, 0);"
CHILD = "template <class F> __global__ void child(F f) { f(); }\n"
SLICED = {
    "a kernel in a macro": [beside(f"#define CALL {CALL}\n{big('CALL;')}"), beside(f"#define DEFINE(name) {big(CALL, 'name')}\nDEFINE(big);")],
    "a pasted call": [beside(f"__device__ int pack(const int *, int) {{ return 0; }}\n#define NAME(end) {start}##end\n{big('*out = NAME(ck)(in, 0);')}", "big<<<1, argc>>>(in, out);") for start in ("pa", "pi")],
    "instantiations beside dynamic memory": [program("  out[t] = pick(in, t) + pick(in, 0);", head + PICK.replace("const int *", pointer), launch=", 40000") for head, pointer in (("", "const int *"), ("template <class T> ", "T *"))],
    "no room to align dynamic memory": [program(OWN, launch=f", {size}") for size in (40000, 48 * 1024 - 4096)],
    "a member named blockDim": [program("  out[t] = G{}.pick(in, t);", f"struct G {{ dim3 {name}; {PICK} }};", "dim3(8, 8)") for name in ("shape", "blockDim")],
    "past a case label": [program(f"  switch (n) {{ case 5: {body} default: break; }}", block="dim3(8, 8)") for body in (f"{{ {UNSET} }}", UNSET)],
    "past a goto": [program(f"  if (!n) goto end;\n  {body}\nend:;", block="dim3(8, 8)") for body in (f"{{ {UNSET} }}", UNSET)],
    "a flag for the block": [program(OWN.replace("16", length), flag("BLOCK", 64), "BLOCK") for length in ("8", "16")],
    "a flag for the length": [program(OWN.replace("16", "N"), head) for head in ("#define N 16", flag("N", 16))],
    "a reference": [program("  __shared__ S all;\n  Own s = all;\n  s.a[t] = 1;", f"struct S {{ int a[64]; }};\ntypedef S {r}Own;") for r in ("", "&")],
}  # fmt: skip


@pytest.mark.parametrize("name", SLICED)
def test_every_thread_of_every_build_has_a_slice(tmp_path, name):
    taken, refused = (offers(tmp_path, "indexed-array", each, "shared") for each in SLICED[name])
    assert taken and not refused


def test_a_lambda_for_a_child_kernel_has_no_slice(tmp_path):
    kept, launched = (beside(CHILD + big(f"{run}([=] {{ {CALL} }});")) for run in ("", "child<<<1, 512>>>"))  # fmt: skip
    assert offers(tmp_path, "indexed-array", kept, "shared")
    assert not offers(tmp_path, "indexed-array", launched, "shared", unknown=["big"])


def test_slices_for_amd_still_fit_nvidia(tmp_path):
    sources = (program(OWN.replace("16", length)) for length in ("180", "220"))
    taken, refused = (offers(tmp_path, "indexed-array", s, "shared", "gfx90a") for s in sources)
    assert taken and not refused


def test_a_block_size_that_is_a_sum_is_multiplied_whole(tmp_path):
    source = program(OWN.replace("int a", "char a"), "#define BLOCK 32 + 32", "BLOCK")
    assert "a[16][4 * (BLOCK)];" in run_pressured("indexed-array", tmp_path, source).rewritten()


FILL = "  float a[8];\n  for (i = 0; i < n; i++) a[i] = in[i];\n"
LEAVE = "__device__ void leave(int i) {{ if (i == 8) {}; }}"
IN_REGISTERS = {
    "the counter read by the next loop": ("capped", [program(f"  int i, j;\n{FILL}  for ({start}; i < 2; i++) out[t] += a[i] + j;") for start in ("i = 0, j = i", "j = i, i = 0")]),
    "a counter that is a reference": ("capped", [program(f"  int j = 0;\n  Own i = j;\n{FILL}  out[t] = a[0] + j;", f"typedef int {r}Own;") for r in ("", "&")]),
    "a thread that ends itself": ("capped", [program("  float a[8];\n  for (int i = 0; i < n; i++) { leave(i); a[i] = 1; }\n  out[t] = a[0];", LEAVE.format(s)) for s in ("return", 'asm("exit;")')]),
    "stores to a shared array": ("selects", [program("  __shared__ int all[8];\n  S s{all};\n  s.a[t % 8] = 1;", f"struct S {{ int *p, {m}[8]; }};".replace("*p, (", "(")) for m in ("a", "(&a)")]),
}  # fmt: skip


@pytest.mark.parametrize("name", IN_REGISTERS)
def test_selects_and_caps_change_nothing_else(tmp_path, name):
    way, sources = IN_REGISTERS[name]
    taken, refused = (offers(tmp_path, "indexed-array", each, way) for each in sources)
    assert taken and not refused


COLD = """__device__ inline double exact(const double *x) {
  double sum = pow(*x, 0.3) + exp(*x) * log(*x) + tanh(*x) * erf(*x) + cbrt(*x);
  return sum + sin(x[1]) * cos(x[1]);
}"""
RARE = "  double x[2] = {1. * t, 2};\n  for (int i = 0; i < n; i++) if (in[i]) out[t] += exact(x);"


@pytest.mark.parametrize(("other", "is_offered"), [("other.cu", True), ("other.cpp", False)])
def test_no_noinline_where_a_host_compiler_reads_it(tmp_path, other, is_offered):
    others = {"exact.h": COLD, other: '#include <cuda_runtime.h>\n#include "exact.h"\n'}
    source = program(RARE, '#include "exact.h"')
    assert bool(offers(tmp_path, "cold-call", source, "out of line", others=others)) == is_offered


def test_a_helper_is_not_both_inlined_and_kept_out_of_line(tmp_path):
    [kept_out] = offers(tmp_path, "cold-call", program(RARE, COLD), "out of line")
    [inlined] = offers(tmp_path, "indexed-array", program(RARE, COLD), "inline")
    assert kept_out.clashes(inlined)


def test_nothing_lands_between_a_slice_and_its_first_values(tmp_path):
    body = f"  float x;\n  x = n * 0.5f + t;\n{PEAK}  float b[4] = {{x, 1}};\n  out[t] += b[in[t] % 4];"
    [moved] = offers(tmp_path, "early-definition", program(body), "`x` down")
    [sliced] = offers(tmp_path, "indexed-array", program(body), "`b` in shared")
    assert moved.clashes(sliced)


def test_a_variable_keeps_the_type_that_an_asm_names(tmp_path):
    source = hiding("size_t x = threadIdx.x;", name="in[x + 1]")
    [narrowed] = offers(tmp_path, "narrow-index", source, "`x`")
    first, *others = offers(tmp_path, "rematerialize", source, "`x`")
    assert all(fix.clashes(narrowed) and narrowed.clashes(fix) for fix in (first, *others))


def calling(helper, call):
    return program(f"  out[t] = {call};", helper)


TURN = "template <class T> __device__ float f(T &a) { return sin(a) + cos(a); }"
LOOK_UP = "template <class T> __device__ float f(T *p, int i) {\n  T a[4] = {p[0], p[1], p[2], p[3]};\n  return a[i];\n}"
WEIGH = "struct Big { float v[8]; };\n__device__ float f([[maybe_unused]] Big b, int i) { return b.v[i]; }"
EARLY = (
    "  float x = in[t];\n  float early = x * 3 + t;\n  HOOK(x);\n" + PEAK + "  out[t] += early + x;"
)
# The rule, what it takes, what only looks like it, and the text that an edit must then not write.
MISWRITTEN = {
    "an overload for const": ("constant-table", [program("  float w[4] = {1, 2, 3, 4};\n  out[t] = g(w) + w[t % 4];", "template <class T> __device__ float g(const T &v) { return v[0]; }" + o) for o in ("", "\n__device__ float g(const float *p) { return p[1]; }")], "static const"),
    "a flag's real": ("pow-integer", [program("  out[t] = 99 * pow(X * (t + 1), -1);", h) for h in ("#define X 2.0", flag("X", "2.0"))], "1 / (X"),
    "a flag's suffix": ("narrow-index", [program("  const size_t j = threadIdx.x;\n  out[t] = in[j * X % 61];", h) for h in ("#define X 4ul", flag("X", "4ul"))], "unsigned j"),
    "const cast away": ("constant-table", [program("  float w[4] = {1, 2, 3, 4};\n  out[t] = g(w) + w[t % 4];", f"__device__ float g(const float *p) {{ return {e}; }}") for e in ("p[1]", "const_cast<float *>(p)[1] *= 2")], "static"),
    "a converted item": ("constant-table", [program(f"  const Q w[2] = {i};\n  out[t] = w[t % 2].v;", f"struct Q {{ int v; {c} }};") for i, c in (("{{1}, {2}}", ""), ("{1, 2}", "Q() = default; __device__ Q(int x) : v(x * 8) {}"))], "static"),
    "an overloaded sum": ("narrow-index", [program(f"  const size_t j = threadIdx.x;\n  out[j] = *({e} + j);", "struct F { const int *p; };\n__device__ const int *operator+(F f, size_t k) { return f.p + k; }") for e in ("in", "F{in}")], "unsigned j"),
    "a host function in the bound": ("indexed-array", [program("  float a[16] = {0};\n  a[in[t]] += t;\n  out[t] = a[in[t + 1]];", f"constexpr int warps(int k) {{ return 32 * k; }}\n#define BLOCK {b}").replace("<<<1, 64>>>", "<<<1, BLOCK>>>") for b in ("2 * 32", "warps(2)")], "[(BLOCK)]"),
    "a deleted assignment": ("indexed-array", [program("  S s = {};\n  s.v[in[t]] = t;\n  out[t] = s.v[in[t + 1]];", f"struct S {{ float v[16]; {d} }};") for d in ("", "S &operator=(const S &) = delete;")], "s_slices"),
    "a temporary": ("sincos", [calling(f"__device__ float g({r} v) {{ return v; }}\n__device__ float f(float a) {{ return g(sinf(a)) + cosf(a); }}", "f(out[t])") for r in ("const float &", "float &&")], "g(sin_a)"),
    "a flag's element": ("indexed-array", [program("  V c{{1, out[0]}};\n  out[t] = c.v[t % 4];", h + "\nstruct V { R v[4]; };") for h in ("#define R float", "#ifndef R\n#define R float\n#endif")], "float value"),
    "a name out of scope": ("pow-integer", [program(f"  {s} out[t] = 1;") for s in ("const int p = 2;\n  if (powf(out[t], p) > 2)", "if (const int p = 2; powf(out[t], p) > 2)")], "static_assert"),
    "a macro's prototype": ("large-argument", [calling(WEIGH.replace("[[maybe_unused]] ", "") + d, "f(Big{}, t)") for d in ("", "\n#define D(n) __device__ float n(Big, int)\nD(f);")], "f(const "),
    "const behind a type": ("sincos", [calling(TURN, f"f(({c} float &)out[t])") for c in ("", "const")], "T sin_a"),
    "const elements": ("indexed-array", [calling(LOOK_UP, f"f(({c} float *)out, t % 4)") for c in ("", "const")], "T value"),
    "an attribute": ("large-argument", [calling(w, "f(Big{}, t)") for w in (WEIGH.replace("[[maybe_unused]] ", ""), WEIGH)], "f(const "),
    "a negative dividend": ("narrow-index", [program(f"  const size_t w = 8;\n  long j = t - n;\n  j {s} w;\n  out[t] = in[j + 9] + in[w];") for s in ("+=", "%=")], "unsigned w"),
    "a hook": ("early-definition", [program(EARLY, h) for h in ("#define HOOK(v) (void)0", "#ifndef HOOK\n#define HOOK(v) (void)0\n#endif")], "x = in[t];\n  HOOK(x);"),
}  # fmt: skip


@pytest.mark.parametrize("name", MISWRITTEN)
def test_an_edit_heeds_what_the_spelling_hides(tmp_path, name):
    rule, sources, text = MISWRITTEN[name]
    taken, refused = (
        [apply_edits(each.encode(), fix.edits).decode() for fix in offers(tmp_path, rule, each, "")]
        for each in sources
    )
    assert any(text in each for each in taken)
    assert not any(text in each for each in refused)


def test_a_parked_variable_keeps_its_type(tmp_path):
    source = program(f"  size_t x = threadIdx.x + 1;\n{PEAK}\n  out[t] += in[x];")
    [narrowed] = offers(tmp_path, "narrow-index", source, "`x`")
    parking = offers(tmp_path, "shared-spill", source, "`x`", figures={"spill_bytes": 16})
    assert parking and all(fix.clashes(narrowed) for fix in parking)


@pytest.mark.parametrize(
    ("launch", "verdict"),
    [("cudaLaunchKernel", "trade"), ("cudaLaunchCooperativeKernel", "rejected")],
)
def test_a_cooperative_launch_keeps_its_occupancy(tmp_path, launch, verdict):
    call = (
        f"void *given[] = {{&in, &out, &argc}};\n  {launch}((void *)kernel, 2000, 64, given, 0, 0)"
    )
    source = program(OWN).replace("kernel<<<1, 64>>>(in, out, 5)", call)
    [kernel] = run_pressured("unroll", tmp_path, source).program.kernels
    before, after = (
        measured(Resources(parse_target("sm_90"), "k", "k", count, scratch_bytes=scratch), 64)
        for count, scratch in ((32, 256), (96, 0))
    )
    assert judge([(before, after)], (), workload_of(kernel)).verdict == verdict


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ('for (int i = 0; i < n; i++) printf("%d", i);', "trade"),
        ('if (n < 0) printf("%d", n);', "confirmed"),
        ('if (n >= 0) return; printf("%d", n);', "confirmed"),
        ('\n#ifdef TRACE\nprintf("%d", n);\n#endif\n', "confirmed"),
    ],
)
def test_no_gain_is_confirmed_where_every_thread_prints(tmp_path, body, verdict):
    [kernel] = run_pressured("unroll", tmp_path, program(body), "gfx90a").program.kernels
    before, after = (
        measured(Resources(parse_target("gfx90a"), "k", "k", 32, scratch_bytes=scratch), 64)
        for scratch in (256, 0)
    )
    assert judge([(before, after)], (), workload_of(kernel)).verdict == verdict
