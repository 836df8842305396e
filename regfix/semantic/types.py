"""C++ types as the GPU compilers lay them out, and the language's arithmetic conversions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property


class Kind(StrEnum):
    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    POINTER = "pointer"
    ARRAY = "array"
    RECORD = "record"
    ENUM = "enum"
    VOID = "void"
    # The compiler's own, on which HIP builds `float4`.
    VECTOR = "vector"
    FUNCTION = "function"
    # Not modelled, or dependent on a template's parameter.
    OTHER = "other"


@dataclass(frozen=True)
class Layout:
    """What a class holds, with its bases."""

    # Each by its qualified name.
    fields: tuple[tuple[str, Type], ...]
    # The numbers of the destructors with a body that ending it runs.
    destructors: tuple[int, ...]
    is_copied_bitwise: bool
    # It takes no code to make, copy or end, and has no reference, `const` or `mutable` member.
    is_plain: bool
    holds_addresses: bool
    is_polymorphic: bool


@dataclass(eq=False)
class Record:
    # With its namespaces, but no template arguments.
    name: str
    is_library: bool
    # Those of its template arguments that are types.
    arguments: tuple[Type, ...]
    read_layout: Callable[[], Layout]

    @cached_property
    def layout(self) -> Layout:
        return self.read_layout()


@dataclass(frozen=True)
class Type:
    """A type behind all typedefs. A reference has the type that it refers to."""

    kind: Kind
    # Without qualifiers of its own: "unsigned int", "float4".
    spelling: str
    # In bytes.
    size: int | None = None
    signed: bool = False
    const: bool = False
    volatile: bool = False
    # What a pointer points to, an array holds, or a vector is made of.
    element: Type | None = None
    # Of an array or a vector.
    length: int | None = None
    alignment: int | None = field(default=None, compare=False)
    # Only a declaration's type can be these.
    reference: bool = field(default=False, compare=False)
    restrict: bool = field(default=False, compare=False)
    record: Record | None = field(default=None, compare=False, repr=False)

    @property
    def bits(self) -> int | None:
        return None if self.size is None else 8 * self.size

    @property
    def is_integer(self) -> bool:
        return self.kind in (Kind.BOOL, Kind.INT)

    @property
    def is_arithmetic(self) -> bool:
        return self.is_integer or self.kind is Kind.FLOAT

    @property
    def unqualified(self) -> Type:
        return replace(self, const=False, volatile=False) if self.const or self.volatile else self

    @property
    def innermost(self) -> Type:
        """What an array of any rank holds; any other type itself."""
        return self.element.innermost if self.kind is Kind.ARRAY and self.element else self

    @property
    def layout(self) -> Layout | None:
        """Of a class, or of an array's elements."""
        record = self.innermost.record
        return record.layout if record else None

    @property
    def holds_addresses(self) -> bool:
        """Whether a value of it may."""
        layout = self.layout
        return layout.holds_addresses if layout else self.innermost.kind in _ADDRESSES

    @property
    def is_plain(self) -> bool:
        layout = self.layout
        return layout.is_plain if layout else self.innermost.kind is not Kind.OTHER


_ADDRESSES = (Kind.POINTER, Kind.OTHER)


def _scalar(kind: Kind, spelling: str, size: int, signed: bool = True) -> Type:
    return Type(kind, spelling, size, signed and "unsigned" not in spelling, alignment=size)


_INTEGER_SIZES = {"char": 1, "short": 2, "int": 4, "long": 8, "long long": 8}
SCALARS = {
    type_.spelling: type_
    for type_ in (
        *(
            _scalar(Kind.INT, sign + name, size)
            for name, size in _INTEGER_SIZES.items()
            for sign in ("", "unsigned ")
        ),
        _scalar(Kind.INT, "signed char", 1),
        _scalar(Kind.BOOL, "bool", 1, signed=False),
        _scalar(Kind.FLOAT, "float", 4),
        _scalar(Kind.FLOAT, "double", 8),
        _scalar(Kind.FLOAT, "long double", 16),
        Type(Kind.VOID, "void"),
    )
}
BOOL, INT, UNSIGNED = SCALARS["bool"], SCALARS["int"], SCALARS["unsigned int"]
LONG, SIZE = SCALARS["long"], SCALARS["unsigned long"]
FLOAT, DOUBLE = SCALARS["float"], SCALARS["double"]

OTHER = Type(Kind.OTHER, "?")


def promoted(type_: Type) -> Type | None:
    if not type_.is_arithmetic:
        return None
    return INT if type_.is_integer and (type_.size or 0) < 4 else type_.unqualified


def common(first: Type, second: Type) -> Type | None:
    """The type in which two numbers are added or compared."""
    left, right = promoted(first), promoted(second)
    if not left or not right:
        return None
    low, high = sorted((left, right), key=_rank)
    if high.kind is Kind.INT and high.signed and not low.signed and low.size == high.size:
        return SCALARS["unsigned " + high.spelling]
    return high


def _rank(type_: Type) -> tuple[bool, int, int, bool]:
    return type_.kind is Kind.FLOAT, type_.size or 0, type_.spelling.count("long"), not type_.signed


def integer_range(type_: Type) -> range:
    bits = 1 if type_.kind is Kind.BOOL else type_.bits or 0
    return range(-(1 << bits - 1), 1 << bits - 1) if type_.signed else range(1 << bits)
