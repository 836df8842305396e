"""The guards that keep a register cap out of the builds that it would break."""

import re
from collections.abc import Iterable, Iterator

from regfix.gpu.architectures import AMD, NVIDIA, chip
from regfix.gpu.targets import Dialect, Vendor
from regfix.rewrite.attributes import MAX_REGISTERS, Guard, bounds_until
from regfix.rewrite.context import vendors
from regfix.rule import Context
from regfix.semantic.call_graph import reach
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op

# Blocks of this many threads leave each of them all 255 registers.
_UNCAPPED_THREADS = 256
_WARP = 32
# clang reads CUDA's macro too, and warns that it does not know the attribute.
HAS_MAX_REGISTERS = ("defined(__NVCC__)", f"defined({MAX_REGISTERS})")


def is_unlinked(context: Context) -> bool:
    return any(each.resources.unlinked for each in context.measurements)


def link_guard(kernel: Function, context: Context) -> Guard:
    """nvlink refuses a kernel that is capped below a function that it calls.

    That takes relocatable code. A debug build then inlines nothing, and its functions are large.
    """
    was_linked = kernel.program.unit.is_relocatable and context.measurements
    if was_linked and not is_unlinked(context):
        return ("!defined(__CUDACC_DEBUG__)",)
    return ("!defined(__CUDACC_RDC__)",)


def bound_guard(kernel: Function, context: Context, threads: int) -> Guard:
    """A bound on large blocks is a cap too. The math library's functions stay under it."""
    is_capped = threads > _UNCAPPED_THREADS and Vendor.NVIDIA in vendors(context, kernel)
    linking = link_guard(kernel, context) if is_capped and _calls_own_code(kernel) else ()
    return (*_vendor_guard(kernel, context), *linking)


def blocks_guard(
    kernel: Function, context: Context, threads: int, blocks: int, *, only_measured: bool = False
) -> Guard | None:
    """For a bound with both arguments, on NVIDIA. None if it could be in force on no target."""
    linking = link_guard(kernel, context) if threads * blocks > _UNCAPPED_THREADS else ()
    if not only_measured and all(_has_room(name, threads, blocks) for name in NVIDIA):
        return linking
    cards = _cards(
        name for name in _told_apart(kernel, context) if _has_room(name, threads, blocks)
    )
    return cards and (*cards, *linking)


def measured_guard(kernel: Function, context: Context) -> Guard | None:
    """For the targets of one vendor."""
    if Vendor.AMD in vendors(context, kernel):
        return waves_guard(context, 1)
    return _cards(_told_apart(kernel, context))


def projects_blocks(kernel: Function, threads: str, blocks: int) -> str | None:
    """The macro that chooses the blocks of a kernel above for each card, if it can give these."""
    for other in bounds_until(kernel):
        if len(other.arguments) == 2 and other.text(0) == threads:
            macros = kernel.program.macros.definitions(other.text(1))
            bodies = [macro.body.strip(b"() ") for macro in macros]
            is_own = kernel.span.contains(other.span)
            if len(set(bodies)) > 1 and b"%d" % blocks in bodies and not is_own:
                return other.text(1)
    return None


def waves_guard(context: Context, waves: int) -> Guard | None:
    """AMD's chips differ in their registers, so a number of waves suits only those measured."""
    chips = sorted({chip(each.name) for each in context.targets if each.vendor is Vendor.AMD})
    names = [name.replace("-", "_") for name in chips if waves <= AMD[name].max_waves]
    return (" || ".join(f"defined(__{name}__)" for name in names),) if names else None


def _vendor_guard(kernel: Function, context: Context) -> Guard:
    """In a header that CUDA and HIP sources share, what helps one vendor often hurts the other."""
    measured = vendors(context, kernel) if context.measurements else []
    units = kernel.program.project.units(kernel.file.path) if len(measured) == 1 else []
    if not {unit.dialect for unit in units} >= {Dialect.CUDA, Dialect.HIP}:
        return ()
    return ("defined(__HIP__)" if measured == [Vendor.AMD] else "!defined(__HIP__)",)


def _has_room(name: str, threads: int, blocks: int) -> bool:
    gpu = NVIDIA[name]
    return blocks <= gpu.max_blocks and -(-threads // _WARP) * blocks <= gpu.max_warps


def _cards(names: Iterable[str]) -> Guard | None:
    numbers = sorted({int(name.removeprefix("sm_")) for name in names})
    tests = " || ".join(f"__CUDA_ARCH__ == {number}0" for number in numbers)
    return ("defined(__CUDA_ARCH__)", tests) if numbers else None


def _told_apart(kernel: Function, context: Context) -> Iterator[str]:
    """With `arch=compute_70,code=sm_80`, `__CUDA_ARCH__` does not tell the card."""
    flags = " ".join(kernel.program.unit.target_flags)
    for name in (chip(each.name) for each in context.targets if each.vendor is Vendor.NVIDIA):
        older = rf"(?:arch|architecture)=compute_(?!{name[3:]})\w+[, ][-\w]*code=\S*{name}"
        if not re.search(older, flags):
            yield name


def _calls_own_code(kernel: Function) -> bool:
    nodes = (node for body in instances_of(kernel).all for node in body.nodes)
    calls = (node.symbol for node in nodes if node.op is Op.CALL)
    return len(reach(kernel)) > 1 or any(not each or not each.is_library for each in calls)
