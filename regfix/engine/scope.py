"""Which units, kernels and files the paths that the user gave stand for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

from regfix.errors import RegfixError
from regfix.project.config import CONFIG_NAME
from regfix.project.files import is_header
from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.project.unsupported import unsupported_kernels

if TYPE_CHECKING:
    from regfix.semantic.function import Function


class Scope:
    def __init__(self, project: Project, paths: Iterable[Path]) -> None:
        self.project = project
        self._paths = list(paths)
        self.files = project.expand(self._paths)
        self.errors: list[str] = []
        self._borrowed = set(project.expand(_borrowed_headers(project, self.files)))
        units: list[Unit] = []
        for path in self.files:
            try:
                units += project.units(path)
            except RegfixError as error:
                self.errors.append(str(error))
        self.units = list(dict.fromkeys(units))
        self._named = set(self.files)
        self._folders = {project.root, *(path.parent for path in self.files)}

    @cached_property
    def notes(self) -> list[str]:
        return unsupported_kernels(self.project, self._paths)

    def covers(self, kernel: "Function", reached: Iterable["Function"]) -> bool:
        """A source stands for every kernel that it compiles; a header, for those that use it."""
        if not is_wanted(kernel):
            return False
        if self.names(kernel.program.unit.path) or kernel.file.path in self._included:
            return not self.project.excluded(kernel.file.path) or self.names(kernel.file.path)
        return any(self.names(function.file.path) for function in reached)

    def names(self, path: Path) -> bool:
        return path in self._named

    @cached_property
    def _included(self) -> set[Path]:
        """By the named sources that are only a part of another's unit."""
        parts = set(filterfalse(is_header, self.files)) - {unit.path for unit in self.units}
        return {header for path in parts for header in _headers(self.project, path)}

    def may_edit(self, path: Path) -> bool:
        if self.names(path):
            return True
        is_near = path in self._borrowed or not self._folders.isdisjoint(path.parents)
        return is_near and not self.project.excluded(path)


def _borrowed_headers(project: Project, files: Iterable[Path]) -> Iterator[Path]:
    """Where nothing marks the project's edge, a header in the folder next door is the user's."""
    root = project.root
    if (root / CONFIG_NAME).exists() or (root / ".git").exists():
        return
    for path in files:
        for header in _headers(project, path):
            if root.parent in header.parents[:2] and root not in header.parents:
                yield header


def _headers(project: Project, path: Path) -> tuple[Path, ...]:
    with suppress(RegfixError):
        if unit := project.unit(path):
            return unit.headers
    return ()


def is_wanted(kernel: "Function") -> bool:
    # A search that is recalled from the cache must not wait for the parser to load.
    from regfix.semantic.kernel_names import names_of

    project = kernel.program.project
    return not project.settings.kernel or any(wants_kernel(project, n) for n in names_of(kernel))


def wants_kernel(project: Project, qualified: tuple[str, ...]) -> bool:
    """Whether `--kernel` asks for it, by its name with or without namespaces."""
    names = ["::".join(qualified[start:]) for start in range(len(qualified))]
    names += [qualified[-1].rpartition(" ")[2]]
    patterns = project.settings.kernel
    return not patterns or any(n == p or fnmatchcase(n, p) for n in names for p in patterns)
