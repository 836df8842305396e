"""The quick pass: findings in the given files, with no compiler."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from regfix.dialects import program_of
from regfix.engine.candidates import Inspector, candidates_of, unmeasured_context
from regfix.engine.describe import change_of, patch_of, unformatted_patch_of
from regfix.engine.results import Change, Checked, Diagnostic
from regfix.engine.scope import is_wanted
from regfix.engine.suggest.unmeasured import blind_choice
from regfix.engine.suppression import suppressed_lines
from regfix.errors import RegfixError
from regfix.project.project import Project
from regfix.registry import selected_rules
from regfix.search.candidate import Candidate, edits_of
from regfix.semantic.call_graph import kernels_reaching
from regfix.semantic.function import Function, Role
from regfix.semantic.program import Program
from regfix.source.edit import Edit, Span
from regfix.system.cancel import checkpoint


def check(
    project: Project, paths: Iterable[Path], *, keep: Callable[[Span], bool] | None = None
) -> Checked:
    """By default only findings with a fix that can be made unmeasured; `--select` shows all.

    `keep` chooses findings by where they are.
    """
    selected_rules(project.settings)
    checked = Checked()
    edits: list[Edit] = []
    for path in project.expand(paths):
        try:
            found = [each for each in _findings(project, path) if not keep or keep(each[0].span)]
        except RegfixError as error:
            checked.errors.append(str(error))
            continue
        checked.diagnostics += sorted((diagnostic for diagnostic, _ in found), key=lambda d: d.span)
        chosen = set(blind_choice(project, (candidate for _, candidate in found if candidate)))
        checked.fixed += [diagnostic for diagnostic, candidate in found if candidate in chosen]
        edits += edits_of(chosen)
    checked.patch = patch_of(project, edits)
    return checked


def nominated(project: Project, path: Path, functions: Callable[[Span], bool]) -> list[Diagnostic]:
    """What `check` is likely to find, by syntax alone. None is proven, so none has a patch."""
    unit = project.unit(path)
    if unit is None:
        return []
    rules, found = selected_rules(project.settings, quick=True), []
    on_device = _possibly_on_device(program_of(project, unit))
    for function in (each for each in on_device if functions(each.span)):
        for rule in rules:
            silenced = suppressed_lines(function.file, rule.name)
            for nominee in rule.nominate(function) if rule.nominate else ():
                line = function.file.line(nominee.span.start)
                if nominee.message and line not in silenced:
                    change = Change(rule.name, path, line, nominee.message, "")
                    found.append(Diagnostic(nominee.span, change))
    return found


def _possibly_on_device(program: Program) -> Iterator[Function]:
    for function in program.functions_in(program.unit.path):
        checkpoint()
        if program.language.may_be_device_code(function) and not function.fault:
            yield function


def _findings(project: Project, path: Path) -> Iterator[tuple[Diagnostic, Candidate | None]]:
    unit = project.unit(path)
    if unit is None:
        return
    settings = project.settings
    program = program_of(project, unit)
    inspector = Inspector(project, lambda file: file == unit.path or not project.excluded(file))
    rules, context = selected_rules(settings, quick=True), unmeasured_context(program)
    for function in _possibly_on_device(program):
        nominating = [rule for rule in rules if not rule.nominate or any(rule.nominate(function))]
        if not nominating or function.role is Role.HOST:
            continue
        reaching = kernels_reaching(function) if settings.kernel else ()
        if settings.kernel and not any(map(is_wanted, reaching)):
            continue
        for rule, finding in inspector.findings(function, nominating, context):
            candidates = candidates_of(function, [(rule, finding)])
            best = min(candidates, key=_preference, default=None)
            if best and (settings.select or blind_choice(project, [best])):
                patch = unformatted_patch_of(project, best.fix.edits)
                yield Diagnostic(finding.span, change_of(best), patch), best
            elif settings.select:
                line = program.file(finding.span.path).line(finding.span.start)
                advice = Change(rule.name, finding.span.path, line, finding.message, "")
                yield Diagnostic(finding.span, advice), None


def _preference(candidate: Candidate) -> tuple[bool, bool, int]:
    return not candidate.fix.blind, bool(candidate.fix.assumption), candidate.rank
