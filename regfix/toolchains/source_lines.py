"""Which of the user's lines each instruction comes from, by a compile with line tables."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from regfix.system import installs
from regfix.toolchains.amd import build as amd
from regfix.toolchains.amd import isa
from regfix.toolchains.job import Job, RefusedError
from regfix.toolchains.nvidia import build as nvidia

Place = tuple[Path, int]
# An instruction's file and line, followed by those of the calls that it was inlined at.
Chain = list[tuple[str, int]]

_AMD_FILE = re.compile(
    r'^\s\.file\s+(\d+) (?:"((?:\\.|[^"\\])*)" )?"((?:\\.|[^"\\])*)"', re.MULTILINE
)
_AMD_PLACE = re.compile(r"\s\.loc\s+(\d+) (\d+)")
_SECTION = re.compile(r"^\s\.section\s+\.text\.([^,]+),", re.MULTILINE)
_OFFSET = re.compile(r"\s+/\*([0-9a-f]+)\*/")
_NVIDIA_PLACE = re.compile(r'"(.*?)", line (\d+)')
# ptxas takes the last backslash of an escaped file name for the end of its folder.
_SPLIT_ESCAPE = re.compile(r"(\\\d{3})/(\d{3})")


def users_places(job: Job, chains: Iterable[Chain]) -> Iterator[list[Place]]:
    """Library code counts toward the user's line that came last before it."""
    own = {os.path.realpath(path): path for path in [*job.unit.headers, job.unit.path]}

    @cache
    def users_file(name: str) -> Path | None:
        return own.get(os.path.realpath(job.unit.directory / job.view.restore(name)))

    places: list[Place] = []
    for chain in chains:
        places = [(file, n) for name, n in chain if n and (file := users_file(name))] or places
        yield places


def amd_functions(job: Job) -> dict[str, tuple[str, list[Chain]]]:
    """Each one's body, and a chain for each line of its code."""
    assembly = amd.assemble(job, "-gline-tables-only")
    files = {
        number: str(Path(_unescape(folder), _unescape(name)))
        for number, folder, name in _AMD_FILE.findall(assembly)
    }

    def chains(body: str) -> Iterator[Chain]:
        chain: Chain = []
        for line in isa.code_lines(body):
            if place := _AMD_PLACE.match(line):
                chain = [(files[place[1]], int(place[2]))]
            yield chain

    return {name: (body, list(chains(body))) for name, body in amd.functions(assembly).items()}


def _unescape(text: str) -> str:
    return os.fsdecode(text.encode().decode("unicode_escape").encode("latin-1"))


def nvidia_listings(job: Job, *options: tuple[str, ...]) -> list[dict[str, str]] | None:
    """Each function's text from nvdisasm, for each set of options. None if that cannot be had."""
    wheels = os.pathsep.join(str(root / "bin") for root in installs.wheel_cuda_roots())
    nvdisasm = job.compiler.tool("nvdisasm") or shutil.which("nvdisasm", path=wheels)
    if not nvdisasm:
        return None
    nvidia.compile_cubin(job, line_info=True)
    try:
        listings = [job.run([nvdisasm, "-c", *each, job.file(nvidia.CUBIN)]) for each in options]
    except RefusedError:  # one from another toolkit may not know this GPU
        return None
    split = map(_SECTION.split, listings)
    return [dict(zip(pieces[1::2], pieces[2::2], strict=True)) for pieces in split]


def nvidia_chains(text: str) -> Iterator[tuple[int, Chain]]:
    """With each instruction's offset, from a listing made with `-gi`."""
    chain: Chain = []
    fresh: Chain = []
    for line in text.splitlines():
        if "//## File" in line:
            places = _NVIDIA_PLACE.findall(_SPLIT_ESCAPE.sub(r"\1\\\2", line))
            fresh += [(_unescape(file), int(number)) for file, number in places]
        elif offset := _OFFSET.match(line):
            chain, fresh = fresh or chain, []
            yield int(offset[1], 16), chain
