"""`regfix explain`."""

import sys

from regfix.cli.options import COMPILING, FILES, with_run
from regfix.cli.outcomes import finish
from regfix.cli.run import Run
from regfix.cli.streams import Status, progress
from regfix.output.screen import Screen

_MOST_NAMED = 8


@with_run(FILES, COMPILING)
def explain(run: Run) -> Status:
    """Show how many registers are live at each line of a kernel.

    With no --kernel, it shows the one that is under most pressure.
    """
    from regfix.engine import explain as engine
    from regfix.output.explain import show_pressure

    with progress() as show:
        outcome, pressures = engine.explain(run.project, run.wanted(), show)
    screen, blocks = Screen(), sys.stdout.encoding.lower().startswith("utf")
    for pressure in pressures:
        show_pressure(screen, pressure, outcome.compilers, blocks=blocks)
    others = [kernel.name for kernel in engine.worst_first(outcome.kernels)[1:]]
    if others and not run.settings.kernel:
        named = ", ".join(others[:_MOST_NAMED]) + ", ..." * (len(others) > _MOST_NAMED)
        outcome.notes.append(f"--kernel NAME shows another kernel: {named}")
    if not pressures and not outcome.errors:
        outcome.errors.append("found no kernel whose source can be shown")
    return finish(outcome)
