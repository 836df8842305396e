"""Makes the compiler compute or load a value where it is used, instead of holding it.

A compiler moves whatever a loop does not change in front of the loop, and keeps any result that
it will need again. Each such value holds a register for all that time. An empty `asm` that claims
to change the inputs, or memory, emits no instruction and makes the compiler do the work in place.

```cpp
for (int i = 0; i < terms; i++) {
  // Compiler barrier: recomputing what follows from `radius` and `angle` saves registers.
#if defined(__CUDA_ARCH__)
  asm volatile("" : "+f"(radius), "+f"(angle));
#endif
  switch (kind[i]) { /* thirty formulas of radius and angle, of which one is needed */ }
}
```

The `asm` goes at the top of a loop, or between statements that repeat a calculation or a load.
Where a variable is used before and after the kernel's peak, and is a load of memory that no thread
stores to or a little integer arithmetic, it is also assigned again just before its late use.
All of this is guarded, so host compilers and other GPUs do not see it. A `const` on such a variable
is dropped where nothing depends on it, which makes the edit a trade.

The edit is always safe, though the compiler may then fuse other products with their additions. In
a kernel with no spills it is a trade: on NVIDIA it was timed and mostly lost, and anywhere it is
hard to maintain.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from tree_sitter import Node

from regfix.analysis.flow.loops import Folding, Loop, loops_around, loops_of
from regfix.analysis.flow.variables import offset_of
from regfix.analysis.pressure.invariants import Held, Place, hoistable, reused
from regfix.fix import Fix
from regfix.gpu.targets import Vendor
from regfix.rewrite.asm_barrier import (
    GUARDS,
    can_hide,
    const_cost,
    hiding_edits,
    takes_asm,
    written_types,
)
from regfix.rewrite.context import has_spills, listed, vendors, wants_registers
from regfix.rewrite.lines import is_plain_block
from regfix.rule import Context, Finding, rule
from regfix.semantic.function import Function
from regfix.source.edit import Span
from regfix.source.lexing import identifiers
from regfix.source.syntax import walk

from .reloading import revivals

_MOST_SITES, _MOST_PLACES = 4, 10
# In operations held. Less is not worth a compile; more is likely to be the kernel's peak.
_LEAST, _PLENTY = 10, 120
_FEW_REPEATS = 16
_OBSCURE = "an `asm` barrier is hard to maintain, and there are no spills to pay for it"
_COST = "the work is repeated instead of kept, which may take longer"


@dataclass(frozen=True)
class _Site:
    # The statement that the `asm` goes before.
    at: Node
    held: Held
    is_loop: bool
    promise: float


@rule("rematerialize", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if not wants_registers(context) or set(vendors(context, function)) - set(GUARDS):
        return
    least = _LEAST if context.measurements else _PLENTY
    for sites in (_loop_sites(function), _cuts(function)):
        worthy = [s for s in sites if s.held.weight >= least and takes_asm(function, s.at)]
        for site in sorted(worthy, key=lambda site: -site.promise)[:_MOST_SITES]:
            if fixes := tuple(_fixes(function, site, context)):
                start = "before this loop" if site.is_loop else "earlier"
                message = f"values that are computed {start} may be held in registers here"
                yield Finding(function.file.span(site.at), message, fixes)
    if context.measurements:
        yield from _late_uses(function, context)


def _late_uses(function: Function, context: Context) -> Iterator[Finding]:
    targeted = vendors(context, function)
    for late, found in revivals(function).items():
        is_writable = partial(can_hide, function, at=late, vendors=targeted)
        usable = [each for each in found if is_writable(each.target) and is_writable(each.hidden)]
        if not usable or not takes_asm(function, late):
            continue
        hidden = list(dict.fromkeys(each.hidden for each in usable))
        reloads = any(each.is_load for each in usable)
        stores = [(each.target, each.value) for each in usable]
        first = min(each.value.start_byte for each in usable)
        names = listed([each.target.written for each in usable])
        # NVIDIA's assembler sees through the `asm`, and often merges the two loads again.
        share = 0.4 if reloads and targeted == [Vendor.NVIDIA] else 1.0
        fix = Fix(
            f"{'reload' if reloads else 'recompute'} {names} here",
            hiding_edits(function, late, targeted, hidden, then=stores),
            cost=_cost(context, targeted, is_heavy=reloads)
            or const_cost(function, [*hidden, *(each.target for each in usable)]),
            claims=(Span(function.file.path, first, late.start_byte + 1),),
            promise=share * min(0.15 + 0.05 * len(usable), 0.45),
            bundles=("late uses",),
            relies_on=written_types(function, (place.variable for place in hidden)),
        )
        yield Finding(function.file.span(late), f"{names} must be held through the peak", (fix,))


def _cost(context: Context, targeted: Sequence[Vendor], *, is_heavy: bool) -> str | None:
    if has_spills(context):
        return None
    return _COST if is_heavy or Vendor.NVIDIA in targeted else _OBSCURE


def _loop_sites(function: Function) -> Iterator[_Site]:
    for loop in loops_of(function):
        if loop.weight >= _LEAST and (first := _first_statement(loop)):
            held = hoistable(loop)
            # A light loop of known count is unrolled, and nothing is left to hoist out of.
            stays = not loop.is_fixed or loop.weight * loop.copies > 300
            yield _Site(first, held, True, _likelihood(held) * (0.65 if stays else 0.25))


def _first_statement(loop: Loop) -> Node | None:
    if loop.body.type != "compound_statement":
        # It gets braces, which would also take in the later statements of a macro.
        words = identifiers(loop.body.text or b"")
        macros = loop.function.program.macros
        bodies = (m.body for name in macros.names_behind(words) for m in macros.definitions(name))
        return None if loop.children or any(b";" in body for body in bodies) else loop.body
    return next(iter(loop.body.named_children), None)


def _cuts(function: Function) -> Iterator[_Site]:
    """In each long block, where most is held, and the same on either side of that."""
    for block in filter(is_plain_block, walk(function.body)):
        statements = block.named_children
        if len(statements) < 3 or block.end_byte - block.start_byte < 300:
            continue
        held = reused(function, block)
        best = _heaviest(held, range(len(held)))
        yield _Site(statements[best], held[best], False, 0.45 * _likelihood(held[best]))
        for side in (range(best // 2 + 1), range((best + len(held)) // 2 + 1, len(held))):
            if side and (cut := _heaviest(held, side)) != best:
                yield _Site(statements[cut], held[cut], False, 0.25 * _likelihood(held[cut]))


def _heaviest(held: Sequence[Held], among: range) -> int:
    return max(among, key=lambda cut: (held[cut].weight, cut))


def _likelihood(held: Held) -> float:
    return 0.25 + 0.75 * held.weight / (held.weight + _PLENTY)


def _fixes(function: Function, site: _Site, context: Context) -> Iterator[Fix]:
    targeted = vendors(context, function)
    # Hiding what unrolling would make a constant only keeps it from becoming one.
    folding = Folding(function)
    inputs = site.held.inputs
    in_order = sorted(inputs, key=lambda p: (offset_of(p.variable), p.node.start_byte))
    by_weight = sorted(in_order, key=lambda place: -inputs[place])
    ranked = (place for place in by_weight if folding.of(place.node) is None)
    places = [p for p in ranked if can_hide(function, p, site.at, targeted)][:_MOST_PLACES]
    is_costly = site.held.repeated > _FEW_REPEATS
    kind = "loops" if site.is_loop else "repeats"
    line = function.file.line(site.at.start_byte)
    where = f"in {loops_around(function, site.at)[0].title}" if site.is_loop else f"at line {line}"

    def fix(hidden: Sequence[Place], share: float, *bundles: str) -> Fix:
        names = listed([place.written for place in hidden])
        return Fix(
            f"recompute what follows from {names}" if hidden else f"reload values {where}",
            hiding_edits(function, site.at, targeted, hidden, memory=not hidden),
            cost=_cost(context, targeted, is_heavy=is_costly or not hidden)
            or const_cost(function, hidden),
            # No definition may be moved across the `asm` that names it.
            claims=(Span(function.file.path, site.at.start_byte, site.at.start_byte + 1),),
            promise=site.promise * share,
            bundles=bundles,
            relies_on=written_types(function, (place.variable for place in hidden)),
        )

    is_mostly_loads = site.held.loads > sum(site.held.inputs[place] for place in places) / 2
    if places:
        yield fix(places, 0.7 if is_mostly_loads else 1.0, f"values in {kind}")
    if site.held.loads >= _LEAST:
        yield fix((), 1.0 if is_mostly_loads else 0.6, f"memory in {kind}")
    mutable = [place for place in places if not const_cost(function, [place])]
    if mutable[1:] and mutable != places:
        yield fix(mutable, 0.6)
    if len(places) > 1:
        yield fix(places[:1], 0.5)
    if len(places) > 4:
        yield fix(places[: len(places) // 2], 0.4)
