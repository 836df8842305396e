"""Changes how far a loop is unrolled.

An unrolled loop lets the compiler start the loads of many trips at once, and each load holds a
register until it is used. Unrolling less frees them. Now and then unrolling in full does too,
because the counter and the addresses that follow it become constants.

```cpp
#pragma unroll 64
for (int k = 0; k < 64; k++) best = min(best, row[k] + column[k]);
```

becomes

```cpp
#pragma unroll 4  // more would take too many registers
for (int k = 0; k < 64; k++) best = min(best, row[k] + column[k]);
```

The factors tried are 1, 2, 4, 8 and all trips, for single loops and for all of a kernel's loops
together. A loop whose counter indexes a local array is rolled up only in a kernel that already
spills, since that puts the array in scratch. `regfix tune` also tries 4, 8 and 16 on an innermost
loop that is unrolled less.

The edit is always safe. Unrolling less is always a trade: fewer loads overlap, and most kernels
run slower for it even at a higher occupancy. Let `regfix tune` or `--bench` decide.
"""

from collections.abc import Iterator

from regfix.analysis.flow.loops import Loop, loops_of
from regfix.analysis.flow.subscripts import arrays_around
from regfix.fix import Fix
from regfix.rewrite.context import has_spills, wants_registers
from regfix.rewrite.pragmas import FULLY, hint_of, unroll_edit
from regfix.rule import Context, Finding, rule
from regfix.semantic.function import Function

_MOST_LOOPS = 32
# In operations, once unrolled: below the first nothing is held, above the second code explodes.
_LIGHTEST, _HEAVIEST = 12, 4000
# The operations of an unrolled loop that is likely to be the kernel's peak.
_HEAVY = 300
# NVIDIA's compiler unrolls a loop of unknown count this far by itself.
_RUNTIME_FACTOR = 4
_PROMISES = {1: 0.42, 4: 0.3, 2: 0.26, 8: 0.2}
_WIDER = (4, 8, 16)
_WHY = "more would take too many registers"
_COST = "less unrolling overlaps fewer loads, which is usually slower"


@rule("unroll", __doc__, measured_only=True, for_any_type=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if not wants_registers(context) or not loops_of(function):
        return
    lightest = _LIGHTEST if context.measurements else _HEAVY
    loops = [loop for loop in loops_of(function) if _size(loop) >= lightest]
    indexing = _indexing_loops(function) if loops else set()
    for loop in sorted(loops, key=_size, reverse=True)[:_MOST_LOOPS]:
        downwards = _downwards(loop, loop in indexing, has_spills(context))
        if fixes := (*downwards, *_upwards(loop, context.timed)):
            keyword = function.file.span(loop.node.children[0])
            yield Finding(keyword, "an unrolled loop holds the loads of many trips at once", fixes)


def _factor(loop: Loop) -> int:
    """How far it may be unrolled as it stands."""
    hint = hint_of(loop)
    if hint and hint.factor:
        return hint.factor
    return loop.copies if loop.is_fixed else _RUNTIME_FACTOR


def _size(loop: Loop) -> int:
    return loop.weight * max(_factor(loop), loop.copies)


def _indexing_loops(function: Function) -> set[Loop]:
    """Those that keep an array in registers, be it the function's own or a caller's."""
    arrays = arrays_around(function)
    return {loop for indexing in arrays if not indexing.dynamic for loop in indexing.loops}


def _downwards(loop: Loop, indexes_array: bool, spills: bool) -> Iterator[Fix]:
    if indexes_array and not spills:
        return
    share = min(0.3 + _size(loop) / _HEAVY, 1.0) * (0.9 if indexes_array else 1.0)
    for factor, promise in _PROMISES.items():
        is_useful = factor < _factor(loop) and (factor == 1 or not indexes_array)
        if is_useful and (edit := unroll_edit(loop, factor, _WHY)):
            summary = f"unroll {loop.title} by {factor}"
            yield Fix(
                summary if factor > 1 else f"keep {loop.title} rolled",
                (edit,),
                cost=_COST,
                promise=promise * share,
                bundles=_bundles(loop, factor, indexes_array, spills),
            )


def _bundles(loop: Loop, factor: int, indexes_array: bool, spills: bool) -> tuple[str, ...]:
    everything = ("every loop rolled",) if factor == 1 and spills else ()
    if indexes_array:
        return everything
    outermost = loop
    while outermost.parent:
        outermost = outermost.parent
    nest = (f"the nest at {loop.function.name}:{outermost.line}",) if factor == 1 else ()
    return (f"by {factor}", *nest, *everything)


def _upwards(loop: Loop, timed: bool) -> Iterator[Fix]:
    is_small = loop.is_fixed and (loop.trips or 0) <= 64 and _size(loop) <= _HEAVIEST
    if is_small and (edit := unroll_edit(loop, FULLY)):
        yield Fix(f"unroll {loop.title} in full", (edit,), promise=0.1, bundles=("in full",))
    for factor in _WIDER if timed and not is_small and not loop.children else ():
        is_wider = factor >= _factor(loop) and loop.weight * factor <= _HEAVIEST
        if is_wider and (edit := unroll_edit(loop, factor)):
            yield Fix(f"unroll {loop.title} by {factor}", (edit,), promise=0.15)
