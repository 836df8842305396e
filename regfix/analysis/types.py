"""The type of an expression or variable: from the syntax where that is certain, else libclang."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from tree_sitter import Node

from regfix.analysis import mathlib, typenames
from regfix.analysis.alternatives import (
    UNKNOWN,
    Gap,
    certain,
    combine,
    either,
    has_loose_macro,
    known,
    through_macros,
    varies_between_builds,
)
from regfix.analysis.declarations import Entity, Site, lookup, of_variable
from regfix.gpu.targets import Dialect
from regfix.semantic import types as datatypes
from regfix.semantic.function import Function
from regfix.semantic.program import Program, per_program
from regfix.semantic.scopes import Variable
from regfix.semantic.types import BOOL, DOUBLE, FLOAT, INT, LONG, SIZE, Kind, Type
from regfix.source.syntax import arguments, callee_name, field, operator, text, unparenthesized

if TYPE_CHECKING:
    from regfix.source.semantics import Semantics

__all__ = ["Kind", "Type", "possible_types", "type_of"]

Types = frozenset[Type | Gap]
COMPARISONS = frozenset({"<", ">", "<=", ">=", "==", "!=", "&&", "||", "and", "or"})
_CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast"})
_BUILT_IN_NAMES = {
    **dict.fromkeys(("threadIdx", "blockIdx", "blockDim", "gridDim"), datatypes.builtin("dim3")),
    **dict.fromkeys(("M_PI", "M_PI_2", "M_PI_4", "M_1_PI", "M_E", "M_LN2", "M_SQRT2"), DOUBLE),
    **dict.fromkeys(("DBL_MAX", "DBL_MIN", "DBL_EPSILON"), DOUBLE),
    **dict.fromkeys(("FLT_MAX", "FLT_MIN", "FLT_EPSILON", "INFINITY"), FLOAT),
    **dict.fromkeys(("warpSize", "INT_MAX", "INT_MIN"), INT),
    **{
        f"hip{name}_{axis}": datatypes.UNSIGNED
        for name in ("ThreadIdx", "BlockIdx", "BlockDim", "GridDim")
        for axis in "xyz"
    },
}


def type_of(function: Function, subject: Node | Variable) -> Type | None:
    """Its type, if that is the same in every build and every instantiation.

    An array whose length may differ has no `length`, and such a pointee is no `element`.
    """
    found = syntactic_types(function, subject)
    if found != UNKNOWN:
        return certain(found)
    semantics, node = _libclang_for(function, subject)
    return semantics.type_at(function.file.span(node)) if semantics else None


def possible_types(function: Function, subject: Node | Variable) -> frozenset[Type] | None:
    """Its types in the instantiations of this unit, and under each definition that is in sight."""
    found = syntactic_types(function, subject)
    vague = any(t.kind is Kind.POINTER and not t.element for t in known(found))
    vague = vague or any(t.kind is Kind.ARRAY and not t.size for t in known(found))
    plain = None if Gap.UNKNOWN in found else frozenset(known(found)) or None
    if plain and not vague:
        return plain
    semantics, node = _libclang_for(function, subject)
    return (semantics and semantics.types_at(function.file.span(node))) or plain


def syntactic_types(function: Function, subject: Node | Variable) -> Types:
    """What can be said without libclang."""
    site = Site.of(function)
    try:
        if isinstance(subject, Variable):
            return typenames.declared_types(of_variable(site, subject))
        return written_types(site, subject)
    except RecursionError:
        return UNKNOWN


@per_program
def semantics_of(program: Program) -> "Semantics | None":
    if not program.libclang:
        return None
    from regfix.semantic.clang.headers import vendor_include_flags
    from regfix.source.semantics import Semantics

    # A prelude stands in for the headers of CUDA and HIP, and is quicker to read.
    includes = vendor_include_flags(Dialect.SYCL) if program.dialect is Dialect.SYCL else None
    files = {path: program.project.read(path) for path in program.paths}
    return Semantics(program.unit, files, includes or ())


def _libclang_for(function: Function, subject: Node | Variable) -> "tuple[Semantics | None, Node]":
    """Libclang sees one build, so it is not asked about what another might change."""
    node = subject.identifier if isinstance(subject, Variable) else subject
    basis = subject.declaration if isinstance(subject, Variable) else subject
    if not function.program.libclang or varies_between_builds(Site.of(function), basis):
        return None, node
    return semantics_of(function.program), node


def written_types(site: Site, node: Node) -> Types:
    """Of a whole expression, which a macro in it may regroup."""
    if site.origin is None and has_loose_macro(site.program, node):
        return through_macros(site, node, expression_types)
    return expression_types(site, node)


def expression_types(site: Site, node: Node) -> Types:
    node = unparenthesized(node)
    head = field(node, "function") or node
    if site.origin is None and head.type == "identifier" and text(head) in site.program.macros:
        return through_macros(site, node, expression_types)
    if cast := as_cast(site, node):
        return combine(datatypes.decayed, typenames.named_types(site, cast[0]))
    handler = _HANDLERS.get(node.type)
    return handler(site, node) if handler else UNKNOWN


def as_cast(site: Site, node: Node) -> tuple[Node, Node | None] | None:
    """The type and the operand of a cast in any spelling, even one that parses as a call."""
    if node.type in ("cast_expression", "compound_literal_expression"):
        target = field(node, "type")
        return (target, field(node, "value")) if target else None
    callee = field(node, "function") if node.type == "call_expression" else None
    if callee is None:
        return None
    operands = arguments(node)
    operand = operands[0] if len(operands) == 1 else None
    if callee.type == "template_function" and callee_name(node) in _CASTS:
        return next(((target, operand) for target in arguments(callee)), None)
    callee = unparenthesized(callee)
    return (callee, operand) if typenames.names_type(site, callee) else None


def _part(site: Site, node: Node, name: str) -> Types:
    part = field(node, name)
    return expression_types(site, part) if part else UNKNOWN


def _name(site: Site, node: Node) -> Types:
    found = lookup(site, node)
    if not found:
        return combine(_BUILT_IN_NAMES.get, [text(node)])
    values = (Entity.VARIABLE, Entity.ENUMERATOR, Entity.TEMPLATE_PARAMETER)
    return either(typenames.declared_types(d) if d.entity in values else UNKNOWN for d in found)


def _number(site: Site, node: Node) -> Types:
    parsed = datatypes.number(text(node).lstrip("+- "))
    return frozenset({parsed[1]}) if parsed else UNKNOWN


def _binary(site: Site, node: Node) -> Types:
    # Long sums lean left, so that side is walked without recursion.
    chain = [node]
    while (left := field(chain[-1], "left")) and left.type == "binary_expression":
        chain.append(left)
    found = _part(site, chain[-1], "left")
    for link in reversed(chain):
        found = combine(partial(binary_type, operator(link)), found, _part(site, link, "right"))
    return found


def binary_type(sign: str, left: Type, right: Type) -> Type | None:
    left, right = datatypes.decayed(left), datatypes.decayed(right)
    if Kind.RECORD in (left.kind, right.kind):
        return None
    if sign in COMPARISONS:
        return BOOL
    if sign in ("<<", ">>"):
        return datatypes.promoted(left)
    pointers = [side for side in (left, right) if side.kind is Kind.POINTER]
    if pointers:
        return LONG if len(pointers) == 2 else pointers[0]
    return datatypes.common(left, right)


def _unary(site: Site, node: Node) -> Types:
    found = _part(site, node, "argument")
    if operator(node) in ("!", "not"):
        return combine(lambda t: None if t.kind is Kind.RECORD else BOOL, found)
    return combine(datatypes.promoted, found)


def _element(type_: Type) -> Type | None:
    return type_.element if type_.kind in (Kind.POINTER, Kind.ARRAY) else None


def _pointer(site: Site, node: Node) -> Types:
    operation = datatypes.pointer_to if operator(node) == "&" else _element
    return combine(operation, _part(site, node, "argument"))


def _member(site: Site, node: Node) -> Types:
    owners = _part(site, node, "argument")
    if operator(node) == "->":
        owners = combine(_element, owners)
    name = text(field(node, "field"))
    return either(
        frozenset({t}) if isinstance(t, Gap) else typenames.member_types(site.program, t, name)
        for t in owners
    )


def _conditional(site: Site, node: Node) -> Types:
    def join(first: Type, second: Type) -> Type | None:
        first, second = datatypes.decayed(first), datatypes.decayed(second)
        return first if first == second else datatypes.common(first, second)

    return combine(join, _part(site, node, "consequence"), _part(site, node, "alternative"))


def _call(site: Site, node: Node) -> Types:
    if library := mathlib.library_call(site, node):
        return _library_result(site, *library, arguments(node))
    callee = field(node, "function")
    if callee is None or callee.type not in ("identifier", "qualified_identifier"):
        return UNKNOWN
    name = callee_name(node)
    if mathlib.is_overloaded(name) or mathlib.fixed_result(name):
        return UNKNOWN
    found = lookup(site, callee)
    results = {
        typenames.declared_types(d) if d.entity is Entity.FUNCTION else UNKNOWN for d in found
    }
    # Overloads that disagree are left to libclang.
    return combine(datatypes.decayed, results.pop()) if len(results) == 1 else UNKNOWN


def _library_result(site: Site, qualifier: str, name: str, operands: list[Node]) -> Types:
    if fixed := mathlib.fixed_result(name):
        return frozenset({fixed})
    if name == "__ldg" and operands:
        return combine(datatypes.decayed, combine(_element, expression_types(site, operands[0])))
    if not mathlib.is_overloaded(name):
        return UNKNOWN
    found = [expression_types(site, operand) for operand in operands]
    # Where compilers disagree, libclang's word would be only one of theirs.
    if all(type_.is_arithmetic for types in found for type_ in known(types)):
        result = partial(mathlib.overloaded_result, name)
        if site.program.dialect is Dialect.SYCL:
            result = partial(mathlib.sycl_result, qualifier, name)
        return combine(lambda *types: result(*types) or Gap.OPEN, *found)
    return UNKNOWN


_HANDLERS: dict[str, Callable[[Site, Node], Types]] = {
    "identifier": _name,
    "qualified_identifier": _name,
    "number_literal": _number,
    "binary_expression": _binary,
    "unary_expression": _unary,
    "pointer_expression": _pointer,
    "field_expression": _member,
    "conditional_expression": _conditional,
    "call_expression": _call,
    "subscript_expression": lambda site, node: combine(_element, _part(site, node, "argument")),
    "assignment_expression": partial(_part, name="left"),
    "update_expression": partial(_part, name="argument"),
    "comma_expression": partial(_part, name="right"),
    "sizeof_expression": lambda site, node: frozenset({SIZE}),
    "true": lambda site, node: frozenset({BOOL}),
    "false": lambda site, node: frozenset({BOOL}),
}
