"""Whether a statement of the syntax tree is one for clang too. A macro can make them differ."""

from bisect import bisect_left

from tree_sitter import Node

from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op
from regfix.semantic.queries import resolved
from regfix.semantic.tree import Body
from regfix.semantic.tree import Node as Resolved
from regfix.source.syntax import CONDITIONAL_DIRECTIVES, ancestors, field

_LISTING = CONDITIONAL_DIRECTIVES | {"case_statement", "labeled_statement", "attributed_statement"}
_BRANCHING = (Op.IF, Op.SWITCH, Op.CONDITIONAL)
_HOLDERS = (Op.BLOCK, Op.IF, Op.LOOP, Op.SWITCH, Op.LABEL, Op.TRY, Op.OPAQUE)


def statements_at(body: Body, node: Node) -> list[Resolved]:
    """The outermost statements that lie within it."""
    listed, start, end = _statements(body), node.start_byte, node.end_byte
    first, last = (bisect_left(listed, at, key=lambda each: each.start) for at in (start, end))

    def is_inside(each: Resolved | None) -> bool:
        return each is not None and start <= each.start and each.end <= end

    return [each for each in listed[first:last] if is_inside(each) and not is_inside(each.parent)]


def is_whole_statement(function: Function, node: Node) -> bool:
    """True too for what stands where no statement does, such as a loop's header."""
    if node == function.body or not _stands_as_statement(node):
        return True
    bodies = instances_of(function).around(node.start_byte, node.end_byte)
    found = [statements for body in bodies if (statements := statements_at(body, node))]
    holder = next((each for each in ancestors(node) if each.type not in _LISTING), node)
    inside = [each for listed in found for each in listed]
    if not inside or (node.type == "declaration" and not all(map(_only_declares, inside))):
        return False
    if holder.type == "compound_statement":
        return all(_is_in_block(each, holder) for each in inside)
    return all(len(statements) == 1 for statements in found)


def is_evaluated_whenever(function: Function, operand: Node, statement: Node) -> bool:
    """Whether no test or loop within the statement, even a macro's, decides if the operand runs."""
    found = resolved(function, operand)
    for _, node in found:
        while (parent := node.parent) and parent.start >= statement.start_byte:
            is_lazy = parent.op in _BRANCHING or parent.detail in ("&&", "||")
            if parent.op is Op.LOOP or (is_lazy and parent.children[0] is not node):
                return False
            node = parent
    return bool(found)


@derived
def _statements(body: Body) -> list[Resolved]:
    inner = (each for each in body.nodes if each.parent and each.parent.op in _HOLDERS)
    return sorted(inner, key=lambda each: each.start)


def _only_declares(statement: Resolved) -> bool:
    parts = statement.children
    is_list = statement.op is Op.SEQUENCE and all(map(_only_declares, parts))
    return is_list or statement.op is Op.DECLARE or (statement.op is Op.BLOCK and not parts)


def _stands_as_statement(node: Node) -> bool:
    parent, kind = node.parent, node.type
    is_statement = kind.endswith(("statement", "declaration", "loop")) or kind.startswith("preproc")
    if parent is None or not is_statement:
        return False
    is_listed = parent.type in _LISTING | {"compound_statement", "else_clause"}
    return is_listed or node in (field(parent, "body"), field(parent, "consequence"))


def _is_in_block(statement: Resolved, block: Node) -> bool:
    parent = statement.parent
    while parent and parent.op is Op.LABEL:
        parent = parent.parent
    if parent is None or parent.op is not Op.BLOCK:
        return False
    return (parent.start, parent.end) == block.byte_range
