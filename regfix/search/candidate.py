"""A fix that may go into a patch, and which fixes go together."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from regfix.fix import Fix
from regfix.rule import Finding
from regfix.semantic.function import Function
from regfix.source.edit import Edit, OverlapError, Span, edited_texts

Read = Callable[[Path], bytes]

_PAGE_BYTES = 512
_LINE_BYTES, _DELETION_LINES = 100, 0.125


@dataclass(frozen=True, eq=False)
class Candidate:
    rule: str
    function: Function
    finding: Finding
    fix: Fix
    # Its place among its finding's fixes.
    rank: int

    @cached_property
    def order(self) -> tuple[Span, str, int, str]:
        """Sets of candidates are always walked in this order, which keeps the search repeatable."""
        return self.finding.span, self.rule, self.rank, self.fix.summary

    @cached_property
    def size(self) -> float:
        """Roughly how many lines of a diff it gives a reviewer to read."""
        read = self.function.program.project.read
        return sum(_lines_to_read(edit, read(edit.span.path)) for edit in self.fix.edits)

    @cached_property
    def simpler(self) -> list["Candidate"]:
        first = len(self.finding.fixes)
        return [replace(self, fix=fix, rank=n) for n, fix in enumerate(self.fix.simpler, first)]

    @property
    def topic(self) -> tuple[str, Span, str]:
        """Equal for the fixes of one finding, even as seen from two units."""
        return self.rule, self.finding.span, self.finding.message

    def clashes(self, other: "Candidate") -> bool:
        return self.fix.clashes(other.fix)


Variant = frozenset[Candidate]


def in_order(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: candidate.order)


def edits_of(candidates: Iterable[Candidate]) -> list[Edit]:
    return [edit for candidate in in_order(candidates) for edit in candidate.fix.edits]


def fixes_of(candidates: Iterable[Candidate]) -> list[Fix]:
    return [candidate.fix for candidate in in_order(candidates)]


def is_safe(candidates: Iterable[Candidate]) -> bool:
    return not any(candidate.fix.assumption for candidate in candidates)


def compatible(preferred_first: Iterable[Candidate], read: Read) -> list[Candidate]:
    """As many as go together. Of two that do not, the earlier stays."""
    kept: list[Candidate] = []
    on_page: dict[tuple[Path, int], list[Candidate]] = defaultdict(list)
    topics: set[tuple[str, Span, str]] = set()
    for candidate in preferred_first:
        pages = _pages(candidate.fix)
        near = {other for page in pages for other in on_page[page]}
        if candidate.topic in topics or any(map(candidate.clashes, near)):
            continue
        topics.add(candidate.topic)
        kept.append(candidate)
        for page in pages:
            on_page[page].append(candidate)
    return largest_part(kept, lambda part: _compose(part, read))


def largest_part(
    rest: Sequence[Candidate],
    is_good: Callable[[Sequence[Candidate]], bool],
    kept: Sequence[Candidate] = (),
) -> list[Candidate]:
    """By halving. Each that is left out was last in a part that was tried, and spoilt it."""
    if not rest or is_good([*kept, *rest]):
        return [*kept, *rest]
    if len(rest) == 1:
        return [*kept]
    half = len(rest) // 2
    return largest_part(rest[half:], is_good, largest_part(rest[:half], is_good, kept))


def _lines_to_read(edit: Edit, data: bytes) -> float:
    """What is only deleted, or stays inside the edit, counts for little."""
    moved = (p for p in edit.pieces if isinstance(p, Span) and not edit.span.contains(p))
    new = b"".join(piece for piece in edit.pieces if isinstance(piece, bytes))
    lines = new.count(b"\n") + sum(data.count(b"\n", each.start, each.end) for each in moved)
    return max(lines, 1) + len(new) / _LINE_BYTES if edit.pieces else _DELETION_LINES


def _pages(fix: Fix) -> set[tuple[Path, int]]:
    """Only fixes that share a page of text can clash, so a long file's are not all compared."""
    spans = (*fix.claims, *fix.relies_on, *(edit.span for edit in fix.edits))
    return {
        (span.path, page)
        for span in spans
        for page in range(span.start // _PAGE_BYTES, span.end // _PAGE_BYTES + 1)
    }


def _compose(candidates: Collection[Candidate], read: Read) -> bool:
    try:
        edited_texts(edits_of(candidates), read)
    except OverlapError:
        return False
    return True
