"""Writes `__restrict__` on a parameter, for every rule whose fix relies on it."""

from tree_sitter import Node

from regfix.analysis.launch.aliasing import is_restrict, overlap, pointer_parameters
from regfix.analysis.prototypes import prototypes_of
from regfix.analysis.tracing.forms import forms_of
from regfix.semantic.function import Function
from regfix.semantic.scopes import Variable
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.syntax import callee_name, declarator_chain, field, find, operator, text

_LISTS = ("argument_list", "initializer_list", "parameter_list")


def restrict_edits(kernel: Function, parameter: Variable) -> tuple[Edit, ...] | None:
    """Empty where it has the qualifier; None where it cannot be written, or is seen to be wrong.

    Whether it is proven right is for `overlap` to say.
    """
    if is_restrict(kernel, parameter):
        return ()
    if parameter not in pointer_parameters(kernel) or overlap(kernel, parameter).is_refuted:
        return None
    if _is_named_array(kernel, parameter) or _is_bound_to_reference(kernel, parameter):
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
    form = forms_of(kernel.program).declared(parameter.declaration, parameter.declarator)
    return not parameter.shape and form.levels[:1] == ("array",)


def _is_bound_to_reference(kernel: Function, parameter: Variable) -> bool:
    """A reference or pointer to the parameter itself would need the qualifier too."""
    # The grammar reads `T x(p)` as a prototype.
    misread = (n for n in find(kernel.body, "type_identifier") if text(n) == parameter.name)
    for use in (*kernel.scopes.uses(parameter), *misread):
        parent = use.parent or use
        if parent.type == "pointer_expression" and operator(parent) == "&":
            return True
        if parent.type == "init_declarator" and "&" in text(field(parent, "declarator")):
            return True
        item = parent if parent.type == "parameter_declaration" else use
        if item.parent and item.parent.type in _LISTS and _takes_reference(kernel, item):
            return True
    return False


def _takes_reference(kernel: Function, item: Node) -> bool:
    """Of the function, constructor or reference that an item of a list goes to."""
    listed = item.parent or item
    holder, place = listed.parent or listed, listed.named_children.index(item)
    if holder.type == "init_declarator" and "&" in text(field(holder, "declarator")):
        return True
    kind = field(holder, "type") or field(holder.parent, "type")
    name = callee_name(holder) or text(kind).partition("<")[0].rpartition("::")[2]
    given = (f.parameter_nodes[place : place + 1] for f in kernel.program.functions_named(name))
    return any("&" in text(node) for nodes in given for node in nodes)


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
