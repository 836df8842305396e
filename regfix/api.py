"""The public Python API, which is for writing rules. See docs/writing-rules.md."""

from regfix.fix import Fix
from regfix.rule import Context, Finding, Rule, rule
from regfix.semantic.function import Function
from regfix.source.edit import Edit, Span

__all__ = ["Context", "Edit", "Finding", "Fix", "Function", "Rule", "Span", "rule"]
