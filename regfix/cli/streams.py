"""Standard output holds the result alone; notes, errors and progress go to standard error."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING

from regfix.output.screen import one_line, printable
from regfix.project.files import read_bytes

if TYPE_CHECKING:
    from regfix.engine.results import Progress

# Between two lines of progress in a log, and before the first.
QUIET_SECONDS = 15.0


class Status(IntEnum):
    OK = 0
    # There is a patch, a finding, or a kernel over its budget.
    FOUND = 1
    ERROR = 2


def tell(kind: str, *messages: str) -> None:
    sys.stdout.flush()
    for message in dict.fromkeys(messages):
        print(f"{kind}: {printable(message.replace(chr(13), ''))}", file=sys.stderr)


def read_input(path: Path) -> bytes:
    return sys.stdin.buffer.read() if str(path) == "-" else read_bytes(path)


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        print(one_line(line))


def print_bytes(data: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(data)


def progress() -> AbstractContextManager["Progress"]:
    return _spinner() if sys.stderr.isatty() else _log_lines()


@contextmanager
def _log_lines() -> Iterator["Progress"]:
    """They come from a thread of their own, since one step of the work may take minutes."""
    started, over, state = time.monotonic(), threading.Event(), "Reading the project"

    def update(doing: str, done: int, total: int) -> None:
        nonlocal state
        state = one_line(doing) + f"; {done} of {total} done" * (total > 1)

    def speak() -> None:
        with suppress(OSError):
            while not over.wait(QUIET_SECONDS):
                minutes, seconds = divmod(round(time.monotonic() - started), 60)
                print(f"progress: {minutes}:{seconds:02} {state}", file=sys.stderr, flush=True)

    speaker = threading.Thread(target=speak, daemon=True)
    speaker.start()
    try:
        yield update
    finally:
        over.set()
        # A pipe that nobody reads must not hold up an interrupt.
        speaker.join(0.2)


@contextmanager
def _spinner() -> Iterator["Progress"]:
    """One line that vanishes when the work is done."""
    from rich import progress as bars
    from rich.console import Console
    from rich.table import Column

    with bars.Progress(
        bars.SpinnerColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:
        task = display.add_task("", total=None)

        def update(doing: str, done: int, total: int) -> None:
            tally = f"{done}/{total}  " if total > 1 else ""
            display.update(task, description=tally + one_line(doing))

        yield update
