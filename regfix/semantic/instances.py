"""All that one function of the source compiles to: in each instantiation, in each build."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain

from regfix.semantic.configurations import Alternatives, Configuration, Group, choices
from regfix.semantic.derived import derived
from regfix.semantic.doubts import Doubt, doubts_in, instantiators, standing
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op, Sort, Trait
from regfix.semantic.model import Definition, Error, Model
from regfix.semantic.program import Program
from regfix.semantic.tree import Body, Symbol
from regfix.semantic.unknown import Unknown
from regfix.semantic.variation import Variation, variation_of

MOST_INSTANTIATIONS = 96


@dataclass
class Instances:
    bodies: list[Body] = field(default_factory=list)
    # Of the lambdas and local classes that are written in it.
    nested: list[Body] = field(default_factory=list)
    # The `#if` groups of which every branch is among these.
    decided: frozenset[Group] = frozenset()
    # Why a build may make an instantiation that is not among these.
    gap: Unknown | None = None

    @property
    def all(self) -> list[Body]:
        return [*self.bodies, *self.nested]

    def around(self, start: int, end: int) -> list[Body]:
        """Those of the innermost function that holds this text."""
        inner = [b for b in self.nested if b.root.start < start and end < b.root.end]
        first = max((body.root.start for body in inner), default=None)
        return [body for body in inner if body.root.start == first] or self.bodies


@derived
def _outcome(function: Function) -> Instances | Unknown:
    try:
        return _instances(function)
    except Unknown as unknown:
        return unknown


def instances_of(function: Function) -> Instances:
    """Empty for a function that cannot be analysed."""
    found = _outcome(function)
    return Instances() if isinstance(found, Unknown) else found


def obstacle_of(function: Function) -> str | None:
    """Why it cannot be analysed."""
    found = function.fault or _outcome(function)
    return None if isinstance(found, Instances) else str(found)


@derived
def standing_doubts(function: Function) -> list[Doubt]:
    found, variation = instances_of(function), variation_of(function.program)
    doubts = (doubt for body in found.all for doubt in standing(body, variation, found.decided))
    return list(dict.fromkeys(doubts))


def configurations_for(
    program: Program, groups: Collection[Group], fixed: Mapping[str, bool], *essential: Alternatives
) -> list[Configuration] | None:
    """None if there are too many."""
    tests = {*fixed, *(test for group in groups for test in group.tests)}
    built = {test: program.as_built(test) for test in tests}
    found = choices(sorted(groups, key=lambda group: group.span), fixed, built, essential)
    return found if not (found and groups) or program.can_afford(found) else None


@derived
def home_model(function: Function) -> Model:
    """The build, or else the nearest configuration that compiles the function."""
    program, variation = function.program, variation_of(function.program)
    place = function.file.path, function.body.start_byte
    if not variation.is_unread(program.model(), *place):
        return program.model()
    nearest = configurations_for(program, (), variation.required_at(*place))
    return program.model(nearest[0]) if nearest else program.model()


def definitions_of(function: Function, model: Model) -> list[Definition]:
    """Itself or its instantiations; failing those, the template."""
    written = model.ending_at(*function.end, instantiated=False)
    if written and not written[0].is_pattern:
        return written
    return model.ending_at(*function.end) or written


def pattern_of(function: Function) -> Body | None:
    """A template's own text, in which what depends on its parameters has no type."""
    model = home_model(function)
    holders = model.written_at(function.file.path, function.body.start_byte)
    found = next((model.body(each.number) for each in holders if each.is_pattern), None)
    return found if isinstance(found, Body) else None


def checked_body(program: Program, model: Model, number: int) -> Body | Unknown | None:
    """An error in it, or in a declaration that it uses, makes it unknown."""
    body = model.body(number)
    if isinstance(body, Error):
        return Unknown(f"clang refuses {program.where(body.path, body.offset)}: {body.message}")
    if body and body.span and model.errors:
        variation = variation_of(program)
        declared = {symbol.name for _, symbol in body.mentions if symbol.is_local}
        if broken := (variation.broken_names(model) - declared) & variation.names_in(body.span):
            return Unknown(f"clang refuses a declaration of `{min(broken)}`")
    return body


def _instances(function: Function) -> Instances:
    program, variation = function.program, variation_of(function.program)
    fixed = variation.required_at(function.file.path, function.body.start_byte)
    found = _in_models(function, [home := home_model(function)])
    if not found.bodies:
        raise Unknown("clang finds no such function, as nothing instantiates the code around it")
    wanted = list(dict.fromkeys(_wanted(function, found)))
    essential = list(variation.essential_to(found.bodies[0], function.span)) if wanted else []
    for groups in (each for each in wanted if not each <= found.decided):
        decided = found.decided | groups
        if configurations := configurations_for(program, decided, fixed, *essential):
            with suppress(Unknown):
                found = _in_models(function, [home, *map(program.model, configurations)])
                found.decided = decided
                wanted += [g for g in dict.fromkeys(_wanted(function, found)) if g not in wanted]
    if any(not groups <= found.decided for groups in _instantiating(function, found)):
        found.gap = Unknown("another build may instantiate it with other arguments")
    return found


def _in_models(function: Function, models: list[Model]) -> Instances:
    found, program, whole = Instances(), function.program, function.file.span(function.body)
    for model in dict.fromkeys(models):
        own = definitions_of(function, model)
        if len(own) > MOST_INSTANTIATIONS:
            raise Unknown(f"it has more than {MOST_INSTANTIATIONS} instantiations")
        bodies = list(_bodies(program, model, own))
        found.bodies += bodies
        if any(node.op is Op.LAMBDA for body in bodies for node in body.nodes):
            inside = (d for d in model.definitions.values() if whole.contains(d.span))
            found.nested += _bodies(program, model, inside)
        if not own and model.errors:
            raise Unknown(f"clang refuses it: {model.errors[0].message}")
    return found


def _bodies(program: Program, model: Model, definitions: Iterable[Definition]) -> Iterator[Body]:
    for definition in definitions:
        body = checked_body(program, model, definition.number)
        if isinstance(body, Unknown):
            raise body
        if body:
            yield body


def _wanted(function: Function, found: Instances) -> Iterator[frozenset[Group]]:
    """The groups behind each doubt, those of the function itself first."""
    program, variation = function.program, variation_of(function.program)
    if not any(program.conditions.groups.values()):
        return
    for body in found.all:
        yield from (doubt.groups for doubt in doubts_in(body, variation))
    for body in found.bodies:
        for symbol in body.model.reached_from([body.symbol])[1:]:
            callee = body.model.body(symbol.number) if symbol.sort is Sort.FUNCTION else None
            doubts = doubts_in(callee, variation) if isinstance(callee, Body) else []
            # With a doubt that nothing settles, a call of it is opaque in any case.
            if all(doubt.groups for doubt in doubts):
                yield from (doubt.groups for doubt in doubts)
    yield from _instantiating(function, found)


def _instantiating(function: Function, found: Instances) -> Iterator[frozenset[Group]]:
    """The groups that may give a template other arguments, where it or a template above is used."""
    program, variation = function.program, variation_of(function.program)
    everything = frozenset(chain(*program.conditions.groups.values()))
    fixed = variation.required_at(function.file.path, function.body.start_byte)
    for body in found.bodies if everything else ():
        uses = list(instantiators(body))
        templates = [body.symbol, *(user.symbol for _, user in uses if user)]
        for name in dict.fromkeys(s.name for s in templates if Trait.INSTANCE in s.traits):
            for groups in _hiding(body.model, program, name):
                yield frozenset(group for group in groups if not group.is_settled_by(fixed))
        for symbol, user in uses:
            names = _names_at_uses(user, symbol, variation) if user else None
            yield everything if names is None else variation.groups_behind(names, fixed)


@derived
def _names_at_uses(user: Body, symbol: Symbol, variation: Variation) -> frozenset[str]:
    uses = (node.parent or node for node in user.nodes if node.symbol is symbol)
    return frozenset().union(*(variation.rests_on(user, use.start, use.end) for use in uses))


@derived
def _hiding(model: Model, program: Program, name: str) -> list[frozenset[Group]]:
    """The groups around each use of a name that this parse skipped."""
    variation = variation_of(program)
    unread = (at for at in program.occurrences(name) if variation.is_unread(model, *at))
    return list(dict.fromkeys(variation.groups_around(*at) for at in unread))
