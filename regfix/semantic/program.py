"""One translation unit with its headers: its functions, and which kernels reach them."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar

from regfix.analysis.sycl import kernels as sycl
from regfix.gpu.targets import Dialect
from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.semantic.function import Function, Role
from regfix.source.decorations import blanked_macros
from regfix.source.file import SourceFile, parse
from regfix.source.lexing import lex
from regfix.source.macros import Macros
from regfix.source.syntax import field, walk


class Program:
    """Holds the code of every `#if` branch. Headers are parsed when first asked about."""

    def __init__(self, project: Project, unit: Unit, *, libclang: bool = True) -> None:
        self.project = project
        self.unit = unit
        self.dialect = unit.dialect
        self.paths = (unit.path, *unit.headers)
        # Without libclang, whatever only it could tell is unknown.
        self.libclang = libclang
        self.derived: dict[object, Any] = {}
        self._files: dict[Path, SourceFile] = {}
        self._functions: dict[Path, list[Function]] = {}
        self._named: dict[str, list[Function]] = {}
        self._reach: dict[Function, list[Function]] = {}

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
        return [f for f in self.functions if f.role in (Role.KERNEL, Role.KERNEL_BODY)]

    def role_of(self, function: Function) -> Role:
        if self.dialect is Dialect.SYCL:
            return self._sycl_role(function)
        if "__global__" in function.specifiers:
            return Role.KERNEL
        if "__device__" not in function.specifiers:
            return Role.HOST
        return Role.KERNEL_BODY if function.is_lambda else Role.DEVICE

    def reach(self, kernel: Function) -> list[Function]:
        """The kernel, then every device function that it may call by name, directly or not."""
        if kernel not in self._reach:
            self._reach[kernel] = self._called_from([kernel], lambda f: f.role is Role.DEVICE)
        return self._reach[kernel]

    def kernels_reaching(self, function: Function) -> list[Function]:
        return [kernel for kernel in self.kernels if function in self.reach(kernel)]

    def _called_from(
        self, roots: list[Function], may_be: Callable[[Function], bool]
    ) -> list[Function]:
        reached = dict.fromkeys(roots)
        pending = list(roots)
        while pending:
            for name in sorted(pending.pop().names_used):
                for callee in self.functions_named(name):
                    if callee not in reached and may_be(callee):
                        reached[callee] = None
                        pending.append(callee)
        return list(reached)

    def _sycl_role(self, function: Function) -> Role:
        """A SYCL device function is any that a kernel calls. The host may call it too."""
        if self._is_sycl_kernel(function):
            return Role.KERNEL_BODY
        is_marked = "SYCL_EXTERNAL" in function.specifiers or sycl.takes_group_item(
            function.declarator
        )
        return Role.DEVICE if is_marked or function in self._sycl_device_code else Role.HOST

    def _is_sycl_kernel(self, function: Function) -> bool:
        if function.name != "operator()" or not function.qualifiers:
            return function.is_lambda
        is_launched = function.qualifiers[-1] in self._launched_classes
        return is_launched or sycl.takes_work_item(function.declarator, of_a_group=True)

    @cached_property
    def _launched_classes(self) -> set[str]:
        return {
            sycl.functor_name(value)
            for host in self.functions
            if host.names_used & sycl.LAUNCHERS
            for call in sycl.launch_calls(host.body)
            for value in sycl.launched_values(call, host.scopes)
        }

    @cached_property
    def _sycl_device_code(self) -> set[Function]:
        kernels = list(filter(self._is_sycl_kernel, self.functions))
        host_only = sycl.LAUNCHERS | {"queue", "main"}
        return set(self._called_from(kernels, lambda f: f.names_used.isdisjoint(host_only)))

    @cached_property
    def _words(self) -> dict[Path, set[bytes]]:
        word = re.compile(rb"\w+")
        return {path: set(word.findall(lex(self.project.read(path)).code)) for path in self.paths}

    def _find_functions(self, file: SourceFile) -> Iterator[Function]:
        is_sycl = self.dialect is Dialect.SYCL
        for node in walk(file.root, skip=("function_definition", "init_declarator")):
            if node.type == "function_definition" and (body := field(node, "body")):
                function = Function(self, file, node, body)
                if function.name_node:
                    yield function
                    yield from (self._sycl_lambdas if is_sycl else self._device_lambdas)(function)
            elif is_sycl and node.type == "lambda_expression" and sycl.launch_around(node):
                # The function around it does not parse, as when an `#if` holds half a block.
                yield Function(self, file, node, field(node, "body") or node)

    def _sycl_lambdas(self, host: Function) -> Iterator[Function]:
        code = host.file.code[host.body.start_byte : host.body.end_byte]
        if sycl.MAY_HOLD_KERNEL.search(code) and not sycl.takes_group_item(host.declarator):
            for node in sycl.kernel_lambdas(host.body, host.scopes):
                if body := field(node, "body"):
                    yield Function(self, host.file, node, body)

    def _device_lambdas(self, host: Function) -> Iterator[Function]:
        marks = host.file.decorations_in(host.body.start_byte, host.body.end_byte)
        if not any("__device__" in mark.words for mark in marks) or host.role is not Role.HOST:
            return
        end = 0
        for node in walk(host.body):
            body = field(node, "body") if node.type == "lambda_expression" else None
            if body and node.start_byte >= end:
                function = Function(self, host.file, node, body)
                if function.role is Role.KERNEL_BODY:
                    end = node.end_byte
                    yield function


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
