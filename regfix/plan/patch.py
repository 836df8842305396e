"""The changes to a set of files."""

from dataclasses import dataclass
from pathlib import Path

from regfix.source.edit import Replacement, splice


@dataclass(frozen=True)
class FilePatch:
    path: Path
    before: bytes
    replacements: tuple[Replacement, ...]

    @property
    def after(self) -> bytes:
        return splice(self.before, self.replacements)


Patch = tuple[FilePatch, ...]
