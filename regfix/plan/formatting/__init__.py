"""Lays out the lines that a patch changes as their project would. Only white space changes."""

from regfix.plan.formatting import clang_format
from regfix.plan.formatting.alignment import realigned
from regfix.plan.formatting.wrapping import wrapped
from regfix.plan.patch import FilePatch


def formatted(file: FilePatch) -> FilePatch:
    return clang_format.formatted(file) or wrapped(realigned(file))
