"""What a name outside any function is declared as."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.host.view import Site, View
from regfix.semantic.function import CLASSES
from regfix.semantic.scopes import PARAMETERS
from regfix.source.file import SourceFile
from regfix.source.syntax import ancestors, compact, enclosing, field, find, inner_declarator, text

_INTEGER = re.compile(
    r"(?:(?:unsigned|signed|long|int|(?:std::)?(?:size|u?int(?:32|64))_t|uint) ?)+"
)
_TEMPLATES = ("template_type",)
_BARE_BRACES = re.compile(
    rb"(?:\breturn|\((?:[^();{}]*,)?|[;{})]\s*[\w.>*\[\]-]+\s*=)\s*\{\s*[^\s}]"
)
_NAMING = ("qualified_identifier", "template_function")


@dataclass(frozen=True)
class Declared:
    """A variable at namespace scope, a data member or an enumerator."""

    name: Site
    declaration: Node
    initializer: Node | None
    is_plain: bool

    @property
    def words(self) -> set[str]:
        kinds = ("type_qualifier", "storage_class_specifier")
        return {text(node) for node in self.declaration.children if node.type in kinds}

    @property
    def owner(self) -> Node | None:
        """The class that it is a member of."""
        return enclosing(self.declaration, CLASSES)

    @property
    def is_constant(self) -> bool:
        if self.declaration.type == "enumerator":
            return True
        is_const = not self.words.isdisjoint(("const", "constexpr")) and self.is_plain
        return is_const and bool(self.initializer) and (not self.owner or "static" in self.words)

    @property
    def qualifiers(self) -> tuple[str, ...]:
        scopes = {"namespace_definition", *CLASSES}
        around = [a for a in ancestors(self.declaration) if a.type in scopes or _is_scoped_enum(a)]
        return tuple(name for a in reversed(around) if (name := compact(field(a, "name"))))


def declarations(view: View, name: str) -> list[Declared]:
    key = (Declared, name)
    if key not in view.derived:
        outside = (s for s in view.sites(name) if not s.function or _is_enumerator(s.node))
        view.derived[key] = [found for site in outside if (found := _declared(site))]
    result: list[Declared] = view.derived[key]
    return result


def declared_function(name: Node) -> Node | None:
    """The function declarator of a prototype, definition or instantiation with this name."""
    node = full_name(name)
    parent = node.parent
    is_name = parent and parent.type == "function_declarator"
    return parent if is_name and field(parent, "declarator") == node else None


def full_name(node: Node) -> Node:
    """`ns::f<T>`, from its `f`."""
    while node.parent and node.parent.type in _NAMING and field(node.parent, "name") == node:
        node = node.parent
    return node


def written_qualifier(name: Node) -> str:
    """The `b` of `a::b::name`."""
    parts = compact(name).partition("<")[0].split("::")
    return parts[-2].strip() if len(parts) > 1 else ""


def parameters_of(declarator: Node | None) -> list[Node]:
    listed = field(declarator, "parameters")
    nodes = [n for n in find(listed, *PARAMETERS) if _list_of(n) == listed] if listed else []
    return [] if [compact(node) for node in nodes] == ["void"] else nodes


def signature(declarator: Node | None) -> tuple[str, ...]:
    """Enough of the parameters' types to tell most overloads apart."""
    return tuple(compact(field(node, "type")) for node in parameters_of(declarator))


def template_parameters(template: Node | None) -> list[tuple[str, Node]]:
    listed = field(template, "parameters")
    return [(_template_name(node), node) for node in listed.named_children] if listed else []


def templates_around(node: Node) -> Iterator[Node]:
    return (a for a in ancestors(node) if a.type == "template_declaration")


def is_guarded(member: Declared) -> bool:
    name, body = text(field(member.owner, "name")), text(field(member.owner, "body"))
    if not name or "static" in member.words or member.is_constant:
        return bool(name)
    if re.search(rf"(?<![~\w]){name}\s*\([^)]*\)\s*[:{{;]|\bprivate\s*:", body):
        return True
    has_methods = re.search(r"\w\s*\([^()]*\)\s*(?:const\s*)?[{;]", body)
    filled = re.compile(rb"\s*(?:\w+\s*(?:\[\w*\]\s*)?=?\s*)?[{(]\s*[^\s})]")
    others = [s for s in member.name.view.sites(name) if s.node.parent != member.owner]
    if not has_methods or any(filled.match(s.file.code, s.node.end_byte) for s in others):
        return False
    is_part = any(_is_part_of_a_type(site) for site in others)
    return not is_part and not any(map(_has_bare_braces, {site.file for site in others}))


def _is_part_of_a_type(name: Site) -> bool:
    """As a member or an element, it can be filled by the braces of what holds it."""
    holder = name.node.parent
    is_member = (
        holder and holder.type == "field_declaration" and not re.search("[(*&]", text(holder))
    )
    return bool(
        is_member or re.search(r"vector|array|list", text(enclosing(name.node, _TEMPLATES)))
    )


def _has_bare_braces(file: SourceFile) -> bool:
    """Whether a value is made from braces that do not name its type."""
    return bool(_BARE_BRACES.search(file.code))


def is_integer_type(written: str) -> bool:
    return bool(_INTEGER.fullmatch(written.removeprefix("const ")))


def _template_name(parameter: Node) -> str:
    named = field(parameter, "declarator") or field(parameter, "name")
    return text(named or next(reversed(parameter.named_children), None))


def _list_of(parameter: Node) -> Node | None:
    return enclosing(parameter, ("parameter_list",))


def _is_enumerator(name: Node) -> bool:
    return name.parent is not None and name.parent.type == "enumerator"


def _is_scoped_enum(node: Node) -> bool:
    return node.type == "enum_specifier" and text(node).split()[1] in ("class", "struct")


def _declared(site: Site) -> Declared | None:
    name = node = full_name(site.node)
    parent = node.parent
    if parent and parent.type == "enumerator" and field(parent, "name") == node:
        return Declared(site, parent, field(parent, "value"), is_plain=True)
    while parent and parent.type.endswith("_declarator") and inner_declarator(parent) == node:
        if parent.type == "function_declarator":
            return None
        node, parent = parent, parent.parent
    if not parent or parent.type not in ("declaration", "field_declaration"):
        return None
    if node not in parent.children_by_field_name("declarator"):
        return None
    following = node.next_named_sibling
    default = following if following in parent.children_by_field_name("default_value") else None
    is_plain = name in (node, field(node, "declarator") if node.type == "init_declarator" else None)
    return Declared(site, parent, field(node, "value") or default, is_plain)
