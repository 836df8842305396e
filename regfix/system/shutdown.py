"""Ends the process within two seconds, whatever its threads are doing."""

import os
import signal
import sys
import threading

from regfix.system.cancel import EVERYTHING

_GRACE_SECONDS = 1.3

# Held during work that must not be cut off halfway, such as replacing the user's files.
FINISH_FIRST = threading.Lock()


def shut_down(status: int) -> None:
    """Cancels every job and returns. A process that has not ended soon after is made to."""
    EVERYTHING.set()
    # Else each system call of those who tidy up waits its turn behind every busy thread.
    sys.setswitchinterval(1e-4)
    timer = threading.Timer(_GRACE_SECONDS, _exit, [status])
    timer.daemon = True
    timer.start()


def shut_down_on_signal() -> None:
    """Backs up the handlers, which Python runs only once the main thread wakes: a signal that
    comes as that thread goes to sleep, or to another thread, would wait for good."""
    heard, told = os.pipe()
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told)
    threading.Thread(target=lambda: shut_down(128 + os.read(heard, 1)[0]), daemon=True).start()


def _exit(status: int) -> None:
    FINISH_FIRST.acquire()
    try:
        import psutil

        from regfix.system.process import end_family

        for child in psutil.Process().children():
            end_family(child.pid)
    finally:
        os._exit(status)
