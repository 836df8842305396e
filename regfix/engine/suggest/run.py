"""One run of `suggest`: survey, search, settle, and describe."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from regfix.dialects import program_of
from regfix.engine.candidates import Inspector
from regfix.engine.describe import changes_of, patch_of
from regfix.engine.report import as_they_stand, finished, stray_results
from regfix.engine.results import Alternative, KernelResult, Offer, Outcome
from regfix.engine.scope import Scope
from regfix.engine.suggest.settle import Settled, settle
from regfix.engine.suggest.unit_search import Searched, UnitSearch
from regfix.engine.suggest.unmeasured import Unmeasured
from regfix.engine.survey import Survey, Surveyor
from regfix.engine.workers import Workers
from regfix.errors import MissingCompilerError, RegfixError
from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.registry import selected_rules
from regfix.search.candidate import Candidate, compatible, edits_of
from regfix.search.kernel import Kernel
from regfix.search.results import Entry, Permission
from regfix.search.shortlist import shortlist
from regfix.search.verdict import Verdict
from regfix.source.edit import Span
from regfix.system.pool import Pool
from regfix.toolchains.toolbox import Toolbox


class PatchSearch:
    def __init__(
        self, project: Project, scope: Scope, toolbox: Toolbox, workers: Workers, for_timing: bool
    ) -> None:
        settings = project.settings
        # A misspelt rule is reported before anything is compiled.
        selected_rules(settings)
        self.project = project
        self.scope = scope
        self.surveyor = Surveyor(project, toolbox)
        self.workers = workers
        self.inspector = Inspector(project, self.scope.may_edit)
        self.permission = Permission(settings.unsafe_fixes, settings.accept_trades)
        self.for_timing = for_timing
        self.outcome = Outcome(errors=list(self.scope.errors))
        self.searched: dict[Kernel, Searched] = {}

    def run(self) -> Outcome:
        surveys, without_compiler = self._survey()
        results = as_they_stand(self.scope, surveys)
        candidates = self._search(surveys, results)
        unmeasured = Unmeasured(self.project, self.scope, self.inspector)
        for unit in without_compiler:
            try:
                unmeasured.add(program_of(self.project, unit))
            except RegfixError as error:
                self.outcome.errors.append(str(error))
        measured = {f.span for survey in surveys for k in survey.kernels for f in k.functions}
        blind = [c for c in unmeasured.candidates if c.function.span not in measured]
        edits = edits_of(compatible([*candidates, *blind], self.project.read))
        self.outcome.patch = patch_of(self.project, edits)
        self.outcome.kernels = [*(unmeasured.results | results).values()]
        self.outcome.kernels += stray_results(self.scope, surveys)
        self.outcome.notes += self.inspector.faults
        return finished(self.outcome, self.surveyor)

    def _survey(self) -> tuple[list[Survey], list[Unit]]:
        units = self.scope.units
        if not self.project.settings.verify:
            return [], units
        surveys, without_compiler = [], []
        surveyed = self.workers.map("Compiling", self.surveyor.survey, units)
        for unit, survey in zip(units, surveyed, strict=True):
            if isinstance(survey, Survey):
                surveys.append(survey)
            elif isinstance(survey, MissingCompilerError):
                without_compiler.append(unit)
                self.outcome.notes.append(str(survey))
            else:
                self.outcome.errors.append(str(survey))
        return surveys, without_compiler

    def _search(
        self, surveys: Sequence[Survey], results: dict[Span, KernelResult]
    ) -> list[Candidate]:
        """Fills in `results`, and returns what goes into the patch."""
        kernels = [kernel for survey in surveys for kernel in survey.kernels]
        # A header's kernel is searched once, in a unit where it has most to gain.
        ranked = sorted(kernels, key=lambda k: (not k.is_pressured, not k.has_room))[::-1]
        wanted = {
            kernel.function.span: kernel for kernel in ranked if kernel.function.span in results
        }
        search = UnitSearch(self.surveyor, self.inspector, self.for_timing)

        def search_unit(survey: Survey) -> dict[Kernel, Searched]:
            return search.run(
                survey, [k for k in survey.kernels if wanted.get(k.function.span) is k]
            )

        for searched in self.workers.map("Searching", search_unit, surveys):
            self.searched |= searched
        for kernel, each in self.searched.items():
            place, skipped = kernel.function.span, self.inspector.obstacle(kernel.function)
            results[place] = replace(results[place], advice=each.advice, skipped=skipped)
            if self.for_timing:
                self.outcome.alternatives += self._alternatives(kernel, results[place])
        settled, offered = self._settle()
        self._record(settled, results)
        for offer in offered:
            self._record_offers(offer, settled, results)
        return settled.candidates

    def _settle(self) -> tuple[Settled, list[Settled]]:
        """The patch, and beside it the patches that further options would give."""
        allowed = {kernel: self._winners(kernel, self.permission) for kernel in self.searched}
        quiet = Workers(self.surveyor.toolbox, self.project.settings.jobs, None)
        with Pool() as pool:
            offers = [
                pool.submit(settle, self.surveyor, quiet, ranked, permission)
                for permission, ranked in self._better_with_options().items()
            ]
            settled = settle(self.surveyor, self.workers, allowed, self.permission)
            return settled, [offer.result() for offer in offers]

    def _winners(self, kernel: Kernel, permission: Permission) -> Iterator[Entry]:
        return self._sound(self.searched[kernel].results.winners(permission))

    def _sound(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        return (e for e in entries if all(map(self.inspector.holds_in_every_unit, e.variant)))

    def _better_with_options(self) -> dict[Permission, dict[Kernel, list[Entry]]]:
        better: dict[Permission, dict[Kernel, list[Entry]]] = {}
        for kernel in self.searched:
            applied = self._first(kernel, self.permission)
            shown = list(applied)
            for permission in self.permission.widened():
                for entry in self._first(kernel, permission):
                    beside = shown if permission.is_widest else applied
                    if all(entry.beats(other) for other in beside) and entry not in shown:
                        better.setdefault(permission, {})[kernel] = [entry]
                        shown.append(entry)
        return better

    def _first(self, kernel: Kernel, permission: Permission) -> list[Entry]:
        entry = next(self._winners(kernel, permission), None)
        return [entry] if entry else []

    def _record(self, settled: Settled, results: dict[Span, KernelResult]) -> None:
        for place, pairs in settled.measured.pairs.items():
            judgement, reaching = settled.judgement(place), settled.reaching(place)
            if place in results and reaching and judgement.verdict is not Verdict.REJECTED:
                results[place] = replace(
                    results[place],
                    before=tuple(before for before, _ in pairs),
                    after=tuple(after for _, after in pairs),
                    verdict=judgement.verdict,
                    cost=judgement.cost,
                    changes=changes_of(reaching),
                )
        self.outcome.notes += [
            f"{self.project.display(unit.path)} includes an edited file, but could not be measured"
            for unit in settled.measured.unchecked
        ]

    def _record_offers(
        self, offer: Settled, settled: Settled, results: dict[Span, KernelResult]
    ) -> None:
        for place in offer.chosen:
            judgement, changes = offer.judgement(place), changes_of(offer.reaching(place))
            if place in settled.chosen and not judgement.beats(settled.judgement(place)):
                continue
            after = dict(offer.measured.pairs[place])
            options = []
            if not self.permission.unsafe and any(change.assumption for change in changes):
                options.append("--unsafe-fixes")
            if not self.permission.admits(judgement.verdict):
                options.append("--accept-trades")
            result = results[place]
            figures = tuple(after.get(before, before) for before in result.before)
            made = Offer(tuple(options), judgement.verdict, changes, figures, judgement.cost)
            results[place] = replace(result, offers=(*result.offers, made)) if options else result

    def _alternatives(self, kernel: Kernel, result: KernelResult) -> Iterator[Alternative]:
        for entry in self._sound(shortlist(self.searched[kernel].results, self.permission.unsafe)):
            described = replace(
                result,
                before=tuple(before for before, _ in entry.pairs),
                after=tuple(after for _, after in entry.pairs),
                verdict=entry.judgement.verdict,
                cost=entry.judgement.cost,
                changes=changes_of(entry.variant),
            )
            yield Alternative(described, patch_of(self.project, edits_of(entry.variant)))
