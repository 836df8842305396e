"""Searches one unit's kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from regfix.engine.candidates import Inspector, candidates_of
from regfix.engine.describe import advice_of
from regfix.engine.results import Advice
from regfix.engine.survey import Survey, Surveyor
from regfix.fix import Merit
from regfix.registry import selected_rules
from regfix.rule import Context
from regfix.search.candidate import Candidate
from regfix.search.explore import explore
from regfix.search.kernel import Kernel
from regfix.search.results import Permission, Results
from regfix.search.trials import Trials
from regfix.semantic.function import Function


@dataclass(frozen=True)
class Searched:
    results: Results
    advice: tuple[Advice, ...]


@dataclass(frozen=True)
class UnitSearch:
    surveyor: Surveyor
    inspector: Inspector
    # Timing finds gains that no report shows, so for it every kernel has room.
    for_timing: bool

    def run(self, survey: Survey, kernels: Sequence[Kernel]) -> dict[Kernel, Searched]:
        project = self.surveyor.project
        settings = project.settings
        made: dict[object, Candidate] = {}
        candidates: dict[Kernel, list[Candidate]] = {kernel: [] for kernel in kernels}
        advice: dict[Kernel, list[Advice]] = {kernel: [] for kernel in kernels}
        for kernel in kernels:
            has_room = kernel.has_room or self.for_timing
            rules = [rule for rule in selected_rules(settings) if has_room or rule.quick]
            for function in kernel.functions:
                found = self.inspector.findings(function, rules, _context(survey, function))
                advice[kernel] += advice_of(function, found) if has_room else []
                for candidate in candidates_of(function, found):
                    if has_room or candidate.fix.merit is Merit.CHEAPER_MATH:
                        key = candidate.topic, candidate.rank
                        candidates[kernel].append(made.setdefault(key, candidate))
        trials = Trials(survey.program, partial(self.surveyor.measure, survey.program.unit))
        permission = Permission(settings.unsafe_fixes, settings.accept_trades or self.for_timing)
        results = explore(candidates, trials, permission, settings.effort, project.read)
        return {kernel: Searched(results[kernel], tuple(advice[kernel])) for kernel in kernels}


def _context(survey: Survey, function: Function) -> Context:
    reaching = (kernel for kernel in survey.kernels if function in kernel.functions)
    measurements = tuple(m for kernel in reaching for m in kernel.before)
    return Context(survey.program.project.settings, survey.targets, measurements)
