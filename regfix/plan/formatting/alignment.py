"""Moves continuation lines with the bracket or `=` that they line up under."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from regfix.plan.patch import FilePatch
from regfix.source.edit import Replacement
from regfix.source.layout import column, line_around
from regfix.source.lexing import lex

_MARK = re.compile(rb"[][(){};]|(?<![=!<>])=(?!=)")
_MOST_LINES = 100


def realigned(file: FilePatch) -> FilePatch:
    return file.then(_Aligner(file).replacements())


def open_marks(code: bytes, start: int, end: int, marks: list[int]) -> list[int]:
    """`marks`, and the brackets and `=` of this text, less those that it closes."""
    marks = list(marks)
    for match in _MARK.finditer(code, start, end):
        if match[0] in b"([=":
            marks.append(match.start())
            continue
        while marks and code[marks[-1]] == ord("="):
            marks.pop()
        if marks and match[0] in b")]":
            marks.pop()
    return marks


class _Aligner:
    def __init__(self, file: FilePatch) -> None:
        self._before, self._after, self._code = file.before, file.after, lex(file.before).code
        self._changes = file.replacements
        self._starts = [change.start for change in self._changes]
        growths = (len(change.text) - (change.end - change.start) for change in self._changes)
        self._growth = [0, *accumulate(growths)]
        # How far each continuation line moves, by its start.
        self._shifts: dict[int, int] = {}

    def replacements(self) -> Iterator[Replacement]:
        for start in sorted({line_around(self._before, change.end)[0] for change in self._changes}):
            self._follow(start)
        for start, shift in sorted(self._shifts.items()):
            end = line_around(self._before, start)[1]
            if shift and (above := self._in_after(start - 1)) is not None:
                old = self._before[start:end]
                yield Replacement(above + 1, above + 1 + len(old), _shifted(old, shift))

    def _follow(self, start: int) -> None:
        marks: list[int] = []
        for _ in range(_MOST_LINES):
            end = self._before.find(b"\n", start) + 1
            # After a backslash, white space may be part of a string.
            if not end or self._before[start:end].rstrip().endswith(b"\\"):
                return
            if not (marks := open_marks(self._code, start, end, marks)):
                return
            start, first = end, line_around(self._before, end)[1]
            at = column(self._before, first)
            above = [mark for mark in marks if column(self._before, mark) <= at]
            if above and self._is_kept_code(start, first):
                self._shifts.setdefault(start, self._shift_of(above[-1]))

    def _is_kept_code(self, start: int, first: int) -> bool:
        """Whether the line begins with code, and its indentation is in no edit."""
        moved = self._in_after(start - 1), self._in_after(first - 1)
        is_kept = moved[0] is not None and moved[1] == moved[0] + first - start
        return is_kept and self._code[first : first + 1].strip() not in (b"", b"#")

    def _shift_of(self, mark: int) -> int:
        if (moved := self._in_after(mark)) is None:
            return 0
        own = column(self._after, moved) - column(self._before, mark)
        return own + self._shifts.get(line_around(self._before, mark)[0], 0)

    def _in_after(self, offset: int) -> int | None:
        """Where that byte ends up; None if it is replaced."""
        count = bisect_right(self._starts, offset)
        is_replaced = count and offset < self._changes[count - 1].end
        return None if is_replaced else offset + self._growth[count]


def _shifted(indent: bytes, shift: int) -> bytes:
    if shift > 0:
        return indent + b" " * shift
    width, kept = max(len(indent.expandtabs()) + shift, 0), indent
    while len(kept.expandtabs()) > width:
        kept = kept[:-1]
    return kept + b" " * (width - len(kept.expandtabs()))
