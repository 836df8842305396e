"""Runs the rules over functions, and keeps what may be used."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path

from regfix.engine.suppression import suppressed_lines, touches
from regfix.errors import RegfixError
from regfix.gpu.architectures import known_targets
from regfix.gpu.targets import Dialect
from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.rewrite.conditions import (
    fits_macro_argument,
    instantiation_assumption,
    keeps_meaning_of_text,
    pinned,
)
from regfix.rule import Context, Finding, Fix, Rule
from regfix.search.candidate import Candidate
from regfix.semantic.function import Function, Role
from regfix.semantic.instances import obstacle_of
from regfix.semantic.layers import kernels_running
from regfix.semantic.linkage import host_units_including
from regfix.semantic.program import Program
from regfix.semantic.unknown import Unknown

log = logging.getLogger(__name__)

Found = tuple[Rule, Finding]


class Inspector:
    def __init__(self, project: Project, may_edit: Callable[[Path], bool]) -> None:
        self._project = project
        self._may_edit = may_edit
        self._runs: dict[tuple[Function, str], tuple[Rule, Context, list[Finding]]] = {}
        # Rules that broke down on a function, which the other rules and functions survive.
        self.faults: list[str] = []

    def obstacle(self, function: Function) -> str | None:
        """Why the rules leave this function alone."""
        if not self._may_edit(function.file.path):
            return "its file is excluded or outside the project; name the file to have it edited"
        return obstacle_of(function)

    def findings(self, function: Function, rules: Sequence[Rule], context: Context) -> list[Found]:
        if self.obstacle(function):
            return []
        wanted = (rule for rule in rules if context.timed or not rule.timed_only)
        return [(rule, found) for rule in wanted for found in self._run(rule, function, context)]

    def holding_in_every_unit(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """A header's code may mean something else in each file that includes it."""
        standing = {each: self._other_readers(each.function) for each in candidates}
        # Unit by unit, since clang keeps only a few of them parsed.
        for unit in dict.fromkeys(chain.from_iterable(standing.values())):
            standing = {
                candidate: units
                for candidate, units in standing.items()
                if unit not in units or self._holds_in(unit, candidate)
            }
        return list(standing)

    def _other_readers(self, function: Function) -> list[Unit]:
        path, own = function.file.path, function.program.unit
        units = self._project.units(path)
        is_sycl_helper = function.role is Role.DEVICE and own.dialect is Dialect.SYCL
        if is_sycl_helper or "__host__" in function.specifiers:
            units += [each.unit for each in host_units_including(function.program, path)]
        return [unit for unit in units if unit != own]

    def _holds_in(self, unit: Unit, candidate: Candidate) -> bool:
        like = candidate.function
        rule, context, _ = self._runs[like, candidate.rule]
        # A bound means nothing to a unit that does not launch it.
        if rule.for_any_type and kernels_running(like) and not _launches(unit, like):
            return True
        with suppress(RegfixError):
            if (function := _as_read_by(unit, like)) and not obstacle_of(function):
                fixes = (fix for found in self._run(rule, function, context) for fix in found.fixes)
                forms = (form for fix in fixes for form in (fix, *fix.simpler))
                return any(_is_same(form, candidate.fix) for form in forms)
        return False

    def _run(self, rule: Rule, function: Function, context: Context) -> list[Finding]:
        key = function, rule.name
        if key not in self._runs:
            findings: list[Finding] = []
            place = f"{self._project.display(function.file.path)}:{function.line}: {rule.name}"
            try:
                findings = list(self._usable(rule, function, rule.find(function, context)))
            except RegfixError:
                raise
            except Unknown as unknown:
                self.faults.append(f"{place} left {function.name} alone: {unknown}")
            except Exception as error:
                log.debug("%s failed", rule.name, exc_info=True)
                cause = "it nests too deeply" if isinstance(error, RecursionError) else repr(error)
                self.faults.append(f"{place} could not analyse {function.name}: {cause}")
            self._runs[key] = rule, context, findings
        return self._runs[key][2]

    def _usable(
        self, rule: Rule, function: Function, found: Iterable[Finding]
    ) -> Iterable[Finding]:
        file = function.file
        silenced = suppressed_lines(file, rule.name)

        def allowed(fix: Fix) -> bool:
            spans = [edit.span for edit in fix.edits]
            if not all(self._may_edit(s.path) and not touches(file, s, silenced) for s in spans):
                return False
            fits = fits_macro_argument(function, fix.edits)
            return fits and keeps_meaning_of_text(function.program, fix.edits)

        def usable(fixes: Iterable[Fix]) -> Iterator[Fix]:
            for fix in filter(allowed, fixes):
                assumed = None if rule.for_any_type else instantiation_assumption(function)
                yield replace(
                    fix,
                    edits=pinned(function, fix.edits),
                    assumption=" and ".join(filter(None, (fix.assumption, assumed))) or None,
                    simpler=tuple(usable(fix.simpler)),
                )

        for finding in found:
            fixes = tuple(usable(finding.fixes))
            span = finding.span
            is_silenced = span.path == file.path and file.line(span.start) in silenced
            if not is_silenced and (fixes or not finding.fixes):
                yield replace(finding, fixes=fixes)


def candidates_of(function: Function, found: Iterable[Found]) -> list[Candidate]:
    return [
        Candidate(rule.name, function, finding, fix, rank)
        for rule, finding in found
        for rank, fix in enumerate(finding.fixes)
    ]


def unmeasured_context(program: Program) -> Context:
    return Context(program.project.settings, known_targets(program.unit.arch))


def device_functions(program: Program, path: Path) -> list[Function]:
    return [function for function in program.functions_in(path) if function.role is not Role.HOST]


def _as_read_by(unit: Unit, like: Function) -> Function | None:
    functions = like.program.sibling(unit).functions_in(like.file.path)
    return next((each for each in functions if each.body.start_byte == like.body.start_byte), None)


def _launches(unit: Unit, body: Function) -> bool:
    """True also where clang cannot tell."""
    with suppress(RegfixError, Unknown):
        function = _as_read_by(unit, body)
        return not function or bool(function.program.model().errors or kernels_running(function))
    return True


def _is_same(first: Fix, second: Fix) -> bool:
    return first.edits == second.edits and (second.assumption is not None or not first.assumption)
