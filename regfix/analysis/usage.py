"""What the code around a variable, member or element does with it."""

from collections.abc import Iterator
from enum import Enum, auto

from tree_sitter import Node

from regfix.analysis import mathlib
from regfix.analysis.declarations import Site
from regfix.analysis.effects.summary import form_of
from regfix.analysis.tracing.forms import Base, Form, forms_of
from regfix.analysis.types import as_cast
from regfix.semantic.function import Function, per_function
from regfix.semantic.program import Program
from regfix.semantic.scopes import Variable
from regfix.source.syntax import (
    ancestors,
    arguments,
    callee_name,
    declarator_chain,
    field,
    find,
    operator,
    text,
)

_READING = frozenset(
    {
        "binary_expression", "unary_expression", "subscript_argument_list", "condition_clause",
        "array_declarator", "if_statement", "do_statement", "for_statement",
    }
)  # fmt: skip
_UNEVALUATED = frozenset({"decltype", "sizeof_expression", "alignof_expression"})
_NOT_PRIVATE = ("static", "extern", "__shared__", "thread_local", "shared")
_BY_VALUE = ("make_", "__shfl", "atomic", "printf", "__popc", "__clz", "__ffs", "__brev", "__mul")


class Usage(Enum):
    # Its value is taken, and nothing else.
    READ = auto()
    # The left side of `=`.
    WRITE = auto()
    # The operand of `++`, or the left side of `+=`.
    UPDATE = auto()
    # It may be bound to a reference, have its address taken, or be seen as text by a macro.
    OTHER = auto()


def usage_of(function: Function, place: Node) -> Usage:
    """For a place of a scalar type."""
    place = with_parentheses(place)
    parent = place.parent
    if parent is None or any(node.type in _UNEVALUATED for node in ancestors(place)):
        return Usage.OTHER
    if parent.type == "assignment_expression" and field(parent, "left") == place:
        return Usage.WRITE if operator(parent) == "=" else Usage.UPDATE
    if parent.type == "update_expression":
        return Usage.UPDATE
    return Usage.READ if _is_read(function, place, parent) else Usage.OTHER


def with_parentheses(node: Node) -> Node:
    while node.parent and node.parent.type == "parenthesized_expression":
        node = node.parent
    return node


def in_macro_argument(function: Function, node: Node) -> bool:
    calls = (around for around in ancestors(node) if around.type == "call_expression")
    macros = function.program.macros
    return any(callee_name(call) in macros or callee_name(call) == "assert" for call in calls)


def is_behind_macro(function: Function, name: str) -> bool:
    """Whether a macro that the function uses has this name in its body."""
    return name in _names_behind_macros(function)


@per_function
def _names_behind_macros(function: Function) -> set[str]:
    macros = function.program.macros
    return macros.names_behind(used for used in function.names_used if used in macros)


def is_private(function: Function, variable: Variable) -> bool:
    """Whether each thread has its own, even with the macros of its declaration opened."""
    marks = function.file.decorations_before(variable.declaration)
    words = variable.specifiers.union(*(mark.words for mark in marks))
    return function.program.macros.names_behind(words).isdisjoint(_NOT_PRIVATE)


def assignments(function: Function, variable: Variable) -> list[Node]:
    """The `=`, `+=` and `++` expressions that name it directly."""
    uses = (with_parentheses(use) for use in function.scopes.uses(variable))
    changed = (use for use in uses if usage_of(function, use) in (Usage.WRITE, Usage.UPDATE))
    return [use.parent for use in changed if use.parent]


def mentions(program: Program, name: str) -> Iterator[tuple[Function, Node]]:
    """Wherever the body of a function has this name, whatever it means there."""
    for path in program.paths_naming(name):
        for function in program.functions_in(path):
            if name in function.names_used:
                found = find(function.body, "identifier", "field_identifier")
                yield from ((function, node) for node in found if text(node) == name)


def receivers(function: Function, argument: Node) -> list[tuple[Function, Variable | None]]:
    """The parameters that an argument may go to, in the project's own functions."""
    call = argument.parent and argument.parent.parent
    if call is None or call.type != "call_expression" or argument not in arguments(call):
        return []
    given = arguments(call)
    named = function.program.functions_named(callee_name(call))
    fitting = (callee for callee in named if len(callee.parameters) >= len(given))
    return [(callee, callee.parameters[given.index(argument)]) for callee in fitting]


def _is_read(function: Function, place: Node, parent: Node) -> bool:
    match parent.type:
        case "assignment_expression":
            return True
        case "conditional_expression":
            is_test = field(parent, "condition") == place
            return is_test or usage_of(function, parent) is Usage.READ
        case "init_declarator":
            return _holds_value(function, function.scopes.resolve(declarator_chain(parent)[-1]))
        case "cast_expression":
            return "&" not in text(field(parent, "type"))
        case "return_statement":
            return _returns_value(function)
        case "pointer_expression" | "field_expression":
            return operator(parent) in ("*", "->")
        case "subscript_expression":
            return True
        case "argument_list":
            return _is_passed_by_value(function, place, parent)
    return parent.type in _READING


def _returns_value(function: Function) -> bool:
    outer = field(function.node, "declarator")
    head = function.file.code[function.node.start_byte : function.body.start_byte]
    if outer is None or b"->" in head or b"decltype" in head:
        return False
    form = forms_of(function.program).declared(function.node, outer)
    return _is_value(form, text(field(function.node, "type")))


def _holds_value(function: Function, variable: Variable | None) -> bool:
    return variable is not None and _is_value(form_of(function, variable), variable.base_type)


def _is_value(form: Form, written: str) -> bool:
    """A name such as `Traits::reference` may be anything."""
    is_known = form.base is Base.NUMBER or (form.base is Base.GENERIC and "::" not in written)
    return is_known and not form.reference


def _is_passed_by_value(function: Function, argument: Node, listed: Node) -> bool:
    call, site = listed.parent, Site.of(function)
    if call is None or call.type != "call_expression":
        return False
    if cast := as_cast(site, call):
        return "&" not in text(cast[0])
    name = callee_name(call)
    if name in function.program.macros or function.scopes.named(name):
        return False
    if function.program.functions_named(name):
        found = receivers(function, argument)
        return bool(found) and all(_holds_value(*each) for each in found)
    if text(call).startswith("std::") and name in ("min", "max"):
        return usage_of(function, call) is Usage.READ
    is_math = mathlib.is_overloaded(name) or mathlib.fixed_result(name) is not None
    return is_math or name.startswith(_BY_VALUE)
