"""Writes a chain of loops as one, with a scalar for each of its arrays."""

from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.flow.indices import first_value, is_index
from regfix.analysis.flow.statements import SIMPLE, Statement
from regfix.analysis.flow.subscripts import element_of
from regfix.analysis.flow.variables import declared_by
from regfix.rewrite.declarations import removals, unused_constants
from regfix.rewrite.hoisting import Pieces
from regfix.rewrite.motion import lines_of
from regfix.rewrite.names import Names
from regfix.semantic.function import Function
from regfix.semantic.macro_arguments import is_in_opaque_macro
from regfix.semantic.queries import declared_types
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import means_the_same, symbols_of
from regfix.semantic.unknown import Unknown
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.file import SourceFile
from regfix.source.lexing import identifiers
from regfix.source.syntax import compact, field, holds, operator, text

from .chains import Chain, Loop

_STATEMENTS = SIMPLE | {"compound_statement", "if_statement", "for_statement", "while_statement"}


def fusing_edits(function: Function, chain: Chain) -> tuple[Edit, ...] | None:
    try:
        return tuple(_Writer(function, chain).edits())
    except Unknown:
        return None


def relied_on(function: Function, chain: Chain) -> tuple[Span, ...]:
    """The types of what may come to serve a later loop, and a body that must not get braces."""
    variables = (v for loop in chain.loops for v in (loop.counter, *_locals(function, loop)))
    types = (field(v.declaration, "type") for v in variables if is_index(function, v))
    bodies = (loop.body for loop in chain.loops[:-1] if loop.body.type == "expression_statement")
    return tuple(function.file.span(node) for node in (*types, *bodies) if node)


class _Writer:
    def __init__(self, function: Function, chain: Chain) -> None:
        self._function = function
        self._file = file = function.file
        self._chain = chain
        self._symbols = symbols_of(function)
        start = chain.loops[0].node.start_byte
        self._end, self._outer = layout.newline(file, start), layout.indent(file, start)
        blocks = (*(loop.body for loop in chain.loops), function.body)
        block = next(each for each in blocks if each == function.body or _is_spread(file, each))
        self._inner = self._outer + layout.indent_step(file, block)

    def edits(self) -> Iterator[Edit]:
        chain, function = self._chain, self._function
        if len({_hints(self._file, loop) for loop in chain.loops}) > 1:
            raise Unknown("the loops are unrolled in different ways")
        declarations: list[bytes] = []
        for array in chain.arrays:
            yield from self._scalar(array, declarations)
        yield from self._names()
        constants = unused_constants(function, [array.declarator for array in chain.arrays])
        removed = [*removals(function, chain.arrays), *constants]
        others = [self._with_gap(each) for each in chain.others]
        gone = [edit.span for edit in removed if edit.span in others]
        yield from (edit for edit in removed if edit.span not in gone)
        first, last = chain.loops[0], chain.loops[-1]
        head = self._span(lines_of(first.statement).start, _header_end(first))
        yield Edit.replace(
            chain.span,
            *(lines for lines in others if lines not in gone),
            head,
            self._opening(first),
            *(self._inner + each + self._end for each in declarations),
            *(piece for loop in chain.loops for piece in self._body(loop)),
            self._closing(last),
        )

    def _scalar(self, array: Variable, declarations: list[bytes]) -> Iterator[Edit]:
        """It is declared by its first assignment, or else at the top of the body."""
        file, name = self._file, array.name.encode()
        elements = [each[0] for use in self._symbols.uses(array) if (each := element_of(use, 1))]
        written = field(array.declaration, "type") or array.identifier
        if "{" in text(written) or not means_the_same(
            self._function, text(written), written.start_byte, elements[0].start_byte
        ):
            raise Unknown("its type cannot be named in the loop")
        if any(is_in_opaque_macro(self._function, each) for each in elements):
            raise Unknown("a macro may use an element's text")
        typed = file.data[written.start_byte : written.end_byte] + b" " + name
        if self._starts(array, elements):
            yield Edit.replace(file.span(elements.pop(0)), typed)
        else:
            declarations.append(typed + b" = 0" * bool(array.initializer) + b";")
        yield from (Edit.replace(file.span(each), name) for each in elements)

    def _starts(self, array: Variable, elements: list[Node]) -> bool:
        """Whether its first use is a whole statement `a[k] = ...;` that every trip runs."""
        first, assignment = elements[0], elements[0].parent
        if not assignment or operator(assignment) != "=" or field(assignment, "left") != first:
            return False
        is_run = any(assignment.parent in _statements(loop) for loop in self._chain.loops)
        is_whole = is_run and assignment.parent and assignment.parent.type == "expression_statement"
        types = declared_types(self._function, array)
        is_number = all(each.innermost.is_arithmetic for each in types)
        value = field(assignment, "right")
        is_plain = is_number and value is not None and value.type != "initializer_list"
        return bool(is_whole) and is_plain and not holds(assignment, elements[1])

    def _names(self) -> Iterator[Edit]:
        """In one body, no name may come to mean another variable."""
        function, (first, *later) = self._function, self._chain.loops
        fresh, counter = Names(function).fresh, first.counter.name
        for loop in (each for each in later if each.counter.name != counter):
            if counter in loop.statement.names:
                raise Unknown("a later loop has another use for the counter's name")
            yield from self._renamed(loop.counter, counter.encode(), loop.body)
        arrays = {array.name for array in self._chain.arrays}
        kept: dict[str, Variable] = {}
        for place, loop in enumerate(self._chain.loops):
            for variable in _locals(function, loop):
                name, rest = variable.name, self._chain.loops[place + 1 :]
                if name in kept:
                    yield from removals(function, [variable])
                elif name in arrays or any(self._hides(variable, loop, each) for each in rest):
                    yield from self._renamed(variable, fresh(name), loop.body)
                else:
                    kept[name] = variable
        for array in self._chain.arrays:
            early = (
                each
                for each in self._chain.loops
                if each.node.start_byte < array.identifier.start_byte
            )
            if any(array.name in each.statement.names for each in early):
                raise Unknown("an earlier loop has another use for an array's name")

    def _hides(self, variable: Variable, loop: Loop, later: Loop) -> bool:
        """Unless the later loop starts by making the same value under that name."""
        if variable.name not in later.statement.names:
            return False
        twins = [each for each in _locals(self._function, later) if each.name == variable.name]
        if not twins or variable.name in identifiers(self._before(later, twins[0])):
            return True
        values = [self._value(*pair) for pair in ((variable, loop), (twins[0], later))]
        return values[0] is None or values[0] != values[1]

    def _before(self, loop: Loop, variable: Variable) -> bytes:
        return self._file.code[loop.node.start_byte : variable.declaration.start_byte]

    def _value(self, variable: Variable, loop: Loop) -> object:
        """Equal for two locals that are declared alike, from the counter and what loops share."""
        function = self._function
        value = first_value(function, variable)
        effects = value and effects_of(function, value)
        if not effects or not effects.is_pure or effects.loads:
            return None
        outer = effects.reads - {loop.counter}
        is_shared = not any(each.is_array or holds(loop.node, each.declaration) for each in outer)
        is_alone = declared_by(function, variable.declaration) == [variable]
        written = (compact(variable.declaration), loop.counter.name, outer)
        return written if is_shared and is_alone else None

    def _renamed(self, variable: Variable, name: bytes, within: Node) -> Iterator[Edit]:
        marks = self._file.decorations_in(*within.byte_range)
        is_hinted = any(
            variable.name in identifiers(self._file.data[m.start : m.end]) for m in marks
        )
        if is_hinted or self._symbols.has_hidden_use(variable):
            raise Unknown("a macro or a pragma names a variable of the loop")
        subscripts = (
            use.parent for array in self._chain.arrays for use in self._symbols.uses(array)
        )
        replaced = [each for each in subscripts if each]
        for node in (variable.identifier, *self._symbols.uses(variable)):
            if is_in_opaque_macro(self._function, node):
                raise Unknown("a macro may use a variable's text")
            if holds(within, node) and not any(holds(each, node) for each in replaced):
                yield Edit.replace(self._file.span(node), name)

    def _opening(self, loop: Loop) -> bytes:
        is_below = loop.body.type == "compound_statement" and layout.starts_line(
            self._file, loop.body.start_byte
        )
        return (self._end + self._outer if is_below else b" ") + b"{" + self._end

    def _closing(self, loop: Loop) -> bytes | Span:
        brace, lines = loop.body.end_byte - 1, lines_of(loop.statement)
        if loop.body.type == "compound_statement" and layout.starts_line(self._file, brace):
            return self._span(layout.line_start(self._file, brace), lines.end)
        return self._outer + b"}" + self._end

    def _body(self, loop: Loop) -> Iterator[bytes | Span]:
        """Its statements on lines of their own, below the comments that stood above it."""
        file, lines = self._file, lines_of(loop.statement)
        if loop is not self._chain.loops[0]:
            if layout.has_comment(file, file.start_of(loop.node), _header_end(loop)):
                raise Unknown("a later header holds a comment")
            top = self._with_gap(loop.statement).start
            above = file.data[top : layout.line_start(file, file.start_of(loop.node))]
            for line in filter(bytes.strip, above.splitlines(keepends=True)):
                yield self._inner + line.removeprefix(self._outer)
        is_braced = loop.body.type == "compound_statement"
        start = loop.body.start_byte + 1 if is_braced else _header_end(loop)
        end = loop.body.end_byte - 1 if is_braced else lines.end
        yield from self._line(_header_end(loop), start - is_braced)
        first = min(layout.line_end(file, start), end)
        last = max(layout.line_start(file, end), first)
        yield from self._line(start, first)
        yield from [self._span(first, last)] * (first < last)
        yield from self._line(last, end)
        if is_braced and (loop is not self._chain.loops[-1] or not layout.starts_line(file, end)):
            yield from self._line(end + 1, lines.end)

    def _with_gap(self, statement: Statement) -> Span:
        """Its lines, with any comment that stands apart above them."""
        lines, previous = lines_of(statement), statement.nodes[0].prev_named_sibling
        start = layout.line_end(self._file, previous.end_byte - 1) if previous else lines.start
        return (
            self._span(start, lines.end)
            if layout.has_comment(self._file, start, lines.start)
            else lines
        )

    def _line(self, start: int, end: int) -> Pieces:
        part = self._file.data[start:end]
        if not part.strip():
            return ()
        return (
            self._inner,
            self._span(end - len(part.lstrip()), start + len(part.rstrip())),
            self._end,
        )

    def _span(self, start: int, end: int) -> Span:
        return Span(self._file.path, start, end)


def _statements(loop: Loop) -> list[Node]:
    return loop.body.named_children if loop.body.type == "compound_statement" else [loop.body]


def _locals(function: Function, loop: Loop) -> list[Variable]:
    """Those that would be in scope in the bodies after it. Raises Unknown."""
    if any(each.type not in _STATEMENTS for each in _statements(loop)):
        raise Unknown("a body holds a directive, or declares a type")
    found = [v for v in symbols_of(function).variables if v.scope == loop.body]
    written = (v for each in _statements(loop) for v in effects_of(function, each).writes)
    made = (v for v in written if v.is_made_by_macro and v.scope == loop.body)
    layouts = (each.layout for v in found for each in declared_types(function, v))
    if any(made) or any(each and each.destructors for each in layouts):
        raise Unknown("a macro declares a variable in it, or an object would live longer")
    if any("{" in text(field(v.declaration, "type")) for v in found):
        raise Unknown("a body declares a type")
    return found


def _header_end(loop: Loop) -> int:
    return (loop.body.prev_sibling or loop.body).end_byte


def _hints(file: SourceFile, loop: Loop) -> tuple[bytes, ...]:
    found = file.decorations_before(loop.node)
    return tuple(b" ".join(file.data[each.start : each.end].split()) for each in found)


def _is_spread(file: SourceFile, block: Node) -> bool:
    return block.type == "compound_statement" and layout.starts_line(file, block.end_byte - 1)
