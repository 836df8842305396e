"""An `#if` that holds part of a statement or a declaration, which the grammar cannot express.

The parser is shown one of its branches, and no edit may touch it.
"""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from regfix.source.blanking import Blanking
from regfix.source.lexing import Range

_CONDITIONAL = re.compile(rb"#[ \t]*(if|el|endif)")
_CONTINUES = re.compile(rb"\s*else\b")
_BETWEEN_STATEMENTS = (b"", b";", b"{", b"}", b":")


def show_one_branch(blanking: Blanking, fails: Callable[[int, int], bool]) -> None:
    """`fails` says whether the parser has trouble with a range."""
    groups = [group for group in _groups(blanking) if fails(group[0][0], group[-1][1])]
    # Braces say where the functions are only once they balance.
    balanced = []
    for group in groups:
        if all(map(_is_balanced, _branches(blanking, group))):
            balanced.append(group)
        else:
            _keep_first(blanking, group)
    if balanced:
        in_body = blanking.function_bodies()
        for group in balanced:
            if _is_partial(blanking, group, in_body(group[0][0])):
                _keep_first(blanking, group)


def _groups(blanking: Blanking) -> Iterator[list[Range]]:
    """The directives of each `#if` up to its `#endif`, inner ones first."""
    unclosed: list[list[Range]] = []
    for start, end in blanking.lexed.directives:
        if match := _CONDITIONAL.match(blanking.text, start):
            if match[1] == b"if":
                unclosed.append([])
            if unclosed:
                unclosed[-1].append((start, end))
                if match[1] == b"endif":
                    yield unclosed.pop()


def _branches(blanking: Blanking, group: list[Range]) -> list[bytearray]:
    return [blanking.code[start:end].strip() for (_, start), (end, _) in pairwise(group)]


def _is_balanced(code: bytearray) -> bool:
    closes_first = code.find(b"}") < code.find(b"{")
    return not closes_first and all(code.count(a) == code.count(b) for a, b in (b"{}", b"()"))


def _is_partial(blanking: Blanking, group: list[Range], in_body: bool) -> bool:
    branches = [branch for branch in _branches(blanking, group) if branch]
    # Between declarations, a macro with no semicolon is likelier than half a statement.
    if not in_body and any(b";" in branch for branch in branches):
        return False
    return (
        blanking.token_before(group[0][0]) not in _BETWEEN_STATEMENTS
        or bool(_CONTINUES.match(blanking.code, group[-1][1]))
        or any(_CONTINUES.match(b) or not b.endswith((b";", b"}", b":")) for b in branches)
    )


def _keep_first(blanking: Blanking, group: list[Range]) -> None:
    kept = next((n for n, branch in enumerate(_branches(blanking, group)) if branch), 0)
    start, end = group[0][0], group[-1][1]
    blanking.show(start, group[kept][1])
    blanking.show(group[kept + 1][0], end)
    blanking.masked.append((start, end))
