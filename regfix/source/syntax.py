"""Ways around the syntax tree. None of them recurses, since generated code nests deeply."""

from collections.abc import Collection, Iterator

from tree_sitter import Node

LOOPS = frozenset({"for_statement", "for_range_loop", "while_statement", "do_statement"})
CONDITIONAL_DIRECTIVES = frozenset(
    {"preproc_if", "preproc_ifdef", "preproc_elif", "preproc_elifdef", "preproc_else"}
)
COMPARISONS = frozenset({"<", ">", "<=", ">=", "==", "!=", "&&", "||"})
_ALTERNATIVE_TOKENS = {
    "and": "&&", "or": "||", "not": "!", "not_eq": "!=", "compl": "~", "bitand": "&", "bitor": "|",
    "xor": "^", "and_eq": "&=", "or_eq": "|=", "xor_eq": "^=",
}  # fmt: skip
_NAMING = ("qualified_identifier", "template_function")


def text(node: Node | None) -> str:
    """The node's text, for reading: ASCII, with comments and decorations blanked."""
    return (node.text or b"").decode() if node else ""


def compact(node: Node | None) -> str:
    """The node's text on one line, for messages and comparisons."""
    return " ".join(text(node).split())


def field(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def operator(node: Node) -> str:
    """As signs, even where it is written as a word."""
    written = text(field(node, "operator"))
    return _ALTERNATIVE_TOKENS.get(written, written)


def walk(node: Node, *, skip: Collection[str] = ()) -> Iterator[Node]:
    """`node` and its named descendants in source order, not entering those of a type in `skip`."""
    yield node
    pending = node.named_children[::-1]
    while pending:
        current = pending.pop()
        yield current
        if current.type not in skip:
            pending += current.named_children[::-1]


def find(node: Node, *types: str) -> Iterator[Node]:
    return (descendant for descendant in walk(node) if descendant.type in types)


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def enclosing(node: Node, types: Collection[str]) -> Node | None:
    return next((ancestor for ancestor in ancestors(node) if ancestor.type in types), None)


def holds(outer: Node, inner: Node) -> bool:
    return outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte


def unparenthesized(node: Node) -> Node:
    while node.type == "parenthesized_expression" and node.named_child_count == 1:
        node = node.named_children[0]
    return node


def arguments(call: Node) -> list[Node]:
    listed = field(call, "arguments")
    return listed.named_children if listed else []


def last_name(node: Node | None) -> Node | None:
    """The `f` of `f`, `ns::f`, `f<T>`, `x.f` and `x->template f<T>`."""
    while node:
        if node.type == "field_expression":
            node = field(node, "field")
        elif node.type == "dependent_name":
            node = node.named_children[0]
        elif node.type in ("qualified_identifier", "template_function", "template_method"):
            node = field(node, "name")
        else:
            break
    return node


def callee_name(call: Node) -> str:
    return text(last_name(field(call, "function")))


def inner_declarator(declarator: Node) -> Node | None:
    """One step from a declarator towards the name that it declares."""
    if inner := field(declarator, "declarator"):
        return inner
    wraps = ("reference", "parenthesized", "attributed", "variadic")
    if declarator.type.removesuffix("_declarator") in wraps and declarator.named_children:
        return declarator.named_children[0]
    return None


def declarator_chain(declarator: Node) -> list[Node]:
    """`declarator` and those within it; the last is the name, if it has one."""
    chain = [declarator]
    while inner := inner_declarator(chain[-1]):
        chain.append(inner)
    return chain


def declared_function(name: Node) -> Node | None:
    """The function declarator of a prototype, definition or instantiation with this name."""
    # From the `f` of `ns::f<T>` to all of it.
    while (parent := name.parent) and parent.type in _NAMING and field(parent, "name") == name:
        name = parent
    is_name = parent and parent.type == "function_declarator"
    return parent if is_name and field(parent, "declarator") == name else None


def template_parameters(template: Node | None) -> list[tuple[str, Node]]:
    listed = field(template, "parameters")
    return [(_parameter_name(node), node) for node in listed.named_children] if listed else []


def with_parentheses(node: Node) -> Node:
    while node.parent and node.parent.type == "parenthesized_expression":
        node = node.parent
    return node


def _parameter_name(parameter: Node) -> str:
    named = field(parameter, "declarator") or field(parameter, "name")
    return text(named or next(reversed(parameter.named_children), None)).lstrip(". ")
