"""Whether two statements may change places, and on which promise about pointers."""

from itertools import product

from regfix.analysis.effects import Effects, escapes, form_of
from regfix.analysis.function import Function, Role
from regfix.analysis.scopes import Variable
from regfix.analysis.statements import Statement
from regfix.analysis.tracing.events import Access, Region, Space

# Pointer parameters, of which one being `__restrict__` is enough.
Need = frozenset[Variable]
Needs = frozenset[Need]
NO_NEEDS: Needs = frozenset()


def needs_to_swap(
    first: Statement, second: Statement, renamed: frozenset[Variable] = frozenset()
) -> Needs | None:
    """None if the two must keep their order. Jumps are for the caller to judge.

    Holds for neighbours, and so for any series of swaps: whatever changes an index between two
    accesses is itself tied to both. The caller orders the uses of `renamed` variables itself.
    """
    a, b = first.effects, second.effects
    shared = (a.writes & b.reads | a.writes & b.writes | a.reads & b.writes) - renamed
    if shared and not all(_in_separate_elements(first, second, variable) for variable in shared):
        return None
    if first.is_wall or second.is_wall or _captures(first, second) or _captures(second, first):
        return None
    if (_is_fence(a) and _is_visible(b)) or (_is_fence(b) and _is_visible(a)):
        return None
    if not (a.stores or b.stores):
        return NO_NEEDS
    needs: set[Need] = set()
    for x, y in {*product(a.stores, b.loads | b.stores), *product(a.loads, b.stores)}:
        if x == y and _at_separate_addresses(first, second, x):
            continue
        need = overlap_need(first.function, x, y)
        if need is not None and not need:
            return None
        if need:
            needs.add(need)
    return frozenset(needs)


def overlap_need(function: Function, x: Region, y: Region) -> Need | None:
    """None if two regions are surely apart, and empty if nothing can keep them so."""
    spaces = {x.space, y.space}
    if x == y or Space.UNKNOWN in spaces or spaces == {Space.SHARED}:
        # Warp-synchronous code signals through one shared array about another.
        return frozenset()
    if spaces <= {Space.SHARED, Space.GLOBAL}:
        return None
    if Space.SHARED in spaces:
        # The host cannot hand a kernel a pointer to shared memory.
        return None if function.role is Role.KERNEL else frozenset()
    roots = [r.variable for r in (x, y) if r.space is Space.POINTEE and r.variable]
    return frozenset(v for v in roots if form_of(function, v).levels[:1] == ("pointer",))


def _captures(declaring: Statement, other: Statement) -> bool:
    """Whether a swap would change what a name means, or use it before its declaration."""
    return not declaring.declared_names.isdisjoint(other.names)


def _is_fence(effects: Effects) -> bool:
    return effects.synchronizes or effects.opaque


def _is_visible(effects: Effects) -> bool:
    return bool(effects.loads or effects.stores or _is_fence(effects))


def _in_separate_elements(first: Statement, second: Statement, variable: Variable) -> bool:
    if form_of(first.function, variable).is_number and not form_of(first.function, variable).name:
        return False
    if escapes(first.function, variable) or first.is_wall or second.is_wall:
        return False
    return _all_apart(first, second, Region(Space.LOCAL, variable), constant_only=False)


def _at_separate_addresses(first: Statement, second: Statement, region: Region) -> bool:
    """Other lanes of a warp may count on the order of accesses to shared memory."""
    if region.space not in (Space.POINTEE, Space.GLOBAL):
        return False
    may_be_shared = region.space is Space.POINTEE and first.function.role is not Role.KERNEL
    return _all_apart(first, second, region, constant_only=may_be_shared)


def _all_apart(first: Statement, second: Statement, region: Region, *, constant_only: bool) -> bool:
    steady = first.effects.reads & second.effects.reads
    pairs = product(
        first.effects.by_region.get(region, ()), second.effects.by_region.get(region, ())
    )
    return all(_apart(a, b, steady, constant_only) for a, b in pairs if a.stores or b.stores)


def _apart(first: Access, second: Access, steady: frozenset[Variable], constant_only: bool) -> bool:
    a, b = first.address, second.address
    if a is None or b is None or a.root != b.root or a.inputs != b.inputs or a.inputs - steady:
        return False
    if constant_only and (a.root is not first.region.variable or a.inputs != {a.root}):
        return False
    for one, other in zip(a.steps, b.steps, strict=False):
        if one.terms != other.terms or (constant_only and one.terms not in ("", ".")):
            return False
        if one.offset != other.offset:
            return True
    return False
