"""Two pointers that one value picks together, as double buffering does."""

import re
from itertools import product

from tree_sitter import Node

from regfix.analysis.host.view import Site
from regfix.analysis.host.writes import Copy, Path, Place, Write, variables_at, writes_to
from regfix.source.lexing import identifiers
from regfix.source.syntax import compact, enclosing, field, text, unparenthesized

# An expression, and the way from it to the value.
Choice = tuple[Node, Path]

_PURE = re.compile(r"(?!.*(?:\w\s*\(|(?<![=!<>])=(?!=)|\+\+|--))[\w\s%&=!<>()+^-]+")


def paired(first: Site, second: Site) -> list[tuple[Choice, Choice]]:
    """The combinations that the two expressions can be, when they are evaluated together."""
    a, b = unparenthesized(first.node), unparenthesized(second.node)
    test = _squeezed(field(a, "condition"))
    if test == _squeezed(field(b, "condition")) and _PURE.fullmatch(test):
        sides = ("consequence", "alternative")
        return [((field(a, side) or a, ()), (field(b, side) or b, ())) for side in sides]
    array, other = field(a, "argument"), field(b, "argument")
    if array and other and a.type == b.type == "subscript_expression":
        i, j = (_squeezed(field(node, "indices"))[1:-1] for node in (a, b))
        has_two = any(
            [compact(e) for e in v.extents] == ["2"] for v in variables_at(first.at(array))
        )
        spellings = product(*_index_spellings(first.at(a), second.at(b), i, j))
        if compact(array) == compact(other) and any(
            y in _opposites(x, has_two) or x in _opposites(y, has_two) for x, y in spellings
        ):
            return [((array, (x,)), (other, (y,))) for x, y in ("01", "10")]
    return [((a, ()), (b, ()))]


def twins(event: Node, own: dict[int, Place], writes: dict[int, list[Write]]) -> dict[int, Node]:
    """The right sides of `event` and of the assignment just before it, if they set both places."""
    sides = {
        write.site.node: (index, side)
        for index, found in writes.items()
        for write in found
        if isinstance(write.source, Copy)
        and not own[index].path
        and (side := field(write.site.node, "value") or field(write.site.node, "right"))
    }
    earlier = next((node for node in sides if _directly_before(node, event)), None)
    if not earlier or event not in sides or sides[earlier][0] == sides[event][0]:
        return {}
    names = {place.name for place in own.values()}
    pair = dict((sides[earlier], sides[event]))
    return pair if all(names.isdisjoint(identifiers(n.text or b"")) for n in pair.values()) else {}


def _index_spellings(first: Site, second: Site, i: str, j: str) -> tuple[set[str], set[str]]:
    """Two indices, also by their values where they are set one after the other and never again."""
    function = first.function
    named = [function.scopes.lookup(n, first.node.start_byte) for n in (i, j)] if function else []
    x, y = (v for v in named if v) if named and all(named) else (None, None)
    if not function or not x or not y or first.function is not second.function:
        return {i}, {j}
    are_fixed = all(
        v.is_automatic and v.initializer and not writes_to(Place(function, (v,), ()))
        for v in (x, y)
    )
    earlier, later = sorted((x.declarator, y.declarator), key=lambda node: node.start_byte)
    if not are_fixed or not _directly_before(earlier, later):
        return {i}, {j}
    return {i, _squeezed(x.initializer)}, {j, _squeezed(y.initializer)}


def _directly_before(earlier: Node, later: Node) -> bool:
    """Whether two assignments or declarators run one after the other, with nothing between."""
    if earlier.parent == later.parent and earlier.type == later.type == "init_declarator":
        return earlier.next_named_sibling == later
    first, second = (
        enclosing(node, ("declaration", "expression_statement")) for node in (earlier, later)
    )
    if not first or not second or (first, second) != (earlier.parent, later.parent):
        return False
    is_in_block = first.parent is not None and first.parent.type == "compound_statement"
    is_alone = (
        not earlier.next_named_sibling and len(second.children_by_field_name("declarator")) < 2
    )
    return is_in_block and is_alone and first.next_named_sibling == second


def _opposites(index: str, has_two: bool) -> set[str]:
    """Spellings of the index that is 1 where this one is 0, and the reverse."""
    if not _PURE.fullmatch(index):
        return set()
    parity = re.fullmatch(r"(\w+)(%2|&1)", index)
    operands = {f"({index})", *([index] if re.fullmatch(r"\w+(?:%2)?", index) else [])}
    found = {f"1-{operand}" for operand in operands}
    if parity or has_two:
        found |= {f"{operand}^1" for operand in operands} | {f"!({index})"}
    if has_two and index.isidentifier():
        found |= {f"!{index}", f"({index}+1)%2", f"({index}+1)&1"}
    return found | ({f"({parity[1]}+1){parity[2]}"} if parity else set())


def _squeezed(node: Node | None) -> str:
    return "".join(text(unparenthesized(node) if node else None).split())
