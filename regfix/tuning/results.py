"""The variants of one kernel, ranked by their time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from regfix.analysis.launch.block_bound import block_assumption, block_bound
from regfix.gpu.occupancy import launchable_threads
from regfix.replay.vendor import Code, code_of
from regfix.search.candidate import Variant, fixes_of, is_safe
from regfix.search.kernel import Kernel
from regfix.search.model import Pair, Workload
from regfix.search.results import Entry, Permission, Results, distinct, plainness, with_ties_broken
from regfix.search.verdict import Judgement, Verdict, judge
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
        return code_after(self.pairs)

    @property
    def progress(self) -> float:
        return math.log(self.speed_up)

    def matches(self, other: Entry) -> bool:
        return self.progress >= other.progress - TIE / 2


class TimedResults(Results):
    def __init__(self, kernel: Kernel, seconds: float) -> None:
        """`kernel` has the figures of one launch; `seconds` are those of all its launches."""
        super().__init__(kernel)
        project = kernel.function.program.project
        self.unsafe = project.settings.unsafe_fixes
        self.original = code_of(kernel.before[0].resources)
        self._seconds = seconds

    def may_launch(self, variant: Variant, pairs: list[Pair]) -> bool:
        return not judge(pairs, fixes_of(variant), workload_as_seen(self.kernel)).may_not_launch

    def enter(self, variant: Variant, pairs: list[Pair], speed_up: float) -> None:
        verdict = Verdict.FASTER if speed_up >= LEAST_SPEED_UP else Verdict.REJECTED
        judgement = Judgement(verdict, gain=self._seconds * (1 - 1 / speed_up))
        assumption = size_assumption(self.kernel, pairs)
        self.entries[variant] = TimedEntry(variant, pairs, judgement, speed_up, assumption)

    def fastest(self, unsafe: bool) -> list[TimedEntry]:
        timed = (entry for entry in self.entries.values() if isinstance(entry, TimedEntry))
        allowed = (entry for entry in timed if unsafe or is_proven(entry))
        return sorted(allowed, key=lambda entry: (-entry.speed_up, *plainness(entry.variant)))

    def finalists(self, unsafe: bool) -> list[TimedEntry]:
        """Of each run of ties, the smallest patch first."""
        ranked = with_ties_broken(
            (e for e in self.fastest(unsafe) if e.variant and e.speed_up >= LEAST_SPEED_UP),
            lambda entry, best: entry.progress >= best.progress - TIE,
            lambda entry: (not is_proven(entry), _size(entry), -entry.speed_up),
        )
        return distinct(ranked, lambda entry: entry.code)

    def winners(self, permission: Permission) -> list[Entry]:
        return [*self.finalists(permission.unsafe)]

    def leaders(self, wanted: Callable[[Variant], bool]) -> list[Entry]:
        def is_wanted(entry: TimedEntry) -> bool:
            """Safe edits with unsafe figures must not lead the search for a safe patch."""
            is_mixed = entry.assumption and is_safe(entry.variant) and not self.unsafe
            return wanted(entry.variant) and not is_mixed

        entries = filter(is_wanted, self.fastest(unsafe=True))
        ranked = sorted(
            entries, key=lambda e: (-round(2 * e.progress / TIE), *plainness(e.variant))
        )
        return [*distinct(ranked, lambda entry: entry.code)]


def code_after(pairs: list[Pair]) -> Code:
    return code_of(pairs[0][1].resources)


def workload_as_seen(kernel: Kernel) -> Workload:
    seen = kernel.function.program.project.observed[kernel.function.span]
    return replace(kernel.workload, most_threads=seen.most_threads)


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
    """In whole lines, so that time parts patches of much the same size."""
    return round(sum(candidate.size for candidate in entry.variant))
