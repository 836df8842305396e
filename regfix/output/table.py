"""The `full` output of `report`: a table for each target."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby

from regfix.engine.results import KernelResult, Outcome
from regfix.gpu.resources import Measurement, Resources
from regfix.gpu.targets import Target, Vendor
from regfix.output import words
from regfix.output.screen import Part, Screen
from regfix.project.files import display

Row = tuple[KernelResult, Measurement, str]

_NARROWEST_NAMES = 12


def show_report(screen: Screen, outcome: Outcome) -> None:
    by_target: dict[Target, list[Row]] = defaultdict(list)
    for kernel in (each for each in outcome.kernels if not each.counted_as):
        for name, measurement, _ in words.rows(kernel):
            by_target[measurement.resources.target].append((kernel, measurement, name))
    for target, rows in by_target.items():
        screen.gap()
        compiler = outcome.compilers.get(target.name)
        spills = any(measurement.resources.spill_bytes for _, measurement, _ in rows)
        remarks = ", ".join(filter(None, [compiler, None if spills else "no spills"]))
        screen.line((target.name, "bold"), (f"  {remarks}".rstrip(), "dim"))
        _show_table(screen, target, rows)
    screen.gap()
    for line in words.library_counts(outcome.kernels):
        screen.line((line, "dim"))
    for kernel in outcome.kernels:
        if not kernel.before:
            where = f"{display(kernel.path)}:{kernel.line}"
            screen.paragraph(f"{where}: {kernel.name}: {kernel.skipped or 'not measured'}")
    if not outcome.kernels and not outcome.errors:
        screen.line("No kernels found.")


def _show_table(screen: Screen, target: Target, rows: Sequence[Row]) -> None:
    columns = _columns(target, [measurement for _, measurement, _ in rows])
    widths = {title: max(len(title), *map(len, cells)) for title, cells in columns.items()}
    limits = [words.brief_limit(measurement, ", ", "→") for _, measurement, _ in rows]
    names = [name for *_, name in rows]
    digits = max(len(str(kernel.line)) for kernel, *_ in rows) + 2
    spare = screen.width - (digits + 2) - sum(width + 2 for width in widths.values())
    # Where the limiters do not fit beside the figures, they go under them.
    beside = spare - 2 - max(map(len, limits)) >= min(max(map(len, names)), _NARROWEST_NAMES)
    if beside:
        spare -= 2 + max(map(len, limits))
    room = min(max(map(len, names)), max(spare, 0))
    margin = " " * (digits + 2 + room)
    titles = "".join(f"  {title:>{width}}" for title, width in widths.items())
    screen.line((margin + titles + "  limited by" * (beside and any(limits)), "dim"))
    for path, indices in groupby(range(len(rows)), lambda index: rows[index][0].path):
        screen.line((display(path), "cyan"))
        for index in indices:
            kernel, measurement, _ = rows[index]
            lead: list[Part] = [(f"{kernel.line:>{digits}}  ", "dim"), names[index].ljust(room)]
            if len(names[index]) > room:
                screen.line(*lead)
                lead = [margin]
            cells = [_cell(title, columns[title][index], widths[title]) for title in columns]
            screen.line(*lead, *cells, f"  {limits[index]}".rstrip() * beside)
            below = [f"limited by {limits[index]}"] if limits[index] and not beside else []
            if below := below + _scratch_causes(measurement.resources):
                screen.phrases([(remark, "dim") for remark in below], indent=digits + 4)
            if use := words.scratch_use(kernel, measurement.resources):
                screen.paragraph(use, indent=digits + 4, style="dim")


def _columns(target: Target, measurements: Sequence[Measurement]) -> dict[str, list[str]]:
    """A column that would hold only zeros is left out. Sizes are in bytes."""
    terms = words.TERMS[target.vendor]
    intel = target.vendor is Vendor.INTEL
    readers: dict[str, Callable[[Resources], int | None]] = {
        "GRF mode": lambda r: r.grf_mode,
        "SIMD": lambda r: r.simd_width * intel,
        terms.registers: lambda r: r.registers,
        "AGPRs": lambda r: r.agprs,
        "SGPRs": lambda r: r.sgprs,
        "spills": lambda r: r.spill_bytes,
        terms.scratch: lambda r: r.scratch_bytes,
        terms.shared: lambda r: r.shared_bytes,
        "dynamic": lambda r: r.dynamic_shared_bytes,
    }
    columns = {}
    for title, read in readers.items():
        values = [read(measurement.resources) for measurement in measurements]
        unit = " B" if title in ("spills", terms.scratch, terms.shared, "dynamic") else ""
        if any(values):
            columns[title] = [f"{value}{unit}" if value else "-" for value in values]
    occupancies = (measurement.occupancy for measurement in measurements)
    return columns | {terms.waves: [f"{words.number(o.waves)}/{o.max_waves}" for o in occupancies]}


def _cell(title: str, text: str, width: int) -> Part:
    style = "dim" if text == "-" else "red" if title == "spills" else ""
    return f"  {text:>{width}}", style


def _scratch_causes(resources: Resources) -> list[str]:
    """What the `spills` column leaves unexplained."""
    causes = {
        "B in local arrays": words.array_bytes(resources),
        "B for the math library": resources.library_bytes,
        "SGPRs spilled": resources.sgpr_spills,
    }
    return [f"{amount} {cause}" for cause, amount in causes.items() if amount]
