"""Lowers expressions. It adds what libclang hides, and makes opaque what is not modelled."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import byref
from dataclasses import dataclass

from regfix.semantic.clang.bindings import (
    ARRAYS,
    EXPRESSIONS,
    FUNCTIONS,
    ClangType,
    Cursor,
    K,
    Raw,
    String,
    T,
    clang,
    decoded,
    evaluated,
    exists,
    type_of,
)
from regfix.semantic.clang.tables import (
    MENTIONS,
    REFERENCES,
    VARIABLES,
    VECTORS,
    Tables,
    default_of,
    innermost,
    is_closure,
    is_copying,
    qualified_name,
    scopes,
)
from regfix.semantic.kinds import Op, Trait

_LITERALS = {
    K.INTEGER_LITERAL, K.FLOATING_LITERAL, K.CHARACTER_LITERAL, K.CXX_BOOL_LITERAL_EXPR,
    K.CXX_UNARY_EXPR, K.SIZE_OF_PACK_EXPR, K.STRING_LITERAL, K.CXX_NULL_PTR_LITERAL_EXPR,
    K.GNU_NULL_EXPR,
}  # fmt: skip
_CASTS = {
    K.CSTYLE_CAST_EXPR, K.CXX_STATIC_CAST_EXPR, K.CXX_REINTERPRET_CAST_EXPR, K.CXX_CONST_CAST_EXPR,
    K.CXX_FUNCTIONAL_CAST_EXPR, K.COMPOUND_LITERAL_EXPR,
}  # fmt: skip
_THREAD_VARIABLES = ("threadIdx", "blockIdx", "blockDim", "gridDim")
_DEPENDENT = (T.DEPENDENT, T.UNEXPOSED, T.AUTO, T.INVALID, T.OVERLOAD, T.DEPENDENTSIZEDARRAY)
_POSTFIX = (1, 2)
Extent = tuple[int, int]


@dataclass(slots=True)
class Made:
    """A `tree.Node` to be."""

    op: Op
    span: Extent
    type: ClangType
    children: Sequence[Made] = ()
    is_place: bool = False
    symbol: int | None = None
    detail: str = ""
    value: int | float | None = None
    # Where the type is a pointer to `type`, which libclang cannot make.
    is_pointer: bool = False


class Expressions:
    def __init__(self, tables: Tables, function: Cursor) -> None:
        self.tables = tables
        self.function = function
        self.path, start, end = tables.parsed.extent(function)
        self.is_own = self.path in tables.parsed.texts
        self.whole = (start, end) if self.is_own else (0, 0)
        # Set while lowering what is written elsewhere, such as a default argument.
        self.stand_in: Extent | None = None if self.is_own else self.whole
        self.mentions: list[tuple[int, int]] = []
        self.void = ClangType()

    def statement(self, raw: Raw) -> Made:
        raise NotImplementedError

    def declaration(self, raw: Raw) -> Made:
        raise NotImplementedError

    def span(self, cursor: Cursor) -> Extent:
        if self.stand_in:
            return self.stand_in
        path, start, end = self.tables.parsed.extent(cursor)
        return (start, end) if path == self.path else self.whole

    def note_mentions(self, root: Raw) -> None:
        for raw in root.walk() if self.is_own else ():
            if raw.kind in MENTIONS:
                target = clang.getCursorReferenced(raw.cursor)
                if self.tables.is_own_declaration(target):
                    path, offset = self.tables.parsed.place_of(raw.cursor)
                    at = offset if path == self.path and not self.stand_in else None
                    symbol = self.tables.symbol(target)
                    self.mentions.append((at or (self.stand_in or self.whole)[0], symbol))

    def elsewhere(self, cursor: Cursor, at: Extent, owner: Cursor | None = None) -> Made:
        """The text of a default is that of its `owner`, a parameter or a member."""
        if owner and self.is_own and self.tables.parsed.is_own(owner):
            self.mentions.append((at[0], self.tables.symbol(owner)))
        outer, self.stand_in = self.stand_in, at
        self.note_mentions(raw := Raw.of(cursor))
        made = self.expression(raw)
        self.stand_in = outer
        return made

    def expression(self, raw: Raw) -> Made:
        kind, cursor = raw.kind, raw.cursor
        if kind == K.PAREN_EXPR and len(raw.children) == 1:
            return self.expression(raw.children[0])
        made = Made(Op.OPAQUE, self.span(cursor), type_of(cursor))
        if kind in _LITERALS:
            made.op, made.value = Op.CONSTANT, evaluated(cursor)
            return made
        if kind == K.MEMBER_REF_EXPR and self._thread_variable(raw, made):
            return made
        lower = self._cast if kind in _CASTS else getattr(self, _HANDLERS.get(kind, ""), None)
        is_resolved = made.type.kind not in _DEPENDENT or kind == K.DECL_REF_EXPR
        return (lower and is_resolved and lower(raw, made)) or self.opaque(raw, made)

    def opaque(self, raw: Raw, made: Made) -> Made:
        parts = (each for each in raw.children if each.kind in range(100, 350))
        made.op, made.children = Op.OPAQUE, [self.statement(each) for each in parts]
        made.is_place = True
        return made

    def name(self, declaration: Cursor, span: Extent) -> Made:
        symbol = self.tables.symbol(declaration)
        return Made(Op.NAME, span, referent(type_of(declaration)), (), True, symbol)

    def this(self, span: Extent) -> Made:
        """In a lambda it is the `this` of the method around it."""
        methods = [each for each in scopes(self.function) if each.kind in FUNCTIONS]
        owners = ((each, clang.getCursorSemanticParent(each)) for each in methods)
        method, owner = next(((m, o) for m, o in owners if not is_closure(o)), (None, None))
        if method is None or owner is None:
            return Made(Op.OPAQUE, span, self.void)
        symbol = self.tables.this(method)
        return Made(Op.NAME, span, type_of(owner), (), True, symbol, is_pointer=True)

    def member(self, owner: Made, field: Cursor, span: Extent) -> Made:
        symbol = self.tables.symbol(field)
        return Made(Op.MEMBER, span, referent(type_of(field)), [owner], True, symbol)

    def member_default(self, field: Cursor, at: Extent) -> Made:
        if default := default_of(field):
            return self.elsewhere(default, at, field)
        return self.default_value(type_of(field), at)

    def default_value(self, held: ClangType, span: Extent) -> Made:
        """What a member or base gets when nothing is written for it."""
        if innermost(held).kind != T.RECORD or self.tables.is_plain(held):
            return Made(Op.AGGREGATE, span, held)
        methods = self.tables.parts(held).methods if held.kind == T.RECORD else []
        for method in filter(clang.CXXConstructor_isDefaultConstructor, methods):
            count = clang.Cursor_getNumArguments(method)
            given = [self._default_argument(method, n, span) for n in range(count)]
            return Made(Op.CONSTRUCT, span, held, given, symbol=self.tables.symbol(method))
        return Made(Op.OPAQUE, span, held)

    def _this(self, _: Raw, made: Made) -> Made:
        return self.this(made.span)

    def _name(self, raw: Raw, made: Made) -> Made | None:
        target = clang.getCursorReferenced(raw.cursor)
        if target.kind == K.TEMPLATE_NON_TYPE_PARAMETER:
            made.op = Op.CONSTANT
            return made
        if target.kind not in (*VARIABLES, *FUNCTIONS, K.ENUM_CONSTANT_DECL):
            # In an instantiation, a template's parameter holds its argument.
            is_argument = len(raw.operands) == 1 and _is_same_place(raw, raw.operands)
            return self.expression(raw.operands[0]) if is_argument else None
        made.op, made.symbol = Op.NAME, self.tables.symbol(target)
        made.is_place, made.value = target.kind in VARIABLES, self.tables.value(made.symbol)
        if target.kind in FUNCTIONS:
            made.children = [self.expression(each) for each in raw.operands]
        return made

    def _thread_variable(self, raw: Raw, made: Made) -> bool:
        """They are properties, which have no declaration or type of their own."""
        owner = raw.operands[0] if raw.operands else raw
        variable = clang.getCursorReferenced(owner.cursor)
        if made.type.kind != T.UNEXPOSED or variable.kind != K.VAR_DECL:
            return False
        name = qualified_name(variable)
        if name not in _THREAD_VARIABLES or self.tables.parsed.is_own(variable):
            return False
        methods = self.tables.parts(type_of(variable)).methods
        getters = (method for method in methods if method.kind == K.CXX_METHOD)
        made.op, made.detail = Op.THREAD, name
        made.type = clang.getCanonicalType(clang.getResultType(type_of(next(getters))))
        return True

    def _member(self, raw: Raw, made: Made) -> Made | None:
        target = clang.getCursorReferenced(raw.cursor)
        if target.kind != K.FIELD_DECL:
            static = self._name(raw, made) if target.kind not in FUNCTIONS else None
            return static and self._after(raw.operands[-1:], static)
        owner = self._object(raw, made.span)
        made.op, made.children, made.is_place = Op.MEMBER, [owner], True
        made.symbol = self.tables.symbol(target)
        return self._folded(raw, made)

    def _object(self, member: Raw, span: Extent) -> Made:
        """Before a `.` or `->`. Explicit template arguments are children too, but come first."""
        given = [e for e in member.operands if type_of(e.cursor).kind in (T.RECORD, T.POINTER)]
        owner = self.expression(given[-1]) if given else self.this(span)
        return dereferenced(owner) if owner.is_pointer or owner.type.kind == T.POINTER else owner

    def _after(self, first: Sequence[Raw], result: Made) -> Made:
        if not first:
            return result
        parts = [*map(self.expression, first), result]
        return Made(Op.SEQUENCE, result.span, result.type, parts, result.is_place)

    def _subscript(self, raw: Raw, made: Made) -> Made | None:
        base, index = (self.expression(each) for each in raw.operands)
        if index.type.kind == T.POINTER:
            base, index = index, base
        if base.type.kind in VECTORS:
            base = address_of(base)
        made.op, made.children, made.is_place = Op.INDEX, [base, index], True
        return self._folded(raw, made)

    def _unary(self, raw: Raw, made: Made) -> Made | None:
        kind = clang.getCursorUnaryOperatorKind(raw.cursor)
        sign = decoded(clang.getUnaryOperatorKindSpelling(kind))
        made.children = [operand := self.expression(raw.operands[0])]
        if sign == "__extension__":
            return operand
        if sign in ("++", "--"):
            made.op, made.detail, made.is_place = Op.STEP, sign, kind not in _POSTFIX
        elif sign in ("*", "&") and made.type.kind != T.MEMBERPOINTER:
            made.op, made.is_place = (Op.DEREFERENCE, True) if sign == "*" else (Op.ADDRESS, False)
        elif sign in ("+", "-", "~", "!"):
            made.op, made.detail = Op.UNARY, sign
        return made

    def _binary(self, raw: Raw, made: Made) -> Made | None:
        kind = clang.getCursorBinaryOperatorKind(raw.cursor)
        made.detail = sign = decoded(clang.getBinaryOperatorKindSpelling(kind))
        made.children = [self.expression(each) for each in raw.operands]
        if sign == ",":
            made.op, made.is_place = Op.SEQUENCE, made.children[-1].is_place
        elif sign == "=" or raw.kind == K.COMPOUND_ASSIGNMENT_OPERATOR:
            made.op, made.is_place = Op.ASSIGN, True
        elif sign in (".*", "->*", "<=>", ""):
            made.is_place = True
        else:
            made.op = Op.BINARY
        return made

    def _conditional(self, raw: Raw, made: Made) -> Made | None:
        made.op, made.children = Op.CONDITIONAL, [self.expression(each) for each in raw.operands]
        made.is_place = all(arm.is_place for arm in made.children[1:])
        return made

    def _cast(self, raw: Raw, made: Made) -> Made | None:
        if not raw.operands:
            return None
        given = raw.operands[-1]
        operand = self.expression(given)
        # A value is loaded by an implicit cast first, and has no qualifiers. A reference is not.
        is_loaded = given.kind == K.UNEXPOSED_EXPR and operand.op is not Op.MEMBER
        is_loaded |= given.kind == K.UNEXPOSED_EXPR and _is_same_place(given, given.children[-1:])
        is_qualified = clang.getUnqualifiedType(made.type).identity != made.type.identity
        is_value = made.type.kind == T.VOID or (is_loaded and not is_qualified)
        made.op, made.children, made.detail = Op.CAST, [operand], "written"
        made.is_place = operand.is_place and (made.type.kind == T.RECORD or not is_value)
        return made

    def _unexposed(self, raw: Raw, made: Made) -> Made | None:
        """An implicit cast starts where its operand does. So does a vector's element."""
        if not raw.children:
            made.op, made.value = Op.CONSTANT, evaluated(raw.cursor)
            is_written = clang.getCursorExtent(raw.cursor).start != 0
            is_empty = is_written and self.tables.is_plain(made.type)
            return made if made.value is not None or is_empty else None
        if len(raw.operands) != 1:
            return self._empty_value(raw, made)
        outer, inner = (clang.getCursorExtent(each.cursor) for each in (raw, raw.operands[0]))
        operand = self.expression(raw.operands[0])
        made.children = [operand]
        if operand.type.kind in VECTORS and outer.start == inner.start and outer.end != inner.end:
            made.op, made.is_place, made.detail = Op.CAST, operand.is_place, "element"
        elif (outer.start, outer.end) != (inner.start, inner.end):
            if made.type.kind == T.RECORD and _is_same(made.type, operand.type):
                return operand
            made.is_place = True
            made.op = Op.CONSTANT if operand.type.kind in ARRAYS and not outer.start else Op.OPAQUE
        elif operand.is_pointer or _is_same_but_for_base(made.type, operand.type):
            return operand
        else:
            made.op = Op.CAST
        return made

    def _empty_value(self, raw: Raw, made: Made) -> Made | None:
        """`T()` of a number, or a trait."""
        made.op, made.value = Op.CONSTANT, evaluated(raw.cursor)
        is_known = made.value is not None or made.type.kind == T.POINTER
        return made if is_known and not raw.operands else None

    def _call(self, raw: Raw, made: Made) -> Made | None:
        cursor, parts = raw.cursor, raw.operands
        callee, count = clang.getCursorReferenced(cursor), clang.Cursor_getNumArguments(cursor)
        if not 0 <= count <= len(parts):
            return None
        # An operator stands after its first operand.
        is_operator = 0 < count < len(parts) and (
            clang.Cursor_getArgument(cursor, 0).identity == parts[0].identity
        )
        given = [parts[0], *parts[2:]] if is_operator else parts[len(parts) - count :]
        head = [parts[1]] if is_operator else parts[: len(parts) - count]
        if callee.kind == K.CONSTRUCTOR:
            return self._construction(callee, given, made)
        if not head:
            return None
        named = _stripped(head[0])
        callee = clang.getCursorReferenced(named.cursor)
        is_direct = callee.kind in FUNCTIONS and named.kind in (K.DECL_REF_EXPR, K.MEMBER_REF_EXPR)
        if len(head) == 2 or not is_direct:
            arguments = self._arguments(callee if is_direct else None, given, made.span)
            return self._indirect(head, arguments, made)
        made.op, made.symbol = Op.CALL, self.tables.symbol(callee)
        made.is_place = clang.getResultType(type_of(callee)).kind in REFERENCES
        made.detail = "virtual" * bool(clang.Cursor_isDynamicCall(cursor))
        traits = self.tables.traits(made.symbol)
        if Trait.METHOD not in traits:
            if is_operator and count > clang.Cursor_getNumArguments(callee):
                return None
            made.children = self._arguments(callee, given, made.span)
            is_through_object = named.kind == K.MEMBER_REF_EXPR
            return self._after(named.operands if is_through_object else [], self._folded(raw, made))
        owner = self.expression(given.pop(0)) if is_operator else self._object(named, made.span)
        arguments = self._arguments(callee, given, made.span)
        if is_operator and Trait.VIRTUAL in traits:
            made.detail = "virtual"
        if is_copying(callee) and clang.CXXMethod_isDefaulted(callee):
            made.children, made.symbol, made.detail = [owner, *arguments], None, "="
            made.op = Op.ASSIGN if self._has_bitwise_parts(made.type) else Op.OPAQUE
        else:
            made.children = [address_of(owner), *arguments]
        return self._folded(raw, made)

    def _indirect(self, head: list[Raw], arguments: list[Made], made: Made) -> Made | None:
        callee = self.expression(head[0])
        shape = self.expression(head[1]).children if len(head) == 2 else []
        if len(head) == 2 and len(shape) != 4:
            return None
        made.op, made.children = Op.LAUNCH if shape else Op.CALL, [callee, *shape, *arguments]
        made.is_place = not shape
        return made

    def _construction(self, constructor: Cursor, given: list[Raw], made: Made) -> Made:
        made.op, made.children = Op.CONSTRUCT, self._arguments(constructor, given, made.span)
        if clang.CXXMethod_isDefaulted(constructor) and is_copying(constructor):
            is_bitwise = self._has_bitwise_parts(made.type)
            made.op, made.detail = (Op.CAST, "") if is_bitwise else (Op.OPAQUE, "copy")
        elif not given and self.tables.is_plain(made.type):
            made.op = Op.AGGREGATE
        else:
            made.symbol = self.tables.symbol(constructor)
        return made

    def _has_bitwise_parts(self, record: ClangType) -> bool:
        parts = self.tables.parts(innermost(record))
        return all(map(self.tables.is_copied_bitwise, parts.subobjects))

    def _arguments(self, callee: Cursor | None, given: list[Raw], span: Extent) -> list[Made]:
        return [
            self._default_argument(callee, n, span)
            if callee is not None and each.kind == K.UNEXPOSED_EXPR and _is_unwritten(each)
            else self.expression(each)
            for n, each in enumerate(given)
        ]

    def _default_argument(self, callee: Cursor, position: int, span: Extent) -> Made:
        for declaration in (callee, clang.getCursorDefinition(callee)):
            parameter = clang.Cursor_getArgument(declaration, position)
            if exists(value := clang.Cursor_getVarDeclInitializer(parameter)):
                return self.elsewhere(value, (span[1], span[1]), parameter)
        return Made(Op.OPAQUE, (span[1], span[1]), self.void)

    def _folded(self, raw: Raw, made: Made) -> Made:
        """A call or an element that the compiler can evaluate keeps its value."""
        if T.BOOL <= made.type.kind <= T.LONGDOUBLE and all(map(_may_fold, made.children)):
            made.value = evaluated(raw.cursor)
        return made

    def _braces(self, raw: Raw, made: Made) -> Made | None:
        """Libclang shows them as written, without the conversions and defaults that they get."""
        held, items = made.type, [_undesignated(each) for each in raw.operands]
        made.op, made.children = Op.AGGREGATE, [self.expression(each) for each in items]
        if len(items) == 1 and (_is_same(held, made.children[0].type) or _is_scalar(held)):
            (given,) = made.children
            # They may bind a reference.
            made.op, made.is_place = Op.CAST, given.is_place and _is_same(held, given.type)
            return made if self._fits(held, given) else None
        if items == raw.operands and (filled := self._filled(held, made)) is not None:
            made.children = filled
            return made
        made.detail = "flat"
        is_plain = all(_is_scalar(each.type) or each.op is Op.AGGREGATE for each in made.children)
        is_seen = is_plain and not self.tables.may_convert(held)
        return made if is_seen and self.tables.is_plain(held) else None

    def _filled(self, held: ClangType, made: Made) -> list[Made] | None:
        """The children, if each is for one element or member, with those that are left out."""
        given, at = list(made.children), (made.span[1], made.span[1])
        if held.kind in ARRAYS or held.kind in VECTORS:
            element = clang.getCanonicalType(clang.getElementType(held))
            is_whole = len(given) == clang.getNumElements(held) or self.tables.is_plain(element)
            return given if is_whole and all(self._fits(element, each) for each in given) else None
        if held.kind != T.RECORD:
            return None if given else given
        parts = self.tables.parts(held)
        if parts.bases or clang.getTypeDeclaration(held).kind == K.UNION_DECL:
            return None
        # One with no name takes no item.
        if any(map(clang.Cursor_isBitField, parts.fields)):
            return None
        wanted = [type_of(field) for field in parts.fields]
        if len(given) > len(wanted) or not all(map(self._fits, wanted, given)):
            return None
        for field in parts.fields[len(given) :]:
            default = default_of(field)
            if default and any(raw.kind == K.MEMBER_REF_EXPR for raw in Raw.of(default).walk()):
                return None
            given.append(self.member_default(field, at))
        return given

    def _fits(self, wanted: ClangType, given: Made) -> bool:
        if _is_scalar(referent(wanted)):
            is_decayed = wanted.kind == T.POINTER and given.type.kind != T.RECORD
            return is_decayed or _is_scalar(given.type) or given.is_pointer
        if wanted.kind in ARRAYS and given.op is Op.CONSTANT:
            return given.type.kind in ARRAYS
        is_copied = given.is_place and wanted.kind not in REFERENCES
        runs_code = is_copied and not self.tables.is_copied_bitwise(wanted)
        return _is_same(referent(wanted), given.type) and not runs_code

    def _lambda(self, raw: Raw, made: Made) -> Made | None:
        """The closure's members lie where their variables are first named."""
        inside = list(raw.walk())
        declared = {each.identity for each in inside if each.kind in VARIABLES}
        fields = {
            clang.getCursorLocation(field).raw: type_of(field)
            for field in self.tables.parts(made.type).fields
        }
        captures: dict[int, Made] = {}
        for use in (each for each in inside if each.kind in (K.DECL_REF_EXPR, K.VARIABLE_REF)):
            variable = clang.getCursorReferenced(use.cursor)
            if variable.kind not in VARIABLES or variable.identity in declared:
                continue
            if (held := fields.pop(clang.getCursorLocation(use.cursor).raw, None)) is not None:
                own = made.span[0] <= self.span(variable)[0] < made.span[1] and not self.stand_in
                is_new = use.kind == K.VARIABLE_REF and own
                declared_here = self.declaration(Raw.of(variable)) if is_new else None
                given = declared_here or self.name(variable, made.span)
                captures[variable.identity] = self._capture(given, held)
        made.op, made.children = Op.LAMBDA, list(captures.values())
        for held in fields.values():
            this = self.this(made.span)
            if held.kind != T.POINTER and not _is_same(held, this.type):
                return None
            made.children.append(self._capture(this, held))
            # A copy of the object is not told from the object.
            made.children[-1].detail = "=" if held.kind == T.POINTER else "?"
        return made

    def _capture(self, given: Made, held: ClangType) -> Made:
        is_known = self.tables.is_copied_bitwise(held) or given.op is Op.DECLARE
        mode = "&" if held.kind in REFERENCES else "=" if is_known else "?"
        return Made(Op.CAPTURE, given.span, held, [given], symbol=given.symbol, detail=mode)

    def _new(self, raw: Raw, made: Made) -> Made | None:
        given = [self.expression(each) for each in raw.operands]
        is_placed = any(each.type.kind == T.POINTER or each.is_pointer for each in given)
        if is_placed or {"operator new", "operator new[]"} & self.tables.own_names:
            return None
        made.op, made.children = Op.NEW, given
        return made

    def _statements(self, raw: Raw, made: Made) -> Made | None:
        made.children = [self.statement(each) for each in raw.children]
        made.op = Op.SEQUENCE if made.type.kind == T.VOID else Op.OPAQUE
        return made

    def assembly(self, raw: Raw) -> Made:
        cursor, span = raw.cursor, self.span(raw.cursor)
        outputs = clang.Cursor_getGCCAssemblyNumOutputs(cursor)
        text = decoded(clang.Cursor_getGCCAssemblyTemplate(cursor))
        parts, inputs = [], []
        for n, operand in enumerate(map(self.expression, raw.operands)):
            constraint = _constraint(cursor, n, outputs)
            if "m" in constraint:
                inputs.append(operand)
            elif n >= outputs:
                inputs.append(Made(Op.CAST, operand.span, operand.type, [operand]))
            else:
                given = [operand, Made(Op.OPAQUE, span, operand.type, detail="asm")]
                sign = "+=" if "+" in constraint else "="
                parts.append(Made(Op.ASSIGN, span, operand.type, given, True, detail=sign))
        parts.append(Made(Op.OPAQUE, span, self.void, inputs, detail=f"asm {text}"))
        if clang.Cursor_isGCCAssemblyHasGoto(cursor):
            parts.append(Made(Op.JUMP, span, self.void, detail="goto"))
        return Made(Op.SEQUENCE, span, self.void, parts)


_HANDLERS = {
    K.DECL_REF_EXPR: "_name", K.MEMBER_REF_EXPR: "_member", K.CXX_THIS_EXPR: "_this",
    K.ARRAY_SUBSCRIPT_EXPR: "_subscript", K.UNARY_OPERATOR: "_unary", K.BINARY_OPERATOR: "_binary",
    K.COMPOUND_ASSIGNMENT_OPERATOR: "_binary", K.CONDITIONAL_OPERATOR: "_conditional",
    K.UNEXPOSED_EXPR: "_unexposed", K.CALL_EXPR: "_call", K.INIT_LIST_EXPR: "_braces",
    K.LAMBDA_EXPR: "_lambda", K.CXX_NEW_EXPR: "_new", K.StmtExpr: "_statements",
}  # fmt: skip


def referent(declared: ClangType) -> ClangType:
    found: ClangType = clang.getPointeeType(declared) if declared.kind in REFERENCES else declared
    return found


def address_of(place: Made) -> Made:
    if place.op is Op.DEREFERENCE:
        return place.children[0]
    return Made(Op.ADDRESS, place.span, place.type, [place], is_pointer=True)


def dereferenced(pointer: Made) -> Made:
    pointee = pointer.type if pointer.is_pointer else clang.getPointeeType(pointer.type)
    return Made(Op.DEREFERENCE, pointer.span, pointee, [pointer], True)


def _is_same(first: ClangType, second: ClangType) -> bool:
    if T.INVALID in (first.kind, second.kind):
        return False
    return len({clang.getUnqualifiedType(each).identity for each in (first, second)}) == 1


def _is_same_but_for_base(result: ClangType, source: ClangType) -> bool:
    return _is_same(result, source) or bool(result.kind == source.kind == T.RECORD)


def _is_scalar(found: ClangType) -> bool:
    is_number = T.BOOL <= found.kind <= T.BFLOAT16 and found.kind not in _DEPENDENT
    return is_number or found.kind in (T.POINTER, T.ENUM)


def _is_same_place(outer: Raw, inner: Sequence[Raw]) -> bool:
    extents = (clang.getCursorExtent(each.cursor) for each in (outer, *inner))
    return len({(each.start, each.end) for each in extents}) == 1


def _is_unwritten(raw: Raw) -> bool:
    return not raw.children and not clang.getCursorExtent(raw.cursor).start


def _stripped(raw: Raw) -> Raw:
    while raw.kind in (K.UNEXPOSED_EXPR, K.PAREN_EXPR) and len(raw.children) == 1:
        raw = raw.children[0]
    return raw


def _undesignated(item: Raw) -> Raw:
    is_designated = item.kind == K.UNEXPOSED_EXPR and type_of(item.cursor).kind == T.VOID
    return item.children[-1] if is_designated and item.children[-1].kind in EXPRESSIONS else item


def _may_fold(made: Made) -> bool:
    if made.value is not None or made.op is Op.CONSTANT:
        return True
    if made.op is Op.NAME:
        return bool(clang.isConstQualifiedType(made.type)) and made.type.kind != T.POINTER
    return made.op in _FOLDING and all(map(_may_fold, made.children))


_FOLDING = (Op.CAST, Op.UNARY, Op.BINARY, Op.MEMBER, Op.INDEX, Op.ADDRESS, Op.AGGREGATE)


def _constraint(statement: Cursor, position: int, outputs: int) -> str:
    text, operand = String(), Cursor()
    if position < outputs:
        clang.Cursor_getGCCAssemblyOutput(statement, position, byref(text), byref(operand))
    elif not clang.Cursor_getGCCAssemblyInput(
        statement, position - outputs, byref(text), byref(operand)
    ):
        return "m"
    return decoded(text)
