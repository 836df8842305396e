"""The quick pass: findings in the given files, with no compiler."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from regfix.engine.candidates import Inspector, candidates_of, device_functions, unmeasured_context
from regfix.engine.describe import change_of, patch_of
from regfix.engine.results import Change, Checked, Diagnostic
from regfix.engine.scope import wants_kernel
from regfix.engine.suggest.unmeasured import blind_choice
from regfix.errors import RegfixError
from regfix.project.project import Project
from regfix.registry import selected_rules
from regfix.search.candidate import Candidate, edits_of
from regfix.semantic.program import Program
from regfix.source.edit import Edit, Span


def check(
    project: Project,
    paths: Iterable[Path],
    *,
    keep: Callable[[Span], bool] | None = None,
    functions: Callable[[Span], bool] = lambda _: True,
    libclang: bool = True,
) -> Checked:
    """By default only findings with a fix that can be made unmeasured; `--select` shows all.

    `keep` chooses findings, and `functions` the functions to look at, by where they are.
    """
    selected_rules(project.settings)
    checked = Checked()
    edits: list[Edit] = []
    for path in project.expand(paths):
        try:
            found = [
                each
                for each in _findings(project, path, functions, libclang)
                if not keep or keep(each[0].span)
            ]
        except RegfixError as error:
            checked.errors.append(str(error))
            continue
        checked.diagnostics += sorted((diagnostic for diagnostic, _ in found), key=lambda d: d.span)
        chosen = set(blind_choice(project, (candidate for _, candidate in found if candidate)))
        checked.fixed += [diagnostic for diagnostic, candidate in found if candidate in chosen]
        edits += edits_of(chosen)
    checked.patch = patch_of(project, edits)
    return checked


def _findings(
    project: Project, path: Path, wanted: Callable[[Span], bool], libclang: bool
) -> Iterator[tuple[Diagnostic, Candidate | None]]:
    unit = project.unit(path)
    if unit is None:
        return
    settings = project.settings
    program = Program(project, unit, libclang=libclang)
    inspector = Inspector(
        project, lambda edited: edited == unit.path or not project.excluded(edited)
    )
    rules, context = selected_rules(settings, quick=True), unmeasured_context(program)
    for function in device_functions(program, unit.path):
        if not wanted(function.span):
            continue
        if settings.kernel and not any(
            wants_kernel(project, (*kernel.qualifiers, kernel.name))
            for kernel in program.kernels_reaching(function)
        ):
            continue
        for rule, finding in inspector.findings(function, rules, context):
            candidates = candidates_of(function, [(rule, finding)])
            best = min(candidates, key=_preference, default=None)
            if best and (settings.select or blind_choice(project, [best])):
                patch = patch_of(project, best.fix.edits)
                yield Diagnostic(finding.span, change_of(best), patch), best
            elif settings.select:
                line = program.file(finding.span.path).line(finding.span.start)
                advice = Change(rule.name, finding.span.path, line, finding.message, "")
                yield Diagnostic(finding.span, advice), None


def _preference(candidate: Candidate) -> tuple[bool, bool, int]:
    return not candidate.fix.blind, bool(candidate.fix.assumption), candidate.rank
