"""What an expression of host code stands for: a variable's part, or something no variable holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tree_sitter import Node

from regfix.analysis.host.calls import CASTS
from regfix.analysis.host.declarations import (
    Declared,
    declarations,
    is_guarded,
    is_integer_type,
    template_parameters,
    templates_around,
    written_qualifier,
)
from regfix.analysis.host.owners import owning_object
from regfix.analysis.host.view import Site, Unproven, View
from regfix.analysis.host.writes import (
    ANY_INDEX,
    OWNED,
    Path,
    Place,
    index_of,
    is_index,
    variables_at,
)
from regfix.source.syntax import (
    arguments,
    callee_name,
    compact,
    declarator_chain,
    enclosing,
    field,
    last_name,
    operator,
    text,
)

AXES = ("x", "y", "z")
# The path from a container to the memory that it owns.
STORAGE = ("data",)
_NAMES = ("identifier", "type_identifier", "qualified_identifier", "field_identifier")
_LISTS = ("initializer_list", "argument_list")
# Arithmetic in these types is not that of whole numbers.
_ROUNDING = re.compile(r"\b(?:float|double|real\w*|char|bool|u?int8_t)$", re.I)
_UNWRAPPING = CASTS | {"raw_pointer_cast", "device_pointer_cast"}


@dataclass(frozen=True)
class Held:
    """What a local holds at the point that a trace has reached."""

    place: Place
    # Whether an offset was added to it.
    is_shifted: bool = False


@dataclass(frozen=True)
class Shared:
    """What a global or a class's member holds. Any write to it may have come last."""

    name: Site
    path: Path
    is_shifted: bool = False


@dataclass(frozen=True)
class Written:
    """A literal, a constant, a call or arithmetic."""

    site: Site
    path: Path


@dataclass(frozen=True)
class Fresh:
    """A new allocation. One statement in a loop may fill several elements of an array."""

    site: Site
    element: Path = ()


@dataclass(frozen=True)
class Unset:
    """Left out of an initializer, or never written."""

    path: Path


@dataclass(frozen=True)
class AtMost:
    """A number that a test has shown to be no more than this expression."""

    site: Site


Leaf = Written | Fresh | Unset | AtMost | Unproven
Value = Held | Shared | Leaf


def values_of(site: Site, path: Path, *, pointers: bool) -> list[Value]:
    """The alternatives. With `pointers`, an offset from a pointer stands for that pointer."""
    node = site.node

    def of(part: Node | None, steps: Path = path) -> list[Value]:
        if part is None:
            return [Unproven(f"the code at {site.where} does not parse")]
        return values_of(site.at(part), steps, pointers=pointers)

    if (inner := _unwrapped(node)) is not None:
        return of(inner)
    if pointers and not path and (owned := owning_object(site)):
        return of(owned[0], (*OWNED, owned[1]))
    if pointers and not path and (base := _base_pointer(node)):
        return [shifted(value) for value in of(base)]
    if node.type in _NAMES:
        if not pointers and any(map(_ROUNDING.search, _declared_types(site))):
            return [Unproven(f"`{text(node)}` at {site.where} is not a plain integer")]
        return list(_named(site, path))
    if node.type in _LISTS or (node.type == "call_expression" and callee_name(node) == "dim3"):
        chosen = _elements(site, path)
        return [v for c in chosen for v in (of(*c) if isinstance(c, tuple) else [c])]
    if node.type == "conditional_expression" and (pointers or path):
        if pointers or not is_clamp(node):
            return of(field(node, "consequence")) + of(field(node, "alternative"))
    elif node.type == "field_expression":
        name = field(node, "field")
        if any(_is_in_union(d) for d in declarations(site.view, text(name))):
            return [Unproven(f"`{text(name)}` at {site.where} may be a member of a union")]
        if pointers and not path and _is_array_member(site.view, text(name)):
            whole = of(field(node, "argument")) if operator(node) == "->" else []
            return [*map(shifted, whole)] or [Unproven(f"`{text(name)}` is no allocation")]
        if name and _is_guarded_member(site.at(name)):
            return [Shared(site.at(name), path)]
        return of(field(node, "argument"), ("0",) * (operator(node) == "->") + (text(name), *path))
    elif node.type == "subscript_expression":
        return of(field(node, "argument"), (index_of(node), *path))
    elif node.type == "pointer_expression":
        operand = field(node, "argument")
        if operator(node) == "*":
            return of(operand, ("0", *path))
        if path[:1] == ("0",):
            return of(operand, path[1:])
        if pointers and not path and operand and operand.type == "subscript_expression":
            return [shifted(value) for value in of(field(operand, "argument"))]
    elif pointers and not path and node.type == "binary_expression":
        if operator(node) in ("+", "-"):
            return [shifted(value) for value in of(field(node, "left"))]
    elif pointers and not path and node.type == "call_expression" and not arguments(node):
        owner = field(field(node, "function"), "argument")
        if owner and callee_name(node) in ("data", "get"):
            return of(owner, STORAGE if callee_name(node) == "data" else ())
    return [Written(site, path)]


def shifted(value: Value) -> Value:
    if isinstance(value, Held | Shared):
        return replace(value, is_shifted=True)
    if isinstance(value, Written) and value.site.node.type != "call_expression":
        return Unproven(f"the pointer at {value.site.where} is computed")
    return value


def is_clamp(node: Node) -> bool:
    """Whether a `?:` picks the smaller of the two values that it compares."""
    test = field(node, "condition")
    while test and test.type == "parenthesized_expression":
        test = test.named_children[0]
    if not test or operator(test) not in ("<", "<=", ">", ">="):
        return False
    compared = [_bare(field(test, "left")), _bare(field(test, "right"))]
    chosen = [_bare(field(node, "consequence")), _bare(field(node, "alternative"))]
    return chosen == (compared if "<" in operator(test) else compared[::-1])


def template_parameter(site: Site) -> tuple[Node, int] | None:
    """The template that declares this name, and its position there."""
    for template in templates_around(site.node):
        names = [name for name, _ in template_parameters(template)]
        if compact(site.node) in names:
            return template, names.index(compact(site.node))
    return None


def declared_as(site: Site) -> list[Declared]:
    """Every global, member or enumerator that the name may mean."""
    found = declarations(site.view, text(last_name(site.node)))
    qualifier = written_qualifier(site.node)
    return [d for d in found if not qualifier or qualifier in d.qualifiers]


def _bare(node: Node | None) -> str:
    while node and node.type == "parenthesized_expression" and node.named_child_count == 1:
        node = node.named_children[0]
    return "".join(text(node).split())


def _unwrapped(node: Node) -> Node | None:
    """The operand of something that keeps a pointer's or a small number's value."""
    if node.type in ("parenthesized_expression", "type_descriptor"):
        return node.named_children[0] if node.named_child_count == 1 else None
    if node.type == "assignment_expression" and operator(node) == "=":
        return field(node, "right")
    if node.type == "compound_literal_expression":
        return field(node, "value")
    if node.type == "cast_expression":
        kind = compact(field(node, "type"))
        return field(node, "value") if "*" in kind or is_integer_type(kind) else None
    if node.type != "call_expression" or len(given := arguments(node)) != 1:
        return None
    callee = compact(field(node, "function"))
    kind = (
        callee.partition("<")[2].rstrip("> ") if callee_name(node) in CASTS else callee.strip("()")
    )
    keeps = callee_name(node) in _UNWRAPPING - {"static_cast"} or "*" in kind
    return given[0] if keeps or is_integer_type(kind) else None


def _base_pointer(node: Node) -> Node | None:
    """The `p` of `&*p`, `std::next(p)`, `1 + p`, or of an address that is rounded as a number."""
    if node.type == "cast_expression" and "intptr_t" in text(field(node, "type")):
        return field(node, "value")
    if node.type == "binary_expression" and operator(node) in ("+", "&"):
        left = field(node, "left")
        if left and left.type == "number_literal":
            return field(node, "right")
        return left if operator(node) == "&" else None
    if compact(node).startswith("&*") and node.type == "pointer_expression":
        return field(field(node, "argument"), "argument")
    is_step = compact(field(node, "function")) in ("std::next", "std::prev")
    return next(iter(arguments(node)), None) if is_step else None


def _declared_types(name: Site) -> list[str]:
    local = [variable.base_type for variable in variables_at(name)]
    return local or [text(field(d.declaration, "type")) for d in declared_as(name)]


def _named(site: Site, path: Path) -> Iterator[Value]:
    function, variables = site.function, variables_at(site)
    if not function and enclosing(site.node, ("lambda_expression",)):
        yield Unproven(f"`{text(site.node)}` at {site.where} is in a lambda outside any function")
        return
    if function and variables:
        is_scalar = all(is_integer_type(v.base_type) and not v.shape for v in variables)
        if is_scalar and path and set(path) <= {"y", "z"}:
            yield Unset(path)
        else:
            yield Held(Place(function, variables, () if is_scalar else path))
        if not variables[-1].conditional or not declared_as(site):
            return
    found = [] if template_parameter(site) else declared_as(site)
    is_number = all(d.is_constant and "dim3" not in text(d.declaration) for d in found)
    if (
        compact(site.node) in site.view.macros
        or (is_number and set(path) <= set(AXES))
        or not found
    ):
        yield Written(site, path)
    else:
        yield Shared(site, path)


def _is_in_union(member: Declared) -> bool:
    return enclosing(member.declaration, ("union_specifier",)) is not None


def _is_array_member(view: View, name: str) -> bool:
    parents = [member.name.node.parent for member in declarations(view, name) if member.owner]
    return bool(parents) and all(node and node.type == "array_declarator" for node in parents)


def _is_guarded_member(name: Site) -> bool:
    """Whether only code that names the member can set it, as no aggregate initializer does."""
    found = [d for d in declarations(name.view, text(name.node)) if d.owner]
    return bool(found) and text(name.node) not in AXES and all(map(is_guarded, found))


def _elements(site: Site, path: Path) -> list[tuple[Node, Path] | Value]:
    """The items of a `dim3(...)` or an initializer that `path` leads into."""
    node = site.node
    items = arguments(node) if node.type == "call_expression" else node.named_children
    unknown: list[tuple[Node, Path] | Value] = [Unproven(f"the value at {site.where} is not known")]
    if any(item.type.startswith("preproc") or item.is_error for item in items):
        return unknown
    if not items:
        return [Unset(path)]
    if not path:
        return [(items[0], ())] if len(items) == 1 else unknown
    step, rest = path[0], path[1:]
    if items[0].type == "initializer_pair":
        named = [field(item, "value") for item in items if re.match(rf"\.{step}\s*=", text(item))]
        return [(value, rest) for value in named if value] or unknown
    if is_index(step):
        if node.type != "initializer_list":
            return unknown
        chosen = items if step == ANY_INDEX else items[int(step) : int(step) + 1]
        return [(item, rest) for item in chosen] or [Unset(rest)]
    if len(items) == 1 and (step in AXES or node.type == "argument_list"):
        return [(items[0], path)] if _position(site, step) is not None else unknown
    position = _position(site, step)
    if position is None:
        return unknown
    return [(items[position], rest) if position < len(items) else Unset(path)]


def _position(site: Site, member: str) -> int | None:
    """Of a member in its aggregate, where every type that has such a member agrees."""
    node = site.node
    typed = (
        node.parent.parent if node.parent and node.parent.type == "init_declarator" else node.parent
    )
    if typed and typed.type == "field_initializer":
        members = declarations(site.view, text(typed.named_children[0]))
        typed = members[0].declaration if len(members) == 1 else None
    kind = callee_name(node) or compact(field(typed, "type"))
    if kind == "dim3" or is_integer_type(kind):
        return AXES.index(member) if member in AXES else None
    found = [d for d in declarations(site.view, member) if d.owner]
    positions = {_position_in(d) for d in found} | (
        {AXES.index(member)} if member in AXES else set()
    )
    is_aggregate = node.type == "initializer_list" and (found or not kind)
    return positions.pop() if len(positions) == 1 and is_aggregate else None


def _position_in(member: Declared) -> int | None:
    body = field(member.owner, "body")
    if (
        not member.owner
        or not body
        or is_guarded(member)
        or re.search(r"[#\[=]|static", text(body))
    ):
        return None
    if any(child.type == "base_class_clause" for child in member.owner.children):
        return None
    names = [
        declarator_chain(declarator)[-1]
        for declaration in body.named_children
        for declarator in declaration.children_by_field_name("declarator")
    ]
    return names.index(member.name.node) if member.name.node in names else None
