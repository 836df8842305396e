"""Where a function's locals may point, at any time in its run."""

from collections import defaultdict

from regfix.analysis.tracing.events import ANYWHERE, NOWHERE, UNKNOWN, Region, Regions, Space
from regfix.analysis.tracing.forms import Form
from regfix.semantic.scopes import Variable


class Pointers:
    """The facts only grow. `stale` says that one grew after use, so the trace must be redone."""

    def __init__(self) -> None:
        self.forms: dict[Variable, Form] = {}
        # Reachable through a pointer that is not followed.
        self.leaked: set[Region] = set()
        # Names that a macro declares.
        self.hidden: set[str] = set()
        self.returned: set[Region] = set()
        self.stale = False
        # By variable, and whether they are what it is bound to rather than what it holds.
        self._targets: dict[tuple[Variable | None, bool], Regions] = defaultdict(frozenset)
        self._consulted: set[tuple[Variable | None, bool]] = set()

    def held_in(self, places: Regions) -> Regions:
        """What a pointer that is stored in one of `places` may point to."""
        held = NOWHERE
        for place in places:
            held |= self._consult(place.variable, False) if place.space is Space.LOCAL else ANYWHERE
        return held

    def hold(self, places: Regions, targets: Regions) -> None:
        for place in places if targets else ():
            if place.space is Space.LOCAL:
                self._grow(place.variable, False, targets)
            if place.space is not Space.LOCAL or place in self.leaked:
                self.leak(targets)

    def referents(self, reference: Variable) -> Regions:
        return self._consult(reference, True)

    def bind(self, reference: Variable, places: Regions) -> None:
        self._grow(reference, True, places)

    def leak(self, regions: Regions) -> None:
        pending = list(regions)
        while pending:
            region = pending.pop()
            if region not in self.leaked and region != UNKNOWN:
                self.leaked.add(region)
                if region.space is Space.LOCAL:
                    pending += self._targets[region.variable, False]
                    pending += self._targets[region.variable, True]
                    self._grow(region.variable, False, ANYWHERE)

    def aliased(self) -> set[Variable]:
        """The locals that have another name."""
        regions = self.leaked.union(*self._targets.values())
        return {r.variable for r in regions if r.variable and r.space is Space.LOCAL}

    def _consult(self, variable: Variable | None, bound: bool) -> Regions:
        self._consulted.add((variable, bound))
        return self._targets[variable, bound]

    def _grow(self, variable: Variable | None, bound: bool, targets: Regions) -> None:
        key = variable, bound
        if not targets <= self._targets[key]:
            self._targets[key] |= targets
            self.stale = self.stale or key in self._consulted

    def begin_pass(self) -> None:
        self.stale = False
        self._consulted.clear()
