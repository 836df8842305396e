"""The compilers that might build a unit for a target, best first."""

import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from regfix.gpu.targets import Dialect, Vendor
from regfix.project.command import NVCC_WRAPPER
from regfix.semantic.clang.headers import clang_cuda_flags
from regfix.system import installs
from regfix.toolchains.compiler import Candidate, Origin

# conda-forge's clang would use its own C++ library, and miss the user's /usr/include.
_SYSTEM_GCC = "--gcc-toolchain=/usr"


def candidates(dialect: Dialect, vendor: Vendor, given: tuple[str, ...]) -> Iterator[Candidate]:
    """Each as it is, then with the headers and libraries that regfix can lend it."""
    if given and Path(given[0]).name == NVCC_WRAPPER:
        yield from _behind_wrapper(given[1:], candidates(dialect, vendor, ()))
        return
    if given:
        found = [Candidate((shutil.which(given[0]) or given[0], *given[1:]), Origin.GIVEN)]
    else:
        found = _own(dialect, vendor)
    yield from found
    if given or dialect is Dialect.SYCL:
        yield from (lent for candidate in found for lent in _lend(candidate, dialect, vendor))
    if not given:
        yield from _ours(dialect, vendor)


def how_to_get(dialect: Dialect, vendor: Vendor) -> str:
    script = "run scripts/install-toolchains {} in a checkout of regfix"
    if dialect is Dialect.SYCL:
        parts = " ".join(dict.fromkeys(["intel", vendor.value]))
        return f"install oneAPI's icpx and ocloc, or {script.format(parts)}"
    if vendor is Vendor.AMD:
        return f"install ROCm, or {script.format('amd')}"
    return "install the CUDA toolkit, or regfix's cuda extra (regfix[cuda]); nvcc also needs g++"


def _behind_wrapper(flags: tuple[str, ...], others: Iterable[Candidate]) -> Iterator[Candidate]:
    """Kokkos's script would give our flags to the host compiler, so its nvcc is run directly."""
    root = os.environ.get("CUDA_ROOT")
    chosen = [Candidate((f"{root}/bin/nvcc",), Origin.SYSTEM)] if root else []
    return (replace(each, flags=(*each.flags, *flags)) for each in (*chosen, *others))


def _own(dialect: Dialect, vendor: Vendor) -> list[Candidate]:
    if dialect is Dialect.SYCL:
        names, roots = ["icpx"], installs.own_oneapi_roots()
    elif vendor is Vendor.AMD:
        names, roots = ["hipcc", "amdclang++"], installs.own_rocm_roots()
    else:
        names, roots = ["nvcc"], installs.own_cuda_roots()
    searched = [None, *(root / "bin" for root in roots)]
    found = (shutil.which(name, path=folder) for folder in searched for name in names)
    programs = dict.fromkeys(str(Path(program).absolute()) for program in found if program)
    return [Candidate((program,), Origin.SYSTEM) for program in programs]


def _ours(dialect: Dialect, vendor: Vendor) -> Iterator[Candidate]:
    if dialect is not Dialect.SYCL and vendor is Vendor.NVIDIA:
        for root in installs.wheel_cuda_roots():
            yield Candidate((str(root / "bin/nvcc"),), Origin.PACKAGED)
    elif home := installs.installed("intel" if dialect is Dialect.SYCL else "amd"):
        if dialect is Dialect.SYCL:
            bare = Candidate((str(home / "conda/bin/icpx"),), Origin.PACKAGED, (_SYSTEM_GCC,))
        else:
            flags = ("--no-default-config", _SYSTEM_GCC)
            bare = Candidate((str(home / "conda/bin/clang++"),), Origin.PACKAGED, flags)
        yield from _lend(bare, dialect, vendor)
        yield bare


def _lend(candidate: Candidate, dialect: Dialect, vendor: Vendor) -> Iterator[Candidate]:
    """The same clang with the vendor's files from elsewhere."""
    if Path(candidate.command[0]).name == "nvcc":
        return
    if vendor is Vendor.NVIDIA:
        for root in [*installs.own_cuda_roots(), *installs.wheel_cuda_roots()]:
            flags = (f"--cuda-path={root}",) if dialect is Dialect.SYCL else clang_cuda_flags(root)
            yield replace(candidate, flags=(*candidate.flags, *flags))
    elif vendor is Vendor.AMD and (home := installs.installed("amd")):
        flags = (f"--rocm-device-lib-path={home}/conda/lib/amdgcn/bitcode",)
        if dialect is Dialect.HIP:
            flags += (f"--rocm-path={home}/debian/usr", "-isystem", f"{home}/debian/usr/include")
        yield replace(candidate, flags=(*candidate.flags, *flags))
    elif vendor is Vendor.INTEL and (home := installs.installed("intel")):
        yield replace(candidate, path=(str(home / "bin"),))
