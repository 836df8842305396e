"""Calls of the math library that a rule may rewrite."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tree_sitter import Node

from regfix.analysis.declarations import Declared, Entity, Site, is_in_reach, lookup_name
from regfix.analysis.mathlib import library_call
from regfix.analysis.numerics.precision import number_types
from regfix.analysis.value_macros import is_in_opaque_macro
from regfix.gpu.targets import Dialect
from regfix.semantic.function import Function, per_function
from regfix.semantic.types import builtin
from regfix.source.lexing import lex
from regfix.source.syntax import arguments, callee_name, enclosing, field, find, text

_CUDA_NAME = re.compile(rb"\bcuda")
_UNEVALUATED = frozenset({"decltype", "sizeof_expression", "static_assert_declaration"})


class MathCall(NamedTuple):
    node: Node
    name: str
    arguments: tuple[Node, ...]
    # As `library_call` gives it.
    qualifier: str = ""


def math_calls(function: Function, names: Collection[str]) -> Iterator[MathCall]:
    """In source order. Those passed to a macro that does more than compute are left out."""
    names = {
        name for name in names if name in function.names_used and not _is_imported(function, name)
    }
    if not names:
        return
    for call in find(function.body, "call_expression"):
        name = callee_name(call)
        if name not in names or not _reaches_library(function, call):
            continue
        is_hidden = enclosing(call, _UNEVALUATED) or is_in_opaque_macro(function.program, call)
        if not is_hidden:
            qualifier, _ = library_call(Site.of(function), call) or ("", name)
            yield MathCall(call, name, tuple(arguments(call)), qualifier)


def _reaches_library(function: Function, call: Node) -> bool:
    """Also where the project has a function of that name, if a number can never reach it."""
    site, name, given = Site.of(function), callee_name(call), arguments(call)
    if library := library_call(site, call):
        return library[1] == name
    if text(field(call, "function")) != name or name in function.program.macros:
        return False
    own = lookup_name(site, name, call)
    if not all(
        d.scope is None and (not is_in_reach(site, call, d) or _takes_vector(d)) for d in own
    ):
        return False
    return all(number_types(function, argument) for argument in given)


def _takes_vector(declared: Declared) -> bool:
    """Whether it is a global overload for a type such as `float3`."""
    first = next(find(declared.declarator, "parameter_declaration"), None)
    type_ = builtin(text(field(first, "type")))
    is_global = declared.entity is Entity.FUNCTION and not declared.owners
    return is_global and type_ is not None and type_.length is not None


def _is_imported(function: Function, name: str) -> bool:
    """Whether `using other::name` brings in a function from outside the project."""
    pattern = re.compile(
        rb"\busing\s+(?!(?:::)?(?:std|(?:cl::)?sycl)\s*::)[\w:]+::%s\b" % name.encode()
    )
    program = function.program
    return any(pattern.search(program.file(path).code) for path in program.paths_naming(name))


def is_library_name(function: Function, name: str, at: Node) -> bool:
    """Whether a new call of this name would reach the library."""
    return name not in function.program.macros and not lookup_name(Site.of(function), name, at)


@per_function
def is_for_nvcc_alone(function: Function) -> bool:
    """Whether something shows that it is CUDA, and nothing that clang builds it too."""
    program = function.program
    if program.dialect is not Dialect.CUDA or "clang" in " ".join(program.unit.compiler):
        return False
    marks = ("__HIPCC__", "__HIP__", "hip_runtime", "__HIP_PLATFORM_AMD__", "__clang__")
    # A file of kernels alone passes for CUDA, though a HIP program may include it.
    codes = (lex(program.project.read(path)).code for path in program.paths)
    is_cuda = "nvcc" in " ".join(program.unit.compiler) or any(map(_CUDA_NAME.search, codes))
    return is_cuda and not any(map(program.paths_naming, marks))
