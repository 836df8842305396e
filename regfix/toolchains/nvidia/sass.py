"""Reads what the work of a kernel depends on out of NVIDIA's machine code, from Volta on.

nvdisasm may not be installed, and takes as long as a compile. An instruction has 16 bytes. Its low
half holds the opcode, the guard, the destination, the first source and then an immediate value. The
high half holds predicates, and the scoreboards that the instruction sets and waits for.
"""

import struct
from collections.abc import Mapping, Sequence
from itertools import accumulate

from regfix.toolchains.loops import Branch, Comparison, Write
from regfix.toolchains.machine_code import Kind, MachineCode

VOLTA, _HOPPER = 70, 90
INSTRUCTION_BYTES = 16

# By the low nine bits of the opcode. The other three say where the operands are.
_OPERATION = 0x1FF
_GROUPS: dict[Kind, tuple[int, ...]] = {
    # LD, LDG, and those of textures.
    "loads": (0x180, 0x181, 0x160, 0x161, 0x166, 0x167),
    # ST, STG, the atomics, and LDGSTS, which like them is not waited for.
    "stores": (0x185, 0x186, 0x18A, 0x18E, 0x1A6, 0x1A8, 0x1A9, 0x1AE),
    # LDL, STL.
    "scratch": (0x183, 0x187),
    # Sums and products of each precision and of matrices, and MUFU.
    "arithmetic": (0x20, 0x21, 0x23, 0x28, 0x29, 0x2B, 0x30, 0x32, 0x37, 0x3C, 0x3F, 0x108),
}
KINDS = {operation: kind for kind, operations in _GROUPS.items() for operation in operations}
_FSETP, _ISETP, _DSETP, _PLOP3, _UISETP = 0x0B, 0x0C, 0x2A, 0x1C, 0x8C
# Below this an operation computes; from it on, it controls the warp or accesses memory.
_FIRST_CONTROL = 0x140
_LOADS_OF_ANY_SPACE = range(0x180, 0x185)

_BRA, _BRA_U, _CALL, _EXIT, _RET = 0x947, 0x547, 0x944, 0x94D, 0x950
# BRX, BRXU.
_SWITCHES = (0x949, 0x958)
_IF_DIVERGED, _IF_CONVERGED = 2, 3
# With an immediate value: MOV and UMOV; IMAD and HFMA2, which move it if their factor is zero.
_MOVES, _MULTIPLY_ADDS = (0x802, 0x882), (0x424, 0x431, 0x435)
# IADD3, UIADD3, VIADD, and Blackwell's two; LOP3 and ULOP3, with the table of `a & b`.
_ADDS, _LOGIC, _AND = (0x810, 0x890, 0x836, 0x835, 0x897), (0x812, 0x892), 0xC0
# From a register: MOV, UMOV, IMAD. CS2R clears a pair.
_COPIES, _IMAD, _CS2R = (0x202, 0xC82), 0x224, 0x805
_FROM_REGISTER, _FROM_IMMEDIATE = 1, 4
_ZERO, _UNIFORM_ZEROS, _TRUE, _NOT = 255, (63, 255), 7, 8
# Numbers the uniform registers and predicates apart from the others.
_UNIFORM = 256
_SCOREBOARDS = 6

# 105615.0f. From this argument on, sinf and cosf take a slow path of about this many instructions.
_HUGE_ANGLE, _HUGE_ANGLE_PATH = 0x47CE4780, range(40, 250)
# In the names of what division, roots and trigonometry call for their rare arguments.
_RARE_CALLEES = ("__cuda_sm", "slowpath")


def decode(texts: Sequence[bytes], callees: Mapping[int, str], generation: int) -> MachineCode:
    """`callees` are the functions within the first text, by their offset.

    The linker has yet to fill in calls of the other texts, so each of those counts once.
    """
    words = list(struct.iter_unpack("<QQ", b"".join(texts)))
    code = MachineCode(len(words))
    starts = {offset // INSTRUCTION_BYTES: name for offset, name in callees.items()}
    loading: dict[int, int] = {}
    is_huge, slow_until = None, 0
    for at, (low, high) in enumerate(words):
        opcode, operation = low & 0xFFF, low & _OPERATION
        if loading and (back := [each for each in loading if high >> 52 + each & 1]):
            code.awaited[at] = max(map(loading.pop, back))
        if kind := KINDS.get(operation):
            code.kinds[at] = kind
            if kind in ("loads", "scratch") and (scoreboard := high >> 46 & 7) < _SCOREBOARDS:
                loading[scoreboard] = at
        if opcode in (_BRA, _BRA_U, _CALL):
            target = at + 1 + _offset(low, high, generation) // INSTRUCTION_BYTES
            # A call with no function at its target is a jump.
            if opcode == _CALL and target in starts:
                if not any(sign in starts[target] for sign in _RARE_CALLEES):
                    code.calls[at] = target
            elif (low >> 12 & 15) - _NOT == is_huge and target - at in _HUGE_ANGLE_PATH:
                code.branches[at], slow_until = Branch((target,), False), max(slow_until, target)
            else:
                code.branches[at] = _branch(low, high, target)
        elif opcode in (_EXIT, _RET, *_SWITCHES):
            code.branches[at] = Branch((), _is_conditional(low, high), low >> 12 & 7)
        elif operation in (_FSETP, _ISETP, _DSETP, _UISETP):
            predicate = high >> 17 & 7
            if operation == _FSETP and low >> 32 == _HUGE_ANGLE:
                is_huge = predicate
            elif operation != _UISETP and predicate == is_huge and at >= slow_until:
                is_huge = None
            if operation in (_ISETP, _UISETP):
                code.comparisons[at] = _comparison(low, predicate)
        elif (operation < _FIRST_CONTROL and operation != _PLOP3) or (
            operation in _LOADS_OF_ANY_SPACE
        ):
            code.writes[at] = _write(low, high)
    code.entries += accumulate(len(text) // INSTRUCTION_BYTES for text in texts[:-1])
    _join_cases(code, [at for at in code.branches if words[at][0] & 0xFFF in _SWITCHES], starts)
    return code


def _signed(value: int, bits: int) -> int:
    return (value & (1 << bits) - 1) - ((value >> bits - 1 & 1) << bits)


def _offset(low: int, high: int, generation: int) -> int:
    """In bytes, from the next instruction."""
    words = _signed((high << 64 | low) >> 34, 48)
    return 4 * (words << 8 | low >> 16 & 255 if generation >= _HOPPER else words)


def _is_conditional(low: int, high: int) -> bool:
    return low >> 12 & 15 != _TRUE or high >> 23 & 15 != _TRUE


def _branch(low: int, high: int, target: int) -> Branch:
    """A warp is taken to be converged where its threads must exchange values."""
    opcode, mode = low & 0xFFF, low >> 32 & 3
    if opcode == _BRA_U:
        return Branch((target,), True, _UNIFORM + (low >> 24 & 7))
    if opcode == _BRA and mode == _IF_DIVERGED:
        return Branch((), True)
    is_certain = opcode == _BRA and mode == _IF_CONVERGED and low >> 12 & 15 == _TRUE
    return Branch((target,), not is_certain and _is_conditional(low, high), low >> 12 & 7)


def _bank(low: int) -> int:
    return _UNIFORM if low & 0x180 == 0x80 else 0


def _is_zero(low: int) -> bool:
    """Of its second source, which is a register."""
    return low >> 32 & 255 in (_UNIFORM_ZEROS if _bank(low) else (_ZERO,))


def _comparison(low: int, predicate: int) -> Comparison:
    form, bank = low >> 9 & 7, _bank(low)
    bound = 0 if form == _FROM_REGISTER and _is_zero(low) else None
    bound = _signed(low >> 32, 32) if form == _FROM_IMMEDIATE else bound
    return Comparison(bank + predicate, bank + (low >> 24 & 255), bound)


def _write(low: int, high: int) -> Write:
    opcode, destination, source = low & 0xFFF, low >> 16 & 255, low >> 24 & 255
    register = _bank(low) + destination
    if opcode in _MOVES or (opcode in _MULTIPLY_ADDS and source == _ZERO):
        return Write(register, constant=_signed(low >> 32, 32))
    if opcode in _ADDS and source == destination:
        return Write(register, step=_signed(low >> 32, 32))
    if opcode in _LOGIC and high >> 8 & 255 == _AND:
        return Write(register, mask=low >> 32)
    is_cleared = opcode == _CS2R or (opcode == _IMAD and source == high & 255 == _ZERO)
    return Write(register, 0 if is_cleared or (opcode in _COPIES and _is_zero(low)) else None)


def _join_cases(code: MachineCode, switches: list[int], functions: Mapping[int, str]) -> None:
    """A switch's table is elsewhere. Its cases are the later code that nothing else leads to."""
    led_to = {*functions, *(target for each in code.branches.values() for target in each.targets)}
    cases = [at + 1 for at, each in code.branches.items() if not each.falls_through]
    for switch in switches:
        end = min((start for start in functions if start > switch), default=code.length)
        own = (case for case in cases if switch < case < end and case not in led_to)
        code.branches[switch] = Branch(tuple(own), True)
