"""What the verdict needs to know of a kernel's source and launches."""

import re
from dataclasses import replace

from regfix.analysis.launch.block_bound import BlockBound, block_bound
from regfix.analysis.launch.launches import residency_assumption
from regfix.analysis.launch.shape import block_sizes, dynamic_bytes, largest_grid
from regfix.dialects.kokkos.launches import has_only_ranges
from regfix.dialects.sycl.launches import takes_work_groups
from regfix.gpu.resources import Measurement, Resources
from regfix.rewrite.math_calls import written_calls
from regfix.search.kernel import measured
from regfix.search.model import Workload
from regfix.semantic.function import Function
from regfix.source.syntax import ancestors, find, holds
from regfix.toolchains.signature import parse_signature

_UNCONDITIONAL = {"expression_statement", "compound_statement", "for_statement"}
_JUMPS = ("return_statement", "continue_statement", "break_statement", "goto_statement")


def workload_of(kernel: Function) -> Workload:
    """It rests on proofs, so it is worked out only for a verdict."""
    bound = block_bound(kernel)
    # A bound that another build can raise says nothing of that build's launches.
    proven = bound.value if isinstance(bound, BlockBound) and bound.is_fixed else None
    multiprocessors = kernel.program.project.settings.multiprocessors
    needs_residency = residency_assumption(kernel) is not None
    states_blocks = not kernel.program.language.has_work_groups or takes_work_groups(kernel)
    grid, fits_blocks = largest_grid(kernel), has_only_ranges(kernel)
    launches = proven, grid, multiprocessors, needs_residency, states_blocks, fits_blocks
    return Workload(*launches, always_prints=_always_prints(kernel))


def _always_prints(kernel: Function) -> bool:
    """Under no test, unlike a report of an error or the line that one thread writes."""
    for call in written_calls(kernel, ("printf",)):
        around = {each.type for each in ancestors(call) if holds(kernel.body, each)}
        if around <= _UNCONDITIONAL:
            return all(jump.start_byte > call.start_byte for jump in find(kernel.body, *_JUMPS))
    return False


def measured_as_launched(resources: Resources, kernel: Function) -> Measurement:
    """A template's launches are not told apart, so each instantiation gets the likeliest size.

    That is the largest that it can run with, among those in its arguments if there are any.
    """

    def with_blocks_of(size: int | None) -> Measurement:
        dynamic = dynamic_bytes(kernel, resources.symbol, size)
        return measured(replace(resources, dynamic_shared_bytes=dynamic), size)

    arguments = parse_signature(resources.name).template_arguments
    seen = block_sizes(kernel)
    named = seen.intersection(map(int, re.findall(r"\b\d+", arguments)))
    sizes = sorted(named or seen, reverse=True) if arguments else []
    runnable = (m for size in sizes if (m := with_blocks_of(size)).occupancy.waves)
    largest = max(seen, default=kernel.program.project.settings.block_size)
    return next(runnable, None) or with_blocks_of(largest)
