"""Settles the kernels' fastest variants into one patch that its own timing bears out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from regfix.engine.describe import changes_of, patch_of
from regfix.engine.results import Dropped, SpeedUp
from regfix.engine.suggest.build_check import BuildCheck
from regfix.engine.suggest.settle import Settled, settle
from regfix.engine.survey import Surveyor
from regfix.engine.workers import Workers
from regfix.plan.patch import Patch
from regfix.search.candidate import edits_of, fixes_of
from regfix.search.kernel import Kernel
from regfix.search.verdict import judge
from regfix.source.edit import Span
from regfix.system.pool import Pool
from regfix.tuning.finals import Final, Finals
from regfix.tuning.hot_spots import HotSpots
from regfix.tuning.results import LEAST_SPEED_UP, TIE, TimedEntry, workload_as_seen

Ranked = Mapping[Kernel, Sequence[TimedEntry]]


@dataclass(frozen=True)
class Timed:
    settled: Settled
    patch: Patch
    finals: Mapping[Span, Final]
    # Of each kernel's launches, without the patch.
    seconds: Mapping[Span, float]

    def gain(self, place: Span) -> SpeedUp | None:
        """None unless the kernel is sound, and faster beyond doubt."""
        final = self.finals.get(place)
        if final is None or final.fault or final.obstacle:
            return None
        gain = final.speed_up(self.seconds[place])
        return gain if gain.ratio >= LEAST_SPEED_UP and gain.low > 1 else None

    def harms(self, place: Span) -> bool:
        """By its time where that is known, and otherwise by its figures."""
        final = self.finals.get(place)
        if final and (final.fault or not final.obstacle):
            return bool(final.fault) or final.speed_up(self.seconds[place]).ratio < 1 - TIE
        return place not in self.settled.chosen and self.settled.judgement(place).harms


def may_launch(settled: Settled, place: Span, *, unsafe: bool) -> bool:
    """With `unsafe`, a kernel that is tuned need only suit the blocks that were seen."""
    kernel, fixes = settled.measured.kernels[place][0], fixes_of(settled.reaching(place))
    workload = workload_as_seen(kernel) if unsafe and place in settled.chosen else kernel.workload
    return not judge(settled.measured.pairs[place], fixes, workload).may_not_launch


class Chooser:
    def __init__(
        self, surveyor: Surveyor, workers: Workers, finals: Finals, spots: HotSpots
    ) -> None:
        self.dropped: list[Dropped] = []
        # Of kernels whose variants gave way because they could not be replayed.
        self.obstacles: dict[Span, str] = {}
        self.check = BuildCheck(surveyor.project, surveyor.toolbox, workers)
        self._surveyor = surveyor
        self._project = surveyor.project
        self._workers = workers
        self._finals = finals
        self._spots = spots

    def choose(self, ranked: Ranked, offered: Ranked) -> tuple[Timed, Timed]:
        """The patch, and the one that `--unsafe-fixes` would give.

        The search saw one launch of each kernel. Where others are unlike it, runners-up compete.
        """
        varied = [kernel for kernel in ranked if kernel.function.span in self._spots.varied]
        depth = max((len(ranked[kernel]) for kernel in varied), default=0)
        rivals = [{k: ranked[k][at : at + 1] for k in varied} for at in range(1, depth)]
        units = [kernel.function.program.unit for kernel in ranked]
        with Pool() as pool:
            joined = list(pool.map(self._joined, [ranked, *rivals, offered]))
            pool.submit(self.check.fault, self._patch(joined[0]), units)
            *heats, offer = self._timed(joined)
        ranked = {k: _reranked(k.function.span, entries, heats) for k, entries in ranked.items()}
        settled = settle(self._surveyor, self._workers, ranked, self._culprits, self.check)
        self.dropped += settled.dropped()
        return self._timed([settled])[0], offer

    def _joined(self, ranked: Ranked) -> Settled:
        quiet = Workers(self._project.settings.jobs)
        return settle(self._surveyor, quiet, ranked, lambda _: set())

    def _patch(self, settled: Settled) -> Patch:
        return patch_of(self._project, edits_of(settled.candidates))

    def _timed(self, settled: Sequence[Settled]) -> list[Timed]:
        patches = list(map(self._patch, settled))
        timed = zip(settled, patches, self._finals.of(patches), strict=True)
        return [Timed(*each, self._spots.seconds) for each in timed]

    def _culprits(self, settled: Settled) -> set[Span]:
        culprits, places = settled.breaking(), settled.measured.kernels
        for place in places:
            if not may_launch(settled, place, unsafe=self._project.settings.unsafe_fixes):
                culprits |= settled.to_blame(place, is_harmed=True)
        if culprits:
            return culprits
        (timed,) = self._timed([settled])
        for place in places:
            is_harmed = timed.harms(place)
            if is_harmed or (place in settled.chosen and not timed.gain(place)):
                culprits |= (blamed := settled.to_blame(place, is_harmed=is_harmed))
                final = timed.finals.get(place)
                if final and final.obstacle and place in settled.chosen:
                    self.obstacles[place] = final.obstacle
                if final and final.fault:
                    edits = (c for each in blamed for c in settled.chosen[each].variant)
                    self.dropped.append(Dropped(changes_of(edits), final.fault))
        return culprits


def _reranked(
    place: Span, entries: Sequence[TimedEntry], heats: Sequence[Timed]
) -> list[TimedEntry]:
    """One moves up if it is faster over all launches by more than a tie."""
    ratios = {
        heat.settled.chosen[place].variant: gain.ratio
        for heat in heats
        if place in heat.settled.chosen and (gain := heat.gain(place))
    }
    best = max(ratios.values(), default=0.0)
    return sorted(entries, key=lambda entry: ratios.get(entry.variant, 0) < best * (1 - TIE))
