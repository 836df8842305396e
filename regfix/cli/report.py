"""`regfix report`."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from regfix.cli.html import print_page
from regfix.cli.options import COMPILING, FILES, ShardOption, with_run
from regfix.cli.outcomes import Format, finish, print_outcome
from regfix.cli.run import Run
from regfix.cli.streams import Status, print_lines, progress, tell
from regfix.errors import RegfixError
from regfix.gpu.architectures import parse_target
from regfix.gpu.targets import Vendor
from regfix.output.screen import Screen
from regfix.project.shards import Shard

if TYPE_CHECKING:
    from regfix.baseline.baseline import Baseline
    from regfix.baseline.gate import Comparison
    from regfix.engine.results import Outcome


class ReportFormat(StrEnum):
    FULL = "full"
    CONCISE = "concise"
    JSON = "json"
    MARKDOWN = "markdown"
    HTML = "html"


@with_run(FILES, COMPILING)
def report(
    run: Run,
    baseline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Show what changed since FILE; exit 1 if for the worse."),
    ] = None,
    write_baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Store the figures in FILE.")
    ] = None,
    from_log: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read a build or GTPin log instead of compiling."),
    ] = None,
    shard: ShardOption = None,
    output_format: Annotated[
        ReportFormat, typer.Option(help="How to print the result; markdown needs --baseline.")
    ] = ReportFormat.FULL,
) -> Status:
    """Show each kernel's registers, spills and occupancy."""
    from regfix.baseline import baseline as baselines
    from regfix.engine import report as engine

    if output_format is ReportFormat.MARKDOWN and not baseline:
        raise RegfixError("--output-format markdown shows changes, so it needs --baseline")
    if from_log:
        from regfix.cli.logs import report_from_log

        if baseline or write_baseline or shard or output_format is ReportFormat.HTML:
            raise RegfixError("--from-log goes with no baseline, --shard or html output")
        return report_from_log(run, from_log, Format(output_format))
    if output_format is ReportFormat.HTML and baseline:
        raise RegfixError("--output-format html does not show changes; markdown does")
    part = Shard.parse(shard) if shard else None
    stored = baselines.read_baseline(baseline) if baseline else None
    run = _for_targets_of(stored, run) if stored else run
    paths = run.wanted(part)
    with progress() as show:
        outcome = engine.report(run.project, paths, show)
    current = baselines.make_baseline(outcome, run.root, part)
    if write_baseline and outcome.errors:
        outcome.errors.append(f"{write_baseline} was not written, since it would lack kernels")
    elif write_baseline:
        baselines.write_baseline(write_baseline, current)
    if output_format is ReportFormat.HTML:
        print_page(run, outcome, "report")
        return finish(outcome)
    if not stored:
        _print_report(outcome, run.root, output_format)
        return finish(outcome)
    comparison = _compare(run, paths, stored, current, outcome)
    _print_comparison(comparison, outcome, run.root, output_format)
    return finish(outcome, Status.FOUND if comparison.failures else Status.OK)


def _for_targets_of(stored: "Baseline", run: Run) -> Run:
    """A gate must not depend on the GPU of the machine that happens to run it."""
    vendors: dict[str, set[Vendor]] = {}
    for entry in stored.entries:
        vendors.setdefault(entry.file, set()).add(parse_target(entry.target).vendor)
    everyone = set().union(*vendors.values())
    # SYCL is built for every target given, also those that only the HIP or CUDA files had.
    too_wide = any(Vendor.INTEL in own and own != everyone for own in vendors.values())
    if run.settings.arch or run.settings.build_path or too_wide:
        return run
    return replace(run, overrides={**run.overrides, "arch": tuple(stored.compilers)})


def _compare(
    run: Run, paths: list[Path], stored: "Baseline", current: "Baseline", outcome: "Outcome"
) -> "Comparison":
    from regfix.baseline.gate import compare

    seen = {*run.project.expand(paths), *(kernel.path for kernel in outcome.kernels)}
    whole = not (outcome.errors or run.settings.kernel)

    def is_gone(file: str) -> bool:
        path = run.root / file
        return whole and (path in seen or not path.exists())

    return replace(compare(stored, current, is_gone), complete=not outcome.errors)


def _print_report(outcome: "Outcome", root: Path, form: ReportFormat) -> None:
    from regfix.output.table import show_report

    if form is ReportFormat.FULL:
        show_report(Screen(), outcome)
    else:
        print_outcome(outcome, root, Format(form), "")


def _print_comparison(
    comparison: "Comparison", outcome: "Outcome", root: Path, form: ReportFormat
) -> None:
    from regfix.output import budget, data

    if form is ReportFormat.JSON:
        outcome.notes += comparison.notes
        record = data.outcome_record(outcome, root)
        print(data.document({**record, "baseline": budget.comparison_record(comparison)}))
    elif form is ReportFormat.MARKDOWN:
        print_lines(budget.comparison_markdown(comparison))
    else:
        if form is ReportFormat.FULL:
            budget.show_comparison(Screen(), comparison)
        else:
            print_lines(budget.comparison_lines(comparison))
        tell("note", *comparison.notes)
