"""The other declarations of a function, which must change when its signature does."""

import re
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.host.declarations import declared_function, parameters_of, signature
from regfix.semantic.function import Function, per_function
from regfix.source.file import SourceFile
from regfix.source.syntax import enclosing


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


@per_function
def prototypes_of(function: Function) -> list[Prototype]:
    """Those in its own translation unit, without the ones that belong to an overload."""
    program = function.program
    overloads = [f for f in program.functions_named(function.name) if f is not function]
    theirs = {signature(f.declarator) for f in overloads} - {signature(function.declarator)}
    word = re.compile(rb"\b%b\b" % re.escape(function.name.encode()))
    found = []
    for file in map(program.file, program.paths_naming(function.name)):
        for match in word.finditer(file.code):
            name = file.root.descendant_for_byte_range(*match.span())
            declarator = declared_function(name) if name else None
            owner = enclosing(declarator, _OWNERS) if declarator else None
            if declarator and owner and owner.type != "function_definition":
                found.append(Prototype(file, owner, declarator))
    count = len(function.parameter_nodes)
    return [
        p for p in found if len(p.parameters) == count and signature(p.declarator) not in theirs
    ]


_OWNERS = ("declaration", "field_declaration", "template_instantiation", "function_definition")
