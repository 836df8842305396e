"""One function or device lambda of a program."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tree_sitter import Node

from regfix.semantic.scopes import Scopes, Variable, parameters_of
from regfix.semantic.unknown import Unknown
from regfix.source.edit import Span
from regfix.source.file import SourceFile
from regfix.source.lexing import identifiers
from regfix.source.syntax import (
    LOOPS,
    ancestors,
    compact,
    declarator_chain,
    enclosing,
    field,
    find,
    last_name,
    template_parameters,
    walk,
)

if TYPE_CHECKING:
    from regfix.semantic.program import Program

CLASSES = frozenset({"class_specifier", "struct_specifier", "union_specifier"})


class Role(Enum):
    # `__global__`.
    KERNEL = auto()
    # A lambda or call operator that a library's kernel runs: SYCL, Kokkos, RAJA.
    KERNEL_BODY = auto()
    DEVICE = auto()
    HOST = auto()


@dataclass(eq=False)
class Function:
    program: Program
    file: SourceFile
    # A function_definition, a lambda_expression, or a block that a macro makes a lambda of.
    node: Node
    body: Node

    def __post_init__(self) -> None:
        self.derived: dict[object, Any] = {}

    @property
    def is_lambda(self) -> bool:
        return self.node.type != "function_definition"

    @cached_property
    def macro_use(self) -> Node | None:
        """That of the macro whose argument it is, as with `FORALL(i, n, { ... })`."""
        return self.node.parent and self.node.parent.parent if self.node == self.body else None

    @cached_property
    def declarator(self) -> Node | None:
        """The declarator that holds the parameter list."""
        outer = field(self.node, "declarator")
        chain = declarator_chain(outer) if outer else []
        return next((node for node in reversed(chain) if field(node, "parameters")), None)

    @cached_property
    def name_node(self) -> Node | None:
        """The last part of its name; None for a lambda."""
        return None if self.is_lambda else last_name(field(self.declarator, "declarator"))

    @cached_property
    def name(self) -> str:
        if not self.is_lambda:
            return compact(self.name_node)
        return f"lambda in {self.owner.name}" if self.owner else "lambda"

    @cached_property
    def owner(self) -> Function | None:
        """The function that a lambda or a local class is written in."""
        return self.program.function_at(self.file, self.node.start_byte - 1, outermost=True)

    @cached_property
    def qualifiers(self) -> tuple[str, ...]:
        """The named namespaces and classes around its name, outermost first."""
        around = [a for a in ancestors(self.node) if a.type in {"namespace_definition", *CLASSES}]
        names = [compact(field(node, "name")) for node in reversed(around)]
        written = field(self.declarator, "declarator")
        while written and written.type == "qualified_identifier":
            names.append(compact(field(written, "scope")))
            written = field(written, "name")
        parts = (part.strip() for name in names for part in name.partition("<")[0].split("::"))
        return tuple(part for part in parts if part)

    @cached_property
    def template(self) -> Node | None:
        """The template_declaration that it is the subject of."""
        parent = self.node.parent
        return parent if parent and parent.type == "template_declaration" else None

    @cached_property
    def span(self) -> Span:
        """All of it, from `template` or its first specifier."""
        before = self.file.decorations_before(self.template or self.node)
        start = (self.template or self.node).start_byte
        for decoration in reversed(before):
            if decoration.is_pragma:
                break
            start = decoration.start
        return Span(self.file.path, start, self.node.end_byte)

    @cached_property
    def end(self) -> tuple[Path, int]:
        """Both parsers agree on this, whatever macros stand in its head."""
        path = self.file.path
        # Unless a macro puts braces of its own around it.
        with suppress(Unknown):
            if self.macro_use and not self.program.model().ending_at(path, self.body.end_byte):
                return path, self.macro_use.end_byte
        return path, self.body.end_byte

    @property
    def line(self) -> int:
        return self.file.line((self.name_node or self.node).start_byte)

    @cached_property
    def specifiers(self) -> frozenset[str]:
        """The words before its body and outside its parameters, also from behind macros."""
        start, end = self.span.start, self.body.start_byte
        listed = field(self.declarator, "parameters")
        parts = [(start, listed.start_byte), (listed.end_byte, end)] if listed else [(start, end)]
        words: set[str] = set()
        for first, last in parts:
            words |= identifiers(self.file.code[first:last])
            words.update(*(d.words for d in self.file.decorations_in(first, last)))
        return frozenset(self.program.macros.names_behind(words))

    @cached_property
    def role(self) -> Role:
        return self.program.language.role_of(self)

    @property
    def is_launched(self) -> bool:
        """Whether it is a kernel whose launches stand in the user's own code."""
        language = self.program.language
        return language.is_kernel(self) and self.role is language.launched_role

    @cached_property
    def written(self) -> Scopes:
        """Its variables as the syntax shows them, which is enough to nominate and to edit."""
        return Scopes(self.node)

    @cached_property
    def template_parameters(self) -> frozenset[str]:
        """Its own, and those of the templates around it."""
        templates = (a for a in ancestors(self.node) if a.type == "template_declaration")
        return frozenset(name for each in templates for name, _ in template_parameters(each))

    @cached_property
    def parameter_nodes(self) -> list[Node]:
        return parameters_of(self.declarator)

    @cached_property
    def parameters(self) -> list[Variable | None]:
        """In order; None for one with no name."""
        by_node = {variable.declaration: variable for variable in self.written.variables}
        return [by_node.get(node) for node in self.parameter_nodes]

    @cached_property
    def names_used(self) -> frozenset[str]:
        """Every identifier in it, also from behind macros."""
        written = identifiers(self.file.code[self.span.start : self.span.end])
        return frozenset(self.program.macros.names_behind(written))

    @cached_property
    def fault(self) -> str | None:
        """Why its text cannot be edited."""
        if self.is_lambda and not self.owner:
            return "the function around it does not parse, perhaps because of a macro or an #if"
        if not self.node.has_error:
            return self._misread_label()
        broken = (n for n in walk(self.node) if n.is_error or any(c.is_missing for c in n.children))
        line = self.file.line(next(broken, self.node).start_byte)
        return f"line {line} does not parse, perhaps because of a macro or an #if"

    def _misread_label(self) -> str | None:
        """In `if (c) case 0: a; b;` the tree puts `b` under the `if` too."""
        has_switch = "switch" in self.names_used
        for label in find(self.body, "case_statement") if has_switch else ():
            holder = enclosing(label, ("compound_statement", "if_statement", *LOOPS))
            if holder and holder.type != "compound_statement":
                line = self.file.line(label.start_byte)
                return f"the label at line {line} is the body of an `if` or a loop"
        return None

    def fresh_name(self, wanted: str) -> str:
        """A name that hides nothing here. Two fixes must not want the same one."""
        name, count = wanted, 1
        while name in self._names_taken or name in self.program.macros:
            count += 1
            name = f"{wanted}{count}"
        return name

    @cached_property
    def _names_taken(self) -> frozenset[str]:
        """With those that `##` makes, and a template's, which may not be declared again."""
        program, taken = self.program, self.names_used | self.template_parameters
        if not program.macros.may_paste(taken):
            return taken
        expanded = program.macros.expansions(self.file.code[self.span.start : self.span.end])
        return taken.union(*map(identifiers, expanded or map(program.code, program.paths)))
