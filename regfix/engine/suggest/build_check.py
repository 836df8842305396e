"""The last check of a patch: the user's own build of every file that it is part of."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from regfix.engine.describe import patch_of
from regfix.engine.workers import Workers
from regfix.errors import RegfixError
from regfix.gpu.architectures import known_targets
from regfix.gpu.targets import Target
from regfix.plan.patch import Patch
from regfix.project.command import parse_flags
from regfix.project.files import display
from regfix.project.project import Project
from regfix.project.unit import HostUnit, Unit
from regfix.search.candidate import Candidate, edits_of, largest_part
from regfix.system.once import Once
from regfix.toolchains.job import RefusedError
from regfix.toolchains.toolbox import Toolbox
from regfix.toolchains.whole_build import Warnings


@dataclass(frozen=True)
class Fault:
    text: str
    is_error: bool


@dataclass(frozen=True)
class _Build:
    unit: Unit | HostUnit
    target: Target | None = None
    # All of the build's own, in place of `target`.
    target_flags: tuple[str, ...] = ()


class BuildCheck:
    def __init__(self, project: Project, toolbox: Toolbox, workers: Workers) -> None:
        self._project = project
        self._toolbox = toolbox
        self._workers = workers
        self._results: Once[Warnings | RegfixError] = Once()
        self.notes: set[str] = set()

    def fault(self, patch: Patch, known: Iterable[Unit] = ()) -> Fault | None:
        """An error, or else a warning, that the original does not have."""
        units = [*known, *(unit for file in patch for unit in self._project.builds(file.path))]
        touched = (unit for unit in dict.fromkeys(units) if _part_in(unit, patch))
        builds = [build for unit in touched for build in self._builds(unit)]
        found = self._workers.map("Building", partial(self._fault, patch), builds)
        return max(filter(None, found), key=lambda fault: fault.is_error, default=None)

    def at_fault(
        self, candidates: Sequence[Candidate], known: Sequence[Unit]
    ) -> dict[Candidate, Fault]:
        """Those without which the rest build cleanly."""
        faults: dict[Candidate, Fault] = {}

        def is_clean(part: Sequence[Candidate]) -> bool:
            if fault := self.fault(patch_of(self._project, edits_of(part)), known):
                faults[part[-1]] = fault
            return not fault

        kept = largest_part(candidates, is_clean)
        return {each: faults[each] for each in candidates if each not in kept}

    def _builds(self, unit: Unit | HostUnit) -> Iterator[_Build]:
        if isinstance(unit, HostUnit):
            yield _Build(unit)
            return
        measured, own = self._toolbox.targets(unit), _own_targets(unit)
        yield from (_Build(unit, target) for target in measured if target not in own)
        if unit.target_flags:
            target = next((each for each in measured if each in own), measured[0])
            yield _Build(unit, target, unit.target_flags)

    def _fault(self, patch: Patch, build: _Build) -> Fault | None:
        files = _part_in(build.unit, patch)
        after = self._result(build, {file.path: file.after for file in files})
        if isinstance(after, Warnings) and not after:
            return None
        before = self._result(build, {file.path: file.before for file in files})
        name = display(build.unit.path)
        if isinstance(before, Warnings):
            if isinstance(after, Warnings):
                new = after.first_beyond(before)
                return Fault(f"the build of {name} warns: {new}", is_error=False) if new else None
            return Fault(f"the build of {name} fails: {_gist(after)}", is_error=True)
        if isinstance(build.unit, Unit) and build.target_flags:
            # One target that this compiler lacks must not hide the others.
            apart = (_Build(build.unit, target) for target in _own_targets(build.unit))
            return next(filter(None, map(partial(self._fault, patch), apart)), None)
        target = f" for {build.target.name}" if build.target else ""
        self.notes.add(
            f"The patch was not checked against the build of {name}{target}, which fails here "
            f"even without it: {_gist(before)}"
        )
        return None

    def _result(self, build: _Build, view: Mapping[Path, bytes]) -> Warnings | RegfixError:
        def produce() -> Warnings | RegfixError:
            try:
                if isinstance(build.unit, HostUnit):
                    return self._toolbox.host_warnings(build.unit, view)
                assert build.target
                return self._toolbox.warnings(build.unit, build.target, build.target_flags, view)
            except RegfixError as error:
                self._toolbox.had_passing_fault |= not isinstance(error, RefusedError)
                return error

        return self._results.get((build, *view.items()), produce)


def _part_in(unit: Unit | HostUnit, patch: Patch) -> Patch:
    return tuple(file for file in patch if file.path == unit.path or file.path in unit.headers)


def _own_targets(unit: Unit) -> tuple[Target, ...]:
    return known_targets(parse_flags(unit.target_flags, Path()).arch)


def _gist(error: RegfixError) -> str:
    """The compiler's first error, which follows our own line."""
    lines = str(error).splitlines()
    return lines[isinstance(error, RefusedError)].strip()
