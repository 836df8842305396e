"""Splits a run's files over machines so that the parts add up to the whole."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from regfix.errors import RegfixError
from regfix.gpu.targets import Dialect
from regfix.project.project import Project
from regfix.project.scan import Sign
from regfix.project.unit import Unit

_FUNCTION_BODY = re.compile(rb"\)[^;{}()]*\{")


@dataclass(frozen=True)
class Shard:
    # From 1.
    index: int
    count: int

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise RegfixError(f"a shard is written I/N with I from 1 to N, not `{text}`")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.index}/{self.count}"


def share(project: Project, files: Sequence[Path], shard: Shard, *, editing: bool) -> list[Path]:
    """This shard's files. The split depends only on the files' text, so every machine agrees."""
    loads = [0] * min(shard.count, len(files))
    mine: list[Path] = []
    for group in sorted(_groups(project, files, editing), key=lambda group: (-len(group), group)):
        lightest = loads.index(min(loads))
        loads[lightest] += len(group)
        if lightest == shard.index - 1:
            mine += group
    return sorted(mine)


def require_all(shards: Sequence[Shard | None], kind: str) -> None:
    """Passes one whole result, or each shard of one split exactly once."""
    parts = [shard for shard in shards if shard]
    if not parts and len(shards) == 1:
        return
    if len(parts) < len(shards) or len({shard.count for shard in parts}) > 1:
        raise RegfixError(f"these {kind}s are not the shards of one run")
    if len(set(parts)) < len(parts):
        raise RegfixError(f"one shard's {kind} is given twice")
    if (count := parts[0].count) > len(parts):
        missing = next(i for i in range(1, count + 1) if Shard(i, count) not in parts)
        raise RegfixError(f"the {kind} of shard {missing}/{count} is missing")


def _groups(project: Project, files: Sequence[Path], editing: bool) -> list[list[Path]]:
    leaders: dict[Path, Path] = {}

    def leader(path: Path) -> Path:
        while (above := leaders.get(path, path)) != path:
            leaders[path] = leaders.get(above, above)
            path = above
        return path

    named = set(files)
    ties = {file: _ties(project, file, named, editing) for file in files}
    for file, tied in ties.items():
        for path in tied:
            leaders[leader(path)] = leader(file)
    groups: dict[Path, list[Path]] = {}
    for file in filter(ties.get, files):
        groups.setdefault(leader(file), []).append(file)
    return list(groups.values())


def _ties(project: Project, file: Path, named: set[Path], editing: bool) -> set[Path]:
    """What must be in the same shard as `file`. Empty if no shard needs it."""
    try:
        units = project.units(file)
    except RegfixError:  # the shard that gets the file reports it
        return {file}
    shared = {h for unit in units for h in unit.headers if _binds(project, unit, h, editing)}
    if file not in shared and all(unit.path != file and unit.path in named for unit in units):
        return set()
    return shared | {unit.path for unit in units}


def _binds(project: Project, unit: Unit, header: Path, editing: bool) -> bool:
    """A header's kernels are reported once, and an edit to it must suit all who include it."""
    if Sign.KERNEL in project.signs(header):
        return True
    if not editing or project.excluded(header):
        return False
    try:
        on_device = unit.dialect is Dialect.SYCL or project.unit(header) is not None
        return on_device and _FUNCTION_BODY.search(project.read(header)) is not None
    except RegfixError:
        return False
