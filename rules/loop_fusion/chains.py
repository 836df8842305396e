"""The runs of loops in a block between which an array only hands values on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.flow.counting import counter_of, header_of
from regfix.analysis.flow.statements import Block, Statement
from regfix.analysis.flow.subscripts import element_of
from regfix.analysis.flow.variables import is_unaliased
from regfix.rewrite.motion import is_pinned, lines_of
from regfix.semantic.function import Function
from regfix.semantic.queries import constant_value, declared_types
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.source.edit import Span
from regfix.source.syntax import LOOPS, ancestors, enclosing, field, holds

_MOST_LOOPS, _MOST_ALTERNATIVES = 8, 3


@dataclass(frozen=True, eq=False)
class Loop:
    statement: Statement
    counter: Variable
    body: Node

    @property
    def node(self) -> Node:
        return self.statement.nodes[0]


@dataclass(frozen=True, eq=False)
class Chain:
    loops: tuple[Loop, ...]
    # What stands between them.
    others: tuple[Statement, ...]
    # Those that only these loops use, each element in its own trip.
    arrays: tuple[Variable, ...]

    @property
    def span(self) -> Span:
        first, last = lines_of(self.loops[0].statement), lines_of(self.loops[-1].statement)
        return Span(first.path, first.start, last.end)


def chains_in(function: Function, block: Block) -> Iterator[list[Chain]]:
    """In groups that overlap. Each starts with the chain of all its arrays."""
    if sum(each.nodes[0].type == "for_statement" for each in block.statements) < 2:
        return
    loops = {
        at: loop for at, each in enumerate(block.statements) if (loop := _loop(function, each))
    }
    arrays = (each for each in symbols_of(function).variables if each.is_array and len(loops) > 1)
    reach = {a: places for a in arrays if (places := _places(function, a, block, loops))}
    for group in _overlapping(list(reach.values())):
        whole = range(min(each.start for each in group), max(each.stop for each in group))
        ranges = list(dict.fromkeys([whole, *group]))[:_MOST_ALTERNATIVES]
        found = (_chain(function, block, loops, each, reach) for each in ranges)
        yield list(filter(None, found))


def _loop(function: Function, statement: Statement) -> Loop | None:
    node = statement.nodes[0]
    counter = counter_of(function, node) if len(statement.nodes) == 1 else None
    body = field(node, "body")
    return Loop(statement, counter, body) if counter and body and not is_pinned(statement) else None


def _places(
    function: Function, array: Variable, block: Block, loops: dict[int, Loop]
) -> range | None:
    """From the first statement that uses it to the last, if it could be a scalar in them."""
    symbols, found = symbols_of(function), set()
    for use in symbols.uses(array):
        at = next((at for at, loop in loops.items() if holds(loop.body, use)), None)
        element = element_of(use, 1)
        if at is None or not element or symbols.resolve(element[1][0]) is not loops[at].counter:
            return None
        if holds(block.node, enclosing(use, ("lambda_expression",)) or function.node):
            return None
        found.add(at)
    if len(found) < 2 or not _is_plain(function, array):
        return None
    # In another trip of a loop around the block, it would still hold its old values.
    around = (each for each in ancestors(block.node) if each.type in LOOPS)
    is_fresh = all(holds(field(each, "body") or each, array.declaration) for each in around)
    return range(min(found), max(found) + 1) if is_fresh else None


def _is_plain(function: Function, array: Variable) -> bool:
    declaration, file = array.declaration, function.file
    if array.shape != ("array",) or array.conditional or not is_unaliased(function, array):
        return False
    is_marked = file.decorations_in(file.start_of(declaration), declaration.end_byte)
    if is_marked or symbols_of(function).has_hidden_use(array) or "decltype" in function.names_used:
        return False
    if declaration.type != "declaration" or declaration.children[0] != field(declaration, "type"):
        return False
    elements = [each.element for each in declared_types(function, array)]
    if not all(each and each.is_plain and not (each.const or each.volatile) for each in elements):
        return False
    given = array.initializer
    if given is None:
        return True
    is_zero = all(constant_value(function, each) == 0 for each in given.named_children)
    is_number = all(each and each.is_arithmetic for each in elements)
    is_signed = b"-" in (given.text or b"")
    return given.type == "initializer_list" and is_zero and is_number and not is_signed


def _overlapping(ranges: Sequence[range]) -> list[list[range]]:
    groups: list[list[range]] = []
    for each in sorted(ranges, key=lambda each: each.start):
        if groups and each.start < max(other.stop for other in groups[-1]):
            groups[-1].append(each)
        else:
            groups.append([each])
    return groups


def _chain(
    function: Function,
    block: Block,
    loops: dict[int, Loop],
    places: range,
    reach: dict[Variable, range],
) -> Chain | None:
    header = header_of(function, loops[places.start].counter)
    alike = [
        at for at in places if at in loops and header_of(function, loops[at].counter) == header
    ]
    arrays = [
        array
        for array in reach
        if all(
            any(holds(loops[at].body, use) for at in alike)
            for use in symbols_of(function).uses(array)
        )
    ]
    if not arrays or places[-1] not in alike or len(alike) > _MOST_LOOPS:
        return None
    others = tuple(block.statements[at] for at in places if at not in alike)
    return Chain(tuple(loops[at] for at in alike), others, tuple(arrays))
