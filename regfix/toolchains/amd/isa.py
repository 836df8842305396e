"""Reads what the work of a kernel depends on out of AMD GPU assembly."""

import re
from collections.abc import Iterator, Mapping

from regfix.toolchains.loops import Branch, Comparison, Write
from regfix.toolchains.machine_code import Kind, MachineCode

LABEL = re.compile(r"([.\w$]+):")
INSTRUCTION = re.compile(r"\s+([a-z]\w*)\s*([^;]*)")
CALLEE = re.compile(r"([\w.$]+)@(?:gotpc)?rel32@lo")
NEVER_FALLS_THROUGH = ("s_branch", "s_endpgm", "s_setpc_b64")

_KIND = re.compile(
    # Before gfx940, scratch is reached through a buffer, which HIP has no other use for.
    r"(?P<scratch>(scratch|buffer)_(load|store))|(?P<loads>(global|flat|image)_(load|sample))"
    r"|(?P<stores>(global|flat|image|buffer)_(store|atomic))"
    r"|(?P<arithmetic>v_(?!cmp|cvt|mov)\w*_b?f(16|32|64))"
)
_KINDS: dict[str | None, Kind] = {k: k for k in ("scratch", "loads", "stores", "arithmetic")}
# These only pace the others.
_IDLE = ("s_wait", "s_nop", "s_delay_alu", "s_clause")
_PENDING = re.compile(r"vmcnt\((\d+)\)|s_wait_loadcnt (\w+)")
_LONG_JUMP = re.compile(r"\((\.LBB\w+)-\.Lpost_getpc\d+\)&")
_NUMBER = re.compile(r"-?(0x[\da-f]+|\d+)$")
_RANGE = re.compile(r"([sv])\[(\d+):\d+\]")
_ADD = re.compile(r"[sv]_add(k|_co|_nc|k_co)?_[iu](32|64)")


def code_lines(body: str) -> list[str]:
    return body.partition("\n.Lfunc_end")[0].splitlines()


def numbered(body: str) -> Iterator[int]:
    """The line of each instruction that `decode` gives an index."""
    for number, line in enumerate(code_lines(body)):
        if (found := INSTRUCTION.match(line)) and not found[1].startswith(_IDLE):
            yield number


def decode(bodies: Mapping[str, str]) -> MachineCode:
    """Of the first function, with the others as its callees."""
    decoder = _Decoder()
    for name, body in bodies.items():
        decoder.labels[name] = decoder.code.length
        for line in code_lines(body):
            decoder.read(line)
    return decoder.finished()


class _Decoder:
    def __init__(self) -> None:
        self.code = MachineCode()
        self.labels: dict[str, int] = {}
        self._jumps: dict[int, str] = {}
        self._calls: dict[int, str] = {}
        # Memory instructions end in order. Each is here by its index if it is a load.
        self._in_flight: list[int | None] = []
        self._callee = self._far_label = ""

    def read(self, line: str) -> None:
        if label := LABEL.match(line):
            self.labels[label[1]] = self.code.length
        elif found := INSTRUCTION.match(line):
            if not found[1].startswith(_IDLE):
                self._instruction(found[1], found[2].strip())
                self.code.length += 1
            elif pending := _PENDING.search(line):
                self._wait(int(pending[1] or pending[2], 0))

    def finished(self) -> MachineCode:
        code, labels = self.code, self.labels
        for at, label in self._jumps.items():
            targets = (labels[label],) if label in labels else ()
            code.branches[at] = code.branches[at]._replace(targets=targets)
        code.calls = {at: labels[name] for at, name in self._calls.items() if name in labels}
        return code

    def _wait(self, left: int) -> None:
        done = max(len(self._in_flight) - left, 0)
        if loads := [at for at in self._in_flight[:done] if at is not None]:
            self.code.awaited[self.code.length] = loads[-1]
        del self._in_flight[:done]

    def _instruction(self, opcode: str, text: str) -> None:
        code, at = self.code, self.code.length
        if found := _KIND.match(opcode):
            code.kinds[at] = kind = _KINDS[found.lastgroup]
            if kind != "arithmetic":
                self._in_flight.append(at if "_load" in opcode or kind == "loads" else None)
        elif opcode.startswith(("s_cbranch", *NEVER_FALLS_THROUGH)):
            condition = "scc" if "_scc" in opcode else "vector"
            code.branches[at] = Branch((), opcode not in NEVER_FALLS_THROUGH, condition)
            self._jumps[at] = self._far_label if opcode == "s_setpc_b64" else text
            self._far_label = ""
        elif opcode == "s_swappc_b64":
            self._calls[at] = self._callee
        elif callee := CALLEE.search(text):
            self._callee = callee[1]
        elif far := _LONG_JUMP.search(text):
            self._far_label = far[1]
        else:
            self._integer(opcode, _RANGE.sub(r"\1\2", text).split(", "))

    def _integer(self, opcode: str, operands: list[str]) -> None:
        code, at, first = self.code, self.code.length, operands[0]
        number = next((_signed(each, opcode) for each in operands if _NUMBER.match(each)), None)
        if opcode.startswith(("s_cmp", "v_cmp")):
            compared = next((each for each in operands[-2:] if not _NUMBER.match(each)), None)
            condition = "scc" if opcode[0] == "s" else "vector"
            code.comparisons[at] = Comparison(condition, compared, number)
        elif number is None:
            code.writes[at] = Write(first)
        elif _ADD.match(opcode) and (first in operands[1:] or len(operands) == 2):
            code.writes[at] = Write(first, step=number)
        elif opcode.startswith(("s_and_b", "v_and_b")):
            code.writes[at] = Write(first, mask=number)
        else:
            code.writes[at] = Write(first, number if opcode[1:].startswith("_mov") else None)


def _signed(text: str, opcode: str) -> int:
    bits = 16 if "k_" in opcode and not opcode.endswith("u32") else 32
    value = int(text, 0)
    return value - (1 << bits) if 1 << bits - 1 <= value < 1 << bits else value
