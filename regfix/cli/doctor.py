"""`regfix doctor`."""

import shlex

from regfix import __version__
from regfix.cli.options import COMPILING, FILES, with_run
from regfix.cli.run import Run
from regfix.cli.streams import progress
from regfix.errors import RegfixError
from regfix.gpu.targets import Dialect, Target
from regfix.output.screen import Part, Screen
from regfix.project.files import display
from regfix.project.unit import Unit
from regfix.system.installs import cache_folder
from regfix.system.pool import Pool
from regfix.system.process import Runner
from regfix.toolchains.find.choice import choose_targets

# What to say of one dialect on one target: a heading, and the lines under it.
Diagnosis = tuple[Part, list[str]]


@with_run({"arch": FILES["arch"], "compiler": COMPILING["compiler"]})
def doctor(run: Run) -> None:
    """Show the compilers found, and how to get a missing one."""
    from regfix.toolchains.find.discovery import find_compiler

    settings = run.settings
    units = (Unit(run.root, d, run.root, (), settings.compiler, settings.arch) for d in Dialect)
    cases = [(unit, target) for unit in units for target in choose_targets(unit)[0]]
    runner = Runner(settings.timeout)

    def diagnose(unit: Unit, target: Target) -> Diagnosis:
        try:
            found, passed = find_compiler(
                unit.dialect, target, unit.compiler, (), runner, afresh=True
            )
        except RegfixError as error:
            return ("missing", "yellow"), [str(error)]
        command = shlex.join(found.candidate.command)
        return (found.version, "green"), [command, *(f"passed over {why}" for why in passed)]

    with progress() as show, Pool() as pool:
        show("building a probe kernel with each compiler", 0, 1)
        diagnoses = list(pool.map(lambda case: diagnose(*case), cases))
    screen = Screen()
    screen.line((f"regfix {__version__}", "bold"))
    screen.line(("project  ", "dim"), display(run.root))
    screen.line(("cache    ", "dim"), str(cache_folder()))
    for (unit, target), (heading, lines) in zip(cases, diagnoses, strict=True):
        screen.gap()
        screen.line((f"{unit.dialect.upper()} for {target.name}", "bold"), "  ", heading)
        for line in lines:
            screen.paragraph(line, indent=2)
