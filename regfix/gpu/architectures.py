"""The GPUs that regfix knows, and the limits of each that decide occupancy."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from regfix.errors import RegfixError
from regfix.gpu.targets import Target, Vendor

KIB = 1024


@dataclass(frozen=True)
class AmdGpu:
    # Of the usual card, counted as the HIP runtime counts them: work-group processors on RDNA.
    multiprocessors: int
    # VGPRs that the waves of a SIMD share, and the step in which a wave gets them.
    file: int
    step: int
    max_waves: int
    shared_bytes: int = 64 * KIB
    # The step in which a block gets LDS: LLVM's allocation granularity.
    shared_step: int = 512
    # Whether AGPRs come out of the same file as VGPRs.
    unified: bool = False
    # On RDNA `file` and `step` are for wave32, and SGPRs never limit.
    rdna: bool = False


@dataclass(frozen=True)
class NvidiaGpu:
    multiprocessors: int
    max_warps: int
    max_blocks: int
    shared_bytes: int
    # Shared memory that the driver keeps for each block, and the step in which a block gets it.
    shared_reserve: int = KIB
    shared_step: int = 128
    # Schedulers of an SM, each with its share of the 64K registers.
    partitions: int = 4
    block_registers: int = 64 * KIB


@dataclass(frozen=True)
class IntelGpu:
    multiprocessors: int
    max_threads: int
    register_bytes: int
    has_large_grf: bool = True


_GCN = AmdGpu(60, file=256, step=4, max_waves=10)
_CDNA = AmdGpu(304, file=512, step=8, max_waves=8, unified=True)
_RDNA = AmdGpu(40, 1024, step=16, max_waves=16, shared_bytes=128 * KIB, shared_step=KIB, rdna=True)
_FIRST_RDNA = replace(_RDNA, multiprocessors=20, step=8, max_waves=20, shared_step=512)
_LARGE_RDNA = replace(_RDNA, file=1536, step=24)

AMD = {
    "gfx900": replace(_GCN, multiprocessors=64),
    "gfx902": replace(_GCN, multiprocessors=11),
    "gfx906": _GCN,
    "gfx908": replace(_GCN, multiprocessors=120),
    "gfx90a": replace(_CDNA, multiprocessors=104),
    "gfx90c": replace(_GCN, multiprocessors=8),
    "gfx940": replace(_CDNA, multiprocessors=228),
    "gfx941": _CDNA,
    "gfx942": _CDNA,
    "gfx950": replace(_CDNA, multiprocessors=256, shared_bytes=160 * KIB, shared_step=1280),
    "gfx1010": _FIRST_RDNA,
    "gfx1011": _FIRST_RDNA,
    "gfx1012": replace(_FIRST_RDNA, multiprocessors=11),
    "gfx1030": _RDNA,
    "gfx1031": replace(_RDNA, multiprocessors=20),
    "gfx1032": replace(_RDNA, multiprocessors=16),
    "gfx1033": replace(_RDNA, multiprocessors=4),
    "gfx1034": replace(_RDNA, multiprocessors=8),
    "gfx1035": replace(_RDNA, multiprocessors=6),
    "gfx1036": replace(_RDNA, multiprocessors=1),
    "gfx1100": replace(_LARGE_RDNA, multiprocessors=48),
    "gfx1101": replace(_LARGE_RDNA, multiprocessors=30),
    "gfx1102": replace(_RDNA, multiprocessors=16),
    "gfx1103": replace(_RDNA, multiprocessors=6),
    "gfx1150": replace(_RDNA, multiprocessors=8),
    "gfx1151": replace(_LARGE_RDNA, multiprocessors=20),
    "gfx1152": replace(_RDNA, multiprocessors=4),
    "gfx1153": replace(_RDNA, multiprocessors=2),
    "gfx1200": replace(_LARGE_RDNA, multiprocessors=16),
    "gfx1201": replace(_LARGE_RDNA, multiprocessors=32),
    # Code for a whole family has the limits of its least member.
    "gfx9-generic": _GCN,
    "gfx9-4-generic": _CDNA,
    "gfx10-1-generic": _FIRST_RDNA,
    "gfx10-3-generic": _RDNA,
    "gfx11-generic": _RDNA,
    "gfx12-generic": replace(_LARGE_RDNA, multiprocessors=32),
}

_MAXWELL = NvidiaGpu(5, 64, 32, 64 * KIB, shared_reserve=0, shared_step=256)

NVIDIA = {
    "sm_50": _MAXWELL,
    "sm_52": replace(_MAXWELL, multiprocessors=24, shared_bytes=96 * KIB),
    "sm_53": replace(_MAXWELL, multiprocessors=2, block_registers=32 * KIB),
    "sm_60": replace(_MAXWELL, multiprocessors=56, partitions=2),
    "sm_61": replace(_MAXWELL, multiprocessors=28, shared_bytes=96 * KIB),
    "sm_62": replace(_MAXWELL, multiprocessors=2, block_registers=32 * KIB),
    "sm_70": NvidiaGpu(80, 64, 32, 96 * KIB, shared_reserve=0, shared_step=256),
    "sm_72": NvidiaGpu(8, 64, 32, 96 * KIB, shared_reserve=0, shared_step=256),
    "sm_75": NvidiaGpu(40, 32, 16, 64 * KIB, shared_reserve=0, shared_step=256),
    "sm_80": NvidiaGpu(108, 64, 32, 164 * KIB),
    "sm_86": NvidiaGpu(84, 48, 16, 100 * KIB),
    "sm_87": NvidiaGpu(16, 48, 16, 164 * KIB),
    "sm_88": NvidiaGpu(12, 48, 16, 100 * KIB),
    "sm_89": NvidiaGpu(128, 48, 24, 100 * KIB),
    "sm_90": NvidiaGpu(132, 64, 32, 228 * KIB),
    "sm_100": NvidiaGpu(148, 64, 32, 228 * KIB),
    "sm_101": NvidiaGpu(20, 48, 24, 228 * KIB),
    "sm_103": NvidiaGpu(160, 64, 32, 228 * KIB),
    "sm_110": NvidiaGpu(20, 48, 24, 228 * KIB),
    "sm_120": NvidiaGpu(170, 48, 24, 100 * KIB),
    "sm_121": NvidiaGpu(48, 48, 24, 100 * KIB),
}

INTEL = {
    "pvc": IntelGpu(64, max_threads=8, register_bytes=64),
    "dg2": IntelGpu(32, max_threads=8, register_bytes=32),
    "bmg": IntelGpu(20, max_threads=8, register_bytes=64),
    "lnl": IntelGpu(8, max_threads=8, register_bytes=64),
    "mtl": IntelGpu(8, max_threads=8, register_bytes=32),
    "tgllp": IntelGpu(6, max_threads=7, register_bytes=32, has_large_grf=False),
}
# How builds and drivers name each: by product, by IP version, and by PCI device number.
_INTEL_SPELLINGS = {
    "pvc": r"pvc[-_](?:vg|sdv|x[lt])[-\w]*|12[._]6[01][._]\d+|0x0?b(?:d\w|69|6e)",
    "dg2": r"(?:acm|dg2)[-_]g1[0-2][-\w]*|ats[-_]m\d+|12[._]5[5-7][._]\d+|0x(?:56\w|4f8)\w",
    "bmg": r"bmg[-_]g\d+[-\w]*|20[._][12][._]\d+|0xe2\w\w",
    "lnl": r"lnl[-_](?:m|[ab]\d)|20[._]4[._]\d+|0x64\w\w",
    "mtl": r"(?:mtl|arl)[-_][hmpsu][-\w]*|12[._]7[014][._]\d+|0x7d\w\w",
    "tgllp": r"tgl|12[._]0[._]0|0x9a\w\w",
}

_TABLES = {Vendor.AMD: AMD.keys(), Vendor.NVIDIA: NVIDIA.keys(), Vendor.INTEL: INTEL.keys()}
# Suffixes that choose features of a chip and leave its limits alone: gfx90a:xnack-, sm_90a.
_FEATURES = re.compile(r"(?:(?::(?:xnack|sramecc)[+-])+|(?<=_\d\d)[af]|(?<=_\d\d\d)[af])$")


@cache
def chip(name: str) -> str:
    """A target's name in the tables: without feature suffixes, and for Intel its family's."""
    bare = _FEATURES.sub("", name).removeprefix("intel_gpu_")
    families = (key for key, form in _INTEL_SPELLINGS.items() if re.fullmatch(form, bare.lower()))
    return next(families, bare)


def known_target(name: str) -> Target | None:
    for vendor, names in _TABLES.items():
        if chip(name) in names:
            return Target(chip(name) if vendor is Vendor.INTEL else name, vendor)
    return None


def known_targets(names: Iterable[str]) -> tuple[Target, ...]:
    return tuple(dict.fromkeys(filter(None, map(known_target, names))))


def parse_target(name: str) -> Target:
    if target := known_target(name):
        return target
    known = [known for names in _TABLES.values() for known in names]
    close = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.75)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise RegfixError(f"unknown architecture {name!r}.{hint} Known: {', '.join(known)}")


def multiprocessors(target: Target) -> int:
    """SMs, CUs or Xe cores of the usual card for this target."""
    name = chip(target.name)
    return (AMD.get(name) or NVIDIA.get(name) or INTEL[name]).multiprocessors
