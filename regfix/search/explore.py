"""The search of one unit: every kernel advances in the same compiles."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from regfix.search.candidate import Candidate, Variant, in_order
from regfix.search.effort import Budget, budget_for, library_budget
from regfix.search.kernel import Kernel
from regfix.search.model import memory_cost
from regfix.search.paring import pare
from regfix.search.proposals import Proposer
from regfix.search.results import Entry, Permission, Results
from regfix.search.trials import Trials, code_bytes, sample

log = logging.getLogger(__name__)

UNEDITED: Variant = frozenset()


def explore(
    candidates: Mapping[Kernel, Sequence[Candidate]],
    trials: Trials,
    permission: Permission,
    ends_after: Callable[[set[Kernel]], bool] = lambda _: False,
) -> dict[Kernel, Results]:
    """`ends_after` is told the kernels of each round once it has run, and may make it the last."""
    results = {kernel: Results(kernel) for kernel in candidates}
    running = {
        kernel: KernelSearch(results[kernel], each, trials, permission).rounds()
        for kernel, each in candidates.items()
        if each
    }
    while wanted := [
        (kernel, variant)
        for kernel, rounds in running.items()
        for variant in next_round(rounds, results[kernel])
    ]:
        log.debug("round of %d variants", len(wanted))
        for (kernel, variant), pairs in trials.run(wanted).items():
            results[kernel].record(variant, pairs)
            log_variant(results[kernel], variant)
        if ends_after({kernel for kernel, _ in wanted}):
            break
    return results


def next_round(rounds: Iterator[list[Variant]], results: Results) -> list[Variant]:
    untried = ([v for v in dict.fromkeys(each) if v not in results.tried] for each in rounds)
    return next(filter(None, untried), [])


class KernelSearch:
    def __init__(
        self,
        results: Results,
        candidates: Sequence[Candidate],
        trials: Trials,
        permission: Permission,
    ) -> None:
        self.results = results
        self.kernel = results.kernel
        self.project = self.kernel.function.program.project
        drafting = replace(permission, drafts=True)
        self.proposer = Proposer(results, candidates, drafting, self.project.read)
        self.trials = trials
        self.permission = permission

    def rounds(self) -> Iterator[list[Variant]]:
        yield from self._open()
        budget = self._budget()
        for count in budget.rounds[1:]:
            if self._is_over():
                break
            yield self._mixed(self.proposer.following, count, budget)
        paring = pare(self.results, self.permission, max(budget.rounds[:2][-1], 4))
        yield from islice((each for each in paring if {*each} - self.results.tried), budget.paring)

    def _open(self) -> Iterator[list[Variant]]:
        budget = self._budget()
        variants = self._mixed(self.proposer.opening, budget.rounds[0], budget)
        if not self.trials.clones(self.kernel):
            yield variants
            return
        # An unedited clone shows whether clones of this kernel compile as the kernel does.
        yield [UNEDITED, *variants]
        if not self._is_faithful(self.results.entries.get(UNEDITED)):
            self.trials.stop_cloning(self.kernel)
            self.results.tried.clear()
            self.results.entries.clear()
            yield from self._open()

    def _budget(self) -> Budget:
        # Cheaper mathematics can leave a fraction of the code, and so of what a variant costs.
        leading = [after for e in self.results.leaders(bool)[:1] for _, after in e.pairs]
        effort, cloned = self.project.settings.effort, self.trials.clones(self.kernel)
        if self.kernel.is_library_run:
            # A launch is cloned with all of its instantiations.
            size = code_bytes(self.kernel.before)
            return library_budget(effort, size, cloned=cloned, pressured=self.kernel.is_pressured)
        budget = budget_for(
            effort,
            code_bytes(leading or sample(self.kernel)),
            vendor=self.kernel.before[0].resources.target.vendor,
            cloned=cloned,
            pressured=self.kernel.is_pressured,
        )
        return budget if self.kernel.has_room else replace(budget, rounds=budget.rounds[:2])

    def _mixed(
        self, propose: Callable[..., Iterator[Variant]], count: int, budget: Budget
    ) -> list[Variant]:
        beyond = self._affordable(propose(beyond=True), budget.uncloned)
        offers = list(islice(beyond, round(count * budget.offer_share)))
        others = (variant for variant in propose(beyond=False) if variant not in offers)
        chosen = [*islice(self._affordable(others, budget.uncloned), count - len(offers)), *offers]
        return [*chosen, *islice(beyond, count - len(chosen))] if budget.fills_rounds else chosen

    def _affordable(self, proposed: Iterable[Variant], uncloned: int) -> Iterator[Variant]:
        seen = {UNEDITED, *self.results.tried}
        for variant in proposed:
            if variant not in seen:
                seen.add(variant)
                alone = not self.trials.clones(self.kernel, variant)
                uncloned -= alone
                if not alone or uncloned >= 0:
                    yield variant

    def _is_over(self) -> bool:
        return self._is_relieved() or (not self.kernel.is_pressured and not self._has_moved())

    def _is_relieved(self) -> bool:
        """Whether an allowed variant leaves nothing more to gain."""
        has_winner = bool(self.results.winners(self.permission))
        return has_winner and not self.results.patched(self.permission).has_room

    def _has_moved(self) -> bool:
        return any(entry.progress > 0.01 for entry in self.results.entries.values())

    def _is_faithful(self, unedited: Entry | None) -> bool:
        return unedited is not None and all(
            before.occupancy.waves == after.occupancy.waves
            and abs(memory_cost(before) - memory_cost(after)) < 0.05
            for before, after in unedited.pairs
        )


def log_variant(results: Results, variant: Variant) -> None:
    if not log.isEnabledFor(logging.DEBUG):
        return
    entry = results.entries.get(variant)
    figures = "does not compile"
    if entry:
        waves = [after.occupancy.waves for _, after in entry.pairs]
        figures = f"{entry.figures} waves {waves} {entry.judgement.verdict} {entry.progress:+.3f}"
    named = [f"{c.rule}: {c.fix.summary}" for c in in_order(variant)]
    if len(named) >= 6:
        named[2:-2] = [f"{len(named) - 4} more"]
    log.debug("%s %s <- %s", results.kernel.function.name, figures, "; ".join(named) or "no edit")
