"""Which lines an edit touched, and where that leaves the rest of the text."""

from bisect import bisect_left
from dataclasses import dataclass

from regfix.source.edit import Span


@dataclass(frozen=True)
class Difference:
    """The new text from `start` to `end` stands for `growth` fewer bytes of the old."""

    start: int
    end: int
    growth: int

    def touches(self, span: Span) -> bool:
        """For a span of the new text."""
        return span.start <= self.end and self.start <= span.end

    def moved(self, span: Span) -> Span | None:
        """Where a span of the old text is now; None if it is on a line that was edited."""
        if span.end < self.start:
            return span
        shifted = Span(span.path, span.start + self.growth, span.end + self.growth)
        return shifted if shifted.start > self.end else None


def difference(old: bytes, new: bytes) -> Difference:
    """One stretch of whole lines, from the first that differs to the last."""
    if old == new:
        return Difference(len(new) + 1, len(new) + 1, 0)
    shorter = min(len(old), len(new))
    head = bisect_left(range(shorter), True, key=lambda n: old[: n + 1] != new[: n + 1])
    tail = bisect_left(range(shorter - head), True, key=lambda n: old[-n - 1 :] != new[-n - 1 :])
    start, end = new.rfind(b"\n", 0, head) + 1, new.find(b"\n", len(new) - tail)
    return Difference(start, len(new) if end < 0 else end, len(new) - len(old))
