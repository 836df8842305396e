"""Which allocations pointers lead to, and whether two can lead to one."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from regfix.analysis.host.cases import Known, cases
from regfix.analysis.host.values import (
    UNSET,
    Carried,
    Object,
    Opaque,
    Operation,
    Pointer,
    Selection,
    Value,
    descendants,
    sign_of,
)
from regfix.semantic.unknown import Budget, Unknown

_MOST_STEPS = 50_000
# One meeting voids the proof. The rest only look for a sure one, and a kernel has many pairs.
_STEPS_AFTER_MEETING = 300


@dataclass(frozen=True)
class Meeting:
    """Two pointers may lead to one object."""

    target: Object | None
    # Whether a path is seen on which they do.
    is_sure: bool
    is_shifted: bool


def origins(pointer: Value) -> Iterator[Object | Unknown]:
    """A pointer that is null, or never set, has none."""
    for value in descendants([pointer]):
        if isinstance(value, Pointer):
            yield value.target
        elif isinstance(value, Opaque):
            yield value.unknown
        elif isinstance(value, Operation) and value.sign != "offset":
            yield Unknown(f"it is computed by {value.site.quoted} at {value.site.where}")
        elif value.number:
            yield Unknown("it is made from a number")


def objects_behind(*pointers: Value) -> set[Object]:
    return {each for pointer in pointers for each in origins(pointer) if isinstance(each, Object)}


def meetings(first: Value, second: Value, known: Known) -> Iterator[Meeting | Unknown]:
    """None if the two lead to different objects on every path."""
    ours, theirs = set(origins(first)), set(origins(second))
    if ours.isdisjoint(theirs) and not any(isinstance(each, Unknown) for each in ours | theirs):
        return
    budget = Budget(_MOST_STEPS, "pairing the pointers")
    try:
        for found in _meetings(first, second, known, budget):
            budget.leave_at_most(_STEPS_AFTER_MEETING)
            yield found
    except Unknown as unknown:
        yield unknown


def _meetings(
    first: Value, second: Value, known: Known, budget: Budget
) -> Iterator[Meeting | Unknown]:
    pending, seen = [((first, second), known, True, False)], set[object]()
    has_loop = any(isinstance(each, Carried) for each in descendants([first, second]))
    while pending:
        pair, known, is_sure, is_shifted = pending.pop()
        for (a, b), more in cases(pair, known, budget):
            inner = [next(iter(v.parts)) if sign_of(v) == "offset" else v for v in (a, b)]
            if inner != [a, b]:
                found = [((inner[0], inner[1]), is_sure, True)]
            elif isinstance(a, Selection) or isinstance(b, Selection):
                # `cases` sees only outermost indices. Inner ones may be of different trips.
                is_one_trip = not has_loop or pair == (first, second)
                elements = _elements(a, b, more, budget, is_one_trip)
                found = [(each, is_sure and a is b, is_shifted) for each in elements]
            else:
                found = []
                yield from _meeting(a, b, is_sure, is_shifted, first == second)
            # A pair that is apart on one path may meet on another.
            path = frozenset(more.items())
            pending += [(each[0], more, *each[1:]) for each in found if (each, path) not in seen]
            seen.update((each, path) for each in found)


def _meeting(
    a: Value, b: Value, is_sure: bool, is_shifted: bool, are_one: bool
) -> Iterator[Meeting | Unknown]:
    if any(each is UNSET or each.fixed == 0 for each in (a, b)):
        return
    if isinstance(a, Pointer) and isinstance(b, Pointer):
        if a.target is b.target:
            is_sure = is_sure and (are_one or not a.target.is_repeated)
            yield Meeting(a.target, is_sure, is_shifted or a.path != b.path)
    elif a is b:
        yield Meeting(None, is_sure, is_shifted)
    else:
        unknown = (each for each in (*origins(a), *origins(b)) if isinstance(each, Unknown))
        yield next(unknown, Unknown("it is no plain pointer"))


def _elements(
    a: Value, b: Value, known: Known, budget: Budget, is_one_trip: bool
) -> Iterator[tuple[Value, Value]]:
    ours, theirs = (each.elements if isinstance(each, Selection) else (each,) for each in (a, b))
    are_apart = is_same = False
    if is_one_trip and isinstance(a, Selection) and isinstance(b, Selection):
        are_apart, is_same = _always_differ(a.index, b.index, known, budget), a.index is b.index
    for (m, x), (n, y) in product(enumerate(ours), enumerate(theirs)):
        if not (are_apart and m == n) and not (is_same and m != n):
            yield x, y


def _always_differ(first: Value, second: Value, known: Known, budget: Budget) -> bool:
    return all(_differ(*pair) for pair, _ in cases((first, second), known, budget))


def _differ(first: Value, second: Value) -> bool:
    """As two constants may, or `n % 2` and `(n + 1) % 2`, or `n` and `1 - n`."""
    if first.fixed is not None and second.fixed is not None:
        return first.fixed != second.fixed
    (a, odd), (b, other) = _parity(first), _parity(second)
    return a is b and odd != other


def _parity(value: Value) -> tuple[Value, bool]:
    """Another value, and whether their lowest bits differ."""
    differs = False
    while isinstance(value, Operation) and len(value.operands) == 2:
        left, right = value.operands
        if value.sign in ("+", "-", "^") and (left.fixed is None) != (right.fixed is None):
            value, constant = (left, right.fixed) if left.fixed is None else (right, left.fixed)
            differs ^= bool((constant or 0) % 2)
        elif (value.sign, right.fixed) in (("%", 2), ("&", 1)):
            value = left
        else:
            break
    return value, differs
