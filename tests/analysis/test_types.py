from concurrent.futures import ThreadPoolExecutor

from support.rules import program_of

from regfix import dialects
from regfix.project.project import Project
from regfix.project.settings import Settings
from regfix.semantic.queries import (
    constant_value,
    current_value,
    is_constant_expression,
    possible_types,
    type_of,
)
from regfix.source.syntax import arguments, callee_name, find

HEADER = """
#include <cuda_runtime.h>
#ifdef SINGLE
typedef float real;
#define WIDTH 4
#else
typedef double real;
#define WIDTH 8
#endif
#ifndef BLOCK
#define BLOCK 128
#endif
#ifndef STORE
#define STORE float
#endif
#define FIXED float
#define LOOSE 2 + 1
#define AT(i) p[i]
typedef unsigned long long wide;
using index_t = int;
struct Cell { char tag; double mass; float v[3]; real r; };
typedef struct { short a; int b; } Pair;
template <class T> struct Box { T item; __device__ T get() const { return item; } };
enum { RED, GREEN = 5, BLUE };
namespace one { constexpr int k = 1; }
namespace two { constexpr int k = 2; }
const double half_turn = 0.5;
__constant__ int tuned = 3;
constexpr int twice(int n) { return 2 * n; }
__device__ float helper(int);
template <class... A> __device__ void ask(A...) {}
"""
PARAMETERS = """const float *__restrict__ p, Cell *c, Pair pair, real r, STORE s, FIXED f, wide w,
    Box<double> box, Box<real> boxed, float4 v, const int given = 4"""
LOCALS = "unsigned char u = 1; float grid[2][LOOSE]; auto a = f * 2; const int n = 7 / 2;"

TYPES = {
    "p[0]": "float", "*p + 1.0": "double", "AT(2)": "float", "u + u": "int",
    "w + 1": "unsigned long long",
    "threadIdx.x * 2": "unsigned int", "c->mass": "double", "c[1].v[0]": "float", "pair.a": "short",
    "f": "float", "a": "float", "(index_t)(f)": "int", "static_cast<wide>(f)": "unsigned long long",
    "grid": "float[2][3]", "grid[1]": "float[3]", "p + 1": "const float *", "v.w": "float",
    "sqrt(f)": "float", "sqrt(n)": "double", "powf(r, 2)": "float", "helper(1)": "float",
    "f < 1": "bool", "u ? f : 1": "float", "0xffffffff": "unsigned int", "3000000000": "long",
    "BLUE + 1": "int", "r * 2.0": "double", "p[BLOCK]": "float",
    "r": None, "s": None, "c->r": None, "pow(f, 2)": None, "boxed.item": None,
}  # fmt: skip
VALUES = {
    "3 / 2": 1, "-7 / 2": -3, "-7 % 2": -1, "1 / 2.0": 0.5, "2e-1": 0.2, "LOOSE * 3": 5, "n": 3,
    "BLUE": 6, "RED": 0, "two::k": 2, "1u - 2": 2**32 - 1, "(int)2.9": 2, "sizeof(Pair)": None,
    "1 << 4": 16, "half_turn * 4": 2.0, "n > 2 ? 10 : 20": 10, "twice(4)": 8, "010": 8,
    "1 / 0": None, "BLOCK": None, "WIDTH": None, "twice(WIDTH)": None, "tuned": None, "u": None,
    "given": None, "sizeof(real)": None, "threadIdx.x": None,
}  # fmt: skip


def asked(folder, expressions, **settings):
    body = "".join(f"ask({expression});\n" for expression in expressions)
    source = f"{HEADER}__global__ void k({PARAMETERS}) {{ {LOCALS}\n{body}}}"
    program = program_of(folder, source, **settings)
    return program.kernels[0], dict(zip(expressions, questions(program.kernels[0]), strict=True))


def questions(function):
    calls = find(function.body, "call_expression")
    return [arguments(call)[0] for call in calls if callee_name(call) == "ask"]


def spelled(type_):
    return type_ and type_.spelling


def test_types_are_certain_or_unknown(tmp_path):
    kernel, nodes = asked(tmp_path, TYPES)
    assert {e: spelled(type_of(kernel, node)) for e, node in nodes.items()} == TYPES


def test_class_templates_have_types(tmp_path):
    kernel, nodes = asked(tmp_path, ["box.item", "box.get() * 2"])
    assert [spelled(type_of(kernel, node)) for node in nodes.values()] == ["double"] * 2


def test_possible_types_cover_every_branch(tmp_path):
    kernel, nodes = asked(tmp_path, ["r + f"])
    assert set(map(spelled, possible_types(kernel, nodes["r + f"]))) == {"float", "double"}


def test_possible_types_cover_instantiations_and_follow_edits(tmp_path):
    template = """#include <cuda_runtime.h>
        template <class T> __device__ void ask(T);
        template <class T> __device__ void inner(T *p) { ask(p[0] * 2); }
        template <class T> __global__ void k(T *p) { inner(p); }
        template <class T> void run() { T *p; cudaMalloc(&p, 4); k<<<1, 1>>>(p); }
        int main() { run<float>(); run<%s>(); }"""
    for second in ("double", "long", "int"):
        (inner,) = program_of(tmp_path, template % second).functions_named("inner")
        (node,) = questions(inner)
        assert type_of(inner, node) is None
        assert set(map(spelled, possible_types(inner, node))) == {"float", second}


def test_constants_hold_in_every_build(tmp_path):
    kernel, nodes = asked(tmp_path, VALUES)
    assert {e: constant_value(kernel, node) for e, node in nodes.items()} == VALUES


def test_an_argument_does_not_rest_on_those_before_it(tmp_path):
    kernel, nodes = asked(tmp_path, ["powf(BLOCK * f, 2)"])
    assert constant_value(kernel, arguments(*nodes.values())[1]) == 2


def test_current_values_follow_the_flags(tmp_path):
    kernel, nodes = asked(tmp_path, ["BLOCK", "WIDTH", "u"], flags=("-DBLOCK=64", "-DSINGLE"))
    assert [current_value(kernel, node) for node in nodes.values()] == [64, 4, None]


def test_constant_expressions_need_no_known_value(tmp_path):
    cases = {"BLOCK * WIDTH": True, "sizeof(real)": True, "n": True, "half_turn": False, "u": False}
    kernel, nodes = asked(tmp_path, cases)
    assert {e: is_constant_expression(kernel, node) for e, node in nodes.items()} == cases


BOXED = """#include <hip/hip_runtime.h>
    // Größe
    template <class T> __device__ void ask(T);
    template <class T> struct Box { T item; };
    __global__ void k(Box<%s> box) { ask(box.item); }"""


def boxed_type(folder, name):
    source = (BOXED % name).replace("\n", "\r\n").encode("latin-1")
    (kernel,) = program_of(folder, source, name="mon noyau é.hip").kernels
    return spelled(type_of(kernel, questions(kernel)[0]))


def test_libclang_reads_odd_files_from_several_threads(tmp_path):
    names = ["float", "short", "long", "double"]
    with ThreadPoolExecutor(len(names)) as pool:
        assert list(pool.map(boxed_type, (tmp_path / name for name in names), names)) == names


def test_libclang_reads_unsaved_buffers(tmp_path):
    path = tmp_path / "kernel.hip"
    path.write_bytes((BOXED % "int").encode())
    project = Project(tmp_path, Settings(), {path: (BOXED % "float").encode()})
    (kernel,) = dialects.program_of(project, project.unit(path)).kernels
    assert spelled(type_of(kernel, questions(kernel)[0])) == "float"


def test_libclang_does_not_take_a_missing_type_for_int(tmp_path):
    source = """#include <absent.h>
        typedef absent_t real;
        struct Cell { real mass; };
        template <class T> __device__ void ask(T);
        __global__ void k(real r, real *p, Cell c) { auto a = r; ask(r * 2); ask(p[0] + 1);
            ask(c.mass); ask(a); ask(absent(1)); ask((real)1); }"""
    (kernel,) = program_of(tmp_path, source).kernels
    assert [type_of(kernel, node) for node in questions(kernel)] == [None] * 6


def test_answers_that_leave_a_type_undeclared_are_no_build(tmp_path):
    source = """#if PRECISION == 1
        typedef float real;
        #endif
        #if PRECISION == 2
        typedef double real;
        #endif
        #ifdef RATES
        typedef real (*Rate)(real);
        #endif
        template <class T> __device__ void ask(T);
        __global__ void k(real r) { ask(r); }"""
    (kernel,) = program_of(tmp_path, source, flags=("-DPRECISION=2",)).kernels
    found = possible_types(kernel, questions(kernel)[0])
    assert {each.spelling for each in found} == {"float", "double"}
