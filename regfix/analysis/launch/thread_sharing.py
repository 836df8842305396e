"""Whether threads may pass data to one another through a kernel's pointer.

`__restrict__` lets a compiler move the pointer's accesses across barriers and fences, so it is
wrong there even if no other argument overlaps.
"""

from tree_sitter import Node

from regfix.analysis.effects.events import Region, Space
from regfix.analysis.effects.summary import Effects, effects_of
from regfix.analysis.launch.proof import PROVEN, Overlap, refuted, unproven
from regfix.semantic.function import Function
from regfix.semantic.programming_model import Flag
from regfix.semantic.queries import declared_types
from regfix.semantic.scopes import Variable
from regfix.source.syntax import CONDITIONAL_DIRECTIVES

_SEQUENCES = CONDITIONAL_DIRECTIVES | {"compound_statement", "if_statement", "else_clause"}


def exchange(kernel: Function, pointer: Variable) -> Overlap:
    name, region = pointer.name, Region(Space.POINTEE, pointer)
    effects = effects_of(kernel, kernel.body)
    if _is_volatile(kernel, pointer):
        return refuted(f"`{name}` is volatile, so something else may change its data")
    if Flag.WAITS_FOR_GRID in effects.flags:
        reason = f"reads of `{name}` could move above the wait for the kernel before this one"
        return refuted(reason)
    if region in effects.stores and _straddles(kernel, kernel.body, region):
        if region in effects.loads and Flag.ORDERS in effects.flags:
            reason = f"threads may exchange data through `{name}`, by a barrier, fence or atomic"
            return refuted(reason)
        return unproven(f"a barrier may order two threads' accesses through `{name}`")
    has_flag = any(each and _is_volatile(kernel, each) for each in kernel.parameters)
    if has_flag or Flag.SIGNALS in effects.flags:
        reason = f"a fence or flag may hand the data of `{name}` to or from other running code"
        return unproven(reason)
    return PROVEN


def _is_volatile(kernel: Function, pointer: Variable) -> bool:
    return any(each.element and each.element.volatile for each in declared_types(kernel, pointer))


def _straddles(kernel: Function, node: Node, region: Region) -> bool:
    """Whether something that orders threads may run between two accesses to the region."""
    effects = effects_of(kernel, node)
    if not (_touches(effects, region) and _orders(effects)):
        return False
    is_in_order = node.type in _SEQUENCES and "goto" not in kernel.names_used
    if not is_in_order or not kernel.file.is_written(node):
        return True
    parts = node.named_children
    touching = [i for i, part in enumerate(parts) if _touches(effects_of(kernel, part), region)]
    if len(touching) == 1:
        return _straddles(kernel, parts[touching[0]], region)
    between = parts[touching[0] : touching[-1] + 1] if touching else parts
    return any(_orders(effects_of(kernel, part)) for part in between)


def _touches(effects: Effects, region: Region) -> bool:
    return region in effects.loads or region in effects.stores or Flag.UNREADABLE in effects.flags


def _orders(effects: Effects) -> bool:
    """Output and assertions keep their place too, but order nothing between threads."""
    return Flag.ORDERS in effects.flags or effects.opaque
