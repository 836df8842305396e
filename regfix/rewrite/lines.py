"""Puts lines of their own, such as directives, before a statement."""

from collections.abc import Sequence

from tree_sitter import Node

from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.syntax import CONDITIONAL_DIRECTIVES, ancestors

_LISTS = CONDITIONAL_DIRECTIVES | {"compound_statement", "case_statement"}
_AT_MARGIN = (b"#if", b"#el", b"#endif")


def is_listed(statement: Node) -> bool:
    """Whether another statement can stand beside it."""
    return statement.parent is not None and statement.parent.type in _LISTS


def is_plain_block(node: Node) -> bool:
    """Whether it is a block that is entered at its top, as that of a `switch` is not."""
    is_switch = node.parent is not None and node.parent.type == "switch_statement"
    return node.type == "compound_statement" and not is_switch


def lines_before(file: SourceFile, statement: Node, lines: Sequence[bytes]) -> Edit:
    """They stay behind if the statement is moved. A lone statement gets braces."""
    start = file.start_of(statement)
    end, indent = layout.newline(file, start), layout.indent(file, statement.start_byte)
    text = b"".join((b"" if line.startswith(_AT_MARGIN) else indent) + line + end for line in lines)
    if not is_listed(statement):
        whole = Span(file.path, start, statement.end_byte)
        return Edit.replace(whole, b"{" + end + text + indent, whole, b" }")
    if not layout.starts_line(file, start):
        return Edit.insert(file.path, start, end + text + indent)
    owned = layout.whole_lines(file, statement)
    return Edit.insert(file.path, owned.start if owned else layout.line_start(file, start), text)


def statement_holding(node: Node) -> Node | None:
    """The innermost that another statement can stand beside."""
    return next(filter(is_listed, (node, *ancestors(node))), None)


def comment_above(file: SourceFile, statement: Node | None, words: str) -> tuple[Edit, ...]:
    """It moves with the statement. One that shares its line gets none."""
    if statement is None or not layout.starts_line(file, start := file.start_of(statement)):
        return ()
    first = Span(file.path, start, start + 1)
    return (Edit.replace(first, f"// {words}".encode() + line_break(file, start), first),)


def line_break(file: SourceFile, at: int) -> bytes:
    """With the indentation of the line that holds `at`."""
    return layout.newline(file, at) + layout.indent(file, at)


def gap_before(file: SourceFile, at: int) -> bytes:
    """What sets new code apart from that at `at`, which keeps a line to itself if it has one."""
    return line_break(file, at) if layout.starts_line(file, at) else b" "
