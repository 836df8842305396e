"""What the verdict needs to know of a kernel's launches."""

from contextlib import suppress

from regfix.analysis.block_bound import BlockBound, block_bound
from regfix.analysis.function import Function
from regfix.analysis.launch_shape import launch_shape
from regfix.analysis.launches import residency_assumption
from regfix.search.verdict import Workload


def workload_of(kernel: Function) -> Workload:
    settings = kernel.program.project.settings
    with suppress(RecursionError):
        shape, bound = launch_shape(kernel), block_bound(kernel)
        # A bound that another build can raise says nothing of that build's launches.
        proven = bound.value if isinstance(bound, BlockBound) and bound.is_fixed else None
        block_size = max(shape.block_sizes, default=None) or proven or settings.block_size
        is_resident = residency_assumption(kernel) is not None
        return Workload(
            block_size, proven, shape.grid_blocks, settings.multiprocessors, is_resident
        )
    return Workload(settings.block_size, multiprocessors=settings.multiprocessors)
