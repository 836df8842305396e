"""How a kernel is launched in this build, as far as occupancy depends on it. It proves nothing."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import count

from regfix.analysis.host.bounds import Bounds
from regfix.analysis.host.runtime import Launch
from regfix.analysis.host.terms import product_of
from regfix.analysis.host.values import Code, Value
from regfix.analysis.launch.block_bound import MOST_THREADS, by_number, shapes_of
from regfix.analysis.launch.launches import (
    Launches,
    blocks,
    launches_of,
    shared_memory,
    sizes,
)
from regfix.analysis.launch.shared_memory import names_dynamic_shared
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.kernel_names import stated_facts
from regfix.semantic.unknown import Unknown

# A size that a launch's callers and callees do not settle is nearly always the user's input.
_CLOSER_LOOKS = 1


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


def dynamic_bytes(kernel: Function, symbol: str, block_size: int | None) -> int | None:
    """The most shared memory that a launch of this instantiation adds; None if one does not say."""
    launches = launches_of(kernel, blocks, as_built=True)
    if not launches.seen:
        return None if names_dynamic_shared(kernel) else 0
    with suppress(Unknown):
        return _most_bytes(launches, symbol, block_size)
    looks = count()
    closer = launches_of(kernel, _footprint, lambda _: next(looks) >= _CLOSER_LOOKS, as_built=True)
    with suppress(Unknown):
        return _most_bytes(closer, symbol, block_size)
    return None


@derived
def largest_grid(kernel: Function) -> int | None:
    """In blocks, if every launch has a constant one."""
    # The rest of the project is read only if the kernel's own unit gives a number.
    in_unit = _largest_grid(launches_of(kernel, sizes, as_built=True))
    return in_unit and _largest_grid(launches_of(kernel, sizes))


def _footprint(launch: Launch) -> Iterable[Value]:
    return (*blocks(launch), *shared_memory(launch))


def _most_bytes(launches: Launches, symbol: str, block_size: int | None) -> int:
    seen = [each for each in launches.seen if _symbol_of(each) == symbol] or launches.seen
    if not seen:
        raise Unknown("no launch is in sight")
    return max(map(_shared_bytes, [each for each in seen if _may_have(each, block_size)] or seen))


def _symbol_of(launch: Launch) -> str | None:
    symbol = launch.kernel.symbol if isinstance(launch.kernel, Code) else None
    return symbol.mangled if symbol else None


def _may_have(launch: Launch, block_size: int | None) -> bool:
    with suppress(Unknown):
        return block_size in {product_of(shape).value for shape in shapes_of([launch], by_number)}
    return True


def _shared_bytes(launch: Launch) -> int:
    total = 0
    for counts, size in launch.shared:
        terms = list(map(product_of, Bounds(by_number).together(counts, dict(launch.facts))))
        if not all(term.is_exact for term in terms):
            raise Unknown("only a bound on it is known")
        total += size * max((term.value for term in terms), default=0)
    return total


def _largest_grid(launches: Launches) -> int | None:
    try:
        grids = [] if launches.gap else shapes_of(launches.seen, by_number, of_grid=True)
    except Unknown:
        return None
    return max((product_of(grid).value for grid in grids), default=0) or None
