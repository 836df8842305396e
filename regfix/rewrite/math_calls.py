"""Calls of the math library that a rule may rewrite."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tree_sitter import Node

from regfix.gpu.targets import Dialect
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.macro_arguments import is_in_opaque_macro, macros_in
from regfix.semantic.queries import math_function
from regfix.semantic.symbols import symbols_of
from regfix.semantic.variation import variation_of
from regfix.source.lexing import lex
from regfix.source.syntax import arguments, callee_name, find

_CUDA_NAME = re.compile(rb"\bcuda")


class MathCall(NamedTuple):
    node: Node
    name: str
    arguments: tuple[Node, ...]
    # The namespace of the function that it reaches, such as `std::`.
    qualifier: str = ""


def written_calls(function: Function, names: Collection[str]) -> Iterator[Node]:
    """By their spelling, in source order. They are only nominees."""
    if not function.names_used.isdisjoint(names):
        yield from (c for c in find(function.body, "call_expression") if callee_name(c) in names)


def math_calls(function: Function, names: Collection[str]) -> Iterator[MathCall]:
    """In source order. Those passed to a macro that does more than compute are left out."""
    for call in written_calls(function, names):
        namespace, name = math_function(function, call) or ("", "")
        is_macro = macros_in(function.program, call.named_children[0])
        if name == callee_name(call) and not is_macro and not is_in_opaque_macro(function, call):
            yield MathCall(call, name, tuple(arguments(call)), namespace)


def is_library_name(function: Function, name: str) -> bool:
    """Whether a new call of this name would reach the library."""
    is_own = name in variation_of(function.program).declared or name in function.template_parameters
    is_outer = function.owner and name in function.owner.written.by_name
    is_local = is_outer or symbols_of(function).named(name)
    return name not in function.program.macros and not is_own and not is_local


@derived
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
