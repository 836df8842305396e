"""Divides 64-bit indices in 32 bits, whatever holds them: a local, a parameter or a member."""

from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.flow.ranges import bounds_of
from regfix.analysis.pressure.uniformity import origins_of
from regfix.rewrite.context import listed
from regfix.rewrite.hoisting import Pieces
from regfix.rule import Finding, Fix
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.macro_arguments import has_loose_macro, in_macro_argument
from regfix.semantic.queries import (
    is_deduced,
    is_number,
    is_runtime_value,
    possible_types,
    resolved,
    type_of,
)
from regfix.semantic.symbols import means_the_same, symbols_of
from regfix.semantic.types import Kind
from regfix.source.edit import Edit
from regfix.source.layout import has_comment
from regfix.source.syntax import compact, field, find, operator, unparenthesized, with_parentheses

_SIGNS = ("/", "%", "/=", "%=")
_FITS = range(2**32)


def wide_divisions(function: Function) -> Iterator[Finding]:
    nodes = find(function.body, "binary_expression", "assignment_expression")
    sites = [node for node in nodes if operator(node) in _SIGNS and _is_wide(function, node)]
    if not sites:
        return
    proven = [site for site in sites if all(_fits(function, each) for each in site.named_children)]
    fixes = [_fix(function, proven, None)] if proven else []
    if unproven := [site for site in sites if site not in proven]:
        operands = listed(compact(each) for site in unproven for each in site.named_children)
        fixes.append(_fix(function, sites, f"{operands} stay within 0 to 2^32 - 1"))
    message = "a 64-bit division takes many more registers and steps than one of 32 bits"
    yield Finding(function.file.span(sites[0]), message, tuple(fixes))


def _is_wide(function: Function, site: Node) -> bool:
    """Whether it divides a thread's index by what is only known at run time."""
    dividend, divisor = site.named_children
    is_wide = any(each.bits == 64 for each in possible_types(function, site) or ())
    types = (type_of(function, each) for each in (dividend, divisor))
    if not is_wide or not all(
        each and each.kind is Kind.INT and not each.volatile for each in types
    ):
        return False
    if not is_runtime_value(function, divisor):
        return False
    if {each.uncast.op for _, each in resolved(function, site)} not in ({Op.BINARY}, {Op.ASSIGN}):
        return False
    if in_macro_argument(function, site) or has_loose_macro(function.program, site):
        return False
    if has_comment(function.file, *site.byte_range):
        return False
    variable = symbols_of(function).resolve(dividend)
    if site.type == "assignment_expression" and not (variable and is_number(function, variable)):
        return False
    if site.type == "assignment_expression" and not effects_of(function, divisor).is_pure:
        return False
    effects, origins = effects_of(function, dividend), origins_of(function)
    return not effects.loads and (effects.names_thread or bool(effects.reads & origins.varying))


def _fits(function: Function, operand: Node) -> bool:
    bounds = bounds_of(function, operand)
    return bounds is not None and bounds.within(_FITS)


def _fix(function: Function, sites: list[Node], assumption: str | None) -> Fix:
    return Fix(
        f"compute {listed(map(compact, sites))} in 32 bits",
        tuple(_edit(function, site, sites) for site in sites),
        assumption,
        promise=0.6,
        saves_arithmetic=True,
    )


def _edit(function: Function, site: Node, sites: list[Node]) -> Edit:
    span, (dividend, divisor) = function.file.span, site.named_children
    sign = b" %s " % operator(site)[:1].encode()
    left, right = (_narrowed(function, each, sites) for each in (dividend, divisor))
    narrow = (*left, sign, *right)
    if site.type == "assignment_expression":
        return Edit.replace(span(site), compact(dividend).encode(), b" = ", *narrow)
    if _is_only_stored(function, site) or with_parentheses(site).parent in sites:
        return Edit.replace(span(site), *narrow)
    # What is computed from it keeps its 64 bits.
    return Edit.replace(span(site), b"(%s)(" % _spelling(function, site).encode(), *narrow, b")")


def _narrowed(function: Function, operand: Node, sites: list[Node]) -> Pieces:
    inner = unparenthesized(operand)
    if inner in sites and inner.type == "binary_expression":
        is_bare = inner == operand and operand.prev_sibling is not None
        span = function.file.span(operand)
        # After `/=` a quotient needs no brackets, and after `/` it does.
        return (b"(", span, b")") if is_bare else (span,)
    inner = operand if inner.type == "comma_expression" else inner
    return b"unsigned(", function.file.span(inner), b")"


def _is_only_stored(function: Function, site: Node) -> bool:
    """Whether it is the whole value of a number whose type is written."""
    parent = with_parentheses(site).parent
    if parent is None or (parent.type != "init_declarator" and operator(parent) != "="):
        return False
    variable = symbols_of(function).resolve(field(parent, "declarator") or field(parent, "left"))
    return (
        variable is not None
        and is_number(function, variable)
        and not is_deduced(function, variable)
    )


def _spelling(function: Function, site: Node) -> str:
    """Of its type, as an operand's declaration has it if it can be."""
    type_ = type_of(function, site)
    for operand in site.named_children:
        variable, own = symbols_of(function).resolve(operand), type_of(function, operand)
        if variable and own and own.unqualified == type_ and not is_deduced(function, variable):
            places = variable.declaration.start_byte, site.start_byte
            if means_the_same(function, variable.base_type, *places):
                return variable.base_type
    return type_.spelling if type_ else "long long"
