"""An estimate of the registers that are live at each statement, from the source alone.

It leaves out addresses, the temporaries of an expression, and what inlining and unrolling add.
So it shows where the pressure is, and the compiler says how much.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from tree_sitter import Node

from regfix.analysis.effects.events import Access, Address, Region, Space
from regfix.analysis.effects.summary import effects_of
from regfix.analysis.flow.dependence import overlap_need
from regfix.analysis.flow.statements import defined_by
from regfix.analysis.flow.variables import is_own, offset_of
from regfix.analysis.launch.aliasing import restricted_in
from regfix.analysis.pressure.uniformity import is_container, origins_of, parts_of
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.queries import declared_types
from regfix.semantic.scopes import Variable
from regfix.source.syntax import LOOPS


@dataclass(frozen=True)
class LiveValue:
    # A variable, or the text of a load that the compiler keeps for its next use.
    name: str
    variable: Variable | None
    # 32-bit registers.
    words: int
    # The same in every lane, so it can stay in scalar registers or constant memory.
    uniform: bool
    # Lines.
    first: int
    last: int

    @property
    def registers(self) -> int:
        return 0 if self.uniform else self.words


@dataclass(frozen=True)
class Liveness:
    # Each statement, condition and loop header in order, with the registers live after it.
    points: list[tuple[Node, int]]
    # With the first and last point after which each is live.
    ranges: list[tuple[LiveValue, int, int]]
    function: Function

    @cached_property
    def by_line(self) -> dict[int, int]:
        """The most registers that are live on each line that has code."""
        lines: dict[int, int] = {}
        file = self.function.file
        for node, registers in self.points:
            for line in range(file.line(node.start_byte), file.line(node.end_byte - 1) + 1):
                lines[line] = max(lines.get(line, 0), registers)
        return lines

    @cached_property
    def peak(self) -> int:
        return max((registers for _, registers in self.points), default=0)

    @property
    def peak_line(self) -> int:
        at_peak = (line for line, live in self.by_line.items() if live == self.peak)
        return next(at_peak, self.function.line)

    @property
    def live_at_peak(self) -> list[LiveValue]:
        """The costliest first: the widest, then the longest-lived."""
        at = next((n for n, (_, live) in enumerate(self.points) if live == self.peak), 0)
        live = (value for value, start, end in self.ranges if start <= at <= end)
        return sorted(live, key=lambda v: (-v.registers, v.first - v.last, v.first))


@derived
def liveness_of(function: Function) -> Liveness:
    points = _points(function.body)
    ranges = [*_variable_ranges(function, points), *_load_ranges(function, points)]
    changes = [0] * (len(points) + 1)
    for value, start, end in ranges:
        changes[start] += value.registers
        changes[end + 1] -= value.registers
    live = zip((point.node for point in points), accumulate(changes), strict=False)
    return Liveness(list(live), ranges, function)


def words_of(function: Function, variable: Variable) -> int:
    if not is_own(function, variable):
        return 0
    return max(-(-(each.size or 4) // 4) for each in declared_types(function, variable))


def spelled(address: Address) -> str:
    name = address.root if isinstance(address.root, str) else address.root.name
    for terms, offset in address.steps:
        if terms == ".":
            name += f".{offset}"
        else:
            name += f"[{terms}{offset:+}]" if terms and offset else f"[{terms or offset}]"
    return name


@dataclass
class _Extent:
    """A loop, or a branch, by its first and last point."""

    start: int
    end: int = 0


@dataclass(frozen=True)
class _Point:
    node: Node
    # What follows it there is sure to run after it.
    branch: _Extent
    loops: tuple[_Extent, ...]

    def held_until(self, index: int, since: int) -> int:
        """The last point after which a value is live, if it is read here."""
        return next((loop.end for loop in self.loops if loop.start > since), index - 1)


def _points(body: Node) -> list[_Point]:
    points: list[_Point] = []
    pending: list[_Point | _Extent] = [whole := _Extent(0), _Point(body, whole, ())]
    while pending:
        item = pending.pop()
        if isinstance(item, _Extent):
            item.end = len(points) - 1
        elif not is_container(item.node):
            points.append(item)
        else:
            extent = _Extent(len(points))
            pending.append(extent)
            loops = (*item.loops, extent) if item.node.type in LOOPS else item.loops
            if item.node.type == "for_statement":
                # Its first part runs once.
                extent.start += item.node.child_by_field_name("initializer") is not None
            pending += [_Point(part, extent, loops) for part in parts_of(item.node)[::-1]]
    return points


def _variable_ranges(
    function: Function, points: list[_Point]
) -> Iterator[tuple[LiveValue, int, int]]:
    # For each variable, the definitions that may reach here: their point, and their branch's end.
    reaching: dict[Variable, list[tuple[int, int]]] = defaultdict(list)
    spans: dict[Variable, dict[int, int]] = defaultdict(dict)
    for index, point in enumerate(points):
        effects = effects_of(function, point.node)
        touched = {a.region.variable for a in effects.accesses if a.region.space is Space.LOCAL}
        for variable in effects.reads & touched:
            definitions = reaching[variable]
            while len(definitions) > 1 and definitions[-1][1] < index:
                definitions.pop()
            # A parameter may still hold its argument.
            arrives = not definitions or (variable.is_parameter and definitions[-1][1] < index)
            since = -1 if arrives else definitions[-1][0]
            if definitions or variable.is_parameter:
                until = point.held_until(index, since)
                spans[variable][since] = max(spans[variable].get(since, -1), until)
        defined = defined_by(function, point.node)
        for variable in effects.writes & touched:
            is_bare = variable.declaration == point.node and variable not in defined
            if variable in defined or not (is_bare or reaching[variable] or variable.is_parameter):
                reaching[variable].append((index, point.branch.end))
    varying = origins_of(function).varying
    for variable in sorted(spans, key=offset_of):
        for start, end in _joined(spans[variable]):
            lines = _lines(function, points, start, end)
            words, uniform = words_of(function, variable), variable not in varying
            if words:
                yield LiveValue(variable.name, variable, words, uniform, *lines), max(start, 0), end


def _joined(spans: dict[int, int]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans.items()):
        if joined and start <= joined[-1][1] + 1:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        elif end >= max(start, 0):
            joined.append((start, end))
    return joined


def _load_ranges(function: Function, points: list[_Point]) -> Iterator[tuple[LiveValue, int, int]]:
    """A load that is written twice is made once, unless a store in between may change it."""
    changed: dict[Variable | Region, int] = {}
    stored: dict[Region, int] = {}
    first: dict[Access, int] = {}
    spans: dict[tuple[Access, int], int] = {}
    for index, point in enumerate(points):
        effects = effects_of(function, point.node)
        for access in dict.fromkeys(effects.accesses):
            if access.stores or not access.address or access.region not in effects.loads:
                continue
            since = first.get(access, -1)
            is_stale = (
                since < 0
                or points[since].branch.end < index
                or any(changed.get(variable, -1) >= since for variable in access.address.inputs)
                or any(at >= since and _may_change(function, r, access) for r, at in stored.items())
            )
            if is_stale:
                first[access] = index
            else:
                spans[access, since] = index - 1
        changed |= dict.fromkeys(effects.writes, index)
        stored |= dict.fromkeys(effects.stores, index)
        if effects.synchronizes:
            first.clear()
    varying = origins_of(function).varying
    for (access, start), end in spans.items():
        if address := access.address:
            uniform = address.inputs.isdisjoint(varying) and "hreadIdx" not in spelled(address)
            lines = _lines(function, points, start, end)
            yield LiveValue(spelled(address), None, access.words, uniform, *lines), start, end


def _may_change(function: Function, stored: Region, load: Access) -> bool:
    need = overlap_need(function, stored, load.region)
    return need is not None and need.isdisjoint(restricted_in(function))


def _lines(function: Function, points: list[_Point], start: int, end: int) -> tuple[int, int]:
    line = function.file.line
    first = line(points[start].node.start_byte) if start >= 0 else function.line
    return first, line(points[min(end + 1, len(points) - 1)].node.end_byte - 1)
