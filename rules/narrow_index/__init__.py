"""Narrows 64-bit indices, and their divisions, to 32 bits.

A 64-bit integer takes two registers, and GPUs multiply and divide it in several steps.

```cuda
const size_t cell = blockIdx.x * blockDim.x + threadIdx.x;
for (size_t q = 0; q < 19; q++) sum += f[q * cells + cell];
```

```cuda
const unsigned cell = blockIdx.x * blockDim.x + threadIdx.x;
for (unsigned q = 0; q < 19; q++) sum += f[q * cells + cell];
```

It takes the local variables that only serve in subscripts, pointer offsets, comparisons and other
such variables, and keeps their signedness.

A thread's index that is divided by a value of run time is divided in 32 bits, be its operands
locals, parameters or members. No type changes for that, and it is tried in every kernel.

```cuda
const int64_t at = rest % shape.size[d];                        // before
const int64_t at = unsigned(rest) % unsigned(shape.size[d]);    // after
```

**Safe** where every value of the variable or the operands, and of all the arithmetic that is
narrowed with them, is proven to fit: from constants, `threadIdx`, `blockDim`, 32-bit operands,
masks, remainders and the limits of counted loops.

**Unsafe** otherwise. An index past 2^31 would silently address the wrong element.
"""

from collections.abc import Iterator

from regfix.rewrite.context import wants_registers
from regfix.rule import Context, Finding, rule
from regfix.semantic.function import Function

from .divisions import wide_divisions
from .variables import wide_variables


@rule("narrow-index", __doc__, measured_only=True, for_every_kernel=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    yield from wide_divisions(function)
    if wants_registers(context):
        yield from wide_variables(function)
