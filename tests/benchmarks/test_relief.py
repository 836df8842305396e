"""benchmarks/relief.py on a folder of two small programs."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "relief.py"
KERNEL = """\
#include <hip/hip_runtime.h>
__global__ void lookup(const int *index, float *out) {
  float table[SIZE];
  for (int i = 0; i < SIZE; ++i) table[i] = %s;
  out[threadIdx.x] = table[index[threadIdx.x]];
}
"""


def test_it_counts_what_is_relieved_and_lists_the_rest(tmp_path):
    for name in "constant", "varying":
        (tmp_path / name).mkdir()
    (tmp_path / "constant" / "main.cu").write_text("#define SIZE 100\n" + KERNEL % "i * 0.5f")
    (tmp_path / "constant" / "regfix.toml").write_text('select = ["constant-table"]\n')
    (tmp_path / "varying" / "main.cu").write_text(KERNEL % "out[i * 64] + index[i]")
    (tmp_path / "varying" / "Makefile").write_text("app:\n\thipcc -DSIZE=70 main.cu -o app\n")
    command = [sys.executable, SCRIPT, tmp_path, "--arch=gfx90a", "--effort=quick"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "confirmed by constant-table" in output
    assert "Not relieved: 1\n  varying: lookup on gfx90a" in output
    assert ["gfx90a", "2", "1", "0", "50%"] in [line.split() for line in output.splitlines()]
