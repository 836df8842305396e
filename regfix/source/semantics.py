"""What libclang knows about a range of bytes. It sees one build, and any answer may be None."""

import ctypes
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from clang import cindex
from clang.cindex import Cursor, CursorKind, TranslationUnit, TypeKind

from regfix.gpu.targets import Dialect
from regfix.project.unit import Unit
from regfix.semantic import types as datatypes
from regfix.semantic.types import Kind, Type
from regfix.source.edit import Span
from regfix.source.lexing import lex

_HERE = Path(__file__).parent
# These stand empty, since the prelude takes their place.
_VENDOR_HEADERS = (
    "cuda.h", "cuda_runtime.h", "cuda_runtime_api.h", "cuda_fp16.h", "device_launch_parameters.h",
    "vector_types.h", "hip/hip_runtime.h", "hip/hip_runtime_api.h", "hip/hip_fp16.h",
)  # fmt: skip
_DIALECT_FLAGS = {
    Dialect.CUDA: ("-D__CUDACC__", "-include", str(_HERE / "prelude.h")),
    Dialect.HIP: ("-D__HIPCC__", "-include", str(_HERE / "prelude.h")),
    Dialect.SYCL: (),
}
_FLAGS = {
    "-I": "-I", "--include-path": "-I", "-isystem": "-isystem", "--system-include": "-isystem",
    "-iquote": "-iquote", "-include": "-include", "--pre-include": "-include", "-D": "-D",
    "--define-macro": "-D", "-U": "-U", "--undefine-macro": "-U", "-std": "-std=", "--std": "-std=",
}  # fmt: skip
_FLAG = re.compile("({})=?(.*)".format("|".join(_FLAGS)), re.S)
_LAUNCH = re.compile(rb"(?<!operator)<<<[^;]*?>>>(?=[\s\\]*\()")
_KEEP_GOING = 0x200
_KEPT_UNITS = 2
_FUNCTIONS = (CursorKind.FUNCTION_DECL, CursorKind.CXX_METHOD, CursorKind.CONSTRUCTOR)
_USES = (CursorKind.DECL_REF_EXPR, CursorKind.MEMBER_REF_EXPR, CursorKind.CALL_EXPR)
_CONVERSIONS = (CursorKind.CONSTRUCTOR, CursorKind.CONVERSION_FUNCTION)
_INTEGER_RESULT, _FLOAT_RESULT = 1, 2

# Libclang is not safe to share between threads.
_lock = threading.RLock()
_kept: "OrderedDict[tuple[str, ...], _Parsed]" = OrderedDict()


class Semantics:
    """Parses when first asked. A unit that is parsed again reuses its precompiled headers."""

    def __init__(
        self, unit: Unit, files: Mapping[Path, bytes], includes: Sequence[str] = ()
    ) -> None:
        flags = (*_DIALECT_FLAGS[unit.dialect], *_portable(unit.flags), *includes)
        self._command = (str(unit.path), "-xc++", "-std=c++17", "-w", "-ferror-limit=0", *flags)
        self._files = files

    def type_at(self, span: Span) -> Type | None:
        """Of an expression or a declared name, unless it depends on a template's arguments."""
        with _lock:
            cursor = self._parsed().written(span)
            return None if cursor is None else _type_of(cursor)

    def types_at(self, span: Span) -> frozenset[Type] | None:
        """The same, over all the instantiations that this unit makes."""
        if type_ := self.type_at(span):
            return frozenset({type_})
        with _lock:
            found = {_type_of(cursor) for cursor in self._parsed().instantiated(span)}
        return None if None in found else frozenset(filter(None, found)) or None

    def value_at(self, span: Span) -> int | float | None:
        with _lock:
            cursor = self._parsed().written(span)
            return _evaluate(cursor) if cursor is not None and _type_of(cursor) else None

    def _parsed(self) -> "_Parsed":
        parsed = _kept.pop(self._command, None)
        if parsed is None or parsed.files != self._files:
            parsed = _Parsed(
                _parse(self._command, self._files, parsed and parsed.unit), self._files
            )
        _kept[self._command] = parsed
        if len(_kept) > _KEPT_UNITS:
            _kept.popitem(last=False)
        return parsed


class _Parsed:
    def __init__(self, unit: TranslationUnit | None, files: Mapping[Path, bytes]) -> None:
        self.unit = unit
        self.files = files
        self._names = {str(path) for path in files}
        self._indexes: dict[Cursor, dict[tuple[int, int], Cursor]] = {}

    def written(self, span: Span) -> Cursor | None:
        return next(self._within(self._definitions, span), None)

    def instantiated(self, span: Span) -> list[Cursor]:
        return list(self._within(self._instantiations, span))

    def _within(self, functions: list[tuple[Span, Cursor]], span: Span) -> Iterator[Cursor]:
        for extent, function in functions:
            if extent.contains(span):
                if function not in self._indexes:
                    self._indexes[function] = _by_range(function)
                if (found := self._indexes[function].get((span.start, span.end))) is not None:
                    yield found

    @cached_property
    def _definitions(self) -> list[tuple[Span, Cursor]]:
        pending, found = [self.unit.cursor] if self.unit else [], []
        while pending:
            for cursor in pending.pop().get_children():
                if span := self._span(cursor):
                    if cursor.kind in (*_FUNCTIONS, CursorKind.FUNCTION_TEMPLATE):
                        found.append((span, cursor))
                    elif cursor.kind.is_declaration():
                        pending.append(cursor)
        return found

    @cached_property
    def _instantiations(self) -> list[tuple[Span, Cursor]]:
        """Libclang lists none, but they can be reached from the code that uses them."""
        seen = {cursor for _, cursor in self._definitions}
        pending, found = list(seen), []
        while pending:
            for cursor in _descendants(pending.pop()):
                target = cursor.referenced if cursor.kind in _USES else None
                if target is None or target.kind not in _FUNCTIONS:
                    continue
                body = target.get_definition()
                if body is not None and body not in seen and (span := self._span(body)):
                    seen.add(body)
                    pending.append(body)
                    found.append((span, body))
        return found

    def _span(self, cursor: Cursor) -> Span | None:
        file = cursor.location.file
        name = file and os.path.normpath(file.name)
        if name not in self._names:
            return None
        return Span(Path(name), cursor.extent.start.offset, cursor.extent.end.offset)


def _portable(flags: Sequence[str]) -> Iterator[str]:
    """The flags that decide what the code means, in clang's spelling."""
    remaining = iter(flags)
    for flag in remaining:
        if match := _FLAG.fullmatch(flag):
            name, value = _FLAGS[match[1]], match[2] or next(remaining, "")
            if name != "-std=":
                yield from (name, value)
            elif re.fullmatch(r"(?:c|gnu)\+\+(?:1[147]|2[03])", value):
                yield name + value


def _parse(
    command: tuple[str, ...], files: Mapping[Path, bytes], earlier: TranslationUnit | None
) -> TranslationUnit | None:
    unsaved = [(str(path), _as_plain_cpp(data)) for path, data in files.items()]
    unsaved += [(str(_HERE / name), b"") for name in _VENDOR_HEADERS]
    _library()
    if earlier:
        earlier.reparse(unsaved)
        return earlier
    options = TranslationUnit.PARSE_PRECOMPILED_PREAMBLE | _KEEP_GOING
    try:
        return TranslationUnit.from_source(
            command[0], [f"-I{_HERE}", *command[1:]], unsaved, options
        )
    except cindex.TranslationUnitLoadError:
        return None


def _as_plain_cpp(data: bytes) -> bytes:
    """Turns launches into calls, at the same offsets."""
    plain = bytearray(data)
    for launch in _LAUNCH.finditer(lex(data).code):
        plain[launch.start() : launch.end()] = b" " * len(launch[0])
    return bytes(plain)


def _descendants(cursor: Cursor) -> Iterator[Cursor]:
    """Each before its children."""
    pending = [cursor]
    while pending:
        yield (current := pending.pop())
        pending += current.get_children()


def _by_range(function: Cursor) -> dict[tuple[int, int], Cursor]:
    index: dict[tuple[int, int], Cursor] = {}
    for cursor in _descendants(function):
        kind = cursor.kind
        if kind in (CursorKind.VAR_DECL, CursorKind.PARM_DECL):
            start = cursor.location.offset
            index[start, start + len(cursor.spelling)] = cursor
        elif kind.is_expression():
            place = cursor.extent.start.offset, cursor.extent.end.offset
            # Implicit conversions share the range of what they convert, as do a macro's parts.
            if place not in index or _is_implicit(index[place]):
                index[place] = cursor
    return index


def _is_implicit(cursor: Cursor) -> bool:
    if cursor.kind is CursorKind.CALL_EXPR:
        target = cursor.referenced
        return target is not None and target.kind in _CONVERSIONS
    is_member = cursor.kind is CursorKind.MEMBER_REF_EXPR and cursor.spelling.startswith("operator")
    return is_member or cursor.kind is CursorKind.UNEXPOSED_EXPR


def _type_of(cursor: Cursor) -> Type | None:
    return None if _rests_on_error(cursor) else _converted(cursor.type.get_canonical())


def _rests_on_error(start: Cursor) -> bool:
    """After an error, clang carries on as if an unknown type were int."""
    pending, seen = [start], {start}
    while pending:
        cursor = pending.pop()
        if _library().clang_isInvalidDeclaration(cursor):
            return True
        for basis in _bases(cursor):
            if basis not in seen and not basis.location.is_in_system_header:
                seen.add(basis)
                pending.append(basis)
    return False


def _bases(cursor: Cursor) -> list[Cursor]:
    """The code that its type comes from."""
    if cursor.kind.is_declaration():
        is_deduced = cursor.type.kind is TypeKind.AUTO
        parts = cursor.get_children()
        return [
            p for p in parts if p.kind.is_reference() or (is_deduced and p.kind.is_expression())
        ]
    target = cursor.referenced
    return [*cursor.get_children(), *([] if target is None else [target])]


def _converted(found: cindex.Type) -> Type | None:
    kind = found.kind
    spelling = re.sub(r"\b(?:const|volatile) ", "", found.spelling)
    type_: Type | None
    if kind in (TypeKind.LVALUEREFERENCE, TypeKind.RVALUEREFERENCE):
        return _converted(found.get_pointee())
    if kind is TypeKind.POINTER:
        element = _converted(found.get_pointee())
        type_ = element and datatypes.pointer_to(element)
    elif kind in (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY):
        element = _converted(found.element_type)
        length = found.element_count if kind is TypeKind.CONSTANTARRAY else None
        type_ = element and datatypes.array_of(element, length)
    elif kind in (TypeKind.RECORD, TypeKind.ENUM):
        size = found.get_size()
        named = Type(Kind.RECORD if kind is TypeKind.RECORD else Kind.ENUM, spelling)
        sized = replace(named, size=size, alignment=found.get_align()) if size >= 0 else None
        type_ = datatypes.builtin(spelling) or sized
    else:
        type_ = datatypes.SCALARS.get(spelling)
    return type_ and type_.qualified(found.is_const_qualified(), found.is_volatile_qualified())


def _evaluate(cursor: Cursor) -> int | float | None:
    library = _library()
    if not (result := library.clang_Cursor_Evaluate(cursor)):
        return None
    kind, value = library.clang_EvalResult_getKind(result), None
    if kind == _INTEGER_RESULT and library.clang_EvalResult_isUnsignedInt(result):
        value = library.clang_EvalResult_getAsUnsigned(result)
    elif kind == _INTEGER_RESULT:
        value = library.clang_EvalResult_getAsLongLong(result)
    elif kind == _FLOAT_RESULT:
        value = library.clang_EvalResult_getAsDouble(result)
    library.clang_EvalResult_dispose(result)
    return value


@cache
def _library() -> Any:
    """Libclang, with the functions that its Python bindings leave out."""
    # The wheel's own libc++ does not fit the system's C headers.
    cindex.Config.libcxx_dir = None
    library, handle = cindex.conf.lib, ctypes.c_void_p
    for name, argument, result in (
        ("isInvalidDeclaration", Cursor, ctypes.c_uint),
        ("Cursor_Evaluate", Cursor, handle),
        ("EvalResult_getKind", handle, ctypes.c_int),
        ("EvalResult_isUnsignedInt", handle, ctypes.c_uint),
        ("EvalResult_getAsUnsigned", handle, ctypes.c_ulonglong),
        ("EvalResult_getAsLongLong", handle, ctypes.c_longlong),
        ("EvalResult_getAsDouble", handle, ctypes.c_double),
        ("EvalResult_dispose", handle, None),
    ):
        function = getattr(library, "clang_" + name)
        function.argtypes, function.restype = [argument], result
    return library
