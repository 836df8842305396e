"""A kernel of the source, together with what the compiler made of it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from regfix.dialects.kokkos.launches import without_bounds
from regfix.gpu.occupancy import occupancy
from regfix.gpu.resources import Limiter, Measurement, Resources
from regfix.search.model import Pair, Workload
from regfix.semantic.function import Function
from regfix.semantic.layers import kernels_running
from regfix.toolchains.signature import parse_signature


@dataclass(frozen=True, eq=False)
class Kernel:
    function: Function
    find_workload: Callable[[], Workload]
    # One for each instantiation and target.
    before: tuple[Measurement, ...]
    # The kernel and the device functions that it may run.
    functions: tuple[Function, ...]

    @cached_property
    def workload(self) -> Workload:
        return self.find_workload()

    @property
    def is_layered(self) -> bool:
        """Whether it is a lambda or a functor that a `__global__` template runs."""
        return bool(kernels_running(self.function))

    @property
    def is_library_run(self) -> bool:
        return any(each.symbol.is_library for each in kernels_running(self.function))

    def paired(
        self, after: Iterable[Resources], sample: Collection[Measurement] | None = None
    ) -> list[Pair] | None:
        """Its instantiations, or some of them, with their new figures; None if one is gone."""
        wanted = self.before if sample is None else sample
        if not self.is_layered:
            return paired(wanted, after)
        found = _renamed_by_bound(self.before, list(after))
        if not found.keys() >= set(wanted):
            return None
        return [pair(old, found[old], self.is_library_run) for old in wanted]

    @property
    def is_pressured(self) -> bool:
        return any(each.is_pressured for each in self.before)

    @property
    def has_room(self) -> bool:
        """Whether spills, scratch or occupancy could get better."""
        return any(
            m.resources.is_in_memory
            or m.occupancy.next_waves
            or m.occupancy.limiter is Limiter.GRF_MODE
            for m in self.before
        )


def measured(resources: Resources, block_size: int | None) -> Measurement:
    """A template's instantiations may each be bounded to less than its largest launch."""
    block_size = min(filter(None, (block_size, resources.max_threads)), default=None)
    return Measurement(resources, occupancy(resources, block_size), block_size)


def paired(before: Iterable[Measurement], after: Iterable[Resources]) -> list[Pair] | None:
    """Each kernel of `before` with its new figures; None if one is gone."""
    after = list(after)
    by_name = {key: resources for resources in after for key in _keys(resources)}
    pairs = []
    for old in before:
        new = next((by_name[key] for key in _keys(old.resources) if key in by_name), None)
        found = [pair(old, new)] if new else _sides(old, after)
        if not found:
            return None
        pairs += found
    return pairs


def _sides(old: Measurement, after: Iterable[Resources]) -> list[Pair]:
    """Of a kernel that has a new first template parameter: its instantiations, the best last."""
    was, sides = parse_signature(old.resources.name), []
    for new in after:
        now = parse_signature(new.name)
        others = now.template_arguments.partition(", ")[2]
        is_same = not was.template_arguments or was.template_arguments == f"<{others}"
        if new.target == old.resources.target and now.qualified == was.qualified and is_same:
            before, side = pair(old, new)
            sides += [(before, replace(side, resources=replace(side.resources, name=new.name)))]
    return sorted(sides, key=lambda each: each[1].severity, reverse=True)


def pair(old: Measurement, new: Resources, follows_bound: bool = False) -> Pair:
    """The two compare equal unless a figure differs. A library's block size follows the bound."""
    was = old.resources
    kept = ("name", "symbol", "file", "line", "column", "dynamic_shared_bytes")
    same = replace(new, **{name: getattr(was, name) for name in kept})
    if follows_bound and new.max_threads != was.max_threads:
        return old, measured(same, None)
    after = measured(same, old.block_size)
    if old.block_size and after.block_size != old.block_size:
        # A new bound shows this instantiation's block size, which was the same before.
        old = measured(was, after.block_size)
    return old, after


def _renamed_by_bound(
    before: Sequence[Measurement], after: Sequence[Resources]
) -> dict[Measurement, Resources]:
    """A layer's bound is part of its kernel's name. The old kernel may still be asked about."""
    old = {(each.resources.target, each.resources.name) for each in before}
    new = [each for each in after if (each.target, each.name) not in old]
    found: dict[Measurement, Resources] = {}
    for candidates, essence in ((new, without_bounds), (after, str), (new, _without_sizes)):
        alike = defaultdict(list)
        for resources in candidates:
            alike[resources.target, essence(resources.name)].append(resources)
        for each in (each for each in before if each not in found):
            same = alike[each.resources.target, essence(each.resources.name)]
            found |= {each: same[0]} if len(same) == 1 else {}
    return found


def _without_sizes(name: str) -> str:
    """Without the numbers that could be a block's size."""
    return re.sub(r"(?<![\w#])\d+", lambda n: "" if int(n[0]) % 32 == 0 else n[0], name)


def _keys(resources: Resources) -> tuple[object, object]:
    """By its whole name; failing that, as a user's patch may change them, without parameters."""
    signature = replace(parse_signature(resources.name), parameters=None)
    return (resources.target, resources.name), (resources.target, signature)
