"""Remembers a whole search, so that asking again costs neither compiles nor analysis."""

import base64
import io
import pickle
import time
from collections.abc import Sequence
from dataclasses import is_dataclass, replace
from enum import Enum
from functools import cached_property
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from regfix.engine.results import Outcome
from regfix.engine.scope import Scope
from regfix.engine.workers import Workers
from regfix.errors import RegfixError
from regfix.plan.formatting.clang_format import style_files
from regfix.project.unit import Unit
from regfix.semantic.clang.session import Session
from regfix.system import cache
from regfix.system.time_limit import OutOfTimeError
from regfix.toolchains.toolbox import Toolbox


class Memo:
    def __init__(
        self, scope: Scope, toolbox: Toolbox, workers: Workers, alternatives: bool
    ) -> None:
        self._scope = scope
        self._toolbox = toolbox
        self._workers = workers
        self._alternatives = alternatives
        self._started = time.time_ns()

    def recall(self) -> Outcome | None:
        entry = self._key and cache.load(self._key)
        if not entry:
            return None
        outcome: Outcome
        outcome, units = _DataUnpickler(io.BytesIO(base64.b64decode(entry["data"]))).load()
        return outcome if self._fingerprints(units) == entry["fingerprints"] else None

    def remember(self, outcome: Outcome, units: Sequence[Unit]) -> None:
        """`units` are all that were compiled, which may be more than were asked for."""
        may_differ = self._toolbox.had_passing_fault or Session.had_passing_fault
        if not self._key or outcome.errors or outcome.unreached or may_differ:
            return
        fingerprints = self._fingerprints(units)
        saved_meanwhile = cache.changed_since(
            map(str, self._scope.project.sources()), self._started
        )
        if all(fingerprints) and not saved_meanwhile:
            data = base64.b64encode(pickle.dumps((outcome, units))).decode()
            cache.store(self._key, {"data": data, "fingerprints": fingerprints})

    @cached_property
    def _key(self) -> str | None:
        """Proofs read the whole project, so all of it counts."""
        project, settings = self._scope.project, self._scope.project.settings
        # Nothing tells when another package's rule has changed.
        is_foreseeable = not (project.buffers or entry_points(group="regfix.rules"))
        if not (settings.cache and settings.verify and is_foreseeable and not self._scope.errors):
            return None
        sources = [*map(str, (*project.sources(), *project.scripts()))]
        settings_files = *project.settings_files(), *style_files(project.sources())
        packages = (Path(import_module(name).__path__[0]) for name in ("regfix", "regfix.rules"))
        code = (file for folder in packages for file in sorted(folder.rglob("*.py")))
        facts = ((name, f.block_size, sorted(f.no_overlap)) for name, f in settings.kernels.items())
        return cache.key(
            [cache.stamp(file) for file in code],
            replace(settings, jobs=None, kernels={}),
            sorted(facts),
            (Path.cwd(), project.root, self._scope.files, self._scope.units, self._alternatives),
            self._scope.notes,
            (sources, cache.contents_digest([*sources, *map(str, settings_files)])),
        )

    def _fingerprints(self, units: Sequence[Unit]) -> list[str]:
        def fingerprint(unit: Unit) -> str:
            try:
                return self._toolbox.fingerprint(unit)
            except (RegfixError, OutOfTimeError):
                return ""

        return self._workers.map("Compiling", fingerprint, units)


class _DataUnpickler(pickle.Unpickler):
    """A cache may be shared, so an entry can make only paths and our own plain data."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith(("regfix.", "pathlib")):
            found, is_path = super().find_class(module, name), name in ("PosixPath", "WindowsPath")
            is_class = isinstance(found, type)
            if is_class and (is_path or is_dataclass(found) or issubclass(found, Enum)):
                return found
        raise RegfixError("the cache is damaged; `regfix clean` empties it")
