"""The names that a piece of text may declare, for text that clang has not read.

It errs towards too many. It only says what is in doubt, and never what a name means.
"""

import re
from collections.abc import Iterator

from regfix.source.lexing import DIRECTIVE, closing_bracket, identifiers
from regfix.source.macros import Macro, Macros

_TOKEN = re.compile(rb"[A-Za-z_]\w*|[(){};,=]")
_AFTER_NAME = re.compile(rb"\s*(?:[(;,=\[{})]|:(?!:)|<[^;{}()]*>\s*[({:](?!:)|final\b)")
# What follows the `T` of `T (*name)(int)`.
_POINTER_DECLARATOR = re.compile(rb"\s*\(\s*[*&]\s*\w*\s*\)\s*[(\[]")
_BODY = re.compile(rb"(?:\s|\w|&|->[^;{}=]*)*(?::[^;]*?[)}]\s*)?\{")
_DEFINED = re.compile(rb"#\s*(?:define|undef)\s+(\w+)")
_SPECIALISED = re.compile(
    rb"\btemplate\s*<[^;{}]*?>\s*(?:struct|class)\s+(\w+)\s*<|\btemplate\s*<\s*>[^;{}(]*?(\w+)\s*[<(]"
)
_SCOPE = re.compile(
    rb"\b(inline\s+)?(?:namespace\s+(\w+)[\w\s:]*"
    rb"|(?:struct|class)\s+(\w+)\s*(?::[^:;{}][^;{}]*)?)\{"
)
_USING = re.compile(rb"\b(?:using\s[^;=]*|namespace\s+\w+\s*=[^;]*);")
_KEYWORDS = frozenset(
    """alignas auto bool char const decltype default delete double else float if int long noexcept
    override private protected public return short sizeof static_assert struct unsigned void
    __attribute__ __launch_bounds__""".split()  # noqa: SIM905
)


def declared_in(code: bytes, macros: Macros) -> Iterator[tuple[str, int]]:
    """Macros, and what stands outside functions. Each with its offset."""
    plain = bytearray(code)
    for directive in DIRECTIVE.finditer(code):
        plain[directive.start() : directive.end()] = b" " * len(directive[0])
        if defined := _DEFINED.match(directive[1]):
            yield defined[1].decode(), directive.end()
    yield from _outside_functions(bytes(plain), macros)


def definitions_behind(macros: Macros, *names: str) -> list[Macro]:
    return [macro for used in macros.names_behind(names) for macro in macros.definitions(used)]


def named_scopes(code: bytes) -> Iterator[tuple[str, int, int]]:
    """The outermost namespaces and classes that keep their names to themselves, with their ends."""
    at = 0
    while scope := _SCOPE.search(code, at):
        at = closing_bracket(code, scope.end() - 1) or len(code)
        if at < len(code) and not scope[1]:
            yield (scope[2] or scope[3]).decode(), scope.end(), at


def opened_in(code: bytes) -> set[str]:
    """The scopes that a `using` may let names out of."""
    return identifiers(b" ".join(_USING.findall(code)))


def specialised_in(code: bytes) -> set[str]:
    """The templates whose arguments may choose other code."""
    return {(first or second).decode() for first, second in _SPECIALISED.findall(code)}


def _outside_functions(code: bytes, macros: Macros) -> Iterator[tuple[str, int]]:
    at, is_value = 0, False
    while token := _TOKEN.search(code, at):
        word, at = token[0].decode(), token.end()
        if word == "(" and not code[at : at + 8].lstrip().startswith((b"*", b"&")):
            at = closing_bracket(code, at - 1) or at
            if body := _BODY.match(code, at):
                at, is_value = closing_bracket(code, body.end() - 1) or at, False
        elif word in ";,={}()":
            is_value = word == "="
        elif word in macros and not is_value:
            has_arguments = code[at : at + 8].lstrip().startswith(b"(")
            end = closing_bracket(code, at) if has_arguments else None
            if any(re.search(rb"[;{]", macro.body) for macro in definitions_behind(macros, word)):
                made = macros.names_behind(identifiers(code[token.start() : end or at]))
                yield from ((name, at) for name in made - _KEYWORDS)
        elif word == "operator":
            yield word, at
            at = code.find(b"(", at + 2 * code[at:].startswith(b"()")) % (len(code) + 1)
        elif _POINTER_DECLARATOR.match(code, at):
            continue
        elif not is_value and word not in _KEYWORDS and _AFTER_NAME.match(code, at):
            yield word, at
