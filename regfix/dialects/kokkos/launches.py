"""The policy and the tag with which Kokkos runs a body."""

import re
from collections.abc import Iterator

from regfix.dialects.library import class_of, names
from regfix.semantic.function import Function
from regfix.semantic.launch_sites import Handover, LaunchSite, launch_sites
from regfix.semantic.layers import kernels_running
from regfix.semantic.tree import Node
from regfix.source.syntax import compact, field

KOKKOS = "Kokkos::"
PATTERNS = names(KOKKOS, "parallel_", "for reduce scan")
RANGE, TILED, TEAM = POLICIES = names(KOKKOS, "Range MDRange Team", "Policy")
# A bare count gives a policy that names its execution space, and a written one need not.
_BOUNDS_AND_SPACE = re.compile(r"Kokkos::(?:LaunchBounds<[^>]*>|Cuda\b|HIP\b)|, \d+u, \d+u>")


def pattern_sites(body: Function) -> list[LaunchSite]:
    """Where it is given to `parallel_for`, `parallel_reduce` or `parallel_scan`."""
    return [site for site in launch_sites(body) if all(map(_is_pattern, site.handovers))]


def is_run_by_kokkos(body: Function) -> bool:
    """Even by way of the project's own wrapper."""
    return any(each.symbol.qualified.startswith(KOKKOS) for each in kernels_running(body))


def policy_argument(handover: Handover) -> Node:
    """A policy, or a bare count."""
    given = list(handover.call.children)
    return given[given.index(handover.given) - 1].uncast


def policy_class(handover: Handover) -> str:
    return class_of(policy_argument(handover).type) or RANGE


def policy_names(body: Function) -> list[str]:
    found = (policy_class(each) for site in pattern_sites(body) for each in site.handovers)
    return [name.rpartition("::")[2] for name in dict.fromkeys(found)]


def has_only_ranges(body: Function) -> bool:
    sites = pattern_sites(body)
    return {policy_class(each) for site in sites for each in site.handovers} == {RANGE}


def tag_of(body: Function) -> str | None:
    """As its first parameter spells it."""
    tags = {tag for site in pattern_sites(body) for each in site.handovers for tag in _tags(each)}
    first = body.parameter_nodes[:1]
    return compact(field(first[0], "type")) if tags and first else None


def without_bounds(demangled: str) -> str:
    """Equal for a kernel's name before and after its policy is given `LaunchBounds`."""
    return re.sub(r"[\s,<>]+", " ", _BOUNDS_AND_SPACE.sub(" ", demangled.partition(">(")[0] + ">"))


def _tags(handover: Handover) -> Iterator[str]:
    """A policy's one argument that is a class of the project's."""
    policy = policy_argument(handover).type.record
    given = (each.record for each in policy.arguments) if policy else ()
    return (record.name for record in given if record and not record.is_library)


def _is_pattern(handover: Handover) -> bool:
    return handover.callee.is_library and handover.callee.qualified in PATTERNS
