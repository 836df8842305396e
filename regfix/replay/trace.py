"""Every launch of a run, as the library wrote it down."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from regfix.project.observed import Positions


class Process(NamedTuple):
    """It is the same in every run of the program."""

    rank: int
    # Among the processes of its rank that use the GPU, in the order that they start.
    number: int


class Launch(NamedTuple):
    process: Process
    symbol: str
    # Among the launches of this symbol in this process. None for one that a graph made.
    ordinal: int | None
    # Rises with each launch of its process.
    sequence: int
    seconds: float
    blocks: int
    threads: int
    dynamic_bytes: int

    @property
    def order(self) -> tuple[Process, int]:
        return self.process, self.sequence


@dataclass
class Traced:
    """One compiled kernel."""

    launches: list[Launch] = field(default_factory=list)
    parameters: int | None = None
    # Arguments that were in one allocation, and that were equal.
    sharing: set[Positions] = field(default_factory=set)
    equal: set[Positions] = field(default_factory=set)


@dataclass(frozen=True)
class Trace:
    # By symbol, over all ranks.
    kernels: Mapping[str, Traced]
    # The machine code that the program loaded.
    images: tuple[Path, ...]
    # The run was ended before it was over.
    cut_short: str | None = None


def read_trace(files: Mapping[Process, Path], cut_short: str | None) -> Trace:
    kernels: dict[str, Traced] = defaultdict(Traced)
    for process, path in sorted(files.items()):
        # A program that was killed may have left half a line.
        lines = path.read_text(errors="replace").split("\n")[:-1]
        _read_process(process, map(str.split, lines), kernels)
    images = (
        image for path in files.values() for image in path.parent.glob(f"{path.name}.*.image")
    )
    ran = {symbol: each for symbol, each in kernels.items() if each.launches}
    return Trace(ran, tuple(sorted(images)), cut_short)


def _read_process(process: Process, lines: Iterable[list[str]], kernels: dict[str, Traced]) -> None:
    symbols, records = [], []
    for kind, first, *rest in lines:
        if kind == "launch":
            records.append((*map(int, rest), int(first)))
        elif kind == "kernel":
            symbols.append(first)
        elif kind == "parameters":
            kernels[first].parameters = int(rest[0])
        elif kind == "overlap":
            pairs = kernels[first].equal if rest[2] == "1" else kernels[first].sharing
            pairs.add(frozenset(map(int, rest[:2])))
    counts = [0] * len(symbols)
    for sequence, nanoseconds, blocks, threads, dynamic, by_graph, number in sorted(records):
        symbol, ordinal = symbols[number], None if by_graph else counts[number]
        counts[number] += not by_graph
        seconds = max(nanoseconds, 1) / 1e9
        launch = Launch(process, symbol, ordinal, sequence, seconds, blocks, threads, dynamic)
        kernels[symbol].launches.append(launch)
