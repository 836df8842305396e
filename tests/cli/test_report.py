"""The budget gate, shards and logs, with a real compiler."""

import json
import re

from support.command import CUBE, HIP, commit_all, lay_out, regfix, snapshot

GFX90A = ("--arch", "gfx90a")
MIX = """\
__global__ void mix(double* out, const double* in) {
    double kept[COUNT];
#pragma unroll
    for (int i = 0; i < COUNT; ++i) kept[i] = in[threadIdx.x + 64 * i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < COUNT; ++i) out[threadIdx.x + 64 * i] = kept[i] * kept[COUNT - 1 - i];
}
"""
LIGHT, HEAVY = (MIX.replace("COUNT", count) for count in ("4", "96"))


def test_the_gate_passes_moved_code_and_fails_a_spill(tmp_path):
    lay_out(tmp_path, {"k.hip": HIP + LIGHT + CUBE})
    assert regfix(tmp_path, "report", ".", "--arch", "gfx942", "--write-baseline", "b").status == 0
    stored = (tmp_path / "b").read_bytes()
    commit_all(tmp_path)

    lay_out(tmp_path, {"k.hip": HIP + "\n// Moved.\n" + CUBE + LIGHT})
    moved = regfix(tmp_path, "report", ".", "--baseline", "b", "--write-baseline", "b")
    assert (moved.status, moved.out) == (0, "Within budget: 2 unchanged.\n")
    assert (tmp_path / "b").read_bytes() == stored

    lay_out(tmp_path, {"k.hip": HIP + CUBE + HEAVY})
    gate = ("report", ".", "--baseline", "b", "--output-format")
    for form, sign in [("full", "mix  new spills"), ("markdown", "| **new spills** |")]:
        failed = regfix(tmp_path, *gate, form)
        assert failed.status == 1
        assert sign in failed.out
    assert regfix(tmp_path, *gate, "json").json["baseline"]["passed"] is False


def test_a_header_of_macros_gates_the_kernels_that_are_compiled_with_it(tmp_path):
    lay_out(tmp_path, {"size.h": "#define COUNT 4\n", "k.hip": f'{HIP}#include "size.h"\n{MIX}'})
    assert regfix(tmp_path, "report", ".", *GFX90A, "--write-baseline", "b").status == 0
    lay_out(tmp_path, {"size.h": "#define COUNT 96\n"})
    failed = regfix(tmp_path, "report", "size.h", "--baseline", "b")
    assert (failed.status, "mix  new spills" in failed.out) == (1, True)


def test_a_gate_that_could_not_measure_does_not_pass(tmp_path):
    lay_out(tmp_path, {"k.hip": HIP + CUBE})
    regfix(tmp_path, "report", ".", *GFX90A, "--write-baseline", "b")
    stored = (tmp_path / "b").read_bytes()
    gate = ("report", ".", "--baseline", "b", "--write-baseline", "b", "--compiler", "no-such")
    for form in ("full", "markdown"):
        done = regfix(tmp_path, *gate, "--output-format", form)
        assert (done.status, (tmp_path / "b").read_bytes()) == (2, stored)
        assert "Within" not in done.out
        assert "passed" not in done.out


def test_shards_merge_into_the_unsharded_result(tmp_path):
    header = {"k.h": HIP + "static " + CUBE}
    users = {f"{n}.hip": f'#include "k.h"\nvoid {n}() {{ cube<<<1, 64>>>(0, 0); }}' for n in "ab"}
    lay_out(tmp_path, header | users | {"c.hip": HIP + CUBE})
    search = ("suggest", ".", *GFX90A, "--select", "pow-integer", "--output-format", "diff")
    whole = regfix(tmp_path, *search).stdout
    plan = (tmp_path / ".regfix/plan.json").read_bytes()
    regfix(tmp_path, "report", ".", *GFX90A, "--write-baseline", "whole.json")

    for i in (1, 2, 3):
        shard = ("--shard", f"{i}/3")
        assert regfix(tmp_path, *search, *shard).status == (i < 3)
        regfix(tmp_path, "report", ".", *GFX90A, *shard, "--write-baseline", f"{i}.json")
    assert "shard 3/3 is missing" in regfix(tmp_path, "merge", "1.json", "2.json", "-o", "m").err
    assert regfix(tmp_path, "merge", "3.json", "1.json", "2.json", "-o", "merged.json").status == 0
    files = snapshot(tmp_path)
    assert files["merged.json"] == files["whole.json"]
    assert [kernel["file"] for kernel in json.loads(files["whole.json"])["kernels"]] == [
        "c.hip",
        "k.h",
    ]

    assert regfix(tmp_path, "merge", *tmp_path.glob(".regfix/plan-*")).stdout == whole
    assert (tmp_path / ".regfix/plan.json").read_bytes() == plan


LOG = """\
[ 50%] Building CUDA object k.cu.o
ptxas info    : Compiling entry function '_Z4cubePdPKd' for 'sm_80'
ptxas info    : Function properties for _Z4cubePdPKd
    80 bytes stack frame, 120 bytes spill stores, 120 bytes spill loads
ptxas info    : Used 64 registers, used 0 barriers, 80 bytes cumulative stack size
GTPIN WARNING (PID 123): _ZTS6Stream: Global register allocation failed
"""


def test_a_log_is_read_and_its_kernels_are_found_in_the_right_dialect(tmp_path):
    logs = {"build.log": LOG, "wide.log": LOG.replace("\n", "\r\n").encode("utf-16")}
    lay_out(tmp_path, logs | {"cuda/k.cu": "\n\n" + CUBE, "hip/k.cpp": HIP + CUBE})
    done = regfix(tmp_path, "report", "--from-log", "build.log", ".")
    assert done.status == 0
    assert "cube\n  cuda/k.cu:3\n  ptxas for sm_80  64 registers, 120 B spilled" in done.out
    assert "allow_sregs" in done.out
    assert regfix(tmp_path, "report", "--from-log", "wide.log", ".").out == done.out
    options = ("--from-log", "-", "--kernel", "cube", "--output-format", "json")
    [kernel] = regfix(tmp_path, "report", *options, stdin=LOG.encode()).json["kernels"]
    assert (kernel["spill_bytes"], kernel["target"], kernel["sources"]) == (120, "sm_80", [])


def test_no_figures_are_shown_for_compiles_whose_lines_are_mixed(tmp_path):
    one, other = (LOG.replace("4cube", name).splitlines()[1:5] for name in ("3one", "5other"))
    mixed = "".join(f"{line}\n" for pair in zip(one, other, strict=True) for line in pair)
    options = ("--from-log", "-", "--output-format", "concise")
    done = regfix(tmp_path, "report", *options, stdin=(mixed + LOG).encode())
    assert done.status == 2
    assert re.search(r"no figures are shown for one\(.*\), other\(.*--output-sync", done.err)
    assert re.findall(r"^\w+(?=.*120 B spilled)", done.out, re.MULTILINE) == ["cube"]
