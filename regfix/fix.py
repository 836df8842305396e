"""One way to act on a finding."""

from dataclasses import dataclass

from regfix.source.edit import Edit, Span


@dataclass(frozen=True)
class Fix:
    """Whether it is correct never depends on a measurement."""

    # Imperative and short, such as "write `pow(x, 2)` as a product".
    summary: str
    edits: tuple[Edit, ...]
    # What must hold, though it is not proven. A fix with an assumption is unsafe.
    assumption: str | None = None
    # A consequence to know of, such as a change in last-bit rounding.
    caveat: str | None = None
    # A price that no report shows. A fix with a cost is a trade at best.
    cost: str | None = None
    # Code whose order or meaning this fix changes, or relies on. Fixes whose claims overlap are
    # never combined; any others may be, so each must stay correct beside them.
    claims: tuple[Span, ...] = ()
    # Worth making unmeasured, as `--no-verify` and `check --fix` do.
    blind: bool = False
    # The chance, from 0 to 1, that it helps. Compiles are spent on the likeliest first.
    promise: float = 0.3
    # The registers that it holds a kernel to. It is tried first on variants that are close.
    cap: int | None = None
    # It computes the same with fewer operations. Such a fix is tried in every kernel, and the
    # others are tried on top of it.
    saves_arithmetic: bool = False
    # A rule's fixes that share a bundle are first tried all together, then pared down.
    bundles: tuple[str, ...] = ()
    # Text that must read as it does, such as a type. It may move, and many fixes may rely on it.
    relies_on: tuple[Span, ...] = ()
    # It lets one load serve for several, so the verdict believes a fall in loads.
    saves_loads: bool = False
    # Parts of it that have no `cost`. If it would win but for that, they are tried in its place.
    simpler: tuple["Fix", ...] = ()

    def clashes(self, other: "Fix") -> bool:
        is_claimed = any(a.overlaps(b) for a in self.claims for b in other.claims)
        return is_claimed or self._is_upset_by(other) or other._is_upset_by(self)

    def _is_upset_by(self, other: "Fix") -> bool:
        inside = (
            edit for span in self.relies_on for edit in other.edits if span.contains(edit.span)
        )
        return any(edit not in self.edits for edit in inside)
