"""Puts many variants of many kernels into one compile, as renamed copies."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tree_sitter import Node

from regfix.dialects.sycl.kernels import launch_around
from regfix.gpu.resources import Resources
from regfix.gpu.targets import Dialect
from regfix.search.candidate import Variant, edits_of
from regfix.search.clones.copies import (
    NUMBERED,
    TAG,
    Clone,
    Copier,
    functions_to_copy,
    is_copyable_method,
    is_free,
)
from regfix.search.clones.launches import declarations_to_copy, launch_copies, sites_to_copy
from regfix.search.kernel import Kernel, pair, paired
from regfix.search.model import Pair
from regfix.semantic.function import Function, Role
from regfix.semantic.layers import is_innermost
from regfix.semantic.program import Program
from regfix.semantic.types import Kind
from regfix.source.edit import Edit, Span, edited_texts
from regfix.source.lexing import DIRECTIVE, lex
from regfix.source.syntax import ancestors, field, find, last_name
from regfix.toolchains.signature import parse_signature

# A host function may have to return something.
_EMPTY = {False: b"{}", True: b"{ for (;;); }"}
# An include, a namespace alias or a macro for an attribute, which all clones can share.
_HEADING = re.compile(rb"#include|^namespace \w+ =|#define \w+ __grid_constant__")
_CLONE_LINE = re.compile(r"regfix_clone(\d+)\W")


def can_clone(kernel: Kernel, variant: Variant) -> bool:
    """Whether a copy under a new name would be compiled just as the edited original."""
    entry, program = kernel.function, kernel.function.program
    arguments = (parse_signature(m.resources.name).template_arguments for m in kernel.before)
    is_named = entry.role is Role.KERNEL and not any("lambda" in text for text in arguments)
    sites = sites_to_copy(entry)
    if not ((is_named and is_free(entry)) or _launch_of(entry) or sites):
        return False
    functions, edits = functions_to_copy(kernel, variant), edits_of(variant)
    copied = {function.name for function in functions}
    for function in functions:
        span = _extent(function)
        hidden = program.macros.names_behind(n for n in function.names_used if n in program.macros)
        if copied & hidden or _has_definitions(function.file.code[span.start : span.end]):
            return False
        # A free function's copy has no prototype, so it must come before its callers.
        later = (f for f in functions if f.file is function.file and f.span.start >= span.end)
        if any(is_free(f) and function.name != f.name in function.names_used for f in later):
            return False
    inside = [*map(_extent, functions), *(site.host.file.span(site.call) for site in sites)]
    inside += declarations_to_copy(entry, edits) if sites else ()
    outside = [edit for edit in edits if not any(span.contains(edit.span) for span in inside)]
    is_left_out = (_is_include(edit) or _is_in_declaration(edit, program) for edit in outside)
    # The classes of a layer's bodies are where most of their helpers are.
    methods = (f for f in functions[1:] if not is_free(f))
    are_copied = all(sites and f.name.isidentifier() and is_copyable_method(f) for f in methods)
    return are_copied and all(is_left_out)


def view_with(program: Program, clones: Sequence[Clone]) -> dict[Path, bytes]:
    """The unit with the clones, numbered in order, in place of its kernels and host code."""
    unneeded = _unneeded(program, any(clone.kernel.is_layered for clone in clones))
    edits = [Edit.replace(f.file.span(f.body), _EMPTY[f.role is Role.HOST]) for f in unneeded]
    for number, clone in enumerate(clones):
        edits += _insertions(clone, number)
        edits += filter(_is_include, edits_of(clone.variant))
    return edited_texts(edits, program.project.read)


def figures_of(clones: Sequence[Clone], compiled: Iterable[Resources]) -> list[list[Pair] | None]:
    """Each clone's figures from the report of `view_with`; None for one that is not there."""
    numbered: dict[int, list[Resources]] = defaultdict(list)
    for resources in compiled:
        if tag := NUMBERED.search(resources.name):
            name = NUMBERED.sub("", resources.name)
            numbered[int(tag[1] or tag[2])].append(replace(resources, name=name))
    return [
        _in_name_order(clone, numbered[number])
        if clone.kernel.function.role is not Role.KERNEL
        else paired(clone.sample, numbered[number])
        for number, clone in enumerate(clones)
    ]


def blamed(error: str) -> set[int]:
    """The numbers of the clones that a compiler's error points into."""
    lines = (line for line in error.splitlines() if "error" in line)
    return {int(number) for line in lines for number in _CLONE_LINE.findall(line)}


def _in_name_order(clone: Clone, compiled: list[Resources]) -> list[Pair] | None:
    """A body's clones have other names than it has, but its instantiations sort alike."""
    before = sorted(clone.kernel.before, key=lambda m: (m.resources.target, m.resources.name))
    if len(before) != len(compiled):
        return None
    after = dict(zip(before, sorted(compiled, key=lambda r: (r.target, r.name)), strict=True))
    return [pair(old, after[old], clone.kernel.is_library_run) for old in clone.sample]


def _insertions(clone: Clone, number: int) -> Iterator[Edit]:
    kernel, *helpers = functions = functions_to_copy(clone.kernel, clone.variant)
    copier = Copier(number, edits_of(clone.variant), [f for f in functions if not f.is_lambda])
    span = _extent(kernel)
    for helper in helpers:
        yield from copier.beside(helper)
    if launch := _launch_of(kernel):
        copy = _without_kernel_name(copier.text(kernel.file, span), launch)
        yield Edit.insert(span.path, span.start, b"(%s, " % copier.in_marker(copy))
        yield Edit.insert(span.path, span.end, b")/*%d*/" % number)
    elif clone.kernel.is_layered:
        yield from launch_copies(kernel, copier)
    elif kernel.template:
        yield from copier.beside(kernel)
        main = kernel.program.file(kernel.program.unit.path)
        yield Edit.insert(
            main.path, len(main.data), _keeper(copier, _instantiations(clone, number))
        )
    else:
        yield from copier.beside(kernel)
        yield Edit.insert(span.path, span.end, _keeper(copier, [copier.name(kernel.name)]))


def _launch_of(kernel: Function) -> Node | None:
    is_sycl = kernel.program.dialect is Dialect.SYCL
    return launch_around(kernel.node) if is_sycl and kernel.is_lambda else None


def _extent(function: Function) -> Span:
    """What is copied of it: for a SYCL lambda, its whole launch."""
    launch = _launch_of(function)
    return function.file.span(launch) if launch else function.span


def _without_kernel_name(copy: bytes, launch: Node) -> bytes:
    """No two SYCL kernels may have one name, and a lambda needs none."""
    named = last_name(field(launch, "function"))
    listed = field(named.parent, "arguments") if named and named.parent != launch else None
    start = lex(copy).text.find(listed.text or b"") if listed else -1
    if not listed or start < 0:
        return copy
    return copy[:start] + b"<>" + copy[start + listed.end_byte - listed.start_byte :]


def _is_include(edit: Edit) -> bool:
    is_insertion = edit.span.start == edit.span.end
    return is_insertion and any(isinstance(p, bytes) and _HEADING.search(p) for p in edit.pieces)


def _has_definitions(code: bytes) -> bool:
    """Whether a second copy of `code` would be preprocessed differently from the first."""
    keywords = [directive[2] for directive in DIRECTIVE.finditer(code)]
    unbalanced = sum(k.startswith(b"if") for k in keywords) != keywords.count(b"endif")
    return unbalanced or keywords.count(b"undef") > keywords.count(b"define")


def _is_in_declaration(edit: Edit, program: Program) -> bool:
    """Whether it edits a prototype, or removes a constant. A clone does not depend on either."""
    root = program.file(edit.span.path).root
    node = root.named_descendant_for_byte_range(edit.span.start, edit.span.end)
    around = [node, *ancestors(node)] if node else []
    if any(each.type == "function_definition" for each in around):
        return False
    declarations = (n for n in around if n.type in ("declaration", "template_instantiation"))
    return not edit.pieces or any(any(find(each, "function_declarator")) for each in declarations)


def _unneeded(program: Program, has_layers: bool) -> Iterable[Function]:
    reached = {name for f in program.functions if f.role is not Role.HOST for name in f.names_used}
    for function in program.functions:
        is_host = function.role is Role.HOST and function.name not in reached and is_free(function)
        # In SYCL and with layers, it is the host code that instantiates the kernels.
        if program.dialect is Dialect.SYCL:
            if not _launch_of(function):
                continue
        elif has_layers:
            if not _is_only_launched(function):
                continue
        elif function.role is not Role.KERNEL and not is_host:
            continue
        body = function.file.code[function.body.start_byte : function.body.end_byte]
        keywords = {directive[2] for directive in DIRECTIVE.finditer(body)}
        needed_to_compile = function.specifiers & {"constexpr", "consteval", "auto"}
        # An `#if` around either brace would lose its other half with the body.
        braces = function.body.start_byte, function.body.end_byte - 1
        is_unclear = function.fault or any(function.file.is_masked(at, at + 1) for at in braces)
        if not (is_unclear or needed_to_compile or keywords & {b"define", b"undef", b"include"}):
            yield function


def _is_only_launched(function: Function) -> bool:
    """Whether it is a layer's body that returns nothing, or a kernel that runs no such body."""
    if function.role is Role.KERNEL:
        return not function.template
    own = function.program.model().defined_at(*function.end) if is_innermost(function) else []
    return bool(own) and all(each.type.kind is Kind.VOID for each in own)


def _instantiations(clone: Clone, number: int) -> list[str]:
    signatures = dict.fromkeys(parse_signature(m.resources.name) for m in clone.sample)
    tag = TAG.format(number)
    return ["::".join((*s.scopes, s.name + tag + s.template_arguments)) for s in signatures]


def _keeper(copier: Copier, kernels: Sequence[str]) -> bytes:
    """Host code that names the kernels, so that they are instantiated and not discarded."""
    uses = " ".join(f"*kept++ = (void *){kernel};" for kernel in kernels)
    return copier.marked(f"void regfix_keep{copier.number}(void **kept) {{ {uses} }}".encode())
