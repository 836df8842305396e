"""Which allocations a launch's pointer arguments come from, and whether two can be one."""

import re
from collections.abc import Collection, Iterator
from itertools import product

from tree_sitter import Node

from regfix.analysis.host.owners import calls_allocating_lambda
from regfix.analysis.host.pairing import Choice, paired
from regfix.analysis.host.swaps import object_of, unswapped
from regfix.analysis.host.trace import State, Tracer, is_last
from regfix.analysis.host.values import Fresh, Held, Leaf, Shared, Value, Written
from regfix.analysis.host.view import Site, Unproven
from regfix.analysis.host.writes import ANY_INDEX, OWNED, Path
from regfix.analysis.launch.launches import Launch
from regfix.analysis.launch.proof import PROVEN, Overlap, Proof, weakest
from regfix.analysis.sycl.captured import USM_ALLOCATORS
from regfix.source.syntax import arguments, callee_name, compact, field, text

_COPIES = [
    f"{api}Memcpy{kind}" for api in ("cuda", "hip") for kind in ("ToSymbol", "ToSymbolAsync")
]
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
        # What has no origin is null, or else a part of a global that is no pointer at all.
        if self._of(first) + self._of(second) and all(_are_distinct(a, b) for a, b in pairs):
            return PROVEN
        site = self._launch.passed_at
        pairs_at_launch = _by_index(site, first, second) or paired(site.at(first), site.at(second))
        starts = [state for pair in pairs_at_launch for state in self._tracer.start(site, pair)]
        found = self._along(starts, first, second, trust_offsets)
        return weakest(found)

    def is_sent_to_device(self, argument: Node, variables: Collection[str]) -> bool:
        """Whether the pointer itself is copied to the device, or put in one of these globals."""
        view, own = self._launch.site.view, self._of(argument)
        copies = (site for name in _COPIES for site in view.sites(name))
        calls = (site.at(site.node.parent or site.node) for site in copies)
        given = ((c, node) for c in calls if c.function for node in arguments(c.node)[1:2])
        held: list[tuple[Site, Path]] = [
            (c.at(node), ("0",)) for c, node in given if "&" in text(node)
        ]
        uses = (site for name in variables for site in view.sites(name) if site.function)
        stored = ((site, field(site.node.parent, "left")) for site in uses)
        held += [(site, ()) for site, target in stored if target == site.node]
        leaves = (leaf for site, path in held for leaf in self._tracer.sources(site, path))
        name = re.escape(compact(argument))
        copy = rf"Memcpy\w*\s*\([^;,]*,\s*(?:\([\w\s*]+\)\s*)?&\s*{name}\s*,"
        return bool(re.search(copy, self._host_text)) or any(
            isinstance(leaf, Fresh) and leaf in own for leaf in leaves
        )

    def is_address_of(self, argument: Node, variable: str) -> bool:
        """Whether the argument is seen to point into this global of the device."""
        name, symbol = re.escape(compact(argument)), re.escape(variable)
        query = rf"GetSymbolAddress\s*\([^;,]*&\s*{name}\W*,\s*(?:HIP_SYMBOL\W*)?{symbol}\b"
        return bool(
            re.match(rf"&? ?{symbol}\b", compact(argument)) or re.search(query, self._host_text)
        )

    def is_inside(self, argument: Node, holder: Node, path: Path) -> bool:
        """Whether this part of another argument is seen to point into the same allocation."""
        starts = self._tracer.start(self._launch.passed_at, [(argument, ()), (holder, path)])
        return any(each.is_refuted for each in self._along(starts, argument, holder, True))

    @property
    def _host_text(self) -> str:
        function = self._launch.site.function
        return text(function.body) if function else ""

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
            elif is_last(state) and not self._only_trade_places(a, b):
                pairs = list(product(self._leaves(a), self._leaves(b)))
                is_only = len(pairs) == 1 and object_of(a) == object_of(b)
                for x, y in pairs:
                    if isinstance(x, Unproven):
                        yield self._unknown(first, x)
                    elif isinstance(y, Unproven):
                        yield self._unknown(second, y)
                    elif not _are_distinct(x, y):
                        reason = f"the launch at {where} may pass the allocation at {x.site.where}"
                        # Members of two objects, or elements, are allocated by one statement.
                        is_sure = x == y and not (
                            x.element or (isinstance(a, Shared) and not is_only) or trust_offsets
                        )
                        yield Overlap(Proof.REFUTED if is_sure else Proof.UNKNOWN, reason)

    def _only_trade_places(self, first: Value, second: Value) -> bool:
        found = unswapped(first, second, self._tracer)
        origins = ([o for leaf in leaves for o in _origin(leaf)] for leaves in found or ())
        return bool(found) and all(_are_distinct(a, b) for a, b in product(*origins))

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


def _by_index(site: Site, first: Node, second: Node) -> list[tuple[Choice, Choice]]:
    """The elements that `d[i]` and `d[j]` can be at one time, where the indices trade constants."""
    arrays = [field(node, "argument") or node for node in (first, second)]
    listed = (field(node, "indices") for node in (first, second))
    indices = [each.named_children[0] for each in listed if each and each.named_child_count == 1]
    if len(indices) < 2 or any(index.type != "identifier" for index in indices):
        return []
    tracer, pairs = Tracer(pointers=False), list[tuple[Choice, Choice]]()
    for outcome in tracer.outcomes(tracer.start(site, [(index, ()) for index in indices])):
        i, j = (text(leaf.site.node) if isinstance(leaf, Written) else "" for leaf in outcome)
        if not re.fullmatch(r"\d,\d", f"{i},{j}"):
            return []
        pairs.append(((arrays[0], (i,)), (arrays[1], (j,))))
    return pairs


def _origin(leaf: Leaf) -> Iterator[Fresh | Unproven]:
    if isinstance(leaf, Fresh | Unproven):
        yield leaf
    elif isinstance(leaf, Written) and compact(leaf.site.node) not in _NULL:
        node = leaf.site.node
        is_new = node.type == "new_expression" and not field(node, "placement")
        is_new = is_new or calls_allocating_lambda(leaf.site)
        if not leaf.path and (is_new or callee_name(node) in _ALLOCATORS):
            yield Fresh(leaf.site)
        else:
            yield Unproven(f"it comes from `{compact(node)[:40]}` at {leaf.site.where}")


def _are_distinct(first: Fresh | Unproven, second: Fresh | Unproven) -> bool:
    if isinstance(first, Unproven) or isinstance(second, Unproven):
        return False
    if _may_construct(first, second) or _may_construct(second, first):
        return False
    # A chain of calls that is cut short stands for every way to go on.
    chains = zip(_chain(first.site), _chain(second.site), strict=False)
    if any(_differ(a, b) for a, b in chains):
        return True
    is_comparable = len(first.element) == len(second.element)
    elements = zip(first.element, second.element, strict=False)
    return is_comparable and any(a != b and ANY_INDEX not in (a, b) for a, b in elements)


def _may_construct(allocation: Fresh, owned: Fresh) -> bool:
    """Whether one is an object's buffer, and the other the statement that gives objects theirs."""
    function = allocation.site.function
    is_member = function is not None and function.name in function.qualifiers[-1:]
    return is_member and owned.element[:1] == OWNED and allocation.element[:1] != OWNED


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
