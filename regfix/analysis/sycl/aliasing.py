"""Whether a SYCL lambda's pointers and accessors each have their data to themselves."""

from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.effects.summary import UNKNOWN, Region, Space, effects_of, form_of
from regfix.analysis.host.trace import Tracer
from regfix.analysis.host.view import Unproven
from regfix.analysis.launch.launches import Launch, stated_facts
from regfix.analysis.launch.origins import Origins
from regfix.analysis.launch.proof import PROVEN, Overlap, Proof, weakest
from regfix.analysis.launch.thread_sharing import exchange
from regfix.analysis.launch.work_groups import type_name
from regfix.analysis.sycl.captured import Handle, handle_of
from regfix.analysis.sycl.launches import captures, constructor_arguments, every_launch, opened
from regfix.analysis.usage import with_parentheses
from regfix.errors import RegfixError
from regfix.semantic.function import Function, per_function
from regfix.semantic.scopes import Variable
from regfix.source.syntax import callee_name, compact, field, holds, text

RESTRICT_ALL = "kernel_args_restrict"


def data_captures(kernel: Function) -> list[Variable]:
    """The captured pointers and accessors."""
    return [
        variable
        for variable in captures(kernel)
        if handle_of(variable) or form_of(kernel, variable).levels[:1] == ("pointer",)
    ]


@per_function
def overlap_of_all(kernel: Function) -> Overlap:
    """Whether `kernel_args_restrict` keeps what the kernel computes."""
    return weakest(overlap(kernel, variable) for variable in data_captures(kernel))


def overlap(kernel: Function, variable: Variable) -> Overlap:
    effects, name = effects_of(kernel, kernel.body), variable.name
    if handle_of(variable) is Handle.LOCAL_ACCESSOR:
        return Overlap(Proof.REFUTED, f"work-items may exchange data through `{name}`")
    if variable in effects.writes and not effects.opaque:
        return Overlap(Proof.REFUTED, f"the kernel may make `{name}` point to other data")
    claims = [exchange(kernel, variable)]
    claims += [
        _are_apart(kernel, variable, other)
        for other in data_captures(kernel)
        if other is not variable
        and handle_of(other) is not Handle.LOCAL_ACCESSOR
        and (effects.opaque or _is_written(kernel, variable) or _is_written(kernel, other))
    ]
    own = {Region(Space.POINTEE, each) for each in data_captures(kernel)}
    rivals = effects.stores | (effects.loads if _is_written(kernel, variable) else frozenset())
    strays = {region for region in rivals - own if region.space is not Space.SHARED}
    if (strays or UNKNOWN in effects.stores) and name not in stated_facts(kernel).no_overlap:
        way = "code that is not in sight" if effects.opaque else "another pointer"
        claims.append(Overlap(Proof.UNKNOWN, f"the kernel may reach the data of `{name}` by {way}"))
    return weakest(claims)


def _is_written(kernel: Function, variable: Variable) -> bool:
    stores = effects_of(kernel, kernel.body).stores
    return Region(Space.POINTEE, variable) in stores or UNKNOWN in stores


def _are_apart(kernel: Function, first: Variable, second: Variable) -> Overlap:
    key = (Overlap, frozenset((first, second)))
    if key not in kernel.derived:
        is_stated = not stated_facts(kernel).no_overlap.isdisjoint((first.name, second.name))
        try:
            found = weakest(_pair_claims(kernel, (first.name, second.name), is_stated))
        except RegfixError as error:
            found = Overlap(Proof.UNKNOWN, str(error))
        kernel.derived[key] = PROVEN if is_stated and not found.is_refuted else found
    result: Overlap = kernel.derived[key]
    return result


def _pair_claims(kernel: Function, names: tuple[str, str], is_stated: bool) -> Iterator[Overlap]:
    launches, own = every_launch(kernel), opened(kernel)
    pair = [v for name in names for v in (captures(own) if own else ()) if v.name == name]
    if isinstance(launches, Unproven) or not own or not own.owner or len(pair) != len(names):
        yield Overlap(Proof.UNKNOWN, "its launch is not in sight")
        return
    host, both = own.owner, f"`{names[0]}` and `{names[1]}`"
    accessors = [v for v in pair if handle_of(v) is Handle.BUFFER_ACCESSOR]
    buffers = [_buffer_of(host, accessor) for accessor in accessors]
    if len(buffers) == len(pair) and buffers[0] and buffers[0] is buffers[1]:
        yield Overlap(Proof.REFUTED, f"{both} are accessors of one buffer")
    elif not all(buffer and _has_own_storage(host, buffer) for buffer in buffers):
        yield Overlap(Proof.UNKNOWN, f"{both} may be views of one buffer")
    elif not accessors:
        # The pointers are copied where the lambda is written, not where it is launched.
        site = launches[0].site.at(own.node)
        uses = [next(u for u in host.scopes.uses(v) if holds(own.node, u)) for v in pair]
        origins = Origins(Launch(site, site, own.node, own.node, None, None), _tracer(kernel))
        found = origins.are_apart(*uses, trust_offsets=is_stated)
        yield Overlap(found.proof, found.reason + f" as both {both}" * (" pass" in found.reason))


def _buffer_of(host: Function, accessor: Variable) -> Variable | None:
    value = accessor.initializer
    if (
        value is None
        or accessor.is_parameter
        or accessor.conditional
        or not _is_kept(host, accessor)
    ):
        return None
    if callee_name(value) == "get_access":
        return host.scopes.resolve(field(field(value, "function"), "argument"))
    return host.scopes.resolve(next(iter(constructor_arguments(value)), None))


def _has_own_storage(host: Function, buffer: Variable) -> bool:
    """A copy of a buffer, a part of one and one that borrows host memory do not."""
    given = constructor_arguments(buffer.initializer)
    if type_name(field(buffer.declaration, "type")) != "buffer" or buffer.shape or not given:
        return False
    if buffer.conditional or "use_host_ptr" in compact(buffer.initializer):
        return False
    is_made = buffer.initializer is not None and buffer.initializer.type.endswith("_list")
    return is_made and _is_no_buffer(host, given[0]) and _is_kept(host, buffer)


def _is_no_buffer(host: Function, node: Node) -> bool:
    if variable := host.scopes.resolve(node):
        form, kind = form_of(host, variable), type_name(field(variable.declaration, "type"))
        return bool(form.levels) or form.is_number or kind in ("range", "vector", "array")
    if node.type in ("call_expression", "compound_literal_expression"):
        return type_name(node) in ("range", "data", "begin")
    return node.type in ("number_literal", "binary_expression", "initializer_list")


def _is_kept(host: Function, variable: Variable) -> bool:
    """Whether it is never given another value: it only goes to accessors, or is used itself."""

    def is_harmless(use: Node) -> bool:
        parent = with_parentheses(use).parent or use
        if parent.type in ("field_expression", "subscript_expression"):
            return text(field(parent, "field")) != "swap"
        maker = parent.parent
        if maker and maker.type == "init_declarator":
            maker = maker.parent
        return parent.type.endswith("_list") and type_name(maker).endswith("accessor")

    outside = (
        use
        for use in host.scopes.uses(variable)
        if host.program.function_at(host.file, use.start_byte) is host
    )
    return all(map(is_harmless, outside))


@per_function
def _tracer(kernel: Function) -> Tracer:
    return Tracer(pointers=True)
