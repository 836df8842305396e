"""What the macros in and around an expression do to its text, which decides if it can be edited."""

import re

from tree_sitter import Node

from regfix.semantic.declared_names import definitions_behind
from regfix.semantic.function import Function
from regfix.semantic.instances import home_model
from regfix.semantic.program import Program
from regfix.semantic.variation import variation_of
from regfix.source.lexing import identifiers, lex
from regfix.source.macros import Macro
from regfix.source.syntax import ancestors, callee_name

_ARITHMETIC = re.compile(rb"(?:[\w\s().,?:<>*/+-]|[<>=!]=|!|&&|\|\|)*")
_ADDS_OR_EQUATES = re.compile(rb"(?<![\d.][eE])[-+]|[=!]=")
_BRACKETED = re.compile(rb"\([^()]*\)|\[[^][]*\]")
# A sign or a cast, then a name or a number, with members, calls and subscripts.
_ATOMIC = re.compile(rb"[-+~!*&@\s]*(?:(?:\d[\d.]*[eE][-+])?[\w.:]+|->|@|\s)*")


def macros_in(program: Program, node: Node) -> set[str]:
    macros = program.macros
    return {name for name in macros.names_behind(identifiers(node.text or b"")) if name in macros}


def has_loose_macro(program: Program, node: Node) -> bool:
    """Whether a macro in it, such as `#define N 2 + 1`, may make it group unlike its tree."""
    definitions = (m for name in macros_in(program, node) for m in program.macros.definitions(name))
    return any(map(is_loose, definitions))


def is_loose(macro: Macro) -> bool:
    code = lex(macro.body).code
    while (shorter := _BRACKETED.sub(b"@", code)) != code:
        code = shorter
    return not _ATOMIC.fullmatch(code) or code.strip().decode() in (macro.parameters or ())


def is_macro_use(function: Function, call: Node) -> bool:
    """A library's are known by being used as macros in the file that clang read."""
    is_own = callee_name(call) in function.program.macros
    return is_own or (function.file.path, call.start_byte) in home_model(function).macro_uses


def in_macro_argument(function: Function, node: Node) -> bool:
    return bool(_macros_around(function, node))


def is_in_opaque_macro(function: Function, node: Node) -> bool:
    """Whether a macro around it may print its text, regroup it or give its names a new meaning."""
    return not all(
        _is_value_macro(function.program, name) for name in _macros_around(function, node)
    )


def only_selects_or_scales(program: Program, name: str) -> bool:
    """Whether it is a macro like `MAX(a, b)`, with no sum and no test for equality in it."""
    bodies = (lex(macro.body).code for macro in definitions_behind(program.macros, name))
    return _is_value_macro(program, name) and not any(map(_ADDS_OR_EQUATES.search, bodies))


def _macros_around(function: Function, node: Node) -> list[str]:
    around = (each for each in ancestors(node) if each != function.macro_use)
    calls = (each for each in around if each.type == "call_expression")
    return [callee_name(call) for call in calls if is_macro_use(function, call)]


def _is_value_macro(program: Program, name: str) -> bool:
    """Whether it uses its arguments as values, and in no other way."""
    macros, variation = program.macros, variation_of(program)
    used = macros.names_behind([name])
    if name not in macros or not used.isdisjoint(variation.overridable):
        return False
    # A name of the program's own in it could be a variable or a type that an edit would meet.
    if any(each not in macros and each in variation.declared for each in used):
        return False
    return all(map(_encloses_its_arguments, definitions_behind(program.macros, name)))


def _encloses_its_arguments(macro: Macro) -> bool:
    code, parameters = lex(macro.body).code, macro.parameters or ()
    if not _ARITHMETIC.fullmatch(code) or not all(map(str.isidentifier, parameters)):
        return False
    for name in map(str.encode, parameters):
        enclosed = re.findall(rb"[(,]\s*%s(?=\s*[),])" % name, code)
        if len(enclosed) != len(re.findall(rb"\b%s\b" % name, code)):
            return False
    return True
