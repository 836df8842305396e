"""Loads wait behind work that the compiler will not move them past.

A compiler starts loads early, so that their waits overlap, but only within straight-line code. A
branch, a loop or a store that may alias stops it. So does a division or a call, which hides a
branch. A kernel that waits for memory can gain by spending registers on the loads beyond them.

```cuda
double u = flux[i] / rho;
a[i] = keep * a[i] + u;
b[i] = keep * b[i] - u;
```

becomes

```cuda
const auto a_early = a[i];
const auto b_early = b[i];
double u = flux[i] / rho;
a[i] = keep * a_early + u;
b[i] = keep * b_early - u;
```

No figure of a compiler's shows the gain, so only `regfix tune` tries this. It takes numbers that
are read by a subscript of a pointer parameter. A load never leaves its block, or passes a way out
of it, so nothing is loaded that was not before.

**Safe** and **unsafe** on the same terms as `early-definition`: a load that passes a store through
another pointer carries the `__restrict__` that keeps the two apart.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from tree_sitter import Node

from regfix.analysis.effects.events import Space
from regfix.analysis.effects.summary import effects_of
from regfix.analysis.effects.uses import Usage, usage_of
from regfix.analysis.flow.dependence import Need, needs_to_swap
from regfix.analysis.flow.statements import Block, Statement, blocks_of
from regfix.rewrite.context import listed
from regfix.rewrite.hoisting import may_go_first, statement_of
from regfix.rewrite.lines import is_plain_block, lines_before
from regfix.rewrite.motion import LONGEST_MOVE, is_pinned
from regfix.rewrite.names import Names
from regfix.rewrite.restrict_for_moves import Promises
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.programming_model import Flag
from regfix.semantic.queries import as_given, has_open_type, resolved
from regfix.semantic.symbols import means_the_same
from regfix.semantic.types import Kind
from regfix.source.edit import Edit, Span
from regfix.source.syntax import find, holds, operator, text, walk

_MOST_SITES, _MOST_LOADS, _MOST_TRIED = 3, 16, 64


class _Load(Statement):
    """A subscript, as if it were a statement of its own."""

    @cached_property
    def is_wall(self) -> bool:
        return False

    @property
    def node(self) -> Node:
        return self.nodes[0]


@dataclass(frozen=True)
class _Site:
    # What the loads go before.
    at: Statement
    # In order, with what lets each pass the stores on its way.
    loads: dict[_Load, frozenset[Need]]

    @property
    def elements(self) -> list[str]:
        return list(dict.fromkeys(text(load.node) for load in self.loads))


@rule("late-load", __doc__, timed_only=True)
def find_late_loads(function: Function, context: Context) -> Iterator[Finding]:
    proven, assumed = Promises(function), Promises(function, assume=True)
    fresh = Names(function).fresh
    # Fixes that take the same load clash, so they can share its name.
    name_of = cache(lambda load: fresh(text(next(find(load, "identifier"))), "early"))
    for promises in (proven, assumed):
        sites = [site for block in blocks_of(function) for site in _sites(block, promises)]
        for site in sorted(sites, key=lambda site: -len(site.elements))[:_MOST_SITES]:
            needs = (need for each in site.loads.values() for need in each)
            fix = promises.carried_by(_fix(function, site, name_of), needs)
            if promises is proven or fix.assumption:
                message = f"loading {listed(site.elements)} has to wait for this"
                yield Finding(site.at.span, message, (fix,))
        if not proven.refused:
            return


def _sites(block: Block, promises: Promises) -> Iterator[_Site]:
    """For each set of loads, the highest obstacle that they can pass."""
    statements = block.statements
    if not is_plain_block(block.node) or any(Flag.ENTERED in s.effects.flags for s in statements):
        return
    reaching: dict[int, dict[_Load, frozenset[Need]]] = {}
    for place, load in list(_first_loads(statements))[:_MOST_TRIED]:
        for above, needs in _way_up(statements, place, load, promises):
            reaching.setdefault(above, {})[load] = needs
    taken: set[_Load] = set()
    for place in sorted(reaching):
        loads = dict(list(reaching[place].items())[:_MOST_LOADS])
        if loads.keys() != taken and _is_obstacle(statements[place]):
            taken = set(loads)
            yield _Site(statements[place], loads)


def _first_loads(statements: Sequence[Statement]) -> Iterator[tuple[int, _Load]]:
    """With their places. A compiler reuses what it has loaded, so repeats are left to it."""
    seen: set[str] = set()
    for place, statement in enumerate(statements):
        if not statement.is_simple or statement.effects.flags or is_pinned(statement):
            continue
        outer = None
        for node in find(statement.nodes[0], "subscript_expression"):
            is_new = text(node) not in seen and not (outer and holds(outer, node))
            if is_new and _is_plain_load(statement, node):
                seen.add(text(outer := node))
                yield place, _Load(statement.function, (node,))


def _is_plain_load(statement: Statement, node: Node) -> bool:
    """Whether a copy of it, made just ahead of its statement, can stand in for it."""
    function, whole = statement.function, statement.nodes[0]
    effects = effects_of(function, node)
    if not effects.is_pure or {region.space for region in effects.loads} != {Space.POINTEE}:
        return False
    found = [as_given(each) for _, each in resolved(function, node)]
    if not all(each.op is Op.INDEX and each.type.kind in (Kind.INT, Kind.FLOAT) for each in found):
        return False
    if has_open_type(function, node) or usage_of(function, node) is not Usage.READ:
        return False
    return statement_of(function, node) == whole and may_go_first(function, node, whole)


def _way_up(
    statements: Sequence[Statement], place: int, load: _Load, promises: Promises
) -> Iterator[tuple[int, frozenset[Need]]]:
    """The places above that it can reach, and what that needs."""
    needs = frozenset[Need]()
    for above in range(place - 1, max(place - LONGEST_MOVE, 0) - 1, -1):
        other = statements[above]
        more = None if other.effects.jumps else needs_to_swap(other, load)
        if more is None or not promises.can_meet(more):
            return
        if not means_the_same(load.function, text(load.node), other.span.start, load.span.start):
            return
        needs |= more
        yield above, needs


def _is_obstacle(statement: Statement) -> bool:
    if statement.effects.stores or not statement.is_simple:
        return True
    inside = (each for node in statement.nodes for each in walk(node))
    return any(each.type == "call_expression" or operator(each) in ("/", "/=") for each in inside)


def _fix(function: Function, site: _Site, name_of: Callable[[Node], bytes]) -> Fix:
    file, lines, edits = function.file, [], []
    for load in site.loads:
        name = name_of(load.node)
        lines.append(b"const auto %s = %s;" % (name, file.data[load.span.start : load.span.end]))
        edits.append(Edit.replace(load.span, name))
    spans = tuple(load.span for load in site.loads)
    return Fix(
        f"load {listed(site.elements)} before line {site.at.line}",
        (lines_before(file, site.at.nodes[0], lines), *edits),
        claims=(Span(file.path, site.at.span.start, spans[-1].end),),
        promise=min(0.15 + 0.03 * len(spans), 0.4),
        relies_on=spans,
    )
