"""One parse of a unit, in one configuration. Functions are lowered when first asked for."""

from __future__ import annotations

import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from regfix.project import lookups
from regfix.project.unit import Unit
from regfix.semantic.clang import headers
from regfix.semantic.clang.session import OUTLINE, Question, Session, code_stamps
from regfix.semantic.derived import derived
from regfix.semantic.kinds import INSTANCE_PREFIX, Op, Sort, Storage, Trait
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.types import SCALARS, Kind, Layout, Record, Type
from regfix.semantic.unknown import Unknown
from regfix.source.edit import Span
from regfix.system import cache

# For one parse, or one function.
_SECONDS = 60
_OPS = {op.value: op for op in Op}


@dataclass(frozen=True)
class Definition:
    number: int
    span: Span
    name: str
    # A template's own text, where types may be unknown.
    is_pattern: bool


@dataclass(frozen=True)
class Error:
    path: Path
    offset: int
    message: str


class Model:
    """Any member may raise `Unknown`, if clang fails or runs past its limits."""

    def __init__(
        self, unit: Unit, files: Mapping[Path, bytes], defines: Sequence[str], *, is_cached: bool
    ) -> None:
        standard, flags = headers.portable_flags(unit.flags)
        shared = [*headers.front_end_flags(unit.dialect), standard]
        stored = cache.headers_folder() / cache.key(code_stamps(), shared)
        request = {
            "path": str(unit.path),
            "files": {str(path): data.decode("latin-1") for path, data in files.items()},
            "shared": shared,
            "flags": [*flags, *defines],
            "prefix": str(headers.PREFIX),
            "precompiled": str(stored),
            # Only for the cache, to which a header that has since appeared makes a difference.
            "visible": lookups.visible(set().union(*map(lookups.names_in, files.values())), unit),
        }
        self.unit, self.files = unit, files
        self.derived: dict[object, Any] = {}
        self._paths = {str(path): path for path in files}
        self._session = Session(request, _SECONDS, is_cached=is_cached)
        self._lock = threading.RLock()
        self._answers: dict[Question, Any] = {}
        self._types: list[Type] = []
        self._symbols: dict[int, Symbol] = {}
        self._bodies: dict[int, Body | Error | None] = {}
        for question, reply in self._session.answered:
            self._take(question, reply)
        weakref.finalize(self, self._session.close)

    @cached_property
    def errors(self) -> list[Error]:
        return [Error(Path(path), *rest) for path, *rest in self._ask(OUTLINE)["errors"]]

    @cached_property
    def skipped(self) -> list[Span]:
        """What the preprocessor left out of the files that it read."""
        return [self._span(*each) for each in self._ask(OUTLINE)["skipped"]]

    @cached_property
    def included(self) -> set[Path]:
        """Those of the project's files that it read."""
        return {self._paths[name] for name in self._ask(OUTLINE)["included"] if name in self._paths}

    @cached_property
    def declarations(self) -> dict[tuple[Path, int], int]:
        """The number of the function that is named at each prototype or definition."""
        # An instantiation has its template's place, and comes after it.
        rows = self._ask(OUTLINE)["declarations"][::-1]
        return {(self._paths[path], offset): number for number, path, offset in rows}

    @cached_property
    def macro_uses(self) -> set[tuple[Path, int]]:
        """Where macros are expanded in the project's files."""
        return {(self._paths[path], offset) for path, offset in self._ask(OUTLINE)["macro_uses"]}

    @cached_property
    def written(self) -> list[Definition]:
        """The functions outside other functions, without instantiations."""
        return self._definitions(self._ask(OUTLINE)["definitions"])

    @cached_property
    def definitions(self) -> dict[int, Definition]:
        """With lambdas and instantiations, and without templates' own text."""
        found = self._definitions(self._references["definitions"])
        return {each.number: each for each in found}

    @cached_property
    def uses(self) -> dict[Symbol, list[Symbol]]:
        """The project's functions and static variables that each piece of code refers to.

        A library's instantiation is listed if it refers to any.
        """
        rows, symbols = self._references["uses"], self._symbols
        return {symbols[user]: [symbols[each] for each in used] for user, used in rows}

    @cached_property
    def kernel_entries(self) -> dict[Symbol, list[Symbol]]:
        """For each instantiation of a kernel, the project's code that it or its library calls."""
        rows, symbols = self._references["kernels"], self._symbols
        return {symbols[kernel]: [symbols[each] for each in called] for kernel, called, _ in rows}

    @cached_property
    def launchers(self) -> dict[Symbol, list[tuple[Symbol, int]]]:
        """For the same, the project's calls that lead to it, as caller and callee's number."""
        rows, symbols = self._references["kernels"], self._symbols
        return {symbols[k]: [(symbols[user], n) for user, n in calls] for k, _, calls in rows}

    @cached_property
    def sizes(self) -> Counter[int]:
        """In clang's nodes, by number: what it costs to read each of `uses`."""
        return Counter(dict(self._references["sizes"]))

    @cached_property
    def users(self) -> dict[Symbol, list[Symbol]]:
        found = defaultdict(list)
        for user, used in self.uses.items():
            for symbol in used if not user.name.startswith(INSTANCE_PREFIX) else ():
                found[symbol].append(user)
        return dict(found)

    def reached_from(self, roots: Iterable[Symbol]) -> list[Symbol]:
        """With the functions and static variables that they refer to, directly or not."""
        found = dict.fromkeys(roots)
        pending = list(found)
        while pending:
            new = [symbol for symbol in self.uses.get(pending.pop(), ()) if symbol not in found]
            found |= dict.fromkeys(new)
            pending += new
        return list(found)

    def written_at(self, path: Path, offset: int) -> list[Definition]:
        return [each for each in self.written if each.span.contains(Span(path, offset, offset))]

    def ending_at(self, path: Path, end: int, *, instantiated: bool = True) -> list[Definition]:
        """Of `definitions`, or else of `written`."""
        return self._by_end(instantiated).get((path, end), [])

    def defined_at(self, path: Path, end: int) -> list[Symbol]:
        """The function, lambda or instantiations whose text ends here."""
        return [self.symbol(each.number) for each in self.ending_at(path, end)]

    def symbol(self, number: int) -> Symbol:
        return self._symbols[number]

    def body(self, number: int) -> Body | Error | None:
        """None where the unit does not define it."""
        with self._lock:
            if number not in self._bodies:
                answer = self._ask(("body", number))
                self._bodies[number] = answer and self._body(answer)
                del self._answers["body", number]
            return self._bodies[number]

    @derived
    def _by_end(self, instantiated: bool) -> dict[tuple[Path, int], list[Definition]]:
        index = defaultdict(list)
        for each in self.definitions.values() if instantiated else self.written:
            index[each.span.path, each.span.end].append(each)
        return index

    @cached_property
    def _references(self) -> dict[str, Any]:
        found: dict[str, Any] = self._ask(("references", 0))
        if not found["is_complete"]:
            raise Unknown("its libraries make too many instantiations")
        return found

    def _ask(self, question: Question) -> Any:
        with self._lock:
            for each in (OUTLINE, question):
                if each not in self._answers:
                    self._take(each, self._session.ask(each))
            return self._answers[question]

    def _take(self, question: Question, reply: Mapping[str, Any]) -> None:
        self._answers[question] = reply["answer"]
        for row in reply["types"]:
            self._types.append(self._type(*row))
        for row in reply["symbols"]:
            self._symbols[row[0]] = self._symbol(*row[:-1])
        for row in reply["symbols"]:
            self._symbols[row[0]].basis = [self._symbols[number] for number in row[-1]]

    def _type(self, kind: str, spelling: str, *row: Any) -> Type:
        size, alignment, signed, qualifiers, inner, length, named = row
        element, record = None if inner is None else self._types[inner], None
        if named:
            given = tuple(self._types[number] for number in named[2])
            record = Record(named[0], named[1], given, partial(self._layout, len(self._types)))
        plain = SCALARS.get(spelling) or Type(
            Kind(kind), spelling, size, signed, element=element, length=length, alignment=alignment
        )
        return replace(plain, record=record, **qualifiers)

    def _layout(self, number: int) -> Layout:
        fields, destructors, *facts = self._ask(("layout", number))
        typed = tuple((name, self._types[held]) for name, held in fields)
        return Layout(typed, tuple(destructors), *facts)

    def _symbol(self, number: int, sort: int, name: str, qualified: str, *row: Any) -> Symbol:
        type_, storage, traits, path, offset, mangled, value, parameters, arguments, text = row
        declared = self._types[type_]
        declared = replace(declared, reference=True) if traits & Trait.BINDING else declared
        return Symbol(
            *(number, Sort(sort), name, qualified, declared, Storage(storage)),
            *(Trait(traits), self._paths.get(path) or Path(path), offset, mangled, value),
            tuple(self._types[each] for each in parameters),
            tuple(arguments),
            tuple(self._span(*each) for each in text if each[0] in self._paths),
        )

    def _span(self, path: str, start: int, end: int) -> Span:
        return Span(self._paths.get(path) or Path(path), start, end)

    def _definitions(self, rows: list[list[Any]]) -> list[Definition]:
        return [Definition(row[0], self._span(*row[1:4]), *row[4:]) for row in rows]

    def _body(self, answer: Mapping[str, Any]) -> Body | Error:
        if error := answer.get("error"):
            return Error(Path(error[0]), *error[1:])
        types, symbols = self._types, self._symbols
        made: list[Node] = []
        for op, start, end, type_, is_place, number, detail, value, count in answer["nodes"]:
            parts = tuple(made[len(made) - count :])
            del made[len(made) - count :]
            symbol = None if number is None else symbols[number]
            node = Node(_OPS[op], start, end, types[type_], is_place, symbol, detail, value, parts)
            for child in parts:
                child.parent = node
            made.append(node)
        span = answer["span"] and self._span(*answer["span"])
        symbol, parameters = symbols[answer["symbol"]], [symbols[n] for n in answer["parameters"]]
        mentions = [(at, symbols[number]) for at, number in answer["mentions"]]
        for at, each in [(symbol.offset, symbol), *mentions]:
            if Trait.INVALID in each.traits:
                return Error(span.path if span else Path(), at, f"`{each.name}` has an error")
        return Body(self, symbol, span, parameters, made[0], mentions)
