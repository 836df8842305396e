"""Tells the compiler to inline a device function, or not to, or that it may run it itself."""

import re

from regfix.gpu.targets import Dialect
from regfix.project.files import is_header
from regfix.rewrite.portability import is_portable
from regfix.semantic.call_graph import is_recursive
from regfix.semantic.function import CLASSES, Function, Role
from regfix.semantic.linkage import is_used_elsewhere
from regfix.semantic.prototypes import has_hidden_prototype, prototypes_of
from regfix.source.edit import Edit, Span
from regfix.source.syntax import enclosing, field

_FORCED = frozenset({"__forceinline__", "__forceinline", "always_inline"})
_KEPT_OUT = frozenset({"__noinline__", "noinline"})


def force_inline_edit(function: Function) -> Edit | None:
    words = function.specifiers
    if not _takes_specifiers(function) or words & _FORCED or is_recursive(function):
        return None
    if words & _KEPT_OUT or not _may_be_inline(function):
        return None
    if words.isdisjoint(("inline", "__inline__", "__inline")):
        return _added(function, b"__forceinline__")
    inline = _written(function, rb"inline|__inline__|__inline")
    return Edit.replace(inline, b"__forceinline__") if inline else None


def no_inline_edit(function: Function) -> Edit | None:
    words = function.specifiers
    if not _takes_specifiers(function) or words & _KEPT_OUT or _is_seen_by_host_compiler(function):
        return None
    if words.isdisjoint(_FORCED):
        return _added(function, b"__noinline__")
    forced = _written(function, rb"__forceinline__")
    word = b"__noinline__" + b" inline" * ("inline" not in words)
    return Edit.replace(forced, word) if forced else None


def constexpr_edits(function: Function) -> list[Edit] | None:
    """For host and device alike, as nvcc asks of all that a constant for both calls."""
    words, path, result = function.specifiers, function.file.path, field(function.node, "type")
    is_declared = prototypes_of(function) or has_hidden_prototype(function)
    if is_declared or result is None or not _may_be_inline(function):
        return None
    edits = [] if "constexpr" in words else [Edit.insert(path, result.start_byte, b"constexpr ")]
    if "__device__" not in words or "__host__" in words:
        return edits
    device = _written(function, rb"__device__")
    return [Edit.replace(device, b"__host__ __device__"), *edits] if device else None


def _may_be_inline(function: Function) -> bool:
    """An inline function need not be emitted, so another unit could no longer link to it."""
    is_inline = "inline" in function.specifiers or enclosing(function.node, CLASSES)
    return bool(is_inline or function.template) or not is_used_elsewhere(function)


def _takes_specifiers(function: Function) -> bool:
    is_native = function.program.dialect is not Dialect.SYCL and not is_portable(function)
    return function.role is Role.DEVICE and is_native


def _is_seen_by_host_compiler(function: Function) -> bool:
    """CUDA's headers give g++ a `__device__` and a `__forceinline__`, but no `__noinline__`."""
    program = function.program
    sources = (p for p in program.project.includers(function.file.path) if not is_header(p))
    return program.dialect is Dialect.CUDA and any(path.suffix != ".cu" for path in sources)


def _added(function: Function, word: bytes) -> Edit:
    device = _written(function, rb"__device__")
    if device:
        return Edit.replace(device, b"__device__ " + word)
    # Nothing may come before a leading `[[attribute]]`.
    after = field(function.node, "type") or field(function.node, "declarator") or function.node
    return Edit.insert(function.file.path, after.start_byte, word + b" ")


def _written(function: Function, pattern: bytes) -> Span | None:
    start, end = function.span.start, (function.name_node or function.body).start_byte
    match = re.compile(rb"\b(?:%s)\b" % pattern).search(function.file.code, start, end)
    return match and Span(function.file.path, *match.span())
