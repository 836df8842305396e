"""What a rule is, is given, and yields."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import cleandoc

from regfix.fix import Fix
from regfix.gpu.resources import Measurement
from regfix.gpu.targets import Target
from regfix.project.settings import Settings
from regfix.semantic.function import Function
from regfix.source.edit import Edit, Span

__all__ = ["Context", "Finding", "Fix", "Nominee", "Rule", "rule"]


@dataclass(frozen=True)
class Finding:
    span: Span
    # Why this code costs registers; with no fixes, also why it cannot be changed.
    message: str
    # Alternatives, best first. At most one is used.
    fixes: tuple[Fix, ...] = ()
    # Edits that are measured but never offered; one set for each kernel that they would leave.
    # The message is completed by "gives ...", with the figures of the worst.
    what_if: tuple[tuple[Edit, ...], ...] = ()


@dataclass(frozen=True)
class Context:
    settings: Settings
    # Empty where no compiler is run and no `--arch` is given.
    targets: tuple[Target, ...] = ()
    # Of the kernels that reach the function, as they stand. Empty where no compiler is run.
    measurements: tuple[Measurement, ...] = ()
    # Each fix will be timed, so those are wanted too whose gain no figure shows.
    timed: bool = False


@dataclass(frozen=True)
class Nominee:
    """A place that looks, by its syntax alone, as if a rule might have a finding there."""

    span: Span
    # Set where it is likely enough to be shown in an editor before clang has been asked.
    message: str | None = None


Nominator = Callable[[Function], Iterable[Nominee]]
Detector = Callable[[Function, Context], Iterable[Finding]]


@dataclass(frozen=True)
class Rule:
    name: str
    # Markdown. Its first paragraph is the summary.
    doc: str
    # Called for each kernel and device function that parses.
    find: Detector
    # Nearly always worth fixing, so `check` reports it by default.
    quick: bool = False
    # Changes results, so it runs only when `--select` names it.
    opt_in: bool = False
    # None of its fixes is blind, so `--no-verify` need not run it.
    measured_only: bool = False
    # `check` asks clang only about functions in which this finds something.
    nominate: Nominator | None = None
    # Its edits are right for a template whatever the arguments are.
    for_any_type: bool = False
    # No figure shows what its fixes gain, so it runs only where they are timed.
    timed_only: bool = False
    # Like a quick one, it is asked about kernels under no pressure too: for cheaper arithmetic, or,
    # if it is `opt_in` and not named, for what-ifs.
    for_every_kernel: bool = False

    @property
    def summary(self) -> str:
        return " ".join(self.doc.partition("\n\n")[0].split())


def rule(
    name: str,
    doc: str | None,
    *,
    quick: bool = False,
    opt_in: bool = False,
    measured_only: bool = False,
    nominate: Nominator | None = None,
    for_any_type: bool = False,
    timed_only: bool = False,
    for_every_kernel: bool = False,
) -> Callable[[Detector], Rule]:
    """Makes a rule of a detector. `doc` is usually the module's `__doc__`."""
    traits = quick, opt_in, measured_only, nominate, for_any_type, timed_only, for_every_kernel
    return lambda find: Rule(name, cleandoc(doc or ""), find, *traits)
