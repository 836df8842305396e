"""Every launch of a SYCL kernel, and the host variables that the kernel captures."""

import re
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.host.sight import sight
from regfix.analysis.host.view import Site, Unproven, View, view_of
from regfix.analysis.sycl.kernels import LAUNCHERS
from regfix.analysis.usage import is_behind_macro
from regfix.semantic.function import CLASSES, Function, per_function
from regfix.semantic.scopes import Variable
from regfix.source.syntax import (
    ancestors,
    arguments,
    callee_name,
    compact,
    enclosing,
    field,
    holds,
    unparenthesized,
)

_INDEX = re.compile(r"\b(nd_item|item|id)\b(?: ?< ?(\w*) ?[,>])?")
_WRAPPERS = ("qualified_identifier", "template_type", "template_function")


@dataclass(frozen=True)
class Launch:
    host: Function
    call: Node
    # The argument that is the kernel.
    given: Node

    @property
    def is_method(self) -> bool:
        """False for the free functions, which take the queue or handler first."""
        callee = field(self.call, "function")
        return callee is not None and callee.type == "field_expression"

    @property
    def receiver(self) -> Node:
        """The queue or handler."""
        owner = field(field(self.call, "function"), "argument")
        return owner if owner and self.is_method else arguments(self.call)[0]

    @property
    def range(self) -> Node | None:
        first = arguments(self.call)[0 if self.is_method else 1 :][:1]
        has_one = callee_name(self.call) != "single_task" and first != [self.given]
        return first[0] if first and has_one else None

    @property
    def extras(self) -> list[Node]:
        """Its events, properties and reductions."""
        plain = (self.receiver, self.range, self.given)
        return [argument for argument in arguments(self.call) if argument not in plain]

    @property
    def site(self) -> Site:
        """Of a launch that was found in a view."""
        assert isinstance(self.host.program, View)
        return Site(self.host.program, self.host.file, self.call)


def index_type(kernel: Function) -> tuple[str, str]:
    """`nd_item`, `item` or `id`, and its dimensions as written; empty where they are not."""
    first = kernel.parameter_nodes[:1]
    match = _INDEX.search(compact(field(first[0], "type"))) if first else None
    return (match[1], match[2] or "1") if match else ("", "")


def local_linear_id(function: Function, kernels: list[Function]) -> str | Unproven:
    """A work-item's place in its group, as an expression that is valid throughout the function."""
    (kind, dimensions), *others = {index_type(kernel) for kernel in kernels}
    if others or kind != "nd_item" or not dimensions.isdigit():
        return Unproven("its kernels do not all take an `nd_item` of one dimension count")
    items = (p for p in function.parameters if p and re.search(r"\bnd_item\b", p.base_type))
    own = (p for p in items if not p.is_pointer and function.scopes.named(p.name) == [p])
    query = f"sycl::ext::oneapi::this_work_item::get_nd_item<{dimensions}>()"
    return next((item.name for item in own), query) + ".get_local_linear_id()"


def launches_of_lambda(kernel: Function) -> list[Launch] | None:
    """None if it may also be run in some other way."""
    return _launches_of_value(kernel.owner, kernel.node) if kernel.owner else None


@per_function
def opened(kernel: Function) -> Function | None:
    """The same kernel in the view of its unit, where macros are opened."""
    program = kernel.program
    view = view_of(program.project, program.unit.path, program.unit)
    here, there = (
        [f for f in each.functions_in(kernel.file.path) if f.line == kernel.line]
        for each in (program, view)
    )
    return there[here.index(kernel)] if len(here) == len(there) and kernel in here else None


@per_function
def every_launch(kernel: Function) -> list[Launch] | Unproven:
    """In the whole project, as its views see them."""
    own = opened(kernel)
    if own is None or own.fault:
        return Unproven("a macro obscures the kernel")
    found = launches_of_lambda(own) if own.is_lambda else _launches_of_functor(own)
    return found or Unproven("the kernel is not given straight to a launch that is in sight")


@per_function
def captures(kernel: Function) -> list[Variable]:
    """The host's variables that a lambda names. Some may be hidden by its own."""
    owner = kernel.owner if kernel.is_lambda else None
    if owner is None:
        return []
    found = (owner.scopes.lookup(n, kernel.node.start_byte) for n in sorted(kernel.names_used))
    return [v for v in found if v and not _is_always_hidden(kernel, owner, v)]


def constructor_arguments(value: Node | None) -> list[Node]:
    """Of `(a, b)`, `{a, b}`, `T(a, b)` or `T{a, b}`."""
    if value is not None and value.type in ("call_expression", "compound_literal_expression"):
        value = field(value, "arguments") or field(value, "value")
    if value is None or value.type not in ("argument_list", "initializer_list"):
        return []
    return [unparenthesized(argument) for argument in value.named_children]


def _is_always_hidden(kernel: Function, owner: Function, variable: Variable) -> bool:
    is_named = any(holds(kernel.node, use) for use in owner.scopes.uses(variable))
    return not is_named and not is_behind_macro(kernel, variable.name)


def _launches_of_value(host: Function, value: Node) -> list[Launch] | None:
    variable = next((v for v in host.scopes.variables if v.initializer == value), None)
    if variable:
        return _launches_of_variable(host, variable)
    launch = _launch_taking(host, value)
    return [launch] if launch else None


def _launches_of_variable(host: Function, variable: Variable) -> list[Launch] | None:
    found = [_launch_taking(host, use) for use in host.scopes.uses(variable)]
    if variable.is_parameter or None in found or is_behind_macro(host, variable.name):
        return None
    return [launch for launch in found if launch]


def _launch_taking(host: Function, argument: Node) -> Launch | None:
    call = argument.parent and argument.parent.parent
    if call is None or call.type != "call_expression" or callee_name(call) not in LAUNCHERS:
        return None
    return Launch(host, call, argument) if not call.has_error else None


def _launches_of_functor(kernel: Function) -> list[Launch] | Unproven | None:
    view, record = kernel.program, enclosing(kernel.node, CLASSES)
    name = field(record, "name")
    if not (isinstance(view, View) and record and name and name.type == "type_identifier"):
        return None
    seen = sight(Site(view, kernel.file, name))
    if seen.gap or any(each.hidden_uses(compact(name)) for each in seen.views):
        return seen.gap
    sites = (site for each in seen.views for site in each.sites(compact(name)))
    file, inner = kernel.file, compact(record)
    lines = range(file.line(record.start_byte), file.line(record.end_byte) + 1)
    found = [_launches_at(s) for s in sites if s.file.path != file.path or s.line not in lines]
    # A method may launch or run the object that it belongs to.
    if None in found or re.search("|".join((r"\* ?this\b", *LAUNCHERS)), inner):
        return None
    return [launch for launches in found for launch in launches or ()]


def _launches_at(site: Site) -> list[Launch] | None:
    """Of the object that the class's name makes there; none where it only names a kernel."""
    node, host = site.node, site.function
    while node.parent and node.parent.type in _WRAPPERS and field(node.parent, "name") == node:
        node = node.parent
    parent = node.parent
    if host is None or parent is None:
        return None
    if parent.type in ("call_expression", "compound_literal_expression"):
        return _launches_of_value(host, parent)
    if parent.type == "declaration":
        declared = [v for v in host.scopes.variables if v.declaration == parent]
        return _launches_of_variable(host, declared[0]) if len(declared) == 1 else None
    calls = (a for a in ancestors(node) if a.type == "call_expression")
    naming = (c for c in calls if holds(field(c, "function") or c, node))
    return [] if any(callee_name(call) in LAUNCHERS for call in naming) else None
