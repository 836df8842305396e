"""Writes SYCL's attributes and includes, for every rule that needs one."""

import re

from regfix.gpu.targets import Dialect
from regfix.rewrite.headings import at_top, global_nodes_before
from regfix.semantic.function import Function
from regfix.source.edit import Edit, Span
from regfix.source.syntax import field, text

ONEAPI = "sycl::ext::oneapi::experimental"
INTEL = "sycl::ext::intel::experimental"
# As the extensions' own documents abbreviate them.
_SHORT = {ONEAPI: "syclex", INTEL: "intelex"}


def is_kernel(function: Function) -> bool:
    return function.is_launched and function.program.dialect is Dialect.SYCL


def in_local_memory(function: Function, type_: bytes) -> tuple[bytes, tuple[Edit, ...]]:
    """What declares a variable like `__shared__`, and the edits that this needs."""
    oneapi, declared = namespace(function, ONEAPI)
    header = include(function, "sycl/ext/oneapi/work_group_static.hpp")
    return b"static %s::work_group_static<%s>" % (oneapi.encode(), type_), (*header, *declared)


def head_span(kernel: Function) -> Span:
    """A lambda's captures, or a call operator's name."""
    return kernel.file.span(kernel.name_node or kernel.node.children[0])


def add_attribute(kernel: Function, attribute: str) -> Edit | None:
    """None for a lambda with no parameter list, and an operator that is declared elsewhere."""
    file, declarator = kernel.file, kernel.declarator
    if declarator is None or not (kernel.is_lambda or is_in_its_class(kernel)):
        return None
    if not kernel.is_lambda:
        return Edit.insert(file.path, file.start_of(kernel.node), f"[[{attribute}]] ".encode())
    before = [part for part in declarator.children if part.type != "trailing_return_type"]
    if any(part.type == "requires_clause" for part in before):
        return None
    return Edit.insert(file.path, before[-1].end_byte, f" [[{attribute}]]".encode())


def is_in_its_class(operator: Function) -> bool:
    return field(operator.declarator, "declarator") == operator.name_node


def namespace(function: Function, full: str) -> tuple[str, tuple[Edit, ...]]:
    """A short name for an extension's namespace, and the edit that declares it."""
    program, short = function.program, _SHORT[full]
    alias = re.compile(rb"\bnamespace\s+%b\s*=\s*([\w:]+)\s*;" % short.encode())
    codes = [program.file(path).code for path in program.paths_naming(short)]
    meanings = {each for code in codes for each in alias.findall(code)}
    if codes and meanings != {full.encode()}:
        return full, ()
    declaration = f"namespace {short} = {full};"
    is_there = any(text(node) == declaration for node in global_nodes_before(function.node))
    return short, () if is_there else (_at_top(function, declaration),)


def include(function: Function, header: str) -> tuple[Edit, ...]:
    """It goes before any edit of `namespace`, which may need what it declares."""
    before = global_nodes_before(function.node)
    is_there = any(node.type == "preproc_include" and header in text(node) for node in before)
    return () if is_there else (_at_top(function, f"#include <{header}>"),)


def _at_top(function: Function, line: str) -> Edit:
    return at_top(function.file, function.node, [line.encode()], after="sycl")
