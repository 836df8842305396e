"""Every definition of every macro of a unit, from all `#if` branches."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path

from regfix.source.edit import Span
from regfix.source.lexing import (
    DIRECTIVE,
    IDENTIFIER,
    arguments_end,
    identifiers,
    lex,
    split_arguments,
)

_DEFINE = re.compile(rb"#[ \t]*define[ \t]+(\w+)(?:\(([^)]*)\))?(.*)", re.S)
_CONTINUATION = re.compile(rb"\\\r?\n")
_PARAMETER_USE = re.compile(rb"(\s*##\s*)|(#\s*)?\b([A-Za-z_]\w*)")
# Past these, an expansion is unknown.
_MOST_EXPANSIONS = 16
# In bytes read, over all choices of definitions. Each use of a macro counts as some more.
_BUDGET = 400_000
_USE_COST = 50


@dataclass(frozen=True)
class Macro:
    name: str
    # None for a macro that takes no arguments.
    parameters: tuple[str, ...] | None
    body: bytes
    # None for one from a `-D` flag.
    span: Span | None
    # From a flag, or under an `#if` other than an include guard: another build may differ.
    conditional: bool

    def substituted(self, arguments: Sequence[bytes]) -> bytes:
        values = dict(zip(self.parameters or (), arguments, strict=False))
        if self.parameters and self.parameters[-1].endswith("..."):
            name = self.parameters[-1].removesuffix("...").strip() or "__VA_ARGS__"
            values[name] = b",".join(arguments[len(self.parameters) - 1 :])
        lexed = lex(self.body)
        parts, at = [], 0
        for use in _PARAMETER_USE.finditer(lexed.code):
            if use[1] or use[3].decode() in values:
                value = b"" if use[1] else b'""' if use[2] else values[use[3].decode()].strip()
                parts += [lexed.text[at : use.start()], value]
                at = use.end()
        return b"".join([*parts, lexed.text[at:]])


class Macros:
    def __init__(self, files: Iterable[tuple[Path, bytes]], flags: Sequence[str] = ()) -> None:
        self._by_name: dict[str, list[Macro]] = defaultdict(list)
        self._named_by: dict[str, set[str]] = {}
        self._behind: dict[frozenset[str], set[str]] = {}
        self._expansions: dict[bytes, Sequence[bytes] | None] = {}
        for macro in _from_flags(flags):
            self._by_name[macro.name].append(macro)
        for path, data in files:
            for macro in _from_file(path, data):
                self._by_name[macro.name].append(macro)

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def definitions(self, name: str) -> Sequence[Macro]:
        return self._by_name.get(name, ())

    def names_behind(self, names: Iterable[str]) -> set[str]:
        """`names`, and every name that the macros among them can expand to, bar pasted ones."""
        found = set(names)
        macros = frozenset(self._by_name.keys() & found)
        if macros not in self._behind:
            behind, pending = set(macros), list(macros)
            while pending:
                new = self._names_in(pending.pop()) - behind
                behind |= new
                pending += [name for name in new if name in self]
            self._behind[macros] = behind
        return found | self._behind[macros]

    def may_paste(self, names: Iterable[str]) -> bool:
        """Whether one of these is a macro that makes names with `##`."""
        return any(b"##" in macro.body for name in names for macro in self.definitions(name))

    def expansions(self, text: bytes) -> Sequence[bytes] | None:
        """What `text` can become, under each choice of definitions; None if that is too much."""
        if text not in self._expansions:
            self._expansions[text] = self._expand(text)
        return self._expansions[text]

    def _names_in(self, name: str) -> set[str]:
        if name not in self._named_by:
            self._named_by[name] = {
                word
                for macro in self._by_name[name]
                for word in identifiers(lex(macro.body).code).difference(macro.parameters or ())
            }
        return self._named_by[name]

    def _expand(self, text: bytes) -> Sequence[bytes] | None:
        used = sorted(name for name in self.names_behind(identifiers(text)) if name in self)
        options = [{(m.parameters, m.body): m for m in self._by_name[n]}.values() for n in used]
        if prod(map(len, options)) > _MOST_EXPANSIONS:
            return None
        choices = [dict(zip(used, choice, strict=True)) for choice in product(*options)]
        expander = _Expander(_BUDGET + len(text) * len(choices))
        try:
            return list(dict.fromkeys(expander.expand(text, each, frozenset()) for each in choices))
        except (OverflowError, RecursionError):
            return None


@dataclass
class _Expander:
    budget: int

    def expand(self, text: bytes, macros: dict[str, Macro], active: frozenset[str]) -> bytes:
        self.budget -= len(text) + _USE_COST
        if self.budget < 0:
            raise OverflowError
        lexed = lex(text)
        text, code = lexed.text, lexed.code
        parts, at = [], 0
        for word in IDENTIFIER.finditer(code):
            macro = macros.get(word[0].decode())
            if macro is None or word.start() < at or macro.name in active:
                continue
            end, arguments = word.end(), []
            if macro.parameters is not None:
                if not (closing := arguments_end(code, end)):
                    continue
                listed = split_arguments(code, code.index(b"(", end) + 1, closing - 1)
                end, arguments = closing, [text[a:b] for a, b in listed]
                if b"##" not in macro.body:
                    arguments = [self.expand(argument, macros, active) for argument in arguments]
            body = self.expand(macro.substituted(arguments), macros, active | {macro.name})
            parts += [text[at : word.start()], b" ", body, b" "]
            at = end
        return b"".join([*parts, text[at:]])


def _parsed(definition: bytes, span: Span | None, conditional: bool) -> Iterator[Macro]:
    if match := _DEFINE.match(_CONTINUATION.sub(b" ", definition)):
        listed = match[2]
        names = None if listed is None else tuple(listed.decode().replace(",", " ").split())
        yield Macro(match[1].decode(), names, match[3].strip(), span, conditional)


def _from_flags(flags: Sequence[str]) -> Iterator[Macro]:
    for previous, flag in zip(("", *flags), flags, strict=False):
        if previous == "-D" or (flag.startswith("-D") and flag != "-D"):
            name, equals, value = flag.removeprefix("-D").partition("=")
            definition = f"#define {name} {value if equals else 1}"
            yield from _parsed(definition.encode("ascii", "replace"), None, conditional=True)


def _from_file(path: Path, data: bytes) -> Iterator[Macro]:
    lexed = lex(data)
    directives = list(DIRECTIVE.finditer(lexed.code))
    depth = -1 if _has_include_guard(lexed.code, directives) else 0
    for directive in directives:
        keyword = directive[2]
        depth += keyword.startswith(b"if") - (keyword == b"endif")
        if keyword == b"define":
            start, end = directive.span(1)
            yield from _parsed(lexed.text[start:end], Span(path, start, end), depth > 0)


def _has_include_guard(code: bytes, directives: list[re.Match[bytes]]) -> bool:
    """Whether the file is one `#ifndef NAME`, `#define NAME` ... `#endif`."""
    directives = [directive for directive in directives if directive[2] != b"pragma"]
    if len(directives) < 3 or code[directives[-1].end() :].strip():
        return False
    opening, definition = directives[0], _DEFINE.match(directives[1][1])
    negated = opening[2] == b"ifndef" or (opening[2] == b"if" and b"!" in opening[1])
    if not negated or not definition or definition[1] not in IDENTIFIER.findall(opening[1]):
        return False
    depth = 0
    for directive in directives[:-1]:
        depth += directive[2].startswith(b"if") - (directive[2] == b"endif")
        if depth == 0 or (depth == 1 and directive[2].startswith(b"el")):
            return False
    return definition[3].strip() in (b"", b"1")
