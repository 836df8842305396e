"""Precompiles the library headers that a file starts with: most of a clang compile's time."""

import os
import re
import shutil
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from regfix.errors import CompileError
from regfix.project.unit import Unit
from regfix.system.once import Once
from regfix.toolchains.backends import backend
from regfix.toolchains.job import Job
from regfix.toolchains.views import View

# Each takes 10 to 50 MB.
_MOST_KEPT = 32

_BLANK = rb"(?:\s+|\xef\xbb\xbf|//[^\n\\]*\n|/\*.*?\*/|\#\s*pragma\s+once\b)*+"
_INCLUDE = re.compile(_BLANK + rb'(\#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"])', re.DOTALL)
_DEFINE = re.compile(_BLANK + rb"(\#[ \t]*define[ \t](?:[^\n\\/]|/(?![/*]))+)(?=\n|//)", re.DOTALL)
_GUARD = re.compile(_BLANK + rb"\#\s*ifndef\s+(\w+)\s+\#\s*define\s+\1\b[ \t]*1?", re.DOTALL)
# Headers known to bear being included twice, since the file itself still includes them.
_LIBRARY = re.compile(
    r"\w+(\.h)?|Kokkos_\w+\.hpp|(hip|sycl|CL|sys|cuda|cub|thrust|hipcub|rocprim|oneapi|RAJA)/.+"
)


@dataclass
class Preamble:
    path: Path
    # The real paths of the files in it.
    files: frozenset[str]
    # Whether a compile has succeeded with it, so that an error is not its doing.
    proven: bool = False

    def added_to(self, job: Job) -> Job:
        flags = (*job.view.flags, "-Xclang", "-include-pch", "-Xclang", str(self.path))
        return replace(job, view=replace(job.view, flags=flags), notes=list(job.notes))


class Preambles:
    """The precompiled headers of one run. They are removed when it ends."""

    def __init__(self, parent: Path | None) -> None:
        self._parent = parent
        self._built: Once[Preamble | None] = Once()
        self._lock = threading.Lock()
        self._folders: deque[tuple[object, str]] = deque()
        weakref.finalize(self, _remove, self._folders)

    def get(self, job: Job, flags: tuple[str, ...], text: bytes) -> Preamble | None:
        """One that holds `text`, is built with `flags`, and holds no file that the job edits."""
        key = (job.compiler, job.unit.dialect, job.target, job.unit.directory, flags, text)
        preamble = self._built.get(key, lambda: _build(job, flags, text, self._new_folder(key)))
        return preamble if preamble and preamble.files.isdisjoint(job.view.edited) else None

    def _new_folder(self, key: object) -> Path:
        folder = tempfile.mkdtemp(prefix="regfix-", dir=self._parent)
        with self._lock:
            self._folders.append((key, folder))
            if len(self._folders) > _MOST_KEPT:
                oldest, its_folder = self._folders.popleft()
                self._built.forget(oldest)
                shutil.rmtree(its_folder, ignore_errors=True)
        return Path(folder)


def leading_includes(unit: Unit, read: Callable[[Path], bytes]) -> bytes:
    """The library includes and plain macros that come before anything else in the unit."""
    lines: list[bytes] = []
    kept = 0
    path, entered = unit.path, {unit.path}
    text, at = read(path), 0
    while found := _INCLUDE.match(text, at) or _DEFINE.match(text, at):
        at = found.end()
        if found.re is _DEFINE:
            lines.append(found[1])
            continue
        name = os.fsdecode(found[2])
        own = [header for header in unit.headers if str(header).endswith(f"/{Path(name).name}")]
        if own == [path.parent / name] and own[0] not in entered and b'"' in found[1]:
            entered.add(path := own[0])
            text = read(path)
            at = guard.end() if (guard := _GUARD.match(text)) else 0
        elif not own and _LIBRARY.fullmatch(name) and not (path.parent / name).exists():
            lines.append(found[1])
            kept = len(lines)
        else:
            break
    return b"".join(line + b"\n" for line in lines[:kept])


def _build(job: Job, flags: tuple[str, ...], text: bytes, folder: Path) -> Preamble | None:
    vendor = backend(job.unit.dialect, job.target)
    source, output = folder / "preamble.cpp", folder / "preamble.pch"
    source.write_bytes(vendor.PREAMBLE + text)
    job = replace(job, view=View(str(source), flags), scratch=folder)
    outputs = ("-Xclang", "-emit-pch", "-o", str(output), "-MD", "-MF", job.file("out.d"))
    try:
        job.run(vendor.command(job, *vendor.FRONT_END, *outputs))
    except CompileError:
        return None
    return Preamble(output, frozenset(map(os.path.realpath, job.files_read())))


def _remove(folders: deque[tuple[object, str]]) -> None:
    for _, folder in folders:
        shutil.rmtree(folder, ignore_errors=True)
