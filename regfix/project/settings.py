"""Every option of a run, from `regfix.toml` and the command line together."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path


class Effort(StrEnum):
    QUICK = "quick"
    NORMAL = "normal"
    THOROUGH = "thorough"


@dataclass(frozen=True)
class KernelFacts:
    """What the user states about one kernel. It is trusted as if proven."""

    block_size: int | None = None
    no_overlap: frozenset[str] = frozenset()


@dataclass(frozen=True)
class PathFlags:
    # As in `.gitignore`.
    pattern: str
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Settings:
    arch: tuple[str, ...] = ()
    compiler: tuple[str, ...] = ()
    launcher: tuple[str, ...] = ()
    # A file gets `flags`, then those of the `paths` that match it, then those after `--`.
    flags: tuple[str, ...] = ()
    paths: tuple[PathFlags, ...] = ()
    trailing_flags: tuple[str, ...] = ()
    build_path: Path | None = None
    exclude: tuple[str, ...] = ()
    # Names or glob patterns; empty means every kernel.
    kernel: tuple[str, ...] = ()
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    unsafe_fixes: bool = False
    accept_trades: bool = False
    verify: bool = True
    block_size: int | None = None
    # "all-here" where nothing outside the project launches its kernels or uses its templates.
    launches: str = "unknown"
    # SMs or CUs of the user's card, which decides whether a known grid fills it.
    multiprocessors: int | None = None
    timeout: float = 300.0
    effort: Effort = Effort.NORMAL
    jobs: int | None = None
    cache: bool = True
    kernels: Mapping[str, KernelFacts] = field(default_factory=dict)
