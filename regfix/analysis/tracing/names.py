"""What a program declares outside its functions' variables, by name, in every `#if` branch."""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from tree_sitter import Node

from regfix.semantic.function import CLASSES, Function
from regfix.semantic.program import Program, per_program
from regfix.source.file import SourceFile
from regfix.source.lexing import identifiers
from regfix.source.syntax import declarator_chain, field, last_name, text, walk

_TYPE_WORDS = (b"typedef", b"using", b"struct", b"class", b"union", b"enum")
_REFERENCE_PROTOTYPE = re.compile(rb"__device__[^;(){}=]*?\b(\w+)\s*\([^()&]*&[^()]*\)\s*;")
_TYPE_PARAMETERS = frozenset(
    {
        "type_parameter_declaration", "optional_type_parameter_declaration",
        "variadic_type_parameter_declaration",
    }
)  # fmt: skip


class Sort(Enum):
    ALIAS = auto()
    CLASS = auto()
    ENUM = auto()
    TYPE_PARAMETER = auto()
    # An enumerator, or a template's value parameter.
    CONSTANT = auto()
    MEMBER = auto()
    GLOBAL = auto()


@dataclass(frozen=True)
class Declared:
    sort: Sort
    # The node that has the `type`, or the class itself.
    node: Node
    declarator: Node | None = None
    # The class that it is a member of.
    owner: Node | None = None


class Names:
    """Ignores namespaces: a name means all that are spelled like it."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._files: dict[Path, _FileNames] = {}
        self._found: dict[str, list[Declared]] = {}
        self._within: dict[str, list[str]] = {}
        self._referring: dict[str, bool] = {}
        self._live: dict[str, bool] = {}

    def lookup(self, name: str, *sorts: Sort) -> list[Declared]:
        if name not in self._found:
            files = map(self._file, self._program.paths_naming(name))
            self._found[name] = [d for file in files for d in file.declared.get(name, ())]
        return [declared for declared in self._found[name] if declared.sort in sorts]

    @cached_property
    def conversions(self) -> list[Function]:
        """The conversion operators, which are called with no name in sight."""
        paths = self._program.paths_naming("operator")
        return [function for path in paths for function in self._file(path).conversions]

    @cached_property
    def classes(self) -> list[str]:
        words = ("struct", "class", "union")
        paths = dict.fromkeys(p for word in words for p in self._program.paths_naming(word))
        return sorted({name for path in paths for name in self._file(path).classes})

    def classes_within(self, name: str) -> list[str]:
        """A class, and those that its bases and members name, directly or not."""
        if name not in self._within:
            found, seen, pending = [], {name}, [name]
            while pending:
                current = pending.pop()
                if self.lookup(current, Sort.TYPE_PARAMETER):
                    found = self.classes
                    break
                for declared in self.lookup(current, Sort.CLASS, Sort.ALIAS):
                    parts = walk(declared.node, skip=("function_definition",))
                    named = {text(node) for node in parts if node.type == "type_identifier"}
                    pending += sorted(named - seen)
                    seen |= named
                    found += [current] if declared.sort is Sort.CLASS else []
            self._within[name] = list(dict.fromkeys(found))
        return self._within[name]

    def has_reference_members(self, name: str) -> bool:
        if name not in self._referring:
            self._referring[name] = any(
                node.type == "reference_declarator"
                for declared in self.lookup(name, Sort.CLASS)
                for node in walk(declared.node, skip=("function_definition", "parameter_list"))
            )
        return self._referring[name]

    @cached_property
    def reference_prototypes(self) -> set[str]:
        """The device functions that are declared to take a reference, as no math function does."""
        files = map(self._program.file, self._program.paths_naming("__device__"))
        return {name.decode() for f in files for name in _REFERENCE_PROTOTYPE.findall(f.code)}

    def has_live_defaults(self, name: str) -> bool:
        """Whether a member's default initializer uses a variable or function of the program."""
        if name not in self._live:
            bodies = (field(d.node, "body") or d.node for d in self.lookup(name, Sort.CLASS))
            members = (member for body in bodies for member in body.named_children)
            code = " ".join(
                text(v) for m in members for v in m.children_by_field_name("default_value")
            )
            self._live[name] = any(
                self._program.functions_named(word)
                or any("const" not in text(d.node) for d in self.lookup(word, Sort.GLOBAL))
                for word in self._program.macros.names_behind(identifiers(code.encode()))
            )
        return self._live[name]

    def _file(self, path: Path) -> "_FileNames":
        if path not in self._files:
            self._files[path] = _FileNames(self._program, self._program.file(path))
        return self._files[path]


@per_program
def names_of(program: Program) -> Names:
    return Names(program)


def class_name(node: Node | None) -> str:
    name = field(node, "name")
    return text(last_name(field(name, "name") or name))


class _FileNames:
    def __init__(self, program: Program, file: SourceFile) -> None:
        self.declared: dict[str, list[Declared]] = defaultdict(list)
        self.conversions: list[Function] = []
        self.classes: list[str] = []
        pending: list[tuple[Node, Node | None, bool]] = [(file.root, None, False)]
        while pending:
            node, owner, local = pending.pop()
            self._note(node, owner, local)
            if node.type == "function_definition" and (body := field(node, "body")):
                if _is_conversion(node):
                    self.conversions.append(Function(program, file, node, body))
                local = True
            if local and not owner:
                code = file.code[node.start_byte : node.end_byte]
                if not any(word in code for word in _TYPE_WORDS):
                    continue
            if node.type in CLASSES:
                owner = node
            elif node.type == "function_definition":
                owner = None
            elif node.type in ("initializer_list", "parameter_list"):
                continue
            pending += [(child, owner, local) for child in node.named_children]

    def _note(self, node: Node, owner: Node | None, local: bool) -> None:
        kind = node.type
        if kind == "type_definition":
            self._add_declarators(Sort.ALIAS, node, owner)
        elif kind == "field_declaration":
            self._add_declarators(Sort.MEMBER, node, owner)
        elif kind == "declaration" and not local:
            self._add_declarators(Sort.GLOBAL, node, owner)
        elif kind == "alias_declaration" and (written := field(node, "type")):
            alias = Declared(Sort.ALIAS, written, field(written, "declarator"))
            self.declared[text(field(node, "name"))].append(alias)
        elif kind in CLASSES and field(node, "body"):
            self.declared[class_name(node)].append(Declared(Sort.CLASS, node))
            self.classes.append(class_name(node))
        elif kind in ("enum_specifier", "enumerator"):
            sort = Sort.CONSTANT if kind == "enumerator" else Sort.ENUM
            self.declared[text(field(node, "name"))].append(Declared(sort, node))
        elif kind == "template_parameter_list":
            for parameter in node.named_children:
                if parameter.type not in _TYPE_PARAMETERS:
                    self._add_declarators(Sort.CONSTANT, parameter, None)
                elif parameter.named_children:
                    declared = Declared(Sort.TYPE_PARAMETER, parameter)
                    self.declared[text(parameter.named_children[0])].append(declared)

    def _add_declarators(self, sort: Sort, node: Node, owner: Node | None) -> None:
        for declarator in node.children_by_field_name("declarator"):
            chain = declarator_chain(declarator)
            if len(chain) < 2 or chain[-2].type != "function_declarator":
                name = text(last_name(chain[-1]))
                self.declared[name].append(Declared(sort, node, declarator, owner))


def _is_conversion(definition: Node) -> bool:
    name = last_name(field(definition, "declarator"))
    return name is not None and name.type == "operator_cast"
