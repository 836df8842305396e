"""The `full` output of `suggest` and `apply`: which kernels are shown, and then the diff."""

from collections.abc import Sequence
from itertools import filterfalse

from regfix.engine.results import KernelResult, Outcome, Unreached
from regfix.output import timings, words
from regfix.output.kernel import MOST_OF_A_RULE, show_figures, show_heading, show_kernel, show_rest
from regfix.output.screen import Part, Screen
from regfix.plan.diff import hunks
from regfix.plan.patch import Patch
from regfix.project.files import display
from regfix.source.lexing import source_text

_DIFF_STYLES = {b"+": "green", b"-": "red", b"@": "dim", b"\\": "dim"}
# Past these the rest is counted; the diff and `--output-format json` leave nothing out.
_MOST_NAMED = 3
_MOST_UNREACHED = 10


def show_outcome(screen: Screen, outcome: Outcome) -> None:
    # Those with edits come last, next to the diff.
    kernels = sorted(outcome.kernels, key=lambda k: (bool(k.changes), bool(k.offers)))
    unreached = {each.key for each in outcome.unreached}
    kernels = [k for k in kernels if k.changes or k.offers or k.key not in unreached]
    if outcome.profile:
        timings.show_profile(screen, outcome.profile)
        for kernel in filter(_was_tuned, kernels):
            show_kernel(screen, kernel)
    else:
        listed = [kernel for kernel in kernels if not kernel.counted_as]
        for kernel in filterfalse(_is_quiet, listed):
            show_kernel(screen, kernel)
        _show_quiet(screen, list(filter(_is_quiet, listed)))
        for line in words.library_counts(kernels):
            screen.line((line, "dim"))
    for dropped in outcome.dropped:
        screen.gap()
        screen.paragraph(dropped.cause, ("dropped: ", "yellow"))
        for change in dropped.changes[:MOST_OF_A_RULE]:
            place = (f"{display(change.path)}:{change.line}  ", "dim")
            screen.paragraph(change.summary, place, (change.rule, "magenta"), ": ", indent=2)
        show_rest(screen, len(dropped.changes) - MOST_OF_A_RULE, "edit", 2)
    show_diff(screen, outcome.patch)
    _show_unreached(screen, outcome.unreached)
    screen.gap()


def show_diff(screen: Screen, patch: Patch) -> None:
    for file in patch:
        screen.gap()
        screen.line((f"--- {display(file.path)}", "bold"))
        screen.line((f"+++ {display(file.path)}", "bold"))
        for chunk in hunks(file):
            line = chunk.partition(b"\n")[0]
            screen.line((source_text(line), _DIFF_STYLES.get(line[:1], "")))


def _show_unreached(screen: Screen, unreached: Sequence[Unreached]) -> None:
    for state in dict.fromkeys(each.state for each in unreached):
        same = [each for each in unreached if each.state == state]
        screen.gap()
        screen.line((f"{state.capitalize()} within --time-limit:", "yellow"))
        for each in same[:_MOST_UNREACHED]:
            rest: list[Part] = (
                [(f":{each.line}", "cyan"), f"  {each.kernel}"] if each.kernel else []
            )
            screen.line("  ", (display(each.path), "cyan"), *rest)
        show_rest(screen, len(same) - _MOST_UNREACHED, "kernel" if same[0].kernel else "file", 2)


def _was_tuned(kernel: KernelResult) -> bool:
    """Or would have been. The profile shows why the others were not."""
    timing = kernel.timing
    return timing is not None and (timing.is_hot or bool(kernel.changes))


def _is_quiet(kernel: KernelResult) -> bool:
    if kernel.verdict or kernel.changes or kernel.offers:
        return False
    if kernel.skipped and not kernel.is_library:
        return False
    return (
        not any(each.is_pressured for each in kernel.before) if kernel.before else not kernel.advice
    )


def _show_quiet(screen: Screen, kernels: Sequence[KernelResult]) -> None:
    screen.gap()
    if len(kernels) > _MOST_NAMED:
        measured = all(kernel.before for kernel in kernels)
        what = "are under no pressure" if measured else "have no edits"
        screen.line((f"{len(kernels)} kernels {what}.", "dim"))
        return
    for kernel in kernels:
        show_heading(screen, kernel, ("under no pressure" if kernel.before else "no edits", "dim"))
        show_figures(screen, kernel, (), 2)
