"""A stretch of straight-line code could run in an order that keeps fewer values live.

Long bodies, as in stencil and lattice codes, are often written stage by stage: every load, then
every sum, then every store. Finishing one result before starting the next frees registers sooner.

```cuda
double a = x[i] * w, b = y[i] * w;
double p = sin(a);
double q = sin(b);
u[i] = p * a;
v[i] = q * b;
```

becomes

```cuda
double a = x[i] * w, b = y[i] * w;
double p = sin(a);
u[i] = p * a;
// Done this late, so that fewer values need registers at once.
double q = sin(b);
v[i] = q * b;
```

A beam search orders the statements by an estimate of their live registers, which counts types,
uniform values, and the loads and addresses that the compiler keeps for reuse. Moves that save
nothing are undone. Those orders go to the compiler to be judged, with a few seeded samples of the
orders that are as good by the estimate. Loops and branches move whole, and their bodies are ordered
by themselves. A reused temporary gets a second name where two of its values would overlap. No
expression changes, so no arithmetic is reassociated.

**Safe** and **unsafe** on the same terms as `early-definition`: an order that needs pointers not to
overlap carries the `__restrict__` that says so. One that makes more than two moves, or breaks up
a series of like statements, is a **trade**, since it scatters what the author kept together. If
such an order wins, its moves are tried singly and in pairs. A comment says why code stands there.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from math import inf
from random import Random

from regfix.analysis.launch.aliasing import restricted_in
from regfix.analysis.pressure import scheduling
from regfix.analysis.pressure.liveness import liveness_of
from regfix.analysis.pressure.scheduling import Graph, Order
from regfix.rewrite.context import wants_registers
from regfix.rewrite.restrict_for_moves import Promises
from regfix.rule import Context, Finding, rule
from regfix.semantic.function import Function

from .windows import Window, windows_of
from .writing import fix_for

# The beam narrows as a function grows, which keeps the time near linear.
_WIDEST_BEAM, _BEAM_BUDGET = 16, 4000
# A window matters if it holds this share of the function's peak.
_HOT = 0.6
# Estimated registers from which a window is likely to be what limits a kernel.
_PRESSURED = 24
# In registers times statements: what a move must save to be worth its lines of the diff.
_LEAST_SAVING = 3.0
# Compilers reorder again from the order that they are given, so an equal peak is still a chance.
_LEAST_AREA_GAIN = 0.02
_SAMPLES, _SAMPLE_CHANCE = 6, 0.28


@dataclass(frozen=True)
class _Proposal:
    # How it was found. Windows are first tried together by this.
    method: str
    graph: Graph
    order: Order
    promises: Promises
    # That it helps, if the window is what limits the kernel.
    chance: float


@rule("schedule", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if not wants_registers(context):
        return
    windows = [w for w in windows_of(function) if w.peak >= _HOT * liveness_of(function).peak]
    length = sum(len(window.statements) for window in windows)
    width = max(min(_BEAM_BUDGET // max(length, 1), _WIDEST_BEAM), 1)
    for window in windows:
        proposals = list(_leaner(window, width))
        # A helper's own peak leaves out what its callers hold, so length counts too.
        if context.measurements and max(window.peak, len(window.statements)) >= _PRESSURED / 2:
            proposals += _equally_lean(window, width)
        alike: dict[Order, list[_Proposal]] = defaultdict(list)
        for proposal in proposals:
            order = scheduling.returned(proposal.graph, proposal.order, window.bare_declarations)
            if list(order) != sorted(order):
                alike[order].append(proposal)
        fixes = [
            replace(
                fix_for(window, each[0].graph, order, each[0].promises),
                promise=each[0].chance * min(window.peak / _PRESSURED, 1.0),
                bundles=tuple(proposal.method for proposal in each),
            )
            for order, each in alike.items()
        ]
        if fixes:
            first, last = window.statements[0], window.statements[-1]
            lines = f"lines {first.line} to {function.file.line(last.span.end - 1)}"
            message = f"the order of {lines} may hold more registers than needed"
            fixes.sort(key=lambda fix: (bool(fix.assumption), -fix.promise))
            yield Finding(first.span, message, tuple(fixes))


def _leaner(window: Window, width: int) -> Iterator[_Proposal]:
    """The orders that the estimate prefers to the written one."""
    function = window.function
    declared = restricted_in(function)
    graphs: list[Graph] = []
    for safety, promises in (("safe", Promises(function)), ("unsafe", Promises(function, True))):
        # The `restrict` rule may add qualifiers, and then the compiler keeps other things live.
        for model, added in (("as declared", []), ("restricted", promises.addable())):
            graph = window.graph(promises, declared.union(added))
            if graph not in graphs:
                graphs.append(graph)
                for method, order, chance in _searched(graph, width):
                    yield _Proposal(f"{safety}, {model}, {method}", graph, order, promises, chance)


def _searched(graph: Graph, width: int) -> Iterator[tuple[str, Order, float]]:
    written = list(graph.profile(range(len(graph))))
    found = {
        "top down": scheduling.top_down(graph, width),
        "bottom up": scheduling.bottom_up(graph, width),
    }
    orders = {name: scheduling.tidied(graph, order, _LEAST_SAVING) for name, order in found.items()}
    orders["fewest moves"] = scheduling.tidied(graph, min(orders.values(), key=graph.peak), inf)
    for name, order in orders.items():
        profile = list(graph.profile(order))
        is_leaner = sum(profile) < sum(written) * (1 - _LEAST_AREA_GAIN)
        if max(profile) < max(written) or (max(profile) == max(written) and is_leaner):
            gain = 1 - max(profile) / max(*written, 1)
            # The further an order strays from the written one, the less the estimate is trusted.
            strayed = len(scheduling.moved_in(order, [1] * len(order))) / len(order)
            yield name, order, min(0.3 + gain, 0.6) * (1 - strayed)


def _equally_lean(window: Window, width: int) -> Iterator[_Proposal]:
    """Orders that the estimate cannot tell apart often compile an occupancy step apart."""
    promises = Promises(window.function)
    graph = window.graph(promises, restricted_in(window.function))
    starts = cycle((scheduling.bottom_up(graph, width), scheduling.top_down(graph, width)))
    for seed in range(min(width, _SAMPLES)):
        order = scheduling.shaken(graph, next(starts), Random(seed))
        yield _Proposal(f"sample {seed}", graph, order, promises, _SAMPLE_CHANCE)
