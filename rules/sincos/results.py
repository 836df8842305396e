"""The variables of the code's own that `sincos` can set directly."""

import re

from tree_sitter import Node

from regfix.analysis.flow.indices import never_changes
from regfix.analysis.flow.variables import declared_by
from regfix.rewrite.math_calls import MathCall
from regfix.semantic.function import Function
from regfix.semantic.queries import is_number, type_of
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.source import layout
from regfix.source.lexing import identifiers
from regfix.source.syntax import field, holds, operator, unparenthesized

from .angles import Angle


def target_of(function: Function, call: MathCall, angle: Angle) -> Node | None:
    """The plain local variable that a whole statement sets to this call."""
    parent = call.node.parent
    statement = parent and parent.parent
    if parent is None or statement not in angle.statements or statement is None:
        return None
    held = sum(holds(statement, each.node) for each in angle.calls)
    is_declared = parent.type == "init_declarator" and statement.named_child_count == 1 + held
    target = field(parent, "declarator") if is_declared else field(parent, "left")
    variable = symbols_of(function).resolve(target and unparenthesized(target))
    is_set = is_declared or operator(parent) == "="
    if not is_set or not variable or not is_number(function, variable):
        return None
    type_ = type_of(function, variable)
    fits = type_ is not None and type_.spelling == angle.precision and not type_.volatile
    return target if fits and variable.base_type != "auto" else None


def holder_of(function: Function, angle: Angle, which: str) -> Variable | None:
    """One that a later statement declares as just the "sin" or the "cos", and that stays so."""
    for call in (each for each in angle.calls if ("sin" in each.name) == (which == "sin")):
        held = symbols_of(function).resolve(target_of(function, call, angle))
        if held and held.initializer == call.node and _may_be_declared_first(function, angle, held):
            return held
    return None


def _may_be_declared_first(function: Function, angle: Angle, held: Variable) -> bool:
    file, statement = function.file, held.declaration
    if statement not in angle.statements[1:] or declared_by(function, statement) != [held]:
        return False
    marks = file.decorations_in(file.start_of(statement), statement.end_byte)
    if held.specifiers != {angle.precision} or marks or not layout.own_lines(file, statement):
        return False
    return never_changes(function, held) and _has_name_to_itself(function, angle, held)


def _has_name_to_itself(function: Function, angle: Angle, held: Variable) -> bool:
    """From the first call to the last, so that it neither hides a name nor is hidden."""
    macros, symbols = function.program.macros, symbols_of(function)
    start, end = angle.statements[0].start_byte, angle.statements[-1].end_byte
    code = function.file.code[start:end]
    behind = macros.names_behind(name for name in identifiers(code) if name in macros)
    if held.name in behind or macros.may_paste(behind):
        return False
    own = [use for use in (held.identifier, *symbols.uses(held)) if use.start_byte < end]
    return len(re.findall(rb"\b%b\b" % re.escape(held.name.encode()), code)) == len(own)
