"""Whether a statement of the syntax tree is one for clang too. A macro can make them differ."""

from bisect import bisect_left

from tree_sitter import Node

from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Op
from regfix.semantic.tree import Body
from regfix.semantic.tree import Node as Resolved
from regfix.source.syntax import CONDITIONAL_DIRECTIVES, ancestors, field

_LISTING = CONDITIONAL_DIRECTIVES | {"case_statement", "labeled_statement", "attributed_statement"}
_HOLDERS = (Op.BLOCK, Op.IF, Op.LOOP, Op.SWITCH, Op.LABEL, Op.TRY, Op.OPAQUE)


def statements_at(body: Body, node: Node) -> list[Resolved]:
    """The outermost statements that lie within it."""
    if Node not in body.derived:
        inner = (each for each in body.nodes if each.parent and each.parent.op in _HOLDERS)
        body.derived[Node] = sorted(inner, key=lambda each: each.start)
    listed: list[Resolved] = body.derived[Node]
    start, end = node.start_byte, node.end_byte
    first, last = (bisect_left(listed, at, key=lambda each: each.start) for at in (start, end))

    def is_inside(each: Resolved | None) -> bool:
        return each is not None and start <= each.start and each.end <= end

    return [each for each in listed[first:last] if is_inside(each) and not is_inside(each.parent)]


def is_whole_statement(function: Function, node: Node) -> bool:
    """True too for what stands where no statement does, such as an expression or a loop's header."""
    parent = node.parent
    is_listed = parent is not None and parent.type in _LISTING | {"compound_statement"}
    is_body = node in (field(parent, "body"), field(parent, "consequence")) or (
        parent is not None and parent.type == "else_clause"
    )
    is_statement = node.type.endswith(("statement", "declaration", "loop")) or node.type.startswith(
        "preproc"
    )
    if not is_statement or not (is_listed or is_body) or node == function.body:
        return True
    bodies = instances_of(function).around(node.start_byte, node.end_byte)
    found = [statements for body in bodies if (statements := statements_at(body, node))]
    holder = next((each for each in ancestors(node) if each.type not in _LISTING), node)
    if holder.type == "compound_statement":
        return bool(found) and all(
            _is_in_block(each, holder) for listed in found for each in listed
        )
    return all(len(statements) == 1 for statements in found)


def _is_in_block(statement: Resolved, block: Node) -> bool:
    parent = statement.parent
    while parent and parent.op is Op.LABEL:
        parent = parent.parent
    return (
        parent is not None
        and parent.op is Op.BLOCK
        and (parent.start, parent.end) == block.byte_range
    )
