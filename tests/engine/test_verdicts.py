"""What "confirmed" and "trade" come to on real machine code, from the command line."""

import pytest
from support.command import CUBE, HIP, lay_out, regfix

JSON = ("--output-format", "json")
# It spills in its loop. Rolling the inner loops ends that, and sends all of `sums` to scratch.
TILED = """\
constexpr int ROWS = 8, COLUMNS = 8;
__global__ void __launch_bounds__(1024)
product(const double *__restrict__ a, const double *__restrict__ b, double *__restrict__ c, int n) {
  const int row = (blockIdx.y * 32 + threadIdx.y) * ROWS;
  const int column = (blockIdx.x * 32 + threadIdx.x) * COLUMNS;
  double sums[ROWS][COLUMNS] = {};
  for (int k = 0; k < n; k++) {
#pragma unroll
    for (int i = 0; i < ROWS; i++)
#pragma unroll
      for (int j = 0; j < COLUMNS; j++) sums[i][j] += a[k * n + row + i] * b[k * n + column + j];
  }
#pragma unroll
  for (int i = 0; i < ROWS; i++)
#pragma unroll
    for (int j = 0; j < COLUMNS; j++) c[(row + i) * n + column + j] = sums[i][j];
}
"""
SOURCES = {"gfx90a": ("k.hip", HIP), "sm_90": ("k.cu", "")}


def mixing(count):
    """It keeps `count` floats in registers, and is launched with blocks of 128."""
    return f"""__global__ void mix(float *cells, int steps) {{
  float now[{count}];
#pragma unroll
  for (int i = 0; i < {count}; ++i) now[i] = cells[threadIdx.x + 128 * i];
#pragma unroll 1
  while (steps--)
#pragma unroll
    for (int i = 0; i < {count}; ++i) now[i] = now[(i + 1) % {count}] * now[(i + 5) % {count}];
#pragma unroll
  for (int i = 0; i < {count}; ++i) cells[threadIdx.x + 128 * i] = now[i];
}}
int main(int n, char **) {{ mix<<<100000, 128>>>(nullptr, n); }}
"""


def kernel_of(folder, arch, source, command, *options):
    name, header = SOURCES[arch]
    lay_out(folder, {name: header + source})
    (kernel,) = regfix(folder, command, name, "--arch", arch, *JSON, *options).json["kernels"]
    assert not kernel["skipped"]
    return kernel


@pytest.mark.parametrize("arch", SOURCES)
def test_no_spill_is_ended_with_a_longer_loop_or_more_scratch_accesses(tmp_path, arch):
    kernel = kernel_of(tmp_path, arch, TILED, "suggest", "--select", "unroll,rematerialize")
    (before,) = kernel["before"]
    assert before["spill_bytes"] and before["work"]["scratch_in_loop"]
    for after in kernel["after"]:
        assert after["work"]["instructions"] <= 1.02 * before["work"]["instructions"]
    for after in (each for offer in (kernel, *kernel["offers"]) for each in offer["after"]):
        assert after["work"]["scratch_accesses"] <= before["work"]["scratch_accesses"]


def test_the_users_own_rolled_loops_are_rejected_with_the_reason(tmp_path):
    lay_out(tmp_path, {"k.hip": HIP + TILED})
    lines = (HIP + TILED).splitlines()
    hunks = (
        f"@@ -{at} +{at} @@\n-{line}\n+{line} 1\n"
        for at, line in enumerate(lines, 1)
        if "unroll" in line
    )
    diff = f"--- a/k.hip\n+++ b/k.hip\n{''.join(hunks)}".encode()
    done = regfix(tmp_path, "apply", "--patch", "-", "--arch", "gfx90a", *JSON, stdin=diff)
    (kernel,) = done.json["kernels"]
    assert (kernel["after"][0]["spill_bytes"], kernel["verdict"]) == (0, "rejected")
    assert kernel["reason"] == "it spills less, but accesses scratch more often"


def test_on_nvidia_more_warps_alone_are_a_trade_that_points_to_tune(tmp_path):
    kernel = kernel_of(tmp_path, "sm_90", mixing(56), "suggest", "--select", "occupancy-target")
    (offer,) = kernel["offers"]
    assert offer["after"][0]["waves"] > kernel["before"][0]["waves"] and not kernel["changes"]
    assert offer["verdict"] == "trade" and "`regfix tune`" in offer["reason"]


def test_a_kernel_under_no_pressure_is_searched_only_if_it_is_named(tmp_path, commands):
    kernel = kernel_of(tmp_path, "sm_90", mixing(28), "suggest", "--accept-trades")
    assert kernel["before"][0]["limiter"] == "registers"
    assert not (kernel["changes"] or kernel["offers"])
    assert sum("k.cu" in " ".join(command) for command in commands) == 1
    named = ("--kernel", "*", "--select", "occupancy-target", "--effort", "quick")
    kernel_of(tmp_path, "sm_90", mixing(28), "suggest", *named)
    assert sum("k.cu" in " ".join(command) for command in commands) > 1


@pytest.mark.parametrize(("arch", "is_timed"), [("sm_90", True), ("gfx90a", False)])
def test_a_verdict_has_its_sentence_in_every_format(tmp_path, arch, is_timed):
    name, header = SOURCES[arch]
    lay_out(tmp_path, {name: header + CUBE})
    for form in ("full", "concise", "json", "html"):
        done = regfix(tmp_path, "suggest", name, "--arch", arch, "--output-format", form)
        said = " ".join(done.out.split())
        assert "confirmed" in said and "% less work" in said, form
        assert ("figures, not times" in said) != is_timed, form
