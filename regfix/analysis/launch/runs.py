"""Which host functions have to be run to see every launch of a kernel, and in which builds."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod

from regfix.analysis.effects.uses import may_change
from regfix.analysis.host.calls import Located, Orders
from regfix.analysis.host.runtime import Run
from regfix.analysis.host.values import Decide, Need, Site, Step, identity
from regfix.semantic.configurations import MOST_CONFIGURATIONS, Group
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.instances import checked_body, configurations_for
from regfix.semantic.kinds import Op, Sort, Trait
from regfix.semantic.linkage import outside_use, units_defining, units_using, unread_use
from regfix.semantic.model import Model
from regfix.semantic.program import Program
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.unknown import Budget, Unknown
from regfix.semantic.variation import variation_of

_MOST_FUNCTIONS = 200


@dataclass(frozen=True)
class Plan:
    """How closely to look. It starts at the functions that name the kernel, and grows by need."""

    steps: frozenset[Need] = frozenset()
    decided: frozenset[tuple[Program, frozenset[Group]]] = frozenset()
    # Only this build, and no more of the project than the kernel's own unit needs.
    is_as_built: bool = False

    def meeting(self, needs: frozenset[Need], kernel: Function) -> Plan:
        decided, choices = dict(self.decided), {need for need in needs if isinstance(need, Decide)}
        for program, groups in sorted(choices, key=lambda need: min(g.span for g in need.groups)):
            more = {**decided, program: decided.get(program, frozenset()) | groups}
            decided = more if _builds(kernel, more) else decided
        return replace(self, steps=self.steps | needs - choices, decided=frozenset(decided.items()))

    def targets(self, step: Step) -> frozenset[Hashable]:
        return frozenset(target for kind, target in self.steps if kind is step)

    def builds(self, kernel: Function) -> list[dict[Program, Model]]:
        """The user's own comes first."""
        return _builds(kernel, dict(self.decided)) or []


@dataclass
class Survey:
    """The runs of one build."""

    kernel: Function
    plan: Plan
    models: dict[Program, Model]
    # Where each static variable was seen, in earlier runs.
    statics: dict[Hashable, Site]
    # For all of the kernel's surveys together.
    budget: Budget
    # The functions whose every call has to be seen, by identity.
    watched: set[Hashable] = field(default_factory=set)
    # Why there may be launches that these runs do not see.
    gaps: list[Unknown] = field(default_factory=list)
    _started: set[Symbol] = field(default_factory=set)
    _roots: dict[Body, Program] = field(default_factory=dict)

    def model(self, program: Program) -> Model:
        return self.models.get(program) or program.model()

    def start_at(self, program: Program, symbol: Symbol) -> None:
        """A lambda, a library's function and one that was climbed from are run by their callers."""
        is_inner = symbol.is_library or Trait.LAMBDA in symbol.traits
        if symbol.sort is not Sort.FUNCTION:
            reason = f"its address may be taken by `{symbol.name}`, which is set up before `main`"
            self.gaps.append(Unknown(reason))
            return
        is_climbed = (Step.CLIMB, identity(symbol)) in self.plan.steps and symbol.mangled != "main"
        if is_inner or is_climbed:
            if identity(symbol) in self.watched and not symbol.is_library:
                return
            self.watched.add(identity(symbol))
            if self.start_at_users(program, symbol) or is_inner:
                return
            self.watched.remove(identity(symbol))
        body = checked_body(program, self.model(program), symbol.number)
        if isinstance(body, Body):
            self._roots[body] = program
        else:
            self.gaps.append(body or Unknown(f"`{symbol.name}` has no body"))

    def start_at_users(self, program: Program, symbol: Symbol) -> bool:
        """False if there are none."""
        users = self._users(program, symbol, self.gaps)
        if len(self.watched) + len(self._started) > _MOST_FUNCTIONS:
            raise Unknown(f"too many functions lead to `{self.kernel.name}`")
        for home, user in users:
            if user not in self._started:
                self._started.add(user)
                self.start_at(home, user)
        return bool(users)

    def runs(self) -> Iterator[Run]:
        plan, tracked, required = self.plan, set(), frozenset(self.watched)
        for key in plan.targets(Step.TRACK).intersection(self.statics):
            if (writers := self._writers(self.statics[key])) is not None:
                tracked.add((key, bool(writers)))
                required |= writers
        statics = tuple(self.statics[key] for key, is_written in tracked if is_written)
        closely = plan.targets(Step.FOLLOW) | required, required, frozenset(tracked), statics
        orders = Orders(self._locate, *closely, plan.decided, plan.is_as_built)
        for body, program in self._roots.items():
            run, failure = _run(body, program, orders, *self.models.values())
            self.budget.spend(run.budget.spent)
            if failure:
                self.gaps.append(failure)
            else:
                self.statics |= run.symbols
                yield run

    def _users(
        self, program: Program, symbol: Symbol, gaps: list[Unknown]
    ) -> list[tuple[Program, Symbol]]:
        """In the whole project."""
        model = self.model(program)
        found = [(program, user) for user in model.users.get(symbol, ())]
        if symbol.is_library or (self.plan.is_as_built and found):
            return found
        if symbol.traits & (Trait.VIRTUAL | Trait.DESTRUCTOR):
            gaps.append(Unknown(f"the callers of `{symbol.name}` cannot be listed"))
        if not self.plan.is_as_built and (outside := outside_use(program, symbol)):
            gaps.append(outside)
        for home in units_using(program, symbol):
            theirs = self.model(home)
            same = _same_in(theirs, symbol) if home is not program else []
            found += [(home, user) for each in same for user in theirs.users[each]]
            if not self.plan.is_as_built:
                gaps += self._unread(home, symbol)
        for home, user in found:
            # A lambda is followed from where it is made, but a library's callers are not known.
            if user.is_library and Trait.LAMBDA not in symbol.traits:
                gaps.append(Unknown(f"a library may call `{symbol.name}`"))
            if Trait.UNNAMED in symbol.traits and _hides(self.model(home), user, symbol):
                gaps.append(Unknown(f"the callers of `{symbol.name}` cannot be listed"))
        return found

    def _unread(self, home: Program, symbol: Symbol) -> Iterator[Unknown]:
        shown = home.project.display(home.unit.path)
        for header in home.unit.missing_headers:
            why = f"which was not found and may use `{symbol.name}`"
            yield Unknown(f"{shown} includes {header}, {why}")
        decided = dict(self.plan.decided).get(home, frozenset())
        if unread := unread_use(home, self.model(home), symbol, decided):
            groups = unread.needs
            needs = frozenset({Decide(home, groups)} if isinstance(groups, frozenset) else ())
            yield Unknown(unread.reason, needs=needs)

    def _writers(self, use: Site) -> set[Hashable] | None:
        """The functions that may lead to a write of a static variable, if all are known."""
        program, variable, gaps = use.program, use.node.named, list[Unknown]()
        if use.body.model is not self.model(program):
            return None
        users = self._users(program, variable, gaps)
        pending = [(h, user) for h, user in users if _may_write(self.model(h), user, variable)]
        found: set[Hashable] = set()
        for home, function in pending:
            if function.sort is not Sort.FUNCTION or len(found) > _MOST_FUNCTIONS:
                return None
            if identity(function) not in found and function.mangled != "main":
                users = self._users(home, function, gaps)
                # One that nothing calls may run before `main`, by an attribute.
                if not users or any(_takes_address(self.model(h), u, function) for h, u in users):
                    return None
                pending += users
            found.add(identity(function))
        self.gaps += [gap for gap in gaps if gap.needs]
        return None if gaps else found

    def _locate(self, program: Program, caller: Body, symbol: Symbol) -> Located | Unknown | None:
        if any("weak" in variation_of(program).names_in(span) for span in symbol.text):
            return Unknown(f"another definition may replace `{symbol.name}`")
        body = checked_body(program, caller.model, symbol.number)
        is_empty = isinstance(body, Body) and not body.root.children
        if (body and not (is_empty and Trait.EXTERN in symbol.traits)) or symbol.is_library:
            return (program, body) if isinstance(body, Body) else body
        found = []
        for home in units_defining(program, symbol):
            model = self.model(home)
            named = {*model.uses, *model.users, *map(model.symbol, model.definitions)}
            same = (each for each in named if each.mangled == symbol.mangled)
            defined = (each.number for each in same if Trait.EXTERN not in each.traits)
            bodies = (checked_body(home, model, number) for number in defined)
            found += [(home, body) for body in bodies if isinstance(body, Body)]
        return found[0] if len({body.span for _, body in found}) == 1 else None


@derived
def _run(body: Body, program: Program, orders: Orders, *_: Model) -> tuple[Run, Unknown | None]:
    run = Run(orders, program, body)
    try:
        run.start()
    except RecursionError:
        return run, Unknown(f"`{body.symbol.name}` nests too deeply")
    except Unknown as unknown:
        return run, unknown
    return run, None


def _builds(
    kernel: Function, decided: dict[Program, frozenset[Group]]
) -> list[dict[Program, Model]] | None:
    own = variation_of(kernel.program).required_at(kernel.file.path, kernel.body.start_byte)
    ways = {
        program: configurations_for(program, groups, own if program is kernel.program else {}) or []
        for program, groups in {kernel.program: frozenset(), **decided}.items()
    }
    if not 0 < prod(map(len, ways.values())) <= MOST_CONFIGURATIONS:
        return None
    models = (list(map(program.model, each)) for program, each in ways.items())
    return [dict(zip(ways, chosen, strict=True)) for chosen in product(*models)]


def _same_in(model: Model, symbol: Symbol) -> list[Symbol]:
    """What another unit calls it. One that defines its own has another program's."""
    named = (each for each in model.users if each.qualified == symbol.qualified)
    found = []
    for each in named:
        definition = model.definitions.get(each.number)
        is_ours = (each.path, each.offset) == (symbol.path, symbol.offset)
        is_alike = each.mangled == symbol.mangled or Trait.INSTANCE in each.traits
        if is_ours or (is_alike and not definition and Trait.INTERNAL not in symbol.traits):
            found.append(each)
    return found


def _names(body: Body, symbol: Symbol) -> list[Node]:
    return [n for n in body.nodes if n.op is Op.NAME and n.named.qualified == symbol.qualified]


def _hides(model: Model, user: Symbol, callee: Symbol) -> bool:
    """Whether it runs the callee with no node that shows where."""
    body = model.body(user.number)
    return isinstance(body, Body) and not any(
        n.op is Op.LAMBDA or (n.symbol and n.symbol.mangled == callee.mangled) for n in body.nodes
    )


def _takes_address(model: Model, user: Symbol, function: Symbol) -> bool:
    return not isinstance(body := model.body(user.number), Body) or bool(_names(body, function))


def _may_write(model: Model, user: Symbol, variable: Symbol) -> bool:
    body = model.body(user.number)
    return not isinstance(body, Body) or any(may_change(body, n) for n in _names(body, variable))
