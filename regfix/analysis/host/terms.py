"""Upper bounds of host integers, as text that is valid where a kernel is defined."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import product

from regfix.analysis.host.arithmetic import OPERATIONS, Term, combined
from regfix.analysis.host.naming import can_name_constant, can_name_macro, is_overridable
from regfix.analysis.host.templates import identity, template_values
from regfix.analysis.host.trace import Tracer
from regfix.analysis.host.values import (
    AXES,
    AtMost,
    Leaf,
    Unset,
    Written,
    declared_as,
    is_clamp,
    template_parameter,
)
from regfix.analysis.host.view import Site, Unproven
from regfix.semantic.function import Function
from regfix.semantic.types import builtin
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

# A larger right operand gives no smaller result.
_GROWING = ("*", "+", "<<")
_LITERAL = re.compile(r"(0[xX][\da-fA-F]+|0[bB][01]+|0|[1-9]\d*)[uUlL]*")
_MOST_TERMS = 64
_DEEPEST = 40


class UnknownError(Exception):
    """Its message is a reason, as `Unproven` holds one."""


class Evaluator:
    """Gives every value that an expression may have, or raises `UnknownError`."""

    def __init__(self, kernel: Function, tracer: Tracer, renamed: Mapping[object, str]) -> None:
        """`renamed` has the kernel's template parameters, by the argument that a launch gives."""
        self.tracer = tracer
        self._kernel = kernel
        self._renamed = renamed
        self._known: dict[Site, list[Term] | Unproven] = {}
        self._depth = 0

    def terms(self, site: Site) -> list[Term]:
        if site not in self._known:
            self._known[site] = Unproven(f"the value at {site.where} depends on itself")
            self._depth += 1
            try:
                if self._depth > _DEEPEST:
                    raise _unknown(site)
                leaves = self.tracer.sources(site)
                self._known[site] = _distinct(term for leaf in leaves for term in self.of(leaf))
            except UnknownError as error:
                self._known[site] = Unproven(str(error))
            self._depth -= 1
        if isinstance(found := self._known[site], Unproven):
            raise UnknownError(found.reason)
        return found

    def of(self, leaf: Leaf) -> list[Term]:
        if isinstance(leaf, Unproven):
            raise UnknownError(leaf.reason)
        if isinstance(leaf, Unset):
            return [Term.number(1 if leaf.path and leaf.path[-1] in AXES else 0)]
        if isinstance(leaf, AtMost):
            return _inexact(self.terms(leaf.site))
        if not isinstance(leaf, Written) or not set(leaf.path) <= set(AXES):
            raise _unknown(leaf.site)
        name = self._renamed.get(leaf.site) or self._renamed.get(identity(leaf))
        try:
            found = self._written(leaf.site)
        except UnknownError:
            if not name:
                raise
            found = [Term.number(0)]
        if set(leaf.path) - {"x"}:
            return [Term.number(1)]  # a number is a `dim3` with one axis
        if name:
            return [Term(t.value * t.is_exact, name, is_fixed=False, is_open=True) for t in found]
        return found

    def _written(self, site: Site) -> list[Term]:
        node = site.node
        if match := _LITERAL.fullmatch(text(node).replace("'", "")):
            return [Term.number(int(match[1], 0))]
        if node.type == "binary_expression" and operator(node) in OPERATIONS:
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
        if node.type == "sizeof_expression":
            kind = builtin(compact(node).removeprefix("sizeof").strip("( )"))
            if kind and kind.size:
                return [Term.number(kind.size)]
        if node.type in ("identifier", "type_identifier", "qualified_identifier"):
            return self._named(site)
        raise _unknown(site)

    def _binary(self, site: Site) -> list[Term]:
        sign = operator(site.node)
        sides = [site.at(field(site.node, name) or site.node) for name in ("left", "right")]
        if any(_splits_up(side, sign) for side in sides):
            raise UnknownError(f"a macro at {site.where} has no parentheses around its value")
        try:
            right = self.terms(sides[1])
            if sign not in _GROWING and not all(term.is_exact and term.value for term in right):
                raise _unknown(site)
        except UnknownError:
            if sign not in ("/", ">>"):
                raise
            return _inexact(self.terms(sides[0]))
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
            return _distinct(t for given in template_values(site) for t in self._given(given))
        found = declared_as(site)
        given = [d.name.at(d.initializer) for d in found if d.initializer and d.is_constant]
        if not found or len(given) < len(found):
            raise _unknown(site)
        terms = _distinct(term for initializer in given for term in self.terms(initializer))
        if not can_name_constant(self._kernel, site, found):
            return terms
        is_optional = any(enclosing(d.declaration, CONDITIONAL_DIRECTIVES) for d in found)
        is_fixed = len(terms) == 1 and terms[0].is_fixed and (len(found) == 1 or not is_optional)
        return [Term(t.value, name, is_fixed, t.is_exact, is_open=t.is_open) for t in terms]

    def _given(self, argument: Site | Unproven) -> list[Term]:
        return self.terms(argument) if isinstance(argument, Site) else self.of(argument)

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
        terms: list[Term] = []
        error = _unknown(site)
        for macro in given:
            try:
                terms += self.terms(_body(site, macro))
            except UnknownError as unknown:
                error, is_open = unknown, True  # only a `-D` flag may give that body a value
        if not terms:
            raise error
        is_fixed = len(definitions) == len(terms) == 1 and terms[0].is_fixed and not is_open
        is_loose = any(_is_loose(macro) for macro in definitions)
        is_open = is_open or any(term.is_open for term in terms)
        return _distinct(
            Term(t.value, name, is_fixed, t.is_exact, is_loose, is_open) for t in terms
        )


def _body(use: Site, macro: Macro) -> Site:
    """The macro's value as an expression, on the line of its use."""
    code = b"\n" * (use.line - 1) + b"int value = (" + macro.body + b");"
    file = SourceFile(use.file.path, code, use.view.dialect)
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
