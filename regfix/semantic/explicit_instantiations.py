"""Text that refers to a unit's explicit instantiations, which libclang does not show."""

import re
from collections.abc import Iterator

from regfix.semantic.kinds import INSTANCE_PREFIX
from regfix.source.file import SourceFile
from regfix.source.lexing import closing_bracket
from regfix.source.macros import Macros
from regfix.source.syntax import ancestors, compact, field

_INSTANTIATION = re.compile(rb"(?:\A|(?<=[;{}\n]))\s*template\s+([^<;\s][^;{}]*)(?:;|\Z)")
_CLASS = re.compile(rb"(?:class|struct)\s+(.*)", re.S)
_FUNCTION = re.compile(
    rb"(.*?[\s*&])((?:\w+\s*(?:<.*>\s*)?::\s*)*\w+\s*(?:<.*>)?)\s*(\(.*\))\s*", re.S
)
_SPECIFIERS = re.compile(rb"\b__(?:global|device|host|noinline)__|__launch_bounds__\s*\([^()]*\)")


def references(file: SourceFile, macros: Macros) -> Iterator[bytes]:
    """For each, a declaration to put at the end of the unit."""
    for count, (offset, written) in enumerate(_instantiations(file, macros)):
        name = f"{INSTANCE_PREFIX}{offset}_{count}".encode()
        written = _SPECIFIERS.sub(b"", (macros.expansions(written) or [written])[0])
        if record := _CLASS.fullmatch(written.strip()):
            declared = b"%s *%s;" % (record[1], name)
        elif function := _FUNCTION.fullmatch(written):
            declared = b"%s (*%s)%s = %s;" % (function[1], name, function[3], function[2])
        else:
            declared = b"static_assert(false);"
        node = file.root.descendant_for_byte_range(offset, offset)
        for around in ancestors(node) if node else ():
            if around.type == "namespace_definition":
                scope = compact(field(around, "name")).encode()
                declared = b"namespace %s { %s }" % (scope, declared)
        yield declared


def _instantiations(file: SourceFile, macros: Macros) -> Iterator[tuple[int, bytes]]:
    code = bytearray(file.code)
    for start, end in file.lexed.directives:
        code[start:end] = b" " * (end - start)
    yield from ((match.start(1), match[1]) for match in _INSTANTIATION.finditer(bytes(code)))
    makers = {
        m.name for n in macros for m in macros.definitions(n) if _INSTANTIATION.search(m.body)
    }
    for use in re.finditer(rb"(\w+)\s*(\()?", code) if makers else ():
        if use[1].decode() in macros and makers & macros.names_behind([use[1].decode()]):
            end = (use[2] and closing_bracket(file.code, use.end() - 1)) or use.end(1)
            for expansion in macros.expansions(file.code[use.start() : end]) or [b"template ?"]:
                yield from ((use.start(), match[1]) for match in _INSTANTIATION.finditer(expansion))
