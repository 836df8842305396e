"""The user's files: which there are, what they include, and how each is compiled."""

import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property, reduce
from operator import or_
from pathlib import Path
from types import MappingProxyType
from typing import Any

from regfix.errors import RegfixError
from regfix.project import files
from regfix.project.command import Command
from regfix.project.config import CONFIG_NAME
from regfix.project.database import Database
from regfix.project.dialect import Evidence, choose_dialect, is_gpu_code
from regfix.project.discovery import Listing, Patterns, walk
from regfix.project.given import Given, merged
from regfix.project.hints import hint
from regfix.project.includes import Graph, Resolved, Resolver, SearchPath, search_path
from regfix.project.observed import Observed
from regfix.project.scan import Sign, scan, signs
from regfix.project.settings import Settings
from regfix.project.unit import HostUnit, Unit
from regfix.source.edit import Span

_MAIN = re.compile(rb"^int\s+main\s*\(", re.MULTILINE)


class Project:
    """A snapshot: each file is read once. Make a new one after files have changed."""

    def __init__(
        self,
        root: Path,
        settings: Settings,
        buffers: Mapping[Path, bytes] = MappingProxyType({}),
        open_database: Callable[[Path], Database] = Database,
    ) -> None:
        self.root = root.resolve()
        self.started_ns = time.time_ns()
        self.settings = settings
        # Unsaved text that stands in for files.
        self.buffers = {files.canonical(path): data for path, data in buffers.items()}
        self._database = open_database(settings.build_path) if settings.build_path else None
        self._given = Given(settings, self.root)
        # Analyses that span translation units keep their results here.
        self.derived: dict[object, Any] = {}
        # By the kernel's place. `tune` fills it in before any rule runs.
        self.observed: dict[Span, Observed] = {}
        self._texts: dict[Path, bytes] = {}
        self._refused: dict[Path, bytes] = {}
        self._asked: set[Path] = set()
        self._mentions: dict[str, list[Path]] = {}
        # What each file's own text shows of GPU languages.
        self.signs: Callable[[Path], Sign] = cache(lambda path: signs(self.text(path)))
        self._search_path = cache(lambda flags: search_path(flags, self.root))
        self._own_units = cache(self._make_units)
        scanned = cache(lambda path: scan(self.text(path)))
        self._resolver = Resolver(self.root, scanned, self._exists)

    def read(self, path: Path) -> bytes:
        if path not in self._texts:
            buffer = self.buffers.get(files.canonical(path)) if self.buffers else None
            data = files.read_source(path) if buffer is None else files.checked_source(path, buffer)
            self._texts.setdefault(path, data)
        return self._texts[path]

    def texts(self, paths: Iterable[Path] | None = None) -> dict[Path, bytes]:
        """Those of `paths`, or of all files, that have been read, as they were then."""
        paths = list(self._texts) if paths is None else paths
        return {path: self._texts[path] for path in paths if path in self._texts}

    def expand(self, paths: Iterable[Path]) -> list[Path]:
        """The files that `paths` stand for. One that is named is kept, even if it is missing."""
        found: set[Path] = set()
        for path in map(files.canonical, paths):
            if path.is_dir():
                walked = (file for file in walk(path, self.root) if not self.excluded(file))
                found.update(file for file in walked if not self._is_data(file))
            else:
                found.add(path)
        self._asked |= found
        links = (path for path in found if path.is_symlink() and path.exists())
        return sorted(found - {link for link in links if files.real(link) in found})

    def excluded(self, path: Path) -> bool:
        return bool(self.settings.exclude and self._exclusions.verdict(path))

    def sources(self) -> list[Path]:
        """All that a proof must see, so also excluded files and whatever a source includes."""
        return self._graph.files

    def scripts(self) -> list[Path]:
        """Its Python and Fortran, which may load a kernel by name."""
        return self._scripts

    def listing(self) -> Listing:
        """Where its sources were looked for."""
        return Listing(self.root, frozenset(path.parent for path in self._asked - self._found))

    def settings_files(self) -> list[Path]:
        """Those that say how to compile it, as far as they were read."""
        config = [self.root / CONFIG_NAME, *self._given.response_files()]
        return config + (self._database.inputs() if self._database else [])

    def flags_hint(self, unit: Unit) -> str:
        """Why a unit that does not compile may lack its build's flags; empty if nothing shows."""
        return hint(unit, self.root, self.settings.build_path, bool(self._listed(unit.path)))

    def includes(self, path: Path) -> tuple[Path, ...]:
        resolved = self._resolve(files.canonical(path))
        return tuple(dict.fromkeys(header for each in resolved for header in each.headers))

    def includers(self, path: Path) -> list[Path]:
        """The files that include this one, directly or not, or that might under other flags."""
        return self._graph.includers(files.canonical(path))

    def mentions(self, word: str) -> list[Path]:
        if word not in self._mentions:
            text = os.fsencode(word)
            whole = re.compile(rb"%b(?!\w)(?<!\w%b)" % (re.escape(text), re.escape(text)))
            self._mentions[word] = [
                path
                for path in self.sources()
                if text in (data := self.text(path)) and whole.search(data)
            ]
        return self._mentions[word]

    def unit(self, path: Path) -> Unit | None:
        """This very file as a unit, found without scanning the project. None for plain C++."""
        self.read(path)
        return next(iter(self._own_units(files.canonical(path))), None)

    def units(self, path: Path) -> list[Unit]:
        """What to compile to measure this file: the GPU sources that include it, else itself."""
        self.read(path)
        path = files.canonical(path)
        own = self._own_units(path)
        if not files.is_header(path) and (self._listed(path) or not own):
            return list(own)
        including = {
            parent: [unit for unit in self._own_units(parent) if path in unit.headers]
            for parent in self.includers(path)
            if not files.is_header(parent)
        }
        found = [unit for units in including.values() for unit in units]
        # A source that another includes is only a part of that one.
        parts = {header for unit in found for header in unit.headers}
        outermost = [unit for unit in found if unit.path not in parts]
        whole = [unit for unit in outermost if self._listed(unit.path)] or outermost
        # But a program is still one where a test with a `main` of its own includes it.
        is_program = self._has_main(path) and any(self._has_main(unit.path) for unit in whole)
        return [*own, *whole] if is_program or not whole else whole

    def builds(self, path: Path) -> list[Unit | HostUnit]:
        """Every compile that reads this file: its units, and all that the database lists."""
        found: list[Unit | HostUnit] = [*self.units(path)]
        for parent in [path, *self.includers(path)] if self._database else ():
            for command in self._commands(parent) if self._listed(parent) else ():
                headers = self._resolver.closure(parent, self._search_path(command.flags)).headers
                if parent == path or path in headers:
                    host = HostUnit(parent, command, headers)
                    found.append(self._make_unit(parent, command) or host)
        return list(dict.fromkeys(found))

    def display(self, path: Path) -> str:
        return files.display(path)

    @cached_property
    def _exclusions(self) -> Patterns:
        return Patterns(self.root, self.settings.exclude)

    @cached_property
    def _scripts(self) -> list[Path]:
        return sorted(walk(self.root, self.root, files.is_script))

    @cached_property
    def _found(self) -> set[Path]:
        return Listing(self.root).sources()

    @cached_property
    def _graph(self) -> Graph:
        built = self._database.files() if self._database else []
        seeds = filter(files.is_source, {*self._found, *self.listing().neighbours(), *built})
        return Graph({*seeds, *self.buffers}, self._resolve)

    def text(self, path: Path) -> bytes:
        """What can be made of any file, since even a refused one may launch a kernel."""
        if path not in self._refused:
            try:
                return self.read(path)
            except RegfixError:
                self._refused[path] = files.salvaged(path)
        return self._refused[path]

    def _is_data(self, path: Path) -> bool:
        """A header that would be refused, but has nothing for a GPU: a vast table, a resource."""
        if not files.is_header(path) or path.suffix == ".cuh":
            return False
        try:
            self.read(path)
        except RegfixError:
            return os.access(path, os.R_OK) and not self.signs(path)
        return False

    def _has_main(self, path: Path) -> bool:
        return not files.is_header(path) and _MAIN.search(self.text(path)) is not None

    def _exists(self, path: Path) -> bool:
        return os.path.isfile(path) or (  # noqa: PTH113 (Path.is_file raises for an overlong name)
            bool(self.buffers) and Path(os.path.normpath(path)) in self.buffers
        )

    def _listed(self, path: Path) -> list[Command]:
        return self._database.commands(path) if self._database else []

    def _commands(self, path: Path) -> list[Command]:
        lent = self._database and not self._listed(path) and self._database.nearest(path.parent)
        built = [lent] if lent else self._listed(path)
        given = self._given.command(path)
        return [merged(command, given) for command in built] or [given]

    def _resolve(self, path: Path) -> list[Resolved]:
        try:
            searches: list[SearchPath] = [self._search_path(c.flags) for c in self._commands(path)]
        except RegfixError:  # one broken command must not hide the rest of the project
            searches = [self._search_path(self._given.command(path).flags)]
        return [self._resolver.direct(path, search) for search in searches]

    def _make_units(self, path: Path) -> tuple[Unit, ...]:
        units = (self._make_unit(path, command) for command in self._commands(path))
        return tuple(dict.fromkeys(unit for unit in units if unit))

    def _make_unit(self, path: Path, command: Command) -> Unit | None:
        own, listed = self.signs(path), self._listed(path)
        # The build gives the file to a host compiler, unless that is a wrapper around another.
        if listed and command.dialect is None and not own & (Sign.KERNEL | Sign.SYCL):
            return None
        closure = self._resolver.closure(path, self._search_path(command.flags))
        included = reduce(or_, filter(None, map(self.signs, closure.headers)), Sign.NONE)
        evidence = Evidence(path, own, included)
        # A GPU compiler may make kernels of a library's, or of what its macros stand for.
        is_compiled = command.dialect and (listed or not (self._database or files.is_header(path)))
        if not (is_gpu_code(evidence) or (listed and included) or is_compiled):
            return None
        dialect = choose_dialect(evidence, command.dialect, command.arch)
        return Unit(
            path=path,
            dialect=dialect,
            directory=command.directory,
            flags=command.flags,
            compiler=command.compiler if command.dialect or self._given.compiler else (),
            arch=command.arch,
            headers=closure.headers,
            missing_headers=closure.missing,
            target_flags=command.target_flags,
        )
