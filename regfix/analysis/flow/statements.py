"""The statements of each block, as units that can be moved."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from regfix.analysis.effects.summary import Effects, effects_of
from regfix.analysis.flow.variables import declared_by, is_own, offset_of
from regfix.semantic.derived import derived
from regfix.semantic.function import CLASSES, Function
from regfix.semantic.kinds import Op
from regfix.semantic.programming_model import Flag
from regfix.semantic.queries import resolved
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.variation import POSITION_MACROS
from regfix.source import layout
from regfix.source.blanking import Decoration
from regfix.source.edit import Span
from regfix.source.file import SourceFile
from regfix.source.lexing import identifiers
from regfix.source.syntax import CONDITIONAL_DIRECTIVES, LOOPS, field, operator, text, walk

SIMPLE = frozenset({"declaration", "expression_statement"})
TYPE_DECLARATIONS = CLASSES | {
    "type_definition", "alias_declaration", "using_declaration", "enum_specifier",
    "namespace_alias_definition",
}  # fmt: skip
_LOOP_HINTS = frozenset({"unroll", "nounroll", "loop"})
_DIRECTIVE_NEXT = re.compile(rb"\s*#(?![ \t]*pragma)")


@dataclass(eq=False)
class Statement:
    """One statement, or several that share a line or a pragma."""

    function: Function
    nodes: tuple[Node, ...]

    @cached_property
    def effects(self) -> Effects:
        first, *others = (effects_of(self.function, node) for node in self.nodes)
        return sum(others, first)

    @cached_property
    def lines(self) -> Span | None:
        """With its comments and pragmas; None if it shares a line with the block's brace."""
        return layout.whole_lines(self.function.file, self.nodes[0], self.nodes[-1])

    @cached_property
    def span(self) -> Span:
        return Span(self.function.file.path, self.nodes[0].start_byte, self.nodes[-1].end_byte)

    @property
    def line(self) -> int:
        return self.function.file.line(self.span.start)

    @cached_property
    def names(self) -> frozenset[str]:
        """Every name that it may look up."""
        file = self.function.file
        written = identifiers(file.code[file.start_of(self.nodes[0]) : self.span.end])
        pasted = {access.region.variable for access in self.effects.accesses}
        written |= {variable.name for variable in pasted if variable}
        return frozenset(self.function.program.macros.names_behind(written))

    @cached_property
    def declares(self) -> frozenset[Variable]:
        """What it adds to the scope that it stands in."""
        nodes = _at_this_level(self.nodes)
        return frozenset(v for n in nodes for v in declared_by(self.function, n) if v.scope != n)

    @cached_property
    def declared_names(self) -> frozenset[str]:
        return frozenset(variable.name for variable in self.declares)

    @cached_property
    def defines(self) -> frozenset[Variable]:
        """The variables that are sure to get a whole new value from it."""
        if len(self.nodes) > 1:
            return frozenset(v for v in self.declares if v.initializer)
        return defined_by(self.function, self.nodes[0])

    @cached_property
    def is_simple(self) -> bool:
        return all(node.type in SIMPLE for node in self.nodes)

    @cached_property
    def is_trivial(self) -> bool:
        """Whether it only declares variables, or sets them to constants or indices."""
        does = self.effects
        return self.is_simple and not (does.reads or does.loads or does.stores or does.flags)

    @cached_property
    def has_loop(self) -> bool:
        nodes = () if self.is_simple else self.nodes
        return any(inner.type in LOOPS for node in nodes for inner in walk(node, skip=SIMPLE))

    @cached_property
    def is_wall(self) -> bool:
        """Whether nothing may pass it, nor it anything."""
        if self.lines is None or not self.effects.flags.isdisjoint((Flag.UNREADABLE, Flag.ENTERED)):
            return True
        declares_type = any(map(_declares_type, _at_this_level(self.nodes)))
        if declares_type or not self.names.isdisjoint(POSITION_MACROS):
            return True
        # What a macro declares is in no statement's `declares`.
        made = (v for v in self.effects.writes if v.is_made_by_macro)
        if any(self.span.start <= offset_of(v) < self.span.end for v in made):
            return True
        file = self.function.file
        if file.data[self.lines.start : self.lines.end].rstrip().endswith(b"\\"):
            return True  # its comment runs on into whatever line follows
        before = [d for n in self.nodes for d in (*file.decorations_before(n), *_dangling(file, n))]
        return any(d.is_pragma and d.words.isdisjoint(_LOOP_HINTS) for d in before)


@dataclass(frozen=True, eq=False)
class Block:
    node: Node
    statements: list[Statement]


@derived
def blocks_of(function: Function) -> list[Block]:
    """Outermost first. None for a function with a `goto`, where blocks say little about order."""
    if function.fault or "goto" in function.names_used:
        return []
    nodes = walk(function.body, skip=SIMPLE | CLASSES | {"return_statement", "condition_clause"})
    blocks = (node for node in nodes if node.type == "compound_statement")
    return [Block(node, list(_statements(function, node))) for node in blocks]


def defined_by(function: Function, node: Node) -> frozenset[Variable]:
    """The variables that a declaration initializes, or that a plain `x = ...;` sets."""
    if node.type == "declaration":
        return frozenset(v for v in declared_by(function, node) if v.initializer)
    variable = symbols_of(function).resolve(assigned_name(node))
    if variable is None or variable.conditional or variable.name in function.program.macros:
        return frozenset()
    # A class's own assignment operator may keep part of the old value.
    assigned = [each for _, each in resolved(function, node.named_children[0])]
    is_whole = {(each.op, each.detail) for each in assigned} == {(Op.ASSIGN, "=")}
    return frozenset((variable,) if is_whole and is_own(function, variable) else ())


def assigned_name(statement: Node) -> Node | None:
    """The `x` of `x = ...;`."""
    inner = statement.named_children if statement.type == "expression_statement" else []
    if not inner or inner[0].type != "assignment_expression" or operator(inner[0]) != "=":
        return None
    left = field(inner[0], "left")
    return left if left and left.type == "identifier" else None


def _statements(function: Function, block: Node) -> Iterator[Statement]:
    data = function.file.data
    group: list[Node] = []
    for node in block.named_children:
        is_apart = bool(group) and b"\n" in data[group[-1].end_byte - 1 : node.start_byte]
        if is_apart and not _dangling(function.file, group[-1]):
            yield Statement(function, tuple(group))
            group = []
        group.append(node)
    if group:
        yield Statement(function, tuple(group))


def _dangling(file: SourceFile, node: Node) -> list[Decoration]:
    """The pragmas that end a branch of an `#if`, and so belong to the statement after it."""
    if node.type not in CONDITIONAL_DIRECTIVES:
        return []
    inside = file.decorations_in(file.start_of(node), node.end_byte)
    return [each for each in inside if _DIRECTIVE_NEXT.match(file.code, each.end)]


def _at_this_level(statements: Iterable[Node]) -> Iterator[Node]:
    """With those under each `#if`."""
    for node in statements:
        yield node
        if node.type in CONDITIONAL_DIRECTIVES or node.type == "attributed_statement":
            yield from _at_this_level(node.named_children)


def _declares_type(node: Node) -> bool:
    written = field(node, "type") if node.type == "declaration" else None
    return node.type in TYPE_DECLARATIONS or "{" in text(written)
