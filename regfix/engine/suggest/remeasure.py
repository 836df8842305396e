"""Compiles the real patched files, in every unit that they are part of."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from regfix.engine.survey import Survey, Surveyor
from regfix.engine.workers import Workers
from regfix.errors import CompileError
from regfix.gpu.resources import Resources
from regfix.plan.patch import Patch
from regfix.project.unit import Unit
from regfix.search.kernel import Kernel, paired
from regfix.search.model import Pair
from regfix.source.edit import Span


@dataclass
class Remeasured:
    # By the kernel's place in the source; a header's kernel is listed once for each unit.
    kernels: dict[Span, list[Kernel]] = field(default_factory=lambda: defaultdict(list))
    pairs: dict[Span, list[Pair]] = field(default_factory=lambda: defaultdict(list))
    stray_pairs: dict[Unit, list[Pair]] = field(default_factory=dict)
    # Units that compiled before the patch, and do not with it.
    broken: dict[Unit, str] = field(default_factory=dict)
    # Units that could not be compiled even without it.
    unchecked: dict[Unit, str] = field(default_factory=dict)


def remeasure(
    surveyor: Surveyor,
    workers: Workers,
    patch: Patch,
    known: Iterable[Unit] = (),
    *,
    is_whole: bool = True,
) -> Remeasured:
    """Unless `is_whole`, only in the `known` units."""
    view = {file.path: file.after for file in patch}
    touched = (unit for unit in known if not view.keys().isdisjoint((unit.path, *unit.headers)))
    including = (unit for path in view if is_whole for unit in surveyor.project.units(path))
    units = list(dict.fromkeys((*touched, *including)))

    def compiled(unit: Unit) -> list[Resources] | CompileError:
        survey = surveyor.survey(unit)
        try:
            return (
                surveyor.measure(unit, view)
                if isinstance(survey, Survey) and survey.targets
                else []
            )
        except CompileError as error:
            return error

    result = Remeasured()
    for unit, after in zip(units, workers.map("Verifying", compiled, units), strict=True):
        survey = surveyor.survey(unit)
        if not isinstance(survey, Survey):
            result.unchecked[unit] = str(survey)
        elif not isinstance(after, list):
            result.broken[unit] = str(after)
        else:
            result.stray_pairs[unit] = paired(survey.strays, after) or []
            for kernel in survey.kernels:
                place = kernel.function.span
                result.kernels[place].append(kernel)
                new = kernel.paired(after) or []
                result.pairs[place] += [pair for pair in new if pair not in result.pairs[place]]
    return result
