"""A unit's `#if` groups, and the configurations that take each of their branches.

A configuration says which tests hold. It is parsed by writing the answers over the tests.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from pathlib import Path

from regfix.source.edit import Span
from regfix.source.lexing import DIRECTIVE, lex

Configuration = frozenset[tuple[str, bool]]
# The answers under which each of a name's declarations is read.
Alternatives = Sequence[Mapping[str, bool]]
AS_BUILT: Configuration = frozenset()
MOST_CONFIGURATIONS = 8
_MOST_TESTS = 8
_SETTLED = {"0": False, "1": True, "defined(__cplusplus)": True}
_EQUALITY = re.compile(r"\(?(\w+) ?== ?(0|[1-9]\d*)\)?")
_SIMPLE_TEST = re.compile(r"\(?(!?)(?:defined ?\(? ?(\w+) ?\)?|(\w+))\)?")


@dataclass(frozen=True, eq=False)
class Branch:
    group: Group
    # What must hold, or with `is_negated` must not; None for an `#else`.
    test: str | None
    is_negated: bool
    directive: Span
    span: Span


@dataclass(eq=False)
class Group:
    """From an `#if` to its `#endif`."""

    span: Span
    parent: Branch | None
    branches: list[Branch] = field(default_factory=list)

    @property
    def tests(self) -> set[str]:
        return {branch.test for branch in self.branches if branch.test} - _SETTLED.keys()

    def taken(self, holding: Mapping[str, bool]) -> Branch | None:
        for branch in self.branches:
            test = branch.test
            if test is None or _SETTLED.get(test, holding.get(test)) != branch.is_negated:
                return branch
        return None

    def is_settled_by(self, holding: Mapping[str, bool]) -> bool:
        for branch in self.branches:
            holds = _SETTLED.get(branch.test, holding.get(branch.test)) if branch.test else None
            if holds is None or holds != branch.is_negated:
                return holds is not None or not branch.test
        return True


class Conditions:
    def __init__(self, files: Mapping[Path, bytes]) -> None:
        self._files = files
        self.groups = {path: _groups(path, lex(data).code) for path, data in files.items()}
        self._testing: dict[str, list[Branch]] = defaultdict(list)
        for group in (group for groups in self.groups.values() for group in groups):
            for branch in group.branches:
                self._testing[branch.test or ""].append(branch)

    def branch_at(self, path: Path, offset: int) -> Branch | None:
        """The innermost."""
        groups = (g for g in self.groups.get(path, [])[::-1] if g.span.start <= offset < g.span.end)
        return next(
            (b for g in groups for b in g.branches if b.span.start <= offset < b.span.end), None
        )

    def rewritten(self, configuration: Configuration) -> dict[Path, bytes]:
        """The files, at the same offsets, with each test replaced by its answer."""
        changed: dict[Path, bytearray] = {}
        for test, holds in configuration:
            for branch in self._testing[test]:
                span = branch.directive
                word = b"#if" if branch is branch.group.branches[0] else b"#elif"
                answer = b"%s %d" % (word, holds != branch.is_negated)
                data = changed.setdefault(span.path, bytearray(self._files[span.path]))
                data[span.start : span.end] = answer.ljust(span.end - span.start)
        return {**self._files, **{path: bytes(data) for path, data in changed.items()}}

    def as_built(self, test: str, skipped: Collection[Span], read: Collection[Path]) -> bool | None:
        """What a test came to, if that was the same wherever it was made."""
        found = set()
        for branch in self._testing[test]:
            group = branch.group
            earlier = group.branches[: group.branches.index(branch)]
            is_reached = group.span.path in read and not (
                group.parent and is_skipped(group.parent.span, skipped)
            )
            if is_reached and all(is_skipped(each.span, skipped) for each in earlier):
                found.add(is_skipped(branch.span, skipped) == branch.is_negated)
        return found.pop() if len(found) == 1 else None


def is_skipped(span: Span, skipped: Iterable[Span]) -> bool:
    return any(each.contains(span) for each in skipped)


def required_by(branch: Branch | None) -> dict[str, bool]:
    """The answers that lead into a branch."""
    holding: dict[str, bool] = {}
    while branch:
        for each in branch.group.branches:
            if each.test and each.test not in _SETTLED:
                holding.setdefault(each.test, (each is branch) != each.is_negated)
            if each is branch:
                break
        branch = branch.group.parent
    return holding


def choices(
    groups: Collection[Group],
    fixed: Mapping[str, bool],
    built: Mapping[str, bool | None],
    essential: Sequence[Alternatives] = (),
) -> list[Configuration] | None:
    """One configuration for each way through the groups, nearest to the build first.

    None if there are too many. One that meets none of some essential alternatives is no build.
    """
    tests = sorted({test for group in groups for test in group.tests} - fixed.keys())
    if len(tests) > _MOST_TESTS:
        return None
    ways: dict[object, Configuration] = {}
    possible = (each for each in _answers(tests, fixed) if _is_possible(each, essential))
    for holding in sorted(possible, key=lambda each: len(_changes(each, built))):
        way = tuple(group.taken(holding) for group in groups if _is_reached(group, groups, holding))
        ways.setdefault(way, _changes(holding, built))
    return list(ways.values()) if len(ways) <= MOST_CONFIGURATIONS else None


def _answers(tests: list[str], fixed: Mapping[str, bool]) -> Iterator[dict[str, bool]]:
    for answers in product((False, True), repeat=len(tests)):
        yield {**dict(zip(tests, answers, strict=True)), **fixed}


def _is_possible(holding: Mapping[str, bool], essential: Sequence[Alternatives]) -> bool:
    def allows(answers: Mapping[str, bool]) -> bool:
        return all(holding.get(test, holds) == holds for test, holds in answers.items())

    # A macro has one value.
    equal = [_EQUALITY.fullmatch(test) for test, holds in holding.items() if holds]
    values = {(match[1], int(match[2])) for match in equal if match}
    return len(values) == len(dict(values)) and all(any(map(allows, each)) for each in essential)


def _changes(holding: Mapping[str, bool], built: Mapping[str, bool | None]) -> Configuration:
    return frozenset(item for item in holding.items() if built[item[0]] != item[1])


def _is_reached(group: Group, among: Collection[Group], holding: Mapping[str, bool]) -> bool:
    while branch := group.parent:
        group = branch.group
        if group in among and group.taken(holding) is not branch:
            return False
    return True


def _groups(path: Path, code: bytes) -> list[Group]:
    """In order, without include guards and those that only give a macro its default."""
    directives = list(DIRECTIVE.finditer(code))
    ends: dict[int, list[int]] = {}
    opened: list[int] = []
    for position, directive in enumerate(directives):
        if directive[2].startswith(b"if"):
            opened.append(position)
            ends[position] = [position]
        elif opened and directive[2].startswith((b"el", b"endif")):
            ends[opened.pop() if directive[2] == b"endif" else opened[-1]].append(position)
    groups: list[Group] = []
    around: list[Branch] = []
    for first, positions in ends.items():
        lines = [directives[position] for position in positions]
        if first in opened or (len(lines) == 2 and _is_default(*directives[first : first + 3])):
            continue
        span = Span(path, lines[0].start(1), lines[-1].end())
        around = [branch for branch in around if branch.span.end > span.start]
        group = Group(span, next((b for b in around[::-1] if b.span.contains(span)), None))
        for line, following in pairwise(lines):
            inside = Span(path, line.end(), following.start(1))
            group.branches.append(Branch(group, *_test(line), Span(path, *line.span(1)), inside))
        if not group.is_settled_by({}):
            groups.append(group)
            around += group.branches
    return groups


def _test(directive: re.Match[bytes]) -> tuple[str | None, bool]:
    keyword = directive[2].decode()
    written = directive[1].decode().partition(keyword)[2]
    text = " ".join(written.replace("\\", " ").split())
    if keyword == "else":
        return None, False
    if keyword.endswith("def"):
        return f"defined({text})", keyword.endswith("ndef")
    if simple := _SIMPLE_TEST.fullmatch(text):
        return simple[3] or f"defined({simple[2]})", bool(simple[1])
    return text, False


def _is_default(opening: re.Match[bytes], *following: re.Match[bytes]) -> bool:
    """`#ifndef N` before `#define N 4`, or `#ifdef min` around `#undef min` alone."""
    test, is_negated = _test(opening)
    name = re.match(rb"#\s*(define|undef)\s+(\w+)", following[0][1])
    if name is None or test != f"defined({name[2].decode()})":
        return False
    inside = opening.string[opening.end() : following[-1].start()].strip()
    is_alone = following[-1][2] == b"endif" and inside == following[0][1].strip()
    return is_negated if name[1] == b"define" else is_alone and not is_negated
