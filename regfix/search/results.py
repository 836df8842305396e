"""What has been measured of one kernel, and which variants are the best so far."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import TypeVar

from regfix.gpu.occupancy import counted_registers
from regfix.gpu.resources import Measurement
from regfix.gpu.targets import Vendor
from regfix.search.candidate import Candidate, Variant, fixes_of, in_order, is_safe
from regfix.search.kernel import Kernel
from regfix.search.model import Pair
from regfix.search.verdict import Judgement, Verdict, judge

# Gains closer than this are equal: the tie-break decides, and then the smaller patch.
_GAIN_STEP = 0.04
# A trade has to be clearly better than a confirmed variant to displace it.
_TRADE_HANDICAP = 0.15
# What a patch has to gain, times the root of its lines past those of one guarded attribute.
_SIZE_PRICE, _FREE_LINES = 0.012, 8
# Relief that the model expects to cost more than this is not worth showing.
_DEAREST_RELIEF = 0.15


@dataclass(frozen=True)
class Permission:
    """What the user allows."""

    unsafe: bool
    trades: bool
    # The search also follows fixes that may not be applied, but have simpler forms that may.
    drafts: bool = False

    def admits(self, verdict: Verdict) -> bool:
        return verdict is Verdict.CONFIRMED or (self.trades and verdict is Verdict.TRADE)

    def allows(self, variant: Iterable[Candidate]) -> bool:
        """Whether its fixes could be applied, if the figures turn out well."""
        return all(
            (self.unsafe or not fix.assumption)
            and (self.trades or not fix.cost or (self.drafts and bool(fix.simpler)))
            for fix in (candidate.fix for candidate in variant)
        )

    @property
    def is_widest(self) -> bool:
        return self.unsafe and self.trades

    def widened(self) -> list["Permission"]:
        """What one more option would allow, then both."""
        wider = replace(self, unsafe=True), replace(self, trades=True), Permission(True, True)
        return [permission for permission in dict.fromkeys(wider) if permission != self]


@dataclass(frozen=True, eq=False)
class Entry:
    variant: Variant
    pairs: list[Pair]
    judgement: Judgement

    @property
    def progress(self) -> float:
        """The gain, and the registers shed within a step, which lead the search to the next."""
        shed = sum(_registers(before) - _registers(after) for before, after in self.pairs)
        return (self.judgement.gain + shed) / len(self.pairs)

    @property
    def worth(self) -> float:
        is_trade = self.judgement.verdict is Verdict.TRADE
        lines = max(_size(self.variant) - _FREE_LINES, 0)
        price = _TRADE_HANDICAP * is_trade + _SIZE_PRICE * math.sqrt(lines)
        return self.judgement.gain / len(self.pairs) - price

    @property
    def figures(self) -> tuple[tuple[int, ...], ...]:
        compiled = (after.resources for _, after in self.pairs)
        return tuple((counted_registers(r), r.spill_bytes, r.scratch_bytes) for r in compiled)

    @property
    def tie_break(self) -> tuple[int, float]:
        """Parts variants of equal gain. On NVIDIA, each global load was timed to count."""
        costs = {fix.cost for fix in fixes_of(self.variant) if fix.cost}
        compiled = (after.resources for _, after in self.pairs)
        timed = (each.work for each in compiled if each.target.vendor is Vendor.NVIDIA)
        return len(costs), sum(work.loads for work in timed if work)

    @property
    def is_worthwhile(self) -> bool:
        """Any kernel can buy occupancy with spills; such a trade is worth showing only if cheap."""
        if self.judgement.verdict is not Verdict.TRADE:
            return True
        at_best = (self.judgement.gain + self.judgement.leeway) / len(self.pairs)
        return self.judgement.gain > 0 or (self.judgement.relieves and at_best > -_DEAREST_RELIEF)

    @property
    def is_final(self) -> bool:
        """Intel reports no count of registers, so once a trade ends the spills, nothing shows."""
        compiled = (after.resources for _, after in self.pairs)
        is_clean = all(each.grf_mode and not each.scratch_bytes for each in compiled)
        return is_clean and self.judgement.verdict is Verdict.TRADE

    def without(self, is_cut: Callable[[Candidate], bool]) -> "Entry":
        """What is left keeps the figures of the whole, so it has to be measured afresh."""
        rest = frozenset(filterfalse(is_cut, self.variant))
        return self if rest == self.variant else replace(self, variant=rest)

    def beats(self, other: "Entry") -> bool:
        return self.judgement.beats(other.judgement, _GAIN_STEP)

    def matches(self, other: "Entry") -> bool:
        """Whether it is as good as `other`."""
        verdict = self.judgement.verdict
        if verdict not in (Verdict.CONFIRMED, other.judgement.verdict):
            return False
        if self.tie_break > other.tie_break:
            return False
        return self.judgement.beats(other.judgement, -_GAIN_STEP / 2)


class Results:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.tried: set[Variant] = set()
        self.entries: dict[Variant, Entry] = {}

    def record(self, variant: Variant, pairs: list[Pair] | None) -> None:
        self.tried.add(variant)
        if pairs:
            judgement = judge(pairs, fixes_of(variant), self.kernel.workload)
            self.entries[variant] = Entry(variant, pairs, judgement)

    def winners(self, permission: Permission) -> list[Entry]:
        """The variants that may be applied, best first."""
        admitted = (
            entry
            for entry in self.entries.values()
            if permission.admits(self._verdict(entry, permission))
            and entry.is_worthwhile
            and permission.allows(entry.variant)
        )
        return ranked(admitted, relief_first=permission.trades)

    def _verdict(self, entry: Entry, permission: Permission) -> Verdict:
        if not permission.drafts or not any(each.simpler for each in entry.variant):
            return entry.judgement.verdict
        fixes = [replace(f, cost=None) if f.simpler else f for f in fixes_of(entry.variant)]
        return judge(entry.pairs, fixes, self.kernel.workload).verdict

    def patched(self, permission: Permission) -> Kernel:
        """As the best variant leaves it, in the instantiations that were tried."""
        after = tuple(new for entry in self.winners(permission)[:1] for _, new in entry.pairs)
        return replace(self.kernel, before=after or self.kernel.before)

    def leaders(self, wanted: Callable[[Variant], bool]) -> list[Entry]:
        """The variants to build on, best first, each with figures of its own."""
        entries = (e for e in self.entries.values() if wanted(e.variant) and not e.is_final)
        ordered = sorted(entries, key=lambda e: (-round(e.progress, 3), *plainness(e.variant)))
        return distinct(ordered, lambda entry: entry.figures)


AnyEntry = TypeVar("AnyEntry", bound=Entry)


def distinct(entries: Iterable[AnyEntry], key: Callable[[AnyEntry], object]) -> list[AnyEntry]:
    firsts: dict[object, AnyEntry] = {}
    for entry in entries:
        firsts.setdefault(key(entry), entry)
    return list(firsts.values())


def with_ties_broken(
    best_first: Iterable[AnyEntry],
    is_tie: Callable[[AnyEntry, AnyEntry], bool],
    key: Callable[[AnyEntry], tuple[object, ...]],
) -> list[AnyEntry]:
    """Each run of entries that tie with its best is sorted by `key`."""
    left, found = list(best_first), []
    while left:
        ties = [entry for entry in left if is_tie(entry, left[0])]
        found += sorted(ties, key=key)
        del left[: len(ties)]
    return found


def cheaper_math(variant: Variant) -> Variant:
    return frozenset(c for c in variant if c.fix.saves_arithmetic)


def _registers(measurement: Measurement) -> float:
    return 0.4 * math.log(max(counted_registers(measurement.resources), 24))


def ranked(entries: Iterable[Entry], *, relief_first: bool) -> list[Entry]:
    """Best first. Of each run of ties, the plainest patch comes first."""

    def standing(entry: Entry, margin: float = 0.0) -> tuple[bool, float]:
        return relief_first and entry.judgement.relieves, entry.worth + margin

    return with_ties_broken(
        sorted(entries, key=standing, reverse=True),
        lambda entry, best: standing(entry, _GAIN_STEP) >= standing(best),
        lambda entry: (entry.tie_break, *plainness(entry.variant)),
    )


def plainness(variant: Variant) -> tuple[object, ...]:
    return not is_safe(variant), _size(variant), len(variant), [c.order for c in in_order(variant)]


def _size(variant: Variant) -> float:
    """Cheaper mathematics is wanted wherever it can be had."""
    return math.fsum(candidate.size for candidate in variant - cheaper_math(variant))
