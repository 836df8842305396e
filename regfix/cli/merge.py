"""`regfix merge`."""

from pathlib import Path
from typing import Annotated

import typer

from regfix.baseline import baseline
from regfix.cli.options import option
from regfix.cli.streams import print_bytes, tell
from regfix.errors import RegfixError
from regfix.output.summary import PLAN_CUT_SHORT
from regfix.plan import store
from regfix.plan.diff import unified_diff
from regfix.plan.stored import kind_of
from regfix.project.config import find_root


def merge(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="The plan or baseline of every shard.")
    ],
    output: Annotated[Path | None, option("-o --output FILE", "Where the baseline goes.")] = None,
) -> None:
    """Join the results of --shard into the unsharded one.

    Baselines are written to --output. Plans become the saved plan, and its diff is printed.
    """
    if (kind_of(files[0]) == baseline.KIND) != bool(output):
        raise RegfixError("baselines need --output FILE, and plans take none")
    if output:
        baselines = [baseline.read_baseline(file) for file in files]
        baseline.write_baseline(output, baseline.merge_baselines(baselines))
        return
    root = find_root(Path.cwd())
    plan = store.merge_plans([store.read_plan(file) for file in files])
    patch = store.current_patch(root, plan)
    store.save_plan(root, plan)
    print_bytes(unified_diff(patch, root))
    if plan.is_cut_short:
        tell("note", PLAN_CUT_SHORT)
