"""What a change does to a kernel's speed, estimated from the compiler's figures.

A warp's time is its work, and its share of the waits for memory, which the warps of a
multiprocessor sit out together. The constants were chosen on the timings that
benchmarks/verdicts.py calls fitted.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from regfix.gpu.architectures import multiprocessors
from regfix.gpu.resources import Measurement
from regfix.gpu.targets import Vendor
from regfix.gpu.work import Work

Pair = tuple[Measurement, Measurement]

# In instructions: one access to global or scratch memory, and one wait for it.
_ACCESS, _WAIT = 8, 200
# Of the estimated time. Less did not show on the card.
_LEAST_SAVING = 0.05
# Smaller changes are within what any edit stirs up: of the work, and of spills or scratch.
NOISE, _MEMORY_NOISE = 0.02, 0.10
# Instructions that take the place of memory accesses were timed to cost more than they save.
_MOST_MORE_INSTRUCTIONS = 0.05
# One for each scheduler of a multiprocessor, which is all that a small launch gives it.
_FEWEST_WARPS = 4
_SIMDS_PER_CU = 4
# How much of a rise in occupancy counts as speed, beyond the waits that it hides.
_OCCUPANCY_SHARE = {Vendor.NVIDIA: 0.25, Vendor.AMD: 1.0, Vendor.INTEL: 1.0}
# Arithmetic that falls by this factor shows a loop that is unrolled less, if nothing else does.
_ROLLED_UP = 1.5
_INSTRUCTION_BYTES, _WORD_BYTES = 16, 4


@dataclass(frozen=True)
class Workload:
    """What is known of how a kernel runs."""

    # No launch has larger blocks; None if that is not proven.
    most_threads: int | None = None
    # No launch has more blocks; None counts as a large grid.
    most_blocks: int | None = None
    multiprocessors: int | None = None
    # A cooperative launch needs all its blocks resident, and does not ask how many fit.
    needs_residency: bool = False
    # False where SYCL's runtime picks a size that fits.
    states_blocks: bool = True
    # Kokkos asks how large a block can be, for a plain range.
    fits_blocks: bool = False
    # The code behind `printf` is the driver's, so no count holds it.
    always_prints: bool = False


@dataclass(frozen=True)
class Estimate:
    """Of one instantiation on one target. Each ratio is of after to before."""

    before: Measurement
    after: Measurement
    instructions: float
    # Instructions and memory accesses together.
    work: float
    scratch_accesses: float
    waits: float
    # With as many warps as before; with the fewest; with as many as now fit.
    time: float
    time_alone: float
    time_as_launched: float
    fills_gpu: bool
    # Where loops are unrolled in another way, the counts after it are the most that they may come
    # to. This is the logarithm of how much less they may be.
    leeway: float
    # The logarithm of a speed-up, in which relief of pressure also counts. It ranks changes.
    score: float

    @property
    def is_timed(self) -> bool:
        """Whether the model was judged on times from that vendor's GPUs."""
        return self.before.resources.target.vendor is Vendor.NVIDIA

    @property
    def more_waves(self) -> float:
        return self.after.occupancy.waves - self.before.occupancy.waves

    @property
    def saves_time(self) -> bool:
        return (self.time if self.is_timed else self.work) <= 1 - _LEAST_SAVING

    @property
    def frees_memory(self) -> bool:
        return self._cuts_memory(_MEMORY_NOISE)

    @property
    def improves(self) -> bool:
        return self.saves_time or self.frees_memory or self.more_waves > 0

    @property
    def relieves(self) -> bool:
        is_free = memory_cost(self.after) <= memory_cost(self.before)
        return self._cuts_memory(0.5) or (is_free and self.more_waves > 0)

    @property
    def hides_spills(self) -> bool:
        """As when a rolled loop sends a whole array to scratch."""
        old, new = self.before.resources, self.after.resources
        return new.spill_per_lane < old.spill_per_lane and self.scratch_accesses > 1

    @property
    def doubt(self) -> str | None:
        """Why a change that improves may still be no faster."""
        if self.saves_time or (self.frees_memory and not self.is_timed):
            return None
        if self.frees_memory:
            return "the scratch that it frees is too seldom accessed to promise a gain"
        if not self.fills_gpu:
            return "its launches are too small to fill the GPU"
        if self.before.resources.dynamic_shared_bytes is None:
            return "its dynamic shared memory is unknown, and may hold the occupancy down"
        return "on NVIDIA, more warps alone are often no faster" if self.is_timed else None

    @property
    def losses(self) -> list[str]:
        old, new = self.before.occupancy.waves, self.after.occupancy.waves
        return [*self._other_losses(), *[f"occupancy falls from {old:g} to {new:g}"] * (new < old)]

    @property
    def pays_its_way(self) -> bool:
        """It loses nothing; or, where no times say otherwise, only occupancy to end most spills."""
        if not self.losses:
            return True
        if self.is_timed or not self.before.resources.work or any(self._other_losses()):
            return False
        return self._cuts_spills(0.5) and self.time_as_launched < 1

    def _other_losses(self) -> Iterator[str]:
        old, new = self.before.resources, self.after.resources
        # Intel's own figures, which are shown beside these, are for a whole hardware thread.
        rise = "from {:g} to {:g} bytes" + " a work-item" * bool(old.grf_mode)
        figures = (
            (f"spills rise {rise}", max(old.spill_per_lane, 0), new.spill_per_lane),
            (f"scratch rises {rise}", old.scratch_per_lane, new.scratch_per_lane),
            ("SGPR spills rise from {} to {}", old.sgpr_spills, new.sgpr_spills),
        )
        yield from (text.format(first, then) for text, first, then in figures if then > first)
        if new.simd_width < old.simd_width:
            yield f"SIMD width falls from {old.simd_width} to {new.simd_width}"
        does = "may do" if self.leeway else "does"
        if self.work > 1 + NOISE:
            yield f"it {does} {self.work - 1:.0%} more work"
        elif self.is_timed and self.instructions > 1 + _MOST_MORE_INSTRUCTIONS:
            yield f"it {does} its work in {self.instructions - 1:.0%} more instructions"
        elif self.is_timed and self.time_alone > 1 + NOISE:
            yield "fewer of its loads are in flight together"

    def _cuts_spills(self, share: float) -> bool:
        old, new = self.before.resources.spill_per_lane, self.after.resources.spill_per_lane
        return old > 0 and new <= old * (1 - share)

    def _cuts_memory(self, share: float) -> bool:
        old, new = self.before.resources.own_scratch, self.after.resources.own_scratch
        return self._cuts_spills(share) or (old > 0 and new <= old * (1 - share))


def estimate(
    pair: Pair, workload: Workload, *, saves_arithmetic: bool, saves_loads: bool = False
) -> Estimate:
    before, after = pair
    old, new = _work_of(before), _work_of(after)
    least, most = _allowances(old, new, saves_arithmetic, saves_loads)
    new = new.times(most)
    launched = _launched_warps(before, workload)
    warps, new_warps = (max(min(_warps(each), launched), _FEWEST_WARPS) for each in pair)
    as_launched = _time(new, new_warps) / _time(old, warps)
    fills_gpu = launched >= _warps(before)
    occupancy = occupancy_value(after) - occupancy_value(before)
    occupancy = occupancy if fills_gpu else min(occupancy, 0)
    relief = memory_cost(before) - memory_cost(after)
    relief += _OCCUPANCY_SHARE[before.resources.target.vendor] * occupancy
    return Estimate(
        before,
        after,
        instructions=_ratio(new.instructions, old.instructions),
        work=_time(new, math.inf) / _time(old, math.inf),
        scratch_accesses=_ratio(new.scratch, old.scratch),
        waits=_ratio(new.waits, old.waits),
        time=_time(new, warps) / _time(old, warps),
        time_alone=_time(new, _FEWEST_WARPS) / _time(old, _FEWEST_WARPS),
        time_as_launched=as_launched,
        fills_gpu=fills_gpu,
        leeway=math.log(most / least) if before.resources.work else _unrolling(old, new),
        score=relief - math.log(as_launched),
    )


def is_side(pair: Pair) -> bool:
    """Whether the kernel has a new template parameter, and this is one of its instantiations."""
    return pair[0].resources.name != pair[1].resources.name


def memory_cost(measurement: Measurement) -> float:
    """The room that spills and scratch take, on the scale of the logarithm of occupancy."""
    resources = measurement.resources
    in_memory = max(resources.spill_per_lane, 0) + max(resources.own_scratch, 0)
    return 0.45 * math.log1p(in_memory / 32) + 0.03 * math.log1p(resources.sgpr_spills / 8)


def occupancy_value(measurement: Measurement) -> float:
    waves, resources = max(measurement.occupancy.waves, 0.1), measurement.resources
    if resources.grf_mode:
        # The SIMD width can change too. Both only halve, the usual price of ending a spill.
        return 0.4 * math.log(waves * resources.simd_width)
    return math.log(waves)


def _time(work: Work, warps: float) -> float:
    accesses = work.loads + work.stores + work.scratch
    return max(work.instructions, 1) + _ACCESS * accesses + _WAIT * work.waits / warps


def _work_of(measurement: Measurement) -> Work:
    """Where the machine code is not read, its size and that of its scratch stand in."""
    resources = measurement.resources
    return resources.work or Work(
        instructions=resources.code_bytes / _INSTRUCTION_BYTES,
        scratch=max(resources.own_scratch, 0) / _WORD_BYTES,
    )


def _allowances(
    old: Work, new: Work, saves_arithmetic: bool, saves_loads: bool
) -> tuple[float, float]:
    """Once loops are unrolled in another way, a change in the counts may be only a wrong guess.

    By the first factor, the new code computes no more than the old. By the second, it computes,
    loads and stores no less.
    """
    before, after = (each.stores + (0 if saves_loads else each.loads) for each in (old, new))
    accesses = (before + 1) / (after + 1)
    arithmetic = 1 if saves_arithmetic else (old.arithmetic + 1) / (new.arithmetic + 1)
    is_same = (old.guessed_loops, old.guessed_trips) == (new.guessed_loops, new.guessed_trips)
    if is_same and (not old.guessed_loops or arithmetic < _ROLLED_UP):
        return 1, 1
    return min(arithmetic, 1), max(accesses, arithmetic, 1)


def _unrolling(old: Work, new: Work) -> float:
    """Where only its size is known, code that grows may be the same work with fewer loops."""
    return math.log(max(_ratio(new.instructions, old.instructions), 1))


def _warps(measurement: Measurement) -> float:
    """On one multiprocessor."""
    is_amd = measurement.resources.target.vendor is Vendor.AMD
    return measurement.occupancy.waves * (_SIMDS_PER_CU if is_amd else 1)


def _launched_warps(measurement: Measurement, workload: Workload) -> float:
    """For each multiprocessor."""
    if workload.most_blocks is None or not measurement.block_size:
        return math.inf
    resources = measurement.resources
    warps = workload.most_blocks * math.ceil(measurement.block_size / resources.simd_width)
    return warps / (workload.multiprocessors or multiprocessors(resources.target))


def _ratio(new: float, old: float) -> float:
    return new / old if old else math.inf if new else 1.0
