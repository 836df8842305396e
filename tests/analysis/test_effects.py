import pytest
from support.rules import program_of

from regfix.analysis.effects.summary import effects_of, escapes
from regfix.semantic.instances import obstacle_of
from regfix.semantic.symbols import symbols_of

PRELUDE = """
#define BUMP(v) (++(v))
#define BUMP_A a += 1
#define AT(i) p[(i)]
#define PASTED(n) b##n
#define SKIP continue
#define BAIL(c) if (c) return
#define BARRIER __syncthreads()
#define SWAP(x, y) do { float t = x; x = y; y = t; } while (0)
#define DECLARE float made = 0
#define TWO a, b
#define ALONE_ADD if (threadIdx.x == 0) a +=
#define ALONE if (threadIdx.x == 0)
#ifdef CHECKED
#define NOTE(v) q[0] = v
#else
#define NOTE(v)
#endif
typedef float *Row;
typedef float &Alias;
typedef volatile float Signal;
typedef float real;
__device__ float total;
__device__ float *ledger;
__constant__ float table[4];
struct Pair { float first, *rest; volatile int flag; };
struct Clock {
  float now;
  __device__ float read() const { return now; }
  __device__ void advance(float dt) { now += dt; }
  __device__ void operator+=(float dt) { total += dt; }
};
struct Guard { __device__ ~Guard() { total = 0; } };
struct Ticket { int n; __device__ operator int() { return n++; } };
struct View { float &to; };
__device__ float twice(float v) { v *= 2; return v; }
__device__ float2 twice(float2 v) { return make_float2(twice(v.x), twice(v.y)); }
__device__ void set(float &to, const float &from) { to = from; }
__device__ void copy(float *to, const float *from) { *to = *from; }
__device__ void keep(float *address) { ledger = address; }
__device__ float &pick(float &x, float &y) { return x > y ? x : y; }
__device__ void odd(float *x, float *y, int n);
__device__ void even(float *x, float *y, int n) { if (n) odd(y, x, n - 1); }
__device__ void odd(float *x, float *y, int n) { *x = 1; even(x, y, n); }
typedef float Triple[3];
__device__ void first(float v[3]) { v[0] = 1; }
__device__ void second(Triple v) { auto w = v++; first(true ? w : v + 1); }
template <class T> __device__ void row(T m[][2]) { (*m)[1] = 1; }
__device__ float sum(const float x[], const float (&y)[8]) { return *x + y[1]; }
template <class F> __device__ void call(F f) { f(); }
extern __device__ void unseen(float &v);
struct Stack { float cells[2], *top = cells; };
__device__ Stack stack() { return Stack{{1, 2}}; }
#ifndef DAMP
#define DAMP 0
#endif
template <int On> __device__ void damp(float &v) { if constexpr (On) v /= 2; }
"""


def kernel_of(folder, body, *, is_valid=True):
    source = f"""{PRELUDE}
__global__ void kernel(float *p, float *q, int n) {{
  float a = 1, b = 2, b1 = 3;
  __shared__ float tile[8];
  {body}
}}"""
    kernel = program_of(folder, source).kernels[0]
    assert (obstacle_of(kernel) is None) == is_valid
    return kernel


def described(effects):
    def regions(found):
        return {r.variable.name if r.variable else r.name or r.space.name for r in found}

    words = [f"r:{v.name}" for v in effects.reads] + [f"w:{v.name}" for v in effects.writes]
    words += [f"l:{name}" for name in regions(effects.loads)]
    words += [f"s:{name}" for name in regions(effects.stores)]
    return {
        *words,
        *(name for name in ("synchronizes", "jumps", "opaque") if getattr(effects, name)),
    }


def of_last(folder, body):
    kernel = kernel_of(folder, body)
    return described(effects_of(kernel, kernel.body.named_children[-1]))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = b * p[n];", "w:a r:b r:p r:n l:p"),
        ("q[n++] += table[0] + total;", "r:q r:n w:n l:q s:q l:total"),
        ("a = sqrtf(b) + sizeof(b1++);", "w:a r:b"),
        ("tile[0] = 0;", "s:tile"),
        ("p += n; *p = 0;", "r:p s:p"),
        ("Row row = p + 4; row[0] = 0;", "r:row s:p"),
        ("auto r = n ? p : tile; r[0] = 0;", "r:r s:p s:tile"),
        ("float *r = p; for (;;) { *r = 0; r = &a; } *r = 0;", "r:r s:p w:a"),
        ("Alias r = a; r = 0;", "r:r w:a"),
        ("float &r{a}; r = 0;", "r:r w:a"),
        ("set({a}, {b});", "w:a r:b"),
        ("Pair s{0, &a}; s.rest[0] = 0;", "r:s w:a"),
        ("ledger[0] = 0;", "l:ledger s:UNKNOWN"),
        ("a = (real) * p;", "w:a r:p l:p"),
        ("*(float *)(size_t)&a = 0;", "s:UNKNOWN w:a"),
        ("(n ? a : b) = 0;", "r:n w:a w:b"),
        # Macros, in every branch.
        ("b = BUMP(a);", "w:b r:a w:a"),
        ("DECLARE;", "w:made"),
        ("ALONE a = 3; a = 4;", "w:a"),
        ("BUMP_A;", "r:a w:a"),
        ("AT(n) = PASTED(1);", "r:p r:n s:p r:b1"),
        ("NOTE(a);", "r:q s:q r:a"),
        ("SWAP(a, b);", "r:a r:b w:a w:b"),
        ("BAIL(n);", "r:n jumps"),
        ("BARRIER;", "synchronizes"),
        ("\n#ifdef X\na = 0;\n#else\nb = 0;\n#endif\n", "w:a w:b"),
        # Calls.
        ("a = twice(b);", "w:a r:b"),
        ("set(a, p[0]);", "w:a r:p l:p"),
        ("copy(&a, q);", "w:a r:q l:q"),
        ("pick(a, b) = 0;", "r:a r:b w:a w:b"),
        ("first(p);", "r:p s:p"),
        ("__stcs(p, __ldcs(q));", "r:p r:q l:p l:q s:p synchronizes"),
        ("second(&a);", "w:a"),
        ("float m[2][2]; row(m);", "w:m"),
        ("a = sum(p, tile);", "w:a r:p l:p l:tile"),
        ("sincosf(b1, &a, &b);", "r:b1 r:a r:b w:a w:b"),
        ("keep(&a); ledger[0] = 0;", "l:ledger s:UNKNOWN w:a"),
        ("Clock c; a = c.read();", "w:a r:c"),
        ("Clock c; c.advance(a);", "r:a r:c w:c"),
        ("Clock c; c += a;", "r:a l:total s:total"),
        ("Guard g;", "w:g s:total"),
        ("Ticket t; a = t;", "w:a r:t w:t"),
        ("auto f = [&](float v) { a = v; }; f(b);", "r:f r:b w:a"),
        # Order.
        ("atomicAdd(p, a);", "r:p r:a l:p s:p synchronizes"),
        ("a = __shfl_down_sync(~0u, b, 1);", "w:a r:b synchronizes"),
        ("Signal *s = p; a = *s;", "w:a r:s l:p synchronizes"),
        ("a = *(volatile float *)p;", "w:a r:p l:p synchronizes"),
        ("Pair s; n = s.flag;", "w:n r:s synchronizes"),
        ("for (;;) { if (n) break; else continue; }", "r:n"),
        ("switch (n) { case 1: break; }", "r:n"),
        ("while (n) return;", "r:n jumps"),
        ("using T = float;", ""),
    ],
)
def test_effects_are_exact(tmp_path, body, expected):
    assert of_last(tmp_path, body) == set(expected.split())


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("unseen(a);", "opaque w:a s:UNKNOWN"),
        ("unseen(a); ledger[0] = 0;", "w:a"),
        ('asm("mov %0, %1" : "=f"(a) : "f"(b));', "opaque w:a r:b"),
        ("even(p, q, 3);", "opaque s:UNKNOWN"),
        ("call([&] { a = 0; });", "w:a"),
        ("View v{a}; v.to = 0;", "w:a"),
        ("float *r = &a; float **s = &r; **s = 0;", "w:a"),
        ("Pair s{0, &a}; Pair t = s; *t.rest = 0;", "w:a"),
        ("set(TWO);", "w:a"),
        ("ALONE_ADD p[0] = 3;", "opaque w:a"),
        ("float c(b);", "r:b w:c"),
        ("float v[2]; for (float &e : v) e = 0;", "w:v"),
        ("a = " + " + ".join(["b"] * 3000) + ";", "r:b w:a"),
        ("a = " + "n ? b : " * 1500 + "b1;", "r:b1 w:a"),
    ],
    ids=lambda value: value[:40],
)
def test_effects_cover_what_cannot_be_seen(tmp_path, body, expected):
    assert of_last(tmp_path, body) >= set(expected.split())


@pytest.mark.parametrize("body", ["UNSEEN_MACRO(n);", "unseen_ref<float> r(*p); r += 1;"])
def test_a_function_with_an_error_may_do_anything(tmp_path, body):
    kernel = kernel_of(tmp_path, body, is_valid=False)
    assert described(effects_of(kernel, kernel.body.named_children[-1])) >= {"opaque", "w:a"}


def test_a_jump_behind_a_macro_leaves_the_statement_but_not_the_loop(tmp_path):
    kernel = kernel_of(tmp_path, "while (n) { if (a) SKIP; }")
    loop = kernel.body.named_children[-1]
    assert effects_of(kernel, loop.child_by_field_name("body").named_children[0]).jumps
    assert not effects_of(kernel, loop).jumps


def test_a_name_may_mean_the_declaration_of_either_branch(tmp_path):
    kernel = kernel_of(tmp_path, "\n#ifdef X\nfloat c;\n#else\ndouble c;\n#endif\nc = 0;")
    assert effects_of(kernel, kernel.body.named_children[-1]).writes == {
        *symbols_of(kernel).named("c")
    }


def test_only_an_address_that_is_kept_escapes(tmp_path):
    kernel = kernel_of(tmp_path, "copy(&a, p); keep(&b); float &r = b1;")
    escaped = {v.name for v in symbols_of(kernel).variables if escapes(kernel, v)}
    assert escaped == {"b", "b1"}


def test_a_body_speaks_of_parameters(tmp_path):
    [copy] = kernel_of(tmp_path, "").program.functions_named("copy")
    assert described(effects_of(copy, copy.body)) == {"r:to", "r:from", "s:to", "l:from"}


@pytest.mark.parametrize(
    ("body", "written"),
    [
        ("Stack s{{1, 2}}; float *at = s.top; *at = 0;", "w:s"),
        ("Stack s = stack(); float *at = s.top; *at = 0;", "w:s"),
        ("float *r = &a; size_t at; memcpy(&at, &r, 8); *(float *)at = 0;", "w:a"),
        ("damp<DAMP>(a);", "w:a"),
        ("\n#ifndef FIELD\n#define FIELD b\n#endif\nFIELD += 1;", "w:a"),
    ],
)
def test_what_this_build_does_not_show_may_still_be_written(tmp_path, body, written):
    assert written in of_last(tmp_path, body)


def test_a_branch_that_no_flag_can_take_does_nothing(tmp_path):
    assert of_last(tmp_path, "damp<0>(a);") == set()
