"""`regfix apply`."""

import math
from pathlib import Path
from typing import Annotated, Literal

from regfix.cli.options import (
    COMPILING,
    FILES,
    FORMAT,
    PROVING,
    RULES,
    SEARCHING,
    TimeLimitOption,
    option,
    with_run,
)
from regfix.cli.outcomes import finish, print_outcome
from regfix.cli.run import Run
from regfix.cli.streams import Status, progress, read_input, tell
from regfix.cli.suggest import search
from regfix.engine.results import Outcome
from regfix.errors import RegfixError
from regfix.output.summary import PLAN_CUT_SHORT, applied
from regfix.plan.parse import parse_diff
from regfix.plan.store import current_patch, discard_plan, load_plan
from regfix.plan.write import write_patch
from regfix.search.verdict import Verdict


@with_run(FILES, RULES, SEARCHING, PROVING, COMPILING)
def apply(
    run: Run,
    patch: Annotated[
        Path | None, option("--patch FILE", "Measure and apply a unified diff; - is stdin.")
    ] = None,
    search_seconds: TimeLimitOption = math.inf,
    output_format: Annotated[Literal["full", "concise", "json", "diff"], FORMAT] = "full",
) -> Status:
    """Apply the saved plan; or, given paths, search and then apply.

    Either every file is written or none is. Exits with 0, or with 2 on an error.
    """
    if patch and run.paths:
        raise RegfixError("give either paths or --patch, not both")
    if search_seconds < math.inf and not run.paths:
        raise RegfixError("--time-limit limits a search, so it needs paths")
    if run.paths:
        outcome = search(run, seconds=search_seconds)
        _require_figures(run, outcome)
    else:
        outcome = _reviewed(run, patch) if patch else _saved(run)
        if run.commands and outcome.patch:
            from regfix.timing.prove import prove_patch

            with progress() as show:
                outcome = prove_patch(run.project, outcome, run.commands, show)
    write_patch(outcome.patch, run.home)
    if not (patch or run.paths):
        discard_plan(run.home)
    print_outcome(outcome, run.root, output_format, applied(outcome))
    return finish(outcome)


def _saved(run: Run) -> Outcome:
    plan = load_plan(run.home)
    outcome = Outcome(patch=current_patch(run.home, plan))
    if plan.is_cut_short:
        outcome.notes.append(PLAN_CUT_SHORT)
    if run.overrides or run.flags:
        outcome.notes.append("Options do not change a saved plan; give a path to search again.")
    return outcome


def _reviewed(run: Run, file: Path) -> Outcome:
    from regfix.engine.suggest.review import review

    patch = parse_diff(read_input(file), run.root, run.project.read)
    if not (patch and run.settings.verify):
        return Outcome(patch=patch)
    with progress() as show:
        outcome = review(run.project, patch, show)
    if outcome.errors:
        tell("error", *outcome.errors)
        raise RegfixError("the patch was not applied")
    _require_figures(run, outcome)
    return outcome


def _require_figures(run: Run, outcome: Outcome) -> None:
    if run.settings.verify and any(k.verdict is Verdict.UNMEASURED for k in outcome.kernels):
        finish(outcome)
        raise RegfixError(
            "the edits could not be measured, so no file was changed; "
            "--no-verify applies them unmeasured"
        )
