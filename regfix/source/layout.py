"""Edits that follow a file's own indentation and line ends, and keep comments with their code."""

import re
from bisect import bisect_left
from functools import lru_cache

from tree_sitter import Node

from regfix.source.edit import Span
from regfix.source.file import SourceFile

_INDENT = re.compile(rb"[ \t]*")
_CONDITIONAL = re.compile(rb"#[ \t]*(?:if|el|endif)")
_LIMITS = (80, 100, 120)
# The share of its lines by which a file may break its own limit.
_TOO_WIDE = 0.02


def width(line: bytes) -> int:
    """In columns."""
    return column(line, len(line.rstrip()))


def column(data: bytes, offset: int) -> int:
    return len(data[line_around(data, offset)[0] : offset].decode(errors="replace").expandtabs())


def line_around(data: bytes, offset: int) -> tuple[int, int]:
    """Where that line starts, and where its indentation ends."""
    start = data.rfind(b"\n", 0, offset) + 1
    match = _INDENT.match(data, start)
    return start, match.end() if match else start


@lru_cache(maxsize=16)
def usual_width(data: bytes) -> int:
    """The narrowest common limit that a file keeps to; else that of its widest line."""
    widths = sorted(map(width, data.split(b"\n")), reverse=True)
    kept = widths[int(_TOO_WIDE * len(widths))]
    return next((limit for limit in _LIMITS if kept <= limit), widths[0])


def newline(file: SourceFile, offset: int) -> bytes:
    """The line end in use at `offset`."""
    end = file.data.find(b"\n", offset)
    end = end if end >= 0 else file.data.rfind(b"\n")
    return b"\r\n" if file.data[end - 1 : end + 1] == b"\r\n" else b"\n"


def line_start(file: SourceFile, offset: int) -> int:
    return file.data.rfind(b"\n", 0, offset) + 1


def line_end(file: SourceFile, offset: int) -> int:
    """Just past the end of the line of `offset`."""
    return file.data.find(b"\n", offset) + 1 or len(file.data)


def indent(file: SourceFile, offset: int) -> bytes:
    return file.data[slice(*line_around(file.data, offset))]


def indent_step(file: SourceFile, block: Node) -> bytes:
    """What `block` adds to the indentation of its statements."""
    outer = indent(file, block.end_byte - 1)
    inner = (indent(file, statement.start_byte) for statement in block.named_children)
    return next((i[len(outer) :] for i in inner if i != outer and i.startswith(outer)), b"  ")


def starts_line(file: SourceFile, offset: int) -> bool:
    return not file.data[line_start(file, offset) : offset].strip()


def has_comment(file: SourceFile, start: int, end: int) -> bool:
    """Or an `#if 0` block: lexing turns both to spaces."""
    return file.lexed.text.count(b" ", start, end) > file.data.count(b" ", start, end)


def has_conditional(file: SourceFile, start: int, end: int) -> bool:
    """Whether an `#if` opens, goes on or closes there."""
    return bool(_CONDITIONAL.search(file.code, start, end))


def own_lines(file: SourceFile, statement: Node) -> Span | None:
    """As `whole_lines`, without the comments above. None also if one is on its lines."""
    lines, start = whole_lines(file, statement), line_start(file, file.start_of(statement))
    is_bare = lines is not None and not has_comment(file, start, lines.end)
    return Span(file.path, start, lines.end) if lines and is_bare else None


def whole_lines(file: SourceFile, statement: Node, last: Node | None = None) -> Span | None:
    """The lines of a statement (up to `last`), with pragmas and comments; None if shared."""
    first, stop = file.start_of(statement), (last or statement).end_byte
    start, end = line_start(file, first), line_end(file, stop - 1)
    if file.code[start:first].strip() or file.code[stop:end].strip():
        return None
    if _comment_across(file, start) or _comment_across(file, end):
        return None
    while above := _comment_just_above(file, start):
        start = above
    return Span(file.path, start, end)


def _comment_across(file: SourceFile, offset: int) -> bool:
    comments = file.lexed.comments
    index = bisect_left(comments, (offset, offset))
    return index > 0 and comments[index - 1][1] > offset


def _comment_just_above(file: SourceFile, start: int) -> int | None:
    """The start of a comment that has the lines directly above `start` to itself."""
    comments = file.lexed.comments
    index = bisect_left(comments, (start, start))
    if not index:
        return None
    first, last = comments[index - 1]
    between = file.data[last:start]
    if between.strip() or between.count(b"\n") != 1 or not starts_line(file, first):
        return None
    return line_start(file, first)
