"""Which variables hold one value for a whole wave, and which come from memory. For estimates."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.semantic.derived import derived
from regfix.semantic.function import CLASSES, Function, Role
from regfix.semantic.scopes import Variable
from regfix.source.syntax import CONDITIONAL_DIRECTIVES, LOOPS, field

_CONTAINERS = CONDITIONAL_DIRECTIVES | LOOPS | {
    "compound_statement", "if_statement", "else_clause", "switch_statement", "case_statement",
    "labeled_statement", "attributed_statement",
}  # fmt: skip


@dataclass(frozen=True)
class Origins:
    # They may differ between the lanes of a wave.
    varying: frozenset[Variable]
    # They depend on a load.
    loaded: frozenset[Variable]


@derived
def origins_of(function: Function) -> Origins:
    feeds: dict[Variable, set[Variable]] = defaultdict(set)
    varying: set[Variable] = set()
    loaded: set[Variable] = set()
    if function.role is not Role.KERNEL:
        varying.update(filter(None, function.parameters))
    for node in leaves(function.body):
        effects = effects_of(function, node)
        if effects.opaque or effects.synchronizes or effects.names_thread:
            varying |= effects.writes
        if effects.loads:
            loaded |= effects.writes
        for variable in () if effects.opaque else effects.reads:
            feeds[variable] |= effects.writes
    return Origins(_spread(varying, feeds), _spread(loaded, feeds))


def is_container(node: Node) -> bool:
    return node.type in _CONTAINERS


def parts_of(container: Node) -> list[Node]:
    """The statements, conditions and loop headers directly in a statement."""
    skipped = CLASSES | {"statement_identifier"}
    parts = [child for child in container.named_children if child.type not in skipped]
    if container.type in CONDITIONAL_DIRECTIVES and container.type != "preproc_else":
        return parts[1:]
    if container.type == "for_range_loop":
        return [part for name in ("right", "body") if (part := field(container, name))]
    return parts


def leaves(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        current = pending.pop()
        if is_container(current):
            pending += parts_of(current)[::-1]
        else:
            yield current


def _spread(seeds: set[Variable], feeds: dict[Variable, set[Variable]]) -> frozenset[Variable]:
    found, pending = set(seeds), list(seeds)
    while pending:
        new = feeds[pending.pop()] - found
        found |= new
        pending += new
    return frozenset(found)
