"""Runs a command under ptrace, and stops each of its programs as it starts.

Unlike a preloaded library, this also sees static programs and builds that clear their
environment, and a command's files can be read while they are still there.
"""

import ctypes
import os
import signal
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Protocol

from regfix.errors import RegfixError
from regfix.project.files import describe

# From <linux/ptrace.h>, <linux/wait.h> and <linux/auxvec.h>; alike on every processor.
_CONT, _SEIZE, _LISTEN = 7, 0x4206, 0x4208
_FORK, _VFORK, _CLONE, _EXEC, _STOP = 1, 2, 3, 4, 128
_OPTIONS = sum(1 << event for event in (_FORK, _VFORK, _CLONE, _EXEC))
_THREADS_TOO = 0x40000000
_AT_EXECFN = 31
_PATH_MAX = 4096

_FROM_KEYBOARD = {signal.SIGINT, signal.SIGQUIT}
_PASSED_ON = {*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
_HELD = {*_PASSED_ON, signal.SIGCHLD}

_libc = ctypes.CDLL(None, use_errno=True)


@dataclass(frozen=True)
class Started:
    pid: int
    # The first is the file that was run, which for a script is not the interpreter.
    words: list[str]
    directory: Path


class Observer(Protocol):
    def started(self, program: Started) -> None:
        """The program waits meanwhile."""

    def ended(self, pid: int) -> None: ...


@contextmanager
def traced(command: Sequence[str], observer: Observer) -> Iterator[int]:
    """Yields the exit code as a shell gives it. No signal can cut the block short."""
    if sys.platform != "linux":
        raise RegfixError("`regfix capture` needs Linux; give -p the database of another tool")
    else:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _HELD)

        def unblock() -> None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

        try:
            leader, status = _start(command, unblock), None
            while status is None:
                came = signal.sigwaitinfo(_HELD)
                if came.si_signo == signal.SIGCHLD:
                    status = _attend(leader, observer)
                # What the terminal sends has reached the command too.
                elif not (came.si_signo in _FROM_KEYBOARD and came.si_code > 0):
                    os.kill(leader, came.si_signo)
            yield 128 - status if status < 0 else status
        finally:
            while signal.sigtimedwait(_HELD, 0):
                pass
            unblock()


def _start(command: Sequence[str], unblock: Callable[[], None]) -> int:
    """`subprocess` returns only once the program runs, and by then it must be traced."""
    gate, opener = os.pipe()
    if not (pid := os.fork()):
        os.close(opener)
        _become(command, gate, unblock)
    try:
        if _ptrace(_SEIZE, pid, _OPTIONS):
            raise RegfixError(
                f"cannot trace the command: {os.strerror(ctypes.get_errno()).lower()}; ptrace is "
                "forbidden here, or regfix is itself traced. Give -p the database of another "
                "tool, such as Bear"
            )
        os.write(opener, b"go")
    finally:
        os.close(gate)
        os.close(opener)
    return pid


def _become(command: Sequence[str], gate: int, unblock: Callable[[], None]) -> NoReturn:
    status = 126
    try:
        if os.read(gate, 1):
            handled = (number for number in _PASSED_ON if callable(signal.getsignal(number)))
            # Python ignores these two, and a program would inherit that.
            for number in (*handled, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            unblock()
            os.execvp(command[0], list(command))
    except OSError as error:
        status += isinstance(error, FileNotFoundError)
        os.write(2, os.fsencode(f"error: cannot run {command[0]}: {describe(error)}\n"))
    finally:
        os._exit(status)


def _attend(leader: int, observer: Observer) -> int | None:
    """Lets each stopped process go on. The leader's status, once it has ended."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG | _THREADS_TOO)
        if not pid:
            return None
        if not os.WIFSTOPPED(status):
            if pid == leader:
                return os.waitstatus_to_exitcode(status)
            observer.ended(pid)
            continue
        event, number = status >> 16, os.WSTOPSIG(status)
        if event == _EXEC:
            # It may have been killed, or be a program that we may not look into.
            with suppress(OSError):
                observer.started(_started(pid))
        is_suspended = event == _STOP and number != signal.SIGTRAP
        _ptrace(_LISTEN if is_suspended else _CONT, pid, 0 if event else number)


def _started(pid: int) -> Started:
    process = Path("/proc", str(pid))
    words = [os.fsdecode(word) for word in (process / "cmdline").read_bytes().split(b"\0")[:-1]]
    file = _file_run(process) or "".join(words[:1])
    # Before a script's name the kernel puts its interpreter, and at most one option.
    is_script = file in words[1:3] and file not in words[:1]
    rest = words[words.index(file) + 1 if is_script else 1 :]
    return Started(pid, [file, *rest], (process / "cwd").readlink())


def _file_run(process: Path) -> str:
    """As found on PATH, but through no link: `clang++` and ccache go by that name."""
    pairs = (process / "auxv").read_bytes()
    whole = pairs[: len(pairs) - len(pairs) % struct.calcsize("LL")]
    if not (address := dict(struct.iter_unpack("LL", whole)).get(_AT_EXECFN)):
        return ""
    with (process / "mem").open("rb", buffering=0) as memory:
        return os.fsdecode(os.pread(memory.fileno(), _PATH_MAX, address).partition(b"\0")[0])


def _ptrace(request: int, pid: int, data: int) -> int:
    return int(_libc.ptrace(request, pid, None, ctypes.c_void_p(data)))
