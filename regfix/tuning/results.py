"""The variants of one kernel, ranked by their time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from regfix.analysis.launch.block_bound import block_assumption, block_bound
from regfix.gpu.occupancy import launchable_threads
from regfix.replay.vendor import Code, code_of
from regfix.search.candidate import Variant, fixes_of, is_safe
from regfix.search.kernel import Kernel
from regfix.search.results import Entry, Permission, Results, distinct, plainness
from regfix.search.verdict import Judgement, Pair, Verdict, Workload, judge
from regfix.semantic.unknown import Unknown

# A smaller gain is not worth a patch.
LEAST_SPEED_UP = 1.02
# Variants whose times are this close are equal, and the smaller patch wins.
TIE = 0.01


@dataclass(frozen=True, eq=False)
class TimedEntry(Entry):
    speed_up: float
    # It takes so many registers that a larger block than any seen would not launch.
    assumption: str | None

    @property
    def code(self) -> Code:
        return code_of(self.pairs[0][1].resources)

    @property
    def progress(self) -> float:
        return math.log(self.speed_up)

    def matches(self, other: Entry) -> bool:
        return self.progress >= other.progress - TIE / 2


class TimedResults(Results):
    def __init__(self, kernel: Kernel, most_threads: int, seconds: float, unsafe: bool) -> None:
        """`most_threads` and `seconds` are those of all its launches in the run."""
        super().__init__(kernel)
        self.as_seen: Workload = replace(kernel.workload, most_threads=most_threads)
        self.original = code_of(kernel.before[0].resources)
        self.timed: dict[Variant, TimedEntry] = {}
        self._seconds = seconds
        self._unsafe = unsafe

    def may_launch(self, variant: Variant, pairs: list[Pair]) -> bool:
        return not judge(pairs, fixes_of(variant), self.as_seen).may_not_launch

    def enter(self, variant: Variant, pairs: list[Pair], speed_up: float) -> None:
        verdict = Verdict.FASTER if speed_up >= LEAST_SPEED_UP else Verdict.REJECTED
        judgement = Judgement(verdict, gain=self._seconds * (1 - 1 / speed_up))
        entry = TimedEntry(variant, pairs, judgement, speed_up, size_assumption(self.kernel, pairs))
        self.entries[variant] = self.timed[variant] = entry

    def remove(self, variant: Variant) -> None:
        del self.entries[variant], self.timed[variant]

    def allowed(self, unsafe: bool) -> list[TimedEntry]:
        """The fastest first."""
        entries = (e for e in self.timed.values() if unsafe or is_proven(e))
        return sorted(entries, key=lambda entry: (-entry.speed_up, *plainness(entry.variant)))

    def finalists(self, unsafe: bool) -> list[TimedEntry]:
        """Of each run of ties, the smallest patch first."""
        left = [e for e in self.allowed(unsafe) if e.variant and e.speed_up >= LEAST_SPEED_UP]
        ranked: list[TimedEntry] = []
        while left:
            ties = [entry for entry in left if entry.progress >= left[0].progress - TIE]
            ranked += sorted(ties, key=lambda e: (not is_proven(e), _size(e), -e.speed_up))
            del left[: len(ties)]
        return distinct(ranked, lambda entry: entry.code)

    def winners(self, permission: Permission) -> list[Entry]:
        return [*self.finalists(permission.unsafe)]

    def leaders(self, wanted: Callable[[Variant], bool]) -> list[Entry]:
        entries = (
            entry
            for entry in self.timed.values()
            if wanted(entry.variant)
            and (self._unsafe or not entry.assumption or not is_safe(entry.variant))
        )
        ranked = sorted(
            entries, key=lambda e: (-round(2 * e.progress / TIE), *plainness(e.variant))
        )
        return [*distinct(ranked, lambda entry: entry.code)]


def is_proven(entry: TimedEntry) -> bool:
    return is_safe(entry.variant) and not entry.assumption


def size_assumption(kernel: Kernel, pairs: list[Pair]) -> str | None:
    """For figures that allow the blocks of the run, but not all that the analysis does."""
    if not judge(pairs, (), kernel.workload).may_not_launch:
        return None
    bound = block_bound(kernel.function)
    why = bound if isinstance(bound, Unknown) else Unknown("another build may have larger blocks")
    threads = min(launchable_threads(after.resources) for _, after in pairs)
    return block_assumption(kernel.function, str(threads), why)


def _size(entry: TimedEntry) -> int:
    return sum(candidate.size for candidate in entry.variant)
