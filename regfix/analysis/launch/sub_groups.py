"""Whether what a SYCL kernel computes can depend on the size of its sub-groups."""

import re

from regfix.analysis.effects.summary import Effects, Region, Space, effects_of
from regfix.analysis.sycl.aliasing import overlap_of_all
from regfix.analysis.sycl.captured import Handle, handle_of
from regfix.analysis.sycl.launches import captures, index_type
from regfix.semantic.function import Function
from regfix.semantic.scopes import Variable

# Work-group algorithms too: they are built on sub-groups, which set the order of a sum.
_COLLECTIVE = re.compile(
    r"(?!reqd_|named_)\w*sub_group\w*|\w+_(?:over|of|from|by_xor)_group|shift_group_\w+|joint_\w+"
    r"|group_(?:broadcast|ballot|load|store)|shuffle\w*|\w*reduc(?:er|tion)|combine|e?simd\w*"
    r"|__spirv\w*|__builtin_(?:amdgcn|IB|nvvm)\w*|__nvvm\w*|asm|__asm__"
)
_SHARING = re.compile(
    r"volatile|atomic\w*|\w*barrier|\w*fence|group_local_memory\w*|local_(?:accessor|ptr|space)"
    r"|work_group_(?:static|memory)|get_work_group_scratch_memory"
)


def dependence_on_width(kernel: Function) -> str | None:
    """Why it may, as a clause; None where it is proven that it cannot."""
    reached = kernel.program.reach(kernel)
    names = sorted(frozenset().union(*(function.names_used for function in reached)))
    if name := next(filter(_COLLECTIVE.fullmatch, names), None):
        return f"it uses `{name}`"
    local = (v.name for v in captures(kernel) if handle_of(v) is Handle.LOCAL_ACCESSOR)
    if name := next(local, None) or next(filter(_SHARING.fullmatch, names), None):
        return f"its work-items may count on running in step, as it uses `{name}`"
    effects = effects_of(kernel, kernel.body)
    if effects.opaque or any(function.fault for function in reached):
        return "it runs code that is not in sight, which may use sub-groups"
    # Over a plain range the runtime chooses the groups, so no work-item knows its neighbours.
    if index_type(kernel)[0] in ("id", "item"):
        return None
    if _may_read_anothers_store(effects) or overlap_of_all(kernel).is_refuted:
        return "a work-item may read what another has written, and count on running in step with it"
    return None


def _may_read_anothers_store(effects: Effects) -> bool:
    def is_named(region: Region) -> bool:
        return region.space is Space.POINTEE

    if effects.loads and not all(map(is_named, effects.stores)):
        return True
    if effects.stores and any(region.space is Space.UNKNOWN for region in effects.loads):
        return True
    return any(not _is_one_element(effects, region) for region in effects.stores & effects.loads)


def _is_one_element(effects: Effects, region: Region) -> bool:
    """Whether every access is written alike, with an index that is set once."""
    addresses = {access.address for access in effects.by_region[region]}
    address = addresses.pop()
    if addresses or address is None:
        return False
    return all(
        "const" in v.specifiers and _is_outermost(v) for v in address.inputs - {address.root}
    )


def _is_outermost(variable: Variable) -> bool:
    around = variable.scope.parent
    return around is not None and around.type in ("lambda_expression", "function_definition")
