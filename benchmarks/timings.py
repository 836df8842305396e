"""The stored timings: two tables of figures, which docs/measurements.md describes."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from regfix.gpu.architectures import parse_target
from regfix.gpu.resources import Measurement, Resources
from regfix.gpu.work import Work
from regfix.search.kernel import measured
from regfix.search.model import Workload

FOLDER = Path(__file__).parent / "timings"
_RESOURCES = (
    *("registers", "spill_bytes", "scratch_bytes", "library_bytes", "shared_bytes"),
    *("dynamic_shared_bytes", "code_bytes", "max_threads"),
)
_WORK = tuple(field.name for field in fields(Work))
_WORKLOAD = ("most_threads", "most_blocks", "needs_residency")


@dataclass(frozen=True)
class Edits:
    """What the search and the verdict read of a variant's fixes."""

    lines: int = 0
    count: int = 0
    # How many of them are so.
    unsafe: int = 0
    costly: int = 0
    saving_arithmetic: int = 0
    # `suggest` measured it. The others are tried only by `tune`.
    searched: bool = False

    @property
    def plainness(self) -> tuple[bool, bool, bool, bool, int]:
        """Sorts first the edits that `regfix apply` is likeliest to make."""
        is_mixed = self.saving_arithmetic < self.count
        return not self.searched, self.unsafe > 0, self.costly > 0, is_mixed, self.lines


@dataclass(frozen=True)
class Variant:
    measurement: Measurement
    edits: Edits
    speed_up: float


@dataclass(frozen=True)
class Kernel:
    original: Measurement
    workload: Workload
    # Of the time of all the program's kernels.
    share: float
    variants: list[Variant]


@dataclass(frozen=True)
class Program:
    name: str
    set_aside: bool
    card: str
    compiler: str
    target: str
    # The speed-ups of the real patches that `suggest` made, where they change a kernel that ran.
    default: float | None
    first_release: float | None
    kernels: list[Kernel]


def append(folder: Path, program: Program) -> None:
    own = {name: value for name, value in vars(program).items() if name != "kernels"}
    _append(folder / "programs.csv", [own])
    rows = (
        _row(program.name, number, kernel, variant)
        for number, kernel in enumerate(program.kernels)
        for variant in (Variant(kernel.original, Edits(), 1.0), *kernel.variants)
    )
    _append(folder / "variants.csv", rows)


def read(folder: Path) -> list[Program]:
    by_program = defaultdict(lambda: defaultdict(list))
    for row in _rows(folder / "variants.csv"):
        by_program[row["name"]][row["kernel"]].append(row)
    return [
        Program(
            **row,
            kernels=[_kernel(rows, row["target"]) for rows in by_program[row["name"]].values()],
        )
        for row in _rows(folder / "programs.csv")
    ]


def _row(name: str, number: int, kernel: Kernel, variant: Variant) -> dict[str, object]:
    resources = variant.measurement.resources
    return {
        **{"name": name, "kernel": number, "share": kernel.share, "speed_up": variant.speed_up},
        **asdict(variant.edits),
        **{figure: getattr(resources, figure) for figure in _RESOURCES},
        **asdict(resources.work),
        "block_size": variant.measurement.block_size,
        **{figure: getattr(kernel.workload, figure) for figure in _WORKLOAD},
    }


def _kernel(rows: list[dict], target: str) -> Kernel:
    """Its first row is the original."""

    def variant(row: dict) -> Variant:
        work = Work(**_only(row, _WORK))
        resources = Resources(parse_target(target), "", "", **_only(row, _RESOURCES), work=work)
        edits = Edits(**_only(row, [field.name for field in fields(Edits)]))
        return Variant(measured(resources, row["block_size"]), edits, row["speed_up"])

    original, *variants = map(variant, rows)
    workload = Workload(**_only(rows[0], _WORKLOAD))
    return Kernel(original.measurement, workload, rows[0]["share"], variants)


def _only(row: dict, names: Iterable[str]) -> dict:
    return {name: row[name] for name in names}


def _append(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    with path.open("a", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        for row in rows:
            if not file.tell():
                writer.writerow(row)
            writer.writerow(map(_cell, row.values()))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.0f}" if value.is_integer() or value > 1e4 else f"{value:.5g}"
    return int(value) if isinstance(value, bool) else value


def _rows(path: Path) -> list[dict]:
    with path.open(newline="") as file:
        return [{name: _value(name, row[name]) for name in row} for row in csv.DictReader(file)]


def _value(name: str, cell: str) -> object:
    if name in ("name", "card", "compiler", "target"):
        return cell
    return int(cell) if cell.isdigit() else float(cell) if cell else None
