"""Reads what `ptxas -v` and `nvlink -v` print."""

import re
from dataclasses import dataclass, field

_ENTRY = re.compile(r"Compiling entry function '([^']+)' for '(\w+)'")
_PROPERTIES = re.compile(r"Function properties for '?([^\s']+)")
_FRAME = re.compile(r"(-?\d+) bytes stack frame, (-?\d+) bytes spill stores")
_USED = re.compile(r"\b[Uu]sed (\d+) registers")
_STACK = re.compile(r"(\d+) (?:bytes cumulative stack size|stack\b)")
_SHARED = re.compile(r"(\d+)(?:\+\d+)? bytes smem")
_LINK_TARGET = re.compile(r"\(target: (\w+)\)")


@dataclass
class Function:
    symbol: str
    # None for a function that is not a kernel.
    registers: int | None = None
    arch: str | None = None
    stack: int = 0
    spill: int = 0
    shared: int = 0
    # Whether nvlink reported it, and not ptxas.
    linked: bool = False
    # The functions that ptxas lists after a kernel; in a whole program, the ones that it calls.
    following: list["Function"] = field(default_factory=list)

    @property
    def total_spill(self) -> int:
        return self.spill + sum(function.spill for function in self.following)


def parse_report(text: str) -> list[Function]:
    """Every block of the report, in order."""
    functions: list[Function] = []
    kernel = None
    for line in text.splitlines():
        if found := _ENTRY.search(line):
            functions.append(kernel := Function(found[1], arch=found[2]))
        elif found := _PROPERTIES.search(line):
            if kernel and kernel.symbol == found[1] and kernel.registers is None:
                continue
            functions.append(Function(found[1], linked="nvlink" in line))
            if target := _LINK_TARGET.search(line):
                functions[-1].arch = target[1]
            if kernel and not functions[-1].linked:
                kernel.following.append(functions[-1])
        elif functions and (found := _FRAME.search(line)):
            # Spilling to shared memory can make these negative.
            functions[-1].stack, functions[-1].spill = (max(0, int(n)) for n in found.groups())
        elif functions and (found := _USED.search(line)):
            function = functions[-1]
            function.registers = int(found[1])
            if found := _STACK.search(line):
                function.stack = max(function.stack, int(found[1]))
            if found := _SHARED.search(line):
                function.shared = int(found[1])
    return functions


def tangled(text: str) -> set[str]:
    """The functions whose lines are mixed with another run's. Figures carry no name."""
    found: set[str] = set()
    first = last = ""
    # Kernels that still wait for their count of registers.
    waiting, is_mixed = 0, False
    for line in text.splitlines():
        entry = _ENTRY.search(line)
        if named := entry or _PROPERTIES.search(line):
            begins = bool(entry) or "nvlink" in line
            is_mixed |= bool(waiting) and (begins or named[1] != first)
            first, last = first if waiting else named[1], named[1]
            waiting += begins
        elif _USED.search(line) or "ptxas fatal" in line:
            waiting = max(waiting - 1, 0)
        if is_mixed:
            found |= {first, last}
            is_mixed = bool(waiting)
    return found
