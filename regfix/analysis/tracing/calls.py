"""Traces calls: by the summaries of the program's functions, else by the library's table."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.sycl.names import names_sycl
from regfix.analysis.tracing.events import (
    ANYWHERE,
    NOWHERE,
    Access,
    Event,
    Flag,
    Regions,
    Space,
    Value,
)
from regfix.analysis.tracing.expressions import Expressions
from regfix.analysis.tracing.forms import GENERIC, NUMBER, Base, Form
from regfix.analysis.tracing.library import (
    COMPONENTS,
    INDEX,
    NAMESPACES,
    ORDERED_METHODS,
    PURE_METHODS,
    SYCL_PURE,
    Behaviour,
    behaviour_of,
    is_vector,
)
from regfix.analysis.tracing.names import Sort
from regfix.analysis.tracing.pointers import Pointers
from regfix.analysis.tracing.recorder import CONSTANT, either
from regfix.gpu.targets import Dialect
from regfix.semantic.function import CLASSES, Function, Role
from regfix.semantic.scopes import Variable
from regfix.source.lexing import identifiers
from regfix.source.syntax import enclosing, field, last_name, text, unparenthesized

_CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast", "dynamic_cast"})
_LIMITS = re.compile(r"numeric_limits\s*<")


@dataclass(frozen=True)
class Summary:
    """What a call does, in terms of the callee's parameters and object."""

    events: frozenset[Event]
    parameters: tuple[tuple[Variable | None, Form], ...]
    # What it may keep a pointer to, and what its result may point or refer to.
    kept: Regions
    returned: Regions
    result: Form


Summaries = Callable[[Function], Summary]


class Calls(Expressions):
    def __init__(self, function: Function, pointers: Pointers, summaries: Summaries) -> None:
        super().__init__(function, pointers)
        self._summaries = summaries
        self._constructing = False

    @abstractmethod
    def run_lambda(self, node: Node, arguments: Sequence[Value]) -> Value:
        """Records a call of a lambda that is written in this function."""

    def on_call_expression(self, node: Node) -> Value:
        name = text(last_name(field(node, "function")))
        return self.expanded(node, name) if name in self.macros else self.call(node)

    def call(self, node: Node) -> Value:
        callee = unparenthesized(field(node, "function") or node)
        name = text(last_name(callee))
        if name in _CASTS and (types := field(callee, "arguments")):
            return self.cast(types.named_children[0], either(self.listed(field(node, "arguments"))))
        if callee.type == "template_function" and self.variables(name, node):
            # Comparisons, misread: `a < b && c > (d)`.
            return self.give_up(node)
        arguments = self.listed(field(node, "arguments"))
        if callee.type == "primitive_type":
            return self.construct(self.forms.named(name) or NUMBER, arguments)
        if callee.type == "lambda_expression":
            return self.run_lambda(callee, arguments)
        if callee.type == "field_expression":
            return self._method(name, self.owner_of(callee), arguments)
        if not name.isidentifier() or self._names_object(name, callee):
            return self._call_object(callee, arguments)
        if "&" in text(field(callee, "arguments")) or node.named_child_count > 2:
            return self.hand_over(arguments)
        return self._function(name, callee, arguments)

    def overloaded(self, symbol: str, operands: Sequence[Value]) -> list[Value]:
        if not any(value.form.is_object or value.form.name for value in operands):
            return []
        if symbol in ("[]", "=") and operands[0].form.levels[:1] in (("pointer",), ("array",)):
            return []
        results = []
        for name in (f"operator{symbol}", f"operator {symbol}"):
            for callee in self._callable(name):
                if self._is_method(callee):
                    if operands[0].form.is_object and self._fits(callee, operands[1:]):
                        results.append(self.apply(callee, operands[1:], operands[0]))
                elif self._fits(callee, operands):
                    results.append(self.apply(callee, operands, None))
        return results

    def construct(self, form: Form, arguments: Sequence[Value]) -> Value:
        if form.is_number:
            for argument in arguments:
                self.pointers.leak(self.load(argument).targets)
            return Value(form)
        if form.levels[:1] == ("pointer",):
            targets = NOWHERE.union(*map(self.pointed_to, arguments))
            from_number = any(argument.form.is_number for argument in arguments)
            return Value(form, NOWHERE, targets | ANYWHERE if from_number else targets)
        if form.base is Base.FOREIGN:
            return Value(form, NOWHERE, self.hand_over(arguments).targets)
        targets = NOWHERE.union(*(self.load(argument).targets for argument in arguments))
        if not self._constructing and (constructors := self._constructors(form)):
            self._constructing = True
            for callee in constructors:
                if _accepts(callee, 0):
                    self.apply(callee, [], Value(form))
                if arguments and self._fits(callee, arguments):
                    self.apply(callee, arguments, Value(form))
            self._constructing = False
            targets |= ANYWHERE
        is_copy = len(arguments) == 1 and arguments[0].form.base is form.base
        if not is_copy and any(map(self.names.has_live_defaults, self._classes_in(form))):
            self.hand_over([])
        if self._holds_references(form):
            self.pointers.leak(NOWHERE.union(*(argument.places for argument in arguments)))
        return Value(form, NOWHERE, targets)

    def convert(self, value: Value) -> Regions:
        # As a number, so that binding it does not convert it again.
        plain = value._replace(form=NUMBER)
        results = [self.apply(callee, [], plain) for callee in self.names.conversions]
        return NOWHERE.union(
            *(self.load(r._replace(form=NUMBER)).targets | r.targets for r in results)
        )

    def apply(self, callee: Function, arguments: Sequence[Value], owner: Value | None) -> Value:
        summary = self._summaries(callee)
        if any("..." in text(n) for n in callee.parameter_nodes) or self._hides_reference(callee):
            return self.hand_over([*arguments, *([owner] if owner else [])])
        passed: dict[Variable | None, Regions] = {None: owner.places if owner else NOWHERE}
        for (parameter, form), argument in zip(summary.parameters, arguments, strict=False):
            regions = self._pass(form, argument)
            if parameter:
                passed[parameter] = regions
        for argument in arguments[len(summary.parameters) :]:
            self.hand_over([argument])
        if owner:
            self.pointers.leak(owner.targets)
        # The callee does not follow the pointers that it finds in what it is given.
        given = frozenset(r for rs in passed.values() for r in rs if r.space is Space.LOCAL)
        self.pointers.leak(self.pointers.held_in(given))
        if any(value.form.volatile for value in (*arguments, owner or CONSTANT)):
            self.mark(Flag.SYNCHRONIZES)

        def mapped(regions: Regions) -> Regions:
            theirs = {r for r in regions if r.space in (Space.POINTEE, Space.OBJECT)}
            return (regions - theirs).union(*(passed.get(r.variable, ANYWHERE) for r in theirs))

        for event in summary.events:
            if isinstance(event, Access):
                regions = mapped(frozenset({event.region}))
                self.events += [Access(region, event.stores) for region in regions]
                self.pointers.hold(regions & given if event.stores else NOWHERE, ANYWHERE)
            else:
                self.events.append(event)
        self.pointers.leak(mapped(summary.kept))
        returned = mapped(summary.returned)
        places = returned if summary.result.reference else NOWHERE
        return Value(summary.result, places, NOWHERE if summary.result.is_number else returned)

    def _hides_reference(self, callee: Function) -> bool:
        """Whether a macro among its parameters may bring an `&`."""
        listed = field(callee.declarator, "parameters") or callee.node
        code = callee.file.code[listed.start_byte : listed.end_byte]
        names = self.macros.names_behind(identifiers(code))
        return any(b"&" in macro.body for name in names for macro in self.macros.definitions(name))

    def _pass(self, parameter: Form, argument: Value) -> Regions:
        """Binds an argument; returns what the callee reaches through it."""
        is_pointer = argument.form.levels[:1] in (("pointer",), ("array",))
        if parameter.base is Base.RECORD and not parameter.levels and is_pointer:
            return self.construct(parameter, [argument]).targets | argument.places
        if parameter.reference:
            self.pointers.leak(argument.targets)
            return argument.places
        if parameter.levels:
            return self.pointed_to(argument)
        return self.construct(parameter, [argument]).targets

    def _function(self, name: str, callee: Node, arguments: list[Value]) -> Value:
        results = []
        owner = self.on_this(callee).targets if self.has_object else NOWHERE
        if form := self.forms.named(name):
            return self.construct(form, arguments)
        for function in self._callable(name):
            if self._fits(function, arguments):
                results.append(self.apply(function, arguments, Value(GENERIC, owner)))
        if not results and name in self.names.reference_prototypes:
            return self._unknown(name, callee, arguments)
        scope = text(field(callee, "scope"))
        is_sycl_scope = names_sycl(self.program, "sycl" if scope == "cl" else scope)
        if _LIMITS.search(text(callee)):
            results.append(CONSTANT)
        elif is_sycl_scope and SYCL_PURE.fullmatch(name):
            results.append(self._library(Behaviour.PURE, arguments))
        elif (behaviour := behaviour_of(name)) and (
            not scope or scope in NAMESPACES or is_sycl_scope or text(callee) == "dpct::pow"
        ):
            results.append(self._library(behaviour, arguments))
        return either(results) if results else self._unknown(name, callee, arguments)

    def _unknown(self, name: str, callee: Node, arguments: list[Value]) -> Value:
        if name.isupper():
            # By its spelling, a macro from a header that is not in sight.
            self.mark(Flag.UNREADABLE)
        if self.has_object:
            self.pointers.leak(self.on_this(callee).targets)
        return self.hand_over(arguments)

    def _method(self, name: str, owner: Value, arguments: list[Value]) -> Value:
        methods = [f for f in self._callable(name) if _accepts(f, len(arguments))]
        is_ours = owner.form.base in (Base.RECORD, Base.GENERIC)
        if methods and is_ours and not self.names.lookup(name, Sort.MEMBER):
            return either([self.apply(method, arguments, owner) for method in methods])
        if PURE_METHODS.fullmatch(name):
            return self._library(Behaviour.PURE, [owner._replace(form=NUMBER), *arguments])
        if owner.form.is_number and owner.form.name == INDEX and name in ORDERED_METHODS:
            return self._library(Behaviour.ORDERED, [owner, *arguments])
        if owner.form.is_number and is_vector(owner.form.name) and name in COMPONENTS:
            return Value(self.forms.member(owner.form, name), owner.places)
        return self.hand_over([owner, *arguments])

    def _names_object(self, name: str, callee: Node) -> bool:
        sorts = (Sort.GLOBAL, Sort.CONSTANT, *([Sort.MEMBER] if self.has_object else []))
        return bool(
            self.variables(name, callee) or self.captured(name) or self.names.lookup(name, *sorts)
        )

    def _call_object(self, callee: Node, arguments: list[Value]) -> Value:
        variables = self.variables(text(callee), callee)
        target = self.evaluate(callee)
        if len(variables) == 1 and variables[0].base_type == "auto" and not self.fragments:
            written = variables[0].initializer
            if written and written.type == "lambda_expression":
                self.touch(target, stores="mutable" in text(field(written, "declarator")))
                return self.run_lambda(written, arguments)
        if target.form.base is Base.RECORD and not target.form.levels:
            results = self.overloaded("()", [target, *arguments])
            if results:
                return either(results)
        return self.hand_over([target, *arguments])

    def _library(self, behaviour: Behaviour, arguments: list[Value]) -> Value:
        if behaviour is Behaviour.SELECTS and arguments:
            loaded = either([self.load(argument) for argument in arguments])
            return loaded._replace(places=either(arguments).places)
        if behaviour is Behaviour.SWAPS and arguments:
            both = either([self.load(argument) for argument in arguments])
            for argument in arguments:
                self.store(argument, both)
            return CONSTANT
        results = [CONSTANT]
        for place, argument in enumerate(arguments):
            if argument.form.is_number or not behaviour.takes_pointer_at(place):
                results.append(self.load(argument))
                continue
            pointee = Value(argument.form.element, self.pointed_to(argument))
            results.append(self.load(pointee._replace(form=NUMBER))._replace(form=pointee.form))
            if behaviour in (Behaviour.OUTPUTS, Behaviour.STORES, Behaviour.ATOMIC):
                self.pointers.leak(self.pointers.held_in(pointee.places))
                self.store(pointee, Value(GENERIC, NOWHERE, ANYWHERE))
            if pointee.form.volatile:
                self.mark(Flag.SYNCHRONIZES)
        if behaviour in (Behaviour.ORDERED, Behaviour.ATOMIC, Behaviour.HALTS):
            self.mark(Flag.SYNCHRONIZES)
        if behaviour is Behaviour.HALTS:
            self.mark(Flag.HALTS)
        result = either(results)
        return result if result.form.is_number else Value(result.form, NOWHERE, ANYWHERE)

    def _callable(self, name: str) -> list[Function]:
        functions = self.program.functions_named(name)
        if self.program.dialect is Dialect.SYCL or self.function.role is Role.HOST:
            return functions
        return [f for f in functions if f.role is not Role.HOST or "constexpr" in f.specifiers]

    def _fits(self, function: Function, arguments: Sequence[Value]) -> bool:
        """Rules out overloads by their count of parameters, and by types that never convert."""
        if not _accepts(function, len(arguments)):
            return False
        for node, argument in zip(function.parameter_nodes, arguments, strict=False):
            wanted, given = self.forms.declared(node, field(node, "declarator")), argument.form
            are_vectors = all(f.is_number and is_vector(f.name) for f in (wanted, given))
            if are_vectors and wanted.name != given.name:
                return False
        return True

    def _is_method(self, function: Function) -> bool:
        if enclosing(function.node, CLASSES):
            return not enclosing(function.node, ("friend_declaration",))
        return any(self.names.lookup(name, Sort.CLASS) for name in function.qualifiers)

    def _classes_in(self, form: Form) -> list[str]:
        """The classes that an object may be, derive from or hold."""
        if form.base is Base.NUMBER or "pointer" in form.levels:
            return []
        if form.base is not Base.RECORD or not form.name:
            return self.names.classes
        return self.names.classes_within(form.name)

    def _constructors(self, form: Form) -> list[Function]:
        """With the destructors, whose effects are counted where the object is made."""
        classes = filter(None, self._classes_in(form))
        return [f for name in classes for f in (*self._callable(name), *self._callable(f"~{name}"))]

    def _holds_references(self, form: Form) -> bool:
        return any(map(self.names.has_reference_members, self._classes_in(form)))


def _accepts(function: Function, count: int) -> bool:
    nodes = function.parameter_nodes
    required = sum(node.type == "parameter_declaration" for node in nodes)
    is_variadic = "..." in text(field(function.declarator, "parameters"))
    return required <= count and (count <= len(nodes) or is_variadic)
