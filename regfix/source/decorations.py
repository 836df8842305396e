"""Specifiers, attributes and pragmas, which are hidden from the parser.

They may stand almost anywhere, often behind a macro, and cause most of the grammar's errors.
Hiding them keeps every offset, and what they said is kept beside the tree.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass

from regfix.source.lexing import Lexed, closing_bracket, identifiers, lex
from regfix.source.macros import Macros

_PLAIN = {
    "__global__", "__device__", "__host__", "__forceinline__", "__noinline__", "__inline__",
    "__inline", "__forceinline", "__grid_constant__", "__managed__", "__restrict", "SYCL_EXTERNAL",
    "__dpct_inline__", "__dpct_noinline__", "RAJA_INLINE", "AMREX_FORCE_INLINE", "AMREX_RESTRICT",
}  # fmt: skip
_WITH_ARGUMENTS = {
    "__launch_bounds__", "__maxnreg__", "__cluster_dims__", "__align__", "__attribute__",
    "__declspec", "_Pragma",
}  # fmt: skip
# Portability libraries live in system headers, whose macros are not read.
_LIBRARY_MACROS = {
    "KOKKOS_LAMBDA": b"[=] __host__ __device__",
    "KOKKOS_CLASS_LAMBDA": b"[=, *this] __host__ __device__",
    "AMREX_GPU_GLOBAL": b"__global__",
    **dict.fromkeys(("RAJA_DEVICE", "AMREX_GPU_DEVICE"), b"__device__"),
    **dict.fromkeys(
        (
            "KOKKOS_FUNCTION", "KOKKOS_INLINE_FUNCTION", "KOKKOS_FORCEINLINE_FUNCTION",
            "RAJA_HOST_DEVICE", "AMREX_GPU_HOST_DEVICE",
        ),
        b"__host__ __device__",
    ),
}  # fmt: skip
# These parse by themselves, but not behind a macro.
_SPECIFIERS = re.compile(rb'\b(?:static|inline|constexpr|__restrict__)\b|\bextern\s*"C"')
_OPENING = re.compile(rb"\s*\(")
_LAST_CALL = re.compile(rb"(\w+)\s*(?:\([^()]*\))?$")
_UNTERMINATED = re.compile(rb"\s+(?![\s;,)])")
_EMPTY_GUARD = re.compile(rb"#[ \t]*if[^\n]*\n(?:\s*#[ \t]*el[^\n]*\n)*\s*#[ \t]*endif")
_PRAGMA = re.compile(rb"#[ \t]*pragma\b")
_BUILT_IN = re.compile(r"\b(?:{})\b".format("|".join(_PLAIN | _WITH_ARGUMENTS)).encode())


@dataclass(frozen=True)
class Decoration:
    start: int
    end: int
    # The names in it, and those that it can expand to.
    words: frozenset[str]

    @property
    def is_pragma(self) -> bool:
        return not self.words.isdisjoint(("pragma", "_Pragma"))


@dataclass(frozen=True)
class Disguise:
    """How one decorating word or macro is shown to the parser."""

    name: str
    takes_arguments: bool
    # What is left of it, such as the `void` of `#define KERNEL __global__ void`.
    remainder: bytes = b""
    words: frozenset[str] = frozenset()
    # No decoration, but whole statements, whose uses may lack the semicolon that the parser needs.
    is_statement: bool = False


def disguises(macros: Macros) -> frozenset[Disguise]:
    found = {name: Disguise(name, name in _WITH_ARGUMENTS) for name in _PLAIN | _WITH_ARGUMENTS}
    for name, body in _LIBRARY_MACROS.items():
        found[name] = Disguise(name, False, _undecorated(body), frozenset(identifiers(body)))
    for name in macros:
        if name not in found and (disguise := _macro_disguise(name, macros)):
            found[name] = disguise
    return frozenset(found.values())


def _macro_disguise(name: str, macros: Macros) -> Disguise | None:
    words = macros.names_behind([name])
    definitions = macros.definitions(name)
    parameters = definitions[0].parameters
    bodies = [macro.body for macro in definitions]
    if any(_ends_statement(body, macros) for body in bodies):
        return Disguise(name, parameters is not None, is_statement=True)
    if words.isdisjoint(_PLAIN | _WITH_ARGUMENTS | {"inline", "static", "__restrict__"}):
        is_empty = parameters is None and not any(bodies)
        return Disguise(name, False) if is_empty else None
    use = name if parameters is None else f"{name}({','.join('0' for _ in parameters)})"
    remainders = {_undecorated(text) for text in macros.expansions(use.encode()) or ()}
    if len(remainders) != 1:
        return None
    remainder = remainders.pop()
    if len(remainder) > len(name) or not re.fullmatch(rb"|void|\[[=&]\]", remainder):
        return None
    return Disguise(name, parameters is not None, remainder, frozenset(words))


def _ends_statement(body: bytes, macros: Macros) -> bool:
    last = _LAST_CALL.search(body[-200:])
    bodies = [
        body,
        *(macro.body for macro in (macros.definitions(last[1].decode()) if last else ())),
    ]
    return any(text.endswith((b";", b"}")) and b";" in text for text in bodies)


def _undecorated(text: bytes) -> bytes:
    while match := _BUILT_IN.search(text):
        end = _end_of(lex(text).code, match.end(), match[0].decode() in _WITH_ARGUMENTS)
        text = text[: match.start()] + text[end or match.end() :]
    return _SPECIFIERS.sub(b"", text).strip()


def _end_of(code: bytes, name_end: int, takes_arguments: bool) -> int | None:
    if not takes_arguments:
        return name_end
    opening = _OPENING.match(code, name_end)
    return closing_bracket(code, opening.end() - 1) if opening else None


def hide(lexed: Lexed, known: frozenset[Disguise]) -> tuple[bytes, list[Decoration]]:
    """The text to parse, and the decorations that were taken out of it, in order."""
    code, text = lexed.code, bytearray(lexed.text)
    found = []
    for start, end in lexed.directives:
        if _PRAGMA.match(code, start):
            text[start:end] = b" " * (end - start)
            found.append(Decoration(start, end, frozenset(identifiers(code[start:end]))))
    by_name = {disguise.name.encode(): disguise for disguise in known}
    at = 0
    for match in re.finditer(rb"\b(?:%s)\b" % b"|".join(sorted(by_name)), code):
        start, disguise = match.start(), by_name[match[0]]
        stop = _end_of(code, match.end(), disguise.takes_arguments)
        if stop is None or start < at or _in_directive(lexed, start):
            continue
        if disguise.is_statement:
            if _UNTERMINATED.match(code, stop):
                text[stop] = ord(";")
            continue
        words = identifiers(lexed.text[start:stop]) | disguise.words
        text[start:stop] = disguise.remainder.ljust(stop - start)
        found.append(Decoration(start, stop, frozenset(words)))
        at = stop
    found = _with_guards(text, found)
    return bytes(text), sorted(found, key=lambda decoration: decoration.start)


def _with_guards(text: bytearray, found: list[Decoration]) -> list[Decoration]:
    """An `#if` around nothing but specifiers and attributes is hidden with them, as one."""
    for guard in _EMPTY_GUARD.finditer(bytes(text)):
        start, end = guard.span()
        inside = [decoration for decoration in found if start <= decoration.start < end]
        if inside and not any(decoration.is_pragma for decoration in inside):
            text[start:end] = b" " * (end - start)
            whole = Decoration(start, end, frozenset().union(*(d.words for d in inside)))
            found = [*(decoration for decoration in found if decoration not in inside), whole]
    return found


def _in_directive(lexed: Lexed, offset: int) -> bool:
    index = bisect_right(lexed.directives, (offset, offset))
    return index > 0 and offset < lexed.directives[index - 1][1]


BUILT_IN_DISGUISES = disguises(Macros(()))
