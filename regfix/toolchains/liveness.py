"""Live registers by source line, taken from compiled code."""

import re
from collections.abc import Iterator

from regfix.gpu.targets import Dialect, Vendor
from regfix.toolchains import source_lines
from regfix.toolchains.amd.isa import code_lines
from regfix.toolchains.amd.liveness import live_counts
from regfix.toolchains.job import Job
from regfix.toolchains.source_lines import Chain, Place
from regfix.toolchains.symbols import stable_symbol

Profile = dict[Place, int]
# An instruction's live registers.
Sample = tuple[int, Chain]

_LIVE = re.compile(r"^\s+/\*([0-9a-f]+)\*/.*?// +\| +(\d+)", re.MULTILINE)


def profiles(job: Job) -> dict[str, Profile]:
    """For each function of the job's unit, by symbol."""
    if job.unit.dialect is Dialect.SYCL:
        return {}
    functions = _amd(job) if job.target.vendor is Vendor.AMD else _nvidia(job)
    found = {stable_symbol(symbol): _profile(job, samples) for symbol, samples in functions}
    return {symbol: profile for symbol, profile in found.items() if profile}


def _profile(job: Job, samples: list[Sample]) -> Profile:
    profile: Profile = {}
    placed = source_lines.users_places(job, (chain for _, chain in samples))
    for (count, _), places in zip(samples, placed, strict=True):
        for place in places:
            profile[place] = max(profile.get(place, 0), count)
    return profile


def _amd(job: Job) -> Iterator[tuple[str, list[Sample]]]:
    for symbol, (body, chains) in source_lines.amd_functions(job).items():
        counts = live_counts(code_lines(body))
        yield symbol, [(count, chains[index]) for index, count in counts.items()]


def _nvidia(job: Job) -> Iterator[tuple[str, list[Sample]]]:
    """nvdisasm gives life ranges or lines, never both, so two listings are joined by offset."""
    listings = source_lines.nvidia_listings(job, ("-plr", "-lrm", "count"), ("-gi",))
    ranges, lines = listings or ({}, {})
    for symbol, text in lines.items():
        counts = {int(at, 16): int(count) for at, count in _LIVE.findall(ranges.get(symbol, ""))}
        # Without the subroutines that follow the kernel's own code.
        chains = source_lines.nvidia_chains(text.partition("\n$")[0])
        yield symbol, [(counts[at], chain) for at, chain in chains if at in counts]
