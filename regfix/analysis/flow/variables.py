"""The variables that a piece of syntax names or declares, and what else may reach them."""

from tree_sitter import Node

from regfix.analysis.effects.summary import escapes
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.queries import is_private, may_be_reference
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.source.syntax import field, find, operator


def is_own(function: Function, variable: Variable) -> bool:
    """Whether it is storage of this call, and no name for other storage."""
    return is_private(function, variable) and not may_be_reference(function, variable)


def is_unaliased(function: Function, variable: Variable) -> bool:
    """Whether its name is the only way to it."""
    return is_own(function, variable) and not escapes(function, variable)


def named_in(function: Function, node: Node) -> set[Variable]:
    return set(filter(None, map(symbols_of(function).resolve, find(node, "identifier"))))


def object_of(function: Function, place: Node | None) -> Variable | None:
    """The `s` of `s` or `s.a.b`."""
    while place and place.type == "field_expression" and operator(place) == ".":
        place = field(place, "argument")
    return symbols_of(function).resolve(place)


def declared_by(function: Function, declaration: Node) -> list[Variable]:
    return _declarations(function).get(declaration, [])


def offset_of(variable: Variable) -> int:
    """Where it is declared."""
    return variable.identifier.start_byte


@derived
def _declarations(function: Function) -> dict[Node, list[Variable]]:
    declared: dict[Node, list[Variable]] = {}
    for variable in function.written.variables:
        declared.setdefault(variable.declaration, []).append(variable)
    return declared
