"""A compiler: how it is run, and what it turned out to be."""

import shutil
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class Origin(StrEnum):
    GIVEN = "given"
    SYSTEM = "system"
    # NVIDIA's wheels, or what the install script fetched.
    PACKAGED = "packaged"


class Family(StrEnum):
    """How a compiler's flags are spelt."""

    CLANG = "clang"
    NVCC = "nvcc"


@dataclass(frozen=True)
class Candidate:
    command: tuple[str, ...]
    origin: Origin
    # Go before the user's flags, which override them.
    flags: tuple[str, ...] = ()
    # Folders with the programs that it calls by name.
    path: tuple[str, ...] = ()


@dataclass(frozen=True)
class Compiler:
    candidate: Candidate
    family: Family
    # Such as "clang 19.1.7".
    version: str
    # The programs and libraries that it really uses, behind any wrapper script.
    parts: tuple[str, ...] = ()
    # Changes whenever one of them does.
    identity: str = ""

    def tool(self, name: str) -> str | None:
        """A program that belongs to this compiler's toolkit."""
        folders = dict.fromkeys(str(Path(part).parent) for part in self.parts)
        return shutil.which(name, path=":".join(folders))
