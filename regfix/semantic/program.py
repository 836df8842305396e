"""One translation unit with its headers: its functions as they are written, and its models."""

import re
import threading
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar

from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.semantic.configurations import AS_BUILT, Conditions, Configuration
from regfix.semantic.explicit_instantiations import references
from regfix.semantic.function import Function
from regfix.semantic.model import Model
from regfix.semantic.programming_model import ProgrammingModel
from regfix.source.decorations import blanked_macros
from regfix.source.file import SourceFile, parse
from regfix.source.lexing import lex
from regfix.source.macros import Macros
from regfix.source.syntax import field, walk


class Program:
    """Holds the code of every `#if` branch. Headers are parsed when first asked about."""

    def __init__(self, project: Project, unit: Unit, language: ProgrammingModel) -> None:
        self.project = project
        self.unit = unit
        self.dialect = unit.dialect
        self.paths = (unit.path, *unit.headers)
        self.language = language
        self.derived: dict[object, Any] = {}
        self._files: dict[Path, SourceFile] = {}
        self._functions: dict[Path, list[Function]] = {}
        self._named: dict[str, list[Function]] = {}
        self._occurrences: dict[str, list[tuple[Path, int]]] = {}
        self._models: dict[Configuration, Model] = {}
        self._lock = threading.Lock()

    @cached_property
    def macros(self) -> Macros:
        return Macros(((path, self.project.read(path)) for path in self.paths), self.unit.flags)

    def file(self, path: Path) -> SourceFile:
        if path not in self._files:
            data = self.project.read(path)
            self._files[path] = parse(path, data, self.dialect, blanked_macros(self.macros, data))
        return self._files[path]

    def paths_naming(self, name: str) -> list[Path]:
        """The files whose code holds this identifier."""
        return [path for path in self.paths if name.encode() in self._words[path]]

    def functions_in(self, path: Path) -> list[Function]:
        """Its function definitions, and the lambdas in host code that run on the device."""
        if path not in self._functions:
            self._functions[path] = list(self._find_functions(self.file(path)))
        return self._functions[path]

    @cached_property
    def functions(self) -> list[Function]:
        return [function for path in self.paths for function in self.functions_in(path)]

    def functions_named(self, name: str) -> list[Function]:
        """Every overload, in any namespace or class."""
        if name not in self._named:
            word = "operator" if re.match(r"operator\b", name) else name.lstrip("~")
            self._named[name] = [
                function
                for path in self.paths_naming(word)
                for function in self.functions_in(path)
                if not function.is_lambda and function.name == name
            ]
        return self._named[name]

    def function_at(
        self, file: SourceFile, offset: int, *, outermost: bool = False
    ) -> Function | None:
        around = [
            function
            for function in self.functions_in(file.path)
            if function.body.start_byte <= offset < function.body.end_byte
        ]
        return around[0 if outermost else -1] if around else None

    @cached_property
    def kernels(self) -> list[Function]:
        return list(filter(self.language.is_kernel, self.functions))

    def model(self, configuration: Configuration = AS_BUILT) -> Model:
        """Clang is started when the model is first asked something."""
        with self._lock:
            if configuration not in self._models:
                self._models[configuration] = self._new_model(configuration)
            return self._models[configuration]

    @cached_property
    def conditions(self) -> Conditions:
        return Conditions({path: self.project.read(path) for path in self.paths})

    def as_built(self, test: str) -> bool | None:
        return self.conditions.as_built(test, self.model().skipped, self.model().included)

    def occurrences(self, name: str) -> Iterator[tuple[Path, int]]:
        """Where it is written outside directives, or a macro is that may expand to it."""
        if name not in self._occurrences:
            macros = self.macros
            words = [name, *(each for each in macros if name in macros.names_behind([each]))]
            self._occurrences[name] = [
                (path, use.start())
                for word in words
                for path in self.paths_naming(word)
                for lexed in [lex(self.project.read(path))]
                for use in re.finditer(rb"\b%b\b" % re.escape(word.encode()), lexed.code)
                if not any(start <= use.start() < end for start, end in lexed.directives)
            ]
        return iter(self._occurrences[name])

    def where(self, path: Path, offset: int) -> str:
        line = self.project.read(path).count(b"\n", 0, offset) + 1 if path in self.paths else None
        return f"{self.project.display(path)}:{line}" if line else path.name

    def sibling(self, unit: Unit) -> "Program":
        """Another unit of the project, read in the same programming model."""
        known: dict[Unit, Program] = self.project.derived.setdefault(Program, {})
        if unit == self.unit:
            return self
        return known.get(unit) or known.setdefault(unit, Program(self.project, unit, self.language))

    def _new_model(self, configuration: Configuration) -> Model:
        files = self.conditions.rewritten(configuration)
        files[self.unit.path] += b"\n\n" + b"\n".join(self._explicit_instantiations)
        # A macro that a branch only tests may be used in it too.
        tested = (
            re.fullmatch(r"defined\(([A-Za-z]\w*)\)", t) for t, holds in configuration if holds
        )
        defines = sorted(
            f"-D{name[1]}=32" for name in tested if name and name[1] not in self.macros
        )
        is_cached = self.project.settings.cache and not self.project.buffers
        return Model(self.unit, files, defines, is_cached=is_cached)

    @cached_property
    def _explicit_instantiations(self) -> list[bytes]:
        files = map(self.file, self.paths if self.paths_naming("template") else ())
        return [text for file in files for text in references(file, self.macros)]

    @cached_property
    def _words(self) -> dict[Path, set[bytes]]:
        word = re.compile(rb"\w+")
        return {path: set(word.findall(lex(self.project.read(path)).code)) for path in self.paths}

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


Derived = TypeVar("Derived")


def per_program(derive: Callable[[Program], Derived]) -> Callable[[Program], Derived]:
    """Keeps an analysis with its program, so that every rule shares it."""

    @wraps(derive)
    def cached(program: Program) -> Derived:
        if derive not in program.derived:
            program.derived[derive] = derive(program)
        result: Derived = program.derived[derive]
        return result

    return cached
