"""Where host code may change a variable, or a part of one."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tree_sitter import Node

from regfix.analysis.host.bindings import (
    BY_VALUE,
    is_copied,
    is_reference,
    only_reads,
    takes_reference,
)
from regfix.analysis.host.calls import CASTS, LAUNCHERS, callees
from regfix.analysis.host.declarations import full_name
from regfix.analysis.host.view import Site, Unproven, View
from regfix.semantic.function import Function
from regfix.semantic.scopes import Variable
from regfix.source.syntax import (
    callee_name,
    compact,
    enclosing,
    field,
    operator,
    text,
)

# The way from a variable to a part of it: member names, and indices with `*p` as "0".
Path = tuple[str, ...]
ANY_INDEX = "?"
# With a member's name, the path from an object to a buffer that only its constructor sets.
OWNED = ("__owned",)
ALLOCATORS = re.compile(
    r"(?:cuda|hip)(?:Malloc(?:Managed|Async|Pitch|Host|FromPoolAsync)?|Host(?:Alloc|Malloc))"
    r"|hipExtMallocWithFlags|cuMemAlloc(?:Managed)?|posix_memalign"
)
_READING_METHODS = frozenset({"data", "get", "size", "begin", "end", "empty", "resize"})
_READS = frozenset(
    {"binary_expression", "unary_expression", "subscript_argument_list", "kernel_call_syntax",
     "condition_clause", "expression_statement", "for_statement", "do_statement",
     "array_declarator", "new_declarator", "delete_expression", "case_statement",
     "template_argument_list", "type_descriptor"}
)  # fmt: skip


@dataclass(frozen=True)
class Place:
    """A part of a local variable. `#if` branches may each declare the variable."""

    function: Function
    variables: tuple[Variable, ...]
    path: Path

    @property
    def name(self) -> str:
        return self.variables[0].name


@dataclass(frozen=True)
class Copy:
    """The place gets this part of an expression's value."""

    node: Node
    path: Path


@dataclass(frozen=True)
class Allocation:
    pass


@dataclass(frozen=True)
class Step:
    """`+=` or `++`, which keeps a pointer in its allocation."""


@dataclass(frozen=True)
class Inside:
    """A callee changes the place, which it knows as `place`."""

    place: Place


@dataclass(frozen=True)
class Write:
    # The assignment, call or declarator.
    site: Site
    source: Copy | Allocation | Step | Inside | Unproven
    # False where it may be another element that is written.
    is_certain: bool = True


def is_index(step: str) -> bool:
    return not step.isidentifier()


def index_of(subscript: Node) -> str:
    written = compact(field(subscript, "indices")).strip("[ ]")
    return written if re.fullmatch(r"0|[1-9]\d*", written) else ANY_INDEX


def variables_at(site: Site) -> tuple[Variable, ...]:
    """The locals that an identifier may mean, innermost first."""
    function, name, at = site.function, text(site.node), site.node.start_byte
    if not function or full_name(site.node).type == "qualified_identifier":
        return ()
    found = []
    for variable in reversed(function.scopes.named(name)):
        if variable.identifier.start_byte <= at < variable.scope.end_byte:
            found.append(variable)
            if not variable.conditional:
                break
    return () if site.node.type == "field_identifier" else tuple(found)


def writes_to(place: Place) -> list[Write] | Unproven:
    """Bar its declaration. Unproven where it can be changed under another name."""
    cache = place.function.derived
    if place not in cache:
        cache[place] = Unproven(f"`{place.name}` is handed down a recursion")
        cache[place] = _writes_to(place)
    result: list[Write] | Unproven = cache[place]
    return result


def _writes_to(place: Place) -> list[Write] | Unproven:
    view = place.function.program
    assert isinstance(view, View)
    path = place.function.file.path
    for site in view.hidden_uses(place.name, path):
        if site.function is place.function:
            return Unproven(f"the macro at {site.where} may change `{place.name}`")
    if _is_named_by_included_code(view, place):
        return Unproven(f"a file that `{place.function.name}` includes may change `{place.name}`")
    declared = {variable.identifier for variable in place.variables}
    uses = (site for site in view.sites(place.name, path) if site.node not in declared)
    own = (site for site in uses if not set(variables_at(site)).isdisjoint(place.variables))
    return writes_at(list(own), place.path)


def _is_named_by_included_code(view: View, place: Place) -> bool:
    """Whether it is in a file that is included in the middle of the function."""
    lines = " ".join(re.findall(r"#\s*include\b.*", text(place.function.body)))
    naming = view.paths_naming(place.name) if lines else []
    others = (path for path in naming if path != place.function.file.path)
    return any(f.name in lines for path in others for f in (path, *view.project.includers(path)))


def writes_at(uses: list[Site], path: Path) -> list[Write] | Unproven:
    found = []
    for use in uses:
        for write in _writes_by(use, path):
            if isinstance(write, Unproven):
                return write
            found.append(write)
    return found


def _writes_by(use: Site, path: Path) -> Iterator[Write | Unproven]:
    lost = Unproven(f"`{text(use.node)}` may be changed through its use at {use.where}")
    if enclosing(use.node, ("sizeof_expression", "decltype")):
        return
    node, steps, is_address = _access(use.node)
    pairs = list(zip(steps, path, strict=False))
    if len(steps) > len(path) or any(_differ(a, b) for a, b in pairs):
        return
    if use.is_garbled or not node.parent:
        yield lost
        return
    rest = ("0",) * is_address + path[len(steps) :]
    is_certain = all(ANY_INDEX not in pair for pair in pairs)
    for write in _writes_through(use.at(node), node.parent, rest, lost):
        yield write if isinstance(write, Unproven) else replace(write, is_certain=is_certain)


def _differ(first: str, second: str) -> bool:
    return first != second and not (ANY_INDEX in (first, second) and is_index(first + second))


def _access(node: Node) -> tuple[Node, Path, bool]:
    """The widest expression that selects from a name, its path, and whether it is an address."""
    node, steps, is_address = full_name(node), list[str](), False
    if node.parent and field(node.parent, "field") == node:
        node = node.parent
    while parent := node.parent:
        is_operand = field(parent, "argument") == node
        if parent.type == "argument_list" and callee_name(parent.parent or parent) in CASTS:
            parent = parent.parent or parent
        elif parent.type == "pointer_expression" and operator(parent) == "&":
            is_address = True
        elif is_operand and parent.type in ("pointer_expression", "subscript_expression"):
            step = "0" if parent.type == "pointer_expression" else index_of(parent)
            steps, is_address = steps + [step] * (not is_address), False
        elif is_operand and parent.type == "field_expression" and not _is_called(parent):
            steps += ["0"] * (operator(parent) == "->" and not is_address)
            steps, is_address = [*steps, text(field(parent, "field"))], False
        elif parent.type not in ("parenthesized_expression", "cast_expression"):
            break
        node = parent
    return node, tuple(steps), is_address


def _is_called(node: Node) -> bool:
    return field(node.parent, "function") == node


def _writes_through(
    site: Site, parent: Node, rest: Path, lost: Unproven
) -> Iterator[Write | Unproven]:
    """`rest` leads from the expression at `site` to the place."""
    node, here = site.node, site.at(parent)
    # A copy of a pointer on the way to the place is a second name for it.
    is_shared = any(map(is_index, rest))
    if parent.type == "assignment_expression" and field(parent, "left") == node:
        right = field(parent, "right")
        if operator(parent) == "=" and right:
            yield Write(here, Copy(right, rest))
        else:
            yield Write(here, Step() if operator(parent) in ("+=", "-=") and not rest else lost)
    elif parent.type == "update_expression":
        yield Write(here, lost if rest else Step())
    elif parent.type == "field_initializer" and parent.named_children[0] == node:
        yield Write(here, Copy(parent.named_children[-1], rest))
    elif parent.type == "argument_list" and parent.parent:
        yield from _writes_by_call(site, parent.parent, rest, lost)
    elif parent.type == "field_expression":
        is_read = text(field(parent, "field")) in _READING_METHODS and rest in ((), ("data",))
        if not is_read and rest[:1] != OWNED:
            yield Write(here, lost)
    elif parent.type == "binary_expression" and operator(parent) in (">>", "&"):
        if field(parent, "right") == node and not compact(parent)[0].isdigit():
            yield Write(here, lost)
    elif parent.type in ("conditional_expression", "comma_expression"):
        outer, _, is_address = _access(parent)
        if (
            is_address
            or not outer.parent
            or any(_writes_through(site.at(outer), outer.parent, rest, lost))
        ):
            yield lost
    elif parent.type == "for_range_loop" and field(parent, "right") == node and is_shared:
        yield from _writes_by_loop(here, rest[1:], lost)
    elif parent.type in _READS:
        if is_shared and operator(parent) in ("+", "-"):
            yield lost
    elif not _is_launch_argument(node) and (is_shared or not is_copied(site, parent)):
        yield lost


def _writes_by_loop(loop: Site, rest: Path, lost: Unproven) -> Iterator[Write | Unproven]:
    """A range-`for` may copy the elements, or give each an allocation."""
    function = loop.function
    own = [v for v in function.scopes.variables if v.declaration == loop.node] if function else []
    if not function or len(own) != 1 or "structured_binding" in own[0].shape:
        yield lost
    elif own[0].is_reference or any(map(is_index, rest)):
        found = writes_to(Place(function, (own[0],), rest))
        for write in [found] if isinstance(found, Unproven) else found:
            is_new = isinstance(write, Write) and isinstance(write.source, Allocation)
            yield write if is_new else lost


def _is_launch_argument(node: Node) -> bool:
    """Whether it stands in `void *args[] = {...}`, and that array only goes to launches."""
    declarator = node.parent.parent if node.parent else None
    name = re.fullmatch(r"\*\s*(\w+)\s*\[\w*\]", compact(field(declarator, "declarator")))
    block = enclosing(node, ("compound_statement",))
    if not name or not block:
        return False
    statements = [s for s in text(block).split(";") if re.search(rf"\b{name[1]}\b", s)]
    return all(LAUNCHERS.search(s) or re.search(rf"void\s*\*\s*{name[1]}\b", s) for s in statements)


def _writes_by_call(
    site: Site, call: Node, rest: Path, lost: Unproven
) -> Iterator[Write | Unproven]:
    here, given = site.at(call), (site.node.parent or call).named_children
    position, is_shared = given.index(site.node), any(map(is_index, rest))
    if call.type != "call_expression":
        name = re.sub(r"<.*|\w+::", "", compact(field(call, "type") or field(call.parent, "type")))
        is_member = call.type == "field_initializer"
        is_bound = not is_member and takes_reference(site, name, position, len(given))
        yield from [lost] * (is_shared or is_bound or not is_copied(site, call))
        return
    name = callee_name(call)
    if any(child.type == "kernel_call_syntax" for child in call.children):
        yield from [lost] * is_shared
    elif found := callees(here):
        for function in found:
            yield from _writes_by_callee(here, function, position, rest, lost)
    elif ALLOCATORS.fullmatch(name) and position == 0 and rest == ("0",):
        yield Write(here, Allocation())
    elif name == "swap" and len(given) == 2:
        yield Write(here, Copy(given[1 - position], rest))
    elif is_shared:
        if not (re.search(r"Memcpy|^memcpy|Free$|^free$", name) and (position or "ree" in name)):
            yield Write(here, lost) if BY_VALUE.fullmatch(name) else lost
    elif not only_reads(call) and takes_reference(site, name, position, len(given)):
        yield lost


def _writes_by_callee(
    call: Site, function: Function, position: int, rest: Path, lost: Unproven
) -> Iterator[Write | Unproven]:
    is_shared, nodes = any(map(is_index, rest)), function.parameter_nodes
    if position >= len(nodes) or "..." in text(nodes[position]):
        yield from [lost] * (is_shared or any(is_reference(call, node) for node in nodes[-1:]))
        return
    parameter = function.parameters[position]
    if not parameter or not (is_shared or is_reference(call, nodes[position])):
        return
    inner = Place(function, (parameter,), rest)
    found = writes_to(inner)
    is_moved = is_shared and not parameter.is_reference and writes_to(replace(inner, path=()))
    if isinstance(found, Unproven) or (found and is_moved):
        yield lost
    elif found:
        yield Write(call, Inside(inner))
