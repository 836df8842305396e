"""Classes and lambdas that allocate, so that each object or call has a buffer of its own."""

import re

from tree_sitter import Node

from regfix.analysis.host.declarations import Declared, declarations
from regfix.analysis.host.sight import sight
from regfix.analysis.host.view import Site, Unproven
from regfix.analysis.host.writes import (
    Allocation,
    Copy,
    Place,
    Write,
    variables_at,
    writes_at,
    writes_to,
)
from regfix.semantic.scopes import Variable
from regfix.source.syntax import arguments, compact, field, find, holds, operator, text

_NULL = re.compile(r"[({]? ?(?:nullptr|NULL|0)? ?[)}]?")


def owning_object(site: Site) -> tuple[Node, str] | None:
    """The `a` and `data` of `a.data` or `a.get()`, where `a` is a local which owns the buffer."""
    node = site.node
    is_call = node.type == "call_expression" and not arguments(node)
    access = field(node, "function") if is_call else node
    owner = field(access, "argument")
    if not access or not owner or owner.type != "identifier" or operator(access) != ".":
        return None
    variables, name = variables_at(site.at(owner)), text(field(access, "field"))
    if len(variables) != 1:
        return None
    kind = _class_of(variables[0])
    if is_call:
        getters = [f for f in site.view.functions_named(name) if f.qualifiers[-1:] == (kind,)]
        bodies = {compact(getter.body) for getter in getters}
        returned = (
            re.fullmatch(r"\{ ?return (\w+); ?\}", bodies.pop()) if len(bodies) == 1 else None
        )
        name = returned[1] if returned else ""
    members = declarations(site.view, name) if name else []
    return (owner, name) if len(members) == 1 and _is_owned(members[0], kind) else None


def is_constructed(site: Site, variable: Variable) -> bool:
    """Whether the object is made from sizes, rather than from another object."""
    given = variable.initializer
    if given and given.type not in ("argument_list", "initializer_list"):
        return False
    items = given.named_children if given else []
    return len(items) != 1 or _is_number(site.at(items[0]))


def calls_allocating_lambda(call: Site) -> bool:
    """Whether it calls a local lambda that returns nothing but what it has just allocated."""
    callee, function = field(call.node, "function"), call.function
    named = variables_at(call.at(callee)) if callee else ()
    closure = named[0].initializer if len(named) == 1 and named[0].base_type == "auto" else None
    if not function or not closure or closure.type != "lambda_expression":
        return False
    results = [node.named_children[:1] for node in find(closure, "return_statement")]
    returned = {function.scopes.resolve(result[0]) if result else None for result in results}
    own = returned.pop() if len(returned) == 1 else None
    if not own or own.is_parameter or not own.is_automatic or not holds(closure, own.identifier):
        return False
    writes = writes_to(Place(function, (own,), ()))
    return (
        not own.is_array
        and bool(_NULL.fullmatch(compact(own.initializer)))
        and not isinstance(writes, Unproven)
        and {type(write.source) for write in writes} == {Allocation}
    )


def _is_number(site: Site) -> bool:
    node = site.node
    if node.type == "parenthesized_expression":
        return _is_number(site.at(node.named_children[0]))
    if node.type == "identifier":
        kinds = [variable.base_type for variable in variables_at(site)]
        kinds = kinds or [
            text(field(d.declaration, "type")) for d in declarations(site.view, text(node))
        ]
        return all(re.search(r"\b(?:u?int\w*|long|unsigned|size_t)$", kind) for kind in kinds)
    return node.type in ("number_literal", "binary_expression", "sizeof_expression")


def _class_of(variable: Variable) -> str:
    return re.sub(r"<.*|\w+::", "", variable.base_type)


def _is_owned(member: Declared, kind: str) -> bool:
    if text(field(member.owner, "name")) != kind or "static" in member.words:
        return False
    name, seen = text(member.name.node), sight(member.name)
    here = (member.name.file.path, member.name.line)
    sites = (site for view in seen.views for site in view.sites(name))
    uses = [
        s for s in sites if not variables_at(s) and (s.function or (s.file.path, s.line) != here)
    ]
    writes = writes_at(uses, ())
    if seen.gap or isinstance(writes, Unproven) or not _NULL.fullmatch(compact(member.initializer)):
        return False
    setting = [write for write in writes if not _clears(write)]
    return bool(setting) and all(_allocates_in(kind, write) for write in setting)


def _clears(write: Write) -> bool:
    return isinstance(write.source, Copy) and bool(_NULL.fullmatch(compact(write.source.node)))


def _allocates_in(constructor: str, write: Write) -> bool:
    function = write.site.function
    return (
        isinstance(write.source, Allocation)
        and function is not None
        and function.name == constructor
    )
