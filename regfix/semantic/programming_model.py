"""What the analyses ask of CUDA, HIP or SYCL. `regfix.dialects` holds the answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING

from tree_sitter import Node

from regfix.semantic.tree import Symbol
from regfix.semantic.types import Type

if TYPE_CHECKING:
    from regfix.semantic.function import Function, Role


class Flag(IntEnum):
    """What code may do, besides reading and writing."""

    # It keeps its place among memory accesses. The next five come with this one.
    SYNCHRONIZES = auto()
    # Between threads: a barrier, warp operation, fence, atomic or volatile access.
    ORDERS = auto()
    # An atomic or a volatile access, in which another thread's store may be seen.
    POLLS = auto()
    # A fence or a loop that polls, which may hand data to other running code.
    SIGNALS = auto()
    WAITS_FOR_GRID = auto()
    # Its result depends on the size of a sub-group.
    COLLECTIVE = auto()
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


class Result(Enum):
    """What a library function's result may refer to."""

    ARGUMENTS = auto()
    # It is the first argument, as with `std::move`, or that one's address.
    FIRST = auto()
    # What its object leads to, as with an accessor.
    ELEMENT = auto()
    # The same, or its value, by a layout that may give two indices one element.
    MAPPED = auto()


@dataclass(frozen=True)
class Behaviour:
    """It reads its arguments, writes those that are not const, and keeps no address."""

    flags: frozenset[Flag] = frozenset()
    result: Result = Result.ARGUMENTS
    # It tells threads apart.
    is_thread_index: bool = False
    # It reads and writes what its object leads to, as an `atomic_ref` does.
    updates_element: bool = False


class Runtime(Enum):
    """What a library function does on the host."""

    # It keeps and changes nothing that it is given, so a kernel may be among that.
    INSPECTS = auto()
    ASKS_OCCUPANCY = auto()
    # Of a kernel, such as the most dynamic shared memory that it may be given.
    SETS_ATTRIBUTE = auto()
    # (destination, source)
    COPIES = auto()
    ENDS = auto()
    RETURNS_ALLOCATION = auto()
    # Through its first argument.
    STORES_ALLOCATION = auto()
    # (result, device variable)
    STORES_SYMBOL = auto()
    # The constructor of an object that has a buffer to itself.
    OWNS_ALLOCATION = auto()
    # Its result, or the object that it makes, leads to the buffer that its argument does.
    SHARES_ALLOCATION = auto()
    # Its result is its first argument, or that one's address.
    FORWARDS = auto()
    SWAPS = auto()
    SMALLER = auto()
    # The constructor of an object that holds its arguments, in order.
    HOLDS_ARGUMENTS = auto()
    # The constructor of a handle to a block's own memory: (size, launch).
    ASKS_LOCAL_MEMORY = auto()
    # It calls its function object once, with a handle for one launch.
    SUBMITS = auto()
    # (kernel, grid, block, pointers to the arguments, dynamic shared bytes)
    LAUNCHES = auto()
    LAUNCHES_COOPERATIVELY = auto()
    # (queue or handle, range, ..., function object)
    LAUNCHES_OBJECT = auto()
    # (..., lambda, ...), in blocks of the library's choice.
    RUNS_BODY = auto()


class LaunchPart(Enum):
    """What an object is to the launch of a function object."""

    # Made of the whole range, then a work-group's.
    GROUPS = auto()
    # Made of such an object, then properties.
    CONFIGURED_GROUPS = auto()
    # What local memory is asked of.
    HANDLER = auto()
    PLAIN = auto()


class ProgrammingModel(ABC):
    """A library's function is known by its resolved declaration, and is given here as that."""

    # Of the kernels that the user's own code launches.
    launched_role: Role
    # Whether a block's size is given with its other ranges, and must be matched exactly.
    has_work_groups = False
    # Whether the lambdas that its library launches can be followed there from the host.
    has_library_launches = False
    # The traits by which code tells its library's back ends apart. They count as flags do.
    back_end_tests: frozenset[str] = frozenset()

    @abstractmethod
    def is_kernel(self, function: Function) -> bool:
        """By its syntax alone."""

    @abstractmethod
    def role_of(self, function: Function) -> Role: ...

    @abstractmethod
    def may_be_device_code(self, function: Function) -> bool:
        """By its syntax alone."""

    @abstractmethod
    def device_lambdas(self, host: Function) -> Iterator[Node]:
        """Those in a host function that may run on the device. `role_of` settles it."""

    def is_stray_kernel(self, node: Node) -> bool:
        """Of a lambda in code that does not parse."""
        return False

    @abstractmethod
    def labels(self, kernel: Function) -> list[str]:
        """The names that its launches give it."""

    @abstractmethod
    def behaviour(self, callee: Symbol) -> Behaviour | None: ...

    @abstractmethod
    def runtime(self, callee: Symbol) -> Runtime | None: ...

    def runs_as_written(self, callee: Symbol) -> bool:
        """Whether the body that clang shows is the one that the device runs."""
        return True

    def is_followed_on_host(self, callee: Symbol) -> bool:
        """Of a library's function."""
        return self.runs_as_written(callee)

    @abstractmethod
    def math_function(self, callee: Symbol) -> tuple[str, str] | None:
        """Its namespace, such as `std::`, and its name."""

    @abstractmethod
    def math_result(self, namespace: str, name: str, *arguments: Type) -> Type | None:
        """What an overloaded function returns with every compiler."""

    def launch_part(self, given: Type) -> LaunchPart | None:
        return None

    def may_ask_local_memory(self, given: Type) -> bool:
        """Whether a launch that is given such an object may take shared memory for it."""
        return True

    @abstractmethod
    def lends_memory(self, given: Type) -> bool:
        """Whether a buffer that is made from such an object may share its memory."""

    def is_local_memory(self, handle: Type) -> bool:
        """Whether an object of this class leads to a block's shared memory."""
        return False

    def is_plain_handle(self, held: Type) -> bool:
        """Whether the library's code to copy and to end it changes no data, whatever it says."""
        return False

    def is_data_handle(self, handle: Type) -> bool:
        """Whether an object of this class is used like a pointer."""
        return False
