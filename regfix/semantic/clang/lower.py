"""Lowers a function's statements, and what its constructor does before them."""

from functools import partial
from typing import Any

from regfix.semantic.clang.bindings import (
    ARRAYS,
    EXPRESSIONS,
    FUNCTIONS,
    Cursor,
    K,
    Raw,
    T,
    clang,
    exists,
    spelling,
    type_of,
)
from regfix.semantic.clang.expressions import Expressions, Made, dereferenced, referent
from regfix.semantic.clang.tables import (
    VARIABLES,
    Tables,
    is_binding,
    is_closure,
    qualified_name,
)
from regfix.semantic.kinds import Op, Trait

_JUMPS = {
    K.BREAK_STMT: "break", K.CONTINUE_STMT: "continue", K.GOTO_STMT: "goto",
    K.INDIRECT_GOTO_STMT: "goto",
}  # fmt: skip
_LABELS = {K.CASE_STMT: "case", K.DEFAULT_STMT: "default", K.LABEL_STMT: "goto"}
_PLAIN = {K.COMPOUND_STMT: Op.BLOCK, K.NULL_STMT: Op.BLOCK, K.RETURN_STMT: Op.RETURN}
_PLAIN |= {K.CXX_TRY_STMT: Op.TRY, K.CXX_CATCH_STMT: Op.BLOCK}
_CODE = range(100, 350)


def lowered(tables: Tables, declaration: Cursor) -> dict[str, Any] | None:
    """A function's body, or a variable's initializer; None if this unit has none."""
    definition = clang.getCursorDefinition(declaration)
    if not exists(definition) and declaration.kind == K.VAR_DECL:
        definition = declaration
    if not exists(definition):
        return None
    if error := tables.parsed.error_in(definition):
        return {"error": error}
    lowering = _Lowering(tables, definition)
    raw = Raw.of(definition)
    if (root := lowering.body(raw)) is None:
        return None
    lowering.note_mentions(raw)
    symbol = tables.symbol(definition)
    parameters = [tables.symbol(each.cursor) for each in raw.children if each.kind == K.PARM_DECL]
    if Trait.METHOD in tables.traits(symbol):
        parameters.insert(0, tables.this(definition))
    return {
        "symbol": symbol,
        "span": [lowering.path, *lowering.whole] if lowering.is_own else None,
        "parameters": parameters,
        "nodes": _rows(tables, root),
        "mentions": sorted(set(lowering.mentions)),
    }


def _rows(tables: Tables, root: Made) -> list[list[Any]]:
    """Each node after its children, so that no reader has to recurse."""
    rows, pending = [], [root]
    while pending:
        made = pending.pop()
        type_ = tables.pointer_to(made.type) if made.is_pointer else tables.type(made.type)
        head = [made.op, *made.span, type_, made.is_place, made.symbol, made.detail, made.value]
        rows.append([*head, len(made.children)])
        pending += made.children
    return rows[::-1]


class _Lowering(Expressions):
    def body(self, raw: Raw) -> Made | None:
        if raw.kind == K.VAR_DECL:
            return self.declaration(raw)
        bodies = [each for each in raw.children if each.kind in (K.COMPOUND_STMT, K.CXX_TRY_STMT)]
        is_defaulted = raw.kind in FUNCTIONS and clang.CXXMethod_isDefaulted(raw.cursor)
        if raw.kind != K.CONSTRUCTOR:
            return self.statement(bodies[-1]) if bodies and not is_defaulted else None
        extent = clang.getCursorExtent(bodies[-1].cursor) if bodies else None
        # An inherited constructor has a body with no braces, and its arguments are not shown.
        is_inherited = not extent or extent.start == clang.getCursorLocation(raw.cursor).raw
        if clang.Cursor_getNumArguments(raw.cursor) and (is_defaulted or is_inherited):
            return None
        return self._block(self.whole, [*self._initializers(raw), *map(self.statement, bodies)])

    def statement(self, raw: Raw) -> Made:
        kind = raw.kind
        if kind in EXPRESSIONS:
            return self.expression(raw)
        if kind in VARIABLES:
            return self.declaration(raw)
        made = Made(Op.OPAQUE, self.span(raw.cursor), self.void)
        parts = [each for each in raw.children if each.kind in _CODE or each.kind in VARIABLES]
        if kind == K.DECL_STMT:
            made.op, made.children = Op.SEQUENCE, [self.declaration(each) for each in parts]
        elif kind in _PLAIN:
            made.op, made.children = _PLAIN[kind], [self.statement(each) for each in parts]
            made.detail = "braces" * (kind == K.COMPOUND_STMT)
        elif kind in _JUMPS:
            made.op, made.detail = Op.JUMP, _JUMPS[kind]
        elif kind in _LABELS:
            made.op, made.detail = Op.LABEL, _LABELS[kind]
            made.children = [self.statement(parts[-1])]
        elif kind == K.ASM_STMT:
            return self.assembly(raw)
        elif kind == K.UNEXPOSED_STMT and len(parts) == 1 and parts[0].kind not in EXPRESSIONS:
            # An attribute or a loop's pragma.
            return self.statement(parts[0])
        elif kind == K.CXX_FOR_RANGE_STMT:
            return self._range_for(parts, made) or self.opaque(raw, made)
        else:
            made.children = [self.statement(each) for each in parts]
            return (kind in _HEADED and _HEADED[kind](self, parts, made)) or made
        return made

    def declaration(self, raw: Raw) -> Made:
        cursor = raw.cursor
        made = Made(Op.DECLARE, self.span(cursor), referent(type_of(cursor)))
        if is_binding(cursor):
            return self._block(made.span, [])
        made.symbol = self.tables.symbol(cursor)
        value = clang.Cursor_getVarDeclInitializer(cursor)
        given = [each for each in raw.operands if exists(value) and each.identity == value.identity]
        if exists(value):
            made.children = [self.expression(given[-1] if given else Raw.of(value))]
        if made.type.kind == T.VARIABLEARRAY:
            made.children = [self.opaque(raw, Made(Op.OPAQUE, made.span, made.type))]
        if raw.kind != K.UNEXPOSED_DECL:
            return made
        names = [each.cursor for each in raw.children if each.kind == K.UNEXPOSED_DECL]
        if not made.children:
            made.children = [self.expression(each) for each in raw.operands[-1:]]
        parts = zip(names, self._decomposed(cursor, len(names), made.span), strict=True)
        bound = [
            Made(Op.DECLARE, made.span, part.type, [part], symbol=self.tables.symbol(name))
            for name, part in parts
        ]
        return Made(Op.SEQUENCE, made.span, self.void, [made, *bound])

    def _decomposed(self, whole: Cursor, count: int, span: tuple[int, int]) -> list[Made]:
        """What each name of a structured binding refers to. A tuple's `get` is not shown."""
        held = referent(type_of(whole))
        if held.kind == T.CONSTANTARRAY:
            element = clang.getCanonicalType(clang.getElementType(held))
            indices = (Made(Op.CONSTANT, span, self.void, value=n) for n in range(count))
            pairs = ([self._decayed(self.name(whole, span)), index] for index in indices)
            return [Made(Op.INDEX, span, element, pair, True) for pair in pairs]
        record = clang.getTypeDeclaration(held)
        fields = self.tables.parts(held).fields if held.kind == T.RECORD else []
        is_own = self.tables.parsed.is_own(record) and "tuple_size" not in self.tables.own_names
        if len(fields) == count and (is_own or qualified_name(record) == "std::pair"):
            return [self.member(self.name(whole, span), field, span) for field in fields]
        wholes = (self.name(whole, span) for _ in range(count))
        return [Made(Op.OPAQUE, span, self.void, [each], True) for each in wholes]

    def _decayed(self, array: Made) -> Made:
        element = clang.getCanonicalType(clang.getElementType(array.type))
        return Made(Op.CAST, array.span, element, [array], is_pointer=True)

    def _block(self, span: tuple[int, int], parts: list[Made]) -> Made:
        return Made(Op.BLOCK, span, self.void, parts)

    def _after_all(self, first: list[Made], made: Made) -> Made:
        return self._block(made.span, [*first, made]) if first else made

    def _if(self, _: list[Raw], made: Made) -> Made | None:
        """Nothing marks the condition, but it has type bool, and `then` seldom has."""
        parts = list(made.children)
        tests = [n for n in (len(parts) - 3, len(parts) - 2) if n >= 0 and _is_test(parts[n])]
        ops = [parts[n].op for n in tests]
        # `if (ok = f(); g()) x;` has the same parts as `if (ok = f()) g(); else x;`.
        if len(ops) == 2 and ops[0] in (Op.ASSIGN, Op.CALL):
            return None
        if not tests:
            return None
        made.op, made.children = Op.IF, parts[tests[0] :]
        return self._after_all(parts[: tests[0]][::-1], made)

    def _switch(self, _: list[Raw], made: Made) -> Made | None:
        parts = list(made.children)
        made.op, made.children = Op.SWITCH, parts[-2:]
        return self._after_all(parts[:-2][::-1], made)

    def _while(self, _: list[Raw], made: Made) -> Made | None:
        *test, body = made.children
        condition = test[0] if len(test) == 1 else Made(Op.SEQUENCE, made.span, test[-1].type, test)
        return self._loop(made, condition, None, body)

    def _do(self, _: list[Raw], made: Made) -> Made | None:
        made.detail = "do"
        return self._loop(made, made.children[1], None, made.children[0])

    def _for(self, raws: list[Raw], made: Made) -> Made | None:
        """The parts that are left out leave no trace."""
        *head, body = made.children
        if any(raw.kind in VARIABLES for raw in raws):
            return None
        if len(head) == 3:
            return self._after_all(head[:1], self._loop(made, head[1], head[2], body))
        tests = [n for n, part in enumerate(head) if self._is_condition(part)]
        if len(tests) == 1:
            first, test, last = head[: tests[0]], head[tests[0]], head[tests[0] + 1 :]
            return self._after_all(first, self._loop(made, test, next(iter(last), None), body))
        if any(map(_is_test, head)) or (len(head) == 1 and raws[0].kind != K.DECL_STMT):
            return None
        return self._after_all(head[:1], self._loop(made, None, next(iter(head[1:]), None), body))

    def _is_condition(self, part: Made) -> bool:
        """An assignment or a call may as well start or step a loop, unless its text shows."""
        text, (start, end) = self.tables.parsed.texts.get(self.path, ""), part.span
        before, after = text[max(start - 80, 0) : start].rstrip(), text[end : end + 80].lstrip()
        is_between = before.endswith(";") and after.startswith(";") and not self.stand_in
        return _is_test(part) and (part.op not in (Op.ASSIGN, Op.CALL) or is_between)

    def _loop(self, made: Made, test: Made | None, step: Made | None, body: Made) -> Made:
        at = (made.span[0], made.span[0])
        always = Made(Op.CONSTANT, at, self.void, value=1)
        made.op, made.children = Op.LOOP, [test or always, step or self._block(at, []), body]
        return made

    def _range_for(self, parts: list[Raw], made: Made) -> Made | None:
        """The hidden variables are found through the initializer of the loop's own."""
        variable = next(each for each in parts if each.kind in VARIABLES)
        position = _hidden_variable(variable)
        sequence = _hidden_variable(Raw.of(position)) if position else None
        if position is None or sequence is None or len(parts) != 3:
            return None
        at, given = self.span(parts[1].cursor), self.expression(parts[1])
        # A braced list is an array behind a `std::initializer_list`.
        if given.op is Op.CAST and given.children[0].type.kind in ARRAYS:
            given = given.children[0]
        held, cursor = self.name(sequence, at), partial(self.name, position, at)
        held.type = given.type
        if given.type.kind == T.CONSTANTARRAY:
            start = self._decayed(held)
            count = Made(Op.CONSTANT, at, self.void, value=clang.getNumElements(given.type))
            again = Made(Op.NAME, at, held.type, (), True, held.symbol)
            end = Made(Op.BINARY, at, cursor().type, [self._decayed(again), count], detail="+")
            test = Made(Op.BINARY, at, self.void, [cursor(), end], detail="!=")
            step = Made(Op.STEP, at, cursor().type, [cursor()], True, detail="++")
        else:
            start = self.elsewhere(clang.Cursor_getVarDeclInitializer(position), at)
            test, step = Made(Op.OPAQUE, at, self.void, [held, cursor()]), self._block(at, [])
        body = self._block(made.span, [self.declaration(variable), self.statement(parts[2])])
        declared = [
            Made(Op.DECLARE, at, given.type, [given], symbol=held.symbol),
            Made(Op.DECLARE, at, cursor().type, [start], symbol=cursor().symbol),
        ]
        return self._after_all(declared, self._loop(made, test, step, body))

    def _initializers(self, raw: Raw) -> list[Made]:
        """Only those that are written are shown."""
        at, written, previous = (self.whole[0], self.whole[0]), {}, None
        owner = type_of(clang.getCursorSemanticParent(raw.cursor))
        for each in raw.children:
            if each.kind in EXPRESSIONS and previous and previous.kind == K.MEMBER_REF:
                written[clang.getCursorReferenced(previous.cursor).identity] = each
            elif each.kind in EXPRESSIONS and type_of(each.cursor).kind == T.RECORD:
                written[type_of(each.cursor).identity] = each
            previous = each

        def whole() -> Made:
            return dereferenced(self.this(at))

        def setting(place: Made, value: Made) -> Made:
            return Made(Op.INITIALIZE, value.span, value.type, [place, value])

        def given_for(key: int) -> Made | None:
            return self.expression(written.pop(key)) if key in written else None

        if delegated := given_for(owner.identity):
            return [setting(whole(), delegated)]
        parts = self.tables.parts(owner)
        bases = (given_for(base.identity) or self.default_value(base, at) for base in parts.bases)
        found = [setting(whole(), base) for base in bases]
        for field in parts.fields:
            value = given_for(field.identity) or self.member_default(field, at)
            found.append(setting(self.member(whole(), field, at), value))
        # Members of anonymous unions, and virtual bases.
        members = [each.cursor for each in raw.children if each.kind == K.MEMBER_REF]
        for key, given in written.items():
            fields = map(clang.getCursorReferenced, members)
            named = next((each for each in fields if each.identity == key), None)
            place = self.member(whole(), named, at) if named else whole()
            found.append(setting(place, self.expression(given)))
        return [] if is_closure(clang.getTypeDeclaration(owner)) else found


_HEADED = {
    K.IF_STMT: _Lowering._if, K.SWITCH_STMT: _Lowering._switch, K.WHILE_STMT: _Lowering._while,
    K.DO_STMT: _Lowering._do, K.FOR_STMT: _Lowering._for,
}  # fmt: skip


def _is_test(made: Made) -> bool:
    return bool(made.type.kind == T.BOOL) and made.op < Op.BLOCK


def _hidden_variable(declaration: Raw) -> Cursor | None:
    uses = (each for each in declaration.walk() if each.kind == K.DECL_REF_EXPR)
    named = (clang.getCursorReferenced(use.cursor) for use in uses)
    return next((c for c in named if spelling(c).startswith(("__begin", "__range"))), None)
