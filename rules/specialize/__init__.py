"""A flag that is the same for a whole launch guards heavy code, which every launch pays for.

A kernel has the registers of its hungriest branch, taken or not. As a template parameter, the flag
gives each side a kernel of its own, and the launches choose.

```cuda
__global__ void push(double *x, bool with_drag);
push<<<grid, block>>>(x, with_drag);
```

becomes

```cuda
template <bool with_drag>
__global__ void push(double *x);
if (with_drag) push<true><<<grid, block>>>(x);
else push<false><<<grid, block>>>(x);
```

It takes a `bool`, or an `int` that is only tested, or compared with up to three constants. The
flag goes before the other parameters of a kernel that is a template already. The
figures of each side are shown. Only some launches gain, and the code grows, so it is a **trade**.

**Safe** where the parameter is only read, the kernel has no prototype and defines no type or
lambda, and every launch is a statement in the kernel's own unit, in
[a closed world](../launches.md#a-closed-world). Otherwise each side is compiled all the same, and
the best is given as **advice**.
"""

from collections.abc import Iterator

from regfix.gpu.targets import Dialect
from regfix.rewrite.attributes import name_span
from regfix.rewrite.context import has_scratch, wants_registers
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function, Role
from regfix.semantic.unknown import Unknown

from .modes import modes_of
from .writing import fixing_edits, specializing_edits


@rule("specialize", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    # A replay needs the arguments that the program gave.
    if (
        function.role is not Role.KERNEL
        or function.program.dialect is Dialect.SYCL
        or context.timed
    ):
        return
    for mode in modes_of(function) if wants_registers(context) or has_scratch(context) else ():
        name, span = mode.parameter.name, function.file.span(mode.parameter.identifier)
        message = f"`{name}` is the same for a whole launch, and guards heavy code"
        try:
            edits = specializing_edits(function, mode)
        except Unknown as unknown:
            for value in mode.values if context.measurements else ():
                why = f"it cannot be made a template parameter here, since {unknown}"
                what_if = (fixing_edits(function, mode, value),)
                yield Finding(span, f"{message}; {why}. Fixed at {value}, it", what_if=what_if)
        else:
            summary = f"make `{name}` a template parameter, chosen at each launch"
            cost = (
                f"only launches with some values of `{name}` gain, and each value has its own code"
            )
            fix = Fix(summary, edits, cost=cost, claims=(name_span(function),), promise=0.8)
            yield Finding(span, message, (fix,))
