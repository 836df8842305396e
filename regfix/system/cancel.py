"""Lets long work in any thread notice that the job it belongs to has been called off."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

from regfix.errors import RegfixError

_signals: ContextVar[tuple[Event, ...]] = ContextVar("signals", default=())


class CancelledError(RegfixError):
    """The run was cancelled."""


@contextmanager
def cancelled_by(signal: Event) -> Iterator[None]:
    """Within it, this thread's checkpoints raise once `signal` is set."""
    token = _signals.set((*_signals.get(), signal))
    try:
        yield
    finally:
        _signals.reset(token)


def checkpoint() -> None:
    if any(signal.is_set() for signal in _signals.get()):
        raise CancelledError("cancelled")
