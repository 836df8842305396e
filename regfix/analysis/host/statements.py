"""Runs host statements once over all paths. A loop's changing values are tied into cycles."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from regfix.analysis.host.expressions import Expressions
from regfix.analysis.host.memory import State, joined
from regfix.analysis.host.places import CHANGED
from regfix.analysis.host.values import (
    UNSET,
    Carried,
    Decide,
    Object,
    Opaque,
    Operation,
    Path,
    Value,
    merged,
)
from regfix.semantic.configurations import Group
from regfix.semantic.doubts import Doubt, standing
from regfix.semantic.kinds import Op
from regfix.semantic.program import Program
from regfix.semantic.tree import Node
from regfix.semantic.unknown import Unknown
from regfix.semantic.variation import variation_of

_MOST_TRIPS, _MOST_COPIES = 8, 16
_OBJECTS_A_STEP = 16
_JUMP_WORDS = frozenset({"break", "continue", "goto", "case", "default"})


@dataclass
class _Target:
    """A loop or a switch, with the paths that jump out of it."""

    # For a switch, the state in which its labels are entered.
    entry: State | None = None
    breaks: list[State] = field(default_factory=list)
    continues: list[State] = field(default_factory=list)


class Statements(Expressions):
    decided: dict[Program, frozenset[Group]]

    def __init__(self) -> None:
        super().__init__()
        self.is_reached = True
        self.targets: list[_Target] = []
        # For each `try` around, the paths that may throw.
        self.throwing: list[list[State]] = []
        # What a run finds, so that a pass over a loop that is redone can be taken back.
        self.findings: list[object] = []
        self._changing: dict[Hashable, dict[tuple[Object, Path], None]] = {}
        self._loop_numbers = count()
        self._unrolled = 1

    @property
    def live(self) -> State | None:
        return self.state if self.is_reached else None

    def resume(self, *states: State | None) -> None:
        found = None
        for state in states:
            self.budget.spend(len(state.contents) // _OBJECTS_A_STEP if found and state else 0)
            found = joined(found, state)
        self.is_reached = found is not None
        self.state = found.copy() if found else self.state

    def leave(self, into: list[State]) -> None:
        if self.is_reached:
            into.append(self.state.copy())
        self.is_reached = False

    def may_throw(self) -> None:
        for thrown in self.throwing[-1:]:
            thrown.append(self.state.copy())

    def run(self, node: Node) -> None:
        self.budget.spend()
        op, parts = node.op, node.children
        if op is Op.BLOCK or (op is Op.SEQUENCE and not node.is_place):
            self._block(node)
        elif op is Op.LABEL:
            self._label(node)
        elif not self.is_reached:
            if any(each.op is Op.LABEL for each in node.walk()) and op is not Op.SWITCH:
                raise self.opaque(node, "a jump leads into {} at {where}").unknown
        elif op is Op.DECLARE:
            self._declare(node)
        elif op is Op.INITIALIZE:
            is_bound = parts[0].op is Op.MEMBER and parts[0].named.type.reference
            field_ = parts[0].symbol
            address = self.address(parts[0].children[0] if is_bound else parts[0])
            if is_bound and field_:
                address = self.mapped(address, node, lambda p: p.to(field_.qualified, None))
            self.initialize(address, parts[1], field_.type if field_ else parts[1].type)
        elif op is Op.IF:
            self._if(self.value(parts[0]), *(partial(self.run, part) for part in parts[1:]))
        elif op is Op.LOOP:
            self._loop(node)
        elif op is Op.SWITCH:
            self._switch(node)
        elif op is Op.JUMP:
            self._jump(node)
        elif op is Op.RETURN:
            value = self.bound(self.frame.body.symbol.type, parts[0]) if parts else UNSET
            if self.doubt:
                self.escape(value, self.doubt)
            self.leave(states := list[State]())
            self.frame.returns += [(state, self.doubt or value) for state in states]
        elif op is Op.TRY:
            self._try(node)
        else:
            (self.address if node.is_place else self.value)(node)

    def unmodelled(self, node: Node) -> Value:
        """It may do anything with what it names, and run its parts in any order, or not at all."""
        cause = self.opaque(node, CHANGED)
        if node.detail == "copy" and self.is_handle(node.type):
            return self.value(node.children[0])

        def lend(part: Node) -> None:
            if part.op >= Op.BLOCK:
                self.run(part)
            else:
                self.escape((self.address if part.is_place else self.value)(part), cause)

        def once() -> None:
            for child in node.children:
                self._if(self.opaque(node), partial(lend, child))
            self.may_throw()

        if all(each.op < Op.BLOCK for each in node.children) and node.type.kind != "other":
            once()
            return self.opaque(node)
        if any(each.op is Op.JUMP for each in node.walk()):
            raise self.opaque(node, "{} at {where} is not modelled").unknown
        for name in (each for each in node.walk() if each.op is Op.NAME and each.is_place):
            is_own = name.named.is_local and name.named not in self.frame.captured
            self.escape((self.local if is_own else self.variable)(name.named, name), cause)
        self._repeat(node, partial(self.opaque, node), once)
        return self.opaque(node)

    def _block(self, node: Node) -> None:
        doubts = self._doubts_in(node)
        for child in node.children:
            while doubts and doubts[0].span.end <= child.start:
                self._raise_doubt(doubts.pop(0), node)
            if around := [each for each in doubts if each.span.start < child.end]:
                self._run_doubted(child, around)
            else:
                self.run(child)
        for doubt in doubts:
            self._raise_doubt(doubt, node)

    def _doubts_in(self, block: Node) -> list[Doubt]:
        """Those that no block within this one holds."""
        root = self.frame.body.root
        if self.doubt or (block.detail != "braces" and block is not root):
            return []
        inside = (each for each in self.standing_doubts() if block is root or _holds(block, each))
        own = (d for d in inside if not any(_holds(inner, d) for inner in _inner_blocks(block)))
        return sorted(own, key=lambda doubt: doubt.span)

    def standing_doubts(self) -> list[Doubt]:
        program, body = self.frame.program, self.frame.body
        decided = self.decided.get(program, frozenset())
        return [] if self.is_as_built else standing(body, variation_of(program), decided)

    def _raise_doubt(self, doubt: Doubt, at: Node) -> Opaque:
        """What it names may be changed. Text that may jump cannot be passed over."""
        program, body = self.frame.program, self.frame.body
        where = program.where(doubt.span.path, doubt.span.start)
        needs = frozenset({Decide(program, doubt.groups)} if doubt.groups else ())
        cause = Opaque(self.site(at), f"another build may read {where} otherwise", needs)
        if doubt.names & _JUMP_WORDS or (self.frame.depth and "return" in doubt.names):
            raise cause.unknown
        self.may_throw()
        symbols = (*body.parameters, *(symbol for _, symbol in body.mentions), *self.frame.captured)
        names = doubt.names | {"this"}
        for symbol in dict.fromkeys(s for s in symbols if s.is_local and s.name in names):
            self.escape(self.frame.captured.get(symbol) or self.local(symbol, at), cause)
        return cause

    def _run_doubted(self, node: Node, doubts: Sequence[Doubt]) -> None:
        self.doubt = merged([self._raise_doubt(doubt, node) for doubt in doubts])
        before = self.live and self.state.assuming(self.doubt, False)
        self.run(node)
        self.resume(self.live, before)
        self.doubt = None

    def _declare(self, node: Node) -> None:
        symbol = node.named
        if not symbol.is_local:
            if not all(map(_is_static, node.walk())):
                self._if(self.opaque(node), partial(self._initialize_static, node))
            return
        self.state.write((address := self.local(symbol, node)).target, (), UNSET)
        for value in node.children:
            self.initialize(address, value, symbol.type)

    def _initialize_static(self, node: Node) -> None:
        """It outlives the run, and so does what it is made to point to."""
        self.state.write((address := self.local(node, node)).target, (), UNSET)
        for value in node.children:
            self.initialize(address, value, node.named.type)
        self.lose(address, node)

    def _if(self, condition: Value, *arms: Callable[[], object]) -> None:
        before, ends = self.state, []
        for position, holds in enumerate((True, False)):
            self.resume(before.assuming(condition, holds))
            if self.is_reached and position < len(arms):
                arms[position]()
            ends.append(self.live)
        self.resume(*ends)

    def _label(self, node: Node) -> None:
        if node.detail == "goto":
            self.frame.has_passed_label = True
            self.resume(self.live, *self.frame.gotos)
        else:
            self.resume(self.live, next(t.entry for t in self.targets[::-1] if t.entry))
        self.run(node.children[0])

    def _jump(self, node: Node) -> None:
        if node.detail == "goto":
            if self.frame.has_passed_label:
                raise Unknown(f"the `goto` at {self.site(node).where} may lead backwards")
            self.leave(self.frame.gotos)
        elif node.detail == "break":
            self.leave(self.targets[-1].breaks)
        else:
            self.leave(next(each for each in self.targets[::-1] if not each.entry).continues)

    @contextmanager
    def _inside(self, target: _Target) -> Iterator[_Target]:
        self.targets.append(target)
        yield target
        self.targets.pop()

    def _switch(self, node: Node) -> None:
        self.value(node.children[0])
        self.leave(entry := list[State]())
        with self._inside(_Target(next(iter(entry), State()))) as target:
            self.run(node.children[1])
        labels = (each for child in node.children[1].children for each in _labels(child))
        has_default = any(label.detail == "default" for label in labels)
        self.resume(self.live, *target.breaks, *(() if has_default else entry))

    def _try(self, node: Node) -> None:
        self.throwing.append(thrown := [self.state.copy()])
        self.run(node.children[0])
        self.throwing.pop()
        ends = [self.live]
        for outer in self.throwing[-1:]:
            outer += thrown
        for handler in node.children[1:]:
            self.resume(*thrown)
            for caught in (each for each in handler.children if each.op is Op.DECLARE):
                self.state.write(self.local(caught.named, caught).target, (), self.opaque(caught))
            self.run(handler.children[-1])
            ends.append(self.live)
        self.resume(*ends)

    def _loop(self, node: Node) -> None:
        test, step, body = node.children
        exits: list[State] = []
        frame, copies = self.frame, self._unrolled
        path = frame.path
        # A short loop is unrolled, so that `cudaMalloc(&buffers[i], ...)` fills each element.
        for trip in range(_MOST_TRIPS + 1):
            is_first_of_do = node.detail == "do" and not trip
            if not is_first_of_do:
                left = _trips_left(self, test) if self.is_reached else 0
                if not self.is_reached or left is None or left * copies > _MOST_COPIES:
                    break
                if not left:
                    self.resume(self.live, *exits)
                    frame.path, self._unrolled = path, copies
                    return
                self._unrolled = max(self._unrolled, left * copies)
            frame.path = (*path, trip)
            with self._inside(_Target()) as target:
                self.run(body)
            self.resume(self.live, *target.continues)
            self.run(step)
            exits += target.breaks
        frame.path, self._unrolled = (*path, -1), copies
        if self.is_reached:
            self._repeat(node, partial(self.value, test), partial(self.run, body), step)
        frame.path = path
        self.resume(self.live, *exits)

    def _repeat(
        self, node: Node, test: Callable[[], Value], body: Callable[[], None], *steps: Node
    ) -> None:
        """Runs it with a stand-in for each value that a trip changes, until no more turn up."""
        entry, frame, number = self.state, self.frame, next(self._loop_numbers)
        changing = self._changing.setdefault((frame.path, node), {})
        jumps = (each for target in self.targets for each in (target.breaks, target.continues))
        lists: list[list[Any]] = [self.findings, frame.returns, frame.gotos, *self.throwing, *jumps]
        lengths = list(map(len, lists))
        self.loops_around += 1
        while True:
            self.resume(entry)
            carried = {
                place: Carried(number, self.site(node), entry.leaf(*place))
                for place in sorted(changing, key=lambda place: len(place[1]))
            }
            for place, value in carried.items():
                self.state.write(*place, value)
            head, escaped = State(dict(self.state.contents)), self.escapes.count
            condition = test()
            done = self.live and self.state.assuming(condition, False)
            self.resume(self.live and self.state.assuming(condition, True))
            with self._inside(_Target()) as target:
                body()
            self.resume(self.live, *target.continues)
            for step in steps:
                self.run(step)
            for place, value in carried.items():
                value.next = self.state.leaf(*place) if self.is_reached else value
            for value in carried.values():
                if cause := self.escapes.carried.get(value):
                    self.escape(value.next, cause)
            differing = self.state.differences(head) if self.is_reached else ()
            new = [each for each in differing if each not in changing and each[0] in entry.contents]
            if not new and escaped == self.escapes.count:
                break
            changing |= dict.fromkeys(new)
            for found, length in zip(lists, lengths, strict=True):
                del found[length:]
        self.loops_around -= 1
        self.resume(done, *target.breaks)


def _trips_left(run: Statements, test: Node) -> int | None:
    """At most, if the test does nothing but compare two constants."""
    if any(node.op not in (Op.NAME, Op.CONSTANT, Op.CAST, Op.BINARY) for node in test.walk()):
        return None
    condition = run.value(test)
    if condition.fixed == 0:
        return 0
    ends = [each.fixed for each in condition.operands] if isinstance(condition, Operation) else []
    if condition.fixed is None or len(ends) != 2 or ends[0] is None or ends[1] is None:
        return None
    return distance if (distance := max(abs(ends[0] - ends[1]), 1)) <= _MOST_TRIPS else None


def _is_static(node: Node) -> bool:
    """Whether it runs no code and names no local."""
    is_local = node.op is Op.NAME and node.named.is_local
    return node.value is not None or not (is_local or node.op in (Op.CALL, Op.CONSTRUCT, Op.LAUNCH))


def _holds(block: Node, doubt: Doubt) -> bool:
    return block.start < doubt.span.start and doubt.span.end < block.end


def _inner_blocks(block: Node) -> Iterator[Node]:
    pending = list(block.children)
    while pending:
        node = pending.pop()
        if node.op is Op.BLOCK and node.detail == "braces":
            yield node
        elif node.op >= Op.BLOCK:
            pending += node.children


def _labels(statement: Node) -> Iterator[Node]:
    while statement.op is Op.LABEL:
        yield statement
        statement = statement.children[0]
