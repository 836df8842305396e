"""`suggest`, with the last word given to the user's own test and benchmark."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from regfix.engine.results import Dropped, KernelResult, Outcome, Progress
from regfix.engine.suggest import suggest
from regfix.engine.suggest.review import review
from regfix.errors import RegfixError
from regfix.project.project import Project
from regfix.search.verdict import Verdict
from regfix.timing.blame import Blame
from regfix.timing.commands import Commands
from regfix.timing.contest import Groups, entrants, hold_contest
from regfix.timing.proposal import Proposal, distinct, without
from regfix.timing.workbench import Workbench, open_workbench


def suggest_and_prove(
    project: Project,
    paths: Sequence[Path],
    commands: Commands,
    progress: Progress | None = None,
    seconds: float = math.inf,
) -> Outcome:
    """`seconds` limits the search, and not the commands."""
    with open_workbench(project, project.expand(paths), commands, progress) as workbench:
        outcome = suggest(
            project, paths, progress, alternatives=bool(commands.bench), seconds=seconds
        )
        return _Proof(project, workbench, outcome, progress).run()


def prove_patch(
    project: Project, outcome: Outcome, commands: Commands, progress: Progress | None = None
) -> Outcome:
    """For a patch that is already made, which is kept or refused whole."""
    sources = [file.path for file in outcome.patch]
    with open_workbench(project, sources, commands, progress) as workbench:
        speed_up = None
        if workbench.passes(outcome.patch) and commands.bench:
            _, speed_up = hold_contest(project, workbench, [[Proposal(outcome.patch)]])
        if failure := workbench.failure(outcome.patch):
            raise RegfixError(f"with the patch, {failure}")
    if not commands.bench or not outcome.patch:
        return outcome
    if not speed_up:
        raise RegfixError("--bench ran no faster with the patch, beyond the noise")
    kernels = [
        replace(k, verdict=Verdict.FASTER, reason=None) if k.after else k for k in outcome.kernels
    ]
    return replace(outcome, kernels=kernels, speed_up=speed_up)


class _Proof:
    def __init__(
        self, project: Project, workbench: Workbench, found: Outcome, progress: Progress | None
    ) -> None:
        self.project = project
        self.workbench = workbench
        self.found = found
        self.progress = progress
        self.blame = Blame(project, workbench)
        changes = distinct(change for kernel in found.kernels for change in kernel.changes)
        self.reported = Proposal(found.patch, changes)

    def run(self) -> Outcome:
        choose = self._fastest if self.workbench.commands.bench else self._still_helpful
        while True:
            chosen, outcome = choose()
            if self.workbench.passes(chosen.patch):
                break
            self.blame.narrow_down(chosen)
        passed = ["--test passes with the patch"] * bool(chosen and self.workbench.commands.test)
        dropped = list(dict.fromkeys([*self.found.dropped, *self.blame.dropped, *outcome.dropped]))
        return replace(outcome, alternatives=[], dropped=dropped, notes=outcome.notes + passed)

    def _still_helpful(self) -> tuple[Proposal, Outcome]:
        """What the test leaves of the patch, less the edits that then gain nothing."""
        chosen = self.blame.cleared(self.reported)
        if chosen is self.reported:
            return chosen, self.found
        refused = {Verdict.REJECTED}
        refused |= set() if self.project.settings.accept_trades else {Verdict.TRADE}
        dropped: list[Dropped] = []
        while True:
            outcome = self._described(chosen)
            idle = distinct(c for k in outcome.kernels if k.verdict in refused for c in k.changes)
            if not idle:
                return chosen, replace(outcome, dropped=dropped)
            dropped.append(Dropped(idle, "no confirmed gain without the edits that --test fails"))
            chosen = without(self.project, chosen, idle.__contains__)

    def _fastest(self) -> tuple[Proposal, Outcome]:
        rivals = entrants(self.project, self.found, self.reported)
        groups = [[self.blame.cleared(proposal) for proposal in group] for group in rivals]
        chosen, speed_up = hold_contest(self.project, self.workbench, groups)
        outcome = self._described(chosen)
        timed = len({proposal for proposal in chain(*groups) if proposal})
        verdict = "" if chosen else "; none beat the original by more than the noise"
        note = f"--bench timed {timed} patch{'es' * (timed != 1)}{verdict}"
        return chosen, replace(
            outcome,
            kernels=[_after_timing(kernel) for kernel in outcome.kernels],
            speed_up=speed_up,
            dropped=self._failures(groups),
            notes=[*outcome.notes, note],
        )

    def _failures(self, groups: Groups) -> list[Dropped]:
        """The entrants that did not build or run."""
        causes = {dropped.cause for dropped in self.blame.dropped}
        failures = {proposal: self.workbench.failure(proposal.patch) for proposal in chain(*groups)}
        return [
            Dropped(proposal.changes, failure.cause)
            for proposal, failure in failures.items()
            if failure and failure.cause not in causes
        ]

    def _described(self, chosen: Proposal) -> Outcome:
        """The search's outcome, with the figures of this patch in place of its own."""
        found, reviewed = self.found, Outcome()
        if chosen and any(kernel.before for kernel in found.kernels):
            reviewed = review(self.project, chosen.patch, self.progress, chosen.changes)
        kernels = {kernel.key: _cut_down(kernel, chosen) for kernel in found.kernels}
        for kernel in reviewed.kernels:
            old = kernels.get(kernel.key, kernel)
            kernels[kernel.key] = replace(kernel, advice=old.advice)
        known = {*found.errors, *found.notes}
        errors = found.errors + [error for error in reviewed.errors if error not in known]
        return replace(found, kernels=list(kernels.values()), patch=chosen.patch, errors=errors)


def _cut_down(kernel: KernelResult, chosen: Proposal) -> KernelResult:
    kept = {change.fix for change in chosen.changes}
    changes = tuple(change for change in kernel.changes if change.fix in kept)
    verdict = Verdict.UNMEASURED if changes else None
    return replace(kernel, after=(), verdict=verdict, reason=None, cost=None, changes=changes)


def _after_timing(kernel: KernelResult) -> KernelResult:
    """Trades were timed with the rest, so only unsafe fixes are still on offer."""
    offers = tuple(offer for offer in kernel.offers if "--unsafe-fixes" in offer.options)
    if kernel.changes:
        kernel = replace(kernel, verdict=Verdict.FASTER, reason=None)
    return replace(kernel, offers=offers)
