"""Decoded machine code of any vendor, and the work that it comes to."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from regfix.gpu.work import COUNTS, Work
from regfix.toolchains.loops import Block, Control, blocks_from

# The count of `Work` that an instruction adds to.
Kind = Literal["arithmetic", "loads", "stores", "scratch"]


@dataclass
class MachineCode(Control):
    """A kernel, which starts at 0, followed by its callees."""

    # Where the functions start that run once for certain.
    entries: list[int] = field(default_factory=lambda: [0])
    kinds: dict[int, Kind] = field(default_factory=dict)
    # Where the callee starts. Calls that are seldom made are left out.
    calls: dict[int, int] = field(default_factory=dict)
    # The latest of the global or scratch loads that an instruction must wait for.
    awaited: dict[int, int] = field(default_factory=dict)

    def work(self) -> Work:
        counts = dict.fromkeys(COUNTS, 0.0)
        blocks, guesses = self._blocks()
        has_scratch_in_loop, last_wait = False, -1
        for block in blocks:
            counts["instructions"] += len(block.indices) * block.runs
            for kind in filter(None, map(self.kinds.get, block.indices)):
                counts[kind] += block.runs
                has_scratch_in_loop |= block.in_loop and kind == "scratch"
            for at in filter(self.awaited.__contains__, block.indices):
                # A load that had started before the last wait has come back meanwhile.
                if not self.awaited[at] < last_wait <= at:
                    counts["waits"] += block.runs
                    last_wait = at
        return Work(
            **counts,
            has_scratch_in_loop=has_scratch_in_loop,
            guessed_loops=len(guesses),
            guessed_trips=sum(guesses),
        )

    def scratch_accesses(self) -> dict[int, bool]:
        """Whether each is in a loop."""
        blocks, _ = self._blocks()
        indexed = ((at, block.in_loop) for block in blocks for at in block.indices)
        return {at: in_loop for at, in_loop in indexed if self.kinds.get(at) == "scratch"}

    def _blocks(self) -> tuple[list[Block], list[float]]:
        """As `blocks_from`, with the callees'. A call back to a caller counts for nothing."""
        found: list[Block] = []
        guesses: list[float] = []
        functions: dict[int, list[Block]] = {}
        callers_last: list[int] = []

        def visit(entry: int) -> None:
            functions[entry], own = blocks_from(entry, self)
            guesses.extend(own)
            for _, callee in self._calls_in(functions[entry]):
                if callee not in functions:
                    visit(callee)
            callers_last.append(entry)

        for entry in dict.fromkeys(self.entries):
            visit(entry)
        runs, looped = defaultdict(float, dict.fromkeys(self.entries, 1.0)), set[int]()
        for entry in reversed(callers_last):
            blocks = [
                Block(each.indices, each.runs * runs[entry], each.in_loop or entry in looped)
                for each in functions[entry]
            ]
            for block, callee in self._calls_in(blocks):
                runs[callee] += block.runs
                looped |= {callee} if block.in_loop else set()
            found += blocks
        return found, guesses

    def _calls_in(self, blocks: list[Block]) -> Iterator[tuple[Block, int]]:
        for block in blocks if self.calls else ():
            yield from ((block, self.calls[at]) for at in block.indices if at in self.calls)
