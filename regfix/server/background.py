"""Runs the engine off the thread that talks to the editor."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from regfix.system.cancel import cancelled_by

Result = TypeVar("Result")


class Lane:
    """One job at a time. Each kind of work has its own, so that a slow kind delays no other."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1)

    async def run(self, job: Callable[[], Result]) -> Result:
        """Cancelling the caller ends the job's compilers, and the job at its next checkpoint."""
        abandoned = threading.Event()
        try:
            return await asyncio.wrap_future(self._thread.submit(cancelled_by(abandoned)(job)))
        finally:
            abandoned.set()

    def close(self) -> None:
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

    def cancel_all(self, prefix: str) -> None:
        for key in [key for key in self._running if key.startswith(prefix)]:
            self.cancel(key)

    async def wait(self, key: str) -> None:
        """Until no task has this key. Cancelling the caller leaves the task running."""
        while task := self._running.get(key):
            await asyncio.wait([task])

    def _finished(self, key: str, task: asyncio.Task[None]) -> None:
        if self._running.get(key) is task:
            del self._running[key]
        if not task.cancelled() and isinstance(error := task.exception(), Exception):
            self._on_error(error)
