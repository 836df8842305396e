"""Writes `pow` with a small whole exponent as a product.

The library's `pow` goes through a logarithm and an exponential in extended precision. That takes
dozens of registers and hundreds of instructions, and nvcc keeps it even for a square.

```cuda
out[i] = pow(x - y, 2) / pow(r, 3);
```

```cuda
const double x_minus_y = x - y;
out[i] = x_minus_y * x_minus_y / (r * r * r);
```

**Safe** for the exponents 2, 3, 4 and -1 of the library's own `pow`, `powf` and `std::pow`. The
last bits of the result can change.

- The product has the type that the call had: `pow(n, 2)` of an `int` becomes `double(n) * n`.
  `pow(float, int)` is a `double` with nvcc and a `float` with clang. In code that clang builds,
  and where a template or a flag chooses the type, the product is cast with `decltype`.
- A base with a side effect is evaluated once, in a new variable.
- Compilers fuse a product with the addition after it, so `x * x - y * y` need not be zero for
  equal operands. Where such a difference can reach a root, a logarithm, a divisor or a
  comparison, the product is rounded first: by `__dmul_rn` in CUDA device code, and otherwise by
  `fma(x, x, 0.0)`, since HIP's `__dmul_rn` does fuse.

**Unsafe** for the other exponents from -12 to 12: the rounding errors add up to more than the
library's bound, and with a negative exponent the product can overflow where `pow` does not.

**Advice** where the base has a side effect and cannot be evaluated ahead of its statement. Calls in
the body or arguments of a macro are left alone.
"""

from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.constants import constant_value
from regfix.analysis.declarations import Site
from regfix.analysis.function import Function
from regfix.analysis.precision import number_types
from regfix.analysis.types import as_cast
from regfix.rule import Context, Finding, Fix, Merit, rule
from regfix.source.syntax import compact, unparenthesized

from ._calls import MathCall, math_calls
from ._hoisting import Names
from ._products import POWERS, Declined, product_edits

_SAFE_EXPONENTS = (2, 3, 4, -1)
_LARGEST_EXPONENT = 12
_LONGEST_QUOTE = 48


@rule("pow-integer", __doc__, quick=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    names = Names(function)
    for call in math_calls(function, POWERS):
        exponent = _whole_exponent(function, call.arguments[1]) if len(call.arguments) == 2 else 0
        if exponent in (0, 1) or constant_value(function, call.arguments[0]) is not None:
            continue
        span = function.file.span(call.node)
        message = f"`{_quoted(call)}` calls the general power function for a whole exponent"
        try:
            yield Finding(span, message, (_fix(function, call, exponent, names),))
        except Declined as reason:
            yield Finding(span, f"{message}, but {reason}")


def _whole_exponent(function: Function, node: Node) -> int:
    """Zero if it is anything else."""
    value = constant_value(function, node)
    cast = as_cast(Site.of(function), unparenthesized(node)) if value is None else None
    # `T(2)` is 2 whichever type of number T is.
    if cast and cast[1] and (inner := constant_value(function, cast[1])) is not None:
        types = number_types(function, node)
        value = inner if types and all(t.signed for t in types) else None
    is_whole = value is not None and abs(value) <= _LARGEST_EXPONENT and value == int(value)
    return int(value) if value and is_whole else 0


def _fix(function: Function, call: MathCall, exponent: int, names: Names) -> Fix:
    assumption = None
    if exponent not in _SAFE_EXPONENTS:
        assumption = (
            f"`{_quoted(call)}` may be off by up to {abs(exponent)} units in the last place"
        )
        assumption += ", and its reciprocal neither overflows nor underflows" * (exponent < 0)
    return Fix(
        f"write `{_quoted(call)}` as a {'quotient' if exponent < 0 else 'product'}",
        product_edits(function, call, exponent, names),
        assumption=assumption,
        caveat="the last bits of the result can change",
        blind=True,
        promise=0.9,
        merit=Merit.CHEAPER_MATH,
        bundles=("all",),
    )


def _quoted(call: MathCall) -> str:
    base, exponent = map(compact, call.arguments)
    return f"{call.name}({base if len(base) <= _LONGEST_QUOTE else '...'}, {exponent})"
