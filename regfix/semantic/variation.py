"""What can differ from one build to the next, and which code rests on it."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from regfix.semantic.configurations import Branch, Group, is_skipped, required_by
from regfix.semantic.declared_names import declared_in, specialised_in
from regfix.semantic.kinds import Op, Sort, Trait
from regfix.semantic.model import Model
from regfix.semantic.program import Program, per_program
from regfix.semantic.tree import Body, Node, Symbol
from regfix.source.edit import Span
from regfix.source.lexing import DIRECTIVE, closing_bracket, identifiers, lex

# The compiler sets these by target and by pass.
TARGET_MACROS = frozenset({"__CUDA_ARCH__", "__AMDGCN_WAVEFRONT_SIZE", "__AMDGCN_WAVEFRONT_SIZE__"})
POSITION_MACROS = frozenset({"__LINE__", "__COUNTER__", "__builtin_LINE", "source_location"})
# Programs define these only where the library has not.
_LIBRARY_CONSTANTS = frozenset(
    f"M_{name}"
    for name in ("PI", "PI_2", "PI_4", "1_PI", "2_PI", "E", "LN2", "LN10", "SQRT2", "SQRT1_2")
)
_TEMPLATE_HEAD = re.compile(rb"\btemplate\s*<([^;{}]*)>")
_INCLUDE = re.compile(rb"#\s*include\s*[\"<]([^\">]+)")
_COMPOUND = (Op.BLOCK, Op.IF, Op.LOOP, Op.SWITCH, Op.LABEL, Op.TRY)
_CALL = re.compile(rb"(\w+)\s*\(")
# Marks a name that decides a type, and not only a value.
AS_TYPE = "type "


@dataclass(frozen=True)
class Doubt:
    """Text that another build may read in another way."""

    span: Span
    # Parsing each way through these settles it. With none, nothing does.
    groups: frozenset[Group]
    # All that it may name, in any branch.
    names: frozenset[str]

    def stands(self, decided: frozenset[Group]) -> bool:
        return not self.groups or not self.groups <= decided


class Variation:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._macros = program.macros
        self._bases: dict[Symbol, frozenset[str]] = {}

    @cached_property
    def overridable(self) -> frozenset[str]:
        """The macros that a `-D` flag may set, as in `#ifndef N`, `#define N 4`."""
        tested: set[str] = set()
        for code in self._codes.values():
            for directive in DIRECTIVE.finditer(code):
                if directive[2].endswith(b"def") and directive[2] != b"undef":
                    tested |= identifiers(directive[1]) - {directive[2].decode()}
                elif directive[2].endswith(b"if"):
                    tested |= {n.decode() for n in re.findall(rb"defined[\s(]*(\w+)", directive[1])}
        definitions = self._macros.definitions
        given = {n for n in self._macros if any(macro.span is None for macro in definitions(n))}
        optional = {n for n in tested if n not in self._macros or any(m.conditional for m in definitions(n))}
        # Compilers' own names are tested too, and some of those are keywords.
        optional = {name for name in optional if not name.startswith("__")}
        return frozenset((given | optional) - _LIBRARY_CONSTANTS) | TARGET_MACROS

    @cached_property
    def open_types(self) -> frozenset[str]:
        """What `rests_on` gives where a flag may choose a type."""
        definitions = self._macros.definitions
        words = {"float", "double", "int", "long", "short", "char", "unsigned"} | self._type_names
        named = (
            n for n in self.overridable if any(self._is_type(m.body, words) for m in definitions(n))
        )
        return frozenset((*named, *(AS_TYPE + name for name in self.overridable)))

    @cached_property
    def declared(self) -> dict[str, set[Branch | None]]:
        """For each name that is declared outside functions, the branches in which it is."""
        found: dict[str, set[Branch | None]] = defaultdict(set)
        for path, code in self._codes.items():
            for name, offset in declared_in(code, self._macros):
                found[name].add(self.branch_at(path, offset))
        return dict(found)

    def branch_at(self, path: Path, offset: int) -> Branch | None:
        """Also the one that a whole header is included in."""
        return self._program.conditions.branch_at(path, offset) or self._including.get(path)

    def required_at(self, path: Path, offset: int) -> dict[str, bool]:
        """The answers to `#if` tests under which this text is compiled."""
        including = self._including.get(path)
        outer = self.required_at(including.span.path, including.span.start) if including else {}
        return outer | required_by(self._program.conditions.branch_at(path, offset))

    def is_unread(self, model: Model, path: Path, offset: int) -> bool:
        return path not in model.included or is_skipped(Span(path, offset, offset), model.skipped)

    def groups_around(self, path: Path, offset: int) -> frozenset[Group]:
        found, branch = set(), self.branch_at(path, offset)
        while branch and branch.group not in found:
            found.add(group := branch.group)
            branch = group.parent or self._including.get(group.span.path)
        return frozenset(found)

    def rests_on(self, body: Body, start: int, end: int) -> frozenset[str]:
        """Of the names that matter here, those in this text and in the declarations that it uses."""
        if body.span is None:
            return frozenset()
        mentions = body.mentions
        first, last = (
            bisect_left(mentions, at, key=lambda each: each[0]) for at in (start, end + 1)
        )
        written = self._in_text(Span(body.span.path, start, end))
        return written.union(*(self.basis_of(each) for _, each in mentions[first:last]))

    def basis_of(self, symbol: Symbol) -> frozenset[str]:
        known, pending = self._bases, [(symbol, False)]
        while pending:
            current, is_ready = pending.pop()
            if is_ready:
                is_alone = Trait.PARAMETER in current.traits
                texts = current.text if is_alone else map(self._with_specifiers, current.text)
                names = frozenset().union(*map(self._in_text, texts))
                names = names.union(*(known[each] for each in current.basis))
                if current.sort is Sort.TYPE:
                    names |= {AS_TYPE + name for name in names & self.overridable}
                own = "operator" if current.name.startswith("operator") else current.name
                known[current] = names | (self._watched & {own} if not current.is_local else set())
            elif current not in known:
                known[current] = frozenset()
                pending += [(current, True), *((each, False) for each in current.basis)]
        return known[symbol]

    def doubts(self, body: Body) -> list[Doubt]:
        if Doubt not in body.derived:
            body.derived[Doubt] = list(self._doubts(body, body.span)) if body.span else []
        found: list[Doubt] = body.derived[Doubt]
        return found

    def groups_behind(self, names: Iterable[str], fixed: dict[str, bool]) -> frozenset[Group]:
        """Those that choose what these names are."""
        groups = (group for name in names for group in self._choosing.get(name, ()))
        return frozenset(group for group in groups if not group.is_settled_by(fixed))

    def groups_expanding(self, path: Path, offset: int) -> frozenset[Group]:
        """Those that choose the macros with which a statement leads up to a word."""
        code = self._codes[path]
        start = max(code.rfind(end, 0, offset) for end in (b";", b"{", b"}", b"#"))
        word = re.compile(rb"\w*").match(code, offset)
        names = self.names_in(Span(path, start + 1, word.end() if word else offset))
        return self.groups_behind((n for n in names if n in self._macros), self.required_at(path, offset))

    def broken_names(self, model: Model) -> frozenset[str]:
        """What the declarations that clang refused would have declared."""
        if "broken" not in model.derived:
            found: set[str] = set()
            for error in model.errors:
                code = self._codes.get(error.path, b"")
                at = Span(error.path, error.offset, error.offset)
                if error.offset < len(code) and not any(d.span.contains(at) for d in model.written):
                    start = max(
                        code.rfind(end, 0, error.offset) for end in (b";", b"}", b"{", b"#")
                    )
                    end = re.compile(rb"[;{#]|\Z").search(code, error.offset)
                    chunk = code[max(start, 0) : end.end() if end else None]
                    found.update(name for name, _ in declared_in(chunk, self._macros))
            model.derived["broken"] = frozenset(found)
        names: frozenset[str] = model.derived["broken"]
        return names

    def names_in(self, span: Span) -> frozenset[str]:
        """Every identifier, also from behind macros."""
        code = self._codes[span.path][span.start : span.end]
        return frozenset(self._macros.names_behind(identifiers(code)))

    def _doubts(self, body: Body, whole: Span) -> Iterable[Doubt]:
        path, fixed = whole.path, self.required_at(whole.path, whole.start)
        for group in self._program.conditions.groups[path]:
            if group.span.overlaps(whole) and not group.is_settled_by(fixed):
                span = _widened(body.root, group.span)
                yield Doubt(span, frozenset({group}), self.names_in(span))
        everything = self.rests_on(body, whole.start, whole.end)
        if not self.groups_behind(everything, fixed) and not self._may_choose_code(everything):
            return
        for start, end in _simple_parts(body.root):
            names = self.rests_on(body, start, end)
            is_chosen = self._may_choose_code(names)
            if (groups := self.groups_behind(names, fixed)) or is_chosen:
                span = self._with_arguments(Span(path, start, end))
                yield Doubt(span, frozenset() if is_chosen else groups, self.names_in(span))

    def _with_arguments(self, span: Span) -> Span:
        """To the end of each macro's use that starts in it."""
        code = self._codes[span.path]
        uses = _CALL.finditer(code, span.start, span.end + 1)
        ends = (closing_bracket(code, use.end() - 1) for use in uses if use[1].decode() in self._macros)
        return Span(span.path, span.start, max([span.end, *filter(None, ends)]))

    def _may_choose_code(self, names: frozenset[str]) -> bool:
        """Whether a flag's value may pick another specialisation."""
        return not (names.isdisjoint(self._specialised) or names.isdisjoint(self.overridable))

    def _in_text(self, span: Span) -> frozenset[str]:
        return self.names_in(span) & self._watched

    def _with_specifiers(self, span: Span) -> Span:
        """In `T a, b;` the text of `b` starts at its name."""
        code, start = self._codes[span.path], span.start
        if code[max(start - 80, 0) : start].rstrip(b" \t\r\n*&").endswith(b","):
            start = max(code.rfind(end, 0, start) for end in (b";", b"{", b"}"))
        return Span(span.path, max(start, 0), span.end)

    def _is_type(self, body: bytes, words: set[str]) -> bool:
        is_named = not self._macros.names_behind(identifiers(body)).isdisjoint(words)
        return is_named and b"(" not in body

    @cached_property
    def _type_names(self) -> set[str]:
        found = re.compile(rb"\btypedef\b[^;]*?(\w+)\s*;|\b(?:using|struct|class)\s+(\w+)")
        named = (a or b for code in self._codes.values() for a, b in found.findall(code))
        return {name.decode() for name in named} | {"size_t", "half", "__half"}

    @cached_property
    def _watched(self) -> frozenset[str]:
        """Only these are followed, or a long kernel's sets would grow with its length."""
        heads = (head for code in self._codes.values() for head in _TEMPLATE_HEAD.findall(code))
        parameters = frozenset().union(*map(identifiers, heads))
        chosen = self._choosing.keys() | self._specialised | POSITION_MACROS
        return self.overridable | parameters | chosen

    @cached_property
    def _specialised(self) -> frozenset[str]:
        return frozenset().union(*map(specialised_in, self._codes.values()))

    @cached_property
    def _choosing(self) -> dict[str, frozenset[Group]]:
        """A name that one branch alone declares means that, in any build that compiles."""
        if not any(self._program.conditions.groups.values()):
            return {}
        built, found = self._program.model(), {}
        for name, branches in self.declared.items():
            spans = [branch.span for branch in branches if branch]
            if len(branches) > 1 or any(self.is_unread(built, s.path, s.start) for s in spans):
                found[name] = frozenset().union(
                    *(self.groups_around(s.path, s.start) for s in spans)
                )
        return found

    @cached_property
    def _including(self) -> dict[Path, Branch]:
        """The headers that are only included under an `#if`."""
        conditions, reached = self._program.conditions, {self._program.unit.path}
        found: dict[Path, Branch] = {}
        pending: list[tuple[Path, Branch | None]] = [(self._program.unit.path, None)]
        by_name = defaultdict(list)
        for path in self._codes:
            by_name[path.name].append(path)
        while pending:
            path, outer = pending.pop(0)
            text = lex(self._program.project.read(path)).text
            for include in _INCLUDE.finditer(text):
                branch = conditions.branch_at(path, include.start()) or outer
                for header in by_name[Path(include[1].decode()).name]:
                    if header not in reached or (header in found and not branch):
                        reached.add(header)
                        found.pop(header, None)
                        found |= {header: branch} if branch else {}
                        pending.append((header, branch))
        return found

    @cached_property
    def _codes(self) -> dict[Path, bytes]:
        return {path: lex(self._program.project.read(path)).code for path in self._program.paths}


@per_program
def variation_of(program: Program) -> Variation:
    return Variation(program)


def _widened(root: Node, span: Span) -> Span:
    """With the statements that it cuts into."""
    blocks = (
        n for n in root.walk() if n.op is Op.BLOCK and n.start <= span.start and span.end <= n.end
    )
    braced = [block for block in blocks if block.detail]
    if not braced:
        return Span(span.path, min(span.start, root.start), max(span.end, root.end))
    cut = [n for n in braced[-1].children if n.start < span.end and span.start < n.end]
    return Span(
        span.path,
        min([span.start, *(n.start for n in cut)]),
        max([span.end, *(n.end for n in cut)]),
    )


def _simple_parts(root: Node) -> Iterable[tuple[int, int]]:
    """The ranges of text between and inside statements that hold no other statement."""
    pending = [root]
    while pending:
        node = pending.pop()
        if node.op not in _COMPOUND:
            yield node.start, node.end
            continue
        pending += node.children
        # A macro may expand to nothing in this build, or to its argument.
        inner = (at for n in sorted(node.children, key=lambda n: n.start) for at in (n.start, n.end))
        ends = [node.start + (node.detail == "braces"), *inner, node.end]
        gaps = zip(ends[::2], ends[1::2], strict=True)
        yield from ((start, end - 1) for start, end in gaps if end - start > 1)
