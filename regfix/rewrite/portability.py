"""Tells the functions that a host back end compiles too, which take no GPU's extensions."""

from regfix.semantic.function import Function
from regfix.source.decorations import LIBRARY_MACROS


def is_portable(function: Function) -> bool:
    """Code that hides `__device__` behind a macro is also built by compilers for no GPU."""
    macros, words = function.program.macros, function.specifiers
    hiding = (name for name in words if "__device__" in macros.names_behind([name]))
    defined = (macro for name in hiding for macro in macros.definitions(name))
    is_hidden = any(macro.conditional or macro.name == "__device__" for macro in defined)
    is_unmarked = words.isdisjoint(("__device__", "__global__"))
    return is_hidden or is_unmarked or is_marked_by_library(function) or bool(function.macro_use)


def is_device_only(function: Function) -> bool:
    return function.specifiers.isdisjoint(("__host__", "constexpr")) and not is_portable(function)


def is_marked_by_library(function: Function) -> bool:
    return not function.specifiers.isdisjoint(LIBRARY_MACROS)
