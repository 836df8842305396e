"""Runs programs, so that neither they nor their children outlive a time limit or a cancel."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path

from regfix.errors import CompileError, MissingCompilerError, RegfixError
from regfix.system.cancel import checkpoint, is_cancelled

# Only the end of a longer log is read.
_MAX_LOG_BYTES = 16 << 20
_TOOL_SECONDS = 120.0
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Finished:
    status: int
    data: bytes
    seconds: float
    timed_out: bool

    @property
    def output(self) -> str:
        return self.data.decode(errors="replace").replace("\r\n", "\n")


def run(
    command: str | Sequence[str],
    directory: Path | None,
    timeout: float,
    environment: Mapping[str, str] | None = None,
    *,
    given: bytes = b"",
    with_errors: bool = True,
) -> Finished:
    """A string is for the shell. `given` is the standard input. Raises OSError."""
    checkpoint()
    is_shell = isinstance(command, str)
    # Files, since a child left in the background would hold a pipe open.
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as log:
        os.pwrite(source.fileno(), given, 0)
        process = subprocess.Popen(
            command,
            shell=is_shell,
            cwd=directory,
            env={**os.environ, **(environment or {})},
            stdin=source if given else subprocess.DEVNULL,
            stdout=log,
            stderr=log if with_errors else subprocess.DEVNULL,
            start_new_session=True,
        )
        seconds = _wait(process, timeout, end_leftovers=is_shell)
        checkpoint()
        log.seek(max(0, log.seek(0, os.SEEK_END) - _MAX_LOG_BYTES) if is_shell else 0)
        return Finished(process.returncode, log.read(), seconds, seconds >= timeout)


def tool_output(
    command: Sequence[str],
    directory: Path | None = None,
    given: bytes = b"",
    environment: Mapping[str, str] | None = None,
) -> bytes:
    """The standard output of a small tool such as git; empty where it fails."""
    done = run(command, directory, _TOOL_SECONDS, environment, given=given, with_errors=False)
    if done.timed_out:
        raise RegfixError(f"{command[0]} timed out after {_TOOL_SECONDS:g} s and was ended")
    return b"" if done.status else done.data


@dataclass(frozen=True)
class Runner:
    """Runs one job's compilers."""

    timeout: float
    launcher: Sequence[str] = ()

    def run(
        self,
        command: Sequence[str],
        directory: Path,
        environment: Mapping[str, str],
        *,
        launched: bool = False,
    ) -> Finished:
        words = [*self.launcher, *command] if launched else command
        try:
            # Reports and errors are matched in English.
            done = run(words, directory, self.timeout, {"LANGUAGE": "C", **environment})
        except OSError as error:
            raise MissingCompilerError(f"cannot run {words[0]}: {error.strerror}") from None
        if done.timed_out:
            raise CompileError(
                f"{Path(command[0]).name} timed out after {self.timeout:g} s and was ended; "
                "--timeout sets the limit"
            )
        return done


def _wait(process: subprocess.Popen[bytes], timeout: float, *, end_leftovers: bool) -> float:
    """The seconds that it ran. Popen.wait with a time limit polls, which would blur them."""
    start, over, seconds = time.perf_counter(), threading.Event(), None

    def watch() -> None:
        while not over.wait(_POLL_SECONDS):
            if is_cancelled() or time.perf_counter() - start >= timeout:
                end_family(process.pid)

    watcher = threading.Thread(target=copy_context().run, args=[watch], daemon=True)
    try:
        watcher.start()
        process.wait()
        seconds = time.perf_counter() - start
    finally:
        over.set()
        if seconds is None or end_leftovers:
            end_family(process.pid)
        if watcher.is_alive():
            watcher.join()
        process.wait()
    return seconds


def end_family(leader: int) -> None:
    """Kills a process, its session and their descendants: `timeout` leaves the process group."""
    import psutil

    family = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if leader in (pid, os.getsid(pid)):
                member = psutil.Process(pid)
                family |= {member, *member.children(recursive=True)}
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()
