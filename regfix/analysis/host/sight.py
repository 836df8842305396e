"""Which translation units can name a function or variable, and whether that is all of them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from regfix.analysis.host.declarations import declarations, declared_function, signature
from regfix.analysis.host.view import Site, Unproven, View, view_of
from regfix.errors import RegfixError
from regfix.project.files import is_header
from regfix.project.project import Project
from regfix.semantic.function import CLASSES, Function, Role
from regfix.semantic.program import Program, per_program
from regfix.source.lexing import lex
from regfix.source.syntax import ancestors, enclosing, field, text

_MAIN = re.compile(rb"\bmain\s*\([^;{}]*\)\s*(?:try\s*)?\{")
_PASTING = re.compile(rb"(\w+)[ \t]*##[ \t]*(?=(\w+))")
_BY_NAME = (
    "hipModuleGetFunction", "cuModuleGetFunction", "cuLibraryGetKernel", "cudaLibraryGetKernel",
    "dlsym",
)  # fmt: skip
# A name that more units than this can see is not followed.
_MOST_UNITS = 64


@dataclass(frozen=True)
class Sight:
    views: tuple[View, ...]
    # Why there may be uses outside `views`.
    gap: Unproven | None


def sight(definition: Site) -> Sight:
    """`definition` is the name, where it is defined."""
    key = (Sight, definition.file.path, definition.node.start_byte)
    if key not in definition.view.derived:
        definition.view.derived[key] = _sight(definition)
    result: Sight = definition.view.derived[key]
    return result


def definitions_of(view: View, name: str) -> list[Function]:
    """The functions that a call by this name may run: the unit's own, else those it declares."""
    if own := view.functions_named(name):
        return own
    if not any(declared_function(site.node) for site in view.sites(name)):
        return []
    others, _ = _views(view.project, _roots(view.project, view.project.mentions(name)))
    return [function for other in others for function in other.functions_named(name)]


def _sight(definition: Site) -> Sight:
    home, name, path = definition.view, text(definition.node), definition.file.path
    project = home.project
    is_internal = _is_internal(definition)
    naming = [path] if is_internal else [path, *project.mentions(name), *_pasting(home, name)]
    roots = [root for root in _roots(project, naming) if root != home.unit.path]
    if _has_main(home):
        # Another program can only use this one's code by including it.
        sharing = set(project.includers(path))
        roots = [r for r in roots if r in sharing or not _defines_main(project, r)]
    others, gap = _views(project, roots)
    views = (home, *(view for view in others if _shares(view, definition)))
    gap = gap or next(_gaps(views, name), None)
    is_private = is_internal and not is_header(path) and not project.includers(path)
    if not gap and not is_private and not any(map(_is_linked_to_main, views)):
        gap = Unproven(f"the project holds no `main` for `{name}`, so other code may use it")
    return Sight(views, gap)


def _is_internal(definition: Site) -> bool:
    if enclosing(definition.node, CLASSES):
        return False
    around = ancestors(definition.node)
    if any(node.type == "namespace_definition" and not field(node, "name") for node in around):
        return True
    owner = enclosing(definition.node, ("function_definition", "declaration")) or definition.node
    start = definition.file.start_of(owner)
    return bool(re.search(rb"\bstatic\b", definition.file.code[start : definition.node.start_byte]))


def _roots(project: Project, paths: list[Path]) -> list[Path]:
    """The files that a compiler would be given, to see these."""
    found = {file for path in paths for file in (path, *project.includers(path))}
    return sorted(file for file in found if not project.includers(file))


def _views(project: Project, roots: list[Path]) -> tuple[list[View], Unproven | None]:
    if len(roots) > _MOST_UNITS:
        return [], Unproven(f"more than {_MOST_UNITS} files can name it")
    views, gap = [], None
    for root in roots:
        try:
            views.append(view_of(project, root))
        except RegfixError as error:
            gap = Unproven(f"a file that may name it cannot be read ({error})")
    return views, gap


def _pasting(home: View, name: str) -> list[Path]:
    return [
        path
        for path, halves in _pasted_halves(home.project).items()
        if any(name.startswith(first) or name.endswith(last) for first, last in halves)
    ]


def _pasted_halves(project: Project) -> dict[Path, list[tuple[str, str]]]:
    if _PASTING not in project.derived:
        found = ((path, _PASTING.findall(_read(project, path))) for path in project.sources())
        project.derived[_PASTING] = {
            path: [(a.decode(), b.decode()) for a, b in halves] for path, halves in found if halves
        }
    result: dict[Path, list[tuple[str, str]]] = project.derived[_PASTING]
    return result


def _shares(view: View, definition: Site) -> bool:
    """Whether the name can mean our definition there, rather than one of that unit's own."""
    name = text(definition.node)
    if definition.file.path in view.paths:
        return True
    if not declared_function(definition.node):
        theirs = (d for d in declarations(view, name) if not d.owner and not d.is_constant)
        is_member = enclosing(definition.node, CLASSES)
        return not is_member and any("static" not in d.words for d in theirs)
    own = {signature(function.declarator) for function in view.functions_named(name)}
    declarators = [d for site in view.sites(name) if (d := declared_function(site.node))]
    if own:
        return any(signature(declarator) not in own for declarator in declarators)
    calls = re.compile(rb"\s*[<(,]")
    is_called = any(calls.match(s.file.code, s.node.end_byte) for s in view.sites(name))
    return bool(declarators or is_called) and not _has_nearer(view, definition)


def _has_nearer(view: View, definition: Site) -> bool:
    """Whether the unit is in another program's folder, as foo-hip/ is beside foo-cuda/."""
    project, name = view.project, text(definition.node)
    theirs, ours = view.unit.path.parent, definition.view.unit.path.parent
    mains = {path.parent for path in project.mentions("main") if _defines_main(project, path)}
    if theirs == ours or not {theirs, ours} <= mains:
        return False
    beside, _ = _views(project, [path for path in project.mentions(name) if path.parent == theirs])
    return any(other.functions_named(name) for other in beside)


def _gaps(views: tuple[View, ...], name: str) -> Iterator[Unproven]:
    project = views[0].project
    for view in views:
        shown = project.display(view.unit.path)
        for header in view.unit.missing_headers:
            yield Unproven(f"{shown} includes {header}, which was not found and may use `{name}`")
        for site in view.hidden_uses(name):
            yield Unproven(f"the macro `{text(site.node)}` at {site.where} may stand for `{name}`")
        if view.may_paste(name):
            yield Unproven(f"a macro in {shown} may paste the name `{name}` together")
    if any(project.mentions(function) for function in _BY_NAME):
        quoted = re.compile(rb'"(?:_Z\w*\d)?%b(?:[A-Z]\w*|[a-z]+)?"' % re.escape(name.encode()))
        for path in project.sources():
            if quoted.search(_read(project, path)):
                yield Unproven(f"{project.display(path)} may look `{name}` up by its name")


def _read(project: Project, path: Path) -> bytes:
    try:
        return project.read(path)
    except RegfixError:
        return b""


def _defines_main(project: Project, path: Path) -> bool:
    data = _read(project, path)
    return b"main" in data and bool(_MAIN.search(lex(data).code))


@per_program
def _has_main(view: Program) -> bool:
    return any(_defines_main(view.project, path) for path in view.paths)


@per_program
def _is_linked_to_main(start: Program) -> bool:
    """Whether a chain of calls between files leads here from a `main`."""
    project, reached = start.project, [start]
    for view in reached:
        if _has_main(view):
            return True
        own = [f for f in view.functions_in(view.unit.path) if f.role is not Role.DEVICE]
        for name in sorted({f.name for f in own if "static" not in f.specifiers}):
            roots = [root for root in _roots(project, project.mentions(name)) if len(reached) < 16]
            callers = (v for v in _views(project, roots)[0] if v not in reached)
            reached += [v for v in callers if v.sites(name) and not v.functions_named(name)]
    return False
