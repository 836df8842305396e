"""How far one stretch of memory is from another, by norm."""

import math
import re
from enum import Enum, auto
from typing import NamedTuple

# Of the low halves of doubles, a quarter look like floats of over 2^64.
_HUGE_SHARE = 0.04


class Element(Enum):
    SINGLE = auto()
    DOUBLE = auto()
    INTEGER = auto()


_DECLARED = {
    Element.SINGLE: r"float[1-4]?",
    Element.DOUBLE: r"double([1-4]\w*)?",
    Element.INTEGER: r"bool|(unsigned |signed )?u?(char|short|int|long|long ?long)[1-4]?",
}


class Sums(NamedTuple):
    """Over the chunks that differ. Words have 32 bits; errors and norms are squared."""

    words: float
    differing: float
    single_error: float
    single_norm: float
    # Where only one of the two is finite.
    single_broken: float
    # Differing words that look like small integers.
    integers: float
    double_error: float
    double_norm: float
    double_broken: float
    # Words that would be huge as floats, at even and at odd places.
    huge_even: float
    huge_odd: float


def declared_element(parameter: str) -> Element | None:
    """From a demangled type such as `float const*`; None for a class, `void` or no pointer."""
    pattern = r"(?:{})(?: const| volatile)*\*"
    found = (k for k, names in _DECLARED.items() if re.fullmatch(pattern.format(names), parameter))
    return next(found, None)


def relative_norm(sums: Sums, declared: Element | None) -> float:
    """An integer that differs is wholly wrong, and so is a number that is no longer finite."""
    element = declared or _likely_element(sums)
    if element is Element.INTEGER:
        return math.sqrt(sums.differing / sums.words)
    if element is Element.DOUBLE:
        error, norm, wrong = sums.double_error, sums.double_norm, 2 * sums.double_broken
    else:
        error, norm = sums.single_error, sums.single_norm
        wrong = sums.single_broken + (0 if declared else sums.integers)
    squared = error / max(norm, error) if error else 0.0
    return math.sqrt(min(1.0, squared + wrong / sums.words))


def _likely_element(sums: Sums) -> Element:
    even, odd = (2 * count / sums.words > _HUGE_SHARE for count in (sums.huge_even, sums.huge_odd))
    return Element.INTEGER if odd else Element.DOUBLE if even else Element.SINGLE
