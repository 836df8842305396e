"""What can be read from C++ text without parsing it. Every result keeps the text's offsets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

Range = tuple[int, int]

IDENTIFIER = re.compile(rb"(?<![\w.])[A-Za-z_]\w*|(?<=\.)[A-Za-z_]\w*")
DIRECTIVE = re.compile(rb"^[ \t]*(#[ \t]*(\w*)(?:\\\r?\n|[^\n])*)", re.M)
_BOM = b"\xef\xbb\xbf"
_COMMENT_OR_LITERAL = re.compile(
    rb"""(?P<comment> //(?:\\\r?\n|[^\r\n])* | /\*.*?\*/ )
       | R"(?P<tag>[^\s()\\]{0,16})\(.*?\)(?P=tag)"
       | "(?:\\\r\n|\\.|[^"\\\n])*"
       | (?P<number> \b\d\w*(?:'\w+)+ )
       | '(?:\\.|[^'\\\n])*' """,
    re.S | re.X,
)
_BRACKET = re.compile(rb"[][(){}]")
_OPENING = re.compile(rb"\s*\(")
_ASCII = bytes(range(128)) + b"_" * 128
_KEEP_LINE_ENDS = bytes(byte if byte in b"\r\n" else 32 for byte in range(256))


@dataclass(frozen=True)
class Lexed:
    # ASCII, with comments and `#if 0` blocks turned to spaces.
    text: bytes
    # The same, with the insides of string and character literals turned to spaces too.
    code: bytes
    comments: tuple[Range, ...]
    directives: tuple[Range, ...]


@lru_cache(maxsize=256)
def lex(data: bytes) -> Lexed:
    source = (b"   " + data[3:] if data.startswith(_BOM) else data).translate(_ASCII)
    text, code = bytearray(source), bytearray(source)
    comments = []
    for match in _COMMENT_OR_LITERAL.finditer(source):
        start, end = match.span()
        if match["comment"]:
            comments.append((start, end))
            text[start:end] = code[start:end] = b" " * (end - start)
        elif not match["number"]:
            code[start + 1 : end - 1] = b" " * (end - start - 2)
    for start, end in list(_dead_blocks(bytes(code))):
        text[start:end] = code[start:end] = source[start:end].translate(_KEEP_LINE_ENDS)
    directives = tuple(match.span(1) for match in DIRECTIVE.finditer(code))
    return Lexed(bytes(text), bytes(code), tuple(comments), directives)


def _dead_blocks(code: bytes) -> Iterator[Range]:
    start, depth = None, 0
    for match in DIRECTIVE.finditer(code):
        keyword = match[2]
        if start is None:
            if keyword == b"if" and code[match.end(2) : match.end()].strip() == b"0":
                start = match.end()
        elif keyword.startswith(b"if"):
            depth += 1
        elif keyword == b"endif" and depth:
            depth -= 1
        elif not depth and keyword.startswith((b"el", b"endif")):
            yield start, match.start()
            start = None


def literals(data: bytes) -> list[bytes]:
    """The strings and characters."""
    found = _COMMENT_OR_LITERAL.finditer(data)
    return [each[0] for each in found if not (each["comment"] or each["number"])]


def identifiers(code: bytes) -> set[str]:
    return {word.decode() for word in set(IDENTIFIER.findall(code))}


@lru_cache(maxsize=256)
def words_in(data: bytes) -> frozenset[str]:
    """The identifiers of a file's code."""
    return frozenset(identifiers(lex(data).code))


def arguments_end(code: bytes | bytearray, name_end: int) -> int | None:
    """The offset just past the parentheses that follow a name, if any do."""
    opening = _OPENING.match(code, name_end)
    return closing_bracket(code, opening.end() - 1) if opening else None


def closing_bracket(code: bytes | bytearray, opening: int) -> int | None:
    """The offset just past the bracket that closes the one at `opening`."""
    depth = 0
    for match in _BRACKET.finditer(code, opening):
        depth += 1 if match[0] in b"([{" else -1
        if depth == 0:
            return match.end()
    return None


def too_deep_at(code: bytes, limit: int) -> int | None:
    """Where brackets first nest deeper than `limit`."""
    depth = 0
    for match in _BRACKET.finditer(code):
        depth = depth + 1 if match[0] in b"([{" else max(depth - 1, 0)
        if depth > limit:
            return match.start()
    return None


def split_arguments(code: bytes, start: int, end: int) -> list[Range]:
    """The parts of `code[start:end]` between commas that are outside parentheses."""
    parts, depth, first = [], 0, start
    for match in re.compile(rb"[(),]").finditer(code, start, end):
        depth += (match[0] == b"(") - (match[0] == b")")
        if match[0] == b"," and depth == 0:
            parts.append((first, match.start()))
            first = match.end()
    return [*parts, (first, end)]


def source_text(line: bytes) -> str:
    line = line.rstrip(b"\r\n")
    try:
        return line.decode().replace("\ufeff", "")
    except UnicodeDecodeError:
        return line.decode("latin-1")
