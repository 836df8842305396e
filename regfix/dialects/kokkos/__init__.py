"""Kokkos on CUDA or HIP. What is not listed here is read from its headers, as any library is."""

from regfix.dialects import library
from regfix.dialects.cuda import MATH, Cuda
from regfix.dialects.kokkos.launches import KOKKOS, PATTERNS
from regfix.dialects.library import ATOMIC, FENCE, PLAIN, names, ordered, table
from regfix.semantic.kinds import Trait
from regfix.semantic.programming_model import Behaviour, Flag, Result, Runtime
from regfix.semantic.tree import Symbol
from regfix.semantic.types import DOUBLE, FLOAT, Kind, Type

_VIEW = "Kokkos::View"
# From 4.7 on, a View inherits some of its methods.
_VIEWS = [_VIEW, *names("Kokkos::Impl::", "- BV::", "BasicView"), "Kokkos::DynRankView"]
_INDEXING = names("operator() operator[] access")
_SHAPE = "extent extent_int static_extent size span span_is_contiguous stride is_allocated"
_UPDATES = "add sub mul div mod min max and or xor nand lshift rshift inc dec"
_BEHAVIOURS = table({
    PLAIN: [*names(KOKKOS, " ".join(MATH)), *names(" ".join(_VIEWS), "::", _SHAPE)],
    Behaviour(result=Result.ELEMENT): names(" ".join(_VIEWS), "::data"),
    ATOMIC: [
        *names("Kokkos::atomic_", "- fetch_", _UPDATES),
        *names("Kokkos::atomic_", _UPDATES, "_fetch"),
        *names("Kokkos::atomic_", "load store exchange compare_exchange increment decrement"),
    ],
    FENCE: names(KOKKOS, "memory load store", "_fence"),
    ordered(): ["Kokkos::printf"],
    ordered(Flag.HALTS): ["Kokkos::abort"],
})  # fmt: skip
_RUNTIME = table({
    Runtime.RUNS_BODY: PATTERNS,
    Runtime.INSPECTS: names(" ".join(_VIEWS), "::", _SHAPE),
    Runtime.SHARES_ALLOCATION: names(" ".join(_VIEWS), "::data"),
})  # fmt: skip
# What a View is made from, besides its extents, when it allocates.
_OPTIONS = names("std::basic_string Kokkos::Impl::ViewCtorProp")
_LAYOUTS = names("Kokkos::Layout", "Left Right Stride")


class Kokkos(Cuda):
    has_library_launches = True
    back_end_tests = frozenset(
        names("is_same is_base_of is_convertible", "- _v")
        + names("- Memory", "SpaceAccess", "- ibility")
    )
    math_namespaces = (*Cuda.math_namespaces, KOKKOS)

    def behaviour(self, callee: Symbol) -> Behaviour | None:
        if callee.is_library and callee.name in _INDEXING and library.scope_of(callee) in _VIEWS:
            # An atomic View gives a proxy, whose operators are read from the headers.
            return Behaviour(result=Result.MAPPED)
        return library.entry_for(callee, _BEHAVIOURS) or super().behaviour(callee)

    def runtime(self, callee: Symbol) -> Runtime | None:
        if callee.is_library and callee.qualified == f"{_VIEW}::View":
            is_copy = any(map(self.is_data_handle, callee.parameters[:1]))
            return Runtime.SHARES_ALLOCATION if is_copy else Runtime.OWNS_ALLOCATION
        return library.entry_for(callee, _RUNTIME) or super().runtime(callee)

    def runs_as_written(self, callee: Symbol) -> bool:
        """A team's own patterns synchronize on one back end, and need not on another."""
        return not (callee.is_library and callee.qualified in (*PATTERNS, "Kokkos::single"))

    def is_followed_on_host(self, callee: Symbol) -> bool:
        """There a View stands for its allocation, and has no members."""
        is_kokkos = callee.qualified.startswith(KOKKOS)
        return not is_kokkos and not (Trait.INSTANCE in callee.traits and _names_kokkos(callee))

    def math_result(self, namespace: str, name: str, *arguments: Type) -> Type | None:
        is_mixed = {each.unqualified for each in arguments} != {FLOAT}
        if namespace == KOKKOS and name == "pow" and is_mixed:
            return library.overloaded_result(name, DOUBLE, *arguments)
        return super().math_result(namespace, name, *arguments)

    def lends_memory(self, given: Type) -> bool:
        """A label is an array of characters or a string; a pointer is the View's data."""
        if library.class_of(given) in _OPTIONS and given.record:
            return any(each.kind is Kind.POINTER for each in given.record.arguments)
        is_label = given.kind is Kind.ARRAY and given.innermost.spelling == "char" and given.const
        return not (is_label or given.is_integer or library.class_of(given) in _LAYOUTS)

    def is_data_handle(self, handle: Type) -> bool:
        return library.class_of(handle) == _VIEW

    def is_plain_handle(self, held: Type) -> bool:
        return library.class_of(held) in _VIEWS


def _names_kokkos(callee: Symbol) -> bool:
    return any(KOKKOS in each.spelling for each in (callee.type, *callee.parameters))
