"""How many waves a GPU keeps resident for a kernel, and what holds that number down."""

import math
from dataclasses import replace

from regfix.gpu.architectures import AMD, INTEL, NVIDIA, chip
from regfix.gpu.resources import Limiter, Occupancy, Resources
from regfix.gpu.targets import Vendor

# Four warps a block: the largest size at which every register step of an SM changes occupancy.
ASSUMED_NVIDIA_BLOCK = 128

_PARTITIONS = 4  # SIMDs of a CU, and schedulers of most SMs
_SM_REGISTERS = 64 * 1024
_LARGEST_BLOCK = 1024
_AMD_SGPR_STEPS = ((80, 10), (88, 9), (100, 8))
_AMD_WAVES_PAST_SGPR_STEPS = 7

# The waves that each resource would allow if it were the only limit.
Limits = dict[Limiter, float]


def occupancy(resources: Resources, block_size: int | None) -> Occupancy:
    """The achievable occupancy; see `assumed_block_size` for a block size of None."""
    most = _max_waves(resources)
    if resources.target.vendor is Vendor.INTEL:
        threads = resources.compiler_waves or most
        return Occupancy(threads, most, Limiter.GRF_MODE if threads < most else Limiter.NONE)
    registers = counted_registers(resources)
    limits = _limits(resources, block_size)
    limits[Limiter.REGISTERS] = _register_limit(resources, registers, block_size)
    limiter = min(limits, key=limits.__getitem__)
    waves = limits[limiter]
    if limiter is not Limiter.REGISTERS:
        return Occupancy(waves, most, limiter)
    fewer, better = max(step for step in staircase(resources, block_size) if step[1] > waves)
    return Occupancy(waves, most, limiter, registers - fewer, better)


def staircase(resources: Resources, block_size: int | None) -> list[tuple[int, float]]:
    """The most `counted_registers` at each occupancy, fewest first. Empty on Intel."""
    if resources.target.vendor is Vendor.INTEL:
        return []
    ceiling = min(_limits(resources, block_size).values())
    most = 255
    if resources.target.vendor is Vendor.AMD:
        most = 512 if AMD[chip(resources.target.name)].unified else 256
    steps = {
        min(ceiling, _register_limit(resources, registers, block_size)): registers
        for registers in (*range(4, most, 4), most)
    }
    return [(registers, waves) for waves, registers in steps.items()]


def assumed_block_size(resources: Resources, block_size: int | None) -> int | None:
    """The block size that occupancy is computed for; None for the compiler's own figure."""
    default = ASSUMED_NVIDIA_BLOCK if resources.target.vendor is Vendor.NVIDIA else None
    return block_size or resources.max_threads or default


def counted_registers(resources: Resources) -> int:
    """The registers that occupancy depends on: with the AGPRs, on AMD."""
    registers = resources.registers or 0
    if resources.agprs and AMD[chip(resources.target.name)].unified:
        return _round_up(registers, 4) + resources.agprs
    return max(registers, resources.agprs)


def launchable_threads(resources: Resources) -> int:
    """The largest block for which there are registers. AMD's compiler sees to that itself."""
    if resources.target.vendor is Vendor.NVIDIA:
        return min(_threads_that_fit(resources, resources.registers or 0), _LARGEST_BLOCK)
    if resources.target.vendor is Vendor.INTEL:
        # A work-group has at most 64 hardware threads, or 32 with the large register file.
        threads = 32 if (resources.grf_mode or 0) > 128 else 64
        return min(threads * resources.simd_width, _LARGEST_BLOCK)
    return _LARGEST_BLOCK


def _threads_that_fit(resources: Resources, registers: int) -> int:
    """The driver counts four schedulers even on an SM that has two."""
    most = NVIDIA[chip(resources.target.name)].block_registers
    return resources.simd_width * _warps_in(most, registers, _PARTITIONS)


def _warps_in(file: int, registers: int, partitions: int) -> int:
    return partitions * (file // partitions // (32 * _round_up(max(registers, 1), 8)))


def _max_waves(resources: Resources) -> int:
    name = chip(resources.target.name)
    if name in AMD:
        return AMD[name].max_waves
    return NVIDIA[name].max_warps if name in NVIDIA else INTEL[name].max_threads


def _limits(resources: Resources, block_size: int | None) -> Limits:
    """Every limit but the registers'. The first of equal limits is the one that gets named."""
    block_size = assumed_block_size(resources, block_size)
    if resources.target.vendor is Vendor.AMD:
        return _amd_limits(resources, block_size)
    gpu = NVIDIA[chip(resources.target.name)]
    warps = _waves_per_block(resources, block_size)
    shared = _round_up(resources.all_shared_bytes + gpu.shared_reserve, gpu.shared_step)
    return {
        Limiter.NONE: gpu.max_warps,
        Limiter.BLOCK_SIZE: min(gpu.max_blocks, gpu.max_warps // warps) * warps,
        Limiter.SHARED: gpu.shared_bytes // max(shared, 1) * warps,
    }


def _amd_limits(resources: Resources, block_size: int | None) -> Limits:
    gpu = AMD[chip(resources.target.name)]
    waves = _waves_per_block(resources, block_size)
    limits: Limits = {Limiter.NONE: gpu.max_waves}
    # A block of several waves holds one of a fixed number of barriers.
    barriers = math.inf if waves == 1 else 32 if gpu.rdna else 16
    fitting = _in_whole_blocks(resources, gpu.max_waves, block_size or _LARGEST_BLOCK)
    limits[Limiter.BLOCK_SIZE] = min(fitting, barriers * waves / _PARTITIONS)
    if resources.all_shared_bytes:
        blocks = gpu.shared_bytes // _round_up(resources.all_shared_bytes, gpu.shared_step)
        limits[Limiter.SHARED] = blocks * waves / _PARTITIONS
    if not gpu.rdna:
        steps = (allowed for sgprs, allowed in _AMD_SGPR_STEPS if resources.sgprs <= sgprs)
        by_sgprs = next(steps, _AMD_WAVES_PAST_SGPR_STEPS)
        limits[Limiter.SGPRS] = _in_whole_blocks(resources, by_sgprs, block_size)
    if (stated := resources.compiler_waves) and stated < _explained_waves(resources):
        limits[Limiter.ATTRIBUTE] = _in_whole_blocks(resources, stated, block_size)
    return limits


def _explained_waves(resources: Resources) -> int:
    """What the compiler would report if no attribute held the kernel back."""
    limits = _limits(replace(resources, compiler_waves=None, dynamic_shared_bytes=0), None)
    by_registers = _register_limit(resources, counted_registers(resources), None)
    return int(min(by_registers, *limits.values()))


def _register_limit(resources: Resources, registers: int, block_size: int | None) -> float:
    block_size = assumed_block_size(resources, block_size)
    if resources.target.vendor is Vendor.NVIDIA:
        warps = _waves_per_block(resources, block_size)
        if warps * resources.simd_width > _threads_that_fit(resources, registers):
            return 0
        partitions = NVIDIA[chip(resources.target.name)].partitions
        return _warps_in(_SM_REGISTERS, registers, partitions) // warps * warps
    gpu = AMD[chip(resources.target.name)]
    halves = 2 if gpu.rdna and resources.simd_width == 64 else 1
    waves = gpu.file // halves // _round_up(max(registers, 1), gpu.step // halves)
    return _in_whole_blocks(resources, waves, block_size)


def _in_whole_blocks(resources: Resources, waves_per_simd: int, block_size: int | None) -> float:
    if block_size is None:
        return waves_per_simd
    waves = _waves_per_block(resources, block_size)
    return waves_per_simd * _PARTITIONS // waves * waves / _PARTITIONS


def _waves_per_block(resources: Resources, block_size: int | None) -> int:
    return math.ceil((block_size or _LARGEST_BLOCK) / resources.simd_width)


def _round_up(value: int, step: int) -> int:
    return -(-value // step) * step
