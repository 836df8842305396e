"""Measures regfix's speed as ratios to the compiler and to clang-tidy, side by side in one run.

    python benchmarks/speed.py [--pressured FILE...] [--project DIR] [--sources DIR]

With no arguments it measures the examples and generated files only. Each real file is compiled with
the flags of the nearest regfix.toml. Times are wall-clock, so leave the machine otherwise idle.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path

import regfix
from regfix.gpu.targets import Dialect
from regfix.project.config import find_root, load_settings
from regfix.project.project import Project
from regfix.semantic.clang.headers import vendor_include_flags
from regfix.toolchains.toolbox import Toolbox

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
REGFIX = [sys.executable, "-m", "regfix"]
NOTHING_TO_GAIN = """\
#include <{header}>
__global__ void scale(const float *in, float *out, float factor, int n) {{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = factor * in[i];
}}
"""
LAUNCH_HELPER = """\
#pragma once
template <class K> struct Shape {
  Shape(K &kernel, int n) {
    cudaOccupancyMaxPotentialBlockSize(&blocks, &threads, kernel, 0, 0);
    if (n > 0) { threads = (threads == 0) ? 256 : threads; }
  }
  int threads;
  int blocks;
};
"""
HELPED_LAUNCH = """\
#include "shape.h"
__global__ void k(float *x) { x[threadIdx.x] *= 2; }
int main() { float *x; cudaMalloc(&x, 4096); Shape s(k, 1024); k<<<s.blocks, s.threads>>>(x); }
"""


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float


def run(command: Sequence[str | Path], folder: Path, reports: Path | None = None) -> Run:
    environment = os.environ | ({"REGFIX_CACHE_DIR": str(reports)} if reports else {})
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1):
        sys.exit(f"failed in {folder}: {' '.join(map(str, command[:8]))}")
    return Run(time.perf_counter() - start, usage.ru_maxrss / 1024)


@cache
def probed_cache() -> tempfile.TemporaryDirectory[str]:
    """What is done once on a machine is not timed: finding compilers, and precompiling headers."""
    folder = tempfile.TemporaryDirectory()
    run([*REGFIX, "doctor"], Path(folder.name), Path(folder.name))
    with tempfile.TemporaryDirectory() as scratch:
        for name, header in (("first.hip", "hip/hip_runtime.h"), ("first.cu", "cuda_runtime.h")):
            Path(scratch, name).write_text(f"#include <{header}>\n{long_kernel(1)}")
            run([*REGFIX, "check", name], Path(scratch), Path(folder.name))
    return folder


@contextmanager
def cold_cache() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield shutil.copytree(probed_cache().name, Path(folder, "cache"))


def project_of(path: Path) -> Project:
    root = find_root(path if path.is_dir() else path.parent)
    return Project(root, replace(load_settings(root), cache=False))


def plain_compile(path: Path, runs: int = 3) -> float:
    """Seconds for the compiler to build the file's device code, as the user would call it."""
    project = project_of(path)
    (unit,) = project.units(path)
    toolbox = Toolbox(project)
    with tempfile.TemporaryDirectory() as scratch:
        command = toolbox.plain_command(unit, toolbox.targets(unit)[0], Path(scratch))
        return statistics.median(run(command, unit.directory).seconds for _ in range(runs))


def suggest_ratios(path: Path) -> tuple[float, float]:
    """Cold and again, in plain compiles."""
    plain = plain_compile(path)
    with cold_cache() as reports:
        command = [*REGFIX, "suggest", path]
        cold, *again = (run(command, path.parent, reports).seconds for _ in range(4))
    ratios = cold / plain, statistics.median(again) / plain
    print(
        f"  {path}: compile {plain:.2f} s, cold {ratios[0]:.1f}, again {ratios[1]:.2f}", flush=True
    )
    return ratios


def report_ratio(folder: Path) -> float:
    """One compiler at a time on both sides."""
    project = project_of(folder)
    units = {unit.path for path in project.expand([folder]) for unit in project.units(path)}
    plain = sum(plain_compile(unit, runs=1) for unit in sorted(units))
    with cold_cache() as reports:
        return run([*REGFIX, "report", "--jobs=1", "."], folder, reports).seconds / plain


def gpu_files(folder: Path, count: int) -> list[Path]:
    """Evenly spread over the folder."""
    files = [path for path in sorted(folder.rglob("*.cu")) if b"__global__" in path.read_bytes()]
    return [files[index * len(files) // count] for index in range(count)]


def clang_tidy(path: Path) -> float:
    unit = project_of(path).unit(path)
    dialect = unit.dialect if unit else Dialect.CUDA
    flags = ["-x", dialect, "--cuda-host-only", "-nogpulib", *(vendor_include_flags(dialect) or ())]
    check = "--checks=-*,performance-type-promotion-in-math-fn"
    return run(["clang-tidy", check, path, "--", *flags], path.parent).seconds


def check_ratios(sources: Path, scratch: Path) -> Iterator[tuple[str, float, float]]:
    files = gpu_files(sources, 100)
    for copy in range(10):
        for number, path in enumerate(files):
            folder = scratch / f"copy{copy}" / str(number)
            folder.mkdir(parents=True)
            for each in (path, *project_of(path).includes(path)):
                # No two copies are alike, so that nothing can be reused between them.
                (folder / each.name).write_bytes(each.read_bytes() + b"\n// %d\n" % copy)
    first = sorted(scratch.glob("copy0/*/*.cu"))
    once, tenfold = (run([*REGFIX, "check", *paths], scratch) for paths in (first, ["."]))
    yield (
        "check on 100 files, in runs of clang-tidy",
        once.seconds / sum(map(clang_tidy, first)),
        0.1,
    )
    yield "check on 10 times the files", tenfold.seconds / once.seconds, 12
    yield "  its megabytes", tenfold.megabytes, 500


def long_kernel(lines: int) -> str:
    steps = ("pow(v{0}, 2.0) + in[i + {0}]", "sin(v{0}) * cos(v{0})", "v{0} * 0.5 + in[{0}]")
    body = "".join(f"  double v{n + 1} = {steps[n % 3].format(n)};\n" for n in range(lines))
    head = "__global__ void k(const double *in, double *out) {\n  int i = threadIdx.x;\n"
    return f"{head}  double v0 = in[i];\n{body}  out[i] = v{lines};\n}}\n"


def length_ratios(scratch: Path) -> Iterator[tuple[str, float, float]]:
    runs = []
    for lines in (2_000, 20_000):
        (scratch / "long.cu").write_text(long_kernel(lines))
        runs.append(run([*REGFIX, "check", "long.cu"], scratch))
    yield "check on a kernel 10 times as long", runs[1].seconds / runs[0].seconds, 12
    yield "  its megabytes", runs[1].megabytes, 500


def many_powers(count: int) -> str:
    body = "".join(
        f"  double v{n} = in[i + {n} * step];\n  out[i + {n} * step] = pow(v{n}, 2.0);\n"
        for n in range(count)
    )
    head = "__global__ void k(const double *in, double *out, int step) {\n  int i = threadIdx.x;\n"
    return f"{head}{body}}}\n"


def powers_ratio(scratch: Path) -> float:
    seconds = []
    for count in (250, 1_000):
        (scratch / "powers.cu").write_text(many_powers(count))
        seconds.append(run([*REGFIX, "check", "powers.cu"], scratch).seconds)
    return seconds[1] / seconds[0]


def includers_ratio(folder: Path) -> float:
    """A launch helper's header is included by files that launch nothing."""
    folder.mkdir()
    (folder / "regfix.toml").touch()
    (folder / "shape.h").write_text(LAUNCH_HELPER)
    (folder / "k.cu").write_text(HELPED_LAUNCH)
    seconds = []
    for count in (10, 60):
        for number in range(count):
            (folder / f"user{number}.cu").write_text('#include "shape.h"\n')
        with cold_cache() as reports:
            seconds.append(
                run([*REGFIX, "report", "k.cu", "--arch=sm_90"], folder, reports).seconds
            )
    return seconds[1] / seconds[0]


def measure(options: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, float, float]]:
    """What is measured, its ratio, and the most that it should be."""
    for name, header in (("lbm.cpp", "hip/hip_runtime.h"), ("lbm.cu", "cuda_runtime.h")):
        folder = scratch / name
        folder.mkdir()
        (folder / "regfix.toml").touch()
        cold, again = suggest_ratios(Path(shutil.copy(EXAMPLES / name, folder)))
        yield f"suggest on examples/{name}, cold, in compiles", cold, 12
        yield "  the same again", again, 1
        small = folder / f"small{Path(name).suffix}"
        small.write_text(NOTHING_TO_GAIN.format(header=header))
        yield f"suggest with nothing to gain ({header})", suggest_ratios(small)[0], 2
    if ratios := [suggest_ratios(path.resolve()) for path in options.pressured]:
        colds, agains = zip(*ratios, strict=True)
        yield (
            f"suggest on {len(ratios)} pressured files, cold, median",
            statistics.median(colds),
            12,
        )
        yield "  the same again", statistics.median(agains), 1
    if options.project:
        yield "report on a project, in compiles", report_ratio(options.project.resolve()), 1.15
    if options.sources:
        yield from check_ratios(options.sources.resolve(), scratch / "copies")
    yield from length_ratios(scratch)
    yield "check on 4 times the `pow` calls", powers_ratio(scratch), 6
    yield "report with 6 times a launch helper's includers", includers_ratio(scratch / "helper"), 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pressured", nargs="+", type=Path, default=[], help="single-kernel files")
    parser.add_argument("--project", type=Path, help="a project for report")
    parser.add_argument("--sources", type=Path, help="100 or more .cu files; needs clang-tidy")
    options = parser.parse_args()
    # As pip leaves it when it installs a wheel.
    for package in (regfix, import_module("regfix.rules")):
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        for what, ratio, most in measure(options, Path(scratch).resolve()):
            print(
                f"{what:<56}{ratio:>8.2f}  {'within' if ratio <= most else 'OVER'} {most}",
                flush=True,
            )


if __name__ == "__main__":
    main()
