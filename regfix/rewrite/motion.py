"""The edits that move whole lines, with their comments and pragmas."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby, pairwise
from math import inf

from regfix.analysis.flow.series import series_over
from regfix.analysis.flow.statements import Statement
from regfix.semantic.function import Function
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile

# In statements. A shorter move is noise in a diff; a longer one is not looked for.
SHORTEST_MOVE, LONGEST_MOVE = 3, 200
_SHORTEST_PARAGRAPH = 3
SCATTERED = "it scatters statements that a reader would keep together"


@dataclass(frozen=True)
class Landing:
    """Statements that end up together, at an offset of the file as it is."""

    statements: tuple[Statement, ...]
    at: int
    # Their new indentation, if they land in another block.
    indent: bytes | None = None
    # A comment to go above them.
    why: str | None = None

    @property
    def claim(self) -> Span:
        spans = [lines_of(statement) for statement in self.statements]
        start = min(self.at, *(span.start for span in spans))
        return Span(spans[0].path, start, max(self.at, *(span.end for span in spans)))

    def edits(self, file: SourceFile) -> Iterator[Edit]:
        yield Edit.insert(file.path, self.at, *self._pieces(file))
        yield from (Edit.replace(lines_of(statement)) for statement in self.statements)

    def _pieces(self, file: SourceFile) -> Iterator[bytes | Span]:
        """Whole paragraphs keep the blank lines around and between them."""
        end = layout.newline(file, self.at)
        gaps = {0: False}
        for run in stretches(self):
            spans, first = [lines_of(each) for each in run], len(gaps) - 1
            is_set_off = _is_blank(file, spans[0].start - 1) and _is_blank(file, spans[-1].end)
            is_long = file.data.count(b"\n", spans[0].start, spans[-1].end) >= _SHORTEST_PARAGRAPH
            gaps[first] |= is_set_off and is_long
            gaps |= {first + n: a.end < b.start for n, (a, b) in enumerate(pairwise(spans), 1)}
            gaps[first + len(run)] = is_set_off and is_long
        above, below = _line_at(file, self.at - 1), _line_at(file, self.at)
        gaps[0] &= bool(above) and not above.endswith(b"{")
        gaps[len(self.statements)] &= bool(below) and not below.startswith(b"}")
        yield from [end] * gaps[0]
        if self.why:
            indent = self.indent or layout.indent(file, self.statements[0].span.start)
            yield indent + f"// {self.why}".encode() + end
        for place, statement in enumerate(self.statements, 1):
            yield from _indented(file, statement, self.indent)
            yield from [end] * gaps[place]


def lines_of(statement: Statement) -> Span:
    assert statement.lines is not None, "a statement with no lines of its own is never moved"
    return statement.lines


def is_pinned(statement: Statement) -> bool:
    """Whether it stays put. A finding covers many lines, so a NOLINT on one is heeded here."""
    if statement.is_wall:
        return True
    lines = lines_of(statement)
    return b"NOLINT" in statement.function.file.data[lines.start : lines.end]


def landings(order: Sequence[Statement], moved: Collection[Statement]) -> Iterator[Landing]:
    """Where the moved statements of a new order go, among those that stay."""
    place = 0
    for is_moved, group in groupby(order, key=lambda statement: statement in moved):
        run = tuple(group)
        if is_moved:
            above = order[place - 1].lines if place else None
            below = order[place + len(run)].lines if place + len(run) < len(order) else None
            rises = bool(above and above.end <= min(lines_of(s).start for s in run))
            if above and (rises or not below):
                yield Landing(run, above.end)
            else:
                yield Landing(run, (below or lines_of(run[0])).start)
        place += len(run)


def explained(moves: Sequence[Landing]) -> list[Landing]:
    """With comments, or a reader would undo them. More than two share one."""
    first, *others = sorted(moves, key=lambda move: move.at)
    if len(others) > 1:
        return [
            replace(first, why="From here on, statements are ordered to save registers."),
            *others,
        ]
    return [
        replace(move, why=f"Done this {_when(move)}, so that fewer values need registers at once.")
        for move in moves
    ]


def _when(move: Landing) -> str:
    return "early" if move.at <= move.statements[0].span.start else "late"


def stretches(landing: Landing) -> list[list[Statement]]:
    """Its statements, in the runs that were written together."""
    found = [[landing.statements[0]]]
    for first, second in pairwise(landing.statements):
        found += [] if first.nodes[-1].next_named_sibling == second.nodes[0] else [[]]
        found[-1].append(second)
    return found


def breaks_series(function: Function, moves: Sequence[Landing]) -> bool:
    """A series may move whole, or part for most of its members to go to their several uses."""
    landed: dict[Span, tuple[int, float]]
    landed = {s.span: (move.at, n) for move in moves for n, s in enumerate(move.statements)}
    places, claims = sorted(landed.values()), [move.claim for move in moves]
    reach = Span(claims[0].path, min(c.start for c in claims), max(c.end for c in claims))
    for series in series_over(function, reach):
        home = range(lines_of(series[0]).start, lines_of(series[-1]).end + 1)
        members = (landed.get(each.span, (each.span.start, inf)) for each in series)
        together = [
            later - earlier
            for (a, earlier), (b, later) in pairwise(sorted(zip(members, count())))
            if bisect_left(places, b) == bisect_right(places, a)
            and (a[0] == b[0] or (a[0] in home and b[0] in home))
        ]
        is_shuffled = any(step != 1 for step in together)
        if is_shuffled or (len(series) - 1) / 2 <= len(together) < len(series) - 1:
            return True
    return False


def edits_for(file: SourceFile, moves: Sequence[Landing]) -> tuple[Edit, ...]:
    edits = [edit for landing in moves for edit in landing.edits(file)]
    return (*edits, *_spare_blank_lines(file, edits))


def _line_at(file: SourceFile, offset: int) -> bytes:
    return file.data[layout.line_start(file, offset) : layout.line_end(file, offset)].strip()


def _is_blank(file: SourceFile, offset: int) -> bool:
    return not _line_at(file, offset)


def _indented(file: SourceFile, statement: Statement, indent: bytes | None) -> list[bytes | Span]:
    lines = lines_of(statement)
    old = layout.indent(file, statement.span.start)
    if indent is None or indent == old:
        return [lines]
    pieces: list[bytes | Span] = []
    start = lines.start
    while start < lines.end:
        end = layout.line_end(file, start)
        if file.data.startswith(old, start) and file.data[start:end].strip():
            pieces += [indent, Span(file.path, start + len(old), end)]
        else:
            pieces.append(Span(file.path, start, end))
        start = end
    return pieces


def _spare_blank_lines(file: SourceFile, edits: Sequence[Edit]) -> Iterator[Edit]:
    """A paragraph that leaves takes the blank line after it along, or two would meet."""
    filled = {edit.span.start for edit in edits if edit.pieces}
    ends = {edit.span.start: edit.span.end for edit in edits if not edit.pieces}
    for start in sorted(ends.keys() - ends.values()):
        passed = [start]
        while passed[-1] in ends:
            passed.append(ends[passed[-1]])
        below = Span(file.path, passed[-1], layout.line_end(file, passed[-1]))
        if (
            filled.isdisjoint(passed)
            and _is_blank(file, start - 1)
            and _is_blank(file, below.start)
        ):
            yield Edit.replace(below)
