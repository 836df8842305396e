"""Ties the kernels of a log that the user already has to their source, with no compiler."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from regfix.dialects import program_of
from regfix.engine.kernel_map import owners
from regfix.engine.scope import Scope, wants_kernel
from regfix.errors import RegfixError
from regfix.gpu.resources import Resources
from regfix.gpu.targets import Vendor
from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.toolchains.find.choice import DEFAULTS
from regfix.toolchains.logs import LoggedKernel, Tool, advice, read_log
from regfix.toolchains.signature import parse_signature

VENDORS = {
    Tool.AMD: Vendor.AMD,
    Tool.PTXAS: Vendor.NVIDIA,
    Tool.NVLINK: Vendor.NVIDIA,
    Tool.IGC: Vendor.INTEL,
    Tool.GTPIN: Vendor.INTEL,
}

Place = tuple[Path, int]


@dataclass(frozen=True)
class LogEntry:
    kernel: LoggedKernel
    # Where kernels of this name are defined; several if the log cannot tell them apart.
    places: tuple[Place, ...]
    advice: tuple[str, ...]


def report_log(
    project: Project, text: str, paths: Iterable[Path]
) -> tuple[list[LogEntry], list[str]]:
    """The log's kernels, and the errors of sources that could not be read."""
    kernels = [
        k for k in read_log(text) if wants_kernel(project, parse_signature(k.name).qualified)
    ]
    scope = Scope(project, paths)
    errors = list(scope.errors)
    places: dict[LoggedKernel, dict[Place, Unit]] = {kernel: {} for kernel in kernels}
    for unit in scope.units if kernels else ():
        # Only the names are looked at.
        named = [Resources(DEFAULTS[unit.dialect], k.symbol, k.name, None) for k in kernels]
        try:
            found = owners(program_of(project, unit), named)
        except RegfixError as error:
            errors.append(str(error))
            continue
        for kernel in kernels:
            if function := found.get(kernel.name):
                places[kernel][function.file.path, function.line] = unit
    entries = [LogEntry(k, _likeliest(k, places[k]), tuple(advice(k))) for k in kernels]
    return entries, errors


def _likeliest(kernel: LoggedKernel, places: dict[Place, Unit]) -> tuple[Place, ...]:
    """A project often holds the same kernel once for each vendor."""

    def likeness(place: Place) -> tuple[bool, bool]:
        same_file = Path(kernel.file or "").name == place[0].name
        return same_file, DEFAULTS[places[place].dialect].vendor is VENDORS[kernel.tool]

    best = max(map(likeness, places), default=None)
    return tuple(sorted(place for place in places if likeness(place) == best))
