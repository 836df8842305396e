"""Byte edits, and how several are made at once."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path


class OverlapError(ValueError):
    """Two edits want the same bytes."""


@dataclass(frozen=True, order=True)
class Span:
    """Bytes `start` up to `end` of a file as the user saved it."""

    path: Path
    start: int
    end: int

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end and self.path == other.path

    def contains(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end and self.path == other.path


@dataclass(frozen=True)
class Edit:
    """Replaces `span` with `pieces`.

    A piece that is a span stands for that part of the same file, together with whatever other
    edits lie in it. So a moved statement keeps the fixes that other rules made inside it.
    """

    span: Span
    pieces: tuple[bytes | Span, ...] = ()
    # White space has a meaning around it, so its file is not formatted. regfix sets this itself.
    is_verbatim: bool = False

    @classmethod
    def replace(cls, span: Span, *pieces: bytes | Span) -> "Edit":
        return cls(span, pieces)

    @classmethod
    def insert(cls, path: Path, at: int, *pieces: bytes | Span) -> "Edit":
        return cls(Span(path, at, at), pieces)


@dataclass(frozen=True, order=True)
class Replacement:
    """An edit in its final form: plain bytes, clear of every other."""

    start: int
    end: int
    text: bytes


def by_path(edits: Iterable[Edit]) -> dict[Path, list[Edit]]:
    grouped: dict[Path, list[Edit]] = defaultdict(list)
    for edit in edits:
        grouped[edit.span.path].append(edit)
    return dict(grouped)


def flatten(data: bytes, edits: Iterable[Edit]) -> list[Replacement]:
    """The replacements that make all of one file's `edits`. Equal edits count once."""
    return _Composer(data, edits).flatten()


def splice(data: bytes, replacements: Iterable[Replacement]) -> bytes:
    parts, at = [], 0
    for replacement in replacements:
        parts += [data[at : replacement.start], replacement.text]
        at = replacement.end
    return b"".join([*parts, data[at:]])


def chained(
    between: bytes, first: Iterable[Replacement], second: Iterable[Replacement]
) -> Iterator[Replacement]:
    """The effect of both at once. `first` gives the text `between`, to which `second` applies."""
    # Each as a stretch of that text, with how much `first` grew it, or with its own replacement.
    stretches: list[tuple[int, int, int, list[Replacement]]] = []
    growth = 0
    for each in first:
        start, grown = each.start + growth, len(each.text) - (each.end - each.start)
        stretches.append((start, start + len(each.text), grown, []))
        growth += grown
    stretches += [(each.start, each.end, 0, [each]) for each in second]
    joined: list[tuple[int, int, int, list[Replacement]]] = []
    for start, end, grown, own in sorted(stretches, key=lambda stretch: stretch[:2]):
        if joined and start <= joined[-1][1] and (own or joined[-1][3] or start < joined[-1][1]):
            earliest, latest, before, others = joined.pop()
            joined.append((earliest, max(end, latest), before + grown, others + own))
        else:
            joined.append((start, end, grown, own))
    growth = 0
    for start, end, grown, own in joined:
        inside = (Replacement(r.start - start, r.end - start, r.text) for r in own)
        yield Replacement(start - growth, end - growth - grown, splice(between[start:end], inside))
        growth += grown


def apply_edits(data: bytes, edits: Iterable[Edit]) -> bytes:
    return splice(data, flatten(data, edits))


def edited_texts(edits: Iterable[Edit], read: Callable[[Path], bytes]) -> dict[Path, bytes]:
    return {path: apply_edits(read(path), each) for path, each in by_path(edits).items()}


class _Composer:
    def __init__(self, data: bytes, edits: Iterable[Edit]) -> None:
        self.data = data
        self.edits = sorted(dict.fromkeys(edits), key=_place)
        self.starts = [edit.span.start for edit in self.edits]
        self.made: set[Edit] = set()

    def flatten(self) -> list[Replacement]:
        replacements = self._outermost(self.edits, ())
        if len(self.made) < len(self.edits):
            raise OverlapError("an edit lies in text that another one replaces")
        return replacements

    def _outermost(self, edits: list[Edit], active: tuple[Edit, ...]) -> list[Replacement]:
        replacements: list[Replacement] = []
        for edit in edits:
            span = edit.span
            if replacements and span.start < replacements[-1].end:
                if span.end > replacements[-1].end:
                    raise OverlapError("two edits overlap")
                continue
            self.made.add(edit)
            text = b"".join(self._piece(piece, (*active, edit)) for piece in edit.pieces)
            replacements.append(Replacement(span.start, span.end, text))
        return replacements

    def _piece(self, piece: bytes | Span, active: tuple[Edit, ...]) -> bytes:
        if isinstance(piece, bytes):
            return piece
        first, last = bisect_left(self.starts, piece.start), bisect_left(self.starts, piece.end)
        near = self.edits[first:last]
        inside = [edit for edit in near if _travels_with(edit, piece) and edit not in active]
        shifted = (
            Replacement(r.start - piece.start, r.end - piece.start, r.text)
            for r in self._outermost(inside, active)
        )
        return splice(self.data[piece.start : piece.end], shifted)


def _place(edit: Edit) -> tuple[int, bool, int]:
    """File order: at one offset, insertions come first, then the widest edit."""
    return edit.span.start, edit.span.end > edit.span.start, -edit.span.end


def _travels_with(edit: Edit, piece: Span) -> bool:
    """An insertion at the very edge of a piece stays behind, as does the removal of all of it."""
    span = edit.span
    if span.start == span.end:
        return piece.start < span.start < piece.end
    return piece.contains(span) and (span != piece or bool(edit.pieces))
