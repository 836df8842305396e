"""Writes `pow` with a small whole exponent as a product.

The library's `pow` goes through a logarithm and an exponential in extended precision. That takes
dozens of registers and hundreds of instructions, and nvcc keeps it even for a square.

```cuda
out[i] = pow(x - y, 2) / pow(r + eps, 3);
```

```cuda
const double r_plus_eps = r + eps;
out[i] = (x - y) * (x - y) / (r_plus_eps * r_plus_eps * r_plus_eps);
```

**Safe** for the exponents 2, 3, 4 and -1 of the library's own `pow`, `powf` and `std::pow`. The
last bits of the result can change. A square and a reciprocal round once, to 0.5 ULP (units in the
last place). A cube stays within 2 ULP and a fourth power within 3; the worst seen are 1.3 and 1.9.
That is **more than the 1 ULP of HIP's `pow`**.

- The product has the type that the call had: `pow(n, 2)` of an `int` becomes `double(n) * n`.
  `pow(float, int)` is a `double` with nvcc and a `float` with clang, so it is a `float` in HIP
  device code that shows no sign of another platform. Where several compilers may build it, or a
  template or a flag decides what it returns, only a `decltype` names the type. That reads badly,
  so it is a **trade**.
- A base with a side effect is evaluated once, in a new variable.
- An exponent that is a named constant gets a `static_assert`, as the product cannot follow it.
- Compilers fuse a product with the addition after it, so `x * x - y * y` need not be zero for
  equal operands. Where such a difference can reach a root, a logarithm, a divisor or a
  comparison, the product is rounded first: by `__dmul_rn` in CUDA device code, and otherwise by
  `fma(x, x, 0.0)`, since HIP's `__dmul_rn` does fuse. A function's powers of this kind change
  all together or not at all. A difference of two powers that is only stored counts too, if the
  program has a second kernel, or takes a root or logarithm on the host.

**Unsafe** for the other exponents from -12 to 12: the rounding errors grow with the
exponent, and with a negative one the product can overflow where `pow` does not. Also unsafe is a
cube or fourth power in such a difference, if the function has a `pow` that must stay.

**Advice** where the base has a side effect and cannot be evaluated ahead of its statement. Calls in
the body of a macro are left alone, as are those in its arguments unless it only computes with them,
as `MAX(a, b)` does.

In SYCL it also reads `sycl::pow`, `sycl::pown` and `dpct::pow`. `sycl::powr` is unsafe, since it
gives NaN for a negative base. A product that must not be fused is advice there.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from tree_sitter import Node

from regfix.analysis.numerics.precision import number_types
from regfix.rewrite.context import is_for_amd_alone
from regfix.rewrite.lines import comment_above, statement_holding
from regfix.rewrite.math_calls import MathCall, math_calls, written_calls
from regfix.rewrite.names import Names
from regfix.rewrite.portability import is_device_only
from regfix.rule import Context, Finding, Fix, Nominee, rule
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op
from regfix.semantic.queries import as_cast, constant_value, is_runtime_value, value_of
from regfix.source.syntax import arguments, callee_name, compact, unparenthesized
from regfix.source.syntax import find as find_nodes

from .products import POWERS, Declined, Product, exponent_check, product_for

_SAFE_EXPONENTS = (2, 3, 4, -1)
_LARGEST_EXPONENT = 12
_LONGEST_QUOTE = 48
_UNLIKE_LIBRARY = "these powers need not cancel exactly against a `pow` that stays"
_DEDUCED = "the type of the call differs between builds, so the product needs a `decltype`"
_UNFUSED = "Each power is rounded by itself, so that equal ones cancel exactly."
_WHOLE = re.compile(r"(-?\d{1,3})(?:\.0*f?)?")
_FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*f?")


def _nominees(function: Function) -> Iterator[Nominee]:
    for call in written_calls(function, POWERS):
        if len(given := arguments(call)) != 2:
            continue
        span, written = function.file.span(call), compact(given[1])
        named = filter(None, map(function.written.visible, find_nodes(given[1], "identifier")))
        is_fixed = all(not v.is_parameter and v.specifiers & {"const", "constexpr"} for v in named)
        if (whole := _WHOLE.fullmatch(written)) and int(whole[1]) in _SAFE_EXPONENTS:
            yield Nominee(span, _message([MathCall(call, callee_name(call), tuple(given))]))
        elif is_fixed and not _FRACTION.fullmatch(written):
            yield Nominee(span)


@rule("pow-integer", __doc__, quick=True, nominate=_nominees)
def find(function: Function, context: Context) -> Iterator[Finding]:
    names = Names(function)
    is_amd = is_for_amd_alone(function, context) and is_device_only(function)
    # Terms that must cancel do so only if all of them are computed alike.
    cancelling: list[Product] = []
    rewritten: set[Node] = set()
    checked: set[str] = set()
    for call in math_calls(function, POWERS):
        exponent = _whole_exponent(function, call.arguments[1]) if len(call.arguments) == 2 else 0
        if exponent in (0, 1) or not is_runtime_value(function, call.arguments[0]):
            continue
        try:
            product = product_for(function, call, exponent, names, is_amd=is_amd)
        except Declined as reason:
            yield Finding(function.file.span(call.node), f"{_message([call])}, but {reason}")
            continue
        rewritten.add(call.node)
        named = compact(call.arguments[1])
        if named not in checked and (check := exponent_check(function, call, exponent)):
            checked.add(named)
            product = replace(product, edits=(*check, *product.edits))
        if product.may_cancel:
            cancelling.append(product)
        else:
            yield _finding(function, [product], _assumption(product))
    for is_safe in (True, False):
        if group := [each for each in cancelling if (each.exponent in _SAFE_EXPONENTS) == is_safe]:
            differs = _may_meet_library(function, {each.exponent for each in group}, rewritten)
            assumption = _assumption(group[0]) or (_UNLIKE_LIBRARY if differs else None)
            yield _finding(function, group, assumption)


def _may_meet_library(function: Function, exponents: set[int], rewritten: set[Node]) -> bool:
    """Whether a call that stays may compute one of these powers, and round it in another way."""
    if exponents == {2}:
        return False
    spans, language = {node.byte_range for node in rewritten}, function.program.language
    for body in instances_of(function).all:
        calls = (node for node in body.nodes if node.op is Op.CALL and node.symbol)
        for call in (each for each in calls if (each.start, each.end) not in spans):
            if (language.math_function(call.named) or ("", ""))[1] in POWERS:
                exponent = value_of(body, call.children[1])
                if exponent is None or exponent.amount in exponents:
                    return True
    return False


def _whole_exponent(function: Function, node: Node) -> int:
    """Zero if it is anything else."""
    value = constant_value(function, node)
    cast = as_cast(function, unparenthesized(node)) if value is None else None
    # `T(2)` is 2 whichever type of number T is.
    if cast and (inner := constant_value(function, cast[1])) is not None:
        types = number_types(function, node)
        value = inner if types and all(t.signed for t in types) else None
    is_whole = value is not None and abs(value) <= _LARGEST_EXPONENT and value == int(value)
    return int(value) if value and is_whole else 0


def _assumption(product: Product) -> str | None:
    rounding = _rounding(product)
    if product.call.name != "powr":
        return rounding
    sign = f"`{compact(product.call.arguments[0])}` is never negative, for which `powr` gives NaN"
    return f"{sign}, and {rounding}" if rounding else sign


def _rounding(product: Product) -> str | None:
    if product.exponent in _SAFE_EXPONENTS:
        return None
    error = f"may be off by up to {abs(product.exponent)} units in the last place"
    reciprocal = ", and its reciprocal neither overflows nor underflows" * (product.exponent < 0)
    return f"{_quoted([product.call])} {error}{reciprocal}"


def _finding(function: Function, products: list[Product], assumption: str | None) -> Finding:
    calls = [product.call for product in products]
    form = "a quotient" if products[0].exponent < 0 else "a product"
    is_plain = not any(product.is_deduced for product in products)
    statement = statement_holding(calls[0].node) if products[0].may_cancel else None
    comment = comment_above(function.file, statement, _UNFUSED)
    fix = Fix(
        f"write {_quoted(calls)} as {form if len(calls) == 1 else 'products'}",
        (*(edit for product in products for edit in product.edits), *comment),
        assumption=assumption,
        caveat="the last bits of the result can change",
        cost=None if is_plain else _DEDUCED,
        blind=is_plain,
        promise=0.9,
        saves_arithmetic=True,
        bundles=("all",),
    )
    return Finding(function.file.span(calls[0].node), _message(calls), (fix,))


def _message(calls: list[MathCall]) -> str:
    verb = "calls" if len(calls) == 1 else "call"
    return f"{_quoted(calls)} {verb} the general power function for a whole exponent"


def _quoted(calls: list[MathCall]) -> str:
    base, exponent = map(compact, calls[0].arguments)
    first = f"`{calls[0].name}({base if len(base) <= _LONGEST_QUOTE else '...'}, {exponent})`"
    return first + f" and {len(calls) - 1} more" * (len(calls) > 1)
