"""Time against registers, as SVG, for the variants that `tune` tried."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from regfix.engine.results import KernelResult, Timing, Tried
from regfix.output.html.markup import tag

_WIDTH, _HEIGHT = 440, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 426, 26, 190
# Slower variants are drawn at this edge, so that the fast ones stay apart.
_SLOWEST = 2.0
_MOST_TICKS = 6


@dataclass(frozen=True)
class _Axis:
    ticks: list[float]
    start: int
    end: int

    def at(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        share = (min(value, high) - low) / (high - low)
        return round(self.start + share * (self.end - self.start), 1)


def variants_figure(kernel: KernelResult) -> Element | None:
    timing = kernel.timing
    if not (timing and timing.tried):
        return None
    registers = [each.registers for each in timing.tried]
    times = [min(1 / each.speed_up, _SLOWEST) for each in timing.tried]
    across = _Axis(_ticks(min(registers), max(registers), (8, 16, 32, 64)), _LEFT, _RIGHT)
    up = _Axis(_ticks(min(times), max(times), (0.02, 0.05, 0.1, 0.25, 0.5)), _BOTTOM, _TOP)
    chart = tag(
        "svg.staircase",
        *_grid(across, up),
        tag("text", "time, as a share of the original's", x=0, y=11),
        tag("text", "registers per thread", x=_RIGHT, y=_HEIGHT - 4, text_anchor="end"),
        *_dots(timing, across, up),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label="time against registers for each variant",
    )
    return tag("figure", tag("figcaption", "The variants timed; hollow ones spill"), chart)


def _ticks(low: float, high: float, steps: tuple[float, ...]) -> list[float]:
    step = next((each for each in steps if (high - low) / each < _MOST_TICKS - 1), steps[-1])
    first, last = math.floor(low / step), math.ceil(high / step)
    return [number * step for number in range(first, max(last, first + 1) + 1)]


def _grid(across: _Axis, up: _Axis) -> Iterator[Element]:
    for tick in up.ticks:
        yield tag("line.grid", x1=_LEFT, x2=_RIGHT, y1=up.at(tick), y2=up.at(tick))
        yield tag("text", f"{tick:.0%}", x=_LEFT - 8, y=up.at(tick) + 4, text_anchor="end")
    for tick in across.ticks:
        yield tag("text", f"{tick:g}", x=across.at(tick), y=_BOTTOM + 18, text_anchor="middle")


def _dots(timing: Timing, across: _Axis, up: _Axis) -> Iterator[Element]:
    def dot(each: Tried, kind: str, radius: float) -> Element:
        spills = f", {each.spill_bytes} B of spills" if each.spill_bytes else ""
        title = f"{each.registers} registers{spills}: {each.speed_up:.3f} times as fast"
        x, y = across.at(each.registers), up.at(1 / each.speed_up)
        return tag(kind, tag("title", title), cx=x, cy=y, r=radius)

    for each in timing.tried:
        yield dot(each, "circle.variant.spills" if each.spill_bytes else "circle.variant", 3)
    for each in filter(lambda each: each.role, timing.tried):
        x, y = across.at(each.registers), up.at(1 / each.speed_up)
        is_leftward = x > _RIGHT - 60
        anchor = "end" if is_leftward else "start"
        label = tag(
            "text", each.role, x=x + (-8 if is_leftward else 8), y=y - 7, text_anchor=anchor
        )
        yield tag(f"g.mark.{each.role}", dot(each, "circle", 5.5), label)
