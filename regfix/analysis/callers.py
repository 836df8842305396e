"""Proves that the kernels in sight are the only ones that can run a device function."""

import re
from pathlib import Path

from regfix.semantic.function import Function, Role, per_function
from regfix.semantic.program import Program
from regfix.source.lexing import closing_bracket, lex
from regfix.source.syntax import callee_name, find

_CALL = re.compile(rb"\s*(?:<[^;{}()]*>\s*)?\(")
_PASTED = re.compile(r"\w+(?:\s*##\s*\w+)+")
_BODY = re.compile(rb"\s*(?:const\s*)?\{")


@per_function
def is_recursive(function: Function) -> bool:
    """Whether it may call itself, directly or not. Overloads count as one function."""
    if function.is_launched:
        return False
    callees = (f for f in function.program.reach(function) if f is not function)
    return _calls(function, function.name) or any(_calls(f, function.name) for f in callees)


@per_function
def every_kernel_running(function: Function) -> list[Function] | None:
    """In the whole project; None where some caller may be out of sight."""
    if function.role is not Role.DEVICE:
        return [function] if function.is_launched else None
    program = function.program
    callers, pending = {function: None}, [function]
    while pending:
        callee = pending.pop()
        if not _is_only_called_by_name(callee) or is_used_elsewhere(callee):
            return None
        for caller in program.functions:
            is_new = caller not in callers and caller.role is not Role.HOST
            if is_new and callee.name in caller.names_used:
                callers[caller] = None
                pending += [caller] * (not caller.is_launched)
    return [caller for caller in callers if caller.is_launched] or None


def is_used_elsewhere(function: Function) -> bool:
    """Whether a file outside this unit may name this very function."""
    program, project = function.program, function.program.project
    foreign = set(project.mentions(function.name)) - set(program.paths)
    sharing = _with_includes(program, project.includers(function.file.path)) if foreign else set()
    if foreign & sharing:
        return True
    if "static" in function.specifiers or function.template:
        return False
    # With separate compilation another unit can call it, unless it has a namesake of its own.
    units = (_with_includes(program, [path, *project.includers(path)]) for path in foreign)
    return not all(any(_defines(program, p, function.name) for p in unit) for unit in units)


def _calls(function: Function, name: str) -> bool:
    code = function.file.code[function.body.start_byte : function.body.end_byte]
    macros, calls = function.program.macros, find(function.body, "call_expression")
    hidden = macros.names_behind(used for used in function.names_used if used in macros)
    is_named = re.search(rb"\b%s\b" % re.escape(name.encode()), code) is not None
    is_local = bool(function.scopes.named(name)) and name not in map(callee_name, calls)
    return name in hidden or (is_named and not is_local)


def _is_only_called_by_name(function: Function) -> bool:
    """Constructors, operators and virtual methods run unnamed, as does a function pointer."""
    program, name = function.program, function.name
    is_special = not name.isidentifier() or name in function.qualifiers or name in ("begin", "end")
    if is_special or function.role is not Role.DEVICE or "__host__" in function.specifiers:
        return False
    if _may_be_pasted(program, name) or not _macros_are_in_sight(program, name):
        return False
    for path in program.paths_naming(name):
        code = program.file(path).code
        if re.search(rb"\bvirtual\b[^;{}]*\b%s\b" % name.encode(), code):
            return False
        for use in re.finditer(rb"\b%s\b" % name.encode(), code):
            if not _CALL.match(code, use.end()) or not _is_in_sight(program, path, use.start()):
                return False
    return True


def _may_be_pasted(program: Program, name: str) -> bool:
    """Whether `##` may put the name together."""
    for macro in (m for each in program.macros for m in program.macros.definitions(each)):
        for chain in _PASTED.findall(macro.body.decode("latin-1")):
            pieces = [piece.strip() for piece in chain.split("##")]
            pattern = "".join(r"(\w*)" if p in (macro.parameters or ()) else p for p in pieces)
            if pattern != r"(\w*)" * len(pieces):
                if re.fullmatch(pattern, name):
                    return True
            elif any(_are_words(program, name[:at], name[at:]) for at in range(1, len(name))):
                return True
    return False


def _are_words(program: Program, *words: str) -> bool:
    return all(word.isdigit() or program.paths_naming(word) for word in words)


def _macros_are_in_sight(program: Program, name: str) -> bool:
    """A macro that calls it may define a whole kernel, unless it is only used inside one."""
    macros = program.macros
    for macro in (each for each in macros if name in macros.names_behind([each])):
        for path in program.paths_naming(macro):
            file = program.file(path)
            bodies = (f.body for f in program.functions_in(path) if f.role is not Role.HOST)
            seen = [*file.lexed.directives, *(body.byte_range for body in bodies)]
            uses = re.finditer(rb"\b%s\b" % macro.encode(), file.lexed.code)
            if not all(any(start <= use.start() < end for start, end in seen) for use in uses):
                return False
    return True


def _is_in_sight(program: Program, path: Path, offset: int) -> bool:
    """In a device function, a prototype or a macro, rather than in an initializer or host code."""
    file = program.file(path)
    around = [f for f in program.functions_in(path) if f.span.start <= offset < f.span.end]
    if around:
        # A lambda of a kernel may be handed to another that it launches.
        code = file.lexed.code[around[0].span.start : around[0].span.end]
        is_handed_on = b"<<<" in code and any(find(around[0].body, "lambda_expression"))
        return around[-1].role is not Role.HOST and not is_handed_on
    if any(start <= offset < end for start, end in file.lexed.directives):
        return True
    node = file.root.named_descendant_for_byte_range(offset, offset + 1)
    return bool(node and node.parent and node.parent.type == "function_declarator")


def _with_includes(program: Program, paths: list[Path]) -> set[Path]:
    found, pending = set(paths), list(paths)
    while pending:
        new = set(program.project.includes(pending.pop())) - found
        found |= new
        pending += new
    return found


def _defines(program: Program, path: Path, name: str) -> bool:
    code = lex(program.project.read(path)).code
    heads = re.finditer(rb"\b%s\s*\(" % name.encode(), code)
    ends = (closing_bracket(code, head.end() - 1) for head in heads)
    return any(end and _BODY.match(code, end) for end in ends)
