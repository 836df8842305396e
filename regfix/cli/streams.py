"""Standard output holds the result alone; notes, errors and progress go to standard error."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING

from regfix.output.screen import one_line, printable
from regfix.project.files import read_bytes

if TYPE_CHECKING:
    from regfix.engine.results import Progress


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


@contextmanager
def progress() -> Iterator["Progress | None"]:
    """One line that vanishes when the work is done, and only on a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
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
