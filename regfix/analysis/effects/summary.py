"""What a piece of a function may read, write and do, in every instantiation and every build."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tree_sitter import Node

from regfix.analysis.effects.addresses import Element, element_at
from regfix.analysis.effects.events import THREAD_INDEX, UNKNOWN, Access, Address, Region, Space
from regfix.analysis.effects.points_to import THREAD, Cell
from regfix.analysis.effects.solver import Trace, trace_of
from regfix.analysis.effects.tracer import Mark, Touch
from regfix.semantic.derived import EMPTY, derived
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kernel_names import stated_facts
from regfix.semantic.kinds import Op, Sort, Storage, Trait
from regfix.semantic.programming_model import Flag
from regfix.semantic.queries import declared_types, is_doubted
from regfix.semantic.scopes import Variable
from regfix.semantic.statements import is_whole_statement
from regfix.semantic.symbols import symbols_of
from regfix.semantic.tree import Body, Symbol
from regfix.semantic.unknown import Unknown
from regfix.source.syntax import field, holds, text, unparenthesized

_JUMPS = frozenset({Flag.RETURNS, Flag.HALTS, Flag.LEAVES, Flag.ENTERED, Flag.UNREADABLE})
_SPACES = {
    Storage.STATIC: Space.GLOBAL,
    Storage.SHARED: Space.SHARED,
    Storage.CONSTANT: Space.CONSTANT,
}


@dataclass(frozen=True)
class Effects:
    """Everything that may happen; nothing here is sure to."""

    # Automatic locals and parameters, whole, also through pointers and references to them.
    # A declaration writes its variable. Indexing a pointer reads the pointer.
    reads: frozenset[Variable]
    writes: frozenset[Variable]
    # All other storage that a kernel can change. `Region.variable` is the root parameter.
    loads: frozenset[Region]
    stores: frozenset[Region]
    flags: frozenset[Flag]
    # In order, with the elements where they are known.
    accesses: tuple[Access, ...]

    def __add__(self, other: "Effects") -> "Effects":
        return Effects(
            self.reads | other.reads,
            self.writes | other.writes,
            self.loads | other.loads,
            self.stores | other.stores,
            self.flags | other.flags,
            self.accesses + other.accesses,
        )

    @cached_property
    def opaque(self) -> bool:
        """Code that is not in sight, or not modelled. It loads and stores UNKNOWN."""
        return Flag.OPAQUE in self.flags or Flag.UNREADABLE in self.flags

    @cached_property
    def synchronizes(self) -> bool:
        """A barrier, fence, atomic, volatile access, warp operation, clock or output."""
        return Flag.SYNCHRONIZES in self.flags

    @property
    def jumps(self) -> bool:
        """Control may leave it other than at its end, or enter other than at its start."""
        return not self.flags.isdisjoint(_JUMPS)

    @cached_property
    def by_region(self) -> dict[Region, set[Access]]:
        grouped: dict[Region, set[Access]] = {}
        for access in self.accesses:
            grouped.setdefault(access.region, set()).add(access)
        return grouped

    @property
    def is_pure(self) -> bool:
        """It changes nothing, so it may be dropped or repeated in place. It may read and load."""
        return not (self.writes or self.stores or self.flags)

    @property
    def names_thread(self) -> bool:
        return THREAD_INDEX in self.by_region


def effects_of(function: Function, node: Node) -> Effects:
    """Of a statement, or of an expression whose value is used."""
    return _traces(function).effects(node)


def storage_of(function: Function, place: Node) -> frozenset[Region] | None:
    """Where an expression's own bytes may be. None if it is, or may be, a temporary."""
    return _traces(function).storage(place)


def escapes(function: Function, variable: Variable) -> bool:
    """Whether a pointer, reference or closure may be kept that gives the variable another name."""
    return variable in _traces(function).aliased


def is_leaked(function: Function, variable: Variable) -> bool:
    """Whether its address may get to where it is not followed."""
    return variable in _traces(function).leaked


def is_reseated(function: Function, pointer: Variable) -> bool:
    """Whether a parameter may be made to point to other data than it was given."""
    meanings = symbols_of(function).meanings(pointer)
    traces = _traces(function).all
    if any(t.pointers.held[Cell(s)] - {Cell(s, 1)} for t in traces for s in meanings):
        return True
    return escapes(function, pointer) and pointer in effects_of(function, function.body).writes


class _Log:
    """One trace's events, by where they happen."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._order = sorted(range(len(trace.events)), key=lambda n: trace.events[n].at.start)
        self._starts = [trace.events[n].at.start for n in self._order]

    def between(self, start: int, end: int) -> Iterator[Touch | Mark]:
        inside = self._order[bisect_left(self._starts, start) : bisect_right(self._starts, end)]
        events = (self.trace.events[n] for n in sorted(inside))
        return (event for event in events if event.at.end <= end)


class _Traces:
    def __init__(self, function: Function) -> None:
        self._function = function
        self._symbols = symbols_of(function)
        self._instances = instances = instances_of(function)
        traces = (trace_of(function.program, body, instances.decided) for body in instances.all)
        self._logs = {trace.body: _Log(trace) for trace in traces if not isinstance(trace, Unknown)}
        self._is_complete = bool(instances.all) and len(self._logs) == len(instances.all)
        self._known: dict[int, Effects] = {}
        self._regions: dict[tuple[Cell, bool], Region | None] = {}
        self.all = [log.trace for log in self._logs.values()]
        self._everything = frozenset([*self._symbols.variables, *self._symbols.captured])

    @cached_property
    def leaked(self) -> frozenset[Variable]:
        cells = (cell for trace in self.all for cell in trace.pointers.leaked)
        return self._variables(cells) if self._is_complete else self._everything

    @cached_property
    def aliased(self) -> frozenset[Variable]:
        held = (cells for trace in self.all for cells in trace.pointers.held.values())
        return self.leaked | self._variables(cell for cells in held for cell in cells)

    def effects(self, node: Node) -> Effects:
        if node.id not in self._known:
            self._known[node.id] = self._gathered(node)
        return self._known[node.id]

    def storage(self, node: Node) -> frozenset[Region] | None:
        bodies = self._instances.around(node.start_byte, node.end_byte)
        if self.effects(node).opaque or bodies is not self._instances.bodies:
            return None
        found: set[Region | None] = set()
        for body in bodies:
            for root in body.by_span.get(unparenthesized(node).byte_range, ()):
                cells = self._logs[body].trace.places.get(root.uncast, ())
                found |= {self._region(cell, is_nested=False) for cell in cells} or {None}
        return None if None in found else frozenset(filter(None, found)) or None

    def _gathered(self, node: Node) -> Effects:
        function, start, end = self._function, node.start_byte, node.end_byte
        bodies = self._instances.around(start, end)
        is_nested = bodies is not self._instances.bodies
        accesses: list[Access] = []
        flags: set[Flag] = set()
        for body in bodies if self._is_complete else ():
            for event in (*self._logs[body].between(start, end), *self._loads(body, node)):
                if isinstance(event, Touch):
                    accesses += self._access(event, node, is_nested)
                elif not event.within or event.within.start < start or event.within.end > end:
                    flags.add(event.flag)
        is_read = self._is_complete and not is_doubted(function, node)
        if not is_read or not is_whole_statement(function, node):
            flags.add(Flag.UNREADABLE)
        if Flag.OPAQUE in flags or Flag.UNREADABLE in flags:
            accesses += [Access(UNKNOWN, False), Access(UNKNOWN, True)]
        unique = accesses if len(bodies) == 1 else dict.fromkeys(accesses)
        leaked = self.aliased if is_nested else self.leaked
        return self._effects(tuple(unique), frozenset(flags), leaked)

    def _effects(
        self, accesses: tuple[Access, ...], flags: frozenset[Flag], leaked: frozenset[Variable]
    ) -> Effects:
        variables: tuple[set[Variable], ...] = set(), set()
        regions: tuple[set[Region], ...] = set(), set()
        for region, stores, _, _ in accesses:
            if region.space is Space.LOCAL and region.variable:
                variables[stores].add(region.variable)
            elif region.space is not Space.CONSTANT:
                regions[stores].add(region)
        for stores in (False, True):
            if Flag.UNREADABLE in flags:
                variables[stores].update(self._everything)
            elif UNKNOWN in regions[stores]:
                variables[stores].update(v for v in leaked if not (stores and self._is_fixed(v)))
        sets: tuple[Collection[Any], ...] = (*variables, *regions, flags)
        reads, writes, loads, stored, flags = (frozenset(each) or EMPTY for each in sets)
        return Effects(reads, writes, loads, stored, flags, accesses)

    def _is_fixed(self, variable: Variable) -> bool:
        found = declared_types(self._function, variable)
        return bool(found) and all(t.const and not (t.layout or t.reference) for t in found)

    def _loads(self, body: Body, node: Node) -> Iterator[Touch | Mark]:
        """Of an expression that stands for storage. In the trace, what is around it loads it."""
        if not node.type.endswith(("identifier", "expression")):
            return
        node = unparenthesized(node)
        for place in body.by_span.get((node.start_byte, node.end_byte), ()):
            if place.op not in (Op.ASSIGN, Op.STEP):
                element = element_at(body, place, self._function.program.language)
                cells = self._logs[body].trace.places.get(place, ())
                yield from (Touch(place, cell, False, element) for cell in cells)
                yield from [Mark(place, Flag.SYNCHRONIZES)] * place.type.volatile

    def _access(self, touch: Touch, within: Node, is_nested: bool) -> list[Access]:
        if (key := (touch.cell, is_nested)) not in self._regions:
            self._regions[key] = self._region(*key)
        region, element = self._regions[key], touch.element
        if element and element.root.sort is Sort.FIELD:
            is_data = region == UNKNOWN and self._tells_members_apart
            region, element = (
                Region(Space.POINTEE, None, element.root.name) if is_data else region,
                None,
            )
        variable = region and region.variable
        # A macro's own variable is nothing to the code around it.
        is_inner = variable and variable.is_made_by_macro and holds(within, variable.scope)
        if region is None or is_inner:
            return []
        size = touch.at.type.size if touch.at.is_place else 4
        words = max((size or 4) // 4, 1)
        return [Access(region, touch.stores, self._address(element), words)]

    def _address(self, element: Element | None) -> Address | None:
        if element is None:
            return None
        inputs = [self._symbols.variable_of(symbol) for symbol in element.inputs]
        root = self._symbols.variable_of(element.root) or element.root.qualified
        if None in inputs:
            return None
        return Address(root, element.steps, frozenset(filter(None, inputs)) or EMPTY)

    def _region(self, cell: Cell, is_nested: bool) -> Region | None:
        root = cell.root
        if not isinstance(root, Symbol):
            return THREAD_INDEX if cell == THREAD else UNKNOWN if root is None else None
        variable = self._symbols.variable_of(root)
        if not root.is_local:
            space = _SPACES[root.storage]
            # Every `extern __shared__` array starts at the same address.
            if Trait.EXTERN in root.traits:
                return Region(space, None, "" if space is Space.SHARED else root.qualified)
            return Region(space, variable, "" if variable else root.qualified)
        is_own = any(root in trace.own for trace in self.all)
        if not is_own and not (variable and self._captures_copies):
            return None if root.name == "this" and not cell.depth else UNKNOWN
        if not cell.depth:
            return Region(Space.LOCAL, variable) if variable else None
        if cell.depth > 1 or is_nested or not (variable or root.name == "this"):
            return UNKNOWN
        if self._function.program.language.is_local_memory(root.type):
            return Region(Space.SHARED, variable)
        return Region(Space.POINTEE, variable) if variable else Region(Space.OBJECT)

    @cached_property
    def _tells_members_apart(self) -> bool:
        """Only the user can say that a functor's handles lead to different data."""
        is_const = all(Trait.CONST_METHOD in each.symbol.traits for each in self._instances.bodies)
        return is_const and bool(stated_facts(self._function).no_overlap)

    @cached_property
    def _captures_copies(self) -> bool:
        """What a kernel's lambda captures by copy are its parameters."""
        function = self._function
        captures = field(function.node, "captures")
        if captures is None or "&" in text(captures):
            return False
        types = (t for v in self._symbols.captured for t in declared_types(function, v))
        return function.is_launched or not any(t.reference for t in types)

    def _variables(self, cells: Iterable[Cell]) -> frozenset[Variable]:
        roots = (cell.root for cell in cells if not cell.depth and isinstance(cell.root, Symbol))
        return frozenset(filter(None, (self._symbols.variable_of(r) for r in roots if r.is_local)))


@derived
def _traces(function: Function) -> _Traces:
    return _Traces(function)
