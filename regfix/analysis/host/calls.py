"""Runs one function of the host. It enters only the calls that it is told to follow."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial

from regfix.analysis.host.memory import State, joined
from regfix.analysis.host.places import CHANGED, Frame
from regfix.analysis.host.statements import Statements
from regfix.analysis.host.values import (
    CODE,
    UNSET,
    Code,
    Gate,
    Object,
    Opaque,
    Pointer,
    Site,
    Step,
    Value,
    chosen,
    descendants,
    entries_of,
    identity,
    part_of,
)
from regfix.semantic.configurations import Group
from regfix.semantic.kinds import Op, Storage, Trait
from regfix.semantic.program import Program
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.types import Kind, Type
from regfix.semantic.unknown import Budget, Unknown
from regfix.semantic.variation import variation_of

_MOST_STEPS, _DEEPEST_CALL, _MOST_ELEMENTS = 400_000, 12, 8
Located = tuple[Program, Body]


@dataclass(frozen=True)
class Orders:
    """How closely a run looks."""

    # Finds a function's body or a variable's initializer, in whichever unit has it.
    locate: Callable[[Program, Body, Symbol], Located | Unknown | None] = field(compare=False)
    followed: frozenset[Hashable]
    # A run that cannot enter a call of one of these is void.
    required: frozenset[Hashable]
    # The static variables of which every writer is among those, and whether there is any.
    tracked: frozenset[tuple[Hashable, bool]]
    # A use of each of those.
    statics: tuple[Site, ...] = field(compare=False)
    decided: frozenset[tuple[Program, frozenset[Group]]]
    is_as_built: bool


class Calls(Statements):
    def __init__(self, orders: Orders, program: Program, root: Body) -> None:
        super().__init__()
        self.orders = orders
        self.decided, self.is_as_built = dict(orders.decided), orders.is_as_built
        self.budget = Budget(_MOST_STEPS, f"following the host code of `{root.symbol.name}`")
        self.frame = self._root = Frame(program, root)
        is_instance = Trait.INSTANCE in root.symbol.traits
        self.frame.is_open = is_instance and variation_of(program).has_flags
        self._active = [root]
        self._statics: dict[Object, Value | None] = {}
        self._is_initializing = False
        # What was handed to code that the run did not enter, by its class.
        self.handed_on: list[tuple[Type, Opaque]] = []
        # By identity, for the run's owner to look up what its needs name.
        self.symbols: dict[Hashable, Site] = {}

    def start(self) -> None:
        body = self.frame.body
        for parameter in body.parameters:
            start = body.root.start if parameter.name == "this" else parameter.offset
            end = start if parameter.name == "this" else start + len(parameter.name)
            at = Node(Op.NAME, start, end, parameter.type, True, parameter, "", None, ())
            self.state.write(self.local(parameter, at).target, (), self.input(at))
        for site in self.orders.statics:
            self.frame = Frame(site.program, site.body)
            address = self.static(site.node.named, site.node)
            self.state.write(address.target, (), self._statics[address.target] or UNSET)
        self.frame = self._root
        self.run(body.root)
        climb = Step.CLIMB, identity(body.symbol)
        cause = self.opaque(body.root, f"`{body.symbol.name}` returns it", [climb])
        for state, value in self.frame.returns:
            self.escapes.add(value, state, cause)

    def library_call(self, node: Node, callee: Symbol, given: list[Value]) -> Value | None:
        """None where the library's table says nothing."""
        raise NotImplementedError

    def launch(self, node: Node) -> None:
        raise NotImplementedError

    def call(self, node: Node) -> Value:
        if node.op is Op.LAUNCH:
            self.launch(node)
            return UNSET
        callee, parts = node.symbol, list(node.children)
        if callee is None:
            target = self.value(parts.pop(0))
            callee = target.symbol if isinstance(target, Code) else None
            if callee is None:
                self.lose(target, node)
        guessed = (replace(each.type, reference=each.is_place) for each in parts)
        wanted = list(callee.parameters if callee else guessed)
        if callee and Trait.METHOD in callee.traits and node.symbol:
            wanted.insert(0, parts[0].type)
        wanted += [each.type for each in parts[len(wanted) :]]
        result = self._invoke(node, callee, wanted, self.bound_together(wanted, parts))
        is_indirect_value = callee and not node.symbol and not callee.type.reference
        return self.held(result, node) if is_indirect_value else result

    def construct(self, address: Value, node: Node) -> None:
        element, length, path = node.type.element, node.type.length or 0, self.frame.path
        # A flag may change the length, and so how often a constructor with effects runs.
        is_short = 0 < length <= _MOST_ELEMENTS and identity(node.named) not in self.orders.required
        if not element or not element.record or not is_short:
            self._construct(address, node, node.type)
            return
        for index in range(length):
            self.frame.path = (*path, index)
            part = self.mapped(address, node, partial(Pointer.to, step=index, stride=element.size))
            self._construct(part, node, element)
        self.frame.path = path

    def _construct(self, address: Value, node: Node, made: Type) -> None:
        callee = node.named
        given = self.bound_together(callee.parameters, node.children)
        this = Type(made.kind, made.spelling, reference=True, record=made.record)
        # Entering it would make only one element of an array.
        invoke = self._skip if made.element else self._invoke
        result = invoke(node, callee, [this, *callee.parameters], [address, *given])
        # Even a `const` object is written by a constructor that was not entered.
        if isinstance(result, Opaque):
            self.write(address, result, node, made)

    def static(self, symbol: Symbol, at: Node) -> Pointer:
        own = self.frame.program if Trait.INTERNAL in symbol.traits else None
        target = self.object_for((identity(symbol), own), at, symbol=symbol)
        self.symbols.setdefault(identity(symbol), self.site(at))
        if target not in self._statics:
            self._statics[target] = self.opaque(at)
            self._statics[target] = self._first_value(symbol, at)
        return Pointer(target, stride=symbol.type.size)

    def unseen_value(self, target: Object, site: Site) -> Value | None:
        symbol = target.symbol
        if symbol is None or symbol.is_local:
            return None
        first, key = self._statics[target], identity(symbol)
        if Trait.ON_DEVICE in symbol.traits or symbol.is_library or symbol.type.volatile:
            return Opaque(site)
        if symbol.storage is Storage.CONSTANT or (key, False) in self.orders.tracked:
            self.state.write(target, (), first or UNSET)
            return None
        if (key, True) not in self.orders.tracked:
            track = Step.TRACK, key
            return Opaque(site, "{} at {where} may be changed elsewhere", frozenset({track}))
        if self._is_initializing or self._root.body.symbol.mangled != "main":
            climb = Step.CLIMB, identity(self._root.body.symbol)
            return Opaque(site, "{} at {where} may be changed by earlier code", frozenset({climb}))
        return None

    def call_object(self, node: Node, closure: Value, given: list[Value]) -> bool:
        """For a library that calls a lambda once. `closure` is its address."""
        code = part_of(self.read(closure, node), CODE)
        if not isinstance(code, Code) or not (span := (maker := code.site.body).span):
            return False
        operators = maker.model.defined_at(span.path, code.site.node.end)
        own = [each for each in operators if _is_made_in(maker, each)]
        return len(own) == 1 and self._enter(node, own[0], [closure, *given], code.site) is not None

    def _invoke(
        self, node: Node, callee: Symbol | None, wanted: list[Type], given: list[Value]
    ) -> Value:
        self.may_throw()
        result = self.library_call(node, callee, given) if callee and callee.is_library else None
        is_direct = callee and not node.detail and len(given) <= len(callee.parameters) + 1
        if callee and is_direct and result is None:
            is_small = Trait.LAMBDA in callee.traits or callee.qualified == "dim3::dim3"
            if is_small or identity(callee) in self.orders.followed:
                result = self._enter(node, callee, given, self.site(node))
        if result is None:
            result = self._skip(node, callee, wanted, given)
        self.may_throw()
        return result

    def _skip(
        self, node: Node, callee: Symbol | None, wanted: list[Type], given: list[Value]
    ) -> Value:
        """It may write and keep whatever it can reach."""
        if callee and identity(callee) in self.orders.required:
            where = self.site(node).where
            raise Unknown(f"the call of `{callee.name}` at {where} cannot be followed")
        needs = [(Step.FOLLOW, identity(callee))] if callee and not node.detail else []
        cause = self.opaque(node, CHANGED, needs)
        for position, (parameter, value) in enumerate(zip(wanted, given, strict=False)):
            pointee = _pointee(parameter)
            is_read = callee and _is_variable(value) and _only_reads(callee, position, pointee)
            self.escape(self.read(value, node) if is_read else value, cause)
            if callee and Trait.UNNAMED not in callee.traits:
                self.handed_on.append((pointee or parameter, cause))
        return self.opaque(node, needs=needs)

    def _enter(self, node: Node, callee: Symbol, given: list[Value], home: Site) -> Value | None:
        language = self.frame.program.language
        is_conversion = Trait.LAMBDA in callee.traits and callee.name != "operator()"
        if is_conversion or (callee.is_library and not language.is_followed_on_host(callee)):
            return None
        found = self.orders.locate(home.program, home.body, callee)
        if not isinstance(found, tuple) or len(self._active) > _DEEPEST_CALL:
            return None
        program, body = found
        if body in self._active or len(body.parameters) != len(given):
            return None
        caller, variation = self.frame, variation_of(self.frame.program)
        frame = Frame(program, body, (*caller.path, node), depth=caller.depth + 1)
        frame.origin = None if body.span else caller.origin or self.site(node)
        if Trait.INSTANCE in callee.traits:
            names = variation.rests_on(caller.body, node.start, node.end)
            frame.is_open = caller.is_open or not names.isdisjoint(variation.overridable)
            # A constructor may run where nothing spells its class.
            frame.is_open |= node.op is Op.CONSTRUCT and variation.has_flags
        if Trait.LAMBDA in callee.traits:
            frame.captured = self._captures(node, body, given[0])
            frame.is_open |= caller.is_open
        targets, self.targets, self.frame = self.targets, [], frame
        self._active.append(body)
        for parameter, value in zip(body.parameters, given, strict=True):
            self.write(self.local(parameter, body.root), value, body.root)
        self.run(body.root)
        self.leave(ends := list[State]())
        self._active.pop()
        self.targets, self.frame = targets, caller
        returns = [*frame.returns, *((state, UNSET) for state in ends)]
        # A reference that it returns may be to a temporary that stands for a library's result.
        for state, _ in returns if not callee.type.reference else ():
            for target in frame.objects:
                state.contents.pop(target, None)
        return self._returned(returns)

    def _returned(self, returns: list[tuple[State, Value]]) -> Value:
        state, result = returns[0] if returns else (None, UNSET)
        for other, value in returns[1:]:
            state = joined(state, other, gate := Gate())
            result = chosen(gate, result, value)
        self.resume(state)
        return result

    def _captures(self, node: Node, body: Body, closure: Value) -> dict[Symbol, Value]:
        """The address of each. A captured reference gets a variable that holds its address."""
        held = self.read(closure, node)
        names = [path[0] for path in entries_of(held) if path]
        used = {n.named for n in body.nodes if n.op is Op.NAME and n.named.is_local}
        found: dict[Symbol, Value] = {}
        for symbol in used.difference(body.parameters, body.declared):
            name = f"{symbol.number} {symbol.name}"
            if name in names:
                address = self.mapped(closure, node, partial(Pointer.to, step=name, stride=None))
            elif f"&{name}" in names or not names:
                address = part_of(held, (f"&{name}",))
            else:
                # Only a constant can be used without being captured.
                self.lose(UNSET if symbol.type.const else held, node)
                continue
            if symbol.type.reference:
                holder = Pointer(self.object_for((self.frame.path, node, symbol), node))
                self.write(holder, address, node)
                address = holder
            found[symbol] = address if address is not UNSET else self.opaque(node)
        return found

    def _first_value(self, symbol: Symbol, at: Node) -> Value:
        """What its initializer gives it, worked out apart from the run."""
        is_tracked = identity(symbol) in dict(self.orders.tracked)
        if symbol.is_library or not (is_tracked or symbol.storage is Storage.CONSTANT):
            return self.opaque(at)
        found = self.orders.locate(self.frame.program, self.frame.body, symbol)
        if not isinstance(found, tuple):
            return self.opaque(at)
        outer = self.frame, self.state, self.is_reached, self._is_initializing, self.loops_around
        # A member may be an instance's, whose arguments are not in its own text.
        is_member = Trait.MEMBER in symbol.traits and variation_of(found[0]).has_flags
        self.frame = Frame(*found, (symbol,), depth=1, is_open=self.frame.is_open or is_member)
        self.state, self.is_reached = State(), True
        self._is_initializing, self.loops_around = True, 0
        declaration = found[1].root
        address = self.local(declaration, declaration)
        for value in declaration.children:
            self.initialize(address, value, symbol.type)
        result = self.read(address, declaration)
        # Any function can write through its pointers, and still only read the variable.
        for pointer in (each for each in descendants([result]) if isinstance(each, Pointer)):
            self.lose(pointer, declaration)
        # Some of them may point into the variable itself.
        result = self.read(address, declaration)
        if doubts := self.standing_doubts():
            result = self._raise_doubt(doubts[0], declaration)
        self.frame, self.state, self.is_reached, self._is_initializing, self.loops_around = outer
        return result


def _is_made_in(body: Body, operator: Symbol) -> bool:
    """Whether a lambda belongs to this instantiation of the function around it."""
    prefix = body.symbol.mangled.removeprefix("_Z").removeprefix("Z")
    return prefix in operator.mangled or prefix == "main"


def _pointee(type_: Type) -> Type | None:
    return type_ if type_.reference else type_.element


def _is_variable(value: Value) -> bool:
    """Whether it is the address of one object, and not of an array's elements."""
    if not isinstance(value, Pointer) or value.target.is_allocation:
        return False
    return all(isinstance(step, str) for step in value.path)


def _only_reads(callee: Symbol, position: int, pointee: Type | None) -> bool:
    """A library keeps to `const`, unless its result may lead back into the argument."""
    if not callee.is_library or not pointee or (pointee.record and not pointee.record.is_library):
        return False
    # As `std::cref` does, it may keep the way to whatever a pointer is set to later.
    if pointee.kind is Kind.POINTER and callee.type.holds_addresses:
        return False
    result = _pointee(callee.type)
    if result and not (result.record and result.record.is_library and not pointee.record):
        return False
    is_this = Trait.METHOD in callee.traits and not position
    return Trait.CONST_METHOD in callee.traits if is_this else pointee.const
