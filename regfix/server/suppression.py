"""The edit that silences a rule on one line."""

import re

from regfix.server.positions import Positions
from regfix.source.edit import Replacement

_LISTED = re.compile(rb"(?://|/\*).*?\bNOLINT\([^)]+(?=\))")
# A comment added after these would end up inside a macro, a literal or another comment.
_RUNS_ON = re.compile(rb'\\\s*$|R"|/\*(?!.*\*/)')


def suppression(data: bytes, positions: Positions, offset: int, rule: str) -> Replacement:
    start, end = positions.line(positions.position(offset).line)
    line = data[start:end]
    if listed := _LISTED.search(line):
        return Replacement(start + listed.end(), start + listed.end(), f", {rule}".encode())
    if _RUNS_ON.search(line):
        return Replacement(offset, offset, f"/* NOLINT({rule}) */ ".encode())
    return Replacement(start + len(line.rstrip()), end, f"  // NOLINT({rule})".encode())
