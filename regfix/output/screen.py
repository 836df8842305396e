"""Lines for a person to read. Nothing given to it is ever read as markup or terminal codes."""

import re
import textwrap
from collections.abc import Iterable
from typing import TextIO

# Plain, or with a style in rich's words.
Part = str | tuple[str, str]

_WIDEST = 100
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)


def one_line(text: str) -> str:
    return printable(" ".join(text.splitlines()))


class Screen:
    def __init__(self, stream: TextIO | None = None) -> None:
        from rich.console import Console

        self._console = Console(file=stream, highlight=False)
        self.width = max(min(self._console.width, _WIDEST), 40)
        self._started = self._gap = False

    def gap(self) -> None:
        """A blank line before whatever comes next, if anything came before."""
        self._gap = self._started

    def line(self, *parts: Part) -> None:
        from rich.text import Text

        text = Text("\n" * self._gap, tab_size=4)
        for part in parts:
            words, style = (part, "") if isinstance(part, str) else part
            text.append(printable(words), style)
        self._console.print(text, soft_wrap=True)
        self._started, self._gap = True, False

    def paragraph(self, text: str, *lead: Part, indent: int = 0, style: str = "") -> None:
        """`text` after `lead`, wrapped so that it hangs clear of it."""
        hang = indent + _length(lead)
        width = max(self.width - hang, 30)
        wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
        first, *rest = [line for part in text.splitlines() for line in wrapper.wrap(part)] or [""]
        self.line(" " * indent, *lead, (first, style))
        for line in rest:
            self.line(" " * hang, (line, style))

    def phrases(self, phrases: Iterable[Part], *lead: Part, indent: int = 0) -> None:
        """A list with commas after `lead`, never broken inside a phrase."""
        line: list[Part] = [" " * indent, *lead]
        hang = _length(line)
        for phrase in phrases:
            if _length(line) > hang and _length([*line, ", ", phrase]) >= self.width:
                self.line(*line, ",")
                line = [" " * hang]
            line += [", ", phrase] if _length(line) > hang else [phrase]
        self.line(*line)


def _length(parts: Iterable[Part]) -> int:
    return sum(len(part if isinstance(part, str) else part[0]) for part in parts)
