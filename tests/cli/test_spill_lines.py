"""`report` and `explain` say where a kernel spills."""

import re

import pytest
from support.command import CUBE, HIP, lay_out, regfix

TARGETS = {"gfx90a": ("k.hip", HIP), "sm_90": ("k.cu", "\n")}
# It follows one more line, so STEP is on line 7.
SOURCE = """\
#include "étape.h"
__global__ void __launch_bounds__(1024) hold(double *__restrict__ cells, int steps) {
  double now[80];
  EACH(i) now[i] = cells[threadIdx.x + 1024 * i];
  _Pragma("unroll 1") while (steps--)
    STEP;
  EACH(i) cells[threadIdx.x + 1024 * i] = now[i];
}
"""
HEADER = """\
#define EACH(i) _Pragma("unroll") for (int i = 0; i < 80; i++)
__device__ inline void mix(double *now) {
  EACH(i) now[i] = now[(i + 1) % 80] * now[(i + 5) % 80];
}
"""
MIXING = "EACH(i) now[i] = now[(i + 1) % 80] * now[(i + 5) % 80]"


def run(folder, arch, step, command, *options):
    name, first_line = TARGETS[arch]
    lay_out(folder, {name: first_line + SOURCE.replace("STEP", step), "étape.h": HEADER})
    done = regfix(folder, command, name, "--arch", arch, *options)
    assert done.status == 0, done.err
    return done


def said(done):
    return " ".join(done.out.split())


@pytest.mark.parametrize("arch", TARGETS)
def test_spills_in_a_loop_are_named_by_line(tmp_path, arch, commands):
    figures = run(tmp_path, arch, MIXING, "report", "--output-format", "json").json
    lines = figures["kernels"][0]["before"][0]["scratch_lines"]
    assert {"file": TARGETS[arch][0], "line": 7, "in_loop": True} in lines
    assert {each["line"] for each in lines if each["in_loop"]} <= {6, 7}
    commands.clear()
    for form in "full", "concise":
        text = said(regfix(tmp_path, "report", ".", "--arch", arch, "--output-format", form))
        assert re.search(r"spills are accessed in a loop, on lines? (6-)?7", text)
    assert not commands, "the lines are cached"
    listing = run(tmp_path, arch, MIXING, "explain").out
    assert re.search(r"^ +7 .* scratch in loop .*EACH", listing, re.MULTILINE)


@pytest.mark.parametrize("arch", TARGETS)
def test_spills_around_a_loop_are_told_apart(tmp_path, arch):
    step = "__syncthreads()"
    source = SOURCE.replace("__restrict__ ", "").replace("= now[i];", "= now[79 - i];")
    name, first_line = TARGETS[arch]
    lay_out(tmp_path, {name: first_line + source.replace("STEP", step), "étape.h": HEADER})
    for command in "report", "explain":
        text = said(regfix(tmp_path, command, name, "--arch", arch))
        assert re.search("spills .*accessed outside any loop, on lines 5 and 8", text)


@pytest.mark.parametrize("arch", TARGETS)
def test_a_line_in_a_header_has_its_files_name(tmp_path, arch):
    assert re.search(
        r"in a loop, on lines? [^;]*étape.h:3", said(run(tmp_path, arch, "mix(now)", "report"))
    )


def test_a_kernel_that_a_macro_makes_has_its_line_too(tmp_path):
    include, body = SOURCE.replace("STEP", MIXING).split("\n", 1)
    source = f"{HIP}{include}\n#define MAKE {' '.join(body.split())}\nMAKE\n"
    lay_out(tmp_path, {"k.hip": source, "étape.h": HEADER})
    assert "in a loop, on line 4" in said(regfix(tmp_path, "report", "k.hip", "--arch", "gfx90a"))


def test_a_kernel_that_does_not_spill_is_compiled_once(tmp_path, commands):
    done = regfix(lay_out(tmp_path, {"k.hip": HIP + CUBE}), "report", ".", "--arch", "gfx90a")
    assert "accessed" not in done.out
    assert sum("k.hip" in " ".join(command) for command in commands) == 1
