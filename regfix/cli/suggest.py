"""`regfix suggest`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

from regfix.cli.options import (
    COMPILING,
    FILES,
    FORMAT,
    PROVING,
    RULES,
    SEARCHING,
    ShardOption,
    TimeLimitOption,
    with_run,
)
from regfix.cli.outcomes import finish, print_outcome, print_page
from regfix.cli.run import Run
from regfix.cli.streams import Status, progress
from regfix.engine.results import Outcome
from regfix.errors import RegfixError
from regfix.output.summary import cut_short, suggested
from regfix.plan.store import discard_plan, make_plan, save_plan
from regfix.project.shards import Shard

Format = Annotated[Literal["full", "concise", "json", "diff", "html"], FORMAT]


@with_run(FILES, RULES, SEARCHING, PROVING, COMPILING)
def suggest(
    run: Run,
    search_seconds: TimeLimitOption = math.inf,
    shard: ShardOption = None,
    output_format: Format = "full",
) -> Status:
    """Find a small patch, measure it and save it as the plan.

    No source is changed. Exits with 1 if there is a patch, 0 if there is none, 2 on an error.
    With --time-limit the worst kernels go first, and the next run continues from the cache.
    """
    return propose(run, partial(search, seconds=search_seconds), shard, output_format, "suggest")


def propose(
    run: Run,
    find: Callable[[Run, Shard | None], Outcome],
    shard: str | None,
    output_format: str,
    command: str,
) -> Status:
    """Saves what `find` comes to as the plan, and shows it."""
    part = Shard.parse(shard) if shard else None
    if part:
        discard_plan(run.home, part)
    outcome = find(run, part)
    _save(run, outcome, part)
    if output_format == "html":
        print_page(run, outcome, command)
    else:
        print_outcome(outcome, run.root, output_format, suggested(outcome))
    return finish(outcome, Status.FOUND if outcome.patch else Status.OK)


def search(run: Run, shard: Shard | None = None, seconds: float = math.inf) -> Outcome:
    from regfix.engine import suggest as engine

    with progress() as show:
        paths = run.wanted(shard, editing=True)
        if run.commands:
            from regfix.timing.prove import suggest_and_prove

            outcome = suggest_and_prove(run.project, paths, run.commands, show, seconds)
        else:
            outcome = engine.suggest(run.project, paths, show, seconds=seconds)
    if outcome.unreached:
        outcome.notes.append(cut_short(is_cached=run.settings.cache))
    return outcome


def _save(run: Run, outcome: Outcome, shard: Shard | None) -> None:
    # A shard that failed must not pass for a finished one.
    if outcome.errors and (shard or not outcome.patch):
        return
    try:
        plan = make_plan(run.home, outcome.patch, run.project, shard)
        save_plan(run.home, replace(plan, is_cut_short=bool(outcome.unreached)))
    except RegfixError as error:
        if shard or outcome.patch:
            (outcome.errors if shard else outcome.notes).append(f"the plan was not saved: {error}")
