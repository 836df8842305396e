"""The sortable table of every kernel, with a row for each instantiation and target."""

from collections.abc import Callable, Mapping, Sequence
from xml.etree.ElementTree import Element

from regfix.engine.results import KernelResult
from regfix.gpu.resources import Measurement
from regfix.output import words
from regfix.output.html.markup import Child, tag
from regfix.project.files import display

Row = tuple[KernelResult, str, Measurement | None, Measurement | None]

# How to read each figure, and whether more of it is better (1), worse (-1) or neither (0).
_FIGURES: dict[str, tuple[Callable[[Measurement], float | None], int]] = {
    "Registers": (lambda m: m.resources.registers, -1),
    "GRF mode": (lambda m: m.resources.grf_mode, 0),
    "AGPRs": (lambda m: m.resources.agprs, -1),
    "SGPRs": (lambda m: m.resources.sgprs, 0),
    "Spills, B": (lambda m: m.resources.spill_bytes, -1),
    "Scratch, B": (lambda m: m.resources.scratch_bytes, -1),
    "Shared, B": (lambda m: m.resources.shared_bytes, 0),
}


def kernel_table(kernels: Sequence[KernelResult], anchors: Mapping[int, str]) -> Element:
    """`anchors` has the section of each kernel that has one, by the kernel's `id`."""
    rows: list[Row] = []
    for kernel in kernels:
        own = words.rows(kernel, kernel.after)
        rows += [(kernel, *row) for row in own] or [(kernel, kernel.name, None, None)]
    measurements = [each for _, _, *pair in rows for each in pair if each]
    figures = [title for title, (read, _) in _FIGURES.items() if any(map(read, measurements))]
    judged = any(kernel.verdict for kernel in kernels)
    headers = [
        *(_header("th", title) for title in ("Kernel", "Place", "Target")),
        *(_header("th.number", title) for title in (*figures, "Occupancy")),
        _header("th", "Limited by"),
        _header("th", "Verdict") if judged else None,
    ]
    body = (_row(row, figures, anchors.get(id(row[0])), judged) for row in rows)
    return tag("table.kernels", tag("thead", tag("tr", *headers)), tag("tbody", *body))


def verdict_badge(kernel: KernelResult) -> Element | None:
    return tag(f"span.badge.{kernel.verdict}", kernel.verdict.value) if kernel.verdict else None


def _header(kind: str, title: str) -> Element:
    return tag(kind, tag("button", title), scope="col")


def _row(row: Row, figures: Sequence[str], anchor: str | None, judged: bool) -> Element:
    kernel, name, before, after = row
    now = after or before
    limit = words.brief_limit(now, ": ", "gives") if now else kernel.skipped or "not measured"
    return tag(
        "tr",
        tag("td", tag("a", name, href=f"#{anchor}") if anchor else name, title=name),
        tag("td.faint", f"{display(kernel.path)}:{kernel.line}"),
        tag("td", before.resources.target.name if before else None),
        *(_figure(before, after, title) for title in figures),
        _occupancy(before, after),
        tag("td", limit),
        tag("td", verdict_badge(kernel)) if judged else None,
    )


def _figure(before: Measurement | None, after: Measurement | None, title: str) -> Element:
    read, sense = _FIGURES[title]
    old = (before and read(before)) or 0
    new = (read(after) or 0) if after else old
    shown = _change(old, new, sense) if old or new else [tag("span.faint", "\N{EN DASH}")]
    return tag("td.number", *shown, data_value=old)


def _occupancy(before: Measurement | None, after: Measurement | None) -> Element:
    """Sorted by its share of the most, so that vendors compare."""
    if before is None:
        return tag("td.number", data_value=0)
    old, most = before.occupancy.waves, before.occupancy.max_waves
    change = _change(old, (after or before).occupancy.waves, 1)
    return tag("td.number", *change, tag("span.faint", f" of {most}"), data_value=old / most)


def _change(old: float, new: float, sense: int) -> list[Child]:
    if old == new:
        return [words.number(old)]
    style = "" if not sense else "better" if (new - old) * sense > 0 else "worse"
    return [f"{words.number(old)} → ", tag(f"span.{style}", words.number(new))]
