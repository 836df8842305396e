"""Spells a whole power as a product, in the type that the call had."""

import re
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.numerics.contraction import fusing_may_harm
from regfix.analysis.numerics.precision import number_types, written_type
from regfix.gpu.targets import Dialect
from regfix.rewrite import hoisting
from regfix.rewrite.hoisting import Pieces
from regfix.rewrite.math_calls import MathCall, is_for_nvcc_alone, is_library_name
from regfix.rewrite.names import Names, words_for
from regfix.rewrite.portability import is_device_only
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.macro_arguments import has_loose_macro, in_macro_argument, macros_in
from regfix.semantic.queries import (
    can_be_asserted,
    has_open_literal,
    is_mapped_element,
    resolved,
    type_of,
)
from regfix.semantic.symbols import means_the_same, symbols_of
from regfix.semantic.types import DOUBLE, FLOAT, INT, Type
from regfix.source.edit import Edit
from regfix.source.syntax import (
    COMPARISONS,
    ancestors,
    arguments,
    callee_name,
    compact,
    enclosing,
    field,
    find,
    operator,
    text,
    unparenthesized,
)

POWERS = ("pow", "powf", "pown", "powr")
_PLACES = ("identifier", "field_expression", "subscript_expression", "qualified_identifier")
# In bytes. Any longer base gets a name.
_LONGEST_REPEATED_PLACE, _LONGEST_SQUARED = 32, 12
_SINE = re.compile(r"(?:sin|cos)\w*\s*\(")
_OF_OTHER_RULES = re.compile(r"(?:sin|cos|get|set)(?![a-z])")
_LOOSE_PARENTS = {
    "init_declarator", "assignment_expression", "argument_list", "return_statement",
    "parenthesized_expression", "initializer_list", "initializer_pair", "comma_expression",
    "conditional_expression", "condition_clause", "subscript_argument_list",
}  # fmt: skip


class Declined(Exception):
    """Says why a call has to stay."""


@dataclass(frozen=True)
class _Typing:
    # Of the call, as source text; None where only `decltype` can name it.
    result: str | None
    # Whether the base has another type.
    converts: bool
    # Whether a factor that is not cast would widen the product.
    narrows: bool = False
    # Whether the product is exact, so that fusing changes nothing.
    is_exact: bool = False


@dataclass(frozen=True)
class Product:
    call: MathCall
    exponent: int
    edits: tuple[Edit, ...]
    # It is a term of a difference whose last bits matter, and is kept from fusing.
    may_cancel: bool
    # Only a `decltype` names its type.
    is_deduced: bool


@dataclass(frozen=True)
class _Factor:
    """The base, in a form that may be repeated."""

    pieces: Pieces
    text: bytes
    is_atomic: bool
    # Those that declare a new variable for it.
    edits: tuple[Edit, ...] = ()


def product_for(
    function: Function, call: MathCall, exponent: int, names: Names, *, is_amd: bool
) -> Product:
    typing = _typing(function, call, exponent, is_amd)
    factor = _factor(function, call, typing, names, exponent)
    callee, power = (_raw(function, n) for n in (call.node.named_children[0], call.arguments[1]))
    deduced = b"decltype(%s(%s, %s))" % (callee, factor.text, power)
    result = typing.result.encode() if typing.result else deduced
    first = later = factor.pieces if factor.is_atomic else _grouped(factor.pieces)
    if typing.converts and not (factor.edits and typing.result):
        first = (result, *_grouped(factor.pieces))
        later = first if typing.narrows else later
    may_cancel = exponent > 0 and not typing.is_exact and fusing_may_harm(function, call.node)
    if may_cancel:
        pieces = _rounded(function, call, result, *_halves(first, first, exponent))
    else:
        pieces = _product(first, later, abs(exponent))
        if exponent < 0:
            pieces = (b"1 / ", *(pieces if exponent == -1 else _grouped(pieces)))
        pieces = _grouped(pieces) if _needs_parentheses(call.node) else pieces
    edit = Edit.replace(function.file.span(call.node), *pieces)
    is_deduced = not typing.result and (typing.converts or may_cancel)
    return Product(call, exponent, (*factor.edits, edit), may_cancel, is_deduced)


def _factor(
    function: Function, call: MathCall, typing: _Typing, names: Names, exponent: int
) -> _Factor:
    base = unparenthesized(call.arguments[0])
    value = call.arguments[0] if base.type == "comma_expression" else base
    is_place, is_pure = _is_place(function, base), effects_of(function, base).is_pure
    as_written = _Factor((function.file.span(value),), _raw(function, value), is_place)
    is_sum = base.type == "binary_expression" and not any(find(base, "call_expression"))
    is_square = is_sum and exponent == 2 and not typing.converts
    longest = _LONGEST_REPEATED_PLACE if is_place else _LONGEST_SQUARED if is_square else 0
    if exponent == -1 or (is_pure and len(as_written.text) <= longest):
        return as_written
    if held := _held(function, call, as_written, typing.result or "auto", names):
        return held
    if not is_pure:
        raise Declined("its base may have a side effect, and cannot be evaluated ahead of the rest")
    return as_written


def _grouped(pieces: Pieces) -> Pieces:
    return (b"(", *pieces, b")")


def _is_place(function: Function, base: Node) -> bool:
    """Whether it names a variable, member or element, whatever its macros expand to."""
    if is_mapped_element(function, base):
        return not any(any(find(index, "call_expression")) for index in arguments(base))
    found = [each.uncast for _, each in resolved(function, base)]
    has_call = any(each.op is Op.CALL for root in found for each in root.walk())
    is_macro = base.type == "call_expression" and macros_in(function.program, base)
    is_named = base.type in _PLACES or is_macro
    is_whole = not has_loose_macro(function.program, base) or base.type == "subscript_expression"
    is_stored = all(each.op in (Op.NAME, Op.MEMBER, Op.INDEX, Op.THREAD, Op.CALL) for each in found)
    is_element = base.type == "subscript_expression" and not any(find(base, "call_expression"))
    return bool(found and is_named and is_whole and is_stored) and (not has_call or is_element)


def _raw(function: Function, node: Node) -> bytes:
    """On one line, without comments and without the edits of other fixes."""
    data = function.file.data[node.start_byte : node.end_byte]
    return compact(node).encode() if data.isascii() else data


def _typing(function: Function, call: MathCall, exponent: int, is_amd: bool) -> _Typing:
    base, power = call.arguments
    bases, is_open = number_types(function, base), has_open_literal(function, base)
    if call.name == "powf":
        converts = is_open or bases != frozenset({FLOAT})
        return _Typing("float", converts, narrows=is_open or not bases or DOUBLE in bases)
    powers = number_types(function, power)
    if not bases or not powers:
        raise Declined("its arguments are not known to be floats, doubles or integers")
    if is_open:
        return _Typing(None, converts=True)
    name = written_type(function, base)
    is_paired = name is not None and name == written_type(function, power)
    pairs = [(b, p) for b in bases for p in powers if b == p or not is_paired]
    results = [_result(function, call, *pair, is_amd) for pair in pairs]
    if all(result == base_type for result, (base_type, _) in zip(results, pairs, strict=True)):
        return _Typing(name or _only(results), converts=False)
    is_float_square = exponent == 2 and bases == {FLOAT}
    if is_float_square and _is_stored_as_float(function, call.node):
        return _Typing("float", converts=False)
    result = _only(results)
    return _Typing(result, converts=True, is_exact=is_float_square and result == "double")


def _result(
    function: Function, call: MathCall, base: Type, power: Type, is_amd: bool
) -> Type | None:
    agreed = function.program.language.math_result(call.qualifier, call.name, base, power)
    if is_amd and not agreed and base.unqualified == FLOAT and power.unqualified == INT:
        return FLOAT
    return agreed or (DOUBLE if is_for_nvcc_alone(function) else None)


def _only(types: list[Type | None]) -> str | None:
    return types[0].spelling if types[0] and len(set(types)) == 1 else None


def _is_stored_as_float(function: Function, call: Node) -> bool:
    """The exact square of a float, rounded to a float, is the float product."""
    parent = call.parent
    if parent is None or (parent.type != "init_declarator" and operator(parent) != "="):
        return False
    target = field(parent, "left") or field(parent, "declarator")
    variable = symbols_of(function).resolve(target)
    if target is None or (variable and variable.base_type == "auto"):
        return False
    found = type_of(function, target)
    return found is not None and found.unqualified == FLOAT


def _held(
    function: Function, call: MathCall, value: _Factor, type_: str, names: Names
) -> _Factor | None:
    """A new variable that holds the base."""
    base, statement = unparenthesized(call.arguments[0]), hoisting.statement_of(function, call.node)
    around = ancestors(call.node)
    # The outer power's variable might be declared first.
    is_nested = any(a.type == "call_expression" and callee_name(a) in POWERS for a in around)
    if not statement or is_nested or in_macro_argument(function, call.node):
        return None
    if not hoisting.may_go_first(function, base, statement):
        return None
    is_body = hoisting.is_unbraced_body(statement)
    braced = is_body or hoisting.may_be_jumped_over(function, statement)
    # Braces around a whole `else if` are not worth it.
    if braced and field(statement, "condition") and effects_of(function, base).is_pure:
        return None
    # They would hide a shared sine and cosine from the statements that follow.
    if braced and not is_body and _SINE.search(text(statement)):
        return None
    name = names.fresh(*_words_for(base), before=statement)
    line = (b"const %s %s = " % (type_.encode(), name), *value.pieces, b";")
    edits = _put_before(function, call, statement, line, braced=braced)
    return _Factor((name,), name, True, edits) if edits else None


def exponent_check(function: Function, call: MathCall, exponent: int) -> tuple[Edit, ...]:
    """Stops the build if someone changes a named exponent, and keeps that name in use."""
    named = unparenthesized(call.arguments[1])
    statement = hoisting.statement_of(function, call.node)
    if not statement or hoisting.is_unbraced_body(statement) or "identifier" not in named.type:
        return ()
    if not can_be_asserted(function, named) or has_loose_macro(function.program, named):
        return ()
    if not means_the_same(function, text(named), named.start_byte, statement.start_byte):
        return ()
    check = b'static_assert(%s == %d, "this power is written out");'
    line = (check % (_raw(function, named), exponent),)
    return _put_before(function, call, statement, line, braced=False) or ()


def _put_before(
    function: Function, call: MathCall, statement: Node, line: Pieces, *, braced: bool
) -> tuple[Edit, ...] | None:
    part = next(node for node in (call.node, *ancestors(call.node)) if node.parent == statement)
    until = part.end_byte if field(statement, "condition") else statement.end_byte - 1
    return hoisting.put_before(function, statement, [line], braced=braced, until=until)


def _words_for(base: Node) -> list[str]:
    """Of a form that no other rule's names have, or one could hide the other."""
    words, is_operation = words_for(base), base.type == "binary_expression"
    setting = enclosing(base, ("init_declarator", "assignment_expression"))
    target = field(setting, "left") or field(setting, "declarator")
    if is_operation and len(words) < 3 and target and target.type == "identifier":
        words, is_operation = words_for(target), False
    if not words or _OF_OTHER_RULES.match(words[0] if is_operation else words[-1]):
        return ["base"]
    return words if is_operation else [words[-1], "base"]


def _product(first: Pieces, later: Pieces, count: int) -> Pieces:
    if count == 1:
        return first
    left, right = _halves(first, later, count)
    if count > 3:
        left, right = _grouped(left), _grouped(right)
    return (*left, b" * ", *right)


def _halves(first: Pieces, later: Pieces, count: int) -> tuple[Pieces, Pieces]:
    """The operands of the last multiplication. Equal halves are computed once."""
    if count <= 3:
        return _product(first, later, count - 1), later
    return _product(first, later, count - count // 2), _product(first, later, count // 2)


def _rounded(
    function: Function, call: MathCall, result: bytes, left: Pieces, right: Pieces
) -> Pieces:
    """A product that is never fused. Adding a positive zero cannot be optimised away."""
    if function.program.dialect is Dialect.SYCL:
        raise Declined("the product must not be fused, and icpx's fast math would undo any guard")
    zero = {b"double": b"0.0", b"float": b"0.0f"}.get(result, result + b"(0)")
    name, ending = "fmaf" if result == b"float" else "fma", b", %s)" % zero
    if result in (b"double", b"float") and is_device_only(function) and is_for_nvcc_alone(function):
        name, ending = f"__{result[:1].decode()}mul_rn", b")"
    if not is_library_name(function, name):
        raise Declined(f"the product must not be fused, and `{name}` is not the library's here")
    return (name.encode() + b"(", *left, b", ", *right, ending)


def _needs_parentheses(call: Node) -> bool:
    parent = call.parent
    if parent is None or parent.type != "binary_expression":
        return parent is None or parent.type not in _LOOSE_PARENTS
    is_looser = operator(parent) in ("+", "-") or operator(parent) in COMPARISONS
    return not is_looser and field(parent, "left") != call
