"""Writes SYCL's attributes and includes, for every rule that needs one."""

import re
from codecs import BOM_UTF8

from tree_sitter import Node

from regfix.gpu.targets import Dialect
from regfix.semantic.function import Function
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.syntax import CONDITIONAL_DIRECTIVES, ancestors, field, text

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
    outermost = _outermost(function)
    is_there = any(text(node) == declaration for node in _global_nodes_before(outermost))
    return short, () if is_there else (_at_top(function, declaration),)


def include(function: Function, header: str) -> tuple[Edit, ...]:
    """It goes before any edit of `namespace`, which may need what it declares."""
    before = _global_nodes_before(_outermost(function))
    is_there = any(node.type == "preproc_include" and header in text(node) for node in before)
    return () if is_there else (_at_top(function, f"#include <{header}>"),)


def _at_top(function: Function, line: str) -> Edit:
    """After SYCL's own include, or else the last that is sure to precede the function."""
    file, outermost = function.file, _outermost(function)
    before = _global_nodes_before(outermost)
    includes = [node for node in before if node.type == "preproc_include"]
    anchors = [node for node in includes if "sycl" in text(node).lower()] or includes
    if anchors:
        at = layout.line_end(file, (field(anchors[-1], "path") or anchors[-1]).end_byte - 1)
    else:
        first = next((n for n in before if not n.type.startswith("preproc_")), outermost)
        owned = layout.whole_lines(file, first)
        at = owned.start if owned else layout.line_start(file, file.start_of(first))
        at = max(at, len(BOM_UTF8) * file.data.startswith(BOM_UTF8))
    return Edit.insert(file.path, at, line.encode() + layout.newline(file, at))


def _outermost(function: Function) -> Node:
    around = (function.node, *ancestors(function.node))
    return next(n for n in around[::-1] if n.parent and n.type not in CONDITIONAL_DIRECTIVES)


def _global_nodes_before(node: Node) -> list[Node]:
    """Those that every build of `node` holds, in order."""
    found: list[Node] = []
    for holder in ancestors(node):
        if node != field(holder, "alternative"):
            tests = (field(holder, "name"), field(holder, "condition"))
            earlier = (n for n in holder.named_children if n.end_byte <= node.start_byte)
            found[:0] = [each for each in earlier if each not in tests]
        node = holder
    return found
