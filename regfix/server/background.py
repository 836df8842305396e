"""Runs the engine off the thread that talks to the editor."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from regfix.engine.results import Progress

Result = TypeVar("Result")


class _CancelledError(Exception):
    """Raised from a progress callback, which is how the engine is told to stop."""


class Lane:
    """One job at a time. Each kind of work has its own, so that a slow kind delays no other."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._closed = threading.Event()

    async def run(self, job: Callable[[], Result]) -> Result:
        """If the caller is cancelled while the job still waits, it never starts."""
        return await asyncio.wrap_future(self._thread.submit(job))

    async def run_stoppable(
        self, job: Callable[[Progress], Result], report: Progress | None = None
    ) -> Result:
        """Cancelling the caller ends the job and its compilers. `report` runs on this thread."""
        loop = asyncio.get_running_loop()
        abandoned = threading.Event()

        def relay(doing: str, done: int, total: int) -> None:
            if report and not abandoned.is_set():
                report(doing, done, total)

        def progress(doing: str, done: int, total: int) -> None:
            if abandoned.is_set() or self._closed.is_set():
                raise _CancelledError
            loop.call_soon_threadsafe(relay, doing, done, total)

        try:
            return await self.run(lambda: job(progress))
        finally:
            abandoned.set()

    def close(self) -> None:
        self._closed.set()
        self._thread.shutdown(cancel_futures=True)


class Tasks:
    """At most one running task for each key."""

    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        self._running: dict[str, asyncio.Task[None]] = {}
        self._on_error = on_error

    def __contains__(self, key: str) -> bool:
        return key in self._running

    def start(self, key: str, work: Coroutine[Any, Any, None]) -> None:
        self.cancel(key)
        task = self._running[key] = asyncio.create_task(work)
        task.add_done_callback(lambda _: self._finished(key, task))

    def cancel(self, key: str) -> None:
        if task := self._running.pop(key, None):
            task.cancel()

    async def wait(self, key: str) -> None:
        """Until no task has this key. Cancelling the caller leaves the task running."""
        while task := self._running.get(key):
            await asyncio.wait([task])

    def _finished(self, key: str, task: asyncio.Task[None]) -> None:
        if self._running.get(key) is task:
            del self._running[key]
        if not task.cancelled() and (error := task.exception()):
            self._on_error(error)
