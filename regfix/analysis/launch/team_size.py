"""Whether a Kokkos body computes the same, however large Kokkos makes its teams."""

from collections.abc import Iterator, Sequence

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.flow.statements import SIMPLE
from regfix.dialects.kokkos.launches import KOKKOS
from regfix.dialects.library import class_of, names
from regfix.semantic.call_graph import receivers
from regfix.semantic.function import Function
from regfix.semantic.programming_model import Flag
from regfix.semantic.queries import callees_of, declared_types
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.source.syntax import arguments, compact, field, find, holds, text

_METHODS = names("league_rank league_size team_barrier team_shmem team_scratch thread_scratch")
# The work that is given with one of these is done once for the whole team.
_ONCE = [*names(KOKKOS, "TeamThread TeamVector", "- MD", "Range"), "Kokkos::PerTeam"]
_BY_EACH = [*names(KOKKOS, "ThreadVector", "- MD", "Range"), "Kokkos::PerThread"]
_DEEPEST_CALL = 8


def team_size_use(body: Function) -> str | None:
    """How it may count on the size."""
    given = list(filter(None, body.parameters))
    handle = next((each for each in given if _is_handle(body, each)), None)
    results = [each for each in given if each is not handle]
    return next(_uses(body, handle, results, _DEEPEST_CALL), None)


def _is_handle(body: Function, parameter: Variable) -> bool:
    return any(class_of(each).endswith("TeamMember") for each in declared_types(body, parameter))


def _uses(
    function: Function, handle: Variable | None, results: Sequence[Variable], depth: int
) -> Iterator[str]:
    symbols, followed = symbols_of(function), []
    if any(map(symbols.has_hidden_use, filter(None, (handle, *results)))) or not depth:
        yield f"not all that `{function.name}` does with its team is in sight"
    for use in symbols.uses(handle) if handle else ():
        call, helpers = use.parent and use.parent.parent, receivers(function, use)
        if use.parent and use.parent.type == "field_expression":
            method = text(field(use.parent, "field"))
            yield from [f"it uses `{method}`"] * (method not in _METHODS)
        elif call and helpers and depth and all(parameter for _, parameter in helpers):
            followed.append(call)
            yield from (why for each in helpers for why in _uses(*each, (), depth - 1))
        elif not (call and _is_one_of(function, call, (*_ONCE, *_BY_EACH))):
            yield f"its team is handed on in `{compact(call or use)[:60]}`"
    calls = find(function.body, "call_expression")
    patterns = [c for c in calls if any(_is_one_of(function, a, _ONCE) for a in arguments(c)[:1])]
    once = [a for each in patterns for a in arguments(each) if a.type == "lambda_expression"]
    for result in results:
        if not all(any(holds(each, use) for each in once) for use in symbols.uses(result)):
            yield f"each thread of a team may add to `{result.name}`"
    for statement in find(function.body, *SIMPLE, "condition_clause", "return_statement"):
        is_apart = not any(holds(statement, n) or holds(n, statement) for n in (*once, *followed))
        if is_apart and Flag.POLLS in effects_of(function, statement).flags:
            line = function.file.line(statement.start_byte)
            yield f"each thread of a team runs the atomic on line {line}"


def _is_one_of(function: Function, call: Node, known: Sequence[str]) -> bool:
    callees = callees_of(function, call) if call.type == "call_expression" else []
    return bool(callees) and all(each.is_library and each.qualified in known for each in callees)
