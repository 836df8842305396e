"""Counted `for` loops, and subscripts that reach another element in each of their trips.

Unlike `loops`, these are proofs.
"""

import re
from collections.abc import Hashable, Iterator

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.flow.indices import (
    bare,
    expanded,
    first_value,
    grid_variable,
    is_grid_index,
    is_index,
    never_changes,
    operation,
)
from regfix.analysis.flow.variables import declared_by, is_unaliased
from regfix.semantic.function import Function
from regfix.semantic.programming_model import Flag
from regfix.semantic.queries import constant_value, declared_types, is_number
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.unknown import Unknown
from regfix.source.syntax import ancestors, compact, field, holds, operator, unparenthesized

_COUNTER = "#"
_EXITS = ("return_statement", "continue_statement", "break_statement")
_DEEPEST = 32


def counter_of(function: Function, loop: Node) -> Variable | None:
    """The one variable that the header declares, and that nothing but its last part changes."""
    start, test, step, body = (
        field(loop, n) for n in ("initializer", "condition", "update", "body")
    )
    is_written = loop.type == "for_statement" and function.file.is_written(loop)
    if not (is_written and start and test and step and body):
        return None
    declared = declared_by(function, start)
    if len(declared) != 1 or not (counter := declared[0]).initializer or counter.conditional:
        return None
    is_plain = is_number(function, counter) and is_unaliased(function, counter)
    if (
        not is_plain
        or not is_index(function, counter)
        or symbols_of(function).has_hidden_use(counter)
    ):
        return None
    header = effects_of(function, start) + effects_of(function, step)
    is_quiet = header.writes == {counter} and not (header.stores or header.flags)
    is_kept = (
        effects_of(function, test).is_pure and counter not in effects_of(function, body).writes
    )
    return counter if is_quiet and is_kept else None


def header_of(function: Function, counter: Variable) -> Hashable:
    """Equal for two loops that count alike, as long as what they read stays the same."""
    test, step = field(counter.scope, "condition"), field(counter.scope, "update")
    is_step = step is not None and step.type == "update_expression"
    parts = [counter.initializer, test, field(step, "argument") if is_step else step]
    named = re.compile(rf"(?<![\w.])(?<!->)(?<!::){counter.name}\b")
    texts = tuple("".join(named.sub(_COUNTER, compact(part)).split()) for part in parts)
    reads = frozenset().union(*(effects_of(function, part).reads for part in parts if part))
    types = tuple(declared_types(function, counter))
    return texts, step and operator(step), reads - {counter}, types


def form_of(function: Function, index: Node, counter: Variable, depth: int = _DEEPEST) -> Hashable:
    """Equal for two subscripts that agree in each trip of loops that count alike, as long as what
    they read outside the loops stays the same. Raises Unknown."""
    node = expanded(function, index, counter.scope)
    if symbols_of(function).resolve(node) is counter:
        return _COUNTER
    if depth and (parts := operation(function, node)):
        return parts[0], *(form_of(function, part, counter, depth - 1) for part in parts[1:])
    reads = effects_of(function, node).reads
    if any(holds(counter.scope, each.declaration) for each in reads):
        raise Unknown(f"`{compact(node)}` is not followed from trip to trip")
    return compact(node), reads


def is_distinct(function: Function, index: Node, counter: Variable) -> bool:
    """Whether no two trips give it one value: it is the counter, scaled and shifted."""
    for _ in range(_DEEPEST):
        node = expanded(function, index, counter.scope)
        if symbols_of(function).resolve(node) is counter:
            return True
        parts = operation(function, node)
        if not parts or parts[0] not in ("+", "-", "*") or not is_index(function, node):
            return False
        fixed = [part for part in parts[1:] if not _varies(function, part, counter)]
        if len(fixed) != 1 or (
            parts[0] == "*" and not _is_nonzero(function, fixed[0], counter.scope)
        ):
            return False
        index = parts[2] if fixed[0] == parts[1] else parts[1]
    return False


def _varies(function: Function, node: Node, counter: Variable) -> bool:
    effects = effects_of(function, node)
    inner = [each for each in effects.reads if holds(counter.scope, each.declaration)]
    values = (first_value(function, each) for each in inner)
    is_fixed = all(value and not _varies(function, value, counter) for value in values)
    return not effects.is_pure or not is_fixed


def _is_nonzero(function: Function, node: Node, at: Node) -> bool:
    if (value := constant_value(function, node)) is not None:
        return value != 0
    limits = (limit for limit in _limits(function, at) if _is_same(function, limit, node))
    if next(limits, None):
        return True
    whole = expanded(function, node)
    if (grid_variable(function, whole) or "").startswith(("blockDim", "gridDim")):
        return True
    parts = operation(function, whole)
    is_product = parts is not None and parts[0] == "*"
    return is_product and all(_is_nonzero(function, part, at) for part in whole.named_children)


def _is_same(function: Function, first: Node, second: Node) -> bool:
    """Whether both are one value, which never changes."""
    one, other = (effects_of(function, each) for each in (first, second))
    is_alike = compact(bare(function, first)) == compact(bare(function, second))
    written = effects_of(function, function.body).writes
    is_kept = all(each not in written or never_changes(function, each) for each in one.reads)
    return is_alike and one.is_pure and not one.loads and one.reads == other.reads and is_kept


def _limits(function: Function, at: Node) -> Iterator[Node]:
    """The `n` of each `i < n` that holds on the way there, where `i` is an index into the grid."""
    for test, is_true in _tests(function, at):
        pending = [test]
        while pending:
            node = pending.pop()
            node = field(node, "value") or node if node.type == "condition_clause" else node
            sign, left, right = operation(function, unparenthesized(node)) or ("", node, node)
            if sign == ("&&" if is_true else "||"):
                pending += [left, right]
            elif sign in (("<", ">") if is_true else (">=", "<=")):
                index, limit = (left, right) if sign in ("<", ">=") else (right, left)
                yield from [limit] * is_grid_index(function, _first_trip(function, index, test))


def _first_trip(function: Function, index: Node, test: Node) -> Node:
    counter = test.parent and counter_of(function, test.parent)
    is_counter = counter and symbols_of(function).resolve(index) is counter
    return counter.initializer or index if counter and is_counter else index


def _tests(function: Function, at: Node) -> Iterator[tuple[Node, bool]]:
    """Each with the outcome that it has had."""
    node = at
    for parent in ancestors(at):
        if not holds(function.body, parent) or Flag.ENTERED in effects_of(function, parent).flags:
            return
        test = field(parent, "condition") if function.file.is_written(parent) else None
        is_guarded = node in (field(parent, "consequence"), field(parent, "body"))
        if test and is_guarded and parent.type in ("if_statement", "for_statement"):
            yield test, True
        earlier = parent.named_children if parent.type == "compound_statement" else []
        for each in earlier:
            if each.end_byte <= node.start_byte and (test := _exit_test(function, each)):
                yield test, False
        node = parent


def _exit_test(function: Function, statement: Node) -> Node | None:
    """That of `if (test) return;`."""
    last = field(statement, "consequence") if statement.type == "if_statement" else None
    if last and last.type == "compound_statement":
        last = next(reversed(last.named_children), None)
    is_exit = last is not None and last.type in _EXITS and function.file.is_written(statement)
    return field(statement, "condition") if is_exit else None
