"""Work that several threads may ask for, and that only the first does."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")


class Once(Generic[T]):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._results: dict[Hashable, Future[T]] = {}

    def get(self, key: Hashable, produce: Callable[[], T]) -> T:
        """The result of the first call with this key, or its exception."""
        mine: Future[T] = Future()
        with self._lock:
            result = self._results.setdefault(key, mine)
        if result is mine:
            try:
                mine.set_result(produce())
            except BaseException as error:
                mine.set_exception(error)
        return result.result()

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._results.pop(key, None)
