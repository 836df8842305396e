"""Whether a kernel's pointer is the only way to its data, as `__restrict__` promises.

A kernel's pointers are its parameters, or what its lambda captures.
"""

from collections.abc import Iterable, Iterator

from regfix.analysis.effects.events import UNKNOWN, Region, Space
from regfix.analysis.effects.summary import effects_of, is_reseated
from regfix.analysis.host.allocations import Meeting, meetings, origins
from regfix.analysis.host.runtime import Launch
from regfix.analysis.host.values import Object, Record, Value, part_of
from regfix.analysis.launch.launches import Launches, launches_of, stated_facts
from regfix.analysis.launch.proof import PROVEN, Overlap, Proof, weakest
from regfix.analysis.launch.thread_sharing import exchange
from regfix.dialects.sycl import RESTRICT_ALL
from regfix.semantic.function import Function, per_function
from regfix.semantic.queries import declared_types, is_data_pointer
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.unknown import Unknown


@per_function
def pointers_of(kernel: Function) -> list[Variable]:
    given = symbols_of(kernel).captured if kernel.is_lambda else filter(None, kernel.parameters)
    return [variable for variable in given if is_data_pointer(kernel, variable)]


def is_restrict(function: Function, parameter: Variable) -> bool:
    types = declared_types(function, parameter)
    return bool(types) and all(each.restrict for each in types)


@per_function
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


def overlap(kernel: Function, pointer: Variable) -> Overlap:
    """Whether `__restrict__` on this pointer keeps what the kernel computes."""
    if (Overlap, pointer) not in kernel.derived:
        kernel.derived[Overlap, pointer] = _overlap(kernel, pointer)
    result: Overlap = kernel.derived[Overlap, pointer]
    return result


@per_function
def overlap_of_all(kernel: Function) -> Overlap:
    return weakest(overlap(kernel, pointer) for pointer in pointers_of(kernel))


def are_apart(kernel: Function, first: Variable, second: Variable) -> Overlap:
    """Whether every launch gives two pointers different allocations."""
    key = (Overlap, frozenset((first, second)))
    if key not in kernel.derived:
        is_stated = not stated_facts(kernel).no_overlap.isdisjoint((first.name, second.name))
        found = weakest(_pair_claims(kernel, first, second, is_stated))
        kernel.derived[key] = PROVEN if is_stated and not found.is_refuted else found
    result: Overlap = kernel.derived[key]
    return result


def _overlap(kernel: Function, pointer: Variable) -> Overlap:
    if not kernel.is_launched:
        return Overlap(Proof.UNKNOWN, f"the callers of `{kernel.name}` are not followed")
    if is_local_memory(kernel, pointer):
        return Overlap(Proof.REFUTED, f"work-items may exchange data through `{pointer.name}`")
    if is_reseated(kernel, pointer):
        return Overlap(Proof.REFUTED, f"the kernel may make `{pointer.name}` point to other data")
    others = (
        each
        for each in pointers_of(kernel)
        if each is not pointer and not is_local_memory(kernel, each)
    )
    apart = [
        are_apart(kernel, pointer, other) for other in others if _conflict(kernel, pointer, other)
    ]
    hidden = weakest(_other_ways(kernel, pointer))
    if pointer.name in stated_facts(kernel).no_overlap and not hidden.is_refuted:
        hidden = PROVEN
    found = weakest((*apart, hidden))
    if found.proof is Proof.UNKNOWN and "regfix.toml" not in found.reason:
        found = Overlap(
            Proof.UNKNOWN, f"{found.reason}; `no-overlap` in regfix.toml would state it"
        )
    return weakest((exchange(kernel, pointer), found))


def _conflict(kernel: Function, first: Variable, second: Variable) -> bool:
    """Data that is only read may be shared."""
    is_changed = is_written(kernel, first) or is_written(kernel, second)
    return (is_changed and is_used(kernel, second)) or effects_of(kernel, kernel.body).opaque


def _launches(kernel: Function) -> Launches:
    if (key := (Launches, Overlap)) not in kernel.derived:

        def pointers(launch: Launch) -> Iterable[Value]:
            return filter(None, (_argument(kernel, launch, each) for each in pointers_of(kernel)))

        kernel.derived[key] = launches_of(kernel, pointers)
    found: Launches = kernel.derived[key]
    return found


def _pair_claims(
    kernel: Function, first: Variable, second: Variable, is_stated: bool
) -> Iterator[Overlap]:
    launches, both = _launches(kernel), f"`{first.name}` and `{second.name}`"
    if launches.gap:
        yield Overlap(Proof.UNKNOWN, launches.gap.reason)
    for launch in launches.seen:
        a, b, where = (
            _argument(kernel, launch, first),
            _argument(kernel, launch, second),
            launch.site.where,
        )
        if not a or not b:
            yield _unmatched(launch)
            continue
        for found in meetings(a, b, dict(launch.facts)):
            if isinstance(found, Unknown):
                yield Overlap(
                    Proof.UNKNOWN, f"the origin of {both} at {where} is not known: {found.reason}"
                )
            else:
                is_refuted = found.is_sure and not (found.is_shifted and is_stated)
                what = "parts of one allocation" if found.is_shifted else "one buffer"
                reason = f"the launch at {where} {'passes' if found.is_sure else 'may pass'} {what} as both {both}"
                yield Overlap(Proof.REFUTED if is_refuted else Proof.UNKNOWN, reason)


def _other_ways(kernel: Function, pointer: Variable) -> Iterator[Overlap]:
    """Besides its pointers, a kernel has global variables, and pointers that it loads."""
    effects, pointers = effects_of(kernel, kernel.body), pointers_of(kernel)
    rivals = effects.stores | (
        effects.loads if is_written(kernel, pointer) or UNKNOWN in effects.stores else frozenset()
    )
    strays = [
        r
        for r in rivals
        if r.space is Space.OBJECT or (r.space is Space.POINTEE and r.variable not in pointers)
    ]
    names = {region.name for region in rivals if region.space is Space.GLOBAL}
    if UNKNOWN in rivals or strays:
        way = "code that is not in sight" if effects.opaque else "a pointer that it loads"
        yield Overlap(Proof.UNKNOWN, f"the kernel may reach the data of `{pointer.name}` by {way}")
        yield from _second_routes(kernel, pointer, rivals)
    elif names:
        launches = _launches(kernel)
        if launches.gap:
            yield Overlap(Proof.UNKNOWN, launches.gap.reason)
        for launch in launches.seen:
            argument, where = _argument(kernel, launch, pointer), launch.site.where
            yield from () if argument else [_unmatched(launch)]
            for origin in origins(argument) if argument else ():
                if isinstance(origin, Unknown):
                    yield Overlap(
                        Proof.UNKNOWN,
                        f"the origin of `{pointer.name}` at {where} is not known: {origin.reason}",
                    )
                elif origin.symbol and (origin.symbol.qualified in names or "" in names):
                    yield Overlap(
                        Proof.REFUTED,
                        f"the launch at {where} passes `{origin.symbol.name}` as `{pointer.name}`",
                    )


def _second_routes(
    kernel: Function, pointer: Variable, rivals: frozenset[Region]
) -> Iterator[Overlap]:
    """Where a launch is seen to give the kernel this buffer in some other way too."""
    launches, pointers = _launches(kernel), pointers_of(kernel)
    sent = {
        each
        for run in launches.runs
        for value in run.sent
        for each in origins(value)
        if isinstance(each, Object)
    }
    holders = [
        p
        for p in (symbols_of(kernel).captured if kernel.is_lambda else kernel.parameters)
        if p and p not in pointers and not rivals.isdisjoint((UNKNOWN, Region(Space.POINTEE, p)))
    ]
    for launch in launches.seen:
        argument = _argument(kernel, launch, pointer)
        own = (
            {each for each in origins(argument) if isinstance(each, Object)} if argument else set()
        )
        routes = ["kept on the device"] * (UNKNOWN in rivals and not own.isdisjoint(sent))
        for holder in holders if argument else ():
            held = _argument(kernel, launch, holder)
            parts = held.entries.values() if isinstance(held, Record) else [held] if held else []
            found = (
                each
                for part in parts
                if argument
                for each in meetings(argument, part, dict(launch.facts))
            )
            routes += [f"also passed in `{holder.name}`"] * any(
                isinstance(each, Meeting) for each in found
            )
        for route in routes:
            yield Overlap(
                Proof.REFUTED, f"`{pointer.name}` of the launch at {launch.site.where} is {route}"
            )


def _unmatched(launch: Launch) -> Overlap:
    return Overlap(Proof.UNKNOWN, f"the arguments at {launch.site.where} cannot be told apart")


def _argument(kernel: Function, launch: Launch, variable: Variable) -> Value | None:
    given = launch.arguments
    if given and kernel.is_lambda:
        held = given[0]
        names = (
            {p[0] for p in held.entries if p and str(p[0]).endswith(f" {variable.name}")}
            if isinstance(held, Record)
            else set()
        )
        return part_of(held, (names.pop(),)) if len(names) == 1 else None if names else held
    is_plain = (
        given is not None and len(given) == len(kernel.parameters) and variable in kernel.parameters
    )
    # An `#if` among the parameters gives them other places in other builds.
    listed = (
        kernel.declarator
        and kernel.file.code[kernel.declarator.start_byte : kernel.declarator.end_byte]
    )
    return (
        given[kernel.parameters.index(variable)]
        if given and is_plain and b"#" not in (listed or b"")
        else None
    )
