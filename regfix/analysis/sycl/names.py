"""The ways to spell SYCL's namespace, and the library's types that the analysis knows."""

import re

from regfix.gpu.targets import Dialect
from regfix.semantic.program import Program, per_program
from regfix.source.lexing import lex

_ALIAS = re.compile(rb"\bnamespace\s+(\w+)\s*=\s*([\w:\s]+);")
_OWN = ("sycl", "cl::sycl")


def is_sycl(program: Program) -> bool:
    return program.dialect is Dialect.SYCL


def names_sycl(program: Program, qualifier: str) -> bool:
    """Whether a qualifier such as `cl::sycl::` is SYCL's own namespace, wherever it stands."""
    written = qualifier.replace(" ", "").strip(":")
    return is_sycl(program) and aliases(program).get(written, {written}) <= set(_OWN)


@per_program
def aliases(program: Program) -> dict[str, set[str]]:
    """What each namespace alias stands for, in any scope."""
    found: dict[str, set[str]] = {}
    for path in program.paths_naming("namespace"):
        for name, meaning in _ALIAS.findall(lex(program.project.read(path)).code):
            found.setdefault(name.decode(), set()).add("".join(meaning.decode().split()).strip(":"))
    return found
