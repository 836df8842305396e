"""What a piece of code may be in different builds, and where knowledge of that ends."""

import re
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import lru_cache
from itertools import product
from typing import TypeVar

from tree_sitter import Node

from regfix.analysis.declarations import Declared, Entity, Site, declarations_named, lookup_name
from regfix.gpu.targets import Dialect
from regfix.semantic.program import Program, per_program
from regfix.source.file import parse_fragment
from regfix.source.lexing import DIRECTIVE, identifiers, lex
from regfix.source.syntax import field, text

_MOST_ALTERNATIVES = 32
_NOT_ATOMIC = frozenset(
    {"binary_expression", "conditional_expression", "assignment_expression", "comma_expression"}
)
# Headers define these only where the library has not.
_LIBRARY_CONSTANT = re.compile(r"M_(?:PI|PI_[24]|[12]_PI|E|LN2|LN10|SQRT2|SQRT1_2)")


class Gap(IntEnum):
    """Stands in for an answer. Where several meet, the greatest wins."""

    # Whatever a `-D` flag or a template argument makes it.
    OPEN = 1
    # Beyond what the syntax shows; libclang may know.
    UNKNOWN = 2
    # Known not to be a constant.
    RUNTIME = 3


Item = TypeVar("Item")
Result = TypeVar("Result")
UNKNOWN = frozenset({Gap.UNKNOWN})
OPEN = frozenset({Gap.OPEN})
RUNTIME = frozenset({Gap.RUNTIME})


def combine(
    operation: Callable[..., Result | None], *operands: Iterable[object]
) -> frozenset[Result | Gap]:
    """`operation` on every choice of operands. None from it means unknown."""
    results: set[Result | Gap] = set()
    for choice in product(*operands):
        gaps = [item for item in choice if isinstance(item, Gap)]
        result = max(gaps) if gaps else operation(*choice)
        results.add(Gap.UNKNOWN if result is None else result)
        if len(results) > _MOST_ALTERNATIVES:
            return UNKNOWN
    return frozenset(results)


def either(alternatives: Iterable[frozenset[Item | Gap]]) -> frozenset[Item | Gap]:
    return frozenset(item for items in alternatives for item in items) or UNKNOWN


def known(alternatives: Iterable[Item | Gap]) -> list[Item]:
    return [item for item in alternatives if not isinstance(item, Gap)]


def certain(alternatives: frozenset[Item | Gap]) -> Item | None:
    return next(iter(known(alternatives)), None) if len(alternatives) == 1 else None


def is_overridable(program: Program, name: str) -> bool:
    """Whether a `-D` flag may define it, as in `#ifndef N`, `#define N 4`."""
    if any(macro.span is None for macro in program.macros.definitions(name)):
        return True
    return name in _tested_names(program) and not _LIBRARY_CONSTANT.fullmatch(name)


@per_program
def _tested_names(program: Program) -> set[str]:
    tested = set()
    for path in program.paths:
        for directive in DIRECTIVE.finditer(lex(program.project.read(path)).code):
            if directive[2].endswith(b"def"):
                tested |= identifiers(directive[1])
            elif directive[2].endswith(b"if"):
                tested |= {n.decode() for n in re.findall(rb"defined[\s(]*(\w+)", directive[1])}
    macros = program.macros
    return {name for name in tested if all(macro.conditional for macro in macros.definitions(name))}


def macros_in(program: Program, node: Node) -> set[str]:
    macros = program.macros
    return {name for name in macros.names_behind(identifiers(node.text or b"")) if name in macros}


def through_macros(
    site: Site,
    node: Node,
    evaluate: Callable[[Site, Node], frozenset[Item | Gap]],
    *,
    is_type: bool = False,
) -> frozenset[Item | Gap]:
    """Evaluates each expansion of an expression, or of a type, which becomes a type descriptor."""
    program, inner = site.program, site.inside(node)
    form = b"static_cast<%s>(0)" if is_type else b"_ = (%s)"
    results: list[frozenset[Item | Gap]] = []
    for expansion in program.macros.expansions(node.text or b"") or ():
        parsed = _fragment(form % expansion, program.dialect, is_type)
        results.append(evaluate(inner, parsed) if parsed else UNKNOWN)
    for name in macros_in(program, node):
        # It may be defined too late, undefined again, or not at all in some builds.
        if lookup_name(site, name, inner.origin or node):
            return UNKNOWN
        if is_overridable(program, name):
            results.append(OPEN if results else UNKNOWN)
    return either(results)


@lru_cache(maxsize=4096)
def _fragment(statement: bytes, dialect: Dialect, is_type: bool) -> Node | None:
    block = parse_fragment(statement, dialect)
    if not block or block.named_children[0].type != "expression_statement":
        return None
    expression = block.named_children[0].named_children[0]
    if not is_type:
        return field(expression, "right")
    listed = field(field(expression, "function"), "arguments")
    descriptor = listed.named_children[0] if listed and listed.named_children else None
    return descriptor if descriptor and descriptor.type == "type_descriptor" else None


def has_loose_macro(program: Program, node: Node) -> bool:
    """Whether a macro in it, such as `#define N 2 + 1`, may make it group unlike its tree."""
    for name in macros_in(program, node):
        for macro in program.macros.definitions(name):
            parsed = _fragment(b"_ = (%s)" % macro.body, program.dialect, False)
            top = parsed.named_children[0] if parsed and parsed.named_children else None
            if top and (top.type in _NOT_ATOMIC or text(top) in (macro.parameters or ())):
                return True
    return False


def varies_between_builds(site: Site, node: Node, *, with_values: bool = False) -> bool:
    """Whether anything that its type, or also its value, rests on is chosen by the preprocessor."""
    program = site.program
    code = node.text or b""
    # An element's type does not depend on its index.
    if not with_values and node.type.endswith("_expression"):
        code = re.sub(rb"\[[^][]*\]", b"", code)
    pending = [(site, node, name) for name in identifiers(code)]
    seen: set[object] = set()
    while pending:
        place, at, written = pending.pop()
        for name in program.macros.names_behind([written]):
            bodies = {macro.body for macro in program.macros.definitions(name)}
            found = lookup_name(place, name, at) or declarations_named(program, name)
            branches = {declared.branch for declared in found}
            if len(bodies) > 1 or len(branches) > 1 or is_overridable(program, name):
                return True
            for declared in set(found) - seen:
                seen.add(declared)
                code = _basis(declared, with_values)
                if b"#" in code:
                    return True
                pending += [(declared.site, declared.declarator, n) for n in identifiers(code)]
    return False


def _basis(declared: Declared, with_values: bool) -> bytes:
    """The code that decides what a declared name is."""
    node, code = declared.declaration, declared.site.file.code
    if declared.entity is Entity.ENUMERATOR and node.parent:
        node = node.parent
    is_deduced = "auto" in text(field(node, "type"))
    tail = None if with_values or is_deduced else declared.initializer
    if declared.entity is Entity.FUNCTION or node.type == "for_range_loop":
        tail = None if with_values or (is_deduced and tail is None) else field(node, "body")
    return code[node.start_byte : tail.start_byte if tail else node.end_byte]
