"""The types that declarations spell, over every `#if` branch."""

from functools import partial

from tree_sitter import Node

from regfix.analysis import constants, types
from regfix.analysis.alternatives import (
    OPEN,
    UNKNOWN,
    Gap,
    certain,
    combine,
    either,
    is_overridable,
    through_macros,
)
from regfix.analysis.declarations import (
    Declared,
    Entity,
    Site,
    declarations_named,
    lookup,
    members,
    record_name,
)
from regfix.analysis.sycl.names import names_sycl
from regfix.semantic.function import CLASSES
from regfix.semantic.program import Program, per_program
from regfix.semantic.scopes import PARAMETERS
from regfix.semantic.types import INT, Kind, Type, array_of, builtin, decayed, pointer_to
from regfix.source.syntax import compact, declarator_chain, field, find, last_name, text

Types = frozenset[Type | Gap]
_TYPE_ENTITIES = (Entity.ALIAS, Entity.RECORD, Entity.ENUM)


def declared_types(declared: Declared) -> Types:
    """Of a variable, member or alias; for a function, what it returns."""
    memo = _memo(declared.site.program)
    if declared not in memo:
        # Ends the recursion of a declaration that rests on itself.
        memo[declared] = UNKNOWN
        memo[declared] = _declared_types(declared)
    return memo[declared]


@per_program
def _memo(program: Program) -> dict[Declared, Types]:
    return {}


def _declared_types(declared: Declared) -> Types:
    site, node = declared.site, declared.declaration
    specifier = field(node, "type")
    if declared.entity in (Entity.RECORD, Entity.ENUM):
        return _defined_type(site, node)
    if declared.entity is Entity.ENUMERATOR:
        return _enumerator_types(declared)
    if specifier is None:
        return UNKNOWN
    if specifier.type == "placeholder_type_specifier":
        return _deduced_types(declared)
    found = _derived(site, _qualified(named_types(site, specifier), node), declared.declarator)
    initializer = declared.initializer
    if node.type in PARAMETERS and "&" not in text(declared.declarator):
        return combine(lambda t: decayed(t) if t.kind is Kind.ARRAY else t, found)
    if initializer and initializer.type == "initializer_list":
        return combine(partial(_completed, site, initializer), found)
    return found


def _enumerator_types(enumerator: Declared) -> Types:
    """Arithmetic sees the enumerator of a plain enum as an int, if all of its values fit."""
    listed = enumerator.declaration.parent
    if not listed or not listed.parent or field(listed.parent, "base"):
        return UNKNOWN
    if any(child.type in ("class", "struct") for child in listed.parent.children):
        return _defined_type(enumerator.site, listed.parent)
    written = (value for node in listed.named_children if (value := field(node, "value")))
    fits = all(certain(types.expression_types(enumerator.site, v)) == INT for v in written)
    return frozenset({INT}) if fits else UNKNOWN


def _deduced_types(declared: Declared) -> Types:
    value, wrappers = declared.initializer, declarator_chain(declared.declarator)[:-1]
    kinds = {node.type for node in wrappers} - {"init_declarator"}
    if value is None or not kinds <= {"reference_declarator", "pointer_declarator"}:
        return UNKNOWN
    found = types.written_types(declared.site, value)
    if "pointer_declarator" in kinds:
        pointees = _qualified(combine(lambda t: t.element, found), declared.declaration)
        return combine(pointer_to, pointees)
    return _qualified(found if kinds else combine(decayed, found), declared.declaration)


def _completed(site: Site, values: Node, type_: Type) -> Type:
    """Gives `int a[] = {1, 2}` its length, where the items are plain to count."""
    element = type_.element
    if type_.kind is not Kind.ARRAY or type_.length is not None or not element:
        return type_
    items = values.named_children
    expected = {item.type == "initializer_list" for item in items} == {not element.is_arithmetic}
    plain = not any(text(n) in site.program.macros for n in find(values, "identifier"))
    parent = values.parent
    sized = any(field(node, "size") for node in declarator_chain(parent)[-2:]) if parent else True
    if sized or not expected or not plain or any(i.type == "initializer_pair" for i in items):
        return type_
    return array_of(element, len(items))


def named_types(site: Site, node: Node) -> Types:
    """Of a type specifier or descriptor, or of a name that is used as one."""
    kind = node.type
    if kind == "type_descriptor":
        specifier = field(node, "type")
        base = _qualified(named_types(site, specifier), node) if specifier else UNKNOWN
        return _derived(site, base, field(node, "declarator"))
    if kind in CLASSES or kind == "enum_specifier":
        name = field(node, "name")
        if field(node, "body"):
            return _defined_type(site, node)
        return _looked_up(site, name) if name else UNKNOWN
    if kind == "decltype" and node.named_children:
        return types.written_types(site, node.named_children[0])
    if site.origin is None and any(word in site.program.macros for word in text(node).split()):
        return through_macros(site, node, named_types, is_type=True)
    if kind in ("primitive_type", "sized_type_specifier"):
        return combine(builtin, [compact(node)])
    if kind in ("identifier", "type_identifier", "qualified_identifier") and "<" not in text(node):
        return _looked_up(site, node)
    return UNKNOWN


def names_type(site: Site, node: Node) -> bool:
    """Whether a name that the parser took for a value is a type."""
    if node.type in ("primitive_type", "sized_type_specifier", "decltype"):
        return True
    if node.type not in ("identifier", "qualified_identifier"):
        return False
    if text(node) in site.program.macros and site.origin is None:
        return Gap.UNKNOWN not in named_types(site, node)
    if not (found := lookup(site, node)):
        return builtin(text(last_name(node))) is not None
    return any(d.entity in _TYPE_ENTITIES or "type_param" in d.declaration.type for d in found)


def _looked_up(site: Site, name: Node) -> Types:
    found = lookup(site, name)
    if not found:
        qualifier, _, last = compact(name).rpartition("::")
        # SYCL's vectors of three take the room of four.
        if names_sycl(site.program, qualifier) and last.endswith(("2", "4")):
            return combine(builtin, [last])
        return combine(builtin, [compact(name).removeprefix("std::").removeprefix("::")])
    if any(declared.entity is Entity.TEMPLATE_PARAMETER for declared in found):
        return UNKNOWN
    parent = name.parent
    is_tag = parent is not None and parent.type.endswith("_specifier")
    wanted = _TYPE_ENTITIES[is_tag:]
    result = either(declared_types(d) for d in found if d.entity in wanted)
    return result | OPEN if is_overridable(site.program, text(name)) else result


def _qualified(found: Types, holder: Node) -> Types:
    words = {text(node) for node in holder.named_children if node.type == "type_qualifier"}
    const = "const" in words or ("constexpr" in words and "*" not in _declarators(holder))
    return combine(lambda t: t.qualified(const, "volatile" in words), found)


def _declarators(holder: Node) -> str:
    return text(field(holder, "declarator")).partition("=")[0]


def _derived(site: Site, found: Types, declarator: Node | None) -> Types:
    for node in declarator_chain(declarator) if declarator else ():
        kind = node.type.removeprefix("abstract_")
        if kind == "pointer_declarator":
            pointees = (None if type_ is Gap.UNKNOWN else type_ for type_ in found)
            found = _qualified(combine(pointer_to, pointees), node)
        elif kind == "array_declarator":
            size = field(node, "size")
            value = certain(constants.written_values(site, size)) if size else None
            found = combine(array_of, found, [int(value.amount) if value else None])
        elif kind == "structured_binding_declarator":
            return UNKNOWN
        elif kind == "function_declarator" and "(" in text(field(node, "declarator")):
            found = UNKNOWN
    return found


def _defined_type(site: Site, node: Node) -> Types:
    name = record_name(node)
    if node.type == "enum_specifier":
        base = field(node, "base")
        underlying = named_types(site, base) if base else [INT]
        return combine(
            lambda t: Type(Kind.ENUM, name, t.size, t.signed, alignment=t.size), underlying
        )
    size, alignment = _layout(Declared(Entity.RECORD, site, node, node, None)) or (None, None)
    return frozenset({Type(Kind.RECORD, name, size, alignment=alignment)})


def _layout(record: Declared) -> tuple[int, int] | None:
    """The size and alignment of a plain struct or union."""
    node, file = record.declaration, record.site.file
    unusual = ("bitfield_clause", "base_class_clause", "alignas_qualifier", "virtual")
    marks = file.decorations_in(file.start_of(node), node.end_byte + 2)
    code = file.code[node.start_byte : node.end_byte]
    if (
        any(find(node, *unusual))
        or b"#" in code
        or b"virtual" in code
        or code.count(b"union") > (node.type == "union_specifier")
    ):
        return None
    if any(mark.words & {"__align__", "__attribute__"} for mark in marks) or b"pack" in file.code:
        return None
    size, alignment = 0, 1
    for member in data_members(record):
        is_pointer = declarator_chain(member.declarator)[-2:][0].type == "pointer_declarator"
        type_ = pointer_to(None) if is_pointer else certain(declared_types(member))
        if not type_ or not type_.size or not type_.alignment or "&" in text(member.declarator):
            return None
        alignment = max(alignment, type_.alignment)
        start = 0 if node.type == "union_specifier" else size + -size % type_.alignment
        size = max(size, start + type_.size)
    return (size + -size % alignment, alignment) if size else None


def data_members(record: Declared) -> list[Declared]:
    found = members(record)
    return [d for d in found if d.entity is Entity.VARIABLE and "static" not in d.specifiers]


def records_of(program: Program, type_: Type) -> list[Declared]:
    """The project's definitions of a record type."""
    found = []
    for declared in declarations_named(program, type_.spelling):
        node = declared.declaration
        node = (field(node, "type") or node) if declared.entity is Entity.ALIAS else node
        if node.type in CLASSES and field(node, "body"):
            found.append(Declared(Entity.RECORD, declared.site, node, node, None))
    return list(dict.fromkeys(found))


def member_types(program: Program, record: Type, name: str) -> Types:
    if record.kind is not Kind.RECORD:
        return UNKNOWN
    if record.element:
        found: Types = frozenset({record.element}) if name in "xyzw" else UNKNOWN
    else:
        bodies = {field(r.declaration, "body") for r in records_of(program, record)}
        named = [d for d in declarations_named(program, name) if d.scope and d.scope in bodies]
        has_bits = any(any(find(d.declaration, "bitfield_clause")) for d in named)
        found = UNKNOWN if has_bits else either(map(declared_types, named))
    return combine(lambda t: t.qualified(record.const, record.volatile), found)
