"""Drops the edits that a winning variant does not need."""

from collections.abc import Iterator

from regfix.search.candidate import Variant, in_order
from regfix.search.ledger import Entry, Ledger, Permission, cheaper_math

_MOST_PASSES = 4


def pare(ledger: Ledger, permission: Permission, widest: int) -> Iterator[list[Variant]]:
    """Yields rounds of at most `widest` variants, and reads their figures from the ledger.

    The pared variant is as good and smaller, so it ends up first among the ledger's winners.
    """
    needed: set[Variant] = set()
    for _ in range(_MOST_PASSES):
        best = next(iter(ledger.winners(permission)), None)
        parts = (
            [part for part in _parts(best.variant, widest) if part not in needed] if best else []
        )
        if not best or not parts:
            return
        yield [best.variant - part for part in parts]
        spare = [part for part in parts if _holds(ledger, best.variant - part, best)]
        needed.update(part for part in parts if part not in spare)
        if len(spare) > 1:
            # Each can go alone; see how many can go together.
            yield [best.variant.difference(*spare[:count]) for count in range(2, len(spare) + 1)]


def _holds(ledger: Ledger, variant: Variant, best: Entry) -> bool:
    return variant in ledger.entries and ledger.entries[variant].matches(best)


def _parts(variant: Variant, most: int) -> list[Variant]:
    """Single edits, or runs of them where there are too many. Mathematics goes by rule."""
    math = cheaper_math(variant)
    parts = [frozenset(c for c in math if c.rule == r) for r in sorted({c.rule for c in math})]
    rest = sorted(in_order(variant - math), key=lambda c: (not c.fix.assumption, c.rule))
    run = -(-len(rest) // most) or 1
    parts += [frozenset(rest[start : start + run]) for start in range(0, len(rest), run)]
    return parts if len(parts) > 1 else []
