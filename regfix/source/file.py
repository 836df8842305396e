"""One file: its bytes and its syntax tree."""

import re
from bisect import bisect_left, bisect_right
from functools import cache, cached_property, lru_cache
from pathlib import Path

import tree_sitter_cpp
import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from regfix.errors import RegfixError
from regfix.gpu.targets import Dialect
from regfix.source.blanking import Blanking, Decoration
from regfix.source.branches import show_one_branch
from regfix.source.decorations import BlankedMacro, hide
from regfix.source.edit import Span
from regfix.source.guesses import guess_macros
from regfix.source.lexing import lex, too_deep_at

# Clang's own default limit is 256; the rest allows for `#if` branches that each open a bracket.
MAX_NESTING = 512


class SourceFile:
    """The tree has no comments, pragmas, attributes or execution-space specifiers.

    Offsets are those of `data`. `node.text` is for reading names; text that goes into an edit
    comes from `data`, as a `Span`.
    """

    def __init__(
        self,
        path: Path,
        data: bytes,
        dialect: Dialect,
        macros: frozenset[BlankedMacro] = frozenset(),
    ) -> None:
        self.path = path
        self.data = data
        self.lexed = lex(data)
        # Safe to search with a pattern: no comment or literal can match.
        self.code = self.lexed.code
        if (offset := too_deep_at(self.code, MAX_NESTING)) is not None:
            raise RegfixError(
                f"{path}:{self.line(offset)}: brackets nest deeper than the limit of {MAX_NESTING}"
            )
        blanking = Blanking(self.lexed)
        hide(blanking, macros)
        self.root = _tree(blanking, Parser(_language(dialect)))
        self.decorations = sorted(blanking.decorations, key=lambda decoration: decoration.start)
        self._decoration_starts = [decoration.start for decoration in self.decorations]
        self._heads = blanking.heads
        self._masked = blanking.masked

    def span(self, node: Node) -> Span:
        return Span(self.path, node.start_byte, node.end_byte)

    def line(self, offset: int) -> int:
        """The line of `offset`, from 1."""
        return bisect_right(self._line_starts, offset)

    def words(self, name: str) -> list[Node]:
        """The innermost node at each place where an identifier is written."""
        found = re.finditer(rb"\b%b\b" % re.escape(name.encode()), self.code)
        return [self.root.descendant_for_byte_range(*each.span()) or self.root for each in found]

    def is_written(self, node: Node) -> bool:
        """False for a statement whose `for` or `if` only stands in for a macro."""
        is_headed = node.type in ("for_statement", "if_statement")
        return not (is_headed and node.start_byte in self._heads)

    def is_masked(self, start: int, end: int) -> bool:
        """Whether the range meets code that the tree does not show, and so must not be edited.

        That is a macro at the head of a statement, arguments of a macro that are no expressions,
        and all of an `#if` that holds part of a statement.
        """
        return any(first < end and start < last for first, last in self._masked)

    def decorations_in(self, start: int, end: int) -> list[Decoration]:
        starts = self._decoration_starts
        return self.decorations[bisect_left(starts, start) : bisect_left(starts, end)]

    def decorations_before(self, node: Node) -> list[Decoration]:
        """The pragmas and specifiers that stand directly before `node`, in order."""
        last = first = bisect_left(self._decoration_starts, node.start_byte)
        at = node.start_byte
        while first and not self.code[self.decorations[first - 1].end : at].strip():
            first -= 1
            at = self.decorations[first].start
        return self.decorations[first:last]

    def start_of(self, node: Node) -> int:
        """Where `node` starts, counting the pragmas and specifiers that belong to it."""
        before = self.decorations_before(node)
        return before[0].start if before else node.start_byte

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(rb"\n", self.data))]


@lru_cache(maxsize=64)
def parse(path: Path, data: bytes, dialect: Dialect, macros: frozenset[BlankedMacro]) -> SourceFile:
    return SourceFile(path, data, dialect, macros)


def _tree(blanking: Blanking, parser: Parser) -> Node:
    """Parses again wherever a repair changes the text."""

    def fails(start: int, end: int) -> bool:
        return (root.descendant_for_byte_range(start, end) or root).has_error

    parsed = bytes(blanking.text)
    root = parser.parse(parsed).root_node
    for repair in (show_one_branch, guess_macros):
        repair(blanking, fails)
        if blanking.text != parsed:
            parsed = bytes(blanking.text)
            root = parser.parse(parsed).root_node
    return root


@cache
def _language(dialect: Dialect) -> Language:
    grammar = tree_sitter_cpp if dialect is Dialect.SYCL else tree_sitter_cuda
    return Language(grammar.language())
