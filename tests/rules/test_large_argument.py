# ruff: noqa: E501 (a case reads best on one line)
import pytest
from support.cpu import run_many_on_cpu, run_on_cpu
from support.rules import run_rule
from support.toolbox import bench

TABLE = "struct Table { float w[32]; };\n"
PROGRAM = f"""#include <cstdio>
{TABLE}__device__ __noinline__ float weigh(Table, int i);
__device__ __noinline__ float weigh(Table table, int i) {{ return table.w[i] + table.w[i + 1]; }}
__global__ void apply(Table table, float *out);
__global__ void apply(Table table, float *out) {{ out[threadIdx.x] = weigh(table, threadIdx.x); }}
int main() {{
  Table table = {{{{1, 2, 4, 8, 16}}}};
  float host[4], *out;
  cudaMalloc(&out, sizeof host);
  apply<<<1, 4>>>(table, out);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  for (float value : host) printf("%g\\n", value);
}}
"""


def test_the_copies_go_and_results_stay(tmp_path):
    text = run_rule("large-argument", tmp_path, PROGRAM).rewritten()
    assert text.count("apply(const GRID_CONSTANT Table table, float *out)") == 2
    assert text.count("#define GRID_CONSTANT __grid_constant__") == 1
    assert "weigh(const Table &, int i);" in text
    assert "weigh(const Table &table, int i) {" in text
    assert run_on_cpu(text) == run_on_cpu(PROGRAM)
    measuring = bench(tmp_path / "kernel.cu", "sm_90")
    assert measuring.measure()["apply"].scratch_bytes >= 128
    assert measuring.measure({tmp_path / "kernel.cu": text.encode()})["apply"].scratch_bytes == 0


def selecting(lines):
    return f"""#include <cstdio>
{TABLE}struct Both {{ Table near, far; int hop; }};
__device__ float first(Table &t) {{ return t.w[0]; }}
__global__ void k(Both both, float *out) {{ {lines} }}
int main() {{
  static float out[4];
  k<<<1, 4>>>(Both{{{{{{1, 2}}}}, {{{{3, 4}}}}, 1}}, out);
  for (float value : out) printf("%g ", value);
}}
"""


CHOICE = "Table &t = both.hop ? both.near : both.far;"


def test_what_refers_into_the_argument_becomes_const_with_it(tmp_path):
    cases = {
        f"{CHOICE} float *w = t.w; out[threadIdx.x] = w[threadIdx.x];": "const float *w = t.w;",
        "Table *t = both.hop ? &both.near : &both.far; *out = t->w[1];": "const Table *t = ",
    }
    for lines, written in cases.items():
        text = run_rule("large-argument", tmp_path, selecting(lines)).rewritten()
        assert written in text and "const GRID_CONSTANT Both" in text
        assert len(set(run_many_on_cpu([selecting(lines), text]))) == 1
    for rest in (
        "t.w[0] = 1; *out = t.w[1];",
        "*out = first(t);",
        "Table &u = t, &v = t; *out = u.w[0];",
    ):
        assert not run_rule("large-argument", tmp_path, selecting(f"{CHOICE} {rest}")).fixes


def test_a_trailing_const_stays_before_the_ampersand(tmp_path):
    source = PROGRAM.replace("weigh(Table, int i)", "weigh(Table const, int i)")
    assert (
        "weigh(Table const &, int i);" in run_rule("large-argument", tmp_path, source).rewritten()
    )


def test_a_const_behind_a_macro_is_not_repeated(tmp_path):
    source = "#define IN const\n" + PROGRAM.replace("weigh(Table table", "weigh(IN Table table")
    text = run_rule("large-argument", tmp_path, source).rewritten()
    assert "weigh(IN Table table" in text and "GRID_CONSTANT Table" in text


@pytest.mark.parametrize(
    ("before", "name", "defined"),
    [
        ("#if __CUDA_ARCH__ >= 700\n#define FIXED __grid_constant__\n#else\n#define FIXED\n#endif\n", "FIXED", False),
        ("const int GRID_CONSTANT = 8;\n", "REGFIX_GRID_CONSTANT", True),
    ],
)  # fmt: skip
def test_the_projects_own_macro_is_used_and_its_names_are_not_taken(
    tmp_path, before, name, defined
):
    source = f"{before}{TABLE}__global__ void k(Table t, float *p) {{ *p = t.w[threadIdx.x]; }}"
    text = run_rule("large-argument", tmp_path, source).rewritten()
    assert f"k(const {name} Table t" in text
    assert ("defined(__NVCC__)" in text) == defined


@pytest.mark.parametrize(
    "source",
    [
        "__global__ void k(Table t, float *p) { t.w[0] = 1; *p = t.w[threadIdx.x]; }",
        "__global__ void k(const __grid_constant__ Table t, float *p) { *p = t.w[threadIdx.x]; }",
        "struct Two { float w[2]; };\n__global__ void k(Two t, float *p) { *p = t.w[threadIdx.x]; }",
        "#include <hip/hip_runtime.h>\n__global__ void k(Table t, float *p) { *p = t.w[threadIdx.x]; }",
        "__device__ int f(Table &) { return 1; }\n__device__ int f(const Table &) { return 2; }\n"
        "__global__ void k(Table t, float *p) { *p = f(t); }",
        "__device__ int f(Table &) { return 1; }\n__global__ void k(Table t, float *p) {\n"
        "*p = t.w[threadIdx.x];\n#ifdef DEBUG\n*p = f(t);\n#endif\n}",
        "struct V { float w[32]; __device__ float get(int i) { return w[i]; } };\n"
        "__global__ void k(V v, float *p) { *p = v.w[threadIdx.x] + v.get(1); }",
        "struct D : Table {};\nstruct S { D d; };\n"
        "__global__ void k(S s, float *p) { Table own{}; Table &t = *p ? s.d : own; *p = t.w[1]; }",
        "__device__ float f(Table t) { t.w[0] = 2; return t.w[1]; }",
        "__device__ float f(Table t, Table *p) { p->w[0] = 2; return t.w[0]; }\n"
        "__global__ void k(Table *p, float *q) { *q = f(*p, p); }",
        "__device__ float f(Table t, Table &r) { r.w[0] = 2; return t.w[0]; }\n"
        "__global__ void k(float *q) { Table t{}; *q = f(t, t); }",
        "__device__ float f(Table t) { return t.w[0]; }\n__device__ float (*g)(Table) = f;",
        "struct Own { Table t; __device__ Own(const Own &o) { t.w[0] = 1; } };\n"
        "__device__ float f(Own o) { return o.t.w[0]; }",
        "struct Handle { Table &t; };\n"
        "__device__ float f(Table t, Table *p) { p->w[0] = 2; return t.w[0]; }\n"
        "__global__ void k(Table *p, float *q) { Handle h{*p}; *q = f(h.t, p); }",
        "constexpr Table fixed{};\n__device__ float f(Table t, int i) { return t.w[i]; }\n"
        "__global__ void k(float *q) { *q = f(fixed, threadIdx.x); }",
        "template <int N> __global__ void k(Table t, float *p) { *p = t.w[threadIdx.x]; }\n"
        "template <> __global__ void k<1>(Table t, float *p) { *p = 1; }\n"
        "int main() { k<2><<<1, 1>>>({}, 0); }",
        "__device__ float f(const Table t, int i) { decltype(t) u{}; return t.w[i] + u.w[0]; }\n"
        "__global__ void k(Table *p, float *q) { *q = f(*p, threadIdx.x); }",
        "struct Moved { Table t; Moved(Moved &&) = default; };\n"
        "__device__ Moved f(Moved m) { return m; }",
        "__device__ float f(Table t, float x) { return t.w[0] + x; }\n"
        "__global__ void k(float *q) { Table t{}; *q = f(t, t.w[0]++); }",
        "struct __attribute__((packed)) Tight { char tag; Table t; };\n"
        "__device__ float f(Table t, int i) { return t.w[i]; }\n"
        "__global__ void k(Tight *p, float *q) { *q = f(p->t, threadIdx.x); }",
        "#define APPLY(i) f(*p, p, i)\n"
        "__device__ float f(Table t, Table *to, int i) { to->w[0] = 7; return t.w[i]; }\n"
        "__global__ void k(Table *p, float *q) { int i = 0; *q = APPLY(i); }",
        "__device__ Table one;\n__device__ int next() { return one.w[0]++; }\n"
        "__device__ float f(Table t, int i = next()) { return t.w[i]; }\n"
        "__global__ void k(float *q) { *q = f(one); }",
        "__device__ float f(Table &t, unsigned i);\n"
        "__device__ float f(Table t, int i) { return t.w[i]; }\n"
        "__global__ void k(Table *p, float *q, int i) { *q = f(*p, i); }",
    ],
    ids=range(23),
)
def test_look_alikes_are_left_alone(tmp_path, source):
    assert not run_rule("large-argument", tmp_path, TABLE + source).findings


def test_a_default_argument_that_is_a_constant_disturbs_nothing(tmp_path):
    source = """__device__ float f(Table t, int i = 2) { return t.w[i]; }
    __global__ void k(Table *p, float *q) { *q = f(*p); }"""
    assert "f(const Table &t, " in run_rule("large-argument", tmp_path, TABLE + source).rewritten()


WEIGH = "__device__ float weigh(Table table, int i)"


@pytest.mark.parametrize(
    "other",
    [
        f"{TABLE}{WEIGH};\n__device__ float f(Table t, int i) {{ return i ? weigh(t, i) : 0; }}",
        f'#include "table.h"\n{WEIGH} {{ return 0; }}',
    ],
)
def test_a_signature_that_another_unit_relies_on_stays(tmp_path, other):
    source = f'#include "table.h"\n{WEIGH} {{ return table.w[i]; }}'
    header = {"table.h": f"{TABLE}{WEIGH};"}
    assert run_rule("large-argument", tmp_path, source, others=header).fixes
    assert not run_rule("large-argument", tmp_path, source, others={"other.cu": other}).fixes
