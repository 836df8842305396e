"""`NOLINT` and `NOLINTNEXTLINE` comments, as clang-tidy reads them."""

import re
from fnmatch import fnmatchcase

from regfix.source.edit import Span
from regfix.source.file import SourceFile

_NOLINT = re.compile(rb"\bNOLINT(NEXTLINE)?\b(?:\(([^)]*)\))?")


def suppressed_lines(file: SourceFile, rule: str) -> set[int]:
    lines = set()
    for start, end in file.lexed.comments if b"NOLINT" in file.data else ():
        for mark in _NOLINT.finditer(file.data, start, end):
            listed = b"*" if mark[2] is None else mark[2]
            patterns = (part.strip() for part in listed.decode("latin-1").split(","))
            if any(fnmatchcase(rule, pattern.removeprefix("regfix-")) for pattern in patterns):
                lines.add(file.line(mark.start()) + bool(mark[1]))
    return lines


def touches(file: SourceFile, span: Span, lines: set[int]) -> bool:
    if span.path != file.path or span.start == span.end:
        return False
    return any(file.line(span.start) <= line <= file.line(span.end - 1) for line in lines)
