"""Builds, tests and times patches, each in a copy of its own. The empty patch is the original."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from regfix.engine.results import Progress
from regfix.plan.patch import Patch
from regfix.project.project import Project
from regfix.system.pool import Pool
from regfix.system.process import Finished, run
from regfix.timing.commands import CommandError, Commands, require_success
from regfix.timing.scratch import Snapshot, mirror, redirect

ORIGINAL: Patch = ()

# Without `--jobs`, since the user's build may itself use every core.
_PARALLEL_BUILDS = 4


@dataclass
class _Copy:
    base: Path
    built: bool = False
    tested: bool = False
    warm: bool = False
    failure: CommandError | None = None


class Workbench:
    """A command's failure is remembered for a patch, and raised for the original."""

    def __init__(
        self,
        project: Project,
        sources: Sequence[Path],
        commands: Commands,
        folder: Path,
        progress: Progress | None,
    ) -> None:
        self.commands = commands
        self._project = project
        self._sources = sources
        self._bases = (folder / f"{number:03}" for number in count())
        self._progress = progress or (lambda *_: None)
        self._snapshot = Snapshot(project.root, [*sources, *project.sources()])
        self._copies: dict[Patch, _Copy] = {}
        self._figure_count = 0

    def failure(self, patch: Patch) -> CommandError | None:
        return self._copy(patch).failure

    def build(self, patches: Sequence[Patch]) -> None:
        """Builds side by side, and returns when the machine is quiet again."""
        copies = [self._copy(patch) for patch in patches]
        jobs = self._project.settings.jobs or min(_PARALLEL_BUILDS, os.cpu_count() or 1)
        with Pool(jobs) as pool:
            try:
                for done, _ in enumerate(pool.map(self._build, patches, copies)):
                    self._progress("Running --build", done + 1, len(patches))
            except BaseException:
                pool.cancel()
                raise

    def passes(self, patch: Patch) -> bool:
        """Whether it builds and, if there is a test, passes it."""
        copy = self._copy(patch)
        self._build(patch, copy)
        if self.commands.test and not copy.tested and not copy.failure:
            self._progress("Running --test", 0, 1)
            with self._noting_failure(patch, copy):
                self._run("--test", self.commands.test, copy)
            copy.tested = True
        return copy.failure is None

    def time(self, patch: Patch) -> float | None:
        """One run of the benchmark, as a figure of which less is better."""
        copy = self._copy(patch)
        self._build(patch, copy)
        if copy.failure:
            return None
        self._progress("Running --bench", 0, 1)
        with self._noting_failure(patch, copy):
            # A first run may have to build, and that must not be timed.
            if not (copy.warm or self.commands.build or self.commands.metric):
                self._measure(copy)
            copy.warm = True
            return self._measure(copy)
        return None

    def discard(self, patch: Patch) -> None:
        """Frees the disk. A failure is still remembered."""
        copy = self._copy(patch)
        shutil.rmtree(copy.base, ignore_errors=True)
        if not copy.failure:
            del self._copies[patch]

    def _copy(self, patch: Patch) -> _Copy:
        if patch not in self._copies:
            self._copies[patch] = _Copy(next(self._bases))
        return self._copies[patch]

    def _build(self, patch: Patch, copy: _Copy) -> None:
        if copy.built:
            return
        copy.built = True
        # Makefiles often leave out headers, so whatever includes an edited file is renewed too.
        edited = {*self._sources, *(file.path for file in patch)}
        including = {parent for path in edited for parent in self._project.includers(path)}
        self._snapshot.copy_to(copy.base, patch, edited | including)
        if self.commands.build:
            with self._noting_failure(patch, copy):
                self._run("--build", self.commands.build, copy)

    def _measure(self, copy: _Copy) -> float:
        done = self._run("--bench", self.commands.bench or "", copy)
        if not self.commands.metric:
            return done.seconds
        figures = self.commands.figures(done.output)
        self._figure_count = self._figure_count or len(figures)
        if len(figures) != self._figure_count:
            counts = f"{len(figures)} times, and at first {self._figure_count} times"
            raise CommandError(f"--bench-metric matched {counts}", done.output)
        return 1 / sum(figures) if self.commands.higher_is_better else sum(figures)

    def _run(self, option: str, command: str, copy: _Copy) -> Finished:
        """Raises CommandError, naming `option`, unless the command ends in time with status 0."""
        folder = mirror(copy.base, Path.cwd())
        folder.mkdir(parents=True, exist_ok=True)
        command, limit = redirect(command, self._project.root, copy.base), self.commands.time_limit
        try:
            done = run(command, folder, limit, {"PWD": str(folder), "OLDPWD": str(folder)})
        except OSError as error:
            raise CommandError(f"{option} could not be started: {error.strerror}") from None
        require_success(option, done, limit)
        return done

    @contextmanager
    def _noting_failure(self, patch: Patch, copy: _Copy) -> Iterator[None]:
        try:
            yield
        except CommandError as error:
            if patch == ORIGINAL:
                error.args = (f"on the original code, {error}",)
                raise
            copy.failure = error


@contextmanager
def open_workbench(
    project: Project, sources: Sequence[Path], commands: Commands, progress: Progress | None
) -> Iterator[Workbench]:
    """Runs every command on the original first, so that a mistake in one shows at once."""
    with tempfile.TemporaryDirectory(prefix="regfix-", ignore_cleanup_errors=True) as folder:
        workbench = Workbench(project, sources, commands, Path(folder).resolve(), progress)
        workbench.passes(ORIGINAL)
        if commands.bench:
            workbench.time(ORIGINAL)
        yield workbench
