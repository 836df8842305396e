"""How a kernel is launched in this build, as far as occupancy depends on it. It proves nothing."""

from regfix.analysis.host.terms import product_of
from regfix.analysis.launch.block_bound import MOST_THREADS, by_number, shapes_of
from regfix.analysis.launch.launches import Launches, blocks, launches_of, sizes, stated_facts
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.unknown import Unknown


@derived
def block_sizes(kernel: Function) -> frozenset[int]:
    """Seen, or stated; there may be others."""
    launches = launches_of(kernel, blocks, as_built=True)
    found, is_complete = set(), not launches.gap
    for launch in launches.seen:
        try:
            found |= {product_of(shape).value for shape in shapes_of([launch], by_number)}
        except Unknown:
            is_complete = False
    if (stated := stated_facts(kernel).block_size) and not is_complete:
        found.add(stated)
    return frozenset(size for size in found if 0 < size <= MOST_THREADS)


@derived
def largest_grid(kernel: Function) -> int | None:
    """In blocks, if every launch has a constant one."""
    # The rest of the project is read only if the kernel's own unit gives a number.
    in_unit = _largest_grid(launches_of(kernel, sizes, as_built=True))
    return in_unit and _largest_grid(launches_of(kernel, sizes))


def _largest_grid(launches: Launches) -> int | None:
    try:
        grids = [] if launches.gap else shapes_of(launches.seen, by_number, of_grid=True)
    except Unknown:
        return None
    return max((product_of(grid).value for grid in grids), default=0) or None
