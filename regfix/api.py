"""The public Python API, which is for writing rules. See docs/writing-rules.md."""

from typing import NamedTuple

from tree_sitter import Node

from regfix.analysis.effects.summary import Effects, effects_of
from regfix.fix import Fix
from regfix.rule import Context, Finding, Rule, rule
from regfix.semantic.function import Function
from regfix.semantic.queries import callees_of, constant_value, type_of
from regfix.semantic.types import Type
from regfix.source.edit import Edit, Span

__all__ = [
    "Callee", "Context", "Edit", "Effects", "Finding", "Fix", "Function", "Rule", "Span", "Type",
    "callee_of", "constant_value", "effects_of", "rule", "type_of",
]  # fmt: skip


class Callee(NamedTuple):
    # With its namespaces and classes, but no template arguments.
    name: str
    is_library: bool


def callee_of(function: Function, call: Node) -> Callee | None:
    """What a call reaches, if that is the same in every build and every instantiation."""
    found = {Callee(each.qualified, each.is_library) for each in callees_of(function, call)}
    return found.pop() if len(found) == 1 else None
