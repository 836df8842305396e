"""Where a kernel's registers go: how many are live at each line, and what holds them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from regfix.analysis.pressure.liveness import LiveValue, liveness_of
from regfix.dialects import program_of
from regfix.engine.describe import kernel_result
from regfix.engine.report import as_they_stand, finished
from regfix.engine.results import KernelResult, Outcome, Progress
from regfix.engine.scope import Scope
from regfix.engine.spills import with_scratch_lines
from regfix.engine.survey import Surveyor
from regfix.engine.workers import Workers
from regfix.errors import RegfixError
from regfix.gpu.resources import Measurement
from regfix.gpu.targets import Target
from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.semantic.call_graph import reach
from regfix.semantic.function import Function
from regfix.semantic.instances import obstacle_of
from regfix.source.syntax import find
from regfix.toolchains.liveness import Profile
from regfix.toolchains.toolbox import Toolbox

# The share of the peak from which a line counts as close to it.
NEAR_PEAK = 0.9

_Wanted = tuple[KernelResult, Measurement | None]


@dataclass(frozen=True)
class Line:
    path: Path
    number: int
    text: bytes
    # None where no code comes from the line.
    live: int | None


@dataclass(frozen=True)
class Pressure:
    kernel: KernelResult
    # Of the instantiation that is shown; None where nothing was compiled.
    measurement: Measurement | None
    # The kernel's lines, then those of each device function that has code in it.
    listings: tuple[tuple[Line, ...], ...]
    # The counts come from the source and not from compiled code.
    estimated: bool
    peak: Line
    # What the source holds at a line of the kernel, the peak if it can be; longest-lived first.
    values: tuple[LiveValue, ...]
    values_line: Line


def explain(
    project: Project, paths: Iterable[Path], progress: Progress | None = None
) -> tuple[Outcome, list[Pressure]]:
    """The kernels that `--kernel` names, or else the one under most pressure, on every target."""
    scope, surveyor = Scope(project, paths), Surveyor(project)
    workers, outcome = Workers(project.settings.jobs, progress), Outcome(errors=scope.errors)
    surveys, without_compiler = surveyor.survey_all(scope.units, workers, outcome)
    results = as_they_stand(scope, surveys)
    for unit in without_compiler:
        for kernel in program_of(project, unit).kernels:
            if scope.covers(kernel, [kernel]):
                results.setdefault(kernel.span, kernel_result(kernel))
    outcome.kernels = list(results.values())
    ordered = sorted(outcome.kernels, key=lambda kernel: kernel.key)
    chosen = ordered if project.settings.kernel else worst_first(ordered)[:1]
    chosen = with_scratch_lines(
        chosen, lambda each: each.is_in_memory, surveys, surveyor.toolbox, workers
    )
    outcome = finished(outcome, surveyor)
    wanted = [(kernel, each) for kernel in chosen for each in _worst_of_each_target(kernel)]
    return outcome, _Profiler(scope, surveyor.toolbox).run(wanted, workers, outcome)


def pressures_of(
    project: Project,
    paths: Iterable[Path],
    outcome: Outcome,
    kernels: Sequence[KernelResult],
    progress: Progress | None = None,
) -> list[Pressure]:
    """One for each kernel, on its worst target. What goes wrong is noted in `outcome`."""
    wanted = [(k, max(k.before, key=lambda m: m.severity, default=None)) for k in kernels]
    workers = Workers(project.settings.jobs, progress)
    return _Profiler(Scope(project, paths), Toolbox(project)).run(wanted, workers, outcome)


def worst_first(kernels: Iterable[KernelResult]) -> list[KernelResult]:
    """Those that a patch changes come before all others."""

    def rank(kernel: KernelResult) -> tuple[object, ...]:
        return bool(kernel.changes), max((each.severity for each in kernel.before), default=())

    return sorted(kernels, key=rank, reverse=True)


def _worst_of_each_target(kernel: KernelResult) -> list[Measurement | None]:
    worst: dict[Target, Measurement] = {}
    for measurement in kernel.before:
        target = measurement.resources.target
        worst[target] = max(worst.get(target, measurement), measurement, key=lambda m: m.severity)
    return [*worst.values()] or [None]


class _Profiler:
    def __init__(self, scope: Scope, toolbox: Toolbox) -> None:
        self._toolbox = toolbox
        self._programs = {unit: program_of(scope.project, unit) for unit in scope.units}

    def run(self, wanted: Sequence[_Wanted], workers: Workers, outcome: Outcome) -> list[Pressure]:
        def profile(item: _Wanted) -> Pressure | None:
            try:
                return self._pressure(*item)
            except RegfixError as error:
                outcome.notes.append(f"no live registers for {item[0].name}: {error}")
                return None

        return list(filter(None, workers.map("Counting live registers", profile, wanted)))

    def _pressure(self, result: KernelResult, measurement: Measurement | None) -> Pressure | None:
        """None for a kernel that has no source of its own."""
        unit = next(self._units_with(result, measurement), None)
        functions = self._programs[unit].functions_in(result.path) if unit else []
        on_line = (function for function in functions if function.line == result.line)
        kernel = next((f for f in on_line if kernel_result(f).name == result.name), None)
        if unit is None or kernel is None:
            return None
        compiled = measurement and measurement.resources
        counts = compiled and self._toolbox.live_registers(unit, compiled.target, compiled.symbol)
        if counts:
            return _from_compiled_code(result, measurement, kernel, counts)
        return _estimate(result, measurement, kernel)

    def _units_with(self, result: KernelResult, measurement: Measurement | None) -> Iterator[Unit]:
        """Each file that includes a header may instantiate its kernel in another way."""
        units = [unit for unit in self._programs if result.path in (unit.path, *unit.headers)]
        if measurement is None or len(units) == 1:
            return iter(units)
        compiled, toolbox = measurement.resources, self._toolbox
        fitting = (unit for unit in units if compiled.target in toolbox.targets(unit))
        return (unit for unit in fitting if compiled in toolbox.measure(unit, compiled.target))


def _from_compiled_code(
    result: KernelResult, measurement: Measurement | None, kernel: Function, counts: Profile
) -> Pressure:
    own, *callees = (_listing(each, counts) for each in reach(kernel))
    listings = own, *(lines for lines in callees if any(line.live for line in lines))
    by_source = {} if obstacle_of(kernel) else liveness_of(kernel).by_line

    def explained(line: Line) -> int:
        return by_source.get(line.number, 0)

    highest = _highest(sorted(own, key=explained, reverse=True))
    peak = _highest([highest, *(line for lines in listings[1:] for line in lines)])
    # Compilers interleave lines, so the peak can fall on one where the source holds little.
    close = (line for line in own if (line.live or 0) >= NEAR_PEAK * (highest.live or 0))
    telling = max(close, key=explained)
    shown = highest if 2 * explained(highest) >= explained(telling) else telling
    values = () if obstacle_of(kernel) else _longest_first(_live_across(kernel, shown.number))
    return Pressure(result, measurement, listings, False, peak, values, shown)


def _estimate(result: KernelResult, measurement: Measurement | None, kernel: Function) -> Pressure:
    if obstacle := obstacle_of(kernel):
        raise RegfixError(obstacle)
    if any(find(kernel.body, "preproc_include")):
        raise RegfixError("its body is in an #include, which the estimate does not follow")
    liveness = liveness_of(kernel)
    own = _listing(kernel, {(result.path, n): live for n, live in liveness.by_line.items()})
    peak, values = _highest(own), _longest_first(liveness.live_at_peak)
    return Pressure(result, measurement, (own,), True, peak, values, peak)


def _listing(function: Function, counts: Profile) -> tuple[Line, ...]:
    file, span = function.file, function.span
    first, last = file.line(span.start), file.line(span.end - 1)
    texts = file.data.split(b"\n")[first - 1 : last]
    return tuple(
        Line(file.path, number, text, counts.get((file.path, number)))
        for number, text in enumerate(texts, first)
    )


def _highest(lines: Iterable[Line]) -> Line:
    return max(lines, key=lambda line: line.live or 0)


def _live_across(kernel: Function, line: int) -> Iterable[LiveValue]:
    ranges = liveness_of(kernel).ranges
    return {v.name: v for v, _, _ in ranges if v.first <= line <= v.last}.values()


def _longest_first(values: Iterable[LiveValue]) -> tuple[LiveValue, ...]:
    held = (value for value in values if value.registers)
    return tuple(sorted(held, key=lambda v: (v.first - v.last, -v.registers, v.first, v.name)))
