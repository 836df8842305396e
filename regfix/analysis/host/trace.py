"""Follows values backwards through assignments, callers and callees, to where they were made.

Several values are followed together, so that what they are at one time stays paired: the axes
of a block, or two pointers that a loop swaps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from tree_sitter import Node

from regfix.analysis.function import Function, Role
from regfix.analysis.host.calls import Calls, callees, calls_of, calls_of_lambda
from regfix.analysis.host.declarations import declarations, declared_function, parameters_of
from regfix.analysis.host.flow import last_before
from regfix.analysis.host.sight import sight
from regfix.analysis.host.values import (
    STORAGE,
    Fresh,
    Held,
    Leaf,
    Shared,
    Unset,
    Value,
    Written,
    declared_as,
    is_guarded,
    is_integer_type,
    shifted,
    values_of,
)
from regfix.analysis.host.view import Call, Site, Unproven, View
from regfix.analysis.host.writes import (
    Allocation,
    Copy,
    Inside,
    Path,
    Place,
    Step,
    Write,
    is_index,
    variables_at,
    writes_at,
    writes_to,
)
from regfix.analysis.scopes import Variable
from regfix.source.syntax import arguments, enclosing, field, holds, last_name, text, walk

_MOST_STATES = 2000
_DEEPEST_CALLS = 8


@dataclass(frozen=True)
class State:
    """The values just before `point` runs."""

    point: Site
    values: tuple[Value, ...]


class Tracer:
    def __init__(self, *, pointers: bool) -> None:
        self._pointers = pointers
        self._leaves: dict[Value, list[Leaf] | None] = {}

    def start(self, point: Site, wanted: Sequence[tuple[Node, Path]]) -> list[State]:
        choices = [self._values(point.at(node), path) for node, path in wanted]
        return [State(point, values) for values in product(*choices)]

    def states(self, starts: Sequence[State]) -> Iterator[State]:
        """Every state that is passed through. In a last one, no local holds any of the values."""
        pending, seen = list(starts), set(starts)
        for state in pending:
            yield state
            if len(seen) > _MOST_STATES:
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
        if isinstance(value, Fresh | Unset | Unproven):
            return [value]
        site = value.name if isinstance(value, Shared) else value.site
        if value not in self._leaves:
            self._leaves[value] = None
            found = self._stored(value) if isinstance(value, Shared) else self._returned(value)
            self._leaves[value] = list(dict.fromkeys(found))
        return self._leaves[value] or [Unproven(f"the value at {site.where} depends on itself")]

    def _values(self, site: Site, path: Path) -> list[Value]:
        return values_of(site, path, pointers=self._pointers)

    def _step(self, state: State) -> Iterator[State]:
        point, function = state.point, state.point.function
        own = {
            index: value.place
            for index, value in enumerate(state.values)
            if isinstance(value, Held) and value.place.function is function
        }
        if not function or not own:
            yield from self._to_callers(state, {})
            return
        writes: dict[int, list[Write]] = {}
        for index, place in own.items():
            found = self._writes(point, place)
            if isinstance(found, Unproven):
                yield from _replaced(state, point, {index: [found]})
                return
            writes[index] = found
        events = {write.site.node for found in writes.values() for write in found}
        if any(_runs_at_any_time(own[index], found) for index, found in writes.items()):
            last, may_pass = events, True
        else:
            last, may_pass = last_before(point.node, events, function.node)
        for event in sorted(last, key=lambda node: node.byte_range):
            made = {i: [w for w in found if w.site.node == event] for i, found in writes.items()}
            yield from self._undo(state, point.at(event), {i: w for i, w in made.items() if w})
        if may_pass:
            yield from self._to_callers(state, own)

    def _writes(self, point: Site, place: Place) -> list[Write] | Unproven:
        found = writes_to(place)
        if isinstance(found, Unproven):
            return found
        local = (variable for variable in place.variables if not _is_argument(variable, place))
        return [*found, *(Write(point.at(v.declarator), Copy(v.declarator, ())) for v in local)]

    def _undo(self, state: State, point: Site, writes: dict[int, list[Write]]) -> Iterator[State]:
        """The states before the statement at `point`, which makes these writes."""
        choices: dict[int, list[Value]] = {}
        entered: dict[Function, dict[int, list[Value]]] = {}
        for index, made in writes.items():
            held = state.values[index]
            assert isinstance(held, Held)
            choices[index] = [] if all(write.is_certain for write in made) else [held]
            for write in made:
                if isinstance(inner := write.source, Inside):
                    into = entered.setdefault(inner.place.function, {})
                    into.setdefault(index, []).append(replace(held, place=inner.place))
                else:
                    choices[index] += self._before(held, point, write)
        for function, inner_values in entered.items():
            yield from self._into(state, point, function, inner_values, choices)
        if not entered or all(choices.values()):
            yield from _replaced(state, point, choices)

    def _before(self, held: Held, point: Site, write: Write) -> list[Value]:
        source, place = write.source, held.place
        if isinstance(source, Allocation):
            return [Fresh(point, tuple(filter(is_index, place.path)))]
        if isinstance(source, Step):
            changed = Unproven(f"`{place.name}` changes at {point.where}")
            return [shifted(held) if self._pointers else changed]
        if not isinstance(source, Copy):
            assert isinstance(source, Unproven)
            return [source]
        declared = next((v for v in place.variables if v.declarator == source.node), None)
        if declared and declared.is_parameter and declared.scope.type == "lambda_expression":
            found = self._from_lambda_calls(held, point, declared)
        elif declared:
            found = self._initial(point, declared, place.path)
        else:
            found = self._values(point.at(source.node), source.path)
        return [shifted(value) for value in found] if held.is_shifted else found

    def _initial(self, point: Site, variable: Variable, path: Path) -> list[Value]:
        kind, owner = variable.base_type, variable.declaration
        if "device_vector" in kind and not variable.shape and path in ((), STORAGE):
            return [Fresh(point)]
        if owner.type == "for_range_loop" and (listed := field(owner, "right")):
            return self._values(point.at(listed), ("?", *path))
        unknown = Unproven(f"the value of `{variable.name}` at {point.where} is not known")
        is_address = variable.is_array and not path
        if is_address or "extern" in variable.specifiers or owner.type != "declaration":
            return [unknown]
        if "structured_binding" in variable.shape:
            return [unknown]
        if variable.initializer:
            return self._values(point.at(variable.initializer), path)
        is_plain = kind == "dim3" or is_integer_type(kind) or "pointer" in variable.shape
        if is_plain or _is_struct(point, path):
            return [Unset(path)]
        return [unknown]

    def _into(
        self,
        state: State,
        point: Site,
        function: Function,
        inner: dict[int, list[Value]],
        others: dict[int, list[Value]],
    ) -> Iterator[State]:
        """From a call to the end of the function that it runs."""
        end = _entered(point, function)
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
        calls = Calls(point.calls[-1:], None) if point.calls else _calls(function)
        if calls.gap:
            yield from _replaced(state, point, {index: [calls.gap] for index in own})
        for call in calls.seen:
            choices = {i: self._argument(state, i, function.declarator, call) for i in own}
            yield from _replaced(state, call.site, choices)

    def _from_lambda_calls(self, held: Held, point: Site, variable: Variable) -> list[Value]:
        calls = calls_of_lambda(point.at(variable.scope))
        listed = parameters_of(field(variable.scope, "declarator"))
        position = listed.index(variable.declaration)
        found: list[Value] = [calls.gap] if calls.gap else []
        for call in calls.seen:
            for site in _given(point, call, listed, position):
                found += self.sources(site, held.place.path) if isinstance(site, Site) else [site]
        return found

    def _argument(
        self, state: State, index: int, declarator: Node | None, call: Call
    ) -> list[Value]:
        held = state.values[index]
        assert isinstance(held, Held)
        listed = parameters_of(declarator)
        found: list[Value] = []
        for variable in held.place.variables:
            if variable.declaration not in listed or variable.conditional:
                return [Unproven(f"the parameter `{variable.name}` depends on the build")]
            for site in _given(state.point, call, listed, listed.index(variable.declaration)):
                found += self._values(site, held.place.path) if isinstance(site, Site) else [site]
        return [shifted(value) for value in found] if held.is_shifted else found

    def _stored(self, shared: Shared) -> Iterator[Leaf]:
        name = text(last_name(shared.name.node))
        found = declared_as(shared.name)
        views = [shared.name.view]
        if not all(d.is_constant for d in found):
            for declared in found:
                seen = sight(declared.name)
                views += [view for view in seen.views if view not in views]
                yield from filter(None, [seen.gap])
            found = [d for view in views for d in declarations(view, name)]
        if all("extern" in d.words and not d.initializer for d in found):
            yield Unproven(f"`{name}` is defined outside the project")
        for declared in found:
            kind = text(field(declared.declaration, "type"))
            is_pointer = "*" in text(declared.declaration)
            if declared.owner and not is_guarded(declared):
                yield Unproven(f"`{name}` may be set by an initializer that does not name it")
            elif not declared.is_plain and not is_pointer and not shared.path:
                yield Unproven(f"`{name}` is no allocation")
            elif declared.initializer:
                yield from self.sources(declared.name.at(declared.initializer), shared.path)
            elif (
                is_pointer
                or kind == "dim3"
                or is_integer_type(kind)
                or _is_struct(declared.name, shared.path)
            ):
                yield Unset(shared.path)
            else:
                yield Unproven(f"the value of `{name}` at {declared.name.where} is not known")
        if not all(d.is_constant for d in found):
            names = {d.name for d in found}
            uses = [s for v in views for s in v.sites(name) if s not in names and _is_use(s)]
            yield from self._assigned(shared, writes_at(uses, shared.path))

    def _assigned(self, shared: Shared, writes: list[Write] | Unproven) -> Iterator[Leaf]:
        if isinstance(writes, Unproven):
            yield writes
            return
        for write in writes:
            source, site = write.source, write.site
            if isinstance(source, Allocation):
                yield Fresh(site, tuple(filter(is_index, shared.path)))
            elif isinstance(source, Copy):
                yield from self.sources(site.at(source.node), source.path)
            elif isinstance(source, Inside):
                yield from self._left_by(site, source.place, shared)
            elif isinstance(source, Unproven):
                yield source
            elif not self._pointers:
                yield Unproven(f"`{text(shared.name.node)}` changes at {site.where}")

    def _left_by(self, call: Site, place: Place, shared: Shared) -> Iterator[Leaf]:
        """What a callee writes through a parameter; its old value is counted elsewhere."""
        end = _entered(call, place.function)
        if isinstance(end, Unproven):
            yield end
            return
        for state in self.states([State(end, (Held(place),))]):
            value = state.values[0]
            is_old = isinstance(value, Shared) and text(value.name.node) == text(shared.name.node)
            if is_last(state) and not is_old:
                yield from self.leaves(value)

    def _returned(self, value: Written) -> Iterator[Leaf]:
        site = value.site
        found = callees(site) if site.node.type == "call_expression" else []
        if not found:
            yield value
        for function in found:
            end = _entered(site, function)
            if isinstance(end, Unproven):
                yield end
                continue
            for node in walk(function.body, skip=("lambda_expression",)):
                if node.type == "return_statement" and node.named_children:
                    yield from self.sources(end.at(node.named_children[0]), value.path)


def is_last(state: State) -> bool:
    return not any(isinstance(value, Held) for value in state.values)


def _replaced(state: State, point: Site, choices: dict[int, list[Value]]) -> Iterator[State]:
    each = [choices.get(index, [value]) for index, value in enumerate(state.values)]
    return (State(point, values) for values in product(*each))


def _entered(call: Site, function: Function) -> Site | Unproven:
    view = function.program
    assert isinstance(view, View)
    if len(call.calls) >= _DEEPEST_CALLS or function is call.function:
        return Unproven(f"the calls from {call.where} go too deep")
    made = Call(call, tuple(arguments(call.node)), call)
    return Site(view, function.file, function.node, (*call.calls, made))


def _calls(function: Function) -> Calls:
    if function.role is Role.KERNEL:
        return Calls((), Unproven(f"the value is an argument of the kernel `{function.name}`"))
    return calls_of(function)


def _given(point: Site, call: Call, listed: list[Node], position: int) -> list[Site | Unproven]:
    """The argument of a call, or else the default for it."""
    if any("..." in text(node) or "#" in text(node) for node in call.arguments[: position + 1]):
        return [Unproven(f"the arguments at {call.site.where} cannot be told apart")]
    if position < len(call.arguments):
        return [call.site.at(call.arguments[position])]
    name = point.function.name if point.function else ""
    declared = [(site, declared_function(site.node)) for site in call.site.view.sites(name)]
    lists = [(point, listed), *((site, parameters_of(d)) for site, d in declared if d)]
    same = ((site, nodes[position]) for site, nodes in lists if len(nodes) == len(listed))
    return [site.at(value) for site, node in same if (value := field(node, "default_value"))]


def _is_argument(variable: Variable, place: Place) -> bool:
    return variable.is_parameter and variable.scope == place.function.node


def _runs_at_any_time(place: Place, writes: list[Write]) -> bool:
    """Whether the place outlives a call, or is written by a lambda that it is not local to."""
    if not all(variable.is_automatic for variable in place.variables) and len(writes) > 1:
        return True
    lambdas = (enclosing(write.site.node, ("lambda_expression",)) for write in writes)
    return any(node and not holds(node, place.variables[-1].identifier) for node in lambdas)


def _is_use(site: Site) -> bool:
    variables = variables_at(site)
    if declared_function(site.node) or (
        not site.function and enclosing(site.node, ("parameter_list",))
    ):
        return False
    return all(variable.conditional or "extern" in variable.specifiers for variable in variables)


def _is_struct(name: Site, path: Path) -> bool:
    members = [d for step in path for d in declarations(name.view, step) if d.owner]
    return bool(members) and not any(is_guarded(d) or d.initializer for d in members)
