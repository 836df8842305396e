"""Replaces the statements that fill a table with constants by its initializer."""

from collections.abc import Iterator
from ctypes import c_float
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.constants import constant_value, is_constant_expression
from regfix.analysis.effects import escapes
from regfix.analysis.function import Function
from regfix.analysis.interpreter import Interpreter, NotConstantError, Place, scalar_count
from regfix.analysis.scopes import Variable
from regfix.analysis.usage import is_behind_macro
from regfix.source import layout
from regfix.source.datatypes import FLOAT, Kind, integer_range
from regfix.source.edit import Edit, Span
from regfix.source.numbers import Number
from regfix.source.syntax import field, find, holds, operator

_MOST_SCALARS = 1024
_LINE_WIDTH = 96


@dataclass(frozen=True)
class Fill:
    # What to append to the table's declarator, and what to do with the statements.
    edits: tuple[Edit, ...]
    claim: Span


def constant_fill(function: Function, table: Variable, last_write: Node) -> Fill | None:
    """If the statements of the table's block up to `last_write` put only constants into it."""
    block = table.declaration.parent
    if block is None or block.type != "compound_statement":
        return None
    statements = [s for s in block.named_children if s.start_byte <= last_write.start_byte]
    if any(find(block, "labeled_statement", "goto_statement")):
        return None
    helpers, filling = _involved(function, table, statements)
    if any(escapes(function, v) or is_behind_macro(function, v.name) for v in helpers):
        return None
    interpreter = Interpreter(function)
    try:
        place = interpreter.place_of(table)
        if not 0 < scalar_count(place.type) <= _MOST_SCALARS:
            return None
        _run(interpreter, filling, helpers)
        removals = list(_removals(function, interpreter, filling, helpers, table))
    except (NotConstantError, RecursionError):
        return None
    file = function.file
    listed = _listed(place, _written_values(function, interpreter, table, filling))
    initializer = _wrapped(function, table, listed)
    checks = _checks(function, table, interpreter, filling)
    if checks is None:
        return None
    end = table.declaration.end_byte
    lines = layout.whole_lines(file, table.declaration)
    comment = file.data[end : lines.end].rstrip(b"\r\n") if lines else b""
    tail = Span(file.path, end - 1, end + len(comment))
    ending = Edit.replace(tail, b" = ", initializer, tail, checks)
    start = min(table.declaration.start_byte, filling[0].start_byte)
    return Fill((ending, *removals), Span(file.path, start, filling[-1].end_byte))


def _involved(
    function: Function, table: Variable, statements: list[Node]
) -> tuple[set[Variable], list[Node]]:
    """The other variables that the fill uses, and the statements that name any of them."""
    named = {
        statement: {v for n in find(statement, "identifier") if (v := function.scopes.resolve(n))}
        for statement in statements
        if statement != table.declaration
    }
    variables, count = {table}, 0
    while count < len(variables):
        count = len(variables)
        for statement, names in named.items():
            for part in _parts(function, statement, names):
                if part & variables:
                    variables |= {v for v in part if constant_value(function, v.identifier) is None}
    return variables - {table}, [s for s, names in named.items() if names & variables]


def _parts(function: Function, statement: Node, names: set[Variable]) -> list[set[Variable]]:
    """The declarators of one declaration have nothing to do with each other."""
    if statement.type != "declaration":
        return [names]
    return [
        {v for name in find(declarator, "identifier") if (v := function.scopes.resolve(name))}
        for declarator in statement.children_by_field_name("declarator")
    ]


def _run(interpreter: Interpreter, filling: list[Node], helpers: set[Variable]) -> None:
    for statement in filling:
        if statement.type != "declaration":
            if interpreter.run(statement):
                raise NotConstantError
            continue
        declared = (variable for variable in helpers if variable.declaration == statement)
        for variable in sorted(declared, key=lambda v: v.identifier.start_byte):
            interpreter.declare(variable)


def _removals(
    function: Function,
    interpreter: Interpreter,
    filling: list[Node],
    helpers: set[Variable],
    table: Variable,
) -> Iterator[Edit]:
    """Drops the fill. A counter that is read later still gets the value that it ended with."""
    last, block = filling[-1], table.scope
    outer = [v for v in helpers if v.scope.start_byte <= block.start_byte]
    later = {
        variable: [use for use in function.scopes.uses(variable) if use.start_byte >= last.end_byte]
        for variable in sorted(outer, key=lambda v: v.identifier.start_byte)
    }
    restored = [
        _assignment(interpreter, variable)
        for variable, uses in later.items()
        if _is_read_later(function, variable, uses, filling, block)
    ]
    for statement in filling:
        declared = [v for v in function.scopes.variables if v.declaration == statement]
        if any(variable not in helpers or later[variable] for variable in declared):
            if any(holds(statement, use) for use in function.scopes.uses(table)):
                raise NotConstantError
            _require_unchanged_inputs(function, statement, helpers)
        elif statement == last and restored:
            span = Span(function.file.path, function.file.start_of(last), last.end_byte)
            yield Edit.replace(span, b" ".join(restored))
        else:
            yield _removal(function, statement)


def _require_unchanged_inputs(function: Function, kept: Node, helpers: set[Variable]) -> None:
    """A declaration that stays must not read what the removed statements computed."""
    for name in find(kept, "identifier"):
        variable = function.scopes.resolve(name)
        if variable in helpers and variable and variable.identifier != name:
            raise NotConstantError


def _is_read_later(
    function: Function, variable: Variable, later: list[Node], filling: list[Node], block: Node
) -> bool:
    if later and _overwrites(later[0], later[1:], block):
        return False
    if variable.scope == block:
        return bool(later)
    # A loop around the block may come back to an earlier use.
    uses = function.scopes.uses(variable)
    return not all(any(holds(statement, use) for statement in filling) for use in uses)


def _overwrites(use: Node, others: list[Node], block: Node) -> bool:
    """Whether `use` is the left of an assignment that the block is sure to make first."""
    assignment = use.parent
    if assignment is None or operator(assignment) != "=" or field(assignment, "left") != use:
        return False
    statement = assignment.parent
    if statement is None or statement.parent != block or any(holds(assignment, o) for o in others):
        return False
    before = (s for s in block.named_children if s.start_byte < statement.start_byte)
    if any(any(find(s, "break_statement", "continue_statement")) for s in before):
        return False
    return statement.type == "expression_statement" or field(statement, "initializer") == assignment


def _assignment(interpreter: Interpreter, variable: Variable) -> bytes:
    place = interpreter.place_of(variable)
    if not place.type.is_arithmetic or place.type.const or 0 not in place.cells:
        raise NotConstantError
    return f"{variable.name} = {_literal(place.cells[0])};".encode()


def _removal(function: Function, statement: Node) -> Edit:
    """Comments stay, since they explain the values."""
    file = function.file
    start, end = file.start_of(statement), statement.end_byte
    rest = layout.line_end(file, end - 1)
    if layout.starts_line(file, start) and not file.data[end:rest].strip():
        start, end = layout.line_start(file, start), rest
    else:
        end += len(file.data[end:rest]) - len(file.data[end:rest].lstrip(b" \t"))
    return Edit.replace(Span(file.path, start, end))


def _written_values(
    function: Function, interpreter: Interpreter, table: Variable, filling: list[Node]
) -> dict[int, bytes]:
    """Where every statement is like `w[1] = 1.0 / 18`, the values keep their text."""
    found = {}
    for statement in filling:
        assignment = statement.named_children[0]
        target, value = field(assignment, "left"), field(assignment, "right")
        if statement.type != "expression_statement" or operator(assignment) != "=":
            return {}
        if not target or not value or not is_constant_expression(function, value):
            return {}
        place, indices = interpreter.place_of(table), list(find(target, "subscript_argument_list"))
        for listed in sorted(indices, key=lambda node: node.start_byte):
            index = constant_value(function, listed.named_children[0])
            if index is None:
                return {}
            place = place.element(int(index))
        if not _fits_braces(function, table, value, place):
            return {}
        found[place.offset] = function.file.data[value.start_byte : value.end_byte]
    return found


def _fits_braces(function: Function, table: Variable, value: Node, place: Place) -> bool:
    """An initializer may not narrow, nor name what is declared after it."""
    named = (function.scopes.resolve(name) for name in find(value, "identifier"))
    if any(v and v.identifier.start_byte > table.identifier.start_byte for v in named):
        return False
    amount = constant_value(function, value)
    if isinstance(amount, float):
        return place.type.kind is Kind.FLOAT
    return place.offset in place.cells and place.cells[place.offset].amount == amount


def _listed(place: Place, written: dict[int, bytes]) -> list[bytes]:
    """The items of its initializer. Elements that were never set become zero."""
    items = []
    for index in range(place.type.length or 0):
        element = place.element(index)
        if element.type.kind is Kind.ARRAY:
            items.append(b"{%s}" % b", ".join(_listed(element, written)))
        else:
            value = element.cells.get(element.offset)
            items.append(
                written.get(element.offset) or (_literal(value) if value else "0").encode()
            )
    return items


def _literal(number: Number) -> str:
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


def _wrapped(function: Function, table: Variable, items: list[bytes]) -> bytes:
    file, start = function.file, table.declaration.start_byte
    single = b"{%s}" % b", ".join(items)
    column = table.declaration.end_byte - layout.line_start(file, start)
    if column + len(b"static const  = ") + len(single) <= _LINE_WIDTH:
        return single
    outer = layout.indent(file, start)
    inner = outer + layout.indent_step(file, table.scope)
    lines = [inner + items[0] + b","]
    for item in items[1:]:
        if len(lines[-1]) + len(item) + 2 > _LINE_WIDTH:
            lines.append(inner + item + b",")
        else:
            lines[-1] += b" " + item + b","
    return layout.newline(file, start).join([b"{", *lines, outer + b"}"])


def _checks(
    function: Function, table: Variable, interpreter: Interpreter, filling: list[Node]
) -> bytes | None:
    """Stops the build if someone changes a constant that the values were worked out from."""
    file, start = function.file, table.declaration.start_byte
    inputs = interpreter.inputs
    if not inputs or _written_values(function, interpreter, table, filling):
        return b""
    tests = [f"{name} == {_literal(n)}" for name, n in inputs.items() if n.type.is_integer]
    is_late = (function.scopes.named(name) for name in inputs)
    if any(v.identifier.start_byte > start for named in is_late for v in named):
        return None
    if not tests:
        return b""
    check = f'static_assert({" && ".join(tests)}, "{table.name} was computed for these values");'
    return layout.newline(file, start) + layout.indent(file, start) + check.encode()
