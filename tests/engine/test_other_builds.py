"""A patch also builds, in silence, in the ways that regfix did not try."""

import re
import shutil
from pathlib import Path

import pytest
from support.builds import (
    assert_builds_in_silence,
    assert_every_compiler_takes,
    nvcc,
)
from support.command import database, lay_out, regfix
from support.pressure import SM90, measured, run_pressured
from support.rules import run_rule

EXAMPLES = Path(__file__).parents[2] / "examples"
CAPS = ("--select", "occupancy-target", "--accept-trades")


def mixing(head, count, start=""):
    """A function that keeps `count` doubles in registers."""
    return f"""{head}(double *cells, int steps) {{
  double now[{count}], next[{count}];
  {start}
#pragma unroll
  for (int i = 0; i < {count}; ++i) now[i] = cells[threadIdx.x + 256 * i];
  while (steps--) {{
#pragma unroll
    for (int i = 0; i < {count}; ++i) next[i] = now[(i + 1) % {count}] * now[(i + 5) % {count}];
#pragma unroll
    for (int i = 0; i < {count}; ++i) now[i] -= next[i] * now[i];
  }}
#pragma unroll
  for (int i = 0; i < {count}; ++i) cells[threadIdx.x + 256 * i] = now[i];
}}
"""


def main(block):
    return f"int main(int n, char **) {{ k<<<100000, {block}>>>(nullptr, n); }}\n"


def capped(folder, source, block, **options):
    """The source with a cap of 32 registers."""
    source += main(block)
    found = run_rule("occupancy-target", folder, source, **measured(SM90, 40, 256), **options)
    text = found.rewritten(next(fix for fix in found.fixes if fix.cap == 32))
    lay_out(folder, {"kernel.cu": text})
    return text


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lbm.cu", "--arch sm_90 --accept-trades --unsafe-fixes"),
        ("lbm.cpp", "--arch gfx90a --accept-trades"),
    ],
)
def test_the_examples_patches_build_with_cuda_12_4_and_with_clang(tmp_path, name, options):
    source = Path(shutil.copy(EXAMPLES / name, tmp_path))
    assert regfix(tmp_path, "apply", name, "--effort", "quick", *options.split()).status == 0
    assert source.read_text() != (EXAMPLES / name).read_text()
    as_cuda = source.read_text().replace("hip/", "").replace("hip", "cuda")
    assert_every_compiler_takes(lay_out(tmp_path, {"patched.cu": as_cuda}), "patched.cu")


def test_attributes_and_pragmas_are_hidden_from_the_compilers_that_lack_them(tmp_path):
    source = """struct Table { float w[32]; };
__device__ __noinline__ float weigh(const Table &table, int i) { return table.w[i]; }
__global__ void apply(Table table, float *out) { *out = weigh(table, threadIdx.x); }
"""
    source += mixing("__global__ void k", 24) + main("n")
    rules = {"large-argument": {}, "occupancy-target": {}, "shared-spill": {"spill_bytes": 64}}
    for rule, figures in rules.items():
        found = run_pressured(rule, tmp_path, source, figures=figures)
        source = found.rewritten(*(each.fixes[0] for each in found.findings if each.fixes))
    assert all(word in source for word in ("GRID_CONSTANT Table", "__maxnreg__(", "smem_spilling"))
    assert_every_compiler_takes(lay_out(tmp_path, {"kernel.cu": source}), "kernel.cu")


def test_a_cap_for_one_card_is_in_range_or_absent_on_the_others(tmp_path):
    assert "(256, 8)" in capped(tmp_path, mixing("__global__ void k", 4), 256)
    cards = [f"-gencode=arch=compute_{n},code=sm_{n}" for n in (75, 89, 90)]
    assert_builds_in_silence(tmp_path, *nvcc(), *cards, "-c", "kernel.cu")


def test_the_command_of_a_build_for_two_cards_takes_the_cap(tmp_path):
    command = [*nvcc(), "-gencode=arch=compute_75,code=sm_75", "-Werror", "all-warnings"]
    command += ["-gencode=arch=compute_80,code=sm_80"]
    lay_out(tmp_path, {"k.cu": mixing("__global__ void k", 24) + main(128)})
    database(tmp_path, ("k.cu", " ".join(map(str, command))))
    assert regfix(tmp_path, "apply", "k.cu", "-p", ".", *CAPS).status == 0
    assert "__launch_bounds__(128, " in (tmp_path / "k.cu").read_text()
    assert_builds_in_silence(tmp_path, *command, "-c", "k.cu")


@pytest.mark.parametrize("block", ["256", "n"])
@pytest.mark.parametrize("flags", [(), ("-rdc=true",)])
def test_a_cap_leaves_the_debug_build_linking(tmp_path, block, flags):
    source = "__device__ double step(double *cells) {\n"
    source += "".join(f"  double a{i} = cells[{i}];\n" for i in range(30))
    source += f"  return {' * '.join(f'a{i}' for i in range(30))};\n}}\n"
    source += "__global__ void k(double *cells, int) { *cells = step(cells); }\n"
    text = capped(tmp_path, source, block, flags=flags)
    debug = (*nvcc(), "-arch=sm_90", "-G", "-rdc=true", "kernel.cu")
    assert_builds_in_silence(tmp_path, *debug)
    lay_out(tmp_path, {"kernel.cu": re.sub("#if.*", "#if 1", text)})
    with pytest.raises(AssertionError, match="max regcount"):
        assert_builds_in_silence(tmp_path, *debug)


def test_a_kernel_that_calls_into_another_file_gets_advice_and_no_cap(tmp_path):
    kernel = mixing("__global__ void k", 24, start="relax(cells, steps);") + main(256)
    files = {
        "main.cu": f"__device__ void relax(double *cells, int steps);\n{kernel}",
        "relax.cu": mixing("__device__ void relax", 30),
    }
    assert "add `-- -rdc=true`" in regfix(lay_out(tmp_path, files), "report", "main.cu").err
    done = regfix(tmp_path, "apply", ".", "--arch", "sm_90", *CAPS, "--", "-rdc=true")
    assert "a cap must suit the functions that it calls" in " ".join(done.out.split())
    assert (tmp_path / "main.cu").read_text() == files["main.cu"]


def test_block_size_makes_a_launchs_second_argument_no_block_size(tmp_path):
    source = "__block_size__((256, 1, 1)) __global__ void k(int *p, int) { *p = 1; }\n" + main(1)
    assert not run_rule("launch-bounds", tmp_path, source).findings
    found = run_pressured("occupancy-target", tmp_path, source)
    lay_out(tmp_path, {"capped.cu": found.rewritten(found.fixes[0])})
    assert_builds_in_silence(tmp_path, *nvcc(), "-arch=sm_90", "-c", "capped.cu")
    assert run_rule("launch-bounds", tmp_path, source.partition(")) ")[2]).fixes
