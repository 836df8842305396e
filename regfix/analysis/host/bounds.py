"""Upper bounds of host integers, as text that is valid where a kernel is defined."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

from regfix.analysis.host.cases import Known, cases, limits, sides
from regfix.analysis.host.terms import OPERATIONS, Term, combined
from regfix.analysis.host.values import (
    UNSET,
    Carried,
    Constant,
    Opaque,
    Operation,
    Selection,
    Value,
    descendants,
)
from regfix.semantic.unknown import Budget, Unknown

# A larger operand on either side gives no smaller result.
_GROWING = ("*", "+", "<<")
_MOST_STEPS = 20_000
Terms = tuple[Term, ...]
Namer = Callable[[Constant], Term | None]


class Bounds:
    """Each method raises `Unknown` unless it can list every value."""

    def __init__(self, name: Namer) -> None:
        self._name = name
        self._budget = Budget(_MOST_STEPS, "listing its values")
        self._active: set[Value] = set()

    def together(self, values: tuple[Value, ...], known: Known) -> list[Terms]:
        """A case in which one is never set launches nothing. As an operand it may be zero."""
        found: list[Terms] = []
        has_loop = any(isinstance(each, Carried) for each in descendants(values))
        for leaves, more in cases(values, known, self._budget):
            if UNSET in leaves and not self._active:
                continue
            if has_loop and not more:
                # They may come from different trips, which need not take the same branches.
                found += product(*([term for term, _ in self._one(each, {})] for each in leaves))
            else:
                found += (terms for terms, _ in self._each(leaves, more))
        return list(dict.fromkeys(found))

    def _each(self, values: tuple[Value, ...], known: Known) -> Iterator[tuple[Terms, Known]]:
        if not values:
            yield (), known
            return
        for term, after in self._one(values[0], known):
            yield from (((term, *rest), last) for rest, last in self._each(values[1:], after))

    def _one(self, value: Value, known: Known) -> Iterator[tuple[Term, Known]]:
        for side, more in sides(value, known, self._budget):
            yield from self._limited(side, more)

    def _limited(self, value: Value, known: Known) -> list[tuple[Term, Known]]:
        """By what it is, unless a test that it has passed says more."""
        ceilings = [each for each in limits(value, known) if each.number is not None]
        try:
            found = list(self._terms(value, known))
            if all(t.value <= each.fixed for t, _ in found for each in ceilings if each.fixed):
                return found
        except Unknown:
            if not ceilings:
                raise
        lowest = min(ceilings, key=lambda each: each.number or 0)
        return [(replace(term, is_exact=False), more) for term, more in self._terms(lowest, known)]

    def _terms(self, value: Value, known: Known) -> Iterator[tuple[Term, Known]]:
        if value is UNSET:
            yield Term.number(0), known
        elif isinstance(value, Constant):
            yield from self._constant(value, known)
        elif isinstance(value, Selection):
            for element in value.elements:
                yield from self._one(element, known)
        elif isinstance(value, Carried) and value not in self._active:
            self._active.add(value)
            try:
                found = self.together((value,), {})
            finally:
                self._active.remove(value)
            yield from ((term, known) for (term,) in found)
        elif isinstance(value, Operation) and value.sign == "min":
            yield from self._smaller(value, known)
        elif isinstance(value, Operation) and value.sign in OPERATIONS and len(value.operands) == 2:
            yield from self._arithmetic(value, known)
        elif value.fixed is not None and value.fixed >= 0:
            yield Term.number(value.fixed), known
        else:
            raise _unknown(value)

    def _constant(self, value: Constant, known: Known) -> Iterator[tuple[Term, Known]]:
        if value.number is None or value.number < 0:
            raise _unknown(value)
        if term := self._name(value):
            yield term, known
        elif not value.is_open:
            yield Term.number(value.number), known
        elif value.definition:
            yield from self._one(value.definition, known)
        else:
            why = "which cannot be named where the kernel is defined"
            raise Unknown(f"a build may set {value.site.quoted}, {why}", needs=value.needs)

    def _smaller(self, value: Operation, known: Known) -> Iterator[tuple[Term, Known]]:
        choices, failure = [], _unknown(value)
        for operand in value.operands:
            try:
                choices.append(list(self._one(operand, known)))
            except Unknown as unknown:
                failure = unknown
        if not value.site.node.type.signed:
            # What only has an upper bound may be negative, and so the larger one once converted.
            choices = [terms for terms in choices if all(term.is_exact for term, _ in terms)]
        if not choices:
            raise failure
        best = min(choices, key=lambda terms: max((term.value for term, _ in terms), default=0))
        yield from ((replace(t, is_exact=value.fixed == t.value), more) for t, more in best)

    def _arithmetic(self, value: Operation, known: Known) -> Iterator[tuple[Term, Known]]:
        sign = value.sign
        try:
            found = list(self._each(value.operands, known))
        except Unknown:
            if sign not in ("%", "&", "/", ">>"):
                raise
            # Whatever the other operand is, these give no more than this one.
            limit = value.operands[sign in ("%", "&")]
            yield from ((_at_most(t, value), more) for t, more in self._one(limit, known))
            return
        for (left, right), more in found:
            is_exact = left.is_exact and right.is_exact
            if sign in ("/", "%") and not right.value:
                raise _unknown(value)
            # Two negative factors are below any limit, but their product is not.
            is_signed = value.site.node.type.signed
            if sign == "*" and is_signed and not (left.is_exact or right.is_exact):
                raise _unknown(value)
            if sign in _GROWING or is_exact or (sign in ("/", ">>", "-") and right.is_exact):
                term = combined(left, sign, right)
            else:
                term = _at_most(right if sign in ("%", "&") else left, value)
            # Unsigned arithmetic would wrap around.
            if not 0 <= term.value < 2**31 or (sign == "-" and not is_exact):
                raise _unknown(value)
            yield term, more


def _at_most(operand: Term, result: Operation) -> Term:
    """An operand that only has an upper bound may be negative, and then it limits nothing."""
    if not operand.is_exact and result.sign != ">>":
        raise _unknown(result)
    return replace(operand, is_exact=False)


def _unknown(value: Value) -> Unknown:
    if isinstance(value, Opaque):
        return value.unknown
    if isinstance(value, Carried):
        return Unknown(f"it is changed by the loop at {value.site.where}")
    sites = (v.site for v in descendants([value]) if isinstance(v, Operation | Constant | Opaque))
    return Opaque(site).unknown if (site := next(sites, None)) else Unknown("it is never set")
