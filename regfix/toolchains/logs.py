"""Reads the reports that users already have: build logs, and the output of GTPin."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from regfix.gpu.architectures import known_target
from regfix.gpu.targets import Target
from regfix.toolchains.nvidia.ptxas import Function, parse_report, tangled
from regfix.toolchains.symbols import demangle, range_twin_of, stable_symbol


class Tool(StrEnum):
    AMD = "clang"
    PTXAS = "ptxas"
    NVLINK = "nvlink"
    IGC = "IGC"
    GTPIN = "GTPin"


@dataclass(frozen=True)
class LoggedKernel:
    """What one tool said of one kernel. A figure that the log does not give is None."""

    tool: Tool
    symbol: str
    name: str = ""
    target: Target | None = None
    # As the log spells it. Only AMD's remarks give a place.
    file: str | None = None
    line: int | None = None
    registers: int | None = None
    agprs: int | None = None
    sgprs: int | None = None
    spill_bytes: int | None = None
    sgpr_spills: int | None = None
    scratch_bytes: int | None = None
    shared_bytes: int | None = None
    waves: int | None = None
    simd_width: int | None = None
    grf_mode: int | None = None
    # IGC counts whole registers, of 32 or 64 bytes by GPU.
    spilled_registers: int | None = None
    # GTPin's own words.
    message: str | None = None
    # Its lines are mixed with those of another compile, so it has no figures.
    is_tangled: bool = False


_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_REMARK = re.compile(
    r":(?P<line>\d+):(?P<column>\d+): +(?:remark: +)?"
    r"(?P<field>[A-Z][\w ]+?)(?: \[[\w/]+\])?: (?P<value>\S+)"
)
# What CI systems, launchers and loggers put before a line ends in a time, a tag or a level.
_LOG_PREFIX = re.compile(
    r"^(?:.*(?:(?<!\S)(?:[^\s/]*[\d:|>][Zs]?|[A-Z]{4,8}|[-|>])\s|\](?:<\w+>)?[:\s]))?\s*"
)
_REMARK_FIELDS = {
    "SGPRs": "sgprs",
    "TotalSGPRs": "sgprs",
    "VGPRs": "registers",
    "AGPRs": "agprs",
    "ScratchSize": "scratch_bytes",
    "Occupancy": "waves",
    "SGPRs Spill": "sgpr_spills",
    "VGPRs Spill": "spill_bytes",
}
_AMD_TARGET = re.compile(r"(?:--offload-arch=|--amdgpu-target=|amd_gpu_)(gfx[0-9a-f]+)")
_IGC = re.compile(
    r"(?:\[(?P<device>[\w-]+)\] )?warning: (?:in kernel '(?P<quoted>.+)':|kernel (?P<bare>\S+)) +"
    r"compiled SIMD(?P<simd>\d+) allocated (?P<grf>\d+) regs and spilled around (?P<spilled>\d+)"
)
_GTPIN = re.compile(
    r"GTPIN (?:WARNING|ERROR)[^:]*: *(.+?) *: *"
    r"((?:Global register allocation failed|Not enough free registers).*)"
)
# Longer lines are command lines or source text, on which the patterns would be slow.
_LONGEST_LINE = 20_000
# On NVIDIA a stack this small is usually that of sin and cos.
_TRIG_FRAME = 48


def read_log(text: str) -> list[LoggedKernel]:
    """Every kernel that the log reports on, once for each tool, target and set of figures."""
    text = _COLOUR.sub("", text)
    lines = [line.rstrip() for line in text.splitlines() if len(line) <= _LONGEST_LINE]
    found = [*_amd(lines, _amd_target(text)), *_nvidia("\n".join(lines)), *_intel(lines)]
    found = [kernel for kernel in found if not kernel.symbol.endswith("_with_offset")]
    names = demangle(kernel.symbol for kernel in found)
    every_name = set(names.values())
    named = (
        replace(kernel, name=names[kernel.symbol])
        for kernel in found
        if not range_twin_of(names[kernel.symbol], every_name)
    )
    return list(dict.fromkeys(named))


def advice(kernel: LoggedKernel) -> list[str]:
    """What to do about a kernel, if the log shows a problem."""
    if kernel.tool is Tool.GTPIN:
        return [
            "GTPin needs free registers of its own, and this kernel leaves too few. Free some: run "
            "regfix suggest on its source, or build it with the large register file.",
            "Or give GTPin allow_sregs=1, which lets it spill to memory. That adds overhead and "
            "makes its measurements less accurate.",
        ]
    if kernel.tool is Tool.IGC:
        large = " --accept-trades also tries the large register file, which halves the threads."
        return [f"It spills. Run regfix suggest on its source.{large * (kernel.grf_mode == 128)}"]
    if kernel.spill_bytes or kernel.sgpr_spills:
        return [
            "It spills. Run regfix suggest on its source; a launch bound that states the real "
            "block size is often enough."
            if kernel.tool is Tool.AMD
            else "It spills. Run regfix suggest on its source, and check that no launch bound or "
            "-maxrregcount is tighter than it needs to be."
        ]
    if (kernel.scratch_bytes or 0) > (0 if kernel.tool is Tool.AMD else _TRIG_FRAME):
        return [
            "It keeps data in scratch memory, often an array indexed at run time. Run regfix "
            "suggest on its source."
        ]
    return []


def _amd_target(text: str) -> Target | None:
    """Remarks do not name the GPU, so it is known only if the log's commands name just one."""
    names = set(_AMD_TARGET.findall(text))
    return known_target(names.pop()) if len(names) == 1 else None


def _amd(lines: list[str], target: Target | None) -> Iterator[LoggedKernel]:
    # By place, because the lines of parallel compiles interleave.
    open_kernels: dict[tuple[str, str], LoggedKernel] = {}
    unfinished: Counter[tuple[str, str]] = Counter()
    for remark in filter(None, (_REMARK.search(line) for line in lines if _may_be_remark(line))):
        file = _LOG_PREFIX.sub("", remark.string[: remark.start()])
        place = ("".join(file.split()[-1:]), remark["line"])
        field, value = remark["field"], remark["value"]
        if field == "Function Name":
            # Two runs are at one place, as with a template or a header.
            if is_tangled := unfinished[place] > 0:
                yield LoggedKernel(Tool.AMD, open_kernels[place].symbol, is_tangled=True)
                yield LoggedKernel(Tool.AMD, value, is_tangled=True)
            unfinished[place] += 1
            open_kernels[place] = LoggedKernel(
                Tool.AMD, value, target=target, is_tangled=is_tangled
            )
            if remark["column"] != "0":  # a remark made at link time has a wrong line
                open_kernels[place] = replace(open_kernels[place], file=file, line=int(place[1]))
        elif place in open_kernels and value.isdigit():
            unfinished[place] -= field == "VGPRs Spill"
            if open_kernels[place].is_tangled:
                continue
            if field == "LDS Size":  # the last line, which only kernels have
                unfinished[place] = 0
                yield replace(open_kernels.pop(place), shared_bytes=int(value))
            elif field in _REMARK_FIELDS:
                unit = 4 if field == "VGPRs Spill" else 1
                figure: dict[str, Any] = {_REMARK_FIELDS[field]: int(value) * unit}
                open_kernels[place] = replace(open_kernels[place], **figure)


def _may_be_remark(line: str) -> bool:
    return any(word in line for word in ("Function Name", "GPRs", "Size [", "Occupancy ["))


def _nvidia(text: str) -> Iterator[LoggedKernel]:
    mixed = tangled(text)
    for entry in parse_report(text):
        if entry.symbol not in mixed and entry.registers is not None:
            yield _from_ptxas(entry)
    yield from (LoggedKernel(Tool.PTXAS, stable_symbol(s), is_tangled=True) for s in sorted(mixed))


def _from_ptxas(entry: Function) -> LoggedKernel:
    return LoggedKernel(
        Tool.NVLINK if entry.linked else Tool.PTXAS,
        stable_symbol(entry.symbol),
        target=known_target(entry.arch or ""),
        registers=entry.registers,
        spill_bytes=None if entry.linked else entry.total_spill,
        scratch_bytes=entry.stack,
        shared_bytes=entry.shared,
    )


def _intel(lines: list[str]) -> Iterator[LoggedKernel]:
    for line in lines:
        if found := _IGC.search(line):
            yield LoggedKernel(
                Tool.IGC,
                found["bare"] or found["quoted"].removeprefix("typeinfo name for "),
                target=known_target(found["device"] or ""),
                simd_width=int(found["simd"]),
                grf_mode=int(found["grf"]),
                spilled_registers=int(found["spilled"]),
            )
        elif found := _GTPIN.search(line):
            yield LoggedKernel(Tool.GTPIN, found[1], message=found[2])
