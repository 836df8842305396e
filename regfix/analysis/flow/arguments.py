"""What a helper's callers give its pointers."""

from tree_sitter import Node

from regfix.analysis.effects.events import Region, Space
from regfix.analysis.effects.summary import effects_of
from regfix.analysis.flow.variables import is_own
from regfix.semantic.call_graph import calls_to
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.linkage import is_used_elsewhere, outside_use
from regfix.semantic.macro_arguments import macros_in
from regfix.semantic.queries import has_kind, is_data_pointer
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import Kind
from regfix.source.syntax import arguments


def are_given_apart(helper: Function, first: Region, second: Region) -> bool:
    """Whether they lie behind two parameters, to which every call gives different local arrays."""
    pointers = [each.variable for each in (first, second) if each.space is Space.POINTEE]
    are_given = all(p and p in helper.parameters and is_data_pointer(helper, p) for p in pointers)
    if len(pointers) < 2 or not are_given:
        return False
    one, other = map(helper.parameters.index, pointers)
    given = _arrays_given(helper)
    return bool(given) and all(a[one] and a[other] and a[one] is not a[other] for a in given)


@derived
def _arrays_given(helper: Function) -> list[list[Variable | None]]:
    """By each call, for each parameter. Empty unless all calls are in sight."""
    program, calls = helper.program, calls_to(helper)
    if not calls or helper.is_launched or helper.is_lambda or is_used_elsewhere(helper):
        return []
    if any(outside_use(program, body.symbol) for body in instances_of(helper).bodies):
        return []
    found = []
    for call in calls:
        if not call.written or effects_of(call.caller, call.written).opaque:
            return []
        given = arguments(call.written)
        # A macro can stand for several arguments.
        if len(given) != len(helper.parameters) or macros_in(program, call.written):
            return []
        found.append([_local_array(call.caller, each) for each in given])
    return found


def _local_array(caller: Function, argument: Node) -> Variable | None:
    array = symbols_of(caller).resolve(argument)
    if array is None or array.is_parameter or array.conditional:
        return None
    return array if is_own(caller, array) and has_kind(caller, array, Kind.ARRAY) else None
