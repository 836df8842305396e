"""What the engine's jobs return. Output formats and the server read nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from regfix.fix import Fix
from regfix.gpu.resources import Measurement
from regfix.plan.patch import Patch
from regfix.search.model import Pair
from regfix.search.verdict import Judgement, Verdict
from regfix.source.edit import Span

# Told what is being done, how many files are finished, and how many there are.
# An exception that it raises cancels the job.
Progress = Callable[[str, int, int], None]


@dataclass(frozen=True)
class Change:
    """One fix in a patch."""

    rule: str
    path: Path
    line: int
    # Why the code costs registers, and what the edit does about it.
    reason: str
    summary: str
    # Set for an unsafe fix.
    assumption: str | None = None
    # A consequence to know of, such as a change in last-bit rounding.
    caveat: str | None = None
    # Any subset of a patch's changes is correct by itself.
    fix: Fix | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Advice:
    """A finding that has no edit, or whose edit is disproven."""

    rule: str
    path: Path
    line: int
    message: str


@dataclass(frozen=True)
class Miss:
    """A variant that came close, as the search measured it."""

    changes: tuple[Change, ...]
    pairs: tuple[Pair, ...]
    why_not: str | None


@dataclass(frozen=True)
class Search:
    """What was learnt of a pressured kernel that gets neither a patch nor an offer."""

    variants: int
    # The most tried first.
    rules: tuple[str, ...]
    misses: tuple[Miss, ...]
    # The file and line at which the source holds most, and the largest values, in registers.
    peak: tuple[Path, int] | None
    held: tuple[tuple[str, int], ...]


@dataclass(frozen=True)
class SpeedUp:
    """How many times as fast something ran with a patch, and its 95% confidence interval."""

    ratio: float
    low: float
    high: float
    # Of the patch; the original had as many.
    runs: int


@dataclass(frozen=True)
class Tried:
    """A variant that `tune` timed."""

    registers: int
    spill_bytes: int
    speed_up: float
    # The original, or the patch.
    role: Literal["before", "after"] | None = None


@dataclass(frozen=True)
class Timing:
    """What `tune` found of a kernel that ran."""

    launches: int
    seconds: float
    # Of all kernel time.
    share: float
    # It takes enough of the time to be searched.
    is_hot: bool = False
    # One for each machine code, the original's among them.
    tried: tuple[Tried, ...] = ()
    # With the patch, over all its launches.
    speed_up: SpeedUp | None = None
    # The relative norm by which its results differ; None for the same bits.
    difference: float | None = None
    # The same between two runs of the original.
    noise: float = 0.0


@dataclass(frozen=True)
class Profile:
    """Where the run's kernel time went."""

    # Every kernel that ran, the user's or not, by name; the longest first.
    kernels: tuple[tuple[str, Timing], ...]
    card: str | None = None
    # Of all kernel time, with the patch.
    speed_up: SpeedUp | None = None


@dataclass(frozen=True)
class Offer:
    """What further options would do for a kernel, as measured."""

    # `--unsafe-fixes`, `--accept-trades` or both.
    options: tuple[str, ...]
    verdict: Verdict
    changes: tuple[Change, ...]
    after: tuple[Measurement, ...]
    cost: str | None = None
    # Only from `tune`.
    speed_up: SpeedUp | None = None
    reason: str | None = None
    # Where the kernel becomes a template, each instantiation. `after` then has the best.
    sides: tuple[Pair, ...] = ()


@dataclass(frozen=True)
class KernelResult:
    """One kernel of the source."""

    name: str
    path: Path
    line: int
    # One for each instantiation and target; empty where nothing was compiled.
    before: tuple[Measurement, ...] = ()
    # Pairs with `before`, in order; empty unless the patch touches the kernel and was measured.
    after: tuple[Measurement, ...] = ()
    # None unless the patch touches the kernel.
    verdict: Verdict | None = None
    # For the verdict, in one sentence.
    reason: str | None = None
    # What gets worse, or is in doubt.
    cost: str | None = None
    changes: tuple[Change, ...] = ()
    offers: tuple[Offer, ...] = ()
    advice: tuple[Advice, ...] = ()
    # Why no edits were looked for.
    skipped: str | None = None
    is_library: bool = False
    timing: Timing | None = None
    # Its name in the source, where `name` may be a label.
    function: str | None = None
    # A lambda or a functor that a launch layer runs, with Kokkos's work tag and policy.
    is_layered: bool = False
    tag: str | None = None
    policy: str | None = None
    # The portability library whose own housekeeping it is. For reading, these are only counted.
    counted_as: str | None = None
    search: Search | None = None

    @property
    def key(self) -> tuple[Path, int, str]:
        return self.path, self.line, self.name

    def judged(
        self, pairs: Sequence[Pair], judgement: Judgement, changes: tuple[Change, ...]
    ) -> Self:
        """With the figures of a patch, and the verdict on them."""
        return replace(
            self,
            before=tuple(before for before, _ in pairs),
            after=tuple(after for _, after in pairs),
            verdict=judgement.verdict,
            reason=judgement.reason,
            cost=judgement.cost,
            changes=changes,
        )


@dataclass(frozen=True)
class Alternative:
    """A patch for one kernel that only timing can judge."""

    result: KernelResult
    patch: Patch


@dataclass(frozen=True)
class Dropped:
    """Edits that were left out because the build, a replay or a command of the user's failed."""

    changes: tuple[Change, ...]
    cause: str


@dataclass(frozen=True)
class Unreached:
    """A file or a kernel that `suggest`'s time limit left unfinished."""

    state: Literal["not compiled", "not searched", "searched in part"]
    path: Path
    # Neither is set for a file.
    line: int | None = None
    kernel: str | None = None

    @property
    def key(self) -> tuple[Path, int | None, str | None]:
        """The same as its kernel's."""
        return self.path, self.line, self.kernel


@dataclass
class Outcome:
    """The result of `report`, `suggest`, `tune` or measuring a patch."""

    kernels: list[KernelResult] = field(default_factory=list)
    patch: Patch = ()
    # The compiler and its version, by target name.
    compilers: dict[str, str] = field(default_factory=dict)
    # For the user to know: a default that was taken, a compiler that is missing.
    notes: list[str] = field(default_factory=list)
    # Files that failed. The others are still reported, and the exit code is 2.
    errors: list[str] = field(default_factory=list)
    # Only where `suggest` was asked for them; the most promising first.
    alternatives: list[Alternative] = field(default_factory=list)
    # Only from `--bench` and `--test`.
    speed_up: SpeedUp | None = None
    dropped: list[Dropped] = field(default_factory=list)
    # Only from `tune`.
    profile: Profile | None = None
    # Kernels, the worst first, and then files.
    unreached: list[Unreached] = field(default_factory=list)


@dataclass(frozen=True)
class Diagnostic:
    """One finding of `check`. Nothing in it was measured."""

    span: Span
    change: Change
    # The fix alone and unformatted; empty for advice.
    patch: Patch = ()


@dataclass
class Checked:
    diagnostics: list[Diagnostic] = field(default_factory=list)
    # As many of the diagnostics' fixes as go together; unsafe ones only with `--unsafe-fixes`.
    patch: Patch = ()
    fixed: list[Diagnostic] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
