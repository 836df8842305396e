"""Which code can use a function or a variable, and whether all of that is in sight."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from regfix.errors import RegfixError
from regfix.project.files import is_header
from regfix.project.project import Project
from regfix.semantic.configurations import Conditions, Group
from regfix.semantic.derived import derived
from regfix.semantic.doubts import MOST_READ, doubts_in
from regfix.semantic.function import CLASSES, Function, Role
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Sort, Trait
from regfix.semantic.model import Model
from regfix.semantic.program import Program
from regfix.semantic.tree import Body, Symbol
from regfix.semantic.unknown import Unknown
from regfix.semantic.variation import variation_of
from regfix.source.edit import Span
from regfix.source.lexing import closing_bracket
from regfix.source.macros import Macro
from regfix.source.syntax import declared_function, enclosing

ALL_HERE = '`launches = "all-here"` in regfix.toml would state that none does'
_MAIN = re.compile(rb"(?<!::)\bmain\s*\([^;{}]*\)\s*(?:try\s*)?\{")
# Whatever may follow a definition's parameters. Some calls match too.
_BODY = re.compile(rb"\s*(?:[{:\w&]|->|\[\[)")
_INHERITING = re.compile(rb"\busing\b[^;=]*\b(\w+)\s*(?:<[^;]*>)?\s*::\s*\1\s*;")
_PASTING = re.compile(rb"\b(\w+)[ \t]*##[ \t]*(?=(\w+))")
_LOADERS = re.compile(rb"ctypes|cffi|cupy|pycuda|cuda\.|hip\b|(?i:iso_c_binding|bind\s*\()")
_BY_NAME = (
    "hipModuleGetFunction", "cuModuleGetFunction", "cuLibraryGetKernel", "cudaLibraryGetKernel",
    "dlsym",
)  # fmt: skip
# A name that more units than this can use is not followed.
_MOST_UNITS = 32
_LONGEST_CHAIN = 24


def units_using(program: Program, symbol: Symbol) -> list[Program]:
    """Its own, then those that may use it too. Raises `Unknown` if they cannot be listed."""
    project, name = program.project, written_name(symbol)
    path = symbol.path or program.unit.path
    sharing = {path, *project.includers(path)}
    naming = {*project.mentions(name), *_pasting(project, name)}
    if Trait.INTERNAL in symbol.traits or Trait.LAMBDA in symbol.traits:
        naming &= _with_includes(project, sharing)
    using = [each for each in naming if each == path or not _only_declares(program, each, name)]
    roots = [root for root in _roots(project, [path, *using]) if root != program.unit.path]
    if has_main(program):
        # Another program can only use this one's code by including it.
        roots = [root for root in roots if root in sharing or not _defines_main(program, root)]
    if len(roots) > _MOST_UNITS:
        raise Unknown(f"more than {_MOST_UNITS} files can use `{name}`")
    try:
        return [program, *(each for root in roots for each in _programs(program, root))]
    except RegfixError as error:
        raise Unknown(f"a file that may use `{name}` cannot be read ({error})") from error


def units_defining(program: Program, symbol: Symbol) -> list[Program]:
    """The other units that may, by their text."""
    project, paths = program.project, program.project.mentions(symbol.name)
    if symbol.sort is Sort.FUNCTION:
        paths = [each for each in paths if _defines(program, each, symbol.name)]
    roots = [root for root in _roots(project, paths) if root != program.unit.path]
    roots = [root for root in roots if not (has_main(program) and _defines_main(program, root))]
    if len(roots) > _MOST_UNITS:
        return []
    try:
        return [each for root in roots for each in _programs(program, root)]
    except RegfixError:
        return []


def host_units_including(program: Program, header: Path) -> list[Program]:
    """The plain C++ files, which may instantiate its templates in their own way."""
    project = program.project
    roots = (root for root in _roots(project, [header]) if not is_header(root))
    return [each for root in roots if not project.unit(root) for each in _programs(program, root)]


def written_name(symbol: Symbol) -> str:
    """A word that stands in any file that uses it, or in one that such a file includes."""
    if not symbol.traits & (Trait.UNNAMED | Trait.LAMBDA):
        return symbol.name
    scopes = [part for part in symbol.qualified.split("::")[:-1] if part.isidentifier()]
    return scopes[-1] if scopes else "operator"


def outside_use(program: Program, symbol: Symbol) -> Unknown | None:
    """Why code that is not in the project may use it."""
    project, name = program.project, written_name(symbol)
    if project.settings.launches == "all-here" or Trait.LAMBDA in symbol.traits:
        return None
    if Trait.EXPORTED in symbol.traits:
        return Unknown(f"`{name}` is exported, so other code may use it; {ALL_HERE}")
    if loader := _loading_by_name(project, name):
        return Unknown(f"{project.display(loader)} may look `{name}` up by its name; {ALL_HERE}")
    path = symbol.path or program.unit.path
    if Trait.INTERNAL in symbol.traits and _is_private(project, path):
        return None
    if not is_linked_to_main(program):
        reason = f"the project holds no `main` for `{name}`, so other code may use it"
        return Unknown(f"{reason}; {ALL_HERE}")
    return None


def may_be_instantiated_elsewhere(function: Function) -> bool:
    """Of a template: whether code that is not in the project may include it."""
    project = function.program.project
    if project.settings.launches == "all-here" or _is_private(project, function.file.path):
        return False
    return not is_linked_to_main(function.program)


def unread_use(
    program: Program, model: Model, symbol: Symbol, decided: frozenset[Group]
) -> Unknown | None:
    """Why the unit may use it in text that no model of the `decided` groups resolves."""
    is_constructor = symbol.qualified.endswith(f"{symbol.name}::{symbol.name}")
    if is_constructor and any(_INHERITING.search(program.code(path)) for path in program.paths):
        # Clang shows no body for an inherited constructor.
        return Unknown(f"a class may inherit the constructors of `{symbol.name}`")
    names = [symbol.name if Trait.UNNAMED not in symbol.traits else written_name(symbol)]
    for name in names if Trait.LAMBDA not in symbol.traits else ():
        if _may_paste(program, name):
            shown = program.project.display(program.unit.path)
            return Unknown(f"a macro in {shown} may paste the name `{name}` together")
        for path, offset in program.occurrences(name):
            found = _unread_at(program, model, path, offset, name)
            if found and not (isinstance(found.needs, frozenset) and found.needs <= decided):
                return found
            # A template that uses it may be instantiated by such text.
            holders = (each for each in model.written_at(path, offset) if each.is_pattern)
            names += {_template_name(program, d.span, d.name) for d in holders} - set(names)
    return None


def is_used_elsewhere(function: Function) -> bool:
    """Whether a file outside this unit may name this very function."""
    program, project = function.program, function.program.project
    foreign = set(project.mentions(function.name)) - set(program.paths)
    if foreign and foreign & _with_includes(project, set(project.includers(function.file.path))):
        return True
    if not foreign:
        return False
    # With separate compilation another unit can call it, by any declaration.
    symbols = [body.symbol for body in instances_of(function).bodies]
    try:
        homes = ((home, symbol) for symbol in symbols for home in units_using(program, symbol)[1:])
        return not symbols or any(_may_link_to(*each) for each in homes)
    except Unknown:
        return True


def is_redeclared_elsewhere(function: Function, header: Path) -> bool:
    """Whether another unit has a declaration of its own, which must match this header's."""
    program, project = function.program, function.program.project
    readers = _with_includes(project, set(project.includers(header))) - set(program.paths)
    word = re.compile(rb"\b%b\b" % re.escape(function.name.encode()))
    paths = readers.intersection(project.mentions(function.name))
    uses = ((path, use.start()) for path in paths for use in word.finditer(program.code(path)))
    return any(_is_declaration(program, *use) for use in uses)


@derived
def has_main(program: Program) -> bool:
    """One under an `#if` is not in every build."""
    mains = ((path, at) for path in program.paths_naming("main") for at in _mains(program, path))
    return any(not variation_of(program).branch_at(*main) for main in mains)


@derived
def is_linked_to_main(start: Program) -> bool:
    """Whether a chain of calls between files leads here from a `main`."""
    project, reached = start.project, [start]
    for program in reached:
        if has_main(program):
            return True
        own = program.functions_in(program.unit.path)
        names = {f.name for f in own if f.role is not Role.DEVICE and "static" not in f.specifiers}
        naming = ((path, name) for name in names for path in project.mentions(name))
        using = {p for p, name in naming if not is_header(p) and not _defines(start, p, name)}
        # Those with a `main` first, since each step is a whole unit to read.
        sources = sorted(using, key=lambda path: (not _defines_main(start, path), path))
        for path in sources[: _LONGEST_CHAIN - len(reached)]:
            with suppress(RegfixError):
                reached += set(_programs(start, path)[:1]) - set(reached)
    return False


def _may_link_to(home: Program, symbol: Symbol) -> bool:
    model = home.model()
    named = (each for each in model.users if each.qualified == symbol.qualified)
    is_called = any(each.number not in model.definitions for each in named)
    return is_called or unread_use(home, model, symbol, frozenset()) is not None


def _unread_at(
    program: Program, model: Model, path: Path, offset: int, name: str
) -> Unknown | None:
    variation, where = variation_of(program), program.where(path, offset)
    if variation.is_unread(model, path, offset):
        if _is_declaration(program, path, offset):
            return None
        groups = variation.groups_around(path, offset)
        return Unknown(f"another build may use `{name}` at {where}", needs=groups or None)
    groups = variation.groups_expanding(path, offset)
    if groups and not _is_declaration(program, path, offset):
        return Unknown(f"another build may use `{name}` otherwise at {where}", needs=groups)
    if variation.has_flags and _is_chosen_by_flag(program, model, Span(path, offset, offset + 1)):
        return Unknown(f"a flag may choose another use of `{name}` at {where}")
    for error in (error for error in model.errors if error.path == path):
        is_beside = set(model.written_at(path, offset)) & set(model.written_at(path, error.offset))
        if is_beside or program.where(path, error.offset) == where:
            return Unknown(f"clang refuses {program.where(path, error.offset)}: {error.message}")
    return None


def _is_chosen_by_flag(program: Program, model: Model, use: Span) -> bool:
    holders = model.written_at(use.path, use.start)
    instances = [each for holder in holders for each in model.ending_at(use.path, holder.span.end)]
    bodies = (model.body(each.number) for each in instances)
    doubts = (d for b in bodies if isinstance(b, Body) for d in doubts_in(b, variation_of(program)))
    is_too_much = sum(model.sizes[each.number] for each in instances[1:]) > MOST_READ
    return is_too_much or any(not doubt.groups and doubt.span.overlaps(use) for doubt in doubts)


def _template_name(program: Program, definition: Span, name: str) -> str:
    if name.isidentifier():
        return name
    function = program.function_at(program.file(definition.path), definition.end - 1)
    return function.qualifiers[-1] if function and function.qualifiers else "operator"


def _is_declaration(program: Program, path: Path, offset: int) -> bool:
    """A prototype, or the name of a definition."""
    name = program.file(path).root.descendant_for_byte_range(offset, offset + 1)
    is_local = name is not None and enclosing(name, ("compound_statement", "ERROR")) is not None
    return name is not None and not is_local and declared_function(name) is not None


def _only_declares(program: Program, path: Path, name: str) -> bool:
    uses = re.finditer(rb"\b%b\b" % re.escape(name.encode()), code := program.code(path))
    try:
        return b"##" not in code and all(_is_declaration(program, path, u.start()) for u in uses)
    except RegfixError:
        return False


def _programs(like: Program, root: Path) -> list[Program]:
    """Plain C++ is read with the flags of the unit that it may be linked with."""
    if units := [unit for unit in like.project.units(root) if unit.path == root]:
        return list(map(like.sibling, units))
    headers = tuple(sorted(_with_includes(like.project, {root}) - {root}))
    return [like.sibling(replace(like.unit, path=root, headers=headers, missing_headers=()))]


def _is_private(project: Project, path: Path) -> bool:
    return not is_header(path) and not project.includers(path)


def _roots(project: Project, paths: list[Path]) -> list[Path]:
    """The files that a compiler would be given, to see these."""
    found = {file for path in paths for file in (path, *project.includers(path))}
    return sorted(file for file in found if not project.includers(file))


def _with_includes(project: Project, paths: set[Path]) -> set[Path]:
    found, pending = set(paths), list(paths)
    while pending:
        new = set(project.includes(pending.pop())) - found
        found |= new
        pending += new
    return found


def _loading_by_name(project: Project, name: str) -> Path | None:
    """A string in C++ that a loader may be given, or a mention in Python or Fortran."""
    word = re.escape(name.encode())
    if any(map(project.mentions, _BY_NAME)):
        quoted = re.compile(rb'"(?:_Z\w*\d)?%b(?:[A-Z]\w*|[a-z]+)?"' % word)
        if found := [path for path in project.sources() if quoted.search(project.text(path))]:
            return found[0]
    named = rb"""["'.](?:_Z\w*\d)?%b(?:[A-Z]\w*)?\b|bind\s*\([^)]*\b%b\b""" % (word, word)
    scripts = (path for path in project.scripts() if re.search(named, project.text(path)))
    return next((path for path in scripts if _LOADERS.search(project.text(path))), None)


def _pasting(project: Project, name: str) -> Iterator[Path]:
    """The files with a macro that may put the name together."""
    word = name.encode()
    return (p for p, a, b in _halves(project) if word.startswith(a) or word.endswith(b))


@derived
def _halves(project: Project) -> set[tuple[Path, bytes, bytes]]:
    paths = (path for path in project.sources() if b"##" in project.text(path))
    return {(path, a, b) for path in paths for a, b in _PASTING.findall(project.text(path))}


def _may_paste(program: Program, name: str) -> bool:
    """In text that clang skipped. What it read, it has resolved."""
    variation, macros = variation_of(program), program.macros
    pasting = {n for n in macros if any(_fits(macro, name) for macro in macros.definitions(n))}
    uses = (place for macro in sorted(pasting) for place in program.occurrences(macro))
    for path, offset in uses:
        code = program.code(path)
        given = variation.names_in(Span(path, offset, closing_bracket(code, offset) or offset))
        if variation.branch_at(path, offset) and any(word in name for word in given):
            return True
    return False


def _fits(macro: Macro, name: str) -> bool:
    parameters, body = macro.parameters or (), macro.body.decode("latin-1")
    for chain in re.findall(r"\w+(?:\s*##\s*\w+)+", body) if "##" in body else ():
        pieces = (piece.strip() for piece in chain.split("##"))
        if re.fullmatch("".join(r"\w*" if each in parameters else each for each in pieces), name):
            return True
    return False


def _defines_main(program: Program, path: Path) -> bool:
    """In every build: a file with a self-test is also linked into other programs."""
    mains = _mains(program, path) if b"main" in program.project.text(path) else []
    conditions = Conditions({path: program.project.text(path)} if mains else {})
    return any(not conditions.branch_at(path, main) for main in mains)


def _mains(program: Program, path: Path) -> list[int]:
    """A method, or a function of a namespace, may have this name too."""
    starts = (match.start() for match in _MAIN.finditer(program.code(path)))
    names = ((at, program.file(path).root.descendant_for_byte_range(at, at + 1)) for at in starts)
    scopes = (*CLASSES, "namespace_definition")
    return [at for at, name in names if name and not enclosing(name, scopes)]


def _defines(program: Program, path: Path, name: str) -> bool:
    code = program.code(path)
    heads = re.finditer(rb"\b%b\s*\(" % re.escape(name.encode()), code)
    ends = (closing_bracket(code, head.end() - 1) for head in heads)
    return any(end and _BODY.match(code, end) for end in ends)
