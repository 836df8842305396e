"""Compiles a file as the user's build does, host code too, to hear what it warns of."""

import re
from collections import Counter
from collections.abc import Sequence

from regfix.gpu.targets import Dialect, Target, Vendor
from regfix.toolchains.compiler import Family
from regfix.toolchains.intel.build import target_flags as sycl_target_flags
from regfix.toolchains.job import Job
from regfix.toolchains.nvidia.build import nvcc_defaults

_WARNING = re.compile(r"\b[Ww]arning(?: #[\w-]+)? *: *(.+)")
# Lines, sizes and the hashes in nvcc's names move with any edit.
_MOVING = re.compile(r"(?<=_)[0-9a-f]{8}(?![0-9a-z])|\d+")


class Warnings:
    def __init__(self, output: str) -> None:
        self._texts = [text.strip() for text in _WARNING.findall(output)]

    def __bool__(self) -> bool:
        return bool(self._texts)

    def first_beyond(self, earlier: "Warnings") -> str | None:
        more = Counter(map(_kind, self._texts)) - Counter(map(_kind, earlier._texts))
        return next((text for text in self._texts if _kind(text) in more), None)


def target_flags(dialect: Dialect, target: Target, family: Family) -> Sequence[str]:
    if dialect is Dialect.SYCL:
        return sycl_target_flags(target)
    if family is Family.NVCC:
        return [f"-arch={target.name}"]
    return [f"--offload-arch={target.name}"]


def build(job: Job, targets: Sequence[str], *, all_warnings: bool) -> Warnings:
    """Raises CompileError. `all_warnings` stands in for the flags of a build that is not known."""
    is_nvcc, unit = job.compiler.family is Family.NVCC, job.unit
    if is_nvcc:
        language, ours = "cu", [*nvcc_defaults(job), *["-Xcompiler=-Wall"] * all_warnings]
    else:
        language = "hip" if job.target.vendor is Vendor.AMD else "cuda"
        ours = ["-O3", *["-Wall"] * all_warnings]
    if unit.dialect is Dialect.SYCL:
        language, ours = "c++", [*ours, "-fsycl"]
    ours += ["-rdc=true" if is_nvcc else "-fgpu-rdc"] * unit.is_relocatable
    outputs = ("-c", "-o", job.file("out.o"))
    return Warnings(job.run(job.command(*targets, *outputs, language=language, ours=ours)))


def _kind(text: str) -> str:
    return _MOVING.sub("", text)
