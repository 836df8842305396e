"""Source text on the page: pressure bars beside a kernel, and the diff."""

from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

from regfix.engine.explain import NEAR_PEAK, Line, Pressure
from regfix.output import words
from regfix.output.explain import caption, values_caption
from regfix.output.html.markup import tag
from regfix.plan.diff import hunks
from regfix.plan.patch import FilePatch
from regfix.project.files import display
from regfix.source.lexing import source_text

_DIFF_STYLES = {b"+": "added", b"-": "removed", b"@": "hunk"}
_MOST_VALUES = 60


def pressure_panels(pressure: Pressure, compilers: Mapping[str, str]) -> Iterator[Element]:
    rows, peak = [], pressure.peak
    for index, listing in enumerate(pressure.listings):
        if index:
            rows.append(tag("tr.hunk", tag("td", display(listing[0].path), colspan=4)))
        rows += [_bar_row(line, peak) for line in listing]
    when = ", before the patch" if pressure.kernel.changes else ""
    yield tag(
        "figure",
        tag("figcaption", caption(pressure, compilers) + when),
        tag("div.pressure", tag("table.source", *rows), tabindex=0),
    )
    if pressure.values:
        yield tag("div", tag("h3", values_caption(pressure)), tag("ul.values", *_values(pressure)))


def diff_card(file: FilePatch) -> Element:
    lines = (chunk.partition(b"\n")[0] for chunk in hunks(file))
    rows = (
        tag(f"tr.{_DIFF_STYLES.get(line[:1], '')}", tag("td", source_text(line))) for line in lines
    )
    heading = tag("header", tag("h2", display(file.path)), tag("span.faint", "the patch"))
    return tag("section.card", heading, tag("table.source", *rows))


def _bar_row(line: Line, peak: Line) -> Element:
    share = (line.live or 0) / (peak.live or 1)
    style = "peak" if line is peak and peak.live else "high" if share >= NEAR_PEAK else ""
    return tag(
        f"tr.{style}",
        tag("td.faint", str(line.number)),
        tag("td.count", None if line.live is None else str(line.live)),
        tag("td", tag("div.bar", tag("i", style=f"width:{share:.0%}"))),
        tag("td", source_text(line.text)),
    )


def _values(pressure: Pressure) -> Iterator[Element]:
    for value in pressure.values[:_MOST_VALUES]:
        held = f"{words.count(value.registers, 'register')}, lines {value.first} to {value.last}"
        span = tag("span.faint", f" {value.first}\N{EN DASH}{value.last}")
        bulk = tag("b", f" {value.registers} registers") if value.registers > 2 else None
        yield tag("li", tag("code", value.name), bulk, span, title=held)
    if rest := pressure.values[_MOST_VALUES:]:
        yield tag("li.faint", f"and {len(rest)} more")
