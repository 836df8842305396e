"""The one way in to the compilers: measure a view of a unit for a target."""

import os
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from regfix.errors import CompileError, RegfixError
from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.targets import Dialect, Target, Vendor
from regfix.toolchains import cache, flags, hip_on_cuda, views
from regfix.toolchains.backends import backend
from regfix.toolchains.choice import choose_targets
from regfix.toolchains.compilers import Compiler, Family
from regfix.toolchains.discovery import find_compiler
from regfix.toolchains.job import Job, RefusedError
from regfix.toolchains.once import Once
from regfix.toolchains.process import Runner
from regfix.toolchains.report import Report, load_report, store_report
from regfix.toolchains.resources import Resources
from regfix.toolchains.symbols import demangle

Edits = Mapping[Path, bytes]
_NO_EDITS: Edits = MappingProxyType({})


class Toolbox:
    """Thread-safe. It takes the files on disk to stay as they are while it lives."""

    def __init__(self, project: Project) -> None:
        settings = project.settings
        self.notes: list[str] = []
        self._project = project
        self._runner = Runner(settings.timeout, settings.launcher)
        self._slots = threading.Semaphore(settings.jobs or len(os.sched_getaffinity(0)))
        self._notes_lock = threading.Lock()
        self._compilers: Once[Compiler] = Once()
        self._reports: Once[Report] = Once()

    def targets(self, unit: Unit) -> tuple[Target, ...]:
        targets, note = choose_targets(unit)
        self._note(*filter(None, [note]))
        return targets

    def compiler(self, unit: Unit, target: Target) -> str:
        """Such as "clang 19.1.7". Raises MissingCompilerError."""
        return self._compiler(unit, target).version

    def measure(self, unit: Unit, target: Target, view: Edits = _NO_EDITS) -> list[Resources]:
        """Every kernel's figures, with `view` standing in for files. Raises CompileError."""
        self._runner.raise_if_cancelled()
        report = self._report(unit, target, self._edits(view))
        if report.error:
            raise CompileError(report.error)
        self._note(*report.notes)
        return list(report.kernels)

    def cancel(self) -> None:
        """Ends every running compiler and its children. Later calls raise CancelledError."""
        self._runner.cancel()

    def _note(self, *notes: str) -> None:
        with self._notes_lock:
            self.notes += [note for note in notes if note not in self.notes]

    def _compiler(self, unit: Unit, target: Target) -> Compiler:
        question = (unit.dialect, target, unit.compiler, flags.toolchain_flags(unit.flags))

        def find() -> Compiler:
            with self._slots:
                compiler, passed_over = find_compiler(*question, self._runner)
            self._note(*(f"Used {compiler.version}, not {reason}" for reason in passed_over))
            return compiler

        return self._compilers.get(question, find)

    def _edits(self, view: Edits) -> Edits:
        texts = {**self._project.buffers, **view}
        return {
            path: text
            for path, text in sorted(texts.items())
            if cache.digest(text) != cache.file_digest(str(path))
        }

    def _report(self, unit: Unit, target: Target, edits: Edits) -> Report:
        compiler = self._compiler(unit, target)
        # A new header that hides another changes no file that was read, but it changes these.
        project_files = cache.contents_digest(map(str, [unit.path, *unit.headers]))
        edited = [(path, cache.digest(text)) for path, text in edits.items()]
        key = cache.key(compiler, replace(unit, arch=()), target, project_files, edited)

        def produce() -> Report:
            cached = self._project.settings.cache
            if cached and (report := load_report(key, target)):
                return report
            started = time.time_ns()
            report, lasting = self._build(unit, target, edits)
            if cached and lasting:
                store_report(key, report, started)
            return report

        return self._reports.get(key, produce)

    def _build(self, unit: Unit, target: Target, edits: Edits) -> tuple[Report, bool]:
        """The report, and whether the same compile would give it again."""
        with self._job(unit, target, edits) as job:
            try:
                kernels = backend(unit.dialect, target).build(job)
            except RefusedError as refusal:
                return Report(files=_users_files(job), error=str(refusal)), refusal.lasting
            names = demangle(kernel.symbol for kernel in kernels)
            kernels = [replace(kernel, name=names[kernel.symbol]) for kernel in kernels]
            return Report(kernels, job.notes, _users_files(job)), True

    @contextmanager
    def _job(self, unit: Unit, target: Target, edits: Edits) -> Iterator[Job]:
        compiler = self._compiler(unit, target)
        # Only the compiler knows all that a unit reads. This report is nearly always at hand.
        known = [*self._report(unit, target, {}).files, *map(str, unit.headers)] if edits else []
        words = flags.for_family(unit.flags, compiler.family)
        notes = []
        if flags.is_unoptimised(words, compiler.family):
            notes.append("The flags turn optimisation off, so the figures are a debug build's.")
        with self._slots, self._scratch() as scratch:
            if unit.dialect is Dialect.HIP and target.vendor is Vendor.NVIDIA:
                files = [unit.path, *unit.headers]
                texts = [edits.get(file) or self._project.read(file) for file in files]
                words += hip_on_cuda.include_flags(texts, scratch)
                notes.append(hip_on_cuda.NOTE)
            show = views.mirror if compiler.family is Family.NVCC else views.overlay
            view = show(unit.path, words, edits, known, scratch)
            yield Job(compiler, unit, target, view, scratch, self._runner, notes)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        # A launcher may run the compiler on a node that does not see this one's /tmp.
        parent = cache.work_folder() if self._project.settings.launcher else None
        try:
            if parent:
                parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="regfix-", dir=parent) as folder:
                yield Path(folder)
        except OSError as error:
            raise RegfixError(f"cannot prepare a compile: {error}") from error


def _users_files(job: Job) -> list[str]:
    read = job.files_read()
    job.view.verify(read)
    files = map(job.view.restore, read)
    return [file for file in files if not file.startswith(f"{job.scratch}{os.sep}")]
