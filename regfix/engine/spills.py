"""Adds to kernels' figures the lines at which they spill."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from regfix.engine.results import KernelResult
from regfix.engine.survey import Survey
from regfix.engine.workers import Workers
from regfix.errors import RegfixError
from regfix.gpu.resources import Measurement, Resources
from regfix.toolchains.toolbox import Toolbox


def with_scratch_lines(
    kernels: Sequence[KernelResult],
    is_wanted: Callable[[Resources], bool],
    surveys: Sequence[Survey],
    toolbox: Toolbox,
    workers: Workers,
) -> list[KernelResult]:
    """It takes one more compile of each file that has a kernel which is wanted."""
    units = {m: s.program.unit for s in surveys for k in s.kernels for m in k.before}
    units |= {stray: survey.program.unit for survey in surveys for stray in survey.strays}

    def located(measurement: Measurement) -> Measurement:
        resources = measurement.resources
        try:
            lines = toolbox.scratch_lines(units[measurement], resources.target, resources.symbol)
        except RegfixError as error:
            toolbox.note(f"No lines for the spills of {resources.name}: {error}")
            return measurement
        return replace(measurement, resources=replace(resources, scratch_lines=lines))

    readable = (m for kernel in kernels for m in kernel.before if m in units and m.resources.work)
    wanted = [each for each in readable if is_wanted(each.resources)]
    found = dict(zip(wanted, workers.map("Locating spills", located, wanted), strict=True))
    return [replace(k, before=tuple(found.get(m, m) for m in k.before)) for k in kernels]
