"""Whether threads may pass data to one another through a kernel's pointer.

`__restrict__` lets a compiler move the pointer's accesses across barriers and fences, so it is
wrong there even if no other argument overlaps.
"""

import re

from tree_sitter import Node

from regfix.analysis.effects.summary import Effects, Region, Space, effects_of, form_of
from regfix.analysis.launch.proof import PROVEN, Overlap, Proof
from regfix.semantic.function import Function, per_function
from regfix.semantic.scopes import Variable
from regfix.source.syntax import CONDITIONAL_DIRECTIVES, LOOPS, text

_ORDERING = re.compile(
    r"\w*(?:[sS]ync|[bB]arrier|[fF]ence|[aA]tomic)\w*|volatile|asm|__asm__"
    r"|__shfl\w*|__ballot|__any|__all|wait|arrive\w*"
)
_SIGNALLING = re.compile(r"\w*(?:fence|atomic_(?:ref|load|store))\w*")
_SPINNING = re.compile(r"\bwhile\s*\([^;{]*(?:atomic|volatile)")
_SEQUENCES = CONDITIONAL_DIRECTIVES | {"compound_statement", "if_statement", "else_clause"}


def exchange(kernel: Function, pointer: Variable) -> Overlap:
    name, region = pointer.name, Region(Space.POINTEE, pointer)
    if form_of(kernel, pointer).volatile:
        return Overlap(
            Proof.REFUTED, f"`{name}` is volatile, so something else may change its data"
        )
    if _waits_for_another_grid(kernel):
        reason = f"reads of `{name}` could move above the wait for the kernel before this one"
        return Overlap(Proof.REFUTED, reason)
    effects = effects_of(kernel, kernel.body)
    is_ordered = any(map(_ORDERING.fullmatch, _names(kernel))) or effects.synchronizes
    is_written = region in effects.stores
    if is_ordered and is_written and _straddles(kernel, kernel.body, region):
        if region in effects.loads:
            reason = f"threads may exchange data through `{name}`, by a barrier, fence or atomic"
            return Overlap(Proof.REFUTED, reason)
        return Overlap(Proof.UNKNOWN, f"a barrier may order two threads' writes through `{name}`")
    if _signals(kernel):
        reason = f"a fence or flag may hand the data of `{name}` to or from other running code"
        return Overlap(Proof.UNKNOWN, reason)
    return PROVEN


@per_function
def _names(kernel: Function) -> frozenset[str]:
    return frozenset().union(*(function.names_used for function in kernel.program.reach(kernel)))


@per_function
def _waits_for_another_grid(kernel: Function) -> bool:
    program = kernel.program
    bodies = [function.node.text or b"" for function in program.reach(kernel)]
    bodies += [macro.body for name in _names(kernel) for macro in program.macros.definitions(name)]
    is_in_asm = any(b"griddepcontrol" in body for body in bodies)
    return is_in_asm or any("GridDependency" in name for name in _names(kernel))


@per_function
def _signals(kernel: Function) -> bool:
    has_flag = any(p and p.is_pointer and form_of(kernel, p).volatile for p in kernel.parameters)
    spins = any(_SPINNING.search(text(function.body)) for function in kernel.program.reach(kernel))
    return has_flag or spins or any(map(_SIGNALLING.fullmatch, _names(kernel)))


def _straddles(kernel: Function, node: Node, region: Region) -> bool:
    """Whether something that orders threads may run between two accesses to the region."""
    if not (_touches(effects_of(kernel, node), region) and _orders(kernel, node)):
        return False
    if node.type in LOOPS or node.type not in _SEQUENCES or "goto" in _names(kernel):
        return True
    parts = node.named_children
    touching = [i for i, part in enumerate(parts) if _touches(effects_of(kernel, part), region)]
    if len(touching) == 1:
        return _straddles(kernel, parts[touching[0]], region)
    between = parts[touching[0] : touching[-1] + 1] if touching else parts
    return any(_orders(kernel, part) for part in between)


def _touches(effects: Effects, region: Region) -> bool:
    return region in effects.loads or region in effects.stores


def _orders(kernel: Function, node: Node) -> bool:
    """Output and assertions keep their place too, but order nothing between threads."""
    effects = effects_of(kernel, node)
    names = _names(kernel)
    is_output = not names.isdisjoint(("printf", "assert")) and not any(
        map(_ORDERING.fullmatch, names)
    )
    return (effects.synchronizes or effects.opaque) and not is_output
