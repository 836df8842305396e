"""The last sentence of each command: what was done, and what to do next."""

from regfix.engine.results import Checked, Outcome
from regfix.output.timings import REPLAYED
from regfix.output.words import count, speed_up
from regfix.plan.diff import line_changes
from regfix.plan.patch import Patch
from regfix.project.files import display
from regfix.search.verdict import Verdict

PLAN_CUT_SHORT = "--time-limit ended the search for this plan early, so there may be more to gain."


def suggested(outcome: Outcome) -> str:
    if not outcome.patch:
        return _nothing(outcome)
    found = f"A patch for {_size(outcome.patch)}{_measured(outcome)}"
    return "\n".join([found, _more(outcome), "Run `regfix apply` to make it."])


def applied(outcome: Outcome) -> str:
    if not outcome.patch:
        has_searched = outcome.kernels or outcome.errors or outcome.unreached
        return _nothing(outcome) if has_searched else "Nothing to apply."
    return "\n".join([f"Patched {_size(outcome.patch)}{_measured(outcome)}", _more(outcome)])


def cut_short(*, is_cached: bool) -> str:
    rerun = "continues from the cache" if is_cached else "starts over, since the cache is off"
    return f"--time-limit ended the search early. The next run {rerun}."


def checked(result: Checked, patch: Patch, fixed: int) -> str:
    left = len(result.diagnostics)
    if fixed:
        ending = f"; {left} left." if left else "."
        return f"Fixed {count(fixed, 'finding')} in {_size(patch)}{ending}"
    fixable = f"; `--fix` mends {len(result.fixed)}" if result.fixed else ""
    return f"{count(left, 'finding')}{fixable}. `regfix suggest` measures what they cost."


def _size(patch: Patch) -> str:
    changes = [change for file in patch for change in line_changes(file)]
    added, removed = sum(len(c.lines) for c in changes), sum(c.end - c.start for c in changes)
    files = display(patch[0].path) if len(patch) == 1 else count(len(patch), "file")
    return f"{files} (+{added} -{removed})"


def _measured(outcome: Outcome) -> str:
    if outcome.speed_up:
        return f", with which {speed_up(outcome.speed_up)}."
    if outcome.profile and (gain := outcome.profile.speed_up):
        return f", with which {speed_up(gain, REPLAYED)}."
    verdicts = {kernel.verdict for kernel in outcome.kernels if kernel.verdict}
    if Verdict.UNMEASURED in verdicts:
        return ", unmeasured." if len(verdicts) == 1 else ", in part unmeasured."
    compilers = " and ".join(dict.fromkeys(outcome.compilers.values()))
    return f", measured with {compilers}." if compilers else "."


def _more(outcome: Outcome) -> str:
    offered = [kernel for kernel in outcome.kernels if kernel.offers]
    needed = {offer.options for kernel in offered for offer in kernel.offers}
    if not offered:
        return ""
    alone = sorted((options[0] for options in needed if len(options) == 1), reverse=True)
    together = [" and ".join(options) for options in needed if len(options) > 1]
    listed = ", or with ".join(filter(None, [" or ".join(alone), *together]))
    return f"There is more to gain for {count(len(offered), 'kernel')} with {listed}."


def _nothing(outcome: Outcome) -> str:
    if outcome.unreached:
        return f"No patch so far.\n{_more(outcome)}"
    if not outcome.kernels:
        return "" if outcome.errors else "No kernels found."
    return f"No patch.\n{_more(outcome)}"
