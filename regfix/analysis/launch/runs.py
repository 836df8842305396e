"""Which host functions have to be run to see every launch of a kernel, and in which builds."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod

from regfix.analysis.effects.uses import may_change
from regfix.analysis.host.calls import Located, Orders
from regfix.analysis.host.runtime import Run
from regfix.analysis.host.values import Climb, Decide, Follow, Need, Site, Track, identity
from regfix.semantic.configurations import MOST_CONFIGURATIONS, Group
from regfix.semantic.function import Function
from regfix.semantic.instances import checked_body, configurations_for
from regfix.semantic.kinds import Op, Sort, Trait
from regfix.semantic.linkage import outside_use, units_defining, units_using, unread_use
from regfix.semantic.model import Model
from regfix.semantic.program import Program
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.unknown import Unknown
from regfix.semantic.variation import variation_of

_MOST_FUNCTIONS = 200


@dataclass(frozen=True)
class Plan:
    """How closely to look. It starts at the functions that name the kernel, and grows by need."""

    followed: frozenset[Hashable] = frozenset()
    climbed: frozenset[Hashable] = frozenset()
    tracked: frozenset[Hashable] = frozenset()
    decided: frozenset[tuple[Program, frozenset[Group]]] = frozenset()
    # Only this build, and no more of the project than the kernel's own unit needs.
    is_as_built: bool = False

    def meeting(self, needs: frozenset[Need], kernel: Function) -> Plan:
        decided = dict(self.decided)
        for need in sorted(
            (n for n in needs if isinstance(n, Decide)), key=lambda n: min(g.span for g in n.groups)
        ):
            more = {**decided, need.program: decided.get(need.program, frozenset()) | need.groups}
            decided = more if _builds(kernel, more) else decided
        return replace(
            self,
            followed=self.followed | {need.function for need in needs if isinstance(need, Follow)},
            climbed=self.climbed | {need.function for need in needs if isinstance(need, Climb)},
            tracked=self.tracked | {need.variable for need in needs if isinstance(need, Track)},
            decided=frozenset(decided.items()),
        )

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
    # The functions whose every call has to be seen, by identity.
    watched: set[Hashable] = field(default_factory=set)
    # Why there may be launches that these runs do not see.
    gaps: list[Unknown] = field(default_factory=list)
    _roots: dict[Body, Program] = field(default_factory=dict)

    def model(self, program: Program) -> Model:
        return self.models.get(program) or program.model()

    def start_at(self, program: Program, symbol: Symbol) -> None:
        """A lambda or a library's function is run from its callers, as is one that was climbed from."""
        is_inner = symbol.is_library or Trait.LAMBDA in symbol.traits
        if symbol.sort is not Sort.FUNCTION:
            self.gaps.append(
                Unknown(
                    f"its address may be taken by `{symbol.name}`, which is set up before `main`"
                )
            )
            return
        if is_inner or (identity(symbol) in self.plan.climbed and symbol.mangled != "main"):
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
        if len(self.watched) > _MOST_FUNCTIONS:
            raise Unknown(f"too many functions lead to `{self.kernel.name}`")
        for home, user in users:
            if (user, None) not in self.watched:
                self.watched.add((user, None))
                self.start_at(home, user)
        return bool(users)

    def runs(self) -> Iterator[Run]:
        tracked, writing = set(), set()
        for key in (each for each in self.plan.tracked if each in self.statics):
            writers = self._writers(self.statics[key])
            if writers is not None:
                tracked.add((key, bool(writers)))
                writing |= writers
        required = frozenset(
            each
            for each in self.watched | writing
            if not isinstance(each, tuple) or each[1] is not None
        )
        statics = tuple(self.statics[key] for key, is_written in tracked if is_written)
        followed, plan = self.plan.followed | required, self.plan
        orders = Orders(
            self._locate,
            followed,
            required,
            frozenset(tracked),
            statics,
            plan.decided,
            plan.is_as_built,
        )
        for body, program in self._roots.items():
            key = (orders, *self.models.values())
            if key not in body.derived:
                body.derived[key] = _run(orders, program, body)
            if isinstance(found := body.derived[key], Unknown):
                self.gaps.append(found)
            else:
                self.statics |= found.symbols
                yield found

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
            same = [symbol] if home is program else _same_in(theirs, symbol)
            found += [
                (home, user)
                for each in same
                if home is not program
                for user in theirs.users.get(each, ())
            ]
            if not self.plan.is_as_built:
                gaps += self._unread(home, symbol)
        for home, user in found:
            # A lambda is followed from where it is made, but a library's callers are not known.
            if user.is_library and Trait.LAMBDA not in symbol.traits:
                gaps.append(Unknown(f"a library may call `{symbol.name}`"))
            body = self.model(home).body(user.number)
            is_shown = isinstance(body, Body) and any(
                n.op is Op.LAMBDA or (n.symbol and n.symbol.name == symbol.name) for n in body.nodes
            )
            if isinstance(body, Body) and not is_shown and Trait.UNNAMED in symbol.traits:
                gaps.append(Unknown(f"the callers of `{symbol.name}` cannot be listed"))
        return found

    def _unread(self, home: Program, symbol: Symbol) -> Iterator[Unknown]:
        shown = home.project.display(home.unit.path)
        for header in home.unit.missing_headers:
            yield Unknown(
                f"{shown} includes {header}, which was not found and may use `{symbol.name}`"
            )
        decided = dict(self.plan.decided).get(home, frozenset())
        if unread := unread_use(home, self.model(home), symbol, decided):
            groups = unread.needs
            needs = frozenset({Decide(home, groups)} if isinstance(groups, frozenset) else ())
            yield Unknown(unread.reason, needs=needs)

    def _writers(self, use: Site) -> set[Hashable] | None:
        """The functions from which a write of a static variable may be reached, if all are known."""
        variable, gaps = use.node.named, list[Unknown]()
        program = use.program
        if use.body.model is not self.model(program):
            return None
        pending = [
            each
            for each in self._users(program, variable, gaps)
            if _may_write(self.model(each[0]), each[1], variable)
        ]
        found: set[Hashable] = set()
        for home, function in pending:
            if function.sort is not Sort.FUNCTION or len(found) > _MOST_FUNCTIONS:
                return None
            if identity(function) not in found and function.mangled != "main":
                users = self._users(home, function, gaps)
                if any(_takes_address(self.model(h), user, function) for h, user in users):
                    return None
                pending += users
            found.add(identity(function))
        self.gaps += [gap for gap in gaps if gap.needs]
        return None if gaps else found

    def _locate(self, program: Program, caller: Body, symbol: Symbol) -> Located | Unknown | None:
        body = checked_body(program, caller.model, symbol.number)
        is_declared = (
            Trait.EXTERN in symbol.traits and isinstance(body, Body) and not body.root.children
        )
        if (body and not is_declared) or symbol.is_library:
            return (program, body) if isinstance(body, Body) else body
        found = []
        for home in units_defining(program, symbol):
            model = self.model(home)
            named = {*model.uses, *model.users, *map(model.symbol, model.definitions)}
            for each in (
                s for s in named if s.mangled == symbol.mangled and Trait.EXTERN not in s.traits
            ):
                found += [
                    (home, body)
                    for body in [checked_body(home, model, each.number)]
                    if isinstance(body, Body)
                ]
        return found[0] if len({body.span for _, body in found}) == 1 else None


def _run(orders: Orders, program: Program, body: Body) -> Run | Unknown:
    run = Run(orders, program, body)
    try:
        run.start()
    except RecursionError:
        return Unknown(f"`{body.symbol.name}` nests too deeply")
    except Unknown as unknown:
        return unknown
    return run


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
    return [
        {p: p.model(c) for p, c in zip(ways, chosen, strict=True)}
        for chosen in product(*ways.values())
    ]


def _same_in(model: Model, symbol: Symbol) -> list[Symbol]:
    """What another unit calls it. One that defines its own has another program's."""
    named = (each for each in model.users if each.qualified == symbol.qualified)
    found = []
    for each in named:
        definition = model.definitions.get(each.number)
        is_ours = (each.path, each.offset) == (symbol.path, symbol.offset)
        is_linked = Trait.INTERNAL not in symbol.traits and (
            each.mangled == symbol.mangled or Trait.INSTANCE in each.traits
        )
        found += [each] * (is_ours or (is_linked and not definition))
    return found


def _uses(model: Model, user: Symbol, symbol: Symbol) -> Iterator[Node] | None:
    body = model.body(user.number)
    named = (
        (n for n in body.nodes if n.op is Op.NAME and n.named.qualified == symbol.qualified)
        if isinstance(body, Body)
        else None
    )
    return named


def _takes_address(model: Model, user: Symbol, function: Symbol) -> bool:
    uses = _uses(model, user, function)
    return uses is None or any(uses)


def _may_write(model: Model, user: Symbol, variable: Symbol) -> bool:
    body, uses = model.body(user.number), _uses(model, user, variable)
    return uses is None or not isinstance(body, Body) or any(may_change(body, use) for use in uses)
