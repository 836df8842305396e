"""A translation unit with its macros opened, and places in it."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tree_sitter import Node

from regfix.analysis.host.expansion import Expander
from regfix.gpu.targets import Dialect
from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.semantic.function import Function
from regfix.semantic.program import Program
from regfix.source.decorations import Position, blanked_macros
from regfix.source.file import SourceFile, parse
from regfix.source.lexing import lex
from regfix.source.syntax import ancestors, enclosing, field, text, walk


@dataclass(frozen=True)
class Unproven:
    # A clause that can follow "because", naming the place.
    reason: str


@dataclass(frozen=True)
class Site:
    view: View
    file: SourceFile
    node: Node
    # The calls through which this code was entered, outermost first; empty stands for any.
    calls: tuple[Call, ...] = ()

    def at(self, node: Node) -> Site:
        return replace(self, node=node)

    @cached_property
    def function(self) -> Function | None:
        return self.view.function_around(self.file, self.node.start_byte)

    @property
    def line(self) -> int:
        return self.file.line(self.node.start_byte)

    @property
    def where(self) -> str:
        return f"{self.view.project.display(self.file.path)}:{self.line}"

    @property
    def is_garbled(self) -> bool:
        return any(node.is_error for node in ancestors(self.node))


@dataclass(frozen=True)
class Call:
    site: Site
    arguments: tuple[Node, ...]
    # The name that is called, with any template arguments.
    callee: Site


class View(Program):
    """Its files have the lines of the user's, but other offsets: they are read, never edited."""

    def __init__(self, project: Project, unit: Unit) -> None:
        super().__init__(project, unit, libclang=False)
        self._opened: dict[Path, SourceFile] = {}
        self._outermost: dict[SourceFile, list[Function]] = {}
        self._known = blanked_macros(self.macros, b"\n".join(map(project.read, self.paths)))
        kept = {macro.name for macro in self._known if macro.position is Position.DECORATION}
        self._expander = Expander(self.macros, kept)
        self._sites: dict[tuple[str, Path], list[Site]] = {}

    def file(self, path: Path) -> SourceFile:
        if path not in self._opened:
            dialect = Dialect.SYCL if self.dialect is Dialect.SYCL else Dialect.CUDA
            file = parse(path, self._texts[path], dialect, self._known)
            if (mended := _with_initializers(file)) != file.data:
                file = parse(path, mended, dialect, self._known)
            self._opened[path] = file
        return self._opened[path]

    def paths_naming(self, name: str) -> list[Path]:
        return self._paths_by_word.get(name.encode(), [])

    def function_around(self, file: SourceFile, offset: int) -> Function | None:
        """The outermost one, counting its parameters and member initializers."""
        if file not in self._outermost:
            functions = self.functions_in(file.path)
            self._outermost[file] = [f for f in functions if f.file is file and not f.is_lambda]
        found = self._outermost[file]
        index = bisect_right(found, offset, key=lambda function: function.node.start_byte)
        return found[index - 1] if index and offset < found[index - 1].node.end_byte else None

    def sites(self, name: str, only: Path | None = None) -> list[Site]:
        """Every place outside directives where this identifier stands."""
        paths = [path for path in self.paths_naming(name) if only in (None, path)]
        for path in paths:
            if (name, path) not in self._sites:
                self._sites[name, path] = list(self._find(self.file(path), name))
        return [site for path in paths for site in self._sites[name, path]]

    def hidden_uses(self, name: str, only: Path | None = None) -> list[Site]:
        """The uses of macros that could not be opened, and that may stand for this name."""
        return [site for macro in self._hiders.get(name, ()) for site in self.sites(macro, only)]

    def may_paste(self, name: str) -> bool:
        return bool(self._texts) and any(p.fullmatch(name) for p in self._expander.pasted)

    def site_of(self, function: Function) -> Site:
        return Site(self, function.file, function.name_node or function.node)

    def _find(self, file: SourceFile, name: str) -> Iterator[Site]:
        word = re.escape(name.encode())
        hidden = file.lexed.directives, [(d.start, d.end) for d in file.decorations]
        for match in re.finditer(rb"%b(?!\w)(?<!\w%b)" % (word, word), file.code):
            start = match.start()
            node = file.root.descendant_for_byte_range(*match.span())
            if node and not any(_covers(ranges, start) for ranges in hidden):
                yield Site(self, file, node)

    @cached_property
    def _texts(self) -> dict[Path, bytes]:
        return {p: self._expander.expand_file(p, self.project.read(p)) for p in self.paths}

    @cached_property
    def _paths_by_word(self) -> dict[bytes, list[Path]]:
        found = defaultdict(list)
        for path, data in self._texts.items():
            for word in set(re.findall(rb"[A-Za-z_]\w*", lex(data).code)):
                found[word].append(path)
        return found

    @cached_property
    def _hiders(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for macro in self.macros:
            for name in self.macros.names_behind([macro]) - {macro}:
                found[name].append(macro)
        return found


def view_of(project: Project, path: Path, unit: Unit | None = None) -> View:
    """The view of any source, plain C++ too. It is kept with the project."""
    views: dict[Unit, View] = project.derived.setdefault(View, {})
    unit = unit or project.unit(path) or _plain_unit(project, path)
    if unit not in views:
        views[unit] = View(project, unit)
    return views[unit]


def _covers(ranges: Sequence[tuple[int, int]], offset: int) -> bool:
    index = bisect_right(ranges, offset, key=lambda each: each[0])
    return index > 0 and offset < ranges[index - 1][1]


def _plain_unit(project: Project, path: Path) -> Unit:
    found = [path]
    for file in found:
        found += [header for header in project.includes(file) if header not in found]
    return Unit(path, Dialect.CUDA, path.parent, headers=tuple(found[1:]))


def _with_initializers(file: SourceFile) -> bytes:
    """The grammar reads `dim3 block(X, Y);` as a prototype, but not `dim3 block((X), Y);`."""
    data = file.data
    found = [node for node in walk(file.root, skip=_NO_DECLARATIONS) if _is_initializer(node)]
    for declarator in reversed(found):
        first = (field(declarator, "parameters") or declarator).named_children[0]
        start, end = first.start_byte, first.end_byte
        data = b"%b(%b)%b" % (data[:start], data[start:end], data[end:])
    return data


_NO_DECLARATIONS = ("function_declarator", "binary_expression", "initializer_list")


def _is_initializer(node: Node) -> bool:
    listed = field(node, "parameters") if node.type == "function_declarator" else None
    if not listed or not listed.named_children or not (owner := enclosing(node, ("declaration",))):
        return False
    name, first = field(node, "declarator"), listed.named_children[0]
    if not name or name.type != "identifier" or enclosing(node, ("init_declarator",)):
        return False
    is_typed = re.search(r"\w\s+\w|[*&]\s*$|^(?:void|int|float|double|char)\b", text(first))
    is_local = enclosing(owner, ("compound_statement",)) is not None
    return not is_typed and (is_local or text(field(owner, "type")) == "dim3")
