"""Opens the macros that can hide a launch, a call or a write, and keeps those that name numbers.

A macro with several definitions becomes a choice between them, so one text covers every build.
Lines keep their numbers.
"""

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path

from regfix.source.lexing import IDENTIFIER, closing_bracket, identifiers, lex, split_arguments
from regfix.source.macros import Macro, Macros

# A condition that nothing is known about.
EITHER = b"__either_build"
_ANY = b"__any_text__"
_OPENING = re.compile(rb"\s*\(")
_STATEMENT_START = re.compile(rb"(?:\A|[;{})]|\belse|\n[ \t]*#[^\n]*\n)\s*\Z")
_STATEMENT_END = re.compile(rb"\s*(?:;|\Z)")
_ARITHMETIC_WORDS = frozenset({"sizeof", "int", "unsigned", "long", "float", "double", "size_t"})
# Past these, a macro is left as it is written.
_MOST_BYTES = 2_000_000
_DEEPEST = 32


class Expander:
    def __init__(self, macros: Macros, kept: Collection[str]) -> None:
        self._macros = macros
        self._kept = kept
        self._room = _MOST_BYTES
        self._choices = cache(self._find_choices)
        # Names that are pasted together from a macro's value, which another build may change.
        self.pasted: set[re.Pattern[str]] = set()

    def expand_file(self, path: Path, data: bytes) -> bytes:
        lexed = lex(data)
        text, code = bytearray(lexed.text), lexed.code
        for line_end in re.finditer(rb"\n", data):  # those in comments were blanked
            text[line_end.start()] = data[line_end.start()]
        parts, at = [], 0
        for start, end in (*lexed.directives, (len(data), len(data))):
            opened = self._expand(bytes(text[at:start]), code[at:start], frozenset(), (path, at))
            directive = lexed.text[start:end]
            lost_ends = data.count(b"\n", start, end) - directive.count(b"\n")
            parts += [opened, directive, b"\n" * lost_ends]
            at = end
        return b"".join(parts)

    def _expand(
        self, text: bytes, code: bytes, active: frozenset[str], place: tuple[Path, int]
    ) -> bytes:
        parts, at = [], 0
        for word in IDENTIFIER.finditer(code):
            name = word[0].decode()
            if name not in self._macros or word.start() < at or name in active:
                continue
            choices = [macro for macro in self._choices(name) if not _is_later(macro, place)]
            use = _use(text, code, word.end(), choices[0]) if choices else None
            if use is None or self._room < 0 or len(active) > _DEEPEST:
                continue
            end, arguments = use
            bodies = [self._body(macro, arguments, active, place) for macro in choices]
            is_statement = bool(
                len(bodies) > 1
                and _STATEMENT_END.match(code, end)
                and _STATEMENT_START.search(code, max(word.start() - 400, 0), word.start())
            )
            opened = _choice(list(dict.fromkeys(bodies)), is_statement).replace(b"\n", b" ")
            self._room -= len(opened)
            line_ends = b"\n" * text.count(b"\n", word.start(), end)
            parts += [text[at : word.start()], b" ", opened, b" ", line_ends]
            at = end
        return b"".join([*parts, text[at:]])

    def _body(
        self, macro: Macro, arguments: list[bytes], active: frozenset[str], place: tuple[Path, int]
    ) -> bytes:
        if b"##" in macro.body:
            self._note_pasting(macro, arguments)
        else:
            arguments = [self._rescan(argument, active, place) for argument in arguments]
        body = macro.substituted(arguments)
        # `, ##__VA_ARGS__` drops its comma when there are no more arguments.
        body = re.sub(rb",\s*\)", b")", body) if b"##" in macro.body else body
        return self._rescan(body, active | {macro.name}, place)

    def _rescan(self, text: bytes, active: frozenset[str], place: tuple[Path, int]) -> bytes:
        if not any(word.decode() in self._macros for word in IDENTIFIER.findall(text)):
            return text
        return self._expand(text, lex(text).code, active, place)

    def _note_pasting(self, macro: Macro, arguments: list[bytes]) -> None:
        marked = [_ANY if a.strip().decode() in self._macros else a for a in arguments]
        for word in IDENTIFIER.findall(macro.substituted(marked)):
            if _ANY in word and word != _ANY:
                self.pasted.add(re.compile(word.replace(_ANY, rb"\w*").decode()))

    def _find_choices(self, name: str) -> list[Macro]:
        """The definitions to open; none for a macro that stays."""
        definitions = list(self._macros.definitions(name))
        if name in self._kept or len({macro.parameters is None for macro in definitions}) > 1:
            return []
        if definitions[0].parameters is not None:
            return definitions
        is_list = b"," in definitions[0].body
        if not is_list and all(
            w in self._macros or w in _ARITHMETIC_WORDS for w in self._behind(name)
        ):
            return []
        bodies = {re.sub(rb"^hip", b"cuda", macro.body) for macro in definitions}
        is_api = all(re.fullmatch(rb"cuda\w+", body) for body in bodies)
        is_fixed = is_api or not any(macro.conditional for macro in definitions)
        return definitions[:1] if len(bodies) == 1 and is_fixed else []

    def _behind(self, name: str) -> set[str]:
        """The names that it stands for, and a marker if a macro among them takes arguments."""
        names = self._macros.names_behind([name])
        called = (m for n in names for m in self._macros.definitions(n) if m.parameters is not None)
        return names | identifiers(EITHER) if any(called) else names


def _is_later(macro: Macro, place: tuple[Path, int]) -> bool:
    return macro.span is not None and macro.span.path == place[0] and macro.span.start > place[1]


def _use(text: bytes, code: bytes, name_end: int, macro: Macro) -> tuple[int, list[bytes]] | None:
    """Where a use of the macro ends, and its arguments."""
    if macro.parameters is None:
        return name_end, []
    opening = _OPENING.match(code, name_end)
    end = closing_bracket(code, opening.end() - 1) if opening else None
    if not opening or not end:
        return None
    return end, [text[a:b] for a, b in split_arguments(code, opening.end(), end - 1)]


def _choice(bodies: list[bytes], is_statement: bool) -> bytes:
    *others, last = bodies
    if not others:
        return last
    if is_statement:
        branches = b"".join(b"if (%b) { %b; } else " % (EITHER, body) for body in others)
        return b"do { %b{ %b; } } while (0)" % (branches, last)
    return b"(%b(%b))" % (b"".join(b"%b ? (%b) : " % (EITHER, body) for body in others), last)
