"""Elements as they are written, so that two accesses can be told to be apart."""

from typing import NamedTuple

from regfix.analysis.effects.events import Step
from regfix.semantic.derived import EMPTY
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.programming_model import ProgrammingModel, Result
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.types import Kind

_LONGEST_INDEX = 64


class Element(NamedTuple):
    root: Symbol
    steps: tuple[Step, ...] = ()
    inputs: frozenset[Symbol] = frozenset()


def element_at(body: Body, place: Node, language: ProgrammingModel) -> Element | None:
    steps: list[Step] = []
    inputs: set[Symbol] = set()
    while body.span and place.op in (Op.MEMBER, Op.INDEX, Op.DEREFERENCE, Op.CALL):
        base = place.children[0] if place.children else place
        if place.op is Op.MEMBER:
            shares_storage = place.named.traits & (Trait.OVERLAID | Trait.BIT_FIELD)
            if place.named.type.reference or shares_storage:
                return None
            steps.append(Step(".", place.named.name))
            place = base
            continue
        behaviour = language.behaviour(place.symbol) if place.symbol else None
        if behaviour and behaviour.result is Result.MAPPED:
            return _member_handle(base)
        if place.op is Op.CALL and not (behaviour and behaviour.result is Result.ELEMENT):
            return None
        step = _step(body, place.children[-1], inputs) if len(place.children) == 2 else Step("", 0)
        if step is None:
            return None
        steps.append(step)
        is_decayed = base.op is Op.CAST and base.children[0].type.kind is Kind.ARRAY
        if is_decayed:
            place = base.children[0]
            continue
        # Only a pointer in a variable of its own is known to stay the same.
        pointer = base.children[0] if place.op is Op.CALL and base.op is Op.ADDRESS else base
        if not _is_plain_local(pointer):
            return None
        return Element(pointer.named, tuple(steps[::-1]), frozenset({*inputs, pointer.named}))
    is_named = body.span and place.op is Op.NAME and not place.named.type.reference
    used = frozenset(inputs) or EMPTY
    return Element(place.named, tuple(steps[::-1]), used) if is_named else None


def _member_handle(address: Node) -> Element | None:
    """The `x` of `x(i, j)`, where it is a member of `this`. Which element it is stays unknown."""
    handle = address.children[0].uncast if address.op is Op.ADDRESS else address
    if handle.op is not Op.MEMBER or handle.named.traits & Trait.MUTABLE:
        return None
    owner = handle.children[0]
    this = owner.children[0].uncast.symbol if owner.op is Op.DEREFERENCE else None
    return Element(handle.named) if this and this.name == "this" else None


def _step(body: Body, index: Node, inputs: set[Symbol]) -> Step | None:
    """Splits the whole number off the end of a subscript."""
    while index.op is Op.CONSTRUCT and len(index.children) == 1 and index.named.is_library:
        index = index.children[0]
    index, offset = index.uncast, 0
    if _text(body, index).isdigit() and isinstance(index.value, int):
        return Step("", index.value)
    if index.op is Op.BINARY and index.detail in ("+", "-"):
        last = index.children[1].uncast
        if _text(body, last).isdigit() and isinstance(last.value, int):
            index, offset = index.children[0], last.value * (1 if index.detail == "+" else -1)
    terms = _terms(body, index, inputs, _LONGEST_INDEX)
    return Step(terms, offset) if terms else None


def _terms(body: Body, node: Node, inputs: set[Symbol], depth: int) -> str | None:
    node = node.uncast
    written = _text(body, node)
    if _is_plain_local(node):
        inputs.add(node.named)
        return node.named.name
    if node.op is Op.THREAD:
        return written if written[:-2] == node.detail else None
    if node.op is Op.CONSTANT or node.value is not None:
        # What a macro's body makes has no text of its own.
        parent = node.parent
        is_own = parent is None or (parent.start, parent.end) != (node.start, node.end)
        return written if written.isalnum() or (written.isidentifier() and is_own) else None
    is_member = node.op is Op.MEMBER and not node.named.type.reference
    if not depth or not (is_member or node.op in (Op.BINARY, Op.UNARY, Op.CAST)):
        return None
    parts = [_terms(body, child, inputs, depth - 1) for child in node.children]
    operands = [
        part if part.replace(".", "").isidentifier() or part.isdigit() else f"({part})"
        for part in parts
        if part
    ]
    if len(operands) < len(parts):
        return None
    if is_member:
        return f"{operands[0]}.{node.named.name}"
    sign = f"({node.type.spelling})" if node.op is Op.CAST else node.detail
    return sign.join(operands) if node.op is Op.BINARY else sign + operands[0]


def _is_plain_local(node: Node) -> bool:
    is_local = node.op is Op.NAME and node.named.is_local and node.named.name != "this"
    return is_local and not node.named.type.reference and not node.type.volatile


def _text(body: Body, node: Node) -> str:
    data = body.model.files[body.span.path] if body.span else b""
    return data[node.start : node.end].decode("latin-1")
