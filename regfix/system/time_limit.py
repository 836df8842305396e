"""A limit after which no new work starts, but which lets every run get further than the last."""

import math
import time


class OutOfTimeError(Exception):
    """It is no fault of a file, so it is no RegfixError, and nothing may remember it."""


class TimeLimit:
    def __init__(self, seconds: float = math.inf) -> None:
        self._end = time.monotonic() + seconds
        self._has_advanced = False

    @property
    def is_set(self) -> bool:
        return self._end < math.inf

    @property
    def is_over(self) -> bool:
        return self._has_advanced and time.monotonic() >= self._end

    def admit(self) -> None:
        """Comes before work that the cache does not hold."""
        if self.is_over:
            raise OutOfTimeError

    def advance(self) -> None:
        """Comes after work that the next run need not do again."""
        self._has_advanced = True

    def lift(self) -> None:
        self._end = math.inf
