"""Puts the page together. It loads nothing, and may run no script but its own."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from regfix.engine.explain import Pressure, worst_first
from regfix.engine.results import KernelResult, Outcome, Profile
from regfix.output import timings, words
from regfix.output.concise import proof_lines
from regfix.output.html.kernels import kernel_table
from regfix.output.html.listings import diff_card
from regfix.output.html.markup import tag
from regfix.output.html.sections import kernel_section
from regfix.output.screen import printable

# Each costs one more compile of its file.
MOST_WITH_BARS = 12


def kernels_with_bars(outcome: Outcome) -> list[KernelResult]:
    return worst_first(outcome.kernels)[:MOST_WITH_BARS]


def page(outcome: Outcome, pressures: Sequence[Pressure], command: str) -> bytes:
    script, style = _asset("page.js"), _asset("page.css")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"regfix {command}"),
        tag("style", style),
    )
    cards = _cards(outcome, pressures)
    body = tag("body", _header(outcome, command), *cards, tag("script", script))
    markup = tostring(tag("html", head, body, lang="en"), encoding="unicode", method="html")
    return f"<!doctype html>\n{printable(markup)}\n".encode()


def _asset(name: str) -> str:
    return files("regfix.output.html").joinpath(name).read_text(encoding="utf-8")


def _header(outcome: Outcome, command: str) -> Element:
    kernels = outcome.kernels
    measured = ", ".join(f"{target} with {name}" for target, name in outcome.compilers.items())
    totals = {
        "kernel" if len(kernels) == 1 else "kernels": len(kernels),
        "under pressure": sum(any(m.is_pressured for m in k.before) for k in kernels),
        "spilling": sum(any(each.resources.spill_bytes for each in k.before) for k in kernels),
        "patched": sum(bool(k.changes) for k in kernels) if command != "report" else None,
    }
    if not measured:
        totals |= {"under pressure": None, "spilling": None}
    subtitle = f"Measured for {measured}" if measured else "Nothing was measured"
    return tag(
        "header",
        tag("div", tag("h1", tag("b", "regfix"), f" {command}"), tag("p.faint", subtitle)),
        *(tag("p.total", tag("b", str(n)), label) for label, n in totals.items() if n is not None),
    )


def _profile_card(profile: Profile) -> Element:
    rows = (
        tag("tr", tag("td", name, title=name), *(tag("td.number", each) for each in figures))
        for *figures, name in timings.rows(profile)
    )
    heading = tag("header", tag("h2", timings.heading(profile)))
    return tag("section.card", heading, tag("table.kernels", tag("tbody", *rows)))


def _cards(outcome: Outcome, pressures: Sequence[Pressure]) -> Iterator[Element]:
    pressure_of = {id(pressure.kernel): pressure for pressure in pressures}
    kernels = worst_first(outcome.kernels)
    detailed = [
        k
        for k in kernels
        if id(k) in pressure_of or k.changes or k.offers or (k.timing and k.timing.tried)
    ]
    anchors = {id(kernel): f"kernel-{number}" for number, kernel in enumerate(detailed, 1)}
    if outcome.errors:
        yield tag("p.card.messages.errors", "\n".join(outcome.errors))
    if outcome.profile:
        yield _profile_card(outcome.profile)
    if listed := [kernel for kernel in kernels if not kernel.counted_as]:
        yield tag("section.card", kernel_table(listed, anchors))
    for kernel in detailed:
        pressure = pressure_of.get(id(kernel))
        yield kernel_section(kernel, pressure, outcome.compilers, anchors[id(kernel)])
    yield from map(diff_card, outcome.patch)
    notes = [*words.library_counts(kernels), *proof_lines(outcome), *outcome.notes]
    if len(kernels) > MOST_WITH_BARS:
        notes.append(
            f"Only the first {MOST_WITH_BARS} kernels have pressure bars; "
            "regfix explain shows them for any other."
        )
    if notes:
        yield tag("p.card.messages", "\n".join(notes))
