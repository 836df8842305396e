"""Takes the units through their surveys and searches, the worst first, while there is time."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from regfix.engine.suggest.unit_search import Searched
from regfix.engine.survey import Survey, Surveyor
from regfix.engine.workers import Workers
from regfix.errors import RegfixError
from regfix.project.files import display
from regfix.project.unit import Unit
from regfix.search.kernel import Kernel
from regfix.system import cache
from regfix.system.time_limit import OutOfTimeError

# Its last argument is told the number of each round.
Search = Callable[[Survey, Sequence[Kernel], Callable[[int], None]], dict[Kernel, Searched]]


class Schedule:
    def __init__(self, surveyor: Surveyor, workers: Workers) -> None:
        self._surveyor = surveyor
        self._workers = workers
        self._limit = surveyor.toolbox.limit
        # What each unit that is being worked on has come to.
        self._busy: dict[Unit, str] = {}

    def survey(self, units: Sequence[Unit]) -> list[Unit]:
        """Returns those that there was time for."""
        reached = self._workers.map("Compiling", self._survey, units, self._status)
        return [unit for unit, is_reached in zip(units, reached, strict=True) if is_reached]

    def search(
        self, search: Search, wanted: Mapping[Survey, Sequence[Kernel]]
    ) -> dict[Kernel, Searched]:
        """In the order of `wanted`, less the units that there was no time to look at."""

        def work(survey: Survey) -> dict[Kernel, Searched]:
            return self._search(search, survey, wanted[survey])

        order = sorted(
            wanted, key=lambda s: max(map(severity, wanted[s]), default=()), reverse=True
        )
        done = self._workers.map("Searching", work, order, self._status)
        found = {kernel: each for searched in done for kernel, each in searched.items()}
        return {
            kernel: found[kernel] for own in wanted.values() for kernel in own if kernel in found
        }

    def _survey(self, unit: Unit) -> bool:
        self._show(unit)
        try:
            if self._limit.is_over:
                # Only the cache can answer now, which is quicker to ask than the parser.
                with suppress(RegfixError):
                    self._surveyor.measure(unit)
            self._surveyor.survey(unit)
        except OutOfTimeError:
            return False
        finally:
            del self._busy[unit]
        return True

    def _search(
        self, search: Search, survey: Survey, kernels: Sequence[Kernel]
    ) -> dict[Kernel, Searched]:
        """The rules take long, so past the limit they run only to replay an earlier search."""
        if not kernels:
            return {}
        unit = survey.program.unit
        mark = self._mark(unit)
        is_new = not (mark and cache.load(mark))
        if is_new and self._limit.is_over:
            return {}
        self._show(unit)
        try:
            searched = search(survey, kernels, partial(self._show, unit))
        finally:
            del self._busy[unit]
        if is_new:
            if mark:
                cache.store(mark, {"begun": True})
            self._limit.advance()
        return searched

    def _mark(self, unit: Unit) -> str | None:
        """The key under which a run with a limit leaves word that it has searched the unit."""
        if not (self._limit.is_set and self._surveyor.project.settings.cache):
            return None
        return cache.key("search begun", unit, self._surveyor.toolbox.fingerprint(unit))

    def _show(self, unit: Unit, round_number: int = 0) -> None:
        self._busy[unit] = display(unit.path) + f" (round {round_number})" * bool(round_number)

    def _status(self) -> str:
        busy = list(self._busy.values())
        return ", ".join(busy[:2]) + f" and {len(busy) - 2} more" * (len(busy) > 2)


def severity(kernel: Kernel) -> tuple[int, float, int]:
    return max(each.severity for each in kernel.before)
