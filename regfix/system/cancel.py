"""Lets long work in any thread notice that the job it belongs to has been called off."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event

# Set when the process is about to end.
EVERYTHING = Event()

_signals: ContextVar[tuple[Event, ...]] = ContextVar("signals", default=(EVERYTHING,))


class CancelledError(BaseException):
    """The job was called off. It is no Exception, so that no handler of faults carries on."""


@contextmanager
def cancelled_by(signal: Event) -> Iterator[None]:
    """Within it, this thread's checkpoints raise once `signal` is set."""
    token = _signals.set((*_signals.get(), signal))
    try:
        yield
    finally:
        _signals.reset(token)


def is_cancelled() -> bool:
    return any(signal.is_set() for signal in _signals.get())


def checkpoint() -> None:
    if is_cancelled():
        raise CancelledError("cancelled")
