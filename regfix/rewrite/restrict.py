"""Writes `__restrict__` on a parameter, for every rule whose fix relies on it."""

from tree_sitter import Node

from regfix.analysis.effects.uses import is_only_a_value
from regfix.analysis.launch.aliasing import is_restrict, overlap, pointers_of
from regfix.semantic.function import Function
from regfix.semantic.prototypes import prototypes_of
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import Kind
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.syntax import declarator_chain, field


def restrict_edits(kernel: Function, parameter: Variable) -> tuple[Edit, ...] | None:
    """Empty where it has the qualifier; None where it cannot be written, or is seen to be wrong.

    Whether it is proven right is for `overlap` to say.
    """
    if is_restrict(kernel, parameter):
        return ()
    if parameter not in pointers_of(kernel) or overlap(kernel, parameter).is_refuted:
        return None
    # A reference or pointer to the parameter itself would need the qualifier too.
    if _is_named_array(kernel, parameter) or not is_only_a_value(kernel, parameter):
        return None
    word = _spelling(kernel.file)
    own = _qualified(kernel.file, parameter.declaration, word)
    if own is None:
        return None
    position = kernel.parameter_nodes.index(parameter.declaration)
    declared = [(p.file, p.parameters[position]) for p in prototypes_of(kernel)]
    # The qualifier is no part of a function's type, so a prototype that cannot take it may stay.
    lacking = [
        (f, n)
        for f, n in declared
        if b"restrict" not in f.code[n.start_byte : n.end_byte + 12].partition(b",")[0].lower()
    ]
    return (*own, *(edit for file, node in lacking for edit in _qualified(file, node, word) or ()))


def restrict_assumption(kernel: Function, parameter: Variable) -> str | None:
    """What `restrict_edits` takes on trust; None where it is proven."""
    found = overlap(kernel, parameter)
    if found.is_proven or is_restrict(kernel, parameter):
        return None
    return f"nothing else reaches the data of `{parameter.name}` (not proven: {found.reason})"


def _is_named_array(kernel: Function, parameter: Variable) -> bool:
    """The qualifier cannot stand on a `typedef` of an array."""
    named = (each for symbol in symbols_of(kernel).meanings(parameter) for each in symbol.basis)
    return not parameter.shape and any(each.type.kind is Kind.ARRAY for each in named)


def _spelling(file: SourceFile) -> bytes:
    is_short = b"__restrict" in file.code and b"__restrict__" not in file.code
    return b"__restrict" if is_short else b"__restrict__"


def _qualified(file: SourceFile, parameter: Node, word: bytes) -> tuple[Edit, ...] | None:
    declarator = field(parameter, "declarator")
    if declarator is None:
        return None
    *outer, last = declarator_chain(declarator)
    if last.type == "abstract_pointer_declarator":
        return (Edit.insert(file.path, last.end_byte, b" " + word),)
    if last.type != "identifier":
        return None
    if outer and outer[-1].type == "array_declarator":
        if len(outer) > 1 or field(outer[-1], "size"):
            return None
        brackets = Span(file.path, last.end_byte, outer[-1].end_byte)
        return Edit.insert(file.path, last.start_byte, b"*" + word + b" "), Edit.replace(brackets)
    return (Edit.insert(file.path, last.start_byte, word + b" "),)
