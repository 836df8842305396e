"""Reads and writes through symbolic pointers: the base of a run."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from regfix.analysis.host.memory import Escapes, State
from regfix.analysis.host.values import (
    UNSET,
    Choice,
    Constant,
    Gate,
    Need,
    Object,
    Opaque,
    Operation,
    Path,
    Pointer,
    Record,
    Selection,
    Site,
    Value,
    chosen,
    descendants,
    needs_of,
    part_of,
)
from regfix.semantic import numbers
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.numbers import Number
from regfix.semantic.program import Program
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.types import INT, LONG, Type

CHANGED = "it may be changed by {} at {where}"
_LONGEST_ARRAY = 32


@dataclass
class Frame:
    program: Program
    body: Body
    # The calls that lead here, and the trips of unrolled loops.
    path: tuple[Hashable, ...] = ()
    # Where a lambda finds what it has captured.
    captured: dict[Symbol, Value] = field(default_factory=dict)
    objects: set[Object] = field(default_factory=set)
    returns: list[tuple[State, Value]] = field(default_factory=list)
    gotos: list[State] = field(default_factory=list)
    has_passed_label: bool = False
    # Whether a flag may give it other template arguments.
    is_open: bool = False
    depth: int = 0
    # In a library's code, the project's call that led there.
    origin: Site | None = None


class Places(ABC):
    frame: Frame

    def __init__(self) -> None:
        self.state = State()
        self.escapes = Escapes()
        # While it is set, the text at hand may read otherwise in another build.
        self.doubt: Opaque | None = None
        # What is put where a kernel can find it, other than as an argument.
        self.sent: list[Value] = []
        self.loops_around = 0
        # The places that were read before any other code had their address.
        self.trusted: list[Pointer] = []
        self._objects: dict[Hashable, Object] = {}
        self._operations: dict[Hashable, Operation] = {}
        # Their destructors may write through the pointers that they hold.
        self.guards: set[Object] = set()

    @abstractmethod
    def unseen_value(self, target: Object, site: Site) -> Value | None:
        """For a static variable that this run does not follow."""

    def site(self, node: Node) -> Site:
        return Site(self.frame.program, self.frame.body, node)

    def opaque(self, node: Node, cause: str = Opaque.cause, needs: Iterable[Need] = ()) -> Opaque:
        return Opaque(self.frame.origin or self.site(node), cause, frozenset(needs))

    def object_for(self, key: Hashable, at: Node, **fields: Any) -> Object:
        if key not in self._objects:
            self._objects[key] = Object(self.site(at), **fields)
        return self._objects[key]

    def local(self, owner: Symbol | Node, at: Node) -> Pointer:
        """A variable's or a temporary's address."""
        symbol = owner if isinstance(owner, Symbol) else None
        calls = tuple(step for step in self.frame.path if not isinstance(step, int))
        target = self.object_for((calls, owner), at, symbol=symbol, is_automatic=True)
        self.frame.objects.add(target)
        return Pointer(target, stride=None if owner.type.reference else owner.type.size)

    def allocation(self, node: Node) -> Pointer:
        key = self.frame.path, node, Object
        target = self.object_for(key, node, is_allocation=True, is_repeated=self.loops_around > 0)
        # What the host does not write, a constructor or a kernel may.
        self.state.write(target, (), self.opaque(node))
        return Pointer(target, (0,))

    def escape(self, value: Value, cause: Opaque) -> None:
        self.escapes.add(value, self.state, cause)

    def lose(self, value: Value, at: Node) -> None:
        """From here on, what it leads to may be changed unseen."""
        self.escape(value, self.opaque(at, CHANGED))

    def held(self, value: Value, at: Node) -> Pointer:
        """In a temporary."""
        self.write(temporary := self.local(at, at), value, at)
        return temporary

    def read(self, address: Value, at: Node) -> Value:
        if isinstance(address, Choice):
            return chosen(address.gate, *(self.read(each, at) for each in address.options))
        if address is UNSET or isinstance(address, Constant):
            return UNSET
        if not isinstance(address, Pointer):
            return self._unknown_memory(address, at)
        target, path = address.target, address.path
        unseen = self.unseen_value(target, self.site(at)) or self.escapes.cause_at(target, path)
        if unseen:
            return unseen
        if (position := _first_dynamic(path)) is not None:
            index = path[position]
            assert isinstance(index, Value)
            elements = tuple(self.read(each, at) for each in _each_element(address, position))
            return Selection(index, elements) if elements else self._unknown_memory(address, at)
        self.trusted.append(address)
        found = self.state.read(target, path)
        if changed := self.escapes.below(target, path):
            copy = State({target: self.state.contents.get(target, Record({}))})
            for below in sorted(changed, key=len):
                copy.write(target, below, self.escapes.cause_at(target, below) or UNSET)
            return copy.read(target, path)
        return found

    def write(self, address: Value, value: Value, at: Node, declared: Type | None = None) -> None:
        if self.doubt:
            self.escape(value, self.doubt)
            value = replace(self.doubt)
        if isinstance(address, Choice):
            for side, option in enumerate(address.options):
                old = self.read(option, at)
                options = (old, value) if side else (value, old)
                self.write(option, chosen(address.gate, *options), at, declared)
        elif isinstance(address, Pointer):
            self._write_at(address, value, at, declared)
        else:
            self.escape(value, self._unknown_memory(address, at))

    def mapped(self, address: Value, at: Node, step: Callable[[Pointer], Value]) -> Value:
        """Of each pointer that it may be. One that is not followed still leads where it did."""
        if isinstance(address, Choice):
            return chosen(address.gate, *(self.mapped(each, at, step) for each in address.options))
        if isinstance(address, Pointer):
            return step(address)
        return address if address is UNSET else self.operation("offset", (address,), at)

    def shifted(self, address: Value, by: Value, at: Node) -> Value:
        def step(pointer: Pointer) -> Value:
            last = pointer.path[-1] if pointer.path else ""
            if isinstance(last, str):
                return self.operation("offset", (pointer,), at)
            index = by if last == 0 and by.fixed is None else self.opaque(at)
            known = last + by.fixed if isinstance(last, int) and by.fixed is not None else index
            return replace(pointer, path=(*pointer.path[:-1], known))

        return address if by.fixed == 0 else self.mapped(address, at, step)

    def checked(self, address: Value, pointee: Type, at: Node) -> Value:
        """A pointer that was made for another type cannot be followed."""

        def step(pointer: Pointer) -> Value:
            inner, heads = pointer, pointee.record.layout.fields[:1] if pointee.record else ()
            while inner.outer and heads:
                if heads[0][0] == inner.path[-1]:
                    return inner.outer
                inner = inner.outer
            target, stride = pointer.target, pointer.stride
            if target.is_allocation and len(pointer.path) == 1:
                stride = target.stride = target.stride or pointee.size
            may_be_base = (pointee.size or 0) <= (stride or 0) and not pointee.is_plain
            is_object = pointee.record and (may_be_base or pointer.path[-1:] != (0,))
            is_same = stride in (None, pointee.size) or is_object
            return pointer if is_same else self.operation("offset", (pointer,), at)

        return self.mapped(address, at, step) if isinstance(address, Pointer | Choice) else address

    def operation(self, sign: str, operands: tuple[Value, ...], at: Node) -> Operation:
        """Equal operations on equal values are one value, so that tests on them agree."""
        parts = tuple(v if v.fixed is None or _has_name(v) else v.fixed for v in operands)
        # A conversion to unsigned leaves a value as it is, but `n < 4` is not `n < 4u`.
        is_test = sign in ("<", "<=", ">", ">=") and at.children
        key = sign, parts, at.type.size, (at.children[0] if is_test else at).type.signed
        if key not in self._operations:
            number = _computed(sign, [each.number for each in operands], at)
            is_open = any(each.is_open for each in operands)
            self._operations[key] = Operation(sign, operands, self.site(at), number, is_open)
        return self._operations[key]

    def _write_at(self, address: Pointer, value: Value, at: Node, declared: Type | None) -> None:
        target, path = address.target, address.path
        is_static = target.symbol is not None and not target.symbol.is_local
        if target.symbol and Trait.ON_DEVICE in target.symbol.traits:
            self.sent.append(value)
        is_seen = self.escapes.cause_at(target, path) or self.escapes.below(target, path)
        if is_static or target in self.guards or is_seen:
            self.lose(value, at)
        if isinstance(value, Record) and any(map(self._may_be_elided, value.parts)):
            self.lose(address, at)
        if (position := _first_dynamic(path)) is not None:
            elements = _each_element(address, position)
            for element in elements:
                self._write_at(element, chosen(Gate(), value, self.read(element, at)), at, declared)
            if not elements:
                self.escape(value, self._unknown_memory(address, at))
        elif members := _members(declared, value):
            # It may be the base of an object that has more members.
            for name in members:
                self.state.write(target, (*path, name), part_of(value, (name,)))
        else:
            self.state.write(target, path, value)

    def _may_be_elided(self, value: Value) -> bool:
        """Whether it points into an object that may really be the one that it is copied to."""
        targets = (each.target for each in descendants([value]) if isinstance(each, Pointer))
        return any(
            each.site.node.op in (Op.CONSTRUCT, Op.AGGREGATE) or each not in self.state.contents
            for each in targets
            if each.is_automatic
        )

    def _unknown_memory(self, address: Value, at: Node) -> Opaque:
        self.escape(address, self.opaque(at, CHANGED, needs_of(address)))
        origins = (replace(v) for v in descendants([address]) if isinstance(v, Opaque) and v.needs)
        return next(origins, self.opaque(at))


def _has_name(value: Value) -> bool:
    return isinstance(value, Operation) or (isinstance(value, Constant) and value.is_named)


def _first_dynamic(path: Path) -> int | None:
    return next((n for n, step in enumerate(path) if isinstance(step, Value)), None)


def _each_element(pointer: Pointer, position: int) -> list[Pointer]:
    """None of a long array, or of one whose length is not known."""
    path, count = pointer.path, pointer.length or 0
    before, after = path[:position], path[position + 1 :]
    if count > _LONGEST_ARRAY or not all(isinstance(step, str) for step in after):
        return []
    return [replace(pointer, path=(*before, index, *after)) for index in range(count)]


def _computed(sign: str, amounts: list[int | None], at: Node) -> int | None:
    if None in amounts or sign in ("offset", "holds"):
        return None
    types = [each.type if each.type.is_integer else LONG for each in at.children]
    types = types if len(types) == len(amounts) else [LONG] * len(amounts)
    given = [Number(amount or 0, type_) for amount, type_ in zip(amounts, types, strict=True)]
    if sign == "min":
        return min(amount or 0 for amount in amounts)
    if sign == "cast":
        result = numbers.converted(given[0], at.type if at.type.is_integer else INT)
    else:
        result = numbers.unary(sign, *given) if len(given) == 1 else numbers.binary(sign, *given)
    return int(result.amount) if result else None


def _members(declared: Type | None, value: Value) -> list[str]:
    """A library's object may be one value, as a handle is. A closure's members have no names."""
    record = declared.record if declared else None
    is_split = isinstance(value, Record) and value.entries.get((), UNSET) is UNSET
    has_members = record and (is_split or not record.is_library)
    names = [name for name, _ in record.layout.fields] if record and has_members else []
    return [] if any(name.endswith("::") for name in names) else names
