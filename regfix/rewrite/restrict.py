"""Writes `__restrict__` on a parameter, for every rule whose fix relies on it."""

from tree_sitter import Node

from regfix.analysis.effects.uses import is_only_a_value
from regfix.analysis.launch.aliasing import is_restrict, overlap, overlap_of_all, pointers_of
from regfix.analysis.launch.proof import Overlap
from regfix.dialects.sycl import RESTRICT_ALL
from regfix.rewrite import sycl_attributes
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
    lacking = [(file, node) for file, node in declared if not _spells_restrict(file, node)]
    return (*own, *(edit for file, node in lacking for edit in _qualified(file, node, word) or ()))


def restrict_all_edits(kernel: Function) -> tuple[Edit, ...] | None:
    """None where SYCL's attribute cannot be written, is there already, or is seen to be wrong."""
    if RESTRICT_ALL in kernel.specifiers or overlap_of_all(kernel).is_refuted:
        return None
    edit = sycl_attributes.add_attribute(kernel, f"intel::{RESTRICT_ALL}")
    return (edit,) if edit else None


def restrict_assumption(names: str, found: Overlap) -> str | None:
    """What the qualifier takes on trust; None where it is proven."""
    claim = f"nothing else reaches the data of {names} (not proven: {found.reason})"
    return None if found.is_proven else claim


def _spells_restrict(file: SourceFile, parameter: Node) -> bool:
    written = file.code[parameter.start_byte : parameter.end_byte + 12]
    return b"restrict" in written.partition(b",")[0].lower()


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
