import pytest
from support.pressure import assert_equal_results, run_pressured

TYPES = """
struct Cell { float mass, weights[11]; };
struct Wider : Cell { int more; };
struct __attribute__((packed)) Tight { char tag; Cell cell; };
struct Counted { float weights[12]; __device__ Counted(const Counted &) : weights{} {} };
struct Indexed {
  float at[12];
  __device__ float operator[](int k) { return at[k]; }
  __device__ float operator[](int k) const { return -at[k]; }
};
struct Table { Cell *cells; };
constexpr Cell ON_HOST = {1, {2}};
__constant__ Cell FIXED = {2, {1, 2, 3, 4}};
#define SPOIL cells[t].mass = 0
__device__ float weigh(const Cell &c, int k) { return c.weights[k]; }
__device__ bool is_same(const Cell &a, const Cell &b) { return &a == &b; }
__device__ void clear(Cell &c) { c.mass = 0; }
__device__ Cell made(int k) { return Cell{float(k), {}}; }
__device__ const Cell &same(const Cell &c) { return c; }
extern __device__ void unseen();
"""
MAIN = """
int main() {
  Cell host[8];
  for (int i = 0; i < 96; i++) ((float *)host)[i] = i * 0.25f;
  Cell *cells; float *rows, *out, result[8];
  cudaMalloc(&cells, sizeof host); cudaMalloc(&rows, sizeof host); cudaMalloc(&out, sizeof result);
  cudaMemcpy(cells, host, sizeof host, cudaMemcpyHostToDevice);
  cudaMemcpy(rows, host, sizeof host, cudaMemcpyHostToDevice);
  cudaMemset(out, 0, sizeof result);
  kernel<<<1, 4>>>(cells, rows, %s, Table{cells}, 3);
  cudaMemcpy(result, out, sizeof result, cudaMemcpyDeviceToHost);
  for (float each : result) printf("%%.9g ", each);
}
"""
COPY = "const Cell c = cells[t];"
ROW = "float row[12];\n  for (int k = 0; k < 12; k++) row[k] = rows[12 * t + k];"


def program(body, given="out"):
    head = "__global__ void kernel(Cell *cells, float *rows, float *out, Table table, int n) {"
    kernel = f"#include <cstdio>\n{TYPES}\n{head}\n  const int t = threadIdx.x;\n  {body}\n}}\n"
    return kernel + (MAIN % given if given else "")


TAKEN = {
    f"{COPY}\n  out[t] = c.weights[n];": "const Cell &c = cells[t];",
    "auto c = *(cells + t);\n  out[t] = weigh(c, n);": "const auto &c = *(cells + t);",
    "Cell c = table.cells[t];\n  out[t] = c.weights[t];": "const Cell &c = table.cells[t];",
    "Cell c = FIXED;\n  __syncthreads();\n  out[t] = c.weights[t];": "const Cell &c = FIXED;",
    f"{COPY}\n  out[t] = c.mass;\n  cells[t].mass = 0;": "const Cell &c",
    f"{COPY}\n  out[t] = 1;\n  out[t + 4] = c.mass;": "Cell *__restrict__ cells",
    f"{COPY}\n  atomicAdd(out + t, 1);\n  out[t] += c.mass;": "const Cell &c",
    "const auto c = ((Indexed *)rows)[t];\n  out[t] = c[n];": "const auto &c = ",
    f"{ROW}\n  out[t] = row[n];": "const float *row = &rows[12 * t];\n  out[t]",
    f"[[maybe_unused]] {ROW}\n  out[t] = row[n];": "[[maybe_unused]] const float *row = ",
    ROW.replace("12 * t + k", "k") + "\n  out[t] = row[t];": "const float *row = rows;",
}


def test_a_copy_becomes_a_reference_with_equal_results(tmp_path):
    versions = []
    for body, written in TAKEN.items():
        rewritten = run_pressured("local-copy", tmp_path, program(body)).rewritten()
        assert written in rewritten, body
        versions.append([program(body), rewritten])
    assert_equal_results(versions)


def test_a_store_that_may_overlap_is_assumed_not_to_and_one_that_does_withholds(tmp_path):
    body = f"{COPY}\n  out[t] = 1;\n  out[t + 4] = c.mass;"
    (fix,) = run_pressured("local-copy", tmp_path, program(body, given=None)).fixes
    assert "nothing else reaches the data" in fix.assumption
    assert not run_pressured("local-copy", tmp_path, program(body, "(float *)cells")).fixes


def between(statement):
    return f"{COPY}\n  {statement}\n  out[t] = c.mass;"


LOOK_ALIKES = {
    "its source written": between("cells[t].mass = 0;"),
    "by a macro": between("SPOIL;"),
    "by a call": between("clear(cells[n]);"),
    "in another build": between("\n#ifdef X\n  SPOIL;\n#endif"),
    "by a loaded pointer": between("((Table *)rows)->cells[t].mass = 0;"),
    "by unknown code": between("unseen();"),
    "later in a loop": f"{COPY}\n  while (n--) {{ out[t] += c.mass; SPOIL; }}",
    "in its last statement": f"{COPY}\n  out[t] = (SPOIL, c.mass);",
    "by another thread": "if (t) { __syncthreads(); SPOIL; __syncthreads(); return; }\n  "
    + between("__syncthreads(); __syncthreads();"),
    "shared memory": "__shared__ Cell tile[4];\n  const Cell c = tile[t];\n"
    "  __syncthreads();\n  out[t] = c.mass;",
    "a local that changes": "Cell a = made(n);\n  Cell c = a;\n  a.mass++;\n  out[t] = c.mass;",
    "the copy written": "Cell c = cells[t];\n  c.mass++;\n  out[t] = c.mass;",
    "the copy lent": "Cell c = cells[t];\n  clear(c);\n  out[t] = c.mass;",
    "its address kept": f"{COPY}\n  const float *p = &c.mass;\n  SPOIL;\n  out[t] = *p;",
    "a lambda that refers to it": f"{COPY}\n  auto f = [&] {{ return c.mass; }};\n  SPOIL;\n"
    "  out[t] = f();",
    "its address compared": f"{COPY}\n  out[t] = is_same(c, cells[t]);",
    "its type asked for": f"{COPY}\n  decltype(c) d = cells[n];\n  out[t] = c.mass;",
    "a temporary": "const Cell c = same(made(n));\n  out[t] = c.mass;",
    "a constructor": "const Counted c = ((Counted *)rows)[t];\n  out[t] = c.weights[n];",
    "a method that is not const": "Indexed c = ((Indexed *)rows)[t];\n  out[t] = c[n];",
    "a comment in the loop": f"{ROW}  // Why.\n  out[t] = row[n];",
    "a packed member": "const Cell c = ((Tight *)rows)[t].cell;\n  out[t] = c.mass;",
    "a constant of the host": "const Cell c = ON_HOST;\n  out[t] = c.weights[n];",
    "a small one": "const float2 c = ((float2 *)rows)[t];\n  out[t] = c.x;",
    "an array with a stride": ROW.replace("12 * t + k", "t + 4 * k") + "\n  out[t] = row[n];",
    "an array converted": ROW.replace("float", "double") + "\n  out[t] = row[n];",
    "an array written": f"{ROW}\n  row[t] = 0;\n  out[t] = row[n];",
    "an array measured": f"{ROW}\n  out[t] = row[n] + sizeof row;",
    "an array's source written": f"{ROW}\n  rows[n] = 0;\n  out[t] = row[n];",
    "an array filled in part": ROW.replace("k = 0", "k = 1") + "\n  out[t] = row[n];",
}


@pytest.mark.parametrize("body", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_stay(tmp_path, body):
    assert not run_pressured("local-copy", tmp_path, program(body, given=None)).fixes


@pytest.mark.parametrize(
    ("shape", "count"), [("[8]", 1), ("__attribute__((ext_vector_type(8)))", 0)]
)
def test_the_elements_of_a_vector_are_not_pointed_to(tmp_path, shape, count):
    source = f"""#include <hip/hip_runtime.h>
typedef double Row {shape};
__global__ void k(const Row *in, double *out, int n) {{
  double row[8];
  for (int k = 0; k < 8; k++) row[k] = in[n][k];
  *out = row[n & 7];
}}"""
    assert len(run_pressured("local-copy", tmp_path, source, "gfx90a").fixes) == count


@pytest.mark.parametrize(
    ("record", "count"),
    [
        ("struct P { char c; double v[8]; };", 1),
        ("struct __attribute__((packed, aligned(8))) P { double v[8]; char c; };", 1),
        ("struct __attribute__((packed, aligned(8))) P { char c; double v[8]; };", 0),
        ("struct P { double d; char c; double v[8] __attribute__((packed)); };", 0),
        ("#ifdef TIGHT\n#pragma pack(1)\n#endif\nstruct P { char c; double v[8]; };", 0),
    ],
)
def test_a_member_that_may_be_misaligned_is_not_pointed_to(tmp_path, record, count):
    source = f"""{record}
__global__ void k(const P *p, double *out, int n) {{
  double row[8];
  for (int k = 0; k < 8; k++) row[k] = p->v[k];
  *out = row[n & 7];
}}"""
    assert len(run_pressured("local-copy", tmp_path, source).fixes) == count
