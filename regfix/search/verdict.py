"""Whether a change helps, decided from the compiler's figures."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from regfix.fix import Fix, Merit
from regfix.gpu.architectures import multiprocessors
from regfix.gpu.occupancy import launchable_threads
from regfix.gpu.resources import Measurement
from regfix.gpu.targets import Vendor
from regfix.search.policy import pitfall

Pair = tuple[Measurement, Measurement]

# Machine code must shrink this much for cheaper mathematics to count by itself.
CODE_GAIN = 0.02
# A smaller fall in spills or scratch is within what any edit stirs up.
MEMORY_GAIN = 0.10
# Of a work-group, on every Intel GPU. Only the launch checks it.
_INTEL_LOCAL_BYTES = 64 * 1024


class Verdict(StrEnum):
    CONFIRMED = "confirmed"
    TRADE = "trade"
    REJECTED = "rejected"
    UNMEASURED = "unmeasured"
    # By `tune` or `--bench`, which overrules the others.
    FASTER = "faster"


@dataclass(frozen=True)
class Workload:
    """What is known of how a kernel is launched."""

    # No launch has larger blocks; None if that is not proven.
    most_threads: int | None = None
    # No launch has more blocks; None counts as a large grid.
    most_blocks: int | None = None
    multiprocessors: int | None = None
    # A cooperative launch needs all its blocks resident, and does not ask how many fit.
    needs_residency: bool = False
    # False where SYCL's runtime picks a size that fits.
    states_blocks: bool = True


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    # Ranks the changes that share a verdict. Figures that make no difference do not move it.
    gain: float = 0.0
    cost: str | None = None
    # Something got worse.
    harms: bool = False
    may_not_launch: bool = False
    # It gains an occupancy step for no more memory, or halves spills or scratch.
    relieves: bool = False

    def beats(self, other: "Judgement", margin: float = 0.0) -> bool:
        return (self.relieves, self.gain) > (other.relieves, other.gain + margin)


def judge(pairs: Sequence[Pair], fixes: Collection[Fix], workload: Workload) -> Judgement:
    """The verdict on `fixes`, from before and after on every target and instantiation."""
    if any(_may_not_launch(pair, workload) for pair in pairs):
        cost = "its largest blocks may no longer launch"
        return Judgement(Verdict.REJECTED, cost=cost, harms=True, may_not_launch=True)
    if workload.needs_residency and any(a.occupancy.waves < b.occupancy.waves for b, a in pairs):
        cost = "its cooperative launch may no longer fit"
        return Judgement(Verdict.REJECTED, cost=cost, harms=True, may_not_launch=True)
    merits = {fix.merit for fix in fixes}
    gain = sum(_gain(pair, Merit.CHEAPER_MATH in merits) for pair in pairs)
    losses = [loss for pair in pairs for loss in _losses(pair)]
    relieves = any(map(_relieves, pairs))
    stated = [fix.cost for fix in fixes if fix.cost]
    if Merit.TRUE_BOUND in merits and not stated and _bound_pays(pairs):
        return Judgement(Verdict.CONFIRMED, gain, _listed(losses), bool(losses), relieves=relieves)
    improved = [pair for pair in pairs if _improves(pair)]
    cheaper = Merit.CHEAPER_MATH in merits and any(map(_shrinks, pairs))
    if not improved and (losses or not cheaper):
        return Judgement(Verdict.REJECTED, gain, _listed(losses), bool(losses))
    costs = [*losses, *stated]
    only_math = cheaper and merits == {Merit.CHEAPER_MATH}
    if not only_math:
        if not improved:
            # The other edits would ride on the mathematics without a gain of their own.
            return Judgement(Verdict.REJECTED, gain)
        if not any(_fills_gpu(before, workload) for before, _ in improved):
            costs.append(f"a launch of {workload.most_blocks} blocks is too small to fill the GPU")
        found = (pitfall(*pair, fixes, frees_memory=_frees_memory(pair)) for pair in improved)
        costs += filter(None, found)
    verdict = Verdict.TRADE if costs else Verdict.CONFIRMED
    return Judgement(verdict, gain, _listed(costs), bool(losses), relieves=relieves)


def own_scratch(measurement: Measurement) -> float:
    return measurement.resources.scratch_per_lane - measurement.resources.library_bytes


def memory_cost(measurement: Measurement) -> float:
    """Spills and scratch on the scale of the logarithm of occupancy."""
    resources = measurement.resources
    in_memory = max(resources.spill_per_lane, 0) + max(own_scratch(measurement), 0)
    return 0.45 * math.log1p(in_memory / 32) + 0.03 * math.log1p(resources.sgpr_spills / 8)


def occupancy_value(measurement: Measurement) -> float:
    waves, resources = max(measurement.occupancy.waves, 0.1), measurement.resources
    if resources.grf_mode:
        # The SIMD width can change too. Both only halve, the usual price of ending a spill.
        return 0.4 * math.log(waves * resources.simd_width)
    return math.log(waves)


def is_in_memory(measurement: Measurement) -> bool:
    return measurement.resources.spill_bytes > 0 or own_scratch(measurement) > 0


def _relieves(pair: Pair) -> bool:
    before, after = pair
    if _halves_spills(pair) or _fell(own_scratch(before), own_scratch(after), 0.5):
        return True
    is_free = memory_cost(after) <= memory_cost(before)
    return is_free and after.occupancy.waves > before.occupancy.waves


def _gain(pair: Pair, cheaper_math: bool) -> float:
    before, after = pair
    gain = occupancy_value(after) - occupancy_value(before)
    gain += memory_cost(before) - memory_cost(after)
    return gain + (0.1 if cheaper_math and _shrinks(pair) else 0.0)


def _fell(before: float, after: float, share: float) -> bool:
    return before > 0 and after <= before * (1 - share)


def _halves_spills(pair: Pair) -> bool:
    return _fell(pair[0].resources.spill_per_lane, pair[1].resources.spill_per_lane, 0.5)


def _shrinks(pair: Pair) -> bool:
    return _fell(pair[0].resources.code_bytes, pair[1].resources.code_bytes, CODE_GAIN)


def _improves(pair: Pair) -> bool:
    return pair[1].occupancy.waves > pair[0].occupancy.waves or _frees_memory(pair)


def _frees_memory(pair: Pair) -> bool:
    before, after = pair
    spills = before.resources.spill_per_lane, after.resources.spill_per_lane
    scratch = own_scratch(before), own_scratch(after)
    return _fell(*spills, MEMORY_GAIN) or _fell(*scratch, MEMORY_GAIN)


def _bound_pays(pairs: Sequence[Pair]) -> bool:
    def pays(pair: Pair) -> bool:
        before, after = pair[0].resources, pair[1].resources
        if before.target.vendor is Vendor.NVIDIA and _gain(pair, cheaper_math=False) <= 0:
            # There, a few spills were timed to cost less than half of the warps do.
            return False
        return _halves_spills(pair) and after.scratch_per_lane <= before.scratch_per_lane

    return any(map(pays, pairs)) and all(pays(pair) or not _losses(pair) for pair in pairs)


def _losses(pair: Pair) -> list[str]:
    before, after = pair[0].resources, pair[1].resources
    spilled = max(before.spill_per_lane, 0)
    figures = (
        ("spills rise from {:g} to {:g} bytes", spilled, after.spill_per_lane),
        ("scratch rises from {:g} to {:g} bytes", before.scratch_per_lane, after.scratch_per_lane),
        ("SGPR spills rise from {} to {}", before.sgpr_spills, after.sgpr_spills),
    )
    losses = [text.format(old, new) for text, old, new in figures if new > old]
    old, new = pair[0].occupancy.waves, pair[1].occupancy.waves
    if new < old:
        losses.append(f"occupancy falls from {old:g} to {new:g}")
    if after.simd_width < before.simd_width:
        losses.append(f"SIMD width falls from {before.simd_width} to {after.simd_width}")
    return [f"{loss} on {before.target.name}" for loss in losses]


def _listed(costs: Sequence[str]) -> str | None:
    return "; ".join(dict.fromkeys(costs)) or None


def _may_not_launch(pair: Pair, workload: Workload) -> bool:
    """Only AMD's compiler holds an unbounded kernel to what a large block can have."""
    before, after = pair[0].resources, pair[1].resources
    if not pair[1].occupancy.waves:
        return bool(pair[0].occupancy.waves)
    if after.shared_bytes > before.shared_bytes:
        is_intel = after.target.vendor is Vendor.INTEL
        # Functions in other files may have shared memory of their own.
        if after.unlinked or (is_intel and after.shared_bytes > _INTEL_LOCAL_BYTES):
            return True
    if after.target.vendor is Vendor.INTEL and not workload.states_blocks:
        return False
    bounds = filter(None, (launchable_threads(before), workload.most_threads, after.max_threads))
    return launchable_threads(after) < min(bounds, default=0)


def _fills_gpu(before: Measurement, workload: Workload) -> bool:
    """Whether the grid gives every multiprocessor as many blocks as the original can hold."""
    if workload.most_blocks is None or not before.block_size:
        return True
    target = before.resources.target
    resident = before.occupancy.waves * (4 if target.vendor is Vendor.AMD else 1)
    launched = workload.most_blocks * math.ceil(before.block_size / before.resources.simd_width)
    return launched >= resident * (workload.multiprocessors or multiprocessors(target))
