"""Lets a compiler see edited files in place of the user's, which are never touched."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from regfix.errors import CompileError

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\r\n]+)', re.MULTILINE)
_STANDARD_FOLDERS = ("/usr/include", "/usr/local/include")


@dataclass(frozen=True)
class View:
    source: str
    flags: tuple[str, ...]
    # The real paths of the edited files, and the paths under which the compiler gets their text.
    edited: frozenset[str] = frozenset()
    redirected: frozenset[str] = frozenset()
    # What comes before the user's paths, in a mirror.
    prefix: str = ""

    def restore(self, text: str) -> str:
        """The text with the user's own paths."""
        return text.replace(self.prefix, "") if self.prefix else text

    def verify(self, files_read: Iterable[str]) -> None:
        """Figures for a build that read the original of an edited file would be false."""
        for file in files_read if self.edited else ():
            is_original = os.path.normpath(file) not in self.redirected
            if is_original and os.path.realpath(file) in self.edited:
                raise CompileError(
                    f"cannot measure an edit to {file}: it is included by a path that regfix "
                    "cannot redirect, such as an absolute one"
                )


def overlay(
    source: Path, flags: Sequence[str], edits: Mapping[Path, bytes], known: Iterable[str], at: Path
) -> View:
    """For clang. `known` are files that the unit reads, perhaps by other names than `edits`."""
    if not edits:
        return View(str(source), tuple(flags))
    copies = _write_copies(edits, at)
    names = {os.path.normpath(file): os.path.realpath(file) for file in [*map(str, edits), *known]}
    roots = [
        {"type": "file", "name": name, "external-contents": str(copies[real])}
        for name, real in names.items()
        if real in copies
    ]
    table = {"version": 0, "use-external-names": False, "roots": roots}
    (at / "overlay.json").write_bytes(os.fsencode(json.dumps(table, ensure_ascii=False)))
    flags = (*flags, "-ivfsoverlay", str(at / "overlay.json"))
    return View(str(source), flags, frozenset(copies), frozenset(root["name"] for root in roots))


def mirror(
    source: Path, flags: Sequence[str], edits: Mapping[Path, bytes], known: Iterable[str], at: Path
) -> View:
    """For nvcc: real folders, with a link for each file that the unit reads and for no other."""
    if not edits:
        return View(str(source), tuple(flags))
    copies = _write_copies(edits, at)
    root = at / "mirror"
    moved, folders, forced = _move_flags(flags, root, copies)
    searched = [source.parent, *folders, *(file.parent for file in forced)]
    starts = tuple(f"{folder}/" for folder in searched)
    files = [str(source), *map(str, [*forced, *edits]), *(f for f in known if f.startswith(starts))]
    files += _newly_included(edits, folders, {os.path.normpath(file) for file in files})
    made: set[Path] = set()
    for folder in folders:
        _make_folders(root, folder, made)
    links = set()
    for file in files:
        link = _make_folders(root, Path(file).parent, made) / Path(file).name
        if link not in links:
            link.symlink_to(copies.get(os.path.realpath(file), file))
            links.add(link)
    redirected = frozenset(map(str, links))
    return View(f"{root}{source}", tuple(moved), frozenset(copies), redirected, str(root))


def _write_copies(edits: Mapping[Path, bytes], at: Path) -> dict[str, Path]:
    copies = {}
    for number, (path, text) in enumerate(edits.items()):
        copies[os.path.realpath(path)] = copy = at / f"edited-{number}"
        copy.write_bytes(text)
    return copies


def _move_flags(
    flags: Sequence[str], root: Path, edited: Iterable[str]
) -> tuple[list[str], list[Path], list[Path]]:
    """The flags pointing into the mirror, their include folders, and their forced includes."""
    moved, folders, forced = [], [], []
    stream = iter(flags)
    for flag in stream:
        if flag.startswith("-I/") and flag[2:] not in _STANDARD_FOLDERS:
            folders += [Path(folder) for folder in flag[2:].split(",")]
            moved += [f"-I{root}{folder}" for folder in flag[2:].split(",")]
        elif flag in ("-isystem", "-include") and (path := Path(next(stream))):
            if flag == "-include" and path.is_absolute():
                forced.append(path)
                moved += [flag, f"{root}{path}"]
            elif flag == "-isystem" and any(Path(file).is_relative_to(path) for file in edited):
                # As -I, because gcc follows the links of system headers back out of the mirror.
                folders.append(path)
                moved.append(f"-I{root}{path}")
            else:
                moved += [flag, str(path)]
        else:
            moved.append(flag)
    return moved, folders, forced


def _newly_included(
    edits: Mapping[Path, bytes], folders: Sequence[Path], seen: set[str]
) -> Iterator[str]:
    """Headers that only the edited text includes, directly or not."""
    pending = list(edits.items())
    while pending:
        path, text = pending.pop()
        for name in map(os.fsdecode, _INCLUDE.findall(text)):
            for header in (folder / name for folder in [path.parent, *folders]):
                if os.path.normpath(header) not in seen and header.is_file():
                    seen.add(os.path.normpath(header))
                    pending.append((header, header.read_bytes()))
                    yield str(header)


def _make_folders(root: Path, folder: Path, made: set[Path]) -> Path:
    """Makes every folder that the path passes through, since `a/../b` needs `a`."""
    here = root
    for part in (".", *folder.parts[1:]):
        here = here / part if part != ".." else here.parent if here != root else root
        if here not in made:
            here.mkdir(exist_ok=True)
            made.add(here)
    return here
