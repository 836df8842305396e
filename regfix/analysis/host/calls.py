"""Every call or launch of a function, told apart from the other ways to name it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tree_sitter import Node

from regfix.analysis.host.declarations import (
    declarations,
    declared_function,
    full_name,
    parameters_of,
    template_parameters,
    written_qualifier,
)
from regfix.analysis.host.sight import definitions_of, sight
from regfix.analysis.host.view import Call, Site, Unproven, View
from regfix.semantic.function import CLASSES, Function, per_function
from regfix.semantic.scopes import Variable
from regfix.source.syntax import arguments, callee_name, compact, enclosing, field, text

CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast"})
# Their first argument is the kernel.
LAUNCHERS = re.compile(
    r"hip(?:Ext)?LaunchKernelGGL|(?:cuda|hip)Launch(?:Cooperative)?Kernel|hipExtLaunchKernel"
)
_QUERIES = re.compile(r"(?:cuda|hip)(?:Func[GS]et\w+|Occupancy\w+)")
_UNEVALUATED = ("decltype", "sizeof_expression", "using_declaration", "template_instantiation")
_DEEPEST = 6


@dataclass(frozen=True)
class Calls:
    # Of a kernel, these are `<<<>>>` launches and calls of the runtime's launch functions.
    seen: tuple[Call, ...]
    # Why there may be others.
    gap: Unproven | None


@per_function
def calls_of(function: Function) -> Calls:
    """`function` belongs to a view."""
    assert isinstance(function.program, View)
    name = function.name
    if not name.isidentifier() or name in ("main", *function.qualifiers[-1:]):
        return Calls((), Unproven(f"the callers of `{name}` cannot be listed"))
    seen = sight(function.program.site_of(function))
    sites = (site for view in seen.views for site in view.sites(name))
    found = [use for site in sites if _may_mean(site, function) for use in _uses(site, site, 0)]
    return _sorted_out([*found, *([seen.gap] if seen.gap else [])], function.declarator)


def calls_of_lambda(site: Site) -> Calls:
    """The calls of the variable that the lambda at `site` is given to."""
    variable = _initialized(site)
    if not variable:
        return Calls((), Unproven(f"the callers of the lambda at {site.where} cannot be listed"))
    return _sorted_out(list(_uses_of(variable, site, None, 0)), field(site.node, "declarator"))


def callees(call: Site) -> list[Function]:
    """The project's functions that a call expression may run."""
    count = len(arguments(call.node))
    named = definitions_of(call.view, callee_name(call.node))
    return [function for function in named if accepts(function.declarator, count)]


def accepts(declarator: Node | None, count: int) -> bool:
    """A default may stand on a prototype alone, so only too many arguments rule a call out."""
    return count <= len(parameters_of(declarator)) or bool(re.search(r"#|\.\.\.", text(declarator)))


def _sorted_out(found: list[Call | Unproven], declarator: Node | None) -> Calls:
    calls = [use for use in found if isinstance(use, Call)]
    fitting = (
        call
        for call in calls
        if LAUNCHERS.fullmatch(callee_name(call.site.node))
        or call.site.node.has_error
        or accepts(declarator, len(call.arguments))
    )
    return Calls(tuple(fitting), next((use for use in found if isinstance(use, Unproven)), None))


def _may_mean(site: Site, function: Function) -> bool:
    node, host = site.node, site.function
    if declarator := declared_function(node):
        # Amid code that does not parse, a call can look like a declarator.
        return declarator.parent is not None and declarator.parent.is_error
    if any(declared.name == site for declared in declarations(site.view, text(node))):
        return False
    if node.type == "field_identifier":
        return bool(function.qualifiers or enclosing(function.node, CLASSES))
    if node.type in ("namespace_identifier", "statement_identifier"):
        return False
    if not host and enclosing(node, ("parameter_list",)):
        return field(node.parent, "default_value") == node
    local = host.scopes.resolve(node) if host else None
    if local and "function" not in local.shape[:1] and not local.conditional:
        return False
    qualifier = written_qualifier(full_name(node))
    if not qualifier or qualifier in function.qualifiers:
        return True
    return not any(qualifier in f.qualifiers for f in site.view.functions_named(function.name))


def _uses(site: Site, named: Site | None, depth: int) -> Iterator[Call | Unproven]:
    """What is done with the function that the identifier at `site` stands for."""
    name = _whole_name(site.node)
    callee = named.at(_whole_name(named.node)) if named else site
    node = _outermost_operand(name)
    parent = node.parent
    call = parent.parent if parent and parent.type == "argument_list" else None
    if enclosing(node, _UNEVALUATED):
        return
    if site.is_garbled or not parent:
        yield Unproven(f"the code at {site.where} does not parse")
    elif parent.type == "call_expression" and field(parent, "function") == node:
        yield Call(site.at(parent), tuple(arguments(parent)), callee)
    elif call and LAUNCHERS.fullmatch(callee_name(call)) and arguments(call)[0] == node:
        yield Call(site.at(call), tuple(arguments(call)), callee)
    elif not (call and _QUERIES.fullmatch(callee_name(call))):
        yield from _handed_on(site.at(node), named, depth)


def _handed_on(site: Site, named: Site | None, depth: int) -> Iterator[Call | Unproven]:
    """`auto` and template parameters only rename a function; a pointer may go anywhere."""
    holders = list(_holders(site)) if depth < _DEEPEST else []
    if not holders or not all(_is_deduced(variable, home) for variable, home in holders):
        yield Unproven(f"its address is taken at {site.where}")
    for variable, home in holders:
        yield from _uses_of(variable, home, named, depth + 1)


def _uses_of(
    variable: Variable, home: Site, named: Site | None, depth: int
) -> Iterator[Call | Unproven]:
    assert home.function
    for use in home.function.scopes.uses(variable):
        yield from _uses(home.at(use), named, depth)
    for hidden in home.view.hidden_uses(variable.name):
        yield Unproven(f"the macro at {hidden.where} may stand for `{variable.name}`")


def _holders(site: Site) -> Iterator[tuple[Variable, Site]]:
    """The local variable or the parameters that the expression at `site` is given to."""
    if variable := _initialized(site):
        yield variable, site
    listed = site.node.parent
    call = listed.parent if listed and listed.type == "argument_list" else None
    if not call or call.type != "call_expression":
        return
    given = arguments(call)
    entered = (*site.calls, Call(site.at(call), tuple(given), site.at(call)))
    found = [(f, f.parameters[given.index(site.node) :][:1]) for f in callees(site.at(call))]
    if all(held and held[0] for _, held in found):
        for function, (parameter,) in found:
            assert parameter and isinstance(function.program, View)
            yield parameter, replace(function.program.site_of(function), calls=entered)


def _initialized(site: Site) -> Variable | None:
    variables = site.function.scopes.variables if site.function else []
    return next((v for v in variables if v.initializer == site.node), None)


def _is_deduced(variable: Variable, home: Site) -> bool:
    template = home.function.template if home.function else None
    return variable.base_type in ("auto", *(name for name, _ in template_parameters(template)))


def _whole_name(node: Node) -> Node:
    node = full_name(node)
    members = ("template_method", "dependent_name", "field_expression")
    while node.parent and node.parent.type in members and field(node.parent, "argument") != node:
        node = node.parent
    return node


def _outermost_operand(node: Node) -> Node:
    """Past parentheses, casts, `&` and `HIP_KERNEL_NAME`, none of which changes a function."""
    while parent := node.parent:
        call = parent.parent if parent.type == "argument_list" else None
        if parent.type in ("parenthesized_expression", "pointer_expression", "cast_expression"):
            node = parent
        elif call and (callee_name(call) in CASTS or _is_kernel_name(call)):
            node = call
        else:
            break
    return node


def _is_kernel_name(call: Node) -> bool:
    return compact(field(call, "function")) == "HIP_KERNEL_NAME"
