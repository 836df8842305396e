"""Evaluates host expressions, other than calls."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat

from regfix.analysis.host.memory import joined
from regfix.analysis.host.nameable import is_whole_macro
from regfix.analysis.host.places import CHANGED, Places
from regfix.analysis.host.values import (
    CODE,
    UNSET,
    Code,
    Constant,
    Gate,
    Opaque,
    Path,
    Pointer,
    Record,
    Step,
    Value,
    chosen,
    entries_of,
    identity,
    needs_of,
)
from regfix.semantic.kinds import Op, Sort, Trait
from regfix.semantic.queries import value_of
from regfix.semantic.tree import Node, Symbol
from regfix.semantic.types import Kind, Type, integer_range
from regfix.semantic.unknown import Budget
from regfix.semantic.variation import LAYOUT, variation_of

_WHOLE = (Kind.BOOL, Kind.INT, Kind.ENUM)
_LEAVES = (Op.CONSTANT, Op.THREAD, Op.NAME)
_INERT = (*_LEAVES, Op.CAST, Op.UNARY, Op.BINARY, Op.MEMBER, Op.INDEX, Op.DEREFERENCE, Op.ADDRESS)
_NO_INTEGER = "{} at {where} is no plain integer"
_LONGEST_LIST = 64


class Expressions(Places):
    budget: Budget
    is_reached: bool
    # Whether only this build counts, as it does for an estimate.
    is_as_built: bool

    @abstractmethod
    def run(self, node: Node) -> None: ...

    @abstractmethod
    def call(self, node: Node) -> Value:
        """Its result, or the address that it returns a reference to."""

    @abstractmethod
    def construct(self, address: Value, node: Node) -> None: ...

    @abstractmethod
    def unmodelled(self, node: Node) -> Value: ...

    @abstractmethod
    def static(self, symbol: Symbol, at: Node) -> Pointer: ...

    def value(self, node: Node) -> Value:
        self.budget.spend()
        op, parts = node.op, node.children
        if constant := self._constant(node):
            return constant
        if node.is_place:
            return self.read(self.address(node), node)
        if op is Op.NAME and node.named.sort is Sort.FUNCTION:
            arguments = tuple(map(self.value, parts))
            return Code(identity(node.named), node.named, self.site(node), arguments)
        if op is Op.ADDRESS:
            return (self.value if parts[0].type.kind is Kind.FUNCTION else self.address)(parts[0])
        if op is Op.CAST:
            return self._cast(node)
        if op is Op.BINARY:
            return self._binary(node)
        if op is Op.UNARY:
            operand, is_whole = self.value(parts[0]), node.type.kind in _WHOLE
            return self.operation(node.detail, (operand,), node) if is_whole else self.opaque(node)
        if op is Op.STEP:
            return self._update(node)[1]
        if op in (Op.CONDITIONAL, Op.SEQUENCE):
            return self._choice(node, self.value)
        if op in (Op.CALL, Op.LAUNCH):
            return self.call(node)
        if op in (Op.CONSTRUCT, Op.AGGREGATE):
            return self.read(self.address(node), node)
        if op is Op.LAMBDA:
            return self._closure(node)
        if op is Op.NEW:
            return self._new(node)
        return self.opaque(node) if op in _LEAVES else self.unmodelled(node)

    def address(self, node: Node) -> Value:
        """A value gets a temporary."""
        op, parts = node.op, node.children
        if not node.is_place:
            self.initialize(temporary := self.local(node, node), node)
            return temporary
        if op is Op.NAME:
            return self._referent(node, self.variable(node.named, node))
        if op is Op.MEMBER:
            owner, field = self.address(parts[0]), node.named
            if field.traits & (Trait.OVERLAID | Trait.BIT_FIELD):
                self.lose(owner, node)
            return self._referent(node, self.mapped(owner, node, partial(_member, node)))
        if op in (Op.INDEX, Op.DEREFERENCE):
            pointer = self.checked(self.value(parts[0]), node.type, node)
            return self.shifted(pointer, self.value(parts[1]), node) if parts[1:] else pointer
        if op in (Op.ASSIGN, Op.STEP):
            return self._update(node)[0]
        if op is Op.CAST:
            return self.checked(self.address(parts[0]), node.type, node)
        if op in (Op.CONDITIONAL, Op.SEQUENCE):
            return self._choice(node, self.address)
        return self.call(node) if op is Op.CALL else self.unmodelled(node)

    def variable(self, symbol: Symbol, at: Node) -> Value:
        if symbol in self.frame.captured:
            return self.frame.captured[symbol]
        if not symbol.is_local:
            return self.static(symbol, at)
        address = self.local(symbol, at)
        # A lambda need not capture a constant, and a root's closure is not in sight.
        return address if address.target in self.state.contents else self.input(at)

    def input(self, at: Node) -> Opaque:
        """What the function that the run starts in is given."""
        function = self.frame.body.symbol
        cause = "{} at {where} comes from the callers of " + f"`{function.name}`"
        needs = [] if self.frame.depth else [(Step.CLIMB, identity(function))]
        return self.opaque(at, cause, needs)

    def is_handle(self, type_: Type) -> bool:
        """Whether a copy of it shares what it leads to, and does nothing else."""
        is_library = type_.record is not None and type_.record.is_library
        return is_library and self.frame.program.language.is_plain_handle(type_)

    def bound(self, parameter: Type, argument: Node) -> Value:
        """What a parameter or a result of this type holds. A reference holds an address."""
        if argument.type.kind is Kind.ARRAY and parameter.kind is Kind.POINTER:
            return self._decayed(argument)
        if parameter.reference and argument.type.kind is Kind.FUNCTION:
            return self.held(self.value(argument), argument)
        return self.address(argument) if parameter.reference else self.value(argument)

    def bound_together(self, parameters: Iterable[Type], arguments: Sequence[Node]) -> list[Value]:
        """The compiler chooses their order, so where one changes a variable, none is known."""
        if all(node.op in _INERT for each in arguments for node in each.walk()):
            return list(map(self.bound, parameters, arguments))
        before, start, escaped = self.state.copy(), len(self.trusted), self.escapes.count
        given = [(self.bound(*pair), pair[1]) for pair in zip(parameters, arguments, strict=False)]
        # A call that was not entered may change what another of them has read.
        read = self.trusted[start:] if self.escapes.count > escaped else []
        lent = [(p.target, cause) for p in read for cause in self.escapes.touching(p)]
        changed = (target for target, _ in (*self.state.differences(before), *lent))
        lasting = (each for each in changed if each.symbol or each.is_allocation)
        if len(given) < 2 or not any(each in before.contents for each in lasting):
            return [value for value, _ in given]
        for value, node in given:
            self.lose(value, node)
        needs = needs_of(*(cause for _, cause in lent))
        return [v if n.op is Op.CONSTANT else self.opaque(n, needs=needs) for v, n in given]

    def initialize(self, address: Value, node: Node, declared: Type | None = None) -> None:
        """Objects are made in place, so that one may point into itself."""
        declared = declared or node.type
        while node.op is Op.CAST and node.type.record and _is_temporary(node.children[0]):
            node = node.children[0]
        if not declared.reference and (layout := declared.layout):
            destructors = map(self.frame.body.model.symbol, layout.destructors)
            if isinstance(address, Pointer) and not all(each.is_library for each in destructors):
                self.guards.add(address.target)
            # Where a class has one base twice, a name stands for two members.
            names = [name for name, _ in layout.fields if not name.endswith("::")]
            if len(set(names)) < len(names):
                self.lose(address, node)
        if declared.reference or node.op not in (Op.CONSTRUCT, Op.AGGREGATE):
            value = self.bound(declared, node)
            self.write(address, value, node, None if declared.reference else declared)
        elif node.op is Op.CONSTRUCT:
            self.construct(address, node)
        else:
            self._aggregate(address, node)

    def _aggregate(self, address: Value, node: Node) -> None:
        record, element = node.type.record, node.type.element
        self.write(address, UNSET, node, node.type)
        if node.detail or len(node.children) > _LONGEST_LIST or not (record or element):
            for child in node.children:
                self.lose(self.bound(child.type, child), node)
            self.write(address, self.opaque(node) if node.children else UNSET, node, node.type)
            return
        elements = enumerate(repeat(element or node.type))
        steps: Iterable[tuple[str | int, Type]] = record.layout.fields if record else elements
        for (step, held), child in zip(steps, node.children, strict=False):
            part = self.mapped(address, node, partial(Pointer.to, step=step, stride=held.size))
            self.initialize(part, child, held)

    def _referent(self, node: Node, address: Value) -> Value:
        return self.read(address, node) if node.named.type.reference else address

    def _constant(self, node: Node) -> Value | None:
        """A literal, or what a macro or a constant's name stands for. Arithmetic keeps names."""
        if node.type.kind not in _WHOLE and not (node.op is Op.CONSTANT and node.value is not None):
            return None
        body, site = self.frame.body, self.site(node)
        is_macro, symbol = is_whole_macro(site), node.symbol if node.op is Op.NAME else None
        found = value_of(body, node) if is_macro or node.value is not None else None
        if found is None or not isinstance(found.amount, int):
            return None
        if symbol and symbol.is_local and not isinstance(self.variable(symbol, node), Opaque):
            return None
        outer = symbol if symbol and not (symbol.is_local or symbol.is_library) else None
        made = Constant(site, found.amount, is_named=is_macro or outer is not None)
        if self.is_as_built or site.text.isdigit():
            return made
        variation = variation_of(self.frame.program)
        basis = variation.rests_on(body, node.start, node.end)
        is_member = node.symbol is not None and "::" in node.symbol.qualified
        direct = variation.overridable | LAYOUT
        made.is_open = variation.may_set(basis if is_member else basis & direct)
        if made.is_open and outer and outer.sort is Sort.VARIABLE and not is_macro:
            made.definition = self.read(self.static(outer, node), node)
        # A portability library's traits differ from one back end to the next.
        is_trait = node.type.kind is Kind.BOOL or bool(node.symbol and node.symbol.is_library)
        is_trait &= self.frame.program.language.has_library_launches
        if is_trait and site.text not in ("true", "false"):
            made.is_open, made.is_named = True, False
        if self.frame.is_open and not is_macro and not made.is_open:
            made.is_open, made.is_named, made.needs = True, False, self.input(node).needs
        return made

    def _decayed(self, array: Node) -> Value:
        stride = array.type.element.size if array.type.element else None
        variation = variation_of(self.frame.program)
        names = variation.rests_on(self.frame.body, array.start, array.end)
        # Another build may have elements that this one has not.
        is_fixed = self.is_as_built or names.isdisjoint(variation.overridable)
        length = array.type.length if is_fixed else None
        return self.mapped(self.address(array), array, lambda p: p.to(0, stride, length))

    def _cast(self, node: Node) -> Value:
        (operand,) = node.children
        source, result = operand.type, node.type
        if source.kind is Kind.ARRAY and result.kind is not Kind.ARRAY:
            first = self._decayed(operand) if operand.op is not Op.CONSTANT else self.opaque(node)
            return first if result.kind is Kind.POINTER else self.operation("holds", (first,), node)
        value = self.value(operand)
        if result.kind is Kind.BOOL:
            return self.operation("!=", (value, Constant(self.site(node), 0)), node)
        if result.kind is Kind.INT and source.kind is Kind.POINTER:
            self.lose(value, node)
        elif result.kind in _WHOLE:
            if source.kind not in _WHOLE:
                return self.opaque(node, _NO_INTEGER)
            is_kept = (result.size or 0) >= 4 or value.fixed in integer_range(result)
            # A scoped enumerator's name is no number without its cast.
            if not is_kept or (value.number or 0) < 0 or (node.detail and source.kind is Kind.ENUM):
                return self.operation("cast", (value,), node)
        elif result.kind is Kind.FLOAT:
            return self.opaque(node, _NO_INTEGER)
        return value

    def _binary(self, node: Node) -> Value:
        sign, (first, second) = node.detail, node.children
        if sign not in ("&&", "||"):
            left, right = self.bound_together((first.type, second.type), node.children)
            return self._arithmetic(sign, left, right, node)
        left = self.value(first)
        skipping = self.state.assuming(left, sign == "||")
        evaluating = self.state.assuming(left, sign == "&&")
        if evaluating is None:
            return left
        self.state, was_reached = evaluating, self.is_reached
        right = self.value(second)
        self.state = joined(self.state if self.is_reached else None, skipping) or self.state
        self.is_reached |= was_reached and skipping is not None
        return self.operation(sign, (left, right), node)

    def _arithmetic(self, sign: str, left: Value, right: Value, node: Node) -> Value:
        types = [each.type for each in node.children]
        if node.type.kind is Kind.POINTER:
            pointer, by = (left, right) if types[0].kind is Kind.POINTER else (right, left)
            by = self.operation("-", (by,), node) if sign == "-" else by
            pointer = self.checked(pointer, node.type.element or node.type, node)
            return self.shifted(pointer, by, node)
        if isinstance(left, Pointer) and isinstance(right, Pointer) and sign in ("==", "!=", "<"):
            indices = [n for n in left.path[-1:] + right.path[-1:] if isinstance(n, int)]
            if left.target is right.target and left.path[:-1] == right.path[:-1] and indices[1:]:
                left, right = (Constant(self.site(node), index) for index in indices)
        if isinstance(left, Pointer) and right.number is not None and node.type.kind is Kind.INT:
            # Rounding an address up keeps it in its allocation.
            return self.shifted(left, self.opaque(node), node)
        if any(each.kind is Kind.FLOAT for each in (*types, node.type)):
            return self.opaque(node, _NO_INTEGER)
        return self.operation(sign, (left, right), node)

    def _update(self, node: Node) -> tuple[Value, Value]:
        """The target's address, and its old value."""
        target, *operands = node.children
        given = self.value(operands[0]) if operands else Constant(self.site(node), 1)
        address = self.address(target)
        old = self.read(address, target) if node.detail != "=" else UNSET
        if node.detail != "=":
            given = self._arithmetic(node.detail[:-1], old, given, node)
            if node.type.kind is Kind.INT and (node.type.size or 0) < 4:
                given = self.operation("cast", (given,), node)
            elif node.type.kind is Kind.BOOL:
                given = self.operation("!=", (given, Constant(self.site(node), 0)), node)
        # A base's own `operator=` leaves the rest of the object alone.
        self.write(address, given, node, node.type)
        return address, old

    def _choice(self, node: Node, evaluate: Callable[[Node], Value]) -> Value:
        if node.op is Op.SEQUENCE:
            for part in node.children[:-1]:
                self.run(part)
            last = node.children[-1] if node.children else node
            if node.children and last.op >= Op.BLOCK:
                self.run(last)
            return evaluate(last) if node.children and last.op < Op.BLOCK else UNSET
        condition, before, gate = self.value(node.children[0]), self.state, Gate()
        results, states, was_reached = [], [], self.is_reached
        for holds, arm in zip((True, False), node.children[1:], strict=True):
            if state := before.assuming(condition, holds):
                self.state, self.is_reached = state, was_reached
                result = evaluate(arm)
                # One arm of an `assert` ends the program.
                if self.is_reached:
                    results.append(result)
                    states.append(self.state)
        self.is_reached = bool(states)
        if not states:
            return UNSET
        self.state = joined(states[0], states[1] if states[1:] else None, gate) or before
        return chosen(gate, results[0], results[-1])

    def _closure(self, node: Node) -> Value:
        span = self.frame.body.span
        code = Code((span and span.path, node.end), None, self.site(node))
        found: dict[Path, Value] = {CODE: code}
        for capture in node.children:
            (given,) = capture.children
            if given.op is Op.DECLARE:
                self.run(given)
            address = self.variable(given.named, given)
            if given.named.type.reference:
                address = self.read(address, given)
            if capture.detail == "?" and not self.is_handle(capture.type):
                cause = self.opaque(given, CHANGED)
                self.escape(address, cause)
                address = cause
            name = f"{'&' * (capture.detail == '&')}{given.named.number} {given.named.name}"
            held = address if capture.detail == "&" else self.read(address, given)
            below = entries_of(held) or {(): held}
            found[name,] = UNSET
            found |= {(name, *path): each for path, each in below.items()}
        return Record(found)

    def _new(self, node: Node) -> Value:
        made, element = self.allocation(node), node.type.element
        if element and element.record and [n.type for n in node.children] == [element.unqualified]:
            self.initialize(self.checked(made, element, node), node.children[0])
            return made
        for child in node.children:
            self.lose(self.value(child), node)
        self.write(made, self.opaque(node), node)
        return made


def _member(node: Node, owner: Pointer) -> Pointer:
    field, layout = node.named, node.children[0].type.layout
    size = None if field.type.reference else field.type.size
    first = [name for name, _ in layout.fields[:1]] if layout else []
    is_head = size and field.qualified in first
    return replace(owner.to(field.qualified, size, owner.length), outer=owner if is_head else None)


def _is_temporary(node: Node) -> bool:
    return node.type.record is not None and not node.is_place
