"""A patch together with the changes that it is made of, so that it can be cut down or joined."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from regfix.engine.describe import patch_of
from regfix.engine.results import Change
from regfix.plan.patch import Patch
from regfix.project.project import Project
from regfix.source.edit import OverlapError


@dataclass(frozen=True)
class Proposal:
    patch: Patch
    changes: tuple[Change, ...] = field(default=(), compare=False)

    def __bool__(self) -> bool:
        return bool(self.patch)


NO_CHANGE = Proposal(())


def distinct(changes: Iterable[Change]) -> tuple[Change, ...]:
    """Kernels that share a helper each list its changes."""
    return tuple({change.fix: change for change in changes}.values())


def propose(project: Project, changes: Iterable[Change]) -> Proposal:
    made_of = distinct(changes)
    edits = (edit for change in made_of if change.fix for edit in change.fix.edits)
    return Proposal(patch_of(project, edits), made_of)


def without(project: Project, proposal: Proposal, unwanted: Callable[[Change], bool]) -> Proposal:
    kept = [change for change in proposal.changes if not unwanted(change)]
    return proposal if len(kept) == len(proposal.changes) else propose(project, kept)


def join(project: Project, preferred_first: Iterable[Proposal]) -> Proposal:
    """As many as go together. Of two that do not, the earlier stays."""
    joined = NO_CHANGE
    for proposal in preferred_first:
        if not any(_clash(a, b) for a in joined.changes for b in proposal.changes):
            with suppress(OverlapError):
                joined = propose(project, [*joined.changes, *proposal.changes])
    return joined


def _clash(first: Change, second: Change) -> bool:
    if not first.fix or not second.fix or first.fix == second.fix:
        return False
    return _finding(first) == _finding(second) or first.fix.clashes(second.fix)


def _finding(change: Change) -> object:
    return change.rule, change.path, change.line, change.reason
