"""Values that are held through the peak, though one load or addition would bring them back."""

from collections import defaultdict
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.effects.events import Space
from regfix.analysis.effects.summary import effects_of
from regfix.analysis.effects.uses import assignments, is_lent
from regfix.analysis.flow.dependence import overlap_need
from regfix.analysis.flow.loops import weight_of
from regfix.analysis.flow.variables import is_unaliased
from regfix.analysis.launch.aliasing import overlap, restricted_in
from regfix.analysis.pressure.invariants import Place, place_at
from regfix.analysis.pressure.liveness import liveness_of
from regfix.rewrite.lines import is_plain_block
from regfix.semantic.function import Function, Role
from regfix.semantic.queries import has_kind, is_number, possible_types, type_of
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import means_the_same, symbols_of
from regfix.semantic.types import Kind
from regfix.semantic.variation import POSITION_MACROS
from regfix.source.syntax import field, find, holds, operator, text

# In operations.
_CHEAP = 6


@dataclass(frozen=True)
class Revival:
    """`target = value;` may be repeated, and gives the same bits."""

    target: Place
    value: Node
    # The input to hide, so that the compiler does repeat it.
    hidden: Place
    is_load: bool = False


def revivals(function: Function) -> dict[Node, list[Revival]]:
    """By the statement after the peak that first needs them again."""
    liveness, found = liveness_of(function), defaultdict(list)
    peak = next((node for node, live in liveness.points if live == liveness.peak), None)
    if peak is None or "goto" in function.names_used or function.role is not Role.KERNEL:
        return {}
    for live in liveness.live_at_peak:
        variable = live.variable
        definition = _definition(function, variable) if variable and live.registers else None
        if variable and definition:
            statement, value = definition
            late = _late_use(function, variable, statement, peak)
            if late and (revival := _revival(function, variable, value, late)):
                found[late].append(revival)
    return dict(sorted(found.items(), key=lambda item: item[0].start_byte))


def _definition(function: Function, variable: Variable) -> tuple[Node, Node] | None:
    """The one statement that sets it, and the value."""
    changes, value = assignments(function, variable), variable.initializer
    if variable.is_parameter or variable.shape or not _is_plain(function, variable):
        return None
    if value:
        is_listed = value.type in ("initializer_list", "argument_list")
        return None if changes or is_listed else (variable.declaration, value)
    statement = changes[0].parent if len(changes) == 1 and operator(changes[0]) == "=" else None
    value = field(changes[0], "right") if statement else None
    is_sure = statement is not None and statement.type == "expression_statement"
    return (statement, value) if is_sure and statement and value else None


def _is_plain(function: Function, variable: Variable) -> bool:
    """Whether every change to it is written as an assignment to its name."""
    if variable.conditional or symbols_of(function).has_hidden_use(variable):
        return False
    return is_unaliased(function, variable) and not is_lent(function, variable)


def _late_use(function: Function, variable: Variable, definition: Node, peak: Node) -> Node | None:
    """It stands in the definition's block, so the definition is sure to have run."""
    block, uses = definition.parent, symbols_of(function).uses(variable)
    if block is None or not is_plain_block(block) or not holds(block, peak):
        return None
    if not any(definition.end_byte <= use.start_byte < peak.end_byte for use in uses):
        # With no early use, moving the definition down is the better edit.
        return None
    after = (node for node in block.named_children if node.start_byte >= peak.end_byte)
    return next((node for node in after if any(holds(node, use) for use in uses)), None)


def _revival(function: Function, variable: Variable, value: Node, late: Node) -> Revival | None:
    effects, scopes = effects_of(function, value), symbols_of(function)
    names = list(find(value, "identifier"))
    if not effects.is_pure or weight_of(value) > _CHEAP or variable in effects.reads:
        return None
    behind = function.program.macros.names_behind(map(text, names))
    if not means_the_same(function, text(value), value.start_byte, late.start_byte):
        return None
    if not behind.isdisjoint(POSITION_MACROS) or _may_round(function, value):
        return None
    if not all(_is_settled(function, each) for each in effects.reads):
        return None
    target = Place(variable, variable.name, scopes.uses(variable)[-1])
    inputs = [place for name in names if (place := place_at(function, name))]
    if effects.loads:
        # Compilers reuse a load of read-only memory for as long as they know its address.
        index = next((place for place in inputs if not place.variable.shape), None)
        is_load = value.type == "subscript_expression" and _stays(function, value)
        return Revival(target, value, index, is_load=True) if is_load and index else None
    types = (type_of(function, each) for each in (variable, *effects.reads))
    if not all(type_ and type_.kind is Kind.INT for type_ in types):
        return None
    is_free = all(_is_held_anyway(function, place.variable, late) for place in inputs)
    return Revival(target, value, inputs[0]) if inputs and is_free else None


def _may_round(function: Function, value: Node) -> bool:
    """Floating-point arithmetic may be fused one way here and another way there."""
    results = (possible_types(function, node) for node in find(value, "binary_expression"))
    return any(not types or any(t.kind is Kind.FLOAT for t in types) for types in results)


def _is_settled(function: Function, variable: Variable) -> bool:
    has_value = variable.is_parameter or variable.initializer is not None
    is_scalar = is_number(function, variable) or has_kind(function, variable, Kind.POINTER)
    uses = symbols_of(function).uses(variable)
    is_whole = not any(use.parent and use.parent.type == "field_expression" for use in uses)
    is_unchanged = not assignments(function, variable) and _is_plain(function, variable)
    return has_value and is_scalar and is_whole and is_unchanged


def _is_held_anyway(function: Function, variable: Variable, late: Node) -> bool:
    uses = symbols_of(function).uses(variable)
    return variable.is_parameter or any(use.start_byte >= late.start_byte for use in uses)


def _stays(kernel: Function, load: Node) -> bool:
    """Whether no thread of the kernel can store to what it reads."""
    whole = effects_of(kernel, kernel.body)
    # A launch in place often works despite `__restrict__`, as long as the load comes first.
    restricted = {each for each in restricted_in(kernel) if not overlap(kernel, each).is_refuted}
    regions = effects_of(kernel, load).loads
    if whole.opaque or any(region.space is not Space.POINTEE for region in regions):
        return False
    if not all(region.variable in restricted for region in regions) and whole.synchronizes:
        # Another kernel, or the host, may be what it synchronizes with.
        return False
    needs = (overlap_need(kernel, stored, region) for stored in whole.stores for region in regions)
    return all(need is None or not need.isdisjoint(restricted) for need in needs)
