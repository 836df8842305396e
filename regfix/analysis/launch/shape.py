"""How a kernel is launched in this build, as far as occupancy depends on it."""

from dataclasses import dataclass

from regfix.analysis.host.terms import (
    UnknownError,
)
from regfix.analysis.host.view import Unproven
from regfix.analysis.launch.block_bound import proven_bound
from regfix.analysis.launch.extents import MOST_THREADS, extents_of, known_blocks
from regfix.analysis.launch.launches import launches_of, stated_facts
from regfix.semantic.function import Function, per_function
from regfix.source.syntax import compact


@dataclass(frozen=True)
class LaunchShape:
    # Seen in this build, or stated; there may be others.
    block_sizes: frozenset[int] = frozenset()
    # The largest grid, if every launch has a constant one.
    grid_blocks: int | None = None
    dynamic_shared: bool = False
    cooperative: bool = False


@per_function
def launch_shape(kernel: Function) -> LaunchShape:
    launches = launches_of(kernel)
    sizes = {extent.total.value for _, extent in known_blocks(kernel) if extent.total.value}
    stated = stated_facts(kernel).block_size
    if stated and isinstance(proven_bound(kernel), Unproven):
        sizes.add(stated)
    return LaunchShape(
        block_sizes=frozenset(size for size in sizes if size <= MOST_THREADS),
        grid_blocks=_largest_grid(kernel),
        dynamic_shared=any(compact(each.shared) not in ("", "0") for each in launches.seen),
        cooperative=any(launch.is_cooperative for launch in launches.seen),
    )


def _largest_grid(kernel: Function) -> int | None:
    launches = launches_of(kernel)
    if launches.gap:
        return None
    try:
        grids = [e.total for each in launches.seen for e in extents_of(kernel, each, each.grid, {})]
    except UnknownError:
        return None
    return max((grid.value for grid in grids), default=0) or None
