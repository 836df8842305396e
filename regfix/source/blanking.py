"""The text that the parser is shown: the file's own, with parts overwritten in place."""

import re
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from regfix.source.lexing import Lexed, Range, closing_bracket, identifiers

_BRACE_OR_END = re.compile(rb"[{};]")
_SCOPE_HEAD = re.compile(
    rb"\b(?:namespace|extern|enum|struct|class|union)\b(?:\s+\w+\s*\([^()]*\)\s*\w)?[^()]*$"
)
_OPENING_OR_END = re.compile(rb"[({;]")
_ELSE = re.compile(rb"\s*else\b")


@dataclass(frozen=True)
class Decoration:
    start: int
    end: int
    # The names in it, and those that it can expand to.
    words: frozenset[str]

    @property
    def is_pragma(self) -> bool:
        return not self.words.isdisjoint(("pragma", "_Pragma"))


class Blanking:
    def __init__(self, lexed: Lexed) -> None:
        self.lexed = lexed
        self.text = bytearray(lexed.text)
        # The same without literals and directives, to search with patterns.
        self.code = bytearray(lexed.code)
        for start, end in lexed.directives:
            self.code[start:end] = b" " * (end - start)
        self.decorations: list[Decoration] = []
        # Where a keyword stands for a macro.
        self.heads: set[int] = set()
        # Where the tree shows other code than the file holds.
        self.masked: list[Range] = []

    def show(self, start: int, end: int, shown: bytes = b"") -> None:
        self.text[start:end] = self.code[start:end] = shown.ljust(end - start)

    def hide_decoration(
        self, start: int, end: int, words: frozenset[str] = frozenset(), remainder: bytes = b""
    ) -> None:
        written = identifiers(self.lexed.text[start:end])
        self.decorations.append(Decoration(start, end, words | written))
        self.show(start, end, remainder)

    def show_head(self, start: int, end: int, *, may_take_else: bool) -> None:
        """Shows a macro as the head of the statement after it, if there is room for one."""
        takes_else = may_take_else and _ELSE.match(self.code, self._statement_end(end))
        shown = b"if(1)" if takes_else or end - start < len(b"for(;;)") else b"for(;;)"
        stop = max(end, start + len(shown))
        if not self.text[end:stop].strip() and stop <= len(self.text):
            self.show(start, stop, shown)
            self.heads.add(start)
            self.masked.append((start, end))

    def terminate(self, end: int) -> None:
        """Supplies the semicolon that a macro holds in its body."""
        if self.text[end : end + 1].isspace():
            self.show(end, end + 1, b";")

    def function_bodies(self) -> Callable[[int], bool]:
        """Says whether an offset is among statements, going by the braces as they now stand."""
        starts, answers, open_braces, last = [0], [False], [False], 0
        for mark in _BRACE_OR_END.finditer(self.code):
            if mark[0] == b"{":
                head = self.code[max(last, mark.start() - 500) : mark.start()]
                open_braces.append(not _SCOPE_HEAD.search(head))
            elif mark[0] == b"}" and len(open_braces) > 1:
                open_braces.pop()
            last = mark.end()
            starts.append(last)
            answers.append(open_braces[-1])
        return lambda offset: answers[bisect_right(starts, offset) - 1]

    def token_before(self, offset: int) -> bytes:
        """The word or the character before `offset`; empty at the start of the file."""
        while offset and self.code[offset - 1] in b" \t\r\n":
            offset -= 1
        word = re.search(rb"\w+$|.$", self.code[max(offset - 16, 0) : offset])
        return bytes(word[0]) if word else b""

    def _statement_end(self, at: int) -> int:
        while mark := _OPENING_OR_END.search(self.code, at):
            at = mark.end() if mark[0] == b";" else closing_bracket(self.code, mark.start()) or -1
            if at < 0:
                break
            if mark[0] != b"(":
                return at
        return len(self.code)
