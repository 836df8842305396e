"""Replaces the statements that fill a table with constants by its initializer."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of, escapes
from regfix.analysis.flow.interpreter import Interpreter, NotConstantError, scalar_count
from regfix.analysis.flow.variables import declared_by, named_in, offset_of
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.queries import constant_value, is_constant_expression, resolved, type_of
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.variation import variation_of
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.syntax import field, find, holds, operator

from .initializer import (
    Item,
    initializer_edit,
    input_checks,
    items_of,
    line_comment,
    literal,
    written_items,
)

_MOST_SCALARS = 1024


@dataclass(frozen=True)
class Fill:
    # What to append to the table's declarator, and what to do with the statements.
    edits: tuple[Edit, ...]
    claim: Span
    statements: list[Node]
    # The other variables that it uses, and the functions that it calls.
    helpers: Collection[Variable] = ()
    callees: Collection[Function] = ()
    # Whether it drops the code or strands the comments that say where the values come from.
    loses_origin: bool = False
    # Only a compiler knows whether a constructor is `constexpr`.
    constructs: bool = False


def is_constant(function: Function, value: Node) -> bool:
    if value.type == "initializer_list":
        return all(is_constant(function, item) for item in value.named_children)
    if value.type == "initializer_pair":
        return is_constant(function, value.named_children[-1])
    return value.type == "string_literal" or is_constant_expression(function, value)


def braced_fill(function: Function, table: Variable) -> Fill | None:
    """Of structs: `t[0] = {1, 2};` and so on for each in turn, straight after the declaration."""
    type_, statement = type_of(function, table), table.declaration
    filling, items, constructs = [], [], False
    for index in range(min(type_.length or 0, _MOST_SCALARS) if type_ else 0):
        following = statement.next_named_sibling
        value = following and _braces_for(function, table, index, following)
        if not following or not value:
            return None
        filling.append(statement := following)
        written = function.file.data[value.start_byte : value.end_byte]
        items.append(Item(written, line_comment(function, statement)))
        made = resolved(function, statement.named_children[0])
        constructs |= any(node.op is Op.CONSTRUCT for _, root in made for node in root.walk())
    if not type_ or len(items) != type_.length or not items:
        return None
    # The compiler vouches only for the constructors of the build that it measures.
    if constructs and _varies_by_build(function, table):
        return None
    removals = (_removal(function, each, True, with_gap=False) for each in filling)
    claim = Span(function.file.path, table.declaration.start_byte, statement.end_byte)
    edits = (initializer_edit(function, table, items), *removals)
    return Fill(edits, claim, filling, constructs=constructs)


def _varies_by_build(function: Function, table: Variable) -> bool:
    variation = variation_of(function.program)
    names = (variation.basis_of(each) for each in symbols_of(function).meanings(table))
    return any(variation.groups_behind(each, {}) for each in names)


def _braces_for(function: Function, table: Variable, index: int, statement: Node) -> Node | None:
    if statement.type != "expression_statement" or not statement.named_children:
        return None
    assignment = statement.named_children[0]
    target, value = field(assignment, "left"), field(assignment, "right")
    if not target or not value or value.type != "initializer_list":
        return None
    owner, listed = field(target, "argument"), field(target, "indices")
    if symbols_of(function).resolve(owner) is not table or not listed:
        return None
    if [constant_value(function, each) for each in listed.named_children] != [index]:
        return None
    # An assignment operator with a body shows as a call.
    is_plain = {(n.op, n.detail) for _, n in resolved(function, assignment)} == {(Op.ASSIGN, "=")}
    effects = effects_of(function, statement)
    does_more = effects.writes != {table} or effects.loads or effects.stores or effects.flags
    return value if is_plain and not does_more and is_constant(function, value) else None


def constant_fill(function: Function, table: Variable, last_write: Node) -> Fill | None:
    """If the statements of the table's block up to `last_write` put only constants into it."""
    block = table.declaration.parent
    if block is None or block.type != "compound_statement":
        return None
    statements = [s for s in block.named_children if s.start_byte <= last_write.start_byte]
    if any(find(block, "labeled_statement", "goto_statement")):
        return None
    helpers, filling = _involved(function, table, statements)
    if any(escapes(function, v) or symbols_of(function).has_hidden_use(v) for v in helpers):
        return None
    if helpers & named_in(function, table.declaration):
        return None
    interpreter = Interpreter(function)
    try:
        place = interpreter.place_of(table)
        if not 0 < scalar_count(place.type) <= _MOST_SCALARS:
            return None
        for statement in filling:
            for variable in (v for v in declared_by(function, statement) if v in helpers):
                interpreter.declare(variable)
            if statement.type != "declaration" and interpreter.run(statement):
                return None
        items = written_items(function, table, place, filling)
        removals = _removals(function, interpreter, filling, helpers, table, bool(items))
        checks = b"" if items else input_checks(function, table, interpreter)
        values = list(items_of(place, items))
        edits = (initializer_edit(function, table, values, checks), *removals)
    except (NotConstantError, RecursionError):
        return None
    start = min(table.declaration.start_byte, filling[0].start_byte)
    claim = Span(function.file.path, start, filling[-1].end_byte)
    below = layout.line_end(function.file, table.declaration.end_byte - 1)
    has_comment = not items and layout.has_comment(function.file, below, claim.end)
    callees = interpreter.callees
    return Fill(edits, claim, filling, helpers, callees, loses_origin=has_comment or bool(callees))


def _involved(
    function: Function, table: Variable, statements: list[Node]
) -> tuple[set[Variable], list[Node]]:
    """The other variables that the fill uses, and the statements that name any of them."""
    named = {s: named_in(function, s) for s in statements if s != table.declaration}
    variables, count = {table}, 0
    while count < len(variables):
        count = len(variables)
        for statement, names in named.items():
            for part in _parts(function, statement, names):
                if part & variables:
                    variables |= {v for v in part if not _is_named_constant(function, v)}
    return variables - {table}, [s for s, names in named.items() if names & variables]


def _is_named_constant(function: Function, variable: Variable) -> bool:
    uses = symbols_of(function).uses(variable)
    return any(constant_value(function, use) is not None for use in uses)


def _parts(function: Function, statement: Node, names: set[Variable]) -> list[set[Variable]]:
    """The declarators of one declaration have nothing to do with each other."""
    if statement.type != "declaration":
        return [names]
    return [named_in(function, each) for each in statement.children_by_field_name("declarator")]


def _removals(
    function: Function,
    interpreter: Interpreter,
    filling: list[Node],
    helpers: set[Variable],
    table: Variable,
    comments_move: bool,
) -> Iterator[Edit]:
    """Drops the fill. A counter that is read later still gets the value that it ended with."""
    last, block = filling[-1], table.scope
    outer = [v for v in helpers if v.scope.start_byte <= block.start_byte]
    uses = {v: symbols_of(function).uses(v) for v in sorted(outer, key=offset_of)}
    later = {v: [use for use in uses[v] if use.start_byte >= last.end_byte] for v in uses}
    needed = (v for v in later if _is_read_later(function, v, later[v], filling, block))
    restored = [_assignment(interpreter, variable) for variable in needed]
    others = (s for s in block.named_children if s not in filling)
    between = (s for s in others if filling[0].start_byte < s.start_byte < last.start_byte)
    if restored and any(any(find(s, "break_statement", "continue_statement")) for s in between):
        raise NotConstantError
    for statement in filling:
        declared = declared_by(function, statement)
        if any(variable not in helpers or later[variable] for variable in declared):
            # A declaration that stays must not read what the removed statements computed.
            computed = (use for v in (table, *helpers) for use in symbols_of(function).uses(v))
            if any(holds(statement, use) for use in computed):
                raise NotConstantError
            if unused := [v for v in declared if v in helpers and not later[v]]:
                yield _without(function, statement, unused)
        elif statement == last and restored:
            span = Span(function.file.path, function.file.start_of(last), last.end_byte)
            yield Edit.replace(span, b" ".join(restored))
        else:
            follows = statement.prev_named_sibling in filling
            yield _removal(function, statement, comments_move, with_gap=follows)


def _without(function: Function, declaration: Node, unused: list[Variable]) -> Edit:
    """Takes the fill's counters out of a declaration such as `int i, j;`."""
    file, listed = function.file, declaration.children_by_field_name("declarator")
    kept = (d for d in listed if not any(holds(d, variable.identifier) for variable in unused))
    pieces: list[bytes | Span] = [piece for each in kept for piece in (b", ", file.span(each))]
    return Edit.replace(Span(file.path, listed[0].start_byte, listed[-1].end_byte), *pieces[1:])


def _is_read_later(
    function: Function, variable: Variable, later: list[Node], filling: list[Node], block: Node
) -> bool:
    if later and _overwrites(later[0], later[1:], block):
        return False
    if variable.scope == block:
        return bool(later)
    # A loop around the block may come back to an earlier use.
    uses = symbols_of(function).uses(variable)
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
    return f"{variable.name} = {literal(place.cells[0])};".encode()


def _removal(function: Function, statement: Node, comments_move: bool, *, with_gap: bool) -> Edit:
    """`with_gap` takes the blank lines above it too."""
    file = function.file
    start, rest = file.start_of(statement), layout.line_end(file, statement.end_byte - 1)
    with_comment = comments_move and line_comment(function, statement)
    after = (file.code if with_comment else file.data)[statement.end_byte : rest]
    left = after.lstrip(b" \t;")
    if layout.starts_line(file, start) and not left.strip():
        above = len(file.data[:start].rstrip()) - 1
        top = layout.line_end(file, above) if with_gap else layout.line_start(file, start)
        return Edit.replace(Span(file.path, top, rest))
    return Edit.replace(Span(file.path, start, rest - len(left)))
