"""Specifiers, attributes, pragmas and macros, which are hidden from the parser.

They may stand almost anywhere, and cause most of the grammar's errors. Hiding them keeps every
offset, and what they said is kept beside the tree. No macro is expanded for this.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from regfix.source.blanking import Blanking, Decoration
from regfix.source.lexing import IDENTIFIER, arguments_end, identifiers, lex, words_in
from regfix.source.macros import Macro, Macros

_PLAIN = {
    "__global__", "__device__", "__host__", "__forceinline__", "__noinline__", "__inline__",
    "__inline", "__forceinline", "__grid_constant__", "__managed__", "__restrict", "SYCL_EXTERNAL",
    "__dpct_inline__", "__dpct_noinline__", "RAJA_INLINE", "AMREX_FORCE_INLINE", "AMREX_RESTRICT",
    "KOKKOS_RESTRICT", "AMREX_INLINE",
}  # fmt: skip
_WITH_ARGUMENTS = {
    "__launch_bounds__", "__maxnreg__", "__cluster_dims__", "__align__", "__attribute__",
    "__declspec", "_Pragma", "__block_size__",
}  # fmt: skip
# Portability libraries live in system headers, whose macros are not read.
LIBRARY_MACROS = {
    "KOKKOS_LAMBDA": b"[=] __host__ __device__",
    "KOKKOS_CLASS_LAMBDA": b"[=, *this] __host__ __device__",
    "AMREX_GPU_GLOBAL": b"__global__",
    **dict.fromkeys(("RAJA_DEVICE", "AMREX_GPU_DEVICE", "MFEM_DEVICE"), b"__device__"),
    **dict.fromkeys(
        (
            "KOKKOS_FUNCTION", "KOKKOS_INLINE_FUNCTION", "KOKKOS_FORCEINLINE_FUNCTION",
            "RAJA_HOST_DEVICE", "AMREX_GPU_HOST_DEVICE", "MFEM_HOST_DEVICE",
        ),
        b"__host__ __device__",
    ),
}  # fmt: skip
# These parse by themselves, but not behind a macro.
_SPECIFIERS = {
    "static", "inline", "constexpr", "extern", "const", "volatile", "noexcept", "register",
    "restrict", "__restrict__", "__shared__", "__constant__",
}  # fmt: skip
_ATTRIBUTES = _WITH_ARGUMENTS | {"alignas"}
_HEAD_KEYWORDS = {"for", "while", "if", "switch", "else"}
_TOKEN = re.compile(rb'\s*(?:extern\s*" "|\[\[.*?\]\]|(\w+|\[[=&][^]]*\])|(\S))', re.S)
_LAST_WORD = re.compile(rb"\b(\w+)(?:\s+constexpr)?\s*$")
_UNTERMINATED = re.compile(rb"\s+(?![\s;,)])")
_TERMINATED = re.compile(rb"\s*[;,)]")
_EMPTY_GUARD = re.compile(rb"#[ \t]*if[^\n]*\n(?:\s*#[ \t]*el[^\n]*\n)*\s*#[ \t]*endif")
_PRAGMA = re.compile(rb"#[ \t]*pragma\b")
# Macros within macros, past which one is taken for no decoration.
_DEEPEST = 32


class Position(Enum):
    # Among specifiers and attributes.
    DECORATION = auto()
    # Before a statement, as a loop's or a condition's head.
    HEAD = auto()
    # For whole statements, so that a use may lack the semicolon that the parser needs.
    STATEMENT = auto()


@dataclass(frozen=True)
class BlankedMacro:
    """How one macro or decorating word is shown to the parser."""

    name: str
    takes_arguments: bool
    position: Position = Position.DECORATION
    # What is left of a decoration, such as the `void` of `#define KERNEL __global__ void`.
    remainder: bytes = b""
    words: frozenset[str] = frozenset()


def blanked_macros(macros: Macros, data: bytes) -> frozenset[BlankedMacro]:
    """Those of `macros` that the file `data` names, and that the parser must not see."""
    reader = _Reader(macros)
    used = (name for name in words_in(data) if name in macros and name not in _BUILT_IN)
    return frozenset(filter(None, map(reader.blanked, sorted(used))))


class _Reader:
    def __init__(self, macros: Macros) -> None:
        self._macros = macros
        self._remainders: dict[str, bytes | None] = {}

    def blanked(self, name: str) -> BlankedMacro | None:
        endings = list(self._endings(name))
        takes_arguments = self._takes_arguments(name)
        remainder = self._remainder(name, 0)
        if any(body.endswith((b";", b"}")) and b";" in body for body in endings):
            return BlankedMacro(name, takes_arguments, Position.STATEMENT)
        if any(_last_word(body) in _HEAD_KEYWORDS for body in endings):
            if any(re.match(rb"\}|else\b", body) for body in endings):
                return None
            position, remainder = Position.HEAD, b""
        elif remainder is None or len(remainder) > len(name):
            return None
        else:
            position = Position.DECORATION
        words = frozenset(self._macros.names_behind([name]))
        # `#define RESULT void` is a type's name, and parses as one.
        if remainder == b"void" and words.isdisjoint(_BUILT_IN.keys() | _SPECIFIERS):
            return None
        if all(macro.body == b"const" for macro in self._macros.definitions(name)):
            remainder = b"const" if len(name) >= len("const") else b""
        return BlankedMacro(name, takes_arguments, position, remainder, words)

    def _endings(self, name: str) -> Iterator[bytes]:
        """Its bodies, those of the macros that they end in, and so on."""
        names = [name]
        for each in names:
            for macro in self._macros.definitions(each):
                yield (body := lex(macro.body).code)
                last = _last_word(body)
                if last in self._macros and last not in names and len(names) < _DEEPEST:
                    names.append(last)

    def _takes_arguments(self, name: str, depth: int = 0) -> bool:
        """An alias, such as `#define BOUNDS __launch_bounds__`, takes those of what it names."""
        definitions = self._macros.definitions(name)
        if name in _ATTRIBUTES or any(macro.parameters is not None for macro in definitions):
            return True
        alias = next((m.body for m in definitions if IDENTIFIER.fullmatch(m.body)), None)
        return bool(alias and depth < _DEEPEST and self._takes_arguments(alias.decode(), depth + 1))

    def _remainder(self, name: str, depth: int) -> bytes | None:
        """What is left without decorations, if every definition leaves the same `void` or `[=]`."""
        if name in _BUILT_IN:
            known = _BUILT_IN[name]
            return known.remainder if known.position is Position.DECORATION else None
        if name in _SPECIFIERS or name in _ATTRIBUTES:
            return b""
        if name not in self._macros or depth > _DEEPEST:
            return name.encode() if name == "void" or name.startswith("[") else None
        if name not in self._remainders:
            self._remainders[name] = None
            left = {self._undecorated(macro, depth) for macro in self._macros.definitions(name)}
            self._remainders[name] = left.pop() if len(left) == 1 else None
        return self._remainders[name]

    def _undecorated(self, macro: Macro, depth: int) -> bytes | None:
        code, at, left = lex(macro.body).code, 0, b""
        while token := _TOKEN.match(code, at):
            at, word = token.end(), (token[1] or b"").decode()
            if token[2] or word in (macro.parameters or ()):
                return None
            if word:
                part = self._remainder(word, depth + 1)
                if part is None or (part and left):
                    return None
                left += part
                if self._takes_arguments(word):
                    at = arguments_end(code, at) or at
        return left


def _last_word(code: bytes) -> str:
    """The last word of `code`, before any arguments that it ends in."""
    end, depth = len(code), 0
    while end and code.endswith(b")"):
        end -= 1
        depth += (code[end] == ord(")")) - (code[end] == ord("("))
        if not depth:
            break
    word = _LAST_WORD.search(code[max(end - 100, 0) : end])
    return word[1].decode() if word else ""


def hide(blanking: Blanking, macros: frozenset[BlankedMacro]) -> None:
    lexed, code = blanking.lexed, blanking.code
    for first, last in lexed.directives:
        if _PRAGMA.match(lexed.code, first):
            words = frozenset(identifiers(lexed.code[first:last]))
            blanking.decorations.append(Decoration(first, last, words))
            blanking.show(first, last)
    by_name = {macro.name.encode(): macro for macro in (*_BUILT_IN.values(), *macros)}
    for match in re.finditer(rb"\b(?:%s)\b" % b"|".join(sorted(by_name)), bytes(code)):
        start, macro = match.start(), by_name[match[0]]
        # It may have gone with the arguments of another.
        if not code.startswith(match[0], start):
            continue
        end = arguments_end(code, match.end()) if macro.takes_arguments else match.end()
        if end is None:
            continue
        if macro.position is Position.STATEMENT:
            if _UNTERMINATED.match(code, end):
                blanking.terminate(end)
        elif macro.position is Position.HEAD:
            # Else it is a call to the parser, as the uses of `do { ... } while (0)` are.
            if not _TERMINATED.match(code, end):
                blanking.show_head(start, end, may_take_else="if" in macro.words)
        # An empty `LOG(x);` stays the call that it looks like.
        elif not (macro.takes_arguments and len(macro.words) == 1 and _TERMINATED.match(code, end)):
            blanking.hide_decoration(start, end, macro.words, macro.remainder)
    _hide_guards(blanking)


def _hide_guards(blanking: Blanking) -> None:
    """An `#if` around nothing but specifiers and attributes is hidden with them, as one."""
    for guard in _EMPTY_GUARD.finditer(bytes(blanking.text)):
        start, end = guard.span()
        found = blanking.decorations
        inside = [decoration for decoration in found if start <= decoration.start < end]
        if inside and not any(decoration.is_pragma for decoration in inside):
            blanking.show(start, end)
            whole = Decoration(start, end, frozenset().union(*(d.words for d in inside)))
            found[:] = [*(decoration for decoration in found if decoration not in inside), whole]


def _built_in() -> Iterator[BlankedMacro]:
    for name in _PLAIN | _WITH_ARGUMENTS:
        yield BlankedMacro(name, name in _WITH_ARGUMENTS)
    for name, body in LIBRARY_MACROS.items():
        remainder, words = body.partition(b"__")[0].strip(), frozenset(identifiers(body))
        yield BlankedMacro(name, takes_arguments=False, remainder=remainder, words=words)
    yield BlankedMacro("HIP_DYNAMIC_SHARED", True, Position.STATEMENT)


_BUILT_IN = {macro.name: macro for macro in _built_in()}
