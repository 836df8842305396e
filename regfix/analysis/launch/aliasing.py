"""Whether a kernel's pointer parameter is the only way to its data, as `__restrict__` promises."""

from collections.abc import Callable, Iterator
from functools import cache

from tree_sitter import Node

from regfix.analysis.effects.summary import UNKNOWN, Region, Space, effects_of, escapes, form_of
from regfix.analysis.host.trace import Tracer
from regfix.analysis.launch.launches import Launch, launches_of, stated_facts
from regfix.analysis.launch.origins import Origins
from regfix.analysis.launch.proof import PROVEN, Overlap, Proof, weakest
from regfix.analysis.launch.thread_sharing import exchange
from regfix.analysis.tracing.events import Flag
from regfix.errors import RegfixError
from regfix.semantic.function import Function, Role, per_function
from regfix.semantic.scopes import Variable
from regfix.source.lexing import identifiers
from regfix.source.syntax import callee_name, field, operator, text

__all__ = [
    "Overlap",
    "Proof",
    "are_apart",
    "is_restrict",
    "is_used",
    "is_written",
    "overlap",
    "pointer_parameters",
]


def pointer_parameters(kernel: Function) -> list[Variable]:
    named = (parameter for parameter in kernel.parameters if parameter)
    return [p for p in named if _is_data_pointer(kernel, p)]


def is_restrict(function: Function, parameter: Variable) -> bool:
    node = parameter.declaration
    words = identifiers(function.file.code[node.start_byte : node.end_byte])
    return any(
        "restrict" in w.lower()
        for w in function.program.macros.names_behind(words - {parameter.name})
    )


def is_written(kernel: Function, pointer: Variable) -> bool:
    return Region(Space.POINTEE, pointer) in effects_of(kernel, kernel.body).stores


def is_used(kernel: Function, pointer: Variable) -> bool:
    is_read = Region(Space.POINTEE, pointer) in effects_of(kernel, kernel.body).loads
    return is_read or is_written(kernel, pointer)


def overlap(kernel: Function, pointer: Variable) -> Overlap:
    """Whether `__restrict__` on this parameter keeps what the kernel computes."""
    if (Overlap, pointer) not in kernel.derived:
        kernel.derived[Overlap, pointer] = _overlap(kernel, pointer)
    result: Overlap = kernel.derived[Overlap, pointer]
    return result


def are_apart(kernel: Function, first: Variable, second: Variable) -> Overlap:
    """Whether every launch gives two parameters different allocations."""
    key = (Overlap, frozenset((first, second)))
    if key not in kernel.derived:
        is_stated = not stated_facts(kernel).no_overlap.isdisjoint((first.name, second.name))
        found = weakest(_pair_claims(kernel, first, second, is_stated))
        kernel.derived[key] = PROVEN if is_stated and not found.is_refuted else found
    result: Overlap = kernel.derived[key]
    return result


def _overlap(kernel: Function, pointer: Variable) -> Overlap:
    if kernel.role is not Role.KERNEL:
        return Overlap(Proof.UNKNOWN, f"the callers of `{kernel.name}` are not followed")
    if _is_reseated(kernel, pointer):
        return Overlap(Proof.REFUTED, f"the kernel may make `{pointer.name}` point to other data")
    rivals = [
        other
        for other in pointer_parameters(kernel)
        if other is not pointer and _conflict(kernel, pointer, other)
    ]
    hidden = weakest(_other_ways(kernel, pointer))
    if pointer.name in stated_facts(kernel).no_overlap and not hidden.is_refuted:
        hidden = PROVEN
    apart = (are_apart(kernel, pointer, other) for other in rivals)
    return weakest((exchange(kernel, pointer), *apart, hidden))


def _conflict(kernel: Function, first: Variable, second: Variable) -> bool:
    """Data that is only read may be shared."""
    is_changed = is_written(kernel, first) or is_written(kernel, second)
    return (is_changed and is_used(kernel, second)) or effects_of(kernel, kernel.body).opaque


def _pair_claims(
    kernel: Function, first: Variable, second: Variable, is_stated: bool
) -> Iterator[Overlap]:
    launches = launches_of(kernel)
    if launches.gap:
        yield Overlap(Proof.UNKNOWN, launches.gap.reason)
    for launch in launches.seen:
        a, b = _argument(kernel, launch, first), _argument(kernel, launch, second)
        if not a or not b:
            yield _unmatched(launch)
            continue
        try:
            found = _origins(kernel)(launch).are_apart(a, b, trust_offsets=is_stated)
        except RegfixError as error:
            found = Overlap(Proof.UNKNOWN, str(error))
        if " pass" in found.reason:
            found = Overlap(
                found.proof, f"{found.reason} as both `{first.name}` and `{second.name}`"
            )
        yield found


def _other_ways(kernel: Function, pointer: Variable) -> Iterator[Overlap]:
    """Besides its parameters, a kernel has global variables, and pointers that it loads."""
    effects, launches = effects_of(kernel, kernel.body), launches_of(kernel)
    rivals = effects.stores | (effects.loads if is_written(kernel, pointer) else frozenset())
    given = [(launch, _argument(kernel, launch, pointer)) for launch in launches.seen]
    pointers = pointer_parameters(kernel)
    strays = (r for r in rivals if r.space is Space.POINTEE and r.variable not in pointers)
    if UNKNOWN in rivals or any(strays):
        way = "code that is not in sight" if effects.opaque else "a pointer that it loads"
        yield Overlap(Proof.UNKNOWN, f"the kernel may reach the data of `{pointer.name}` by {way}")
        for launch, argument in given:
            if argument and (route := _second_route(kernel, launch, argument, rivals)):
                reason = f"`{pointer.name}` of the launch at {launch.site.where} is {route}"
                yield Overlap(Proof.REFUTED, reason)
    elif names := {region.name for region in rivals if region.space is Space.GLOBAL}:
        if launches.gap:
            yield Overlap(Proof.UNKNOWN, launches.gap.reason)
        for launch, argument in given:
            origins = _origins(kernel)(launch)
            found = origins.is_allocated(argument) if argument else _unmatched(launch)
            for name in sorted(names) if argument and not found.is_proven else ():
                if name and argument and origins.is_address_of(argument, name):
                    reason = (
                        f"the launch at {launch.site.where} passes `{name}` as `{pointer.name}`"
                    )
                    found = Overlap(Proof.REFUTED, reason)
            yield found


def _second_route(
    kernel: Function, launch: Launch, argument: Node, rivals: frozenset[Region]
) -> str | None:
    """How the launch is seen to give the kernel this buffer in some other way too."""
    origins, pointers = _origins(kernel)(launch), pointer_parameters(kernel)
    accesses = effects_of(kernel, kernel.body).accesses
    if origins.is_sent_to_device(argument, {access.region.name for access in accesses} - {""}):
        return "kept on the device"
    for other in (p for p in kernel.parameters if p and p not in pointers):
        holder = _argument(kernel, launch, other)
        if not holder or rivals.isdisjoint((UNKNOWN, Region(Space.POINTEE, other))):
            continue
        members = {text(field(use.parent, "field")) for use in kernel.scopes.uses(other)}
        paths = ((member,) if member else () for member in sorted(members))
        if any(origins.is_inside(argument, holder, path) for path in paths):
            return f"also passed in `{other.name}`"
    return None


def _unmatched(launch: Launch) -> Overlap:
    return Overlap(Proof.UNKNOWN, f"the arguments at {launch.site.where} cannot be told apart")


def _argument(kernel: Function, launch: Launch, parameter: Variable) -> Node | None:
    opened = launches_of(kernel).kernel
    if not opened or not launch.arguments or "#" in text(opened.declarator):
        return None
    names = [each.name if each else None for each in opened.parameters]
    position = names.index(parameter.name) if parameter.name in names else len(launch.arguments)
    return launch.arguments[position] if position < len(launch.arguments) else None


@per_function
def _origins(kernel: Function) -> Callable[[Launch], Origins]:
    tracer = Tracer(pointers=True)
    return cache(lambda launch: Origins(launch, tracer))


def _is_data_pointer(kernel: Function, parameter: Variable) -> bool:
    form = form_of(kernel, parameter)
    is_plain = "function" not in parameter.shape and not form.reference
    return is_plain and form.levels[:1] in (("pointer",), ("array",))


def _is_reseated(kernel: Function, pointer: Variable) -> bool:
    """One restricted pointer may not be assigned from another, as a swap does."""
    effects = effects_of(kernel, kernel.body)
    if pointer not in effects.writes:
        return False
    # Where a macro cannot be read, every variable counts as written, and nothing is proven.
    steps = int(Flag.UNREADABLE in effects.flags)
    for use in kernel.scopes.uses(pointer):
        parent = use.parent or use
        if parent.type == "assignment_expression" and field(parent, "left") == use:
            right = field(parent, "right")
            is_own = text(field(right, "left")) == pointer.name or text(right).startswith(
                f"&{pointer.name}["
            )
            if operator(parent) == "=" and not is_own:
                return True
            steps += 1
        elif (
            parent.type == "argument_list"
            and "swap" in callee_name(parent.parent or parent).lower()
        ):
            return True
        steps += parent.type == "update_expression"
    return not steps or escapes(kernel, pointer)
