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
    others = {unit.path for unit in given.units if not is_replayable(unit)}
    scope = Scope(Project(project.root, replace(project.settings, arch=(target.name,))), paths)
    scope.units = [unit for unit in scope.units if unit.path not in others]
    notes = [f"Passed over {display(path)}, which is not built for this GPU." for path in others]
    outcome = Outcome(notes=[*scope.notes, *notes], errors=list(scope.errors))
    surveyor, workers = Surveyor(scope.project), Workers(project.settings.jobs, progress)
    with tempfile.TemporaryDirectory(prefix="regfix-") as folder:
        _tune(scope, surveyor, workers, target, request, Path(folder).resolve(), outcome)
    return finished(outcome, surveyor)


def _tune(
    scope: Scope,
    surveyor: Surveyor,
    workers: Workers,
    target: Target,
    request: Request,
    folder: Path,
    outcome: Outcome,
) -> None:
    project, toolbox, backend = scope.project, surveyor.toolbox, BACKENDS[target.vendor]
    with Pool(1) as pool:
        building = pool.submit(backend.injection, toolbox, scope.units[0], target, folder)
        surveys, _ = surveyor.survey_all(scope.units, workers, outcome)
        injection = building.result()
    if not any(result.before for result in as_they_stand(scope, surveys).values()):
        outcome.kernels += stray_results(scope, surveys)
        return
    workers.progress("Profiling --run", 0, 1)
    program = Program(request.command, injection.environment, request.command_timeout, folder)
    trace = program.trace()
    binary = Binary(trace, surveys, backend, toolbox, target)
    outcome.notes += _notes(trace, binary)
    project.observed |= {place: binary.observed(each) for place, each in binary.symbols_at.items()}
    surveys = [_as_launched(survey, binary) for survey in surveys]
    results = as_they_stand(scope, surveys)
    _require_same_build(binary, results, workers, request)
    replays = Replays(binary, Setup(program, folder, injection.helpers, request.tolerance))
    inspector = Inspector(project, scope.may_edit)
    tuner = Tuner(replays, inspector, surveyor, workers, results, outcome)
    tuner.search(surveys, request.time_limit)
    tuner.settle()
    outcome.kernels += stray_results(scope, surveys)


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
