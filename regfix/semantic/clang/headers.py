"""The flags and the vendors' headers with which libclang reads a unit."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from regfix.gpu.targets import Dialect
from regfix.system import installs

_INCLUDE = Path(__file__).parent / "include"
# Read before every unit.
PREFIX = _INCLUDE / "prefix.h"
# Headers that clang's CUDA wrapper includes and that CUDA 13 or NVIDIA's wheels lack.
CLANG_CUDA_STAND_INS = _INCLUDE / "clang_cuda"
_CUDA = (
    *("-xcuda", "--cuda-device-only", "--cuda-gpu-arch=sm_90", "-nocudalib"),
    *("-Xclang", "-target-sdk-version=12.0"),
)
_HIP = (
    *("-xhip", "--cuda-device-only", "--offload-arch=gfx90a", "-nogpulib"),
    "-D__AMDGCN_WAVEFRONT_SIZE=64",
)
_FLAGS = {
    "-I": "-I", "--include-path": "-I", "-isystem": "-isystem", "--system-include": "-isystem",
    "-iquote": "-iquote", "-include": "-include", "--pre-include": "-include", "-D": "-D",
    "--define-macro": "-D", "-U": "-U", "--undefine-macro": "-U", "-std": "-std=", "--std": "-std=",
}  # fmt: skip
_FLAG = re.compile("({})=?(.*)".format("|".join(_FLAGS)), re.S)


@cache
def vendor_include_flags(dialect: Dialect) -> tuple[str, ...] | None:
    """Flags with which clang finds the dialect's headers; None if they are not installed."""
    return {Dialect.HIP: _hip, Dialect.CUDA: _cuda, Dialect.SYCL: _sycl}[dialect]()


def front_end_flags(dialect: Dialect) -> tuple[str, ...]:
    """With which clang reads device code. Without the vendor's headers, the prelude stands in."""
    vendor = vendor_include_flags(dialect)
    common = ("-Wno-everything", "-ferror-limit=0", "-idirafter", str(_INCLUDE / "stand_ins"))
    if dialect is Dialect.SYCL:
        # Device mode needs DPC++'s own compiler.
        return ("-xc++", "-DSYCL_LANGUAGE_VERSION=202012", *common, *(vendor or ()))
    if vendor is None:
        language = ["-D__HIPCC__"] if dialect is Dialect.HIP else []
        return (*_CUDA, "-nocudainc", "-DREGFIX_PRELUDE", *language, *common)
    return (*(_HIP if dialect is Dialect.HIP else _CUDA), *vendor, *common)


def portable_flags(flags: Sequence[str]) -> tuple[str, list[str]]:
    """The standard, and the other flags that decide what the code means, in clang's spelling."""
    standard, kept, remaining = "-std=c++17", [], iter(flags)
    for flag in remaining:
        if match := _FLAG.fullmatch(flag):
            name, value = _FLAGS[match[1]], match[2] or next(remaining, "")
            if name != "-std=":
                kept += [name, value]
            elif re.fullmatch(r"(?:c|gnu)\+\+(?:1[147]|2[036abc])", value):
                standard = name + value
    return standard, kept


def clang_cuda_flags(root: Path) -> tuple[str, ...]:
    return (
        f"--cuda-path={root}",
        *_system_folder(root),
        *("-isystem", str(root / "include/cccl")),
        *("-idirafter", str(CLANG_CUDA_STAND_INS)),
    )


def _hip() -> tuple[str, ...] | None:
    ours = [home / "debian/usr"] if (home := installs.installed("amd")) else []
    root = _holding([*installs.own_rocm_roots(), *ours], "hip/hip_runtime.h")
    return (f"--rocm-path={root}", *_system_folder(root)) if root else None


def _cuda() -> tuple[str, ...] | None:
    root = _holding([*installs.own_cuda_roots(), *installs.wheel_cuda_roots()], "cuda_runtime.h")
    return clang_cuda_flags(root) if root else None


def _sycl() -> tuple[str, ...] | None:
    ours = [home / "conda"] if (home := installs.installed("intel")) else []
    root = _holding([*installs.own_oneapi_roots(), *ours], "sycl/sycl.hpp")
    return _system_folder(root) if root else None


def _holding(roots: list[Path], header: str) -> Path | None:
    return next((root for root in roots if (root / "include" / header).exists()), None)


def _system_folder(root: Path) -> tuple[str, ...]:
    # Naming /usr/include would put it before the C++ library, whose #include_next then fails.
    return () if root == Path("/usr") else ("-isystem", str(root / "include"))
