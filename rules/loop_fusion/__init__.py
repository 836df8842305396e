"""A per-thread array only carries values from one loop to the next over the same range.

The array takes scratch, or a register for each element. In one loop, each value is used as soon
as it is made.

```cuda
float heat[LEVELS];
for (int k = 0; k < levels; k++) heat[k] = rate * temp[k * columns + c];
for (int k = 0; k < levels; k++) total += heat[k];
```

becomes

```cuda
for (int k = 0; k < levels; k++) {
  float heat = rate * temp[k * columns + c];
  total += heat;
}
```

The loops must stand in one block and have the same header, and the array must be used only in
them, as `heat[k]`. What stands between them goes above the first, if it [may](../motion.md).

**Safe** where no loop jumps, synchronizes or calls unknown code, and all that two of them share,
if one writes it, is an array that both reach by the same subscript, which differs in each trip. A
stride such as `columns` is known not to be zero from a test such as `if (c >= columns) return;`.
Two pointers need `__restrict__`, which the fix then carries, and which is **unsafe** where it is
[not proven](../launches.md).
"""

from collections.abc import Iterator

from regfix.analysis.flow.statements import blocks_of
from regfix.rewrite.context import has_scratch, listed, wants_registers
from regfix.rewrite.lines import is_plain_block
from regfix.rewrite.restrict_for_moves import Promises
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function

from .chains import Chain, chains_in
from .dependences import needs_to_fuse
from .writing import fusing_edits, relied_on


@rule("loop-fusion", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if not wants_registers(context) and not has_scratch(context):
        return
    for block in (each for each in blocks_of(function) if is_plain_block(each.node)):
        for alternatives in chains_in(function, block):
            made = ((chain, _fix(function, chain, context)) for chain in alternatives)
            if fixes := {chain: fix for chain, fix in made if fix}:
                chain = next(iter(fixes))
                lines = ", ".join(str(loop.statement.line) for loop in chain.loops)
                names = listed(array.name for array in chain.arrays)
                message = f"the loops on lines {lines} hand values on through {names}"
                span = function.file.span(chain.arrays[0].identifier)
                yield Finding(span, message, tuple(fixes.values()))


def _fix(function: Function, chain: Chain, context: Context) -> Fix | None:
    needs = needs_to_fuse(function, chain)
    edits = None if needs is None else fusing_edits(function, chain)
    allowed = (Promises(function), Promises(function, assume=True))
    promises = next((each for each in allowed if edits and each.can_meet(needs or ())), None)
    if not promises or not edits:
        return None
    names, span = listed(array.name for array in chain.arrays), function.file.span
    fix = Fix(
        f"fuse {len(chain.loops)} loops, and keep one element of {names}",
        edits,
        claims=(chain.span, *(span(array.declaration) for array in chain.arrays)),
        promise=0.85 if has_scratch(context) else 0.5,
        bundles=("all",),
        relies_on=relied_on(function, chain),
        saves_loads=True,
    )
    return promises.carried_by(fix, needs or ())
