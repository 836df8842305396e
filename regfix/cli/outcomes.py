"""Prints what `suggest`, `apply` and `report` found, in the format that was asked for."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from regfix.cli.streams import Status, print_bytes, print_lines, tell

if TYPE_CHECKING:
    from regfix.engine.results import Outcome


class Format(StrEnum):
    FULL = "full"
    CONCISE = "concise"
    JSON = "json"
    DIFF = "diff"


FormatOption = Annotated[Format, typer.Option("--output-format", help="How to print the result.")]


def print_outcome(outcome: "Outcome", root: Path, form: Format, closing: str) -> None:
    """`closing` is the last word to a person: what was done, or what to do next."""
    from regfix.output import concise, data, full
    from regfix.output.screen import Screen
    from regfix.plan.diff import unified_diff

    if form is Format.JSON:
        print(data.document(data.outcome_record(outcome, root)))
    elif form is Format.DIFF:
        print_bytes(unified_diff(outcome.patch, root))
        tell("note", *concise.proof_lines(outcome))
    elif form is Format.CONCISE:
        print_lines(concise.outcome_lines(outcome))
    else:
        screen = Screen()
        full.show_outcome(screen, outcome)
        if closing:
            screen.paragraph(closing)


def finish(outcome: "Outcome", status: Status = Status.OK) -> Status:
    tell("note", *outcome.notes)
    tell("error", *outcome.errors)
    return Status.ERROR if outcome.errors else status
