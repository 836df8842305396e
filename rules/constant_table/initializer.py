"""Writes the values of a table as its initializer."""

import re
from collections.abc import Iterator
from ctypes import c_float
from typing import NamedTuple

from tree_sitter import Node

from regfix.analysis.flow.interpreter import Interpreter, NotConstantError, Place
from regfix.analysis.flow.variables import offset_of
from regfix.analysis.host.nameable import is_nameable
from regfix.rewrite.lines import line_break
from regfix.semantic.function import Function
from regfix.semantic.numbers import Number
from regfix.semantic.queries import constant_value, is_constant_expression
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import means_the_same, symbols_of
from regfix.semantic.types import FLOAT, Kind, integer_range
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.syntax import field, find, operator, text

_LINE_COMMENT = re.compile(rb"[ \t;]*(//[^\r\n]*[^\r\n\\\s])[ \t]*\r?\n")


class Item(NamedTuple):
    text: bytes
    comment: bytes = b""


def line_comment(function: Function, statement: Node) -> bytes:
    """The `//` comment after a statement that has a line to itself."""
    found = _LINE_COMMENT.match(function.file.data, statement.end_byte)
    return found[1] if found and layout.starts_line(function.file, statement.start_byte) else b""


def written_items(
    function: Function, table: Variable, whole: Place, filling: list[Node]
) -> dict[int, Item]:
    """Where every statement is like `w[1] = 1.0 / 18;`, the values keep their text and comments."""
    found = {}
    for statement in filling:
        assignment = statement.named_children[0]
        target, value = field(assignment, "left"), field(assignment, "right")
        if statement.type != "expression_statement" or operator(assignment) != "=":
            return {}
        if not target or not value or not is_constant_expression(function, value):
            return {}
        place = whole
        for listed in sorted(find(target, "subscript_argument_list"), key=lambda n: n.start_byte):
            index = constant_value(function, listed.named_children[0])
            if index is None:
                return {}
            place = place.element(int(index))
        if not _fits_braces(function, table, value, place):
            return {}
        written = function.file.data[value.start_byte : value.end_byte]
        found[place.offset] = Item(written, line_comment(function, statement))
    return found


def _fits_braces(function: Function, table: Variable, value: Node, place: Place) -> bool:
    """An initializer may not narrow, nor name what is declared after it."""
    if not means_the_same(function, text(value), value.start_byte, offset_of(table)):
        return False
    amount = constant_value(function, value)
    if isinstance(amount, float):
        return place.type.kind is Kind.FLOAT
    return place.offset in place.cells and place.cells[place.offset].amount == amount


def initializer_edit(
    function: Function, table: Variable, items: list[Item], checks: bytes = b""
) -> Edit:
    file, end = function.file, table.declaration.end_byte
    lines = layout.whole_lines(file, table.declaration)
    comment = file.data[end : lines.end].rstrip(b"\r\n") if lines else b""
    tail = Span(file.path, end - 1, end + len(comment))
    braced = _wrapped(function, table, items)
    return Edit.replace(tail, b" = ", braced, tail, checks)


def items_of(place: Place, written: dict[int, Item]) -> Iterator[Item]:
    """Elements that were never set become zero."""
    for element in map(place.element, range(place.type.length or 0)):
        if element.type.kind is Kind.ARRAY:
            texts, comments = zip(*items_of(element, written), strict=True)
            yield Item(b"{%s}" % b", ".join(texts), b" ".join(filter(None, comments)))
        else:
            value = element.cells.get(element.offset)
            yield written.get(element.offset) or Item((literal(value) if value else "0").encode())


def literal(number: Number) -> str:
    amount, type_ = number.amount, number.type
    if type_.kind is Kind.BOOL:
        return str(bool(amount)).lower()
    if type_.kind is Kind.INT:
        is_least = type_.bits == 64 and amount == integer_range(type_).start < 0
        return f"{amount + 1} - 1" if is_least else f"{amount}{'u' * (amount >= 2**63)}"
    if type_ != FLOAT:
        return repr(amount)
    candidates = (float(f"{amount:.{digits}g}") for digits in range(1, 10))
    return f"{next(each for each in candidates if c_float(each).value == amount)!r}f"


def _wrapped(function: Function, table: Variable, items: list[Item]) -> bytes:
    file, start = function.file, table.declaration.start_byte
    width = layout.usual_width(file.data)
    has_comments = any(item.comment for item in items)
    single = b"{%s}" % b", ".join(item.text for item in items)
    column = table.declaration.end_byte - layout.line_start(file, start)
    if not has_comments and column + len(b"static const  = ") + len(single) < width:
        return single
    outer = layout.indent(file, start)
    inner = outer + layout.indent_step(file, table.scope)
    lines: list[bytes] = []
    for value, comment in items:
        if not lines or has_comments or layout.width(lines[-1]) + len(value) + 2 > width:
            lines.append(b"%s%s, %s" % (inner, value, comment) if comment else inner + value + b",")
        else:
            lines[-1] += b" %s," % value
    return layout.newline(file, start).join([b"{", *lines, outer + b"}"])


def input_checks(function: Function, table: Variable, run: Interpreter) -> bytes:
    """Stops the build if someone changes a constant that the values were worked out from."""
    file, start, inputs = function.file, table.declaration.start_byte, run.inputs
    namesakes = (v for name in inputs for v in symbols_of(function).named(name))
    if not run.has_constexpr_inputs or any(offset_of(v) > start for v in namesakes):
        raise NotConstantError
    if not means_the_same(function, " ".join(inputs), table.scope.end_byte - 1, start):
        raise NotConstantError
    borrowed = run.callee_inputs.items()
    if not all(is_nameable(function, function.program, *each) for each in borrowed):
        raise NotConstantError
    if not inputs:
        return b""
    tests = " && ".join(f"{name} == {literal(number)}" for name, number in inputs.items())
    check = f'static_assert({tests}, "{table.name} was computed for these values");'
    return line_break(file, start) + check.encode()
