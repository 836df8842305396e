"""Whole programs of random kernels, each with its helpers and its launches."""

import random
import re
from dataclasses import dataclass

from support.random_kernels.body import WRITABLE, Body
from support.random_kernels.patterns import PATTERNS
from support.random_kernels.statements import write_statements

PRELUDE = """\
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <utility>

#define ROW 8
#define CELLS (128 * ROW)
#define TWO 2
#define HALF(x) ((x) / 2)
#define BUMP(x) ((x) += 1)
#define PUT(k, x) out[base + (k)] = (x)
#define TALLY(x) do { total += (x); } while (0)
#define TOTAL_SO_FAR total
#define LEAVE_IF(c) if (c) return
#define SYNC() __syncthreads()

typedef double real;
struct Params { double scale; double weights[15]; };

void fill(float *values, int seed);
void fill(double *values, int seed);
void fill(int *values, int seed);
void report(const void *values, int element_size);
"""

# In these, R is the real type and @ the kernel's suffix.
_HELPERS = {
    "peek": "R peek@(const R *from, int at) { return from[at]; }",
    "blend": "R blend@(R x, R y) {\n  R gap = pow(x, 2);\n  R mean = (x + y) / 2;\n"
    "  x = mean - y;\n  return x + gap / (1 + gap);\n}",
    "damp": "void damp@(R &x, R by) { x = x / 2 + by; }",
    "poke": "void poke@(R *at, R by) { *at += by; }",
    "advance": "R advance@(int &state) { return ++state & 7; }",
    "wait": "void wait@() { __syncthreads(); }",
    "weigh": "R weigh@(Params q, int k) { return q.weights[k] * q.scale; }",
    "lookup": "R lookup@(const Params &q, int k) { return q.weights[k]; }",
    "spoil": "R spoil@(Params q, int k) { q.weights[k] += 1; return q.weights[2]; }",
    "race": "R race@(Params q, int k, double &s) { s += 1; return q.weights[k] + q.scale; }",
    "refine": "R refine@(R x) {\n  R y = fabs(x) + 1;\n  for (int k = 0; k < 3; ++k) {\n"
    "    R step = exp(-y) + log(y + 1);\n    y = sqrt(y * y + step) + atan2(x, y) * atan2(x, y);\n"
    "  }\n  return tanh(y) + erf(x) + cbrt(y);\n}",
}
# Some rules speak only of a kernel that spills, so one kernel in this many is said to.
_SPILLING = 7
_BUFFERS = ("a", "b", "out", "aux")
_PARAMETERS = "const R *a, const R *b, R *out, R *aux, int *counts, Params p, int n"


@dataclass(frozen=True)
class Case:
    seed: int
    # The helpers and the kernel.
    device: str
    # `run_SEED`, which launches the kernel and reports every buffer.
    host: str
    parameters: str
    # Parameters on which `restrict` would be wrong, which a run at -O0 cannot show.
    overlapping: frozenset[str]
    # Whether the rules are told that it spills.
    spills: bool

    @property
    def kernel(self):
        return f"kernel_{self.seed}"


def make_case(seed, hip):
    rng = random.Random(seed)
    real, suffix = rng.choice(["float", "double", "double", "real"]), f"_{seed}"
    template = rng.random() < 0.1
    body = Body(rng, "T" if template else real, suffix, hip)
    flat = body.chance(0.8)
    _write_body(body, flat, PATTERNS[seed % len(PATTERNS)])
    helpers = [f"__device__ {text}\n" for name, text in _HELPERS.items() if name in body.helpers]
    device = (
        _spell("".join(helpers), real, suffix)
        + f"constexpr int BLOCK{suffix} = {body.pick(4, 8, 32)};\n"
        + "template <typename T>\n" * template
        + _spell(f"__global__ void kernel@({_PARAMETERS}) {{\n", body.real, suffix)
        + "\n".join(body.lines)
        + "\n}\n"
    )
    host, aliased = _host(body, flat)
    host = re.sub(r"\bcuda(?=[A-Z])", "hip", host) if hip else host
    overlapping = frozenset(aliased | body.exchanged)
    parameters = _spell(_PARAMETERS, real, suffix)
    if body.spills and "b" not in overlapping:
        device = device.replace(" *b,", " *__restrict__ b,")
    spills = body.spills or seed % _SPILLING == 0
    return Case(seed, device, _spell(host, real, suffix), parameters, overlapping, spills)


def make_program(cases, hip):
    """The text that the rules see, and where in it each case's device code starts."""
    text = f"#include <{'hip/hip_runtime.h' if hip else 'cuda_runtime.h'}>\n{PRELUDE}"
    starts = []
    for case in cases:
        starts.append(len(text) + 1)
        text += f"\n{case.device}\n{case.host}"
    calls = "".join(f"  run_{case.seed}();\n" for case in cases)
    return f"{text}\nint main() {{\n{calls}}}\n", starts


def _spell(text, real, suffix):
    return re.sub(r"\bR\b", real, text).replace("@", suffix)


def _write_body(body, flat, feature):
    body.emit(f"const int t = threadIdx.x{'' if flat else ' + blockDim.x * threadIdx.y'};")
    body.emit("const int base = (blockIdx.x * 64 + t) * ROW;")
    body.emit(f"{body.real} total = 0;")
    body.define(body.element(("a",)))
    write_statements(body, 1, 2)
    feature(body)
    write_statements(body, 1, 3)
    body.use_up()
    body.emit("out[base + 3] += total + b[base];")
    body.emit("aux[base + 3] += 1;")


def _host(body, flat):
    """The host code, and the parameters that overlap a written one in some launch."""
    arguments = {name: f"d_{name}" for name in _BUFFERS}
    setup, aliased = [], set()
    if body.chance(0.4):
        written = body.pick(*WRITABLE)
        other = body.pick(*(name for name in _BUFFERS if name != written))
        aliased = {written, other}
        same = f"d_{written}"
        arguments[other] = body.pick(same, same, f"{same} + 1", f"&{same}[2]", "view")
        if arguments[other] == "view":
            view = body.pick(same, f"p.scale > 0 ? {same} : d_{other}")
            setup = body.pick([f"R *view = {view};"], [f"R *view = d_{other};", f"view = {view};"])
    block = "BLOCK@" if flat else "dim3(BLOCK@ / 2, 2)"
    wrapper = ""
    launch = _launch(body, block, arguments.values())
    if body.chance(0.15):
        inner = _launch(body, block, _BUFFERS).replace("d_counts", "counts").replace("3)", "n)")
        wrapper = f"static void start@({_PARAMETERS}) {{\n  {inner}\n}}\n"
        launch = f"start@({', '.join(arguments.values())}, d_counts, p, 3);"
    launches = [launch]
    if body.chance(0.2):
        distinct = [f"d_{name}" for name in _BUFFERS]
        launches.insert(body.pick(0, 1), _launch(body, body.pick("2", "64"), distinct))
    elif body.chance(0.15) and not aliased:
        launches = [f"for (int step = 0; step < 2; ++step) {{ {launch} std::swap(d_a, d_out); }}"]
    lines = [*_allocations(), *setup, *launches, *_reports()]
    return wrapper + "static void run@() {\n  " + "\n  ".join(lines) + "\n}\n", aliased


def _launch(body, block, buffers):
    arguments = f"{', '.join(buffers)}, d_counts, p, 3"
    if body.hip and body.chance(0.5):
        return f"hipLaunchKernelGGL(kernel@, 2, {block}, 0, 0, {arguments});"
    return f"kernel@<<<2, {block}>>>({arguments});"


def _allocations():
    yield "Params p = {0.75, {1, 0.5, 2, 0.25, 3, 1.5, 4, 0.125}};"
    yield "R values[CELLS], *d_a, *d_b, *d_out, *d_aux;"
    yield "int counts[CELLS], *d_counts;"
    for seed, (name, host) in enumerate(_buffers()):
        yield f"cudaMalloc(&d_{name}, sizeof {host}); fill({host}, {seed});"
        yield f"cudaMemcpy(d_{name}, {host}, sizeof {host}, cudaMemcpyHostToDevice);"


def _reports():
    for name, host in _buffers()[2:]:
        yield f"cudaMemcpy({host}, d_{name}, sizeof {host}, cudaMemcpyDeviceToHost);"
        yield f"report({host}, {'0' if name == 'counts' else 'sizeof(R)'});"


def _buffers():
    return [*((name, "values") for name in _BUFFERS), ("counts", "counts")]
