"""Whether each trip of a later loop may run before the later trips of an earlier one."""

from collections.abc import Iterator
from itertools import combinations, product

from regfix.analysis.effects.events import Region, Space
from regfix.analysis.effects.summary import effects_of, escapes
from regfix.analysis.flow.counting import form_of, is_distinct
from regfix.analysis.flow.dependence import NO_NEEDS, Need, Needs, needs_to_swap, overlap_need
from regfix.analysis.flow.subscripts import element_of
from regfix.rewrite.motion import is_pinned
from regfix.semantic.function import Function
from regfix.semantic.queries import symbols_behind
from regfix.semantic.symbols import symbols_of
from regfix.semantic.unknown import Unknown
from regfix.source.syntax import holds

from .chains import Chain, Loop


def needs_to_fuse(function: Function, chain: Chain) -> Needs | None:
    """None if no promise about pointers would do."""
    if any(effects_of(function, loop.body).flags for loop in chain.loops):
        return None
    if any(_has_own_constants(function, loop) for loop in chain.loops):
        return None
    if any(is_pinned(other) or other.effects.jumps for other in chain.others):
        return None
    pairs = product(chain.loops, chain.others)
    passed = ((loop, other) for loop, other in pairs if loop.statement.span < other.span)
    swaps = [needs_to_swap(loop.statement, other) for loop, other in passed]
    needs = {need for pair in combinations(chain.loops, 2) for need in _needs(function, *pair)}
    if None in swaps or frozenset() in needs:
        return None
    return NO_NEEDS.union(needs, *filter(None, swaps))


def _has_own_constants(function: Function, loop: Loop) -> bool:
    """Effects do not tell two loops' static variables, enumerators or types apart."""
    span, named = loop.statement.span, symbols_behind(function, loop.node)
    return any(
        s.path == span.path and span.start <= s.offset < span.end and not s.is_local for s in named
    )


def _needs(function: Function, first: Loop, second: Loop) -> Iterator[Need]:
    """An empty one cannot be met. The headers count, so what they read is shown to stay."""
    a, b = first.statement.effects, second.statement.effects
    for variable in a.writes & (b.reads | b.writes) | a.reads & b.writes:
        is_own = variable.is_array and not escapes(function, variable)
        if not (is_own and _is_by_trip(function, Region(Space.LOCAL, variable), first, second)):
            yield frozenset()
    for x, y in {*product(a.stores, b.loads | b.stores), *product(a.loads, b.stores)}:
        if x != y or x.space is not Space.POINTEE or not _is_by_trip(function, x, first, second):
            yield from (need for need in [overlap_need(function, x, y)] if need is not None)


def _is_by_trip(function: Function, region: Region, *loops: Loop) -> bool:
    """Whether all that reach it in one trip keep to an element that no other trip has."""
    symbols, variable, forms = symbols_of(function), region.variable, set()
    if variable is None or symbols.has_hidden_use(variable):
        return False
    for loop in loops:
        reached = (each.address for each in loop.statement.effects.by_region.get(region, ()))
        if not all(address and address.root is variable for address in reached):
            return False
        for use in (each for each in symbols.uses(variable) if holds(loop.node, each)):
            element = element_of(use, 1) if holds(loop.body, use) else None
            if not element or not is_distinct(function, element[1][0], loop.counter):
                return False
            try:
                forms.add(form_of(function, element[1][0], loop.counter))
            except Unknown:
                return False
    return len(forms) == 1
