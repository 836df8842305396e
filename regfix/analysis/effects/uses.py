"""What the code around a variable, member or element does with it."""

from collections.abc import Iterator
from enum import Enum, IntEnum, auto

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of, is_leaked
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.macro_arguments import in_macro_argument
from regfix.semantic.prototypes import count_undefined, is_overloaded
from regfix.semantic.queries import as_given, may_be_reference, resolved
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.tree import Body, Symbol
from regfix.semantic.tree import Node as Resolved
from regfix.semantic.types import Kind, Type
from regfix.source.syntax import ancestors, enclosing, with_parentheses

_NOT_BINDING = (
    Op.UNARY, Op.BINARY, Op.INDEX, Op.DEREFERENCE, Op.IF, Op.LOOP, Op.SWITCH, Op.ASSIGN, Op.STEP,
    Op.CONDITIONAL, Op.CAPTURE, Op.BLOCK, Op.LAUNCH,
)  # fmt: skip
_STATEMENTS = ("statement", "declaration", "loop")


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
    found = _usages(function, place)
    is_plain = len(found) == 1 and not in_macro_argument(function, place)
    return found.pop() if is_plain else Usage.OTHER


def assignments(function: Function, variable: Variable) -> list[Node]:
    """The `=`, `+=` and `++` expressions that name it directly."""
    uses = map(with_parentheses, symbols_of(function).uses(variable))
    targets = (use for use in uses if _usages(function, use) & {Usage.WRITE, Usage.UPDATE})
    return [target.parent for target in targets if target.parent]


def is_only_a_value(function: Function, variable: Variable) -> bool:
    """Whether nothing sees its exact type: no reference to it, no address, no `decltype`."""
    symbols = symbols_of(function)
    is_unevaluated = any(enclosing(use, ("decltype",)) for use in symbols.uses(variable))
    is_known = bool(symbols.meanings(variable))
    return is_known and not is_unevaluated and not _bound_uses(function, variable)


def is_lent(function: Function, variable: Variable) -> bool:
    """Whether anything but an assignment to its name may change it."""
    receivers = (_receiver(*use) for use in _bound_uses(function, variable))
    return not all(receiver and receiver.const for receiver in receivers)


def is_replaceable(function: Function, value: Node) -> bool:
    """Whether a variable may stand in for a temporary: no reference may change it."""
    for body, node in resolved(function, value):
        while node.parent and node.parent.op is Op.CAST and node.parent.type == node.type:
            node = node.parent
        if (receiver := _receiver(body, node)) and receiver.reference and not receiver.const:
            return False
        callee = node.parent and node.parent.op in (Op.CALL, Op.CONSTRUCT) and node.parent.symbol
        if callee and _has_borrowing_overload(function, callee):
            return False
    return True


def _has_borrowing_overload(function: Function, callee: Symbol) -> bool:
    """Whether a variable might choose another function than a temporary does."""
    name = callee.name.partition("<")[0]
    namesakes, undefined = function.program.functions_named(name), count_undefined(function, name)
    if len(namesakes) + undefined + callee.is_library < 2:
        return False
    return undefined > 0 or any(
        variable is None
        or (may_be_reference(each, variable) and "const" not in variable.specifiers)
        for each in namesakes
        for variable in each.parameters
    )


def accesses(
    function: Function, variable: Variable, *, of_pointee: bool = False
) -> dict[Node, Access]:
    """For each use of an array or an object, in order: whether it would compile with `const`."""
    found = {}
    for use in symbols_of(function).uses(variable):
        nodes = resolved(function, use)
        is_measured = not nodes and enclosing(use, ("sizeof_expression",))
        kinds = [_constness(function, body, node, of_pointee) for body, node in nodes]
        found[use] = Access.READS if is_measured else max(kinds, default=Access.WRITES)
        # The `const` of a pointer or a reference can be cast away.
        if nodes and found[use] < Access.WRITES and _is_written_through(function, variable, use):
            found[use] = Access.WRITES
    return found


def may_change(body: Body, name: Resolved) -> bool:
    """Whether this use of a variable may write it, or lend it to code that may."""
    place = name
    while part := _part_of(place):
        place = part
    return bool(_change_of(place)) or place.type.kind is Kind.ARRAY or _is_bound(body, place)


def _part_of(place: Resolved) -> Resolved | None:
    """The member or element that is taken of it."""
    parent = place.parent
    if parent and parent.op is Op.CAST and place.type.kind is Kind.ARRAY:
        return parent.parent if parent.parent and parent.parent.op is Op.INDEX else None
    return parent if parent and parent.op is Op.MEMBER else None


def _change_of(place: Resolved) -> Resolved | None:
    """The assignment or step that it is the target of."""
    parent = place.parent
    is_target = parent and parent.op in (Op.ASSIGN, Op.STEP) and parent.children[0] is place
    return parent if is_target else None


def _is_written_through(function: Function, variable: Variable, loan: Node) -> bool:
    """By the statement that borrows it, or by a later one through a pointer that is kept."""
    statement = next(each for each in ancestors(loan) if each.type.endswith(_STATEMENTS))
    if is_leaked(function, variable) or variable in effects_of(function, statement).writes:
        return True
    scope = function.body if variable.is_parameter else variable.scope
    rest = (each for each in scope.named_children if each.end_byte > loan.start_byte)
    return any(variable in effects_of(function, each).writes for each in rest)


def _bound_uses(function: Function, variable: Variable) -> list[tuple[Body, Resolved]]:
    naming, meanings = _nodes_naming(function), symbols_of(function).meanings(variable)
    uses = (use for symbol in meanings for use in naming.get(symbol, ()))
    return [use for use in uses if _is_bound(*use) or _is_changed_unseen(use[1])]


def _is_changed_unseen(place: Resolved) -> bool:
    """By a macro or an `asm`, which is no expression that can be read or replaced."""
    if not (change := _change_of(place)):
        return False
    is_written = change.end > place.end or change.start < place.start
    return not is_written or any(each.detail == "asm" for each in change.children)


@derived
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


def _is_bound(body: Body, place: Resolved) -> bool:
    """Whether the place itself is used, and not its value or its name as a target."""
    node, parent = place, place.parent
    while parent and _passes_on(parent):
        if parent.op is Op.CONDITIONAL and parent.children[0] is node:
            return False
        node, parent = parent, parent.parent
    if parent is None or parent.op in _NOT_BINDING:
        return node is not place and bool(_change_of(node))
    if parent.op in (Op.CAST, Op.SEQUENCE):
        return parent.is_place
    receiver = _receiver(body, node)
    return receiver is None or receiver.reference


def _usages(function: Function, place: Node) -> set[Usage]:
    return {_usage(body, as_given(node)) for body, node in resolved(function, place)}


def _usage(body: Body, node: Resolved) -> Usage:
    if change := _change_of(node):
        if _is_changed_unseen(node):
            return Usage.OTHER
        return Usage.WRITE if change.detail == "=" else Usage.UPDATE
    if (parent := node.parent) and parent.is_place and _chooses(parent):
        return Usage.READ if _usage(body, parent) is Usage.READ else Usage.OTHER
    return Usage.OTHER if _is_bound(body, node) else Usage.READ


def _chooses(node: Resolved) -> bool:
    """Whether it stands for one of its operands."""
    if node.symbol and node.symbol.is_library:
        return node.symbol.qualified in ("std::min", "std::max")
    return _passes_on(node)


def _passes_on(node: Resolved) -> bool:
    is_braces = node.op is Op.CAST and not node.detail
    return node.is_place and (is_braces or node.op in (Op.CONDITIONAL, Op.SEQUENCE))


def _constness(function: Function, body: Body, node: Resolved, is_address: bool = False) -> Access:
    """Follows the place, and the pointers into it, up to where they are read or handed on."""
    node = as_given(node)
    # The pointee of `p->x` has the span of `p`, and the address for `a.f()` that of `a`.
    is_address = node.op is Op.ADDRESS or (is_address and node.op is Op.NAME)
    while parent := node.parent:
        is_decayed = parent.op is Op.CAST and node.type.kind is Kind.ARRAY
        is_offset = parent.type.kind is Kind.POINTER and parent.op in (Op.BINARY, Op.CAST)
        if is_address and parent.op in (Op.INDEX, Op.DEREFERENCE):
            is_address = False
        elif not is_address and (parent.op is Op.ADDRESS or is_decayed):
            is_address = True
        elif (parent.op is Op.CAST and parent.detail and (is_address or parent.is_place)) or (
            node.type.kind is Kind.ARRAY and _passes_on(parent)
        ):
            return Access.BORROWS
        elif not is_address and parent.op is Op.MEMBER:
            if Trait.MUTABLE in parent.named.traits:
                return Access.WRITES
        elif not (is_address and is_offset):
            break
        node = parent
    if (_change_of(node) and not is_address) or (parent and parent.op is Op.CAPTURE):
        return Access.WRITES
    # Between braces, an array's decay to a pointer is not shown.
    is_address |= node.type.kind is Kind.ARRAY and parent is not None and parent.op is Op.AGGREGATE
    if not is_address and not _is_bound(body, node):
        return Access.READS
    if parent and parent.op is Op.DECLARE and parent.named.name.startswith("__"):
        # The hidden variables of a range `for` follow what they are given.
        return max(_hidden(function, parent.named), default=Access.READS)
    receiver = _receiver(body, node)
    # `const T &` takes a plain array better than `const T *` does, but a `const` one no better.
    callee = parent and parent.op in (Op.CALL, Op.CONSTRUCT) and parent.symbol
    has_rival = callee and is_overloaded(function, callee.name)
    if has_rival and node.type.kind is Kind.ARRAY:
        return Access.BORROWS
    pointee = receiver and (receiver.element if is_address and not receiver.reference else receiver)
    return Access.READS if pointee and pointee.const else Access.BORROWS


def _hidden(function: Function, variable: Symbol) -> Iterator[Access]:
    for body, name in _nodes_naming(function).get(variable, ()):
        parent = name.parent
        if parent and parent.op in (Op.DEREFERENCE, Op.CAST):
            is_end = parent.parent is not None and parent.parent.op is Op.BINARY
            place = parent if parent.op is Op.DEREFERENCE else name
            yield Access.READS if is_end else _constness(function, body, place)
