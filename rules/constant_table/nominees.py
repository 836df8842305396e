"""The arrays that look like tables of constants, by the syntax alone."""

from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from regfix.rule import Nominee
from regfix.semantic.function import Function
from regfix.semantic.scopes import Variable
from regfix.source.syntax import arguments, field, find, text

_THREAD_NAMES = frozenset({"threadIdx", "blockIdx", "hipThreadIdx_x", "hipBlockIdx_x"})


def nominees(function: Function) -> Iterator[Nominee]:
    arrays = [each for each in function.written.variables if each.is_array and each.is_automatic]
    inputs = _inputs(function) if arrays else {}
    for table in (each for each in arrays if inputs[each]):
        reached = [table]
        for variable in reached:
            names = (name for value in inputs[variable] for name in find(value, "identifier"))
            named = {function.written.visible(name) or text(name) for name in names}
            if variable.is_parameter or named & _THREAD_NAMES:
                break
            reached += {each for each in named if isinstance(each, Variable)} - set(reached)
        else:
            yield Nominee(function.file.span(table.identifier))


def _inputs(function: Function) -> dict[Variable, list[Node]]:
    """What each variable is set to. An array that nothing assigns to may be filled by a call."""
    found: dict[Variable, list[Node]] = defaultdict(list)
    for variable in function.written.variables:
        found[variable] += filter(None, [variable.initializer])
    for assignment in find(function.body, "assignment_expression"):
        target = next(find(assignment, "identifier"), None)
        if assigned := function.written.visible(target):
            found[assigned].append(assignment)
    for call in find(function.body, "call_expression"):
        for variable in filter(None, map(function.written.visible, arguments(call))):
            if variable.is_array and not found[variable]:
                found[variable] += filter(None, [field(call, "arguments")])
    return found
