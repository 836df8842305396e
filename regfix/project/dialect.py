"""Decides whether a file is GPU code, and in which language."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from regfix.gpu.targets import Dialect
from regfix.project.files import is_header
from regfix.project.scan import Sign

_GPU_SUFFIXES = (".cu", ".cuh", ".hip", ".sycl")


@dataclass(frozen=True)
class Evidence:
    path: Path
    own: Sign
    # The signs in the headers that it includes.
    included: Sign


def is_gpu_code(evidence: Evidence) -> bool:
    own, included = evidence.own, evidence.included
    if evidence.path.suffix in _GPU_SUFFIXES or own & (Sign.DEVICE | Sign.PORTABLE):
        return True
    if (own | included) & (Sign.KERNEL | Sign.SYCL):
        return True
    # A header may spell `__device__` through a macro; a source that only meets one is host code.
    return is_header(evidence.path) and Sign.DEVICE in included


def choose_dialect(evidence: Evidence, asked: Dialect | None, arch: Sequence[str]) -> Dialect:
    """`asked` is what the compiler or its flags say. It settles whatever the text leaves open."""
    own, seen = evidence.own, evidence.own | evidence.included
    suffix = evidence.path.suffix
    if _is_sycl(evidence, asked):
        return Dialect.SYCL
    if asked is Dialect.HIP or suffix == ".hip" or Sign.ALWAYS_HIP in own:
        return Dialect.HIP
    if Sign.ALWAYS_CUDA in own:
        return Dialect.CUDA
    if Sign.ALWAYS_HIP in seen or (Sign.HIP in seen and Sign.CUDA not in seen and not asked):
        return Dialect.HIP
    if asked is Dialect.CUDA or (Sign.CUDA in seen and Sign.HIP not in seen):
        return Dialect.CUDA
    if arch:
        return Dialect.HIP if all(name.startswith("gfx") for name in arch) else Dialect.CUDA
    if own & (Sign.HIP | Sign.CUDA) == Sign.HIP:
        return Dialect.HIP
    # nvcc takes a `.cpp` file for host code, so kernels in one are most likely HIP's.
    in_cpp = Sign.KERNEL in seen and suffix != ".cu" and not is_header(evidence.path)
    return Dialect.HIP if in_cpp else Dialect.CUDA


def _is_sycl(evidence: Evidence, asked: Dialect | None) -> bool:
    own, seen = evidence.own, evidence.own | evidence.included
    if evidence.path.suffix == ".sycl":
        return True
    if asked is Dialect.SYCL:
        return Sign.SYCL in seen or not (Sign.KERNEL in seen or evidence.path.suffix == ".cu")
    if Sign.SYCL not in seen:
        return False
    native = evidence.path.suffix in (".cu", ".hip") or asked is not None
    if Sign.SYCL in own:
        return not (native and Sign.KERNEL in seen)
    return not native and Sign.KERNEL not in own
