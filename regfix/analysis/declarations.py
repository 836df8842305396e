"""Which declarations a name may mean: variables, types, enumerators and template parameters."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from tree_sitter import Node

from regfix.semantic.function import CLASSES, Function
from regfix.semantic.program import Program, per_program
from regfix.semantic.scopes import Variable
from regfix.source.file import SourceFile
from regfix.source.lexing import identifiers, lex
from regfix.source.syntax import (
    CONDITIONAL_DIRECTIVES,
    ancestors,
    compact,
    declarator_chain,
    enclosing,
    field,
    holds,
    last_name,
    text,
    walk,
)


class Entity(Enum):
    VARIABLE = auto()
    FUNCTION = auto()
    ALIAS = auto()
    RECORD = auto()
    ENUM = auto()
    ENUMERATOR = auto()
    TEMPLATE_PARAMETER = auto()


@dataclass(frozen=True)
class Site:
    """Where code stands, which decides what its names mean."""

    program: Program
    file: SourceFile
    # For the expansion of a macro: the written node that it came from.
    origin: Node | None = None

    @classmethod
    def of(cls, function: Function) -> "Site":
        return cls(function.program, function.file)

    def inside(self, node: Node) -> "Site":
        return replace(self, origin=self.origin or node)


@dataclass(frozen=True)
class Declared:
    entity: Entity
    site: Site
    declaration: Node
    # With its initializer; the name alone where there is no declarator.
    declarator: Node
    # The block, class body or template outside which the bare name is not visible.
    scope: Node | None

    @property
    def is_member(self) -> bool:
        return self.scope is not None and self.scope.type == "field_declaration_list"

    @property
    def specifiers(self) -> set[str]:
        kinds = ("type_qualifier", "storage_class_specifier")
        return {text(node) for node in self.declaration.named_children if node.type in kinds}

    @property
    def initializer(self) -> Node | None:
        if self.declaration.type != "field_declaration":
            return field(self.declarator, "value") or field(self.declaration, "value")
        values = self.declaration.children_by_field_name("default_value")
        return next(
            (value for value in values if value == self.declarator.next_named_sibling), None
        )

    @property
    def branch(self) -> Node | None:
        """The `#if` branch or include guard that it stands in."""
        return enclosing(self.declaration, CONDITIONAL_DIRECTIVES)

    @property
    def owners(self) -> list[str]:
        """The enum, classes and namespaces around it, innermost first."""
        named = {"namespace_definition", "enum_specifier", *CLASSES}
        around = (node for node in ancestors(self.declaration) if node.type in named)
        return [name for node in around for name in record_name(node).split("::")[::-1] if name]


def record_name(specifier: Node) -> str:
    """Its tag, or else the name that a typedef gives it."""
    parent = specifier.parent
    alias = field(parent, "declarator") if parent and parent.type == "type_definition" else None
    return compact(field(specifier, "name") or alias).partition("<")[0]


def of_variable(site: Site, variable: Variable) -> Declared:
    entity = Entity.FUNCTION if variable.shape[:1] == ("function",) else Entity.VARIABLE
    site = replace(site, origin=None)
    return Declared(entity, site, variable.declaration, variable.declarator, variable.scope)


def declarations_named(program: Program, name: str) -> list[Declared]:
    """In any scope and `#if` branch, apart from local variables."""
    known = _by_name(program)
    if name not in known:
        indexes = (_index(program, path) for path in program.paths_naming(name))
        known[name] = [declared for index in indexes for declared in index.get(name, ())]
    return known[name]


def lookup(site: Site, node: Node) -> list[Declared]:
    """Everything that a plain or qualified name may mean, in any build. Errs towards more."""
    name = text(last_name(node))
    if node.type != "qualified_identifier":
        return lookup_name(site, name, site.origin or node)
    qualifier = re.sub(r"<.*>", "", compact(node)).replace(" ", "").split("::")[-2]
    everywhere = declarations_named(site.program, name)
    if not qualifier:
        return [declared for declared in everywhere if declared.scope is None]
    return [declared for declared in everywhere if qualifier in declared.owners[:2]]


def lookup_name(site: Site, name: str, at: Node) -> list[Declared]:
    function = site.program.function_at(site.file, at.start_byte, outermost=True)
    everywhere = declarations_named(site.program, name)
    nested = [of_variable(site, v) for v in function.scopes.named(name)] if function else []
    nested += [declared for declared in everywhere if declared.site.file is site.file]
    visible = sorted((d for d in nested if _is_visible(d, at)), key=_depth, reverse=True)
    found: list[Declared] = []
    for declared in visible:
        if found and found[-1].scope != declared.scope and any(_is_sure(d, at) for d in found):
            break
        found.append(declared)
    if any(_is_sure(declared, at) for declared in found):
        return found
    # A member may be inherited, or belong to a class that is defined elsewhere.
    in_class = bool(enclosing(at, CLASSES)) or (function is not None and _is_qualified(function))
    outer = [d for d in everywhere if d.scope is None or (in_class and d.is_member)]
    # A function may also be found through the types of its arguments.
    near = [d for d in outer if d.entity is Entity.FUNCTION or is_in_reach(site, at, d)]
    return found + (near or outer)


def is_in_reach(site: Site, at: Node, declared: Declared) -> bool:
    """False if it lies in a namespace that a bare name at `at` is never looked up in."""
    home = enclosing(declared.declaration, ("namespace_definition",))
    name = compact(field(home, "name")).rpartition("::")[2].strip()
    opened = _opened_namespaces(site.program)
    if not name or opened is None or name in opened or text(home).startswith("inline"):
        return True
    function = site.program.function_at(site.file, at.start_byte, outermost=True)
    here = Declared(Entity.VARIABLE, site, at, at, None).owners
    return name in here or (function is not None and name in function.qualifiers)


@per_program
def _opened_namespaces(program: Program) -> set[str] | None:
    """The names in every `using` and namespace alias; None if a macro opens a namespace."""
    if "namespace" in program.macros.names_behind(program.macros):
        return None
    pattern = re.compile(rb"\b(?:using\b[^;=]*|namespace\s+\w+\s*=[^;]*);")
    codes = (lex(program.project.read(path)).code for path in program.paths)
    return {
        name for code in codes for found in pattern.findall(code) for name in identifiers(found)
    }


def members(record: Declared) -> list[Declared]:
    """Its data members and member functions, in order, from every `#if` branch."""
    body = field(record.declaration, "body")
    nodes = walk(body, skip=("compound_statement",)) if body else ()
    found = (declared for node in nodes for _, declared in _declared_by(record.site, node))
    return [d for d in found if d.scope == body and d.entity in (Entity.VARIABLE, Entity.FUNCTION)]


def _is_qualified(function: Function) -> bool:
    written = field(function.declarator, "declarator")
    return written is not None and written.type == "qualified_identifier"


def _is_visible(declared: Declared, at: Node) -> bool:
    if declared.scope is None or not holds(declared.scope, at):
        return False
    return declared.is_member or declared.declarator.start_byte <= at.start_byte


def _depth(declared: Declared) -> int:
    return declared.scope.start_byte if declared.scope else 0


def _is_sure(declared: Declared, at: Node) -> bool:
    """Whether every build that holds `at` holds this declaration."""
    branch = declared.branch
    alternative = field(branch, "alternative")
    return branch is None or (holds(branch, at) and not (alternative and holds(alternative, at)))


@per_program
def _by_name(program: Program) -> dict[str, list[Declared]]:
    return {}


@per_program
def _indexes(program: Program) -> dict[Path, dict[str, list[Declared]]]:
    return {}


_LOCAL_TYPE = re.compile(rb"\b(?:typedef|using|enum|struct|class|union)\b")


def _index(program: Program, path: Path) -> dict[str, list[Declared]]:
    indexes = _indexes(program)
    if path not in indexes:
        site = Site(program, program.file(path))
        indexes[path] = defaultdict(list)
        for node in _declaring_nodes(site.file):
            for name, declared in _declared_by(site, node):
                indexes[path][name].append(declared)
    return indexes[path]


def _declaring_nodes(file: SourceFile) -> Iterator[Node]:
    pending = [file.root]
    while pending:
        node = pending.pop()
        yield node
        if node.type.endswith(("_statement", "_declarator", "_expression")) and (
            not _LOCAL_TYPE.search(file.code, node.start_byte, node.end_byte)
        ):
            continue
        pending += node.named_children[::-1]


def _declared_by(site: Site, node: Node) -> Iterator[tuple[str, Declared]]:
    for entity, name, declarator in _entities(node):
        if entity is Entity.TEMPLATE_PARAMETER:
            scope = node.parent and node.parent.parent
        else:
            scope = enclosing(node, ("compound_statement", "field_declaration_list"))
        is_local = scope is not None and scope.type == "compound_statement"
        if name and not (is_local and entity in (Entity.VARIABLE, Entity.FUNCTION)):
            yield text(last_name(name)), Declared(entity, site, node, declarator, scope)


def _entities(node: Node) -> Iterator[tuple[Entity, Node | None, Node]]:
    kind, name = node.type, field(node, "name")
    if kind in ("declaration", "field_declaration", "function_definition", "type_definition"):
        for declarator in node.children_by_field_name("declarator"):
            chain = declarator_chain(declarator)
            is_function = len(chain) > 1 and chain[-2].type == "function_declarator"
            entity = Entity.FUNCTION if is_function else Entity.VARIABLE
            yield Entity.ALIAS if kind == "type_definition" else entity, chain[-1], declarator
    elif kind in ("alias_declaration", "enumerator") and name:
        yield Entity.ALIAS if kind == "alias_declaration" else Entity.ENUMERATOR, name, name
    elif (kind in CLASSES or kind == "enum_specifier") and field(node, "body"):
        entity = Entity.RECORD if kind in CLASSES else Entity.ENUM
        if name and name.type == "template_type":
            name = field(name, "name")
        yield entity, name, node
    elif kind.endswith("parameter_declaration") and _is_template_parameter(node):
        written = field(node, "declarator")
        name = declarator_chain(written)[-1] if written else name or _last_child(node)
        yield Entity.TEMPLATE_PARAMETER, name, written or node


def _is_template_parameter(node: Node) -> bool:
    return node.parent is not None and node.parent.type == "template_parameter_list"


def _last_child(node: Node) -> Node | None:
    is_named = "type_parameter" in node.type and node.named_children
    return node.named_children[-1] if is_named else None
