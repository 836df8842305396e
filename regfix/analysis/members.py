"""Whether a member lies in its object, so that storing to it touches nothing else."""

from tree_sitter import Node

from regfix.analysis.declarations import Declared, Entity, declarations_named
from regfix.analysis.tracing.forms import forms_of
from regfix.semantic.function import Function
from regfix.source.syntax import field, text


def lies_in_object(function: Function, place: Node | None) -> bool:
    """For `s.a.b`: no class has a reference, a static or a bit-field named `a` or `b`."""
    while place and place.type == "field_expression":
        named = declarations_named(function.program, text(field(place, "field")))
        if not all(_is_plain(d) for d in named if d.is_member and d.entity is Entity.VARIABLE):
            return False
        place = field(place, "argument")
    return True


def _is_plain(member: Declared) -> bool:
    form = forms_of(member.site.program).declared(member.declaration, member.declarator)
    has_width = any(node.type == "bitfield_clause" for node in member.declaration.named_children)
    return not (form.reference or has_width or "static" in member.specifiers)
