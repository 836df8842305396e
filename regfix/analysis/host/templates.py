"""The values that calls and launches give to template parameters."""

import re
from collections.abc import Iterator

from regfix.analysis.host.calls import calls_of
from regfix.analysis.host.declarations import template_parameters
from regfix.analysis.host.values import Written, template_parameter
from regfix.analysis.host.view import Site, Unproven
from regfix.source.syntax import field, find, text


def identity(leaf: Written) -> object:
    """The same for two constant expressions that are sure to be equal."""
    site = leaf.site
    is_word = re.fullmatch(r"\w+", text(site.node))
    return (site.function, site.calls, text(site.node)) if is_word else site


def template_arguments(callee: Site) -> list[Site]:
    listed = next(find(callee.node, "template_argument_list"), None)
    is_last = listed is not None and listed.end_byte == callee.node.end_byte
    return [callee.at(node) for node in listed.named_children] if listed and is_last else []


def template_values(site: Site) -> Iterator[Site | Unproven]:
    """The arguments that the calls of a function template give the parameter at `site`."""
    template, position = template_parameter(site) or (None, 0)
    function = site.function
    if not function or function.template != template:
        yield Unproven(f"`{text(site.node)}` at {site.where} is a class's template parameter")
        return
    calls = calls_of(function)
    if calls.gap and not site.calls:
        yield calls.gap
    default = field(template_parameters(template)[position][1], "default_value")
    is_deducible = any(
        re.search(rf"\b{text(site.node)}\b", text(node)) for node in function.parameter_nodes
    )
    for call in site.calls[-1:] or calls.seen:
        callee = call.site.at(field(call.site.node, "function") or call.site.node)
        given = template_arguments(callee if call.callee == call.site else call.callee)
        if position < len(given):
            yield given[position]
        elif default and not is_deducible:
            yield site.at(default)
        else:
            yield Unproven(f"`{text(site.node)}` is deduced at {call.site.where}")
