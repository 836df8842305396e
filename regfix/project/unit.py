"""A translation unit: one file as one compiler run sees it."""

from dataclasses import dataclass
from pathlib import Path

from regfix.gpu.targets import Dialect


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
