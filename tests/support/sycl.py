"""Runs SYCL programs on the CPU device, and rules on SYCL sources as if a compiler had spoken."""

import os
import subprocess
from pathlib import Path

from regfix.gpu.architectures import parse_target
from regfix.gpu.resources import Resources
from regfix.search.kernel import measured
from regfix.system.installs import toolchains_folder

from .rules import run_rule

_PRELUDE = """\
#include <sycl/sycl.hpp>
#include <sycl/ext/oneapi/work_group_static.hpp>
#include <cstdio>
"""


def run_each(folder: Path, sources: list[str]) -> list[str]:
    """What the `run(sycl::queue &)` of each source prints. One compile serves them all."""
    numbered = list(enumerate(sources))
    parts = (f"namespace version{n} {{\n{source}\n}}\n" for n, source in numbered)
    calls = (f'version{n}::run(q); std::puts("\\f");' for n, _ in numbered)
    queue = "sycl::queue q(sycl::cpu_selector_v, sycl::property::queue::in_order());"
    main = f"int main() {{ {queue} {' '.join(calls)} }}\n"
    (folder / "all.cpp").write_text("".join((_PRELUDE, *parts, main)))
    intel = toolchains_folder() / "intel" / "conda"
    build = [intel / "bin/icpx", "--gcc-toolchain=/usr", "-fsycl", "-O1", "all.cpp", "-o", "all"]
    subprocess.run(build, cwd=folder, check=True)
    runtime = {"LD_LIBRARY_PATH": str(intel / "lib"), "ONEAPI_DEVICE_SELECTOR": "opencl:cpu"}
    output = subprocess.check_output([folder / "all"], env=os.environ | runtime, text=True)
    return output.split("\f\n")[:-1]


def figures(arch="dg2", *, spill=640, private=0, simd=16, grf=128):
    """The options that make `run_rule` see one measured kernel."""
    target = parse_target(arch)
    resources = Resources(
        target, "k", "k", None, spill_bytes=spill, scratch_bytes=spill + private,
        simd_width=simd, grf_mode=grf, compiler_waves=8 * 128 // grf,
    )  # fmt: skip
    return {"targets": [target], "measurements": [measured(resources, None)]}


def run_sycl_rule(rule, folder, source, **options):
    return run_rule(rule, folder, source, name="kernel.cpp", flags=("-fsycl",), **options)
