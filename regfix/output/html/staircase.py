"""Occupancy against registers, as SVG, with the kernel's place marked before and after."""

from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from regfix.gpu.occupancy import counted_registers, staircase
from regfix.gpu.resources import Measurement
from regfix.gpu.targets import Vendor
from regfix.output.html.markup import tag

_WIDTH, _HEIGHT = 440, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 34, 426, 26, 190
_LEAST_TICK_GAP = 22

Steps = list[tuple[int, float]]


@dataclass(frozen=True)
class _Scale:
    most: int
    max_waves: int

    def x(self, registers: float) -> float:
        share = min(registers, self.most) / self.most
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def y(self, waves: float) -> float:
        return round(_BOTTOM - waves / self.max_waves * (_BOTTOM - _TOP), 1)


def staircase_chart(before: Measurement, after: Measurement | None) -> Element | None:
    """None where the compiler does not count registers."""
    steps = _steps(after or before)
    if not steps:
        return None
    used = [counted_registers(each.resources) for each in (before, after) if each]
    scale = _Scale(min(steps[-1][0], max(128, 2 * max(used))), before.occupancy.max_waves)
    waves = "warps per SM" if before.resources.target.vendor is Vendor.NVIDIA else "waves per SIMD"
    outline = _path(steps, scale)
    return tag(
        "svg.staircase",
        *_axes(steps, scale),
        tag("text", waves, x=0, y=11),
        tag("text", "registers per thread", x=_RIGHT, y=_HEIGHT - 4, text_anchor="end"),
        tag("path.area", d=f"{outline}V{_BOTTOM}H{_LEFT}Z"),
        tag("path.steps", d=outline),
        # A launch bound or shared memory can change the steps themselves.
        tag("path.steps.old", d=_path(_steps(before), scale)) if _steps(before) != steps else None,
        _mark(before, "before" if after else "now", scale, below=after is not None),
        _mark(after, "after", scale, below=False) if after else None,
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=f"{waves} against registers on {before.resources.target.name}",
    )


def _steps(measurement: Measurement) -> Steps:
    return staircase(measurement.resources, measurement.block_size)


def _path(steps: Steps, scale: _Scale) -> str:
    starts = [0, *(registers for registers, _ in steps)]
    shown = [step for step, start in zip(steps, starts, strict=False) if start < scale.most]
    moves = "".join(f"V{scale.y(waves)}H{scale.x(registers)}" for registers, waves in shown)
    return f"M{_LEFT} {scale.y(steps[0][1])}{moves}"


def _axes(steps: Steps, scale: _Scale) -> Iterator[Element]:
    stride = next(n for n in (2, 4, 8, 16, 32) if scale.max_waves <= 6 * n)
    for waves in range(0, scale.max_waves + 1, stride):
        y = scale.y(waves)
        yield tag("line.grid", x1=_LEFT, x2=_RIGHT, y1=y, y2=y)
        yield tag("text", str(waves), x=_LEFT - 8, y=y + 4, text_anchor="end")
    last = 0.0
    for registers, _ in steps:
        x = scale.x(registers)
        if registers <= scale.most and x - last >= _LEAST_TICK_GAP:
            last = x
            yield tag("line.grid", x1=x, x2=x, y1=_BOTTOM, y2=_BOTTOM + 5)
            yield tag("text", str(registers), x=x, y=_BOTTOM + 18, text_anchor="middle")


def _mark(measurement: Measurement, label: str, scale: _Scale, *, below: bool) -> Element:
    registers = counted_registers(measurement.resources)
    x, y = scale.x(registers), scale.y(measurement.occupancy.waves)
    # The staircase falls to the right, so the free corners are upper right and lower left.
    leftward = x > _RIGHT - 80 or (below and x > _LEFT + 80)
    return tag(
        f"g.mark.{label}",
        tag("circle", cx=x, cy=y, r=5.5),
        tag(
            "text",
            f"{label}: {registers}",
            x=x - 8 if leftward else x + 8,
            y=y + 18 if below else y - 9,
            text_anchor="end" if leftward else "start",
        ),
    )
