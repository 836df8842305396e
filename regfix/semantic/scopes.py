"""A function's variables as they are written. `symbols` says which of them a name means."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from regfix.source.syntax import (
    CONDITIONAL_DIRECTIVES,
    LOOPS,
    compact,
    declarator_chain,
    field,
    text,
)

PARAMETERS = frozenset(
    {"parameter_declaration", "optional_parameter_declaration", "variadic_parameter_declaration"}
)
_DECLARING = PARAMETERS | {"declaration", "for_range_loop"}
_SCOPES = LOOPS | {
    "compound_statement", "if_statement", "switch_statement", "lambda_expression", "catch_clause",
    "function_definition",
}  # fmt: skip


@dataclass(frozen=True, eq=False)
class Variable:
    """A parameter or local, as it is written. What a typedef or macro hides is not seen here."""

    name: str
    identifier: Node
    # The whole declarator, with its initializer.
    declarator: Node
    declaration: Node
    scope: Node
    # Declared under an `#if` or by a macro, so its declaration cannot be relied on or edited.
    conditional: bool

    @property
    def is_parameter(self) -> bool:
        return self.declaration.type in PARAMETERS

    @property
    def is_made_by_macro(self) -> bool:
        return self.identifier == self.declaration

    @property
    def initializer(self) -> Node | None:
        return field(self.declarator, "value") or field(self.declaration, "value")

    @property
    def base_type(self) -> str:
        """The type before any `*`, `&` or `[]`, without qualifiers."""
        return compact(field(self.declaration, "type"))

    @cached_property
    def specifiers(self) -> frozenset[str]:
        """The words around the base type: `const`, `static`, `volatile`, `__shared__`."""
        first = field(self.declaration, "declarator") or self.declarator
        head = text(self.declaration)[: first.start_byte - self.declaration.start_byte]
        return frozenset(re.findall(r"\w+", head))

    @cached_property
    def shape(self) -> tuple[str, ...]:
        """From the name outwards: `float *a[4]` is ("array", "pointer")."""
        kinds = (
            node.type.removesuffix("_declarator") for node in declarator_chain(self.declarator)
        )
        known = ("pointer", "array", "reference", "function", "structured_binding")
        return tuple(kind for kind in kinds if kind in known)[::-1]

    @property
    def is_pointer(self) -> bool:
        return self.shape[:1] in (("pointer",), ("array",)) and not self.is_array

    @property
    def is_array(self) -> bool:
        return self.shape[:1] == ("array",) and not self.is_parameter

    @property
    def is_automatic(self) -> bool:
        """Whether each thread has its own, for one call."""
        return self.specifiers.isdisjoint(("static", "extern", "__shared__", "thread_local"))

    @property
    def extents(self) -> list[Node | None]:
        """An array's sizes, outermost first."""
        chain = declarator_chain(self.declarator)[::-1]
        return [field(node, "size") for node in chain if node.type == "array_declarator"]


class Scopes:
    def __init__(self, function: Node) -> None:
        self.variables: list[Variable] = []
        self.by_name: dict[str, list[Variable]] = defaultdict(list)
        self.identifiers: dict[str, list[Node]] = defaultdict(list)
        self._collect(function)

    def visible(self, node: Node | None) -> Variable | None:
        """The variable that a plain identifier seems to name. It is a guess, and proves nothing."""
        if node is None or node.type != "identifier" or _is_qualified(node):
            return None
        return in_scope(self.by_name.get(text(node), ()), node.start_byte)

    def _collect(self, function: Node) -> None:
        pending = [(function, function, False)]
        while pending:
            node, scope, conditional = pending.pop()
            kind = node.type
            if kind == "identifier":
                self.identifiers[text(node)].append(node)
                continue
            scope = node if kind in _SCOPES else scope
            conditional = conditional or kind in CONDITIONAL_DIRECTIVES
            for declarator, name in _declared(node) if kind in _DECLARING else ():
                self._add(Variable(text(name), name, declarator, node, scope, conditional))
            if kind == "lambda_capture_initializer" and (captured := field(node, "left")):
                self._add(Variable(text(captured), captured, captured, node, scope, conditional))
            # The parameters of a local prototype or function pointer are no variables.
            own_parameters = kind == "function_declarator" and scope != function
            children = node.named_children[:1] if own_parameters else node.named_children
            pending += [(child, scope, conditional) for child in reversed(children)]

    def _add(self, variable: Variable) -> None:
        self.variables.append(variable)
        self.by_name[variable.name].append(variable)


def parameters_of(declarator: Node | None) -> list[Node]:
    listed = field(declarator, "parameters")
    nodes = [node for node in listed.named_children if node.type in PARAMETERS] if listed else []
    return [] if [compact(node) for node in nodes] == ["void"] else nodes


def in_scope(namesakes: Sequence[Variable], offset: int) -> Variable | None:
    """The innermost."""
    found = (v for v in reversed(namesakes) if v.identifier.start_byte <= offset < v.scope.end_byte)
    return next(found, None)


def _declared(declaration: Node) -> Iterator[tuple[Node, Node]]:
    for declarator in declaration.children_by_field_name("declarator"):
        last = declarator_chain(declarator)[-1]
        names = last.named_children if last.type == "structured_binding_declarator" else [last]
        yield from ((declarator, name) for name in names if name.type == "identifier")


def _is_qualified(identifier: Node) -> bool:
    parent = identifier.parent
    return parent is not None and parent.type == "qualified_identifier"
