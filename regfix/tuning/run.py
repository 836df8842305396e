"""One run of `tune`: profile, search, settle, and describe."""

import math
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from regfix.engine.candidates import Inspector
from regfix.engine.describe import changes_of
from regfix.engine.report import as_they_stand, finished, stray_results
from regfix.engine.results import Dropped, KernelResult, Outcome, Progress
from regfix.engine.scope import Scope
from regfix.engine.suggest.build_check import BuildCheck
from regfix.engine.suggest.unit_search import inspect_kernels
from regfix.engine.survey import Survey, Surveyor
from regfix.engine.workers import Workers
from regfix.errors import RegfixError
from regfix.gpu.targets import Target
from regfix.project.project import Project
from regfix.project.settings import Effort
from regfix.registry import selected_rules
from regfix.replay.program import NotReplayableError, Program
from regfix.replay.replayer import Replayer, Setup
from regfix.replay.trace import Launch
from regfix.search.kernel import Kernel
from regfix.search.trials import Trials
from regfix.source.edit import Span
from regfix.system.pool import Pool, cores
from regfix.toolchains.signature import parse_signature
from regfix.tuning.binary import Binary, Instance, at_launch
from regfix.tuning.card import BACKENDS, WAY_ON, is_replayable, target_here
from regfix.tuning.choice import Chooser
from regfix.tuning.describe import Describer
from regfix.tuning.finals import Finals
from regfix.tuning.results import TIE, TimedEntry, TimedResults, is_proven
from regfix.tuning.sampling import Sample, samples_of, total_seconds, with_first_launch
from regfix.tuning.search import Allowance, TimedSearch

# Of the time of the kernels that were asked for.
_HOT_SHARE = 0.02
_MOST_KERNELS = {Effort.QUICK: 3, Effort.NORMAL: 8, Effort.THOROUGH: 24}
# Below this share of a kernel's time, one launch does not speak for the others.
_DOMINANT = 0.85
_FINALISTS = 3


@dataclass(frozen=True)
class Request:
    """It comes from the command line only."""

    command: str
    command_timeout: float
    tolerance: float
    time_limit: float = math.inf


def tune(
    project: Project, paths: Iterable[Path], request: Request, progress: Progress | None = None
) -> Outcome:
    paths = list(paths)
    selected_rules(project.settings)
    scope = Scope(project, paths)
    if not scope.units:
        return Outcome(notes=scope.notes, errors=scope.errors)
    target = target_here(scope.units)
    passed_over = [unit.path for unit in scope.units if not is_replayable(unit)]
    project = Project(project.root, replace(project.settings, arch=(target.name,)))
    with tempfile.TemporaryDirectory(prefix="regfix-") as folder:
        tuner = _Tuner(Scope(project, paths), target, request, progress)
        return tuner.run(Path(folder).resolve(), passed_over)


class _Tuner:
    binary: Binary
    setup: Setup

    def __init__(
        self, scope: Scope, target: Target, request: Request, progress: Progress | None
    ) -> None:
        self.scope = scope
        self.project = scope.project
        self.target = target
        self.request = request
        self.progress = progress or (lambda *_: None)
        self.backend = BACKENDS[target.vendor]
        self.surveyor = Surveyor(self.project)
        self.workers = Workers(self.project.settings.jobs, progress)
        self.inspector = Inspector(self.project, scope.may_edit)
        self.outcome = Outcome(notes=list(scope.notes), errors=list(scope.errors))
        self.results: dict[Span, KernelResult] = {}
        self.launches: dict[Span, list[Launch]] = {}
        self.hot: list[Span] = []
        self.samples: dict[Span, list[Sample]] = {}
        self.searched: dict[Span, TimedResults] = {}
        self.replayers: list[Replayer] = []

    def run(self, folder: Path, passed_over: Sequence[Path]) -> Outcome:
        units = [unit for unit in self.scope.units if unit.path not in passed_over]
        self.outcome.notes += [
            f"Passed over {self.project.display(path)}, which is not built for this GPU."
            for path in passed_over
        ]
        toolbox = self.surveyor.toolbox
        with Pool(1) as pool:
            building = pool.submit(self.backend.injection, toolbox, units[0], self.target, folder)
            surveys, _ = self.surveyor.survey_all(units, self.workers, self.outcome)
            injection = building.result()
        if not any(survey.kernels for survey in surveys):
            return finished(self.outcome, self.surveyor)
        request = self.request
        program = Program(request.command, injection.environment, request.command_timeout, folder)
        self.setup = Setup(program, folder, injection.helpers, request.tolerance)
        with closing(program):
            surveys = self._profile(surveys)
            self._search_all(surveys)
            self._settle()
        self.outcome.kernels = [*self.results.values(), *stray_results(self.scope, surveys)]
        self.outcome.notes += self.inspector.faults
        return finished(self.outcome, self.surveyor)

    def _profile(self, surveys: Sequence[Survey]) -> list[Survey]:
        """Returns the surveys with each kernel as it was launched."""
        self.progress("Profiling --run", 0, 1)
        trace = self.setup.program.trace()
        self.binary = binary = Binary(
            trace, surveys, self.backend, self.surveyor.toolbox, self.target
        )
        if trace.cut_short:
            self.outcome.notes.append(
                f"--run was ended {trace.cut_short}; the profile is of that much."
            )
        if len(binary.ranks) > 1:
            self.outcome.notes.append(
                f"Of {len(binary.ranks)} ranks, rank {binary.ranks[0]} was tuned."
            )
        for place, symbols in binary.symbols_at().items():
            self.project.observed[place] = binary.observed(symbols)
            if launches := [each for symbol in symbols for each in binary.launches.get(symbol, ())]:
                self.launches[place] = launches
        surveys = [
            replace(each, kernels=tuple(map(self._as_launched, each.kernels))) for each in surveys
        ]
        self.results = as_they_stand(self.scope, surveys)
        if self.results and self.results.keys().isdisjoint(self.launches):
            names = ", ".join(sorted({parse_signature(n).name for n in binary.names.values()})[:5])
            raise RegfixError(
                "the program launched none of these kernels, so it was not built from these "
                f"sources, or its input does not reach them; it ran {names}"
            )
        ran = {each.symbol for place in self.results for each in self.launches.get(place, ())}
        self.workers.map("Comparing with the program", binary.instance, sorted(ran))
        return surveys

    def _as_launched(self, kernel: Kernel) -> Kernel:
        return replace(kernel, before=tuple(map(self.binary.as_launched, kernel.before)))

    def _search_all(self, surveys: Sequence[Survey]) -> None:
        seconds = {p: total_seconds(self.launches[p]) for p in self.results if p in self.launches}
        longest = sorted(seconds, key=lambda place: -seconds[place])
        hot = [place for place in longest if seconds[place] >= _HOT_SHARE * sum(seconds.values())]
        self.hot = hot[: _MOST_KERNELS[self.project.settings.effort]]
        hot = list(filter(self._sample, self.hot))
        hot.sort(
            key=lambda p: (self.samples[p][0].launch.process, self.samples[p][0].launch.sequence)
        )
        self.setup.program.plan([self.samples[place][0].launch for place in hot])
        deadline, total = (
            time.monotonic() + self.request.time_limit,
            sum(seconds[place] for place in hot),
        )
        jobs = self.project.settings.jobs or cores()
        for at, place in enumerate(hot):
            part = seconds[place] / sum(seconds[each] for each in hot[at:])
            allowance = Allowance(
                seconds[place] / total, jobs, part * (deadline - time.monotonic())
            )
            try:
                self._search(place, surveys, allowance)
            except NotReplayableError as error:
                self._skip(place, str(error))

    def _sample(self, place: Span) -> bool:
        """Whether it has launches that can be replayed."""
        launches = self.launches[place]
        if any(self.binary.is_ambiguous(each) for each in {launch.symbol for launch in launches}):
            self._skip(place, "a kernel of another file has the same name")
        elif samples := samples_of(launches):
            self.samples[place] = with_first_launch(samples, launches)
        else:
            self._skip(place, "only graphs launch it")
        return place in self.samples

    def _skip(self, place: Span, why: str) -> None:
        self.results[place] = replace(
            self.results[place], skipped=f"it cannot be replayed, because {why}; {WAY_ON}"
        )

    def _search(self, place: Span, surveys: Sequence[Survey], allowance: Allowance) -> None:
        launch, name = self.samples[place][0].launch, self.results[place].name
        instance = self.binary.instance(launch.symbol)
        survey = next(each for each in surveys if each.program.unit == instance.unit)
        kernel = next(each for each in survey.kernels if each.function.span == place)
        self.progress(f"Reading {name}", 0, 1)
        candidates, advice = inspect_kernels(self.inspector, survey, [kernel], True, timed=True)
        skipped = self.inspector.obstacle(kernel.function)
        self.results[place] = replace(
            self.results[place], advice=tuple(advice[kernel]), skipped=skipped
        )
        if not candidates[kernel]:
            return
        if allowance.seconds <= 0:
            self.outcome.notes.append(f"--time-limit left no time for {name}.")
            return
        results = TimedResults(
            replace(kernel, before=(at_launch(self.binary.original(instance), launch),)),
            self.project.observed[place].most_threads,
            total_seconds(self.launches[place]),
            self.project.settings.unsafe_fixes,
        )
        compile_view = partial(
            self.backend.compile, self.surveyor.toolbox, instance.unit, self.target
        )
        trials = Trials(survey.program, compile_view, allowance.jobs)
        with closing(self._replayer(instance, launch)) as replayer:
            search = TimedSearch(results, candidates[kernel], trials, replayer, allowance)
            search.run(lambda tried: self.progress(f"Tuning {name}: {tried} variants so far", 0, 1))
        self.searched[place] = results
        self.outcome.dropped += [Dropped(changes_of(v), why) for v, why in search.culprits.items()]
        if search.cut_short:
            self.outcome.notes.append(f"The search of {name} was ended {search.cut_short}.")

    def _replayer(self, instance: Instance, launch: Launch) -> Replayer:
        if obstacle := self.binary.original(instance).code.obstacle:
            raise NotReplayableError(obstacle)
        variables = self.binary.program_image(instance).variables
        parameters = parse_signature(instance.resources.name).parameters or ()
        self.replayers.append(Replayer(self.setup, launch, variables, parameters))
        return self.replayers[-1]

    def _settle(self) -> None:
        unsafe = self.project.settings.unsafe_fixes
        ranked, offered, varied = {}, {}, set()
        for place, results in self.searched.items():
            if finalists := self._finalists(results, unsafe):
                ranked[results.kernel] = finalists
                if self.samples[place][0].seconds < _DOMINANT * total_seconds(self.launches[place]):
                    varied.add(results.kernel)
            bar = (finalists[0].progress if finalists else 0.0) + 2 * TIE
            better = [] if unsafe else self._finalists(results, True)[:1]
            offered[results.kernel] = [e for e in better if not is_proven(e) and e.progress > bar]
        # Kernels that were not searched may share a helper with one that was.
        others = {
            p: samples_of(self.launches[p], 1) for p in self.launches if p not in self.samples
        }
        finals = Finals(
            self.binary,
            self.samples | others,
            self.setup.program,
            self._replayer,
            self.workers,
            self.progress,
        )
        seconds = {place: total_seconds(each) for place, each in self.launches.items()}
        chooser = Chooser(self.surveyor, self.workers, finals, seconds, self.outcome.dropped)
        check = BuildCheck(self.project, self.surveyor.toolbox, self.workers)
        timed, offer = chooser.choose(ranked, varied, offered, check)
        describer = Describer(self.binary, chooser, self.launches, self.hot, self.searched)
        self.results = {p: describer.kernel(p, r, timed, offer) for p, r in self.results.items()}
        card = next((replayer.card for replayer in self.replayers if replayer.card), None)
        self.outcome.profile = describer.profile(self.results, timed, card)
        self.outcome.patch = timed.patch
        self.outcome.dropped += timed.settled.dropped()
        self.outcome.notes += [*timed.settled.notes(), *check.notes]

    def _finalists(self, results: TimedResults, unsafe: bool) -> list[TimedEntry]:
        entries = results.finalists(unsafe)
        sound = (e for e in entries if all(map(self.inspector.holds_in_every_unit, e.variant)))
        return list(islice(sound, _FINALISTS))
