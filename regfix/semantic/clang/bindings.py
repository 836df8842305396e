"""Libclang's C interface. Its Python bindings lack half of what is used here, and are slower."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from ctypes import (
    CDLL,
    CFUNCTYPE,
    POINTER,
    Structure,
    byref,
    c_char_p,
    c_double,
    c_int,
    c_longlong,
    c_uint,
    c_ulong,
    c_ulonglong,
    c_void_p,
)
from itertools import count
from types import SimpleNamespace
from typing import Any

from clang import cindex

K: Any = SimpleNamespace(**{kind.name: kind.value for kind in cindex.CursorKind})
T: Any = SimpleNamespace(**{kind.name: kind.value for kind in cindex.TypeKind})
RESOURCES: str = cindex.Config.resource_dir
FUNCTIONS = {K.FUNCTION_DECL, K.CXX_METHOD, K.CONSTRUCTOR, K.DESTRUCTOR, K.CONVERSION_FUNCTION}
RECORDS = {K.STRUCT_DECL, K.CLASS_DECL, K.UNION_DECL}
TEMPLATES = {K.FUNCTION_TEMPLATE, K.CLASS_TEMPLATE, K.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION}
EXPRESSIONS, STATEMENTS = range(100, 200), range(200, 350)
ARRAYS = (T.CONSTANTARRAY, T.INCOMPLETEARRAY, T.VARIABLEARRAY)
_TYPED_BY_OPERAND = {
    K.PAREN_EXPR, K.UNEXPOSED_EXPR, K.UNARY_OPERATOR, K.BINARY_OPERATOR,
    K.COMPOUND_ASSIGNMENT_OPERATOR, K.CONDITIONAL_OPERATOR,
}  # fmt: skip
_COMMA = 33
_BREAK, _CONTINUE, _RECURSE = range(3)
_MOST_CURSORS = 800_000
_INTEGER_RESULT, _FLOAT_RESULT = 1, 2


class TooLargeError(Exception):
    """A function has more nodes than are worth reading, as when macros double."""


class Cursor(Structure):
    _fields_ = (
        ("kind", c_int), ("extra", c_int),
        ("declaration", c_void_p), ("statement", c_void_p), ("unit", c_void_p),
    )  # fmt: skip

    @property
    def identity(self) -> int:
        found: int = self.statement if 100 <= self.kind < 350 else self.declaration
        return found


class ClangType(Structure):
    _fields_ = (("kind", c_int), ("identity", c_void_p), ("unit", c_void_p))


class Location(Structure):
    _fields_ = (("sources", c_void_p), ("language", c_void_p), ("raw", c_uint))


class Range(Structure):
    _fields_ = (("sources", c_void_p), ("language", c_void_p), ("start", c_uint), ("end", c_uint))


class RangeList(Structure):
    _fields_ = (("count", c_uint), ("ranges", POINTER(Range)))


class String(Structure):
    _fields_ = (("data", c_void_p), ("flags", c_uint))


class UnsavedFile(Structure):
    _fields_ = (("name", c_char_p), ("contents", c_char_p), ("length", c_ulong))


_ChildVisitor = CFUNCTYPE(c_int, Cursor, Cursor, c_void_p)
_MemberVisitor = CFUNCTYPE(c_int, Cursor, c_void_p)
InclusionVisitor = CFUNCTYPE(None, c_void_p, c_void_p, c_uint, c_void_p)
_RESULTS: dict[Any, str] = {
    Cursor: """getTranslationUnitCursor getCursorReferenced getCursorDefinition getCanonicalCursor
        getCursorSemanticParent getSpecializedCursorTemplate getTypeDeclaration Cursor_getArgument
        Cursor_getVarDeclInitializer""",
    ClangType: """getCursorType getCanonicalType getUnqualifiedType getPointeeType getElementType
        getResultType getArgType getEnumDeclIntegerType Type_getTemplateArgumentAsType
        Cursor_getTemplateArgumentType""",
    String: """getCursorSpelling getTypeSpelling getFileName getDiagnosticSpelling
        Cursor_getMangling getBinaryOperatorKindSpelling getUnaryOperatorKindSpelling
        Cursor_getGCCAssemblyTemplate""",
    Location: "getCursorLocation getDiagnosticLocation",
    Range: "getCursorExtent",
    POINTER(RangeList): "getAllSkippedRanges",
    c_char_p: "getCString",
    c_double: "EvalResult_getAsDouble",
    c_longlong: """Type_getSizeOf Type_getAlignOf getNumElements EvalResult_getAsLongLong
        getEnumConstantDeclValue Cursor_getTemplateArgumentValue Cursor_getOffsetOfField""",
    c_ulonglong: "EvalResult_getAsUnsigned",
    # A subclass, which ctypes does not turn into an int that it would pass on as 32 bits.
    type("Handle", (c_void_p,), {}): "createIndex getDiagnostic Cursor_Evaluate",
}


class _Library:
    def __init__(self) -> None:
        self._library = CDLL(cindex.conf.get_filename())
        self._results = {name: kind for kind, names in _RESULTS.items() for name in names.split()}

    def __getattr__(self, name: str) -> Any:
        function = getattr(self._library, f"clang_{name}")
        function.restype = self._results.get(name, c_int)
        setattr(self, name, function)
        return function


clang = _Library()


class Raw:
    """A cursor with all that is below it."""

    __slots__ = ("children", "cursor", "identity", "kind")

    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.kind: int = cursor.kind
        self.identity = cursor.identity
        self.children: list[Raw] = []

    @classmethod
    def of(cls, root: Cursor) -> Raw:
        path, counter = [top := cls(root)], count()

        def visit(cursor: Cursor, parent: Cursor, _: object) -> int:
            # An attribute has the identity of what it stands on.
            identity, kind = parent.identity, parent.kind
            # A constant expression is shown as its own child.
            if kind in EXPRESSIONS and (cursor.identity, cursor.kind) == (identity, kind):
                return _RECURSE
            depth = len(path)
            while depth and (path[depth - 1].identity != identity or path[depth - 1].kind != kind):
                depth -= 1
            # What initializes a capture is not visited, though its children are.
            lambdas = (n for n in range(len(path), 0, -1) if path[n - 1].kind == K.LAMBDA_EXPR)
            del path[depth or next(lambdas, 1) :]
            path[-1].children.append(raw := cls(cursor))
            path.append(raw)
            return _RECURSE if next(counter) < _MOST_CURSORS else _BREAK

        if clang.visitChildren(root, _ChildVisitor(visit), None):
            raise TooLargeError
        return top

    @property
    def operands(self) -> list[Raw]:
        return [child for child in self.children if child.kind in EXPRESSIONS]

    def walk(self) -> Iterator[Raw]:
        pending = [self]
        while pending:
            yield (raw := pending.pop())
            pending += raw.children[::-1]


def children(parent: Cursor, enters: Callable[[Cursor], bool] = lambda _: False) -> list[Cursor]:
    found: list[Cursor] = []

    def visit(cursor: Cursor, *_: object) -> int:
        found.append(cursor)
        return _BREAK if len(found) > _MOST_CURSORS else _RECURSE if enters(cursor) else _CONTINUE

    if clang.visitChildren(parent, _ChildVisitor(visit), None):
        raise TooLargeError
    return found


def members(visit_all: Any, record: ClangType) -> list[Cursor]:
    """Also of an instantiation, which has no children."""
    found: list[Cursor] = []

    def visit(cursor: Cursor, _: object) -> int:
        found.append(cursor)
        return _CONTINUE

    visit_all(record, _MemberVisitor(visit), None)
    return found


def decoded(string: String) -> str:
    found = os.fsdecode(clang.getCString(string) or b"")
    clang.disposeString(string)
    return found


def spelling(cursor: Cursor) -> str:
    return decoded(clang.getCursorSpelling(cursor))


def exists(cursor: Cursor) -> bool:
    return not clang.isInvalid(cursor.kind)


def type_of(cursor: Cursor) -> ClangType:
    found: ClangType = clang.getCanonicalType(clang.getCursorType(cursor))
    return (_decayed(cursor, found) or found) if found.kind in ARRAYS else found


def _decayed(cursor: Cursor, array: ClangType) -> ClangType | None:
    """Libclang gives the parameter `float v[3]`, and all that takes its type, as an array."""
    kind, sources = cursor.kind, []
    if kind == K.PARM_DECL:
        function = clang.getCursorSemanticParent(cursor)
        declared = [each.declaration for each in children(function) if each.kind == K.PARM_DECL]
        if cursor.declaration in declared:
            position = declared.index(cursor.declaration)
            found: ClangType = clang.getArgType(type_of(function), position)
            return found
    elif kind == K.DECL_REF_EXPR:
        sources = [clang.getCursorReferenced(cursor)]
    elif kind == K.VAR_DECL:
        sources = [clang.Cursor_getVarDeclInitializer(cursor)]
    elif kind in _TYPED_BY_OPERAND:
        is_comma = clang.getCursorBinaryOperatorKind(cursor) == _COMMA
        sources = children(cursor)[-1:] if is_comma else children(cursor)
    pointers = (each for each in map(type_of, sources) if each.kind == T.POINTER)
    # What a pointer to an array leads to is a real one.
    return next((p for p in pointers if clang.getPointeeType(p).identity != array.identity), None)


def file_and_offset(location: Location) -> tuple[int | None, int]:
    """For a macro's argument, where it is written; for its body, where the macro is used."""
    file, offset = c_void_p(), c_uint()
    clang.getFileLocation(location, byref(file), None, None, byref(offset))
    return file.value, offset.value


def evaluated(cursor: Cursor) -> int | float | None:
    if not (result := clang.Cursor_Evaluate(cursor)):
        return None
    kind, value = clang.EvalResult_getKind(result), None
    if kind == _INTEGER_RESULT and clang.EvalResult_isUnsignedInt(result):
        value = clang.EvalResult_getAsUnsigned(result)
    elif kind == _INTEGER_RESULT:
        value = clang.EvalResult_getAsLongLong(result)
    elif kind == _FLOAT_RESULT:
        value = clang.EvalResult_getAsDouble(result)
    clang.EvalResult_dispose(result)
    return value
