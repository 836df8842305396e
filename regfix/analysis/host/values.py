"""Symbolic values. Where paths join they form a graph, as in gated SSA."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import takewhile
from typing import NamedTuple

from regfix.semantic.configurations import Group
from regfix.semantic.kinds import Trait
from regfix.semantic.program import Program
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.unknown import Unknown

_LONGEST_QUOTE = 40


class Site(NamedTuple):
    program: Program
    body: Body
    node: Node

    @property
    def text(self) -> str:
        span = self.body.span
        data = self.body.model.files[span.path][self.node.start : self.node.end] if span else b""
        return " ".join(data.decode("latin-1").split())

    @property
    def quoted(self) -> str:
        text = self.text or self.body.symbol.name
        return f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + '...'}`"

    @property
    def where(self) -> str:
        span, name = self.body.span, self.body.symbol.qualified
        return self.program.where(span.path, self.node.start) if span else name


def identity(symbol: Symbol) -> Hashable:
    """The same in every unit and configuration. A library's overloads count as one."""
    if symbol.is_library:
        return symbol.qualified
    is_local = symbol.traits & (Trait.INTERNAL | Trait.LAMBDA) or not symbol.mangled
    return (symbol.mangled, symbol.path, symbol.offset) if is_local else symbol.mangled


class Step(Enum):
    """What a second run can do that this one did not."""

    # Enter a function where it is called.
    FOLLOW = auto()
    # Start from a function's callers.
    CLIMB = auto()
    # Follow everything that writes a static variable.
    TRACK = auto()


class Decide(NamedTuple):
    """Run once for each way through these `#if` groups."""

    program: Program
    groups: frozenset[Group]


# A step comes with a symbol's identity.
Need = tuple[Step, Hashable] | Decide


@dataclass(eq=False)
class Object:
    """A variable, a temporary or an allocation."""

    site: Site
    symbol: Symbol | None = None
    is_automatic: bool = False
    is_allocation: bool = False
    # Made in a loop, so it stands for one of each trip.
    is_repeated: bool = False
    # The bytes of an allocation's elements, from when it is first used.
    stride: int | None = None


class Value:
    # Of an integer that is a constant in this build.
    number: int | None = None
    # Whether a flag can change that number.
    is_open: bool = False

    @property
    def parts(self) -> Iterable[Value]:
        """The values that it may be, or is made of."""
        return ()

    @property
    def fixed(self) -> int | None:
        return None if self.is_open else self.number


# Never set, or set to zero by leaving it out.
UNSET = Value()


@dataclass(eq=False)
class Opaque(Value):
    """Each is a value of its own, so it equals itself and nothing else."""

    site: Site
    # With `{}` for the site's text and `{where}` for its line.
    cause: str = "{} at {where} is not a known constant"
    needs: frozenset[Need] = frozenset()

    @property
    def unknown(self) -> Unknown:
        reason = self.cause.replace("{where}", self.site.where).replace("{}", self.site.quoted, 1)
        return Unknown(reason, needs=self.needs)


@dataclass(eq=False)
class Constant(Value):
    site: Site
    number: int | None = None
    is_open: bool = False
    # Whether its site is a macro's or a constant's name.
    is_named: bool = False
    # What a named constant is defined as.
    definition: Value | None = None
    needs: frozenset[Need] = frozenset()


@dataclass(eq=False)
class Operation(Value):
    """An operator, or "cast", "min", "offset" into what a pointer leads to, or "holds"."""

    sign: str
    operands: tuple[Value, ...]
    site: Site
    number: int | None = None
    is_open: bool = False

    @property
    def parts(self) -> Iterable[Value]:
        return self.operands


Fact = tuple[Value, bool]


@dataclass(eq=False)
class Gate:
    """A join of two paths, with what is known on each."""

    facts: tuple[tuple[Fact, ...], tuple[Fact, ...]] = ((), ())


@dataclass(eq=False)
class Choice(Value):
    gate: Gate
    options: tuple[Value, Value]

    @property
    def parts(self) -> Iterable[Value]:
        return self.options


@dataclass(eq=False)
class Carried(Value):
    """At the head of a loop. Inner and later loops have greater numbers."""

    loop: int
    site: Site
    first: Value
    next: Value = UNSET

    @property
    def parts(self) -> Iterable[Value]:
        return self.first, self.next


@dataclass(eq=False)
class Selection(Value):
    index: Value
    elements: tuple[Value, ...]

    @property
    def parts(self) -> Iterable[Value]:
        return self.elements


# A member's qualified name, an index, or an index that is no constant.
Path = tuple[str | int | Value, ...]
# Where a closure holds its lambda.
CODE: Path = ("code",)


@dataclass(frozen=True)
class Pointer(Value):
    target: Object
    path: Path = ()
    # Of the array that it points into.
    length: int | None = field(default=None, compare=False)
    # The bytes of what it was made to point to.
    stride: int | None = field(default=None, compare=False)
    # The object that it is the first member of, to which C-style code casts it back.
    outer: Pointer | None = field(default=None, compare=False)

    @property
    def reach(self) -> Path:
        """From one element the others can be reached, but from a later member no other."""
        if self.outer:
            return self.outer.reach
        return tuple(takewhile(lambda step: isinstance(step, str), self.path))

    def to(self, step: str | int, stride: int | None, length: int | None = None) -> Pointer:
        return replace(self, path=(*self.path, step), stride=stride, length=length, outer=None)


@dataclass(frozen=True)
class Code(Value):
    """A function, or the lambda that ends at a place."""

    function: Hashable
    symbol: Symbol | None = field(compare=False)
    site: Site = field(compare=False)
    # Those of its template arguments that are written out as values.
    arguments: tuple[Value, ...] = field(default=(), compare=False)


@dataclass(eq=False)
class Record(Value):
    """An object or an array. A path stands for all that is below it, unless a longer one does."""

    entries: Mapping[Path, Value]

    @property
    def parts(self) -> Iterable[Value]:
        return self.entries.values()


_Placed = Opaque | Carried | Operation | Constant | Code


def sign_of(value: Value) -> str:
    return value.sign if isinstance(value, Operation) else ""


def entries_of(value: Value) -> Mapping[Path, Value]:
    return value.entries if isinstance(value, Record) else {}


def chosen(gate: Gate, first: Value, second: Value) -> Value:
    if first == second:
        return first
    if isinstance(first, Record) or isinstance(second, Record):
        paths = sorted({*entries_of(first), *entries_of(second)}, key=len)
        return Record({p: chosen(gate, leaf_of(first, p), leaf_of(second, p)) for p in paths})
    return Choice(gate, (first, second))


def leaf_of(value: Value, path: Path) -> Value:
    """What is at this very path, whatever is below it."""
    if isinstance(value, Record):
        length = next(n for n in range(len(path), -1, -1) if path[:n] in value.entries or not n)
        return leaf_of(value.entries.get(path[:length], UNSET), path[length:])
    if not path or value is UNSET:
        return value
    if isinstance(value, Choice):
        return chosen(value.gate, *(leaf_of(each, path) for each in value.options))
    if isinstance(value, Selection):
        return Selection(value.index, tuple(part_of(each, path) for each in value.elements))
    sites = (each.site for each in descendants([value]) if isinstance(each, _Placed))
    site = value.target.site if isinstance(value, Pointer) else next(sites)
    return Opaque(site, value.cause if isinstance(value, Opaque) else Opaque.cause, needs_of(value))


def part_of(value: Value, path: Path) -> Value:
    below = {p[len(path) :]: each for p, each in entries_of(value).items() if is_below(p, path)}
    return Record({(): leaf_of(value, path), **below}) if below else leaf_of(value, path)


def is_below(path: Path, outer: Path) -> bool:
    return len(path) > len(outer) and path[: len(outer)] == outer


def descendants(values: Iterable[Value]) -> Iterator[Value]:
    seen: set[Value] = set()
    pending = list(values)
    while pending:
        if (value := pending.pop()) not in seen:
            seen.add(value)
            yield value
            pending += value.parts


def needs_of(*values: Value) -> frozenset[Need]:
    """What may tell more of them, or of what they are made of."""
    unknown = (each for each in descendants(values) if isinstance(each, Opaque | Constant))
    return frozenset(need for each in unknown for need in each.needs)


def merged(causes: Sequence[Opaque]) -> Opaque:
    """A new unknown value, with the first one's reason and the needs of all."""
    return Opaque(causes[0].site, causes[0].cause, needs_of(*causes))
