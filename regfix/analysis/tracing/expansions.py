"""Traces what macros expand to, with its names resolved where the macro is used."""

import re
from abc import abstractmethod
from collections.abc import Sequence

from tree_sitter import Node

from regfix.analysis.tracing.calls import Calls
from regfix.analysis.tracing.events import (
    Value,
)
from regfix.analysis.tracing.library import behaviour_of
from regfix.analysis.tracing.names import Sort
from regfix.analysis.tracing.recorder import CONSTANT, either
from regfix.semantic.program import Program, per_program
from regfix.semantic.scopes import Scopes
from regfix.source.file import parse_fragment
from regfix.source.lexing import identifiers

_DEEPEST_EXPANSION = 8
_STATEMENT = re.compile(rb";|^\s*(?:$|\{|(?:return|break|continue|goto|if|for|while|do)\b)")


class Expansions(Calls):
    @abstractmethod
    def run(self, nodes: Sequence[Node]) -> None:
        """Records statements, or expressions whose values are used."""

    def expanded(self, node: Node, name: str) -> Value:
        is_call = node.type == "call_expression"
        takes_arguments = all(m.parameters is not None for m in self.macros.definitions(name))
        values = []
        # A macro may be undefined in another build, or at this place.
        if self._means_more(name, node) or (takes_arguments and not is_call):
            values.append(self._unexpanded(node, name))
        if not (self.fragments and values) and (is_call or not takes_arguments):
            values.append(self.reread(node, node.text or b""))
        return either(values)

    def reread(self, node: Node, source: bytes) -> Value:
        sources = _expansions(self.program, source)
        return (
            either([self._read(node, each) for each in sources]) if sources else self.give_up(node)
        )

    def _read(self, node: Node, source: bytes) -> Value:
        parsed = _fragment(self.program, source)
        if not parsed or len(self.fragments) > _DEEPEST_EXPANSION:
            return self.give_up(node)
        statements, scopes = parsed
        if self.fragments and self.fragments[-1].variables:
            own = {variable.name for variable in self.fragments[-1].variables}
            if own & identifiers(source):
                return self.give_up(node)
        if not self.fragments:
            self.site = node.start_byte
        self.fragments.append(scopes)
        try:
            value = self._fragment_value(statements, scopes)
        finally:
            self.fragments.pop()
        if value is None or (_is_list(statements) and not self._is_statement(node)):
            return self.give_up(node)
        return value

    def _fragment_value(self, statements: list[Node], scopes: Scopes) -> Value | None:
        if len(statements) == 1 and statements[0].type == "expression_statement":
            return self.evaluate(statements[0].named_children[0])
        self.run(statements)
        exposed = [v for v in scopes.variables if v.declaration in statements]
        for variable in exposed:
            self.pointers.leak(self.regions(variable))
            self.pointers.hidden.add(variable.name)
        return None if exposed else CONSTANT

    def _means_more(self, name: str, node: Node) -> bool:
        if node.type == "call_expression":
            return bool(behaviour_of(name) or self.program.functions_named(name))
        return bool(self.variables(name, node) or self.names.lookup(name, Sort.GLOBAL))

    def _unexpanded(self, node: Node, name: str) -> Value:
        if node.type == "call_expression":
            return self.call(node)
        return self.named(name, node) if node.type == "identifier" else self.give_up(node)

    def _is_statement(self, node: Node) -> bool:
        parent = node.parent if node.type == "call_expression" else None
        return parent is not None and parent.type == "expression_statement"


@per_program
def _fragments(program: Program) -> dict[bytes, tuple[list[Node], Scopes] | None]:
    return {}


@per_program
def _expanded(program: Program) -> dict[bytes, list[bytes] | None]:
    return {}


def _expansions(program: Program, source: bytes) -> list[bytes] | None:
    known = _expanded(program)
    if source not in known:
        known[source] = program.macros.expansions(source)
    return known[source]


def _fragment(program: Program, source: bytes) -> tuple[list[Node], Scopes] | None:
    """The statements of a text, and its own variables."""
    known = _fragments(program)
    if source not in known:
        # In parentheses, `a * b` is no declaration.
        is_expression = not _STATEMENT.search(source)
        block = parse_fragment(b"(" + source + b")", program.dialect) if is_expression else None
        block = block or parse_fragment(source, program.dialect)
        statements = [s for s in block.named_children if s.text != b";"] if block else []
        known[source] = (statements, Scopes(block)) if block else None
    return known[source]


def _is_list(statements: list[Node]) -> bool:
    """Whether an expansion is `a, b`, which may be several arguments."""
    outer = statements[0].named_children if len(statements) == 1 else []
    return [child.type for node in outer for child in node.named_children] == ["comma_expression"]
