"""The one way in to the compilers: measure a view of a unit for a target."""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from types import MappingProxyType

from regfix.errors import CompileError, MissingCompilerError, RegfixError
from regfix.gpu.resources import Resources, ScratchLine
from regfix.gpu.targets import Target
from regfix.project import lookups
from regfix.project.files import display
from regfix.project.project import Project
from regfix.project.unit import HostUnit, Unit
from regfix.project.unsupported import unsupported_compiler
from regfix.system import cache
from regfix.system.cancel import checkpoint
from regfix.system.once import Once
from regfix.system.pool import cores
from regfix.system.process import Runner
from regfix.system.time_limit import OutOfTimeError, TimeLimit
from regfix.toolchains import flags, views, whole_build
from regfix.toolchains.backends import backend
from regfix.toolchains.compiler import Compiler, Family
from regfix.toolchains.find.choice import choose_targets
from regfix.toolchains.find.discovery import find_compiler
from regfix.toolchains.job import Job, RefusedError, errors
from regfix.toolchains.liveness import Profile, profiles
from regfix.toolchains.nvidia import hip_on_cuda
from regfix.toolchains.preamble import Preamble, Preambles, leading_includes
from regfix.toolchains.report import Report, load_report, store_report
from regfix.toolchains.scratch_lines import scratch_lines
from regfix.toolchains.symbols import demangle
from regfix.toolchains.whole_build import Warnings

Edits = Mapping[Path, bytes]
NO_EDITS: Edits = MappingProxyType({})


class Toolbox:
    """Thread-safe. It takes the files on disk to stay as they are while it lives."""

    def __init__(self, project: Project, limit: TimeLimit | None = None) -> None:
        settings = project.settings
        # Once it is over, a report that is not at hand raises OutOfTimeError.
        self.limit = limit or TimeLimit()
        self.notes: list[str] = []
        # A compile failed in a way that might not come again, such as by running out of time.
        self.had_passing_fault = False
        self._project = project
        self._runner = Runner(settings.timeout, settings.launcher)
        self._slots = threading.Semaphore(settings.jobs or cores())
        self._notes_lock = threading.Lock()
        self._compilers: Once[Compiler] = Once()
        self._reports: Once[Report] = Once()
        self._named_files = lru_cache(None)(
            partial(lookups.named_files, launcher=settings.launcher)
        )
        self._profiles: Once[dict[str, Profile]] = Once()
        self._scratch_lines: Once[dict[str, list[ScratchLine]]] = Once()
        # A launcher may run the compiler on a node that does not see this one's /tmp.
        self._scratch_parent = cache.work_folder() if settings.launcher else None
        self._preambles = Preambles(self._scratch_parent)

    def targets(self, unit: Unit) -> tuple[Target, ...]:
        """Of a build's own, those that its compiler here cannot build are passed over."""
        targets, notes = choose_targets(unit)
        self.note(*notes)
        if self._project.settings.arch or len(targets) == 1:
            return targets
        lacking = {}
        for target in targets:
            try:
                self._compiler(unit, target)
            except MissingCompilerError as error:
                lacking[target] = f"Passed over {target.name}: {error}"
        if usable := tuple(target for target in targets if target not in lacking):
            self.note(*lacking.values())
        return usable or targets

    def compiler(self, unit: Unit, target: Target) -> str:
        """Such as "clang 19.1.7". Raises MissingCompilerError."""
        return self._compiler(unit, target).version

    def parts(self, unit: Unit, target: Target) -> tuple[str, ...]:
        """The programs that the compiler really uses."""
        return self._compiler(unit, target).parts

    def measure(self, unit: Unit, target: Target, view: Edits = NO_EDITS) -> list[Resources]:
        """Every kernel's figures, with `view` standing in for files. Raises CompileError."""
        checkpoint()
        report = self._report(unit, target, self._edits(view))
        if report.error:
            hint = "" if view else self._project.flags_hint(unit)
            raise CompileError(f"{report.error}\n{hint}" if hint else report.error)
        self.note(*report.notes)
        return list(report.kernels)

    @contextmanager
    def compiled(
        self, unit: Unit, target: Target, view: Edits
    ) -> Iterator[tuple[Job, list[Resources]]]:
        """As `measure`, but never from the cache, and with the job's files still there."""
        with self._job(unit, target, self._edits(view)) as job:
            report, _ = _compile(job)
            if report.error:
                raise CompileError(report.error)
            yield job, report.kernels

    def live_registers(self, unit: Unit, target: Target, symbol: str) -> Profile | None:
        """The most registers live at each of a kernel's lines; None if the toolchain cannot say."""
        compiler = self._compiler(unit, target)

        def produce() -> dict[str, Profile]:
            with self._job(unit, target, self._edits({})) as job:
                return profiles(job)

        return self._profiles.get((compiler, unit, target), produce).get(symbol)

    def scratch_lines(
        self, unit: Unit, target: Target, symbol: str
    ) -> tuple[ScratchLine, ...] | None:
        """None if the toolchain cannot say."""

        def produce() -> dict[str, list[ScratchLine]]:
            edits, is_cached = self._edits({}), self._project.settings.cache
            surroundings = self._report(unit, target, edits).surroundings(unit)
            key = cache.key("scratch lines", self._key(unit, target, edits), surroundings)
            if is_cached and (stored := cache.load(key)):
                return {name: [ScratchLine(*line) for line in stored[name]] for name in stored}
            with self._job(unit, target, edits) as job:
                found = scratch_lines(job)
            if is_cached and found:
                cache.store(key, found)
            return found

        lines = self._scratch_lines.get((unit, target), produce).get(symbol)
        return None if lines is None else tuple(lines)

    def warnings(self, unit: Unit, target: Target, targets: Sequence[str], view: Edits) -> Warnings:
        """Of a whole build for `targets`, as a command spells them, or else for `target`.

        Every file of `view` is stood in for, so that two builds differ only in its text.
        """
        edits = {**self._edits({}), **view}
        with self._job(unit, target, edits, flags.with_warnings) as job:
            spelled = targets or whole_build.target_flags(unit.dialect, target, job.compiler.family)
            is_unknown = self._project.settings.build_path is None
            return whole_build.build(job, spelled, all_warnings=is_unknown)

    def host_warnings(self, unit: HostUnit, view: Edits) -> Warnings:
        command, edits = unit.command, {**self._edits({}), **view}
        words = flags.with_warnings(command.flags, Family.CLANG)
        with self._slots, self._scratch() as scratch:
            shown = views.mirror(unit.path, words, edits, map(str, unit.headers), scratch)
            line = [*command.compiler, *shown.flags, "-c", shown.source, "-o", f"{scratch}/out.o"]
            done = self._runner.run(line, command.directory, {}, launched=True)
        if done.status:
            said = errors(shown.restore(done.output), done.status)
            raise RefusedError(f"{display(unit.path)} does not compile:\n{said}")
        return Warnings(done.output)

    def fingerprint(self, unit: Unit) -> str:
        """Changes with the unit's targets and compilers, and with any file that those read."""
        parts = []
        for target in self.targets(unit):
            surroundings = self._report(unit, target, {}).surroundings(unit)
            parts.append((target, self._compiler(unit, target), surroundings))
        return cache.key(self._named_files(unit), *parts)

    def plain_command(self, unit: Unit, target: Target, scratch: Path) -> list[str]:
        """The command that builds the unit's device code and no more, to compare speeds with."""
        vendor = backend(unit.dialect, target)
        with self._job(unit, target, {}) as job:
            whole = ("-cubin",) if job.compiler.family is Family.NVCC else vendor.WHOLE_BUILD
            return vendor.command(job, *whole, "-o", str(scratch / "plain"))

    def note(self, *notes: str) -> None:
        with self._notes_lock:
            self.notes += [note for note in notes if note not in self.notes]

    def _compiler(self, unit: Unit, target: Target) -> Compiler:
        if name := unsupported_compiler(unit):
            raise MissingCompilerError(
                f"{display(unit.path)} is built with {name}, which regfix does not support; "
                "its figures would differ under any other compiler"
            )
        question = (unit.dialect, target, unit.compiler, flags.toolchain_flags(unit.flags))

        def find() -> Compiler:
            with self._slots:
                compiler, passed_over = find_compiler(*question, self._runner)
            self.note(*(f"Used {compiler.version}, not {reason}" for reason in passed_over))
            return compiler

        return self._compilers.get(question, find)

    def _edits(self, view: Edits) -> Edits:
        texts = {**self._project.buffers, **view}
        return {
            path: text
            for path, text in sorted(texts.items())
            if cache.digest(text) != cache.file_digest(str(path))
        }

    def _key(self, unit: Unit, target: Target, edits: Edits) -> str:
        compiler = self._compiler(unit, target)
        # A new header that hides another changes no file that was read, but it changes these.
        project_files = cache.contents_digest(map(str, [unit.path, *unit.headers]))
        edited = [(path, cache.digest(text)) for path, text in edits.items()]
        alone = replace(unit, arch=(), target_flags=())
        return cache.key(compiler, alone, target, project_files, self._named_files(unit), edited)

    def _report(self, unit: Unit, target: Target, edits: Edits) -> Report:
        key = self._key(unit, target, edits)

        def produce() -> Report:
            cached = self._project.settings.cache
            if cached and (report := load_report(key, unit, target)):
                return report
            started = time.time_ns()
            lasting = False
            try:
                report, lasting = self._build(unit, target, edits)
            finally:
                self.had_passing_fault |= not lasting
            if cached and lasting:
                report = replace(report, wanted=lookups.names_in_files(report.files))
                store_report(key, unit, report, started)
            return report

        try:
            return self._reports.get(key, produce)
        except OutOfTimeError:
            self._reports.forget(key)
            raise

    def _build(self, unit: Unit, target: Target, edits: Edits) -> tuple[Report, bool]:
        """The report, and whether the same compile would give it again."""
        with self._job(unit, target, edits) as job:
            # Both while the job has its slot, which others may have waited long for.
            self.limit.admit()
            report, lasting = self._run(job, edits)
            if lasting and report.files:
                self.limit.advance()
            return report, lasting

    def _run(self, job: Job, edits: Edits) -> tuple[Report, bool]:
        # The original is always compiled plainly, and may be all that is ever asked for.
        preamble = self._preamble(job, edits) if edits else None
        if preamble:
            report, lasting = _compile(preamble.added_to(job))
            preamble.proven |= not report.error
            if lasting and preamble.proven:
                ours = f"{preamble.path.parent}{os.sep}"
                files = [file for file in report.files if not file.startswith(ours)]
                return replace(report, files=files), True
        return _compile(job)

    def _preamble(self, job: Job, edits: Edits) -> Preamble | None:
        if job.compiler.family is not Family.CLANG or hip_on_cuda.applies(job.unit, job.target):
            return None
        text = leading_includes(job.unit, lambda path: _text(path, edits))
        return self._preambles.get(job, tuple(flags.for_family(job.unit.flags, Family.CLANG)), text)

    @contextmanager
    def _job(
        self,
        unit: Unit,
        target: Target,
        edits: Edits,
        spell: Callable[[Sequence[str], Family], list[str]] = flags.for_family,
    ) -> Iterator[Job]:
        compiler = self._compiler(unit, target)
        # Only the compiler knows all that a unit reads. This report is nearly always at hand.
        known = [*self._report(unit, target, {}).files, *map(str, unit.headers)] if edits else []
        words = spell(unit.flags, compiler.family)
        notes = []
        if flags.is_unoptimised(words, compiler.family):
            notes.append("The flags turn optimisation off, so the figures are a debug build's.")
        with self._slots, self._scratch() as scratch:
            if hip_on_cuda.applies(unit, target):
                texts = [_text(file, edits) for file in [unit.path, *unit.headers]]
                words += hip_on_cuda.include_flags(texts, scratch)
                notes.append(hip_on_cuda.NOTE)
            show = views.mirror if compiler.family is Family.NVCC else views.overlay
            view = show(unit.path, words, edits, known, scratch)
            yield Job(compiler, unit, target, view, scratch, self._runner, notes)

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        parent = self._scratch_parent
        try:
            if parent:
                parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix="regfix-", dir=parent) as folder:
                yield Path(folder)
        except OSError as error:
            raise RegfixError(f"cannot prepare a compile: {error}") from error


def _text(path: Path, edits: Edits) -> bytes:
    return edits[path] if path in edits else path.read_bytes()


def _compile(job: Job) -> tuple[Report, bool]:
    try:
        kernels = backend(job.unit.dialect, job.target).build(job)
    except RefusedError as refusal:
        return Report(files=_users_files(job), error=str(refusal)), refusal.lasting
    names = demangle(kernel.symbol for kernel in kernels)
    kernels = [replace(kernel, name=names[kernel.symbol]) for kernel in kernels]
    return Report(kernels, job.notes, _users_files(job)), True


def _users_files(job: Job) -> list[str]:
    read = job.files_read()
    job.view.verify(read)
    files = map(job.view.restore, read)
    return [file for file in files if not file.startswith(f"{job.scratch}{os.sep}")]
