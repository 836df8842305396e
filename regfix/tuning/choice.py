"""Settles the kernels' fastest variants into one patch that its own timing bears out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from regfix.engine.describe import changes_of, patch_of
from regfix.engine.results import Dropped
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
from regfix.timing.race import MIN_SPEED_UP
from regfix.tuning.finals import Final, Finals
from regfix.tuning.results import TIE, TimedEntry

Ranked = Mapping[Kernel, Sequence[TimedEntry]]


@dataclass(frozen=True)
class Timed:
    settled: Settled
    patch: Patch
    finals: Mapping[Span, Final]


@dataclass
class Chooser:
    surveyor: Surveyor
    workers: Workers
    finals: Finals
    # Of each kernel that ran.
    seconds: Mapping[Span, float]
    dropped: list[Dropped]

    def choose(
        self, ranked: Ranked, varied: set[Kernel], offered: Ranked, check: BuildCheck
    ) -> tuple[Timed, Timed]:
        """The patch, and the one that `--unsafe-fixes` would give.

        The runners-up of `varied` kernels are timed too, as the search saw only one launch.
        """
        depth = max((len(ranked[kernel]) for kernel in varied), default=0)
        rivals = [{k: ranked[k][at : at + 1] for k in varied} for at in range(1, depth)]
        with Pool() as pool:
            unjudged = list(pool.map(self._joined, [ranked, *rivals, offered]))
            pool.submit(
                check.fault, self._patch(unjudged[0]), [k.function.program.unit for k in ranked]
            )
            *heats, offer = self._timed(unjudged)
        ranked = {k: self._reranked(k, entries, heats) for k, entries in ranked.items()}
        settled = settle(self.surveyor, self.workers, ranked, self._culprits, check)
        return self._timed([settled])[0], offer

    def is_faster(self, place: Span, final: Final | None) -> bool:
        if final is None or final.fault or final.is_partial:
            return False
        gain = final.speed_up(self.seconds[place])
        return gain.ratio >= MIN_SPEED_UP and gain.low > 1

    def may_launch(self, settled: Settled, place: Span, *, unsafe: bool) -> bool:
        workload = settled.measured.kernels[place][0].workload
        if unsafe and place in settled.chosen:
            seen = self.surveyor.project.observed[place]
            workload = replace(workload, most_threads=seen.most_threads)
        fixes = fixes_of(settled.reaching(place))
        return not judge(settled.measured.pairs[place], fixes, workload).may_not_launch

    def _joined(self, ranked: Ranked) -> Settled:
        return settle(
            self.surveyor, Workers(self.surveyor.project.settings.jobs), ranked, lambda _: set()
        )

    def _patch(self, settled: Settled) -> Patch:
        return patch_of(self.surveyor.project, edits_of(settled.candidates))

    def _timed(self, settled: Sequence[Settled]) -> list[Timed]:
        patches = list(map(self._patch, settled))
        return list(map(Timed, settled, patches, self.finals.of(patches)))

    def _reranked(
        self, kernel: Kernel, entries: Sequence[TimedEntry], heats: Sequence[Timed]
    ) -> list[TimedEntry]:
        """One moves up if it is faster over all launches by more than a tie."""
        place = kernel.function.span
        ratios = {
            heat.settled.chosen[place].variant: final.speed_up(self.seconds[place]).ratio
            for heat in heats
            if place in heat.settled.chosen
            and self.is_faster(place, final := heat.finals.get(place))
            and final
        }
        best = max(ratios.values(), default=0.0)
        return sorted(entries, key=lambda entry: ratios.get(entry.variant, 0) < best * (1 - TIE))

    def _culprits(self, settled: Settled) -> set[Span]:
        if culprits := settled.breaking():
            return culprits
        unsafe = self.surveyor.project.settings.unsafe_fixes
        for place in settled.measured.kernels:
            if not self.may_launch(settled, place, unsafe=unsafe):
                culprits |= settled.to_blame(place, is_harmed=True)
        finals = {} if culprits else self._timed([settled])[0].finals
        for place in () if culprits else settled.measured.kernels:
            final = finals.get(place)
            is_harmed = self._is_harmed(settled, place, final)
            if is_harmed or (place in settled.chosen and not self.is_faster(place, final)):
                culprits |= (blamed := settled.to_blame(place, is_harmed=is_harmed))
                if final and final.fault:
                    edits = (c for each in blamed for c in settled.chosen[each].variant)
                    self.dropped.append(Dropped(changes_of(edits), final.fault))
        return culprits

    def _is_harmed(self, settled: Settled, place: Span, final: Final | None) -> bool:
        """By its time where that is known, and otherwise by its figures."""
        if final and final.fault:
            return True
        if final and not final.is_partial:
            return final.speed_up(self.seconds[place]).ratio < 1 - TIE
        return place not in settled.chosen and settled.judgement(place).harms
