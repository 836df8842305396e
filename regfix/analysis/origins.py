"""Which allocations a launch's pointer arguments come from, and whether two can be one."""

import re
from collections.abc import Iterator
from itertools import product

from tree_sitter import Node

from regfix.analysis.host.pairing import paired
from regfix.analysis.host.trace import State, Tracer, is_last
from regfix.analysis.host.values import Fresh, Held, Leaf, Shared, Value, Written
from regfix.analysis.host.view import Site, Unproven
from regfix.analysis.host.writes import ANY_INDEX
from regfix.analysis.launches import Launch
from regfix.analysis.proof import PROVEN, Overlap, Proof, weakest
from regfix.analysis.sycl.captured import USM_ALLOCATORS
from regfix.source.syntax import callee_name, compact, field, text

_NULL = ("nullptr", "NULL", "0")
_ALLOCATORS = ("malloc", "calloc", "aligned_alloc", *USM_ALLOCATORS)


class Origins:
    """Of the arguments of one launch. Pointers that were never set, or are null, have none."""

    def __init__(self, launch: Launch, tracer: Tracer) -> None:
        self._launch = launch
        self._tracer = tracer
        self._sources: dict[Node, list[Fresh | Unproven]] = {}

    def is_allocated(self, argument: Node) -> Overlap:
        """Whether it is sure to point into an allocation, and so not into a global variable."""
        unknown = (each for each in self._of(argument) if isinstance(each, Unproven))
        return weakest(self._unknown(argument, each) for each in unknown)

    def are_apart(self, first: Node, second: Node, *, trust_offsets: bool) -> Overlap:
        pairs = product(self._of(first), self._of(second))
        if all(_are_distinct(a, b) for a, b in pairs):
            return PROVEN
        site = self._launch.passed_at
        pairs_at_launch = paired(site.at(first), site.at(second))
        starts = [state for pair in pairs_at_launch for state in self._tracer.start(site, pair)]
        found = self._along(starts, first, second, trust_offsets)
        return weakest(found)

    def is_sent_to_device(self, argument: Node) -> bool:
        """Whether the pointer itself is copied to a device variable, beside the launch."""
        function = self._launch.site.function
        name = re.escape(compact(argument))
        copy = rf"Memcpy\w*\s*\([^;,]*,\s*(?:\([\w\s*]+\)\s*)?&\s*{name}\s*,"
        return bool(function and re.search(copy, text(function.body)))

    def _along(
        self, starts: list[State], first: Node, second: Node, trust_offsets: bool
    ) -> Iterator[Overlap]:
        where = self._launch.site.where
        for state in self._tracer.states(starts):
            a, b = state.values
            if _are_one(a, b):
                is_offset = any(isinstance(v, Held | Shared) and v.is_shifted for v in (a, b))
                what = "parts of one allocation" if is_offset else "one buffer"
                by = "" if state.point.where == where else f" (see {state.point.where})"
                proof = Proof.UNKNOWN if is_offset and trust_offsets else Proof.REFUTED
                yield Overlap(proof, f"the launch at {where}{by} passes {what}")
            elif is_last(state):
                for x, y in product(self._leaves(a), self._leaves(b)):
                    if isinstance(x, Unproven):
                        yield self._unknown(first, x)
                    elif isinstance(y, Unproven):
                        yield self._unknown(second, y)
                    elif not _are_distinct(x, y):
                        reason = f"the launch at {where} may pass the allocation at {x.site.where}"
                        # Members of two objects, or elements, are allocated by one statement.
                        is_sure = x == y and not (
                            x.element or isinstance(a, Shared) or trust_offsets
                        )
                        yield Overlap(Proof.REFUTED if is_sure else Proof.UNKNOWN, reason)

    def _of(self, argument: Node) -> list[Fresh | Unproven]:
        if argument not in self._sources:
            leaves = self._tracer.sources(self._launch.passed_at.at(argument))
            self._sources[argument] = [origin for leaf in leaves for origin in _origin(leaf)]
        return self._sources[argument]

    def _leaves(self, value: Value) -> list[Fresh | Unproven]:
        return [origin for leaf in self._tracer.leaves(value) for origin in _origin(leaf)]

    def _unknown(self, argument: Node, cause: Unproven) -> Overlap:
        where = self._launch.site.where
        reason = f"the origin of `{compact(argument)}` at {where} is not known: {cause.reason}"
        return Overlap(Proof.UNKNOWN, reason)


def _origin(leaf: Leaf) -> Iterator[Fresh | Unproven]:
    if isinstance(leaf, Fresh | Unproven):
        yield leaf
    elif isinstance(leaf, Written) and compact(leaf.site.node) not in _NULL:
        node = leaf.site.node
        is_new = node.type == "new_expression" and not field(node, "placement")
        if not leaf.path and (is_new or callee_name(node) in _ALLOCATORS):
            yield Fresh(leaf.site)
        else:
            yield Unproven(f"it comes from `{compact(node)[:40]}` at {leaf.site.where}")


def _are_distinct(first: Fresh | Unproven, second: Fresh | Unproven) -> bool:
    if isinstance(first, Unproven) or isinstance(second, Unproven):
        return False
    # A chain of calls that is cut short stands for every way to go on.
    chains = zip(_chain(first.site), _chain(second.site), strict=False)
    if any(_differ(a, b) for a, b in chains):
        return True
    is_comparable = len(first.element) == len(second.element)
    elements = zip(first.element, second.element, strict=False)
    return is_comparable and any(a != b and ANY_INDEX not in (a, b) for a, b in elements)


def _chain(site: Site) -> list[Site]:
    """The allocating statement and the calls that lead to it, innermost first."""
    return [site, *(call.site for call in reversed(site.calls))]


def _differ(first: Site, second: Site) -> bool:
    """Two units may open the macros of one file differently, but agree on its lines."""
    if first.file is second.file:
        return first.node != second.node
    return (first.file.path, first.line) != (second.file.path, second.line)


def _are_one(first: Value, second: Value) -> bool:
    if isinstance(first, Held) and isinstance(second, Held):
        return first.place == second.place and ANY_INDEX not in first.place.path
    if isinstance(first, Shared) and isinstance(second, Shared):
        is_same = _spelling(first.name.node) == _spelling(second.name.node)
        return is_same and first.path == second.path and ANY_INDEX not in first.path
    return False


def _spelling(name: Node) -> str:
    return compact(name.parent if name.type == "field_identifier" else name)
