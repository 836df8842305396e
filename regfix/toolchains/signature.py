"""Takes a demangled kernel name apart."""

import re
from dataclasses import dataclass
from functools import cache

_ANONYMOUS = "(anonymous namespace)::"
_OPENERS, _CLOSERS = "<({[", ">)}]"


@dataclass(frozen=True)
class Signature:
    # Namespaces, then the name. Anonymous namespaces are left out.
    scopes: tuple[str, ...]
    name: str
    # With its angle brackets; empty for a plain function.
    template_arguments: str
    # None for `extern "C"`, whose name does not say.
    parameters: tuple[str, ...] | None

    @property
    def qualified(self) -> tuple[str, ...]:
        return *self.scopes, self.name


@cache
def parse_signature(demangled: str) -> Signature:
    text = re.sub(r"\[abi:\w+\]", "", demangled.replace(_ANONYMOUS, "")).removeprefix("void ")
    text, listed = _last_group(text, ")")
    text, template_arguments = _last_group(text, ">")
    *scopes, name = _split(_split(text, " ")[-1], "::")
    parameters = tuple(part.strip() for part in _split(listed[1:-1], ",") if part)
    return Signature(tuple(scopes), name, template_arguments, parameters if listed else None)


def _last_group(text: str, closer: str) -> tuple[str, str]:
    """Splits off the bracketed group that `text` ends with, if it ends with `closer`."""
    depth = 0
    for index in reversed(range(len(text) if text.endswith(closer) else 0)):
        depth += (text[index] in _CLOSERS) - (text[index] in _OPENERS)
        if depth == 0:
            return text[:index], text[index:]
    return text, ""


def _split(text: str, separator: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character in _OPENERS) - (character in _CLOSERS)
        if depth == 0 and index >= start and text.startswith(separator, index):
            parts.append(text[start:index])
            start = index + len(separator)
    return [*parts, text[start:]]
