"""What the code around a variable, member or element does with it."""

from collections.abc import Iterator
from enum import Enum, IntEnum, auto

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of, is_leaked
from regfix.semantic.function import Function, per_function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.macro_arguments import in_macro_argument
from regfix.semantic.queries import resolved
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.tree import Body, Symbol
from regfix.semantic.tree import Node as Resolved
from regfix.semantic.types import Kind, Type
from regfix.source.syntax import ancestors, enclosing, with_parentheses

_LOADING = (Op.UNARY, Op.BINARY, Op.INDEX, Op.DEREFERENCE, Op.IF, Op.LOOP, Op.SWITCH)


class Usage(Enum):
    # Its value is taken, and nothing else.
    READ = auto()
    # The left side of `=`.
    WRITE = auto()
    # The operand of `++`, or the left side of `+=`.
    UPDATE = auto()
    # It may be bound to a reference, have its address taken, or be seen as text by a macro.
    OTHER = auto()


class Access(IntEnum):
    READS = 1
    # Reads through a pointer or reference that is not const.
    BORROWS = 2
    # May write, or lets its address go out of sight.
    WRITES = 3


def usage_of(function: Function, place: Node) -> Usage:
    """For a place of a scalar type."""
    found = {_usage(function, body, node) for body, node in resolved(function, place)}
    return (
        found.pop() if len(found) == 1 and not in_macro_argument(function, place) else Usage.OTHER
    )


def assignments(function: Function, variable: Variable) -> list[Node]:
    """The `=`, `+=` and `++` expressions that name it directly."""
    uses = (with_parentheses(use) for use in symbols_of(function).uses(variable))
    found = ((use, {_usage(function, *each) for each in resolved(function, use)}) for use in uses)
    return [
        use.parent for use, usages in found if use.parent and usages & {Usage.WRITE, Usage.UPDATE}
    ]


def is_only_a_value(function: Function, variable: Variable) -> bool:
    """Whether nothing sees its exact type: no reference to it, no address, no `decltype`."""
    nodes = _nodes_naming(function)
    meanings = symbols_of(function).meanings(variable)
    is_bound = any(
        _is_bound(body, node) for symbol in meanings for body, node in nodes.get(symbol, ())
    )
    is_unevaluated = any(
        enclosing(use, ("decltype",)) for use in symbols_of(function).uses(variable)
    )
    return bool(meanings) and not is_bound and not is_unevaluated


def is_lent(function: Function, variable: Variable) -> bool:
    """Whether anything but an assignment to its name may change it."""
    meanings = symbols_of(function).meanings(variable)
    uses = (each for symbol in meanings for each in _nodes_naming(function).get(symbol, ()))
    receivers = ((_is_bound(body, node), _receiver(body, node)) for body, node in uses)
    return any(is_bound and not (receiver and receiver.const) for is_bound, receiver in receivers)


def accesses(function: Function, variable: Variable) -> dict[Node, Access]:
    """For each use of an array or an object, in order: whether it would compile if that were const."""
    found = {}
    for use in symbols_of(function).uses(variable):
        nodes = resolved(function, use)
        is_measured = not nodes and enclosing(use, ("sizeof_expression",))
        kinds = [_constness(function, body, node) for body, node in nodes]
        found[use] = Access.READS if is_measured else max(kinds, default=Access.WRITES)
    borrowing = [use for use, access in found.items() if access is Access.BORROWS]
    # What is done through a pointer that is kept shows only in the effects of the statements after it.
    for use in borrowing:
        statement = next(
            each
            for each in ancestors(use)
            if each.type.endswith(("statement", "declaration", "loop"))
        )
        if (
            is_leaked(function, variable)
            or variable in effects_of(function, statement).writes
            or _is_written_unnamed(function, variable)
        ):
            found[use] = Access.WRITES
    return found


def may_change(body: Body, name: Resolved) -> bool:
    """Whether this use of a variable may write it, or lend it to code that may."""
    place = name
    while (parent := place.parent) and (
        parent.op is Op.MEMBER
        or (
            parent.op is Op.CAST
            and place.type.kind is Kind.ARRAY
            and parent.parent
            and parent.parent.op is Op.INDEX
        )
    ):
        place = parent if parent.op is Op.MEMBER else parent.parent or parent
    if parent and parent.op in (Op.ASSIGN, Op.STEP) and parent.children[0] is place:
        return True
    return place.type.kind is Kind.ARRAY or _is_bound(body, place)


def _is_written_unnamed(function: Function, variable: Variable) -> bool:
    uses = symbols_of(function).uses(variable)
    pending = [variable.scope if not variable.is_parameter else function.body]
    for node in pending:
        if node != variable.declaration and variable in effects_of(function, node).writes:
            inner = [
                each
                for each in node.named_children
                if each.type.endswith(("statement", "declaration", "loop", "clause"))
            ]
            if not inner and not any(
                node.start_byte <= use.start_byte < node.end_byte for use in uses
            ):
                return True
            pending += inner
    return False


@per_function
def _nodes_naming(function: Function) -> dict[Symbol, list[tuple[Body, Resolved]]]:
    found: dict[Symbol, list[tuple[Body, Resolved]]] = {}
    for body in instances_of(function).all:
        for node in body.nodes:
            if node.op is Op.NAME:
                found.setdefault(node.named, []).append((body, node))
    return found


def _receiver(body: Body, node: Resolved) -> Type | None:
    """The declared type that it initializes: of a variable, a parameter, a member or the result."""
    parent = node.parent
    if parent is None:
        return None
    position = list(parent.children).index(node)
    if parent.op in (Op.DECLARE, Op.RETURN):
        return (parent.symbol or body.symbol).type
    if parent.op in (Op.CALL, Op.CONSTRUCT) and (callee := parent.symbol):
        position -= parent.op is Op.CALL and Trait.METHOD in callee.traits
        if position < 0:
            is_const = Trait.CONST_METHOD in callee.traits
            return Type(Kind.POINTER, "*", element=Type(Kind.OTHER, "?", const=is_const))
        return callee.parameters[position] if position < len(callee.parameters) else node.type
    if parent.op is Op.AGGREGATE:
        layout = parent.type.record and parent.type.record.layout
        if layout and not parent.detail and position < len(layout.fields):
            return layout.fields[position][1]
        return parent.type.innermost
    return None


def _is_bound(body: Body, node: Resolved) -> bool:
    """Whether the place itself is used, and not its value."""
    parent = node.parent
    while parent and parent.is_place and parent.op in (Op.CONDITIONAL, Op.SEQUENCE):
        if parent.op is Op.CONDITIONAL and parent.children[0] is node:
            return False
        node, parent = parent, parent.parent
    if parent is None or parent.op in (
        *_LOADING,
        Op.ASSIGN,
        Op.STEP,
        Op.CONDITIONAL,
        Op.CAPTURE,
        Op.BLOCK,
    ):
        return False
    if parent.op is Op.LAUNCH:
        return False
    if parent.op in (Op.CAST, Op.SEQUENCE):
        return parent.is_place
    receiver = _receiver(body, node)
    return receiver is None or receiver.reference


def _usage(function: Function, body: Body, node: Resolved) -> Usage:
    node = node.uncast
    parent = node.parent
    if parent and parent.op in (Op.ASSIGN, Op.STEP) and parent.children[0] is node:
        # A macro or an `asm` that assigns is no expression that an edit can replace.
        is_written = parent.end > node.end or parent.start < node.start
        if not is_written or any(
            each.op is Op.OPAQUE and each.detail == "asm" for each in parent.children
        ):
            return Usage.OTHER
        return Usage.WRITE if parent.detail == "=" else Usage.UPDATE
    chooses = (
        parent
        and parent.symbol
        and parent.symbol.is_library
        and parent.symbol.qualified in ("std::min", "std::max")
    )
    if parent and parent.is_place and (chooses or parent.op in (Op.CONDITIONAL, Op.SEQUENCE)):
        return Usage.READ if _usage(function, body, parent) is Usage.READ else Usage.OTHER
    return Usage.OTHER if _is_bound(body, node) else Usage.READ


def _constness(function: Function, body: Body, node: Resolved) -> Access:
    """Follows the place, and the pointers into it, up to where they are read or handed on."""
    node, is_address = node.uncast, False
    while parent := node.parent:
        is_first = parent.children[0] is node
        if is_address and parent.op in (Op.INDEX, Op.DEREFERENCE):
            is_address = False
        elif not is_address and (
            parent.op is Op.ADDRESS or (parent.op is Op.CAST and node.type.kind is Kind.ARRAY)
        ):
            is_address = True
        elif parent.op is Op.CAST and parent.detail and (is_address or parent.is_place):
            return Access.BORROWS
        elif not is_address and parent.op is Op.MEMBER:
            if Trait.MUTABLE in parent.named.traits:
                return Access.WRITES
        elif not (
            is_address and parent.type.kind is Kind.POINTER and parent.op in (Op.BINARY, Op.CAST)
        ):
            break
        node = parent
    if parent and parent.op in (Op.ASSIGN, Op.STEP) and is_first and not is_address:
        return Access.WRITES
    if parent and parent.op is Op.CAPTURE:
        return Access.WRITES
    if not is_address and not _is_bound(body, node):
        return Access.READS
    if parent and parent.op is Op.DECLARE and parent.named.name.startswith("__"):
        # The hidden variables of a range `for` follow what they are given.
        return max(_hidden(function, parent.named), default=Access.READS)
    receiver = _receiver(body, node)
    pointee = receiver and (receiver.element if is_address and not receiver.reference else receiver)
    return Access.READS if pointee and pointee.const else Access.BORROWS


def _hidden(function: Function, variable: Symbol) -> Iterator[Access]:
    for body, name in _nodes_naming(function).get(variable, ()):
        parent = name.parent
        if parent and parent.op in (Op.DEREFERENCE, Op.CAST):
            top = parent.parent
            is_end = top is not None and top.op is Op.BINARY
            yield (
                Access.READS
                if is_end
                else _constness(function, body, parent if parent.op is Op.DEREFERENCE else name)
            )
