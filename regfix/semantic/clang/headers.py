"""Where the vendors' headers are, for parsing a file without running a compiler."""

from functools import cache
from pathlib import Path

from regfix.gpu.targets import Dialect
from regfix.system import installs

# Headers that clang's CUDA wrapper includes and that CUDA 13 or NVIDIA's wheels lack.
CLANG_CUDA_STAND_INS = Path(__file__).parent / "include/clang_cuda"


@cache
def vendor_include_flags(dialect: Dialect) -> tuple[str, ...] | None:
    """Flags with which clang finds the dialect's headers; None if they are not installed."""
    return {Dialect.HIP: _hip, Dialect.CUDA: _cuda, Dialect.SYCL: _sycl}[dialect]()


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
