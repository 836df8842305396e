"""One translation unit with its headers: its functions as they are written, and its models."""

import re
import threading
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.semantic.configurations import AS_BUILT, Conditions, Configuration
from regfix.semantic.derived import derived
from regfix.semantic.explicit_instantiations import references
from regfix.semantic.function import Function, Role
from regfix.semantic.layers import kernels_running
from regfix.semantic.model import Model
from regfix.semantic.programming_model import ProgrammingModel
from regfix.source.decorations import blanked_macros
from regfix.source.file import SourceFile, parse
from regfix.source.lexing import lex
from regfix.source.macros import Macros
from regfix.source.syntax import field, walk

_INCLUDE = re.compile(rb"#\s*include\s*[\"<]([^\">]+)")
# Editors split a launch's brackets, and nvcc lets them.
_SPLIT_LAUNCH = re.compile(rb"(?<!operator)(<[ \t]*<[ \t]*<)([^;{}]*?)(>[ \t]*>[ \t]*>)(?=\s*\()")
# Of one unit. The budget is in clang's nodes, with four bytes of text as one.
_FEWEST_PARSES, _MOST_PARSES, _PARSING_BUDGET = 2, 32, 1_500_000
# With a library's launches, such as Kokkos's, a parse costs a third of a compile.
_MOST_LIBRARY_PARSES = 4


class Program:
    """Holds the code of every `#if` branch. Headers are parsed when first asked about."""

    def __init__(self, project: Project, unit: Unit, language: ProgrammingModel) -> None:
        self.project = project
        self.unit = unit
        self.dialect = unit.dialect
        self.paths = (unit.path, *unit.headers)
        self.language = language
        self.derived: dict[object, Any] = {}
        self._models: dict[Configuration, Model] = {}
        self._lock = threading.Lock()

    @cached_property
    def macros(self) -> Macros:
        return Macros(((path, self.project.read(path)) for path in self.paths), self.unit.flags)

    @derived
    def file(self, path: Path) -> SourceFile:
        data = self.project.read(path)
        return parse(path, data, self.dialect, blanked_macros(self.macros, data))

    def code(self, path: Path) -> bytes:
        """Of any file of the project, without comments and the insides of strings."""
        return lex(self.project.text(path)).code

    def paths_naming(self, name: str) -> list[Path]:
        """The files whose code holds this identifier."""
        return [path for path in self.paths if name.encode() in self._words[path]]

    @derived
    def functions_in(self, path: Path) -> list[Function]:
        """Its function definitions, and the lambdas in host code that may run on the device."""
        return list(self._find_functions(self.file(path)))

    @cached_property
    def functions(self) -> list[Function]:
        return [function for path in self.paths for function in self.functions_in(path)]

    @derived
    def functions_named(self, name: str) -> list[Function]:
        """Every overload, in any namespace or class."""
        word = "operator" if re.match(r"operator\b", name) else name.lstrip("~")
        near = (each for path in self.paths_naming(word) for each in self.functions_in(path))
        return [function for function in near if not function.is_lambda and function.name == name]

    def function_at(
        self, file: SourceFile, offset: int, *, outermost: bool = False
    ) -> Function | None:
        around = [
            function
            for function in self.functions_in(file.path)
            if function.body.start_byte <= offset < (function.macro_use or function.body).end_byte
        ]
        # A lambda that no kernel runs belongs to the function around it.
        inner = (each for each in around[:0:-1] if not outermost and each.role is not Role.HOST)
        return next(inner, around[0]) if around else None

    @cached_property
    def kernels(self) -> list[Function]:
        """With the lambdas and functors that clang shows to be launched."""
        return [f for f in self.functions if self.language.is_kernel(f) or kernels_running(f)]

    def model(self, configuration: Configuration = AS_BUILT) -> Model:
        """Clang is started when the model is first asked something."""
        with self._lock:
            if configuration not in self._models:
                self._models[configuration] = self._new_model(configuration)
            return self._models[configuration]

    def can_afford(self, configurations: Collection[Configuration]) -> bool:
        """Each is one more parse of the whole unit, so a large unit gets few."""
        cost = self.model().sizes.total() + sum(map(len, self.model().files.values())) // 4
        has_library = any(kernel.is_library for kernel in self.model().kernel_entries)
        limit = _MOST_LIBRARY_PARSES if has_library else _MOST_PARSES
        most = min(max(_PARSING_BUDGET // (cost + 1), _FEWEST_PARSES), limit)
        with self._lock:
            new = set(configurations) - self._models.keys()
            return not new or len(new) + len(self._models) <= most

    @cached_property
    def conditions(self) -> Conditions:
        return Conditions({path: self.project.read(path) for path in self.paths})

    def as_built(self, test: str) -> bool | None:
        return self.conditions.as_built(test, self.model().skipped, self.model().included)

    @derived
    def occurrences(self, name: str) -> list[tuple[Path, int]]:
        """Where it is written outside directives, or a macro is that may expand to it."""
        macros = self.macros
        return [
            (path, use.start())
            for word in (name, *(each for each in macros if name in macros.names_behind([each])))
            for path in self.paths_naming(word)
            for lexed in [lex(self.project.read(path))]
            for use in re.finditer(rb"\b%b\b" % re.escape(word.encode()), lexed.code)
            if not any(start <= use.start() < end for start, end in lexed.directives)
        ]

    @derived
    def includes(self, path: Path) -> list[tuple[Path, int]]:
        """The project's headers that each `#include` in a file may name, with its offset."""
        lines = _INCLUDE.finditer(lex(self.project.read(path)).text)
        named = ((Path(line[1].decode()).name, line.start()) for line in lines)
        return [
            (each, offset) for name, offset in named for each in self.paths if each.name == name
        ]

    def where(self, path: Path, offset: int) -> str:
        line = self.project.read(path).count(b"\n", 0, offset) + 1 if path in self.paths else None
        return f"{self.project.display(path)}:{line}" if line else path.name

    def sibling(self, unit: Unit) -> "Program":
        """Another unit of the project, read in the same programming model."""
        known: dict[Unit, Program] = self.project.derived.setdefault(Program, {})
        if unit == self.unit:
            return self
        known.setdefault(self.unit, self)
        return known.get(unit) or known.setdefault(unit, Program(self.project, unit, self.language))

    def _new_model(self, configuration: Configuration) -> Model:
        files = self.conditions.rewritten(configuration)
        files = {path: _with_whole_brackets(data) for path, data in files.items()}
        files[self.unit.path] += b"\n\n" + b"\n".join(self._explicit_instantiations)
        # A macro that a branch only tests may be used in it too.
        holding = (test for test, holds in configuration if holds)
        tested = (re.fullmatch(r"defined\(([A-Za-z]\w*)\)", test) for test in holding)
        defines = sorted(f"-D{n[1]}=32" for n in tested if n and n[1] not in self.macros)
        is_cached = self.project.settings.cache and not self.project.buffers
        return Model(self.unit, files, defines, is_cached=is_cached)

    @cached_property
    def _explicit_instantiations(self) -> list[bytes]:
        files = map(self.file, self.paths if self.paths_naming("template") else ())
        return [text for file in files for text in references(file, self.macros)]

    @cached_property
    def _words(self) -> dict[Path, set[bytes]]:
        return {path: set(re.findall(rb"\w+", self.code(path))) for path in self.paths}

    def _find_functions(self, file: SourceFile) -> Iterator[Function]:
        for node in walk(file.root, skip=("function_definition", "init_declarator")):
            if node.type == "function_definition" and (body := field(node, "body")):
                function = Function(self, file, node, body)
                if function.name_node:
                    yield function
                    for found in self.language.device_lambdas(function):
                        yield Function(self, file, found, field(found, "body") or found)
            elif node.type == "lambda_expression" and self.language.is_stray_kernel(node):
                # The function around it does not parse, as when an `#if` holds half a block.
                yield Function(self, file, node, field(node, "body") or node)


def _with_whole_brackets(data: bytes) -> bytes:
    """`<< <` and `>> >` as clang wants them, at the same offsets."""
    text = bytearray(data)
    for launch in _SPLIT_LAUNCH.finditer(lex(data).code):
        text[slice(*launch.span(1))] = b"<<<".ljust(len(launch[1]))
        text[slice(*launch.span(3))] = b">>>".rjust(len(launch[3]))
    return bytes(text)
