"""Picks the compiles out of all the programs that a build starts."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from regfix.capture.tracer import Started
from regfix.errors import RegfixError
from regfix.project.command import (
    options,
    parse_command,
    program_dialect,
    program_index,
    without_responses,
)
from regfix.project.files import canonical, is_header
from regfix.project.hints import include_folders

# Any other wrapper is looked through, and the compiler that it starts is recorded.
_COMPILER = re.compile(
    r"(.+-)?(g?cc|[gc]\+\+|CC|(amd)?clang(\+\+)?|icp?[xc]|nvc(\+\+)?|cray(cc|CC|cxx)"
    r"|mpii?(cc|CC|cxx|c\+\+|cp?x|cpc))(-[\d.]+)?"
)
_NO_CODE = re.compile(
    r"-E|-MM?|-\#\#\#|-cc1|-fsyntax-only|--?dryrun|--preprocess"
    r"|--generate-(nonsystem-)?dependencies"
)
_LINKED = re.compile(r"[^-].*\.(o|obj|a|so(\.\d+)*)", re.DOTALL)
# Where CMake and Meson try the compiler out. A target's own folder ends in `.dir`.
_PROBING = re.compile(r"/CMakeFiles/(?![^/]+\.dir/)|/meson-private/")


@dataclass(frozen=True)
class Compile:
    source: Path
    directory: Path
    words: tuple[str, ...]
    output: str
    is_gpu: bool
    # The compiler and the include folders, as far as they were there when it ran.
    needs: tuple[Path, ...]


class Recorder:
    """Keeps the outermost command, unless that looks like the host's and starts a GPU compiler."""

    def __init__(self) -> None:
        self._running: dict[int, list[Compile]] = {}
        self._kept: dict[tuple[Path, Path, str], Compile] = {}
        self.faults: list[str] = []

    @property
    def compiles(self) -> list[Compile]:
        return list(self._kept.values())

    def started(self, program: Started) -> None:
        try:
            with suppress(psutil.Error):
                self._record(program)
        # An odd path or response file must not stop the build.
        except (RegfixError, OSError, ValueError, RuntimeError) as error:
            self.faults.append(f"A compile was not recorded: {error}")

    def ended(self, pid: int) -> None:
        self._running.pop(pid, None)

    def _record(self, program: Started) -> None:
        start = program_index(program.words)
        if start is None or not _is_compiler(program.words[start]):
            return
        process = psutil.Process(program.pid)
        line = [process, *process.parents()]
        outer = [each for member in line for each in self._running.get(member.pid, ())]
        if any(each.is_gpu for each in outer) or _PROBING.search(f"{program.directory}/"):
            return
        compiler, *arguments = program.words[start:]
        # A launcher is about to look it up, on a PATH that later runs may not have.
        if start and "/" not in compiler:
            compiler = shutil.which(compiler, path=process.environ().get("PATH")) or compiler
        found = list(_compiles(compiler, arguments, program.directory))
        if outer and not any(each.is_gpu for each in found):
            return
        for wrapper in outer:
            if any(each.source == wrapper.source for each in found):
                self._kept.pop(_key(wrapper), None)
        self._running[program.pid] = found
        self._kept |= {_key(each): each for each in found}


def _key(compile: Compile) -> tuple[Path, Path, str]:
    return compile.source, compile.directory, compile.output


def _is_compiler(program: str) -> bool:
    return bool(program_dialect(program) or _COMPILER.fullmatch(Path(program).name))


def _compiles(compiler: str, arguments: list[str], directory: Path) -> Iterator[Compile]:
    """One for each source, without the command's other inputs."""
    # Ninja removes a response file once it has been used.
    arguments = without_responses(arguments, directory)
    pairs = list(options(arguments))
    bare = [word for word, value in pairs if value is None]
    if any(map(_NO_CODE.fullmatch, bare)):
        return
    sources = [word for word in bare if _is_source(word, directory)]
    inputs = {*sources, *filter(_LINKED.fullmatch, bare)}
    if "/" in compiler:
        compiler = os.path.normpath(directory / compiler)
    for name in sources:
        words = (compiler, *(word for word in arguments if word == name or word not in inputs))
        source = canonical(directory / name)
        command = parse_command(words, directory, source)
        is_gpu = bool(command.dialect or command.arch) or source.suffix in (".cu", ".hip")
        needs = filter(os.path.exists, [Path(compiler), *include_folders(command.flags)])
        output = dict(pairs).get("-o") or ""
        yield Compile(source, directory, words, output, is_gpu, tuple(needs))


def _is_source(word: str, directory: Path) -> bool:
    path = directory / word
    # `conftest` is Autoconf's trial.
    is_other = word.startswith("-") or is_header(path) or path.stem == "conftest"
    return not is_other and path.is_file()
