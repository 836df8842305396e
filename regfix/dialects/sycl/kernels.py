"""Finds a SYCL program's kernels, which no keyword marks."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from regfix.semantic.scopes import Scopes
from regfix.source.syntax import arguments, callee_name, compact, field, find, last_name, text

LAUNCHERS = frozenset({"parallel_for", "single_task", "nd_launch", "parallel_for_work_group"})
MAY_HOLD_KERNEL = re.compile("|".join((*sorted(LAUNCHERS), r"item\s*<")).encode())
_WORK_ITEM = re.compile(r"\b(?:nd_item|item|id)\s*<")
_GROUP_ITEM = re.compile(r"\b(?:nd_item|sub_group|h_item)\b")


def launch_calls(node: Node) -> Iterator[Node]:
    return (call for call in find(node, "call_expression") if callee_name(call) in LAUNCHERS)


def kernel_lambdas(host: Node, scopes: Scopes) -> list[Node]:
    """Those given to a launch, even through a variable, and those that take a work-item."""
    launched = {given for call in launch_calls(host) for given in launched_values(call, scopes)}
    found: list[Node] = []
    for node in find(host, "lambda_expression"):
        is_nested = bool(found) and node.start_byte < found[-1].end_byte
        if not is_nested and (node in launched or takes_work_item(field(node, "declarator"))):
            found.append(node)
    return found


def launch_around(kernel: Node) -> Node | None:
    """The launch that a lambda is written in as an argument."""
    call = kernel.parent and kernel.parent.parent
    if call and call.type == "call_expression" and callee_name(call) in LAUNCHERS:
        return call
    return None


def kernel_name(call: Node) -> str:
    """The `K` of `parallel_for<class K<T>>(...)`; empty where the kernel has no name."""
    given = re.search(r"<\s*(?:class\s+|struct\s+)?(?:\w+::)*(\w+)", text(field(call, "function")))
    return given[1] if given else ""


def launched_values(call: Node, scopes: Scopes) -> Iterator[Node]:
    """The launch's last argument and its lambdas, with a variable replaced by what it holds."""
    given = arguments(call)
    for argument in given:
        variable = scopes.visible(argument)
        value = (variable and variable.initializer) or argument
        if value.type == "lambda_expression":
            yield value
        elif argument == given[-1]:
            is_deduced = not variable or variable.base_type == "auto"
            yield value if is_deduced or not variable else variable.declaration


def type_name(node: Node | None) -> str:
    """`F` for the type `ns::F<T>`, the values `F(x)` and `F{x}`, or the declaration `F f(x)`."""
    named = last_name(field(node, "function") or field(node, "type") or node)
    return text(field(named, "name") or named)


def takes_work_item(declarator: Node | None, *, of_a_group: bool = False) -> bool:
    """A container's call operator may take an `id` too; `of_a_group` asks for a surer sign."""
    listed = field(declarator, "parameters")
    first = listed.named_children[:1] if listed else []
    pattern = _GROUP_ITEM if of_a_group else _WORK_ITEM
    return any(pattern.search(compact(field(parameter, "type"))) for parameter in first)


def takes_group_item(declarator: Node | None) -> bool:
    """Only device code can have one of these."""
    return bool(_GROUP_ITEM.search(compact(field(declarator, "parameters"))))
