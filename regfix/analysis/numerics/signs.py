"""Whether the terms of a sum can cancel."""

import math
from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.effects.summary import escapes
from regfix.analysis.effects.uses import assignments, is_only_a_value
from regfix.dialects.library import names
from regfix.semantic.call_graph import calls_to, definitions_called
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.queries import as_cast, constant_value, is_number, math_function, resolved
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.source.syntax import arguments, compact, field, find, operator, unparenthesized

_NEVER_NEGATIVE = frozenset(names("- __", "sqrt rsqrt abs fabs exp exp2 exp10 cosh hypot", "- f"))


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
    is_built_in = all(each.uncast.op is not Op.CALL for _, each in resolved(function, node))
    if left and right and sign in ("+", "*", "/") and is_built_in:
        is_square = sign == "*" and compact(left) == compact(right)
        return is_square or all(_is_non_negative(function, each, assumed) for each in (left, right))
    if (value := constant_value(function, node)) is not None:
        return value >= 0
    if cast := as_cast(function, node):
        return _is_non_negative(function, cast[1], assumed)
    if node.type == "call_expression":
        return _returns_non_negative(function, node, assumed)
    variable = symbols_of(function).resolve(node)
    if not variable or not is_number(function, variable) or escapes(function, variable):
        return False
    if symbols_of(function).has_hidden_use(variable) or not is_only_a_value(function, variable):
        return False
    if variable in assumed:
        return True
    assumed.add(variable)
    if variable.is_parameter and not _is_passed_non_negative(function, variable, assumed):
        return False
    changes = assignments(function, variable)
    assigned = (field(each, "right") if operator(each) == "=" else each for each in changes)
    values = filter(None, (variable.initializer, *assigned))
    return all(_is_non_negative(function, value, assumed) for value in values)


def _is_passed_non_negative(function: Function, parameter: Variable, assumed: set[object]) -> bool:
    """By every call and launch in sight, such as a softening length that is added to a distance."""
    calls = calls_to(function)
    if not calls or parameter not in function.parameters:
        return False
    index, given = function.parameters.index(parameter), []
    for call in calls:
        if call.written is None or len(arguments(call.written)) != len(function.parameters):
            return False
        given.append((call.caller, arguments(call.written)[index]))
    return all(_is_non_negative(caller, value, assumed) for caller, value in given)


def _returns_non_negative(function: Function, call: Node, assumed: set[object]) -> bool:
    (_, name), given = math_function(function, call) or ("", ""), arguments(call)
    if callees := definitions_called(function, call):
        new = [callee for callee in callees if callee not in assumed]
        assumed.update(new)
        returns = ((f, r) for f in new for r in find(f.body, "return_statement"))
        return all(_is_non_negative(f, v, assumed) for f, r in returns for v in r.named_children)
    if name in ("pow", "powf") and len(given) == 2:
        cast = as_cast(function, given[1])
        exponent = constant_value(function, (cast and cast[1]) or given[1])
        is_even = exponent is not None and exponent % 2 == 0
        return is_even or _is_non_negative(function, given[0], assumed)
    return name in _NEVER_NEGATIVE
