"""Each kernel's resources, stored with nothing that moves when lines do."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from regfix.engine.results import Outcome
from regfix.errors import RegfixError
from regfix.gpu.resources import Limiter, Measurement
from regfix.plan.stored import encode, opened, typed
from regfix.plan.write import write_file
from regfix.project.shards import Shard, require_all

KIND = "baseline"
# What the figures take in. At 1 they lack libraries' kernels, dynamic shared memory and LDS's step.
COUNTING = 2


@dataclass(frozen=True)
class Entry:
    """One compiled kernel on one target. The fields are the stored format."""

    # Relative to the project's root.
    file: str
    name: str
    target: str
    registers: int | None
    agprs: int
    sgprs: int
    spill_bytes: int
    # Without the math library's own frame.
    scratch_bytes: int
    shared_bytes: int
    waves: float

    @property
    def key(self) -> tuple[str, str, str]:
        return self.file, self.name, self.target


@dataclass(frozen=True)
class Baseline:
    compilers: Mapping[str, str]
    entries: tuple[Entry, ...]
    shard: Shard | None = None
    counting: int = COUNTING


def make_baseline(outcome: Outcome, root: Path, shard: Shard | None = None) -> Baseline:
    entries = (
        _entry(os.path.relpath(kernel.path, root), measurement)
        for kernel in outcome.kernels
        for measurement in kernel.before
    )
    return Baseline(outcome.compilers, _worst_of_each(entries), shard)


def write_baseline(path: Path, baseline: Baseline) -> None:
    body = {
        "shard": baseline.shard and str(baseline.shard),
        "counting": baseline.counting,
        "compilers": dict(sorted(baseline.compilers.items())),
        "kernels": [asdict(entry) for entry in baseline.entries],
    }
    write_file(path, encode(KIND, body))


def read_baseline(path: Path) -> Baseline:
    if not path.exists():
        raise RegfixError(f"{path}: no such file; `regfix report --write-baseline` makes one")
    with opened(path, KIND) as body:
        return Baseline(
            {target: typed(name, str) for target, name in body["compilers"].items()},
            tuple(_read_entry(record) for record in body["kernels"]),
            Shard.parse(body["shard"]) if body["shard"] else None,
            typed(body.get("counting", 1), int),
        )


def merge_baselines(baselines: Sequence[Baseline]) -> Baseline:
    require_all([baseline.shard for baseline in baselines], KIND)
    compilers: dict[str, str] = {}
    for baseline in baselines:
        for target, name in baseline.compilers.items():
            if compilers.setdefault(target, name) != name:
                raise RegfixError(f"the shards used {compilers[target]} and {name} for {target}")
    entries = _worst_of_each(entry for part in baselines for entry in part.entries)
    return Baseline(compilers, entries, counting=min(part.counting for part in baselines))


def newly_counted(outcome: Outcome, root: Path) -> set[tuple[str, str, str]]:
    """The keys of the entries that may have read otherwise, or been left out, at counting 1."""
    return {
        _entry(os.path.relpath(kernel.path, root), measurement).key
        for kernel in outcome.kernels
        for measurement in kernel.before
        if kernel.is_library or measurement.occupancy.limiter is Limiter.SHARED
    }


def _entry(file: str, measurement: Measurement) -> Entry:
    resources, waves = measurement.resources, measurement.occupancy.waves
    return Entry(
        file=file,
        name=resources.name,
        target=resources.target.name,
        registers=resources.registers,
        agprs=resources.agprs,
        sgprs=resources.sgprs,
        spill_bytes=resources.spill_bytes,
        scratch_bytes=resources.scratch_bytes - resources.library_bytes,
        shared_bytes=resources.shared_bytes,
        waves=int(waves) if waves == int(waves) else waves,
    )


def _read_entry(record: dict[str, object]) -> Entry:
    kinds = {"registers": (int, type(None)), "waves": (int, float)}
    return Entry(*(typed(record[f.name], *kinds.get(f.name, [f.type])) for f in fields(Entry)))


def _worst_of_each(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    """A header's kernel is compiled once for each file that includes it."""
    by_cost = sorted(entries, key=lambda e: (e.spill_bytes, e.scratch_bytes, -e.waves, repr(e)))
    worst = {entry.key: entry for entry in by_cost}
    return tuple(worst[key] for key in sorted(worst))
