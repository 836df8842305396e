"""Runs a job's units side by side, reports progress, and stops the compilers on a cancel."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from typing import TypeVar

from regfix.engine.results import Progress
from regfix.system.cancel import checkpoint
from regfix.system.pool import Pool

Item = TypeVar("Item")
Result = TypeVar("Result")

_TICK_SECONDS = 0.2


class Workers:
    def __init__(self, jobs: int | None, progress: Progress | None = None) -> None:
        # One more than the compilers, so that a unit is analysed while they are busy.
        self._threads = (jobs or os.cpu_count() or 1) + 1
        self.progress = progress or (lambda *_: None)

    def map(
        self,
        doing: str,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        detail: Callable[[], str] = str,
    ) -> list[Result]:
        """Items are begun in order. In the progress, `detail` follows `doing`."""
        with Pool(self._threads) as pool:
            futures = [pool.submit(work, item) for item in items]
            try:
                pending = set(futures)
                while pending:
                    checkpoint()
                    state = f"{doing} {detail()}".rstrip()
                    self.progress(state, len(futures) - len(pending), len(futures))
                    pending = wait(pending, timeout=_TICK_SECONDS).not_done
            except BaseException:
                pool.cancel()
                raise
        return [future.result() for future in futures]
