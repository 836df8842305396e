"""What variables hold at first, and all that a global or a member may ever hold."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from regfix.analysis.host.declarations import (
    Declared,
    declarations,
    declared_function,
    is_guarded,
    is_integer_type,
)
from regfix.analysis.host.owners import is_constructed
from regfix.analysis.host.sight import sight
from regfix.analysis.host.values import (
    STORAGE,
    Fresh,
    Leaf,
    Shared,
    Unset,
    Value,
    declared_as,
    values_of,
)
from regfix.analysis.host.view import Site, Unproven
from regfix.analysis.host.writes import (
    ANY_INDEX,
    OWNED,
    Allocation,
    Copy,
    Inside,
    Path,
    Write,
    is_index,
    variables_at,
    writes_at,
)
from regfix.semantic.scopes import Variable
from regfix.source.syntax import enclosing, field, last_name, text

if TYPE_CHECKING:
    from regfix.analysis.host.trace import Tracer


_DECLARATOR = re.compile(rb"[\s&*]+(\w+)")
_RAW_WRITE = re.compile(
    rb"(?:read|recv|[mM]emcpy|MPI_)\w*\s*\(\s*(?:\([\w\s*]+\)|\w+_cast<[^>]*>\s*\()?\s*&?\s*(\w+)\s*[,)]"
)


def initial_values(point: Site, variable: Variable, path: Path, *, pointers: bool) -> list[Value]:
    kind, owner = variable.base_type, variable.declaration
    if "device_vector" in kind and not variable.shape and path in ((), STORAGE):
        return [Fresh(point)]
    is_object = path[:1] == OWNED and not variable.shape and owner.type == "declaration"
    if is_object and is_constructed(point, variable):
        return [Fresh(point, path)]
    if owner.type == "for_range_loop" and (listed := field(owner, "right")):
        return values_of(point.at(listed), (ANY_INDEX, *path), pointers=pointers)
    unknown = Unproven(f"the value of `{variable.name}` at {point.where} is not known")
    is_address = variable.is_array and not path
    if is_address or "extern" in variable.specifiers or owner.type != "declaration":
        return [unknown]
    if "structured_binding" in variable.shape or "map" in kind:
        return [unknown]
    if variable.initializer:
        return values_of(point.at(variable.initializer), path, pointers=pointers)
    is_plain = kind == "dim3" or is_integer_type(kind) or "pointer" in variable.shape
    if is_plain or _is_struct(point, path):
        return [Unset(path)]
    return [unknown]


def stored_in(
    shared: Shared, tracer: Tracer, counts: Callable[[Write], bool] = bool
) -> Iterator[Leaf]:
    name, found = text(last_name(shared.name.node)), declared_as(shared.name)
    views = [shared.name.view]
    if not all(declared.is_constant for declared in found):
        for seen in (sight(declared.name) for declared in found):
            views += [view for view in seen.views if view not in views]
            yield from filter(None, [seen.gap])
        found = [declared for view in views for declared in declarations(view, name)]
        names = {declared.name for declared in found}
        uses = [s for view in views for s in view.sites(name) if s not in names and _is_use(s)]
        writes = writes_at(uses, shared.path)
        for write in [writes] if isinstance(writes, Unproven) else filter(counts, writes):
            yield from [write] if isinstance(write, Unproven) else _assigned(shared, write, tracer)
        for hidden in (site for view in views for site in view.hidden_uses(name)):
            yield Unproven(f"the macro at {hidden.where} may change `{name}`")
    if all("extern" in declared.words and not declared.initializer for declared in found):
        yield Unproven(f"`{name}` is defined outside the project")
    for declared in found:
        yield from _at_first(declared, shared.path, tracer)


def _at_first(declared: Declared, path: Path, tracer: Tracer) -> list[Leaf]:
    name, kind = text(declared.name.node), text(field(declared.declaration, "type"))
    is_pointer = "*" in text(declared.declaration)
    if declared.owner and not is_guarded(declared):
        return [Unproven(f"`{name}` may be set by an initializer that does not name it")]
    if declared.owner and not declared.is_constant and _is_overwritten(declared):
        return [Unproven(f"an object that holds `{name}` is overwritten as plain bytes")]
    if not (declared.is_plain or is_pointer or path):
        return [Unproven(f"`{name}` is no allocation")]
    if declared.initializer:
        return tracer.sources(declared.name.at(declared.initializer), path)
    if is_pointer or kind == "dim3" or is_integer_type(kind) or _is_struct(declared.name, path):
        return [Unset(path)]
    return [Unproven(f"the value of `{name}` at {declared.name.where} is not known")]


def _is_overwritten(member: Declared) -> bool:
    """Whether an object of its class goes to something like `fread` or `MPI_Bcast`."""
    kind = text(field(member.owner, "name"))
    sites = [site for view in sight(member.name).views for site in view.sites(kind)]
    declarators = (_DECLARATOR.match(site.file.code, site.node.end_byte) for site in sites)
    objects = {b"this", *(match[1] for match in declarators if match)}
    files = {site.file for site in sites}
    return any(not objects.isdisjoint(_RAW_WRITE.findall(file.code)) for file in files)


def _assigned(shared: Shared, write: Write, tracer: Tracer) -> list[Leaf]:
    source, site = write.source, write.site
    if isinstance(source, Allocation):
        return [Fresh(site, tuple(filter(is_index, shared.path)))]
    if isinstance(source, Copy):
        return tracer.sources(site.at(source.node), source.path)
    if isinstance(source, Inside):
        return tracer.left_by(site, source.place, shared)
    if isinstance(source, Unproven):
        return [source]
    changed = Unproven(f"`{text(shared.name.node)}` changes at {site.where}")
    return [] if tracer.pointers else [changed]


def _is_use(site: Site) -> bool:
    variables = variables_at(site)
    if declared_function(site.node) or (
        not site.function and enclosing(site.node, ("parameter_list",))
    ):
        return False
    return all(variable.conditional or "extern" in variable.specifiers for variable in variables)


def _is_struct(name: Site, path: Path) -> bool:
    members = [d for step in path for d in declarations(name.view, step) if d.owner]
    return bool(members) and not any(is_guarded(d) or d.initializer for d in members)
