"""The main job: from paths to a measured patch."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from regfix.engine.results import Outcome, Progress
from regfix.engine.scope import Scope
from regfix.engine.suggest.memo import Memo
from regfix.engine.workers import Workers
from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.system.pool import Pool
from regfix.system.time_limit import TimeLimit
from regfix.toolchains.toolbox import Toolbox

if TYPE_CHECKING:
    from regfix.engine.suggest.run import PatchSearch


def suggest(
    project: Project,
    paths: Iterable[Path],
    progress: Progress | None = None,
    *,
    alternatives: bool = False,
    seconds: float = math.inf,
) -> Outcome:
    """With `alternatives`, also the patches that are worth timing.

    After `seconds` the search starts no compile, and what it has found is settled.
    """
    limit = TimeLimit(seconds)
    scope, toolbox = Scope(project, paths), Toolbox(project, limit)
    workers = Workers(project.settings.jobs, progress)
    memo = Memo(scope, toolbox, workers, alternatives)
    if outcome := memo.recall():
        return outcome

    def load(scope: Scope) -> "PatchSearch":
        from regfix.engine.suggest.run import PatchSearch

        return PatchSearch(scope, toolbox, workers, alternatives)

    with Pool(1) as pool:
        try:
            # The parser and the rules take half as long to load as a small file does to compile.
            if project.settings.verify and len(scope.units) == 1:
                pool.submit(_compile_ahead, toolbox, scope.units[0])
            # Not on this thread, where an import can swallow a Ctrl-C.
            (search,) = workers.map("Compiling", load, [scope])
            outcome = search.run()
            memo.remember(outcome, search.surveyor.units)
            return outcome
        finally:
            pool.cancel()


def _compile_ahead(toolbox: Toolbox, unit: Unit) -> None:
    """The toolbox keeps the report, or the fault, for when the survey asks."""
    for target in toolbox.targets(unit)[:1]:
        toolbox.measure(unit, target)
