"""Every launch of a kernel in the project."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from regfix.analysis.host.runtime import Launch, Run
from regfix.analysis.host.values import (
    Site,
    Step,
    Value,
    needs_of,
)
from regfix.analysis.launch.recognition import losses, recognizer
from regfix.analysis.launch.runs import Plan, Survey
from regfix.errors import RegfixError
from regfix.project.observed import Observed
from regfix.semantic.function import Function
from regfix.semantic.prototypes import has_attribute
from regfix.semantic.unknown import Budget, Unknown

BLOCK_SIZE = "__block_size__"
_COOPERATIVE = ("cudaLaunchCooperativeKernel", "hipLaunchCooperativeKernel")
# They give a captured launch other sizes and arguments, without naming its kernel.
_GRAPH_READERS = tuple(f"{api}GraphKernelNodeGetParams" for api in ("cuda", "hip", "cu"))
_MOST_ROUNDS, _MOST_STEPS = 16, 1_000_000
Topic = Callable[[Launch], Iterable[Value]]


@dataclass
class Launches:
    # For each build; the user's own comes first.
    by_build: list[list[Launch]] = field(default_factory=list)
    # Why there may be others. It is also set where none is seen.
    gap: Unknown | None = None
    runs: list[Run] = field(default_factory=list)

    @property
    def seen(self) -> list[Launch]:
        return [launch for launches in self.by_build for launch in launches]


def blocks(launch: Launch) -> Iterable[Value]:
    return launch.block or ()


def sizes(launch: Launch) -> Iterable[Value]:
    return (*(launch.block or ()), *(launch.grid or ()))


def shared_memory(launch: Launch) -> Iterable[Value]:
    return (value for counts, _ in launch.shared for value in counts)


def launches_of(
    kernel: Function,
    topic: Topic,
    is_enough: Callable[[Launches], bool] = lambda _: False,
    *,
    as_built: bool = False,
) -> Launches:
    """It looks more closely for as long as that may tell more of the values of `topic`."""
    if (key := (topic, as_built)) not in kernel.derived:
        kernel.derived[key] = _refined(kernel, topic, is_enough, Plan(is_as_built=as_built))
    found: Launches = kernel.derived[key]
    return found


def observed(kernel: Function) -> Observed | None:
    return kernel.program.project.observed.get(kernel.span)


def residency_assumption(kernel: Function) -> str | None:
    """What an edit that may lower occupancy takes on trust.

    A cooperative launch fails unless its whole grid is resident at once.
    """
    if not any(map(kernel.program.project.mentions, _COOPERATIVE)):
        return None
    found = launches_of(kernel, shared_memory)
    for launch in (each for run in found.runs if not run.asks_occupancy for each in run.launches):
        if launch.is_cooperative and launch in found.seen:
            return f"the grid of the cooperative launch at {launch.site.where} still fits the GPU"
    return None


def _refined(
    kernel: Function, topic: Topic, is_enough: Callable[[Launches], bool], plan: Plan
) -> Launches:
    # A library chooses the shape, so only the arguments of its launches can be known.
    is_library = kernel.is_lambda and kernel.program.language.has_library_launches
    if not kernel.is_launched and not (is_library and topic not in (blocks, sizes, shared_memory)):
        return Launches(gap=Unknown(f"a library launches `{kernel.name}`"))
    if kernel.program.paths_naming(BLOCK_SIZE) and has_attribute(kernel, BLOCK_SIZE):
        return Launches(gap=Unknown(f"`{BLOCK_SIZE}` gives a launch's arguments another meaning"))
    found, statics = Launches(), list[dict[Hashable, Site]]()
    budget = Budget(_MOST_STEPS, f"following the launches of `{kernel.name}`")
    for _ in range(_MOST_ROUNDS):
        known = sum(map(len, statics))
        try:
            found, gaps = _looked(kernel, plan, statics, budget)
        except (Unknown, RegfixError) as error:
            found.gap = found.gap if found.seen else Unknown(str(error))
            return found
        needs = frozenset().union(*(gap.needs for gap in gaps if isinstance(gap.needs, frozenset)))
        if not is_enough(found):
            needs |= needs_of(*(value for launch in found.seen for value in topic(launch)))
        closer = plan.meeting(needs, kernel)
        if closer == plan and not (plan.targets(Step.TRACK) and known < sum(map(len, statics))):
            break
        statics[:] = statics if closer.decided == plan.decided else []
        plan = closer
    return found


def _looked(
    kernel: Function, plan: Plan, statics: list[dict[Hashable, Site]], budget: Budget
) -> tuple[Launches, list[Unknown]]:
    found, gaps = Launches(), list[Unknown]()
    for position, models in enumerate(plan.builds(kernel)):
        statics += [{}] * (position == len(statics))
        survey = Survey(kernel, plan, models, statics[position], budget)
        is_ours, runs = recognizer(survey), list(survey.runs())
        found.runs += runs
        launches = (each for run in runs for each in run.launches)
        found.by_build.append([each for each in launches if is_ours(each.kernel, each.kernel_type)])
        gaps += [*(gap for run in runs for gap in losses(survey, run, is_ours)), *survey.gaps]
    for name in filter(kernel.program.project.mentions, () if plan.is_as_built else _GRAPH_READERS):
        gaps.append(Unknown(f"a launch in a graph may be changed, by way of `{name}`"))
    if not found.seen:
        gaps.append(Unknown(f"no launch of `{kernel.name}` is in sight"))
    found.gap = next(iter(gaps), None)
    return found, gaps
