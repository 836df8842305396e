"""Finds the source files under a folder, as git would list them."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from regfix.project.files import is_header, is_oversized, is_source
from regfix.project.git import git_names, git_root

# CMake's compiler probes, and installed packages, are nobody's sources.
_FOREIGN_FOLDERS = frozenset({"CMakeFiles", "node_modules", "site-packages"})
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})


class Patterns:
    """Lines in the syntax of `.gitignore`, relative to one folder."""

    def __init__(self, folder: Path, lines: Sequence[str]) -> None:
        from pathspec import GitIgnoreSpec

        self._folder = folder
        self._spec = GitIgnoreSpec([])
        for line in lines:
            with suppress(ValueError):  # git passes over a malformed line too
                self._spec += GitIgnoreSpec.from_lines([line])

    def verdict(self, path: Path, is_folder: bool = False) -> bool | None:
        """True if left out, False if brought back by `!`, None if no line matches."""
        if not path.is_relative_to(self._folder):
            return None
        name = path.relative_to(self._folder).as_posix()
        return self._spec.check_file(name + "/" if is_folder else name).include


@dataclass(frozen=True)
class Listing:
    """Where a project's sources are looked for."""

    root: Path
    # Of named files that are ignored or lie outside, and that their neighbours may still use.
    folders: frozenset[Path] = frozenset()

    def sources(self) -> set[Path]:
        found = {*walk(self.root, self.root), *_tracked(self.root), *self.neighbours()}
        return set(filter(_counts_alone, found))

    def neighbours(self) -> list[Path]:
        found = (path for folder in self.folders for path in folder.glob("*"))
        return [path for path in found if is_source(path) and _counts_alone(path)]


def _counts_alone(path: Path) -> bool:
    """A vast header is read only if something includes it."""
    return not (is_header(path) and is_oversized(path))


def _tracked(root: Path) -> list[Path]:
    """The sources that git holds, which may include some that `.gitignore` lists."""
    if not (git_root(root) and shutil.which("git")):
        return []
    paths = (root / name for name in git_names(root, "ls-files", "-z"))
    return [path for path in paths if is_source(path) and path.is_file()]


def walk(folder: Path, root: Path, wanted: Callable[[Path], bool] = is_source) -> Iterator[Path]:
    """The sources under `folder`, honouring each `.gitignore` from the project's top down."""
    top = git_root(folder) or root
    above = [parent for parent in reversed(folder.parents) if parent.is_relative_to(top)]
    rules = _rules(top, top / ".git" / "info" / "exclude")
    for parent in above:
        rules += _rules(parent, parent / ".gitignore")
    # A folder that is asked for by name is searched even if git ignores all of it.
    return _walk(folder, [] if _ignored(folder, True, rules) else rules, wanted)


def _walk(folder: Path, rules: list[Patterns], wanted: Callable[[Path], bool]) -> Iterator[Path]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    if any(entry.name in _ENVIRONMENT_MARKS for entry in entries):
        entries = [entry for entry in entries if not entry.is_dir(follow_symlinks=False)]
    rules = rules + _rules(folder, folder / ".gitignore")
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith(".") or entry.name in _FOREIGN_FOLDERS:
            continue
        if entry.is_dir(follow_symlinks=False):
            if not _ignored(path, True, rules):
                yield from _walk(path, rules, wanted)
        elif wanted(path) and path.is_file() and not _ignored(path, False, rules):
            yield path


def _rules(folder: Path, file: Path) -> list[Patterns]:
    try:
        text = file.read_text("utf-8-sig", "surrogateescape")
    except OSError:
        return []
    return [Patterns(folder, text.splitlines())]


def _ignored(path: Path, is_folder: bool, rules: list[Patterns]) -> bool:
    verdicts = (patterns.verdict(path, is_folder) for patterns in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)
