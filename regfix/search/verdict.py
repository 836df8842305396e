"""Whether a change helps, and the sentence that says why."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from regfix.fix import Fix
from regfix.gpu.occupancy import launchable_threads
from regfix.gpu.targets import Vendor
from regfix.search.model import Estimate, Pair, Workload, estimate, memory_cost

# Of the estimated time. Less did not show on the card.
_LEAST_SAVING = 0.05
# Smaller changes are within what any edit stirs up: of the work, and of spills or scratch.
_NOISE, _MEMORY_NOISE = 0.02, 0.10
# Instructions that take the place of memory accesses were timed to cost more than they save.
_MOST_MORE_INSTRUCTIONS = 0.05
# Of a work-group, on every Intel GPU. Only the launch checks it.
_INTEL_LOCAL_BYTES = 64 * 1024

_WAVE = {Vendor.NVIDIA: "warp", Vendor.AMD: "wave", Vendor.INTEL: "thread"}


class Verdict(StrEnum):
    CONFIRMED = "confirmed"
    TRADE = "trade"
    REJECTED = "rejected"
    UNMEASURED = "unmeasured"
    # By `tune` or `--bench`, which overrules the others.
    FASTER = "faster"


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    # The model's score, summed over targets and instantiations.
    gain: float = 0.0
    # Why, in one sentence.
    reason: str | None = None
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
    # A patch of the user's comes with no fixes, and may do anything.
    saves = not fixes or any(fix.saves_arithmetic for fix in fixes)
    estimates = [estimate(pair, workload, saves_arithmetic=saves) for pair in pairs]
    gain = sum(each.score for each in estimates)
    losses = [_on_target(loss, each) for each in estimates for loss in _losses(each)]
    improved = sorted(filter(_improves, estimates), key=lambda each: -each.score)
    if any(map(_hides_spills, estimates)):
        why = "it spills less, but accesses scratch more often"
        return Judgement(Verdict.REJECTED, gain, why, _listed(losses), harms=True)
    if not improved:
        why = "it saves too little work, spills or scratch, and gains no occupancy"
        return Judgement(Verdict.REJECTED, gain, why, _listed(losses), bool(losses))
    earning = [each for each in improved if not _doubt(each, workload)]
    best, stated = (earning or improved)[0], [fix.cost for fix in fixes if fix.cost]
    is_paid = all(_pays_its_way(each) or not any(_losses(each)) for each in estimates)
    verdict = Verdict.CONFIRMED if earning and is_paid and not stated else Verdict.TRADE
    gains, is_one_target = _gains(best), len({old.resources.target for old, _ in pairs}) == 1
    reason = [gains if is_one_target else _on_target(gains, best), *_provisos(best, verdict)]
    costs = _listed([*losses, *stated] or [_doubt(best, workload)])
    relieves = any(map(_relieves, estimates))
    return Judgement(verdict, gain, _listed(reason), costs, bool(losses), relieves=relieves)


def _is_timed(change: Estimate) -> bool:
    """Whether the model was judged on times from that vendor's GPUs."""
    return change.before.resources.target.vendor is Vendor.NVIDIA


def _saves_time(change: Estimate) -> bool:
    return (change.time if _is_timed(change) else change.work) <= 1 - _LEAST_SAVING


def _more_waves(change: Estimate) -> float:
    return change.after.occupancy.waves - change.before.occupancy.waves


def _cuts_spills(change: Estimate, share: float) -> bool:
    before, after = change.before.resources.spill_per_lane, change.after.resources.spill_per_lane
    return before > 0 and after <= before * (1 - share)


def _cuts_memory(change: Estimate, share: float) -> bool:
    before, after = change.before.resources.own_scratch, change.after.resources.own_scratch
    return _cuts_spills(change, share) or (before > 0 and after <= before * (1 - share))


def _improves(change: Estimate) -> bool:
    return _saves_time(change) or _more_waves(change) > 0 or _cuts_memory(change, _MEMORY_NOISE)


def _relieves(change: Estimate) -> bool:
    is_free = memory_cost(change.after) <= memory_cost(change.before)
    return _cuts_memory(change, 0.5) or (is_free and _more_waves(change) > 0)


def _hides_spills(change: Estimate) -> bool:
    """As when a rolled loop sends a whole array to scratch."""
    before, after = change.before.resources, change.after.resources
    return after.spill_per_lane < before.spill_per_lane and change.scratch_accesses > 1


def _doubt(change: Estimate, workload: Workload) -> str | None:
    """Why something that improves may still be no faster."""
    frees_memory = _cuts_memory(change, _MEMORY_NOISE)
    if _saves_time(change) or (frees_memory and not _is_timed(change)):
        return None
    if frees_memory:
        return "the scratch that it frees is too seldom accessed to promise a gain"
    if not change.fills_gpu:
        return f"a launch of {workload.most_blocks} blocks is too small to fill the GPU"
    if change.before.resources.dynamic_shared_bytes is None:
        return "its dynamic shared memory is unknown, and may hold the occupancy down"
    return "on NVIDIA, more warps alone are often no faster" if _is_timed(change) else None


def _pays_its_way(change: Estimate) -> bool:
    """Ending most spills may cost occupancy, where there are no times to say otherwise."""
    if _is_timed(change) or not change.before.resources.work or not _cuts_spills(change, 0.5):
        return False
    return change.time_as_launched < 1 and not any(_losses_but_occupancy(change))


def _losses(change: Estimate) -> Iterator[str]:
    yield from _losses_but_occupancy(change)
    if _more_waves(change) < 0:
        old, new = change.before.occupancy.waves, change.after.occupancy.waves
        yield f"occupancy falls from {old:g} to {new:g}"


def _losses_but_occupancy(change: Estimate) -> Iterator[str]:
    before, after = change.before.resources, change.after.resources
    spilled = max(before.spill_per_lane, 0)
    figures = (
        ("spills rise from {:g} to {:g} bytes", spilled, after.spill_per_lane),
        ("scratch rises from {:g} to {:g} bytes", before.scratch_per_lane, after.scratch_per_lane),
        ("SGPR spills rise from {} to {}", before.sgpr_spills, after.sgpr_spills),
    )
    yield from (text.format(old, new) for text, old, new in figures if new > old)
    if after.simd_width < before.simd_width:
        yield f"SIMD width falls from {before.simd_width} to {after.simd_width}"
    does = "may do" if change.is_upper_bound else "does"
    if change.work > 1 + _NOISE:
        yield f"it {does} {change.work - 1:.0%} more work"
    elif _is_timed(change) and change.instructions > 1 + _MOST_MORE_INSTRUCTIONS:
        yield f"it {does} its work in {change.instructions - 1:.0%} more instructions"
    elif _is_timed(change) and change.time_alone > 1 + _NOISE:
        yield "fewer of its loads are in flight together"


def _gains(change: Estimate) -> str:
    does = []
    if change.work < 1 - _NOISE:
        does.append(f"does {1 - change.work:.0%} less work")
    if change.waits < 1 - _MEMORY_NOISE and _is_timed(change):
        does.append(f"waits for memory {1 - change.waits:.0%} less often")
    if _cuts_memory(change, _MEMORY_NOISE):
        fewer = 1 - change.scratch_accesses
        is_counted = change.before.resources.work and _MEMORY_NOISE < fewer < 0.995
        some = f"accesses scratch {fewer:.0%} less often" if is_counted else "needs less scratch"
        does.append(some if change.after.resources.own_scratch > 0 else "needs no scratch")
    vendor, more = change.before.resources.target.vendor, _more_waves(change)
    clauses = [f"it {does[0]}", *does[1:]] if does else []
    if more > 0:
        clauses.append(f"{more:g} more {_WAVE[vendor]}{' fits' if more == 1 else 's fit'}")
    *first, last = clauses or ["it takes a little less time"]
    return f"{', '.join(first)} and {last}" if first else last


def _provisos(change: Estimate, verdict: Verdict) -> Iterator[str]:
    if not _is_timed(change):
        yield "these are the compiler's figures, not times"
    if verdict is Verdict.TRADE:
        timer = "`regfix tune`" if _is_timed(change) else "`--bench`, or on NVIDIA `regfix tune`,"
        yield f"{timer} can tell whether it is faster"


def _on_target(clause: str, change: Estimate) -> str:
    return f"{clause} on {change.before.resources.target.name}"


def _listed(costs: Iterable[str | None]) -> str | None:
    return "; ".join(dict.fromkeys(filter(None, costs))) or None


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
