"""Turns what was timed into the plain results that users see."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from regfix.engine.describe import changes_of
from regfix.engine.results import Change, KernelResult, Offer, Profile, Timing, Tried
from regfix.replay.trace import Launch
from regfix.replay.vendor import Code, code_of
from regfix.search.kernel import pair
from regfix.search.results import distinct
from regfix.search.verdict import Judgement, Pair, Verdict
from regfix.source.edit import Span
from regfix.toolchains.signature import parse_signature
from regfix.toolchains.symbols import stable_symbol
from regfix.tuning.binary import Binary
from regfix.tuning.choice import Chooser, Timed
from regfix.tuning.finals import together
from regfix.tuning.results import TIE, TimedResults, size_assumption
from regfix.tuning.sampling import total_seconds


@dataclass(frozen=True)
class Describer:
    binary: Binary
    chooser: Chooser
    launches: Mapping[Span, Sequence[Launch]]
    hot: Collection[Span]
    searched: Mapping[Span, TimedResults]

    def kernel(self, place: Span, result: KernelResult, timed: Timed, offer: Timed) -> KernelResult:
        if place not in self.launches:
            return result
        timing = self._timing(self.launches[place])
        timing = replace(timing, is_hot=place in self.hot, tried=self._tried(place, timed))
        if self.chooser.is_faster(place, final := timed.finals.get(place)) and final:
            found = final.difference
            timing = replace(
                timing,
                speed_up=final.speed_up(timing.seconds),
                difference=found.norm if found.has_other_bits else None,
                noise=found.noise,
            )
            faster = Judgement(Verdict.FASTER)
            result = result.judged(self._pairs(place, timed), faster, _changes(place, timed))
        result = replace(result, timing=timing)
        return replace(result, offers=self._offers(place, result, offer))

    def profile(
        self, results: Mapping[Span, KernelResult], timed: Timed, card: str | None
    ) -> Profile:
        rows = [(result.name, result.timing) for result in results.values() if result.timing]
        listed = {each.symbol for place in results for each in self.launches.get(place, ())}
        others: dict[str, list[Launch]] = defaultdict(list)
        for symbol in self.binary.launches.keys() - listed:
            signature = parse_signature(self.binary.names[stable_symbol(symbol)])
            others["::".join(signature.qualified)] += self.binary.launches[symbol]
        rows += [(name, self._timing(launches)) for name, launches in others.items()]
        rows.sort(key=lambda row: (-row[1].seconds, row[0]))
        overall = together(timed.finals.values()).speed_up(self.binary.seconds)
        return Profile(tuple(rows), card, overall if timed.patch else None)

    def _timing(self, launches: Sequence[Launch]) -> Timing:
        seconds = total_seconds(launches)
        return Timing(len(launches), seconds, seconds / self.binary.seconds)

    def _tried(self, place: Span, timed: Timed) -> tuple[Tried, ...]:
        if place not in self.searched:
            return ()
        results, chosen = self.searched[place], timed.settled.chosen.get(place)
        roles: dict[Code, Literal["before", "after"]] = {results.original: "before"}
        if chosen:
            roles[code_of(chosen.pairs[0][1].resources)] = "after"
        return tuple(
            Tried(r.registers or 0, r.spill_bytes, entry.speed_up, roles.get(entry.code))
            for entry in distinct(results.allowed(unsafe=True), lambda entry: entry.code)
            for r in [entry.pairs[0][1].resources]
        )

    def _pairs(self, place: Span, timed: Timed) -> list[Pair]:
        pairs = timed.settled.measured.pairs[place]
        return [pair(self.binary.as_launched(old), new.resources) for old, new in pairs]

    def _offers(self, place: Span, result: KernelResult, offer: Timed) -> tuple[Offer, ...]:
        final = offer.finals.get(place)
        if not (final and result.timing and place in offer.settled.chosen):
            return ()
        gain, applied = final.speed_up(result.timing.seconds), result.timing.speed_up
        is_better = gain.ratio > (applied.ratio if applied else 1.0) * (1 + TIE)
        may_launch = self.chooser.may_launch(offer.settled, place, unsafe=True)
        if not (is_better and may_launch and self.chooser.is_faster(place, final)):
            return ()
        after = dict(self._pairs(place, offer))
        figures = tuple(after.get(before, before) for before in result.before)
        return (
            Offer(("--unsafe-fixes",), Verdict.FASTER, _changes(place, offer), figures, None, gain),
        )


def _changes(place: Span, timed: Timed) -> tuple[Change, ...]:
    """An assumption that follows from the figures of them all is shown with the first."""
    settled = timed.settled
    changes = changes_of(settled.reaching(place))
    assumed = size_assumption(settled.measured.kernels[place][0], settled.measured.pairs[place])
    if not (assumed and changes):
        return changes
    first, *rest = changes
    return replace(first, assumption=" and ".join(filter(None, (first.assumption, assumed)))), *rest
