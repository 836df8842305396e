"""The `full` output of `suggest` and `apply`: each kernel's figures and edits, then the diff."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import filterfalse, groupby
from pathlib import Path

from regfix.engine.results import Advice, Change, KernelResult, Offer, Outcome, Search, Unreached
from regfix.gpu.resources import Measurement
from regfix.output import timings, words
from regfix.output.screen import Part, Screen
from regfix.plan.diff import hunks
from regfix.plan.patch import Patch
from regfix.project.files import display
from regfix.search.model import Pair
from regfix.search.verdict import Verdict
from regfix.source.lexing import source_text

_VERDICT_STYLES = {
    Verdict.CONFIRMED: "bold green",
    Verdict.TRADE: "bold yellow",
    Verdict.REJECTED: "bold red",
    Verdict.UNMEASURED: "yellow",
    Verdict.FASTER: "bold green",
}
_DIFF_STYLES = {b"+": "green", b"-": "red", b"@": "dim", b"\\": "dim"}
# Past these the rest is counted; the diff and `--output-format json` leave nothing out.
_MOST_OF_A_RULE = 4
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
            _show_kernel(screen, kernel)
    else:
        listed = [kernel for kernel in kernels if not kernel.counted_as]
        for kernel in filterfalse(_is_quiet, listed):
            _show_kernel(screen, kernel)
        _show_quiet(screen, list(filter(_is_quiet, listed)))
        for line in words.library_counts(kernels):
            screen.line((line, "dim"))
    for dropped in outcome.dropped:
        screen.gap()
        screen.paragraph(dropped.cause, ("dropped: ", "yellow"))
        for change in dropped.changes[:_MOST_OF_A_RULE]:
            place = (f"{display(change.path)}:{change.line}  ", "dim")
            screen.paragraph(change.summary, place, (change.rule, "magenta"), ": ", indent=2)
        _show_rest(screen, len(dropped.changes), "edit", 2)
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
        _show_rest(screen, len(same) - _MOST_UNREACHED, "kernel" if same[0].kernel else "file", 2)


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
        _show_heading(screen, kernel, ("under no pressure" if kernel.before else "no edits", "dim"))
        _show_figures(screen, kernel, (), 2)


def _show_kernel(screen: Screen, kernel: KernelResult) -> None:
    screen.gap()
    skipped = "not tuned" if kernel.timing else "not analysed"
    status: Part = (skipped if kernel.skipped else "no edit found that helps", "dim")
    if kernel.verdict:
        status = (kernel.verdict.value, _VERDICT_STYLES[kernel.verdict])
    elif kernel.changes and kernel.timing:
        status = ("changed along with another kernel", "dim")
    elif kernel.offers:
        status = ("needs an option", "dim")
    _show_heading(screen, kernel, status)
    _show_figures(screen, kernel, kernel.after, 2)
    for line in timings.kernel_lines(kernel.timing):
        screen.paragraph(line, indent=2)
    if kernel.skipped:
        screen.paragraph(kernel.skipped, indent=2)
    if kernel.reason:
        screen.paragraph(kernel.reason, indent=2)
    if kernel.cost:
        screen.paragraph(kernel.cost, ("cost: ", "yellow"), indent=2)
    _show_changes(screen, kernel, kernel.changes)
    for offer in kernel.offers:
        _show_offer(screen, kernel, offer)
    _show_advice(screen, kernel)
    if kernel.search:
        _show_search(screen, kernel, kernel.search)


def _show_search(screen: Screen, kernel: KernelResult, search: Search) -> None:
    screen.gap()
    tried = f"{words.count(search.variants, 'variant')}, with {', '.join(search.rules)}"
    screen.paragraph(
        tried if search.variants else "no rule has an edit", ("tried: ", "dim"), indent=2
    )
    for miss in search.misses:
        screen.paragraph(_in_brief(miss.changes), ("near: ", "dim"), indent=2)
        _show_pairs(screen, kernel, miss.pairs)
        screen.paragraph(f"but {miss.why_not}", indent=4, style="dim")
    if search.peak:
        path, line = search.peak
        where = f"line {line}" if path == kernel.path else f"{display(path)}:{line}"
        held = ", ".join(f"`{name}` {registers}" for name, registers in search.held)
        text = f"at {where}, by the source, these hold the most registers: {held}"
        screen.paragraph(text, ("peak: ", "dim"), indent=2)


def _show_heading(screen: Screen, kernel: KernelResult, status: Part) -> None:
    where = f"{display(kernel.path)}:{kernel.line}"
    name = next((row[0] for row in words.rows(kernel) if kernel.is_layered), kernel.name)
    screen.line((where, "cyan"), "  ", (name, "bold"), "  ", status)


def _show_figures(
    screen: Screen,
    kernel: KernelResult,
    after: tuple[Measurement, ...],
    indent: int,
    limits: bool = True,
) -> None:
    width = max((len(m.resources.target.name) for m in kernel.before), default=0) + 2
    instances: dict[str, list[tuple[Measurement, Measurement | None]]] = {}
    for name, old, new in words.rows(kernel, after):
        instances.setdefault(name, []).append((old, new))
    for name, measured in list(instances.items())[:_MOST_OF_A_RULE]:
        if len(instances) > 1:
            screen.line(" " * indent, (name, "dim"))
        for old, new in dict.fromkeys(measured):
            phrases = [(figure.text(), _style(figure)) for figure in words.figures(old, new)]
            screen.phrases(phrases, old.resources.target.name.ljust(width), indent=indent)
            if limits and (limit := _limit(old, new)):
                screen.paragraph(limit, indent=indent + width, style="dim")
    _show_rest(screen, len(instances) - _MOST_OF_A_RULE, "instantiation", indent)


def _show_pairs(screen: Screen, kernel: KernelResult, pairs: Sequence[Pair]) -> None:
    before, after = zip(*pairs, strict=True)
    _show_figures(screen, replace(kernel, before=before), after, 4, limits=False)


def _limit(old: Measurement, new: Measurement | None) -> str | None:
    if new is None or words.limit(old) is None:
        return words.limit(new or old)
    if now := words.limit(new):
        return f"still {now}" if words.limiter(old) == words.limiter(new) else f"then {now}"
    return f"no longer limited by {words.limiter(old)}"


def _style(figure: words.Figure) -> str:
    return "green" if figure.gain > 0 else "red" if figure.gain < 0 else ""


def _show_changes(screen: Screen, kernel: KernelResult, changes: Iterable[Change]) -> None:
    ordered = sorted(changes, key=lambda change: (change.rule, change.path, change.line))
    for rule, group in groupby(ordered, lambda change: change.rule):
        same = list(group)
        alike: dict[tuple[Path, str], list[Change]] = {}
        for change in same:
            alike.setdefault((change.path, words.pattern(change.summary)), []).append(change)
        shown = list(alike.values())[:_MOST_OF_A_RULE]
        screen.gap()
        screen.line("  ", (rule, "magenta"))
        reasons = set()
        for place, edits in zip(_places(kernel, shown), shown, strict=True):
            [summary] = words.folded(edit.summary for edit in edits)
            screen.paragraph(summary, (place, "dim"), indent=4)
            if edits[0].reason not in reasons:
                screen.paragraph(edits[0].reason, indent=4 + len(place), style="dim")
            reasons.add(edits[0].reason)
        _show_rest(screen, len(same) - sum(map(len, shown)), "edit", 4)
        _show_conditions(screen, same)


def _show_offer(screen: Screen, kernel: KernelResult, offer: Offer) -> None:
    screen.gap()
    verdict = (offer.verdict.value, _VERDICT_STYLES[offer.verdict].removeprefix("bold "))
    screen.line("  with ", (" ".join(offer.options), "bold"), "  ", verdict)
    if offer.sides:
        _show_pairs(screen, kernel, offer.sides)
    elif offer.after:
        _show_figures(screen, kernel, offer.after, 4, limits=False)
    if offer.speed_up:
        screen.paragraph(words.speed_up(offer.speed_up, "it"), indent=4)
    if offer.reason:
        screen.paragraph(offer.reason, indent=4)
    if offer.cost:
        screen.paragraph(offer.cost, ("cost: ", "yellow"), indent=4)
    added = [change for change in offer.changes if change not in kernel.changes]
    for rule in dict.fromkeys(change.rule for change in added):
        text = _in_brief(change for change in added if change.rule == rule)
        screen.paragraph(text, (rule, "magenta"), ": ", indent=4)
    _show_conditions(screen, added)


def _in_brief(changes: Iterable[Change]) -> str:
    first, *more = words.folded(change.summary for change in changes)
    return first + (f", and {words.count(len(more), 'more edit')}" if more else "")


def _show_conditions(screen: Screen, changes: Sequence[Change]) -> None:
    for assumption in words.folded(change.assumption for change in changes if change.assumption):
        screen.paragraph(assumption, ("assumes: ", "yellow"), indent=4)
    for caveat in words.folded(change.caveat for change in changes if change.caveat):
        screen.paragraph(caveat, ("note: ", "dim"), indent=4, style="dim")


def _show_advice(screen: Screen, kernel: KernelResult) -> None:
    ordered = sorted(kernel.advice, key=lambda advice: (advice.rule, advice.path, advice.line))
    for rule, group in groupby(ordered, lambda advice: advice.rule):
        same = list(group)
        screen.gap()
        screen.line("  ", (rule, "magenta"), ("  no edit", "dim"))
        shown = same[:_MOST_OF_A_RULE]
        for place, advice in zip(_places(kernel, [[a] for a in shown]), shown, strict=True):
            screen.paragraph(advice.message, (place, "dim"), indent=4)
        _show_rest(screen, len(same) - len(shown), "place", 4)


def _places(kernel: KernelResult, groups: Sequence[Sequence[Change | Advice]]) -> list[str]:
    """Where each group lies, all of one width."""
    places = []
    for first, last in ((group[0], group[-1]) for group in groups):
        one = first.line == last.line
        lead = f"{first.path.name}:" if first.path != kernel.path else "line " if one else "lines "
        places.append(f"{lead}{first.line}" if one else f"{lead}{first.line}-{last.line}")
    return [place.ljust(max(map(len, places)) + 2) for place in places]


def _show_rest(screen: Screen, rest: int, noun: str, indent: int) -> None:
    if rest > 0:
        screen.line(" " * indent, (f"and {words.count(rest, f'more {noun}')}", "dim"))
