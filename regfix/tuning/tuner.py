"""Searches each hot kernel, and settles what was found into one patch."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from regfix.engine.candidates import Inspector
from regfix.engine.describe import changes_of
from regfix.engine.results import Dropped, KernelResult, Outcome
from regfix.engine.suggest.unit_search import inspect_kernels
from regfix.engine.survey import Survey, Surveyor
from regfix.engine.workers import Workers
from regfix.replay.program import NotReplayableError
from regfix.search.trials import Trials
from regfix.source.edit import Span
from regfix.system.pool import cores
from regfix.tuning.binary import at_launch
from regfix.tuning.card import WAY_ON
from regfix.tuning.choice import Chooser
from regfix.tuning.describe import Describer
from regfix.tuning.finals import Finals
from regfix.tuning.hot_spots import HotSpots
from regfix.tuning.replays import Replays
from regfix.tuning.results import TIE, TimedEntry, TimedResults, is_proven
from regfix.tuning.search import Allowance, TimedSearch

_FINALISTS = 3


class Tuner:
    def __init__(
        self,
        replays: Replays,
        inspector: Inspector,
        surveyor: Surveyor,
        workers: Workers,
        results: dict[Span, KernelResult],
        outcome: Outcome,
    ) -> None:
        """`surveyor` measures for all of the build's targets, on which a patch must still launch.

        `results` are the kernels that were asked for. What is found goes into `outcome`.
        """
        self._replays = replays
        self._binary = replays.binary
        self._inspector = inspector
        self._surveyor = surveyor
        self._settings = surveyor.project.settings
        self._workers = workers
        self._results = results
        self._outcome = outcome
        self._spots = HotSpots(self._binary, results, self._settings.effort)
        self._searched: dict[Span, TimedResults] = {}

    def search(self, surveys: Sequence[Survey], time_limit: float) -> None:
        spots, deadline = self._spots, time.monotonic() + time_limit
        for place in spots.obstacles.keys() & spots.hot:
            self._skip(place, spots.obstacles[place])
        places = [place for place in spots.hot if place not in spots.obstacles]
        if math.isinf(time_limit):
            # Then one run serves them all. Under a limit, the longest must not be left out.
            places.sort(key=lambda place: spots.main_launch(place).order)
        seconds = [spots.seconds[place] for place in places]
        with self._replays.setup.program.stopping_at(list(map(spots.main_launch, places))):
            for at, place in enumerate(places):
                left = (deadline - time.monotonic()) * seconds[at] / sum(seconds[at:])
                jobs = self._settings.jobs or cores()
                try:
                    if left > 0 or not self._searched:
                        self._search(
                            place, surveys, Allowance(seconds[at] / sum(seconds), jobs, left)
                        )
                    else:
                        self._update(place, skipped="--time-limit left no time for it")
                except NotReplayableError as error:
                    self._skip(place, str(error))

    def settle(self) -> None:
        ranked, offered = {}, {}
        for results in self._searched.values():
            if finalists := self._finalists(results, results.unsafe):
                ranked[results.kernel] = finalists
            bar = (finalists[0].progress if finalists else 0.0) + 2 * TIE
            best = [] if results.unsafe else self._finalists(results, unsafe=True)[:1]
            offered[results.kernel] = [e for e in best if not is_proven(e) and e.progress > bar]
        finals = Finals(self._replays, self._spots.samples, self._workers)
        chooser = Chooser(self._surveyor, self._workers, finals, self._spots)
        timed, offer = chooser.choose(ranked, offered)
        for place in chooser.obstacles.keys() - timed.settled.chosen.keys():
            self._skip(place, chooser.obstacles[place])
        describer = Describer(self._binary, self._spots, self._searched, timed, offer)
        described = describer.kernels(self._results)
        outcome = self._outcome
        outcome.kernels += described.values()
        outcome.profile = describer.profile(described, self._replays.card)
        outcome.patch = timed.patch
        outcome.dropped = list(dict.fromkeys([*outcome.dropped, *chooser.dropped]))
        outcome.notes += [*timed.settled.notes(), *chooser.check.notes, *self._inspector.faults]
        outcome.notes += describer.notes()

    def _search(self, place: Span, surveys: Sequence[Survey], allowance: Allowance) -> None:
        launch, name = self._spots.main_launch(place), self._results[place].name
        instance, progress = self._binary.instance(launch.symbol), self._workers.progress
        survey = next(each for each in surveys if each.program.unit == instance.unit)
        kernel = next(each for each in survey.kernels if each.function.span == place)
        progress(f"Reading {name}", 0, 1)
        candidates, advice = inspect_kernels(self._inspector, survey, [kernel], True, timed=True)
        obstacle = self._inspector.obstacle(kernel.function)
        self._update(place, advice=tuple(advice[kernel]), skipped=obstacle)
        if not candidates[kernel]:
            return
        launched = replace(kernel, before=(at_launch(self._binary.original(instance), launch),))
        results = TimedResults(launched, self._spots.seconds[place])
        trials = Trials(
            survey.program, partial(self._binary.compile, instance.unit), allowance.jobs
        )
        with self._replays.at(launch) as stopwatch:
            search = TimedSearch(results, candidates[kernel], trials, stopwatch, allowance)
            search.run(lambda tried: progress(f"Tuning {name}: {tried} variants so far", 0, 1))
        self._searched[place] = results
        self._outcome.dropped += [Dropped(changes_of(v), why) for v, why in search.culprits.items()]
        if search.cut_short:
            self._outcome.notes.append(f"The search of {name} was ended {search.cut_short}.")

    def _finalists(self, results: TimedResults, unsafe: bool) -> list[TimedEntry]:
        holding, finalists = self._inspector.holding_in_every_unit, results.finalists(unsafe)
        sound = (entry for entry in finalists if entry.variant.issubset(holding(entry.variant)))
        return list(islice(sound, _FINALISTS))

    def _skip(self, place: Span, why: str) -> None:
        self._update(place, skipped=f"it cannot be replayed, because {why}; {WAY_ON}")

    def _update(self, place: Span, **fields: Any) -> None:
        self._results[place] = replace(self._results[place], **fields)
