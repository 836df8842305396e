"""Steps between a call and the function that it runs."""

from tree_sitter import Node

from regfix.analysis.host.calls import Calls, calls_of
from regfix.analysis.host.declarations import declared_function, parameters_of
from regfix.analysis.host.view import Call, Site, Unproven, View
from regfix.analysis.host.writes import (
    Place,
)
from regfix.semantic.function import Function, Role
from regfix.source.lexing import lex
from regfix.source.syntax import arguments, field, text

_DEEPEST_CALLS = 8


def entered(call: Site, function: Function) -> Site | Unproven:
    """The end of the function, as this call reaches it."""
    view = function.program
    assert isinstance(view, View)
    if len(call.calls) >= _DEEPEST_CALLS or function is call.function:
        return Unproven(f"the calls from {call.where} go too deep")
    made = Call(call, tuple(arguments(call.node)), call)
    return Site(view, function.file, function.node, (*call.calls, made))


def callers(function: Function) -> Calls:
    if function.role is Role.KERNEL:
        return Calls((), Unproven(f"the value is an argument of the kernel `{function.name}`"))
    return calls_of(function)


def given_for(point: Site, call: Call, listed: list[Node], place: Place) -> list[Site | Unproven]:
    variable = place.variables[-1]
    if variable.declaration not in listed or len(place.variables) > 1 or variable.conditional:
        return [Unproven(f"the parameter `{variable.name}` depends on the build")]
    return _given(point, call, listed, listed.index(variable.declaration))


def _given(point: Site, call: Call, listed: list[Node], position: int) -> list[Site | Unproven]:
    """The argument of a call, or else the default for it."""
    is_packed = any("..." in text(node) for node in call.arguments[: position + 1])
    if is_packed or "#" in lex(call.site.node.text or b"").code.decode():
        return [Unproven(f"the arguments at {call.site.where} cannot be told apart")]
    if position < len(call.arguments):
        return [call.site.at(call.arguments[position])]
    name = point.function.name if point.function else ""
    declared = [(site, declared_function(site.node)) for site in call.site.view.sites(name)]
    lists = [(point, listed), *((site, parameters_of(d)) for site, d in declared if d)]
    same = ((site, nodes[position]) for site, nodes in lists if len(nodes) == len(listed))
    return [site.at(value) for site, node in same if (value := field(node, "default_value"))]
