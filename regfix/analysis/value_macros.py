"""Macros such as `MAX(a, b)`, which use their arguments as values and in no other way."""

import re

from tree_sitter import Node

from regfix.analysis import mathlib
from regfix.analysis.alternatives import is_overridable
from regfix.semantic.program import Program
from regfix.source.lexing import lex
from regfix.source.macros import Macro
from regfix.source.syntax import ancestors, callee_name

_ARITHMETIC = re.compile(rb"(?:[\w\s().,?:<>*/+-]|[<>=!]=|!|&&|\|\|)*")
_ADDS_OR_EQUATES = re.compile(rb"(?<![\d.][eE])[-+]|[=!]=")


def is_in_opaque_macro(program: Program, node: Node) -> bool:
    """Whether a macro around it may print its text, regroup it or give its names a new meaning."""
    names = (callee_name(a) for a in ancestors(node) if a.type == "call_expression")
    around = (name for name in names if name in program.macros or name == "assert")
    return not all(_is_value_macro(program, name) for name in around)


def only_selects_or_scales(program: Program, name: str) -> bool:
    """Whether it is a value macro with no sum and no test for equality in it."""
    bodies = (lex(macro.body).code for macro in _definitions_behind(program, name))
    return _is_value_macro(program, name) and not any(map(_ADDS_OR_EQUATES.search, bodies))


def _is_value_macro(program: Program, name: str) -> bool:
    macros = program.macros
    for used in macros.names_behind([name]):
        is_math = mathlib.is_overloaded(used) or mathlib.fixed_result(used) is not None
        if is_overridable(program, used) or not (used in macros or is_math):
            return False
    return all(map(_encloses_its_arguments, _definitions_behind(program, name)))


def _definitions_behind(program: Program, name: str) -> list[Macro]:
    macros = program.macros
    return [macro for used in macros.names_behind([name]) for macro in macros.definitions(used)]


def _encloses_its_arguments(macro: Macro) -> bool:
    code, parameters = lex(macro.body).code, macro.parameters or ()
    if not _ARITHMETIC.fullmatch(code) or not all(map(str.isidentifier, parameters)):
        return False
    for name in map(str.encode, parameters):
        enclosed = re.findall(rb"[(,]\s*%s(?=\s*[),])" % name, code)
        if len(enclosed) != len(re.findall(rb"\b%s\b" % name, code)):
            return False
    return True
