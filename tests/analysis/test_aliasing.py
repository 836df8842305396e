# ruff: noqa: E501 (a case reads best on one line)
import pytest
from support.rules import program_of
from support.std_headers import with_headers

from regfix.analysis.launch.aliasing import Proof, overlap, pointers_of
from regfix.project.settings import KernelFacts
from regfix.semantic.unknown import Budget

COPY = "int t = threadIdx.x; out[t] = in[t];"
ALLOCATE = "float *a, *b; cudaMalloc(&a, 4); cudaMalloc((void **)&b, 4);"
GO = "k<<<1, 4>>>(a, b);"
RUN = "void run(float *x, float *y) { k<<<1, 4>>>(x, y); }"
PAIR = "struct Pair { float *a, *b; };"
BUFFER = (
    """template <class T> struct Buffer {
  T *cells = nullptr;
  explicit Buffer(int n) { cudaMalloc(&cells, n); }
  T *get() const { return cells; }
  void clear() { cudaMemset(cells, 0, 4); }
};"""
    + RUN
)
GLOBALS = "float *x, *y; void fill() { cudaMalloc(&x, 4); cudaMalloc(&y, 4); }"
TWO = "float *d[2]; for (auto &p : d) cudaMalloc(&p, 4);"
JOB = """struct Job { float *x, *y; Job(int n) { cudaMalloc(&x, n); cudaMalloc(&y, n); }
  %s };"""
PROVEN, UNKNOWN, REFUTED = Proof


def proofs(folder, host, helpers="", body=COPY, before="", **options):
    kernel = f"__global__ void k(const float *in, float *out) {{ {body} }}"
    text = f"{before}\n{kernel}\n{helpers}\nint main(int n, char **argv) {{\n{host}\n}}\n"
    function = program_of(folder, with_headers(text), **options).functions_named("k")[0]
    return [overlap(function, pointer).proof for pointer in pointers_of(function)]


HOSTS = [
    (UNKNOWN, TWO + "float *c; cudaMalloc(&c, 4);"
     "for (int s = 0; s < n; s++) { k<<<1, 4>>>(d[s % 2] + n, c); c = d[(s + 1) % 2]; }", ""),
    (UNKNOWN, ALLOCATE + "k<<<1, 4>>>(a, TO);", "#ifndef TO\n#define TO b\n#endif"),
    (UNKNOWN, ALLOCATE + "go(a, b, advance(a, b));",
     "int advance(float *&p, float *to) { p = to; return 4; } void go(float *x, float *y, int) { k<<<1, 4>>>(x, y); }"),
    (UNKNOWN, ALLOCATE + "Two p{a, b}; k<<<1, 4>>>(p.now(), p.flip());",
     "struct Two { float *x, *y; float *now() { return x; } float *flip() { return x = y; } };"),
    (UNKNOWN, ALLOCATE + "bool f = n < 2; float *d[] = {f ? a : b, f ? a : b};"
     "run(a, !f ? d[n & 1] : d[n % 2]);", RUN),
    (UNKNOWN, ALLOCATE + "pool = a; b = (new Tile())->v;" + GO,
     "float *pool; struct Tile { float v[4]; static void *operator new(size_t) { return pool; } };"),
    (UNKNOWN, ALLOCATE + "float *both[] = {a, b}; b = pick(both);" + GO,
     "#ifndef SLOT\n#define SLOT 1\n#endif\nfloat *pick(float **all, int n = SLOT) { return all[n]; }"),
    (UNKNOWN, "thrust::device_vector<float> v(4); float *a = v.data().get(); auto w = std::move(v); run(a, w.data().get());", RUN),
    (PROVEN, ALLOCATE + GO, ""),
    (PROVEN, "float *a, *b; CHECK(cudaMalloc(&a, 4)); CHECK(cudaMalloc(&b, 4));" + GO,
     "#ifdef NDEBUG\n#define CHECK(c) c\n#else\n#define CHECK(c) do { int e = (c); if (e) exit(e); } while (0)\n#endif"),
    (PROVEN, "float *a, *b; if (hipMalloc(reinterpret_cast<void **>(&a), 4)) return 1; NEW(b);" + GO,
     "#define NEW(p) hipMalloc(&p, 4)"),
    (PROVEN, "float *a = make<float>(4), *b = make<float>(4);" + GO,
     "template <class T> T *make(int n) { T *p = nullptr; cudaMalloc(&p, n); return p; }"),
    (PROVEN, "float *a, *b; make(&a); make(&b);" + GO, "void make(float **p) { cudaMalloc(p, 4); }"),
    (PROVEN, "float *a, *b; make(a); make(b);" + GO, "void make(float *&p) { cudaMalloc(&p, 4); }"),
    (PROVEN, ALLOCATE + "for (;;) {" + GO + "std::swap(a, b); }", ""),
    (PROVEN, ALLOCATE + "for (;;) {" + GO + "if (n) break; float *t = a; a = b; b = t; }" + GO, ""),
    (PROVEN, ALLOCATE + "for (;;) {" + GO + "flip(&a, &b); }",
     "void flip(float **x, float **y) { float *t = *x; *x = *y; *y = t; }"),
    (PROVEN, ALLOCATE + "float *x, *y; if (n) { x = a; y = b; } else { x = b; y = a; } run(x, y);", RUN),
    (PROVEN, ALLOCATE + "k<<<1, 4>>>(n % 2 ? a : b, n % 2 ? b : a);", ""),
    (PROVEN, ALLOCATE + "float *x = n & 1 ? a : b; float *y = n & 1 ? b : a; run(x, y);", RUN),
    (PROVEN, ALLOCATE + "run(a, b); run(b + 1, &a[2]);", RUN),
    (PROVEN, ALLOCATE + "void *args[] = {&a, &b}; cudaLaunchKernel((void *)k, 1, 4, args, 0, 0);", ""),
    (PROVEN, ALLOCATE + "go(k, a, b);", "template <class F, class... A> void go(F f, A... a) { f<<<1, 4>>>(a...); }"),
    (PROVEN, "float *d[2]; for (int i = 0; i < 2; ++i) cudaMalloc(&d[i], 4); run(d[0], d[1]);", RUN),
    (PROVEN, "float *d[2]; cudaMalloc(&d[0], 4); cudaMalloc(&d[1], 4); run(d[n % 2], d[(n + 1) % 2]);", RUN),
    (PROVEN, "float *d[2]; for (int i = 0; i < 2; ++i) cudaMalloc(&d[i], 4); run(d[n], d[1 - n]);", RUN),
    (PROVEN, "Pair p; fill(&p); step(p);", PAIR + "void fill(Pair *p) { cudaMalloc(&p->a, 4); cudaMalloc(&p->b, 4); }"
     "void step(const Pair &p) { k<<<1, 4>>>(p.a, p.b); }"),
    (PROVEN, "fill(); k<<<1, 4>>>(x, y);", "float *x, *y; void fill() { cudaMalloc(&x, 4); cudaMalloc(&y, 4); }"),
    (PROVEN, "Job j; j.step();", "class Job { float *x, *y; public: Job() { cudaMalloc(&x, 4); cudaMalloc(&y, 4); }"
     " void step() { k<<<1, 4>>>(x, y); } };"),
    (PROVEN, "thrust::device_vector<float> v(4), w(n); run(thrust::raw_pointer_cast(v.data()), w.data().get());", RUN),
    (PROVEN, "thrust::device_vector<float> v(4), w(4); run(thrust::raw_pointer_cast(&v[0]), thrust::raw_pointer_cast(&w[0]));", RUN),
    (PROVEN, ALLOCATE + "auto go = [&](float *x, float *y) { k<<<1, 4>>>(x, y); }; go(a, b); go(b, a);", ""),
    (REFUTED, ALLOCATE + "auto go = [=](float *x) { k<<<1, 4>>>(x, b); }; std::swap(a, b); go(a);", ""),
    (PROVEN, "Buffer<float> a(n), b(4); a.clear(); for (;;) { run(a.get(), b.cells); std::swap(a, b); }", BUFFER),
    (UNKNOWN, "Buffer<float> a(n), b(a); run(a.get(), b.get());", BUFFER),
    (UNKNOWN, "Buffer<float> a(n), b(n); b.cells = a.cells; run(a.get(), b.get());", BUFFER),
    (REFUTED, "Buffer<float> a(n), b(n); b = a; run(a.get(), b.get());", BUFFER),
    (REFUTED, ALLOCATE + GO + "k<<<1, 4>>>(a, a);", ""),
    (REFUTED, ALLOCATE + "b = a + 1;" + GO, ""),
    (REFUTED, ALLOCATE + "run(a, b); twice(b);", RUN + "void twice(float *x) { run(x, x); }"),
    (REFUTED, ALLOCATE + "for (;;) {" + GO + "a = b; }", ""),
    (REFUTED, ALLOCATE + "for (;;) {" + GO + "float *t = a; a = b; if (n) continue; b = t; }", ""),
    (REFUTED, ALLOCATE + "\n#ifdef IN_PLACE\nb = a;\n#endif\n" + GO, ""),
    (REFUTED, ALLOCATE + "SAME;" + GO, "#define SAME b = a"),
    (REFUTED, ALLOCATE + "k<<<1, 4>>>(a, n ? a : b);", ""),
    (REFUTED, ALLOCATE + "float *x = n ? a : b; ++n; float *y = n ? b : a; run(x, y);", RUN),
    (REFUTED, ALLOCATE + "share(a, b);" + GO, "void share(float *x, float *&y) { y = x; }"),
    (REFUTED, ALLOCATE + "b = same(a);" + GO, "float *same(float *x) { return x; }"),
    (REFUTED, ALLOCATE + "Pair p{a, a}; run(p.a, p.b);", PAIR + RUN),
    (REFUTED, ALLOCATE + "float *d[] = {a, a}; run(d[0], d[1]);", RUN),
    (REFUTED, ALLOCATE + "void *args[] = {&a, &a}; cudaLaunchKernel((void *)k, 1, 4, args, 0, 0);", ""),
    (REFUTED, ALLOCATE + "go(k, a, a);", "template <class F, class... A> void go(F f, A... a) { f<<<1, 4>>>(a...); }"),
    (REFUTED, ALLOCATE + "auto go = [&](float *x, float *y) { k<<<1, 4>>>(x, y); }; go(a, a);", ""),
    (REFUTED, "cudaMalloc(&x, 4); float *y = x; run(x, y);", "float *x;" + RUN),
    (PROVEN, "fill(); for (;;) { k<<<1, 4>>>(x, y); std::swap(x, y); }", GLOBALS),
    (PROVEN, "Job j(4); j.step();", JOB % "void step() { k<<<1, 4>>>(x, y); float *t = x; x = y; y = t; }"),
    (PROVEN, "Job j(4); k<<<1, 4>>>(j.x, j.y);", JOB % ""),
    (UNKNOWN, "Job j(4); j.step(j);", JOB % "void step(Job &o) { k<<<1, 4>>>(x, o.x); }"),
    (UNKNOWN, "Job j(4), c = j; c.flip(); k<<<1, 4>>>(j.x, c.y);", JOB % "void flip() { std::swap(x, y); }"),
    (UNKNOWN, "fill(); float *a = x; std::swap(x, y); k<<<1, 4>>>(a, y);", GLOBALS),
    (UNKNOWN, ALLOCATE + "x = a; y = b; std::swap(x, y); x = a; k<<<1, 4>>>(x, y);", GLOBALS),
    (UNKNOWN, "fill(); float *a = x; std::swap(x, y); set(&x, a); k<<<1, 4>>>(x, y);",
     GLOBALS + "void set(float **p, float *q) { *p = q; }"),
    (REFUTED, "cudaMalloc(&x, 8); y = x + 1; k<<<1, 4>>>(x, y);", "float *x, *y;"),
    (PROVEN, TWO + "int i = 0, j = 1; for (;;) { k<<<1, 4>>>(d[i], d[j]); std::swap(i, j); } for (float *p : d) cudaFree(p);", ""),
    (PROVEN, TWO + "const int i = n % 2, j = (n + 1) % 2; k<<<1, 4>>>(d[i], d[j]);", ""),
    (UNKNOWN, TWO + "int i = 0, j = 1; for (;;) { k<<<1, 4>>>(d[i], d[j]); i = j; }", ""),
    (UNKNOWN, ALLOCATE + TWO + "for (;; ++n) { k<<<1, 4>>>(a, d[(n + 1) % 2]); a = d[n % 2]; }", ""),
    (UNKNOWN, TWO + "int i = n % 2; ++n; int j = (n + 1) % 2; k<<<1, 4>>>(d[i], d[j]);", ""),
    (UNKNOWN, ALLOCATE + "float *d[] = {a, b}; for (auto &p : d) p = a; k<<<1, 4>>>(d[0], d[1]);", ""),
    (REFUTED, ALLOCATE + "b = (float *)(((uintptr_t)a + 15) & ~15);" + GO, ""),
    (REFUTED, ALLOCATE + "b = std::next(a);" + GO, ""),
    (REFUTED, "Row *r; cudaMalloc(&r, 32); k<<<1, 4>>>((float *)r, &r->x[1]);", "struct Row { float x[8]; };"),
    (UNKNOWN, "k<<<1, 4>>>(r.x, r.x + 1);", "struct Row { float x[8]; }; __managed__ Row r;"),
    (UNKNOWN, ALLOCATE + '\n#include "in_place.inc"\n' + GO, ""),
    (PROVEN, "auto make = [&] { float *p; cudaMalloc(&p, n); return p; }; float *a = make(), *b = make();" + GO, ""),
    (UNKNOWN, "auto make = [] { static float *p; if (!p) cudaMalloc(&p, 4); return p; }; run(make(), make());", RUN),
    (UNKNOWN, "float *p = 0; auto make = [&] { if (!p) cudaMalloc(&p, 4); return p; }; run(make(), make());", RUN),
    (UNKNOWN, "float *a = find(1), *b = find(2);" + GO, "float *find(int);"),
    (UNKNOWN, ALLOCATE + "float **q = &b; *q = a;" + GO, ""),
    (UNKNOWN, ALLOCATE + "float *&r = b; r = a;" + GO, ""),
    (UNKNOWN, ALLOCATE + "memcpy(&b, &a, sizeof a);" + GO, ""),
    (UNKNOWN, ALLOCATE + "cudaHostGetDevicePointer(&b, a, 0);" + GO, ""),
    (UNKNOWN, ALLOCATE + "void *args[] = {&a, &b}; args[1] = &a; cudaLaunchKernel((void *)k, 1, 4, args, 0, 0);", ""),
    (UNKNOWN, "float *a = take(), *b = take();" + GO,
     "float *take() { static float *pool; if (!pool) cudaMalloc(&pool, 8); return pool; }"),
    (UNKNOWN, "float *a = take(), *b = take();" + GO,
     "float *pool; float *take() { if (!pool) cudaMalloc(&pool, 8); return pool; }"),
    (UNKNOWN, "float *a, *b; take(&a); take(&b);" + GO,
     "void take(float **p) { static float *pool; if (!pool) cudaMalloc(&pool, 8); *p = pool; }"),
    (UNKNOWN, "float *d[2]; cudaMalloc(&d[0], 4); cudaMalloc(&d[1], 4); run(d[n % 2], d[(n + 2) % 2]);", RUN),
    (UNKNOWN, "Both u; cudaMalloc(&u.a, 4); run(u.a, u.b);", "union Both { float *a, *b; };" + RUN),
    (UNKNOWN, "Pair p, *q = &p; cudaMalloc(&p.a, 4); cudaMalloc(&p.b, 4); q->b = p.a; run(p.a, p.b);", PAIR + RUN),
    (UNKNOWN, "Job j; cudaMalloc(&j.a, 4); cudaMalloc(&j.b, 4); j.share(); run(j.a, j.b);",
     "struct Job { float *a, *b; void share() { b = a; } };" + RUN),
]  # fmt: skip


@pytest.mark.parametrize(("expected", "host", "helpers"), HOSTS, ids=range(len(HOSTS)))
def test_origins_of_the_arguments(tmp_path, expected, host, helpers):
    found = proofs(tmp_path, host, helpers, others={"in_place.inc": "b = a;"})
    # Seeing through a case that is listed as unknown would do no harm.
    assert found == [expected] * 2 or (expected is UNKNOWN and found == [REFUTED] * 2)


BODIES = [
    ([PROVEN, PROVEN], "__shared__ float s[4]; s[0] = in[0]; __syncthreads(); out[0] += s[1];", ""),
    ([PROVEN, PROVEN], 'out[0] = in[0]; printf("x"); out[0] += 1;', ""),
    ([PROVEN, PROVEN], "out += 4; in = in + 1; *out = *in++;", ""),
    ([PROVEN, PROVEN], "out[0] = in[0] + table[1];", "__device__ float table[4];"),
    ([PROVEN, REFUTED], "out[threadIdx.x] = in[0]; __syncthreads(); out[4] = out[1];", ""),
    ([PROVEN, REFUTED], "float *o = out; o[1] = in[0]; wait(); o[2] = o[0];", "__device__ void wait() { __syncthreads(); }"),
    ([PROVEN, REFUTED], "out[1] = in[0]; SYNC; out[2] = out[0];", "#define SYNC __syncwarp()"),
    ([PROVEN, REFUTED], "for (int i = 0; i < 4; ++i) { __syncthreads(); out[i] += in[0]; }", ""),
    ([PROVEN, REFUTED], "pass(out, in[0]);", "__device__ void pass(float *o, float v) { o[0] = v; __syncthreads(); o[1] = o[2]; }"),
    ([PROVEN, REFUTED], "atomicAdd(out, in[0]);", ""),
    ([PROVEN, REFUTED], "volatile float *v = out; v[0] = v[1] + in[0];", ""),
    ([PROVEN, REFUTED], "out[1] = in[0]; cg::this_grid().sync(); out[2] = out[0];", "namespace cg = cooperative_groups;"),
    ([PROVEN, UNKNOWN], "out[0] = in[0]; __syncthreads(); out[0] = 1;", ""),
    ([UNKNOWN, UNKNOWN], "out[0] = in[0]; __threadfence(); ready = 1;", "__device__ int ready;"),
    ([REFUTED, REFUTED], "cudaGridDependencySynchronize(); out[0] = in[0];", ""),
    ([REFUTED, REFUTED], 'asm volatile("griddepcontrol.wait;"); out[0] = in[0];', ""),
    ([UNKNOWN, UNKNOWN], "other[0] = 1; out[0] = in[0];", "__device__ float *other;"),
    ([PROVEN, UNKNOWN], "out[0] = in[0] + other[0];", "__device__ float *other;"),
    ([REFUTED, PROVEN], "out[0] = in[0]; in = out; out[1] = in[0];", ""),
]  # fmt: skip


@pytest.mark.parametrize(("expected", "body", "before"), BODIES, ids=range(len(BODIES)))
def test_what_the_kernel_does_with_its_pointers(tmp_path, expected, body, before):
    assert proofs(tmp_path, ALLOCATE + GO, body=body, before=before) == expected


def test_data_that_is_only_read_may_be_shared(tmp_path):
    body, before = "sum = in[0] + out[0];", "__device__ float sum;"
    assert proofs(tmp_path, ALLOCATE + "k<<<1, 4>>>(a, a);", "", body, before) == [PROVEN] * 2


def test_a_pointer_to_a_device_variable_is_not_an_allocation(tmp_path):
    host = ALLOCATE + "cudaGetSymbolAddress((void **)&a, sum);" + GO
    assert proofs(tmp_path, host, "", "sum = in[0];", "__device__ float sum;")[0] is REFUTED


@pytest.mark.parametrize(
    ("before", "parameter", "read", "host"),
    [
        (PAIR, "Pair p", "p.a[0]", "Pair p; p.a = b; k<<<1, 4>>>(b, p);"),
        ("__managed__ float *g;", "int", "g[0]", "g = b; k<<<1, 4>>>(b, 0);"),
        ("__constant__ float *g;", "int", "g[0]", "cudaMemcpyToSymbol(g, &b, 8); k<<<1, 4>>>(b, 0);"),
    ],
    ids=["member", "managed", "symbol"],
)  # fmt: skip
def test_a_buffer_that_arrives_by_a_second_route_refutes(tmp_path, before, parameter, read, host):
    def proof(first):
        kernel = f"__global__ void k(float *out, {parameter}) {{ out[0] = 1; out[1] = {read}; }}"
        main = f"int main() {{ {ALLOCATE} {host.replace('>>>(b', '>>>(' + first)} }}"
        function = program_of(tmp_path, f"{before}\n{kernel}\n{main}").functions_named("k")[0]
        return overlap(function, pointers_of(function)[0]).proof

    assert [proof("b"), proof("a")] == [REFUTED, UNKNOWN]


def test_the_users_word_replaces_a_proof_but_not_a_launch_in_place(tmp_path):
    stated = {"kernels": {"k": KernelFacts(no_overlap=frozenset({"in", "out"}))}}
    assert proofs(tmp_path, "k<<<1, 4>>>(f(), f());", "float *f();", **stated) == [PROVEN] * 2
    assert proofs(tmp_path, ALLOCATE + "k<<<1, 4>>>(a, a + 4);", **stated) == [PROVEN] * 2
    assert proofs(tmp_path, ALLOCATE + "k<<<1, 4>>>(a, a);", **stated) == [REFUTED] * 2


def test_a_caller_in_another_file_can_refute(tmp_path):
    others = {"user.cpp": "void run(float *, float *);\nvoid user(float *x) { run(x, x); }"}
    assert proofs(tmp_path, ALLOCATE + "run(a, b);", RUN, others=others) == [REFUTED] * 2


def test_many_pointers_that_may_meet_are_not_paired_at_length(tmp_path, monkeypatch):
    count, budgets = 24, []

    class Counted(Budget):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            budgets.append(self)

    monkeypatch.setattr("regfix.analysis.host.allocations.Budget", Counted)
    host = f"""float *p[{count}];
      for (int i = 0; i < {count}; i++) {{ cudaMalloc(&p[i], 8); p[i] += n; }}
      k<<<1, 4>>>(p[3], p[17]);"""
    assert proofs(tmp_path, host) == [UNKNOWN, UNKNOWN]
    assert 0 < max(budget.spent for budget in budgets) < 1000
