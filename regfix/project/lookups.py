"""What a compile depends on besides the files that it read: those that it only looked for."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from regfix.project.command import response_files
from regfix.project.files import is_oversized, salvaged
from regfix.project.includes import search_path
from regfix.project.unit import Unit
from regfix.system import cache

_NAME = re.compile(rb'include(?:_next)?[ \t(]*["<]([^">\n]+)')
_STANDARD_FOLDERS = ("/usr/local/include", "/usr/include")
_FOLDER_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")


def names_in(text: bytes) -> set[str]:
    """Of the headers that it includes, or tests for."""
    return set(map(os.fsdecode, _NAME.findall(text)))


def names_in_files(files: Iterable[str]) -> list[str]:
    return sorted(set().union(*(_names_in_file(file, cache.stamp(file)) for file in files)))


def visible(names: Iterable[str], unit: Unit) -> str:
    """Changes when one of these headers appears or goes, wherever the unit might look for it."""
    search = search_path(unit.flags, unit.directory)
    own = (path.parent for path in (unit.path, *unit.headers))
    listed = (os.environ.get(name, "").split(os.pathsep) for name in _FOLDER_VARIABLES)
    given = (unit.directory / folder for folders in listed for folder in folders if folder)
    folders = (*own, *search.quoted, *search.user, *search.system, *given, *_STANDARD_FOLDERS)
    starts = [(name.partition("/")[0], name) for name in sorted(names)]
    found: list[str] = []
    for folder in dict.fromkeys(map(str, folders)):
        entries = _entries(folder, cache.stamp(folder))
        likely = (f"{folder}/{name}" for start, name in starts if start in entries)
        found += filter(os.path.isfile, likely)
    return cache.key(found)


def named_files(unit: Unit, launcher: Sequence[str]) -> str:
    """Changes with the files that its flags, its launcher or the compilers' variables name."""
    variables = [word for _, value in cache.compiler_variables() for word in value.split()]
    words = [*launcher, *unit.compiler[1:], *unit.flags, *variables]
    pieces = [piece for word in words for piece in re.split(r"[=,]", word) if piece]
    files = [unit.directory / piece for piece in pieces if not piece.startswith("-")]
    files += response_files(pieces, unit.directory)
    return cache.key(launcher, list(map(_state, filter(os.path.isfile, files))))


def _state(file: Path) -> object:
    """A container's image is too large to read."""
    return cache.stamp(file) if is_oversized(file) else cache.file_digest(str(file))


@lru_cache(maxsize=1 << 14)
def _names_in_file(file: str, _stamp: object) -> set[str]:
    return names_in(salvaged(Path(file)))


@lru_cache(maxsize=1 << 10)
def _entries(folder: str, _stamp: object) -> set[str]:
    try:
        return {".", "..", *os.listdir(folder)}  # noqa: PTH208 (only the names are wanted)
    except OSError:
        return set()
