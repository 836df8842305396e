"""The text of a function that another build may read in another way."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from regfix.semantic.configurations import Group
from regfix.semantic.derived import derived
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.model import Model
from regfix.semantic.tree import Body, Node, Symbol
from regfix.semantic.types import Kind
from regfix.semantic.variation import Variation
from regfix.source.edit import Span
from regfix.source.lexing import closing_bracket, identifiers
from regfix.source.syntax import field, find

_COMPOUND = (Op.BLOCK, Op.IF, Op.LOOP, Op.SWITCH, Op.LABEL, Op.TRY)
# In clang's nodes. What would take more to rule out stays in doubt.
MOST_READ = 100_000
_PARALLEL = re.compile(rb"#\s*pragma\s+(?:omp|acc)\b")
# These run code, or run it again, or redefine a macro, where no node shows it.
_UNSHOWN = (
    {"setjmp"}, {"_setjmp"}, {"sigsetjmp"}, {"cleanup", "__attribute__"}, {"cleanup", "gnu"},
    {"__cleanup__"}, {"pop_macro"},
)  # fmt: skip
_ONE_SIDE = frozenset(f"{a}_IF_ON_{b}" for a in ("KOKKOS", "AMREX") for b in ("HOST", "DEVICE"))
_CONSTANT_TEST = re.compile(rb"\bif\s+constexpr\s*\(")
_WORD = re.compile(rb"\w")
_CALL = re.compile(rb"(\w+)\s*\(")


@dataclass(frozen=True)
class Doubt:
    span: Span
    # Parsing each way through these settles it. With none, nothing does.
    groups: frozenset[Group]
    # All that it may name, in any branch.
    names: frozenset[str]


@derived
def doubts_in(body: Body, variation: Variation) -> list[Doubt]:
    if (whole := body.span) is None:
        return []
    causes = (_by_directives, _by_flags, _by_back_end)
    found = chain.from_iterable(cause(body, whole, variation) for cause in causes)
    spans = ((_with_arguments(span, variation), groups) for span, groups in found)
    return [Doubt(span, groups, _named_in(body, span, variation)) for span, groups in spans]


def _named_in(body: Body, span: Span, variation: Variation) -> frozenset[str]:
    """A flag that stands for one variable may stand for any local."""
    is_renamed = variation.may_rename(body, span.start, span.end)
    others = (*body.parameters, *body.declared) if is_renamed else ()
    return variation.names_in(span).union(each.name for each in others)


def standing(body: Body, variation: Variation, decided: frozenset[Group]) -> list[Doubt]:
    """Those that are left once every way through these groups is parsed."""
    return [d for d in doubts_in(body, variation) if not d.groups or not d.groups <= decided]


def instantiators(body: Body) -> Iterator[tuple[Symbol, Body | None]]:
    """It and the instantiations that lead to it, each with its users. None is one too large."""
    model, pending, size = body.model, [body.symbol], 0
    for symbol in (each for each in pending if Trait.INSTANCE in each.traits):
        for user in model.users.get(symbol, ()):
            size += model.sizes[user.number] * (user not in pending)
            pending += [user] * (user not in pending)
            code = model.body(user.number) if size <= MOST_READ else None
            yield symbol, code if isinstance(code, Body) else None


def _is_open_instance(body: Body, variation: Variation) -> bool:
    """Whether a flag may give it, or a template that leads to it, other arguments."""
    uses = instantiators(body) if variation.has_flags else ()
    return any(not user or symbol in _used_openly(user, variation) for symbol, user in uses)


@derived
def _used_openly(body: Body, variation: Variation) -> set[Symbol]:
    uses = (node for node in body.nodes if node.symbol and Trait.INSTANCE in node.symbol.traits)
    return {use.named for use in uses if _has_open_arguments(body, use, variation)}


Found = Iterator[tuple[Span, frozenset[Group]]]


def _by_directives(body: Body, whole: Span, variation: Variation) -> Found:
    fixed = variation.required_at(whole.path, whole.start)
    if any(map(variation.names_in(whole).issuperset, _UNSHOWN)):
        yield whole, frozenset()
    # With OpenMP on, the next statement may run many times at once, and on private copies.
    for pragma in _PARALLEL.finditer(variation.program.code(whole.path), whole.start, whole.end):
        later = (node for node in body.nodes if node.start > pragma.start())
        ruled = min(later, key=lambda node: (node.start, -node.end), default=body.root)
        yield Span(whole.path, pragma.start(), ruled.end), frozenset()
    for group in variation.program.conditions.groups[whole.path]:
        if group.span.overlaps(whole) and not group.is_settled_by(fixed):
            yield _widened(body.root, group.span), frozenset({group})
    if variation.groups_behind(variation.rests_on(body, whole.start, whole.end), fixed):
        for start, end in _simple_parts(body, variation):
            if groups := variation.groups_behind(variation.rests_on(body, start, end), fixed):
                yield Span(whole.path, start, end), groups


def _by_flags(body: Body, whole: Span, variation: Variation) -> Found:
    """Where a flag's value may choose other code: a class, an overload, or an `if constexpr`."""
    is_open = _is_open_instance(body, variation)
    if not (is_open or variation.rests_on(body, whole.start, whole.end) & variation.overridable):
        return
    chosen = [p for p in _simple_parts(body, variation) if variation.may_choose(body, *p, is_open)]
    chosen += (p for p in _simple_parts(body, variation) if variation.may_rename(body, *p))
    overloads = _overloads(body.model, variation)
    for call in (node for node in body.nodes if node.op is Op.CALL and node.symbol):
        is_rival = not call.named.is_library and overloads[_first_word(call.named.name)] > 1
        if is_rival and (is_open or _has_open_arguments(body, call, variation)):
            chosen.append((call.start, call.end))
    chosen += _discarded(body, whole, variation, is_open)
    yield from ((Span(whole.path, *each), frozenset()) for each in sorted(set(chosen)))


def _by_back_end(body: Body, whole: Span, variation: Variation) -> Found:
    """What a portability library keeps for the host or the device, or its traits may choose."""
    code, macros = variation.program.code(whole.path), variation.program.macros
    if not _ONE_SIDE.isdisjoint(variation.names_in(whole)):
        for use in _CALL.finditer(code, whole.start, whole.end):
            if not _ONE_SIDE.isdisjoint(macros.names_behind([use[1].decode()])):
                end = closing_bracket(code, use.end() - 1) or whole.end
                yield _widened(body.root, Span(whole.path, use.start(), end)), frozenset()
        plain = (name for name in identifiers(code[whole.start : whole.end]) if name in macros)
        bare = (m.name for n in plain for m in macros.definitions(n) if m.parameters is None)
        yield from [(whole, frozenset())] * (not _ONE_SIDE.isdisjoint(macros.names_behind(bare)))
    if variation.program.language.has_library_launches:
        tests = _CONSTANT_TEST.finditer(code, whole.start, whole.end)
        named = (code[test.end() : closing_bracket(code, test.end() - 1)] for test in tests)
        if not all(identifiers(each) <= variation.template_parameters for each in named):
            arms = _discarded(body, whole, variation, is_open=True)
            yield from ((Span(whole.path, *each), frozenset()) for each in arms)


def _discarded(
    body: Body, whole: Span, variation: Variation, is_open: bool
) -> Iterator[tuple[int, int]]:
    """The arms of `if constexpr` that this instantiation leaves out, and a flag's may not."""
    if Trait.INSTANCE not in body.symbol.traits or "constexpr" not in variation.names_in(whole):
        return
    root = variation.program.file(whole.path).root
    written = root.descendant_for_byte_range(body.root.start, body.root.end) or root
    if written.type != "compound_statement" or written.has_error:
        yield whole.start, whole.end
        return
    for test in find(written, "if_statement"):
        names = variation.rests_on(body, *(field(test, "condition") or test).byte_range)
        if test.children[1].type == "constexpr" and (is_open or names & variation.overridable):
            for arm in filter(None, (field(test, "consequence"), field(test, "alternative"))):
                inside = (n for n in body.nodes if arm.start_byte <= n.start < arm.end_byte)
                yield from [arm.byte_range] * all(node.op is Op.BLOCK for node in inside)


def _has_open_arguments(body: Body, use: Node, variation: Variation) -> bool:
    """Whether a flag decides a type or a template's argument in a call, and not only a value."""
    while use.op in (Op.NAME, Op.CAST) and use.parent and use.parent.op in (Op.CAST, Op.LAUNCH):
        use = use.parent
    shape = use.children[1:5] if use.op is Op.LAUNCH else ()
    given = use.children if use.op in (Op.CALL, Op.CONSTRUCT, Op.LAUNCH) else ()
    values = [n for n in given if n in shape or _is_of_numbers(n)]
    gaps = _gaps(_code_of(body, variation), use, values)
    texts = (variation.rests_on(body, *gap) for gap in gaps)
    is_typed = variation.rests_on(body, use.start, use.end) & variation.open_types
    return bool(is_typed) or any(names & variation.overridable for names in texts)


def _is_of_numbers(node: Node) -> bool:
    pointee = node.type.element if node.type.kind is Kind.POINTER else None
    return (pointee or node.type).is_arithmetic


@derived
def _overloads(model: Model, variation: Variation) -> Counter[str]:
    """How many of the project's functions have each name."""
    places = {number: place for place, number in model.declarations.items()}.values()
    codes = ((variation.program.code(path), offset) for path, offset in places)
    return Counter(_first_word(code[offset : offset + 200].decode()) for code, offset in codes)


def _first_word(text: str) -> str:
    return re.split(r"\W", text, maxsplit=1)[0]


def _with_arguments(span: Span, variation: Variation) -> Span:
    """To the end of each macro's use that starts in it."""
    code, macros = variation.program.code(span.path), variation.program.macros
    uses = _CALL.finditer(code, span.start, span.end + 1)
    ends = (closing_bracket(code, use.end() - 1) for use in uses if use[1].decode() in macros)
    return Span(span.path, span.start, max([span.end, *filter(None, ends)]))


def _widened(root: Node, span: Span) -> Span:
    """With the statements that it cuts into."""
    path, start, end = span.path, span.start, span.end
    blocks = (node for node in root.walk() if node.op is Op.BLOCK and node.detail)
    around = [block for block in blocks if block.start <= start and end <= block.end]
    cut = [n for n in around[-1].children if n.start < end and start < n.end] if around else [root]
    return Span(path, min([start, *(n.start for n in cut)]), max([end, *(n.end for n in cut)]))


@derived
def _simple_parts(body: Body, variation: Variation) -> list[tuple[int, int]]:
    """The ranges of text between and inside statements that hold no other statement."""
    found, pending, code = set[tuple[int, int]](), [body.root], _code_of(body, variation)
    while pending:
        if (node := pending.pop()).op in _COMPOUND:
            pending += node.children
            # A macro may expand to nothing in this build, or to its argument.
            found.update(_gaps(code, node, list(node.children)))
        else:
            found.add((node.start, node.end))
    return sorted(found)


def _code_of(body: Body, variation: Variation) -> bytes:
    return variation.program.code(body.span.path) if body.span else b""


def _gaps(code: bytes, node: Node, parts: list[Node]) -> Iterator[tuple[int, int]]:
    """The ranges of its text around some of its children."""
    inner = chain(*sorted((each.start, each.end) for each in parts))
    ends = [node.start + (node.detail == "braces"), *inner, node.end]
    for start, end in zip(ends[::2], ends[1::2], strict=True):
        # A range counts what is mentioned at its end, so it stops short, unless that cuts a word.
        last = end if _WORD.match(code, end - 1) else end - 1
        yield from [(start, last)] * (last > start)
