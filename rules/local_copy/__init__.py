"""A struct or an array is copied into a local, and then only read.

The copy takes registers for all of it at once, or scratch if it is indexed at run time. Through a
reference, each member is loaded where it is needed.

```cuda
const Material m = materials[hit[i]];
float row[16];
for (int k = 0; k < 16; k++) row[k] = table[16 * i + k];
```

becomes

```cuda
const Material &m = materials[hit[i]];
const float *row = &table[16 * i];
```

**Safe** where the copy is bitwise, the local is only read and its address is neither kept nor
compared, and nothing can write the source before the local's last use. A store through another
pointer needs `__restrict__`, which the fix then carries, and which is **unsafe** where it is
[not proven](../launches.md). Past a barrier or an atomic, no thread of the kernel may write it.

[`large-argument`](large-argument.md) does the same for a helper's parameter.
"""

from collections.abc import Iterator

from regfix.rewrite.context import has_scratch, wants_registers
from regfix.rewrite.restrict_for_moves import Promises
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function
from regfix.semantic.symbols import symbols_of
from regfix.source.syntax import compact

from .copies import Copy, copies_in
from .source import needs_to_keep


@rule("local-copy", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if not wants_registers(context) and not has_scratch(context):
        return
    proven, assumed = Promises(function), Promises(function, assume=True)
    for copy in copies_in(function):
        needs = needs_to_keep(function, copy)
        promises = (
            each for each in (proven, assumed) if needs is not None and each.can_meet(needs)
        )
        if chosen := next(promises, None):
            fix = chosen.carried_by(_fix(function, copy, has_scratch(context)), needs or ())
            message = f"`{copy.variable.name}` copies `{compact(copy.source)}`, and is only read"
            yield Finding(function.file.span(copy.variable.identifier), message, (fix,))


def _fix(function: Function, copy: Copy, has_scratch: bool) -> Fix:
    variable, span = copy.variable, function.file.span
    # Whatever brings a store between the two, or a use after the last, has to cross one of them.
    ends = (variable.identifier, *copy.statements[1:], symbols_of(function).uses(variable)[-1])
    return Fix(
        f"make `{variable.name}` a `const` {'pointer' if variable.is_array else 'reference'}",
        copy.edits,
        claims=tuple(map(span, ends)),
        promise=0.8 if has_scratch else 0.35,
        bundles=("all",),
        relies_on=(span(variable.declaration),),
    )
