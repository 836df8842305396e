"""Every launch of a kernel in the project, and what the user has stated about the kernel."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from regfix.analysis.host.runtime import Launch, Run
from regfix.analysis.host.values import (
    CODE,
    Code,
    Site,
    Value,
    descendants,
    identity,
    needs_of,
    part_of,
)
from regfix.analysis.launch.runs import Plan, Survey
from regfix.errors import RegfixError
from regfix.project.settings import KernelFacts
from regfix.semantic.function import Function, Role
from regfix.semantic.instances import definitions_of
from regfix.semantic.kinds import Trait
from regfix.semantic.linkage import outside_use, units_using, unread_use
from regfix.semantic.model import Model
from regfix.semantic.tree import Symbol
from regfix.semantic.types import Type
from regfix.semantic.unknown import Unknown
from regfix.source.edit import Span

_MOST_ROUNDS = 16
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


def stated_facts(kernel: Function) -> KernelFacts:
    """From `regfix.toml`, where the name with the most qualifiers wins, and `--block-size`."""
    settings = kernel.program.project.settings
    parts = (*kernel.qualifiers, kernel.name)
    names = ("::".join(parts[first:]) for first in range(len(parts)))
    facts = next((settings.kernels[n] for n in names if n in settings.kernels), KernelFacts())
    return KernelFacts(facts.block_size or settings.block_size, facts.no_overlap)


def residency_assumption(kernel: Function) -> str | None:
    """What an edit that may lower occupancy takes on trust.

    A cooperative launch fails unless its whole grid is resident at once.
    """
    if not any(
        map(
            kernel.program.project.mentions,
            ("cudaLaunchCooperativeKernel", "hipLaunchCooperativeKernel"),
        )
    ):
        return None
    found = launches_of(kernel, shared_memory)
    for run in found.runs:
        for launch in run.launches:
            if launch.is_cooperative and launch in found.seen and not run.asks_occupancy:
                return (
                    f"the grid of the cooperative launch at {launch.site.where} still fits the GPU"
                )
    return None


def _refined(
    kernel: Function, topic: Topic, is_enough: Callable[[Launches], bool], plan: Plan
) -> Launches:
    if not kernel.is_launched:
        return Launches(gap=Unknown(f"a library launches `{kernel.name}`"))
    found, statics = Launches(), list[dict[Hashable, Site]]()
    for _ in range(_MOST_ROUNDS):
        known = sum(map(len, statics))
        try:
            found, gaps = _looked(kernel, plan, statics)
        except (Unknown, RegfixError) as error:
            found.gap = found.gap if found.seen else Unknown(str(error))
            return found
        needs = frozenset().union(*(gap.needs for gap in gaps if isinstance(gap.needs, frozenset)))
        if not is_enough(found):
            needs |= needs_of(
                descendants(value for launch in found.seen for value in topic(launch))
            )
        closer = plan.meeting(needs, kernel)
        if closer == plan and not (plan.tracked and known < sum(map(len, statics))):
            break
        statics[:] = statics if closer.decided == plan.decided else []
        plan = closer
    return found


def _looked(
    kernel: Function, plan: Plan, statics: list[dict[Hashable, Site]]
) -> tuple[Launches, list[Unknown]]:
    found, gaps = Launches(), list[Unknown]()
    for position, models in enumerate(plan.builds(kernel)):
        statics += [{}] * (position == len(statics))
        survey = Survey(kernel, plan, models, statics[position])
        is_ours = (_function_object if kernel.role is Role.KERNEL_BODY else _function)(survey)
        runs = list(survey.runs())
        found.runs += runs
        found.by_build.append(
            [
                each
                for run in runs
                for each in run.launches
                if is_ours(each.kernel, each.kernel_type)
            ]
        )
        gaps += [*(gap for run in runs for gap in _losses(survey, run, is_ours)), *survey.gaps]
    if not found.seen:
        gaps.append(Unknown(f"no launch of `{kernel.name}` is in sight"))
    found.gap = next(iter(gaps), None)
    return found, gaps


Test = Callable[[Value | None, Type | None], bool]


def _function(survey: Survey) -> Test:
    kernel, program = survey.kernel, survey.kernel.program
    model = survey.model(program)
    # Asking for them all describes each.
    own = [
        model.symbol(d.number)
        for d in definitions_of(kernel, model)
        if d.number in model.definitions
    ]
    for symbol in own:
        survey.start_at_users(program, symbol)
    mangled = {symbol.mangled for symbol in own if Trait.INTERNAL not in symbol.traits}

    def is_ours(value: Value | None, _: Type | None) -> bool:
        if not isinstance(value, Code) or not (symbol := value.symbol) or not own:
            return False
        if definition := value.site.body.model.definitions.get(symbol.number):
            return (definition.span.path, definition.span.end) == (
                kernel.file.path,
                kernel.body.end_byte,
            )
        return symbol.mangled in mangled or (
            Trait.INSTANCE in symbol.traits and symbol.qualified == own[0].qualified
        )

    return is_ours


def _function_object(survey: Survey) -> Test:
    """Its launches are found from the functions that write the lambda, or name the class."""
    kernel, program = survey.kernel, survey.kernel.program
    if kernel.is_lambda:
        model = survey.model(program)
        for symbol in _symbols_at(model, kernel.owner.span) if kernel.owner else ():
            survey.start_at(program, symbol)
        place = kernel.file.path, kernel.node.end_byte
        return lambda value, _: (
            isinstance(
                code := value and (value if isinstance(value, Code) else part_of(value, CODE)), Code
            )
            and code.function == place
        )
    model = survey.model(program)
    own = [
        model.symbol(d.number)
        for d in definitions_of(kernel, model)
        if d.number in model.definitions
    ]
    for operator in own[:1]:
        survey.gaps += filter(None, [outside_use(program, operator)])
        for home in units_using(program, operator):
            survey.gaps += filter(
                None, [unread_use(home, survey.model(home), operator, frozenset())]
            )
            for path, offset in home.occurrences(kernel.qualifiers[-1]):
                user = home.function_at(home.file(path), offset, outermost=True)
                for symbol in _symbols_at(survey.model(home), user.span) if user else ():
                    survey.start_at(home, symbol)
    names = {operator.qualified.removesuffix("::operator()") for operator in own}
    return lambda _, type_: (
        type_ is not None and type_.record is not None and type_.record.name in names
    )


def _symbols_at(model: Model, function: Span) -> list[Symbol]:
    ending = (
        d
        for d in model.definitions.values()
        if (d.span.path, d.span.end) == (function.path, function.end)
    )
    return [model.symbol(each.number) for each in ending]


def _losses(survey: Survey, run: Run, is_ours: Test) -> Iterator[Unknown]:
    """Where the kernel, or a function that leads to its launch, gets to code that was not run."""
    lambdas = {
        (d.span.path, d.span.end)
        for model in {code.site.body.model for code, _ in run.escapes.code}
        for d in model.definitions.values()
        if identity(model.symbol(d.number)) in run.orders.required
    }
    kernel = survey.kernel
    for code, cause in run.escapes.code:
        path, end = (
            code.function if code.symbol is None and isinstance(code.function, tuple) else (None, 0)
        )
        holds_kernel = (
            path == kernel.file.path and code.site.node.start <= kernel.node.start_byte < end
        )
        if (
            is_ours(code, None)
            or code.function in survey.watched
            or code.function in lambdas
            or holds_kernel
        ):
            name = f"the address of `{code.symbol.name}`" if code.symbol else "the lambda"
            yield Unknown(f"{name} is handed on at {cause.site.where}", needs=cause.needs)
    for launch in run.launches:
        if (
            isinstance(launch.kernel, Code)
            and launch.kernel.function in survey.watched
            and not is_ours(launch.kernel, None)
        ):
            yield Unknown(f"it is launched from the device, at {launch.site.where}")
    for type_, cause in run.handed_on:
        if (
            is_ours(None, type_)
            and cause.site.node.symbol is not None
            and Trait.UNNAMED not in cause.site.node.named.traits
        ):
            yield Unknown(
                f"the function object is handed on at {cause.site.where}", needs=cause.needs
            )
