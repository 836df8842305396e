"""The pointer parameters that are declared `__restrict__` already."""

from regfix.analysis.effects.summary import form_of
from regfix.analysis.sycl.aliasing import RESTRICT_ALL, data_captures, overlap_of_all
from regfix.semantic.function import Function, per_function
from regfix.semantic.scopes import Variable
from regfix.source.lexing import identifiers

_SPELLINGS = frozenset({"__restrict__", "__restrict", "AMREX_RESTRICT"})


@per_function
def restricted_in(function: Function) -> frozenset[Variable]:
    if RESTRICT_ALL in function.specifiers and not overlap_of_all(function).is_refuted:
        return frozenset(data_captures(function))
    parameters = filter(None, function.parameters)
    return frozenset(parameter for parameter in parameters if _says_restrict(function, parameter))


def _says_restrict(function: Function, parameter: Variable) -> bool:
    if form_of(function, parameter).levels[:1] != ("pointer",):
        return False
    written = function.file.code[parameter.declaration.start_byte : parameter.identifier.start_byte]
    words = identifiers(written.rpartition(b"*")[2])
    return not _SPELLINGS.isdisjoint(function.program.macros.names_behind(words))
