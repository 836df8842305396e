"""An empty `asm` that hides from the optimizer what a variable, or memory, holds."""

import re
from collections.abc import Iterable, Sequence

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of, escapes
from regfix.analysis.effects.uses import is_only_a_value
from regfix.analysis.flow.variables import declared_by, offset_of
from regfix.analysis.pressure.invariants import Place, place_at
from regfix.gpu.targets import Dialect, Vendor
from regfix.rewrite.context import listed
from regfix.rewrite.lines import lines_before
from regfix.semantic import queries
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import Kind
from regfix.semantic.variation import variation_of
from regfix.source.edit import Edit, Span
from regfix.source.syntax import enclosing, field

# True only while device code is compiled for that vendor.
GUARDS = {
    Vendor.NVIDIA: b"defined(__CUDA_ARCH__)",
    Vendor.AMD: b"defined(__HIP_DEVICE_COMPILE__) && defined(__AMDGCN__)",
}
_SYCL_GUARDS = {
    Vendor.NVIDIA: b"defined(__SYCL_DEVICE_ONLY__) && defined(__NVPTX__)",
    Vendor.AMD: b"defined(__SYCL_DEVICE_ONLY__) && defined(__AMDGCN__)",
}
_NVIDIA = {(Kind.INT, 4): "r", (Kind.INT, 8): "l", (Kind.FLOAT, 4): "f", (Kind.FLOAT, 8): "d"}
_CONSTRAINTS = {Vendor.NVIDIA: _NVIDIA, Vendor.AMD: dict.fromkeys(_NVIDIA, "v")}
_DEFINITIONS = ("preproc_def", "preproc_function_def", "preproc_call")
_RECOMPUTES = "// Compiler barrier: recomputing what follows from {} saves registers."
_RELOADS = "// Compiler barrier: loading values again saves registers."
_SPACE = re.compile(rb"[ \t]*")


def takes_asm(function: Function, statement: Node) -> bool:
    is_own = enclosing(statement, ("lambda_expression", "function_definition")) == function.node
    return is_own and function.specifiers.isdisjoint(("constexpr", "consteval"))


def can_hide(function: Function, place: Place, at: Node, vendors: Sequence[Vendor]) -> bool:
    """Whether the place can be written with its own value just before the statement `at`."""
    variable = place.variable
    if symbols_of(function).lookup(variable.name, at.start_byte - 1) is not variable:
        return False
    if variable.conditional or set(variable.shape) - {"reference"}:
        return False
    if variable.name in function.program.macros or not queries.is_private(function, variable):
        return False
    is_constant = queries.is_constant_expression(function, place.node)
    if is_constant or not queries.lies_in_object(function, place.node):
        return False
    if not all(_constraint(function, place, vendor) for vendor in vendors):
        return False
    if queries.may_be_reference(function, variable):
        return not _is_const(function, place) and _is_overwritten(function, place)
    return not _is_const(function, place) or _const_keyword(function, place) is not None


def const_cost(function: Function, places: Iterable[Place]) -> str | None:
    """What a reader pays for hiding these."""
    names = [place.written for place in places if _is_const(function, place)]
    return f"{listed(names)} can no longer be `const`" if names else None


def written_types(function: Function, variables: Iterable[Variable]) -> tuple[Span, ...]:
    """What an `asm` or a reference relies on. A parameter's `const` and `&` count too."""
    nodes = (v.declaration if v.is_parameter else field(v.declaration, "type") for v in variables)
    spans = (function.file.span(node) for node in nodes if node)
    return tuple(dict.fromkeys(spans))


def hiding_edits(
    function: Function,
    at: Node,
    vendors: Sequence[Vendor],
    places: Sequence[Place] = (),
    *,
    memory: bool = False,
    then: Sequence[tuple[Place, Node]] = (),
) -> tuple[Edit, ...]:
    """`then` are places to assign after the `asm`, under its guard, with their values."""
    data = function.file.data
    stores = [b"%s = %s;" % (p.written.encode(), data[v.start_byte : v.end_byte]) for p, v in then]
    written = [*places, *(place for place, _ in then)]
    lines: list[bytes] = []
    why = _RECOMPUTES.format(listed(p.written for p in places)) if places else _RELOADS
    guards = _SYCL_GUARDS if function.program.dialect is Dialect.SYCL else GUARDS
    for vendor in vendors:
        operands = ", ".join(f'"+{_constraint(function, p, vendor)}"({p.written})' for p in places)
        sections = f": {operands}" + ' :: "memory"' * memory if places else '::: "memory"'
        lines.append((b"#elif " if lines else b"#if ") + guards[vendor])
        lines += [f'asm volatile("" {sections});'.encode(), *stores]
    keywords = (_const_keyword(function, p) for p in written if _is_const(function, p))
    removals = [Edit.replace(keyword) for keyword in keywords if keyword]
    return (*removals, lines_before(function.file, at, [why.encode(), *lines, b"#endif"]))


def _constraint(function: Function, place: Place, vendor: Vendor) -> str | None:
    """The same for every type that the place can have."""
    types = queries.possible_types(function, place.node) or ()
    found = {None if t.volatile else _CONSTRAINTS[vendor].get((t.kind, t.size or 0)) for t in types}
    is_fixed = len(found) == 1 and not queries.has_open_type(function, place.node)
    return found.pop() if is_fixed else None


def _is_const(function: Function, place: Place) -> bool:
    is_typed_so = any(t.const for t in queries.possible_types(function, place.node) or ())
    return is_typed_so or "const" in place.variable.specifiers


def _const_keyword(function: Function, place: Place) -> Span | None:
    """The `const` of a plain number's declaration, where nothing depends on it."""
    declaration, file = place.variable.declaration, function.file
    keyword = next((node for node in declaration.named_children if node.text == b"const"), None)
    if keyword is None or place.node.type != "identifier" or file.decorations_before(declaration):
        return None
    words = variation_of(function.program).names_in(file.span(declaration))
    if "decltype" in function.names_used or "__grid_constant__" in words:
        return None
    if not all(_is_only_read(function, each) for each in declared_by(function, declaration)):
        return None
    space = _SPACE.match(file.data, keyword.end_byte)
    return Span(file.path, keyword.start_byte, space.end() if space else keyword.end_byte)


def _is_only_read(function: Function, variable: Variable) -> bool:
    """Without `const`, it must mean the same: no other overload, and no constant lost."""
    uses = symbols_of(function).uses(variable)
    if variable.shape or escapes(function, variable):
        return False
    if uses and queries.is_constant_expression(function, uses[0]):
        return False
    is_real = all(t.kind is Kind.FLOAT for t in queries.possible_types(function, variable) or ())
    if not is_real and not _is_known_only_at_run_time(function, variable):
        return False
    return is_only_a_value(function, variable) and not symbols_of(function).has_hidden_use(variable)


def _is_known_only_at_run_time(function: Function, variable: Variable) -> bool:
    """Any other `const int` may be the length of an array, or a template's argument."""
    value = variable.initializer
    if value is None or variable.specifiers.isdisjoint(("const", "constexpr")):
        return True
    effects = effects_of(function, value)
    nodes = (node for _, root in queries.resolved(function, value) for node in root.walk())
    names_grid = any(node.op is Op.THREAD for node in nodes)
    if effects.names_thread or names_grid or (effects.loads and not effects.opaque):
        return True
    earlier = (v for v in effects.reads if offset_of(v) < offset_of(variable))
    return any(_is_known_only_at_run_time(function, each) for each in earlier)


def _is_overwritten(function: Function, place: Place) -> bool:
    """Whether every call stores to it anyway, so that one more store races with no thread."""
    statements = [node for node in function.body.named_children if node.type not in _DEFINITIONS]
    effects = (effects_of(function, statement) for statement in statements)
    if not place.variable.is_parameter or any(each.synchronizes or each.opaque for each in effects):
        return False
    for statement in statements:
        if effects_of(function, statement).jumps:
            return False
        stores = statement.named_children if statement.type == "expression_statement" else []
        targets = (field(each, "left") for each in stores if each.type == "assignment_expression")
        if any(target and place_at(function, target) == place for target in targets):
            return True
    return False
