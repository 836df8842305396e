"""What the verdict needs to know of a kernel's launches."""

import re
from contextlib import suppress

from regfix.analysis.launch.block_bound import BlockBound, block_bound
from regfix.analysis.launch.launches import residency_assumption
from regfix.analysis.launch.shape import launch_shape
from regfix.gpu.resources import Measurement, Resources
from regfix.search.kernel import measured
from regfix.search.verdict import Workload
from regfix.semantic.function import Function
from regfix.toolchains.signature import parse_signature


def workload_of(kernel: Function) -> Workload:
    settings = kernel.program.project.settings
    with suppress(RecursionError):
        shape, bound = launch_shape(kernel), block_bound(kernel)
        # A bound that another build can raise says nothing of that build's launches.
        proven = bound.value if isinstance(bound, BlockBound) and bound.is_fixed else None
        block_size = max(shape.block_sizes, default=None) or proven or settings.block_size
        is_resident = residency_assumption(kernel) is not None
        return Workload(
            block_size,
            proven,
            shape.grid_blocks,
            settings.multiprocessors,
            is_resident,
            shape.block_sizes,
        )
    return Workload(settings.block_size, multiprocessors=settings.multiprocessors)


def measured_as_launched(resources: Resources, workload: Workload) -> Measurement:
    """A template's launches are not told apart, so each instantiation gets the likeliest size.

    That is the largest that it can run with, among those in its arguments if there are any.
    """
    arguments = parse_signature(resources.name).template_arguments
    named = workload.block_sizes.intersection(map(int, re.findall(r"\b\d+", arguments)))
    sizes = sorted(named or workload.block_sizes, reverse=True) if arguments else []
    runnable = (m for size in sizes if (m := measured(resources, size)).occupancy.waves)
    return next(runnable, None) or measured(resources, workload.block_size)
