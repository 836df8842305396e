"""Gives the separate values of a reused temporary names of their own, so that they can pass."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from regfix.analysis.flow.statements import Statement, assigned_name
from regfix.analysis.flow.variables import is_unaliased, offset_of
from regfix.analysis.pressure.uniformity import leaves
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.queries import is_number
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import means_the_same, symbols_of
from regfix.source.edit import Edit
from regfix.source.lexing import identifiers
from regfix.source.syntax import field, holds, text


@dataclass(frozen=True)
class Version:
    """One value of a variable, by the places in the window of its definition and its reads."""

    variable: Variable
    # None for the value that it comes in with.
    definer: int | None
    readers: tuple[int, ...]
    # It is set by a plain assignment, and is dead before the window ends.
    is_free: bool

    @property
    def places(self) -> tuple[int, ...]:
        return self.readers if self.definer is None else (self.definer, *self.readers)


class Renaming:
    """For the variables that are only ever set whole, orders their uses in place of dependence."""

    def __init__(self, function: Function, window: Sequence[Statement], *, enabled: bool) -> None:
        self._function = function
        self._window = window
        self._versions: dict[Variable, list[Version]] = {}
        setters: dict[Variable, list[int]] = defaultdict(list)
        for place, statement in enumerate(window if enabled else ()):
            for variable in statement.effects.writes:
                setters[variable].append(place)
        # Two subscripts that are written alike are taken to be alike, until their index is set.
        addresses = (a.address for s in window for a in s.effects.accesses if a.address)
        indices = {variable for address in addresses for variable in address.inputs}
        for variable in sorted(setters.keys() - indices, key=offset_of):
            if len(setters[variable]) > 1 and self._can_rename(variable, setters[variable]):
                self._versions[variable] = list(self._split(variable, setters[variable]))
        self.variables = frozenset(self._versions)

    def edges(self) -> Iterator[tuple[int, int]]:
        """The pairs of places that keep their order even so."""
        for versions in self._versions.values():
            for version in versions:
                if version.definer is not None:
                    yield from ((version.definer, reader) for reader in version.readers)
            yield from _separating([v for v in versions if not v.is_free])

    def needed(self, order: Sequence[int]) -> list[Version]:
        """The values that cannot keep their variable's name in this order."""
        rank = {place: position for position, place in enumerate(order)}
        renamed = []
        for versions in self._versions.values():
            kept = {version for version in versions if not version.is_free}
            for version in (version for version in versions if version.is_free):
                chain = [each for each in versions if each in kept or each == version]
                if all(rank[first] < rank[second] for first, second in _separating(chain)):
                    kept.add(version)
                else:
                    renamed.append(version)
        return renamed

    def edits(self, version: Version) -> Iterator[Edit]:
        assert version.definer is not None
        function, variable = self._function, version.variable
        definition = self._window[version.definer].nodes[0]
        target = assigned_name(definition) or definition
        name = function.fresh_name(f"{variable.name}_{_ordinals(function)[target.id]}").encode()
        written = field(variable.declaration, "type") or variable.identifier
        spelling = b" ".join(function.file.data[written.start_byte : written.end_byte].split())
        yield Edit.replace(function.file.span(target), spelling + b" " + name)
        for reader in version.readers:
            statement = self._window[reader].nodes[0]
            for use in symbols_of(function).uses(variable):
                if holds(statement, use) and use != assigned_name(statement):
                    yield Edit.replace(function.file.span(use), name)

    def _split(self, variable: Variable, setters: list[int]) -> Iterator[Version]:
        window = self._window
        for definer, following in pairwise([None, *setters, None]):
            start = 0 if definer is None else definer + 1
            stop = len(window) if following is None else following + 1
            readers = tuple(p for p in range(start, stop) if variable in window[p].effects.reads)
            is_inner = following is not None and bool(readers)
            is_free = is_inner and self._is_plain(variable, definer, readers)
            yield Version(variable, definer, readers, is_free)

    def _is_plain(self, variable: Variable, definer: int | None, readers: Sequence[int]) -> bool:
        """Whether every use is in plain sight, outside macros."""
        if definer is None or not assigned_name(self._window[definer].nodes[0]):
            return False
        macros = self._function.program.macros
        for statement in (self._window[place] for place in (definer, *readers)):
            code = self._function.file.code[statement.span.start : statement.span.end]
            used = [name for name in identifiers(code) if name in macros]
            behind = macros.names_behind(used)
            has_arguments = any(m.parameters for name in behind for m in macros.definitions(name))
            if variable.name in behind or has_arguments or statement.effects.flags:
                return False
            if not statement.is_simple or len(statement.nodes) > 1 or b"decltype" in code:
                return False
        return True

    def _can_rename(self, variable: Variable, setters: list[int]) -> bool:
        function = self._function
        if variable.shape or variable.conditional or not is_number(function, variable):
            return False
        if symbols_of(function).has_hidden_use(variable) or not is_unaliased(function, variable):
            return False
        written = identifiers(variable.base_type.encode())
        declared = {name for statement in self._window for name in statement.declared_names}
        if not written.isdisjoint({"auto", "decltype", "struct", "enum", *declared}):
            return False
        start = self._window[0].span.start
        if not means_the_same(function, variable.base_type, variable.declaration.start_byte, start):
            return False
        statements = (self._window[place] for place in setters)
        return all(len(s.nodes) == 1 and variable in s.defines | s.declares for s in statements)


def _separating(versions: Sequence[Version]) -> Iterator[tuple[int, int]]:
    """What keeps values that share a name from overlapping."""
    for index, later in enumerate(versions):
        for earlier in versions[:index]:
            for place in earlier.places:
                if later.definer is not None and place != later.definer:
                    yield place, later.definer


@derived
def _ordinals(function: Function) -> dict[int, int]:
    """Numbers the assignments to each name, so that no two windows want the same new one."""
    counts: Counter[str] = Counter()
    ordinals = {}
    for target in filter(None, map(assigned_name, leaves(function.body))):
        counts[text(target)] += 1
        ordinals[target.id] = counts[text(target)]
    return ordinals
