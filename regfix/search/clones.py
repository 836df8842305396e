"""Puts many variants of many kernels into one compile, as renamed copies."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tree_sitter import Node

from regfix.dialects.sycl.kernels import launch_around
from regfix.gpu.resources import Measurement, Resources
from regfix.gpu.targets import Dialect
from regfix.search.candidate import Variant, edits_of
from regfix.search.kernel import Kernel, pair, paired
from regfix.search.model import Pair
from regfix.semantic.call_graph import reach
from regfix.semantic.function import CLASSES, Function, Role
from regfix.semantic.program import Program
from regfix.source.edit import Edit, Span, apply_edits, edited_texts
from regfix.source.lexing import DIRECTIVE, lex
from regfix.source.syntax import ancestors, enclosing, field, last_name
from regfix.toolchains.signature import parse_signature

_TAG = "_regfix_clone{}"
# A SYCL kernel is named after the functions around it, so a clone goes in a lambda that takes this.
_MARKER = "char (*)[7007{:05}]"
_NUMBERED = re.compile(r"_regfix_clone(\d+)|char \(\*\) ?\[7007(\d{5})\]")
# A host function may have to return something.
_EMPTY = {False: b"{}", True: b"{ for (;;); }"}
# An include, a namespace alias or a macro for an attribute, which all clones can share.
_HEADING = re.compile(rb"#include|^namespace \w+ =|#define \w+ __grid_constant__")
_CLONE_LINE = re.compile(r"regfix_clone(\d+)\W")


@dataclass(frozen=True)
class Clone:
    kernel: Kernel
    variant: Variant
    # The instantiations to measure.
    sample: tuple[Measurement, ...]


def can_clone(kernel: Kernel, variant: Variant) -> bool:
    """Whether a copy under a new name would be compiled just as the edited original."""
    entry, program = kernel.function, kernel.function.program
    arguments = (parse_signature(m.resources.name).template_arguments for m in kernel.before)
    is_named = entry.role is Role.KERNEL and not any("lambda" in text for text in arguments)
    if not (is_named and _is_free(entry)) and not _launch_of(entry):
        return False
    functions = _functions_to_copy(kernel, variant)
    copied = {function.name for function in functions}
    for function in functions:
        span = _extent(function)
        hidden = program.macros.names_behind(n for n in function.names_used if n in program.macros)
        if copied & hidden or _has_definitions(function.file.code[span.start : span.end]):
            return False
        # A copy has no prototype, so it must come before its callers.
        later = (f for f in functions if f.file is function.file and f.span.start >= span.end)
        if any(f.name != function.name and f.name in function.names_used for f in later):
            return False
    inside = list(map(_extent, functions))
    outside = [e for e in edits_of(variant) if not any(span.contains(e.span) for span in inside)]
    is_left_out = (_is_include(edit) or _is_in_prototype(edit, program) for edit in outside)
    return all(map(_is_free, functions[1:])) and all(is_left_out)


def view_with(program: Program, clones: Sequence[Clone]) -> dict[Path, bytes]:
    """The unit with the clones, numbered in order, in place of its kernels and host code."""
    edits = [
        Edit.replace(f.file.span(f.body), _EMPTY[f.role is Role.HOST]) for f in _unneeded(program)
    ]
    for number, clone in enumerate(clones):
        edits += _insertions(clone, number)
        edits += filter(_is_include, edits_of(clone.variant))
    return edited_texts(edits, program.project.read)


def figures_of(clones: Sequence[Clone], compiled: Iterable[Resources]) -> list[list[Pair] | None]:
    """Each clone's figures from the report of `view_with`; None for one that is not there."""
    numbered: dict[int, list[Resources]] = defaultdict(list)
    for resources in compiled:
        if tag := _NUMBERED.search(resources.name):
            name = _NUMBERED.sub("", resources.name)
            numbered[int(tag[1] or tag[2])].append(replace(resources, name=name))
    return [
        _in_name_order(clone, numbered[number])
        if clone.kernel.function.is_lambda
        else paired(clone.sample, numbered[number])
        for number, clone in enumerate(clones)
    ]


def blamed(error: str) -> set[int]:
    """The numbers of the clones that a compiler's error points into."""
    lines = (line for line in error.splitlines() if "error" in line)
    return {int(number) for line in lines for number in _CLONE_LINE.findall(line)}


def _in_name_order(clone: Clone, compiled: list[Resources]) -> list[Pair] | None:
    """A lambda's clones have other names than it has, but its instantiations sort alike."""
    before = sorted(clone.kernel.before, key=lambda m: (m.resources.target, m.resources.name))
    if len(before) != len(compiled):
        return None
    after = dict(zip(before, sorted(compiled, key=lambda r: (r.target, r.name)), strict=True))
    return [pair(old, after[old]) for old in clone.sample]


def _insertions(clone: Clone, number: int) -> Iterator[Edit]:
    kernel, *helpers = functions = _functions_to_copy(clone.kernel, clone.variant)
    names = {function.name for function in functions if not function.is_lambda}
    span, edits = _extent(kernel), edits_of(clone.variant)
    for helper in helpers:
        copy = _copy(helper.span, helper, edits, names, number)
        yield Edit.insert(helper.file.path, helper.span.end, copy)
    if launch := _launch_of(kernel):
        copy = _without_kernel_name(_copy(span, kernel, edits, names, number), launch)
        marker = _MARKER.format(number).encode()
        yield Edit.insert(span.path, span.start, b"([&](%s) {%s;}(nullptr), " % (marker, copy))
        yield Edit.insert(span.path, span.end, b")/*%d*/" % number)
        return
    yield Edit.insert(span.path, span.end, _copy(span, kernel, edits, names, number))
    if kernel.template:
        main = kernel.program.file(kernel.program.unit.path)
        keeper = _keeper(number, _instantiations(clone, number))
        yield Edit.insert(main.path, len(main.data), keeper)
    else:
        yield Edit.insert(span.path, span.end, _keeper(number, [kernel.name + _TAG.format(number)]))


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


def _functions_to_copy(kernel: Kernel, variant: Variant) -> list[Function]:
    """The edited functions and their callers up to the kernel, with all their overloads."""
    entry = kernel.function
    reached = reach(entry)[1:]
    overloads = (each for f in reached for each in entry.program.functions_named(f.name))
    helpers = list(dict.fromkeys([*reached, *(f for f in overloads if f.role is Role.DEVICE)]))
    spans = [edit.span for edit in edits_of(variant)]
    names = {f.name for f in helpers if any(f.span.contains(span) for span in spans)}
    while callers := {f.name for f in helpers if f.names_used & names} - names:
        names |= callers
    return [entry, *(helper for helper in helpers if helper.name in names)]


def _is_free(function: Function) -> bool:
    is_plain = field(function.declarator, "declarator") == function.name_node
    return is_plain and function.name.isidentifier() and not enclosing(function.node, CLASSES)


def _has_definitions(code: bytes) -> bool:
    """Whether a second copy of `code` would be preprocessed differently from the first."""
    keywords = [directive[2] for directive in DIRECTIVE.finditer(code)]
    unbalanced = sum(k.startswith(b"if") for k in keywords) != keywords.count(b"endif")
    return unbalanced or keywords.count(b"undef") > keywords.count(b"define")


def _is_in_prototype(edit: Edit, program: Program) -> bool:
    root = program.file(edit.span.path).root
    node = root.named_descendant_for_byte_range(edit.span.start, edit.span.end)
    around = {ancestor.type for ancestor in (node, *ancestors(node))} if node else set()
    return (
        bool(around & {"declaration", "template_instantiation"})
        and "function_definition" not in around
    )


def _unneeded(program: Program) -> Iterable[Function]:
    reached = {name for f in program.functions if f.role is not Role.HOST for name in f.names_used}
    for function in program.functions:
        is_host = function.role is Role.HOST and function.name not in reached and _is_free(function)
        if program.dialect is Dialect.SYCL:
            # Here it is the host code that instantiates the kernels.
            if not _launch_of(function):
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


def _copy(
    span: Span, function: Function, edits: Iterable[Edit], names: Collection[str], number: int
) -> bytes:
    data = function.file.data
    edited = apply_edits(data, (edit for edit in edits if span.contains(edit.span)))
    text = edited[span.start : len(edited) - (len(data) - span.end)]
    words = re.finditer(rb"(?<![\w.])(?<!->)\w+", lex(text).code)
    ends = [word.end() for word in words if word[0].decode() in names]
    parts = (text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return _marked(number, _TAG.format(number).encode().join(parts))


def _instantiations(clone: Clone, number: int) -> list[str]:
    signatures = dict.fromkeys(parse_signature(m.resources.name) for m in clone.sample)
    tag = _TAG.format(number)
    return ["::".join((*s.scopes, s.name + tag + s.template_arguments)) for s in signatures]


def _keeper(number: int, kernels: Sequence[str]) -> bytes:
    """Host code that names the kernels, so that they are instantiated and not discarded."""
    uses = " ".join(f"*kept++ = (void *){kernel};" for kernel in kernels)
    return _marked(number, f"void regfix_keep{number}(void **kept) {{ {uses} }}".encode())


def _marked(number: int, text: bytes) -> bytes:
    """`text` under a file name of its own, which `blamed` finds in an error."""
    return b'\n#line 1 "regfix_clone%d"\n%s\n#line 1 "regfix_original"\n' % (number, text)
