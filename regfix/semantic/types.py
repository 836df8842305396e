"""C++ types as the GPU compilers lay them out, and the language's arithmetic conversions."""

import re
from dataclasses import dataclass, field, replace
from enum import StrEnum


class Kind(StrEnum):
    BOOL = "bool"
    INT = "int"
    FLOAT = "float"
    POINTER = "pointer"
    ARRAY = "array"
    RECORD = "record"
    ENUM = "enum"
    VOID = "void"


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
    # What a pointer points to, an array holds, or a vector such as `float4` is made of.
    element: "Type | None" = None
    # Of an array or a vector.
    length: int | None = None
    alignment: int | None = field(default=None, compare=False)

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
    def unqualified(self) -> "Type":
        return replace(self, const=False, volatile=False) if self.const or self.volatile else self

    @property
    def innermost(self) -> "Type":
        """What an array of any rank holds; any other type itself."""
        return self.element.innermost if self.kind is Kind.ARRAY and self.element else self

    def qualified(self, const: bool, volatile: bool) -> "Type":
        if not const and not volatile:
            return self
        element = self.element
        if self.kind is Kind.ARRAY and element:
            element = element.qualified(const, volatile)
        return replace(
            self, const=self.const or const, volatile=self.volatile or volatile, element=element
        )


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

_ALIASES = {
    "int8_t": "signed char", "int16_t": "short", "int32_t": "int", "int64_t": "long",
    "uint8_t": "unsigned char", "uint16_t": "unsigned short", "uint32_t": "unsigned int",
    "uint64_t": "unsigned long", "size_t": "unsigned long", "uintptr_t": "unsigned long",
    "ssize_t": "long", "ptrdiff_t": "long", "intptr_t": "long",
    "ushort": "unsigned short", "uint": "unsigned int", "ulong": "unsigned long",
}  # fmt: skip
_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double)([1-4])")
_OPAQUE_SIZES = {"half": 2, "__half": 2, "half2": 4, "__half2": 4, "__nv_bfloat16": 2}
_FLOATING = re.compile(r"([\d.]+(?:e[-+]?\d+)?|0x[\da-f.]+p[-+]?\d+)([fl]?)")
_INTEGRAL = re.compile(r"(0x[\da-f]+|0b[01]+|0[0-7]*|[1-9]\d*)(u?l{0,2}|l{1,2}u)")


def builtin(words: str) -> Type | None:
    """The type that keywords such as `long unsigned`, or a library's well-known name, stand for."""
    parts = words.split()
    if words in _ALIASES:
        return SCALARS[_ALIASES[words]]
    if words in _OPAQUE_SIZES:
        size = _OPAQUE_SIZES[words]
        return Type(Kind.RECORD, "__" + words.lstrip("_"), size, alignment=size)
    if words == "dim3":
        return Type(Kind.RECORD, words, 12, element=UNSIGNED, length=3, alignment=4)
    if vector := _VECTOR.fullmatch(words):
        name = ("unsigned " if vector[1] else "") + vector[2].replace("gl", "g l")
        element = SCALARS.get("signed char" if name == "char" else name)
        return _vector(words, element, int(vector[3])) if element else None
    rest = " ".join(word for word in parts if word not in ("signed", "unsigned", "int")) or "int"
    sign = "unsigned " if "unsigned" in parts else "signed " * (sorted(parts) == ["char", "signed"])
    return SCALARS.get(sign + rest) if parts else None


def _vector(name: str, element: Type, length: int) -> Type:
    size = (element.size or 0) * length
    alignment = element.size if length == 3 else min(size, 16)
    return Type(Kind.RECORD, name, size, element=element, length=length, alignment=alignment)


def pointer_to(element: Type | None) -> Type:
    spelling = f"{'const ' * element.const}{element.spelling} *" if element else "*"
    return Type(Kind.POINTER, spelling, 8, element=element, alignment=8)


def array_of(element: Type, length: int | None) -> Type:
    size = None if length is None or element.size is None else length * element.size
    head, bracket, rest = element.spelling.partition("[")
    spelling = f"{head}[{'' if length is None else length}]{bracket}{rest}"
    qualifiers = element.const, element.volatile
    return Type(Kind.ARRAY, spelling, size, False, *qualifiers, element, length, element.alignment)


def decayed(type_: Type) -> Type:
    """The type of its value: no qualifiers, and a pointer for an array."""
    return pointer_to(type_.element) if type_.kind is Kind.ARRAY else type_.unqualified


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


def number(literal: str) -> tuple[int | float, Type] | None:
    """The value and type of a number literal without a sign."""
    literal = literal.replace("'", "").lower()
    if whole := _INTEGRAL.fullmatch(literal):
        digits, suffix = whole.groups()
        octal = digits.isdigit() and digits[0] == "0"
        value = int(digits, 8 if octal else 0) if len(digits) < 70 else 1 << 64
        signs = ["unsigned "] if "u" in suffix else ["", "unsigned "] if digits[0] == "0" else [""]
        names = ("int", "long", "long long")[suffix.count("l") :]
        types = (SCALARS[sign + name] for name in names for sign in signs)
        return next(((value, type_) for type_ in types if value in integer_range(type_)), None)
    if not (real := _FLOATING.fullmatch(literal)):
        return None
    try:
        amount = float.fromhex(real[1]) if "x" in literal else float(real[1])
    except (ValueError, OverflowError):
        return None
    return amount, {"": DOUBLE, "f": FLOAT, "l": SCALARS["long double"]}[real[2]]
