"""Follows `#include` lines through every `#if` branch."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from regfix.project.command import options
from regfix.project.files import canonical, real
from regfix.project.libraries import library_trees
from regfix.project.scan import Include, Scan

_SYSTEM_FOLDER = re.compile(
    r"/usr/(?:local/)?(?:include|lib|lib64|cuda[^/]*)(?:/|$)"
    r"|/opt/(?:rocm|cuda|nvidia|intel|cray)|.*/(?:site|dist)-packages/"
)
_VENDOR_HEADERS = ("cuda_runtime.h", "hip/hip_runtime.h", "sycl/sycl.hpp")
# Programs often put the standard's and the vendors' headers in quotes.
_WELL_KNOWN = re.compile(
    r"[a-z_]+|(?:hip|hipcub|hiprand|hipblas|rocprim|thrust|cub|cuda|sycl|CL|oneapi|sys)/.+"
    r"|(?:cuda(?:_runtime(?:_api)?|_fp16|_bf16|_profiler_api)?|cublas(?:_v2)?|curand(?:_kernel)?"
    r"|cufft|cusparse|cuComplex|cooperative_groups|device_(?:launch_parameters|functions)"
    r"|vector_(?:types|functions)|math_constants|assert|ctype|errno|float|inttypes|limits|malloc"
    r"|math|memory|std(?:arg|bool|def|int|io|lib)|string|time|unistd|getopt|omp|mpi)\.h"
)


@dataclass(frozen=True)
class SearchPath:
    quoted: tuple[Path, ...] = ()
    user: tuple[Path, ...] = ()
    system: tuple[Path, ...] = ()
    # From `-include`.
    forced: tuple[Include, ...] = ()


@dataclass(frozen=True)
class Resolved:
    """One file's includes."""

    headers: tuple[Path, ...]
    # Quoted or computed, and not found.
    missing: tuple[str, ...]
    # Every name that led to none of the user's files, but might under other flags.
    loose: tuple[str, ...]


def search_path(flags: Sequence[str], root: Path) -> SearchPath:
    given: dict[str, list[str]] = defaultdict(list)
    for option, value in options(flags):
        given[option].append(value or "")
    folders = [Path(folder) for folder in given["-I"]]
    system = [Path(folder) for folder in given["-isystem"] + given["-idirafter"]]
    libraries = library_trees(folders, root)
    system = [folder for folder in folders if _is_vendor_folder(folder, root, libraries)] + system
    return SearchPath(
        quoted=tuple(map(Path, given["-iquote"])),
        user=tuple(folder for folder in folders if folder not in system),
        system=tuple(system),
        forced=tuple(Include(name, quoted=True) for name in given["-include"]),
    )


class Resolver:
    def __init__(
        self, root: Path, scan: Callable[[Path], Scan], exists: Callable[[Path], bool]
    ) -> None:
        self._root = root
        self._scan = scan
        self._exists = exists
        self._resolved: dict[SearchPath, dict[Path, Resolved]] = defaultdict(dict)
        self._found: dict[tuple[Path, str], Path | None] = {}
        # One object for each file, since equal paths are slow to compare.
        self._names: dict[Path, Path] = {}

    def direct(self, path: Path, search: SearchPath) -> Resolved:
        known = self._resolved[search]
        if path not in known:
            known[path] = self._resolve(path, search)
        return known[path]

    def closure(self, path: Path, search: SearchPath) -> Resolved:
        known = self._resolved[search]
        files, seen = [path], {path}
        missing: list[str] = []
        for file in files:
            direct = known.get(file) or self.direct(file, search)
            missing += direct.missing
            files += [header for header in direct.headers if header not in seen]
            seen.update(direct.headers)
        return Resolved(tuple(files[1:]), tuple(dict.fromkeys(missing)), ())

    def _resolve(self, path: Path, search: SearchPath) -> Resolved:
        scan = self._scan(path)
        headers, missing, loose = [], list(scan.computed), list(scan.named_files)
        for include in (*search.forced, *scan.includes):
            near = (path.parent, *search.quoted) if include.quoted else ()
            found = self._first(include.name, (*near, *search.user))
            if found and not _is_system(found, self._root):
                headers.append(found)
                continue
            loose.append(include.name)
            elsewhere = found or self._first(include.name, search.system)
            if include.quoted and not elsewhere and not _WELL_KNOWN.fullmatch(include.name):
                missing.append(include.name)
        others = (header for header in dict.fromkeys(headers) if header != path)
        return Resolved(tuple(others), tuple(missing), tuple(loose))

    def _first(self, name: str, folders: Iterable[Path]) -> Path | None:
        for folder in folders:
            if (folder, name) not in self._found:
                path = folder / name
                found = canonical(path) if self._exists(path) else None
                self._found[folder, name] = found and self._names.setdefault(found, found)
            if found := self._found[folder, name]:
                return found
        return None


class Graph:
    """Who includes whom in the whole project, erring towards too many includers."""

    def __init__(self, seeds: Iterable[Path], resolve: Callable[[Path], list[Resolved]]) -> None:
        self._parents: dict[Path, set[Path]] = defaultdict(set)
        self._loose: dict[str, set[tuple[tuple[str, ...], Path]]] = defaultdict(set)
        files = list(seeds)
        self._real = {file: _real(file) for file in files}
        for file in files:
            for resolved in resolve(file):
                for header in resolved.headers:
                    if header not in self._real:
                        self._real[header] = _real(header)
                        files.append(header)
                    self._parents[self._real[header]].add(file)
                for name in resolved.loose:
                    parts = tuple(part for part in PurePath(name).parts if part != "..")
                    if parts:
                        self._loose[parts[-1]].add((parts, file))
        self.files = sorted(files)

    def includers(self, path: Path) -> list[Path]:
        files, seen = [path], {path}
        for file in files:
            named = self._loose.get(file.name, ())
            guessed = {parent for parts, parent in named if file.parts[-len(parts) :] == parts}
            new = (self._parents.get(_real(file), set()) | guessed) - seen
            files += new
            seen |= new
        return sorted(files[1:])


def _real(path: Path) -> Path:
    return real(path) if path.is_symlink() else path


def _is_system(path: Path, root: Path) -> bool:
    return bool(_SYSTEM_FOLDER.match(str(path))) and not (
        path.is_relative_to(root) and _SYSTEM_FOLDER.match(f"{root}/")
    )


def _is_vendor_folder(folder: Path, root: Path, libraries: Sequence[Path]) -> bool:
    # A project may lie within the library's tree, as its examples do.
    around = (tree for tree in libraries if folder.is_relative_to(tree))
    is_library = any(
        tree.is_relative_to(root) or not folder.is_relative_to(root) for tree in around
    )
    if is_library or _is_system(folder, root):
        return True
    # A toolkit keeps some headers one folder down, such as CUDA's `include/cccl`.
    return not folder.is_relative_to(root) and any(
        (base / header).is_file()
        for base in ([folder, folder.parent] if folder.parent.name == "include" else [folder])
        for header in _VENDOR_HEADERS
    )
