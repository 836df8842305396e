"""Whether what a SYCL kernel computes can depend on the size of its sub-groups."""

from regfix.analysis.effects.events import Region, Space
from regfix.analysis.effects.summary import Effects, effects_of
from regfix.analysis.launch.aliasing import is_local_memory, overlap_of_all, pointers_of
from regfix.dialects.sycl.launches import index_type
from regfix.semantic.function import Function
from regfix.semantic.programming_model import Flag
from regfix.semantic.scopes import Variable


def dependence_on_width(kernel: Function) -> str | None:
    """Why it may, as a clause; None where it is proven that it cannot."""
    effects = effects_of(kernel, kernel.body)
    if Flag.COLLECTIVE in effects.flags:
        return "it uses a sub-group, or a group algorithm that is built on one"
    if Flag.ORDERS in effects.flags or any(is_local_memory(kernel, p) for p in pointers_of(kernel)):
        return "its work-items may count on running in step, as they share memory or synchronize"
    if effects.opaque or len(kernel.parameter_nodes) > 1:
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
    indices = address.inputs - {address.root}
    return all("const" in index.specifiers and _is_outermost(index) for index in indices)


def _is_outermost(variable: Variable) -> bool:
    around = variable.scope.parent
    return around is not None and around.type in ("lambda_expression", "function_definition")
