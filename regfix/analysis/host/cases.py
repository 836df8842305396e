"""The ways in which several symbolic values can turn out together."""

from collections.abc import Iterator, Mapping

from regfix.analysis.host.values import (
    Carried,
    Choice,
    Fact,
    Gate,
    Operation,
    Selection,
    Value,
)
from regfix.semantic.unknown import Budget

# The side taken at each gate, and the outcome of each test.
Known = Mapping[Gate | Value, int]
Values = tuple[Value, ...]


def assuming(known: Known, facts: tuple[Fact, ...]) -> Known | None:
    """None if they contradict it."""
    more = dict(known)
    return more if all(more.setdefault(test, holds) == holds for test, holds in facts) else None


def sides(value: Value, known: Known, budget: Budget) -> Iterator[tuple[Value, Known]]:
    """What it is on each path that agrees with what is known."""
    pending = [(value, known)]
    while pending:
        budget.spend()
        value, known = pending.pop()
        if not isinstance(value, Choice):
            yield value, known
            continue
        for side in (1, 0):
            more = assuming({**known, value.gate: side}, value.gate.facts[side])
            if known.get(value.gate, side) == side and more is not None:
                pending.append((value.options[side], more))


def cases(values: Values, known: Known, budget: Budget) -> Iterator[tuple[Values, Known]]:
    """Without choices and loops. Values that one loop carries are taken from the same trip."""
    pending, seen = [(values, known, False)], {(values, False)}
    while pending:
        values, known, is_mixed = pending.pop()
        for found, more in _together(values, known, budget):
            loops = [v.loop for v in found if isinstance(v, Carried) and not _is_limited(v, more)]
            if not loops:
                # The sides that an earlier trip took say nothing of a value of this one.
                yield found, {} if is_mixed else more
                continue
            carried = {v for v in found if isinstance(v, Carried) and v.loop == max(loops)}
            # An index of this trip cannot be compared with one of the trip before.
            found = tuple(map(_at_any_index, found))
            mixes = is_mixed or any(isinstance(each, Operation | Selection) for each in found)
            for step in ("first", "next"):
                earlier = tuple(getattr(each, step) if each in carried else each for each in found)
                # What is known of this trip says nothing of the one before.
                if (earlier, mixes) not in seen:
                    seen.add((earlier, mixes))
                    pending.append((earlier, {}, mixes))


def limits(value: Value, known: Known) -> Iterator[Value]:
    """Values that it is known not to exceed."""
    for test, holds in known.items():
        if isinstance(test, Operation) and test.sign in ("<", "<=", ">", ">=", "=="):
            small, large = test.operands[:: 1 if (test.sign[0] != ">") == holds else -1]
            if small is value and (holds or test.sign != "=="):
                yield large


def _is_limited(value: Value, known: Known) -> bool:
    return any(each.number is not None for each in limits(value, known))


def _at_any_index(value: Value) -> Value:
    if isinstance(value, Selection) and type(value.index) is not Value:
        return Selection(Value(), value.elements)
    return value


def _together(values: Values, known: Known, budget: Budget) -> Iterator[tuple[Values, Known]]:
    if not values:
        yield (), known
        return
    for first, more in sides(values[0], known, budget):
        for rest, all_known in _together(values[1:], more, budget):
            yield (first, *rest), all_known
