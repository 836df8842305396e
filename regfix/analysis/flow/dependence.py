"""Whether two statements may change places, and on which promise about pointers."""

from collections.abc import Iterator
from itertools import product

from regfix.analysis.effects.events import Access, Address, Region, Space
from regfix.analysis.effects.summary import Effects, escapes
from regfix.analysis.flow.statements import Statement
from regfix.semantic.function import Function, Role
from regfix.semantic.kernel_names import stated_facts
from regfix.semantic.queries import is_data_pointer, is_number
from regfix.semantic.scopes import Variable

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
    if first.is_wall or second.is_wall:
        return None
    a, b = first.effects, second.effects
    shared = (a.writes & b.reads | a.writes & b.writes | a.reads & b.writes) - renamed
    if shared and not all(_in_separate_elements(first, second, variable) for variable in shared):
        return None
    if _captures(first, second) or _captures(second, first):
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
    members = {each.name for each in (x, y) if each.space is Space.POINTEE and each.name}
    if members and members & stated_facts(function).no_overlap:
        return None
    if spaces <= {Space.SHARED, Space.GLOBAL}:
        return None
    if Space.SHARED in spaces:
        # The host cannot hand a kernel a pointer to shared memory.
        return None if function.role is Role.KERNEL else frozenset()
    roots = [r.variable for r in (x, y) if r.space is Space.POINTEE and r.variable]
    return frozenset(v for v in roots if is_data_pointer(function, v))


def _captures(declaring: Statement, other: Statement) -> bool:
    """Whether a swap would change what a name means, or use it before its declaration."""
    return not declaring.declared_names.isdisjoint(other.names)


def _is_fence(effects: Effects) -> bool:
    return effects.synchronizes or effects.opaque


def _is_visible(effects: Effects) -> bool:
    return bool(effects.loads or effects.stores or _is_fence(effects))


def _in_separate_elements(first: Statement, second: Statement, variable: Variable) -> bool:
    if is_number(first.function, variable) or escapes(first.function, variable):
        return False
    pairs = _clashing(first, second, Region(Space.LOCAL, variable))
    return all(_apart(first, second, a.address, b.address) for a, b in pairs)


def _at_separate_addresses(first: Statement, second: Statement, region: Region) -> bool:
    """One lane's `p[t + 1]` is the next lane's `p[t]`, and a warp may count on their order."""
    if region.space not in (Space.POINTEE, Space.GLOBAL):
        return False
    may_be_shared = region.space is Space.POINTEE and first.function.role is not Role.KERNEL
    return all(
        _apart(first, second, a.address, b.address)
        and (_is_fixed(a) or (a.stores and b.stores and not may_be_shared))
        for a, b in _clashing(first, second, region)
    )


def _clashing(
    first: Statement, second: Statement, region: Region
) -> Iterator[tuple[Access, Access]]:
    ours, theirs = (s.effects.by_region.get(region, ()) for s in (first, second))
    return ((a, b) for a, b in product(ours, theirs) if a.stores or b.stores)


def _is_fixed(access: Access) -> bool:
    """Whether it is a parameter or global with constant subscripts."""
    address = access.address
    if address is None or address.root not in (access.region.variable, access.region.name):
        return False
    return all(step.terms in ("", ".") for step in address.steps)


def _apart(first: Statement, second: Statement, a: Address | None, b: Address | None) -> bool:
    if a is None or b is None or a.root != b.root or a.inputs != b.inputs:
        return False
    # The variables inside a macro are not among the reads, and nothing ties down their values.
    if not (a.inputs <= first.effects.reads and a.inputs <= second.effects.reads):
        return False
    for one, other in zip(a.steps, b.steps, strict=False):
        if one != other:
            return one.terms == other.terms
    return False
