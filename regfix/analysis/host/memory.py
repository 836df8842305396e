"""What each object holds on one path, and which objects other code may change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from regfix.analysis.host.values import (
    UNSET,
    Carried,
    Code,
    Fact,
    Gate,
    Object,
    Opaque,
    Path,
    Pointer,
    Record,
    Value,
    chosen,
    descendants,
    is_below,
    leaf_of,
    merged,
    part_of,
    sign_of,
)
from regfix.semantic.kinds import Storage

_EMPTY = Record({})


@dataclass
class State:
    contents: dict[Object, Record] = field(default_factory=dict)
    facts: tuple[Fact, ...] = ()

    def assuming(self, condition: Value, holds: bool) -> State | None:
        """None if that cannot be."""
        if condition.fixed is not None:
            return self.copy() if bool(condition.fixed) == holds else None
        return self.copy(*facts_from(condition, holds))

    def copy(self, *more: Fact) -> State:
        return State(dict(self.contents), self.facts + more)

    def read(self, target: Object, path: Path) -> Value:
        return part_of(self.contents.get(target, _EMPTY), path)

    def leaf(self, target: Object, path: Path) -> Value:
        return leaf_of(self.contents.get(target, _EMPTY), path)

    def write(self, target: Object, path: Path, value: Value) -> None:
        old = self.contents.get(target, _EMPTY).entries
        kept = {p: each for p, each in old.items() if p[: len(path)] != path}
        new = {(): UNSET, **value.entries} if isinstance(value, Record) else {(): value}
        self.contents[target] = Record(kept | {path + p: each for p, each in new.items()})

    def differences(self, other: State) -> Iterator[tuple[Object, Path]]:
        for target, held in self.contents.items():
            theirs = other.contents.get(target, _EMPTY)
            for path in {**held.entries, **theirs.entries} if held is not theirs else ():
                if held.entries.get(path) != theirs.entries.get(path):
                    yield target, path


def joined(first: State | None, second: State | None, gate: Gate | None = None) -> State | None:
    if first is None or second is None:
        return first or second
    pairs = enumerate(zip(first.facts, second.facts, strict=False))
    common = next((n for n, (a, b) in pairs if a != b), min(len(first.facts), len(second.facts)))
    gate = gate or Gate()
    gate.facts = first.facts[common:], second.facts[common:]
    contents = second.contents | first.contents
    for target, held in contents.items():
        ours, theirs = first.contents.get(target, _EMPTY), second.contents.get(target, _EMPTY)
        if ours is theirs:
            continue
        # A constant's value is put in when it is read.
        is_constant = target.symbol is not None and target.symbol.storage is Storage.CONSTANT
        is_out_of_scope = target.is_automatic and _EMPTY in (ours, theirs)
        if not is_constant and not is_out_of_scope:
            either = chosen(gate, ours, theirs)
            contents[target] = either if isinstance(either, Record) else held
    return State(contents, first.facts[:common])


def facts_from(condition: Value, holds: bool) -> Iterator[Fact]:
    sign, operands = sign_of(condition), tuple(condition.parts)
    if sign == "!" or (sign in ("==", "!=") and operands[1].fixed == 0):
        yield from facts_from(operands[0], holds == (sign == "!="))
    elif sign == ("&&" if holds else "||"):
        for operand in operands:
            yield from facts_from(operand, holds)
    else:
        yield condition, holds


class Escapes:
    """Once other code has an address it may write there at any time, so these only grow."""

    def __init__(self) -> None:
        self._causes: dict[Object, dict[Path, list[Opaque]]] = defaultdict(dict)
        self.code: list[tuple[Code, Opaque]] = []
        # Loops' values that were let go before their next value was known.
        self.carried: dict[Carried, Opaque] = {}
        self.count = 0

    def cause_at(self, target: Object, path: Path) -> Opaque | None:
        """A new unknown value, if this place may have been changed."""
        marked = self._causes.get(target, {}).items()
        found = [cause for outer, each in marked if path[: len(outer)] == outer for cause in each]
        return merged(found) if found else None

    def below(self, target: Object, path: Path) -> list[Path]:
        return [each for each in self._causes.get(target, ()) if is_below(each, path)]

    def touching(self, place: Pointer) -> list[Opaque]:
        """Why it, or a part of it, may have been changed."""
        paths = (place.path, *self.below(place.target, place.path))
        return [cause for path in paths if (cause := self.cause_at(place.target, path))]

    def add(self, value: Value, state: State, cause: Opaque) -> None:
        pending, seen = [value], set()
        while pending:
            for each in descendants([pending.pop()]):
                if isinstance(each, Code):
                    self.code.append((each, cause))
                elif isinstance(each, Carried):
                    self.carried[each] = cause
                elif isinstance(each, Pointer) and each not in seen:
                    seen.add(each)
                    pending.append(state.read(each.target, each.reach))
                    self._mark(each.target, each.reach, cause)

    def _mark(self, target: Object, path: Path, cause: Opaque) -> None:
        declared = target.symbol and target.symbol.type
        if not (declared and declared.const and declared.is_plain and not declared.reference):
            self.count += path not in self._causes[target]
            self._causes[target].setdefault(path, []).append(cause)
