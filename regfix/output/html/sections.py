"""One kernel's section: its staircases, its edits and its pressure bars."""

from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from regfix.engine.explain import Pressure
from regfix.engine.results import Change, KernelResult, Offer
from regfix.gpu.resources import Measurement
from regfix.output import words
from regfix.output.html.kernels import verdict_badge
from regfix.output.html.listings import pressure_panels
from regfix.output.html.markup import prose, tag
from regfix.output.html.staircase import staircase_chart
from regfix.output.html.variants import variants_figure
from regfix.output.timings import kernel_lines
from regfix.project.files import display

_MOST_LINES_NAMED = 6


def kernel_section(
    kernel: KernelResult, pressure: Pressure | None, compilers: Mapping[str, str], anchor: str
) -> Element:
    left = list(_staircases(kernel))
    if (figure := variants_figure(kernel)) is not None:
        left[:0] = [
            _list("Timed", [tag("li", line) for line in kernel_lines(kernel.timing)]),
            figure,
        ]
    if kernel.changes:
        left.append(_list("Edits", [*_edits(kernel.changes), *_grounds(kernel)]))
    left += [_offer(kernel, offer) for offer in kernel.offers]
    if kernel.advice:
        first_of_rule = {advice.rule: advice for advice in reversed(kernel.advice)}.values()
        advice = [_item(each.rule, [each.line], each.message) for each in first_of_rule]
        left.append(_list("Advice", advice))
    right = list(pressure_panels(pressure, compilers)) if pressure else []
    place = tag("span.faint", f"{display(kernel.path)}:{kernel.line}")
    return tag(
        "section.card",
        tag("header", tag("h2", kernel.name), place, verdict_badge(kernel)),
        tag("div.panels", *(tag("div", *side) for side in (left, right) if side)),
        id=anchor,
    )


def _staircases(kernel: KernelResult) -> Iterator[Element]:
    for before, after in words.worst_pairs(kernel.before, kernel.after):
        if (chart := staircase_chart(before, after)) is not None:
            name = words.instance_name(kernel, before)
            title = f"Occupancy on {before.resources.target.name}"
            title += f", {before.block_size} threads a block" if before.block_size else ""
            title += f", of {name}" if name != kernel.name else ""
            yield tag("figure", tag("figcaption", title), chart)


def _edits(changes: Sequence[Change]) -> Iterator[Element]:
    for rule in dict.fromkeys(change.rule for change in changes):
        first, *more = same = [change for change in changes if change.rule == rule]
        summary = first.summary + (f", and {words.count(len(more), 'more edit')}" if more else "")
        item = _item(rule, [change.line for change in same], summary)
        item.append(tag("p", *prose(first.reason)))
        for assumption in dict.fromkeys(c.assumption for c in same if c.assumption):
            item.append(tag("p", tag("span.badge.unsafe", "assumes"), " ", *prose(assumption)))
        for caveat in dict.fromkeys(c.caveat for c in same if c.caveat):
            item.append(tag("p", "Note: ", *prose(caveat)))
        yield item


def _offer(kernel: KernelResult, offer: Offer) -> Element:
    figures = [
        tag("li", f"{old.resources.target.name}: ", ", ".join(_changed(old, new)) or "no change")
        for old, new in words.worst_pairs(kernel.before, offer.after)
    ]
    figures += [tag("li", words.speed_up(offer.speed_up, "it"))] if offer.speed_up else []
    added = [change for change in offer.changes if change not in kernel.changes]
    title = f"With {' '.join(offer.options)}: {offer.verdict.value}"
    return _list(title, [*figures, *_edits(added), *_grounds(offer)])


def _changed(old: Measurement, new: Measurement | None) -> Iterator[str]:
    return (figure.text() for figure in words.figures(old, new) if figure.gain)


def _grounds(judged: KernelResult | Offer) -> Iterator[Element]:
    if judged.reason:
        yield tag("li", *prose(judged.reason))
    if judged.cost:
        yield tag("li", tag("span.badge.trade", "cost"), " ", *prose(judged.cost))


def _item(rule: str, lines: Sequence[int], text: str) -> Element:
    distinct = sorted(set(lines))
    named = ", ".join(map(str, distinct[:_MOST_LINES_NAMED]))
    named += ", ..." * (len(distinct) > _MOST_LINES_NAMED)
    where = tag("span.faint", f" (line{'s' * (len(distinct) > 1)} {named})")
    return tag("li", tag("span.badge.rule", rule), " ", *prose(text), where)


def _list(title: str, items: Sequence[Element]) -> Element:
    return tag("div", tag("h3", title), tag("ul.edits", *items))
