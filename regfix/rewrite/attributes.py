"""Reads and writes the attributes that set a kernel's register budget."""

import re
from dataclasses import dataclass

from regfix.semantic.function import Function
from regfix.semantic.prototypes import prototypes_of
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.lexing import closing_bracket, split_arguments
from regfix.source.syntax import field

LAUNCH_BOUNDS = "__launch_bounds__"
MAX_REGISTERS = "__maxnreg__"
WAVES = "amdgpu_waves_per_eu"
WORK_GROUP_SIZE = "amdgpu_flat_work_group_size"


@dataclass(frozen=True)
class Attribute:
    """As it is written on a kernel's definition."""

    file: SourceFile
    span: Span
    arguments: tuple[Span, ...]

    def text(self, position: int) -> str:
        argument = self.arguments[position]
        return " ".join(self.file.lexed.text[argument.start : argument.end].decode().split())

    def number(self, position: int) -> int | None:
        return int(self.text(position)) if self.text(position).isdigit() else None

    def with_argument(self, position: int, value: str) -> Edit:
        if position < len(self.arguments):
            return Edit.replace(self.arguments[position], value.encode())
        return Edit.insert(self.span.path, self.arguments[-1].end, b", " + value.encode())

    def with_one_argument(self) -> Edit:
        return Edit.replace(Span(self.span.path, self.arguments[0].end, self.arguments[-1].end))


def has_attribute(kernel: Function, *names: str) -> bool:
    """Anywhere: behind a macro, under an `#if` or on a prototype too."""
    return not (kernel.specifiers | _on_prototypes(kernel)).isdisjoint(names)


def editable(kernel: Function, name: str) -> Attribute | None:
    """The attribute, if it is spelled out once, on the definition alone."""
    file, listed = kernel.file, field(kernel.declarator, "parameters")
    end = listed.start_byte if listed else kernel.span.start
    opening = re.compile(rb"\b%b\s*\(" % name.encode())
    found = list(opening.finditer(file.code, kernel.span.start, end))
    closing = closing_bracket(file.code, found[0].end() - 1) if len(found) == 1 else None
    if not closing or name in _on_prototypes(kernel):
        return None
    parts = split_arguments(file.code, found[0].end(), closing - 1)
    arguments = tuple(_trimmed(file, start, stop) for start, stop in parts)
    written = [file.code[argument.start : argument.end] for argument in arguments]
    # A comma between template arguments would be taken for the end of an argument.
    is_cut = any(text.count(b"<") > text.count(b">") + 2 * text.count(b"<<") for text in written)
    if is_cut and len(parts) > 1:
        return None
    return Attribute(file, Span(file.path, found[0].start(), closing), arguments)


def name_span(kernel: Function) -> Span:
    """Claimed by fixes that exclude one another, as `__maxnreg__` and launch bounds do."""
    return kernel.file.span(field(kernel.declarator, "declarator") or kernel.node)


def add_bounds(kernel: Function, arguments: str) -> Edit:
    written = f"{LAUNCH_BOUNDS}({arguments}) ".encode()
    return Edit.insert(kernel.file.path, name_span(kernel).start, written)


def add_guarded(kernel: Function, macro: str, attribute: str) -> Edit:
    """On lines of its own, for the compilers that define `macro`."""
    file = kernel.file
    at = file.start_of(kernel.node) if kernel.template else kernel.span.start
    end, indent = layout.newline(file, at), layout.indent(file, at)
    lines = [f"#ifdef {macro}".encode(), indent + attribute.encode(), b"#endif", b""]
    if not layout.starts_line(file, at):
        return Edit.insert(file.path, at, end + end.join(lines) + indent)
    return Edit.insert(file.path, at, end.join([lines[0], lines[1], indent + lines[2], indent]))


def _on_prototypes(kernel: Function) -> set[str]:
    words: set[str] = set()
    for prototype in prototypes_of(kernel):
        start, end = prototype.file.start_of(prototype.node), prototype.node.end_byte
        words.update(*(found.words for found in prototype.file.decorations_in(start, end)))
    return words


def _trimmed(file: SourceFile, start: int, end: int) -> Span:
    text = file.code[start:end]
    return Span(file.path, end - len(text.lstrip()), start + len(text.rstrip()))
