"""One run of `tune`: compile, profile, and hand over to the tuner."""

import math
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from regfix.engine.candidates import Inspector
from regfix.engine.report import as_they_stand, finished, stray_results
from regfix.engine.results import Outcome, Progress
from regfix.engine.scope import Scope
from regfix.engine.survey import Survey, Surveyor
from regfix.engine.workers import Workers
from regfix.errors import RegfixError
from regfix.gpu.targets import Target
from regfix.project.files import display
from regfix.project.project import Project
from regfix.registry import selected_rules
from regfix.replay.program import Program
from regfix.replay.replayer import Setup
from regfix.replay.trace import Trace
from regfix.source.edit import Span
from regfix.system.pool import Pool
from regfix.toolchains.find.choice import choose_targets
from regfix.tuning.binary import Binary
from regfix.tuning.card import BACKENDS, is_replayable, target_here
from regfix.tuning.replays import Replays
from regfix.tuning.tuner import Tuner

_MOST_NAMED = 5


@dataclass(frozen=True)
class Request:
    """It comes from the command line only."""

    command: str
    command_timeout: float
    tolerance: float
    time_limit: float = math.inf
    # Then it is no fault that none of its kernels runs.
    is_shard: bool = False


def tune(
    project: Project, paths: Sequence[Path], request: Request, progress: Progress | None = None
) -> Outcome:
    # A misspelt rule is reported before anything is compiled.
    selected_rules(project.settings)
    given = Scope(project, paths)
    if not given.units:
        return Outcome(notes=given.notes, errors=given.errors)
    target = target_here(given.units)
    usable = {(unit.path, unit.dialect) for unit in given.units if is_replayable(unit)}
    passed_over = {unit.path for unit in given.units} - {path for path, _ in usable}
    scope = given
    if any(choose_targets(unit)[0] != (target,) for unit in given.units):
        scope = Scope(Project(project.root, replace(project.settings, arch=(target.name,))), paths)
        scope.project.observed = project.observed
        scope.units = [unit for unit in scope.units if (unit.path, unit.dialect) in usable]
    notes = (
        f"Passed over {display(path)}, which is not built for this GPU." for path in passed_over
    )
    outcome = Outcome(notes=[*scope.notes, *notes], errors=list(scope.errors))
    here = Surveyor(scope.project)
    everywhere = here if scope is given else Surveyor(project)
    workers = Workers(project.settings.jobs, progress)
    with tempfile.TemporaryDirectory(prefix="regfix-") as folder:
        _Job(scope, here, everywhere, workers, request, outcome).run(target, Path(folder).resolve())
    here.compilers |= everywhere.compilers
    return finished(outcome, here)


@dataclass(frozen=True)
class _Job:
    scope: Scope
    # For this card's target alone, and for all of the build's.
    here: Surveyor
    everywhere: Surveyor
    workers: Workers
    request: Request
    outcome: Outcome

    def run(self, target: Target, folder: Path) -> None:
        scope, toolbox, backend = self.scope, self.here.toolbox, BACKENDS[target.vendor]
        with Pool(1) as pool:
            building = pool.submit(backend.injection, toolbox, scope.units[0], target, folder)
            surveys, _ = self.here.survey_all(scope.units, self.workers, self.outcome)
            injection = building.result()
        if any(result.before for result in as_they_stand(scope, surveys).values()):
            self.workers.progress("Profiling --run", 0, 1)
            request = self.request
            program = Program(
                request.command, injection.environment, request.command_timeout, folder
            )
            trace = program.trace()
            binary = Binary(trace, surveys, backend, toolbox, target)
            self.outcome.notes += _notes(trace, binary)
            setup = Setup(program, folder, injection.helpers, request.tolerance)
            self._tune(Replays(binary, setup), [_as_launched(each, binary) for each in surveys])
        self.outcome.kernels += stray_results(scope, surveys)

    def _tune(self, replays: Replays, surveys: Sequence[Survey]) -> None:
        binary, project = replays.binary, self.scope.project
        project.observed |= {
            place: binary.observed(ran) for place, ran in binary.symbols_at.items()
        }
        results = as_they_stand(self.scope, surveys)
        _require_same_build(binary, results, self.workers, self.request)
        inspector = Inspector(project, self.scope.may_edit)
        tuner = Tuner(replays, inspector, self.everywhere, self.workers, results, self.outcome)
        tuner.search(surveys, self.request.time_limit)
        tuner.settle()


def _notes(trace: Trace, binary: Binary) -> Iterator[str]:
    if trace.cut_short:
        yield f"--run was ended {trace.cut_short}; the profile is of that much."
    if len(binary.ranks) > 1:
        yield f"Of {len(binary.ranks)} ranks, rank {binary.ranks[0]} was tuned."


def _as_launched(survey: Survey, binary: Binary) -> Survey:
    kernels = (replace(k, before=tuple(map(binary.as_launched, k.before))) for k in survey.kernels)
    return replace(survey, kernels=tuple(kernels))


def _require_same_build(
    binary: Binary, wanted: Collection[Span], workers: Workers, request: Request
) -> None:
    ran = {symbol for place in wanted for symbol in binary.symbols_at.get(place, ())}
    workers.map("Comparing with the program", binary.instance, sorted(ran))
    if not (ran or request.is_shard):
        names = sorted({binary.name(symbol)[-1] for symbol in binary.launches})
        raise RegfixError(
            "the program launched none of these kernels, so it was not built from these sources, "
            f"or its input does not reach them; it ran {', '.join(names[:_MOST_NAMED])}"
        )
