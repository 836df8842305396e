"""Follows values backwards through assignments, callers and callees, to where they were made.

Several values are followed together, so that what they are at one time stays paired: the axes
of a block, or two pointers that a loop swaps.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from tree_sitter import Node

from regfix.analysis.host.arguments import callers, entered, given_for
from regfix.analysis.host.calls import Calls, callees, calls_of_lambda
from regfix.analysis.host.declarations import parameters_of
from regfix.analysis.host.flow import last_before
from regfix.analysis.host.limits import limit_at
from regfix.analysis.host.pairing import Choice, paired, twins
from regfix.analysis.host.storage import initial_values, stored_in
from regfix.analysis.host.values import (
    AtMost,
    Fresh,
    Held,
    Leaf,
    Shared,
    Value,
    Written,
    shifted,
    values_of,
)
from regfix.analysis.host.view import Site, Unproven
from regfix.analysis.host.writes import (
    Allocation,
    Copy,
    Inside,
    Path,
    Place,
    Step,
    Write,
    is_index,
    writes_to,
)
from regfix.semantic.function import Function
from regfix.semantic.scopes import PARAMETERS, Variable
from regfix.source.syntax import enclosing, field, holds, text, walk

# Over all of a tracer's traces. It keeps the time for one kernel near a second.
_MOST_STEPS = 4000


@dataclass(frozen=True)
class State:
    """The values just before `point` runs."""

    point: Site
    values: tuple[Value, ...]


class Tracer:
    def __init__(self, *, pointers: bool) -> None:
        self.pointers = pointers
        self._steps = 0
        self._leaves: dict[Value, list[Leaf] | None] = {}

    def start(self, point: Site, wanted: Sequence[tuple[Node, Path]]) -> list[State]:
        choices = [self._values(point.at(node), path) for node, path in wanted]
        return [State(point, values) for values in product(*choices)]

    def states(self, starts: Sequence[State]) -> Iterator[State]:
        """Every state that is passed through. In a last one, no local holds any of the values."""
        pending, seen = list(starts), set(starts)
        for state in pending:
            yield state
            self._steps += not is_last(state)
            if self._steps > _MOST_STEPS and not is_last(state):
                lost = Unproven(f"too many assignments lead to {starts[0].point.where}")
                yield State(state.point, (lost,) * len(state.values))
                return
            for earlier in () if is_last(state) else self._step(state):
                if earlier not in seen:
                    seen.add(earlier)
                    pending.append(earlier)

    def outcomes(self, starts: Sequence[State]) -> list[tuple[Leaf, ...]]:
        last = (state for state in self.states(starts) if is_last(state))
        found = (each for state in last for each in product(*map(self.leaves, state.values)))
        return list(dict.fromkeys(found))

    def sources(self, site: Site, path: Path = ()) -> list[Leaf]:
        return [leaf for (leaf,) in self.outcomes(self.start(site, [(site.node, path)]))]

    def leaves(self, value: Value) -> list[Leaf]:
        """Of a value that no local holds."""
        assert not isinstance(value, Held)
        if not isinstance(value, Shared | Written):
            return [value]
        site = value.name if isinstance(value, Shared) else value.site
        if value not in self._leaves:
            self._leaves[value] = None
            found = stored_in(value, self) if isinstance(value, Shared) else self._returned(value)
            self._leaves[value] = list(dict.fromkeys(found))
        return self._leaves[value] or [Unproven(f"the value at {site.where} depends on itself")]

    def left_by(self, call: Site, place: Place, shared: Shared) -> list[Leaf]:
        """What a callee writes through a parameter that stands for `shared`, bar its old value."""
        end = entered(call, place.function)
        if isinstance(end, Unproven):
            return [end]
        last = (s.values[0] for s in self.states([State(end, (Held(place),))]) if is_last(s))
        name = text(shared.name.node)
        new = (v for v in last if not isinstance(v, Shared) or text(v.name.node) != name)
        return [leaf for value in new for leaf in self.leaves(value)]

    def _values(self, site: Site, path: Path) -> list[Value]:
        return values_of(site, path, pointers=self.pointers)

    def _step(self, state: State) -> Iterator[State]:
        point, function = state.point, state.point.function
        own = {
            index: value.place
            for index, value in enumerate(state.values)
            if isinstance(value, Held) and value.place.function is function
        }
        writes: dict[int, list[Write]] = {}
        for index, place in own.items():
            found = self._writes(point, place)
            settled = [found] if isinstance(found, Unproven) else self._settled(state, index, found)
            if settled is not None or isinstance(found, Unproven):
                yield from _replaced(state, point, {index: list(settled or ())})
                return
            writes[index] = found
        assert function
        events = {write.site.node for found in writes.values() for write in found}
        is_ordered = not any(_runs_at_any_time(own[i], found) for i, found in writes.items())
        last, may_pass = (
            last_before(point.node, events, function.node) if is_ordered else (events, True)
        )
        for event in sorted(last, key=lambda node: node.byte_range):
            if self.pointers and is_ordered and (sides := twins(event, own, writes)):
                first = min(sides.values(), key=lambda node: node.start_byte).parent or event
                given = {index: [point.at(node)] for index, node in sides.items()}
                yield from self._taking(state, point.at(first), given)
            elif event.parent and event.parent.type in PARAMETERS:
                yield from self._to_lambda_calls(state, event, own)
            else:
                made = {
                    i: [w for w in found if w.site.node == event] for i, found in writes.items()
                }
                yield from self._undo(state, point.at(event), {i: w for i, w in made.items() if w})
        if may_pass:
            yield from self._to_callers(state, own)

    def _settled(self, state: State, index: int, writes: list[Write]) -> Sequence[Value] | None:
        """What a local holds, where the writes before this point are not what decides it."""
        point, held = state.point, state.values[index]
        assert isinstance(held, Held)
        if point.calls and not all(variable.is_automatic for variable in held.place.variables):
            # A static keeps what any earlier call left in it.
            return [leaf for (leaf,) in self.outcomes([State(replace(point, calls=()), (held,))])]
        if self.pointers or held.place.path:
            return None
        limit = limit_at(point.node, held.place, [write.site.node for write in writes])
        return [AtMost(point.at(limit))] if limit else None

    def _to_lambda_calls(
        self, state: State, parameter: Node, own: dict[int, Place]
    ) -> Iterator[State]:
        """A captured variable may have been copied at any time, so it is followed by itself."""
        point = state.point.at(enclosing(parameter, ("lambda_expression",)) or parameter)
        inner = {i: place for i, place in own.items() if place.variables[0].scope == point.node}
        if captured := {i: State(state.point, (state.values[i],)) for i in own if i not in inner}:
            leaves = {i: [leaf for (leaf,) in self.outcomes([s])] for i, s in captured.items()}
            yield from _replaced(state, state.point, leaves)
        else:
            yield from self._through(
                state, calls_of_lambda(point), field(point.node, "declarator"), inner
            )

    def _writes(self, point: Site, place: Place) -> list[Write] | Unproven:
        found = writes_to(place)
        if isinstance(found, Unproven):
            return found
        local = (variable for variable in place.variables if not _is_argument(variable, place))
        return [*found, *(Write(point.at(v.declarator), Copy(v.declarator, ())) for v in local)]

    def _undo(self, state: State, point: Site, writes: dict[int, list[Write]]) -> Iterator[State]:
        """The states before the statement at `point`, which makes these writes."""
        choices: dict[int, list[Value]] = {}
        inside: dict[Function, dict[int, list[Value]]] = {}
        for index, made in writes.items():
            held = state.values[index]
            assert isinstance(held, Held)
            choices[index] = [] if all(write.is_certain for write in made) else [held]
            for write in made:
                if isinstance(inner := write.source, Inside):
                    into = inside.setdefault(inner.place.function, {})
                    into.setdefault(index, []).append(replace(held, place=inner.place))
                else:
                    choices[index] += self._before(held, point, write)
        for function, inner_values in inside.items():
            yield from self._into(state, point, function, inner_values, choices)
        if not inside or all(choices.values()):
            yield from _replaced(state, point, choices)

    def _before(self, held: Held, point: Site, write: Write) -> list[Value]:
        source, place = write.source, held.place
        if isinstance(source, Allocation):
            return [Fresh(point, tuple(filter(is_index, place.path)))]
        if isinstance(source, Step):
            changed = Unproven(f"`{place.name}` changes at {point.where}")
            return [shifted(held) if self.pointers else changed]
        if not isinstance(source, Copy):
            assert isinstance(source, Unproven)
            return [source]
        declared = next((v for v in place.variables if v.declarator == source.node), None)
        if declared:
            found = initial_values(point, declared, place.path, pointers=self.pointers)
        else:
            found = self._values(point.at(source.node), source.path)
        return [shifted(value) for value in found] if held.is_shifted else found

    def _into(
        self,
        state: State,
        point: Site,
        function: Function,
        inner: dict[int, list[Value]],
        others: dict[int, list[Value]],
    ) -> Iterator[State]:
        """From a call to the end of the function that it runs."""
        end = entered(point, function)
        if isinstance(end, Unproven):
            yield from _replaced(state, point, {index: [end] for index in others})
        else:
            kept = {index: values or [state.values[index]] for index, values in others.items()}
            yield from _replaced(state, end, kept | inner)

    def _to_callers(self, state: State, own: dict[int, Place]) -> Iterator[State]:
        """From the start of a function to each of its calls."""
        point, function = state.point, state.point.function
        assert function
        if not all(_is_argument(place.variables[-1], place) for place in own.values()):
            return  # no local has a value before its declaration
        calls = Calls(point.calls[-1:], None) if point.calls else callers(function)
        yield from self._through(state, calls, function.declarator, own)

    def _through(
        self, state: State, calls: Calls, declarator: Node | None, own: dict[int, Place]
    ) -> Iterator[State]:
        point, listed = state.point, parameters_of(declarator)
        if calls.gap:
            yield from _replaced(state, point, {index: [calls.gap] for index in own})
        for call in calls.seen:
            given = {index: given_for(point, call, listed, place) for index, place in own.items()}
            yield from self._taking(state, call.site, given)

    def _taking(
        self, state: State, point: Site, given: Mapping[int, Sequence[Site | Unproven]]
    ) -> Iterator[State]:
        """The states in which some values are these expressions, evaluated at one time."""
        for chosen in product(*given.values()):
            sites = [each for each in chosen if isinstance(each, Site)]
            combinations: Sequence[Sequence[Choice]] = [[(site.node, ()) for site in sites]]
            if len(sites) == 2 and self.pointers:
                combinations = paired(*sites)
            for combination in combinations:
                parts, choices = iter(combination), dict[int, list[Value]]()
                for index, each in zip(given, chosen, strict=True):
                    held = state.values[index]
                    assert isinstance(held, Held)
                    if isinstance(each, Unproven):
                        choices[index] = [each]
                        continue
                    node, path = next(parts)
                    found = self._values(each.at(node), path + held.place.path)
                    choices[index] = [shifted(v) for v in found] if held.is_shifted else found
                yield from _replaced(state, point, choices)

    def _returned(self, value: Written) -> Iterator[Leaf]:
        site = value.site
        found = callees(site) if site.node.type == "call_expression" else []
        if not found:
            yield value
        for function in found:
            end = entered(site, function)
            if isinstance(end, Unproven):
                yield end
                continue
            for node in walk(function.body, skip=("lambda_expression",)):
                if node.type == "return_statement" and node.named_children:
                    yield from self.sources(end.at(node.named_children[0]), value.path)


def is_last(state: State) -> bool:
    return not any(isinstance(value, Held) for value in state.values)


def _replaced(state: State, point: Site, choices: Mapping[int, Sequence[Value]]) -> Iterator[State]:
    each = [choices.get(index, [value]) for index, value in enumerate(state.values)]
    return (State(point, values) for values in product(*each))


def _is_argument(variable: Variable, place: Place) -> bool:
    return variable.is_parameter and variable.scope == place.function.node


def _runs_at_any_time(place: Place, writes: list[Write]) -> bool:
    """Whether the place outlives a call, or is written by a lambda that it is not local to."""
    if not all(variable.is_automatic for variable in place.variables) and len(writes) > 1:
        return True
    lambdas = (enclosing(write.site.node, ("lambda_expression",)) for write in writes)
    return any(node and not holds(node, place.variables[-1].identifier) for node in lambdas)
