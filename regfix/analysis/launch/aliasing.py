"""Whether a kernel's pointer is the only way to its data, as `__restrict__` promises.

A kernel's pointers are its parameters, or what its lambda captures.
"""

from collections.abc import Iterable, Iterator

from regfix.analysis.effects.events import UNKNOWN, Region, Space
from regfix.analysis.effects.summary import effects_of, is_reseated
from regfix.analysis.host.allocations import Meeting, meetings, objects_behind, origins
from regfix.analysis.host.runtime import Launch
from regfix.analysis.host.values import UNSET, Value, entries_of, part_of
from regfix.analysis.launch.launches import Launches, launches_of, observed
from regfix.analysis.launch.proof import PROVEN, Overlap, Proof, refuted, unproven, weakest
from regfix.analysis.launch.thread_sharing import exchange
from regfix.dialects.sycl import RESTRICT_ALL
from regfix.project.observed import Observed
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.instances import standing_doubts
from regfix.semantic.kernel_names import stated_facts
from regfix.semantic.queries import declared_types, is_data_pointer
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.unknown import Unknown


@derived
def pointers_of(kernel: Function) -> list[Variable]:
    return [variable for variable in _inputs(kernel) if is_data_pointer(kernel, variable)]


def is_restrict(function: Function, parameter: Variable) -> bool:
    types = declared_types(function, parameter)
    return bool(types) and all(each.restrict for each in types)


@derived
def restricted_in(function: Function) -> frozenset[Variable]:
    """The pointers that are declared not to overlap."""
    if RESTRICT_ALL in function.specifiers and not overlap_of_all(function).is_refuted:
        return frozenset(pointers_of(function))
    return frozenset(p for p in function.parameters if p and is_restrict(function, p))


def is_written(kernel: Function, pointer: Variable) -> bool:
    return Region(Space.POINTEE, pointer) in effects_of(kernel, kernel.body).stores


def is_used(kernel: Function, pointer: Variable) -> bool:
    is_read = Region(Space.POINTEE, pointer) in effects_of(kernel, kernel.body).loads
    return is_read or is_written(kernel, pointer)


def is_local_memory(kernel: Function, pointer: Variable) -> bool:
    return any(map(kernel.program.language.is_local_memory, declared_types(kernel, pointer)))


@derived
def overlap_of_all(kernel: Function) -> Overlap:
    return weakest(overlap(kernel, pointer) for pointer in pointers_of(kernel))


@derived
def are_apart(kernel: Function, first: Variable, second: Variable) -> Overlap:
    """Whether every launch gives two pointers different allocations."""
    is_stated = not stated_facts(kernel).no_overlap.isdisjoint((first.name, second.name))
    found = weakest(_pair_claims(kernel, first, second, is_stated))
    return PROVEN if is_stated and not found.is_refuted else found


@derived
def overlap(kernel: Function, pointer: Variable) -> Overlap:
    """Whether `__restrict__` on this pointer keeps what the kernel computes."""
    if not kernel.is_launched:
        return unproven(f"the callers of `{kernel.name}` are not followed")
    if is_local_memory(kernel, pointer):
        return refuted(f"work-items may exchange data through `{pointer.name}`")
    if is_reseated(kernel, pointer):
        doubt = next((d.span for d in standing_doubts(kernel) if pointer.name in d.names), None)
        if doubt:
            where = kernel.program.where(doubt.path, doubt.start)
            return refuted(f"another build may change `{pointer.name}` at {where}")
        return refuted(f"the kernel may make `{pointer.name}` point to other data")
    others = (p for p in pointers_of(kernel) if p is not pointer and not is_local_memory(kernel, p))
    apart = [are_apart(kernel, pointer, p) for p in others if _conflict(kernel, pointer, p)]
    hidden = weakest(_other_ways(kernel, pointer))
    if pointer.name in stated_facts(kernel).no_overlap and not hidden.is_refuted:
        hidden = PROVEN
    found = weakest((*apart, hidden))
    if found.proof is Proof.UNKNOWN and "regfix.toml" not in found.reason:
        found = unproven(f"{found.reason}; `no-overlap` in regfix.toml would state it")
    if found.proof is Proof.UNKNOWN and (seen := _seen_arguments(kernel)):
        found = unproven(f"{found.reason}; {seen.occasion}, no other argument overlapped it")
    return weakest((exchange(kernel, pointer), found))


def _conflict(kernel: Function, first: Variable, second: Variable) -> bool:
    """Data that is only read may be shared."""
    is_changed = is_written(kernel, first) or is_written(kernel, second)
    return (is_changed and is_used(kernel, second)) or effects_of(kernel, kernel.body).opaque


@derived
def _launches(kernel: Function) -> Launches:
    def pointers(launch: Launch) -> Iterable[Value]:
        return filter(None, (_argument(kernel, launch, each) for each in pointers_of(kernel)))

    return launches_of(kernel, pointers)


def _pair_claims(
    kernel: Function, first: Variable, second: Variable, is_stated: bool
) -> Iterator[Overlap]:
    launches, both = _launches(kernel), f"`{first.name}` and `{second.name}`"
    if seen := _seen_arguments(kernel):
        positions = frozenset(at for at, p in enumerate(kernel.parameters) if p in (first, second))
        if positions in seen.equal:
            yield refuted(f"a launch of the run passed one buffer as both {both}")
        elif positions in seen.sharing and not is_stated:
            yield refuted(f"a launch of the run passed parts of one allocation as both {both}")
    if launches.gap:
        yield unproven(launches.gap.reason)
    for launch in launches.seen:
        a, b = (_argument(kernel, launch, each) for each in (first, second))
        if not a or not b:
            yield _unmatched(launch)
            continue
        for found in meetings(a, b, dict(launch.facts)):
            if isinstance(found, Unknown):
                yield _untraced(launch, both, found)
                continue
            verb = "passes" if found.is_sure else "may pass"
            what = "parts of one allocation" if found.is_shifted else "one buffer"
            claim = refuted if found.is_sure and not (found.is_shifted and is_stated) else unproven
            yield claim(f"the launch at {launch.site.where} {verb} {what} as both {both}")


def _seen_arguments(kernel: Function) -> Observed | None:
    """Where the run's arguments can be told by their positions."""
    seen = observed(kernel)
    is_aligned = seen and not kernel.is_lambda and seen.parameters == len(kernel.parameters)
    return seen if is_aligned else None


def _other_ways(kernel: Function, pointer: Variable) -> Iterator[Overlap]:
    """Besides its pointers, a kernel has global variables, and pointers that it loads."""
    effects, name = effects_of(kernel, kernel.body), f"`{pointer.name}`"
    # Effects know a closure's copy of a pointer by the same name as the kernel's own.
    for holder in (each for each in _inputs(kernel) if _holds_closure(kernel, each)):
        yield unproven(f"`{holder.name}` may have captured {name} too")
    may_be_written = is_written(kernel, pointer) or UNKNOWN in effects.stores
    rivals = effects.stores | effects.loads if may_be_written else effects.stores
    pointees = {region.variable for region in rivals if region.space is Space.POINTEE}
    if rivals & {UNKNOWN, Region(Space.OBJECT)} or pointees.difference(pointers_of(kernel)):
        way = "code that is not in sight" if effects.opaque else "a pointer that it loads"
        yield unproven(f"the kernel may reach the data of {name} by {way}")
        yield from _second_routes(kernel, pointer, rivals)
    elif names := {region.name for region in rivals if region.space is Space.GLOBAL}:
        if gap := _launches(kernel).gap:
            yield unproven(gap.reason)
        for launch in _launches(kernel).seen:
            argument, where = _argument(kernel, launch, pointer), launch.site.where
            yield from () if argument else [_unmatched(launch)]
            for origin in origins(argument) if argument else ():
                if isinstance(origin, Unknown):
                    yield _untraced(launch, name, origin)
                elif origin.symbol and (origin.symbol.qualified in names or "" in names):
                    yield refuted(f"the launch at {where} passes `{origin.symbol.name}` as {name}")


def _holds_closure(kernel: Function, variable: Variable) -> bool:
    types = declared_types(kernel, variable) if kernel.is_lambda else ()
    return any("(lambda" in each.spelling and each.holds_addresses for each in types)


def _second_routes(
    kernel: Function, pointer: Variable, rivals: frozenset[Region]
) -> Iterator[Overlap]:
    """Where a launch is seen to give the kernel this buffer in some other way too."""
    launches = _launches(kernel)
    sent = objects_behind(*(value for run in launches.runs for value in run.sent))
    others = (each for each in _inputs(kernel) if each not in pointers_of(kernel))
    holders = [each for each in others if rivals & {UNKNOWN, Region(Space.POINTEE, each)}]
    for launch in launches.seen:
        if not (argument := _argument(kernel, launch, pointer)):
            continue
        subject = f"`{pointer.name}` of the launch at {launch.site.where}"
        if UNKNOWN in rivals and objects_behind(argument) & sent:
            yield refuted(f"{subject} is kept on the device")
        for holder in holders:
            held = _argument(kernel, launch, holder) or UNSET
            parts = entries_of(held).values() or [held]
            found = (m for part in parts for m in meetings(argument, part, dict(launch.facts)))
            if any(isinstance(each, Meeting) for each in found):
                yield refuted(f"{subject} is also passed in `{holder.name}`")


def _inputs(kernel: Function) -> Iterable[Variable]:
    return symbols_of(kernel).captured if kernel.is_lambda else filter(None, kernel.parameters)


def _unmatched(launch: Launch) -> Overlap:
    return unproven(f"the arguments at {launch.site.where} cannot be told apart")


def _untraced(launch: Launch, names: str, why: Unknown) -> Overlap:
    return unproven(f"the origin of {names} at {launch.site.where} is not known: {why.reason}")


def _argument(kernel: Function, launch: Launch, variable: Variable) -> Value | None:
    given, parameters, listed = launch.arguments, kernel.parameters, kernel.declarator
    if given and kernel.is_lambda:
        captures = (path[0] for path in entries_of(given[0]) if path)
        names = {each for each in captures if str(each).endswith(f" {variable.name}")}
        return part_of(given[0], tuple(names)) if len(names) <= 1 else None
    if not given or len(given) != len(parameters) or variable not in parameters:
        return None
    # An `#if` among the parameters gives them other places in other builds.
    is_plain = listed and b"#" not in kernel.file.code[listed.start_byte : listed.end_byte]
    return given[parameters.index(variable)] if is_plain else None
