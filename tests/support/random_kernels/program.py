"""Whole programs of random kernels, each with its helpers and its launches."""

import random
from dataclasses import dataclass

from support.random_kernels.body import Body, spell
from support.random_kernels.hidden_writes import write_trap
from support.random_kernels.host import PARAMETERS, write_host
from support.random_kernels.idioms import IDIOMS
from support.random_kernels.patterns import PATTERNS
from support.random_kernels.statements import write_statements

PRELUDE = """\
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <iterator>
#include <tuple>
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
#define EACH(k, count) for (int k = 0; k < (count); ++k)
#define UNLESS(c) if (!(c))
#ifdef __NVCC__
#define GRID_CONSTANT __grid_constant__
#else
#define GRID_CONSTANT
#endif
#ifdef __CUDA_ARCH__
#define WAVE_UNIFORM(x) (x)
#else
#define WAVE_UNIFORM(x) __builtin_amdgcn_readfirstlane(x)
#endif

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
    "turn": "R turn@(R *angle, R *other) {\n  R rise = 2 * sin(angle[0]);\n  other[0] += rise;\n"
    "  R run = cos(angle[0]);\n  return rise - run;\n}",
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
# This share of kernels has only idioms, so that no other obstacle hides a wrong proof.
_LEAN = 0.35


@dataclass(frozen=True)
class Case:
    seed: int
    # The helpers and the kernel.
    device: str
    # `run_SEED`, which launches the kernel and reports every buffer.
    host: str
    parameters: str
    # Parameters through which threads pass data, so that `restrict` on them is wrong.
    exchanged: frozenset[str]
    # Whether the rules are told that it spills.
    spills: bool

    @property
    def kernel(self):
        return f"kernel_{self.seed}"

    @property
    def is_timed(self):
        """Whether the rules are told that their fixes will be timed."""
        return self.seed // len(PATTERNS) % 2 == 1

    def title(self, hip):
        return f"seed {self.seed} as {'HIP' if hip else 'CUDA'}"


def make_case(seed, hip):
    rng = random.Random(seed)
    real, suffix = rng.choice(["float", "double", "double", "real"]), f"_{seed}"
    template = rng.random() < 0.1
    body = Body(rng, "T" if template else real, suffix, hip)
    flat = body.chance(0.8)
    _write_body(body, flat, seed)
    helpers = [f"__device__ {text}\n" for name, text in _HELPERS.items() if name in body.helpers]
    device = (
        spell("".join([*helpers, *body.declarations]), real, suffix)
        + f"constexpr int BLOCK{suffix} = {body.pick(4, 8, 32)};\n"
        + "template <typename T>\n" * template
        + spell(f"__global__ void kernel@({PARAMETERS}) {{\n", body.real, suffix)
        + "\n".join(body.lines)
        + "\n}\n"
    )
    host, may_overlap = write_host(body, flat)
    if body.spills and "b" not in may_overlap:
        device = device.replace(" *b,", " *__restrict__ b,")
    spills = body.spills or seed % _SPILLING == 0
    host, parameters = spell(host, real, suffix), spell(PARAMETERS, real, suffix)
    return Case(seed, device, host, parameters, frozenset(body.exchanged), spills)


def make_program(cases, hip):
    """The text that the rules see. A comment with its seed heads each case."""
    header = "hip/hip_runtime.h" if hip else "cuda_runtime.h"
    code = "".join(f"\n// {case.seed}\n{case.device}\n{case.host}" for case in cases)
    calls = "".join(f"  run_{case.seed}();\n" for case in cases)
    return f"#include <{header}>\n{PRELUDE}{code}\nint main() {{\n{calls}}}\n"


def _write_body(body, flat, seed):
    body.emit(f"const int t = threadIdx.x{'' if flat else ' + blockDim.x * threadIdx.y'};")
    body.emit("const int base = (blockIdx.x * 64 + t) * ROW;")
    body.emit(f"{body.real} total = 0;")
    body.define(body.element(("a",)))
    if body.chance(_LEAN):
        write_trap(body, body.pick(*IDIOMS))
        write_trap(body, body.pick(*IDIOMS))
    else:
        write_statements(body, 1, 2)
        PATTERNS[seed % len(PATTERNS)](body)
        if body.chance(0.3):
            write_trap(body, body.pick(*IDIOMS))
        write_statements(body, 1, 3)
    body.use_up()
    body.emit("out[base + 3] += total + b[base];")
    body.emit("aux[base + 3] += 1;")
