"""`regfix report`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from regfix.baseline import baseline as baselines
from regfix.baseline.baseline import Baseline
from regfix.baseline.gate import Comparison, compare
from regfix.cli.options import COMPILING, FILES, ShardOption, option, with_run
from regfix.cli.outcomes import finish, print_outcome, print_page
from regfix.cli.run import Run
from regfix.cli.streams import Status, print_lines, progress, tell
from regfix.engine.results import Outcome
from regfix.errors import RegfixError
from regfix.gpu.architectures import parse_target
from regfix.gpu.targets import Vendor
from regfix.output import budget, data
from regfix.output.screen import Screen
from regfix.output.table import show_report
from regfix.project.project import Project
from regfix.project.shards import Shard

Format = Literal["full", "concise", "json", "markdown", "html"]


@with_run(FILES, COMPILING)
def report(
    run: Run,
    baseline: Annotated[
        Path | None,
        option("--baseline FILE", "Show what changed since FILE; exit 1 if for the worse."),
    ] = None,
    write_baseline: Annotated[
        Path | None, option("--write-baseline FILE", "Store the figures in FILE.")
    ] = None,
    from_log: Annotated[
        Path | None, option("--from-log FILE", "Read a build or GTPin log instead of compiling.")
    ] = None,
    shard: ShardOption = None,
    output_format: Annotated[
        Format, option("--output-format", "How to print the result; markdown needs --baseline.")
    ] = "full",
) -> Status:
    """Show each kernel's registers, spills and occupancy."""
    from regfix.engine import report as engine

    if output_format == "markdown" and not baseline:
        raise RegfixError("--output-format markdown shows changes, so it needs --baseline")
    if from_log:
        from regfix.cli.logs import report_from_log

        if baseline or write_baseline or shard or output_format == "html":
            raise RegfixError("--from-log goes with no baseline, --shard or html output")
        return report_from_log(run, from_log, output_format)
    if output_format == "html" and baseline:
        raise RegfixError("--output-format html does not show changes; markdown does")
    part = Shard.parse(shard) if shard else None
    stored = baselines.read_baseline(baseline) if baseline else None
    run = _for_targets_of(stored, run) if stored else run
    paths = run.wanted(part)
    if stored and not part:
        paths = [*paths, *_compiled_with(run.project, paths)]
    with progress() as show:
        outcome = engine.report(
            run.project, paths, show, locate_spills=not (stored or write_baseline)
        )
    current = baselines.make_baseline(outcome, run.root, part)
    if write_baseline and outcome.errors:
        outcome.errors.append(f"{write_baseline} was not written, since it would lack kernels")
    elif write_baseline:
        baselines.write_baseline(write_baseline, current)
    if stored:
        comparison = _compare(run, paths, stored, current, outcome)
        _print_comparison(comparison, outcome, run.root, output_format)
        return finish(outcome, Status.FOUND if comparison.failures else Status.OK)
    if output_format == "html":
        print_page(run, outcome, "report")
    elif output_format == "full":
        show_report(Screen(), outcome)
    else:
        print_outcome(outcome, run.root, output_format, "")
    return finish(outcome)


def _for_targets_of(stored: Baseline, run: Run) -> Run:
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


def _compiled_with(project: Project, paths: list[Path]) -> Iterator[Path]:
    """A hook names only what changed, and a header's macro or type can change any kernel."""
    for path in project.expand(paths):
        with suppress(RegfixError):  # the report says what is wrong with it
            yield from (
                unit.path for unit in project.units(path) if not project.excluded(unit.path)
            )


def _compare(
    run: Run, paths: list[Path], stored: Baseline, current: Baseline, outcome: Outcome
) -> Comparison:
    seen = {*run.project.expand(paths), *(kernel.path for kernel in outcome.kernels)}
    whole = not (outcome.errors or run.settings.kernel)

    def is_gone(file: str) -> bool:
        path = run.root / file
        return whole and (path in seen or not path.exists())

    comparison = compare(stored, current, is_gone, baselines.newly_counted(outcome, run.root))
    return replace(comparison, complete=not outcome.errors)


def _print_comparison(comparison: Comparison, outcome: Outcome, root: Path, form: Format) -> None:
    if form == "json":
        outcome.notes += comparison.notes
        record = data.outcome_record(outcome, root)
        print(data.document({**record, "baseline": budget.comparison_record(comparison)}))
    elif form == "markdown":
        print_lines(budget.comparison_markdown(comparison))
    else:
        if form == "full":
            budget.show_comparison(Screen(), comparison)
        else:
            print_lines(budget.comparison_lines(comparison))
        tell("note", *comparison.notes)
