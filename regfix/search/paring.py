"""Drops the edits that a winning variant does not need."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, zip_longest

from regfix.search.candidate import Candidate, Variant, in_order
from regfix.search.results import Entry, Permission, Results, cheaper_math

_MOST_PASSES, _OFFER_PASSES, _MOST_SIMPLIFIED = 4, 2, 3


def pare(results: Results, permission: Permission, widest: int) -> Iterator[list[Variant]]:
    """Yields rounds of variants, and reads their figures from the results.

    The pared variant is as good and smaller, so it ends up first among the results' winners.
    What further options would offer is pared in the same rounds.
    """
    applied = results.winners(permission)[:1]
    offered = {
        best: wider
        for wider in reversed(permission.widened())
        for best in results.winners(wider)[:1]
        if all(map(best.beats, applied))
    }
    parings = [_rounds(results, wider, widest, _OFFER_PASSES) for wider in offered.values()]
    own = chain(
        _simplified(results, permission, widest), _rounds(results, permission, widest, _MOST_PASSES)
    )
    for each in zip_longest(own, *parings):
        yield [variant for variants in each for variant in variants or ()]


def _rounds(
    results: Results, permission: Permission, widest: int, passes: int
) -> Iterator[list[Variant]]:
    needed: set[Variant] = set()
    for _ in range(passes):
        best = next(iter(results.winners(permission)), None)
        parts = list(_untested(_parts(best.variant, widest), needed))[: 2 * widest] if best else []
        if not best or not parts:
            return
        yield [best.variant - part for part in parts]
        spare = [part for part in parts if _holds(results, best.variant - part, best)]
        needed.update(part for part in parts if part not in spare)
        if len(spare) > 1:
            # Each can go alone; see how many can go together.
            yield [best.variant.difference(*spare[:count]) for count in range(2, len(spare) + 1)]


def _simplified(results: Results, permission: Permission, widest: int) -> Iterator[list[Variant]]:
    """Where a variant would win but for its drafts: it is pared, and then each draft in turn."""
    drafting = replace(permission, drafts=True)

    def drafts() -> list[tuple[Variant, Candidate]]:
        best = (entry.variant for entry in results.winners(drafting)[:1])
        return [(variant, each) for variant in best for each in in_order(variant) if each.simpler]

    if permission.trades or not drafts():
        return
    yield from _rounds(results, drafting, widest, _OFFER_PASSES)
    for _ in range(_MOST_SIMPLIFIED):
        for variant, draft in drafts()[:1]:
            yield [variant - {draft} | {each} for each in draft.simpler[: 2 * widest]]


def _untested(parts: Iterable[Variant], needed: set[Variant]) -> Iterator[Variant]:
    """A run of edits that is needed may still hold one that is not."""
    for part in parts:
        if part not in needed:
            yield part
        elif len(part) > 1 and not cheaper_math(part):
            edits, half = in_order(part), len(part) // 2
            yield from _untested((frozenset(edits[:half]), frozenset(edits[half:])), needed)


def _holds(results: Results, variant: Variant, best: Entry) -> bool:
    return variant in results.entries and results.entries[variant].matches(best)


def _parts(variant: Variant, most: int) -> list[Variant]:
    """Single edits, or runs of them where there are too many. Mathematics goes by rule."""
    math = cheaper_math(variant)
    parts = [frozenset(c for c in math if c.rule == r) for r in sorted({c.rule for c in math})]
    rest = sorted(in_order(variant - math), key=lambda c: (not c.fix.assumption, c.rule))
    run = -(-len(rest) // most) or 1
    parts += [frozenset(rest[start : start + run]) for start in range(0, len(rest), run)]
    return parts if len(parts) > 1 else []
