"""A translation unit: one file as one compiler run sees it."""

import re
from dataclasses import dataclass
from pathlib import Path

from regfix.gpu.targets import Dialect
from regfix.project.command import Command

_RELOCATION = re.compile(
    r"(?<!\S)(?:-f(no-)?(?:gpu|cuda)-rdc|(?:-rdc|--relocatable-device-code)[= ](?:true|(false)))"
)


@dataclass(frozen=True)
class Unit:
    # Every path here is absolute.
    path: Path
    dialect: Dialect
    # Where the compiler runs.
    directory: Path
    # In the compiler's own spelling, with absolute paths, and without inputs, outputs or targets.
    flags: tuple[str, ...] = ()
    # From `--compiler` or the build database; empty lets regfix find one.
    compiler: tuple[str, ...] = ()
    # From `--arch` or the build database; empty means the local GPU or the default.
    arch: tuple[str, ...] = ()
    # The project's own files that it includes in any `#if` branch, directly or not.
    headers: tuple[Path, ...] = ()
    # Quoted includes that were not found.
    missing_headers: tuple[str, ...] = ()
    # The targets of the build, as its own command spells them.
    target_flags: tuple[str, ...] = ()

    @property
    def is_relocatable(self) -> bool:
        switches = _RELOCATION.findall(" ".join(self.flags))
        return bool(switches) and not any(switches[-1])


@dataclass(frozen=True)
class HostUnit:
    """A file that the build gives to a host compiler."""

    path: Path
    command: Command
    headers: tuple[Path, ...]
