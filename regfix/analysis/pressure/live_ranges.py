"""The values of one block and the statements that hold each alive, in whatever order they run."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field

from regfix.analysis.effects.events import Access, Region, Space, Step
from regfix.analysis.effects.summary import effects_of
from regfix.analysis.flow.dependence import overlap_need
from regfix.analysis.flow.statements import Block, Statement
from regfix.analysis.pressure.liveness import words_of
from regfix.analysis.pressure.uniformity import leaves
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.queries import may_be_reference
from regfix.semantic.scopes import Variable
from regfix.source.syntax import LOOPS, enclosing, holds


@dataclass(eq=False)
class Lifetime:
    """Live from the first of its statements to run until the last."""

    # None for a load or an address that the compiler makes once for all of them.
    variable: Variable | None
    words: int
    # Live before the block, and after it.
    enters: bool = False
    outlives: bool = False
    statements: list[Statement] = field(default_factory=list)

    def touch(self, statement: Statement) -> None:
        if statement not in self.statements[-1:]:
            self.statements.append(statement)


def variable_lifetimes(function: Function, block: Block) -> list[Lifetime]:
    """One for each value that a variable takes, by element where all subscripts are constant."""
    whole = _taken_whole(block)
    current: dict[tuple[Variable, Hashable], Lifetime] = {}
    found: list[Lifetime] = []
    for statement in block.statements:
        touched: dict[tuple[Variable, Hashable, bool], int] = {}
        for variable, steps, access in _local_accesses(statement):
            key = variable, () if variable in whole else steps, access.stores
            touched.setdefault(key, access.words)
        for (variable, element, stores), size in touched.items():
            is_whole = variable in statement.defines or (bool(element) and statement.is_simple)
            is_fresh = stores and is_whole
            if is_fresh or (variable, element) not in current:
                words = size if element else words_of(function, variable)
                enters = not is_fresh and not holds(block.node, variable.declaration)
                found.append(Lifetime(variable, words, enters))
                current[variable, element] = found[-1]
            current[variable, element].touch(statement)
    for (variable, _), last in current.items():
        last.outlives = _is_read_after(function, block, variable)
    return found


def memory_lifetimes(
    function: Function, statements: Sequence[Statement], restricted: frozenset[Variable]
) -> list[Lifetime]:
    """What the compiler keeps rather than repeats.

    A load that is written twice is made once, unless a store in between may change it. Then, as
    for a load and a store of one element, it is the address that stays live.
    """
    loads: dict[Region, dict[Hashable, Lifetime]] = defaultdict(dict)
    addresses: dict[Hashable, Lifetime] = {}
    found: list[Lifetime] = []
    settings: Counter[Variable] = Counter()

    def kept(known: dict[Hashable, Lifetime], key: Hashable, words: int) -> Lifetime:
        if key not in known:
            known[key] = Lifetime(None, words)
            found.append(known[key])
        return known[key]

    for statement in statements:
        effects = statement.effects
        for region, stores, address, words in effects.accesses if statement.is_simple else ():
            if not address or not address.steps or region.space in (Space.LOCAL, Space.CONSTANT):
                continue
            version = sum(settings[variable] for variable in address.inputs)
            if stores or (address, version) not in loads[region]:
                # A constant offset is part of the instruction.
                base = address.root, address.steps[:-1], address.steps[-1].terms, version
                size = 1 if region.space is Space.SHARED else 2
                kept(addresses, base, size if address.steps[-1].terms else 0).touch(statement)
            if not stores:
                kept(loads[region], (address, version), words).touch(statement)
        settings.update(effects.writes)
        for region in list(loads):
            needs = (overlap_need(function, region, stored) for stored in effects.stores)
            if effects.synchronizes or any(n is not None and not n & restricted for n in needs):
                del loads[region]
    return [lifetime for lifetime in found if lifetime.words and len(lifetime.statements) > 1]


def _local_accesses(statement: Statement) -> Iterator[tuple[Variable, tuple[Step, ...], Access]]:
    """The reads, then the writes. A declaration with no initializer makes no value."""
    for access in sorted(statement.effects.accesses, key=lambda access: access.stores):
        variable = access.region.variable if access.region.space is Space.LOCAL else None
        if variable and (variable.initializer or variable not in statement.declares):
            yield variable, access.address.steps if access.address else (), access


def _taken_whole(block: Block) -> set[Variable]:
    return {
        variable
        for statement in block.statements
        for variable, steps, _ in _local_accesses(statement)
        if not steps or any(step.terms not in ("", ".") for step in steps)
    }


def _is_read_after(function: Function, block: Block, variable: Variable) -> bool:
    if holds(block.node, variable.declaration):
        return False
    loop = enclosing(block.node, LOOPS)
    if may_be_reference(function, variable) or (loop and not holds(loop, variable.declaration)):
        return True
    return _last_reads(function).get(variable, 0) >= block.node.end_byte


@derived
def _last_reads(function: Function) -> dict[Variable, int]:
    return {
        access.region.variable: node.start_byte
        for node in leaves(function.body)
        for access in effects_of(function, node).accesses
        if access.region.variable and not access.stores
    }
