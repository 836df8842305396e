"""Traces expressions, other than calls."""

import re
from abc import abstractmethod
from collections.abc import Sequence

from tree_sitter import Node

from regfix.analysis.tracing.events import (
    ANYWHERE,
    NOWHERE,
    OBJECT,
    Access,
    Address,
    Flag,
    Space,
    Step,
    Value,
)
from regfix.analysis.tracing.forms import GENERIC, NUMBER, Base, Form, merged
from regfix.analysis.tracing.library import INDEX
from regfix.analysis.tracing.names import Sort
from regfix.analysis.tracing.recorder import CONSTANT, Recorder, either
from regfix.source.lexing import identifiers
from regfix.source.syntax import field, last_name, operator, text, unparenthesized

_COMPARISONS = frozenset({"<", ">", "<=", ">=", "==", "!=", "&&", "||"})
_LOOSE_OPERATOR = re.compile(rb"[<>&|^?=]")
_PREFIXED = {
    "binary_expression": "right",
    "unary_expression": "argument",
    "pointer_expression": "argument",
    "cast_expression": "value",
}


class Expressions(Recorder):
    @abstractmethod
    def overloaded(self, symbol: str, operands: Sequence[Value]) -> list[Value]:
        """Records the program's own operators that may be meant; returns their results."""

    @abstractmethod
    def construct(self, form: Form, arguments: Sequence[Value]) -> Value:
        """Records the making of a value of a type."""

    @abstractmethod
    def expanded(self, node: Node, name: str) -> Value:
        """Traces a node that starts with a macro."""

    @abstractmethod
    def reread(self, node: Node, source: bytes) -> Value:
        """Traces other text in the place of a node."""

    def on_identifier(self, node: Node) -> Value:
        name = text(node)
        return self.expanded(node, name) if name in self.macros else self.named(name, node)

    def on_qualified_identifier(self, node: Node) -> Value:
        name = text(last_name(node))
        return (
            self.expanded(node, name) if name in self.macros else self.outside(name, qualified=True)
        )

    def on_template_function(self, node: Node) -> Value:
        """A variable template, unless it is comparisons that were misread."""
        name = text(last_name(node))
        is_misread = self.variables(name, node) or name in self.macros
        return self.give_up(node) if is_misread else self.outside(name)

    def on_null(self, node: Node) -> Value:
        return Value(GENERIC.pointer)

    def on_this(self, node: Node) -> Value:
        return Value(Form(Base.RECORD).pointer, NOWHERE, frozenset({OBJECT}))

    def on_parenthesized_expression(self, node: Node) -> Value:
        inner = unparenthesized(node)
        return self.give_up(node) if inner == node else self.evaluate(inner)

    def on_comma_expression(self, node: Node) -> Value:
        rest: Node | None = node
        while rest and rest.type == "comma_expression":
            self.read(field(rest, "left"))
            rest = field(rest, "right")
        return self.evaluate(rest)

    def on_conditional_expression(self, node: Node) -> Value:
        condition = self.read(field(node, "condition"))
        chosen = field(node, "consequence")
        arms = [self.evaluate(chosen) if chosen else condition]
        arms.append(self.evaluate(field(node, "alternative")))
        if not all(arm.places for arm in arms) or arms[0].form.levels != arms[1].form.levels:
            arms = [self.load(arm) for arm in arms]
        return either([arm for arm in arms if arm != CONSTANT] or arms)

    def on_binary_expression(self, node: Node) -> Value:
        # A long sum nests as deep as it is long.
        spine = [node]
        while (left := field(spine[-1], "left")) and left.type == "binary_expression":
            spine.append(left)
        for link in spine:
            if operator(link) in "*&" and (cast := self._trailing_type(field(link, "left"))):
                source, at = node.text or b"", cast.end_byte - node.start_byte
                return self.reread(node, source[:at] + b" const" + source[at:])
        value = self.evaluate(left)
        for link in reversed(spine):
            value = self._combine(operator(link), value, self.evaluate(field(link, "right")))
        return value

    def on_unary_expression(self, node: Node) -> Value:
        operand = self.evaluate(field(node, "argument"))
        results = self.overloaded(operator(node), [operand])
        return either([self.load(operand), *results])

    def on_update_expression(self, node: Node) -> Value:
        operand = self.evaluate(field(node, "argument"))
        results = self.overloaded(operator(node), [operand])
        results += self.overloaded(operator(node), [operand, CONSTANT])
        self.store(operand, self.load(operand))
        return either([operand, *results])

    def on_assignment_expression(self, node: Node) -> Value:
        right = self.evaluate(field(node, "right"))
        left = self.evaluate(field(node, "left"))
        results = self.overloaded(operator(node), [left, right])
        if operator(node) == "=":
            self.store(left, self.construct(left.form, [right]))
        else:
            self.load(left)
            self.store(left, self.load(right))
        return either([left, *results])

    def on_pointer_expression(self, node: Node) -> Value:
        operand = self.evaluate(field(node, "argument"))
        if operator(node) == "*":
            return self.element(operand, Step("", 0), self.overloaded("*", [operand]))
        return Value(operand.form.pointer, NOWHERE, operand.places)

    def on_subscript_expression(self, node: Node) -> Value:
        base = self.evaluate(field(node, "argument"))
        listed = field(node, "indices")
        nodes = listed.named_children if listed else []
        start = len(self.events)
        indices = [self.read(index) for index in nodes]
        used = self.events[start:]
        if len(indices) != 1 or indices[0].form.levels[:1] == ("pointer",):
            return self.hand_over([base, *indices])
        if base.form.is_number and base.form.name == INDEX:
            return Value(NUMBER, base.places)
        results = self.overloaded("[]", [base, *indices])
        reads = [e.region for e in used if isinstance(e, Access) and not e.stores]
        steady = [r for r in reads if r.space in (Space.LOCAL, Space.CONSTANT)]
        value = self.element(
            base, self._step(nodes[0]) if len(steady) == len(used) else None, results
        )
        if not value.address:
            return value
        inputs = value.address.inputs.union(r.variable for r in steady if r.variable)
        return value._replace(address=value.address._replace(inputs=inputs))

    def on_field_expression(self, node: Node) -> Value:
        name = text(last_name(node))
        if name in self.macros and not self.names.lookup(name, Sort.MEMBER):
            return self.expanded(node, name)
        owner = self.owner_of(node)
        form = self.forms.member(owner.form, name)
        form = form._replace(volatile=form.volatile or owner.form.volatile)
        if owner.form.base is Base.FOREIGN:
            self.load(owner)
        if form.reference:
            self.load(owner)
            return Value(form, ANYWHERE | owner.targets | self.pointers.held_in(owner.places))
        if any(text(m.node).startswith("static") for m in self.names.lookup(name, Sort.MEMBER)):
            return either([Value(form, owner.places), self.outside(name, qualified=True)])
        known = owner.address if self.forms.has_own_storage(name) else None
        address = known._replace(steps=(*known.steps, Step(".", name))) if known else None
        return Value(form, owner.places, owner.targets, address)

    def on_cast_expression(self, node: Node) -> Value:
        written = field(node, "type")
        if written and self._is_value(text(field(written, "type")), node):
            return self.reread(node, b"(0," + (node.text or b"")[1:])
        return self.cast(written, self.evaluate(field(node, "value")))

    def on_compound_literal_expression(self, node: Node) -> Value:
        written = field(node, "type")
        if written and written.type == "type_descriptor":
            form = self.forms.declared(written, field(written, "declarator"))
        else:
            form = self.forms.declared(node, None)
        return self.construct(form, self.listed(field(node, "value")))

    def on_initializer_list(self, node: Node) -> Value:
        values = self.listed(node)
        targets = NOWHERE.union(*(self.load(value).targets for value in values))
        return Value(GENERIC, NOWHERE, targets)

    def on_initializer_pair(self, node: Node) -> Value:
        return self.evaluate(field(node, "value"))

    def on_gnu_asm_expression(self, node: Node) -> Value:
        for part in ("output_operands", "input_operands"):
            operands = field(node, part)
            for operand in operands.named_children if operands else ():
                value = self.evaluate(field(operand, "value"))
                self.pointers.leak(self.load(value).targets)
                if part == "output_operands":
                    self.store(value, Value(value.form, NOWHERE, ANYWHERE))
        self.mark(Flag.UNREADABLE if field(node, "goto_labels") else Flag.OPAQUE)
        return CONSTANT

    def listed(self, node: Node | None) -> list[Value]:
        return [self.evaluate(child) for child in node.named_children] if node else []

    def owner_of(self, member: Node) -> Value:
        """The object before a `.` or `->`."""
        owner = self.evaluate(field(member, "argument"))
        if operator(member) == ".":
            return owner
        if operator(member) != "->" or self.overloaded("->", [owner]):
            return self.hand_over([owner])
        return self.element(owner, Step("", 0), [])

    def element(self, base: Value, step: Step | None, overloads: list[Value]) -> Value:
        form, known = base.form, base.address
        places = self.pointed_to(base)
        if form.is_object or form.is_number or not places:
            unseen = NOWHERE if overloads or (places and form.base is Base.GENERIC) else ANYWHERE
            return either([Value(form.element, places | unseen), *overloads])
        if known is None or step is None:
            return Value(form.element, places)
        inputs = known.inputs
        if form.levels[0] == "pointer":
            # Only a pointer in a variable of its own is known to stay the same.
            is_local = all(place.space is Space.LOCAL for place in base.places)
            if known.steps or isinstance(known.root, str) or not is_local:
                return Value(form.element, places)
            inputs |= {known.root}
        address = Address(known.root, (*known.steps, step), inputs)
        return Value(form.element, places, NOWHERE, address)

    def cast(self, written: Node | None, value: Value) -> Value:
        form = self.forms.declared(written, field(written, "declarator")) if written else GENERIC
        if form.reference:
            return Value(form, value.places, value.targets)
        return self.construct(form, [value])

    def _combine(self, symbol: str, left: Value, right: Value) -> Value:
        if left.form.is_number and right.form.is_number and not (left.form.name or right.form.name):
            self.touch(left, stores=False)
            self.touch(right, stores=False)
            wider = max(left.form, right.form, key=lambda form: form.base_words)
            return CONSTANT if symbol in _COMPARISONS else Value(wider)
        if symbol == "*" and right.form.levels[:1] in (("pointer",), ("array",)):
            # A cast to a type that is not in sight.
            right = self.element(right, None, [])
        results = self.overloaded(symbol, [left, right])
        operands = [self.load(left), self.load(right)]
        pointers = [value for value in operands if value.form.levels[:1] == ("pointer",)]
        if symbol in _COMPARISONS or len(pointers) == 2:
            return either([CONSTANT, *results])
        classes = [value for value in operands if value.form.name]
        form = merged(value.form for value in pointers or classes or operands)
        return either([Value(form, NOWHERE, operands[0].targets | operands[1].targets), *results])

    def _step(self, index: Node) -> Step:
        """Splits the whole number off the end of a subscript."""
        index = unparenthesized(index)
        if text(index).isdigit():
            return Step("", _whole(index))
        left, right = field(index, "left"), field(index, "right")
        is_sum = index.type == "binary_expression" and operator(index) in ("+", "-")
        if is_sum and text(right).isdigit() and self._binds_tightly(left):
            sign = 1 if operator(index) == "+" else -1
            return Step("".join(text(left).split()), sign * _whole(right))
        return Step("".join(text(index).split()), 0)

    def _binds_tightly(self, node: Node | None) -> bool:
        """Whether no macro in it can bring an operator that would take in a following `+ 1`."""
        names = self.macros.names_behind(identifiers(text(node).encode()))
        bodies = (macro.body for name in names for macro in self.macros.definitions(name))
        return not any(_LOOSE_OPERATOR.search(body) for body in bodies)

    def _trailing_type(self, node: Node | None) -> Node | None:
        """The `T` of a `(T)` that ends the node: the grammar reads `(T) * p` as a product."""
        while node and node.type in _PREFIXED:
            node = field(node, _PREFIXED[node.type])
        if not node or node.type != "parenthesized_expression":
            return None
        inner = node.named_children[0]
        name = text(last_name(inner))
        is_name = inner.type in ("identifier", "qualified_identifier")
        is_type = is_name and not self.variables(name, node) and self.forms.named(name)
        return inner if is_type else None

    def _is_value(self, name: str, at: Node) -> bool:
        if not name.isidentifier():
            return False
        if self.variables(name, at):
            return True
        declared = self.names.lookup(name, Sort.GLOBAL, Sort.MEMBER, Sort.CONSTANT)
        return bool(declared or name in self.macros) and not self.forms.named(name)


def _whole(literal: Node | None) -> int:
    digits = text(literal)
    return int(digits, 8 if digits.startswith("0") and set(digits).isdisjoint("89") else 10)
