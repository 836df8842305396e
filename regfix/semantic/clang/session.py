"""Asks libclang's child processes, within limits, and remembers the answers by content."""

import atexit
import json
import os
import select
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache as once
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from regfix.semantic.unknown import Unknown
from regfix.system import cache
from regfix.system.cancel import checkpoint

Question = tuple[str, int]
OUTLINE: Question = ("outline", 0)
_MOST_WORKERS = max(os.cpu_count() or 1, 2) + 1
# From a worker that does not hold the unit.
_LACKING = "{}"
_TICK_SECONDS = 0.05


class _CrashedError(Unknown):
    pass


class _Worker:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        # The parses that it may let go.
        self.unused: list[str] = []
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, message: Mapping[str, Any], seconds: float) -> str:
        unused, self.unused = self.unused, []
        try:
            return self._exchange(json.dumps({**message, "unused": unused}).encode(), seconds)
        except BaseException:
            self.end()
            raise

    def end(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(OSError), process:
                pass

    def _exchange(self, line: bytes, seconds: float) -> str:
        crashed = _CrashedError("clang crashed or ran out of memory")
        process = self._process = self._process or subprocess.Popen(
            # Without `-P`, a module in the working folder would be imported.
            [sys.executable, "-P", "-m", "regfix.semantic.clang.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("REGFIX_TRACEBACK") else subprocess.DEVNULL,
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(line + b"\n")
            process.stdin.flush()
        except OSError:
            raise crashed from None
        deadline, parts = time.monotonic() + seconds, [b""]
        while not parts[-1].endswith(b"\n"):
            checkpoint()
            if time.monotonic() > deadline:
                raise Unknown(f"clang took more than {seconds:g} s")
            if select.select([process.stdout], [], [], _TICK_SECONDS)[0]:
                parts.append(os.read(process.stdout.fileno(), 1 << 20))
                if not parts[-1]:
                    raise crashed
        return b"".join(parts).decode().rstrip()


_workers: list[_Worker] = []
_choosing = threading.Lock()
os.register_at_fork(after_in_child=_workers.clear)


@atexit.register
def _end_workers() -> None:
    for worker in _workers:
        worker.end()


@contextmanager
def _turn(preferred: _Worker | None) -> Iterator[_Worker]:
    """The worker that holds the unit, else an idle one, so that a slow parse delays no other."""
    started = time.monotonic()
    while True:
        checkpoint()
        with _choosing:
            is_patient = preferred and time.monotonic() - started < 1
            choices = [preferred] if preferred and is_patient else _workers
            worker = next((each for each in choices if each.lock.acquire(blocking=False)), None)
            if not worker and not is_patient and len(_workers) < _MOST_WORKERS:
                _workers.append(worker := _Worker())
                worker.lock.acquire()
        if worker:
            break
        time.sleep(_TICK_SECONDS / 10)
    try:
        yield worker
    finally:
        worker.lock.release()


class Session:
    """One parse. Its symbols are numbered in the order that they come up.

    So a worker that lacks the unit is asked every earlier question first.
    """

    # Whether any parse has failed in a way that another run might not.
    had_passing_fault = False

    def __init__(self, request: Mapping[str, Any], seconds: float, *, is_cached: bool) -> None:
        self._request = request
        self._seconds = seconds
        self._key = cache.key(code_stamps(), request) if is_cached else None
        self._name = os.urandom(8).hex()
        self._worker: _Worker | None = None
        self._failure: Unknown | None = None
        # The replies stay text, which takes a tenth of the memory.
        self._log: list[tuple[Question, str]] = []
        self._saved = 0
        entry = cache.load(self._key) if self._key else None
        if entry and _stamps(entry["stamps"]) == entry["stamps"]:
            self._log = [(tuple(question), reply) for question, reply in entry["log"]]
            self._saved = len(self._log)

    @property
    def answered(self) -> Iterator[tuple[Question, dict[str, Any]]]:
        return ((question, json.loads(reply)) for question, reply in self._log)

    def ask(self, question: Question) -> dict[str, Any]:
        if self._failure:
            raise self._failure
        try:
            with _turn(self._worker) as worker:
                try:
                    reply = self._reply(worker, question)
                except _CrashedError:
                    # Other units may have used up its memory, or it was killed. It starts afresh.
                    reply = self._reply(worker, question)
        except Unknown as failure:
            self._failure, Session.had_passing_fault = failure, True
            raise
        self._log.append((question, reply))
        return dict(json.loads(reply))

    def close(self) -> None:
        if self._worker:
            self._worker.unused.append(self._name)
        if self._key and len(self._log) > self._saved:
            self._saved, outline = len(self._log), json.loads(self._log[0][1])["answer"]
            # A header that is missing now may be there next time.
            if not any("file not found" in error[-1] for error in outline["errors"]):
                read = [path for path in outline["included"] if path not in self._request["files"]]
                cache.store(self._key, {"stamps": _stamps(read), "log": self._log})

    def _reply(self, worker: _Worker, question: Question) -> str:
        reply = self._send(worker, question) if worker is self._worker else _LACKING
        self._worker = worker
        if reply != _LACKING:
            return reply
        for position, (earlier, logged) in enumerate(self._log):
            again = self._send(worker, earlier, parse=position == 0)
            # As when only one of the two parses had the precompiled headers.
            if again != logged and _numbered(again) != _numbered(logged):
                self._forget()
                raise Unknown("clang read it differently a second time; run regfix again")
        return self._send(worker, question, parse=not self._log)

    def _forget(self) -> None:
        if self._key:
            cache.store(self._key, {})
        self._key = None

    def _send(self, worker: _Worker, question: Question, *, parse: bool = False) -> str:
        message = {"unit": self._name, "question": question}
        reply = worker.ask(message | ({"parse": self._request} if parse else {}), self._seconds)
        if reply.startswith('{"refused"'):
            raise Unknown(json.loads(reply)["refused"])
        return reply


def _numbered(reply: str) -> tuple[object, object]:
    parts = json.loads(reply)
    return parts.get("types"), parts.get("symbols")


@once
def code_stamps() -> list[object]:
    """What changes with libclang, or with the code that reads it."""
    bindings = find_spec("clang")
    ours = Path(__file__).parent
    files = [*ours.glob("*.py"), ours.parent / "kinds.py", *ours.glob("include/**/*.h")]
    return [cache.stamp(file) for file in (*sorted(files), bindings and bindings.origin) if file]


def _stamps(paths: Any) -> dict[str, list[int]]:
    return {path: list(cache.stamp(path) or ()) for path in paths}
