"""Measures a patch that is already made: the user's, or what timing and tests left of ours."""

from collections.abc import Sequence

from regfix.engine.describe import kernel_result
from regfix.engine.report import finished
from regfix.engine.results import Change, Outcome, Progress
from regfix.engine.suggest.build_check import BuildCheck
from regfix.engine.suggest.remeasure import remeasure
from regfix.engine.survey import Surveyor
from regfix.engine.workers import Workers
from regfix.plan.patch import Patch
from regfix.project.project import Project
from regfix.search.verdict import judge
from regfix.source.edit import Span


def review(
    project: Project, patch: Patch, progress: Progress | None = None, changes: Sequence[Change] = ()
) -> Outcome:
    """Lists the kernels that the patch touches. `changes` are the ones it is made of, if known."""
    surveyor, workers = Surveyor(project), Workers(project.settings.jobs, progress)
    measured = remeasure(surveyor, workers, patch)
    outcome = Outcome(patch=patch, errors=[*measured.broken.values(), *measured.unchecked.values()])
    # Our own changes have been through the build. A warning is the user's to accept.
    if not (changes or outcome.errors):
        check = BuildCheck(project, surveyor.toolbox, workers)
        if fault := check.fault(patch):
            (outcome.errors if fault.is_error else outcome.notes).append(
                f"With the patch, {fault.text}"
            )
        outcome.notes += check.notes
    edited = [Span(file.path, r.start, r.end) for file in patch for r in file.replacements]
    for place, kernels in measured.kernels.items():
        reached = {function.span for kernel in kernels for function in kernel.functions}
        pairs = measured.pairs[place]
        if any(a.overlaps(b) for a in edited for b in reached) or any(b != a for b, a in pairs):
            own = tuple(change for change in changes if _lies_in(change, reached))
            fixes = [change.fix for change in own if change.fix]
            judgement = judge(pairs, fixes, kernels[0].workload)
            outcome.kernels.append(kernel_result(kernels[0].function).judged(pairs, judgement, own))
    return finished(outcome, surveyor)


def _lies_in(change: Change, functions: set[Span]) -> bool:
    edits = change.fix.edits if change.fix else ()
    return any(function.contains(edit.span) for function in functions for edit in edits)
