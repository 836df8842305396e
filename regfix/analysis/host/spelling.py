"""Whether device code could evaluate a host constant by its name, and get the same value."""

import re
from collections.abc import Iterator
from pathlib import Path

from regfix.analysis.host.declarations import Declared, declarations, is_integer_type
from regfix.analysis.host.view import View
from regfix.source.lexing import DIRECTIVE, identifiers, lex
from regfix.source.syntax import enclosing, field, text

_DEVICE_PASS = re.compile(
    r"__CUDA_ARCH\w*|__HIP_DEVICE_COMPILE__|__HIP_ARCH\w+|__(?:gfx|GFX|AMDGCN|AMDGPU|NVPTX)\w*"
)
_CALLED = re.compile(rb"(\w+)\s*(?:<[^<>()]*>\s*)?[({]")
_FOLDED = ("sizeof", "alignof", "static_cast")
_DEEPEST = 16


def is_constant_expression(view: View, code: bytes, depth: int = 0) -> bool:
    """A `const int` or a macro may also stand for a call, a variable or a `dim3`."""
    names = view.macros.names_behind(identifiers(code))
    bodies = [code, *(macro.body for name in names for macro in view.macros.definitions(name))]
    called = {name.decode() for body in bodies for name in _CALLED.findall(body)}
    return (
        depth < _DEEPEST
        and not any(map(_DEVICE_PASS.fullmatch, names))
        and all(_is_folded(view, name) for name in called)
        and all(is_usable(d, depth + 1) for name in names for d in declarations(view, name))
    )


def is_usable(constant: Declared, depth: int = 0) -> bool:
    """Whether it is an integer that the compiler knows, and the same in host and device code."""
    view, name = constant.name.view, constant.name
    kind = text(field(constant.declaration, "type"))
    if not constant.is_constant or "volatile" in constant.words:
        return False
    if is_chosen_by_pass(view, name.file.path, name.line):
        return False
    given = text(constant.initializer).encode()
    if "constexpr" not in constant.words:
        return kind != "dim3" and is_constant_expression(view, given, depth)
    inputs = view.macros.names_behind(identifiers(given)) - {text(name.node)}
    return not is_macro_chosen_by_pass(view, inputs) and all(
        depth < _DEEPEST and is_usable(each, depth + 1)
        for word in inputs
        for each in declarations(view, word)
        if each.is_constant
    )


def needs_access_or_cast(constant: Declared) -> bool:
    """Whether it may be a private member, or is an enumerator that is no integer by itself."""
    scoped = re.match(
        r"enum\s+(?:class|struct)\b", text(enclosing(constant.declaration, ("enum_specifier",)))
    )
    before = text(constant.owner).partition(text(constant.declaration))[0]
    access = re.findall(r"^class\b|\b(?:private|protected|public)(?=\s*:)", before)
    return bool(scoped) or access[-1:] not in ([], ["public"])


def is_macro_chosen_by_pass(view: View, names: set[str]) -> bool:
    spans = (m.span for name in names for m in view.macros.definitions(name) if m.span)
    return any(map(_DEVICE_PASS.fullmatch, names)) or any(
        is_chosen_by_pass(view, s.path, view.project.read(s.path).count(b"\n", 0, s.start) + 1)
        for s in spans
    )


def is_chosen_by_pass(view: View, path: Path, line: int) -> bool:
    """Whether the line is under an `#if` that host and device code may read differently."""
    tested = {name for test in tests_around(view, path, line) for name in identifiers(test)}
    return any(map(_DEVICE_PASS.fullmatch, view.macros.names_behind(tested)))


def tests_around(view: View, path: Path, line: int) -> Iterator[bytes]:
    """The directives that decide whether a line is compiled, bar include guards."""
    data = view.project.read(path)
    code, open_tests = lex(data).code, list[list[bytes]]()
    end = sum(map(len, data.split(b"\n")[: line - 1])) + line - 1
    for directive in DIRECTIVE.finditer(code, 0, end):
        if directive[2].startswith(b"if"):
            guard = re.compile(rb"\s*#\s*ifndef\s+(\w+)\s+#\s*define\s+\1(?:[ \t]+1)?\s*\n")
            open_tests.append([] if guard.match(code, directive.start()) else [directive[1]])
        elif open_tests and directive[2].startswith(b"el"):
            open_tests[-1].append(directive[1])
        elif open_tests and directive[2] == b"endif":
            open_tests.pop()
    return (test for tests in open_tests for test in tests)


def _is_folded(view: View, name: str) -> bool:
    functions = view.functions_named(name)
    if functions:
        return all("constexpr" in function.specifiers for function in functions)
    return name in _FOLDED or name in view.macros or is_integer_type(name)
