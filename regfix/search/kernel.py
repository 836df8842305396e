"""A kernel of the source, together with what the compiler made of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from regfix.gpu.occupancy import occupancy
from regfix.gpu.resources import Limiter, Measurement, Resources
from regfix.search.model import Pair, Workload
from regfix.semantic.function import Function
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
    by_name = {key: resources for resources in after for key in _keys(resources)}
    pairs = []
    for old in before:
        new = next((by_name[key] for key in _keys(old.resources) if key in by_name), None)
        if new is None:
            return None
        pairs.append(pair(old, new))
    return pairs


def pair(old: Measurement, new: Resources) -> Pair:
    """The two compare equal unless a figure differs."""
    was = old.resources
    kept = ("name", "symbol", "file", "line", "column", "dynamic_shared_bytes")
    same = replace(new, **{name: getattr(was, name) for name in kept})
    after = measured(same, old.block_size)
    if old.block_size and after.block_size != old.block_size:
        # A new bound shows this instantiation's block size, which was the same before.
        old = measured(was, after.block_size)
    return old, after


def _keys(resources: Resources) -> tuple[object, object]:
    """By its whole name; failing that, as a user's patch may change them, without parameters."""
    signature = replace(parse_signature(resources.name), parameters=None)
    return (resources.target, resources.name), (resources.target, signature)
