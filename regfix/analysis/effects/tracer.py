"""Records what one body reads, writes and does. What is not modelled is opaque."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from regfix.analysis.effects.addresses import Element, element_at
from regfix.analysis.effects.points_to import (
    ANYWHERE,
    DEEPEST,
    NOWHERE,
    THREAD,
    Cell,
    Cells,
    PointsTo,
)
from regfix.semantic.kinds import Op, Storage, Trait
from regfix.semantic.programming_model import Behaviour, Flag, ProgrammingModel, Result
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.types import Kind, Type
from regfix.semantic.unknown import Budget

# What may hold both ends of each kind of jump or label.
_HOLDERS = {
    "break": (Op.LOOP, Op.SWITCH), "continue": (Op.LOOP,), "goto": (),
    "case": (Op.SWITCH,), "default": (Op.SWITCH,),
}  # fmt: skip


class Touch(NamedTuple):
    at: Node
    cell: Cell
    stores: bool
    element: Element | None = None


class Mark(NamedTuple):
    at: Node
    flag: Flag
    # For a jump, the loop or switch that holds both of its ends.
    within: Node | None = None


@dataclass
class Summary:
    """What a call does, in terms of the callee's parameters and of what it captures."""

    parameters: Sequence[Symbol]
    touches: set[tuple[Cell, bool]] = field(default_factory=set)
    flags: set[Flag] = field(default_factory=set)
    held: dict[Cell, Cells] = field(default_factory=dict)
    leaked: Cells = NOWHERE
    # What its result may point or refer to.
    returned: Cells = NOWHERE


class Tracer:
    """A callee is summed up by the library's table, else by its body. With neither it is opaque."""

    def __init__(
        self,
        body: Body,
        language: ProgrammingModel,
        pointers: PointsTo,
        summary_of: Callable[[Symbol], Summary | None],
        budget: Budget,
    ) -> None:
        self._body = body
        self._language = language
        self._pointers = pointers
        self._summary_of = summary_of
        self._budget = budget
        self.events: list[Touch | Mark] = []
        # Of each expression that stands for storage.
        self.places: dict[Node, Cells] = {}
        self.returned = NOWHERE
        # The loops and switches around the node at hand.
        self._around: list[Node] = []
        # The variable that the temporaries at hand may live as long as.
        self._extending: Symbol | None = None

    def run(self, node: Node) -> None:
        op = node.op
        if op is Op.LOOP or op is Op.SWITCH:
            self._loop(node)
        elif op is Op.DECLARE:
            self._declare(node)
        elif op is Op.INITIALIZE:
            target, value = node.children
            is_bound = target.op is Op.MEMBER and target.named.type.reference
            given = self.place(value) if is_bound else self.value(value)
            self._store(target, self.place(target.children[0] if is_bound else target), given)
        elif op is Op.RETURN:
            for value in node.children:
                self.returned |= self._pass(self._body.symbol.type, value)
            self._mark(node, Flag.RETURNS)
        elif op is Op.JUMP or op is Op.LABEL:
            holders = (each for each in self._around[::-1] if each.op in _HOLDERS[node.detail])
            flag = Flag.LEAVES if op is Op.JUMP else Flag.ENTERED
            self.events.append(Mark(node, flag, next(holders, None)))
            self._run_all(node.children)
        elif op is Op.IF:
            self.value(node.children[0])
            self._run_all(node.children[1:])
        elif op >= Op.BLOCK or op is Op.SEQUENCE:
            self._run_all(node.children)
        elif node.is_place and not (node.type.volatile and op is not Op.ASSIGN):
            self.place(node)
        else:
            self.value(node)

    def value(self, node: Node) -> Cells:
        """Evaluates it, and gives what its value may point to."""
        self._budget.spend()
        op = node.op
        if op >= Op.BLOCK:
            self.run(node)
        elif node.is_place:
            return self._load(node, self.place(node))
        elif op is Op.THREAD and node.detail == "threadIdx":
            self.events.append(Touch(node, THREAD, False))
        elif op is Op.BINARY:
            return self._arithmetic(node)
        elif op is Op.ADDRESS:
            return self.place(node.children[0])
        elif op is Op.CAST:
            return self._ended(node, self._cast(node))
        elif op is Op.UNARY:
            return self.value(node.children[0])
        elif op is Op.STEP:
            return self._held(node, self._step(node))
        elif op in (Op.CONDITIONAL, Op.SEQUENCE):
            return self._choice(node, self.value)
        elif op in (Op.CALL, Op.CONSTRUCT):
            return self._ended(node, self._call(node))
        elif op is Op.AGGREGATE:
            return self._ended(node, self._aggregate(node))
        elif op is Op.LAMBDA:
            return NOWHERE.union(*map(self._capture, node.children))
        elif op not in (Op.CONSTANT, Op.NAME, Op.THREAD):
            return self._opaque(node)
        return NOWHERE

    def place(self, node: Node) -> Cells:
        """Evaluates it, and gives the storage that it may be. A value gets a temporary."""
        if not node.is_place:
            cells = frozenset({Cell(self._extending or node)})
            self._pointers.hold(cells, self.value(node))
            return cells
        op, parts = node.op, node.children
        if op is Op.NAME:
            cells = self._referent(node, frozenset({Cell(node.named)}))
        elif op is Op.MEMBER:
            cells = self._referent(node, self.place(parts[0]))
            if Trait.OVERLAID in node.named.traits and parts[0].type.holds_addresses:
                self._reinterpret(cells)
        elif op is Op.INDEX or op is Op.DEREFERENCE:
            cells = NOWHERE.union(*map(self.value, parts))
        elif op is Op.ASSIGN:
            given, cells = self.value(parts[1]), self.place(parts[0])
            if node.detail != "=":
                self._load(parts[0], cells)
            self._store(parts[0], cells, given, node)
        elif op is Op.STEP:
            cells = self._step(node)
        elif op is Op.CAST:
            cells = self.place(parts[0])
            if _is_punned(parts[0].type, node.type):
                self._reinterpret(cells)
        elif op in (Op.CONDITIONAL, Op.SEQUENCE):
            cells = self._choice(node, self.place)
        else:
            cells = self._call(node) if op is Op.CALL else self._opaque(node)
        self.places[node] = cells
        return cells

    def _run_all(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.run(node)

    def _mark(self, at: Node, *flags: Flag) -> None:
        self.events += [Mark(at, flag) for flag in flags]

    def _touch(self, place: Node, cells: Cells, *, stores: bool, at: Node | None = None) -> None:
        element = element_at(self._body, place, self._language)
        self.events += [Touch(at or place, cell, stores, element) for cell in cells]
        if place.type.volatile and cells:
            self._mark(at or place, Flag.SYNCHRONIZES, Flag.ORDERS, Flag.POLLS)

    def _load(self, place: Node, cells: Cells) -> Cells:
        if place.op is not Op.ASSIGN:
            self._touch(place, cells, stores=False)
        return self._held(place, cells)

    def _held(self, place: Node, cells: Cells) -> Cells:
        return self._pointers.held_in(cells) if place.type.holds_addresses else NOWHERE

    def _store(self, place: Node, cells: Cells, given: Cells, at: Node | None = None) -> None:
        self._touch(place, cells, stores=True, at=at)
        self._pointers.hold(cells, given)

    def _referent(self, node: Node, cells: Cells) -> Cells:
        """A reference is a pointer that is followed whenever it is named."""
        if not node.named.type.reference:
            return cells
        self.events += [Touch(node, cell, False) for cell in cells]
        return self._pointers.held_in(cells)

    def _reinterpret(self, cells: Cells) -> None:
        """Pointers in them may now be read as numbers, or made of numbers."""
        self._pointers.leak(self._pointers.held_in(cells))
        self._pointers.hold(cells, ANYWHERE)

    def _step(self, node: Node) -> Cells:
        target = node.children[0]
        cells = self.place(target)
        self._touch(target, cells, stores=False, at=node)
        self._touch(target, cells, stores=True, at=node)
        return cells

    def _choice(self, node: Node, evaluate: Callable[[Node], Cells]) -> Cells:
        if node.op is Op.SEQUENCE:
            self._run_all(node.children[:-1])
            return NOWHERE.union(*map(evaluate, node.children[-1:]))
        self.value(node.children[0])
        return evaluate(node.children[1]) | evaluate(node.children[2])

    def _arithmetic(self, node: Node) -> Cells:
        # A long sum nests as deep as it is long.
        spine = [node]
        while spine[-1].children[0].op is Op.BINARY:
            spine.append(spine[-1].children[0])
        targets = self.value(spine[-1].children[0])
        for link in reversed(spine):
            targets |= self.value(link.children[1])
            if targets and link.type.kind is not Kind.POINTER:
                # The distance between two pointers leads from one to the other.
                if link.detail == "-":
                    self._pointers.leak(frozenset(c for c in targets if not c.depth))
                targets = NOWHERE
        return targets

    def _cast(self, node: Node) -> Cells:
        (operand,) = node.children
        source, result = operand.type, node.type
        is_decayed = source.kind is Kind.ARRAY and result.kind is not Kind.ARRAY
        targets = self.place(operand) if is_decayed else self.value(operand)
        if result.kind is not Kind.POINTER:
            if result.kind is Kind.INT:
                self._pointers.leak(targets)
            return targets if result.holds_addresses else NOWHERE
        if source.kind is Kind.INT:
            is_null = operand.uncast.op is Op.CONSTANT and not operand.uncast.value
            return NOWHERE if is_null else ANYWHERE
        if source.element and result.element and _is_punned(source.element, result.element):
            self._reinterpret(targets)
        return targets

    def _aggregate(self, node: Node) -> Cells:
        layout = node.type.record and node.type.record.layout
        wanted = [held for _, held in layout.fields] if layout and not node.detail else []
        wanted += [each.type for each in node.children[len(wanted) :]]
        return NOWHERE.union(*map(self._pass, wanted, node.children))

    def _capture(self, capture: Node) -> Cells:
        """A call of the lambda is then taken to use the variable itself."""
        (given,) = capture.children
        if capture.detail == "?" and not self._language.is_plain_handle(capture.type):
            self._opaque(capture)
        if given.op is Op.DECLARE:
            self.run(given)
        cells = frozenset({Cell(given.named)})
        self.events += [Touch(capture, cell, False) for cell in cells]
        if capture.detail != "&" and given.named.type.reference:
            self.value(given)
        return cells

    def _declare(self, node: Node) -> None:
        symbol = node.named
        if not symbol.is_local:
            runs_code = any(n.op is Op.CALL and n.value is None for n in node.walk())
            if symbol.storage is Storage.STATIC and runs_code:
                self._opaque(node)
            return
        is_reference, outer = symbol.type.reference, self._extending
        may_extend = is_reference or (symbol.type.record and symbol.type.holds_addresses)
        is_built = all(n.op in (Op.CONSTRUCT, Op.CALL) and not n.is_place for n in node.children)
        self._extending = symbol if may_extend and (is_reference or not is_built) else None
        given = NOWHERE.union(*map(self.place if is_reference else self.value, node.children))
        self._extending, cells = outer, frozenset({Cell(symbol)})
        self.events.append(Touch(node, Cell(symbol), True, Element(symbol)))
        self._pointers.hold(cells, given)
        if symbol.type.volatile:
            self._mark(node, Flag.SYNCHRONIZES)
        if not is_reference:
            self._destroy(node, cells)

    def _ended(self, node: Node, targets: Cells) -> Cells:
        """A destructor's effects count where its object is made."""
        if node.type.innermost.record and self._destructors(node):
            cells = frozenset({Cell(node)})
            self._pointers.hold(cells, targets)
            self._destroy(node, cells)
        return targets

    def _destructors(self, node: Node) -> list[Symbol]:
        layout = node.type.layout
        found = map(self._body.model.symbol, layout.destructors if layout else ())
        is_handle = self._language.is_plain_handle(node.type)
        return [each for each in found if not (each.is_library and is_handle)]

    def _destroy(self, node: Node, cells: Cells) -> None:
        for destructor in self._destructors(node):
            if summary := self._summary_of(destructor):
                self._apply(node, summary, [cells])
            else:
                self._mark(node, Flag.OPAQUE)
                self._pointers.leak(cells)

    def _loop(self, node: Node) -> None:
        first = len(self.events)
        self.value(node.children[0])
        tested = len(self.events)
        self._around.append(node)
        self._run_all(node.children[1:])
        self._around.pop()
        is_counted = node.op is Op.SWITCH or node.children[1].op is not Op.BLOCK
        watched = self.events[first : tested if is_counted else None] if node.op is Op.LOOP else []
        if any(isinstance(event, Mark) and event.flag is Flag.POLLS for event in watched):
            self._mark(node, Flag.SIGNALS)

    def _pass(self, parameter: Type, argument: Node) -> Cells:
        """What a parameter or result of this type then leads to."""
        # Between braces, an array's decay to a pointer is not shown.
        is_lent = parameter.reference or (argument.type.kind is Kind.ARRAY and argument.is_place)
        return self.place(argument) if is_lent else self.value(argument)

    def _call(self, node: Node) -> Cells:
        callee = node.symbol
        if callee is None or node.detail:
            return self._opaque(node)
        wanted = [*callee.parameters]
        if Trait.METHOD in callee.traits and node.op is Op.CALL:
            wanted.insert(0, node.children[0].type)
        behaviour = listed_behaviour(self._language, callee)
        summary = None if behaviour else self._summary_of(callee)
        if not behaviour and (summary is None or len(node.children) > len(wanted)):
            return self._opaque(node)
        wanted += [each.type for each in node.children[len(wanted) :]]
        given = [self._pass(*pair) for pair in zip(wanted, node.children, strict=False)]
        if behaviour:
            return self._library(node, behaviour, wanted, given)
        assert summary
        if Trait.LAMBDA in callee.traits:
            is_mutable = Trait.CONST_METHOD not in callee.traits
            self.events += [Touch(node, cell, is_mutable) for cell in given[0]]
        if node.op is Op.CALL:
            if Flag.OPAQUE in summary.flags:
                self._let_result_go(node)
            return self._apply(node, summary, given)
        # The object is moved to where it is wanted, so one that points into itself is let go.
        made = frozenset({Cell(node)})
        self._apply(node, summary, [made, *given])
        held = self._pointers.held_in(made)
        if made <= held or made <= self._pointers.leaked:
            self._pointers.leak(made | self._holder(node))
        return held if node.type.holds_addresses else NOWHERE

    def _let_result_go(self, call: Node) -> None:
        """It is made in the caller's own variable, and may point into itself."""
        if call.type.record and call.type.holds_addresses and not call.is_place:
            self._pointers.leak(self._holder(call))

    def _holder(self, made: Node) -> Cells:
        holder = made.parent
        while holder and holder.op in (Op.CAST, Op.AGGREGATE, Op.CONDITIONAL):
            holder = holder.parent
        if holder and holder.op is Op.DECLARE:
            return frozenset({Cell(holder.named)})
        self._mark(made, Flag.OPAQUE)
        return NOWHERE

    def _apply(self, node: Node, summary: Summary, given: list[Cells]) -> Cells:
        pointers, passed = self._pointers, dict(zip(summary.parameters, given, strict=False))

        def mapped(cells: Iterable[Cell]) -> Cells:
            found = NOWHERE
            for root, depth in cells:
                here = passed[root] if isinstance(root, Symbol) and root in passed else None
                targets = frozenset({Cell(root)}) if here is None else here
                for _ in range(depth - (here is not None)):
                    targets = pointers.held_in(targets)
                found |= pointers.reachable_from(targets) if depth == DEEPEST else targets
            return found

        for cell, targets in summary.held.items():
            pointers.hold(mapped([cell]), mapped(targets))
        pointers.leak(mapped(summary.leaked))
        for cell, stores in summary.touches:
            self.events += [Touch(node, each, stores) for each in mapped([cell])]
        self._mark(node, *summary.flags)
        return mapped(summary.returned)

    def _library(
        self, node: Node, behaviour: Behaviour, wanted: list[Type], given: list[Cells]
    ) -> Cells:
        self._mark(node, *behaviour.flags)
        self.events += [Touch(node, THREAD, False)] * behaviour.is_thread_index
        if behaviour.result is Result.FIRST:
            return given[0]
        # As `memcpy` does, it may copy a pointer into a number.
        seen = [each.uncast.type.element for each in node.children[:2]]
        if len(seen) == 2 and seen[0] and seen[1] and _is_punned(seen[0], seen[1]):
            self._reinterpret(given[0] | given[1])
        held = NOWHERE
        for parameter, cells in zip(wanted, given, strict=False):
            pointee = parameter if parameter.reference else parameter.element
            self.events += [Touch(node, cell, False) for cell in cells]
            if not pointee or not pointee.is_arithmetic:
                held |= self._pointers.held_in(cells)
            if pointee and pointee.volatile:
                self._mark(node, Flag.SYNCHRONIZES, Flag.ORDERS, Flag.POLLS)
        for cell in self._pointers.held_in(given[0]) if behaviour.updates_element else ():
            self.events += [Touch(node, cell, False), Touch(node, cell, True)]
        if behaviour.result is Result.ELEMENT:
            return self._pointers.held_in(given[0])
        if behaviour.result is Result.MAPPED:
            return self._mapped(node, self._pointers.held_in(given[0]))
        for parameter, cells in zip(wanted, given, strict=False):
            pointee = parameter if parameter.reference else parameter.element
            is_object = parameter is wanted[0] and Trait.CONST_METHOD in node.named.traits
            if pointee and not pointee.const and not is_object:
                self.events += [Touch(node, cell, True) for cell in cells]
                self._pointers.hold(cells, NOWHERE if pointee.is_arithmetic else held)
        return held.union(*given) if node.is_place or node.type.holds_addresses else NOWHERE

    def _mapped(self, call: Node, elements: Cells) -> Cells:
        """The result is the element, its value, or a proxy that points to it."""
        if call.is_place:
            return elements
        loaded = self._load(call, elements)
        return loaded | elements if call.type.holds_addresses else loaded

    def _opaque(self, node: Node) -> Cells:
        is_handle = self._language.is_plain_handle(node.type) and not _is_own_class(node.type)
        if node.detail == "copy" and is_handle:
            made = frozenset({Cell(node)})
            self._pointers.hold(made, self.value(node.children[0]))
            return made
        by_value = _passed_by_value(node)
        for child in node.children:
            is_lent = child.is_place and child not in by_value
            self._pointers.leak(self.place(child) if is_lent else self.value(child))
        self._mark(node, Flag.OPAQUE, *[Flag.WAITS_FOR_GRID] * ("griddepcontrol" in node.detail))
        if node.op is Op.CONSTRUCT or (node.op is Op.OPAQUE and node.type.innermost.record):
            self._pointers.leak(self._holder(node))
        elif node.op is Op.CALL:
            self._let_result_go(node)
        return ANYWHERE


def listed_behaviour(language: ProgrammingModel, callee: Symbol) -> Behaviour | None:
    """The library's table does not speak for code that runs the project's own operators."""
    found = language.behaviour(callee)
    may_call_back = found and found.result is not Result.FIRST
    return None if may_call_back and any(map(_is_own_class, callee.parameters)) else found


def _passed_by_value(call: Node) -> set[Node]:
    if call.symbol is None or call.op not in (Op.CALL, Op.CONSTRUCT):
        return set()
    takes_this = call.op is Op.CALL and Trait.METHOD in call.symbol.traits
    given, wanted = call.children[takes_this:], call.symbol.parameters
    if len(given) != len(wanted):
        return set()
    return {child for child, each in zip(given, wanted, strict=True) if not each.reference}


def _is_punned(source: Type, result: Type) -> bool:
    """Whether storage that may hold a pointer is seen as another type."""
    kinds = {source.kind, result.kind}
    is_same = source.unqualified == result.unqualified or Kind.VOID in kinds
    return not is_same and (source.holds_addresses or result.holds_addresses)


def _is_own_class(type_: Type) -> bool:
    record = (type_.element or type_).record
    if record is None:
        return False
    return not record.is_library or any(map(_is_own_class, record.arguments))
