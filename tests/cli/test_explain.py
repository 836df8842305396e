"""`regfix explain`, with the real compilers."""

import re

import pytest
from support.command import CUBE, HIP, lay_out, regfix

from regfix.errors import MissingCompilerError
from regfix.toolchains.toolbox import Toolbox

# Thirty-two doubles must be held across the barrier, since the stores may overwrite the input.
HOLD = """\
template <int N> __global__ void hold(double* out, const double* in) {
    int lane = threadIdx.x;
    double kept[N];
#pragma unroll
    for (int i = 0; i < N; ++i) kept[i] = in[lane + 64 * i];
    double late = in[lane + 4096];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < N; ++i) out[lane + 64 * i] = kept[N - 1 - i] + late;
    __syncthreads();
    out[lane] = 0.0;  // größe \x1b[31m [bold]
}
template __global__ void hold<2>(double*, const double*);
template __global__ void hold<32>(double*, const double*);
"""


def counts(out):
    rows = re.findall(r"^ +(\d+) +(\d+) [█▏▎▍▌▋▊▉ ]{16}( peak> | {7})", out, re.MULTILINE)
    [peak] = [int(line) for line, _, mark in rows if mark.strip()]
    return {int(line): int(live) for line, live, _ in rows}, peak


@pytest.mark.parametrize(
    ("name", "start", "arch", "unit"),
    [("k.hip", HIP, "gfx90a", "VGPRs"), ("k.cu", "\n", "sm_90", "registers")],
)
def test_counts_come_from_the_compiled_code(tmp_path, name, start, arch, unit):
    source = (start + HOLD + CUBE).replace("\n", "\r\n").encode("latin-1")
    done = regfix(lay_out(tmp_path, {name: source}), "explain", name, "--arch", arch)
    assert done.status == 0
    assert "hold<32>" in done.out
    assert f"Live {unit} on {arch}, in the code from" in done.out
    assert "another kernel: cube" in done.err
    live, peak = counts(done.out)
    allocated = int(re.search(rf"(\d+) {unit},", done.out)[1])
    assert 64 <= live[peak] == max(live.values()) <= allocated
    assert 6 <= peak <= 10
    assert live[12] < 16
    values = re.findall(r"^  (\w+) +\d+ registers? +lines", done.out, re.MULTILINE)
    assert values[:2] == ["lane", "kept"]
    assert "größe \N{REPLACEMENT CHARACTER}[31m [bold]\n" in done.out


def test_with_no_compiler_the_counts_are_called_an_estimate(tmp_path, monkeypatch):
    def missing(*_):
        raise MissingCompilerError("no compiler builds HIP")

    monkeypatch.setattr(Toolbox, "compiler", missing)
    lay_out(tmp_path, {"k.hip": HIP + CUBE + HOLD})
    done = regfix(tmp_path, "explain", "k.hip", "--kernel", "cube")
    assert done.status == 0
    assert "An estimate of the live registers" in done.out
    assert "no compiler builds HIP" in done.err
    assert counts(done.out) == ({3: 2, 4: 0}, 3)

    unknown = regfix(tmp_path, "explain", "k.hip", "--kernel", "cub")
    assert (unknown.status, unknown.out) == (2, "")
    assert "no kernel matches cub" in unknown.err


def test_a_file_with_no_kernel_is_an_error(tmp_path):
    done = regfix(lay_out(tmp_path, {"a.cpp": "int main() {}\n"}), "explain", "a.cpp")
    assert done.status == 2
    assert "no kernel" in done.err
