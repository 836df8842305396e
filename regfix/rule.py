"""What a rule is, is given, and yields."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from inspect import cleandoc

from regfix.analysis.function import Function
from regfix.project.settings import Settings
from regfix.source.edit import Edit, Span
from regfix.targets import Target
from regfix.toolchains.resources import Measurement


class Merit(Enum):
    """What may earn a fix the verdict `confirmed`."""

    # Spills, scratch or occupancy get better, and none worse.
    RESOURCES = auto()
    # That, or the machine code shrinks while nothing gets worse.
    CHEAPER_MATH = auto()
    # That, or the spills are halved at any cost in occupancy, by stating a true launch bound.
    TRUE_BOUND = auto()


@dataclass(frozen=True)
class Fix:
    """One way to act on a finding. Whether it is correct never depends on a measurement."""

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
    merit: Merit = Merit.RESOURCES
    # A rule's fixes that share a bundle are first tried all together, then pared down.
    bundles: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    span: Span
    # Why this code costs registers; with no fixes, also why it cannot be changed.
    message: str
    # Alternatives, best first. At most one is used.
    fixes: tuple[Fix, ...] = ()


@dataclass(frozen=True)
class Context:
    settings: Settings
    # Empty where no compiler is run and no `--arch` is given.
    targets: tuple[Target, ...] = ()
    # Of the kernels that reach the function, as they stand. Empty where no compiler is run.
    measurements: tuple[Measurement, ...] = ()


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

    @property
    def summary(self) -> str:
        return " ".join(self.doc.partition("\n\n")[0].split())


def rule(
    name: str, doc: str | None, *, quick: bool = False, opt_in: bool = False
) -> Callable[[Detector], Rule]:
    """Makes a rule of a detector. `doc` is usually the module's `__doc__`."""
    return lambda find: Rule(name, cleandoc(doc or ""), find, quick, opt_in)
