"""How many variants a kernel gets. It is counted in machine code, not seconds, so runs repeat."""

from dataclasses import dataclass

from regfix.gpu.targets import Vendor
from regfix.project.settings import Effort

# A small kernel costs little beside its headers, so it gets more variants than a large one.
# With clang, the headers are precompiled after the first round, which leaves time for more.
_CLONED_BYTES = {Vendor.AMD: 500_000, Vendor.NVIDIA: 300_000, Vendor.INTEL: 100_000}
_FEWEST_CLONES, _MOST_CLONES = 12, 72
_UNCLONED_VARIANTS = 9
# Of one round. Each clone also instantiates the library's launch anew.
_FEWEST_LAUNCHED, _MOST_LAUNCHED, _LAUNCHED_BYTES = 3, 10, 100_000
_LIBRARY_ROUNDS = {Effort.QUICK: 1, Effort.NORMAL: 2, Effort.THOROUGH: 6}
SCALES = {Effort.QUICK: 0.4, Effort.NORMAL: 1.0, Effort.THOROUGH: 4.0}
_ROUND_SHARES = {
    Effort.QUICK: (0.7, 0.3),
    Effort.NORMAL: (0.5, 0.3, 0.2),
    Effort.THOROUGH: (0.3, 0.2, 0.15, 0.15, 0.1, 0.1),
}


@dataclass(frozen=True)
class Budget:
    # The variants of each round.
    rounds: tuple[int, ...]
    # How many of a round's variants may need a compile to themselves.
    uncloned: int
    # How many rounds may go to paring; None for as many as it takes.
    paring: int | None = None
    # Of a round, spent on fixes that are not allowed, to be able to say what they would gain.
    offer_share: float = 0.25
    # Whether those also take the places that allowed variants leave empty.
    fills_rounds: bool = False


def budget_for(
    effort: Effort, code_bytes: int, *, cloned: bool, pressured: bool, vendor: Vendor
) -> Budget:
    variants: float = _UNCLONED_VARIANTS
    if cloned:
        variants = min(_FEWEST_CLONES + _CLONED_BYTES[vendor] / code_bytes, _MOST_CLONES)
    variants *= SCALES[effort] * (1.0 if pressured else 0.4)
    rounds = tuple(max(round(variants * share), 2) for share in _ROUND_SHARES[effort])
    return Budget(rounds, max(round(2 * SCALES[effort]), 1) if cloned else rounds[0])


def library_budget(effort: Effort, code_bytes: int, *, cloned: bool, pressured: bool) -> Budget:
    """Where a library such as Kokkos runs the kernel, it is the compiles that cost."""
    rounds = _LIBRARY_ROUNDS[effort] if pressured else 1
    variants = min(_FEWEST_LAUNCHED + _LAUNCHED_BYTES // code_bytes, _MOST_LAUNCHED)
    counts, paring = (variants if cloned else 1,) * rounds, max(rounds - 1, 1)
    return Budget(counts, int(not cloned), paring, offer_share=0.5, fills_rounds=True)
