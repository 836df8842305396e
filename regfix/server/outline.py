"""Where the kernels are in a document, as its text now stands."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from regfix.dialects import program_of
from regfix.project.project import Project
from regfix.source.edit import Span


@dataclass(frozen=True)
class Kernel:
    name: str
    # Tells overloads apart, and stays the same when lines move.
    key: str
    line: int
    span: Span
    name_span: Span


@dataclass(frozen=True)
class Outline:
    kernels: tuple[Kernel, ...] = ()
    # The project's files that the document includes.
    headers: tuple[Path, ...] = ()

    def kernel_at(self, offset: int) -> Kernel | None:
        return next((k for k in self.kernels if k.span.start <= offset <= k.span.end), None)


def outline(project: Project, path: Path) -> Outline:
    unit = project.unit(path)
    if unit is None:
        return Outline()
    seen: Counter[str] = Counter()
    kernels = []
    program = program_of(project, unit)
    for function in filter(program.language.is_kernel, program.functions_in(path)):
        seen[function.name] += 1
        key = f"{function.name}#{seen[function.name]}"
        name_span = function.file.span(function.name_node or function.node.children[0])
        kernels.append(Kernel(function.name, key, function.line, function.span, name_span))
    return Outline(tuple(kernels), unit.headers)
