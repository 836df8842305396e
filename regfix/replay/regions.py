"""The memory that a launch can reach, cut into stretches of one type where that is known."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from regfix.replay.channel import Channel, DriverError
from regfix.replay.difference import Element, declared_element
from regfix.replay.program import NotReplayableError

MOST_PINNED_BYTES = 1 << 30
_UNREACHABLE = {
    "managed": "it takes managed memory, whose pages a replay would move",
    "peer": "it takes memory of another GPU or context",
}


@dataclass(frozen=True)
class Region:
    address: int
    size: int
    element: Element | None = None
    # Set for a variable of the module, of which each variant has its own.
    variable: str | None = None
    # An argument points into it, so all variants use the program's.
    is_passed: bool = False
    # Pinned memory that no argument points to. It is slow to read, and most kernels leave it alone.
    is_remote: bool = False


def regions_at(
    channel: Channel, variables: Mapping[str, tuple[int, int]], parameters: Sequence[str]
) -> list[Region]:
    """`variables` are the address and size of each; `parameters` are the kernel's types."""
    pointers: dict[int, Element | None] = {}
    known = set()
    for position, word, is_known in _triples(channel.ask("arguments")):
        declared = parameters[int(position)] if int(position) < len(parameters) else ""
        element = declared_element(declared)
        pointers[int(word)] = element if pointers.get(int(word), element) is element else None
        known |= {int(word)} if is_known == "1" else set()
    regions = [
        Region(start, size, None, name, any(0 <= at - start < size for at in pointers))
        for name, (start, size) in variables.items()
    ]
    allocations = _triples(channel.ask("allocations"))
    pinned = sum(int(size) for _, size, kind in allocations if kind == "host")
    for base, size, kind in allocations:
        start, end = int(base), int(base) + int(size)
        inside = {at: element for at, element in pointers.items() if start <= at < end}
        if inside and kind in _UNREACHABLE:
            raise NotReplayableError(_UNREACHABLE[kind])
        if inside or kind in ("device", "managed"):
            # A pool, as PyTorch has, holds arrays of many types.
            cuts = {at - (at - start) % 8: element for at, element in sorted(inside.items())}
            edges = pairwise(sorted({start, *cuts, end}))
            regions += [Region(low, high - low, cuts.get(low)) for low, high in edges]
        elif kind == "host" and pinned <= MOST_PINNED_BYTES:
            regions.append(Region(start, end - start, is_remote=True))
    if not all(any(0 <= at - r.address <= r.size for r in regions) for at in known):
        raise NotReplayableError("it takes memory that a graph or another process allocated")
    return regions


def variables_in(
    channel: Channel, module: str, symbols: Mapping[str, str]
) -> dict[str, tuple[int, int]]:
    """The address and size of those that the driver gives out."""
    found = {}
    for name, symbol in symbols.items():
        with suppress(DriverError):
            address, size = map(int, channel.ask("variable", module, symbol))
            found[name] = address, size
    return found


def _triples(words: Sequence[str]) -> list[tuple[str, str, str]]:
    return list(zip(words[::3], words[1::3], words[2::3], strict=True))
