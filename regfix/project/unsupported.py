"""Recognises the kernels and the compilers that regfix does not handle, so as to say so."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from regfix.project import files
from regfix.project.discovery import walk
from regfix.project.project import Project
from regfix.project.unit import Unit
from regfix.source.lexing import lex

_OPENCL_SUFFIXES = (".cl", ".clcpp", ".ocl")
_IN_STRINGS = "Kernels in strings"
_KERNEL = re.compile(rb"\b(?:__global__|__kernel)\s+(?:\w+(?:\([^)]*\))?\s+)*?void\b")
# The word comes first, so that a file without it costs no regular expression.
_IN_CODE = (
    ("OpenCL kernels", b"__kernel", re.compile(rb"^\s*__kernel\s+\w", re.M)),
    ("OpenMP offload regions", b"target", re.compile(rb"(?i)(?:pragma\s+|!\$)omp\s+target\b")),
    ("OpenACC regions", b"acc", re.compile(rb"(?i)(?:pragma\s+|!\$)acc\s+(?:parallel|kernels)")),
    ("Kernels in Python", b".jit", re.compile(rb"^\s*@(?:\w+\.)?(?:triton|cuda)\.jit", re.M)),
    ("Kernels in Fortran", b"global", re.compile(rb"(?im)^\s*attributes\s*\(\s*global")),
)
_COMPILERS = {
    "nvc++": re.compile(r"(?:nv|pg)c\+\+"),
    "AdaptiveCpp": re.compile(r"acpp|syclcc\S*|--(?:acpp|hipsycl|opensycl)-.*"),
}
_MOST_NAMED = 3


def unsupported_kernels(project: Project, paths: Iterable[Path]) -> list[str]:
    """One sentence for each kind that these files and folders hold."""
    paths = list(map(files.canonical, paths))
    others = (
        each for path in paths if path.is_dir() for each in walk(path, project.root, _is_other)
    )
    found = defaultdict(list)
    for path in sorted({*project.expand(paths), *(p for p in others if not project.excluded(p))}):
        for kind in _kinds(path, b"" if files.is_oversized(path) else project.text(path)):
            found[kind].append(files.display(path))
    return [
        f"{kind} are not supported, and were passed over: {', '.join(names[:_MOST_NAMED])}{more}"
        for kind, names in found.items()
        for more in [f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)]
    ]


def unsupported_compiler(unit: Unit) -> str | None:
    """By its program, or by its flags where a launcher puts it in another's place."""
    words = [*(Path(word).name for word in unit.compiler[:1]), *unit.flags]
    return next(
        (name for name, form in _COMPILERS.items() if any(map(form.fullmatch, words))), None
    )


def _is_other(path: Path) -> bool:
    return files.is_script(path) or path.suffix in _OPENCL_SUFFIXES


def _kinds(path: Path, data: bytes) -> Iterator[str]:
    if path.suffix in _OPENCL_SUFFIXES:
        yield _IN_CODE[0][0]
        return
    is_script, lower = files.is_script(path), data.lower()
    likely = [(kind, form) for kind, word, form in _IN_CODE if word in lower and form.search(data)]
    if not likely and not _KERNEL.search(data):
        return
    # `code` has neither comments nor what strings hold, and `text` has the latter.
    code, text = (data, data) if is_script else (lex(data).code, lex(data).text)
    yield from (kind for kind, form in likely if form.search(code))
    if len(_KERNEL.findall(text)) > (0 if is_script else len(_KERNEL.findall(code))):
        yield _IN_STRINGS
