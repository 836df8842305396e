"""Traces statements and lambdas, and so whole functions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tree_sitter import Node

from regfix.analysis.sycl.names import is_sycl
from regfix.analysis.tracing.calls import Summaries
from regfix.analysis.tracing.events import (
    ANYWHERE,
    NOWHERE,
    OBJECT,
    Access,
    Flag,
    Mark,
    Region,
    Space,
    Value,
)
from regfix.analysis.tracing.expansions import Expansions
from regfix.analysis.tracing.forms import FOREIGN, GENERIC, UNSURE, Base
from regfix.analysis.tracing.pointers import Pointers
from regfix.analysis.tracing.recorder import ANYTHING, CONSTANT, either
from regfix.semantic.function import CLASSES, Function, per_function
from regfix.semantic.scopes import Variable
from regfix.source.syntax import CONDITIONAL_DIRECTIVES, LOOPS, field, text

TYPE_DECLARATIONS = CLASSES | {
    "type_definition", "alias_declaration", "using_declaration", "enum_specifier",
    "namespace_alias_definition",
}  # fmt: skip
_INERT = TYPE_DECLARATIONS | frozenset(
    {
        "number_literal", "string_literal", "char_literal", "raw_string_literal", "true", "false",
        "concatenated_string", "user_defined_literal", "sizeof_expression",
        "alignof_expression", "offsetof_expression", "static_assert_declaration",
        "statement_identifier", "attribute_declaration",
    }
)  # fmt: skip
_SEQUENCES = frozenset(
    {
        "compound_statement", "expression_statement", "if_statement", "else_clause",
        "condition_clause", "init_statement", "attributed_statement", "argument_list",
        "subscript_argument_list",
    }
)  # fmt: skip
_JUMPS = {
    "break_statement": (Flag.LEAVES, LOOPS | {"switch_statement"}),
    "continue_statement": (Flag.LEAVES, LOOPS),
    "goto_statement": (Flag.LEAVES, frozenset({"lambda_expression"})),
    "labeled_statement": (Flag.ENTERED, frozenset({"lambda_expression"})),
    "case_statement": (Flag.ENTERED, frozenset({"switch_statement"})),
    "return_statement": (Flag.RETURNS, frozenset({"lambda_expression"})),
}


class Tracer(Expansions):
    def __init__(self, function: Function, pointers: Pointers, summaries: Summaries) -> None:
        super().__init__(function, pointers, summaries)
        # For each statement by its node's id: its part of `events`, and its level.
        self.statements: dict[int, tuple[int, int, int]] = {}
        # The loops, switches and lambdas around the node at hand.
        self._around: list[Node] = []

    def evaluate(self, node: Node | None) -> Value:
        if node is None or (kind := node.type) in _INERT:
            return CONSTANT
        if handler := getattr(self, f"on_{kind}", None):
            value: Value = handler(node)
            return value
        if kind in _JUMPS:
            self._jump(node)
        elif kind in LOOPS or kind == "switch_statement":
            with self._inside(node):
                self._loop(node)
        elif kind in CONDITIONAL_DIRECTIVES:
            test = field(node, "condition") or field(node, "name")
            self.run([child for child in node.named_children if child != test])
        elif kind in _SEQUENCES:
            self.run(node.named_children)
        else:
            return self.give_up(node)
        return CONSTANT

    def run(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            start = len(self.events)
            try:
                value = self.evaluate(node)
            except RecursionError:
                value = self.give_up(node)
            last = self.events[-1] if len(self.events) > start else None
            is_assignment = isinstance(last, Access) and last.stores and last.region in value.places
            if not is_assignment:
                self.load(value)
            if not self.fragments:
                self.statements[node.id] = start, len(self.events), len(self._around)

    def on_declaration(self, node: Node) -> Value:
        written = field(node, "type")
        name = text(written)
        is_macro = name in self.macros and not self.forms.named(name)
        if is_macro or self.variables(name, node):
            # Not a declaration after all, so what it seems to declare is in doubt.
            self.pointers.hidden |= {variable.name for variable in self._declared_by(node)}
            return self.give_up(node)
        for variable in self._declared_by(node):
            self._declare(variable, field(variable.declarator, "value") or field(node, "value"))
        return CONSTANT

    def on_init_declarator(self, node: Node) -> Value:
        for variable in self._declared_by(node.parent or node):
            if variable.declarator == node:
                self._declare(variable, field(node, "value"))
        return CONSTANT

    def on_lambda_expression(self, node: Node) -> Value:
        # Making a closure only captures; its body is traced aside, to see what.
        aside = self.events, self.statements
        self.events, self.statements = [], {}
        try:
            self.run_lambda(node, [])
            body = self.events
        finally:
            self.events, self.statements = aside
        if Mark(Flag.UNREADABLE) in body:
            return self.give_up(node)
        outer = frozenset(
            event.region
            for event in body
            if isinstance(event, Access)
            and event.region.space in (Space.LOCAL, Space.OBJECT)
            and not (event.region.variable and _declared_in(event.region.variable, node))
        )
        self.touch(Value(GENERIC, outer), stores=False)
        return Value(GENERIC, NOWHERE, outer)

    def run_lambda(self, node: Node, arguments: Sequence[Value]) -> Value:
        captures, body = field(node, "captures"), field(node, "body")
        if node in self._around or not body or "=" in text(captures).strip("[= "):
            return self.give_up(node)
        listed = field(field(node, "declarator"), "parameters")
        nodes = listed.named_children if listed else []
        parameters = [variable for child in nodes for variable in self._declared_by(child)]
        by_reference = any(self.form_of(parameter).reference for parameter in parameters)
        for argument in arguments:
            self.pointers.leak(self.load(argument).targets)
            self.pointers.leak(argument.places if by_reference else NOWHERE)
        for parameter in parameters:
            self.pointers.bind(parameter, ANYWHERE)
            self.pointers.hold(self.regions(parameter), ANYWHERE)
        with self._inside(node):
            self.run([body])
        return (
            ANYTHING
            if "&" in text(field(node, "declarator"))
            else Value(GENERIC, NOWHERE, ANYWHERE)
        )

    def _declared_by(self, declaration: Node) -> list[Variable]:
        if self.fragments:
            return [v for v in self.fragments[-1].variables if v.declaration == declaration]
        return declarations_of(self.function).get(declaration.id, [])

    def _declare(self, variable: Variable, initializer: Node | None) -> None:
        if variable.name in self.macros:
            self.pointers.hidden |= self.macros.names_behind([variable.name])
            self.give_up(variable.declaration)
        if variable.shape[:1] == ("function",):
            # The grammar reads `T x(a)` as a prototype.
            listed = text(field(variable.declarator, "parameters")).encode()
            value = self.reread(variable.declarator, b"(" + listed[1:-1] + b")")
            self._initialize(variable, [self.hand_over([value]) if b"," in listed else value])
        elif initializer and initializer.type in ("argument_list", "initializer_list"):
            self._initialize(variable, self.listed(initializer))
        else:
            self._initialize(variable, [self.evaluate(initializer)] if initializer else [])

    def _initialize(self, variable: Variable, values: list[Value]) -> None:
        form = self.forms.declared(variable.declaration, variable.declarator)
        if form.name == "auto" and len(values) == 1 and "decltype" not in variable.base_type:
            given = values[0].form
            if given.levels[:1] == ("array",) and not form.reference:
                given = given.element.pointer
            if "structured_binding" in variable.shape:
                given = given.element._replace(
                    levels=("either",), base=max(given.base, Base.GENERIC)
                )
            if is_sycl(self.program) and given == UNSURE and not form.reference:
                # What a library hands back may be an `atomic_ref` or some other proxy.
                given = FOREIGN if _is_made_by_call(variable) else given
            volatile = form.volatile or given.volatile
            form = given._replace(reference=form.reference, volatile=volatile)
        self.pointers.forms[variable] = form
        place = Value(form, self.regions(variable))
        if form.reference and values:
            self.pointers.bind(variable, either(values).places)
        # Static and shared variables are not set up where they are declared.
        if all(region.space is Space.LOCAL for region in place.places):
            self.store(place, self.construct(form, values))

    def _loop(self, node: Node) -> None:
        if node.type != "for_range_loop":
            self.run(node.named_children)
            return
        self.run([child for child in [field(node, "initializer")] if child])
        sequence = self.evaluate(field(node, "right"))
        if sequence.form.is_object and sequence.places:
            sequence = self.hand_over([sequence])
        for variable in self._declared_by(node):
            self._initialize(variable, [self.element(sequence, None, [])])
        self.run([child for child in [field(node, "body")] if child])

    def _jump(self, node: Node) -> None:
        flag, ends = _JUMPS[node.type]
        levels = (n for n, around in enumerate(self._around, 1) if around.type in ends)
        level = max(levels, default=0)
        if flag is Flag.RETURNS:
            for value in self.listed(node):
                self._return(value, from_lambda=level > 0)
        else:
            self.run(node.named_children)
        self.mark(flag, level)

    def _return(self, value: Value, *, from_lambda: bool) -> None:
        result = self.forms.declared(self.function.node, field(self.function.node, "declarator"))
        regions = self.load(value).targets
        if from_lambda:
            lambdas = (n for n in self._around if n.type == "lambda_expression")
            by_reference = any("&" in text(field(n, "declarator")) for n in lambdas)
            self.pointers.leak(regions | value.places if by_reference else regions)
        else:
            self.pointers.returned |= regions | value.places if result.reference else regions

    @contextmanager
    def _inside(self, node: Node) -> Iterator[None]:
        self._around.append(node)
        try:
            yield
        finally:
            self._around.pop()

    def run_function(self) -> None:
        function = self.function
        captures = field(function.node, "captures")
        for variable in function.scopes.variables:
            if captures and variable.declaration.parent == captures:
                # `[p = data]` is set up by the host.
                self.pointers.forms[variable] = UNSURE._replace(reference="&" in text(captures))
                self.pointers.hold(self.regions(variable), ANYWHERE)
                self.pointers.bind(variable, ANYWHERE)
        for parameter in filter(None, function.parameters):
            pointee = frozenset({Region(Space.POINTEE, parameter)})
            form = self.form_of(parameter)
            if form.reference:
                self.pointers.bind(parameter, pointee)
            elif not form.is_number:
                self.pointers.hold(self.regions(parameter), pointee)
            self.read(field(parameter.declaration, "default_value"))
        for child in function.node.named_children:
            for member in child.named_children if child.type == "field_initializer_list" else ():
                form = self.forms.member(GENERIC, text(member.named_children[0]))
                values = self.listed(member.named_children[-1])
                if form.reference:
                    self.hand_over(values)
                self.store(Value(form, frozenset({OBJECT})), self.construct(form, values))
        if function.fault:
            self.give_up(function.body)
        self.run([function.body])


@per_function
def declarations_of(function: Function) -> dict[int, list[Variable]]:
    """The variables of each declaration, by its node's id."""
    declared: dict[int, list[Variable]] = {}
    for variable in function.scopes.variables:
        declared.setdefault(variable.declaration.id, []).append(variable)
    return declared


def _declared_in(variable: Variable, node: Node) -> bool:
    return node.start_byte <= variable.identifier.start_byte < node.end_byte


def _is_made_by_call(variable: Variable) -> bool:
    value = variable.initializer
    return value is not None and value.type in ("call_expression", "compound_literal_expression")
