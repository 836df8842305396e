"""What counts as a source file, its one name, and reading it."""

import codecs
import os
import re
from pathlib import Path

from regfix.errors import RegfixError

# In the project, for what is kept between runs.
FOLDER = ".regfix"
MAX_BYTES = 8 * 1024 * 1024
_LONE_CR = re.compile(rb"\r(?=[ \t]*\S)")

UNIT_SUFFIXES = frozenset({".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".hip", ".sycl"})
HEADER_SUFFIXES = frozenset(
    {".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh", ".inl", ".inc", ".ipp", ".tpp", ".tcc"}
)


def is_source(path: Path) -> bool:
    return path.suffix.lower() in UNIT_SUFFIXES or path.suffix.lower() in HEADER_SUFFIXES


def is_script(path: Path) -> bool:
    return path.suffix.lower() in (".py", ".pyx", ".f", ".f90", ".f95", ".f03", ".f08", ".cuf")


def is_oversized(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > MAX_BYTES


def is_header(path: Path) -> bool:
    return path.suffix.lower() not in UNIT_SUFFIXES


def canonical(path: Path) -> Path:
    """Absolute, through no linked folder.

    A link to a file keeps its own name, since the compiler looks for its includes beside the link.
    """
    return real(path) if path.is_dir() else real(path.parent) / path.name


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, this leaves a loop of links for the reader to report."""
    return Path(os.path.realpath(path))


def display(path: Path) -> str:
    """Relative to the working folder, unless the two share next to nothing."""
    here = Path.cwd()
    for climbs, base in enumerate([here, *here.parents[:-2]]):
        if path.is_relative_to(base):
            return str(Path(*[".."] * climbs, path.relative_to(base)))
    return str(path)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise RegfixError(f"{display(path)}: {describe(error)}") from error


def describe(error: OSError) -> str:
    cause = error.strerror or str(error)
    return cause[:1].lower() + cause[1:]


def read_source(path: Path) -> bytes:
    if path.is_file():
        _check_size(path, path.stat().st_size)
    elif path.exists():
        kind = "a folder" if path.is_dir() else "a device or a pipe"
        raise RegfixError(f"{display(path)}: is {kind}, not a source file")
    return checked_source(path, read_bytes(path))


def checked_source(path: Path, data: bytes) -> bytes:
    _check_size(path, len(data))
    if _is_wide(data):
        raise RegfixError(f"{display(path)}: is UTF-16 or UTF-32 text; save it as UTF-8")
    if b"\0" in data:
        raise RegfixError(f"{display(path)}: is a binary file, not source text")
    # Compilers end a line there, and editors and git do not.
    if lone := _LONE_CR.search(data):
        line = data.count(b"\n", 0, lone.start()) + 1
        raise RegfixError(f"{display(path)}:{line}: a line ends in CR alone; use LF or CRLF")
    return data


def salvaged(path: Path) -> bytes:
    """The text of a file that is refused as a source; empty if it cannot be read."""
    try:
        return _LONE_CR.sub(b"\n", path.read_bytes().replace(b"\0", b"")) if path.is_file() else b""
    except OSError:
        return b""


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise RegfixError(f"{display(path)}: is over the size limit of {MAX_BYTES >> 20} MiB")


def _is_wide(data: bytes) -> bool:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        return True
    # With no byte-order mark, every other byte of ASCII source is zero.
    even, odd = data[0:64:2], data[1:64:2]
    return len(data) > 3 and ((not any(odd) and all(even)) or (not any(even) and all(odd)))
