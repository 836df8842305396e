"""A value is computed long before its first use, or used long after it could be.

A value holds its registers from its definition to its last use. Compilers shorten such ranges by
themselves, but they start from the order of the source, and cannot pass a store that may alias.

```cuda
double decay = 1.0 - 0.5 * dt * t;
for (int k = 0; k < width; ++k) sum += row[k] * row[k];
out[t] = decay * sum;
```

becomes

```cuda
for (int k = 0; k < width; ++k) sum += row[k] * row[k];
double decay = 1.0 - 0.5 * dt * t;
out[t] = decay * sum;
```

A definition moves down to its first use: past loops, into the one branch that uses it, and never
into a loop. The definitions that serve only it go along. A statement that is the last use of a
value moves up. Comments travel with their statements, and a measured move gets its own. A
series of like statements, as for x, y and z, moves whole where it can; to break one up is a
**trade**. `--no-verify` makes the other safe downward moves.

**Safe** when the statement and all that it passes are independent, in every `#if` branch and
through every macro and call. No access to memory passes a barrier, fence, atomic, warp operation,
`volatile` access or unknown call, and no access to shared memory passes a store to any of it. Where
the move needs two pointers not to overlap, it carries the `__restrict__` that says so.

**Unsafe** when that `__restrict__` is not proven. If a launch refutes it, there is no move.

Functions with a `goto` are left alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from regfix.analysis.flow.variables import offset_of
from regfix.rewrite.context import listed, wants_registers
from regfix.rewrite.motion import SCATTERED, Landing, breaks_series, edits_for, explained
from regfix.rewrite.restrict_for_moves import Promises
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function
from regfix.source.edit import Span

from .hoist import Rise, rises
from .sink import Sinking

_MOST_RISES = 3


@rule("early-definition", __doc__)
def find(function: Function, context: Context) -> Iterator[Finding]:
    promise = 0.15 if wants_registers(context) else 0.02
    proven, assumed = Promises(function), Promises(function, assume=True)
    is_measured = bool(context.measurements)
    yield from _downward(function, proven, promise, is_measured)
    if proven.refused:
        moves = _downward(function, assumed, promise, is_measured)
        yield from (finding for finding in moves if finding.fixes[0].assumption)
    found = {rise.landing: rise for each in (proven, assumed) for rise in rises(function, each)}
    for rise in sorted(found.values(), key=lambda rise: -rise.saving)[:_MOST_RISES]:
        yield _upward(function, assumed, rise, promise)


def _downward(
    function: Function, promises: Promises, promise: float, is_measured: bool
) -> Iterator[Finding]:
    singly = list(_sunk(Sinking(function, promises, keeps_series=False), promise, is_measured))
    broken = [claim for each in singly if each.fixes[0].cost for claim in each.fixes[0].claims]
    yield from (each for each in singly if is_measured or not each.fixes[0].cost)
    if broken:
        for each in _sunk(Sinking(function, promises, keeps_series=True), promise, is_measured):
            if any(map(each.fixes[0].claims[0].overlaps, broken)):
                yield each


def _sunk(sinking: Sinking, promise: float, is_measured: bool) -> Iterator[Finding]:
    function = sinking.function
    for claim, moves in _clusters(sinking.settle()):
        is_scattered = not sinking.keeps_series and breaks_series(function, moves)
        statements = sorted((s for move in moves for s in move.statements), key=lambda s: s.span)
        variables = (sorted(s.defines, key=offset_of) for s in statements)
        names = list(dict.fromkeys(variable.name for each in variables for variable in each))
        verb, use = ("is", "its first use") if len(names) == 1 else ("are", "their first uses")
        fix = Fix(
            f"move {listed(names)} down to {use}",
            edits_for(function.file, explained(moves) if is_measured else moves),
            cost=SCATTERED if is_scattered else None,
            claims=(claim,),
            promise=promise,
            bundles=("singly",) * (not sinking.keeps_series) + ("down",) * (not is_scattered),
        )
        needs = (need for statement in statements for need in sinking.needs[statement])
        fix = sinking.promises.carried_by(fix, needs)
        fix = replace(fix, blind=not (fix.assumption or fix.cost))
        message = f"{listed(names)} {verb} defined well before {use}"
        yield Finding(statements[0].span, message, (fix,))


def _clusters(landings: Iterable[Landing]) -> Sequence[tuple[Span, list[Landing]]]:
    """Moves that cross each other were judged together, so they are made together."""
    clusters: list[tuple[Span, list[Landing]]] = []
    for landing in sorted(landings, key=lambda landing: landing.claim):
        claim, moves = landing.claim, list[Landing]()
        if clusters and claim.start <= clusters[-1][0].end:
            earlier, moves = clusters.pop()
            claim = Span(claim.path, earlier.start, max(earlier.end, claim.end))
        moves.append(landing)
        clusters.append((claim, moves))
    return clusters


def _upward(function: Function, promises: Promises, rise: Rise, promise: float) -> Finding:
    statement, names = rise.landing.statements[0], listed(rise.ended)
    fix = Fix(
        f"move line {statement.line} up, to end {names} sooner",
        edits_for(function.file, explained([rise.landing])),
        cost=SCATTERED if breaks_series(function, [rise.landing]) else None,
        claims=(rise.landing.claim,),
        promise=promise,
        bundles=("up",),
    )
    message = f"this last use keeps {names} live from line {function.file.line(rise.landing.at)} on"
    return Finding(statement.span, message, (promises.carried_by(fix, rise.needs),))
