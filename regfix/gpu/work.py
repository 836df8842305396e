"""What one thread of a kernel does, by its machine code."""

from dataclasses import dataclass, replace
from typing import Self

COUNTS = ("instructions", "arithmetic", "loads", "stores", "scratch", "waits")


@dataclass(frozen=True)
class Work:
    """Each count is weighted by the trips of the loops around it, and takes in the callees'."""

    instructions: float = 0
    # Floating point.
    arithmetic: float = 0
    # Of global memory.
    loads: float = 0
    stores: float = 0
    # Loads and stores of spills and local arrays.
    scratch: float = 0
    # Round trips to global or scratch memory. Loads that are in flight together share one.
    waits: float = 0
    has_scratch_in_loop: bool = False
    # The loops whose trips the code does not show, and the sum of what was taken for them.
    guessed_loops: int = 0
    guessed_trips: float = 0

    def times(self, factor: float) -> Self:
        return replace(self, **{name: getattr(self, name) * factor for name in COUNTS})
