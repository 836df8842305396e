"""Integers that keep the names of the constants that they are made of."""

import operator
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce

OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "*": operator.mul,
    "+": operator.add,
    "<<": lambda a, b: a << min(b, 64),
    "/": operator.floordiv,
    "%": operator.mod,
    "-": operator.sub,
    ">>": operator.rshift,
    "&": operator.and_,
}


@dataclass(frozen=True)
class Term:
    # In one build and instantiation.
    value: int
    text: str
    # False where another build or instantiation may give the text another value.
    is_fixed: bool = True
    # False where what it stands for may be smaller.
    is_exact: bool = True
    # Whether the text needs parentheses as an operand.
    is_loose: bool = False
    # Whether the text can have values that no term lists, as a `-D` flag gives it.
    is_open: bool = False

    @classmethod
    def number(cls, value: int) -> "Term":
        return cls(value, str(value))

    @property
    def operand(self) -> str:
        return f"({self.text})" if self.is_loose else self.text


def combined(left: Term, sign: str, right: Term) -> Term:
    is_exact = left.is_exact and right.is_exact
    if sign == "*" and "1" in (left.text, right.text):
        return replace(right if left.text == "1" else left, is_exact=is_exact)
    value = OPERATIONS[sign](left.value, right.value)
    if left.text.isdigit() and right.text.isdigit():
        return Term(value, str(value), left.is_fixed and right.is_fixed, is_exact)
    sides = [t.text if sign == "*" and _is_product(t) else t.operand for t in (left, right)]
    is_fixed, is_open = left.is_fixed and right.is_fixed, left.is_open or right.is_open
    return Term(value, f" {sign} ".join(sides), is_fixed, is_exact, True, is_open)


def product_of(terms: Iterable[Term]) -> Term:
    return reduce(lambda left, right: combined(left, "*", right), terms, Term.number(1))


def largest(terms: Iterable[Term]) -> Term | None:
    """One term that is at least each of them in every build; None if that would be unwieldy."""
    by_text = {term.text: term for term in sorted(terms, key=lambda term: term.value)}
    rivals = [term for term in by_text.values() if term.is_open]
    closed = [term for term in by_text.values() if not term.is_open and term.value > bool(rivals)]
    if closed:
        top = max(closed, key=lambda term: (term.value, term.is_fixed, not term.text.isdigit()))
        rivals.append(top if top.is_fixed or len(closed) == 1 else Term.number(top.value))
    if len(rivals) != 2:
        return rivals[0] if len(rivals) == 1 else None
    a, b = (term.operand for term in rivals)
    value = max(term.value for term in rivals)
    return Term(value, f"{a} > {b} ? {a} : {b}", is_fixed=False, is_loose=True, is_open=True)


def _is_product(term: Term) -> bool:
    return bool(re.fullmatch(r"[\w:]+(?: \* [\w:]+)+", term.text))
