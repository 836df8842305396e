"""The other declarations of a function, which must change when its signature does."""

import re
from dataclasses import dataclass

from tree_sitter import Node

from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.instances import home_model
from regfix.semantic.model import Model
from regfix.semantic.program import Program
from regfix.semantic.scopes import parameters_of
from regfix.semantic.variation import variation_of
from regfix.source.file import SourceFile
from regfix.source.syntax import declared_function, enclosing

_OWNERS = ("declaration", "field_declaration", "template_instantiation", "function_definition")


@dataclass(frozen=True)
class Prototype:
    file: SourceFile
    # A declaration, or an explicit instantiation.
    node: Node
    declarator: Node

    @property
    def parameters(self) -> list[Node]:
        return parameters_of(self.declarator)

    @property
    def is_instantiation(self) -> bool:
        return self.node.type == "template_instantiation"


@derived
def prototypes_of(function: Function) -> list[Prototype]:
    """In its own unit. One that clang did not read counts if it has as many parameters."""
    program, declared = function.program, home_model(function).declarations
    own = declared.get((function.file.path, (function.name_node or function.node).start_byte))
    found = []
    for path, offset in program.occurrences(function.name):
        file = program.file(path)
        name = file.root.descendant_for_byte_range(offset, offset + len(function.name))
        declarator = declared_function(name) if name else None
        owner = enclosing(declarator, _OWNERS) if declarator else None
        is_ours = declared.get((path, offset), own) == own
        if declarator and owner and owner.type != "function_definition" and is_ours:
            found.append(Prototype(file, owner, declarator))
    return [each for each in found if len(each.parameters) == len(function.parameter_nodes)]


def is_overloaded(function: Function, name: str) -> bool:
    """Whether its unit has several of the project's functions of this name."""
    defined = len(function.program.functions_named(name))
    return defined + count_undefined(function, name) > 1


def count_undefined(function: Function, name: str) -> int:
    """Those of which its unit has only a prototype. All operators count as one name."""
    return _undefined(function.program, home_model(function), re.split(r"\W", name)[0])


@derived
def _undefined(program: Program, model: Model, word: str) -> int:
    places = program.occurrences(word) if word else ()
    declared = {model.declarations[place] for place in places if place in model.declarations}
    return len(declared - {each.number for each in model.written})


def has_attribute(kernel: Function, *names: str) -> bool:
    """Anywhere: behind a macro, under an `#if` or on a prototype too."""
    return not (kernel.specifiers | words_on_prototypes(kernel)).isdisjoint(names)


def words_on_prototypes(function: Function) -> set[str]:
    words: set[str] = set()
    for prototype in prototypes_of(function):
        start, end = prototype.file.start_of(prototype.node), prototype.node.end_byte
        words.update(*(found.words for found in prototype.file.decorations_in(start, end)))
    return words


def has_hidden_prototype(function: Function) -> bool:
    """Whether clang sees a declaration that cannot be edited, as one that a macro makes."""
    declared = home_model(function).declarations
    own = declared.get((function.file.path, (function.name_node or function.node).start_byte))
    return sum(each == own for each in declared.values()) > len(prototypes_of(function)) + 1


def is_specialised(function: Function) -> bool:
    """Of a template and its explicit specialisations, which share attributes and signatures."""
    name = function.name.partition("<")[0]
    return function.template is not None and name in variation_of(function.program).specialised
