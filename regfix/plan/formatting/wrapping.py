"""Breaks the lines that a patch makes wider than their file's usual width."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from regfix.plan.diff import changed_lines, split_lines
from regfix.plan.formatting.alignment import open_marks
from regfix.plan.patch import FilePatch
from regfix.source import layout
from regfix.source.edit import Replacement
from regfix.source.lexing import lex

_CONTINUATION = b"    "
# Lines break only where there is a space, after one of these. The loosest come first.
_SEPARATORS = (b";", b",", b"? :", b"||", b"&&", b"+ -", b"* /", b"=")
_BREAK = re.compile(rb"(?:([;,])|(?<= )(\?|:|\|\||&&|[-+*/=]))( +)(?=[^\s/])")
_UNFINISHED = re.compile(rb"[-+*/=&|?:,(]\s*\Z")


@dataclass(frozen=True, order=True)
class _Break:
    leaves_too_much: bool
    depth: int
    tightness: int
    # From the end of the line.
    distance: int
    space: Replacement


def wrapped(file: FilePatch) -> FilePatch:
    old, usual = split_lines(file.before), layout.usual_width(file.before)
    new = split_lines(data := file.after)
    breaks: list[Replacement] = []
    starts = [0, *accumulate(map(len, new))]
    for before, after in changed_lines(file):
        # A line that was too long before is the project's own business.
        was_within = all(layout.width(old[number]) <= usual for number in before)
        for number in after:
            if was_within and layout.width(new[number]) > usual:
                breaks += _breaks(data, starts[number], starts[number + 1], usual)
    return file.then(breaks)


def _breaks(data: bytes, start: int, end: int, width: int) -> Iterator[Replacement]:
    lexed = lex(data)
    if any(first < end and start < last for first, last in lexed.directives):
        return
    code, line = lexed.code, data[start:end]
    indent = line[: len(line) - len(line.lstrip())]
    newline = b"\r\n" if line.endswith(b"\r\n") else b"\n"
    is_continued = _UNFINISHED.search(code, max(start - 200, 0), start)
    hanging = len(indent.expandtabs()) + (0 if is_continued else len(_CONTINUATION))
    end = start + len(code[start:end].rstrip())
    # The column of each byte, which falls after every break.
    columns = {at: layout.column(data, at) for at in range(start, end + 1)}
    first = start
    while columns[end] > width:
        choices = []
        for match in _BREAK.finditer(code, first, end):
            space, rest = match.span(3)
            marks = open_marks(code, start, space - 1, [])
            brackets = [mark for mark in marks if code[mark] != ord("=")]
            under = columns[marks[-1]] + (1 if marks[-1] in brackets else 2) if marks else hanging
            if columns[space] <= width and under < columns[rest] and data[space:rest].isspace():
                padding = b" " * (under - len(indent.expandtabs()))
                separator = match[1] or match[2]
                choices += [
                    _Break(
                        under + end - rest > width,
                        len(brackets),
                        next(n for n, each in enumerate(_SEPARATORS) if separator in each.split()),
                        end - rest,
                        Replacement(space, rest, newline + indent + padding),
                    )
                ]
        if not choices:
            return
        yield (best := min(choices).space)
        first, under = best.end, len(best.text.removeprefix(newline).expandtabs())
        columns |= {at: under + at - first for at in range(first, end + 1)}
