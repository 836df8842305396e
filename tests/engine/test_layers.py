"""Lambdas and functors that some template launches."""

import pytest
from support.command import HIP, lay_out, regfix

LAYER = """
#pragma once
namespace loops {
template <int Threads, class Body>
__global__ void __launch_bounds__(Threads) run(Body body, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) body(i);
}
template <int Threads = 1024, class Body> void each(int n, Body body) {
  run<Threads><<<(n + Threads - 1) / Threads, Threads>>>(body, n);
}
template <class Body> void named(const char *, int n, Body body) { each<64>(n, body); }
template <class Body> void fixed(int n, Body body) { run<1024><<<n, 1024>>>(body, n); }
template <int Threads> struct Bounds { static constexpr int threads = Threads; };
template <class B = Bounds<1024>> struct Range { int n; };
template <class B, class Body> void over(Range<B> r, Body body) { each<B::threads>(r.n, body); }
}
"""
BODIES = """\
#include <loops.h>
#define FORALL(i, n, ...) loops::each<64>(n, [=] __device__(int i) { __VA_ARGS__ })
struct Cube {
  double *x;
  __device__ void operator()(int i) const { x[i] = pow(x[i], 3.0); }
};
template <class Body> void twice(int n, Body body) {
  loops::each<64>(n, [=] __device__(int i) { body(2 * i); });
}
void step(double *x, int n) {
  loops::each<64>(n, Cube{x});
  loops::named("square", n, [=] __device__(int i) { x[i] = pow(x[i], 2.0); });
  auto kept = [=] __device__(int i) { x[i] = pow(x[i], 4.0); };
  loops::each<64>(n, kept);
  twice(n, [=] __device__(int i) { x[i] = pow(x[i] + 1, 2.0); });
  FORALL(i, n, { x[i] = pow(x[i] + 2, 2.0); });
  auto on_host = [=](int i) { return pow(x[i], 7.0); };
  x[0] = on_host(0);
}
"""
SPILLING = """\
#include <loops.h>
void solve(double *m, int n) {
  %s, [=] __device__(int c) {
    double a[80];
#pragma unroll
    for (int k = 0; k < 80; k++) a[k] = m[k * n + c];
    double sum = 0;
#pragma unroll
    for (int k = 0; k < 80; k++) sum += a[k];
#pragma unroll
    for (int k = 0; k < 80; k++) m[k * n + c] = a[k] / sum;
  });
}
"""


def suggest(folder, name, source, *options, flags=()):
    head = HIP if name.endswith(".hip") else ""
    lay_out(folder, {name: source, "library/loops.h": head + LAYER})
    arch = "gfx90a" if head else "sm_90"
    given = ("--arch", arch, *options, "--output-format", "json", "--", *flags)
    return regfix(folder, "suggest", name, *given).json


@pytest.mark.parametrize(
    ("name", "flags"), [("k.hip", ("-isystem",)), ("k.cu", ("--extended-lambda", "-I"))]
)
def test_each_body_is_a_kernel_at_its_own_line(tmp_path, name, flags):
    found = suggest(tmp_path, name, BODIES, "--select", "pow-integer", flags=(*flags, "library"))
    edited = [(k["line"], k["name"]) for k in found["kernels"] if k["verdict"] == "confirmed"]
    lambdas = [(line, "lambda in step") for line in (13, 15, 16)]
    assert edited == [(5, "Cube::operator()"), (12, "square"), *lambdas]
    assert all(len(kernel["changes"]) == 1 for kernel in found["kernels"] if kernel["changes"])
    assert regfix(tmp_path, "apply").status == 0
    assert [line for line in (tmp_path / name).read_text().split("\n") if "pow" in line] == [
        "  auto on_host = [=](int i) { return pow(x[i], 7.0); };"
    ]


def test_thrust_runs_a_kernel_too(tmp_path):
    source = """\
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
void cube(double *x, int n) {
  thrust::for_each(thrust::device, x, x + n, [] __device__(double &v) { v = pow(v, 3.0); });
}
"""
    lay_out(tmp_path, {"k.cu": source})
    found = regfix(tmp_path, "report", "k.cu", "--arch", "sm_90", "--output-format", "json").json
    assert [k["line"] for k in found["kernels"] if k["name"] == "lambda in cube"] == [4]


def test_a_macros_body_stays_fit_for_all_that_the_macro_does(tmp_path):
    source = """\
#include <cuda_runtime.h>
#include "loops.h"
void say(const char *);
#define BOTH(i, n, ...) \\
  if (n < 9) for (int i = 0; i < n; i++) __VA_ARGS__ \\
  else loops::each(n, [=] __device__(int i) __VA_ARGS__)
#define TOLD(i, n, ...) (say(#__VA_ARGS__), loops::each(n, [=] __device__(int i) __VA_ARGS__))
void step(double *x, double s, int n) {
  BOTH(i, n, { x[i] = sqrt(pow(x[i], 2.0) - pow(s, 2.0)); });
  TOLD(i, n, { x[i] = pow(x[i], 2.0); });
}
"""
    lay_out(tmp_path, {"k.cu": source, "loops.h": LAYER})
    regfix(tmp_path, "check", "k.cu", "--fix")
    patched = (tmp_path / "k.cu").read_text()
    assert "sqrt(fma(x[i], x[i], 0.0) - fma(s, s, 0.0))" in patched
    assert "TOLD(i, n, { x[i] = pow(x[i], 2.0); });" in patched


@pytest.mark.parametrize(
    ("launch", "bounded"),
    [
        ("loops::each(n", "loops::each<256>(n"),
        ("loops::over(loops::Range<>{n}", "loops::over(loops::Range<loops::Bounds<256>>{n}"),
    ],
)
def test_a_bound_that_the_launch_shows_is_offered(tmp_path, launch, bounded):
    options = ("--select", "launch-bounds", "--accept-trades")
    source, flags = SPILLING % launch, ("-isystem", "library")
    (kernel,) = suggest(tmp_path, "k.hip", source, *options, flags=flags)["kernels"]
    assert not kernel["changes"] and kernel["offers"][0]["options"] == ["--unsafe-fixes"]
    suggest(tmp_path, "k.hip", source, *options, "--unsafe-fixes", flags=flags)
    assert regfix(tmp_path, "apply").status == 0
    assert (tmp_path / "k.hip").read_text() == SPILLING % bounded


def test_a_bound_out_of_reach_is_advice_with_its_figures(tmp_path):
    options = ("--select", "launch-bounds", "--accept-trades", "--unsafe-fixes")
    source = SPILLING % "loops::fixed(n"
    (kernel,) = suggest(tmp_path, "k.hip", source, *options, flags=("-isystem", "library"))[
        "kernels"
    ]
    (advice,) = kernel["advice"]
    assert not kernel["changes"]
    assert "A bound of 256 gives" in advice["message"] and ", 0 B spilled" in advice["message"]


def test_an_edit_that_another_unit_reads_otherwise_does_not_take_the_rest_with_it(tmp_path):
    files = {
        "square.h": "inline __device__ double square(real x) { return pow(x, 2); }\n",
        "other.cu": 'using real = int;\n#include "square.h"\n'
        "__global__ void other(double *x) { x[0] = square(x[1]); }\n",
    }
    source = """\
using real = double;
#include "square.h"
__global__ void own(double *x) {
  for (int i = 0; i < 64; i++) x[i] = pow(x[i], 3.0);
  x[64] = square(x[65]);
}
"""
    lay_out(tmp_path, files)
    (kernel,) = suggest(tmp_path, "k.cu", source, "--select", "pow-integer")["kernels"]
    assert [(change["file"], change["line"]) for change in kernel["changes"]] == [("k.cu", 4)]


def test_an_operator_that_only_nvcc_instantiates_is_found_by_its_tag(tmp_path):
    source = """\
template <class Tag, class F> __global__ void run(F f) { f(Tag{}, threadIdx.x); }
template <class T> struct Steps {
  struct First {};
  struct Second {};
  T *x;
  __device__ void operator()(const First &, int i) const { x[i] = 1; }
  __device__ void operator()(const Second &, int i) const { x[i] = 2; }
  virtual void both() { run<First><<<1, 1>>>(*this), run<Second><<<1, 1>>>(*this); }
};
extern template struct Steps<float>;
void step() { Steps<float>().both(); }
"""
    lay_out(tmp_path, {"k.cu": source})
    found = regfix(tmp_path, "report", "k.cu", "--arch", "sm_90", "--output-format", "json").json
    assert [(k["line"], len(k["before"])) for k in found["kernels"] if k["before"]] == [
        (6, 1),
        (7, 1),
    ]
