"""Puts many variants of many kernels into one compile, as renamed copies."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from regfix.analysis.function import CLASSES, Function, Role
from regfix.analysis.program import Program
from regfix.search.candidate import Variant, edits_of
from regfix.search.signature import parse_signature
from regfix.search.subject import Subject
from regfix.source.edit import Edit, apply_edits, by_path
from regfix.source.lexing import DIRECTIVE, lex
from regfix.source.syntax import ancestors, enclosing, field
from regfix.toolchains.resources import Measurement

_TAG = "_regfix_clone{}"
CLONE_TAG = re.compile(r"_regfix_clone(\d+)")
_CLONE_LINE = re.compile(r"regfix_clone(\d+)\W")


@dataclass(frozen=True)
class Clone:
    subject: Subject
    variant: Variant
    # The instantiations to make.
    sample: tuple[Measurement, ...]


def can_clone(subject: Subject, variant: Variant) -> bool:
    """Whether a copy under a new name would be compiled just as the edited original."""
    arguments = (parse_signature(m.resources.name).template_arguments for m in subject.before)
    if subject.kernel.role is not Role.KERNEL or any("lambda" in text for text in arguments):
        return False
    program = subject.kernel.program
    functions = _functions_to_copy(subject, variant)
    copied = {function.name for function in functions}
    for function in functions:
        lexed = function.file.lexed.code[function.span.start : function.span.end]
        hidden = program.macros.names_behind(n for n in function.names_used if n in program.macros)
        if not _is_free(function) or copied & hidden or _has_definitions(lexed):
            return False
    inside = [function.span for function in functions]
    outside = [e for e in edits_of(variant) if not any(span.contains(e.span) for span in inside)]
    return all(_is_in_prototype(edit, program) for edit in outside)


def view_with(program: Program, clones: Sequence[Clone]) -> dict[Path, bytes]:
    """The unit with the clones, numbered in order, in place of its kernels and host code."""
    edits = [Edit.replace(f.file.span(f.body), b"{ for (;;); }") for f in _unneeded(program)]
    ending = b""
    for number, clone in enumerate(clones):
        functions = _functions_to_copy(clone.subject, clone.variant)
        for function in functions:
            copy = _copy(function, clone.variant, {f.name for f in functions}, number)
            if function is clone.subject.kernel and not function.template:
                copy += _keeper(number, [function.name + _TAG.format(number)])
            edits.append(Edit.insert(function.file.path, function.span.end, copy))
        if clone.subject.kernel.template:
            ending += _keeper(number, _instantiations(clone, number))
    read, main = program.project.read, program.unit.path
    edits.append(Edit.insert(main, len(read(main)), b"\n" + ending))
    return {path: apply_edits(read(path), each) for path, each in by_path(edits).items()}


def blamed(error: str) -> set[int]:
    """The numbers of the clones that a compiler's error points into."""
    lines = (line for line in error.splitlines() if "error" in line)
    return {int(number) for line in lines for number in _CLONE_LINE.findall(line)}


def _functions_to_copy(subject: Subject, variant: Variant) -> list[Function]:
    """The edited functions and their callers up to the kernel, with all their overloads."""
    kernel = subject.kernel
    helpers = kernel.program.reach(kernel)[1:]
    spans = [edit.span for edit in edits_of(variant)]
    names = {f.name for f in helpers if any(f.span.contains(span) for span in spans)}
    while callers := {f.name for f in helpers if f.names_used & names} - names:
        names |= callers
    return [kernel, *(helper for helper in helpers if helper.name in names)]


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
        is_host = function.role is Role.HOST and function.name not in reached
        if function.role is not Role.KERNEL and not (is_host and _is_free(function)):
            continue
        body = function.file.code[function.body.start_byte : function.body.end_byte]
        keywords = {directive[2] for directive in DIRECTIVE.finditer(body)}
        needed_to_compile = function.specifiers & {"constexpr", "consteval", "auto"}
        if not (
            function.fault or needed_to_compile or keywords & {b"define", b"undef", b"include"}
        ):
            yield function


def _copy(function: Function, variant: Variant, names: Collection[str], number: int) -> bytes:
    span, data = function.span, function.file.data
    edited = apply_edits(data, (edit for edit in edits_of(variant) if span.contains(edit.span)))
    text = edited[span.start : len(edited) - (len(data) - span.end)]
    pattern = rb"(?<![\w.])(?<!->)(?:%s)\b" % "|".join(sorted(names)).encode()
    ends = [match.end() for match in re.finditer(pattern, lex(text).code)]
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
