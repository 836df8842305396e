"""The trace of each body, made after those of the functions that it calls."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from regfix.analysis.effects.points_to import ANYWHERE, NOWHERE, Cell, Cells, PointsTo
from regfix.analysis.effects.tracer import Mark, Summary, Touch, Tracer, listed_behaviour
from regfix.semantic.configurations import Group
from regfix.semantic.doubts import standing
from regfix.semantic.instances import checked_body
from regfix.semantic.kinds import Op, Storage
from regfix.semantic.program import Program
from regfix.semantic.programming_model import Flag
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.unknown import Budget, Unknown
from regfix.semantic.variation import variation_of

_STEPS_A_NODE, _MOST_CALLEES = 24, 4000
_OWN_FLAGS = (Flag.RETURNS, Flag.LEAVES, Flag.ENTERED, Flag.UNREADABLE)


@dataclass(eq=False)
class Trace:
    body: Body
    pointers: PointsTo
    events: list[Touch | Mark]
    places: dict[Node, Cells]
    returned: Cells
    # Some of its text was not read, or may be read otherwise in another build.
    is_doubted: bool

    @cached_property
    def own(self) -> frozenset[Symbol]:
        return frozenset({*self.body.parameters, *self.body.declared})

    @cached_property
    def summary(self) -> Summary:
        pointers, found = self.pointers, Summary(self.body.parameters)
        # A closure that outlives the call takes its variables along.
        pointers.leak(frozenset(filter(self._is_own, self.returned)))
        for event in self.events:
            if isinstance(event, Mark):
                found.flags |= {event.flag} - set(_OWN_FLAGS)
            elif not self._is_own(event.cell) and not _is_constant(event.cell):
                found.touches.add((event.cell, event.stores))
        found.flags |= {Flag.OPAQUE} if self.is_doubted else set()
        for cell, targets in pointers.held.items():
            if targets and not self._is_own(cell):
                found.held[cell] = self._outside(targets)
        found.leaked = self._outside(frozenset(pointers.leaked)) - ANYWHERE
        found.returned = self._outside(self.returned) | (ANYWHERE if self.is_doubted else NOWHERE)
        return found

    def _is_own(self, cell: Cell) -> bool:
        root = cell.root
        is_variable = isinstance(root, Symbol) and root.is_local and root in self.own
        return (is_variable or isinstance(root, Node)) and not cell.depth

    def _outside(self, cells: Cells) -> Cells:
        kept = frozenset(cell for cell in cells if not self._is_own(cell))
        return kept if kept == cells else kept | ANYWHERE


def trace_of(program: Program, root: Body, decided: frozenset[Group]) -> Trace | Unknown:
    """A call back into a function that is still being traced is opaque."""
    key = (Trace, decided)
    pending, entered = [root], set[Body]()
    while pending:
        body = pending[-1]
        if key in body.derived:
            pending.pop()
        elif body not in entered and len(entered) < _MOST_CALLEES:
            entered.add(body)
            pending += [each for each in _callees(program, body) if each not in entered]
        else:
            body.derived[key] = _traced(program, pending.pop(), decided)
    found: Trace | Unknown = root.derived[key]
    return found


def _callees(program: Program, body: Body) -> Iterator[Body]:
    called = [node.symbol for node in body.nodes if node.op in (Op.CALL, Op.CONSTRUCT)]
    layouts = filter(None, (node.type.layout for node in body.nodes))
    called += [body.model.symbol(n) for layout in layouts for n in layout.destructors]
    for symbol in filter(None, dict.fromkeys(called)):
        is_listed = listed_behaviour(program.language, symbol)
        if not is_listed and (found := _body_of(program, body, symbol)):
            yield found


def _body_of(program: Program, caller: Body, callee: Symbol) -> Body | None:
    is_read = program.language.runs_as_written(callee)
    found = checked_body(program, caller.model, callee.number) if is_read else None
    return found if isinstance(found, Body) else None


def _traced(program: Program, body: Body, decided: frozenset[Group]) -> Trace | Unknown:
    def summary_of(callee: Symbol) -> Summary | None:
        found = _body_of(program, body, callee)
        trace = found and found.derived.get((Trace, decided))
        return trace.summary if isinstance(trace, Trace) else None

    pointers = PointsTo({symbol for symbol in body.declared if symbol.is_local})
    doubts = standing(body, variation_of(program), decided)
    # Unread text can name a member without naming `this`.
    named = {name for doubt in doubts for name in (*doubt.names, "this")}
    variables = (*body.parameters, *(symbol for _, symbol in body.mentions), *body.declared)
    pointers.leak(frozenset(Cell(v) for v in variables if v.is_local and v.name in named))
    steps = _STEPS_A_NODE * len(body.nodes) + 100
    budget = Budget(steps, f"following the pointers of `{body.symbol.name}`")
    try:
        while True:
            pointers.begin_pass()
            tracer = Tracer(body, program.language, pointers, summary_of, budget)
            tracer.run(body.root)
            if not pointers.is_stale:
                break
    except RecursionError:
        return Unknown(f"`{body.symbol.name}` nests too deeply")
    except Unknown as unknown:
        return unknown
    return Trace(body, pointers, tracer.events, tracer.places, tracer.returned, bool(doubts))


def _is_constant(cell: Cell) -> bool:
    return isinstance(cell.root, Symbol) and cell.root.storage is Storage.CONSTANT
