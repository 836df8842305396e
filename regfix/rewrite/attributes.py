"""Reads and writes the attributes that set a kernel's register budget."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from regfix.analysis.launch.block_bound import BlockBound, known_blocks
from regfix.rewrite.lines import line_break
from regfix.semantic.function import Function
from regfix.semantic.prototypes import words_on_prototypes
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.lexing import closing_bracket, identifiers, split_arguments
from regfix.source.macros import Macros
from regfix.source.syntax import field

LAUNCH_BOUNDS = "__launch_bounds__"
MAX_REGISTERS = "__maxnreg__"
WAVES = "amdgpu_waves_per_eu"
WORK_GROUP_SIZE = "amdgpu_flat_work_group_size"

# Conditions for the preprocessor, which must all hold.
Guard = Sequence[str]

# In bytes above a kernel.
_COMMENT_REACH = 400
_PLAIN_HEAD = re.compile(rb"(?:__global__|static|void)\b")
_OPENING = re.compile(rb"\b(\w+)\s*\(")
_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(if|el|endif)(def)?(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Attribute:
    """As it is written on a kernel's definition."""

    file: SourceFile
    # Its own name, or that of the project's macro for it.
    name: str
    span: Span
    arguments: tuple[Span, ...]
    # Of the `#if` that it has to itself, if it has one.
    guard: tuple[str, ...]

    def text(self, position: int) -> str:
        argument = self.arguments[position]
        return " ".join(self.file.lexed.text[argument.start : argument.end].decode().split())

    def number(self, position: int) -> int | None:
        return int(self.text(position)) if self.text(position).isdigit() else None

    def with_argument(self, position: int, value: str) -> Edit:
        return Edit.replace(self.arguments[position], value.encode())

    def replaced(self, text: str, guard: Guard = ()) -> Edit | None:
        """Where the guard fails, it stays as it is. Guards are not nested."""
        if set(guard) <= set(self.guard):
            return Edit.replace(self.span, text.encode())
        if self.guard:
            return None
        file, old = self.file, self.file.data[self.span.start : self.span.end]
        lines = [*guarded(guard, text)[:-1], b"#else", old, b"#endif"]
        line = file.data[self.span.end : layout.line_end(file, self.span.end)]
        end = self.span.end + len(line) - len(line.lstrip(b" \t"))
        return _on_own_lines(file, self.span.start, end, lines)


def editable(kernel: Function, name: str) -> Attribute | None:
    """The attribute, if it is written once, on the definition alone."""
    file, macros = kernel.file, kernel.program.macros
    listed = field(kernel.declarator, "parameters")
    end = listed.start_byte if listed else kernel.span.start
    openings = _OPENING.finditer(file.code, kernel.span.start, end)
    found = [each for each in openings if name in macros.names_behind([each[1].decode()])]
    closing = closing_bracket(file.code, found[0].end() - 1) if len(found) == 1 else None
    if not closing or name in words_on_prototypes(kernel):
        return None
    spelled, start = found[0][1].decode(), found[0].start()
    parts = split_arguments(file.code, found[0].end(), closing - 1)
    arguments = tuple(_trimmed(file, *part) for part in parts)
    written = [file.code[argument.start : argument.end] for argument in arguments]
    # A comma between template arguments would be taken for the end of an argument.
    is_cut = any(text.count(b"<") > text.count(b">") + 2 * text.count(b"<<") for text in written)
    if (is_cut and len(parts) > 1) or not _stands_for(macros, spelled, name, len(parts)):
        return None
    guard = _guard_at(file, kernel.span.start, start)
    return Attribute(file, spelled, Span(file.path, start, closing), arguments, guard)


def name_span(kernel: Function) -> Span:
    """Claimed by fixes that exclude one another, as `__maxnreg__` and launch bounds do."""
    return kernel.file.span(field(kernel.declarator, "declarator") or kernel.node)


def bounds_until(kernel: Function) -> list[Attribute]:
    """Its own launch bounds, then those of the kernels above it: the file's way to write one."""
    file, start = kernel.file, kernel.span.start
    earlier = [k for k in kernel.program.kernels if k.file is file and k.span.start <= start]
    bounded = (k for k in reversed(earlier) if LAUNCH_BOUNDS in k.specifiers)
    return list(filter(None, (editable(each, LAUNCH_BOUNDS) for each in bounded)))


def bounds_text(kernel: Function, *arguments: str) -> str:
    """With the project's macro, if it has one that takes these."""
    macros, names = kernel.program.macros, (each.name for each in bounds_until(kernel))
    fitting = (name for name in names if _stands_for(macros, name, LAUNCH_BOUNDS, len(arguments)))
    # A macro would take a comma between template arguments for the end of its own.
    name = LAUNCH_BOUNDS if "," in "".join(arguments) else next(fitting, LAUNCH_BOUNDS)
    return f"{name}({', '.join(arguments)})"


def add(kernel: Function, attribute: str, guard: Guard = ()) -> Edit:
    """Before its name if that leaves the other lines as they are, or else on lines of its own."""
    file, name, at = kernel.file, name_span(kernel).start, _head_start(kernel)
    may_lead = layout.starts_line(file, at) and _PLAIN_HEAD.match(file.data, at)
    if not guard and (_has_room(kernel, len(attribute) + 1) or not may_lead):
        return Edit.insert(file.path, name, f"{attribute} ".encode())
    lines = guarded(guard, attribute) if guard else [attribute.encode()]
    return _on_own_lines(file, at, at, lines)


def comment(kernel: Function, words: str, outdated: Sequence[str] = ()) -> tuple[Edit, ...]:
    """Above its attributes, in place of an `outdated` one. It goes before other edits there."""
    file, at = kernel.file, _head_start(kernel)
    line, start = f"// {words}".encode(), max(kernel.span.start - _COMMENT_REACH, 0)
    start = max(start, file.code.rfind(b"}", start, at), file.code.rfind(b";", start, at))
    for old in (line, *(f"// {each}".encode() for each in outdated)):
        if (found := file.data.find(old, start, kernel.body.start_byte)) >= 0:
            span = Span(file.path, found, found + len(old))
            return () if old == line else (Edit.replace(span, line),)
    if not layout.starts_line(file, at):
        at = kernel.span.start
    is_free = layout.starts_line(file, at) and not kernel.macro_use
    return (Edit.insert(file.path, at, line + line_break(file, at)),) if is_free else ()


def origin(kernel: Function, bound: BlockBound) -> tuple[Edit, ...]:
    """A comment for a new bound that is a bare number, if its launches are in one other file."""
    spans = (launch.site.body.span for launch, _ in known_blocks(kernel))
    paths = {span.path for span in spans if span} if bound.text.isdigit() else set()
    name = paths.pop().name if len(paths) == 1 and kernel.file.path not in paths else ""
    is_plain = re.fullmatch(r"[\w.+-]+", name, re.ASCII)
    return comment(kernel, f"The bound must cover its blocks in {name}.") if is_plain else ()


def _head_start(kernel: Function) -> int:
    """After `template <...>`."""
    return kernel.file.start_of(kernel.node) if kernel.template else kernel.span.start


def _has_room(kernel: Function, length: int) -> bool:
    """Whether the line of its name can grow, with no parameter to align or wrap."""
    file, name = kernel.file, name_span(kernel).start
    start, end = layout.line_start(file, name), layout.line_end(file, name)
    listed = field(kernel.declarator, "parameters")
    is_aligned = (
        listed and listed.end_byte > end and not file.code[name:end].rstrip().endswith(b"(")
    )
    old, width = layout.width(file.data[start:end]), layout.usual_width(file.data)
    return not is_aligned and (old + length <= width or old > width)


def guarded(guard: Guard, text: str) -> list[bytes]:
    test = " && ".join(f"({each})" if "||" in each and guard[1:] else each for each in guard)
    opening = re.sub(r"^#if (!?)defined\((\w+)\)$", _short_form, f"#if {test}")
    return [opening.encode(), text.encode(), b"#endif"]


def names_macro(kernel: Function, attribute: Attribute, position: int) -> bool:
    names = identifiers(attribute.text(position).encode())
    return any(name in kernel.program.macros for name in names)


def _short_form(test: re.Match[str]) -> str:
    return f"#if{'n' * bool(test[1])}def {test[2]}"


def _on_own_lines(file: SourceFile, start: int, end: int, lines: list[bytes]) -> Edit:
    newline, indent = layout.newline(file, start), layout.indent(file, start)
    text = (newline + indent).join(lines)
    if not layout.starts_line(file, start):
        text = newline + indent + text
        start = start if start == end else len(file.data[:start].rstrip(b" \t"))
    if not file.data.startswith(newline, end):
        text += newline + indent
    return Edit.replace(Span(file.path, start, end), text)


def _guard_at(file: SourceFile, start: int, offset: int) -> tuple[str, ...]:
    """In the form that `guarded` takes. Any other reads as a condition that no fix has."""
    found = list(_DIRECTIVE.finditer(file.code, layout.line_start(file, start), offset))
    if not found or found[-1][1] == b"endif":
        return ()
    test = found[-1][3].decode().strip()
    if found[-1][1] == b"el":
        return (f"else {test}",)
    if found[-1][2]:
        return (f"defined({test})",)
    if test.startswith("ndef"):
        return (f"!defined({test.removeprefix('ndef').strip()})",)
    return tuple(each[1:-1] if each.startswith("(") else each for each in test.split(" && "))


def _stands_for(macros: Macros, spelled: str, name: str, count: int) -> bool:
    """Whether it hands on that many arguments as they are, in each build that keeps any."""
    if spelled == name:
        return True
    given = [f"regfix_{position}" for position in range(count)]
    forms = [f"{name}{','.join(given[:kept])}".encode() for kept in range(1, count + 1)]
    listed = (macro.parameters or () for macro in macros.definitions(spelled))
    if not all(len(each) == count or each == ("...",) for each in listed):
        return False
    expansions = macros.expansions(f"{spelled}({','.join(given)})".encode()) or ()
    bare = {re.sub(rb"[\s()]", b"", each) for each in expansions}
    return forms[-1] in bare and bare <= {b"", *forms}


def _trimmed(file: SourceFile, start: int, end: int) -> Span:
    text = file.code[start:end]
    return Span(file.path, end - len(text.lstrip()), start + len(text.rstrip()))
