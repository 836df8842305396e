"""Whether the terms of a sum can cancel."""

import math
import re
from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.constants import constant_value
from regfix.analysis.declarations import Site
from regfix.analysis.effects.summary import escapes
from regfix.analysis.types import as_cast
from regfix.analysis.usage import assignments, mentions
from regfix.semantic.function import Function
from regfix.semantic.scopes import Variable
from regfix.source.syntax import (
    arguments,
    callee_name,
    compact,
    enclosing,
    field,
    find,
    last_name,
    operator,
    unparenthesized,
)

_NEVER_NEGATIVE = re.compile(r"_*(?:r?sqrt|f?abs|exp|exp2|exp10|cosh|hypot)f?")


def may_cancel(function: Function, term: Node) -> bool:
    """Whether a term of it may be the exact negative of a rounded power."""
    term = unparenthesized(term)
    if term.type != "unary_expression" and operator(term) in ("+", "+="):
        return any(may_cancel(function, side) for side in term.named_children)
    return not (_is_non_negative(function, term, set()) or _is_rescaled(function, term))


def _is_rescaled(function: Function, term: Node) -> bool:
    """A factor such as 0.3 leaves a rounding error as large as the one that fusing could."""
    term = unparenthesized(term)
    if term.type != "binary_expression" or operator(term) not in ("*", "/"):
        return False
    values = [constant_value(function, factor) or 1 for factor in _factors(term)]
    return min(values) > 0 and sum(math.frexp(value)[0] != 0.5 for value in values) == 1


def _factors(node: Node) -> Iterator[Node]:
    node = unparenthesized(node)
    if node.type == "binary_expression" and operator(node) in ("*", "/"):
        for side in node.named_children:
            yield from _factors(side)
    else:
        yield node


def _is_non_negative(function: Function, node: Node, assumed: set[object]) -> bool:
    node = unparenthesized(node)
    sign = operator(node).removesuffix("=") if node.type != "unary_expression" else ""
    left, right = field(node, "left"), field(node, "right")
    if left and right and sign in ("+", "*", "/"):
        is_square = sign == "*" and compact(left) == compact(right)
        return is_square or all(_is_non_negative(function, each, assumed) for each in (left, right))
    if (value := constant_value(function, node)) is not None:
        return value >= 0
    if (cast := as_cast(Site.of(function), node)) and cast[1]:
        return _is_non_negative(function, cast[1], assumed)
    if node.type == "call_expression":
        return _returns_non_negative(function, node, assumed)
    variable = function.scopes.resolve(node)
    if not variable or variable.shape or escapes(function, variable):
        return False
    if variable in assumed:
        return True
    assumed.add(variable)
    if variable.is_parameter and not _is_passed_non_negative(function, variable, assumed):
        return False
    changes = (
        field(c, "right") if operator(c) == "=" else c for c in assignments(function, variable)
    )
    values = filter(None, (variable.initializer, *changes))
    return all(_is_non_negative(function, value, assumed) for value in values)


def _is_passed_non_negative(function: Function, parameter: Variable, assumed: set[object]) -> bool:
    """By every call and launch in sight, such as a softening length that is added to a distance."""
    program, macros = function.program, function.program.macros
    if parameter not in function.parameters or function.name in macros.names_behind(macros):
        return False
    index, given = function.parameters.index(parameter), []
    for caller, name in mentions(program, function.name):
        call = enclosing(name, ("call_expression",))
        if call is None or last_name(field(call, "function")) != name:
            return False
        if len(arguments(call)) != len(function.parameters):
            return False
        given.append((caller, arguments(call)[index]))
    return bool(given) and all(_is_non_negative(caller, value, assumed) for caller, value in given)


def _returns_non_negative(function: Function, call: Node, assumed: set[object]) -> bool:
    name, given = callee_name(call), arguments(call)
    if callees := function.program.functions_named(name):
        new = [callee for callee in callees if callee not in assumed]
        assumed.update(new)
        returns = ((f, r) for f in new for r in find(f.body, "return_statement"))
        return all(_is_non_negative(f, v, assumed) for f, r in returns for v in r.named_children)
    if name in ("pow", "powf") and len(given) == 2:
        cast = as_cast(Site.of(function), given[1])
        exponent = constant_value(function, (cast and cast[1]) or given[1])
        is_even = exponent is not None and exponent % 2 == 0
        return is_even or _is_non_negative(function, given[0], assumed)
    return bool(_NEVER_NEGATIVE.fullmatch(name))
