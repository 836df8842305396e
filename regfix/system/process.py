"""Runs compilers, so that neither they nor their children outlive a time limit or a cancel."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from regfix.errors import CompileError, MissingCompilerError
from regfix.system.cancel import CancelledError


class TimeLimitError(CompileError):
    """A compiler was ended at `--timeout`."""


@dataclass(frozen=True)
class Finished:
    status: int
    # Standard output and standard error, as they came.
    output: str


class Runner:
    def __init__(self, timeout: float, launcher: Sequence[str] = ()) -> None:
        self._timeout = timeout
        self._launcher = launcher
        # Re-entrant, since a signal handler may cancel.
        self._lock = threading.RLock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._cancelled = False

    def run(
        self,
        command: Sequence[str],
        directory: Path,
        environment: Mapping[str, str],
        *,
        launched: bool = False,
    ) -> Finished:
        words = [*self._launcher, *command] if launched else command
        with self._start(words, directory, environment) as process:
            try:
                output, _ = process.communicate(timeout=self._timeout)
            except subprocess.TimeoutExpired:
                raise TimeLimitError(
                    f"{Path(command[0]).name} timed out after {self._timeout:g} s and was ended; "
                    "--timeout sets the limit"
                ) from None
            finally:
                _end(process)
                with self._lock:
                    self._running.discard(process)
        self.raise_if_cancelled()
        return Finished(process.returncode, output.decode(errors="replace"))

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            for process in self._running:
                _end(process)

    def raise_if_cancelled(self) -> None:
        if self._cancelled:
            raise CancelledError("cancelled")

    def _start(
        self, words: Sequence[str], directory: Path, environment: Mapping[str, str]
    ) -> subprocess.Popen[bytes]:
        with self._lock:
            self.raise_if_cancelled()
            try:
                process = subprocess.Popen(
                    words,
                    cwd=directory,
                    # Reports and errors are matched in English.
                    env={**os.environ, "LANGUAGE": "C", **environment},
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except OSError as error:
                raise MissingCompilerError(f"cannot run {words[0]}: {error.strerror}") from None
            self._running.add(process)
            return process


def _end(process: subprocess.Popen[bytes]) -> None:
    # Once it has been waited for, its number may belong to another process.
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
