"""Whether a constant that other code uses can be named, and means the same, at a kernel."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from regfix.analysis.host.terms import Term
from regfix.analysis.host.values import Constant, Site
from regfix.semantic.declared_names import declared_in, definitions_behind, opened_in
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op, Sort, Trait
from regfix.semantic.macro_arguments import is_loose
from regfix.semantic.program import Program
from regfix.semantic.queries import is_only_folded
from regfix.semantic.tree import Symbol
from regfix.semantic.variation import TARGET_MACROS, variation_of
from regfix.source.lexing import identifiers

# The host and the device are compiled apart, and these differ between the two.
_PASSES = re.compile(r"__(?:CUDA_ARCH|HIP_ARCH|HIP_DEVICE|SYCL_DEVICE_ONLY|AMDGCN|NVPTX|gfx|GFX)")
_ARGUMENTS = re.compile(rb"(?<=\w)\((?:[^()]|\([^()]*\))*\)")
_SEPARATES = re.compile(rb"[,;{}]")
_MOST_UNITS, _LONGEST_NAME = 32, 80


def is_whole_macro(site: Site) -> bool:
    """Whether the expression is all that a macro at its place expands to."""
    node, macros = site.node, site.program.macros
    if node.end - node.start > _LONGEST_NAME or site.text not in macros:
        return False
    parent = node.parent
    while parent and (parent.start, parent.end) == (node.start, node.end):
        if parent.op not in (Op.CAST, Op.CONSTRUCT) or parent.detail:
            return False
        parent = parent.parent
    behind = definitions_behind(macros, site.text)
    if any(_SEPARATES.search(_ARGUMENTS.sub(b"", macro.body)) for macro in behind):
        return False
    return not (parent and parent.op is Op.BINARY and any(map(is_loose, behind)))


def named_term(kernel: Function, constant: Constant) -> Term | None:
    site = constant.site
    if not constant.is_named or constant.number is None or not site.body.span:
        return None
    # Device code may not call a `constexpr` function of the host, even for an array's length.
    if any(node.op is Op.CALL for node in site.node.walk()):
        return None
    program, macros, text = site.program, site.program.macros, site.text
    mentioned = (each for at, each in site.body.mentions if site.node.start <= at < site.node.end)
    is_macro = text in macros
    symbols = [s for s in mentioned if s.sort is not Sort.TYPE or (is_macro and not s.is_library)]
    if not is_macro and site.node.op is Op.NAME:
        # A variable template's name is no value without its arguments.
        if text.endswith(">"):
            return None
        text = site.node.named.written
    words = macros.names_behind(identifiers(text.encode()))
    variation = variation_of(program)
    basis = words.union(*map(variation.basis_of, symbols))
    groups = variation.groups_behind(basis, {})
    if basis & TARGET_MACROS or any(_PASSES.search(test) for g in groups for test in g.tests):
        return None
    if not is_nameable(kernel, program, text, symbols):
        return None
    loose = is_macro and any(map(is_loose, definitions_behind(macros, *words)))
    is_fixed = not (constant.is_open or groups)
    return Term(constant.number, text, is_fixed, is_loose=loose, is_open=constant.is_open)


def is_nameable(kernel: Function, user: Program, text: str, symbols: Collection[Symbol]) -> bool:
    """`text` stands for `symbols` somewhere in the unit `user`, before the kernel or after."""
    words, is_macro = user.macros.names_behind(identifiers(text.encode())), text in user.macros
    hidden = {variable.name for variable in kernel.written.variables} | kernel.template_parameters
    if not hidden.isdisjoint(words) or not all(_is_plain(kernel, s, is_macro) for s in symbols):
        return False
    if is_only_folded(user, symbols):
        return False
    homes = _homes(kernel)
    return bool(homes) and all(_is_known_in(home, kernel, user, words, symbols) for home in homes)


def is_always_declared(kernel: Function, text: str) -> bool:
    """Whether no `#if` may leave out a name in it."""
    variation, macros = variation_of(kernel.program), kernel.program.macros
    own = variation.groups_around(kernel.file.path, kernel.span.start)
    words = macros.names_behind(identifiers(text.encode()))
    branches = (each.branch for word in words for each in variation.declared.get(word, ()))
    return all(branch is None or branch.group in own for branch in branches)


def _is_plain(kernel: Function, symbol: Symbol, is_behind_macro: bool) -> bool:
    """A constant of a namespace, which no namesake can hide at the kernel."""
    program, qualified = kernel.program, symbol.qualified
    is_scoped = "::" in qualified.replace("::(", "(") and not qualified.startswith("(")
    if symbol.is_local or Trait.MEMBER in symbol.traits or (is_behind_macro and is_scoped):
        return False
    first = qualified.partition("::")[0] if is_scoped else symbol.name
    codes = map(program.code, program.paths_naming(first))
    count = sum(name == first for code in codes for name, _ in declared_in(code, program.macros))
    opened = set().union(*(opened_in(program.code(path)) for path in program.paths))
    may_clash = kernel.qualifiers or kernel.is_lambda or opened - {"using", "namespace", "std"}
    return not may_clash or count <= 1


def _is_known_in(
    home: Program, kernel: Function, user: Program, words: set[str], symbols: Collection[Symbol]
) -> bool:
    """Whether this unit has read the same definitions by the time that it gets to the kernel."""
    order = _include_points(home)

    def precedes(first: tuple[Path, int], second: tuple[Path, int]) -> bool:
        early, late = ((*order.get(path, ()), offset) for path, offset in (first, second))
        return first[0] in order and early < late

    places = [(symbol.path or Path(), symbol.offset) for symbol in symbols]
    for word in words:
        definitions = home.macros.definitions(word)
        if set(definitions) != set(user.macros.definitions(word)):
            return False
        defined = [(macro.span.path, macro.span.start) for macro in definitions if macro.span]
        for undone in _undefinitions(home, word) if definitions else ():
            if not defined or not all(precedes(undone, each) for each in defined):
                return False
        places += defined
    return all(precedes(place, (kernel.file.path, kernel.span.start)) for place in places)


def _undefinitions(home: Program, name: str) -> Iterator[tuple[Path, int]]:
    undefining = re.compile(rb"#\s*undef\s+%b\b|\bpop_macro\b" % name.encode())
    # `pop_macro` has the name in a string, which the code does not show.
    for path in (*home.paths_naming(name), *home.paths_naming("pop_macro")):
        yield from ((path, match.start()) for match in undefining.finditer(home.file(path).code))


@derived
def _homes(kernel: Function) -> list[Program]:
    """Every unit that compiles it; none if there are too many to ask."""
    program = kernel.program
    units = dict.fromkeys([program.unit, *program.project.units(kernel.file.path)])
    return list(map(program.sibling, units)) if len(units) <= _MOST_UNITS else []


@derived
def _include_points(program: Program) -> dict[Path, tuple[int, ...]]:
    """For each file, the offsets of the `#include` lines that first lead to it."""
    found: dict[Path, tuple[int, ...]] = {}
    pending: list[tuple[Path, tuple[int, ...]]] = [(program.unit.path, ())]
    while pending:
        path, point = pending.pop()
        if path not in found:
            found[path], direct = point, program.project.includes(path)
            pending += [(h, (*point, at)) for h, at in program.includes(path)[::-1] if h in direct]
    return found
