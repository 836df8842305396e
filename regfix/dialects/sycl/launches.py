"""A SYCL kernel's launches and work-item as they are written, for the edits that change them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tree_sitter import Node

from regfix.dialects.sycl import SYCL
from regfix.dialects.sycl.kernels import launch_around
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.queries import declared_types, resolved
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import Type
from regfix.semantic.unknown import Unknown
from regfix.source.syntax import arguments, callee_name, compact, field

_INDEX = re.compile(r"\b(nd_item|item|id)\b(?: ?< ?(\w*) ?[,>])?")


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


def index_type(kernel: Function) -> tuple[str, str]:
    """`nd_item`, `item` or `id`, and its dimensions as written; empty where they are not."""
    first = kernel.parameter_nodes[:1]
    match = _INDEX.search(compact(field(first[0], "type"))) if first else None
    # A call operator's first parameter is `this`.
    types = (each.type for body in instances_of(kernel).bodies for each in body.parameters[1:2])
    return (match[1], match[2] or "1") if match and match[1] == _class_of(types) else ("", "")


def takes_work_groups(kernel: Function) -> bool:
    """Whether its launch may state their size. For a plain range, the runtime picks one."""
    return bool(kernel.parameter_nodes) and index_type(kernel)[0] not in ("id", "item")


def written_class(host: Function, argument: Node) -> str:
    """Of SYCL's, before the argument is converted to what its parameter takes."""
    alike = (
        [each for each in node.walk() if (each.start, each.end) == (node.start, node.end)]
        for _, node in resolved(host, argument)
    )
    return "" if argument.type == "initializer_list" else _class_of(each[-1].type for each in alike)


def _class_of(types: Iterable[Type]) -> str:
    """Without its namespace, if all are one class of SYCL's."""
    names = {each.record.name if each.record and each.record.is_library else "" for each in types}
    name = names.pop() if len(names) == 1 else ""
    return name.rpartition("::")[2] if name.startswith(SYCL) else ""


def local_linear_id(function: Function, kernels: list[Function]) -> str | Unknown:
    """A work-item's place in its group, as an expression that is valid throughout the function."""
    (kind, dimensions), *others = {index_type(kernel) for kernel in kernels}
    if others or kind != "nd_item" or not dimensions.isdigit():
        return Unknown("its kernels do not all take an `nd_item` of one dimension count")
    items = (p for p in function.parameters if p and _class_of(declared_types(function, p)) == kind)
    own = (p for p in items if symbols_of(function).named(p.name) == [p])
    query = f"sycl::ext::oneapi::this_work_item::get_nd_item<{dimensions}>()"
    return next((item.name for item in own), query) + ".get_local_linear_id()"


def launches_of_lambda(kernel: Function) -> list[Launch] | None:
    """None if it may also be run in some other way."""
    return _launches_of_value(kernel.owner, kernel.node) if kernel.owner else None


def _launches_of_value(host: Function, value: Node) -> list[Launch] | None:
    variable = next((v for v in host.written.variables if v.initializer == value), None)
    if variable:
        return _launches_of_variable(host, variable)
    launch = _launch_taking(host, value)
    return [launch] if launch else None


def _launches_of_variable(host: Function, variable: Variable) -> list[Launch] | None:
    found = [_launch_taking(host, use) for use in symbols_of(host).uses(variable)]
    if variable.is_parameter or None in found or symbols_of(host).has_hidden_use(variable):
        return None
    return [launch for launch in found if launch]


def _launch_taking(host: Function, argument: Node) -> Launch | None:
    call = launch_around(argument)
    return Launch(host, call, argument) if call and not call.has_error else None
