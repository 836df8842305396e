"""SYCL by icpx, for Intel, AMD and NVIDIA GPUs. Only device code is built, and it is linked."""

import os
import re
from dataclasses import replace
from pathlib import Path

from regfix.gpu.architectures import chip
from regfix.gpu.resources import Resources
from regfix.gpu.targets import Target, Vendor
from regfix.project.files import display
from regfix.toolchains.amd import build as amd
from regfix.toolchains.intel import ze_info
from regfix.toolchains.job import Job, RefusedError
from regfix.toolchains.nvidia import build as nvidia
from regfix.toolchains.symbols import demangle, range_twin_of

WHOLE_BUILD = ("-fsycl-link",)
FRONT_END = ("-fsycl-device-only",)
# icpx 2025.3 crashes on reading these built-ins back from a precompiled header. They serve only
# to assert that captures are copyable, which the compile of the original has checked.
PREAMBLE = b"#define __builtin_field_type(T, N) (N)\n#define __builtin_base_type(T, N) (N)\n"

# Named like this, a target gets only the kernels that it can run.
_SELECTIVE_TARGETS = {"dg2": "intel_gpu_acm_g10", "tgllp": "intel_gpu_tgllp"}
# It keeps each image's PTX and cubin, which icpx deletes; CUDA 13's own refuses icpx's options.
_FATBINARY = """#!/bin/sh
for word; do
  case $word in
    --image*,file=*) cp "${word#*,file=}" "$(dirname "$0")" ;;
    *.fatbin) echo > "$word" ;;
  esac
done
"""
_LOCATION = re.compile(
    r'getName\(\) \{ return "([^"]+)".*?getFileName.*?return "([^\n]*)";'
    r".*?getLineNumber.*?return (\d+).*?getColumnNumber.*?return (\d+)",
    re.DOTALL,
)


def command(job: Job, *arguments: str) -> list[str]:
    return _command(job, *target_flags(job.target), *arguments)


def target_flags(target: Target) -> tuple[str, ...]:
    name = chip(target.name).replace("-", "_")
    return {
        Vendor.INTEL: ("-fsycl-targets=spir64_gen", "-Xs", f"-device {name}"),
        Vendor.AMD: (f"-fsycl-targets=amd_gpu_{name}",),
        Vendor.NVIDIA: (f"-fsycl-targets=nvidia_gpu_{name}",),
    }[target.vendor]


def build(job: Job) -> list[Resources]:
    outputs = ["-o", job.file("out.o"), "-MD", "-MF", job.file("out.d")]
    outputs += ["-Xclang", f"-fsycl-int-header={job.file('kernels.h')}"]
    for_vendor = {Vendor.INTEL: _for_intel, Vendor.AMD: _for_amd, Vendor.NVIDIA: _for_nvidia}
    kernels = for_vendor[job.target.vendor](job, [*WHOLE_BUILD, *outputs])
    return _locate(job, _fold_twins(kernels)) if kernels else []


def _command(job: Job, *arguments: str) -> list[str]:
    return job.command("-fsycl", "-fPIC", "-w", *arguments, language="c++", ours=["-O3"])


def _for_intel(job: Job, arguments: list[str]) -> list[Resources]:
    path = display(job.unit.path)
    try:
        job.run(command(job, *arguments))
    except RefusedError as refusal:
        selective = _SELECTIVE_TARGETS.get(job.target.name)
        if not selective or "Double type is not supported" not in str(refusal):
            raise
        job.run(_command(job, f"-fsycl-targets={selective}", *arguments))
        job.notes.append(f"{job.target.name} has no double, so {path} was measured in part.")
    kernels, unknown = ze_info.parse_binary(job.output("out.o"), job.target)
    if unknown:
        job.notes.append(
            f"{path} has kernels that call a function in another file or through a pointer. The "
            "compiler only guesses their spill and private sizes, so these are shown as 0."
        )
    return kernels


def _for_amd(job: Job, arguments: list[str]) -> list[Resources]:
    job.run(command(job, *arguments, "-flto-partitions=1", "-Xoffload-linker", "--lto-emit-asm"))
    listings = (path.read_text(errors="replace") for path in job.scratch.rglob("*.s"))
    return [kernel for text in listings for kernel in amd.parse_assembly(text, job.target)]


def _for_nvidia(job: Job, arguments: list[str]) -> list[Resources]:
    kept = job.scratch / "kept"
    kept.mkdir(exist_ok=True)
    (kept / "fatbinary").write_text(_FATBINARY)
    (kept / "fatbinary").chmod(0o755)
    report = job.run(command(job, *arguments, f"-B{kept}", "-Xcuda-ptxas", "-v"))
    ptx = "\n".join(path.read_text(errors="replace") for path in kept.glob("*.s"))
    cubins = [path.read_bytes() for path in kept.glob("*.o")]
    return nvidia.read_kernels(job, report, ptx, cubins, relocatable=False)


def _fold_twins(kernels: list[Resources]) -> list[Resources]:
    """One entry for each kernel of the source, with the figures of its worse build."""
    kernels = [kernel for kernel in kernels if not kernel.symbol.endswith("_with_offset")]
    names = demangle(kernel.symbol for kernel in kernels)
    by_name = {names[kernel.symbol]: kernel for kernel in kernels}
    for name in list(by_name):
        if original := range_twin_of(name, by_name):
            plain = by_name[original]
            worse = max(plain, by_name.pop(name), key=_memory_per_lane)
            by_name[original] = replace(worse, symbol=plain.symbol, code_bytes=plain.code_bytes)
    return list(by_name.values())


def _memory_per_lane(kernel: Resources) -> tuple[float, float]:
    return kernel.spill_per_lane, kernel.scratch_per_lane


def _locate(job: Job, kernels: list[Resources]) -> list[Resources]:
    """In the order of the source. The compiler names each kernel's file, but not its folder."""
    header = job.output("kernels.h").decode(errors="surrogateescape")
    places = {symbol: place for symbol, *place in _LOCATION.findall(header)}
    outside_sycl = [Path(file) for file in job.files_read() if "/include/sycl/" not in file]
    paths = [job.unit.path, *job.unit.headers, *outside_sycl]
    files = {path.name: os.path.normpath(path) for path in reversed(paths)}
    located = []
    for kernel in kernels:
        name, line, column = places.get(kernel.symbol, ("", "0", "0"))
        if file := files.get(name):
            kernel = replace(kernel, file=file, line=int(line), column=int(column))
        located.append(kernel)
    return sorted(located, key=lambda k: (not k.file, k.file, k.line, k.column, k.symbol))
