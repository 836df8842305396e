"""Gives a loop that walks a local array the array's length as its count, so that it unrolls."""

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.effects.uses import Usage, usage_of
from regfix.analysis.flow.loops import Folding, Loop, loops_around
from regfix.analysis.flow.statements import SIMPLE
from regfix.analysis.flow.subscripts import element_of
from regfix.analysis.flow.variables import is_unaliased
from regfix.rewrite.hoisting import statement_of
from regfix.rewrite.lines import is_listed
from regfix.rewrite.pragmas import FULLY, hint_of, unroll_edit
from regfix.rewrite.selects import Array
from regfix.semantic.function import Function
from regfix.semantic.macro_arguments import has_loose_macro, in_macro_argument
from regfix.semantic.queries import is_private, type_of
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import Kind
from regfix.source.edit import Edit
from regfix.source.syntax import field, holds, operator, text, walk


def capping_edits(loop: Loop) -> tuple[Edit, ...] | None:
    """Turns `for (...; i < n; i++) S` into `for (...; i < LENGTH; i++) if (i < n) S`."""
    function, condition = loop.function, field(loop.node, "condition")
    counter = _plain_counter(loop)
    if counter is None or condition is None or not is_listed(loop.node):
        return None
    arrays = (array for array in _walked(loop, counter) if array.is_small)
    if (shortest := min(arrays, key=lambda array: array.elements, default=None)) is None:
        return None
    pragma, hint = unroll_edit(loop, FULLY), hint_of(loop)
    if not pragma and not (hint and hint.factor == FULLY):
        return None
    file, test = function.file, function.file.span(condition)
    closing = file.span(next(node for node in loop.node.children if node.type == ")"))
    return (
        *filter(None, [pragma]),
        Edit.replace(test, f"{counter.name} < {shortest.extent(0)}".encode()),
        Edit.replace(closing, b") if (", file.data[test.start : test.end], b")"),
    )


def _plain_counter(loop: Loop) -> Variable | None:
    """One that rises by one from a constant to a limit that stays, and is then forgotten."""
    function = loop.function
    condition, update = field(loop.node, "condition"), field(loop.node, "update")
    if len(loop.counters) != 1 or condition is None or update is None or loop.is_fixed:
        return None
    [(counter, first)] = loop.counters.items()
    tested = symbols_of(function).resolve(field(condition, "left"))
    if operator(condition) not in ("<", "<=") or tested is not counter or operator(update) != "++":
        return None
    type_, limit = type_of(function, counter), field(condition, "right")
    if not type_ or type_.kind is not Kind.INT or not limit or Folding(function).of(first) is None:
        return None
    if symbols_of(function).resolve(field(update, "argument")) is not counter or "-" in text(first):
        return None
    body, bound = effects_of(function, loop.body), effects_of(function, limit)
    if not bound.is_pure or bound.loads or body.writes & {counter, *bound.reads}:
        return None
    if counter in bound.reads or has_loose_macro(function.program, condition):
        return None
    return counter if _is_forgotten(loop, counter) else None


def _is_forgotten(loop: Loop, counter: Variable) -> bool:
    """Whether nothing sees its value after the loop, which the new count changes."""
    function = loop.function
    if holds(loop.node, counter.declaration):
        return True
    if counter.shape or not is_unaliased(function, counter) or "goto" in function.names_used:
        return False
    if symbols_of(function).has_hidden_use(counter):
        return False
    if any(counter in outer.counters for outer in loops_around(function, loop.node)):
        return False

    def is_restarted(use: Node) -> bool:
        starts = (each.counters.get(counter) for each in loops_around(function, use))
        # In `for (j = i, i = 0; ...)` the old value is read first.
        resets = (start.parent for start in starts if start and start.type == "number_literal")
        return any(reset and reset.start_byte <= use.start_byte for reset in resets)

    return all(is_restarted(use) for use in symbols_of(function).uses(counter))


def _walked(loop: Loop, counter: Variable) -> list[Array]:
    """The local arrays whose element at the counter every trip touches, so that it is in range."""
    function, found = loop.function, []
    statements = loop.body.named_children if loop.body.type == "compound_statement" else [loop.body]
    for statement in statements:
        if effects_of(function, statement).jumps:
            break
        for use in walk(statement):
            array = symbols_of(function).resolve(use)
            if not array or array.shape != ("array",) or not array.is_array or array.conditional:
                continue
            element = element_of(use, 1)
            if not element or symbols_of(function).resolve(element[1][0]) is not counter:
                continue
            is_outside = is_private(function, array) and not holds(loop.node, array.declaration)
            if is_outside and _is_sure(function, element[0], statement):
                found.append(Array(function, (use,), array))
        if effects_of(function, statement).opaque:
            # It may end the thread.
            break
    return found


def _is_sure(function: Function, element: Node, statement: Node) -> bool:
    if usage_of(function, element) is Usage.OTHER or in_macro_argument(function, element):
        return False
    return statement.type in SIMPLE and statement_of(function, element) == statement
