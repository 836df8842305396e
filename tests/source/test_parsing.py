import pytest
from support.rules import program_of

from regfix.errors import RegfixError
from regfix.semantic.call_graph import reach
from regfix.semantic.function import Role
from regfix.semantic.symbols import symbols_of
from regfix.source.layout import whole_lines
from regfix.source.macros import Macros


@pytest.mark.parametrize(
    "source",
    [
        "__global__ void __maxnreg__(64) k(float *const __restrict x) { x[0] = 1; }",
        "#define KERNEL __global__ void\nKERNEL k(float *x) { x[0] = 1; }",
        "#define B(n) __launch_bounds__(n, 2)\n__global__ void B(64) k(float *x) { x[0] = 1; }",
        "#ifdef A\n#define R __restrict__\n#else\n#define R\n#endif\n"
        "__global__ void k(float *R x) { x[0] = 1; }",
        "#define SET(v) x[0] = v;\n__global__ void k(float *x) { if (x) { SET(1) } SET(2)\n}",
        "__global__ void k(float *x) {\nfor (;;)\n#pragma unroll\nfor (;;) x[0] = 1'000; }",
        "__global__ void k(float *x) {\n#if 0\n if (x { it's\n#endif\n x[0] = 1; }",
        b"\xef\xbb\xbf// caf\xe9 }\r\n__global__ void k(float *x) { x[0] = '}'; }",
    ],
)
def test_kernels_parse_as_people_write_them(tmp_path, source):
    (kernel,) = program_of(tmp_path, source).kernels
    assert (kernel.name, kernel.fault) == ("k", None)
    assert [parameter.name for parameter in kernel.parameters] == ["x"]


def test_a_broken_kernel_gives_its_line_and_spares_the_others(tmp_path):
    source = "__global__ void a(int *x) {\n x[0] = = 1; }\n__global__ void b(int *x) { *x = 1; }"
    first, second = program_of(tmp_path, source).kernels
    assert "line 2" in first.fault
    assert second.fault is None


def test_deep_nesting_is_refused(tmp_path):
    source = "__global__ void k(int *x) { *x = " + "(" * 50_000 + "1" + ")" * 50_000 + "; }"
    with pytest.raises(RegfixError, match="nest deeper"):
        _ = program_of(tmp_path, source).kernels


def test_kernels_reach_helpers_through_macros_and_lambdas_are_kernels(tmp_path):
    program = program_of(
        tmp_path,
        """
        __device__ int leaf() { return 1; }
        __device__ int unused() { return 2; }
        #define CALL leaf()
        __global__ void k(int *x) { *x = CALL; }
        void run(int *x) { Kokkos::parallel_for(8, KOKKOS_LAMBDA(int i) { x[i] = 1; }); }
        """,
    )
    kernel, body = program.kernels
    assert [function.name for function in reach(kernel)] == ["k", "leaf"]
    assert (body.name, body.role, body.fault) == ("lambda in run", Role.KERNEL_BODY, None)


def test_a_name_means_the_innermost_variable(tmp_path):
    source = """namespace ns { __device__ int x; }
        __global__ void k(int x) { x++; { int x = 1; x++; x++; } ns::x++; }"""
    symbols = symbols_of(program_of(tmp_path, source).kernels[0])
    assert [len(symbols.uses(variable)) for variable in symbols.named("x")] == [1, 2]


def test_a_statements_lines_hold_its_comments_and_pragma(tmp_path):
    lines = "  // why\n  #pragma unroll\n  for (;;) x++; // note\n"
    source = f"__global__ void k(int x) {{\n  x++; // other\n{lines}  x++; x++;\n}}"
    (kernel,) = program_of(tmp_path, source).kernels
    _, loop, shared, _ = kernel.body.named_children
    span = whole_lines(kernel.file, loop)
    assert source[span.start : span.end] == lines
    assert whole_lines(kernel.file, shared) is None


def test_macros_expand_under_every_definition(tmp_path):
    text = b"#ifndef G\n#define G\n#ifdef A\n#define N 1\n#else\n#define N 2\n#endif\n"
    macros = Macros([(tmp_path, text + b"#define F(a, b) a##b + N\n#endif\n")], ["-DM=3"])
    expansions = [b"".join(each.split()) for each in macros.expansions(b"F(x, y) * M")]
    assert expansions == [b"xy+1*3", b"xy+2*3"]
    assert [macros.definitions(name)[0].conditional for name in "NFM"] == [True, False, True]
