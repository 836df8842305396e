"""Arithmetic on C++ numbers. What the language leaves undefined gives None."""

import math
import operator
from collections.abc import Callable
from ctypes import c_float
from dataclasses import dataclass
from typing import Any

from regfix.semantic.types import BOOL, FLOAT, Kind, Type, common, integer_range, promoted

_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
    "&&": lambda left, right: left and right, "||": lambda left, right: left or right,
}  # fmt: skip
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


@dataclass(frozen=True)
class Number:
    amount: int | float
    type: Type


def converted(value: Number, type_: Type) -> Number | None:
    amount = value.amount
    if type_.kind is Kind.FLOAT:
        amount = c_float(amount).value if type_.size == FLOAT.size else float(amount)
    elif type_.kind is Kind.BOOL:
        amount = int(bool(amount))
    elif type_.kind in (Kind.INT, Kind.ENUM) and math.isfinite(amount):
        allowed = integer_range(type_)
        if isinstance(amount, float) and int(amount) not in allowed:
            return None
        amount = (int(amount) - allowed.start) % (allowed.stop - allowed.start) + allowed.start
    else:
        return None
    return Number(amount, type_.unqualified) if math.isfinite(amount) else None


def unary(sign: str, value: Number) -> Number | None:
    if sign == "!":
        return Number(int(not value.amount), BOOL)
    if sign not in ("+", "-", "~"):
        return None
    amount = value.amount
    amount = -amount if sign == "-" else amount if sign == "+" else ~int(amount)
    type_ = promoted(value.type)
    return converted(Number(amount, type_), type_) if type_ else None


def binary(sign: str, left: Number, right: Number) -> Number | None:
    is_shift = sign in ("<<", ">>")
    type_ = promoted(left.type) if is_shift else common(left.type, right.type)
    first = type_ and converted(left, type_)
    second = right if is_shift else type_ and converted(right, type_)
    if not type_ or not first or not second:
        return None
    if sign in _TESTS:
        return Number(int(bool(_TESTS[sign](first.amount, second.amount))), BOOL)
    amount = _computed(sign, first.amount, second.amount, type_)
    return None if amount is None else converted(Number(amount, type_), type_)


def _computed(sign: str, left: float, right: float, type_: Type) -> int | float | None:
    if sign in _ARITHMETIC:
        result: float = _ARITHMETIC[sign](left, right)
        overflows = type_.kind is Kind.INT and type_.signed and result not in integer_range(type_)
        return None if overflows else result
    if not isinstance(left, int) or not isinstance(right, int):
        return left / right if sign == "/" and right else None
    if sign in _BITWISE:
        return int(_BITWISE[sign](left, right))
    if sign in ("<<", ">>") and 0 <= right < (type_.bits or 0):
        return left << right if sign == "<<" else left >> right
    if sign not in ("/", "%") or not right:
        return None
    quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    return quotient if sign == "/" else left - quotient * right
