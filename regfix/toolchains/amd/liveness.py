"""Which vector registers are live at each instruction of AMD GPU assembly.

A write counts as ending the old value even under a partial exec mask, so inside a divergent
branch the count can be a little low.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from regfix.toolchains.amd.isa import INSTRUCTION, LABEL, NEVER_FALLS_THROUGH

_REGISTER = re.compile(r"(?<![\w.$])([va])(?:(\d+)|\[(\d+):(\d+)\])(?!\w)")
_FIRST_AGPR = 256

_WRITES_NOTHING = re.compile(r"s_|exp|v_cmpx|\w+_store|\w+_load_lds")
_RETURNS_FROM_LDS = re.compile(r"read|load|rtn|permute|swizzle|consume|append")
_RETURNS_OLD_VALUE = re.compile(r"\b(glc|sc0|TH_ATOMIC_RETURN)\b")
# These keep or add to what their destination holds.
_READS_DESTINATION = re.compile(
    r"v_(dual_|pk_)?(fmac|mac|dot\dc|dot2acc)_|v_(writelane|swap|smfmac)|\w+_d16|buffer_atomic"
)


@dataclass
class _Step:
    index: int
    # Sets of registers, a bit each.
    reads: int = 0
    writes: int = 0
    falls_through: bool = True
    jumps_to: str | None = None


def live_counts(lines: Sequence[str]) -> dict[int, int]:
    """The number of live VGPRs and AGPRs, by the index of each line that is an instruction."""
    steps: list[_Step] = []
    labels = {}
    for index, line in enumerate(lines):
        if label := LABEL.match(line):
            labels[label[1]] = len(steps)
        elif INSTRUCTION.match(line):
            steps.append(_step(index, line))
    live_in = [0] * (len(steps) + 1)

    def live_out(at: int) -> int:
        step = steps[at]
        after = live_in[at + 1] if step.falls_through else 0
        return after | (live_in[labels[step.jumps_to]] if step.jumps_to in labels else 0)

    changed = True
    while changed:
        changed = False
        for at in reversed(range(len(steps))):
            live = live_out(at) & ~steps[at].writes | steps[at].reads
            changed |= live != live_in[at]
            live_in[at] = live
    return {
        step.index: max(live_in[at].bit_count(), (live_out(at) | step.writes).bit_count())
        for at, step in enumerate(steps)
    }


def _step(index: int, line: str) -> _Step:
    step = _Step(index)
    for half in line.split("::"):  # RDNA 3 issues two operations as one
        if not (instruction := INSTRUCTION.match(half)):
            continue
        opcode, operands = instruction.groups()
        first, _, rest = operands.partition(",")
        writes = _writes_first_operand(opcode, operands)
        keeps = _READS_DESTINATION.match(opcode) or "UNUSED_PRESERVE" in operands
        step.writes |= _registers(first) if writes else 0
        step.reads |= _registers(operands if keeps or not writes else rest)
        step.falls_through = opcode not in NEVER_FALLS_THROUGH
        if opcode.startswith(("s_branch", "s_cbranch")):
            step.jumps_to = first.strip()
    return step


def _writes_first_operand(opcode: str, operands: str) -> bool:
    if opcode.startswith("ds_"):
        return bool(_RETURNS_FROM_LDS.search(opcode))
    if "_atomic" in opcode:
        return bool(_RETURNS_OLD_VALUE.search(operands))
    return not _WRITES_NOTHING.match(opcode)


def _registers(operands: str) -> int:
    mask = 0
    for file, single, low, high in _REGISTER.findall(operands):
        first, last = int(single or low), int(single or high)
        mask |= ((1 << (last - first + 1)) - 1) << (first + (_FIRST_AGPR if file == "a" else 0))
    return mask
