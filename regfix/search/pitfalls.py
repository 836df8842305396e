"""Gains in NVIDIA's reports that ran slower when timed, and so are only trades.

docs/measurements.md has the timings behind each sign.
"""

from regfix.targets import Vendor
from regfix.toolchains.resources import Measurement

# Bytes of machine code for each global load: one instruction in seven.
_DENSE = 7 * 16
_GROWTH = 1.05
# A whole unit of allocation. Caps that took fewer registers won; these lost up to 60%.
_DEEP_CAP = 8
_SMALL_BLOCK = 64


def pitfall(
    before: Measurement, after: Measurement, *, frees_memory: bool, is_capped: bool
) -> str | None:
    """Why this gain may not be faster. Unless it `frees_memory`, it is one of occupancy."""
    old, new = before.resources, after.resources
    if old.target.vendor is not Vendor.NVIDIA:
        return None
    if frees_memory:
        stays = new.scratch_bytes - new.library_bytes > (old.scratch_bytes - old.library_bytes) / 2
        if stays and new.shared_bytes > old.shared_bytes:
            return "it takes shared memory, yet most of the scratch stays"
        return None
    if is_capped and (shed := (old.registers or 0) - (new.registers or 0)) >= _DEEP_CAP:
        return f"a cap takes {shed} registers that the compiler chose to use"
    if new.loads < old.loads:
        return None
    if 0 < old.code_bytes <= old.loads * _DENSE:
        return "the kernel is mostly loads, and with fewer registers fewer of them overlap"
    if new.code_bytes > old.code_bytes * _GROWTH:
        return "the registers are saved with more instructions"
    if before.block_size and before.block_size <= _SMALL_BLOCK:
        return f"blocks of {before.block_size} threads seldom gain from occupancy alone"
    return None
