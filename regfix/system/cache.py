"""What compilers said before, kept on disk by the content of everything that they read."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from regfix import __version__
from regfix.system.installs import cache_folder

# Part of every key: raise it when a stored entry would be read differently.
FORMAT = 5
MAX_BYTES = 256 * 1024 * 1024

# Each shard is trimmed alone, so that a write never has to list the whole cache.
_SHARDS = 256
# The variables that change what a compiler, or a wrapper around one, builds.
_COMPILER_VARIABLES = (
    *("CPATH", "CPLUS_INCLUDE_PATH", "CCC_OVERRIDE_OPTIONS", "LOADEDMODULES", "CRAY_ACCEL_"),
    *("ROCM_PATH", "HIP_PATH", "HIP_CLANG", "HIP_DEVICE_LIB", "HIP_PLATFORM", "HIPCC_"),
    *("NVCC_", "CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "PTXAS_FLAGS", "IGC_", "SYCL_PROGRAM_"),
)


def key(*parts: object) -> str:
    return digest(ascii((FORMAT, __version__, compiler_variables(), parts)).encode())


def compiler_variables() -> list[tuple[str, str]]:
    return sorted((k, v) for k, v in os.environ.items() if k.startswith(_COMPILER_VARIABLES))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def stamp(path: str | Path) -> tuple[int, ...] | None:
    """What changes whenever the file does; None if it is missing."""
    try:
        status = os.stat(path)  # noqa: PTH116 (hundreds a lookup, and Path doubles the cost)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def file_digest(file: str) -> str:
    return _file_digest(file, stamp(file))


def contents_digest(files: Iterable[str]) -> str:
    return digest(" ".join(map(file_digest, files)).encode())


def changed_since(files: Iterable[str], start_ns: int) -> bool:
    now = time.time_ns()
    return any(start_ns <= found[2] <= now for found in map(stamp, files) if found)


def load(name: str) -> dict[str, Any] | None:
    """None also for an entry that is damaged."""
    path = _entry(name)
    try:
        checksum, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != _checksum(name, body):
        return None
    entry: dict[str, Any] = json.loads(body)
    with contextlib.suppress(OSError):
        os.utime(path)
    return entry


def store(name: str, entry: dict[str, Any]) -> None:
    """Writes whole or not at all. A cache that cannot be written only makes the next run slower."""
    path, body = _entry(name), json.dumps(entry).encode()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
            draft.write(_checksum(name, body) + b"\n" + body)
        Path(draft.name).replace(path)
        _trim(path)


def work_folder() -> Path:
    """Scratch space that other nodes of a cluster see too."""
    return cache_folder() / "work"


def headers_folder() -> Path:
    """For the vendors' headers, precompiled."""
    return cache_folder() / "headers" / "precompiled"


def libraries_folder() -> Path:
    """For the library that `tune` puts into the user's program."""
    return cache_folder() / "libraries" / "built"


def clear() -> int:
    """Removes every stored report and probe, and nothing else. Returns the bytes freed."""
    freed = 0
    for folder in (_entries(), work_folder(), headers_folder().parent, libraries_folder().parent):
        freed += sum(found[0] for file in folder.glob("*/*") if (found := stamp(file)))
        shutil.rmtree(folder, ignore_errors=True)
    return freed


def _checksum(name: str, body: bytes) -> bytes:
    return digest(name.encode() + body).encode()


def _entries() -> Path:
    return cache_folder() / "entries"


def _entry(name: str) -> Path:
    return _entries() / name[:2] / name


def _trim(kept: Path) -> None:
    """Drops the least recently used entries of a shard, with drafts that a kill left behind."""
    stamps = {file: found for file in kept.parent.iterdir() if (found := stamp(file))}
    room = MAX_BYTES // _SHARDS
    for file in sorted(stamps, key=lambda file: -stamps[file][1]):
        room -= stamps[file][0]
        if room < 0 and file != kept:
            file.unlink(missing_ok=True)


@lru_cache(maxsize=1 << 16)
def _file_digest(file: str, _stamp: tuple[int, ...] | None) -> str:
    try:
        return digest(Path(file).read_bytes())
    except OSError:
        return "missing"
