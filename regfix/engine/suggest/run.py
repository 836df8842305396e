"""One run of `suggest`: survey, search, settle, and describe."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from regfix.dialects import program_of
from regfix.engine.candidates import Inspector
from regfix.engine.describe import changes_of, patch_of
from regfix.engine.report import as_they_stand, finished, stray_results
from regfix.engine.results import Alternative, KernelResult, Offer, Outcome, Unreached
from regfix.engine.scope import Scope
from regfix.engine.suggest.build_check import BuildCheck
from regfix.engine.suggest.choices import Choices
from regfix.engine.suggest.misses import search_of
from regfix.engine.suggest.schedule import Schedule, severity
from regfix.engine.suggest.settle import Settled, by_figures, settle
from regfix.engine.suggest.unit_search import Searched, search_unit
from regfix.engine.suggest.unmeasured import Unmeasured
from regfix.engine.survey import Survey, Surveyor
from regfix.engine.workers import Workers
from regfix.errors import RegfixError
from regfix.registry import selected_rules
from regfix.search.candidate import Candidate, compatible, edits_of
from regfix.search.kernel import Kernel
from regfix.search.model import is_side
from regfix.search.results import Entry, Permission
from regfix.search.shortlist import shortlist
from regfix.search.verdict import Verdict
from regfix.source.edit import Span
from regfix.system.pool import Pool
from regfix.toolchains.toolbox import Toolbox

_NO_TIME = "--time-limit left no time for it"


class PatchSearch:
    def __init__(self, scope: Scope, toolbox: Toolbox, workers: Workers, for_timing: bool) -> None:
        project, settings = scope.project, scope.project.settings
        # A misspelt rule is reported before anything is compiled.
        selected_rules(settings)
        self.project = project
        self.scope = scope
        self.surveyor = Surveyor(project, toolbox)
        self.workers = workers
        self.schedule = Schedule(self.surveyor, workers)
        self.check = BuildCheck(project, toolbox, workers)
        self.inspector = Inspector(project, self.scope.may_edit)
        self.permission = Permission(settings.unsafe_fixes, settings.accept_trades)
        self.for_timing = for_timing
        self.outcome = Outcome(notes=list(scope.notes), errors=list(scope.errors))
        self.searched: dict[Kernel, Searched] = {}

    def run(self) -> Outcome:
        surveys: list[Survey] = []
        without_compiler = units = self.scope.units
        if self.project.settings.verify:
            units = self.schedule.survey(units)
            surveys, without_compiler = self.surveyor.survey_all(units, self.workers, self.outcome)
        results = as_they_stand(self.scope, surveys)
        candidates = self._search(surveys, results)
        unmeasured = Unmeasured(self.scope, self.inspector)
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
        self.outcome.notes += [*self.inspector.faults, *self.check.notes]
        if left := sorted({unit.path for unit in set(self.scope.units).difference(units)}):
            self.outcome.unreached += [Unreached("not compiled", path) for path in left]
            # That `--kernel` matches nothing yet is no error.
            errors = list(dict.fromkeys(self.outcome.errors))
            return replace(finished(self.outcome, self.surveyor), errors=errors)
        return finished(self.outcome, self.surveyor)

    def _search(
        self, surveys: Sequence[Survey], results: dict[Span, KernelResult]
    ) -> list[Candidate]:
        """Fills in `results`, and returns what goes into the patch."""
        kernels = [kernel for survey in surveys for kernel in survey.kernels]
        # A header's kernel is searched once, in a unit where it has most to gain.
        kernels.sort(key=lambda k: (not k.is_pressured, not k.has_room, not k.is_layered))
        wanted = {k.function.span: k for k in kernels[::-1] if k.function.span in results}
        own = {s: [k for k in s.kernels if wanted.get(k.function.span) is k] for s in surveys}
        search = partial(search_unit, self.surveyor, self.inspector, for_timing=self.for_timing)
        self.searched = self.schedule.search(search, own)
        # What was found must be borne out, however late it is.
        self.surveyor.toolbox.limit.lift()
        found = {kernel: each.results for kernel, each in self.searched.items()}
        choices = Choices(found, self.inspector, self.permission)
        for kernel, each in self.searched.items():
            place, skipped = kernel.function.span, self.inspector.obstacle(kernel.function)
            results[place] = replace(results[place], advice=each.advice, skipped=skipped)
            if self.for_timing:
                entries = choices.sound(shortlist(each.results, self.permission.unsafe))
                self.outcome.alternatives += self._alternatives(kernel, entries, results[place])
        self._record_unreached([kernel for each in own.values() for kernel in each], results)
        settled, offered = self._settle(choices)
        self._record(settled, results)
        for offer in offered:
            self._record_offers(offer, settled, results)
        for kernel, each in self.searched.items():
            result = results[place := kernel.function.span]
            if kernel.is_pressured and not (result.changes or result.offers or result.skipped):
                results[place] = replace(result, search=search_of(each.results))
        return settled.candidates

    def _record_unreached(self, wanted: list[Kernel], results: dict[Span, KernelResult]) -> None:
        for kernel in sorted(wanted, key=severity, reverse=True):
            searched, result = self.searched.get(kernel), results[kernel.function.span]
            if not searched or (searched.is_cut_short and not any(searched.results.entries)):
                self.outcome.unreached.append(Unreached("not searched", *result.key))
                results[kernel.function.span] = replace(result, skipped=_NO_TIME)
            elif searched.is_cut_short:
                self.outcome.unreached.append(Unreached("searched in part", *result.key))

    def _settle(self, choices: Choices) -> tuple[Settled, list[Settled]]:
        """The patch, and beside it the patches that further options would give."""
        quiet = Workers(self.project.settings.jobs)
        offer = partial(settle, self.surveyor, quiet, is_applied=False)
        with Pool() as pool:
            offers = [
                pool.submit(offer, ranked, partial(by_figures, permission))
                for permission, ranked in choices.better_with_options().items()
            ]
            culprits = partial(by_figures, self.permission)
            settled = settle(self.surveyor, self.workers, choices.allowed(), culprits, self.check)
            return settled, [each.result() for each in offers]

    def _record(self, settled: Settled, results: dict[Span, KernelResult]) -> None:
        for place, pairs in settled.measured.pairs.items():
            judgement, reaching = settled.judgement(place), settled.reaching(place)
            if place in results and reaching and judgement.verdict is not Verdict.REJECTED:
                results[place] = results[place].judged(pairs, judgement, changes_of(reaching))
        self.outcome.dropped += settled.dropped()
        self.outcome.notes += settled.notes()

    def _record_offers(
        self, offer: Settled, settled: Settled, results: dict[Span, KernelResult]
    ) -> None:
        for place in offer.chosen:
            judgement, changes = offer.judgement(place), changes_of(offer.reaching(place))
            if place in settled.chosen and not judgement.beats(settled.judgement(place)):
                continue
            after = dict(pairs := offer.measured.pairs[place])
            options = []
            if not self.permission.unsafe and any(change.assumption for change in changes):
                options.append("--unsafe-fixes")
            if not self.permission.admits(judgement.verdict):
                options.append("--accept-trades")
            result = results[place]
            figures = tuple(after.get(before, before) for before in result.before)
            made = Offer(
                tuple(options),
                judgement.verdict,
                changes,
                figures,
                judgement.cost,
                reason=judgement.reason,
                sides=tuple(pairs) if any(map(is_side, pairs)) else (),
            )
            results[place] = replace(result, offers=(*result.offers, made)) if options else result

    def _alternatives(
        self, kernel: Kernel, entries: Iterable[Entry], result: KernelResult
    ) -> Iterator[Alternative]:
        for entry in entries:
            described = result.judged(entry.pairs, entry.judgement, changes_of(entry.variant))
            patch = patch_of(self.project, edits_of(entry.variant))
            if not self.check.fault(patch, [kernel.function.program.unit]):
                yield Alternative(described, patch)
