"""The trace of each function, settled together with those of the functions that it calls."""

from dataclasses import dataclass, replace

from regfix.analysis.tracing.calls import Summary
from regfix.analysis.tracing.events import NOWHERE, OBJECT, Access, Event, Flag, Mark, Region, Space
from regfix.analysis.tracing.forms import GENERIC
from regfix.analysis.tracing.pointers import Pointers
from regfix.analysis.tracing.tracer import Tracer
from regfix.semantic.function import Function
from regfix.semantic.program import Program, per_program
from regfix.source.syntax import field


@dataclass(frozen=True)
class Trace:
    pointers: Pointers
    events: list[Event]
    statements: dict[int, tuple[int, int, int]]
    summary: Summary


def trace_of(function: Function) -> Trace:
    settled = _settled(function.program)
    if function not in settled:
        settled.update(_Solver(settled).solve(function))
    return settled[function]


def tracer_for(function: Function) -> Tracer:
    """For one more look at part of a function."""
    return Tracer(function, trace_of(function).pointers, lambda callee: trace_of(callee).summary)


class _Solver:
    """Overloads that call each other look like recursion, so that is common.

    A call back into a function is assumed to do nothing, and that guess grows until it holds.
    """

    def __init__(self, settled: dict[Function, Trace]) -> None:
        self._settled = settled
        self._assumed: dict[Function, Summary] = {}
        self._traces: dict[Function, Trace] = {}
        self._active: set[Function] = set()

    def solve(self, root: Function) -> dict[Function, Trace]:
        while True:
            self._traces = {}
            self._summary(root)
            grown = {
                function: _joined(assumed, self._traces[function].summary)
                for function, assumed in self._assumed.items()
                if function in self._traces
            }
            if all(self._assumed[function] == summary for function, summary in grown.items()):
                return self._traces
            self._assumed |= grown

    def _summary(self, function: Function) -> Summary:
        if trace := self._settled.get(function) or self._traces.get(function):
            return trace.summary
        if function in self._active:
            idle = Tracer(function, Pointers(), self._summary)
            return self._assumed.setdefault(function, _summarized(idle))
        self._active.add(function)
        try:
            self._traces[function] = self._trace(function)
        finally:
            self._active.remove(function)
        return self._traces[function].summary

    def _trace(self, function: Function) -> Trace:
        pointers = Pointers()
        while True:
            pointers.begin_pass()
            tracer = Tracer(function, pointers, self._summary)
            tracer.run_function()
            if not pointers.stale:
                return Trace(pointers, tracer.events, tracer.statements, _summarized(tracer))


def _summarized(tracer: Tracer) -> Summary:
    function, pointers = tracer.function, tracer.pointers
    events: set[Event] = set()
    for event in set(tracer.events):
        if isinstance(event, Access):
            if event.region.space not in (Space.LOCAL, Space.CONSTANT):
                events.add(Access(event.region, event.stores))
        elif event.flag in (Flag.SYNCHRONIZES, Flag.OPAQUE, Flag.HALTS):
            events.add(event)
        elif event.flag is Flag.UNREADABLE:
            events.add(Mark(Flag.OPAQUE))
            given = (Region(Space.POINTEE, v) for v in function.parameters if v)
            pointers.leak(frozenset({OBJECT, *given}))
    result = tracer.forms.declared(function.node, field(function.node, "declarator"))
    if result.name == "auto":
        result = result._replace(name="", volatile="volatile" in function.names_used)
    return Summary(
        frozenset(events),
        tuple((v, tracer.form_of(v) if v else GENERIC) for v in function.parameters),
        NOWHERE.union(r for r in pointers.leaked if r.space is not Space.LOCAL),
        NOWHERE.union(r for r in pointers.returned if r.space is not Space.LOCAL),
        result,
    )


def _joined(first: Summary, second: Summary) -> Summary:
    return replace(
        first,
        events=first.events | second.events,
        kept=first.kept | second.kept,
        returned=first.returned | second.returned,
    )


@per_program
def _settled(program: Program) -> dict[Function, Trace]:
    return {}
