"""Statements that a reader takes as one, such as those for x, y and z. No proof rests on this."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from regfix.analysis.flow.statements import Statement, blocks_of
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.source.edit import Span

_SHORTEST = 3
_TOKEN, _DIGITS = re.compile(rb"\w+|\S"), re.compile(rb"\d+")


def series_over(function: Function, span: Span) -> list[list[Statement]]:
    """Those that have some of their text in it."""
    series = _series_in(function)
    first = bisect_left(series, span.start, key=lambda each: each[-1].span.end)
    return series[first : bisect_left(series, span.end, key=lambda each: each[0].span.start)]


@derived
def _series_in(function: Function) -> list[list[Statement]]:
    runs = (run for block in blocks_of(function) for run in _runs(block.statements))
    return sorted((run for run in runs if len(run) >= _SHORTEST), key=lambda run: run[0].span)


def with_series_joined(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Each series becomes one statement, as if it stood on one line."""
    for run in _runs(statements):
        nodes = tuple(node for statement in run for node in statement.nodes)
        yield from [Statement(run[0].function, nodes)] if len(run) >= _SHORTEST else run


def _runs(statements: Sequence[Statement]) -> list[list[Statement]]:
    runs: list[list[Statement]] = []
    for statement in statements:
        if runs and _continues(runs[-1][-1], statement):
            runs[-1].append(statement)
        else:
            runs.append([statement])
    return runs


def _continues(first: Statement, second: Statement) -> bool:
    """Whether it is on the next line, and each word differs in a number or one letter at most."""
    if not (first.is_simple and second.is_simple and first.lines and second.lines):
        return False
    ours, theirs = _tokens(first), _tokens(second)
    if first.lines.end != second.lines.start or len(ours) != len(theirs):
        return False
    return all(map(_is_alike, ours, theirs)) and not (first.is_wall or second.is_wall)


def _tokens(statement: Statement) -> list[bytes]:
    code = statement.function.file.code[statement.span.start : statement.span.end]
    return _TOKEN.findall(_DIGITS.sub(b"0", code))


def _is_alike(first: bytes, second: bytes) -> bool:
    return len(first) == len(second) and sum(a != b for a, b in zip(first, second, strict=True)) < 2
