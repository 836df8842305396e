"""The output of `explain`: the source beside bars of live registers."""

from collections.abc import Mapping, Sequence

from regfix.engine.explain import NEAR_PEAK, Line, Pressure
from regfix.output import words
from regfix.output.screen import Screen
from regfix.project.files import display
from regfix.source.lexing import source_text

_BAR_CELLS = 16
_EIGHTHS = " ▏▎▍▌▋▊▉"
_MOST_VALUES = 24
# By whether the line accesses scratch in a loop; None where it accesses none.
_SCRATCH_MARKS = {True: " scratch in loop", False: " scratch".ljust(16), None: " " * 16}


def caption(pressure: Pressure, compilers: Mapping[str, str]) -> str:
    if pressure.estimated or pressure.measurement is None:
        return "An estimate of the live registers, from the source alone"
    target = pressure.measurement.resources.target
    registers = words.TERMS[target.vendor].registers
    return f"Live {registers} on {target.name}, in the code from {compilers[target.name]}"


def values_caption(pressure: Pressure) -> str:
    line, peak = pressure.values_line, pressure.peak
    which = "the peak" if line is peak else f"{line.live} of the peak's {peak.live}"
    return f"Live at line {line.number} ({which}), estimated from the source, longest-lived first"


def show_pressure(
    screen: Screen, pressure: Pressure, compilers: Mapping[str, str], *, blocks: bool
) -> None:
    """`blocks` says whether the terminal can show block characters."""
    kernel, measurement = pressure.kernel, pressure.measurement
    name = words.instance_name(kernel, measurement) if measurement else kernel.name
    screen.gap()
    screen.line((f"{display(kernel.path)}:{kernel.line}", "cyan"), "  ", (name, "bold"))
    if measurement:
        facts = [figure.text() for figure in words.figures(measurement)]
        facts += filter(None, [words.limit(measurement)])
        screen.phrases(facts, f"{measurement.resources.target.name}  ", indent=2)
        if use := words.scratch_use(kernel, measurement.resources):
            screen.paragraph(use, indent=2)
    elif kernel.skipped:
        screen.paragraph(kernel.skipped, indent=2)
    screen.gap()
    screen.paragraph(f"{caption(pressure, compilers)}:", style="bold")
    for listing in pressure.listings:
        screen.gap()
        if listing[0].path != kernel.path:
            screen.line((display(listing[0].path), "cyan"))
        _show_listing(screen, listing, pressure, blocks)
    _show_values(screen, pressure)


def _show_listing(screen: Screen, lines: Sequence[Line], pressure: Pressure, blocks: bool) -> None:
    peak, measurement = pressure.peak, pressure.measurement
    most = peak.live or 1
    accessing = measurement.resources.scratch_lines if measurement else None
    in_loop = {(each.file, each.line): each.in_loop for each in accessing or ()}
    for line in lines:
        live, is_peak = line.live or 0, line is peak and bool(peak.live)
        style = "bold red" if is_peak else "yellow" if live >= NEAR_PEAK * most else "blue"
        screen.line(
            (f"{line.number:>5} ", "dim"),
            (f"{'' if line.live is None else live:>4} {_bar(live / most, blocks)}", style),
            (_SCRATCH_MARKS[in_loop.get((str(line.path), line.number))] * bool(in_loop), "red"),
            (" peak> " if is_peak else " " * 7, style),
            source_text(line.text).expandtabs(4),
        )


def _bar(share: float, blocks: bool) -> str:
    whole, eighths = divmod(round(share * _BAR_CELLS * 8), 8)
    bar = "█" * whole + _EIGHTHS[eighths].strip() if blocks else "#" * whole
    return bar.ljust(_BAR_CELLS)


def _show_values(screen: Screen, pressure: Pressure) -> None:
    shown, rest = pressure.values[:_MOST_VALUES], pressure.values[_MOST_VALUES:]
    if not shown:
        return
    screen.gap()
    screen.paragraph(f"{values_caption(pressure)}:", style="bold")
    screen.gap()
    width = max(len(value.name) for value in shown)
    for value in shown:
        screen.line(
            f"  {value.name:<{width}}  {words.count(value.registers, 'register'):<14}",
            (f"lines {value.first} to {value.last}", "dim"),
        )
    if rest:
        held = words.count(sum(value.registers for value in rest), "register")
        screen.phrases([value.name for value in rest], (f"and {held} in ", "dim"), indent=2)
