"""Finds the edits with which `--test` fails."""

from bisect import bisect_left

from regfix.engine.results import Change, Dropped
from regfix.project.project import Project
from regfix.timing.proposal import Proposal, propose, without
from regfix.timing.workbench import Workbench

# A test that minds this many edits of one rule, say for their rounding, would mind the rest too.
_STRIKES = 3


class Blame:
    def __init__(self, project: Project, workbench: Workbench) -> None:
        self._project = project
        self._workbench = workbench
        self._culprits: list[Change] = []
        self.dropped: list[Dropped] = []

    def cleared(self, proposal: Proposal) -> Proposal:
        """What is left of it without the edits that have been blamed."""
        return without(self._project, proposal, self._is_blamed)

    def narrow_down(self, failing: Proposal) -> None:
        """Blames the edit that ends the shortest failing run of the patch's edits."""
        causes = {len(failing.changes): self._cause(failing)}

        def fails(count: int) -> bool:
            part = propose(self._project, failing.changes[:count])
            causes[count] = self._cause(part)
            self._workbench.discard(part.patch)
            return bool(causes[count])

        count = 1 + bisect_left(range(1, len(failing.changes)), True, key=fails)
        culprit = failing.changes[count - 1]
        self._culprits.append(culprit)
        self.dropped.append(Dropped((culprit,), causes[count]))
        if rest := tuple(c for c in failing.changes if c is not culprit and self._is_blamed(c)):
            cause = f"--test failed with {_STRIKES} other edits of this rule"
            self.dropped.append(Dropped(rest, cause))

    def _cause(self, proposal: Proposal) -> str:
        self._workbench.passes(proposal.patch)
        failure = self._workbench.failure(proposal.patch)
        return failure.cause if failure else ""

    def _is_blamed(self, change: Change) -> bool:
        same_rule = [culprit.fix for culprit in self._culprits if culprit.rule == change.rule]
        return change.fix in same_rule or len(same_rule) >= _STRIKES
