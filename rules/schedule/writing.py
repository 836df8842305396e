"""The fix that puts a window into an order, and its parts that read well by themselves."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from regfix.analysis.flow.series import series_over
from regfix.analysis.pressure import scheduling
from regfix.analysis.pressure.scheduling import Graph, Order
from regfix.rewrite import motion
from regfix.rewrite.context import listed
from regfix.rewrite.motion import Landing
from regfix.rewrite.restrict_for_moves import Promises
from regfix.rule import Fix
from regfix.source.edit import Span

from .windows import Window

# In runs of statements that move together. An order with more than the last is not taken apart.
_MOST_MOVES, _MOST_TAKEN_APART = 2, 8


def fix_for(window: Window, graph: Graph, order: Order, promises: Promises) -> Fix:
    fix = _fix(window, order, promises)
    orders = dict.fromkeys(_parts(window, graph, order)) if fix.cost else {}
    parts = (_fix(window, each, promises) for each in orders if list(each) != sorted(each))
    return replace(fix, simpler=tuple(each for each in parts if not each.cost))


def _parts(window: Window, graph: Graph, order: Order) -> Iterator[Order]:
    """With one or two of its moves, and the rest undone as far as those allow."""
    runs = (run for landing in _landings(window, order) for run in motion.stretches(landing))
    moves = [set(map(window.statements.index, run)) for run in runs]
    for count in range(1, _MOST_MOVES + 1) if len(moves) <= _MOST_TAKEN_APART else ():
        for kept in combinations(moves, count):
            undone = set[int]().union(*(move for move in moves if move not in kept))
            yield scheduling.returned(graph, order, undone)


def _landings(window: Window, order: Order) -> list[Landing]:
    statements = window.statements
    # Loops stay where they can, since other rules put pragmas before them.
    sizes = [1 if statement.is_simple else len(statements) for statement in statements]
    moved = {statements[place] for place in scheduling.moved_in(order, sizes)}
    return list(motion.landings([statements[place] for place in order], moved))


def _count(window: Window, moves: list[Landing]) -> int:
    """Those of one series count once, as a reader sees them to be alike."""
    firsts = (run[0] for move in moves for run in motion.stretches(move))
    kinds = (series_over(window.function, each.span) or [[each]] for each in firsts)
    return len({kind[0][0] for kind in kinds})


def _fix(window: Window, order: Order, promises: Promises) -> Fix:
    statements, file, moves = window.statements, window.function.file, _landings(window, order)
    is_many = _count(window, moves) > _MOST_MOVES
    moves = motion.explained(moves)
    edits, moved = motion.edits_for(file, moves), sum(len(move.statements) for move in moves)
    first, last = statements[0], statements[-1]
    summary = f"reorder {moved} of the {len(statements)} statements from line {first.line}"
    if renamed := window.renaming.needed(order):
        edits += tuple(edit for version in renamed for edit in window.renaming.edits(version))
        summary += f", renaming {listed(version.variable.name for version in renamed)}"
    fix = Fix(
        summary,
        edits,
        cost=motion.SCATTERED if is_many or motion.breaks_series(window.function, moves) else None,
        claims=(Span(file.path, motion.lines_of(first).start, motion.lines_of(last).end),),
    )
    return promises.carried_by(fix, window.needs_of(order))
