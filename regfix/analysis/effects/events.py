"""The storage that code can touch, as rules speak of it."""

from enum import IntEnum, auto
from typing import NamedTuple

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
    # Of a variable that is declared outside the function, or of a functor's member.
    name: str = ""


UNKNOWN = Region(Space.UNKNOWN)
THREAD_INDEX = Region(Space.CONSTANT, None, "threadIdx")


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
