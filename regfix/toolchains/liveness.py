"""Live registers by source line, taken from compiled code."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from regfix.gpu.targets import Dialect, Vendor
from regfix.system import installs
from regfix.toolchains.amd import build as amd
from regfix.toolchains.amd.liveness import live_counts
from regfix.toolchains.job import Job, RefusedError
from regfix.toolchains.nvidia import build as nvidia
from regfix.toolchains.symbols import stable_symbol

Profile = dict[tuple[Path, int], int]
# An instruction's live registers, and its place followed by the calls that it was inlined at.
Sample = tuple[int, list[tuple[str, int]]]

_AMD_FILE = re.compile(
    r'^\s\.file\s+(\d+) (?:"((?:\\.|[^"\\])*)" )?"((?:\\.|[^"\\])*)"', re.MULTILINE
)
_AMD_PLACE = re.compile(r"\s\.loc\s+(\d+) (\d+)")
_SECTION = re.compile(r"^\s\.section\s+\.text\.([^,]+),", re.MULTILINE)
_LIVE = re.compile(r"^\s+/\*([0-9a-f]+)\*/.*?// +\| +(\d+)", re.MULTILINE)
_OFFSET = re.compile(r"\s+/\*([0-9a-f]+)\*/")
_NVIDIA_PLACE = re.compile(r'"(.*?)", line (\d+)')


def profiles(job: Job) -> dict[str, Profile]:
    """For each function of the job's unit, by symbol."""
    if job.unit.dialect is Dialect.SYCL:
        return {}
    functions = _amd(job) if job.target.vendor is Vendor.AMD else _nvidia(job)
    found = {stable_symbol(symbol): _profile(job, samples) for symbol, samples in functions}
    return {symbol: profile for symbol, profile in found.items() if profile}


def _profile(job: Job, samples: Iterable[Sample]) -> Profile:
    """Library code counts toward the user's line that came last before it."""
    own = {os.path.realpath(path): path for path in [*job.unit.headers, job.unit.path]}

    @cache
    def users_file(name: str) -> Path | None:
        return own.get(os.path.realpath(job.unit.directory / job.view.restore(name)))

    profile: Profile = {}
    lines: list[tuple[Path, int]] = []
    for count, chain in samples:
        lines = [(file, n) for name, n in chain if n and (file := users_file(name))] or lines
        for line in lines:
            profile[line] = max(profile.get(line, 0), count)
    return profile


def _amd(job: Job) -> Iterator[tuple[str, list[Sample]]]:
    assembly = amd.assemble(job, "-gline-tables-only")
    files = {
        number: str(Path(_unescape(folder), _unescape(name)))
        for number, folder, name in _AMD_FILE.findall(assembly)
    }
    for symbol, body in amd.functions(assembly).items():
        lines = body.partition("\n.Lfunc_end")[0].splitlines()
        counts = live_counts(lines)
        samples: list[Sample] = []
        chain = []
        for index, line in enumerate(lines):
            if place := _AMD_PLACE.match(line):
                chain = [(files[place[1]], int(place[2]))]
            elif index in counts:
                samples.append((counts[index], chain))
        yield symbol, samples


def _unescape(text: str) -> str:
    return os.fsdecode(text.encode().decode("unicode_escape").encode("latin-1"))


def _nvidia(job: Job) -> Iterator[tuple[str, list[Sample]]]:
    """nvdisasm gives life ranges or lines, never both, so two listings are joined by offset."""
    wheels = os.pathsep.join(str(root / "bin") for root in installs.wheel_cuda_roots())
    nvdisasm = job.compiler.tool("nvdisasm") or shutil.which("nvdisasm", path=wheels)
    if not nvdisasm:
        return
    nvidia.compile_cubin(job, line_info=True)
    cubin = job.file(nvidia.CUBIN)
    try:
        ranges = _sections(job.run([nvdisasm, "-c", "-plr", "-lrm", "count", cubin]))
        listing = _sections(job.run([nvdisasm, "-c", "-gi", cubin]))
    except RefusedError:  # one from another toolkit may not know this GPU
        return
    for symbol, text in listing.items():
        counts = {offset: int(count) for offset, count in _LIVE.findall(ranges.get(symbol, ""))}
        yield symbol, [(counts[at], chain) for at, chain in _nvidia_places(text) if at in counts]


def _sections(listing: str) -> dict[str, str]:
    pieces = _SECTION.split(listing)
    return dict(zip(pieces[1::2], pieces[2::2], strict=True))


def _nvidia_places(text: str) -> Iterator[tuple[str, list[tuple[str, int]]]]:
    chain: list[tuple[str, int]] = []
    fresh: list[tuple[str, int]] = []
    for line in text.splitlines():
        if "//## File" in line:
            fresh += [(file, int(number)) for file, number in _NVIDIA_PLACE.findall(line)]
        elif offset := _OFFSET.match(line):
            chain, fresh = fresh or chain, []
            yield offset[1], chain
        elif line.startswith("$"):  # the subroutines that follow the kernel's own code
            return
