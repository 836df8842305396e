"""The sizes that one launch's blocks and grid may have."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product

from tree_sitter import Node

from regfix.analysis.host.arithmetic import Term, combined
from regfix.analysis.host.declarations import template_parameters
from regfix.analysis.host.templates import identity, template_arguments
from regfix.analysis.host.terms import Evaluator, UnknownError
from regfix.analysis.host.trace import Tracer
from regfix.analysis.host.values import AXES, Written
from regfix.analysis.host.view import Unproven
from regfix.analysis.launch.launches import Launch, launches_of
from regfix.semantic.function import Function, per_function
from regfix.source.syntax import compact

MOST_THREADS = 1024


@dataclass(frozen=True)
class Extent:
    """One size that a launch's block or grid may have."""

    total: Term
    is_one_dimensional: bool


def known_blocks(kernel: Function) -> Iterator[tuple[Launch, Extent]]:
    for launch in launches_of(kernel).seen:
        found = blocks_of(kernel, launch, renaming=False)
        yield from ((launch, extent) for extent in found) if isinstance(found, list) else ()


def blocks_of(kernel: Function, launch: Launch, *, renaming: bool) -> list[Extent] | Unproven:
    key = (Extent, launch, renaming and kernel.template is not None)
    if key not in kernel.derived:
        try:
            renamed = _template_names(kernel, launch) if renaming else {}
            kernel.derived[key] = extents_of(kernel, launch, launch.block, renamed)
        except UnknownError as error:
            reason = f"the block size of the launch at {launch.site.where} is not known: {error}"
            kernel.derived[key] = Unproven(reason)
    result: list[Extent] | Unproven = kernel.derived[key]
    return result


def extents_of(
    kernel: Function, launch: Launch, size: Node, renamed: dict[object, str]
) -> list[Extent]:
    evaluator = Evaluator(launches_of(kernel).kernel or kernel, _tracer(kernel), renamed)
    starts = evaluator.tracer.start(launch.site, [(size, (axis,)) for axis in AXES])
    found = []
    for leaves in evaluator.tracer.outcomes(starts):
        for axes in product(*map(evaluator.of, leaves)):
            total = reduce(lambda a, b: combined(a, "*", b), axes)
            is_flat = all(axis.value == 1 and axis.is_fixed for axis in axes[1:])
            found.append(Extent(total, is_flat))
    return list(dict.fromkeys(found))


def _template_names(kernel: Function, launch: Launch) -> dict[object, str]:
    names: dict[object, str] = {}
    listed = zip(
        template_parameters(kernel.template), template_arguments(launch.callee), strict=False
    )
    for (name, node), given in listed:
        if "variadic" in node.type:
            break
        leaves = [] if "type_param" in node.type else _tracer(kernel).sources(given)
        is_one = len(leaves) == 1 and compact(given.node) not in ("0", "1")
        if is_one and isinstance(leaves[0], Written):
            names.setdefault(leaves[0].site, name)
            names.setdefault(identity(leaves[0]), name)
    return names


@per_function
def _tracer(kernel: Function) -> Tracer:
    return Tracer(pointers=False)
