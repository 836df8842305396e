"""Whether a constant that a launch uses can be named, and means the same, where the kernel is."""

import re
from pathlib import Path

from regfix.analysis.host.declarations import (
    Declared,
    declarations,
    template_parameters,
    written_qualifier,
)
from regfix.analysis.host.sight import sight
from regfix.analysis.host.spelling import (
    is_constant_expression,
    is_macro_chosen_by_pass,
    is_usable,
    needs_access_or_cast,
    tests_around,
)
from regfix.analysis.host.view import Site, View
from regfix.semantic.function import Function
from regfix.source.lexing import DIRECTIVE, identifiers, lex
from regfix.source.macros import Macro
from regfix.source.syntax import CONDITIONAL_DIRECTIVES, ancestors, holds, text

_INCLUDE = re.compile(rb"#[ \t]*include[ \t]*[\"<]([^\">]+)")


def is_overridable(view: View, macro: Macro) -> bool:
    """Whether a `-D` flag can give it a value that no file shows."""
    if macro.span is None or not macro.conditional:
        return macro.span is None
    code = lex(view.project.read(macro.span.path)).code
    tests = (d[1] for d in DIRECTIVE.finditer(code) if d[2].startswith((b"if", b"elif")))
    is_tested = any(macro.name in identifiers(test) and b"def" in test for test in tests)
    return is_tested or not _has_every_branch(view, macro.name)


def can_name_macro(kernel: Function, use: Site, name: str) -> bool:
    behind = use.view.macros.names_behind([name])
    macros = [m for word in sorted(behind) for m in use.view.macros.definitions(word)]
    if _is_hidden(kernel, behind) or any(m.parameters is not None for m in macros):
        return False
    if is_macro_chosen_by_pass(use.view, behind):
        return False
    if not is_constant_expression(use.view, name.encode()):
        return False
    for view in _homes(kernel):
        if any(m not in view.macros.definitions(m.name) for m in macros):
            return False
        if any(_is_undefined_later(view, word) for word in behind):
            return False
        for macro in (m for word in behind for m in view.macros.definitions(word)):
            if macro.span and not _precedes(view, kernel, macro.span.path, _line(view, macro)):
                return False
    for word in behind - {macro.name for macro in macros}:
        found = declarations(use.view, word)
        is_local = use.function and use.function.scopes.named(word)
        if is_local or (found and not can_name_constant(kernel, use, found)):
            return False
    is_always = all(not m.conditional for m in use.view.macros.definitions(name))
    is_always = is_always or _has_every_branch(use.view, name) or _has_default(use.view, name)
    return is_always or name in kernel.names_used or not _is_optional(use, kernel)


def can_name_constant(kernel: Function, use: Site, found: list[Declared]) -> bool:
    name = text(found[0].name.node)
    if _is_hidden(kernel, {name}) or len({d.qualifiers for d in found}) > 1:
        return False
    if "<" in text(use.node) or any("template" in a.type for a in ancestors(found[0].declaration)):
        return False
    if any(d.name.function or needs_access_or_cast(d) or not is_usable(d) for d in found):
        return False
    scope = found[0].qualifiers[: -1 if written_qualifier(use.node) else None]
    if kernel.qualifiers[: len(scope)] != scope or not all(d.is_constant for d in found):
        return False
    is_optional = any(_is_optional(d.name, kernel) for d in found)
    if is_optional and _is_optional(use, kernel) and name not in kernel.names_used:
        return False
    places = {(d.name.file.path, d.name.line) for d in found}
    return all(
        {(d.name.file.path, d.name.line) for d in declarations(view, name)} == places
        and all(_precedes(view, kernel, *place) for place in places)
        for view in _homes(kernel)
    )


def _homes(kernel: Function) -> list[View]:
    """The units that compile the kernel."""
    assert isinstance(kernel.program, View)
    views = sight(kernel.program.site_of(kernel)).views
    return [view for view in views if kernel.file.path in view.paths]


def _is_hidden(kernel: Function, names: set[str]) -> bool:
    own = {name for name, _ in template_parameters(kernel.template)}
    return any(name in own or kernel.scopes.named(name) for name in names)


def _is_optional(site: Site, kernel: Function) -> bool:
    """Whether a build may hold the kernel, and not this."""
    directives = [a for a in ancestors(site.node) if a.type in CONDITIONAL_DIRECTIVES]
    if site.file is kernel.file:
        return any(not holds(node, kernel.node) for node in directives)
    guard = re.compile(r"#\s*ifndef\s+(\w+)\s+#\s*define\s+\1\s*\n")
    return any(not guard.match(text(node)) for node in directives)


def _line(view: View, macro: Macro) -> int:
    assert macro.span
    return view.project.read(macro.span.path).count(b"\n", 0, macro.span.start) + 1


def _precedes(view: View, kernel: Function, path: Path, line: int) -> bool:
    start = kernel.file.line(kernel.span.start)
    if path == kernel.file.path:
        return line < start
    here = _position(view, path, in_every_build=True)
    there = _position(view, kernel.file.path, in_every_build=False)
    return here is not None and there is not None and (*here, line) < (*there, start)


def _position(view: View, path: Path, *, in_every_build: bool) -> tuple[int, ...] | None:
    """The lines of the `#include`s by which the unit first reaches a file."""
    key = (_position, in_every_build)
    if key not in view.derived:
        view.derived[key] = {view.unit.path: ()}
        _enter(view, view.unit.path, view.derived[key], in_every_build)
    positions: dict[Path, tuple[int, ...]] = view.derived[key]
    return positions.get(path)


def _enter(view: View, path: Path, found: dict[Path, tuple[int, ...]], is_sure: bool) -> None:
    data = view.project.read(path)
    for include in _INCLUDE.finditer(lex(data).text):
        name = Path(include[1].decode()).name
        named = [h for h in view.project.includes(path) if h.name == name] or [
            h for h in view.paths if h.name == name
        ]
        line = data.count(b"\n", 0, include.start()) + 1
        is_new = len(named) == 1 and named[0] not in found
        if is_new and not (is_sure and any(tests_around(view, path, line))):
            found[named[0]] = (*found[path], line)
            _enter(view, named[0], found, is_sure)


def _directives(view: View) -> list[list[re.Match[bytes]]]:
    return [list(DIRECTIVE.finditer(lex(view.project.read(path)).code)) for path in view.paths]


def _is_undefined_later(view: View, name: str) -> bool:
    undefined = (d for found in _directives(view) for d in found if d[2] == b"undef")
    return any(name in identifiers(directive[1]) for directive in undefined)


def _has_default(view: View, name: str) -> bool:
    default = re.compile(
        rb"#\s*if(?:ndef|\s*!\s*defined)\W*%b\W+define\s+%b\b" % ((name.encode(),) * 2)
    )
    return any(default.search(lex(view.project.read(path)).code) for path in view.paths)


def _has_every_branch(view: View, name: str) -> bool:
    """Whether some `#if ... #else ... #endif` defines it in each of its branches."""
    defining = re.compile(rb"#\s*define\s+%b\b" % name.encode())
    for directives in _directives(view):
        # For each open `#if`: whether each branch so far defines it, and whether one is `#else`.
        stack: list[tuple[list[bool], list[bytes]]] = []
        for directive in directives:
            keyword = directive[2]
            if keyword.startswith(b"if"):
                stack.append(([False], []))
            elif stack and keyword.startswith(b"el"):
                stack[-1][0].append(False)
                stack[-1][1].append(keyword)
            elif stack and keyword == b"endif":
                defined, keywords = stack.pop()
                if all(defined) and b"else" in keywords:
                    return True
            elif stack and defining.match(directive[1]):
                stack[-1][0][-1] = True
    return False
