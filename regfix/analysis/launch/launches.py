"""Every launch of a kernel in the project, and what the user has stated about the kernel."""

import re
from dataclasses import dataclass, replace

from tree_sitter import Node

from regfix.analysis.host.calls import LAUNCHERS, accepts, calls_of
from regfix.analysis.host.view import Call, Site, Unproven, view_of
from regfix.errors import RegfixError
from regfix.project.settings import KernelFacts
from regfix.semantic.function import Function, Role, per_function
from regfix.source.syntax import callee_name, compact, field, operator, text, unparenthesized


@dataclass(frozen=True)
class Launch:
    site: Site
    # The kernel's name there, with its template arguments.
    callee: Site
    grid: Node
    block: Node
    # Bytes of dynamic shared memory.
    shared: Node | None
    # None where they cannot be matched to the parameters.
    arguments: tuple[Node, ...] | None
    is_cooperative: bool = False
    # The call of a wrapper that forwards `arguments` as a pack.
    forwarded_by: Site | None = None

    @property
    def passed_at(self) -> Site:
        return self.forwarded_by or self.site


@dataclass(frozen=True)
class Launches:
    seen: tuple[Launch, ...]
    # Why there may be others. It is also set where none is seen.
    gap: Unproven | None
    # The kernel as the launches see it, with macros opened.
    kernel: Function | None = None


@per_function
def launches_of(kernel: Function) -> Launches:
    if kernel.role is not Role.KERNEL:
        return Launches((), Unproven(f"a library launches `{kernel.name}`"))
    try:
        return _launches(kernel)
    except RegfixError as error:
        return Launches((), Unproven(f"a file that may launch it cannot be read ({error})"))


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
    for launch in launches_of(kernel).seen:
        host = launch.site.function
        if launch.is_cooperative and not (host and "Occupancy" in text(host.body)):
            return f"the grid of the cooperative launch at {launch.site.where} still fits the GPU"
    return None


def _launches(kernel: Function) -> Launches:
    program = kernel.program
    view = view_of(program.project, program.unit.path, program.unit)
    named = (f for f in view.functions_named(kernel.name) if f.file.path == kernel.file.path)
    opened = [function for function in named if function.line == kernel.line]
    if len(opened) != 1:
        return Launches((), Unproven(f"a macro obscures the definition of `{kernel.name}`"))
    calls = calls_of(opened[0])
    found = [_launch(call) for call in calls.seen if _may_be_ours(call, opened[0])]
    seen = tuple(launch for launch in found if isinstance(launch, Launch))
    gap = calls.gap or next((each for each in found if isinstance(each, Unproven)), None)
    if not seen and not gap:
        gap = Unproven(f"no launch of `{kernel.name}` is in sight")
    return Launches(seen, gap, opened[0])


def _may_be_ours(call: Call, kernel: Function) -> bool:
    """Overloads are told apart by their number of parameters, and by being launched."""
    launch = _launch(call)
    others = [f for f in call.site.view.functions_named(kernel.name) if f.line != kernel.line]
    if isinstance(launch, Unproven):
        is_launch = re.search(r"<<\s*<|Launch\w*Kernel", text(call.site.node))
        return bool(is_launch) or all(function.role is Role.KERNEL for function in others)
    if launch.arguments is None:
        return True
    count = len(launch.arguments)
    has_fewer = count < len(kernel.parameter_nodes) and "=" not in text(kernel.declarator)
    is_theirs = has_fewer and any(len(f.parameter_nodes) == count for f in others)
    return accepts(kernel.declarator, count) and not is_theirs


def _launch(call: Call) -> Launch | Unproven:
    site, given, name = call.site, call.arguments, callee_name(call.site.node)
    unread = Unproven(f"the launch at {site.where} cannot be read")
    if not LAUNCHERS.fullmatch(name):
        syntax = next((c for c in site.node.children if c.type == "kernel_call_syntax"), None)
        if not syntax or len(shape := syntax.named_children) < 2 or not _is_plain(syntax, shape):
            return unread
        shared = shape[2] if len(shape) > 2 else None
        return _given(Launch(site, call.callee, shape[0], shape[1], shared, None), given)
    if len(given) < 4 or not _is_plain(None, list(given[:4])):
        return unread
    if name.endswith("GGL"):
        rest = given[8 if "Ext" in name else 5 :]
        return _given(Launch(site, call.callee, given[1], given[2], given[3], None), rest)
    shared = given[4] if len(given) > 4 else None
    packed = _packed(site.at(given[3]))
    return Launch(site, call.callee, given[1], given[2], shared, packed, "Cooperative" in name)


def _is_plain(holder: Node | None, nodes: list[Node]) -> bool:
    is_broken = any(node.is_error for node in (holder.children if holder else nodes))
    return not is_broken and not any(re.search(r"#|\.\.\.", text(node)) for node in nodes)


def _given(launch: Launch, given: tuple[Node, ...]) -> Launch:
    if "#" in text(launch.site.node):
        return launch
    if _is_plain(None, list(given)):
        return replace(launch, arguments=given)
    wrapper, calls = launch.site.function, launch.site.calls
    pack = re.fullmatch(r"(?:std::forward<\w+>\((\w+)\)|(\w+)) ?\.\.\.", compact(given[0]))
    if len(given) > 1 or not (pack and wrapper and calls and (last := wrapper.parameters[-1])):
        return launch
    rest = calls[-1].arguments[len(wrapper.parameters) - 1 :]
    is_forwarded = last.name in pack.groups() and len(wrapper.scopes.uses(last)) == 1
    if not is_forwarded or not _is_plain(None, list(calls[-1].arguments)):
        return launch
    return replace(launch, arguments=rest, forwarded_by=calls[-1].site)


def _packed(array: Site) -> tuple[Node, ...] | None:
    """The variables of `void *args[] = {&a, &b}`, if only launches use that array."""
    function = array.function
    variable = function.scopes.resolve(_uncast(array.node)) if function else None
    listed = variable.initializer if variable else None
    if not function or not variable or not listed or listed.type != "initializer_list":
        return None
    if any(
        use.parent and use.parent.type == "subscript_expression"
        for use in function.scopes.uses(variable)
    ):
        return None
    items = [_uncast(item) for item in listed.named_children]
    held = [field(item, "argument") for item in items if operator(item) == "&"]
    found = tuple(node for node in held if node)
    return found if len(found) == len(items) else None


def _uncast(node: Node) -> Node:
    while (node := unparenthesized(node)).type == "cast_expression":
        node = field(node, "value") or node.named_children[-1]
    return node
