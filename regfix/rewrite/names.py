"""Names for new variables, taken from the code around them."""

import re
from collections import defaultdict

from tree_sitter import Node

from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.symbols import symbols_of
from regfix.source.syntax import (
    ancestors,
    arguments,
    callee_name,
    field,
    holds,
    last_name,
    operator,
    text,
    unparenthesized,
)

_LONGEST = 24
# How each operation reads between its operands, and what its result is called.
_OPERATIONS = {
    "-": ("minus", "diff"), "+": ("plus", "sum"), "/": ("over", "ratio"), "*": ("times", "scaled"),
}  # fmt: skip
_CHOICES = ("if_statement", "else_clause", "case_statement")
_NUMBERS = {"1": "one", "2": "two"}
_CAMEL, _SNAKE = re.compile(r"^[a-z]+[a-z\d][A-Z][a-z]"), re.compile(r"^[a-z]\w*_[a-z]")


class Names:
    """Hands out names for one rule's new variables in one function."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._scopes: dict[str, list[Node]] = defaultdict(list)

    def fresh(self, *words: str, before: Node | None = None, within: Node | None = None) -> bytes:
        """One that is declared `before` a statement, or `within` new braces, may come again."""
        function, wanted = self._function, joined(self._function, *words)
        branches = filter(_is_branch, ancestors(before) if before else ())
        scope = within or next(branches, function.body)
        name, count = function.fresh_name(wanted), 1
        while any(holds(scope, other) or holds(other, scope) for other in self._scopes[name]):
            count += 1
            name = function.fresh_name(f"{wanted}_{count}")
        self._scopes[name].append(scope)
        return name.encode()


def joined(function: Function, first: str, *rest: str) -> str:
    """As most of the function's variables join their words."""
    if _is_camel_case(function):
        return first + "".join(word[0].upper() + word[1:] for word in rest)
    return "_".join((first, *rest))


def words_for(value: Node) -> list[str]:
    """What to call it: `a[i] - b[i]` is "a minus b". Empty if it names nothing."""
    value = unparenthesized(value)
    if value.type == "call_expression":
        inner = [words_for(each) for each in arguments(value)]
        # A capital marks a function or a macro, and would not suit a variable.
        callee = [word.lower() if word.istitle() else word for word in _word(callee_name(value))]
        return _short([*callee, *(inner[0] if len(inner) == 1 else ())])
    if value.type == "field_expression":
        owner = words_for(value.named_children[0])
        return _short([*owner, *_word(text(value.named_children[-1]))], keep=-1)
    if value.type == "binary_expression":
        return _operation(value)
    if value.type == "number_literal":
        return _word(_NUMBERS.get(text(value).rstrip("f").removesuffix(".0").rstrip("."), ""))
    if inside := field(value, "argument") or field(value, "value"):
        return words_for(inside)
    return _word(text(last_name(value)))


def _operation(value: Node) -> list[str]:
    left, right = (words_for(side) for side in (value.named_children[0], value.named_children[-1]))
    between, result = _OPERATIONS.get(operator(value), ("", "value"))
    both = [*left, between, *right]
    is_plain = between and left and right and left != right
    is_flat = all(word not in (*left, *right) for each in _OPERATIONS.values() for word in each)
    if is_plain and is_flat and _short(both) == both:
        return both
    # Of `a.x - b.x`, the member says most.
    named = [word for word in (*left, *right) if word not in _NUMBERS.values()]
    shared = left[-1:] if is_flat and left[-1:] == right[-1:] else named[:1]
    return [*shared, result] if shared else []


def _is_branch(node: Node) -> bool:
    """The body of a loop does not count, since it may be fused with the next."""
    is_chosen = node.parent is not None and node.parent.type in _CHOICES
    return is_chosen and node.type == "compound_statement"


def _word(name: str) -> list[str]:
    word = name.strip("_")
    return [word] if word.isidentifier() and word.isascii() else []


def _short(words: list[str], keep: int = 0) -> list[str]:
    return words if len("_".join(words)) <= _LONGEST else [words[keep]]


@derived
def _is_camel_case(function: Function) -> bool:
    names = [variable.name for variable in symbols_of(function).variables]
    return sum(map(bool, map(_CAMEL.match, names))) > sum(map(bool, map(_SNAKE.match, names)))
