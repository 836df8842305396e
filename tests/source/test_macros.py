"""Kernels parse wherever a macro or an `#if` stands, and macros take bounded work."""

import pytest
from support.rules import program_of

from regfix.source.macros import Macros
from regfix.source.syntax import compact, find

FOR = "#define FOR(i, n) for (int i = 0; i < (n); i += step(1))\n"
ALONE = "#define ALONE if (threadIdx.x == 0)\n"


def either(name, first, second=""):
    return f"#ifdef A\n#define {name} {first}\n#else\n#define {name} {second}\n#endif\n"


def kernel_of(folder, source):
    (kernel,) = program_of(folder, source).kernels
    assert (kernel.name, kernel.fault) == ("k", None)
    return kernel


def with_body(folder, macros, body):
    return kernel_of(folder, f"{macros}__global__ void k(int *x, int n) {{\n{body}\n}}")


@pytest.mark.parametrize(
    "signature",
    [
        "#define B(t, b) __launch_bounds__(t, b)\n__global__ void\nB (128, 1)\nk(int *x)",
        either("B(t)", "__launch_bounds__(t)") + "__global__ void B\n(64) k(int *x)",
        "#define b(t)\n__global__ void b(64) k(int *x)",
        "#define b __launch_bounds__\n__global__ void b(64) k(int *x)",
        "#define b(...) [[gnu::hot]] __maxnreg__(__VA_ARGS__)\n__global__ b(1) void k(int *x)",
        "".join(either(name, "1", "2") for name in "CDEFG")
        + "#define b __launch_bounds__(C + D + E + F + G)\n__global__ void b k(int *x)",
        either("in", "const") + either("r", "restrict") + "__global__ void k(in int *r x)",
        either("entry", 'extern "C" __global__ void', "static void") + "entry k(int *x)",
        "template <class T>\nLIB_BOUNDS(256) __global__ void k(T *x)",
        "LIB_BOUNDS(256)\n__global__ void k(int *x)",
        "__global__ LIB_BOUNDS(256, 2) void k(int *x)",
        "__global__ void LIB_BOUNDS(256) k(int *x)",
        "__global__ void LIB_BOUNDS k(int *LIB_RESTRICT x)",
        "LIB_EXPORT __global__ void k(LIB_CONST real *x)",
        "__global__ void k(int *x\n#ifdef A\n, int *y\n#endif\n)",
        "#ifdef A\n__global__ void k(int *x)\n#else\n__global__ void k(long *x)\n#endif\n",
    ],
)
def test_a_macro_in_the_signature(tmp_path, signature):
    kernel = kernel_of(tmp_path, signature + " { x[0] = 1; }")
    assert kernel.parameters[0].name == "x"


@pytest.mark.parametrize(
    ("macros", "body", "shown"),
    [
        (FOR, "FOR(i, n * 2) { x[i] = 1; }", "for(;;) { x[i] = 1; }"),
        (FOR, "FOR (i, n) FOR(j,\n i) *x += j;", "for(;;) for(;;) *x += j;"),
        (FOR + "#define each(i) FOR(i, n)\n", "each(i) n--;", "for(;;) n--;"),
        (FOR, "if (n) FOR(i, n) n--; else n++;", "if (n) for(;;) n--; else n++;"),
        (ALONE, "ALONE n = 1;", "if(1) n = 1;"),
        (either("on(t)", "if (n == t)"), "on(1000) { n--; } else n++;", "if(1) { n--; } else n++;"),
        ("", "LIB_LOOP(i, n) { x[i] = 1; }", "for(;;) { x[i] = 1; }"),
        ("", "LIB_LOOP(int, i) n += i;", "for(;;) n += i;"),
        ("", "UNROLL while (n) n--;", "if(1) while (n) n--;"),
    ],
)
def test_a_macro_at_the_head_of_a_statement(tmp_path, macros, body, shown):
    kernel = with_body(tmp_path, macros, body)
    assert compact(kernel.body) == f"{{ {shown} }}"
    for node in find(kernel.body, "for_statement", "if_statement", "while_statement"):
        stands_in = compact(node).startswith(("for(;;)", "if(1)"))
        assert kernel.file.is_written(node) is not stands_in
        assert kernel.file.is_masked(node.start_byte, node.start_byte + 1) is stands_in


@pytest.mark.parametrize(
    "source",
    [
        "struct alignas(8) AB { AB(int n) { n++; } int GET(int n) const { return n; } };",
        "TEST(suite, name) { REAL x = N * M; REAL const y = x; CHECK(x); }",
        "#define TWICE(x) do { x; x; } while (0)\nvoid f(int n) { TWICE(n++); }",
        "#define LOG(x)\nvoid f(int n) { LOG(n); }",
        "void f(int n) {\n#ifdef A\nn++;\n#else\nn--;\n#endif\n}",
    ],
)
def test_what_parses_is_shown_as_it_is(tmp_path, source):
    program = program_of(tmp_path, source + "\n__global__ void k() {}")
    assert compact(program.file(program.unit.path).root).startswith(" ".join(source.split()))


@pytest.mark.parametrize(
    "part",
    [
        "#ifdef A\nif (n) {\n#else\nif (!n) {\n#endif\nn++; }",
        "if (n) { n++; }\n#ifdef A\nelse { n--; }\n#endif",
        "n = 1 +\n#if A\n2\n#elif B\n3\n#else\n4\n#endif\n;",
        "#if 0\nif (n)\n#else\nwhile (n)\n#endif\nn--;",
        "HIP_DYNAMIC_SHARED(float, tile)",
        "SWAP(unsigned int, x[0], x[1]);",
    ],
)
def test_what_the_tree_cannot_show_is_masked(tmp_path, part):
    kernel = with_body(tmp_path, "", f"x[1] = 1;\n{part}\nx[2] = 2;")
    first, *_, last = kernel.body.named_children
    assert (compact(first), compact(last)) == ("x[1] = 1;", "x[2] = 2;")
    assert kernel.file.is_masked(first.end_byte, last.start_byte)
    assert not any(kernel.file.is_masked(n.start_byte, n.end_byte) for n in (first, last))


def doubling(leaf):
    steps = (f"#define M{n + 1}(a) M{n}(a) M{n}(a)\n" for n in range(60))
    return f"#define M0(a) {leaf}\n" + "".join(steps)


@pytest.mark.parametrize("leaf", ["", "a", "inline"])
def test_expansion_gives_up_on_a_tree_of_macros(tmp_path, leaf):
    macros = Macros([(tmp_path, doubling(leaf).encode())])
    assert macros.expansions(b"M60(x)") is None
    assert macros.expansions(b"M2(a)")[0].split() == leaf.encode().split() * 4


def test_a_tree_of_macros_is_blanked_without_expanding_it(tmp_path):
    kernel = kernel_of(tmp_path, doubling("__noinline__") + "__global__ void M20(1) k() {}")
    assert "__noinline__" in kernel.specifiers


def test_a_caller_may_change_the_names_it_is_given(tmp_path):
    macros = Macros([(tmp_path, b"#define A B + a\n#define B A + b\n")])
    macros.names_behind(["A"]).clear()
    assert macros.names_behind(["A", "c"]) == {"A", "B", "a", "b", "c"}
