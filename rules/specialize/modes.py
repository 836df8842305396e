"""The parameters of a kernel that only choose between a few ways through it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from tree_sitter import Node

from regfix.analysis.effects.uses import is_only_a_value
from regfix.analysis.flow.indices import never_changes, operation
from regfix.analysis.flow.loops import total_weight
from regfix.semantic.call_graph import receivers
from regfix.semantic.function import Function
from regfix.semantic.kinds import Sort
from regfix.semantic.macro_arguments import in_macro_argument, macros_in
from regfix.semantic.queries import constant_value, symbols_behind, type_of, varies_between_builds
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import BOOL, INT
from regfix.semantic.unknown import Unknown
from regfix.source.syntax import (
    ancestors,
    enclosing,
    field,
    holds,
    operator,
    text,
    with_parentheses,
)

# In operations.
_HEAVY = 40
_MOST_CASES, _MOST_MODES, _DEEPEST_CALL = 3, 2, 3
_DIGIT = re.compile(r"0|[1-9]\d*")
_BRANCHES = ("if_statement", "conditional_expression", "switch_statement")
# A template's parameter cannot be captured, and makes a size depend on it.
_NOT_FOR_CONSTANTS = ("lambda_capture_specifier", "sizeof_expression")


@dataclass(frozen=True)
class Mode:
    parameter: Variable
    # The constants that it is compared with; None for a `bool`.
    cases: tuple[int, ...] | None

    @property
    def type_name(self) -> str:
        return "bool" if self.cases is None else "int"

    @property
    def values(self) -> list[str]:
        """One for each way. The last stands for every value that is not among the others."""
        if self.cases is None:
            return ["true", "false"]
        other = next(each for each in count() if each not in self.cases)
        return [str(each) for each in (*self.cases, other)]


def modes_of(kernel: Function) -> list[Mode]:
    """Those that guard most come first."""
    found: dict[Mode, int] = {}
    for parameter in filter(None, kernel.parameters):
        mode = _mode(kernel, parameter)
        if mode and (weight := _guarded(kernel, parameter, _DEEPEST_CALL)) >= _HEAVY:
            found[mode] = weight
    return sorted(found, key=lambda mode: -found[mode])[:_MOST_MODES]


def _mode(kernel: Function, parameter: Variable) -> Mode | None:
    type_ = None if parameter.shape else type_of(kernel, parameter)
    if not type_ or type_.unqualified not in (BOOL, INT) or not never_changes(kernel, parameter):
        return None
    if not is_only_a_value(kernel, parameter) or len(symbols_of(kernel).named(parameter.name)) > 1:
        return None
    if any(enclosing(use, _NOT_FOR_CONSTANTS) for use in symbols_of(kernel).uses(parameter)):
        return None
    if type_.unqualified == BOOL:
        return Mode(parameter, None)
    try:
        cases = {case for use in symbols_of(kernel).uses(parameter) for case in _cases(kernel, use)}
    except Unknown:
        return None
    return Mode(parameter, tuple(sorted(cases))) if 0 < len(cases) <= _MOST_CASES else None


def _cases(kernel: Function, use: Node) -> Iterator[int]:
    """The values that this use tells from all others. Raises Unknown."""
    node = with_parentheses(use)
    if (parent := node.parent) is None or in_macro_argument(kernel, use):
        raise Unknown("a macro uses it")
    sign = operator(parent) if operation(kernel, parent) else None
    owner = parent.parent if parent.type == "condition_clause" else parent
    is_test = owner is not None and field(owner, "condition") in (node, parent)
    if sign in ("==", "!="):
        yield from (_integer(kernel, each) for each in parent.named_children if each != node)
    elif owner and is_test and owner.type == "switch_statement":
        yield from _labels(kernel, field(owner, "body") or owner)
    elif is_test or sign in ("&&", "||") or operator(parent) == "!":
        yield 0
    else:
        raise Unknown("its value is used")


def _labels(kernel: Function, body: Node) -> Iterator[int]:
    cases = [each for each in body.named_children if each.type == "case_statement"]
    written = kernel.file.code[body.start_byte : body.end_byte]
    values = list(filter(None, (field(each, "value") for each in cases)))
    is_plain = written.count(b"case") == len(values) and b"#" not in written
    if not is_plain or "case" in kernel.program.macros.names_behind(
        macros_in(kernel.program, body)
    ):
        raise Unknown("not all its cases are in sight")
    return (_integer(kernel, each) for each in values)


def _integer(kernel: Function, node: Node) -> int:
    """Clang's tree lacks the value of a `case`."""
    value = int(text(node)) if _DIGIT.fullmatch(text(node)) else constant_value(kernel, node)
    named = {each.value for each in symbols_behind(kernel, node) if each.sort is Sort.ENUMERATOR}
    is_name = node.type == "identifier" and not macros_in(kernel.program, node)
    if value is None and is_name and len(named) == 1 and not varies_between_builds(kernel, node):
        value = named.pop()
    if not isinstance(value, int) or not 0 <= value < 2**31:
        raise Unknown("it is compared with no plain constant")
    return value


def _guarded(function: Function, variable: Variable, depth: int) -> int:
    """The weight of the code that it decides on, in the helpers that it is given to as well."""
    branches, inner = set(), 0
    for use in symbols_of(function).uses(variable):
        around = (each for each in ancestors(use) if each.type in _BRANCHES)
        branches |= {each for each in around if holds(field(each, "condition") or each, use)}
        for callee, parameter in receivers(function, use) if depth else ():
            inner += _guarded(callee, parameter, depth - 1) if parameter else 0
    return inner + sum(total_weight(function, each) for each in branches)
