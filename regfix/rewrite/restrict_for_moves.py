"""The `__restrict__` qualifiers that a move may rely on, and that it then carries."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from regfix.analysis.flow.dependence import Need
from regfix.analysis.flow.variables import offset_of
from regfix.analysis.launch import aliasing
from regfix.analysis.launch.proof import Overlap
from regfix.fix import Fix
from regfix.rewrite import sycl_attributes
from regfix.rewrite.context import listed
from regfix.rewrite.restrict import restrict_all_edits, restrict_assumption, restrict_edits
from regfix.semantic.function import Function, Role
from regfix.semantic.scopes import Variable
from regfix.source.edit import Edit


@dataclass
class Promises:
    """Those that are declared or proven; with `assume`, also those that are not refuted."""

    function: Function
    assume: bool = False
    _met: dict[Need, bool] = field(default_factory=dict)

    def can_meet(self, needs: Iterable[Need]) -> bool:
        return all(map(self._can_meet, needs))

    @property
    def refused(self) -> bool:
        """Whether anything was asked of it that it could not give."""
        return not all(self._met.values())

    def addable(self) -> list[Variable]:
        return list(filter(self._can_add, aliasing.pointers_of(self.function)))

    def _cover(self, needs: Iterable[Need]) -> list[Variable]:
        """Few pointers that meet all the needs, the proven ones first."""
        unmet = [need for need in needs if need.isdisjoint(aliasing.restricted_in(self.function))]
        chosen = []
        while unmet:
            counts = Counter(p for need in unmet for p in need if self._can_add(p))
            best = max(counts, key=lambda p: (self._is_proven(p), counts[p], -offset_of(p)))
            chosen.append(best)
            unmet = [need for need in unmet if best not in need]
        return sorted(chosen, key=offset_of)

    def carried_by(self, fix: Fix, needs: Iterable[Need]) -> Fix:
        """The fix, with the qualifiers that it relies on and the assumption behind them."""
        if self._takes_no_qualifier:
            return self._with_overlaps(fix, needs)
        if not (pointers := self._cover(needs)):
            return fix
        if sycl_attributes.is_kernel(self.function):
            pointers = aliasing.pointers_of(self.function)
        added = (edit for p in pointers for edit in self._edits(p) or ())
        unproven = [pointer for pointer in pointers if not self._is_proven(pointer)]
        names = ", ".join(f"`{pointer.name}`" for pointer in unproven)
        assumption = restrict_assumption(names, self._overlap(unproven[0])) if unproven else None
        return replace(
            fix,
            summary=f"{fix.summary}, with {listed(p.name for p in pointers)} as `__restrict__`",
            edits=(*fix.edits, *added),
            assumption=assumption,
        )

    @property
    def _takes_no_qualifier(self) -> bool:
        """What a library's lambda captures can only be shown to be apart, pair by pair."""
        return self.function.is_lambda and self.function.program.language.has_library_launches

    def _with_overlaps(self, fix: Fix, needs: Iterable[Need]) -> Fix:
        pairs = sorted(
            (sorted(need, key=offset_of) for need in needs), key=lambda p: [*map(offset_of, p)]
        )
        claims = [(pair, aliasing.are_apart(self.function, *pair)) for pair in pairs]
        unproven = [(pair, claim) for pair, claim in claims if not claim.is_proven]
        if not unproven:
            return fix
        names = listed(each.name for pair, _ in unproven for each in pair)
        why = f"{unproven[0][1].reason}; `no-overlap` in regfix.toml would state it"
        return replace(fix, assumption=f"{names} do not overlap (not proven: {why})")

    def _are_apart(self, need: Need) -> bool:
        if len(need) != 2 or not need.issubset(aliasing.pointers_of(self.function)):
            return False
        claim = aliasing.are_apart(self.function, *sorted(need, key=offset_of))
        return claim.is_proven or (self.assume and not claim.is_refuted)

    def _can_meet(self, need: Need) -> bool:
        if need not in self._met:
            if self._takes_no_qualifier:
                self._met[need] = self._are_apart(need)
            elif need.isdisjoint(aliasing.restricted_in(self.function)):
                self._met[need] = any(map(self._can_add, sorted(need, key=offset_of)))
            else:
                # A qualifier that a launch belies is not built upon.
                is_pair = len(need) == 2 and self.function.role is Role.KERNEL
                is_belied = is_pair and aliasing.are_apart(self.function, *need).is_refuted
                self._met[need] = not is_belied
        return self._met[need]

    def _can_add(self, pointer: Variable) -> bool:
        if not self.function.is_launched or not (self.assume or self._is_proven(pointer)):
            return False
        return bool(self._edits(pointer))

    def _edits(self, pointer: Variable) -> tuple[Edit, ...] | None:
        if sycl_attributes.is_kernel(self.function):
            is_captured = pointer in aliasing.pointers_of(self.function)
            return restrict_all_edits(self.function) if is_captured else None
        return restrict_edits(self.function, pointer)

    def _overlap(self, pointer: Variable) -> Overlap:
        """SYCL's attribute speaks for all of a kernel's pointers at once."""
        if sycl_attributes.is_kernel(self.function):
            return aliasing.overlap_of_all(self.function)
        return aliasing.overlap(self.function, pointer)

    def _is_proven(self, pointer: Variable) -> bool:
        return self._overlap(pointer).is_proven
