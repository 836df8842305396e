"""The math library and the device built-ins: when a name is theirs, and what they return."""

import re

from tree_sitter import Node

from regfix.analysis.declarations import Site, lookup
from regfix.analysis.sycl.names import names_sycl
from regfix.semantic.types import DOUBLE, FLOAT, INT, SCALARS, Type, builtin, common
from regfix.source.syntax import compact, field

_REAL = frozenset(
    """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 expm1
    fabs fdim floor fma fmax fmin fmod hypot lgamma log log10 log1p log2 logb nearbyint pow
    remainder rint round sin sinh sqrt tan tanh tgamma trunc""".split()  # noqa: SIM905
)
# Whether these have an overload for float depends on the vendor's headers.
_VENDOR_REAL = frozenset({"rsqrt", "rcbrt", "exp10", "sinpi", "cospi", "erfinv", "normcdf"})
_FIXED = (
    (r"__(?:sin|cos|tan|exp|exp10|log|log2|log10|pow|saturate)f|__fdividef|fdividef", FLOAT),
    (r"__f(?:add|sub|mul|div|rcp|sqrt|rsqrt|maf)_r[nzud]|__\w+(?:2|_as_)float(?:_r.)?", FLOAT),
    (r"__(?:d(?:add|sub|mul|div|rcp|sqrt)|fma)_r[nzud]|__\w+(?:2|_as_)double(?:_r.)?", DOUBLE),
    (r"__(?:mul24|mulhi)|__\w+(?:2|_as_)int(?:_r.)?", INT),
    (r"__(?:umul24|umulhi|brev)|__\w+(?:2|_as_)uint(?:_r.)?", SCALARS["unsigned int"]),
)
SYCL = "sycl::"
_NAMESPACES = ("", "::", "std::", "::std::")


def library_call(site: Site, call: Node) -> tuple[str, str] | None:
    """The qualifier and the name that `call` is written with, unless the project has its own.

    Every spelling of SYCL's namespace gives `SYCL`.
    """
    callee = field(call, "function")
    if callee is None or callee.type not in ("identifier", "qualified_identifier"):
        return None
    head, colons, name = compact(callee).replace(" ", "").rpartition("::")
    qualifier = SYCL if head and names_sycl(site.program, head) else head + colons
    is_known = qualifier in (*_NAMESPACES, SYCL) or (qualifier, name) == ("dpct::", "pow")
    if not is_known or name in site.program.macros or lookup(site, callee):
        return None
    return qualifier, name


def sycl_result(qualifier: str, name: str, *arguments: Type) -> Type | None:
    """What an overloaded function returns in SYCL, which lacks CUDA's global overloads."""
    if "std" in qualifier:
        return overloaded_result(name, *arguments)
    reals = {argument.unqualified for argument in arguments if not argument.is_integer}
    if qualifier == SYCL or (qualifier == "dpct::" and not arguments[0].is_integer):
        return reals.pop() if reals in ({FLOAT}, {DOUBLE}) else None
    return DOUBLE if reals == {DOUBLE} and name in _REAL else None


def fixed_result(name: str) -> Type | None:
    """What a function returns whatever its arguments are."""
    if name.endswith("f") and name[:-1] in _REAL | _VENDOR_REAL:
        return FLOAT
    if name.startswith("make_"):
        return builtin(name.removeprefix("make_"))
    return next((type_ for pattern, type_ in _FIXED if re.fullmatch(pattern, name)), None)


def is_overloaded(name: str) -> bool:
    return name in _REAL or name in _VENDOR_REAL or name in ("min", "max", "abs", "pown", "powr")


def overloaded_result(name: str, *arguments: Type) -> Type | None:
    """What it returns with every compiler."""
    if not arguments or not all(argument.is_arithmetic for argument in arguments):
        return None
    plain = {argument.unqualified for argument in arguments}
    if name in ("min", "max", "abs"):
        widest = common(arguments[0], arguments[-1])
        return widest if len(plain) == 1 or widest == DOUBLE else None
    if SCALARS["long double"] in plain:
        return None
    if plain == {FLOAT}:
        return FLOAT if name in _REAL else None
    # Clang keeps an overload from before C++11, by which `pow(float, int)` is a float.
    if name == "pow" and arguments[0].unqualified == FLOAT and arguments[-1].is_integer:
        return None
    return DOUBLE
