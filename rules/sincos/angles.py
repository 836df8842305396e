"""Finds the calls of sine and cosine that are sure to get the same angle."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.effects.uses import is_replaceable
from regfix.analysis.numerics.precision import number_types
from regfix.dialects.sycl import SYCL
from regfix.gpu.targets import Dialect
from regfix.rewrite import hoisting
from regfix.rewrite.math_calls import MathCall, is_library_name, math_calls, written_calls
from regfix.rule import Nominee
from regfix.semantic.function import Function
from regfix.semantic.macro_arguments import in_macro_argument
from regfix.semantic.programming_model import Flag
from regfix.semantic.queries import is_runtime_value
from regfix.semantic.symbols import means_the_same, symbols_of
from regfix.semantic.types import FLOAT
from regfix.semantic.variation import POSITION_MACROS
from regfix.source.lexing import identifiers
from regfix.source.syntax import arguments, callee_name, compact, enclosing, holds, unparenthesized

# The function that gives both, for each that gives one.
_JOINT = {
    form.format(name): form.format("sincos")
    for name in ("sin", "cos")
    for form in ("{}", "{}f", "{}pi", "{}pif", "__{}f")
}
_REWRITTEN = frozenset({*_JOINT, "pow", "powf", "pown", "powr"})
_REDEFINITION = re.compile(rb"#\s*(?:define|undef|include)\b")
# A function's name, and its precision.
_Joint = tuple[str, str | None]


@dataclass(frozen=True)
class Angle:
    joint: str
    # "float" or "double"; None where it differs between builds or instantiations.
    precision: str | None
    calls: tuple[MathCall, ...]
    # The statements of one block that hold the calls. Both results can be had before the first.
    statements: tuple[Node, ...]

    @property
    def value(self) -> Node:
        return unparenthesized(self.calls[0].arguments[0])


def nominees(function: Function) -> Iterator[Nominee]:
    """The angles that are written alike in a sine and in a cosine."""
    alike: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for call in written_calls(function, _JOINT):
        if len(given := arguments(call)) == 1:
            angle = compact(unparenthesized(given[0])).replace(" ", "")
            alike[_JOINT[callee_name(call)].rstrip("f"), angle].append(call)
    for (joint, _), calls in alike.items():
        if len({"sin" in callee_name(call) for call in calls}) == 2:
            message = shared_message([unparenthesized(arguments(calls[0])[0])])
            yield Nominee(function.file.span(calls[0]), None if joint.startswith("__") else message)


def shared_message(angles: Iterable[Node]) -> str:
    return f"the sine and the cosine of {quoted(angles)} each reduce the angle anew"


def quoted(angles: Iterable[Node]) -> str:
    return ", ".join(dict.fromkeys(f"`{compact(angle)}`" for angle in angles))


def shared_angles(function: Function) -> list[Angle]:
    """In source order."""
    alike: dict[object, list[MathCall]] = defaultdict(list)
    for call in math_calls(function, _JOINT):
        is_plain = len(call.arguments) == 1 and not in_macro_argument(function, call.node)
        if is_plain and is_replaceable(function, call.node):
            alike[_identity(function, call)].append(call)
    found: list[Angle] = []
    for calls in filter(_has_both, alike.values()):
        by_function: dict[_Joint, list[MathCall]] = defaultdict(list)
        for call in calls if _is_repeatable(function, calls[0].arguments[0]) else ():
            if joint := _joint_function(function, call):
                by_function[joint].append(call)
        for joint, same in by_function.items():
            found += _runs(function, joint, same)
    return sorted(found, key=lambda angle: angle.calls[0].node.start_byte)


def _identity(function: Function, call: MathCall) -> object:
    """Equal for angles that are written alike, with the same variables, in the same lambda."""
    value = unparenthesized(call.arguments[0])
    names = sorted(function.program.macros.names_behind(identifiers(value.text or b"")))
    variables = tuple(symbols_of(function).lookup(name, value.start_byte) for name in names)
    return compact(value).replace(" ", ""), variables, enclosing(value, ("lambda_expression",))


def _has_both(calls: list[MathCall]) -> bool:
    return len({"sin" in call.name for call in calls}) == 2


def _is_repeatable(function: Function, value: Node) -> bool:
    """Whether it is worth sharing, does nothing, and holds no call that has a fix of its own."""
    names = identifiers(value.text or b"")
    if names & _REWRITTEN or function.program.macros.names_behind(names) & POSITION_MACROS:
        return False
    return is_runtime_value(function, value) and effects_of(function, value).is_pure


def _joint_function(function: Function, call: MathCall) -> _Joint | None:
    if function.program.dialect is Dialect.SYCL:
        return _sycl_function(function, call)
    name, precision = _JOINT[call.name], "float"
    if not name.endswith("f"):
        types = number_types(function, call.arguments[0])
        # Only CUDA has a `sinpi` for float.
        if not types or (FLOAT in types and name.endswith("pi")):
            return None
        if types == {FLOAT}:
            name += "f"
        elif FLOAT in types:
            is_free = all(is_library_name(function, n) for n in (name, name + "f"))
            return (name, None) if is_free and not any(t.is_integer for t in types) else None
        else:
            precision = "double"
    return (name, precision) if is_library_name(function, name) else None


def _sycl_function(function: Function, call: MathCall) -> _Joint | None:
    """It takes its precision from the angle. A file that never names SYCL may be built without."""
    types = number_types(function, call.arguments[0])
    if not types or any(t.is_integer for t in types) or call.name not in ("sin", "cos"):
        return None
    if any(function.program.language.math_result(call.qualifier, call.name, t) != t for t in types):
        return None
    if call.qualifier != SYCL and b"sycl::" not in function.file.code:
        return None
    precision = next(iter(types)).spelling if len(types) == 1 else None
    return (SYCL + "sincos", precision) if "sincos" not in function.program.macros else None


def _runs(function: Function, joint: _Joint, calls: list[MathCall]) -> Iterator[Angle]:
    while calls:
        held = dict(_with_same_angle(function, calls))
        sure = [call for call in held if hoisting.statement_of(function, call.node) == held[call]]
        if calls[0] in held and _has_both(sure):
            yield Angle(*joint, tuple(held), tuple(dict.fromkeys(held.values())))
            calls = [call for call in calls if call not in held]
        else:
            calls = calls[1:]


def _with_same_angle(function: Function, calls: list[MathCall]) -> Iterator[tuple[MathCall, Node]]:
    """The calls, each with its statement, that follow the first before the angle may change."""
    first = statement = hoisting.statement_of(function, calls[0].node)
    angle = effects_of(function, calls[0].arguments[0])
    if first is None or not hoisting.may_go_first(function, calls[0].arguments[0], first):
        return
    while statement and statement.start_byte <= calls[-1].node.start_byte:
        effects = effects_of(function, statement)
        if Flag.ENTERED in effects.flags or Flag.UNREADABLE in effects.flags:
            return
        if _REDEFINITION.search(statement.text or b""):
            return
        changes = hoisting.may_change(function, effects, angle)
        for call in (each for each in calls if holds(statement, each.node)):
            written = compact(call.arguments[0])
            if not means_the_same(function, written, call.node.start_byte, first.start_byte):
                return
            if not changes or _precedes(function, call, statement):
                yield call, statement
        if changes or hoisting.is_unbraced_body(first):
            return
        statement = statement.next_named_sibling
        if statement and statement.type.startswith("preproc_el"):
            return


def _precedes(function: Function, call: MathCall, statement: Node) -> bool:
    """Whether the call is made before its statement changes anything."""
    is_direct = hoisting.statement_of(function, call.node) == statement
    return is_direct and hoisting.may_go_first(function, call.arguments[0], statement)
