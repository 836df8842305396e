# ruff: noqa: E501 (a case reads best on one line)
import pytest
from support.rules import program_of
from support.std_headers import with_headers

from regfix.analysis.launch.block_bound import BlockBound, block_bound
from regfix.analysis.launch.shape import block_sizes, largest_grid
from regfix.project.settings import KernelFacts

KERNEL = "__global__ void k(int *p) { p[threadIdx.x] = 1; }"
NEWLINE = "\n"
LAUNCH = "k<<<1, 64>>>(p);"


def source(body, before="", after="", kernel=KERNEL):
    main = f"int main(int argc, char **argv) {{\nint *p;\n{body}\n}}"
    return with_headers(
        f"int f(int = 0); {before and NEWLINE + before}\n{kernel}\n{after}\n{main}\n"
    )


def kernel_of(folder, text, **options):
    return program_of(folder, text, **options).functions_named("k")[0]


def outcome(folder, text, **options):
    """The bound's text, or why there is none."""
    bound = block_bound(kernel_of(folder, text, **options))
    return bound.text if isinstance(bound, BlockBound) else f"none: {bound.reason}"


OVERRIDABLE = "#ifndef B\n#define B 64\n#endif"
TEMPLATE = "template <class T, int N> __global__ void k(T *p) { p[threadIdx.x] = N; }"
METHODS = "struct C { int g = 1, t = 64; int all() const { return g * t; } };"

PROVEN = [
    ("512", source('k<<<1, B>>>(p);', '#define B 512\n#pragma push_macro("B")\n#undef B\n#define B 64', kernel=KERNEL + '\n#pragma pop_macro("B")')),
    ("512", source("Grid u[1] = {{512}}, v[1] = {{64}}; std::swap(u, v); k<<<1, u[0].t>>>(p);", "#include <utility>\nstruct Grid { int t; }; void swap(Grid &, Grid &) {}")),
    ("512", source("int t = std::min(argc - 2, 64); k<<<1, std::min<unsigned>(t, 512)>>>(p);")),
    ("512", source("size_t most = 4; if (argc < 4) k<<<1, argc < most ? 64 : 512>>>(p);")),
    ("512", source("C c = {512, 64}; k<<<1, c.t>>>(p);", "struct C {\n#ifndef A\nint chunk;\n#endif\nint t, spare; };")),
    ("256", source("bool h = false; h |= 4; k<<<1, 512 >> h>>>(p);")),
    ("128", source("k<128, 4><<<1, 128>>>(p);", kernel=f"template <int, int U> {KERNEL}")),
    ("512", source("k<<<1, t>>>(p);", "namespace a { const int t = 64; } namespace b { const int t = 512; }\n#ifdef A\nusing namespace b;\n#else\nusing namespace a;\n#endif")),
    ("64", source(LAUNCH)),
    ("256", source("int a = 64, b = 512; const int &t = std::min(a, b); a = 256; k<<<1, t>>>(p);")),
    ("1024", source("int x = 4; while (f()) { int w = 2, h = 16; if (f()) { w = 16; h = 2; } k<<<1, dim3(x, 2 * h)>>>(p); x = 2 * w; }")),
    ("512", source("int t = 512; switch (argc) { case 0: t = 64;\n#ifdef A\ncase 1:\n#endif\nk<<<1, t>>>(p); }")),
    ("512", source("int t = 64; try { t = 512;\n#ifdef A\nthrow 1;\n#endif\nt = 64; } catch (int) {} k<<<1, t>>>(p);")),
    ("128", source("k<E::four><<<1, dim3(32, 4)>>>(p);", "enum class E { four = 4 };", kernel=f"template <E O> {KERNEL}")),
    ("64", source("hipLaunchKernelGGL(HIP_KERNEL_NAME(k), 1, dim3(8, 8), 0, 0, p);")),
    ("96", source("void *args[] = {&p}; cudaLaunchKernel((void *)k, 1, dim3{96}, args, 0, 0);")),
    ("192", source("k<<<1, dim3(16, 8)>>>(p); k<<<1, dim3{4, 4, 12}>>>(p);")),
    ("X * Y", source("dim3 g(X, X), b(X, Y); k<<<g, b>>>(p);", "#define X 16\n#define Y 8")),
    ("(X) * Y", source("k<<<1, dim3(X, Y)>>>(p);", "#define X 8 + 8\n#define Y 8")),
    ("B", source("const int t = B; k<<<1, t>>>(p);", OVERRIDABLE)),
    ("B > 128 ? B : 128", source("k<<<1, B>>>(p); k<<<1, 128>>>(p);", OVERRIDABLE)),
    ("B", source("k<<<1, B>>>(p);", "#ifdef BIG\n#define B 512\n#else\n#define B 64\n#endif")),
    ("512", source("k<<<1, B>>>(p);", "", "#ifdef BIG\n#define B 512\n#else\n#define B 64\n#endif")),
    ("512", source("k<<<1, B>>>(p);", "#define B 64", "#undef B\n#define B 512")),
    ("kBlock", source("k<<<1, kBlock>>>(p);", "constexpr int kBlock = 2 * 64;")),
    ("128", source("k<<<1, kBlock>>>(p);", "", "constexpr int kBlock = 2 * 64;")),
    ("256", source("const int n = 256; k<<<1, n>>>(p);", "const int n = 32;")),
    ("512", source("enum { N = 512 }; k<<<1, N>>>(p);", "const int N = 64;")),
    ("512", source("int t = 64; try { t = 512; f(); t = 32; } catch (...) {} k<<<1, t>>>(p);")),
    ("512", source(LAUNCH + "k<<<1, 512>>>(p\n#ifdef A\n, p\n#endif\n);", kernel="__global__ void k(int *p\n#ifdef A\n, int *q = 0\n#endif\n) {}")),
    ("cfg::N", source("k<<<1, cfg::N>>>(p);", "namespace cfg { enum { N = 32 }; }")),
    ("cfg::N", source("using namespace cfg; k<<<1, N>>>(p);", "namespace cfg { const int N = 64; }")),
    ("256", source("dim3 b; b.x = 256; k<<<1, b>>>(p); b.x = 16; b.y = 8; k<<<1, b>>>(p);")),
    ("512", source("dim3 b(64); for (;;) { k<<<1, b>>>(p); b.y = 8; }")),
    ("128", source("int t = 512; t = 64; if (argc) t = 128; k<<<1, t>>>(p);")),
    ("512", source("int t = 512;\n#ifdef SMALL\nt = 64;\n#endif\nk<<<1, t>>>(p);")),
    ("512", source("int t = 64; for (;;) { t = 512; if (argc) break; t = 32; } k<<<1, t>>>(p);")),
    ("512", source("int t = 512; switch (argc) { case 1: t = 64; case 2: k<<<1, t>>>(p); }")),
    ("512", source("int t = 512; if (argc) goto go; t = 64; go: k<<<1, t>>>(p);")),
    ("512", source("int t; auto big = [&] { t = 512; }; t = 64; big(); k<<<1, t>>>(p);")),
    ("512", source("\n#if A\ndim3 b(512);\n#else\ndim3 b(64);\n#endif\nk<<<1, b>>>(p);")),
    ("512", source("k<<<1, 64>>>(p);\n#ifdef WIDE\nk<<<1, 512>>>(p);\n#endif")),
    ("256", source("k<<<1, std::min(atoi(argv[1]), 256)>>>(p);")),
    ("256", source("k<<<1, MIN(argc, 256)>>>(p);", "#define MIN(a, b) ((a) < (b) ? (a) : (b))")),
    ("256", source("int t = atoi(argv[1]); if (t > 256) t = 256; k<<<1, t>>>(p);")),
    ("256", source("k<<<1, argc > 2 ? 256 : 32>>>(p);")),
    ("256", source("k<<<1, 256 / sizeof(Cell)>>>(p);", "using Cell = char;")),
    ("512", source("for (int t = 32; t <= 512; t *= 2) k<<<1, t>>>(p);")),
    ("512", source("int sizes[] = {64, 512}; k<<<1, sizes[argc]>>>(p);")),
    ("512", source("for (int t : {64, 512}) k<<<1, t>>>(p);")),
    ("256", source("run(p, {256}); run(p, dim3(16, 16));", "", "void run(int *p, dim3 b) { k<<<1, b>>>(p); }")),
    ("512", source("run(p, 64); run(p);", "", "void run(int *p, int t = 512) { k<<<1, t>>>(p); }")),
    ("512", source("int t = 64; grow(t); k<<<1, t>>>(p);", "void grow(int &t) { t = 512; }")),
    ("512", source("dim3 b(64); grow(&b); k<<<1, b>>>(p);", "void grow(dim3 *b) { b->y = 8; }")),
    ("512", source("int t = 64; GROW; k<<<1, t>>>(p);", "#define GROW t = 512")),
    ("512", source("grow(); k<<<1, t>>>(p);", "int t = 64; void grow() { t = 512; }")),
    ("128", source("k<<<1, pick()>>>(p);", "int pick() { return 128; }")),
    ("96", source("Config c{512, 96}; k<<<1, c.threads>>>(p);", "struct Config { int n, threads; };")),
    ("512", source("auto run = [&](int t) { k<<<1, t>>>(p); }; run(64); run(512);")),
    ("512", source(LAUNCH + "GO(k, 512);", "#define GO(f, t) f<<<1, t>>>(p)")),
    ("512", source(LAUNCH + "GO;", "#define GO k<<<1, 512>>>(p)")),
    ("512", source("GO(k);", "#if A\n#define GO(f) f<<<1, 512>>>(p)\n#else\n#define GO(f) f<<<1, 8>>>(p)\n#endif")),
    ("512", source(LAUNCH + "GO(k,);", "#define GO(a, b) a##b<<<1, 512>>>(p)")),
    ("512", source(LAUNCH + "auto f = k; f<<<1, 512>>>(p);")),
    ("512", source("run(k, 512, p);", "template <class F, class... A> void run(F f, int t, A... a) { f<<<1, t>>>(a...); }")),
    ("64", source(LAUNCH + "cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 1); cudaOccupancyMaxActiveBlocksPerMultiprocessor(&argc, k, 9, 0);")),
    ("64", source(LAUNCH + 'puts("k"); for (int k = 0; k < 3; ++k) f(k);', "__global__ void k(int *);")),
    ("N", source("k<int, 64><<<1, 64>>>(p); k<int, 8><<<1, 8>>>(p);", kernel=TEMPLATE)),
    ("N", source("run<8>(p);", "", "template <int B> void run(int *p) { k<int, B><<<1, B>>>(p); }", TEMPLATE)),
    ("N", source("constexpr int b = sizeof(Cell); k<int, b><<<1, b>>>(p);", "using Cell = double;", kernel=TEMPLATE)),
    ("512", source("k<int, 64><<<1, 64>>>(p); k<int, 8><<<1, 512>>>(p);", kernel=TEMPLATE)),
    ("128", source("run<8>(p); run<128>(p);", "", "template <int B> void run(int *p) { k<<<1, B>>>(p); }")),
    ("64", source("k<int, 2><<<1, 64>>>(p);", "", "template __global__ void k<int, 2>(int *);", TEMPLATE)),
    ("96", source("Job j; j.run(p);", "", "class Job { int t; public: Job() : t(96) {} void run(int *p) { k<<<1, t>>>(p); } };")),
    ("256", source("run(p, argc);", "", "void run(int *p, int t) { if (t > 256) t = 256; k<<<1, t>>>(p); }")),
    ("512", source("k<<<SHAPE, 64>>>(p);", "#define SHAPE 1, 512")),
    ("512", source("k<<<1, B>>>(p);", "#ifdef __CUDA_ARCH__\n#define B 64\n#else\n#define B 512\n#endif")),
    ("512", source("k<<<1, b>>>(p);", "#if __gfx1030__\n#define W 32\n#else\n#define W 64\n#endif\nconstexpr int b = 8 * W;")),
    ("64", source("k<<<1, t>>>(p);", "int pick() { return 64; }\nconst int t = pick();")),
    ("t", source("k<<<1, t>>>(p);", "constexpr int pick() { return 64; }\nconst int t = pick();")),
    ("128", source("k<<<1, t>>>(p);", 'const int t = getenv("A") ? 64 : 128;')),
    ("64", source("k<<<1, t>>>(p);", "int base = 64;\nconst int t = base;")),
    ("64", source("k<<<1, (int)Size::some>>>(p);", "enum class Size { some = 64 };")),
    ("64", source("", "class C { static const int n = 64; void go(); };", "void C::go() { k<<<1, C::n>>>(0); }")),
    ("64", source("k<<<1, B>>>(p);", "#ifdef A\n#define B dim3(8, 8)\n#else\n#define B 8\n#endif")),
    ("512", source("run({1, 512});", METHODS, "void run(C c) { k<<<1, c.t>>>(0); }")),
    ("512", source("C c = big(); k<<<1, c.t>>>(p);", METHODS, "C big() { return {1, 512}; }")),
    ("512", source("int t = 32; int &r = t; r = 512; k<<<1, t>>>(p);")),
    ("512", source("int t = 32; int *q = &t; *q = 512; k<<<1, t>>>(p);")),
    ("512", source("int t = 32, u = 0; (argc ? t : u) = 512; k<<<1, t>>>(p);")),
    ("512", source("int t = 32; Ref r{t}; r.t = 512; k<<<1, t>>>(p);", "struct Ref { int &t; };")),
    ("512", source("int s[] = {32}; for (int &t : s) t = 512; k<<<1, s[0]>>>(p);")),
    ("512", source("int t = 32; auto tune = [](int &n) { n = 512; }; tune(t); k<<<1, t>>>(p);")),
    ("512", source("for (int t = 32; t <= 256; t *= 2) { t *= 2; k<<<1, t>>>(p); }")),
    ("40", source("k<<<1, 256 / N>>>(p);", "#define N 8 + 8")),
    ("512", source("run(p, 8); run(p,\n#if A\n512\n#else\n64\n#endif\n);", "", "void run(int *p, int t) { k<<<1, t>>>(p); }")),
    ("64", source(LAUNCH + "void (*f)(int *) = k; f<<<1, 32>>>(p);")),
    ("512", source(LAUNCH + "K<<<1, 512>>>(p);", "#ifdef A\n#define K k\n#else\n#define K j\n#endif", "__global__ void j(int *) {}")),
    ("512", source(LAUNCH + "CAT(k, V)<<<1, 512>>>(p);", "#define C(a, b) a##b\n#define CAT(a, b) C(a, b)\n#define V")),
    ("512", source("int t = 64; try { t = 512; if (argc) throw 1; t = 32; } catch (int) {} k<<<1, t>>>(p);")),
    ("512", source("dim3 b[2]; b[0].x = 32; b[1].x = 512; k<<<1, b[0]>>>(p); k<<<1, b[1]>>>(p);")),
    ("64", source("C c[2]; c[0].t = 32; k<<<1, c[0].t>>>(p); k<<<1, c[1].t>>>(p);", METHODS)),
    ("128", source("k<Tile<128>, 4><<<1, 128>>>(0);", "template <int> struct Tile { __device__ void operator=(int) {} };", kernel=TEMPLATE)),
    ("512", source("bool more; for (int i = 0; (more = f());) " + LAUNCH + "k<<<1, 512>>>(p);")),
    ("512", source("S s; s.t = 512; s.dim3::operator=(dim3(1)); k<<<s, s.t>>>(p);", "struct S : dim3 { int t; };")),
    ("64", source("\n#ifdef A\nk<<<1, B>>>(p);\n#endif", "#ifdef A\n#define B 64\n#endif")),
    ("B", source("hipLaunchKernelGGL(k, 1, B, 0, 0, p);", OVERRIDABLE)),
    ("2 * B", source("RUN(2 * B);", OVERRIDABLE + "\n#define RUN(t) k<<<1, t>>>(p)")),
    ("512", source(LAUNCH + "k << <1, 512 >> > (p);")),
    ("256", source("int g[4] = {64, 32}; k<<<1, 256 - g[argc]>>>(p);")),
    ("B", source("k<<<1, B>>>(p);", OVERRIDABLE + "\nnamespace lib {\n#ifdef A\nint p, k;\n#endif\n}")),
    ("64", source("k<<<1, min(64, argc)>>>(p);", "#ifdef min\n#undef min\n#endif")),
    ("512", source("S s{{1}, 64}; grow(&s.base); k<<<1, s.t>>>(p);", "struct O { int id; }; struct S { O base; int t; }; void grow(O *o) { ((S *)o)->t = 512; }")),
    ("256", source("k<<<1, (kBlock<float>)>>>(p);", "template <class T> constexpr int kBlock = 1024 / sizeof(T);")),
    ("128", source("k<<<1, B>>>(p);", "#define B (1024 / sizeof(Cell))", "struct Cell { float v[2]; };")),
    ("256", source("k<<<1, ::N>>>(p);", "const int N = 256; namespace io { const int N = 64; } using namespace io;")),
    ("64", source("static const Fit fit(k); " + LAUNCH, "struct Fit { int g, t; template <class K> Fit(K &f) { cudaOccupancyMaxPotentialBlockSize(&g, &t, f); } };")),
    ("64", source("double start = omp_get_wtime(); " + LAUNCH, "#include <omp.h>")),
    ("1024", source("for (int w = 1;;) { int h = 2, n = 32; if (f()) { h = 16; n = 2; } k<<<1, dim3(w, h * 2)>>>(p); w = n; }")),
]  # fmt: skip

SIZES = "struct Small { static int t() { return 64; } }; struct Large { static int t() { return 512; } };"
UNPROVEN = [
    ("a build may set", source("k<<<1, 8 * sizeof(Cell)>>>(p);", OVERRIDABLE + "\nstruct Cell { char v[B]; };")),
    ("another build", source("int s = 64, t = 64; KNOB = 512; k<<<1, t>>>(p);", "#ifndef KNOB\n#define KNOB s\n#endif")),
    ("", source("int block = 64; go(block, plan(block));", after="int plan(int &t) { t = 512; return 1; } void go(int t, int g) { k<<<g, t>>>(0); }")),
    ("", source("int wide = 64; k<<<1, wide + widen(wide) % 2>>>(p);", "int widen(int &t) { t = 512; return 0; }")),
    ("", source("int align = std::min(-argc, 32); k<<<1, f() & align>>>(p);")),
    ("", source("int step = f(); if (step <= 64) k<<<1, argc % step>>>(p);")),
    ("another build", source("int w = 0;\n#pragma omp parallel reduction(+ : w)\nw += 2;\nk<<<1, 32 * w>>>(p);")),
    ("another build", source("volatile int t = 64; setjmp(p); k<<<1, t>>>(p); t = 512; f();", "int setjmp(int *);")),
    ("another build", source("int t = 64; { int *s __attribute__((cleanup(undo))) = &t; } k<<<1, t>>>(p);", "void undo(int **s) { **s = 512; }")),
    ("", source("D d; C &c = d; k<<<1, c.t()>>>(p);", "#ifdef A\n#define HOOK virtual\n#else\n#define HOOK\n#endif\nstruct C { HOOK int t() { return 64; } }; struct D : C { int t() { return 512; } };")),
    ("a build may set", source("k<<<1, decltype(make())::size>>>(p);", OVERRIDABLE + "\ntemplate <int N> struct Tile { static const int size = N; }; Tile<B> make();")),
    ("", source("k<<<1, A().get()>>>(p);", "#ifndef B\n#define B 64\n#endif\ntemplate <int N> struct T { static const int t = N; }; struct A : T<B> { int get() { return t; } };")),
    ("", source("C<> c; k<<<1, c.t>>>(p);", "#ifndef B\n#define B 64\n#endif\ntemplate <int N = B> struct C { int t = N; };")),
    ("", source("k<<<1, n::t>>>(p);", "#ifndef N\n#define N a\n#endif\nnamespace a { const int t = 64; } namespace n = N;")),
    ("", source("int t = f(); assert(t <= 256); k<<<1, t>>>(p);", "#include <cassert>")),
    ("", source("int t = 64; k<<<1, first(t, t = 512)>>>(p);", "int first(int a, int) { return a; }")),
    ("", source("int t = 64; C c{}, d{1, &t}; keep(&c.q); c = d; f(); k<<<1, t>>>(p);", "struct C { int n, *q; }; void keep(int **);")),
    ("", source("k<<<1, std::min(f(), 8) * std::min(f(), 8)>>>(p);", "")),
    ("", source("C c{1, 512, 64}; k<<<1, c.t>>>(p);", "struct C { int g; int : 0; int t, s; };")),
    ("", source("bool ok; int t = 64; if (ready(); ok = (t = 512)) k<<<1, t>>>(p);", "bool ready();")),
    ("not known", source(LAUNCH + "Plan plan = make(); k<<<1, *plan.at>>>(p);", "struct Plan { int t = 512, *at; Plan() : at(&t) {} }; Plan make() { return Plan(); }")),
    ("not known", source("int g[B] = {64, 32}; k<<<1, 256 - g[argc]>>>(p);", OVERRIDABLE.replace("64", "2"))),
    ("not known", source("k<<<1, size()>>>(p);", "__attribute__((weak)) int size() { return 64; }")),
    ("another build", source("int t = 512;\n#pragma omp parallel firstprivate(t)\n{ t = 64; }\nk<<<1, t>>>(p);")),
    ("graph", source(LAUNCH + "cudaKernelNodeParams n; cudaGraphKernelNodeGetParams(0, &n);")),
    ("address", source("static Keep keep(k); " + LAUNCH, "struct Keep { void (*f)(int *); Keep(void (*g)(int *)) : f(g) {} };")),
    ("a build may set", source("run(p);", OVERRIDABLE, "void run(int *p, int t = B) { k<<<1, t>>>(p); }")),
    ("a build may set", source("S s; k<<<1, s.t>>>(p);", OVERRIDABLE, "struct S { int t = B; };")),
    ("a build may set", source("S s{1}; k<<<1, s.t>>>(p);", OVERRIDABLE, "struct S { int g, t = B; };")),
    ("a build may set", source("run(p);", OVERRIDABLE, "template <int T = B> void run(int *p) { k<<<1, T>>>(p); }")),
    ("a build may set", source("k<<<1, size()>>>(p);", OVERRIDABLE, "constexpr int size() { return B; }")),
    ("a flag may choose", source("k<<<1, P::t()>>>(p);", SIZES + "\n#ifndef P\n#define P Small\n#endif")),
    ("a flag may choose", source("k<<<1, std::conditional_t<(B > 64), Large, Small>::t()>>>(p);", f"{SIZES}\n{OVERRIDABLE}")),
    ("another build", source("k<<<1, size(R())>>>(p);", "#ifndef R\n#define R float\n#endif\nint size(float) { return 64; } int size(double) { return 512; }")),
    ("a flag may choose", source(LAUNCH + "run<B>(p);", OVERRIDABLE, "template <int N> void run(int *p) { if constexpr (N > 64) k<<<1, 512>>>(p); }")),
    ("changed", source("k<<<1, t>>>(p);", "int t = 64; __attribute__((constructor)) static void early() { t = 512; }")),
    ("specialisations", source("k<int, 1><<<1, 64>>>(p);", "", "template <> __global__ void k<char, 1>(char *) {}", kernel=TEMPLATE)),
    ("changed", source("int t = 32; static int *q = &t; *q = 512; k<<<1, t>>>(p);")),
    ("changed", source("S s; s.A::t = 512; s.B::t = 2; k<<<1, s.A::t>>>(p);", METHODS + "struct A : C {}; struct B : C {}; struct S : A, B {};")),
    ("not known", source("C c[99]; c[0].t = 32; k<<<1, c[0].t>>>(p); k<<<1, c[1].t>>>(p);", METHODS)),
    ("not known", source("C *c = new C[2]; if (argc) c[1].t = 32; k<<<1, c[1].t>>>(p);", METHODS)),
    ("changed", source("c->t = 32; grow(); k<<<1, c->t>>>(p);", METHODS + "C *const c = new C; void grow() { c->t = 512; }")),
    ("changed", source("S a, b; a.t = 512; b.t = 32; b = a; k<<<1, b.t>>>(p);", "struct S { struct { int t; }; };")),
    ("changed", source("int t = 32; bool ok; if (ok = true; big()) t = 512; k<<<1, t>>>(p);", "bool big();")),
    ("handed on", source("each([](int n) { t = n; }); k<<<1, t>>>(p);", "int t = 32; void each(void (*)(int));")),
    ("a library", source("Job j(32); std::vector<Job> v; v.emplace_back(512);", "", "struct Job { Job(int t) { k<<<1, t>>>(0); } };")),
    ("changed", source("std::make_unique<Wide>(); k<<<1, t>>>(p);", "#include <memory>\nint t = 32; struct Wide { Wide() { t = 512; } };")),
    ("constant", source("k<<<1, B>>>(p);", "#ifdef A\n#define B f(1)\n#else\n#define B 64\n#endif")),
    ("not known", source("std::map<int, int> s{{64, 512}}; k<<<1, s[64]>>>(p);")),
    ("not known", source("std::vector<C> v = {{1, 512}}; k<<<1, v[0].t>>>(p);", METHODS)),
    ("atoi", source("int t = 32; if (argc > 1) t = atoi(argv[1]); k<<<1, t>>>(p);")),
    ("changed", source('int t = 32; scanf("%d", &t); k<<<1, t>>>(p);')),
    ("changed", source("int t = 32; std::cin >> t; k<<<1, t>>>(p);")),
    ("changed", source('int t = 32; add("-t", t); k<<<1, t>>>(p);', "template <class T> void add(const char *, T &&);")),
    ("`f()`", source("int t = 32, u; std::tie(t, u) = std::pair(f(), 1); k<<<1, t>>>(p);")),
    ("changed", source("int t = 32; Tuner tuner(t); k<<<1, t>>>(p);", "struct Tuner { Tuner(int &); };")),
    ("changed", source("int t = 32, g; cudaOccupancyMaxPotentialBlockSize(&g, &t, k); k<<<g, t>>>(p);")),
    ("changed", source("int t = 32; tune(t); k<<<1, t>>>(p);", "void tune(int &);")),
    ("changed", source("int t = 32; tune(t); k<<<1, t>>>(p);", "using R = int &; void tune(R);")),
    ("changed", source("int t = 32; while (t < argc) t *= 2; k<<<1, t>>>(p);")),
    ("changed", source("int t = 32; for (; t <= 512; t *= 2) f(); k<<<1, t>>>(p);")),
    ("atoi", source("int t = atoi(argv[1]); if (t > 256) t = 256; for (;;) { k<<<1, t>>>(p); t = atoi(argv[2]); }")),
    ("constant", source("k<<<1, std::max(argc, 64)>>>(p);").replace("argc, 64", "f(), 64")),
    ("callers", source("k<<<1, argc < 256 ? 256 : argc>>>(p);")),
    ("changed", source("cudaDeviceProp prop; cudaGetDeviceProperties(&prop, 0); k<<<1, prop.maxThreadsPerBlock>>>(p);")),
    ("cannot be named", source("k<<<1, B>>>(p);", "", OVERRIDABLE)),
    ("cannot be named", source("k<<<1, B>>>(p);", OVERRIDABLE, "#undef B\n#define B 8")),
    ("plain integer", source("double s = 5; int t = s / 2 * 128; k<<<1, t>>>(p);")),
    ("changed", source("C c; broadcast(&c, 4); k<<<1, c.t>>>(p);", "void broadcast(void *, int); struct C { int t; C() : t(64) {} };")),
    ("before `main`", source(LAUNCH, "int t = 64;", "auto go = [](int *p, int t) { k<<<1, t>>>(p); };")),
    ("address", source(LAUNCH, "", "void (*table[])(int *) = {k};")),
    ("address", source(LAUNCH + "cudaKernelNodeParams node; node.func = (void *)k; add(&node);", "void add(void *);")),
    ("address", source("run(p, 64); keep(run);", "void keep(void (*)(int *, int));", "void run(int *p, int t) { k<<<1, t>>>(p); }")),
    ("by its name", source(LAUNCH + 'hipModuleGetFunction(&f, module, "_Z1kPi");')),
    ("not found", source(LAUNCH, '#include "absent.h"')),
    ("no launch", source("")),
    ("changed", source("int t = 64; Ref r[] = {t}; *r[0].p = 512; k<<<1, t>>>(p);", "struct Ref { int *p; Ref(int &v) : p(&v) {} };")),
    ("not known", source("int t; for (reset(t);; argc--) { k<<<1, t>>>(p); t = 512; }", "bool reset(int &t) { t = 64; return true; }")),
    ("a build may set", source("k<<<1, C>>>(p);", "", "#ifndef B\n#define B 32\n#define C 64\n#endif")),
    ("not known", source("*g.at = 512; k<<<1, g.t>>>(p);", "struct G { int t = 64, *at = &t; } g;")),
    ("not known", source("S s{1, 64}; tune(&s.kind); k<<<1, s.t>>>(p);", "struct S { int kind, t; }; void tune(int *);")),
    ("not known", source("D d(512); k<<<1, g>>>(p);", "int g = 64; struct B { B(int t) { g = t; } }; struct D : B { using B::B; };")),
    ("not known", source("c.t = f(); k<<<1, c.t>>>(p);", "struct C { mutable int t; }; constexpr C c{64};")),
    ("not known", source("int s = 1, t = 64, *q = &s; auto r = std::cref(q); q = &t; *r.get() = 512; k<<<1, t>>>(p);", "#include <functional>")),
    ("cannot be followed", source("S all[B]; k<<<1, g>>>(p);", "#ifndef B\n#define B 1\n#endif\nint g = 32; struct S { S() { g *= 2; } };")),
    ("no `main`", f"{KERNEL}\nvoid run(int *p) {{ {LAUNCH} }}"),
    ("no `main`", f"static {KERNEL}\nvoid run(int *p, int t) {{ k<<<1, t>>>(p); }}"),
]  # fmt: skip


@pytest.mark.parametrize(("expected", "text"), PROVEN, ids=range(len(PROVEN)))
def test_a_bound_covers_every_launch(tmp_path, expected, text):
    assert outcome(tmp_path, text) == expected


@pytest.mark.parametrize(("cause", "text"), UNPROVEN, ids=range(len(UNPROVEN)))
def test_a_failed_proof_names_its_cause(tmp_path, cause, text):
    found = outcome(tmp_path, text)
    assert found.startswith("none: ")
    assert cause in found
    assert "clang refuses" not in found


def test_a_private_kernel_needs_no_main(tmp_path):
    assert outcome(tmp_path, f"static {KERNEL}\nvoid run(int *p) {{ {LAUNCH} }}") == "64"


def test_launches_in_other_files_count(tmp_path):
    others = {"more.cu": "__global__ void k(int *);\nvoid more(int *p) { k<<<1, 512>>>(p); }"}
    assert outcome(tmp_path, source(LAUNCH), others=others) == "512"


def test_a_wrapper_is_followed_into_plain_cpp(tmp_path):
    others = {
        "run.h": "void run(int *p, int threads);",
        "main.cpp": '#include "run.h"\nint main() { const int t = 96; run(nullptr, t); }',
    }
    text = f'#include "run.h"\n{KERNEL}\nvoid run(int *p, int t) {{ k<<<1, t>>>(p); }}'
    assert outcome(tmp_path, text, others=others) == "96"


def test_a_header_may_name_only_what_every_includer_defines_first(tmp_path):
    main = '#define B 64\n#include "k.cuh"\nint main() { k<<<1, B>>>(0); }'
    assert outcome(tmp_path, main, others={"k.cuh": KERNEL}) == "B"
    others = {"k.cuh": KERNEL, "other.cu": '#include "k.cuh"\nint main() { k<<<1, 32>>>(0); }'}
    assert outcome(tmp_path, main, others=others) == "64"


def test_a_header_that_some_builds_lack_gives_no_name(tmp_path):
    others, launch = {"tuned.h": "#define B 512"}, "\n#ifdef A\nk<<<1, B>>>(p);\n#endif"
    text = source(LAUNCH + launch, '#ifdef A\n#include "tuned.h"\n#endif')
    assert outcome(tmp_path, text, others=others) == "512"


def test_another_program_with_its_own_kernel_is_not_ours(tmp_path):
    others = {
        "b/main.cu": source("k<<<1, argc>>>(p);"),
        "c/main.cu": "__global__ void k(int *);\nint main(int n) { k<<<1, n>>>(0); }",
        "c/kernel.cu": KERNEL,
    }
    assert outcome(tmp_path, source(LAUNCH), name="a/main.cu", others=others) == "64"


def test_an_unrelated_main_proves_nothing(tmp_path):
    text, others = f"{KERNEL}\nvoid run(int *p) {{ {LAUNCH} }}", {"tool.cpp": "int main() {}"}
    assert "no `main`" in outcome(tmp_path, text, others=others)


def test_a_stated_size_stands_in_for_a_proof_unless_a_launch_exceeds_it(tmp_path):
    unknown = "k<<<1, atoi(argv[1])>>>(p);"
    assert outcome(tmp_path, source(unknown), block_size=128) == "128"
    assert "more than the stated 32" in outcome(tmp_path, source(unknown + LAUNCH), block_size=32)
    inner = source(unknown.replace("k<", "ns::k<"), kernel=f"namespace ns {{ {KERNEL} }}")
    facts = {"k": KernelFacts(block_size=32), "ns::k": KernelFacts(block_size=96)}
    assert outcome(tmp_path, inner, block_size=128, kernels=facts) == "96"


def test_estimates_have_the_sizes_and_the_grid(tmp_path):
    body = "k<<<dim3(4, 5), 64, 128>>>(p); k<<<(100 + 31) / 32, 32>>>(p);"
    kernel = kernel_of(tmp_path, source(body))
    assert (block_sizes(kernel), largest_grid(kernel)) == ({32, 64}, 20)
    assert largest_grid(kernel_of(tmp_path, source("k<<<f(), 64>>>(p);"))) is None


def test_lines_survive_comments_macros_and_crlf(tmp_path):
    before = "/* one\ntwo */\n#define GO(t) \\\n  k<<<1, t>>>(p)"
    text = source("GO(\n64);\nGO(f());", before).replace("\n", "\r\n")
    assert "kernel.cu:12 " in outcome(tmp_path, text)


@pytest.mark.parametrize(
    "main", ["#ifdef SELF_TEST\nint main() {}\n#endif", "struct Worker { void main() {} };"]
)
def test_not_every_main_makes_another_program(tmp_path, main):
    others = {
        "more.cu": f"__global__ void k(int *);\nvoid more(int *p) {{ k<<<1, 512>>>(p); }}\n{main}"
    }
    assert outcome(tmp_path, source(LAUNCH), others=others) == "512"


def test_an_inherited_constructor_hides_a_launch(tmp_path):
    after = "struct S { S(int b) { k<<<1, b>>>(0); } };\nstruct D : S { using S::S; };\nvoid more() { D d(512); }"
    assert outcome(tmp_path, source("S s(64);", after=after)).startswith("none")


def test_each_definition_of_a_size_counts(tmp_path):
    others = {"a.cpp": "int size() { return 64; }", "b.cpp": "auto size() -> int { return 512; }"}
    assert outcome(
        tmp_path, source("k<<<1, size()>>>(p);", "int size();"), others=others
    ).startswith("none")


def test_units_share_the_static_of_an_inline_function(tmp_path):
    others = {
        "c.h": "inline int &size() { static int n = 64; return n; }",
        "set.cpp": '#include "c.h"\nvoid set() { size() = 512; }',
    }
    text = source("set(); k<<<1, size()>>>(p);", '#include "c.h"\nvoid set();')
    assert outcome(tmp_path, text, others=others) != "64"
