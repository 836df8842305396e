"""Splits a run's files over machines so that the parts add up to the whole."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from regfix.errors import RegfixError
from regfix.project.project import Project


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


def share(project: Project, files: Sequence[Path], shard: Shard) -> list[Path]:
    """This shard's files. The split depends only on the files' text, so every machine agrees."""
    loads = [0] * min(shard.count, len(files))
    mine: list[Path] = []
    for group in sorted(_groups(project, files), key=lambda group: (-len(group), group)):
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


def _groups(project: Project, files: Sequence[Path]) -> list[list[Path]]:
    """Files stay together when they share device code, since one patch must suit them all."""
    leaders: dict[Path, Path] = {}

    def leader(path: Path) -> Path:
        while (above := leaders.get(path, path)) != path:
            leaders[path] = leaders.get(above, above)
            path = above
        return path

    kept = []
    for file in files:
        try:
            units = project.units(file)
        except RegfixError:  # the shard that gets the file reports it
            kept.append(file)
            continue
        if units and (project.has_device_code(file) or any(unit.path == file for unit in units)):
            kept.append(file)
            for unit in units:
                for path in (unit.path, *filter(project.has_device_code, unit.headers)):
                    leaders[leader(path)] = leader(file)
    groups: dict[Path, list[Path]] = {}
    for file in kept:
        groups.setdefault(leader(file), []).append(file)
    return list(groups.values())
