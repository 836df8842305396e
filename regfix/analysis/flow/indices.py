"""What an integer expression is made of, past parentheses and the locals that only name it."""

from tree_sitter import Node

from regfix.analysis.effects.uses import assignments, is_lent
from regfix.analysis.flow.variables import is_own
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.macro_arguments import has_loose_macro, in_macro_argument
from regfix.semantic.queries import as_cast, constant_value, is_number, possible_types, resolved
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import Kind
from regfix.source.syntax import field, holds, operator, text, unparenthesized


@derived
def never_changes(function: Function, variable: Variable) -> bool:
    """Whether it is a number that keeps the value that it starts with."""
    is_plain = is_number(function, variable) and is_own(function, variable)
    if not is_plain or variable.conditional or symbols_of(function).has_hidden_use(variable):
        return False
    return not assignments(function, variable) and not is_lent(function, variable)


def first_value(function: Function, variable: Variable) -> Node | None:
    """Of a local that never changes."""
    value = None if variable.is_parameter else variable.initializer
    if value is None or not never_changes(function, variable):
        return None
    return None if any(holds(value, use) for use in symbols_of(function).uses(variable)) else value


def is_index(function: Function, subject: Node | Variable) -> bool:
    """Whether it is an integer of 32 bits or more, in every build."""
    types = possible_types(function, subject)
    return bool(types) and all(t.kind is Kind.INT and (t.size or 0) >= 4 for t in types or ())


def bare(function: Function, node: Node) -> Node:
    """Past parentheses, and casts from one index type to another."""
    while cast := as_cast(function, node := unparenthesized(node)):
        if not (is_index(function, node) and is_index(function, cast[1])):
            break
        node = cast[1]
    return node


def expanded(function: Function, node: Node, within: Node | None = None) -> Node:
    """Also past the locals that name a value, whose own variables may have changed since."""
    while variable := symbols_of(function).resolve(node := bare(function, node)):
        is_wanted = within is None or holds(within, variable.declaration)
        value = first_value(function, variable) if is_wanted else None
        if not (value and is_index(function, variable) and is_index(function, value)):
            break
        node = value
    return node


def operation(function: Function, node: Node) -> tuple[str, Node, Node] | None:
    """The sign and the operands, where an operator of the language joins two."""
    if node.type != "binary_expression" or in_macro_argument(function, node):
        return None
    kinds = {each.uncast.op for _, each in resolved(function, node)}
    is_plain = kinds == {Op.BINARY} and not has_loose_macro(function.program, node)
    return (operator(node), node.named_children[0], node.named_children[-1]) if is_plain else None


def grid_variable(function: Function, node: Node) -> str | None:
    """Such as `threadIdx.x`."""
    found = {(each.uncast.op, each.uncast.detail) for _, each in resolved(function, node)}
    axis = text(field(node, "field"))
    if len(found) != 1 or axis not in ("x", "y", "z") or axis in function.program.macros:
        return None
    kind, name = found.pop()
    return f"{name}.{axis}" if kind is Op.THREAD else None


def is_grid_index(function: Function, node: Node) -> bool:
    """Whether it only adds and multiplies the grid's variables and natural numbers."""
    pending, steps = [node], 64
    while pending and (steps := steps - 1):
        part = expanded(function, pending.pop())
        value, parts = constant_value(function, part), operation(function, part)
        if parts and parts[0] in "+*" and value is None:
            pending += parts[1:]
        elif not (grid_variable(function, part) or (isinstance(value, int) and value >= 0)):
            return False
    return not pending
