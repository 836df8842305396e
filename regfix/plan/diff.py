"""A patch as a unified diff that `git apply` takes."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate
from pathlib import Path

from regfix.plan.patch import FilePatch, Patch
from regfix.project.git import git_root
from regfix.source.edit import Replacement, splice

CONTEXT = 3
_NO_NEWLINE = b"\n\\ No newline at end of file\n"


@dataclass(frozen=True)
class LineChange:
    """Lines `start` up to `end`, counted from 0, become `lines`."""

    start: int
    end: int
    lines: Sequence[bytes]


def unified_diff(patch: Patch, root: Path) -> bytes:
    """Names are relative to the git repository, as `git diff` gives them, else to `root`."""
    # git will not patch through a link.
    real = {file.path.resolve(): file for file in patch if file.after != file.before}
    base = Path(os.path.commonpath([git_root(root) or root.resolve(), *real]))
    return b"".join(
        _header(os.fsencode(path.relative_to(base))) + b"".join(hunks(real[path]))
        for path in sorted(real)
    )


def split_lines(data: bytes) -> list[bytes]:
    """Only LF ends a line, as for git. `bytes.splitlines` would also split at a lone CR."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def hunks(file: FilePatch) -> Iterator[bytes]:
    """The lines of one file's diff, without its header."""
    old = split_lines(file.before)
    growth = 0
    for group in _grouped(line_changes(file)):
        first, last = max(group[0].start - CONTEXT, 0), min(group[-1].end + CONTEXT, len(old))
        added = sum(len(change.lines) - (change.end - change.start) for change in group)
        size = last - first
        yield b"@@ -%b +%b @@\n" % (_range(first, size), _range(first + growth, size + added))
        at = first
        for change in group:
            yield from _marked(b" ", old[at : change.start])
            yield from _marked(b"-", old[change.start : change.end])
            yield from _marked(b"+", change.lines)
            at = change.end
        yield from _marked(b" ", old[at:last])
        growth += added


def line_changes(file: FilePatch) -> list[LineChange]:
    """Only the lines around each replacement are compared, so a long file costs no more."""
    old = split_lines(file.before)
    starts = [0, *accumulate(map(len, old))]
    changes = []
    for first, last, replacements in _regions(file, starts):
        offset = starts[first]
        shifted = (Replacement(r.start - offset, r.end - offset, r.text) for r in replacements)
        new = split_lines(splice(file.before[offset : starts[last]], shifted))
        changes += [
            LineChange(first + i, first + j, new[k:m])
            for tag, i, j, k, m in SequenceMatcher(None, old[first:last], new).get_opcodes()
            if tag != "equal"
        ]
    return changes


def changed_lines(file: FilePatch) -> Iterator[tuple[range, range]]:
    """Each run of new lines in the patched text, after those that it replaces; counted from 0."""
    growth = 0
    for change in line_changes(file):
        if change.lines:
            first = change.start + growth
            yield range(change.start, change.end), range(first, first + len(change.lines))
        growth += len(change.lines) - (change.end - change.start)


def _regions(file: FilePatch, starts: list[int]) -> list[tuple[int, int, list[Replacement]]]:
    count = len(starts) - 1
    regions: list[tuple[int, int, list[Replacement]]] = []
    for replacement in file.replacements:
        first = max(min(bisect_right(starts, replacement.start), count) - 1, 0)
        last = min(bisect_right(starts, replacement.end), count)
        if regions and first <= regions[-1][1]:
            regions[-1][2].append(replacement)
            regions[-1] = (regions[-1][0], last, regions[-1][2])
        else:
            regions.append((first, last, [replacement]))
    return regions


def _grouped(changes: list[LineChange]) -> list[list[LineChange]]:
    groups: list[list[LineChange]] = []
    for change in changes:
        if groups and change.start - groups[-1][-1].end <= 2 * CONTEXT:
            groups[-1].append(change)
        else:
            groups.append([change])
    return groups


def _range(start: int, size: int) -> bytes:
    return b"%d,%d" % (start + 1 if size else start, size)


def _marked(mark: bytes, lines: Sequence[bytes]) -> Iterator[bytes]:
    return (mark + line + (b"" if line.endswith(b"\n") else _NO_NEWLINE) for line in lines)


def _header(name: bytes) -> bytes:
    old, new = _quoted(b"a/" + name), _quoted(b"b/" + name)
    # The tab tells `patch` where a name with spaces ends.
    end = b"\t\n" if b" " in name else b"\n"
    return b"diff --git %b %b\n--- %b%b+++ %b%b" % (old, new, old, end, new, end)


def _quoted(name: bytes) -> bytes:
    escaped = re.sub(rb'[\x00-\x1f"\\]', lambda match: b"\\%03o" % match[0][0], name)
    return name if escaped == name else b'"%b"' % escaped
