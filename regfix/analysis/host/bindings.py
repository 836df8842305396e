"""Whether a value is copied where it is used, or may be bound to a reference."""

import re

from tree_sitter import Node

from regfix.analysis.host.calls import accepts
from regfix.analysis.host.declarations import declared_function, parameters_of
from regfix.analysis.host.view import Site
from regfix.semantic.program import Program, per_program
from regfix.source.lexing import identifiers, lex
from regfix.source.syntax import callee_name, compact, field, text, unparenthesized

# Library functions that take nothing by reference.
BY_VALUE = re.compile(
    r"(?:cuda|hip|cu|roc|nccl|nvtx|curand|cublas|cusparse|cufft|cusolver|cudnn)(?:[a-z]*[A-Z_]).*"
    r"|MPI_\w+|\w*printf|assert|dim3|f?min|f?max|ceilf?|floorf?|sqrtf?|powf?|log2?f?|abs|free"
    r"|[mc]alloc|mem(?:cpy|set|cmp)|to_string|raw_pointer_cast|device_pointer_cast|device_ptr"
    r"|size_t|u?int\d*(?:_t)?|unsigned.*|long.*|auto|float|double|vector|device_vector|fwrite|fread"
    r"|(?:nd_)?range|local_accessor|(?:malloc|aligned_alloc)_(?:device|shared|host)|prefetch"
)
_BINDING = ("tie", "ref", "exchange", "from_chars", "forward_as_tuple", "advance", "forward")
_LISTS = ("initializer_list", "initializer_pair", "argument_list")
_COPYING = (
    "assignment_expression", "field_declaration", "call_expression", "kernel_call_syntax",
    "field_initializer", "compound_literal_expression", "new_expression",
)  # fmt: skip
_REFERRING = re.compile(
    rb"\busing\s+(\w+)\s*=[^;]*&\s*;|\btypedef\b[^;]*&\s*(\w+)\s*;"
    rb"|\b(?:struct|class)\s+(\w+)[^;{}()]*\{[^}]*?[\w>*]\s*&\s*\w+\s*;"
)


def is_copied(site: Site, parent: Node) -> bool:
    """For an expression that initializes, is assigned or is returned."""
    while parent.type in _LISTS and parent.parent:
        parent = parent.parent
    if parent.type == "init_declarator":
        return not _refers(site, field(parent, "declarator"), field(parent.parent, "type"))
    if parent.type == "return_statement":
        node = site.function.node if site.function else None
        is_reference = "&" in text(field(node, "declarator")).partition("(")[0]
        return not is_reference and not _refers(site, None, field(node, "type"))
    return parent.type in _COPYING and not _refers(site, None, field(parent, "type"))


def is_reference(site: Site, parameter: Node) -> bool:
    """Whether the parameter can change its argument."""
    written = compact(parameter)
    is_const = written.startswith("const ") and "*" not in written
    return not is_const and _refers(site, parameter, field(parameter, "type"))


def takes_reference(site: Site, name: str, position: int, count: int) -> bool:
    """Of a function or class that the project does not define, going by its declarations."""
    declarators = [declared_function(found.node) for found in site.view.sites(name)]
    if local := site.function and site.function.scopes.lookup(name, site.node.start_byte):
        declarators = [field(local.initializer, "declarator")]  # of a lambda
    listed = [parameters_of(d) for d in declarators if d and accepts(d, count)]
    if not listed:
        return not BY_VALUE.fullmatch(name)
    return any(is_reference(site, each[min(position, len(each) - 1)]) for each in listed if each)


def only_reads(call: Node) -> bool:
    """Whether it is a library's algorithm, or a cast: `(index_t)(x)` parses as a call."""
    callee = field(call, "function") or call
    if callee.type == "parenthesized_expression":
        return text(unparenthesized(callee)).endswith("_t")
    return compact(callee).startswith(("std::", "thrust::")) and callee_name(call) not in _BINDING


def _refers(site: Site, declarator: Node | None, kind: Node | None) -> bool:
    names = identifiers(text(kind).encode())
    return "&" in text(declarator) or not names.isdisjoint(_referring_types(site.view))


@per_program
def _referring_types(program: Program) -> set[str]:
    """Aliases of references, and classes with a reference for a member."""
    codes = (lex(program.project.read(path)).code for path in program.paths)
    found = (match[match.lastindex or 0] for code in codes for match in _REFERRING.finditer(code))
    return {"decltype", "reference_wrapper", *(name.decode() for name in found)}
