"""The base of a trace: what names mean, and the loads and stores of values."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

from tree_sitter import Node

from regfix.analysis.sycl.captured import Handle, flat_element, handle_of
from regfix.analysis.sycl.names import is_sycl
from regfix.analysis.tracing.events import (
    ANYWHERE,
    NOWHERE,
    OBJECT,
    UNKNOWN,
    Access,
    Address,
    Event,
    Flag,
    Mark,
    Region,
    Regions,
    Space,
    Value,
)
from regfix.analysis.tracing.forms import GENERIC, NUMBER, UNSURE, Base, Form, forms_of, merged
from regfix.analysis.tracing.library import CONSTANTS
from regfix.analysis.tracing.names import Declared, Sort, names_of
from regfix.analysis.tracing.pointers import Pointers
from regfix.semantic.function import CLASSES, Function
from regfix.semantic.scopes import Scopes, Variable
from regfix.source.lexing import identifiers
from regfix.source.syntax import enclosing, field, text

CONSTANT = Value(NUMBER)
ANYTHING = Value(UNSURE, ANYWHERE, ANYWHERE)


class Recorder(ABC):
    def __init__(self, function: Function, pointers: Pointers) -> None:
        self.function = function
        self.program = function.program
        self.macros = self.program.macros
        self.forms = forms_of(self.program)
        self.names = names_of(self.program)
        self.pointers = pointers
        self.events: list[Event] = []
        # The macro expansions being read, and the offset of the outermost in the function.
        self.fragments: list[Scopes] = []
        self.site = 0
        self._regions: dict[Variable, Regions] = {}

    @abstractmethod
    def evaluate(self, node: Node | None) -> Value:
        """Records what finding the value does. The value itself is not loaded yet."""

    @abstractmethod
    def convert(self, value: Value) -> Regions:
        """Records what copying or converting an object may run; returns what that points to."""

    def mark(self, flag: Flag, level: int = 0) -> None:
        self.events.append(Mark(flag, level))

    def touch(self, value: Value, *, stores: bool) -> None:
        form = value.form
        for place in value.places:
            self.events.append(Access(place, stores, value.address, form.words))
        if form.volatile and value.places:
            self.mark(Flag.SYNCHRONIZES)
        if form.base is Base.FOREIGN and not form.levels:
            self.mark(Flag.OPAQUE)

    def load(self, value: Value) -> Value:
        form, places = value.form, value.places
        if not places:
            return value
        if form.levels[:1] == ("array",):
            return Value(form.element.pointer, NOWHERE, places, value.address)
        self.touch(value, stores=False)
        if form.is_number:
            return Value(form)
        targets = value.targets | self.pointers.held_in(places)
        if form.levels[:1] == ("either",):
            targets |= places
        if form.is_object:
            targets |= self.convert(value)
        return Value(form, NOWHERE, targets)

    def read(self, node: Node | None) -> Value:
        return self.load(self.evaluate(node))

    def store(self, place: Value, loaded: Value) -> None:
        self.touch(place, stores=True)
        if not place.form.is_number:
            self.pointers.hold(place.places, loaded.targets)

    def pointed_to(self, value: Value) -> Regions:
        """Loads a value that is used as a pointer, though it may be an array in disguise."""
        targets = self.load(value).targets
        return targets | value.places if value.form.is_object else targets

    def hand_over(self, values: Sequence[Value]) -> Value:
        """Gives values, perhaps by reference, to code that cannot be seen."""
        self.mark(Flag.OPAQUE)
        for value in values:
            self.pointers.leak(self.load(value).targets)
            writable = frozenset(p for p in value.places if not self._is_constant(p.variable))
            self.touch(value, stores=False)
            self.touch(value._replace(places=writable), stores=True)
            self.pointers.leak(writable)
        return ANYTHING

    def give_up(self, node: Node) -> Value:
        self.mark(Flag.UNREADABLE)
        for name in self.macros.names_behind(identifiers(node.text or b"")):
            for variable in self.variables(name, node):
                self.pointers.leak(self.regions(variable))
        return ANYTHING

    def variables(self, name: str, at: Node) -> list[Variable]:
        """What a name may mean: more than one variable where `#if` chooses the declaration."""
        if self.fragments and (own := self.fragments[-1].lookup(name, at.start_byte)):
            return [own]
        offset = self.site if self.fragments else at.start_byte
        scopes = self.function.scopes
        found = scopes.lookup(name, offset)
        if found and found.conditional:
            named = scopes.named(name)
            return [v for v in named if v.identifier.start_byte <= offset < v.scope.end_byte]
        return [found] if found else []

    def named(self, name: str, at: Node) -> Value:
        variables = self.variables(name, at)
        values = [self.variable(variable) for variable in variables]
        if name in self.pointers.hidden:
            values.append(ANYTHING)
        elif not variables:
            return self.captured(name) or self.outside(name)
        elif variables[0].conditional and self.names.lookup(name, Sort.GLOBAL, Sort.MEMBER):
            values.append(self.outside(name))
        return either(values)

    def variable(self, variable: Variable) -> Value:
        form = self.form_of(variable)
        places = self.regions(variable)
        if form.reference:
            return Value(form, places | self.pointers.referents(variable))
        return Value(form, places, NOWHERE, Address(variable))

    def form_of(self, variable: Variable) -> Form:
        forms = self.pointers.forms
        if variable not in forms:
            form = self.forms.declared(variable.declaration, variable.declarator)
            if variable.is_parameter and form.levels[:1] == ("array",) and not form.reference:
                form = form.element.pointer
            forms[variable] = self._handle_form(variable) or form
        return forms[variable]

    def regions(self, variable: Variable) -> Regions:
        if variable not in self._regions:
            words = self.macros.names_behind(variable.specifiers)
            if variable.declaration.type == "declaration" and not self.fragments:
                before = self.function.file.decorations_before(variable.declaration)
                words.update(*(d.words for d in before if not d.is_pragma))
            if "__shared__" in words:
                # Every `extern __shared__` array starts at the same address.
                region = Region(Space.SHARED, None if "extern" in words else variable)
            elif "extern" in words:
                region = Region(Space.GLOBAL, None, variable.name)
            elif "static" in words:
                space = Space.CONSTANT if self._is_constant(variable) else Space.GLOBAL
                region = Region(space, variable)
            else:
                region = Region(Space.LOCAL, variable)
            self._regions[variable] = frozenset({region})
        return self._regions[variable]

    def captured(self, name: str) -> Value | None:
        owner = self.function.owner if self.function.is_lambda else None
        variable = owner.scopes.lookup(name, self.function.node.start_byte) if owner else None
        if variable is None:
            return None
        form = self.form_of(variable)._replace(reference=False)
        if "&" in text(field(self.function.node, "captures")):
            return Value(form, ANYWHERE)
        places = frozenset({Region(Space.LOCAL, variable)})
        self.pointers.hold(places, self._captured_targets(variable, form))
        return Value(form, places, NOWHERE, Address(variable))

    def _captured_targets(self, variable: Variable, form: Form) -> Regions:
        """What a SYCL kernel captures are its parameters."""
        if not is_sycl(self.program) or form.levels[:1] != ("pointer",):
            return ANYWHERE
        is_local = handle_of(variable) is Handle.LOCAL_ACCESSOR
        return frozenset({Region(Space.SHARED if is_local else Space.POINTEE, variable)})

    def _handle_form(self, variable: Variable) -> Form | None:
        """An accessor is used like a pointer. A second subscript may lead anywhere."""
        is_captured = self.function.is_lambda and variable not in self.function.scopes.variables
        if not (is_captured and is_sycl(self.program) and handle_of(variable)):
            return None
        if element := flat_element(variable):
            return self.forms.declared(element, field(element, "declarator")).pointer
        return GENERIC.pointer

    def outside(self, name: str, *, qualified: bool = False) -> Value:
        """A name that is no variable of the function."""
        declared = self.names.lookup(name, Sort.GLOBAL)
        values = [self._static(name, declared)] if declared else []
        if self.has_object or qualified:
            for member in self.names.lookup(name, Sort.MEMBER):
                form = self.forms.of([member])
                places = ANYWHERE if form.reference else frozenset({OBJECT})
                is_static = "static" in _head(member)
                values.append(self._static(name, [member]) if is_static else Value(form, places))
        if values:
            return either(values)
        if constants := self.names.lookup(name, Sort.CONSTANT):
            pointers = [c for c in constants if c.declarator and c.declarator.type != "identifier"]
            return ANYTHING if pointers else CONSTANT
        return CONSTANT if CONSTANTS.fullmatch(name) or self.forms.named(name) else ANYTHING

    @cached_property
    def has_object(self) -> bool:
        function = self.function.owner or self.function
        if enclosing(function.node, CLASSES):
            return True
        return any(self.names.lookup(name, Sort.CLASS) for name in function.qualifiers)

    def _static(self, name: str, declarations: list[Declared]) -> Value:
        form = self.forms.of(declarations)
        places = set()
        for declared in declarations:
            words = self.macros.names_behind(_head(declared))
            fixed = "const" in words and "pointer" not in form.levels
            if form.reference:
                places.add(UNKNOWN)
            elif "__shared__" in words:
                places.add(Region(Space.SHARED, None, "" if "extern" in words else name))
            elif fixed or words & {"constexpr", "__constant__"}:
                places.add(Region(Space.CONSTANT, None, name))
            else:
                places.add(Region(Space.GLOBAL, None, name))
        return Value(form, frozenset(places), NOWHERE, Address(name))

    def _is_constant(self, variable: Variable | None) -> bool:
        if variable is None or variable.specifiers.isdisjoint(("const", "constexpr")):
            return False
        form = self.form_of(variable)
        return form.base is Base.NUMBER and "pointer" not in form.levels and not form.reference


def either(values: Sequence[Value]) -> Value:
    """A value that may be any of several."""
    if len(values) == 1:
        return values[0]
    return Value(
        merged(value.form for value in values),
        NOWHERE.union(*(value.places for value in values)),
        NOWHERE.union(*(value.targets for value in values)),
    )


def _head(declared: Declared) -> set[str]:
    node = declared.node
    first = field(node, "declarator") or node
    return identifiers((node.text or b"")[: first.start_byte - node.start_byte])
