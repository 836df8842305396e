"""Macros whose definitions are out of sight or say too little, told by where they stand.

Each pattern is one that C++ without macros does not allow.
"""

import re
from collections.abc import Callable
from functools import cache

from regfix.source.blanking import Blanking
from regfix.source.lexing import arguments_end, split_arguments

_NAME = re.compile(rb"\b(?:_*[A-Z][A-Z0-9_]+|__[a-z_]+__)\b")
_KEYWORDS = (b"__shared__", b"__constant__", b"__restrict__", b"__asm__", b"__volatile__")
_TYPE = rb"(?:void|bool|char|short|int|long|float|double|unsigned|signed|auto)\b"
_QUALIFIER = (
    rb"(?:const|volatile|static|inline|constexpr|extern|noexcept|override|final|mutable|try|throw"
    rb"|requires|operator|and|or|xor|__\w+__)\b"
)
_CONTROL = rb"(?:for|while|do|if|switch|return|else|case|goto|break|continue|delete|new)\b"
_WORD = rb"(?!%b|%b)[A-Za-z_]\w*\b" % (_QUALIFIER, _CONTROL)
_BEFORE_NAME = re.compile(rb"\s+%b" % _WORD)
_BEFORE_TYPE_AND_NAME = re.compile(
    rb"\s+(?:%b\s+)*(?:%b|%b[\s*&]+%b)" % (_QUALIFIER, _TYPE, _WORD, _WORD)
)
_BEFORE_FUNCTION = re.compile(rb"\s*(?:(?:static|inline)\s+)*%b[^;{}()]*\(" % _WORD)
_BEFORE_LOOP = re.compile(rb"\s+(?:for|while|do|if|switch)\b")
_BEFORE_STATEMENT = re.compile(rb"\s*(?!else\b)[{A-Za-z_]")
_AFTER_STATEMENT = re.compile(
    rb"\s*(?:\}|else\b|%b|%b|%b\s+%b)" % (_TYPE, _QUALIFIER, _WORD, _WORD)
)
_NO_EXPRESSION = re.compile(rb"\s*(?:(?:const\s+)?(?:%b\s*)+[\s*&]*|[-+*/%%<>=!&|^]+\s*)" % _TYPE)
_LAMBDA = re.compile(rb"\]\s*[({]")
_LAMBDA_BODY = re.compile(rb"\s*(?:(?:mutable|noexcept)\s*)*(?:->[^;{}]*)?\{")
_BY_COPY = b"[=]"
_SPACE = re.compile(rb"[ \t]*\r?\n?[ \t]*(?:static\s+)?__(?:global|device|host)__")
_STATEMENT_STARTS = (b";", b"{", b"}", b")", b"else", b"do")


def guess_macros(blanking: Blanking, fails: Callable[[int, int], bool]) -> None:
    """`fails` says whether the parser has trouble with a range."""
    code = blanking.code
    bodies = cache(blanking.function_bodies)
    for name in _NAME.finditer(bytes(code)):
        start, end = name.span()
        if name[0] in _KEYWORDS or code[start:end] != name[0]:
            continue
        stop = arguments_end(code, end)
        if stop and _LAMBDA_BODY.match(code, stop) and _guess_lambda(blanking, start, end):
            continue
        if stop and _takes_no_expressions(code, end, stop) and fails(start, stop + 1):
            blanking.show(code.index(b"(", end) + 1, stop - 1)
            blanking.masked.append((start, stop))
        stop = stop or end
        if not (_BEFORE_STATEMENT.match(code, stop) or _AFTER_STATEMENT.match(code, stop)):
            continue
        before = blanking.token_before(start)
        if stop == end and _BEFORE_LOOP.match(code, end) and before in _STATEMENT_STARTS:
            blanking.show_head(start, end, may_take_else=True)
        elif stop == end:
            is_after_type = before in (b"void", b"*", b"&") and _BEFORE_NAME.match(code, end)
            if is_after_type or (_BEFORE_TYPE_AND_NAME.match(code, end) and fails(start, end + 1)):
                blanking.hide_decoration(start, end)
        elif not bodies()(start):
            is_inside = before in (b"void", b">") or _SPACE.match(blanking.lexed.code, stop)
            if _BEFORE_FUNCTION.match(code, stop) and (is_inside or _follows_mark(blanking, start)):
                blanking.hide_decoration(start, stop)
        elif before in _STATEMENT_STARTS:
            if not _AFTER_STATEMENT.match(code, stop):
                blanking.show_head(start, stop, may_take_else=True)
            elif fails(start, stop + 1):
                blanking.terminate(stop)


def _guess_lambda(blanking: Blanking, start: int, end: int) -> bool:
    """Of a name before parameters and a body: it follows a lambda's captures, or holds them."""
    before = blanking.token_before(start)
    # After a comma it could also be a constructor's last initializer.
    is_argument = before in (b"(", b",", b"=") and blanking.function_bodies()(start)
    if before == b"]" and blanking.lexed.code[:start].rstrip()[-2:] != b"]]":
        blanking.hide_decoration(start, end)
    elif is_argument and end - start >= len(_BY_COPY):
        blanking.hide_decoration(start, end, remainder=_BY_COPY)
    return blanking.code[start:end] != blanking.lexed.code[start:end]


def _takes_no_expressions(code: bytearray, start: int, end: int) -> bool:
    """Whether an argument is a type, an operator or statements."""
    listed = bytes(code[code.index(b"(", start) + 1 : end - 1])
    if b";" in listed:
        return not _LAMBDA.search(listed) and b"<<<" not in listed
    parts = split_arguments(listed, 0, len(listed))
    return any(_NO_EXPRESSION.fullmatch(listed, *part) for part in parts)


def _follows_mark(blanking: Blanking, start: int) -> bool:
    return blanking.lexed.code[max(start - 80, 0) : start].rstrip().endswith(b"__global__")
