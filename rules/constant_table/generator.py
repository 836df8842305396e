"""Keeps the code that fills a table, and has the compiler run it."""

from collections.abc import Iterator
from dataclasses import replace

from tree_sitter import Node

from regfix.analysis.flow.variables import declared_by
from regfix.gpu.targets import Dialect
from regfix.rewrite.inlining import constexpr_edits
from regfix.rewrite.names import Names
from regfix.rewrite.portability import is_portable
from regfix.rule import Fix
from regfix.semantic.call_graph import function_of
from regfix.semantic.clang.headers import portable_flags
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op
from regfix.semantic.macro_arguments import macros_in
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.source import layout
from regfix.source.edit import Edit, Span, apply_edits
from regfix.source.syntax import find, holds

from .fill import Fill

_RUNNING = (Op.CALL, Op.CONSTRUCT, Op.LAUNCH, Op.NEW, Op.OPAQUE, Op.THREAD)


def generator_fix(function: Function, table: Variable, fill: Fill) -> Fix | None:
    """Only a compiler can say that all of the fill is allowed in a constant expression."""
    file, program, statements = function.file, function.program, fill.statements
    own = layout.own_lines(file, table.declaration) or layout.whole_lines(file, table.declaration)
    whole = layout.whole_lines(file, table.declaration, statements[-1])
    marks = [constexpr_edits(each) for each in fill.callees]
    if not own or not whole or None in marks or not _stands_alone(function, table, fill):
        return None
    if portable_flags(program.unit.flags)[0].endswith("++11"):
        return None
    if program.dialect is not Dialect.SYCL and is_portable(function):
        return None
    parts = [(function, each) for each in statements] + [(f, f.node) for f in fill.callees]
    if any(_may_differ(*part) or _calls_others(*part, fill) for part in parts):
        return None
    span = replace(whole, start=own.start)
    text = _generator(function, table, own, Span(file.path, own.end, whole.end), statements)
    return Fix(
        f"have the compiler fill `{table.name}`, once",
        (Edit.replace(span, text), *(edit for each in marks for edit in each or ())),
        claims=(span, *(callee.span for callee in fill.callees)),
        bundles=("all",),
    )


def _may_differ(function: Function, node: Node) -> bool:
    """Whether another build may have code here that no constant expression can hold."""
    program = function.program
    macros = (
        each for name in macros_in(program, node) for each in program.macros.definitions(name)
    )
    has_branches = layout.has_conditional(function.file, node.start_byte, node.end_byte)
    return has_branches or any(each.conditional for each in macros)


def _calls_others(function: Function, node: Node, fill: Fill) -> bool:
    """A branch that is not taken may call what the host lacks, such as `__trap`."""
    for body in instances_of(function).all:
        inside = (each for each in body.nodes if node.start_byte <= each.start < node.end_byte)
        for use in (each for each in inside if each.op in _RUNNING):
            callee = use.symbol and function_of(function.program, body.model, use.symbol)
            if callee not in fill.callees:
                return True
    return False


def _stands_alone(function: Function, table: Variable, fill: Fill) -> bool:
    """Whether the fill follows the declaration with no break, and has its counters to itself."""
    statements = fill.statements
    if [s.prev_named_sibling for s in statements] != [table.declaration, *statements[:-1]]:
        return False
    declared = [variable for each in statements for variable in declared_by(function, each)]
    if not all(variable in fill.helpers for variable in declared):
        return False
    uses = (use for variable in declared for use in symbols_of(function).uses(variable))
    places = [*uses, *(helper.declaration for helper in fill.helpers)]
    return all(any(holds(statement, place) for statement in statements) for place in places)


def _generator(
    function: Function, table: Variable, declaration: Span, code: Span, statements: list[Node]
) -> bytes:
    file, names = function.file, Names(function)
    outer = layout.indent(file, table.declaration.start_byte)
    step = layout.indent_step(file, table.scope)
    holder, method = names.fresh(table.name, "table"), names.fresh("filled")
    name = table.name.encode()
    type_ = function.fresh_name(f"{table.name[0].upper()}{table.name[1:]}Table").encode()
    # Clang initializes even a device function's static as the host would.
    spaces = b"__host__ __device__ " * (function.program.dialect is not Dialect.SYCL)

    def inside(span: Span, nodes: list[Node], depth: int) -> list[bytes]:
        text = apply_edits(file.data[: span.end], _initializers(function, nodes))[span.start :]
        lines = text.lstrip(b"\r\n").splitlines()
        is_kept = (not line.strip() or line.startswith(b"#") for line in lines)
        return [
            line if kept else step * depth + line for line, kept in zip(lines, is_kept, strict=True)
        ]

    lines = [
        outer + b"// The compiler fills this, so that no thread needs a copy.",
        outer + b"struct %s {" % type_,
        *inside(declaration, [], 1),
        # To nvcc 12, a constructor would make the initialization dynamic.
        outer + step + b"%sconstexpr %s %s() {" % (spaces, type_, method),
        *inside(code, statements, 2),
        outer + 2 * step + b"return *this;",
        outer + step + b"}",
        outer + b"};",
        outer + b"static constexpr auto %s = %s{}.%s();" % (holder, type_, method),
        outer + b"const auto &%s = %s.%s;" % (name, holder, name),
    ]
    return b"".join(line + layout.newline(file, code.start) for line in lines)


def _initializers(function: Function, statements: list[Node]) -> Iterator[Edit]:
    """Before C++20, every variable of a constant expression needs one."""
    declarations = (each for statement in statements for each in find(statement, "declaration"))
    for variable in (v for each in declarations for v in declared_by(function, each)):
        if variable.initializer is None:
            zero = b" = {}" if variable.is_array else b" = 0"
            yield Edit.insert(function.file.path, variable.declarator.end_byte, zero)
