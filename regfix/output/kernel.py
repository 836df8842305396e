"""One kernel in the `full` output: its figures, edits, offers and advice."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from regfix.engine.results import Advice, Change, KernelResult, Offer, Search
from regfix.gpu.resources import Measurement
from regfix.output import timings, words
from regfix.output.screen import Part, Screen
from regfix.project.files import display
from regfix.search.model import Pair
from regfix.search.verdict import Verdict

_VERDICT_STYLES = {
    Verdict.CONFIRMED: "bold green",
    Verdict.TRADE: "bold yellow",
    Verdict.REJECTED: "bold red",
    Verdict.UNMEASURED: "yellow",
    Verdict.FASTER: "bold green",
}
# Past this the rest is counted; the diff and `--output-format json` leave nothing out.
MOST_OF_A_RULE = 4


def show_kernel(screen: Screen, kernel: KernelResult) -> None:
    screen.gap()
    skipped = "not tuned" if kernel.timing else "not analysed"
    status: Part = (skipped if kernel.skipped else "no edit found that helps", "dim")
    if kernel.verdict:
        status = (kernel.verdict.value, _VERDICT_STYLES[kernel.verdict])
    elif kernel.changes and kernel.timing:
        status = ("changed along with another kernel", "dim")
    elif kernel.offers:
        status = ("needs an option", "dim")
    show_heading(screen, kernel, status)
    show_figures(screen, kernel, kernel.after, 2)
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


def show_heading(screen: Screen, kernel: KernelResult, status: Part) -> None:
    where = f"{display(kernel.path)}:{kernel.line}"
    rows = words.rows(kernel)
    is_folded = kernel.is_layered or len(rows) < len(kernel.before)
    name = rows[0][0] if rows and is_folded else kernel.name
    screen.line((where, "cyan"), "  ", (name, "bold"), "  ", status)


def show_figures(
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
    for name, measured in list(instances.items())[:MOST_OF_A_RULE]:
        if len(instances) > 1:
            screen.line(" " * indent, (name, "dim"))
        for old, new in dict.fromkeys(measured):
            phrases = [(figure.text(), _style(figure)) for figure in words.figures(old, new)]
            screen.phrases(phrases, old.resources.target.name.ljust(width), indent=indent)
            if limits and (limit := _limit(old, new)):
                screen.paragraph(limit, indent=indent + width, style="dim")
    show_rest(screen, len(instances) - MOST_OF_A_RULE, "instantiation", indent)


def _show_pairs(screen: Screen, kernel: KernelResult, pairs: Sequence[Pair]) -> None:
    before, after = zip(*pairs, strict=True)
    show_figures(screen, replace(kernel, before=before), after, 4, limits=False)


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
        shown = list(alike.values())[:MOST_OF_A_RULE]
        screen.gap()
        screen.line("  ", (rule, "magenta"))
        reasons = set()
        for place, edits in zip(_places(kernel, shown), shown, strict=True):
            [summary] = words.folded(edit.summary for edit in edits)
            screen.paragraph(summary, (place, "dim"), indent=4)
            if edits[0].reason not in reasons:
                screen.paragraph(edits[0].reason, indent=4 + len(place), style="dim")
            reasons.add(edits[0].reason)
        show_rest(screen, len(same) - sum(map(len, shown)), "edit", 4)
        _show_conditions(screen, same)


def _show_offer(screen: Screen, kernel: KernelResult, offer: Offer) -> None:
    screen.gap()
    verdict = (offer.verdict.value, _VERDICT_STYLES[offer.verdict].removeprefix("bold "))
    screen.line("  with ", (" ".join(offer.options), "bold"), "  ", verdict)
    if offer.sides:
        _show_pairs(screen, kernel, offer.sides)
    elif offer.after:
        show_figures(screen, kernel, offer.after, 4, limits=False)
    if offer.speed_up:
        screen.paragraph(words.speed_up(offer.speed_up, "it"), indent=4)
    if offer.reason:
        screen.paragraph(offer.reason, indent=4)
    if offer.cost:
        screen.paragraph(offer.cost, ("cost: ", "yellow"), indent=4)
    added = [change for change in offer.changes if change not in kernel.changes]
    for rule in dict.fromkeys(change.rule for change in added):
        own = sorted((c for c in added if c.rule == rule), key=lambda c: (c.path, c.line))
        [place] = _places(kernel, [[each for each in own if each.path == own[0].path]])
        screen.paragraph(f"{_in_brief(own)} ({place.strip()})", (rule, "magenta"), ": ", indent=4)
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
        shown = same[:MOST_OF_A_RULE]
        for place, advice in zip(_places(kernel, [[a] for a in shown]), shown, strict=True):
            screen.paragraph(advice.message, (place, "dim"), indent=4)
        show_rest(screen, len(same) - len(shown), "place", 4)


def _places(kernel: KernelResult, groups: Sequence[Sequence[Change | Advice]]) -> list[str]:
    """Where each group lies, all of one width."""
    places = []
    for first, last in ((group[0], group[-1]) for group in groups):
        one = first.line == last.line
        lead = f"{first.path.name}:" if first.path != kernel.path else "line " if one else "lines "
        places.append(f"{lead}{first.line}" if one else f"{lead}{first.line}-{last.line}")
    return [place.ljust(max(map(len, places)) + 2) for place in places]


def show_rest(screen: Screen, rest: int, noun: str, indent: int) -> None:
    if rest > 0:
        screen.line(" " * indent, (f"and {words.count(rest, f'more {noun}')}", "dim"))
