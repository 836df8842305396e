"""What is measured but never offered, and what is told of a kernel that gets no patch."""

from support.command import HIP, lay_out, regfix

PRINTING = """\
#include <cstdio>
__global__ void __launch_bounds__(256) mix(float *cells, int steps) {
  float now[%d];
  for (int i = 0; i < sizeof now / 4; ++i) now[i] = cells[threadIdx.x + 256 * i];
#pragma unroll 1
  while (steps--) {
    if (now[0] < 0) printf("%%d %%f", steps, now[1]);
    for (int i = 1; i < sizeof now / 4; ++i) now[i] *= now[i - 1];
  }
  for (int i = 0; i < sizeof now / 4; ++i) cells[threadIdx.x + 256 * i] = now[i];
}
"""
DOUBLES = """\
__global__ void __launch_bounds__(256) damp(float *x) {
  float v[20], sum = 0;
  for (int k = 0; k < 20; k++) v[k] = x[threadIdx.x + 256 * k];
#pragma unroll 1
  while (sum < x[0])
    for (int k = 0; k < 20; k++) {
      v[k] = exp(-0.3 * v[k]) / (1.0 + 0.1 * v[19 - k]);
      sum += v[k];
    }
  x[threadIdx.x] = sum;
}
"""
TILED = """\
#define ROWS 16
constexpr int FIELDS = 6;
__global__ void __launch_bounds__(1024) sweep(const double *in, double *out, int n) {
  double sums[ROWS][FIELDS] = {};
  const int row = (blockIdx.x * 1024 + threadIdx.x) * ROWS;
  for (int k = 0; k < n; k++)
    for (int i = 0; i < ROWS; i++)
      for (int f = 0; f < FIELDS; f++) sums[i][f] += in[k * n + row + i] * in[f * n + k + row];
  for (int i = 0; i < ROWS; i++)
    for (int f = 0; f < FIELDS; f++) out[f * n + row + i] = sums[i][f];
}
void step(double *in, double *out, int n) {
  const int per_block = 1024 * ROWS;
  sweep<<<n / per_block, 1024>>>(in, out, n);
}
"""
STAGES = """\
__global__ void __launch_bounds__(256) stages(const double *__restrict__ in, double *out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  double kept[20];
  for (int k = 0; k < 20; k++) kept[k] = in[i + k * n];
  double first = 0;
  for (int k = 0; k < 20; k++) first = first * kept[k] + kept[19 - k];
  const double angle = tan(first) + erfc(first) + pow(first, in[i]) + atan2(first, in[0]);
  for (int k = 0; k < 20; k++) out[i + k * n] = angle * kept[k];
}
"""
FLAGGED = """\
__global__ void __launch_bounds__(256) push(double *x, bool with_drag) {
  double v = x[threadIdx.x];
  for (int k = 0; k < x[0]; k++)
    v += with_drag ? pow(v, x[1]) * erfc(v) + tan(v) * atan2(v, x[2]) + log1p(v) : 1;
  x[threadIdx.x] = v;
}
"""


def suggest(folder, name, source, *options):
    lay_out(folder, {name: source})
    arch = "gfx90a" if name.endswith(".hip") else "sm_90"
    return regfix(folder, "suggest", name, "--arch", arch, *options)


def kernel_of(*given):
    (kernel,) = suggest(*given, "--output-format", "json").json["kernels"]
    return kernel


def test_a_printf_is_named_with_what_it_costs_beside_what_was_tried(tmp_path):
    options = ("--select", "cold-call,unroll", "--effort", "quick")
    kernel = kernel_of(tmp_path, "k.cu", PRINTING % 40, *options)
    (advice,) = kernel["advice"]
    assert advice["line"] == 7 and "leaving out `printf` gives" in advice["message"]
    assert ", 0 B of scratch" in advice["message"] and not kernel["changes"]
    search = kernel["search"]
    assert search["rules"] == ["unroll"] and search["peak"]["held"][0] == {
        "name": "now",
        "registers": 40,
    }
    said = " ".join(suggest(tmp_path, "k.cu", PRINTING % 40, *options).out.split())
    assert (
        f"tried: {search['variants']} variants, with unroll" in said
        and "registers: `now` 40" in said
    )


def test_a_printf_that_changes_nothing_is_not_named(tmp_path):
    source = """#include <cstdio>
__global__ void count(int *cells, int n) {
  int bins[300] = {};
  for (int i = 0; i < n; i++) bins[cells[i]]++;
  if (n < 0) printf("%d", n);
  cells[threadIdx.x] = bins[n];
}
"""
    kernel = kernel_of(tmp_path, "k.cu", source, "--select", "cold-call")
    assert kernel["before"][0]["scratch_bytes"] > 1000 and not kernel["advice"]


def test_single_precision_is_measured_though_its_rule_is_not_named(tmp_path):
    kernel = kernel_of(tmp_path, "k.cu", DOUBLES)
    assert [each["rule"] for each in kernel["advice"]] == ["float-precision"]
    assert "making them floats" in kernel["advice"][0]["message"] and not kernel["changes"]
    assert not kernel_of(tmp_path, "k.cu", DOUBLES, "--ignore", "float-precision")["advice"]


def test_only_a_constant_that_divides_the_work_is_halved(tmp_path):
    (advice,) = kernel_of(tmp_path, "k.hip", HIP + TILED, "--select", "tile-size")["advice"]
    assert "`ROWS` sets how much each thread holds; halving it to 8 gives" in advice["message"]


def test_both_parts_of_a_cut_are_compiled(tmp_path):
    (advice,) = kernel_of(tmp_path, "k.hip", HIP + STAGES, "--select", "kernel-split")["advice"]
    assert "cut here into two kernels, which hand `kept`" in advice["message"]


def test_each_side_of_a_flag_has_its_figures(tmp_path):
    (advice,) = kernel_of(tmp_path, "k.hip", HIP + FLAGGED, "--select", "specialize")["advice"]
    assert "Fixed at false, it gives" in advice["message"]
    source = HIP + FLAGGED + "int main(int n, char **) { push<<<n, 256>>>(nullptr, n > 1); }\n"
    (offer,) = kernel_of(tmp_path, "k.hip", source, "--select", "specialize")["offers"]
    heavy, light = (side["registers"] for side in offer["sides"])
    assert light == offer["after"][0]["registers"] < heavy / 2
    said = suggest(tmp_path, "k.hip", source, "--select", "specialize", "--accept-trades").out
    assert "push<true>\n" in said and "as `push<false>`," in said
    assert regfix(tmp_path, "apply").status == 0


def test_each_instantiation_of_a_template_has_its_own_sides(tmp_path):
    launches = "push<1><<<n, 256>>>(nullptr, n > 1); push<12><<<n, 256>>>(nullptr, n > 2);"
    source = HIP + FLAGGED.replace("__global__", "template <int N> __global__")
    source += f"int main(int n, char **) {{ {launches} }}\n"
    (offer,) = kernel_of(tmp_path, "k.hip", source, "--select", "specialize")["offers"]
    names = {side["name"].partition("(")[0] for side in offer["sides"]}
    assert names == {f"void push<{flag}, {n}>" for flag in ("true", "false") for n in (1, 12)}
    assert len(offer["sides"]) == len(names)
