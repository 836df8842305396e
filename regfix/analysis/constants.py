"""The values of constant expressions, in every build or in this one."""

import math
from functools import partial

from tree_sitter import Node

from regfix.analysis import typenames, types
from regfix.analysis.alternatives import (
    OPEN,
    RUNTIME,
    UNKNOWN,
    Gap,
    combine,
    either,
    is_overridable,
    known,
    macros_in,
    through_macros,
    varies_between_builds,
)
from regfix.analysis.declarations import Declared, Entity, Site, declarations_named, lookup
from regfix.semantic.function import Function
from regfix.semantic.numbers import Number, binary, converted, literal, unary
from regfix.semantic.program import Program, per_program
from regfix.semantic.scopes import PARAMETERS
from regfix.semantic.types import BOOL, DOUBLE, INT, SIZE
from regfix.source.syntax import arguments, callee_name, field, operator, text, unparenthesized

Values = frozenset[Number | Gap]
_LIBRARY_CONSTANTS = {
    "M_PI": math.pi, "M_PI_2": math.pi / 2, "M_PI_4": math.pi / 4, "M_E": math.e,
    "M_SQRT2": math.sqrt(2), "M_SQRT1_2": math.sqrt(0.5), "M_LN2": math.log(2),
}  # fmt: skip


def constant_value(function: Function, node: Node) -> int | float | None:
    """Its value, if that is the same in every build and every instantiation."""
    found = _values(function, node)
    if found == UNKNOWN and function.program.libclang:
        varies = varies_between_builds(Site.of(function), node, with_values=True)
        return None if varies else _evaluated(function, node)
    amounts = {number.amount for number in known(found)}
    return amounts.pop() if len(amounts) == 1 and len(known(found)) == len(found) else None


def current_value(function: Function, node: Node) -> int | float | None:
    """Its value with this unit's flags. Good for heuristics, never for a proof."""
    found = _values(function, node)
    amounts = {number.amount for number in known(found)}
    if len(amounts) == 1 and found.isdisjoint(UNKNOWN | RUNTIME):
        return amounts.pop()
    return None if found in (RUNTIME, OPEN) else _evaluated(function, node)


def is_constant_expression(function: Function, node: Node) -> bool:
    """Whether the compiler can evaluate it in every build, whatever the value."""
    found = _values(function, node)
    return found.isdisjoint(UNKNOWN | RUNTIME) and all(n.is_constexpr for n in known(found))


def is_runtime_value(function: Function, node: Node) -> bool:
    """Whether it is known not to be a constant. A name that nothing declares may be one."""
    return Gap.RUNTIME in _values(function, node)


def _values(function: Function, node: Node) -> Values:
    try:
        return written_values(Site.of(function), node)
    except RecursionError:
        return RUNTIME


def _evaluated(function: Function, node: Node) -> int | float | None:
    semantics = types.semantics_of(function.program)
    return semantics.value_at(function.file.span(node)) if semantics else None


def written_values(site: Site, node: Node) -> Values:
    """Of a whole expression, which a macro in it may regroup."""
    if site.origin is None and macros_in(site.program, node):
        return through_macros(site, node, _evaluate)
    return _evaluate(site, node)


def _evaluate(site: Site, node: Node | None) -> Values:
    if node is None:
        return RUNTIME
    node = unparenthesized(node)
    if cast := types.as_cast(site, node):
        operand = _evaluate(site, cast[1])
        return operand if operand == RUNTIME else _as_type(operand, site, cast[0])
    match node.type:
        case "number_literal" | "char_literal":
            return combine(literal, [text(node)])
        case "true" | "false":
            return frozenset({Number(int(node.type == "true"), BOOL)})
        case "identifier" | "qualified_identifier":
            return _named(site, node)
        case "unary_expression":
            return combine(partial(unary, operator(node)), _evaluate(site, field(node, "argument")))
        case "binary_expression":
            right = _evaluate(site, field(node, "right"))
            left = right if right == RUNTIME else _evaluate(site, field(node, "left"))
            return combine(partial(binary, operator(node)), left, right)
        case "conditional_expression":
            parts = ("condition", "consequence", "alternative")
            return combine(_chosen, *(_evaluate(site, field(node, part)) for part in parts))
        case kind if kind.endswith("_list") and node.named_child_count == 1:
            return _evaluate(site, node.named_children[0])
        case "sizeof_expression":
            return _size(site, node)
    return UNKNOWN if _may_be_constexpr(site, node) else RUNTIME


def _as_type(values: Values, site: Site, target: Node) -> Values:
    return combine(converted, values, typenames.named_types(site, target))


def _chosen(condition: Number, first: Number, second: Number) -> Number | None:
    both = binary("*", first, second)
    chosen = both and converted(first if condition.amount else second, both.type)
    is_constexpr = condition.is_constexpr and both is not None and both.is_constexpr
    return chosen and Number(chosen.amount, chosen.type, is_constexpr)


def _size(site: Site, node: Node) -> Values:
    operand = unparenthesized(field(node, "type") or field(node, "value") or node)
    if operand.type == "type_descriptor" or typenames.names_type(site, operand):
        found = typenames.named_types(site, operand)
    else:
        found = types.expression_types(site, operand)
    sizes = combine(lambda t: t.size and Number(t.size, SIZE), found)
    return OPEN if Gap.UNKNOWN in sizes else sizes


def _may_be_constexpr(site: Site, node: Node) -> bool:
    """A call, member or element that is worth asking libclang about."""
    if node.type == "call_expression":
        if any(_evaluate(site, argument) == RUNTIME for argument in arguments(node)):
            return False
        found = declarations_named(site.program, callee_name(node))
        return text(node).startswith("std::") or any("constexpr" in d.specifiers for d in found)
    while node.type in ("field_expression", "subscript_expression"):
        if (index := field(node, "indices")) and _evaluate(site, index) == RUNTIME:
            return False
        node = field(node, "argument") or node.named_children[0]
    is_name = node.type in ("identifier", "qualified_identifier")
    return is_name and any("constexpr" in declared.specifiers for declared in lookup(site, node))


def _named(site: Site, node: Node) -> Values:
    name = text(node)
    if "<" in name:
        return UNKNOWN
    if not (found := lookup(site, node)):
        if name in _LIBRARY_CONSTANTS:
            return frozenset({Number(_LIBRARY_CONSTANTS[name], DOUBLE)})
        return RUNTIME if name == "warpSize" or name.startswith("hip") else UNKNOWN
    values = either(map(_declared_values, found))
    return values | OPEN if is_overridable(site.program, name) else values


@per_program
def _memo(program: Program) -> dict[Declared, Values]:
    return {}


def _declared_values(declared: Declared) -> Values:
    memo = _memo(declared.site.program)
    if declared not in memo:
        # Ends the recursion of a declaration that rests on itself.
        memo[declared] = RUNTIME
        is_enumerator = declared.entity is Entity.ENUMERATOR
        memo[declared] = (_enumerator_values if is_enumerator else _variable_values)(declared)
    return memo[declared]


def _variable_values(declared: Declared) -> Values:
    if declared.entity is Entity.TEMPLATE_PARAMETER:
        return OPEN
    words, value = declared.specifiers, declared.initializer
    is_fixed = bool(words & {"const", "constexpr"}) and not words & {"volatile", "__constant__"}
    if declared.entity is not Entity.VARIABLE or declared.declaration.type in PARAMETERS:
        return RUNTIME
    if not is_fixed or value is None or (declared.is_member and "static" not in words):
        return RUNTIME
    values = written_values(declared.site, value)
    if values in (RUNTIME, OPEN):
        return values
    values = combine(converted, values, typenames.declared_types(declared))
    if "constexpr" in words:
        return values
    return combine(lambda n: Number(n.amount, n.type, n.is_constexpr and n.type.is_integer), values)


def _enumerator_values(declared: Declared) -> Values:
    node: Node | None = declared.declaration
    steps = 0
    while node and node.type == "enumerator" and not field(node, "value"):
        node, steps = node.prev_named_sibling, steps + 1
    if node is None:
        values: Values = frozenset({Number(steps - 1, INT)})
    elif value := field(node, "value"):
        values = combine(
            partial(binary, "+"), written_values(declared.site, value), [Number(steps, INT)]
        )
    else:
        return OPEN
    listed = declared.declaration.parent
    if listed is None or listed.type != "enumerator_list":
        return OPEN
    base = field(listed.parent, "base")
    return _as_type(values, declared.site, base) if base else values
