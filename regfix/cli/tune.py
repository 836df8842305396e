"""`regfix tune`."""

import math
from typing import Annotated

from regfix.cli.options import (
    COMPILING,
    FILES,
    PROVING,
    RULES,
    SEARCHING,
    ShardOption,
    TimeLimitOption,
    option,
    with_run,
)
from regfix.cli.run import Run
from regfix.cli.streams import Status, progress
from regfix.cli.suggest import Format, propose
from regfix.engine.results import Outcome
from regfix.errors import RegfixError
from regfix.project.shards import Shard

_RUN = option("--run CMD", "Your program, already built. It is run as given, several times.")
_TOLERANCE = option("--tolerance NORM", "How far results may differ, as a relative norm.")


@with_run(FILES, RULES, SEARCHING, PROVING, COMPILING)
def tune(
    run: Run,
    command: Annotated[str, _RUN],
    search_seconds: TimeLimitOption = math.inf,
    tolerance: Annotated[float, _TOLERANCE] = 1e-5,
    shard: ShardOption = None,
    output_format: Format = "full",
) -> Status:
    """Time variants in your own program, and plan the fastest.

    It needs an NVIDIA GPU. The program runs once to its end, and is then rerun and ended early.
    No source is changed. Exits with 1 if there is a patch, 0 if there is none, 2 on an error.
    """
    if not command.strip():
        raise RegfixError("--run is empty; give it a shell command")
    if not 0 <= tolerance < math.inf:
        raise RegfixError("--tolerance must be a number, 0 or more")
    if not run.settings.verify:
        raise RegfixError("`regfix tune` measures everything, so it cannot run with --no-verify")

    def search(run: Run, shard: Shard | None) -> Outcome:
        from regfix.timing.prove import prove_patch
        from regfix.tuning import run as tuning

        timeout = run.commands.time_limit
        request = tuning.Request(command, timeout, tolerance, search_seconds, shard is not None)
        with progress() as show:
            outcome = tuning.tune(run.project, run.wanted(shard, editing=True), request, show)
            if run.commands and outcome.patch:
                return prove_patch(run.project, outcome, run.commands, show)
            return outcome

    return propose(run, search, shard, output_format, "tune")
