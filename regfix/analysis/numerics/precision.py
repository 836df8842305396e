"""The floating-point types that an expression can have, and how the source spells them."""

from tree_sitter import Node

from regfix.semantic.function import Function
from regfix.semantic.queries import as_cast, has_bare_base_type, is_generic, possible_types, type_of
from regfix.semantic.symbols import means_the_same, symbols_of
from regfix.semantic.types import DOUBLE, FLOAT, Type
from regfix.source.syntax import compact, field, operator, unparenthesized


def number_types(function: Function, node: Node) -> frozenset[Type] | None:
    """Its types if it is a number. A real type that a flag or template chooses counts as both."""
    found = frozenset(type_.unqualified for type_ in possible_types(function, node) or ())
    if not found or not all(t.is_integer or t in (FLOAT, DOUBLE) for t in found):
        return None
    if not is_generic(function, node) or all(type_.is_integer for type_ in found):
        return found
    return found | {FLOAT, DOUBLE}


def written_type(function: Function, node: Node) -> str | None:
    """The name, such as `real` or `T`, that all the real operands of an expression are typed by."""
    names, pending = set(), [node]
    while pending:
        part = unparenthesized(pending.pop())
        integers = {type_.is_integer for type_ in number_types(function, part) or ()}
        if True in integers:
            # A whole operand takes on the type of the real ones.
            names |= {""} if False in integers else set()
        elif cast := as_cast(function, part):
            names.add(compact(cast[0]))
        elif part.type in ("binary_expression", "unary_expression") and operator(part) in "+-*/":
            pending += part.named_children
        elif part.type != "number_literal" or type_of(function, part) == DOUBLE:
            names.add(_declared_name(function, part))
    name = names.pop() if len(names) == 1 else ""
    return name if name.replace("::", "").isidentifier() and name != "auto" else None


def _declared_name(function: Function, place: Node) -> str:
    depth = 0
    while place.type in ("subscript_expression", "pointer_expression"):
        place, depth = field(place, "argument") or place.named_children[0], depth + 1
    variable = symbols_of(function).resolve(place)
    levels = sum(kind != "reference" for kind in variable.shape) if variable else None
    if not variable or levels != depth or not has_bare_base_type(function, variable):
        return ""
    offsets = variable.declaration.start_byte, place.start_byte
    return variable.base_type if means_the_same(function, variable.base_type, *offsets) else ""
