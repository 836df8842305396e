"""Upper bounds of host integers, as text that is valid where a kernel is defined."""

import operator as arithmetic
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product

from regfix.analysis.function import Function
from regfix.analysis.host.calls import calls_of
from regfix.analysis.host.declarations import template_parameters
from regfix.analysis.host.naming import can_name_constant, can_name_macro, is_overridable
from regfix.analysis.host.trace import Tracer
from regfix.analysis.host.values import (
    AXES,
    Leaf,
    Unset,
    Written,
    declared_as,
    is_clamp,
    template_parameter,
)
from regfix.analysis.host.view import Site, Unproven
from regfix.analysis.host.writes import Path
from regfix.source.decorations import BUILT_IN_DISGUISES
from regfix.source.file import SourceFile
from regfix.source.macros import Macro
from regfix.source.syntax import (
    CONDITIONAL_DIRECTIVES,
    arguments,
    callee_name,
    compact,
    enclosing,
    field,
    find,
    operator,
    text,
)

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "*": arithmetic.mul,
    "+": arithmetic.add,
    "<<": lambda a, b: a << min(b, 64),
    "/": arithmetic.floordiv,
    "%": arithmetic.mod,
    "-": arithmetic.sub,
    ">>": arithmetic.rshift,
    "&": arithmetic.and_,
}
# A larger right operand gives no smaller result.
_GROWING = ("*", "+", "<<")
_LITERAL = re.compile(r"(0[xX][\da-fA-F]+|0[bB][01]+|0|[1-9]\d*)[uUlL]*")
_MOST_TERMS = 64


class UnknownError(Exception):
    """Its message is a reason, as `Unproven` holds one."""


@dataclass(frozen=True)
class Term:
    # In this build.
    value: int
    text: str
    # False where another build or instantiation may give the text another value.
    is_fixed: bool = True
    # False where the value itself may be smaller.
    is_exact: bool = True
    # Whether the text needs parentheses as an operand.
    is_loose: bool = False

    @classmethod
    def number(cls, value: int) -> "Term":
        return cls(value, str(value))

    @property
    def operand(self) -> str:
        return f"({self.text})" if self.is_loose else self.text


def combined(left: Term, sign: str, right: Term) -> Term:
    if sign == "*" and "1" in (left.text, right.text):
        kept = right if left.text == "1" else left
        return replace(kept, is_exact=left.is_exact and right.is_exact)
    value = _OPERATIONS[sign](left.value, right.value)
    is_product = sign == "*" and all(re.fullmatch(r"[\w:* ]+", t.text) for t in (left, right))
    sides = [t.text if is_product and "*" in t.text else t.operand for t in (left, right)]
    is_number = left.text.isdigit() and right.text.isdigit()
    return Term(
        value,
        str(value) if is_number else f" {sign} ".join(sides),
        is_fixed=left.is_fixed and right.is_fixed,
        is_exact=left.is_exact and right.is_exact,
        is_loose=not is_number,
    )


class Evaluator:
    """Gives every value that an expression may have, or raises `UnknownError`."""

    def __init__(self, kernel: Function) -> None:
        self.tracer = Tracer(pointers=False)
        self._kernel = kernel
        self._active: set[tuple[Site, Path]] = set()
        # Template parameters of the kernel, by the argument that a launch gives them.
        self.renamed: Mapping[object, str] = {}

    def terms(self, site: Site, path: Path = ()) -> list[Term]:
        if (site, path) in self._active or len(self._active) > _MOST_TERMS:
            raise UnknownError(f"the value at {site.where} depends on itself")
        self._active.add((site, path))
        try:
            return _distinct(t for leaf in self.tracer.sources(site, path) for t in self.of(leaf))
        finally:
            self._active.remove((site, path))

    def of(self, leaf: Leaf) -> list[Term]:
        if isinstance(leaf, Unproven):
            raise UnknownError(leaf.reason)
        if isinstance(leaf, Unset):
            return [Term.number(1 if leaf.path and leaf.path[-1] in AXES else 0)]
        if not isinstance(leaf, Written) or not set(leaf.path) <= set(AXES):
            raise _unknown(leaf.site)
        found = self._written(leaf.site)
        if set(leaf.path) - {"x"}:
            return [Term.number(1)]  # a number is a `dim3` with one axis
        if name := self.renamed.get(identity(leaf)):
            return [Term(term.value, name, is_fixed=False) for term in found]
        return found

    def _written(self, site: Site) -> list[Term]:
        node = site.node
        if match := _LITERAL.fullmatch(text(node).replace("'", "")):
            return [Term.number(int(match[1], 0))]
        if node.type == "binary_expression" and operator(node) in _OPERATIONS:
            return self._binary(site)
        if node.type == "conditional_expression":
            sides = [site.at(field(node, name) or node) for name in ("consequence", "alternative")]
            if is_clamp(node):
                return self._smallest(sides)
            return _distinct(term for side in sides for term in self.terms(side))
        if node.type == "call_expression" and len(arguments(node)) == 2:
            sides = [site.at(argument) for argument in arguments(node)]
            if callee_name(node) == "min":
                return self._smallest(sides)
            if callee_name(node) == "max":
                return _inexact(term for side in sides for term in self.terms(side))
        if node.type in ("identifier", "type_identifier", "qualified_identifier"):
            return self._named(site)
        raise _unknown(site)

    def _binary(self, site: Site) -> list[Term]:
        sign = operator(site.node)
        sides = [site.at(field(site.node, name) or site.node) for name in ("left", "right")]
        if any(_splits_up(side, sign) for side in sides):
            raise UnknownError(f"a macro at {site.where} has no parentheses around its value")
        right = self.terms(sides[1])
        if sign not in _GROWING and not all(term.is_exact for term in right):
            raise _unknown(site)
        if sign in ("/", "%") and not all(term.value for term in right):
            raise _unknown(site)
        left = self.terms(sides[0])
        if sign in ("%", "&") and not all(term.is_exact for term in left):
            return _inexact(right)
        found = _distinct(combined(a, sign, b) for a, b in product(left, right))
        # An unsigned difference that may go below zero wraps round.
        if any(term.value < 0 or (sign == "-" and not term.is_exact) for term in found):
            raise _unknown(site)
        return found

    def _smallest(self, sides: list[Site]) -> list[Term]:
        known, error = [], _unknown(sides[0])
        for side in sides:
            try:
                known.append(self.terms(side))
            except UnknownError as unknown:
                error = unknown
        if not known:
            raise error
        least = min(known, key=lambda terms: max(term.value for term in terms))
        is_plain = all(len(terms) == 1 and terms[0].is_fixed for terms in known)
        is_exact = len(known) == 2 and is_plain and all(terms[0].is_exact for terms in known)
        return least if is_exact else _inexact(least)

    def _named(self, site: Site) -> list[Term]:
        name = compact(site.node)
        if name in site.view.macros:
            return self._macro(site, name)
        if template_parameter(site):
            return _distinct(t for given in _template_arguments(site) for t in self.terms(given))
        found = declared_as(site)
        given = [d.name.at(d.initializer) for d in found if d.initializer and d.is_constant]
        if not found or len(given) < len(found):
            raise _unknown(site)
        terms = _distinct(term for initializer in given for term in self.terms(initializer))
        if not can_name_constant(self._kernel, site, found):
            return terms
        is_optional = any(enclosing(d.declaration, CONDITIONAL_DIRECTIVES) for d in found)
        is_fixed = len(terms) == 1 and terms[0].is_fixed and (len(found) == 1 or not is_optional)
        return [Term(t.value, name, is_fixed, t.is_exact) for t in terms]

    def _macro(self, site: Site, name: str) -> list[Term]:
        definitions = site.view.macros.definitions(name)
        is_open = any(is_overridable(site.view, macro) for macro in definitions)
        if not can_name_macro(self._kernel, site, name):
            if is_open:
                raise UnknownError(
                    f"a build may set `{name}`, which cannot be named where the kernel is defined"
                )
            return _distinct(t for m in definitions for t in self.terms(_body(site, m)))
        given = [macro for macro in definitions if macro.span is None] or definitions
        terms, error = [], _unknown(site)
        for macro in given:
            try:
                terms += self.terms(_body(site, macro))
            except UnknownError as unknown:
                error = unknown  # such as a body that only a `-D` flag gives a value
        if not terms:
            raise error
        is_fixed = len(definitions) == len(terms) == 1 and terms[0].is_fixed and not is_open
        is_loose = any(_is_loose(macro) for macro in definitions)
        return _distinct(Term(t.value, name, is_fixed, t.is_exact, is_loose) for t in terms)


def identity(leaf: Written) -> object:
    """The same for two constant expressions that are sure to be equal."""
    site = leaf.site
    is_word = re.fullmatch(r"\w+", text(site.node))
    return (site.function, site.calls, text(site.node)) if is_word else site


def template_arguments(callee: Site) -> list[Site]:
    listed = next(find(callee.node, "template_argument_list"), None)
    is_last = listed is not None and listed.end_byte == callee.node.end_byte
    return [callee.at(node) for node in listed.named_children] if listed and is_last else []


def _template_arguments(site: Site) -> Iterator[Site]:
    template, position = template_parameter(site) or (None, 0)
    function = site.function
    if not function or function.template != template:
        raise UnknownError(f"`{text(site.node)}` at {site.where} is a class's template parameter")
    calls = calls_of(function)
    if calls.gap and not site.calls:
        raise UnknownError(calls.gap.reason)
    default = field(template_parameters(template)[position][1], "default_value")
    is_deducible = any(
        re.search(rf"\b{text(site.node)}\b", text(node)) for node in function.parameter_nodes
    )
    for call in site.calls[-1:] or calls.seen:
        callee = call.site.at(field(call.site.node, "function") or call.site.node)
        given = template_arguments(callee if call.callee == call.site else call.callee)
        if position < len(given):
            yield given[position]
        elif default and not is_deducible:
            yield site.at(default)
        else:
            raise UnknownError(f"`{text(site.node)}` is deduced at {call.site.where}")


def _body(use: Site, macro: Macro) -> Site:
    """The macro's value as an expression, on the line of its use."""
    code = b"\n" * (use.line - 1) + b"int value = (" + macro.body + b");"
    file = SourceFile(use.file.path, code, use.view.dialect, BUILT_IN_DISGUISES)
    value = next(find(file.root, "parenthesized_expression"), None)
    behind = use.view.macros.names_behind([macro.name])
    is_local = use.function and any(use.function.scopes.named(name) for name in behind)
    if not value or file.root.has_error or macro.parameters is not None or is_local:
        raise _unknown(use)
    return Site(use.view, file, value)


def _is_loose(macro: Macro) -> bool:
    inner = macro.body
    while (opened := re.sub(rb"\([^()]*\)", b"x", inner)) != inner:
        inner = opened
    return not re.fullmatch(rb"\w+", inner)


def _splits_up(operand: Site, sign: str) -> bool:
    """Whether an operator would bind to just a part of a macro's value, as in `N * 2`."""
    macros = operand.view.macros
    names = macros.names_behind([text(operand.node)])
    loose = [m for name in names for m in macros.definitions(name) if _is_loose(m)]
    is_direct = any(macro.name == text(operand.node) for macro in loose) or all(
        not m.body.startswith(b"(") for m in macros.definitions(text(operand.node))
    )
    return is_direct and any(sign != "*" or re.search(rb"[^\w\s*()]", m.body) for m in loose)


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found = list(dict.fromkeys(terms))
    if len(found) > _MOST_TERMS:
        raise UnknownError("it can have too many values")
    return found


def _inexact(terms: Iterable[Term]) -> list[Term]:
    return _distinct(replace(term, is_exact=False) for term in terms)


def _unknown(site: Site) -> UnknownError:
    written = compact(site.node)
    shown = written if len(written) <= 40 else written[:37] + "..."
    return UnknownError(f"`{shown}` at {site.where} is not a known constant")
