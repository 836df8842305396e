"""What a piece of code may read, write and do, through macros and calls, in every build."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from regfix.analysis.tracing.events import UNKNOWN, Access, Event, Flag, Region, Space
from regfix.analysis.tracing.forms import Form
from regfix.analysis.tracing.traces import trace_of, tracer_for
from regfix.semantic.function import Function, per_function
from regfix.semantic.scopes import Variable

__all__ = [
    "UNKNOWN",
    "Effects",
    "Region",
    "Space",
    "effects_of",
    "escapes",
    "form_of",
    "summary_of",
]

_JUMPS = frozenset({Flag.RETURNS, Flag.HALTS, Flag.LEAVES, Flag.ENTERED, Flag.UNREADABLE})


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
        """An unknown call, `asm`, or an unreadable macro. It loads and stores UNKNOWN."""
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


def effects_of(function: Function, node: Node) -> Effects:
    """Of a statement, or of an expression whose value is used."""
    known = _known(function)
    if node.id not in known:
        trace = trace_of(function)
        if node.id in trace.statements:
            start, end, level = trace.statements[node.id]
            known[node.id] = _gathered(function, trace.events[start:end], level)
        else:
            tracer = tracer_for(function)
            tracer.run([node])
            known[node.id] = _gathered(function, tracer.events, 0)
    return known[node.id]


@per_function
def summary_of(function: Function) -> Effects:
    """Of a call. What it does through a pointer or reference parameter is in the POINTEE space."""
    return _effects(trace_of(function).summary.events, 0, frozenset(), frozenset())


def escapes(function: Function, variable: Variable) -> bool:
    """Whether a pointer, reference or closure may be kept that gives the variable another name."""
    return variable in _aliased(function)


def form_of(function: Function, variable: Variable) -> Form:
    """What the variable is behind its typedefs, macros and `auto`."""
    pointers = trace_of(function).pointers
    return pointers.forms.get(variable) or tracer_for(function).form_of(variable)


def _gathered(function: Function, events: Iterable[Event], level: int) -> Effects:
    return _effects(events, level, _locals(function), _leaked(function))


def _effects(
    events: Iterable[Event], level: int, own: frozenset[Variable], leaked: frozenset[Variable]
) -> Effects:
    reads: set[Variable] = set()
    writes: set[Variable] = set()
    loads: set[Region] = set()
    stores: set[Region] = set()
    flags, accesses = set(), []
    for event in events:
        if not isinstance(event, Access):
            if event.level <= level:
                flags.add(event.flag)
        elif event.region.space is Space.LOCAL:
            if event.region.variable in own:
                (writes if event.stores else reads).add(event.region.variable)
                accesses.append(event)
        else:
            accesses.append(event)
            if event.region.space is not Space.CONSTANT:
                (stores if event.stores else loads).add(event.region)
    if Flag.OPAQUE in flags or Flag.UNREADABLE in flags:
        loads.add(UNKNOWN)
        stores.add(UNKNOWN)
        accesses += [Access(UNKNOWN, False), Access(UNKNOWN, True)]
    everything = Flag.UNREADABLE in flags
    return Effects(
        own if everything else frozenset(reads | leaked if UNKNOWN in loads else reads),
        own if everything else frozenset(writes | leaked if UNKNOWN in stores else writes),
        frozenset(loads),
        frozenset(stores),
        frozenset(flags),
        tuple(accesses),
    )


@per_function
def _known(function: Function) -> dict[int, Effects]:
    return {}


@per_function
def _locals(function: Function) -> frozenset[Variable]:
    """With those that it captures, and without those inside its macros."""
    outer = function.owner.scopes.variables if function.is_lambda and function.owner else []
    return frozenset([*function.scopes.variables, *outer])


@per_function
def _leaked(function: Function) -> frozenset[Variable]:
    leaked = trace_of(function).pointers.leaked
    return _locals(function) & {r.variable for r in leaked if r.space is Space.LOCAL}


@per_function
def _aliased(function: Function) -> set[Variable]:
    return trace_of(function).pointers.aliased()
