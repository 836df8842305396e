"""The changes to a set of files."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from regfix.source.edit import Replacement, chained, splice


@dataclass(frozen=True)
class FilePatch:
    path: Path
    before: bytes
    replacements: tuple[Replacement, ...]

    @cached_property
    def after(self) -> bytes:
        return splice(self.before, self.replacements)

    def then(self, later: Iterable[Replacement]) -> "FilePatch":
        """With more replacements, which are of the patched text."""
        return replace(self, replacements=tuple(chained(self.after, self.replacements, later)))


Patch = tuple[FilePatch, ...]
