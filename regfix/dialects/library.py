"""The C and C++ libraries, which every programming model has.

Entries are qualified names. They count only for a declaration outside the project.
"""

from collections.abc import Mapping
from itertools import product
from typing import TypeVar

from regfix.semantic.programming_model import Behaviour, Flag, Result, Runtime
from regfix.semantic.tree import Symbol
from regfix.semantic.types import DOUBLE, FLOAT, SCALARS, Type

Entry = TypeVar("Entry")


def names(*parts: str) -> list[str]:
    """Every way to take one word from each part. A `-` stands for no word."""
    return ["".join(words).replace("-", "") for words in product(*map(str.split, parts))]


def table(entries: Mapping[Entry, list[str]]) -> dict[str, Entry]:
    return {name: entry for entry, listed in entries.items() for name in listed}


def ordered(*flags: Flag) -> Behaviour:
    return Behaviour(frozenset({Flag.SYNCHRONIZES, *flags}))


PLAIN = Behaviour()
BARRIER, FENCE = ordered(Flag.ORDERS), ordered(Flag.ORDERS, Flag.SIGNALS)
ATOMIC, WARP = ordered(Flag.ORDERS, Flag.POLLS), ordered(Flag.ORDERS, Flag.COLLECTIVE)
# These have an overload for each real type.
REAL = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1
    fabs fdim floor fma fmax fmin fmod hypot lgamma log log10 log1p log2 logb nearbyint pow
    remainder rint round sin sinh sqrt tan tanh tgamma trunc"""
MATH = f"""{REAL} abs labs llabs frexp ilogb isfinite isinf isnan isnormal ldexp llrint llround
    lrint lround modf nan nextafter remquo scalbln scalbn signbit sincos exp10 j0 j1 jn y0 y1 yn"""
_BITS = "popcount clz ctz ffs parity"
_ABORTS = names("- std:: __builtin_", "abort")
_FORWARDING = names("std::", "move forward addressof __addressof as_const move_if_noexcept")

BEHAVIOURS = table({
    PLAIN: [
        *names("- std:: __builtin_", MATH, "- f"),
        *names("- std:: __builtin_", "memcpy memmove memset memcmp strlen"),
        *names("__builtin_", _BITS, "- l ll"),
        *names("__builtin_", "expect assume unreachable is_constant_evaluated"),
        *names("__builtin_bswap", "16 32 64"),
        *names("__builtin_", "huge_val inf nans", "- f"),
    ],
    Behaviour(result=Result.FIRST): _FORWARDING + names("__builtin_", "addressof assume_aligned"),
    ordered(): names("- std::", "printf clock"),
    ordered(Flag.HALTS): names("exit __assert_fail __builtin_trap") + _ABORTS,
})  # fmt: skip
RUNTIME = table({
    Runtime.INSPECTS: names("- std::", "free printf fprintf puts fwrite"),
    Runtime.COPIES: names("- std::", "memcpy memmove"),
    # Not `__assert_fail`: with -DNDEBUG the program goes on.
    Runtime.ENDS: [*names("- std::", "abort exit"), "std::terminate"],
    Runtime.RETURNS_ALLOCATION: names("- std::", "malloc calloc aligned_alloc"),
    Runtime.FORWARDS: _FORWARDING,
    Runtime.SWAPS: ["std::swap"],
    Runtime.SMALLER: names("- std::", "min"),
})  # fmt: skip


def entry_for(callee: Symbol, entries: Mapping[str, Entry]) -> Entry | None:
    return entries.get(callee.qualified) if callee.is_library else None


def scope_of(callee: Symbol) -> str:
    return callee.qualified.removesuffix(f"::{callee.name}")


def class_of(type_: Type) -> str:
    """Empty for all but a library's class."""
    return type_.record.name if type_.record and type_.record.is_library else ""


def math_function(
    callee: Symbol, known: frozenset[str], namespaces: tuple[str, ...]
) -> tuple[str, str] | None:
    namespace = callee.qualified.removesuffix(callee.name)
    is_math = callee.is_library and callee.name in known and namespace in namespaces
    takes_numbers = all(each.record is None for each in callee.parameters)
    return (namespace, callee.name) if is_math and takes_numbers else None


def overloaded_result(name: str, *arguments: Type) -> Type | None:
    plain = {argument.unqualified for argument in arguments}
    if not all(each.is_arithmetic for each in plain) or SCALARS["long double"] in plain:
        return None
    if plain == {FLOAT}:
        return FLOAT if name in REAL.split() else None
    # Clang keeps an overload from before C++11, by which `pow(float, int)` is a float.
    if name == "pow" and arguments[0].unqualified == FLOAT and arguments[-1].is_integer:
        return None
    return DOUBLE
