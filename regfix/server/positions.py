"""Byte offsets to the protocol's positions and back. Nothing else counts characters."""

import re
from bisect import bisect_right

from lsprotocol import types

# The codec that counts each position encoding, and the bytes in one of its units.
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
# Not str.splitlines, which also breaks at a form feed.
_LINE_END = re.compile(rb"\r\n|\r|\n")


def encode(text: str) -> bytes:
    """An editor's text can hold half a surrogate pair."""
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


class Positions:
    """Over UTF-8 `data`, whose first `hidden` bytes the editor does not show."""

    def __init__(self, data: bytes, encoding: str, hidden: int = 0) -> None:
        self._data = data
        self._codec, self._width = _UNITS[encoding]
        self._starts = [hidden, *(match.end() for match in _LINE_END.finditer(data))]

    def position(self, offset: int) -> types.Position:
        line = max(bisect_right(self._starts, offset) - 1, 0)
        before = decode(self._data[self._starts[line] : offset])
        return types.Position(line, self._units(before))

    def range(self, start: int, end: int) -> types.Range:
        return types.Range(self.position(start), self.position(end))

    def offset(self, position: types.Position) -> int:
        """A position past the end of its line, or of the text, stands for that end."""
        start, end = self.line(position.line)
        units = 0
        for character in decode(self._data[start:end]):
            units += self._units(character)
            if units > position.character:
                break
            start += len(encode(character))
        return start

    def line(self, number: int) -> tuple[int, int]:
        """Where a line starts and ends, without its line end."""
        if number >= len(self._starts):
            return len(self._data), len(self._data)
        start = self._starts[number]
        end = _LINE_END.search(self._data, start)
        return start, end.start() if end else len(self._data)

    def _units(self, text: str) -> int:
        return len(text.encode(self._codec, "surrogatepass")) // self._width
