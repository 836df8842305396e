# ruff: noqa: E501
import pytest
from support.pressure import assert_equal_results, measure_all, program, run_pressured
from support.rules import run_rule

SUM = "  float sum = 0;\n  for (int k = 0; k < 8; k++) sum = sum * 3 + a[k];\n  out[t] = sum;"
# Threads take turns at a barrier, so a slice that two of them shared would show.
COUNT = "  for (int i = 0; i < n; i++) { a[in[t + i]]++; __syncthreads(); }\n"
HISTOGRAM = f"  int a[8] = {{0}};\n{COUNT}{SUM}"
ADD = "__device__ void add(int *to, int at) { to[at] += at; }"
COUNTER = f"""__device__ float tally(const int *in, int t, int n) {{
{HISTOGRAM.replace("out[t] =", "return")}
}}"""

SHARED, SELECTS, CAPPED = "in shared memory", "with selects", "with capped loops"
CASES = {
    "histogram": (program(HISTOGRAM), {SHARED, SELECTS}),
    "bytes in a square block": (
        program(HISTOGRAM.replace("int a", "char a"), block="dim3(8, 16)"),
        {SHARED, SELECTS},
    ),
    "initializer": (
        program(f"  float b = t, c = 2;\n  double a[8] = {{b, c, 3}}, d = 1;\n{COUNT}{SUM} out[t] += d;"),
        {SHARED, SELECTS},
    ),
    "passed on": (
        program(f"  int z = 2, a[8] = {{1, 2}};\n  add(a, in[t]); __syncthreads(); add(a + z, in[t] / 2);\n{SUM}", ADD),
        {SHARED},
    ),
    "behind a macro": (
        program(f"  int a[8] = {{}};\n  BUMP(t); a[in[t + 9]] += sizeof a; __syncthreads();\n{SUM}", "#define BUMP(i) a[in[i]]++"),
        {SHARED, SELECTS},
    ),
    "two dimensions": (
        program("  float a[2][4] = {{0}};\n  for (int i = 0; i < n; i++) a[in[t + i] / 4][in[t + i] % 4] -= i - t;\n  __syncthreads();\n  out[t] = a[1][in[t] % 4] + 2 * a[0][1];"),
        {SHARED, SELECTS},
    ),
    "stack": (
        program("  int a[8], top = 0;\n  for (int i = 0; i < n; i++) if (in[t + i] > 1) a[top++] = in[t + i];\n  __syncthreads();\n  while (top > 0 && a[top - 1] != 7) out[t] = out[t] * 2 + a[--top];"),
        {SHARED, SELECTS},
    ),
    "indexed by another array": (
        program(f"  int a[8] = {{}}, at[2] = {{0}};\n  at[1] = in[t];\n  for (int i = 0; i < 2; i++) a[at[i]] += i + 1;\n{SUM}"),
        {SHARED, SELECTS},
    ),
    "swap": (
        program(f"  int a[8] = {{1, 2, 3, 4, 5, 6, 7, 8}};\n  for (int i = 0; i < n; i++) a[in[t + i]] *= a[in[t + 2 * i]] % 3 + 1;\n{SUM}"),
        {SHARED, SELECTS},
    ),
    "runtime count": (
        program("  float a[8];\n  int j;\n  for (j = 0; j < n; j++) a[j] = in[t + j];\n  for (int i = 0; i < in[t]; i++)\n    for (j = 0; j < n; ++j) a[j] = a[j] / 2 + i;\n  for (j = 0; j < n; j++) { out[t] += a[j]; if (a[j] > 6) break; }"),
        {SHARED, SELECTS, CAPPED},
    ),
    "in a helper": (program("  out[t] = tally(in, t, n);", COUNTER), {SHARED, SELECTS}),
    "in a template": (
        program("  out[t] = tally<8>(in, t, n);", "template <int N> " + COUNTER.replace("a[8]", "a[N]")),
        {SHARED, SELECTS},
    ),
    "in a struct": (
        program(f"  Bins bins = {{}};\n{COUNT}{SUM}".replace(" a[", " bins.a["), "struct Bins { int total; int a[8]; };"),
        {SHARED, SELECTS},
    ),
    "in a method": (
        program("  Ring ring(in + t);\n  out[t] = ring.at(in[t + n]);", "struct Ring {\n  int a[8];\n  __device__ Ring(const int *p) { for (int k = 0; k < 8; k++) a[k] = p[k] + k; }\n  __device__ int at(int i) const { return a[i]; }\n};"),
        {SELECTS},
    ),
    "beside dynamic shared memory": (program(HISTOGRAM, launch=", 1024"), {SHARED, SELECTS}),
}  # fmt: skip


def ways(found):
    return {way for way in (SHARED, SELECTS, CAPPED) for f in found.fixes if way in f.summary}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return {
        name: run_pressured("indexed-array", tmp_path_factory.mktemp("case"), source)
        for name, (source, _) in CASES.items()
    }


def rewrites(found):
    return [found.rewritten(fix) for fix in found.fixes]


@pytest.mark.parametrize("name", CASES)
def test_finds_each_way_out(found, name):
    assert ways(found[name]) == CASES[name][1]
    assert found[name].fixes == found[name].safe_fixes


def test_rewrites_give_equal_results(found):
    assert_equal_results([[CASES[name][0], *rewrites(found[name])] for name in CASES])


@pytest.mark.parametrize("arch", ["sm_90", "gfx90a"])
def test_rewrites_compile_and_need_no_scratch(found, tmp_path, arch):
    names = [name for name in CASES if name != "behind a macro"]
    ways_out = [(n, f) for n in names for f in found[n].fixes if "unroll" not in f.summary]
    sources = [found[name].rewritten(fix) for name, fix in ways_out]
    original, *measured = measure_all(
        tmp_path, arch, [CASES["bytes in a square block"][0], *sources]
    )
    assert original.scratch_bytes or arch == "gfx90a"
    left = [(n, f.summary) for (n, f), m in zip(ways_out, measured, strict=True) if m.scratch_bytes]
    assert not left


def test_threads_keep_to_their_own_banks(found):
    assert "__shared__ int a[8][64];" in found["histogram"].rewritten()
    assert "a[in[t + i]][threadIdx.x]++" in found["histogram"].rewritten()
    assert "__shared__ char a[8][4 * 128];" in found["bytes in a square block"].rewritten()
    assert "struct { int a[8]; char padding[4]; }" in found["passed on"].rewritten()


def test_line_ends_are_kept(tmp_path):
    found = run_pressured("indexed-array", tmp_path, program(HISTOGRAM).replace("\n", "\r\n"))
    assert len(found.fixes) == 2
    assert not any("\n" in text.replace("\r\n", "") for text in rewrites(found))


def test_unrolls_the_loops_of_helpers_that_get_the_array(tmp_path):
    helper = """__device__ void spread(float *to, const int *from) {
  for (int i = 0; i < 8; i++)
    for (int j = 0; j < 16; j++) to[i] += sinf(from[i + j]);
}"""
    source = program(f"  float a[8] = {{}};\n  spread(a, in + t);\n{SUM}", helper)
    text = run_pressured("indexed-array", tmp_path, source).rewritten()
    assert "  #pragma unroll\n  for (int i = 0; i < 8; i++)\n    for" in text
    assert "__device__ __forceinline__ void spread" in text


NO_SHARED = {
    "block size at run time": program(HISTOGRAM, block="32 * argc"),
    "dynamic shared memory at run time": program(HISTOGRAM, launch=", argc"),
    "too little left by dynamic shared memory": program(HISTOGRAM, launch=", 48000"),
    "too large": program(HISTOGRAM.replace("a[8]", "a[800]")),
    "recursive": program("  out[t] = tally(in, t, n);", COUNTER.replace("return sum", "return sum + (n ? tally(in, t, n - 1) : 0)")),
    "also on the host": program("  out[t] = tally(in, t, n);", "__host__ " + COUNTER),
    "called through a pointer": program("  out[t] = tally(in, t, n);", COUNTER + "\n__device__ auto kept = tally;"),
    "run by a kernel with no launch": program("  out[t] = tally(in, t, n);", COUNTER + "\n__global__ void other(int *p) { *p = tally(p, 0, 1); }"),
    "run by a constructor": program("  out[t] = tally(in, t, n);", COUNTER + "\nstruct S { __device__ S(int *p) { *p = tally(p, 0, 1); } };\n__global__ void other(int *p) { S s(p); }"),
    "run by a member's default": program("  out[t] = tally(in, t, n);", COUNTER + "\nstruct S { int *p; float v = tally(p, 0, 1); };\n__global__ void other(int *p) { *p = S{p}.v; }"),
    "run under a flag": program("  out[t] = tally(in, t, n);", COUNTER + "\n#ifndef ON\n#define ON 0\n#endif\ntemplate <int N> __device__ void go(int *p) { if constexpr (N) *p = tally(p, 0, 1); }\n__global__ void other(int *p) { go<ON>(p); }"),
    "elements with a constructor": program("  Bin a[8];\n  a[in[t]].n++;\n  out[t] = a[n].n;", "struct Bin { int n = 1; };"),
    "aligned": program(HISTOGRAM.replace("int a", "__align__(16) int a")),
    "read in wider pieces": program(f"  char a[8] = {{}};\n{COUNT}  out[t] = *(long *)a;"),
}  # fmt: skip


@pytest.mark.parametrize("name", NO_SHARED)
def test_withholds_shared_memory(tmp_path, name):
    found = run_pressured("indexed-array", tmp_path, NO_SHARED[name])
    assert found.findings and SHARED not in ways(found)


def test_withholds_shared_memory_from_a_helper_that_another_file_runs(tmp_path):
    source = program("  out[t] = tally(in, t, n);", '#include "tally.h"')
    other = '#include "tally.h"\n__global__ void other(int *p) { *p = tally(p, 0, 1); }'
    alone = run_pressured("indexed-array", tmp_path, source, others={"tally.h": COUNTER})
    assert SHARED in ways(alone)
    beside = run_pressured("indexed-array", tmp_path, source, others={"other.cu": other})
    assert ways(beside) == {SELECTS}


def test_one_slice_at_most_beside_dynamic_shared_memory(tmp_path):
    body = HISTOGRAM + "\n  int b[8] = {};\n  b[in[t]]++;\n  out[t] += b[n];"
    found = run_pressured("indexed-array", tmp_path, program(body, launch=", 46000"))
    first, second = (fix for fix in found.fixes if SHARED in fix.summary)
    assert any(a.overlaps(b) for a in first.claims for b in second.claims)


@pytest.mark.parametrize(
    "use",
    [
        "bump(a[in[t]]);",
        "int &kept = a[in[t]]; kept++;",
        "Alias kept = a[in[t]]; a[0]++; out[t] = kept;",
        "out[t] = a[in[t]]++;",
        "a[n++] += 2;",
        "a[n++] = n;",
        "(t ? a[in[t]] : n) = 3;",
        "out[t] = TWICE(a[n++]);",
        "auto later = [=] { return a[n]; }; a[0] = 1; out[t] = later();",
    ],
)
def test_withholds_selects(tmp_path, use):
    helpers = "typedef const int &Alias;\n#define TWICE(x) ((x) + (x))\n__device__ void bump(int &x) { x++; }"
    source = program(f"  int a[8] = {{t}};\n  {use}\n{SUM}", helpers)
    found = run_pressured("indexed-array", tmp_path, source)
    assert found.findings and SELECTS not in ways(found)


@pytest.mark.parametrize(
    "loop",
    [
        "for (int j = 0; j < n; j++) if (j < 8) a[j] = j;",
        "for (int j = 0; j < n; j++) out[t] += j < 8 ? a[j] : 1;",
        "for (int j = 0; j < n; j++) { out[t]++; if (j > 7) continue; a[j] = j; }",
        "for (int j = 0; j < n; j++) { a[j] = j; n--; }",
        "for (int j = 0; j < n; j++) { a[j] = j; j += t; }",
        "for (int j = 0; j < in[0]; j++) a[j] = j;",
        "int j; for (j = 0; j < n; j++) a[j] = j; out[t] = j;",
        "if (t) for (int j = 0; j < n; j++) a[j] = j; else out[t] = 1;",
    ],
)
def test_withholds_capping(tmp_path, loop):
    source = program(f"  int a[8] = {{t}};\n  {loop}\n{SUM}")
    found = run_pressured("indexed-array", tmp_path, source)
    assert found.findings and CAPPED not in ways(found)


@pytest.mark.parametrize(
    "body",
    [
        f"  int a[8];\n  for (int i = 0; i < 4; i++) {{ int at = 2 * i; a[at] = a[at + 1] = t; }}\n{SUM}",
        "  __shared__ int a[8];\n  a[in[t]] = t;",
        "#define KEPT static\n  KEPT int a[8];\n  a[in[t]] = t;",
        "  const int a[4] = {3, 1, 4, 1};\n  out[t] = a[in[t] % 4];",
        "  const int *a = in + t;\n  out[t] = a[n];",
    ],
)  # fmt: skip
def test_leaves_alone(tmp_path, body):
    assert not run_rule("indexed-array", tmp_path, program(body)).findings


@pytest.mark.parametrize(
    "member",
    [
        "int a[8];\n  typedef const int &Alias;\n  __device__ Alias at(int i) { return a[i]; }",
        "int a[8];\n  __device__ void put(int i) { a[i] = 1; }",
        "int a[1];\n  __device__ int at(int i) { return a[i]; }",
        "int a[2][4];\n  __device__ int at(int i) { return a[0][i]; }",
    ],
)
def test_withholds_selects_in_a_method(tmp_path, member):
    source = program("", f"struct Ring {{\n  {member}\n}};")
    assert not run_pressured("indexed-array", tmp_path, source).fixes


def test_is_silent_where_there_is_no_scratch(tmp_path):
    figures = {"scratch_bytes": 0}
    assert not run_pressured(
        "indexed-array", tmp_path, program(HISTOGRAM), figures=figures
    ).findings


def test_many_selects_are_a_trade(tmp_path):
    source = program(HISTOGRAM.replace("a[8]", "a[64]"))
    fixes = run_pressured("indexed-array", tmp_path, source).fixes
    assert [bool(fix.cost) for fix in fixes] == [False, True]


def test_no_slice_where_the_host_reserves_shared_memory(tmp_path):
    reserve = "void reserve(int most) { cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most); }"
    assert ways(run_pressured("indexed-array", tmp_path, program(HISTOGRAM) + reserve)) == {SELECTS}
