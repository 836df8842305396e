"""Where regfix keeps compilers and reports, and where vendors' installs usually are."""

import os
import shutil
import sys
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return _folder("REGFIX_CACHE_DIR", "reports")


def toolchains_folder() -> Path:
    return _folder("REGFIX_TOOLCHAINS_DIR", "toolchains")


def installed(part: str) -> Path | None:
    """The folder of a part that `scripts/install-toolchains` has finished."""
    home = toolchains_folder() / part
    return home if (home / "installed").exists() else None


def own_rocm_roots() -> list[Path]:
    return _roots(("ROCM_PATH", "HIP_PATH"), "hipcc", "/opt/rocm")


def own_cuda_roots() -> list[Path]:
    return _roots(("CUDA_HOME", "CUDA_PATH"), "nvcc", "/usr/local/cuda")


def own_oneapi_roots() -> list[Path]:
    return _roots(("CMPLR_ROOT",), "icpx", "/opt/intel/oneapi/compiler/latest")


def cuda_wheel_folders() -> list[Path]:
    """NVIDIA's wheels: those of the `cuda` extra, then those of the install script."""
    sites = [*map(Path, filter(None, sys.path)), *filter(None, [installed("nvidia")])]
    return [site / "nvidia/cu13" for site in sites]


def wheel_cuda_roots() -> list[Path]:
    return [root for root in cuda_wheel_folders() if (root / "bin/nvcc").exists()]


def _folder(variable: str, name: str) -> Path:
    return Path(os.environ.get(variable) or user_cache_path("regfix") / name).absolute()


def _roots(variables: tuple[str, ...], program: str, usual: str) -> list[Path]:
    on_path = [Path(found).absolute().parent.parent] if (found := shutil.which(program)) else []
    named = [Path(os.environ[name]).absolute() for name in variables if os.environ.get(name)]
    return [root for root in dict.fromkeys([*on_path, *named, Path(usual)]) if root.is_dir()]
