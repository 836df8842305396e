"""The storage that code can touch, and the record of its doing so."""

from enum import IntEnum, auto
from typing import NamedTuple

from regfix.analysis.tracing.forms import Form
from regfix.semantic.scopes import Variable


class Space(IntEnum):
    # A thread's own variable or parameter.
    LOCAL = auto()
    # What a parameter points or refers to.
    POINTEE = auto()
    # The object of a method.
    OBJECT = auto()
    SHARED = auto()
    # A global or static variable.
    GLOBAL = auto()
    # One that no kernel can write.
    CONSTANT = auto()
    # Any memory, and any local whose address has been let go.
    UNKNOWN = auto()


class Region(NamedTuple):
    space: Space
    # The local, the parameter, or the function's own shared or static variable.
    variable: Variable | None = None
    # Of a variable that is declared outside the function.
    name: str = ""


Regions = frozenset[Region]
NOWHERE: Regions = frozenset()
UNKNOWN = Region(Space.UNKNOWN)
ANYWHERE: Regions = frozenset({UNKNOWN})
OBJECT = Region(Space.OBJECT)


class Step(NamedTuple):
    """A subscript `terms + offset`, or a member, whose `terms` are a dot."""

    terms: str
    offset: int | str


class Address(NamedTuple):
    """An element as it is written. It is the same one for as long as `inputs` keep their values."""

    root: Variable | str
    steps: tuple[Step, ...] = ()
    inputs: frozenset[Variable] = frozenset()


class Access(NamedTuple):
    region: Region
    stores: bool
    address: Address | None = None
    words: int = 1


class Flag(IntEnum):
    SYNCHRONIZES = auto()
    # It may touch any memory, synchronize, or never return.
    OPAQUE = auto()
    # It may also touch any variable, jump, or change what names mean.
    UNREADABLE = auto()
    # A `return`, or the end of the thread.
    RETURNS = auto()
    HALTS = auto()
    # `break`, `continue` or `goto`.
    LEAVES = auto()
    # A label or a `case`.
    ENTERED = auto()


class Mark(NamedTuple):
    flag: Flag
    # For a jump, how many loops, switches and lambdas deep its other end is.
    level: int = 0


Event = Access | Mark


class Value(NamedTuple):
    form: Form
    # Where it is stored, until it is loaded.
    places: Regions = NOWHERE
    # What it may point to, once it is loaded.
    targets: Regions = NOWHERE
    address: Address | None = None
