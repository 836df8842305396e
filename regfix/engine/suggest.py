"""The main job: from paths to a measured patch."""

from collections.abc import Iterable
from pathlib import Path

from regfix.engine.memo import Memo
from regfix.engine.results import Outcome, Progress
from regfix.engine.scope import Scope
from regfix.engine.workers import Workers
from regfix.project.project import Project
from regfix.toolchains.toolbox import Toolbox


def suggest(
    project: Project,
    paths: Iterable[Path],
    progress: Progress | None = None,
    *,
    alternatives: bool = False,
) -> Outcome:
    """With `alternatives`, also the patches that are worth timing."""
    scope, toolbox = Scope(project, paths), Toolbox(project)
    workers = Workers(toolbox, project.settings.jobs, progress)
    memo = Memo(project, scope, toolbox, workers, alternatives)
    if outcome := memo.recall():
        return outcome

    # The parser and the rules take longer to load than a remembered outcome does.
    from regfix.engine.suggestion import Suggestion

    suggestion = Suggestion(project, scope, toolbox, workers, alternatives)
    outcome = suggestion.run()
    memo.remember(outcome, suggestion.surveyor.units)
    return outcome
