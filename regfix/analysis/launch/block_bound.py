"""The most threads that a block of a kernel can have."""

from dataclasses import dataclass

from regfix.analysis.host.arithmetic import largest
from regfix.analysis.host.declarations import template_parameters
from regfix.analysis.host.view import Unproven
from regfix.analysis.launch.extents import MOST_THREADS, Extent, blocks_of, known_blocks
from regfix.analysis.launch.launches import launches_of, stated_facts
from regfix.analysis.launch.work_groups import total, work_groups
from regfix.analysis.sycl.names import is_sycl
from regfix.semantic.function import Function, per_function
from regfix.source.lexing import identifiers


@dataclass(frozen=True)
class BlockBound:
    """No launch, in any build, has more threads a block."""

    # In this build; the largest over a template's instantiations.
    value: int
    # A constant expression that is valid at the kernel's definition.
    text: str
    is_one_dimensional: bool
    # False where `text` has another value in another build or instantiation.
    is_fixed: bool = True
    # The user's word for it, rather than a proof.
    is_stated: bool = False

    @property
    def operand(self) -> str:
        return (
            self.text
            if self.text.replace("::", "").isidentifier() or self.text.isdigit()
            else f"({self.text})"
        )


@per_function
def block_bound(kernel: Function) -> BlockBound | Unproven:
    """A proof comes before the user's word, which no launch in sight may contradict."""
    proven, stated = proven_bound(kernel), stated_facts(kernel).block_size
    if isinstance(proven, BlockBound) or not stated:
        return proven
    for launch, extent in known_blocks(kernel):
        if extent.total.value > stated and (
            extent.total.is_exact or extent.total.value <= MOST_THREADS
        ):
            return Unproven(
                f"the launch at {launch.site.where} may have {extent.total.value} threads a block,"
                f" more than the stated {stated}"
            )
    return BlockBound(stated, str(stated), is_one_dimensional=False, is_stated=True)


def likely_bound(kernel: Function) -> BlockBound | None:
    """The bound of the launches in sight, where only a missing view of others voids the proof."""
    found = _bound_in_sight(kernel)
    return found if isinstance(found, BlockBound) else None


def proven_bound(kernel: Function) -> BlockBound | Unproven:
    if is_sycl(kernel.program):
        return _work_group_bound(kernel)
    return launches_of(kernel).gap or _bound_in_sight(kernel)


def _work_group_bound(kernel: Function) -> BlockBound | Unproven:
    shapes = work_groups(kernel)
    if isinstance(shapes, Unproven):
        return shapes
    top = largest(map(total, shapes))
    if not top or not 0 < top.value <= MOST_THREADS:
        return Unproven("its launches have no one largest work-group size")
    return BlockBound(top.value, top.text, all(len(shape) == 1 for shape in shapes), top.is_fixed)


@per_function
def _bound_in_sight(kernel: Function) -> BlockBound | Unproven:
    if bound := _in_template_terms(kernel):
        return bound
    extents = _all_blocks(kernel, renaming=False)
    if isinstance(extents, Unproven):
        return extents
    top = largest(extent.total for extent in extents)
    if not any(extent.total.value for extent in extents):
        return Unproven("nothing in sight gives its block size a value")
    if not top:
        return Unproven("its launches have no one largest block size")
    if top.value > MOST_THREADS:
        return Unproven(f"its block size is only known to be at most {top.value}")
    return BlockBound(top.value, top.text, _are_flat(extents), top.is_fixed)


def _in_template_terms(kernel: Function) -> BlockBound | None:
    """One expression in the kernel's own template parameters that every launch agrees on."""
    extents = _all_blocks(kernel, renaming=True) if kernel.template else []
    if isinstance(extents, Unproven) or len({extent.total.text for extent in extents}) != 1:
        return None
    totals = [extent.total for extent in extents]
    own = {name for name, _ in template_parameters(kernel.template)}
    if own.isdisjoint(identifiers(totals[0].text.encode())):
        return None
    value = max(total.value or MOST_THREADS for total in totals)
    is_known = all(total.value for total in totals)
    if value > MOST_THREADS or not (is_known or all(total.is_exact for total in totals)):
        return None
    return BlockBound(value, totals[0].text, _are_flat(extents), is_fixed=False)


def _all_blocks(kernel: Function, *, renaming: bool) -> list[Extent] | Unproven:
    extents = []
    for launch in launches_of(kernel).seen:
        found = blocks_of(kernel, launch, renaming=renaming)
        if isinstance(found, Unproven):
            return found
        extents += found
    return extents


def _are_flat(extents: list[Extent]) -> bool:
    return all(extent.is_one_dimensional for extent in extents)
