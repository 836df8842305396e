"""Which combinations of a kernel's candidates to measure next."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from regfix.search.candidate import Candidate, Read, Variant, compatible, in_order, is_safe
from regfix.search.results import Entry, Permission, Results, cheaper_math

_BEAM = (1.0, 0.55, 0.35)
# Each further move of one rule counts for less, so that no rule takes the whole budget.
_CROWDING = 0.8


@dataclass(frozen=True, eq=False)
class Move:
    """Candidates that are added to a variant in one step."""

    candidates: Variant
    promise: float

    @property
    def rule(self) -> str:
        return next(iter(self.candidates)).rule


class Proposer:
    def __init__(
        self, results: Results, candidates: Sequence[Candidate], permission: Permission, read: Read
    ) -> None:
        self._results = results
        self._allows = permission.allows
        self._read = read
        self._moves = self._moves_of(candidates)
        math = in_order(cheaper_math(frozenset(candidates)))
        # Cheaper mathematics nearly always stays, so every other move is first tried on top of it.
        certain = (c for c in math if is_safe([c]) and permission.allows([c]))
        self._base = frozenset(compatible(certain, read))
        self._random = random.Random(0)

    def drop_base(self) -> bool:
        """Whether there was one, and it has failed. The moves are then tried without it."""
        has_failed = self._base in self._results.tried and self._base not in self._results.entries
        if not (self._base and has_failed):
            return False
        self._base = frozenset()
        return True

    def opening(self, *, beyond: bool) -> Iterator[Variant]:
        """Single moves; with `beyond`, those that need an option which was not given."""
        if not beyond:
            yield self._base
        moves = [move for move in self._moves if self._allows(move.candidates) != beyond]
        for move in _spread((move.promise, move) for move in moves):
            yield self._joined(self._base, move.candidates)

    def following(self, *, beyond: bool) -> Iterator[Variant]:
        """Neighbours of the best variants so far."""
        leaders = self._results.leaders(lambda variant: self._allows(variant) != beyond)
        moves = [move for move in self._moves if beyond or self._allows(move.candidates)]
        del leaders[len(_BEAM) :]
        worth = {move: self._worth(move) for move in moves}
        ranked = _spread((worth[move], move) for move in moves)
        scored: list[tuple[float, Variant, Variant]] = []
        for weight, leader in zip(_BEAM, leaders, strict=False):
            variant = leader.variant
            scored += [(weight * _fit(m, leader, ranked[m]), variant, m.candidates) for m in ranked]
            scored += [(weight * w, less, frozenset()) for w, less in self._reductions(leader)]
            scored += [(0.8 * weight, variant, other.variant) for other in leaders]
        if leaders:
            helpful = [move.candidates for move in ranked if worth[move] > 1]
            yield self._joined(frozenset(), leaders[0].variant, *helpful)
        for _, variant, added in sorted(scored, key=lambda each: -each[0]):
            yield self._joined(variant, added)

    def _joined(self, variant: Variant, *added: Variant) -> Variant:
        """What is added displaces whatever it cannot stand beside."""
        preferred = [candidate for part in (*added, variant) for candidate in in_order(part)]
        return frozenset(compatible(preferred, self._read))

    def _worth(self, move: Move) -> float:
        """Above 1 if it helped by itself. One that changed nothing may still enable another."""
        entries = self._results.entries
        variant = self._joined(self._base, move.candidates)
        entry, base = entries.get(variant), entries.get(self._base)
        if entry is None:
            return 0.0 if variant in self._results.tried else move.promise
        progress = entry.progress - (base.progress if base else 0.0)
        if progress > 0.01:
            return 1.0 + progress
        if any(after.occupancy.waves > before.occupancy.waves for before, after in entry.pairs):
            # It reached a step at a price that other moves may pay.
            return 0.9 + 0.1 * progress
        if base and entry.pairs == base.pairs:
            return move.promise * 0.25
        return move.promise * (0.6 if progress > -0.1 else 0.3)

    def _reductions(self, leader: Entry) -> Iterator[tuple[float, Variant]]:
        """An edit can also stand in the way: drop one rule's, or some of a large bundle."""
        by_rule: dict[str, list[Candidate]] = defaultdict(list)
        for candidate in in_order(leader.variant):
            by_rule[candidate.rule].append(candidate)
        for group in by_rule.values():
            if len(by_rule) > 1:
                yield 0.3, leader.variant - frozenset(group)
            if len(group) > 3 and not cheaper_math(frozenset(group)):
                for weight in (0.45, 0.35, 0.25):
                    dropped = self._random.sample(group, len(group) // 3)
                    yield weight, leader.variant - frozenset(dropped)

    def _moves_of(self, candidates: Sequence[Candidate]) -> list[Move]:
        bundles: dict[tuple[str, str, bool], list[Candidate]] = defaultdict(list)
        for candidate in candidates:
            for name in candidate.fix.bundles:
                bundles[candidate.rule, name, False].append(candidate)
                if is_safe([candidate]):
                    bundles[candidate.rule, name, True].append(candidate)
        promises: dict[Variant, float] = {}
        for members in bundles.values():
            together = frozenset(compatible(members, self._read))
            promises[together] = max(candidate.fix.promise for candidate in members)
        bundled = {c: len(bundle) for bundle in sorted(promises, key=len) for c in bundle}
        for candidate in candidates:
            share = bundled.get(candidate, 1) ** -0.5
            promises.setdefault(frozenset([candidate]), candidate.fix.promise * share)
        return [Move(together, promise) for together, promise in promises.items() if together]


def _fit(move: Move, leader: Entry, score: float) -> float:
    """A register cap pays where few registers are left to shed, whatever it did by itself."""
    caps = [candidate.fix.cap for candidate in move.candidates]
    if len(caps) > 1 or not caps[0]:
        return score
    left = 1 - caps[0] / max(registers for registers, *_ in leader.figures)
    return 0.0 if left <= 0 else max(1.5 - 5 * left, 0.1)


def _spread(scored: Iterable[tuple[float, Move]]) -> dict[Move, float]:
    """The moves by falling score, once each rule's later moves are marked down."""
    seen: Counter[str] = Counter()
    spread = {}
    for score, move in sorted(scored, key=lambda each: -each[0]):
        if score > 0:
            spread[move] = score * _CROWDING ** seen[move.rule]
            seen[move.rule] += 1
    return dict(sorted(spread.items(), key=lambda each: -each[1]))
