"""The edits that move whole lines, with their comments and pragmas."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from regfix.analysis.flow.statements import Statement
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile

# In statements. A shorter move is noise in a diff; a longer one is not looked for.
SHORTEST_MOVE, LONGEST_MOVE = 3, 200


@dataclass(frozen=True)
class Landing:
    """Statements that end up together, at an offset of the file as it is."""

    statements: tuple[Statement, ...]
    at: int
    # Their new indentation, if they land in another block.
    indent: bytes | None = None

    @property
    def claim(self) -> Span:
        spans = [lines_of(statement) for statement in self.statements]
        start = min(self.at, *(span.start for span in spans))
        return Span(spans[0].path, start, max(self.at, *(span.end for span in spans)))

    def edits(self, file: SourceFile) -> Iterator[Edit]:
        pieces = (piece for s in self.statements for piece in _indented(file, s, self.indent))
        yield Edit.insert(file.path, self.at, *pieces)
        yield from (Edit.replace(lines_of(statement)) for statement in self.statements)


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


def edits_for(file: SourceFile, moves: Sequence[Landing]) -> tuple[Edit, ...]:
    edits = [edit for landing in moves for edit in landing.edits(file)]
    return (*edits, *_spare_blank_lines(file, edits))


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
        above = file.data[layout.line_start(file, start - 1) : start]
        below = Span(file.path, passed[-1], layout.line_end(file, passed[-1]))
        if filled.isdisjoint(passed) and not (above + file.data[below.start : below.end]).strip():
            yield Edit.replace(below)
