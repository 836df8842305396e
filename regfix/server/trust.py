"""Keeps a repository from choosing what runs, until the user has trusted its folder."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from regfix.errors import RegfixError
from regfix.project.command import options
from regfix.project.database import Database
from regfix.project.project import Project
from regfix.project.settings import Settings
from regfix.project.unit import HostUnit, Unit

# Compilers have too many ways to load code to list them, so these list what is harmless.
_HARMLESS_PATHS = frozenset({"-I", "-iquote", "-isystem", "-idirafter", "-include", "-imacros"})
_HARMLESS_SWITCH = re.compile(
    r"""-[DU][A-Za-z_]\w*(=.*)? | -O[0-3sz]? | -g[0-3]? | -G | -w | -W[\w=+-]+ | -m64
    | --?std=[\w+]+ | -pthread | -f(PIC|PIE|pic|pie|sycl) | -(rdc|-relocatable-device-code)=\w+
    | -f(no-)?(fast-math|gpu-rdc|unroll-loops|strict-aliasing|finite-math-only|math-errno)
    | -ffp-(contract|model)=[\w-]+ | -m(no-)?(unsafe-fp-atomics|wavefrontsize64|cumode)
    | --?(use_fast_math|expt-relaxed-constexpr|(expt-)?extended-lambda|lineinfo|restrict)
    | --?(ftz|fmad|prec-div|prec-sqrt|maxrregcount|gpu-max-threads-per-block)=\w+
    | --?forward-unknown-to-host-compiler
    """,
    re.VERBOSE,
)
# nvcc hands its arguments to a shell, between double quotes, and splits them at commas. A piece or
# a file name that starts with `@` can reach a compiler as the name of a file of further options.
_NOT_PLAIN = re.compile(r'[$`"\\\n]|,\s*[@-]|(^|/)@[^/]*$')


class UntrustedProject(Project):
    """Its units name no compiler, and have only flags that cannot load or start a program."""

    def __init__(
        self,
        root: Path,
        settings: Settings,
        buffers: Mapping[Path, bytes],
        open_database: Callable[[Path], Database],
    ) -> None:
        # What the repository's commands say of dialects and targets still counts.
        super().__init__(root, settings, buffers, open_database)
        # The programs and flags that were left out so far.
        self.withheld = {*settings.compiler[:1], *settings.launcher[:1]}
        self.settings = replace(settings, compiler=(), launcher=(), flags=(), paths=())

    def unit(self, path: Path) -> Unit | None:
        unit = super().unit(path)
        return unit and self._disarmed(unit)

    def units(self, path: Path) -> list[Unit]:
        units = [self._disarmed(unit) for unit in super().units(path)]
        for unit in units:
            if _NOT_PLAIN.search(str(unit.path)):
                raise RegfixError(
                    f"{self.display(unit.path)}: a compiler could take this name for a command, "
                    "so it is compiled only in a trusted folder"
                )
        return units

    def builds(self, path: Path) -> list[Unit | HostUnit]:
        return [*self.units(path)]

    def _disarmed(self, unit: Unit) -> Unit:
        self.withheld.update(unit.compiler[:1])
        return replace(unit, compiler=(), flags=tuple(self._harmless(unit.flags)), target_flags=())

    def _harmless(self, flags: Sequence[str]) -> Iterator[str]:
        for option, value in options(_with_macros_joined(flags)):
            words = [option] if value is None else [option, value]
            if not _is_harmless(option, value):
                self.withheld.add(" ".join(words))
            elif option == "-I":
                yield "".join(words)
            else:
                yield from words


def _is_harmless(option: str, value: str | None) -> bool:
    if _NOT_PLAIN.search(option + (value or "")):
        return False
    if value is None:
        return _HARMLESS_SWITCH.fullmatch(option) is not None
    return option in _HARMLESS_PATHS and not value.startswith(("-", "@"))


def _with_macros_joined(flags: Sequence[str]) -> list[str]:
    words = iter(flags)
    return [word + next(words, "") if word in ("-D", "-U") else word for word in words]
