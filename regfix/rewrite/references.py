"""Makes a copy a `const` reference, for the rules that do."""

import re
from itertools import takewhile

from tree_sitter import Node

from regfix.semantic.call_graph import reach
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op, Sort, Storage, Trait
from regfix.semantic.program import Program
from regfix.semantic.tree import Node as Resolved
from regfix.semantic.tree import Symbol
from regfix.semantic.types import Kind
from regfix.semantic.variation import variation_of
from regfix.source.edit import Edit
from regfix.source.file import SourceFile
from regfix.source.lexing import identifiers
from regfix.source.syntax import field, text

_STEPS = (Op.MEMBER, Op.INDEX, Op.DEREFERENCE)
_PACKING = re.compile(rb"(?:__attribute__\s*\(|\[\[)[^;{}]*?packed|pragma\s+pack\b")


def _is_host_object(symbol: Symbol) -> bool:
    """Device code may copy a constant of the host, but not refer to it."""
    is_constant = symbol.storage is Storage.CONSTANT and Trait.ON_DEVICE not in symbol.traits
    is_object = symbol.type.kind in (Kind.RECORD, Kind.ARRAY)
    return symbol.sort is Sort.VARIABLE and is_constant and is_object


def can_be_referred_to(program: Program, place: Resolved) -> bool:
    """Whether it is an object that is aligned as its type asks, and that device code can reach."""
    if not place.is_place or place.type.volatile or place.op not in (*_STEPS, Op.NAME, Op.CALL):
        return False
    return may_be_bound(program, place)


def may_be_bound(program: Program, value: Resolved) -> bool:
    """Whether it lies neither in a constant of the host nor in a packed class."""
    inside = list(value.walk())
    if any(each.op is Op.NAME and _is_host_object(each.named) for each in inside):
        return False
    members = [each for each in inside if each.op is Op.MEMBER]
    return all(map(_is_aligned, members)) and not (members and _packs_in_some_build(program))


@derived
def compares_addresses(function: Function) -> bool:
    """Whether it or its callees could tell an object from its copy."""
    bodies = (body for each in reach(function) for body in instances_of(each).all)
    return any(map(_tells_address, (node for body in bodies for node in body.nodes)))


def const_edits(function: Function, file: SourceFile, declaration: Node) -> tuple[Edit, ...] | None:
    """None where a macro may hold a `const` in some builds, since a second one is an error."""
    declarator = field(declaration, "declarator")
    end = declarator.start_byte if declarator else declaration.end_byte
    words = identifiers(file.code[file.start_of(declaration) : end])
    if "const" in function.program.macros.names_behind(words - {"const"}):
        return None
    is_const = any(text(child) == "const" for child in declaration.children)
    return () if is_const else (Edit.insert(file.path, type_start(declaration), b"const "),)


def const_reference(
    function: Function, file: SourceFile, declaration: Node, name: Node | None
) -> tuple[Edit, ...] | None:
    if (const := const_edits(function, file, declaration)) is None:
        return None
    if name:
        return (*const, Edit.insert(file.path, name.start_byte, b"&"))
    *_, last = takewhile(lambda child: child.type != "=", declaration.children)
    return (*const, Edit.insert(file.path, last.end_byte, b" &"))


def type_start(declaration: Node) -> int:
    return next(n for n in declaration.children if n.type != "attribute_declaration").start_byte


def _is_aligned(member: Resolved) -> bool:
    outer, own = (each.type.innermost.alignment or 0 for each in (member.children[0], member))
    return outer >= own > 0 and Trait.MISALIGNED not in member.named.traits


@derived
def _packs_in_some_build(program: Program) -> bool:
    """Clang gives the offsets of one build."""
    branch_at = variation_of(program).branch_at
    places = ((p, at.start()) for p in program.paths for at in _PACKING.finditer(program.code(p)))
    return any(branch_at(*place) for place in places)


def _tells_address(node: Resolved) -> bool:
    pointers = [each for each in node.children if each.type.kind is Kind.POINTER]
    if node.op is Op.CAST:
        return bool(pointers) and node.type.kind is Kind.INT
    is_null = any(each.uncast.op is Op.CONSTANT for each in pointers)
    return node.op is Op.BINARY and len(pointers) == 2 and not is_null
