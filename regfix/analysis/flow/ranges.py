"""Proven bounds on integer expressions, from constants, thread indices and counted loops."""

import operator as operations
from typing import NamedTuple

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.flow.variables import declared_by, is_unaliased
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.macro_arguments import has_loose_macro
from regfix.semantic.queries import as_cast, constant_value, is_number, resolved, type_of
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import integer_range
from regfix.source.syntax import field, holds, operator, unparenthesized


class Bounds(NamedTuple):
    least: int
    most: int

    def within(self, allowed: range) -> bool:
        return self.least in allowed and self.most in allowed


# No GPU has more threads in a block.
_BUILT_IN = {"threadIdx": Bounds(0, 1023), "blockDim": Bounds(1, 1024)}
_CORNERS = {"+": operations.add, "-": operations.sub, "*": operations.mul}


def bounds_of(function: Function, node: Node) -> Bounds | None:
    """At worst the range of its type; None if it is not known to be an integer."""
    node = unparenthesized(node)
    type_ = type_of(function, node)
    if type_ is None or not type_.is_integer:
        return None
    allowed = integer_range(type_)
    found = _computed(function, node)
    return found if found and found.within(allowed) else Bounds(allowed.start, allowed.stop - 1)


def _computed(function: Function, node: Node) -> Bounds | None:
    if (value := constant_value(function, node)) is not None:
        return Bounds(int(value), int(value))
    if has_loose_macro(function.program, node):
        return None
    if cast := as_cast(function, node):
        return bounds_of(function, cast[1])
    if variable := symbols_of(function).resolve(node):
        return variable_bounds(function, variable)
    found = {(each.uncast.op, each.uncast.detail) for _, each in resolved(function, node)}
    kind, detail = found.pop() if len(found) == 1 else (Op.OPAQUE, "")
    if node.type != "binary_expression" or kind is not Op.BINARY:
        return _BUILT_IN.get(detail) if kind is Op.THREAD else None
    left, right = (bounds_of(function, side) for side in node.named_children)
    return _combined(operator(node), left, right) if left and right else None


def _combined(sign: str, left: Bounds, right: Bounds) -> Bounds | None:
    if sign in _CORNERS:
        corners = [_CORNERS[sign](first, second) for first in left for second in right]
        return Bounds(min(corners), max(corners))
    if sign == "&" and (masks := [side.most for side in (left, right) if side.least >= 0]):
        return Bounds(0, min(masks))
    if left.least < 0 or right.least < 0:
        return None
    if sign == "%":
        return Bounds(0, min(left.most, right.most))
    if sign == "/":
        return Bounds(0, left.most // max(right.least, 1))
    if sign == ">>":
        return Bounds(0, left.most >> min(right.least, 64))
    return Bounds(0, left.most << right.most) if sign == "<<" and right.most < 64 else None


def variable_bounds(function: Function, variable: Variable) -> Bounds | None:
    """Of a local that keeps its first value, or counts a `for` loop upwards."""
    start = variable.initializer
    if start is None or variable.shape or variable.conditional:
        return None
    if not is_number(function, variable) or not is_unaliased(function, variable):
        return None
    if any(holds(start, use) for use in symbols_of(function).uses(variable)):
        return None
    first, loop = bounds_of(function, start), variable.scope
    if loop.type == "for_statement":
        return first and _counter_bounds(function, variable, loop, first)
    others = (s for s in loop.named_children if s != variable.declaration)
    is_written = any(variable in effects_of(function, s).writes for s in others)
    is_alone = declared_by(function, variable.declaration) == [variable]
    return first if is_alone and not is_written else None


def _counter_bounds(
    function: Function, counter: Variable, loop: Node, first: Bounds
) -> Bounds | None:
    test, update, body = (field(loop, name) for name in ("condition", "update", "body"))
    if not test or not update or not body or operator(test) not in ("<", "<="):
        return None
    stepped = field(update, "argument") or field(update, "left")
    if set(map(symbols_of(function).resolve, (stepped, field(test, "left")))) != {counter}:
        return None
    parts = (test.named_children[1], *update.named_children[1:])
    if any(holds(part, use) for part in parts for use in symbols_of(function).uses(counter)):
        return None
    if any(counter in effects_of(function, part).writes for part in (body, *parts)):
        return None
    step = bounds_of(function, parts[-1]) if operator(update) == "+=" else None
    step = Bounds(1, 1) if operator(update) == "++" else step
    limit = bounds_of(function, parts[0])
    if not step or not limit or min(step.least, limit.least, first.least) < 0:
        return None
    return Bounds(first.least, max(first.most, limit.most + step.most))
