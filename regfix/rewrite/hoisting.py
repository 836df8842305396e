"""Evaluating part of a statement ahead of it, in a new statement."""

from collections.abc import Iterator
from itertools import product

from tree_sitter import Node

from regfix.analysis.effects.summary import Effects, effects_of
from regfix.analysis.flow.arguments import are_given_apart
from regfix.analysis.flow.variables import named_in
from regfix.rewrite.lines import gap_before
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op
from regfix.semantic.statements import is_evaluated_whenever, is_whole_statement, statements_at
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.lexing import IDENTIFIER
from regfix.source.syntax import CONDITIONAL_DIRECTIVES, ancestors, field, holds, operator, text

Pieces = tuple[bytes | Span, ...]

_TRANSPARENT = {
    "parenthesized_expression", "binary_expression", "unary_expression", "cast_expression",
    "assignment_expression", "call_expression", "argument_list", "subscript_expression",
    "subscript_argument_list", "field_expression", "pointer_expression", "initializer_list",
    "initializer_pair", "compound_literal_expression", "conditional_expression",
    "init_declarator", "condition_clause", "comma_expression", "declaration",
    "update_expression",
}  # fmt: skip
_STATEMENTS = {"expression_statement", "return_statement", "if_statement", "switch_statement"}
_HEADED = frozenset({"for_statement", "condition_clause", "init_statement"})
_NOT_VALUES = ("_declarator", "_type", "type_identifier", "type_descriptor", "_specifier")


def statement_of(function: Function, node: Node) -> Node | None:
    """The statement that evaluates `node` whenever it runs."""
    found = _written_statement(node)
    return found if found and is_evaluated_whenever(function, node, found) else None


def _written_statement(node: Node) -> Node | None:
    while parent := node.parent:
        if node.type == "declaration" and parent.type not in _HEADED:
            return None if "static" in text(node).partition("=")[0].split() else node
        starts_loop = parent.type == "for_statement" and field(parent, "initializer") == node
        if parent.type in _STATEMENTS or starts_loop:
            return parent
        is_arm = parent.type == "conditional_expression" and field(parent, "condition") != node
        is_lazy = operator(parent) in ("&&", "||") and field(parent, "left") != node
        if parent.type not in _TRANSPARENT or is_arm or is_lazy:
            return None
        node = parent
    return None


def may_go_first(function: Function, operand: Node, statement: Node) -> bool:
    """Whether `operand` means the same, and the rest does, if it is evaluated before the rest."""
    own = effects_of(function, operand)
    used = named_in(function, operand) | own.reads | own.writes
    if any(holds(statement, variable.declaration) for variable in used):
        return False
    others = (effects_of(function, other) for other in _evaluated_beside(operand, statement))
    return not any(disturbs(other, own) or disturbs(own, other) for other in others)


def disturbs(first: Effects, second: Effects) -> bool:
    """Whether running `first` may change what `second` computes or does."""
    touches_memory = bool(second.loads or second.stores or second.flags)
    changes_memory = bool(first.stores) or first.opaque or first.synchronizes
    shares_variable = bool(first.writes & (second.reads | second.writes))
    return shares_variable or (changes_memory and touches_memory)


def may_change(function: Function, statement: Effects, value: Effects) -> bool:
    """As `disturbs`, for a pure value, and knowing what a helper's callers give it."""
    if statement.opaque or statement.synchronizes or statement.writes & value.reads:
        return disturbs(statement, value)
    pairs = product(statement.stores, value.loads)
    return not all(are_given_apart(function, *pair) for pair in pairs)


def _evaluated_beside(operand: Node, statement: Node) -> Iterator[Node]:
    """The other expressions that the statement may evaluate earlier."""
    node = operand
    while (parent := node.parent) and node != statement:
        is_ordered = parent == statement or parent.type in ("declaration", "comma_expression")
        # An assignment evaluates its right side first.
        is_first = parent.type == "assignment_expression" and field(parent, "right") == node
        declarators = parent.children_by_field_name("declarator")
        for other in () if is_first else parent.named_children:
            if other == node or (is_ordered and other.start_byte > node.start_byte):
                continue
            # Any declarator may call a constructor.
            if parent.type == "declaration" and other in declarators:
                yield other
            elif other.type == "init_statement":
                yield from other.named_children
            elif _is_value(other, parent):
                yield other
        node = parent


def _is_value(node: Node, parent: Node) -> bool:
    if node in (field(parent, "declarator"), field(parent, "type"), field(parent, "field")):
        return False
    if node == field(parent, "function"):
        return node.type not in ("identifier", "qualified_identifier", "template_function")
    return not node.type.endswith((*_NOT_VALUES, "_qualifier", "_designator"))


def block_of(statement: Node) -> Node | None:
    """What holds the statement, whatever `#if` lies between."""
    return next((a for a in ancestors(statement) if a.type not in CONDITIONAL_DIRECTIVES), None)


def is_unbraced_body(statement: Node) -> bool:
    block = block_of(statement)
    listing = ("compound_statement", "case_statement")
    while block and block.type == "labeled_statement":
        block = block.parent
    return block is None or block.type not in listing


def may_be_jumped_over(function: Function, statement: Node) -> bool:
    """A jump must not pass a new variable that has an initializer, unless it passed one before."""
    block = block_of(statement) or function.body
    has_cases = any(child.type == "case_statement" for child in block.children)
    in_switch = has_cases or block.type != "compound_statement"
    return statement.type != "declaration" and (in_switch or "goto" in function.names_used)


def put_before(
    function: Function, statement: Node, lines: list[Pieces], *, braced: bool, until: int
) -> tuple[Edit, ...] | None:
    """Adds statements before one. Of two such edits, that with the later `until` comes first."""
    file = function.file
    if not is_whole_statement(function, statement):
        return None
    start = file.start_of(statement)
    braces = _braces_on_own_lines(function, statement) if braced else None
    gap = b" " if braced and not braces else gap_before(file, start)
    if gap == b" " and any(mark.is_pragma for mark in file.decorations_before(statement)):
        return None
    head = Span(file.path, start, until)
    added = Edit.replace(head, *(piece for line in lines for piece in (*line, gap)), head)
    whole = Span(file.path, start, statement.end_byte)
    return (braces or Edit.replace(whole, b"{ ", whole, b" }"), added) if braced else (added,)


def braces_for_case(function: Function, statement: Node) -> tuple[Edit, ...]:
    """Around the statements of its `case`, unless those declare what a later one could use."""
    file, case = function.file, statement.parent
    if case is None or case.type != "case_statement":
        return ()
    colon = next(node for node in case.children if node.type == ":")
    inside = [node for node in case.named_children if node.start_byte > colon.start_byte]
    lines = layout.whole_lines(file, inside[0], inside[-1])
    if not lines or not all(node.type.endswith("_statement") for node in inside):
        return ()
    if any(node.type in ("labeled_statement", "attributed_statement") for node in inside):
        return ()
    if not all(is_whole_statement(function, node) for node in inside):
        return ()
    if layout.has_conditional(file, colon.end_byte, lines.end):
        return ()
    if any(_may_declare(function, node) for node in inside):
        return ()
    closing = layout.indent(file, case.start_byte) + b"}" + layout.newline(file, lines.start)
    return Edit.insert(file.path, colon.end_byte, b" {"), Edit.insert(file.path, lines.end, closing)


def _may_declare(function: Function, statement: Node) -> bool:
    """Though it reads as an expression, as a macro and `real (z);` do."""
    if statement.type != "expression_statement":
        return False
    bodies = instances_of(function).around(*statement.byte_range)
    made = (each for body in bodies for each in statements_at(body, statement))
    first = IDENTIFIER.match(function.file.code, statement.start_byte)
    is_macro = first is not None and first[0].decode() in function.program.macros
    return is_macro or any(node.op is Op.DECLARE for each in made for node in each.walk())


def _braces_on_own_lines(function: Function, statement: Node) -> Edit | None:
    """For a body that has the lines after its `if` or `for` to itself."""
    file, header = function.file, statement.prev_sibling
    lines = layout.whole_lines(file, statement)
    if not lines or not header or not statement.parent or not is_unbraced_body(statement):
        return None
    if file.code[header.end_byte : lines.start].strip() or statement.parent.type.startswith("pre"):
        return None
    end = lines.start + len(file.data[lines.start : lines.end].rstrip(b"\r\n"))
    body = Span(file.path, header.end_byte, end)
    closing = layout.newline(file, end) + layout.indent(file, statement.parent.start_byte) + b"}"
    return Edit.replace(body, b" {", body, closing)
