"""Whether a change helps, and the sentence that says why."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from regfix.fix import Fix
from regfix.gpu.occupancy import launchable_threads
from regfix.gpu.targets import Vendor
from regfix.search.model import NOISE, Estimate, Pair, Workload, estimate, is_side
from regfix.toolchains.signature import parse_signature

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
    # By how much the gain may be larger, since the trips of loops were guessed.
    leeway: float = 0.0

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
    shares = any(fix.saves_loads for fix in fixes)
    estimates = [
        estimate(pair, workload, saves_arithmetic=saves, saves_loads=shares) for pair in pairs
    ]
    gain = sum(each.score for each in estimates)
    losses = [_on_target(loss, each) for each in estimates for loss in each.losses]
    improved = sorted((each for each in estimates if each.improves), key=lambda each: -each.score)
    if any(each.hides_spills for each in estimates):
        why = "it spills less, but accesses scratch more often"
        return Judgement(Verdict.REJECTED, gain, why, _listed(losses), harms=True)
    if not improved:
        why = "it saves too little work, spills or scratch, and gains no occupancy"
        return Judgement(Verdict.REJECTED, gain, why, _listed(losses), bool(losses))
    certain = [each for each in improved if not each.doubt]
    best, stated = (certain or improved)[0], [fix.cost for fix in fixes if fix.cost]
    stated += ["every thread calls `printf`, whose work is not counted"] * workload.always_prints
    is_free = not stated and all(each.pays_its_way for each in estimates)
    verdict = Verdict.CONFIRMED if certain and is_free else Verdict.TRADE
    gains, is_one_target = _gains(best), len({old.resources.target for old, _ in pairs}) == 1
    if is_side((best.before, best.after)):
        side = parse_signature(best.after.resources.name)
        gains = f"as `{side.name}{side.template_arguments}`, {gains}"
    reason = [gains if is_one_target else _on_target(gains, best), *_provisos(best, verdict)]
    costs = _listed([*losses, *stated] or [best.doubt])
    relieves = any(each.relieves for each in estimates)
    leeway = sum(each.leeway for each in estimates)
    return Judgement(
        verdict, gain, _listed(reason), costs, bool(losses), relieves=relieves, leeway=leeway
    )


def _gains(change: Estimate) -> str:
    does = []
    if change.work < 1 - NOISE:
        does.append(f"does {_fall(change.work)} less work")
    if change.waits < 1 - NOISE and change.is_timed:
        does.append(f"waits for memory {_fall(change.waits)} less often")
    if change.frees_memory:
        does.append(_memory_gain(change))
    clauses = [f"it {does[0]}", *does[1:]] if does else []
    if (more := change.more_waves) > 0:
        wave = _WAVE[change.before.resources.target.vendor]
        clauses.append(f"{more:g} more {wave}{' fits' if more == 1 else 's fit'}")
    *first, last = clauses
    return f"{', '.join(first)} and {last}" if first else last


def _memory_gain(change: Estimate) -> str:
    old, new = change.before.resources, change.after.resources
    if new.own_scratch >= old.own_scratch:
        return "spills less"
    if new.own_scratch <= 0:
        return "needs no scratch"
    if old.work and change.scratch_accesses < 1 - NOISE:
        return f"accesses scratch {_fall(change.scratch_accesses)} less often"
    return "needs less scratch"


def _fall(ratio: float) -> str:
    """Rounding must not make it all."""
    return f"{min(1 - ratio, 0.99) if ratio else 1:.0%}"


def _provisos(change: Estimate, verdict: Verdict) -> Iterator[str]:
    if not change.is_timed:
        yield "these are the compiler's figures, not times"
    if verdict is Verdict.TRADE:
        timer = "`regfix tune`" if change.is_timed else "`--bench`, or on NVIDIA `regfix tune`,"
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
    if workload.fits_blocks or (after.target.vendor is Vendor.INTEL and not workload.states_blocks):
        return False
    bounds = filter(None, (launchable_threads(before), workload.most_threads, after.max_threads))
    return launchable_threads(after) < min(bounds, default=0)
