"""Where it matters that a compiler fuses a new product with the addition after it.

Two rounded squares of equal numbers cancel exactly. If one is fused, its rounding error is left
over, with either sign. That is harmless until it reaches a root, logarithm, divisor or test.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from tree_sitter import Node

from regfix.analysis.effects.summary import escapes
from regfix.analysis.numerics.signs import may_cancel
from regfix.dialects.kokkos.launches import KOKKOS
from regfix.dialects.library import names
from regfix.dialects.sycl import SYCL
from regfix.semantic import queries
from regfix.semantic.call_graph import calls_to, reach, receivers
from regfix.semantic.derived import derived
from regfix.semantic.function import Function, Role
from regfix.semantic.instances import instances_of, standing_doubts
from regfix.semantic.kinds import Op
from regfix.semantic.layers import kernels_running
from regfix.semantic.macro_arguments import in_macro_argument, only_selects_or_scales
from regfix.semantic.program import Program
from regfix.semantic.programming_model import Flag
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.source.syntax import (
    COMPARISONS,
    LOOPS,
    ancestors,
    arguments,
    callee_name,
    declarator_chain,
    enclosing,
    field,
    holds,
    last_name,
    operator,
    text,
    unparenthesized,
)

_STANDARD = ("", "std::", SYCL, "dpct::", KOKKOS)
_SMOOTH_STEMS = "exp exp2 exp10 expm1 sin sinh cos cosh tanh atan erf erfc min fmin max fmax hypot"
_SMOOTH = frozenset(names("- __", _SMOOTH_STEMS, "- f"))
# Compilers drop the `fabs` of a square.
_CARRIES = frozenset([*names("- f", "abs", "- f"), *names("make_", "float double", "2 3 4")])
_ROOT_OR_LOGARITHM = frozenset(names("sqrt rsqrt log log2 log10", "- f"))
_SAME_VALUE = {
    "parenthesized_expression", "initializer_list", "initializer_pair", "comma_expression",
    "compound_literal_expression", "subscript_expression", "field_expression",
    "pointer_expression",
}  # fmt: skip
_IGNORES = frozenset({"expression_statement", "subscript_argument_list", "sizeof_expression"})


class _Stage(Enum):
    PRODUCT = auto()
    # Added to terms that cannot cancel it.
    SUM = auto()
    RESIDUE = auto()


class _Flow(NamedTuple):
    function: Function
    node: Node
    stage: _Stage


class _HarmError(Exception):
    """The residue reaches a sensitive use, or the value goes where it cannot be followed."""


def fusing_may_harm(function: Function, product: Node) -> bool:
    """Follows the value of `product` through variables, arguments and returns."""
    known = _known_to_harm(function.program)
    pending = [start := _Flow(function, product, _Stage.PRODUCT)]
    came_from = {start: start}
    while pending:
        following = _harmless_step(flow := pending.pop(), known)
        if following is None:
            while flow != start:
                known[flow], flow = True, came_from[flow]
            return True
        new = [each for each in following if each not in came_from]
        came_from |= dict.fromkeys(new, flow)
        pending += new
    # Chains meet at variables, and the rest would only take memory.
    known |= {flow: False for flow in came_from if flow.node.type == "identifier"}
    return False


@derived
def _known_to_harm(program: Program) -> dict[_Flow, bool]:
    """Each product of a long chain would otherwise be followed to the chain's end."""
    return {}


def _harmless_step(flow: _Flow, known: dict[_Flow, bool]) -> set[_Flow] | None:
    """The flows that are left to follow from it; None if it harms."""
    if flow in known:
        return None if known[flow] else set()
    if _subtracts_powers(flow.function, flow.node) and _has_later_reader(flow.function.program):
        return None
    try:
        return set(_onward(flow))
    except (_HarmError, RecursionError):
        return None


def _subtracts_powers(function: Function, node: Node) -> bool:
    is_difference = node.type != "unary_expression" and operator(node) in ("-", "-=")
    return is_difference and all(_has_power(function, side) for side in node.named_children)


def _has_power(function: Function, term: Node) -> bool:
    variable = symbols_of(function).resolve(term := unparenthesized(term))
    term = unparenthesized((variable and variable.initializer) or term)
    if term.type == "binary_expression" and operator(term) in ("+", "-"):
        return any(_has_power(function, side) for side in term.named_children if not variable)
    return _library_name(function, term) in ("pow", "powf", "pown", "powr")


@derived
def _has_later_reader(program: Program) -> bool:
    """Whether another kernel, or a root on the host, may take up what a kernel leaves in memory."""
    functions, kernels = program.functions, len(program.kernels)
    nominees = (f for f in functions if f.role is Role.HOST and f.names_used & _ROOT_OR_LOGARITHM)
    return kernels > 1 or any(map(_may_take_root, nominees))


def _may_take_root(host: Function) -> bool:
    """Or a logarithm. Code that clang did not resolve may."""
    nodes = [node for body in instances_of(host).all for node in body.nodes]
    if not nodes or standing_doubts(host) or any(node.op is Op.OPAQUE for node in nodes):
        return True
    used = (node.symbol for node in nodes if node.symbol)
    return any(each.is_library and each.name in _ROOT_OR_LOGARITHM for each in used)


def _onward(flow: _Flow) -> Iterator[_Flow]:
    function, node, stage = flow
    parent = node.parent
    if parent is None or parent.type in _IGNORES:
        return
    if _is_given_to_constructor(function, node):
        raise _HarmError
    kind = parent.type
    call = parent.parent if parent.parent and parent.parent.type == "call_expression" else None
    is_arm = kind == "conditional_expression" and field(parent, "condition") != node
    is_signed = kind == "unary_expression" and operator(parent) in "+-"
    if _is_same_value(function, parent) or is_arm or is_signed:
        yield _Flow(function, parent, stage)
    elif kind == "cast_expression":
        # `(a) - b` may be read as a cast.
        is_misread = node.type == "unary_expression" and "identifier" in str(field(parent, "type"))
        yield from _converted(_Flow(function, parent, _Stage.RESIDUE if is_misread else stage))
    elif kind == "binary_expression":
        yield from _through_operator(flow, parent, operator(parent))
    elif kind == "assignment_expression":
        yield from _assigned(flow, parent)
    elif kind == "init_declarator" or (kind == "argument_list" and not call):
        holder = enclosing(node, ("init_declarator",))
        yield from _stored(function, declarator_chain(holder)[-1], stage) if holder else ()
    elif kind == "argument_list" and call:
        yield from _passed(flow, call)
    elif kind == "return_statement":
        yield from _returned(flow)
    elif stage is _Stage.RESIDUE:
        raise _HarmError


def _is_same_value(function: Function, outer: Node) -> bool:
    """Whether it stands for the value of its first part, or for a part of that."""
    return outer.type in _SAME_VALUE or queries.is_mapped_element(function, outer)


def _is_given_to_constructor(function: Function, value: Node) -> bool:
    """Of the project's own, whose arithmetic is not followed."""
    for _, node in queries.as_built(function, value):
        user = queries.as_given(node).parent
        while user and user.op is Op.CAST and not user.detail:
            user = user.parent
        if user and user.op is Op.CONSTRUCT and not user.named.is_library:
            return True
    return False


def _converted(flow: _Flow) -> Iterator[_Flow]:
    types = queries.possible_types(flow.function, flow.node) or ()
    if not any(type_.is_integer for type_ in types):
        yield flow
    elif flow.stage is _Stage.RESIDUE:
        raise _HarmError


def _through_operator(flow: _Flow, operation: Node, sign: str) -> Iterator[_Flow]:
    function, node, stage = flow
    is_right = field(operation, "right") == node
    others = (side for side in operation.named_children if side != node)
    # An overloaded operator is a call.
    yield from _received(flow)
    if sign in ("+", "-"):
        cancels = stage is _Stage.RESIDUE or may_cancel(function, operation)
        yield _Flow(function, operation, _Stage.RESIDUE if cancels else _Stage.SUM)
    elif stage is _Stage.RESIDUE:
        if sign in COMPARISONS or (sign == "/" and is_right):
            raise _HarmError
        yield _Flow(function, operation, stage)
    elif stage is _Stage.SUM and sign in ("==", "!="):
        raise _HarmError
    elif sign in ("*", "/") and any(_may_be_dropped(function, side) for side in others):
        yield _Flow(function, operation, stage)


def _may_be_dropped(function: Function, factor: Node) -> bool:
    """Whether the compiler may find that it is one, like the speed of light in natural units."""
    factor = unparenthesized(factor)
    if (value := queries.constant_value(function, factor)) is not None:
        return abs(value) == 1
    if variable := symbols_of(function).resolve(factor):
        if variable.is_parameter:
            return function.role is not Role.KERNEL
        return variable.initializer is not None and _may_be_dropped(function, variable.initializer)
    if _library_name(function, factor) in ("pow", "powf", "sqrt", "sqrtf"):
        return all(_may_be_dropped(function, base) for base in arguments(factor)[:1])
    if operator(factor) in ("*", "/") and factor.type == "binary_expression":
        return all(_may_be_dropped(function, side) for side in factor.named_children)
    return not queries.is_runtime_value(function, factor)


def _assigned(flow: _Flow, assignment: Node) -> Iterator[_Flow]:
    target, sign = field(assignment, "left"), operator(assignment)[:-1]
    if target is None or (target == flow.node and not sign):
        return
    plain = [flow._replace(node=assignment)]
    for result in _through_operator(flow, assignment, sign) if sign else plain:
        yield result
        yield from _stored(flow.function, target, result.stage)


def _stored(function: Function, place: Node, stage: _Stage) -> Iterator[_Flow]:
    """Whatever may read back a value that is stored in `place`."""
    if not any(_converted(_Flow(function, place, stage))):
        return
    root = _root(place)
    variable = symbols_of(function).resolve(root)
    if variable is None:
        # A functor's Views are its kernel's parameters, which other kernels do not name.
        is_parameter = kernels_running(function) and queries.is_mapped_element(function, place)
        for user, use in _uses_on_device(function, root):
            is_later = (
                _may_follow(user, place, use) if user is function else user in reach(function)
            )
            yield from [_Flow(user, use, stage)] * (is_later or not is_parameter)
        return
    is_plain = not variable.shape and root == place
    has_alias = is_plain and escapes(function, variable)
    if has_alias or symbols_of(function).has_hidden_use(variable):
        raise _HarmError
    uses = _readers(function, variable)
    yield from (_Flow(function, use, stage) for use in uses if _may_follow(function, place, use))
    types = queries.declared_types(function, variable)
    if not any(type_.reference or type_.holds_addresses for type_ in types):
        return
    for owner, origin in _origins(function, variable):
        if not holds(origin, root):
            yield from _stored(owner, origin, stage)


@derived
def _readers(function: Function, variable: Variable) -> list[Node]:
    """Without the targets of `=`, or each of many stores would lead to all the later ones."""

    def is_target(node: Node) -> bool:
        while node.parent and _is_same_value(function, node.parent):
            node = node.parent
        return operator(node.parent or node) == "=" and field(node.parent, "left") == node

    return [use for use in symbols_of(function).uses(variable) if not is_target(use)]


def _origins(function: Function, alias: Variable) -> Iterator[tuple[Function, Node]]:
    """What a pointer or reference is first made to point to."""
    if alias.initializer and holds(function.node, alias.initializer):
        yield function, alias.initializer
    elif alias in function.parameters and function.role is Role.DEVICE:
        index = function.parameters.index(alias)
        for caller, call in _calls_of(function):
            yield from ((caller, given) for given in arguments(call)[index : index + 1])


def _may_follow(function: Function, store: Node, use: Node) -> bool:
    repeats = (a for a in ancestors(store) if a.type in LOOPS or a.type == "lambda_expression")
    if use.start_byte > store.start_byte or "goto" in function.names_used:
        return True
    return any(holds(loop, use) for loop in repeats) or bool(enclosing(use, ("lambda_expression",)))


def _root(place: Node) -> Node:
    while True:
        place = unparenthesized(place)
        parts = (field(place, name) for name in ("function", "argument", "left", "value"))
        inner = next(filter(None, parts), None)
        if inner is None or inner.type == "this":
            return place
        place = inner


def _uses_on_device(function: Function, name: Node) -> Iterator[tuple[Function, Node]]:
    """Of a member or a global variable."""
    named = (each.uncast for _, each in queries.resolved(function, name))
    # A View is indexed by a method, which is given its address.
    symbols = ((n.children[0].uncast if n.op is Op.ADDRESS else n).symbol for n in named)
    stored = {(symbol.path, symbol.offset) for symbol in symbols if symbol}
    if not stored:
        raise _HarmError
    word = text(last_name(name))
    for user in function.program.functions:
        if word not in user.names_used or user.role is Role.HOST:
            continue
        for use in (node for body in instances_of(user).all for node in body.nodes):
            if use.symbol and (use.symbol.path, use.symbol.offset) in stored:
                written = user.node.named_descendant_for_byte_range(use.start, use.end)
                yield user, written or user.body


def _calls_of(function: Function) -> Iterator[tuple[Function, Node]]:
    if (calls := calls_to(function)) is None:
        raise _HarmError
    for call in (each for each in calls if each.caller.role is not Role.HOST):
        if call.written is None:
            raise _HarmError
        yield call.caller, call.written


def _library_name(function: Function, call: Node) -> str:
    """Of the library's function that it calls in every instance."""
    callees = queries.callees_of(function, call) if call.type == "call_expression" else []
    found = {f.name if f.is_library and f.qualified.count("::") < 2 else "" for f in callees}
    return found.pop() if len(found) == 1 else ""


def _passed(flow: _Flow, call: Node) -> Iterator[_Flow]:
    function, node, stage = flow
    name = _library_name(function, call)
    callees = queries.callees_of(function, call)
    known = list(map(function.program.language.behaviour, callees))
    flags = {flag for flag in Flag if known and all(each and flag in each.flags for each in known)}
    is_residue = stage is _Stage.RESIDUE
    # Any library's function may carry a value, but only a standard one may excuse a residue.
    is_standard = all(each.qualified.removesuffix(name) in _STANDARD for each in callees)
    standard_name = name if is_standard else ""
    is_power = standard_name in ("pow", "powf")
    is_smooth = standard_name in _SMOOTH or (is_power and _is_whole_power(function, call, node))
    if queries.as_cast(function, call):
        yield from _converted(flow._replace(node=call))
    elif in_macro_argument(function, node):
        if is_residue or not only_selects_or_scales(function.program, callee_name(call)):
            raise _HarmError
        yield flow._replace(node=call)
    elif receivers(function, node):
        yield from _received(flow)
    elif name in _CARRIES or Flag.COLLECTIVE in flags or (is_residue and is_smooth):
        yield flow._replace(node=call)
    elif is_residue and Flag.POLLS in flags:
        yield from _stored(function, arguments(call)[0], stage)
    elif is_residue and standard_name != "printf":
        raise _HarmError


def _is_whole_power(function: Function, call: Node, base: Node) -> bool:
    """Whether it is a product of `base`, and so as smooth as one."""
    first, exponent = arguments(call)
    value = queries.constant_value(function, exponent)
    return first == base and value is not None and value >= 1 and value == int(value)


def _received(flow: _Flow) -> Iterator[_Flow]:
    for callee, parameter in receivers(flow.function, flow.node):
        uses = symbols_of(callee).uses(parameter) if parameter else ()
        yield from (_Flow(callee, use, flow.stage) for use in uses)


def _returned(flow: _Flow) -> Iterator[_Flow]:
    function = flow.function
    is_named = not function.is_lambda and function.name.isidentifier()
    if not is_named or enclosing(flow.node, ("lambda_expression",)):
        raise _HarmError
    calls = list(_calls_of(function))
    if not calls and flow.stage is _Stage.RESIDUE:
        raise _HarmError
    yield from (_Flow(caller, call, flow.stage) for caller, call in calls)
