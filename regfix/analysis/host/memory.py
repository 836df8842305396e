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
    Operation,
    Path,
    Pointer,
    Record,
    Value,
    chosen,
    descendants,
    leaf_of,
    part_of,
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
            return (
                State(dict(self.contents), self.facts) if bool(condition.fixed) == holds else None
            )
        return State(dict(self.contents), (*self.facts, *facts_from(condition, holds)))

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
            merged = chosen(gate, ours, theirs)
            contents[target] = merged if isinstance(merged, Record) else held
    return State(contents, first.facts[:common])


def facts_from(condition: Value, holds: bool) -> Iterator[Fact]:
    sign, operands = (
        (condition.sign, condition.operands) if isinstance(condition, Operation) else ("", ())
    )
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
        causes = self._causes.get(target)
        found = (
            [c for p, each in causes.items() if path[: len(p)] == p for c in each] if causes else []
        )
        if not found:
            return None
        return Opaque(
            found[0].site, found[0].cause, frozenset().union(*(each.needs for each in found))
        )

    def below(self, target: Object, path: Path) -> list[Path]:
        return [
            p for p in self._causes.get(target, ()) if len(p) > len(path) and p[: len(path)] == path
        ]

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
                    # From one element the others can be reached, but from one member no other.
                    path = each.path[
                        : next((n for n, s in enumerate(each.path) if not isinstance(s, str)), None)
                    ]
                    pending.append(state.read(each.target, path))
                    self._mark(each.target, path, cause)

    def _mark(self, target: Object, path: Path, cause: Opaque) -> None:
        declared = target.symbol and target.symbol.type
        if not (declared and declared.const and declared.is_plain and not declared.reference):
            self.count += path not in self._causes[target]
            self._causes[target].setdefault(path, []).append(cause)
