"""The most threads that a block of a kernel can have."""

from dataclasses import dataclass

from regfix.analysis.extents import MOST_THREADS, blocks_of, known_blocks
from regfix.analysis.function import Function, per_function
from regfix.analysis.host.terms import (
    Term,
)
from regfix.analysis.host.view import Unproven
from regfix.analysis.launches import launches_of, stated_facts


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
        if extent.total.value > stated:
            return Unproven(
                f"the launch at {launch.site.where} has {extent.total.value} threads a block,"
                f" more than the stated {stated}"
            )
    return BlockBound(stated, str(stated), is_one_dimensional=False, is_stated=True)


def likely_bound(kernel: Function) -> BlockBound | None:
    """The bound of the launches in sight, where only a missing view of others voids the proof."""
    found = _bound_in_sight(kernel)
    return found if isinstance(found, BlockBound) else None


def proven_bound(kernel: Function) -> BlockBound | Unproven:
    return launches_of(kernel).gap or _bound_in_sight(kernel)


@per_function
def _bound_in_sight(kernel: Function) -> BlockBound | Unproven:
    plain = [blocks_of(kernel, launch, renaming=False) for launch in launches_of(kernel).seen]
    if unknown := next((each for each in plain if isinstance(each, Unproven)), None):
        return unknown
    extents = [extent for each in plain if isinstance(each, list) for extent in each]
    largest = _in_template_terms(kernel) or _largest([extent.total for extent in extents])
    if not largest or not largest.value:
        return Unproven("its launches have no one largest block size")
    if largest.value > MOST_THREADS:
        return Unproven(f"its block size is only known to be at most {largest.value}")
    is_flat = all(extent.is_one_dimensional for extent in extents)
    return BlockBound(largest.value, largest.text, is_flat, largest.is_fixed)


def _in_template_terms(kernel: Function) -> Term | None:
    """One expression in the kernel's own template parameters that every launch agrees on."""
    found = [blocks_of(kernel, launch, renaming=True) for launch in launches_of(kernel).seen]
    if not kernel.template or any(isinstance(each, Unproven) for each in found):
        return None
    totals = [extent.total for each in found if isinstance(each, list) for extent in each]
    return _largest(totals) if len({total.text for total in totals}) == 1 else None


def _largest(totals: list[Term]) -> Term | None:
    by_text = {term.text: term for term in sorted(totals, key=lambda term: term.value)}
    open_ended = [term for term in by_text.values() if not term.is_fixed]
    fixed = [term for term in by_text.values() if term.is_fixed and term.value > bool(open_ended)]
    top = sorted(fixed, key=lambda term: (term.value, not term.text.isdigit()))[-1:]
    if len(rivals := open_ended + top) != 2:
        return rivals[0] if len(rivals) == 1 else None
    a, b = (term.operand for term in rivals)
    value = max(term.value for term in rivals)
    return Term(value, f"{a} > {b} ? {a} : {b}", is_fixed=False, is_loose=True)
