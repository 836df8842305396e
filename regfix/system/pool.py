"""Threads that are called off together with the job that started them."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from threading import Event
from typing import Any, ParamSpec, TypeVar

from regfix.system.cancel import cancelled_by

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# For cancelled work to tidy up. A thread that reaches no checkpoint is then left behind.
_PATIENCE_SECONDS = 0.7


def cores() -> int:
    """A batch job may use only some of its node's."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Pool(ThreadPoolExecutor):
    """An interrupt or a cancel that leaves its `with` block cancels its work too."""

    def __init__(self, threads: int | None = None) -> None:
        super().__init__(threads)
        self._cancelled = Event()
        self._futures: list[Future[Any]] = []

    def submit(
        self, work: Callable[Arguments, Result], /, *args: Arguments.args, **kw: Arguments.kwargs
    ) -> Future[Result]:
        with cancelled_by(self._cancelled):
            context = copy_context()
        future = super().submit(lambda: context.run(work, *args, **kw))
        self._futures.append(future)
        return future

    def cancel(self) -> None:
        self._cancelled.set()
        self.shutdown(wait=False, cancel_futures=True)

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        # After a mere error the rest finishes, since other threads may be waiting for its results.
        if error and not isinstance(error, Exception):
            self.cancel()
        if self._cancelled.is_set():
            wait([future for future in self._futures if future.running()], _PATIENCE_SECONDS)
        else:
            self.shutdown()
