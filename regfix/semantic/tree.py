"""The resolved tree: every node has a span and a type, and every name has its symbol."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from regfix.semantic.kinds import Op, Sort, Storage, Trait
from regfix.semantic.types import Type
from regfix.source.edit import Span

if TYPE_CHECKING:
    from regfix.semantic.model import Model


@dataclass(eq=False, slots=True)
class Symbol:
    """One declared entity, in one parse."""

    number: int
    sort: Sort
    name: str
    # With its namespaces and classes, but no template arguments. A field's has those too.
    qualified: str
    # Of a function, its result.
    type: Type
    storage: Storage
    traits: Trait
    # Where its name is declared.
    path: Path | None
    offset: int
    # The linker's name for a function or a static variable.
    mangled: str
    # Of a constant.
    value: int | float | None
    parameters: tuple[Type, ...]
    # A function template's integer arguments, by position.
    arguments: tuple[int | None, ...]
    # The text and the other symbols that decide what it is.
    text: tuple[Span, ...]
    basis: Sequence[Symbol] = ()

    @property
    def is_library(self) -> bool:
        return Trait.LIBRARY in self.traits

    @property
    def is_local(self) -> bool:
        return self.sort is Sort.VARIABLE and self.storage is Storage.AUTOMATIC

    @property
    def written(self) -> str:
        """As code outside its namespaces would name it."""
        return "::".join(filter(str.isidentifier, self.qualified.split("::")))

    def __repr__(self) -> str:
        return f"<{self.qualified}>"


@dataclass(eq=False, slots=True)
class Node:
    op: Op
    # In its function's file. What a macro's body makes has the span of the macro's use.
    start: int
    end: int
    type: Type
    # Whether it stands for storage, and not for a value.
    is_place: bool
    symbol: Symbol | None
    # An operator, or what `Op` says.
    detail: str
    value: int | float | None
    children: Sequence[Node]
    parent: Node | None = None

    def walk(self) -> Iterator[Node]:
        """Itself and its descendants, each before its children."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.children[::-1]

    @property
    def named(self) -> Symbol:
        assert self.symbol, f"a {self.op.name} node has no symbol"
        return self.symbol

    @property
    def uncast(self) -> Node:
        """Past the conversions that nobody wrote."""
        node = self
        while node.op is Op.CAST and not node.detail:
            node = node.children[0]
        return node

    def __repr__(self) -> str:
        return f"({self.op.name} {self.symbol or self.detail or self.value} {self.children})"


@dataclass(eq=False)
class Body:
    """A function or an instantiation of one, or a static variable's initializer."""

    model: Model
    symbol: Symbol
    # None for a library's.
    span: Span | None
    # With `this` first, if it has one.
    parameters: Sequence[Symbol]
    root: Node
    # Every use of one of the project's symbols, evaluated or not, in order.
    mentions: Sequence[tuple[int, Symbol]]
    derived: dict[object, Any] = field(default_factory=dict)

    @cached_property
    def nodes(self) -> list[Node]:
        return list(self.root.walk())

    @cached_property
    def declared(self) -> set[Symbol]:
        return {node.named for node in self.nodes if node.op is Op.DECLARE}

    @cached_property
    def by_span(self) -> dict[tuple[int, int], list[Node]]:
        """The outermost expressions at each span. A macro can repeat its argument."""
        found: dict[tuple[int, int], list[Node]] = {}
        for node in self.nodes:
            place, parent = (node.start, node.end), node.parent
            is_inner = parent and parent.op < Op.BLOCK and (parent.start, parent.end) == place
            if node.op < Op.BLOCK and not is_inner:
                found.setdefault(place, []).append(node)
        # The numbers in the subscript of a macro such as `a[i * 12 + j]` have its span too.
        for nodes in (each for each in found.values() if each[1:]):
            elements = (each for each in nodes if each.uncast.op is Op.INDEX)
            parts = {id(part) for each in elements for part in each.walk() if part is not each}
            nodes[:] = (each for each in nodes if id(each) not in parts)
        return found
