"""Turns the search's objects into the plain results that users see."""

from collections.abc import Iterable

from regfix.dialects.kokkos.launches import policy_names, tag_of
from regfix.engine.candidates import Found
from regfix.engine.results import Advice, Change, KernelResult
from regfix.plan.formatting import formatted
from regfix.plan.patch import FilePatch, Patch
from regfix.project.project import Project
from regfix.search.candidate import Candidate, in_order
from regfix.semantic.function import Function
from regfix.semantic.kernel_names import full_name
from regfix.semantic.layers import kernels_running
from regfix.source.edit import Edit, by_path, flatten


def kernel_result(kernel: Function) -> KernelResult:
    own = kernel.name if kernel.is_lambda else "::".join(full_name(kernel))
    return KernelResult(
        next(iter(kernel.program.language.labels(kernel)), own),
        kernel.file.path,
        kernel.line,
        function=own,
        is_layered=bool(kernels_running(kernel)),
        tag=tag_of(kernel),
        policy=", ".join(policy_names(kernel)) or None,
    )


def change_of(candidate: Candidate) -> Change:
    finding, fix = candidate.finding, candidate.fix
    line = candidate.function.program.file(finding.span.path).line(finding.span.start)
    details = finding.message, fix.summary, fix.assumption, fix.caveat
    return Change(candidate.rule, finding.span.path, line, *details, fix=fix)


def changes_of(candidates: Iterable[Candidate]) -> tuple[Change, ...]:
    return tuple(map(change_of, in_order(candidates)))


def advice_of(function: Function, found: Iterable[Found]) -> list[Advice]:
    file = function.program.file
    return [
        Advice(rule.name, span.path, file(span.path).line(span.start), finding.message)
        for rule, finding in found
        if not (finding.fixes or finding.what_if)
        for span in [finding.span]
    ]


def patch_of(project: Project, edits: Iterable[Edit]) -> Patch:
    edits = list(edits)
    return laid_out(unformatted_patch_of(project, edits), edits)


def laid_out(patch: Patch, edits: Iterable[Edit]) -> Patch:
    """The patch of these edits, as it is to be written."""
    verbatim = {edit.span.path for edit in edits if edit.is_verbatim}
    return tuple(file if file.path in verbatim else formatted(file) for file in patch)


def unformatted_patch_of(project: Project, edits: Iterable[Edit]) -> Patch:
    """It touches no more than the edits do, so other tools can join several."""
    return tuple(
        FilePatch(path, project.read(path), tuple(flatten(project.read(path), each)))
        for path, each in sorted(by_path(edits).items())
    )
