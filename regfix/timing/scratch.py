"""Copies of the project from which no path leads back to the user's files.

A copy holds each file under its whole absolute path, so `../common/x.h` resolves as before.
"""

import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from regfix.errors import RegfixError
from regfix.plan.patch import Patch
from regfix.project.files import FOLDER, describe, display, real

MAX_BYTES = 4 << 30

_LEFT_OUT = frozenset({".git", FOLDER})
# A configured build folder names its sources by absolute path, so it would build the original.
_CONFIGURED = frozenset({"CMakeCache.txt", "CMakeFiles", "meson-private"})
_BUILD_SOURCES = frozenset({"CMakeLists.txt", "meson.build"})
# Links into these stay as they are: toolkits, devices and interpreters.
_SYSTEM = re.compile(r"/(?:usr|opt|bin|sbin|lib\w*|etc|dev|proc|sys|nix)(?:/|$)")
# The command is given its own PWD.
_PATH_START = re.compile(r"(?:(?<![\w./}-])|(?<=\s-[A-Za-z]))(?:~?/|\$(?!\{?(?:OLD)?PWD\b))")
_PATH_END = re.compile(r"(?![\w.}-])")


class Snapshot:
    """Lists the files once, and copies them as often as asked."""

    def __init__(self, root: Path, extras: Iterable[Path]) -> None:
        """`extras` are files that the build needs, wherever they are."""
        self._root = root
        self._entries: dict[Path, os.stat_result] = {}
        self._bytes = 0
        pending = [*extras, root]
        while pending:
            pending += self._add(pending.pop())

    def copy_to(self, base: Path, patch: Patch, rebuild: Iterable[Path]) -> None:
        """Makes a patched copy, in which the files of `rebuild` are newer than every other."""
        latest = time.time_ns() - 2 * 10**9
        try:
            for path, status in self._entries.items():
                self._copy(path, status, base, latest)
            for file in patch:
                copy = mirror(base, file.path.resolve())
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(file.after)
            for path in rebuild:
                if (copy := mirror(base, path.resolve())).exists():
                    copy.touch()
        except OSError as error:
            raise RegfixError(
                f"cannot copy the project to {base.parent}: {describe(error)}; "
                "TMPDIR sets the place"
            ) from None

    def _add(self, path: Path) -> Iterator[Path]:
        """Records one entry, and yields those that it leads to."""
        if path in self._entries or not os.path.lexists(path):
            return
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            self._entries[path] = status
            if not self._is_system(target := real(path)):
                yield target
        elif stat.S_ISDIR(status.st_mode) and os.access(path, os.R_OK | os.X_OK):
            self._entries[path] = status
            yield from _children(path)
        elif stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK):
            self._entries[path] = status
            self._bytes += status.st_size
            if self._bytes > MAX_BYTES:
                raise RegfixError(
                    f"the project {self._root} is too large to copy for --test or --bench: it "
                    f"passed {MAX_BYTES >> 30} GiB at {display(path)}; move data out of it and "
                    "name that by absolute path, or put a regfix.toml in the program's own folder"
                )

    def _is_system(self, path: Path) -> bool:
        match = _SYSTEM.match(str(path))
        return match is not None and not self._root.is_relative_to(match[0])

    def _copy(self, path: Path, status: os.stat_result, base: Path, latest: int) -> None:
        copy = mirror(base, path)
        if stat.S_ISDIR(status.st_mode):
            copy.mkdir(parents=True, exist_ok=True)
            return
        copy.parent.mkdir(parents=True, exist_ok=True)
        if stat.S_ISLNK(status.st_mode):
            target = real(path)
            copy.symlink_to(target if self._is_system(target) else mirror(base, target))
        elif path.exists():
            shutil.copyfile(path, copy)
            copy.chmod(stat.S_IMODE(status.st_mode) | stat.S_IWUSR)
            os.utime(copy, ns=(status.st_atime_ns, min(status.st_mtime_ns, latest)))


def mirror(base: Path, path: Path) -> Path:
    return base / path.relative_to(path.anchor)


def redirect(command: str, root: Path, base: Path) -> str:
    """Points every path into the project, as in `make -C $PWD` once expanded, at the copy."""
    parts, at = [], 0
    for start in (match.start() for match in _PATH_START.finditer(command)):
        ends = (match.start() for match in _PATH_END.finditer(command, start + 1))
        texts = (command[start:end] for end in ends) if start >= at else ()
        if text := next((text for text in texts if _leads_into(root, _expanded(text))), None):
            _link(base, _expanded(text))
            parts += [command[at:start], str(base), re.sub("^~", "${HOME}", text)]
            at = start + len(text)
    return "".join([*parts, command[at:]])


def _expanded(text: str) -> Path:
    return Path(os.path.expandvars(re.sub("^~", "${HOME}", text)))


def _leads_into(root: Path, path: Path) -> bool:
    return path.is_absolute() and os.path.lexists(path) and real(path).is_relative_to(root)


def _link(base: Path, named: Path) -> None:
    """The copy gets the links by which the command reaches the project."""
    for path in [*reversed(named.parents), named]:
        copy = mirror(base, real(path.parent) / path.name)
        if path.is_symlink() and not os.path.lexists(copy):
            copy.symlink_to(mirror(base, real(path)))
        if path.is_dir():
            mirror(base, real(path)).mkdir(parents=True, exist_ok=True)


def _children(folder: Path) -> list[Path]:
    names = {child.name for child in folder.iterdir()} - _LEFT_OUT
    if names & (_CONFIGURED - {"CMakeFiles"}):
        names = names - _CONFIGURED if names & _BUILD_SOURCES else set()
    return [folder / name for name in sorted(names)]
