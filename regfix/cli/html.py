"""`--output-format html`."""

from typing import TYPE_CHECKING

from regfix.cli.run import Run
from regfix.cli.streams import print_bytes, progress

if TYPE_CHECKING:
    from regfix.engine.results import Outcome


def print_page(run: Run, outcome: "Outcome", command: str) -> None:
    from regfix.engine.explain import pressures_of
    from regfix.output.html.page import kernels_with_bars, page

    with progress() as show:
        pressures = pressures_of(run.project, run.paths, outcome, kernels_with_bars(outcome), show)
    print_bytes(page(outcome, pressures, command))
