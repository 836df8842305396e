"""Prints what `suggest`, `apply` and `report` found, in the format that was asked for."""

from pathlib import Path

from regfix.cli.run import Run
from regfix.cli.streams import Status, print_bytes, print_lines, progress, tell
from regfix.engine.results import Outcome
from regfix.output import concise, data, full
from regfix.output.screen import Screen
from regfix.plan.diff import unified_diff


def print_outcome(outcome: Outcome, root: Path, form: str, closing: str) -> None:
    """`closing` is the last word to a person: what was done, or what to do next."""
    if form == "json":
        print(data.document(data.outcome_record(outcome, root)))
    elif form == "diff":
        print_bytes(unified_diff(outcome.patch, root))
        tell("note", *concise.proof_lines(outcome))
    elif form == "concise":
        print_lines(concise.outcome_lines(outcome))
    else:
        screen = Screen()
        full.show_outcome(screen, outcome)
        if closing:
            screen.paragraph(closing)


def print_page(run: Run, outcome: Outcome, command: str) -> None:
    from regfix.engine.explain import pressures_of
    from regfix.output.html.page import kernels_with_bars, page

    with progress() as show:
        pressures = pressures_of(run.project, run.paths, outcome, kernels_with_bars(outcome), show)
    print_bytes(page(outcome, pressures, command))


def finish(outcome: Outcome, status: Status = Status.OK) -> Status:
    tell("note", *outcome.notes)
    tell("error", *outcome.errors)
    return Status.ERROR if outcome.errors else status
