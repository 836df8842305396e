"""Runs `regfix tune` on real compiles, with `stand_in` for the program and its GPU."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

from support import stand_in
from support.builds import nvcc
from support.command import lay_out, regfix

from regfix.gpu.architectures import parse_target

# The compiler gives it 32 registers, and over 64 if it is allowed to.
GATHER = """\
__global__ void gather(float *out, const float *in, int n) {
  const int t = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
#pragma unroll
  for (int k = 0; k < 96; k++) sum = sum * 0.5f + in[t + k * n];
  out[t] = sum;
}
"""
SYMBOL = "_Z6gatherPfPKfi"
MAIN = """\
int main() {
  float *out, *in;
  cudaMalloc(&out, 1 << 20);
  cudaMalloc(&in, 96 << 20);
  gather<<<1000, 256>>>(out, in, 256000);
}
"""
# With no `main`, nothing is proven of its launches.
LIBRARY = "void step(float *a, float *b, int t) { gather<<<1000, t>>>(a, b, 256000); }\n"
MORE_IS_FASTER = "0.5 if registers > 32 else 1"


def build(folder, files, *flags):
    """Writes the sources, and returns the cubins that a build of them would hold."""
    lay_out(folder, files)
    sources = [name for name in files if name.endswith(".cu")]
    for name in sources:
        command = [*nvcc(), "-arch=sm_90", "-cubin", *flags, name, "-o", f"{name}.cubin"]
        subprocess.run(command, cwd=folder, check=True)
    return [f"{name}.cubin" for name in sources]


def program(folder, cubins, launches=({"symbol": SYMBOL},), **scenario):
    """The shell command that stands for the user's."""
    lay_out(folder, {"scenario": json.dumps({"cubins": cubins, "launches": launches, **scenario})})
    return shlex.join([sys.executable, "-S", stand_in.__file__, "scenario"])


def tune(folder, command, *options, paths=(".",), card="sm_90", form="json"):
    with patch("regfix.tuning.card.local_gpu", lambda _: card and parse_target(card)):
        words = ("--run", command, "--output-format", form, "--effort", "quick", *options)
        done = regfix(folder, "tune", *paths, "--compiler", nvcc()[0], *words)
    assert not Path(folder, "spoilt").exists(), "the program went on from changed memory"
    return done


def tune_gather(folder, *options, host=MAIN, form="json", rules="occupancy-target", **scenario):
    """The other rules' variants take most of the time, and few tests look at them."""
    cubins = build(folder, {"gather.cu": GATHER + host})
    options = options if "--select" in options else ("--select", rules, *options)
    return tune(folder, program(folder, cubins, **scenario), *options, form=form)


def runs_in(folder):
    """The process of each run of the program."""
    return list(map(int, Path(folder, "runs").read_text().split()))
