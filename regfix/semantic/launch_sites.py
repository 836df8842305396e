"""Where the project hands a lambda or a functor to a launch layer."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from regfix.semantic.call_graph import function_of
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.layers import kernels_running
from regfix.semantic.tree import Body, Symbol
from regfix.semantic.tree import Node as Resolved
from regfix.semantic.unknown import Unknown
from regfix.source.syntax import ancestors, arguments


@dataclass(frozen=True)
class Handover:
    """A launch in one instantiation of the function around it."""

    body: Body
    call: Resolved
    # The argument that is the lambda or the functor.
    given: Resolved
    callee: Symbol
    kernel: Symbol


@dataclass(frozen=True)
class LaunchSite:
    host: Function
    # A call, or the use of a macro that makes one.
    call: Node
    handovers: tuple[Handover, ...]
    # False inside a layer of the project's own, which only passes the body on.
    is_outermost: bool

    def written(self, argument: Resolved) -> Node | None:
        """None for one that a macro makes."""
        listed = arguments(self.call)
        holding = (a for a in listed if a.start_byte <= argument.start < argument.end <= a.end_byte)
        return next(holding, None)


@derived
def launch_sites(function: Function) -> list[LaunchSite]:
    """In this build, in source order."""
    try:
        handovers = list(_handovers(function))
    except Unknown:
        return []
    program, callees = function.program, {each.callee for each in handovers}
    grouped: dict[tuple[Function, Node], list[Handover]] = defaultdict(list)
    for each in handovers:
        host = function_of(program, each.body.model, each.body.symbol)
        if host and (call := _written_call(host, each.call)):
            grouped[host, call].append(each)
    sites = (
        LaunchSite(host, call, tuple(own), not any(each.body.symbol in callees for each in own))
        for (host, call), own in grouped.items()
    )
    return sorted(sites, key=lambda site: site.host.file.span(site.call))


def _handovers(function: Function) -> Iterator[Handover]:
    model = function.program.model()
    for kernel in kernels_running(function):
        own = set(model.defined_at(*function.end)).intersection(kernel.bodies)
        operators = (model.body(each.number) for each in own)
        classes = {b.parameters[0].type.element for b in operators if isinstance(b, Body)}
        for user, number in model.launchers[kernel.symbol]:
            body = model.body(user.number)
            for call, callee in _calls(body, number) if isinstance(body, Body) else ():
                given = (each for each in call.children if each.type.unqualified in classes)
                if isinstance(body, Body) and (argument := next(given, None)):
                    yield Handover(body, call, argument, callee, kernel.symbol)


def _calls(body: Body, number: int) -> Iterator[tuple[Resolved, Symbol]]:
    for node in body.nodes:
        callee = node.children[0].uncast.symbol if node.op is Op.LAUNCH else node.symbol
        if node.op in (Op.CALL, Op.LAUNCH) and callee and callee.number == number:
            # A policy's methods name the kernel only to ask about it.
            is_query = callee.is_library and Trait.CONST_METHOD in callee.traits
            yield from [(node, callee)] * (not is_query)


def _written_call(host: Function, call: Resolved) -> Node | None:
    inner = host.file.root.named_descendant_for_byte_range(call.start, call.end)
    around = (inner, *ancestors(inner)) if inner else ()
    return next((each for each in around if each.type == "call_expression"), None)
