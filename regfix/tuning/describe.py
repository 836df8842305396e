"""Turns what was timed into the plain results that users see."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from regfix.engine.describe import changes_of, kernel_result
from regfix.engine.results import Change, KernelResult, Offer, Profile, Timing, Tried
from regfix.replay.trace import Launch
from regfix.replay.vendor import Code
from regfix.search.kernel import pair
from regfix.search.model import Pair
from regfix.search.results import distinct
from regfix.search.verdict import Judgement, Verdict
from regfix.source.edit import Span
from regfix.tuning.binary import Binary
from regfix.tuning.choice import Timed, may_launch
from regfix.tuning.finals import together
from regfix.tuning.hot_spots import HotSpots
from regfix.tuning.results import TIE, TimedResults, code_after, size_assumption
from regfix.tuning.sampling import total_seconds


@dataclass(frozen=True)
class Describer:
    binary: Binary
    spots: HotSpots
    searched: Mapping[Span, TimedResults]
    timed: Timed
    offer: Timed

    def kernels(self, wanted: Mapping[Span, KernelResult]) -> dict[Span, KernelResult]:
        """Those that were asked for, and any other that ran and that the patch changes."""
        compiled = self.timed.settled.measured.kernels
        others = {place: kernel_result(compiled[place][0].function) for place in self.timed.finals}
        return {place: self._kernel(place, each) for place, each in {**others, **wanted}.items()}

    def notes(self) -> Iterator[str]:
        settled, spots = self.timed.settled, self.spots
        for place, kernels in settled.measured.kernels.items():
            final, ran = self.timed.finals.get(place), self.binary.symbols_at.get(place, ())
            sampled = {sample.launch.symbol for sample in spots.samples.get(place, ())}
            is_whole = not (final and final.obstacle) and sampled.issuperset(ran)
            if settled.reaching(place) and not (ran and is_whole):
                name = kernel_result(kernels[0].function).name
                why = (
                    "not all of its launches could be replayed" if ran else "it was not seen to run"
                )
                yield f"The patch changes {name}, which is not fully checked or timed: {why}."

    def _kernel(self, place: Span, result: KernelResult) -> KernelResult:
        if place not in self.spots.launches:
            return result
        timing = self._timing(self.spots.launches[place])
        timing = replace(timing, is_hot=place in self.spots.hot, tried=self._tried(place))
        if (final := self.timed.finals.get(place)) and not final.obstacle:
            found, gain = final.difference, final.speed_up(timing.seconds)
            norm = found.norm if found.has_other_bits else None
            timing = replace(timing, speed_up=gain, difference=norm, noise=found.noise)
            pairs, changes = self._pairs(place, self.timed), _changes(place, self.timed)
            result = result.judged(pairs, Judgement(Verdict.FASTER), changes)
            # It may only share a helper with a kernel that gains.
            result = result if self.timed.gain(place) else replace(result, verdict=None)
        return replace(result, timing=timing, offers=self._offers(place, result))

    def profile(self, results: Mapping[Span, KernelResult], card: str | None) -> Profile:
        rows = [(result.name, result.timing) for result in results.values() if result.timing]
        listed = {symbol for place in results for symbol in self.binary.symbols_at.get(place, ())}
        others: dict[str, list[Launch]] = defaultdict(list)
        for symbol in self.binary.launches.keys() - listed:
            others["::".join(self.binary.name(symbol))] += self.binary.launches[symbol]
        rows += [(name, self._timing(launches)) for name, launches in others.items()]
        rows.sort(key=lambda row: (-row[1].seconds, row[0]))
        overall = together(self.timed.finals.values()).speed_up(self.binary.seconds)
        return Profile(tuple(rows), card, overall if self.timed.patch else None)

    def _timing(self, launches: Sequence[Launch]) -> Timing:
        seconds = total_seconds(launches)
        return Timing(len(launches), seconds, seconds / self.binary.seconds)

    def _tried(self, place: Span) -> tuple[Tried, ...]:
        if place not in self.searched:
            return ()
        results, chosen = self.searched[place], self.timed.settled.chosen.get(place)
        roles: dict[Code, Literal["before", "after"]] = {results.original: "before"}
        if chosen:
            roles[code_after(chosen.pairs)] = "after"
        return tuple(
            Tried(used.registers or 0, used.spill_bytes, entry.speed_up, roles.get(entry.code))
            for entry in distinct(results.fastest(unsafe=True), lambda entry: entry.code)
            for used in [entry.pairs[0][1].resources]
        )

    def _pairs(self, place: Span, timed: Timed) -> list[Pair]:
        pairs = timed.settled.measured.pairs[place]
        return [pair(self.binary.as_launched(old), new.resources) for old, new in pairs]

    def _offers(self, place: Span, result: KernelResult) -> tuple[Offer, ...]:
        offer, applied = self.offer, self.timed.gain(place)
        gain = offer.gain(place) if place in offer.settled.chosen else None
        if not gain or (applied and gain.ratio < applied.ratio * (1 + TIE)):
            return ()
        if not may_launch(offer.settled, place, unsafe=True):
            return ()
        after = dict(self._pairs(place, offer))
        figures = tuple(after.get(before, before) for before in result.before)
        changes = _changes(place, offer)
        return (Offer(("--unsafe-fixes",), Verdict.FASTER, changes, figures, speed_up=gain),)


def _changes(place: Span, timed: Timed) -> tuple[Change, ...]:
    """An assumption that follows from the figures of them all is shown with the first."""
    settled = timed.settled
    changes = changes_of(settled.reaching(place))
    assumed = size_assumption(settled.measured.kernels[place][0], settled.measured.pairs[place])
    if not (assumed and changes):
        return changes
    first, *rest = changes
    return replace(first, assumption=" and ".join(filter(None, (first.assumption, assumed)))), *rest
