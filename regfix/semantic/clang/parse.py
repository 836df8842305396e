"""Parses a unit, and says where things are in it."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ctypes import byref, c_char_p, c_void_p
from pathlib import Path
from typing import Any

from regfix.semantic.clang.bindings import (
    RESOURCES,
    Cursor,
    InclusionVisitor,
    Location,
    Range,
    UnsavedFile,
    clang,
    decoded,
    file_and_offset,
)

_PREPROCESSING_RECORD, _INCOMPLETE, _FOR_SERIALIZATION, _KEEP_GOING = 0x1, 0x2, 0x10, 0x200
_ERROR = 3
_FROM_MACRO = 1 << 31
# Without the declarations of a precompiled header, and printing nothing.
_index = clang.createIndex(1, 0)


class RefusedError(Exception):
    """Clang made no tree at all."""


class Parsed:
    def __init__(self, request: Mapping[str, Any]) -> None:
        self._own = {os.path.realpath(path): path for path in request["files"]}
        self._names: dict[int | None, str] = {None: ""}
        self._offsets: dict[int, tuple[str, int]] = {}
        # For the start of each use of a macro in the project's files.
        self.macro_ends: dict[tuple[str, int], int] = {}
        self.texts: Mapping[str, str] = request["files"]
        files = {path: text.encode("latin-1") for path, text in request["files"].items()}
        self.unit = _with_vendor_headers(request, files)
        self.root: Cursor = clang.getTranslationUnitCursor(self.unit)
        self.errors = list(self._errors())

    def close(self) -> None:
        clang.disposeTranslationUnit(self.unit)

    def place(self, location: Location) -> tuple[str, int]:
        if location.raw not in self._offsets:
            file, offset = file_and_offset(location)
            self._offsets[location.raw] = self._name(file), offset
        return self._offsets[location.raw]

    def place_of(self, cursor: Cursor) -> tuple[str, int]:
        return self.place(clang.getCursorLocation(cursor))

    def extent(self, cursor: Cursor) -> tuple[str, int, int]:
        return self._extent(clang.getCursorExtent(cursor))

    def is_own(self, cursor: Cursor) -> bool:
        return self.place_of(cursor)[0] in self.texts

    def error_in(self, cursor: Cursor) -> tuple[str, int, str] | None:
        path, start, end = self.extent(cursor) if self.errors else ("", 0, 0)
        return next((e for e in self.errors if e[0] == path and start <= e[1] <= end), None)

    def skipped(self) -> list[tuple[str, int, int]]:
        """What the preprocessor left out of the project's files."""
        listed = clang.getAllSkippedRanges(self.unit)
        found = [self._extent(listed[0].ranges[n]) for n in range(listed[0].count)]
        clang.disposeSourceRangeList(listed)
        return [extent for extent in found if extent[0] in self.texts]

    def included(self) -> list[str]:
        files: list[int] = []
        clang.getInclusions(self.unit, InclusionVisitor(lambda file, *_: files.append(file)), None)
        return list(dict.fromkeys(map(self._name, files)))

    def _extent(self, extent: Range) -> tuple[str, int, int]:
        path, start = self.place(Location(extent.sources, extent.language, extent.start))
        if not (extent.start | extent.end) & _FROM_MACRO:
            return path, start, start + max(extent.end - extent.start, 0)
        other, end = self.place(Location(extent.sources, extent.language, extent.end))
        # What a macro makes within another's argument ends where that use starts.
        end = self.macro_ends.get((other, end), end) if extent.end & _FROM_MACRO else end
        # A macro may put its arguments in another order.
        return (path, min(start, end), max(start, end)) if other == path else (path, start, start)

    def _name(self, file: int | None) -> str:
        if file not in self._names:
            name = decoded(clang.getFileName(c_void_p(file)))
            self._names[file] = self._own.get(os.path.realpath(name), name)
        return self._names[file]

    def _errors(self) -> list[tuple[str, int, str]]:
        return [(*self.place(location), text) for location, text in _errors(self.unit)]


def _with_vendor_headers(request: Mapping[str, Any], files: Mapping[str, bytes]) -> c_void_p:
    """They take longer to parse than most programs, so they are precompiled once."""
    shared, prefix, stored = request["shared"], request["prefix"], request["precompiled"]
    path, flags = request["path"], [*shared, *request["flags"]]
    options = _PREPROCESSING_RECORD | _KEEP_GOING
    if stored:
        with suppress(RefusedError, OSError):
            if not Path(stored).exists():
                _precompile(prefix, shared, Path(stored))
            return _parse(path, ["-include-pch", stored, *flags], files, options)
        # It is stale or damaged, or the cache cannot be written.
        with suppress(OSError):
            Path(stored).unlink()
    return _parse(path, ["-include", prefix, *flags], files, options)


def _precompile(header: str, flags: Sequence[str], stored: Path) -> None:
    # Else every unit would repeat the instantiations that the headers cause.
    flags = [*flags, "-fpch-instantiate-templates"]
    unit = _parse(header, flags, {}, _INCOMPLETE | _FOR_SERIALIZATION | _KEEP_GOING)
    stored.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=stored.parent) as folder:
        draft = Path(folder, "draft")
        failed = _errors(unit) or clang.saveTranslationUnit(unit, os.fsencode(draft), 0)
        clang.disposeTranslationUnit(unit)
        if failed:
            raise RefusedError
        draft.replace(stored)


def _parse(path: str, flags: Sequence[str], files: Mapping[str, bytes], options: int) -> c_void_p:
    words = [os.fsencode(flag) for flag in (*flags, "-resource-dir", RESOURCES)]
    unsaved = [UnsavedFile(os.fsencode(name), data, len(data)) for name, data in files.items()]
    unit = c_void_p()
    failed = clang.parseTranslationUnit2(
        *(_index, os.fsencode(path), (c_char_p * len(words))(*words), len(words)),
        *((UnsavedFile * len(unsaved))(*unsaved), len(unsaved), options, byref(unit)),
    )
    if failed:
        raise RefusedError
    return unit


def _errors(unit: c_void_p) -> list[tuple[Location, str]]:
    found = (clang.getDiagnostic(unit, n) for n in range(clang.getNumDiagnostics(unit)))
    return [
        (clang.getDiagnosticLocation(each), decoded(clang.getDiagnosticSpelling(each)))
        for each in found
        if clang.getDiagnosticSeverity(each) >= _ERROR
    ]
