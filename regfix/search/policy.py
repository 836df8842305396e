"""Gains in NVIDIA's reports that ran slower when timed, and so are only trades.

docs/measurements.md has the timings behind each sign.
"""

from collections.abc import Collection

from regfix.fix import Fix, Merit
from regfix.gpu.resources import Measurement
from regfix.gpu.targets import Vendor

# Bytes of machine code for each global load: one instruction in seven.
_DENSE = 7 * 16
# A smaller change in the size of the code leaves the work the same.
_CODE_CHANGE = 0.05
# A whole unit of allocation. Caps that took fewer registers won; these lost up to 60%.
_DEEP_CAP = 8
_SMALL_BLOCK = 64


def pitfall(
    before: Measurement, after: Measurement, fixes: Collection[Fix], *, frees_memory: bool
) -> str | None:
    """Why this gain may not be faster. Unless it `frees_memory`, it is one of occupancy."""
    if before.resources.target.vendor is not Vendor.NVIDIA:
        return None
    return _of_memory(before, after) if frees_memory else _of_occupancy(before, after, fixes)


def _of_memory(before: Measurement, after: Measurement) -> str | None:
    old, new = before.resources, after.resources
    stays = new.scratch_bytes - new.library_bytes > (old.scratch_bytes - old.library_bytes) / 2
    if stays and new.shared_bytes > old.shared_bytes:
        return "it takes shared memory, yet most of the scratch stays"
    return None


def _of_occupancy(before: Measurement, after: Measurement, fixes: Collection[Fix]) -> str | None:
    old, new = before.resources, after.resources
    shed = (old.registers or 0) - (new.registers or 0)
    if shed >= _DEEP_CAP and any(fix.cap for fix in fixes):
        return f"a cap takes {shed} registers that the compiler chose to use"
    if new.loads < old.loads:
        return None
    if 0 < old.code_bytes <= old.loads * _DENSE:
        return "the kernel is mostly loads, and with fewer registers fewer of them overlap"
    if new.code_bytes > old.code_bytes * (1 + _CODE_CHANGE):
        return "the registers are saved with more instructions"
    if before.block_size and before.block_size <= _SMALL_BLOCK:
        return f"blocks of {before.block_size} threads seldom gain from occupancy alone"
    is_same_work = new.code_bytes > old.code_bytes * (1 - _CODE_CHANGE)
    rewrites = any(fix.merit is Merit.RESOURCES and not fix.cap for fix in fixes)
    if is_same_work and rewrites and before.occupancy.waves > before.occupancy.max_waves / 2:
        return "the same work is only put off, in a kernel that already has most of its warps"
    return None
