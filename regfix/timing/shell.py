"""Runs the user's shell commands, so that nothing they start outlives them."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from regfix.timing.commands import CommandError

# Only the end of a longer output is read.
_MAX_OUTPUT_BYTES = 16 << 20


@dataclass(frozen=True)
class Run:
    seconds: float
    # Standard output and standard error, as they came.
    output: str


class Shell:
    """Thread-safe."""

    def __init__(self, timeout: float) -> None:
        self._timeout = min(timeout, threading.TIMEOUT_MAX)
        self._lock = threading.Lock()
        self._running: set[int] = set()
        self._closed = False

    def run(self, option: str, command: str, folder: Path) -> Run:
        """Raises CommandError, naming `option`, unless the command ends in time with status 0."""
        # A file, since a child left in the background would hold a pipe open.
        with tempfile.TemporaryFile() as log:
            status, seconds = self._wait(self._start(option, command, folder, log.fileno()))
            log.seek(max(0, log.seek(0, os.SEEK_END) - _MAX_OUTPUT_BYTES))
            output = log.read().decode(errors="replace").replace("\r\n", "\n")
        if seconds >= self._timeout:
            limit = f"{self._timeout:g} s (--command-timeout)"
            raise CommandError(f"{option} timed out after {limit} and was ended", output)
        if status < 0:
            raise CommandError(f"{option} was killed by signal {-status}", output)
        if status:
            raise CommandError(f"{option} failed with exit status {status}", output)
        return Run(seconds, output)

    def close(self) -> None:
        """Ends whatever is running, and refuses to start more."""
        with self._lock:
            self._closed = True
            for leader in self._running:
                _end_family(leader)

    def _start(self, option: str, command: str, folder: Path, log: int) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._closed:
                raise CommandError(f"{option} was cancelled")
            try:
                process = subprocess.Popen(
                    command,
                    shell=True,
                    cwd=folder,
                    env={**os.environ, "PWD": str(folder), "OLDPWD": str(folder)},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                raise CommandError(f"{option} could not be started: {error.strerror}") from None
            self._running.add(process.pid)
            return process

    def _wait(self, process: subprocess.Popen[bytes]) -> tuple[int, float]:
        start = time.perf_counter()
        # Popen.wait with a time limit polls, which would blur the time.
        alarm = threading.Timer(self._timeout, _end_family, [process.pid])
        try:
            alarm.start()
            # Left unreaped, so that its number cannot pass to another process yet.
            os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
            seconds = time.perf_counter() - start
        finally:
            alarm.cancel()
            with self._lock:
                _end_family(process.pid)
                self._running.discard(process.pid)
            status = process.wait()
        return status, seconds


def _end_family(leader: int) -> None:
    """Kills a session and its descendants: `timeout` and profilers leave the process group."""
    family = set()
    for pid in psutil.pids():
        with contextlib.suppress(OSError, psutil.Error):
            if os.getsid(pid) == leader:
                member = psutil.Process(pid)
                family |= {member, *member.children(recursive=True)}
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
    for member in family:
        with contextlib.suppress(psutil.Error):
            member.kill()
