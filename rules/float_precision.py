"""Keeps float arithmetic in single precision, by making its `double` constants floats.

One literal such as `0.5` turns a whole expression of floats into doubles, which take two registers
each, and are many times slower on most cards.

```cuda
out[i] = 0.5 * x + sqrt(2.0 * M_PI * y);
```

```cuda
out[i] = 0.5f * x + sqrt(2.0f * float(M_PI) * y);
```

This rule **changes results**, and the source does not show whether the precision was meant. So it
runs only when `--select` names it, and its fixes are **unsafe**. It looks at expressions in which
every variable is a float or an integer, and whose value is stored in a float or compared. Constants
that a float cannot hold, and the arguments of macros, are left alone.

Where it is not named, a kernel is still compiled with these edits. If that gains an occupancy step
or halves the spills, the figures are given as advice.
"""

from collections.abc import Iterator

from tree_sitter import Node

from regfix.dialects.library import REAL, names
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.call_graph import reach
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.macro_arguments import has_loose_macro, in_macro_argument
from regfix.semantic.queries import constant_value, math_function, resolved, type_of
from regfix.semantic.types import DOUBLE, FLOAT, Type
from regfix.source import syntax
from regfix.source.edit import Edit

_OVERLOADED = frozenset(names(f"{REAL} min max abs rsqrt"))
_SMALLEST_FLOAT, _LARGEST_FLOAT = 1.2e-38, 3.4e38


@rule("float-precision", __doc__, opt_in=True, for_every_kernel=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if "float-precision" in context.settings.select or not context.measurements:
        yield from _expressions(function)
    elif found := [each for reached in reach(function) for each in _expressions(reached)]:
        edits = tuple(edit for each in found for fix in each.fixes for edit in fix.edits)
        message = (
            "`double` constants make float arithmetic run in double precision; making them floats, "
            "as `--select all,float-precision --unsafe-fixes` does,"
        )
        yield Finding(found[0].span, message, what_if=(edits,))


def _expressions(function: Function) -> Iterator[Finding]:
    for root in syntax.walk(function.body):
        if not _operands(function, root) or not _ends_as_float(function, root):
            continue
        constants = _accidental_doubles(function, root)
        if not constants or in_macro_argument(function, root):
            continue
        quoted = ", ".join(dict.fromkeys(f"`{syntax.compact(node)}`" for node in constants))
        fix = Fix(
            f"make {quoted} single precision",
            tuple(_as_float(function, node) for node in constants),
            assumption=f"single precision is enough on line {function.file.line(root.start_byte)}",
            caveat="results change",
            blind=True,
            promise=0.6,
            bundles=("all",),
        )
        message = f"{quoted} makes this float arithmetic run in double precision"
        yield Finding(function.file.span(root), message, (fix,))


def _operands(function: Function, node: Node) -> list[Node]:
    """The parts that it takes its precision from."""
    if node.type == "binary_expression":
        is_arithmetic = syntax.operator(node) in ("+", "-", "*", "/") or _is_comparison(node)
        return node.named_children if is_arithmetic else []
    if node.type == "conditional_expression":
        return node.named_children[1:]
    if node.type == "assignment_expression":
        return node.named_children if syntax.operator(node) in ("+=", "-=", "*=", "/=") else []
    if node.type == "call_expression":
        library = math_function(function, node)
        return syntax.arguments(node) if library and library[1] in _OVERLOADED else []
    is_sign = node.type == "unary_expression" and syntax.operator(node) in ("+", "-")
    return node.named_children if is_sign or node.type == "parenthesized_expression" else []


def _is_comparison(node: Node) -> bool:
    return syntax.operator(node) in syntax.COMPARISONS - {"&&", "||"}


def _ends_as_float(function: Function, root: Node) -> bool:
    if root.type == "assignment_expression":
        return _plain_type(function, syntax.field(root, "left")) == FLOAT
    if _is_comparison(root):
        return True
    users = [each.uncast.parent for _, each in resolved(function, root)]
    is_rounded = all(u and u.op is Op.CAST and u.type.unqualified == FLOAT for u in users)
    return bool(users) and is_rounded and root == syntax.with_parentheses(root)


def _plain_type(function: Function, node: Node | None) -> Type | None:
    type_ = type_of(function, node) if node else None
    return type_ and type_.unqualified


def _accidental_doubles(function: Function, root: Node) -> list[Node]:
    """Its double constants, if nothing else in it is a double and something is a float."""
    constants, pending, has_float = [], _operands(function, root)[::-1], False
    while pending:
        node = pending.pop()
        if not _is_comparison(node) and (operands := _operands(function, node)):
            pending += operands[::-1]
            continue
        type_, value = _plain_type(function, node), constant_value(function, node)
        if type_ == DOUBLE and value is not None and _fits(value):
            constants.append(node)
        elif type_ is None or not (type_ == FLOAT or type_.is_integer):
            return []
        has_float |= type_ == FLOAT and value is None
    is_loose = any(has_loose_macro(function.program, node) for node in constants)
    return constants if has_float and not is_loose else []


def _fits(value: float) -> bool:
    return value == 0 or _SMALLEST_FLOAT < abs(value) < _LARGEST_FLOAT


def _as_float(function: Function, constant: Node) -> Edit:
    span = function.file.span(constant)
    if constant.type == "number_literal":
        return Edit.replace(span, span, b"f")
    return Edit.replace(span, b"float(", span, b")")
