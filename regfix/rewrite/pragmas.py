"""Reads and writes the `#pragma unroll` of a loop."""

import re
from dataclasses import dataclass

from regfix.analysis.flow.loops import Loop
from regfix.gpu.targets import Dialect
from regfix.rewrite.lines import line_break
from regfix.rewrite.portability import is_marked_by_library
from regfix.semantic.macro_arguments import in_macro_argument
from regfix.source import layout
from regfix.source.edit import Edit, Span

# A factor that stands for all of a loop's trips.
FULLY = 0

_UNROLL = re.compile(rb"(no)?unroll\b\s*\(?\s*(\w*)", re.I)
# A pragma in an `#if` of its own just before the loop; a second one would not compile.
_GUARDED = re.compile(rb"unroll[^;{}]*#[ \t]*endif\b[^;{}]*\Z", re.I)


@dataclass(frozen=True)
class Hint:
    span: Span
    # None where it is a name.
    factor: int | None


def hint_of(loop: Loop) -> Hint | None:
    file, macros = loop.function.file, loop.function.program.macros
    for pragma in file.decorations_before(loop.node):
        written = file.lexed.text[pragma.start : pragma.end].rstrip()
        meanings = macros.expansions(written) or [written]
        if match := next(filter(None, map(_UNROLL.search, meanings)), None):
            count = b"1" if match[1] else match[2] or b"0"
            span = Span(file.path, pragma.start, pragma.start + len(written))
            return Hint(span, int(count) if count.isdigit() else None)
    return None


def unroll_edit(loop: Loop, factor: int, why: str = "") -> Edit | None:
    """None where the loop already has this factor, or can take no pragma. `why` is a comment."""
    function, file = loop.function, loop.function.file
    hint = hint_of(loop)
    others = len(file.decorations_before(loop.node)) - bool(hint)
    before = file.lexed.text[max(loop.node.start_byte - 400, 0) : loop.node.start_byte]
    if others or _GUARDED.search(before) or in_macro_argument(function, loop.node):
        return None
    directive = b"#pragma unroll" + (b" %d" % factor if factor else b"")
    comment = f"  // {why}".encode() if why else b""
    if hint:
        return _changed(loop, hint, directive, comment) if hint.factor != factor else None
    lines = [directive + comment]
    is_cuda = function.program.dialect is Dialect.CUDA
    if is_marked_by_library(function) or (is_cuda and "__host__" in function.specifiers):
        # The host compiler warns of pragmas that it does not know.
        device = b"__CUDA_ARCH__" if is_cuda else b"__HIP_DEVICE_COMPILE__"
        lines = [b"#ifdef " + device, *lines, b"#endif"]
    # Replacing the keyword keeps the pragma beside the loop, whatever else is put before it.
    keyword = file.span(loop.node.children[0])
    gap = line_break(file, keyword.start)
    opening = b"" if layout.starts_line(file, keyword.start) else gap
    lines.append(file.data[keyword.start : keyword.end])
    return Edit.replace(keyword, opening + gap.join(lines))


def _changed(loop: Loop, hint: Hint, directive: bytes, comment: bytes) -> Edit:
    file, span = loop.function.file, hint.span
    is_alone = file.line(span.end) < file.line(loop.node.start_byte)
    if is_alone and layout.starts_line(file, span.start):
        rest = file.data[span.end : layout.line_end(file, span.end)]
        return Edit.replace(span, directive + (b"" if rest.strip() else comment))
    return Edit.replace(span, b'_Pragma("%s")' % directive.removeprefix(b"#pragma "))
