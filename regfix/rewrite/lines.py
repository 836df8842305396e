"""Puts lines of their own, such as directives, before a statement."""

from collections.abc import Sequence

from tree_sitter import Node

from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.syntax import CONDITIONAL_DIRECTIVES

_LISTS = CONDITIONAL_DIRECTIVES | {"compound_statement", "case_statement"}


def is_listed(statement: Node) -> bool:
    """Whether another statement can stand beside it."""
    return statement.parent is not None and statement.parent.type in _LISTS


def lines_before(file: SourceFile, statement: Node, lines: Sequence[bytes]) -> Edit:
    """They stay behind if the statement is moved. A lone statement gets braces."""
    start = file.start_of(statement)
    end, indent = layout.newline(file, start), layout.indent(file, statement.start_byte)
    text = indented(lines, indent, end)
    if not is_listed(statement):
        whole = Span(file.path, start, statement.end_byte)
        return Edit.replace(whole, b"{" + end + text + indent, whole, b" }")
    if not layout.starts_line(file, start):
        return Edit.insert(file.path, start, end + text + indent)
    owned = layout.whole_lines(file, statement)
    return Edit.insert(file.path, owned.start if owned else layout.line_start(file, start), text)


def indented(lines: Sequence[bytes], indent: bytes, end: bytes) -> bytes:
    """Conditional directives keep to the margin."""
    at_margin = (b"#if", b"#el", b"#endif")
    return b"".join((b"" if line.startswith(at_margin) else indent) + line + end for line in lines)
