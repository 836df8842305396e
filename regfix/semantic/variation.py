"""What can differ from one build to the next, and which code rests on it."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from regfix.semantic.configurations import Alternatives, Branch, Group, is_skipped, required_by
from regfix.semantic.declared_names import declared_in, named_scopes, opened_in, specialised_in
from regfix.semantic.derived import EMPTY, derived
from regfix.semantic.kinds import Sort, Trait
from regfix.semantic.model import Model
from regfix.semantic.program import Program
from regfix.semantic.tree import Body, Symbol
from regfix.source.edit import Span
from regfix.source.lexing import DIRECTIVE, IDENTIFIER, identifiers
from regfix.source.macros import Macro
from regfix.source.syntax import enclosing, field

# The compiler sets these by target and by pass.
TARGET_MACROS = frozenset({"__CUDA_ARCH__", "__AMDGCN_WAVEFRONT_SIZE", "__AMDGCN_WAVEFRONT_SIZE__"})
POSITION_MACROS = frozenset({"__LINE__", "__COUNTER__", "__builtin_LINE", "source_location"})
# Programs define these only where the library has not.
_LIBRARY_CONSTANTS = frozenset(
    f"M_{name}"
    for name in ("PI", "PI_2", "PI_4", "1_PI", "2_PI", "E", "LN2", "LN10", "SQRT2", "SQRT1_2")
)
# The standard library's ways to choose by a value.
_LIBRARY_SELECTORS = frozenset(
    name + alias for name in ("conditional", "enable_if", "tuple_element") for alias in ("", "_t")
)
_CLASS = re.compile(rb"\b(?:struct|class|namespace)\s+(\w+)[^;,>()]*\{")
_OPENING = re.compile(rb"\b(?:using\s+namespace|namespace\s+\w+\s*=)([^;]*);")
_TEMPLATE_HEAD = re.compile(rb"\btemplate\s*<([^;{}]*)>")
_DECLARATION_END = re.compile(rb"[;{}]")
_BEFORE_WORDS = re.compile(rb"#.*|[^\w\s]")
# Marks a name that decides a type, and not only a value.
AS_TYPE = "type "
# Marks what has a class's type. With `sizeof`, a value rests on members that no text names.
_OWN_CLASS = "own class"
LAYOUT = frozenset({"sizeof", _OWN_CLASS})
_TYPED_LITERAL = re.compile(rb"\d\.|\.\d|\b\d+[eEuUlL]|\b0[xX]\w+[uUlL]\b")


class Declaration(NamedTuple):
    branch: Branch | None
    # The namespace or class that has to be in play for it to be found.
    scope: str | None


class Variation:
    def __init__(self, program: Program) -> None:
        self.program = program
        self._macros = program.macros
        self.derived: dict[object, object] = {}
        self._bases: dict[Symbol, frozenset[str]] = {}

    @cached_property
    def overridable(self) -> frozenset[str]:
        """The macros that a `-D` flag may set, as in `#ifndef N`, `#define N 4`."""
        tested: set[str] = set()
        for code in self._codes.values():
            tested.update(_defaults_in(code))
            for directive in DIRECTIVE.finditer(code):
                if directive[2].endswith(b"def") and directive[2] != b"undef":
                    tested |= identifiers(directive[1]) - {directive[2].decode()}
                elif directive[2].endswith(b"if"):
                    tested |= {n.decode() for n in re.findall(rb"defined[\s(]*(\w+)", directive[1])}
        macros, definitions = self._macros, self._macros.definitions
        given = {n for n in macros if any(macro.span is None for macro in definitions(n))}
        fixed = {n for n in macros if not any(macro.conditional for macro in definitions(n))}
        # Compilers' own names are tested too, and some of those are keywords.
        optional = {name for name in tested - fixed if not name.startswith("__")}
        by_target = TARGET_MACROS | self.program.language.back_end_tests
        return frozenset((given | optional) - _LIBRARY_CONSTANTS) | by_target

    @cached_property
    def has_flags(self) -> bool:
        """Whether a flag may set a macro that has a value."""
        return not self.overridable.isdisjoint(self._macros)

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
    def open_literals(self) -> frozenset[str]:
        """The flags whose default is no `int`, as `2.0` is. `-DSCALE=2` changes its type."""
        macros = (macro for name in self.overridable for macro in self._macros.definitions(name))
        return frozenset(macro.name for macro in macros if _TYPED_LITERAL.search(macro.body))

    @cached_property
    def declared(self) -> dict[str, set[Declaration]]:
        """For each name that is declared outside functions, where it is."""
        found: dict[str, set[Declaration]] = defaultdict(set)
        scopes = {path: list(named_scopes(code)) for path, code in self._codes.items()}
        opened = set().union(*map(opened_in, self._codes.values()))
        for path, code in self._codes.items():
            for name, offset in declared_in(code, self._macros):
                around = (n for n, start, end in scopes[path] if start < offset < end)
                scope = next(around, None) if name not in self._macros else None
                branch = self.branch_at(path, offset)
                found[name].add(Declaration(branch, None if scope in opened else scope))
        return dict(found)

    def branch_at(self, path: Path, offset: int) -> Branch | None:
        """Also the one that a whole header is included in."""
        return self.program.conditions.branch_at(path, offset) or self._including.get(path)

    def required_at(self, path: Path, offset: int) -> dict[str, bool]:
        """The answers to `#if` tests under which this text is compiled."""
        including = self._including.get(path)
        outer = self.required_at(including.span.path, including.span.start) if including else {}
        return outer | required_by(self.program.conditions.branch_at(path, offset))

    def is_unread(self, model: Model, path: Path, offset: int) -> bool:
        return path not in model.included or is_skipped(Span(path, offset, offset), model.skipped)

    def groups_around(self, path: Path, offset: int) -> frozenset[Group]:
        found, branch = set(), self.branch_at(path, offset)
        while branch and branch.group not in found:
            found.add(group := branch.group)
            branch = group.parent or self._including.get(group.span.path)
        return frozenset(found)

    @derived
    def rests_on(self, body: Body, start: int, end: int) -> frozenset[str]:
        """Of the names that matter, those in this text and in the declarations that it uses."""
        if body.span is None:
            return frozenset()
        mentions, offset = body.mentions, itemgetter(0)
        first, last = (bisect_left(mentions, at, key=offset) for at in (start, end + 1))
        written = self._in_text(Span(body.span.path, start, end)) | self._scopes_of(body.symbol)
        used = [each for _, each in mentions[first:last]]
        if any("::" in each.qualified and not each.is_local for each in used):
            # A member may be inherited, from a base that this text does not name.
            around = body.symbol.qualified.split("::")[:-1]
            used += (s for s in body.symbol.basis if s.sort is Sort.TYPE and s.name in around)
        return written.union(*map(self.basis_of, used)) or EMPTY

    def basis_of(self, symbol: Symbol) -> frozenset[str]:
        known, pending = self._bases, [(symbol, False)]
        while pending:
            current, is_ready = pending.pop()
            if is_ready:
                is_alone = Trait.PARAMETER in current.traits
                texts = current.text if is_alone else map(self._with_specifiers, current.text)
                names = frozenset().union(*map(self._in_text, texts))
                names = names.union(*map(self._groups_in, current.text), self._declaring(current))
                names = names.union(*(known[each] for each in current.basis))
                if current.sort is Sort.TYPE:
                    names |= {AS_TYPE + name for name in names & self.overridable}
                if (record := current.type.innermost.record) and not record.is_library:
                    names |= {_OWN_CLASS}
                own = "operator" if current.name.startswith("operator") else current.name
                names |= self._watched & {own} if not current.is_local else set()
                known[current] = names | self._scopes_of(current) or EMPTY
            elif current not in known:
                known[current] = frozenset()
                pending += [(current, True), *((each, False) for each in current.basis)]
        return known[symbol]

    def may_set(self, names: frozenset[str]) -> bool:
        """Whether a flag may change a value. One can reach a template's parameter in many ways."""
        is_indirect = names >= LAYOUT or not names.isdisjoint(self.template_parameters)
        return (self.has_flags and is_indirect) or not names.isdisjoint(self.overridable)

    def groups_behind(self, names: Collection[str], fixed: dict[str, bool]) -> frozenset[Group]:
        """Those that choose what these names are. A scope's names count if it is among them."""
        choosing = (each for name in names for each in self._choosing.get(name, ()))
        groups = (group for scope, group in choosing if scope is None or scope in names)
        return frozenset(group for group in groups if not group.is_settled_by(fixed))

    def essential_to(self, body: Body, whole: Span) -> Iterator[Alternatives]:
        """For each type or macro that it always uses, and that only `#if` branches choose."""
        code, own = self._codes[whole.path], self.branch_at(whole.path, whole.start)
        types = {at for at, symbol in body.mentions if symbol.sort is Sort.TYPE}
        used = {
            word[0].decode()
            for word in IDENTIFIER.finditer(code, whole.start, whole.end)
            if word.start() in types or (whole.path, word.start()) in body.model.macro_uses
            if self.branch_at(whole.path, word.start()) is own
        }
        for name in used - self.overridable:
            spans = {each.branch and each.branch.span for each in self.declared.get(name, ())}
            if len(spans) > 1 and None not in spans:
                yield [self.required_at(span.path, span.start) for span in spans if span]

    def groups_expanding(self, path: Path, offset: int) -> frozenset[Group]:
        """Those that choose the macros with which a statement leads up to a word."""
        code = self._codes[path]
        start = _statement_start(code, offset)
        word = re.compile(rb"\w*").match(code, offset)
        names = self.names_in(Span(path, start, word.end() if word else offset))
        macros = {name for name in names if name in self._macros}
        return self.groups_behind(macros, self.required_at(path, offset))

    @derived
    def broken_names(self, model: Model) -> frozenset[str]:
        """What the declarations that clang refused would have declared."""
        found: set[str] = set()
        for error in model.errors:
            code, offset = self._codes.get(error.path, b""), error.offset
            is_directive = code[code.rfind(b"\n", 0, offset) + 1 : offset].lstrip().startswith(b"#")
            if offset < len(code) and not is_directive and not model.written_at(error.path, offset):
                end = re.compile(rb"[;{#]|\Z").search(code, offset)
                chunk = code[_statement_start(code, offset) : end.end() if end else None]
                found.update(name for name, _ in declared_in(chunk, self._macros))
        return frozenset(found)

    def names_in(self, span: Span) -> frozenset[str]:
        """Every identifier, also from behind macros."""
        code = self._codes[span.path][span.start : span.end]
        return frozenset(self._macros.names_behind(identifiers(code)))

    def may_choose(self, body: Body, start: int, end: int, is_open: bool) -> bool:
        """Whether a flag may pick another class or specialisation. In an open instance, any may."""
        names = self.rests_on(body, start, end)
        is_flagged = is_open or not names.isdisjoint(self.overridable)
        return bool(names & self._code_flags or (is_flagged and names & self.specialised))

    def may_rename(self, body: Body, start: int, end: int) -> bool:
        """Whether a flag stands for a variable or a member here, so that it may name another."""
        flags = self.rests_on(body, start, end) & self.overridable
        definitions = self._macros.definitions
        plain = (n for n in flags if any(macro.parameters is None for macro in definitions(n)))
        behind = self._macros.names_behind(plain)
        used = (each for at, each in body.mentions if start <= at <= end) if behind else ()
        named = (each for each in used if each.name in behind and each.value is None)
        return any(each.sort in (Sort.VARIABLE, Sort.FIELD) for each in named)

    def _scopes_of(self, symbol: Symbol) -> frozenset[str]:
        """Those that it or its type lies in, where a name that stands beside it is looked up."""
        type_ = symbol.type
        while type_.element:
            type_ = type_.element
        qualified = f"{symbol.qualified} {type_.spelling if type_.record else ''}"
        words = re.findall(r"\w+", qualified) if self._scopes or self._opened else ()
        return self._scopes.intersection(words).union(*(self._opened.get(w, ()) for w in words))

    @cached_property
    def _opened(self) -> dict[str, frozenset[str]]:
        """For a namespace that a `using` or an alias leads to, what may lead it elsewhere."""
        found: dict[str, frozenset[str]] = defaultdict(frozenset)
        for target in (each for code in self._codes.values() for each in _OPENING.findall(code)):
            names = self._macros.names_behind(identifiers(target))
            for name in names:
                found[name] |= self._watched & names
        return dict(found)

    def _in_text(self, span: Span) -> frozenset[str]:
        return self.names_in(span) & self._watched

    def _groups_in(self, declaration: Span) -> Iterator[str]:
        """The `#if`s within it or at its start. Each counts as a name of its own."""
        if not (groups := self._outside_functions.get(declaration.path)):
            return
        code, start = self._codes[declaration.path], declaration.start
        # A branch that is not taken may carry it on.
        last = _DECLARATION_END.search(code, max(declaration.end - 1, start))
        end = last.start() if last else len(code)
        for group in groups:
            if start < group.span.start <= end or start < group.span.end <= end:
                yield _name_of(group)
        for group, lead_end in self._leading[declaration.path]:
            if group.span.end <= start <= lead_end:
                yield _name_of(group)

    @cached_property
    def _leading(self) -> dict[Path, list[tuple[Group, int]]]:
        """Those that may start a declaration, as with `volatile`, and how far that can reach."""
        found = defaultdict(list)
        for path, groups in self._outside_functions.items():
            code = DIRECTIVE.sub(lambda each: b" " * len(each[0]), self._codes[path])
            for group in groups:
                texts = (code[b.span.start : b.span.end].rstrip() for b in group.branches)
                if any(text and text[-1] not in b";{}" for text in texts):
                    end = _DECLARATION_END.search(code, group.span.end)
                    found[path].append((group, end.start() if end else len(code)))
        return found

    def _declaring(self, local: Symbol) -> Iterator[str]:
        """The `#if`s of its function that declare its name, or that cut into its declaration."""
        inside = self._inside_functions.get(local.path, ()) if local.path else ()
        for group, function, names in () if local.sort is Sort.FUNCTION else inside:
            is_declared = local.name in names or any(map(group.span.overlaps, local.text))
            if is_declared and function.start <= local.offset < function.end:
                yield _name_of(group)

    @cached_property
    def _inside_functions(self) -> dict[Path, list[tuple[Group, Span, set[str]]]]:
        """Each with the function around it, and the names that it declares in any branch."""
        found, written_at = defaultdict(list), self.program.model().written_at
        for group in chain(*self.program.conditions.groups.values()):
            span = group.span
            for function in written_at(span.path, span.start)[:1]:
                declared = declared_in(self._codes[span.path][span.start : span.end], self._macros)
                found[span.path].append((group, function.span, {name for name, _ in declared}))
        return found

    @cached_property
    def _outside_functions(self) -> dict[Path, list[Group]]:
        is_written = self.program.model().written_at
        return {
            path: [group for group in groups if not is_written(path, group.span.start)]
            for path, groups in self.program.conditions.groups.items()
        }

    def _with_specifiers(self, span: Span) -> Span:
        """In `T a, b;` the text of `b` starts at its name. None starts at an empty macro."""
        code, start = self._codes[span.path], span.start
        before = code[max(start - 80, 0) : start]
        if before.rstrip(b" \t\r\n*&").endswith(b","):
            start = max(code.rfind(end, 0, start) for end in (b";", b"{", b"}"))
        else:
            start -= len(_BEFORE_WORDS.split(before)[-1])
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
        chosen = self._choosing.keys() | self._scopes | self.specialised | POSITION_MACROS
        return self.overridable | self._in_heads | chosen | LAYOUT

    @cached_property
    def _in_heads(self) -> frozenset[str]:
        heads = (head for code in self._codes.values() for head in _TEMPLATE_HEAD.findall(code))
        return frozenset().union(*map(identifiers, heads))

    @cached_property
    def template_parameters(self) -> frozenset[str]:
        """Of every template. A method that is defined outside its class may rename them."""
        keywords = {"class", "typename", "int", "unsigned", "long", "bool", "size_t", "std", "auto"}
        return self._in_heads - keywords

    @cached_property
    def specialised(self) -> frozenset[str]:
        return _LIBRARY_SELECTORS.union(*map(specialised_in, self._codes.values()))

    @cached_property
    def _code_flags(self) -> frozenset[str]:
        """Those that stand for a class or function of the project, or are hooks that do nothing."""
        classes = {n.decode() for code in self._codes.values() for n in _CLASS.findall(code)}
        own = classes | {each.name for each in self.program.model().written}
        naming = (n for n in self.overridable if self._macros.names_behind([n]) & own - {n})
        macros = (macro for name in self.overridable for macro in self._macros.definitions(name))
        hooks = (m.name for m in macros if _drops_arguments(m))
        return frozenset({*naming, *hooks})

    @cached_property
    def _choosing(self) -> dict[str, set[tuple[str | None, Group]]]:
        """A name that one branch alone declares means that, in any build that compiles."""
        if not any(self.program.conditions.groups.values()):
            return {}
        built, found = self.program.model(), {}
        for name, places in self.declared.items():
            spans = [(scope, branch.span) for branch, scope in places if branch]
            has_rival = len({branch for branch, _ in places}) > 1
            if has_rival or any(self.is_unread(built, s.path, s.start) for _, s in spans):
                around = ((scope, self.groups_around(s.path, s.start)) for scope, s in spans)
                found[name] = {(scope, group) for scope, groups in around for group in groups}
        # A member counts where it is not named too: it moves the others, or hides one of a base.
        for group in chain(*self.program.conditions.groups.values()):
            for name in (_name_of(group), *self._class_around(group.span)):
                found.setdefault(name, set()).add((None, group))
        return found

    def _class_around(self, span: Span) -> set[str]:
        """The names of the class that has this text among its members."""
        node = self.program.file(span.path).root.descendant_for_byte_range(span.start, span.end)
        inner = ("field_declaration_list", "compound_statement")
        body = node and (node if node.type in inner else enclosing(node, inner))
        if not body or body.type != inner[0] or not (owner := body.parent):
            return set()
        name = field(owner, "name") or (owner.parent and field(owner.parent, "declarator"))
        return set(identifiers(name.text or b"")) if name else set()

    @cached_property
    def _scopes(self) -> frozenset[str]:
        return frozenset(scope for each in self._choosing.values() for scope, _ in each if scope)

    @cached_property
    def _including(self) -> dict[Path, Branch | None]:
        """For the headers that are only included under an `#if`, its branch."""
        program, pending = self.program, [self.program.unit.path]
        found: dict[Path, Branch | None] = dict.fromkeys(pending)
        for path in pending:
            for header, offset in program.includes(path):
                branch = program.conditions.branch_at(path, offset) or found[path]
                if header not in found or (found[header] and not branch):
                    found[header] = branch
                    pending.append(header)
        return found

    @cached_property
    def _codes(self) -> dict[Path, bytes]:
        return {path: self.program.code(path) for path in self.program.paths}


@derived
def variation_of(program: Program) -> Variation:
    return Variation(program)


def _name_of(group: Group) -> str:
    return f"#if {group.span.path}:{group.span.start}"


def _defaults_in(code: bytes) -> Iterator[str]:
    """A build that sets the `A` of `#ifndef A`, `#define A 1`, `#define B 2` has to set `B` too."""
    tested, is_default = set[str](), False
    for directive in DIRECTIVE.finditer(code):
        if name := re.match(rb"#\s*define\s+(\w+)", directive[1]):
            is_default |= name[1].decode() in tested
            yield from [name[1].decode()] * is_default
        else:
            tested = identifiers(directive[1]) if directive[2].startswith(b"if") else set()
            is_default = False


def _drops_arguments(macro: Macro) -> bool:
    names = (each.removesuffix("...") or "__VA_ARGS__" for each in macro.parameters or ())
    return not identifiers(macro.body).issuperset(names)


def _statement_start(code: bytes, offset: int) -> int:
    return max(0, *(code.rfind(end, 0, offset) for end in (b";", b"{", b"}", b"#")))
