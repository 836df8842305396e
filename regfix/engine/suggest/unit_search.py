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
from regfix.search.ledger import Ledger, Permission
from regfix.search.subject import Subject
from regfix.search.trials import Trials
from regfix.semantic.function import Function


@dataclass(frozen=True)
class Searched:
    ledger: Ledger
    advice: tuple[Advice, ...]


@dataclass(frozen=True)
class UnitSearch:
    surveyor: Surveyor
    inspector: Inspector
    # Timing finds gains that no report shows, so for it every kernel has room.
    for_timing: bool

    def run(self, survey: Survey, subjects: Sequence[Subject]) -> dict[Subject, Searched]:
        project = self.surveyor.project
        settings = project.settings
        made: dict[object, Candidate] = {}
        candidates: dict[Subject, list[Candidate]] = {subject: [] for subject in subjects}
        advice: dict[Subject, list[Advice]] = {subject: [] for subject in subjects}
        for subject in subjects:
            has_room = subject.has_room or self.for_timing
            rules = [rule for rule in selected_rules(settings) if has_room or rule.quick]
            for function in subject.functions:
                found = self.inspector.findings(function, rules, _context(survey, function))
                advice[subject] += advice_of(function, found) if has_room else []
                for candidate in candidates_of(function, found):
                    if has_room or candidate.fix.merit is Merit.CHEAPER_MATH:
                        key = candidate.topic, candidate.rank
                        candidates[subject].append(made.setdefault(key, candidate))
        trials = Trials(survey.program, partial(self.surveyor.measure, survey.program.unit))
        permission = Permission(settings.unsafe_fixes, settings.accept_trades or self.for_timing)
        ledgers = explore(candidates, trials, permission, settings.effort, project.read)
        # libclang's translation units are large, and a project has many.
        survey.program.derived.clear()
        return {subject: Searched(ledgers[subject], tuple(advice[subject])) for subject in subjects}


def _context(survey: Survey, function: Function) -> Context:
    reaching = (subject for subject in survey.subjects if function in subject.functions)
    measurements = tuple(m for subject in reaching for m in subject.before)
    return Context(survey.program.project.settings, survey.targets, measurements)
