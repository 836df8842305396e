"""Numbers a parse's types and symbols, and describes each of them once."""

import re
from dataclasses import dataclass
from itertools import chain
from typing import Any

from regfix.semantic.clang.bindings import (
    ARRAYS,
    EXPRESSIONS,
    FUNCTIONS,
    RECORDS,
    TEMPLATES,
    ClangType,
    Cursor,
    K,
    Raw,
    T,
    children,
    clang,
    decoded,
    evaluated,
    exists,
    members,
    spelling,
    type_of,
)
from regfix.semantic.clang.parse import Parsed
from regfix.semantic.kinds import Sort, Storage, Trait

REFERENCES = (T.LVALUEREFERENCE, T.RVALUEREFERENCE)
VECTORS = (T.VECTOR, T.EXTVECTOR)
# A structured binding is an unexposed declaration.
VARIABLES = (K.VAR_DECL, K.PARM_DECL, K.UNEXPOSED_DECL)
MENTIONS = {
    K.DECL_REF_EXPR, K.MEMBER_REF_EXPR, K.CALL_EXPR, K.TYPE_REF, K.TEMPLATE_REF, K.MEMBER_REF,
    K.VARIABLE_REF,
}  # fmt: skip
_KINDS = {
    T.VOID: "void", T.BOOL: "bool", T.RECORD: "record", T.ENUM: "enum",
    **dict.fromkeys(range(T.CHAR_U, T.INT128 + 1), "int"),
    **dict.fromkeys((T.FLOAT, T.DOUBLE, T.LONGDOUBLE, T.HALF, T.FLOAT16, T.BFLOAT16), "float"),
    **dict.fromkeys((T.POINTER, T.NULLPTR), "pointer"),
    **dict.fromkeys(ARRAYS, "array"),
    **dict.fromkeys(VECTORS, "vector"),
    T.FUNCTIONPROTO: "function",
}  # fmt: skip
_HEAD_PARTS = (K.CXX_BASE_SPECIFIER, K.TEMPLATE_TYPE_PARAMETER, K.TEMPLATE_NON_TYPE_PARAMETER)
_CONVERTING = (K.CONSTRUCTOR, K.FUNCTION_TEMPLATE)
_DECIDING = re.compile(r"\bauto\b|(?i:const_?e(?:xpr|val))")
_SIGNED = {*range(T.CHAR_S, T.LONGDOUBLE + 1), T.HALF, T.FLOAT16, T.BFLOAT16}
_EXTERNAL_LINKAGE, _EXTERN_STORAGE, _INTEGRAL_ARGUMENT = 4, 2, 4


@dataclass(frozen=True)
class Parts:
    """The members of one class, without those of its bases."""

    bases: list[ClangType]
    fields: list[Cursor]
    methods: list[Cursor]

    @property
    def subobjects(self) -> list[ClangType]:
        held = (innermost(type_of(field)) for field in self.fields)
        return [*self.bases, *(each for each in held if each.kind == T.RECORD)]


class Tables:
    def __init__(self, parsed: Parsed) -> None:
        self.parsed = parsed
        self.cursors: list[Cursor] = []
        # Of all that the project declares outside functions.
        self.own_names: set[str] = set()
        self._types: list[ClangType] = []
        self._type_numbers: dict[int, int] = {}
        self._numbers: dict[int, int] = {}
        self._rows: dict[int, list[Any]] = {}
        self._parts: dict[int, Parts] = {}
        self._layouts: dict[int, list[Any]] = {}
        # What the next reply has to carry.
        self.new_types: list[list[Any]] = []
        self.new_symbols: list[list[Any]] = []

    def type(self, written: ClangType) -> int:
        if (number := self._type_numbers.get(written.identity)) is None:
            found = clang.getCanonicalType(written)
            if (number := self._type_numbers.get(found.identity)) is None:
                self.new_types.append(self._type_row(found))
                number = self._type_numbers[found.identity] = len(self._types)
                self._types.append(found)
            self._type_numbers[written.identity] = number
        return number

    def number(self, declaration: Cursor) -> int:
        """The same for all declarations of one entity."""
        if (number := self._numbers.get(declaration.declaration)) is None:
            first = clang.getCanonicalCursor(declaration)
            number = self._numbers.setdefault(first.declaration, len(self.cursors))
            self.cursors += [first] * (number == len(self.cursors))
            self._numbers[declaration.declaration] = number
        return number

    def symbol(self, declaration: Cursor) -> int:
        if (number := self.number(declaration)) not in self._rows:
            row = self._rows[number] = [number]
            row += self._symbol_row(self.cursors[number])
            self.new_symbols.append(row)
        return number

    def this(self, method: Cursor) -> int:
        """A variable that stands for a method's `this`."""
        key = -self.number(method) - 1
        if key not in self._numbers:
            self._numbers[key] = number = len(self.cursors)
            self.cursors.append(method)
            pointer = self.pointer_to(type_of(clang.getCursorSemanticParent(method)))
            head = [number, Sort.VARIABLE, "this", "this", pointer, Storage.AUTOMATIC]
            self._rows[number] = [*head, Trait.PARAMETER, "", 0, "", None, [], [], [], []]
            self.new_symbols.append(self._rows[number])
        return self._numbers[key]

    def pointer_to(self, pointee: ClangType) -> int:
        """Libclang cannot make a type."""
        if (key := -(element := self.type(pointee)) - 1) not in self._type_numbers:
            self._type_numbers[key] = len(self._types)
            self._types.append(pointee)
            self.new_types.append(["pointer", "*", 8, 8, False, {}, element, None, None])
        return self._type_numbers[key]

    def traits(self, symbol: int) -> Trait:
        return Trait(self._rows[symbol][6])

    def value(self, symbol: int) -> int | float | None:
        found: int | float | None = self._rows[symbol][10]
        return found

    def parts(self, record: ClangType) -> Parts:
        record = clang.getUnqualifiedType(record)
        if record.identity not in self._parts:
            self._parts[record.identity] = Parts(
                [type_of(base) for base in members(clang.visitCXXBaseClasses, record)],
                members(clang.Type_visitFields, record),
                members(clang.visitCXXMethods, record),
            )
        return self._parts[record.identity]

    def layout(self, number: int) -> list[Any]:
        """The fields of `types.Layout`."""
        if number not in self._layouts:
            self._layouts[number] = self._layout(self._types[number])
        return self._layouts[number]

    def is_copied_bitwise(self, held: ClangType) -> bool:
        held = innermost(held)
        return held.kind != T.RECORD or bool(self.layout(self.type(held))[2])

    def is_plain(self, held: ClangType) -> bool:
        held = innermost(held)
        if held.kind != T.RECORD:
            return held.kind in _KINDS
        return bool(self.layout(self.type(held))[3])

    def may_convert(self, aggregate: ClangType) -> bool:
        """Whether an item between its braces may go to a constructor, which is not shown."""
        for record in self._records_in(aggregate)[aggregate.kind == T.RECORD :]:
            declaration = clang.getTypeDeclaration(record)
            written = (m for m in children(declaration) if not clang.CXXMethod_isDefaulted(m))
            # An instance does not list its member templates.
            if is_instance(declaration) or any(m.kind in _CONVERTING for m in written):
                return True
        return False

    def _records_in(self, held: ClangType) -> list[ClangType]:
        """Its own class first, then those of its parts at any depth."""
        held = innermost(clang.getCanonicalType(held))
        found = {held.identity: held} if held.kind == T.RECORD else {}
        for record in (pending := list(found.values())):
            new = {p.identity: p for p in self.parts(record).subobjects if p.identity not in found}
            found |= new
            pending += new.values()
        return list(found.values())

    def _has_mutable(self, held: ClangType) -> bool:
        fields = (field for record in self._records_in(held) for field in self.parts(record).fields)
        return any(map(clang.CXXField_isMutable, fields))

    def _layout(self, record: ClangType) -> list[Any]:
        parts = self.parts(record)
        inner = [self.layout(self.type(each)) for each in parts.subobjects]
        own = [method for method in parts.methods if not clang.CXXMethod_isDefaulted(method)]
        bars_copies = any(map(is_copying, filter(clang.CXXMethod_isDeleted, own)))
        own = [method for method in own if not clang.CXXMethod_isDeleted(method)]
        types = [innermost(type_of(field)) for field in parts.fields]
        fields = [field for base in inner[: len(parts.bases)] for field in base[0]]
        fields += [[_field_name(f), self.type(type_of(f))] for f in parts.fields]
        destructors = [self.symbol(method) for method in own if method.kind == K.DESTRUCTOR]
        is_bitwise = not any(map(is_copying, own)) and all(each[2] for each in inner)
        is_polymorphic = any(map(clang.CXXMethod_isVirtual, parts.methods))
        is_complete = clang.Type_getSizeOf(record) >= 0
        has_code = (
            bars_copies
            or any(map(clang.CXXConstructor_isDefaultConstructor, own))
            or any(default_of(field) or clang.CXXField_isMutable(field) for field in parts.fields)
            or any(each.kind not in _KINDS or clang.isConstQualifiedType(each) for each in types)
        )
        is_simple = is_complete and is_bitwise and not (destructors or is_polymorphic or has_code)
        has_address = any(_KINDS.get(each.kind, "pointer") == "pointer" for each in types)
        return [
            fields,
            [*destructors, *(number for each in inner for number in each[1])],
            is_bitwise,
            is_simple and all(each[3] for each in inner),
            has_address or not is_complete or any(each[4] for each in inner),
            is_polymorphic or any(each[5] for each in inner),
        ]

    def _type_row(self, found: ClangType) -> list[Any]:
        is_reference = found.kind in REFERENCES
        found = clang.getPointeeType(found) if is_reference else found
        kind, plain = _KINDS.get(found.kind, "other"), found
        element = length = record = None
        holding = {
            "const": any(map(clang.isConstQualifiedType, (found, innermost(found)))),
            "volatile": clang.isVolatileQualifiedType(found),
            "reference": is_reference,
            "restrict": clang.isRestrictQualifiedType(found),
        }
        qualifiers = {name: True for name, holds in holding.items() if holds}
        if kind == "other":
            return [kind, "?", None, None, False, qualifiers, None, None, None]
        if found.kind == T.POINTER:
            element = self.type(clang.getPointeeType(found))
        elif kind in ("array", "vector"):
            element = self.type(clang.getElementType(found))
            length = count if (count := clang.getNumElements(found)) >= 0 else None
        elif kind == "enum":
            underlying = clang.getEnumDeclIntegerType(clang.getTypeDeclaration(found))
            plain = clang.getCanonicalType(underlying)
        elif kind == "record":
            declaration = clang.getTypeDeclaration(found)
            given = [self.type(each) for each in type_arguments(found)]
            record = [qualified_name(declaration), not self.parsed.is_own(declaration), given]
        name = decoded(clang.getTypeSpelling(clang.getUnqualifiedType(found)))
        size = -1 if kind in ("void", "function") else clang.Type_getSizeOf(found)
        sizes = [size, clang.Type_getAlignOf(found)] if size >= 0 else [None, None]
        return [kind, name, *sizes, plain.kind in _SIGNED, qualifiers, element, length, record]

    def _symbol_row(self, first: Cursor) -> list[Any]:
        """The fields of `tree.Symbol`."""
        definition = clang.getCursorDefinition(first)
        cursor = definition if exists(definition) else first
        name, kind, declared = spelling(cursor), cursor.kind, type_of(cursor)
        # A built-in function is declared where it is first used.
        is_own = self.parsed.is_own(cursor) and not (
            kind == K.FUNCTION_DECL and name.startswith("__") and not exists(definition)
        )
        traits = Trait(0) if is_own else Trait.LIBRARY
        storage, mangled, value = Storage.STATIC, "", None
        parameters, arguments, qualified = [], [], qualified_name(cursor)
        marks = {mark.kind for mark in children(cursor)} if clang.Cursor_hasAttrs(cursor) else set()
        if kind in FUNCTIONS:
            sort, traits = Sort.FUNCTION, traits | _function_traits(cursor, name, marks)
            count = clang.getNumArgTypes(declared)
            parameters = [self.type(clang.getArgType(declared, n)) for n in range(count)]
            arguments, declared = _integer_arguments(cursor), clang.getResultType(declared)
        elif kind in VARIABLES:
            sort, storage = Sort.VARIABLE, _storage(cursor, declared, marks)
            if storage is Storage.CONSTANT and self._has_mutable(declared):
                storage = Storage.STATIC
            traits |= _variable_traits(cursor, marks)
            # The width of a warp is a constant in the headers, but not from one GPU to the next.
            if _is_constant(cursor, declared, traits) and qualified != "warpSize":
                value = evaluated(cursor)
        elif kind == K.FIELD_DECL:
            sort, qualified = Sort.FIELD, _field_name(cursor)
            traits |= _field_traits(cursor)
        elif kind == K.ENUM_CONSTANT_DECL:
            sort, value = Sort.ENUMERATOR, clang.getEnumConstantDeclValue(cursor)
        else:
            sort = Sort.TYPE
        if sort in (Sort.VARIABLE, Sort.ENUMERATOR) and storage > Storage.AUTOMATIC:
            traits |= Trait.MEMBER * any(c.kind in RECORDS | FUNCTIONS for c in scopes(cursor))
        is_linked = sort is Sort.FUNCTION or (sort is Sort.VARIABLE and storage > Storage.AUTOMATIC)
        if (is_own or Trait.KERNEL in traits) and is_linked and not is_dependent(cursor):
            mangled = decoded(clang.Cursor_getMangling(cursor))
            is_c = sort is Sort.FUNCTION and mangled == name != "main"
            traits |= Trait.EXPORTED * bool(is_c or marks & {K.VISIBILITY_ATTR, K.DLLEXPORT_ATTR})
            # A static local has no linkage, but every unit shares that of an inline function.
            parent = clang.getCursorSemanticParent(cursor)
            linked = parent if sort is Sort.VARIABLE and parent.kind in FUNCTIONS else cursor
            traits |= Trait.INTERNAL * (clang.getCursorLinkage(linked) != _EXTERNAL_LINKAGE)
        text, basis = self._basis([first, cursor], sort, value) if is_own else ([], [])
        if is_own and sort is Sort.FUNCTION:
            # A method finds names through the bases of its class.
            classes = (c for c in scopes(cursor) if c.kind in RECORDS and not is_closure(c))
            basis += map(self.symbol, classes)
        rows = (self._rows[number] for number in basis)
        if clang.isInvalidDeclaration(cursor) or any(r[1:] and r[6] & Trait.INVALID for r in rows):
            traits |= Trait.INVALID
        head = [sort, name, qualified, self.type(declared), storage, traits]
        place = self.parsed.place_of(cursor)
        return [*head, *place, mangled, value, parameters, arguments, text, basis]

    def _basis(
        self, declarations: list[Cursor], sort: Sort, value: object
    ) -> tuple[list[tuple[str, int, int]], list[int]]:
        """The text and the symbols that a declaration's type, or constant value, comes from."""
        texts, used = [], []
        # A template's head holds the defaults of its parameters.
        template = clang.getSpecializedCursorTemplate(declarations[-1])
        if template.kind in TEMPLATES and self.parsed.is_own(template):
            declarations += [template, clang.getCanonicalCursor(template)]
        for cursor in {each.declaration: each for each in declarations}.values():
            if sort is Sort.ENUMERATOR:
                cursor = clang.getCursorSemanticParent(cursor)
            path, start, end = self.parsed.extent(cursor)
            parts = children(cursor)
            written = clang.getCursorType(cursor)
            is_deduced = re.search(r"\bauto\b", decoded(clang.getTypeSpelling(written)))
            if cursor.kind in RECORDS or cursor.kind in TEMPLATES:
                parts = [part for part in parts if part.kind in _HEAD_PARTS]
                extents = [self.parsed.extent(part)[1:] for part in parts]
                offsets = [self.parsed.place_of(cursor)[1], *chain(*extents)]
                start, end = min(offsets), max(offsets)
            elif sort is Sort.FUNCTION and parts and parts[-1].kind == K.COMPOUND_STMT:
                # A body may decide a constant, or the type of the result.
                body = self.parsed.extent(parts[-1])[1]
                if not _DECIDING.search(self.parsed.texts.get(path, "")[start:body]):
                    parts, end = parts[:-1], body
            elif sort is Sort.VARIABLE and cursor.kind != K.PARM_DECL and value is None:
                initial = clang.Cursor_getVarDeclInitializer(cursor)
                is_kept = is_deduced or written.kind == T.AUTO or written.kind in ARRAYS
                if exists(initial) and not (is_kept or clang.isConstQualifiedType(written)):
                    parts = [part for part in parts if part.identity != initial.identity]
                    end = self.parsed.place_of(cursor)[1]
            texts.append((path, start, max(start, end)))
            used += [raw for part in parts for raw in Raw.of(part).walk() if raw.kind in MENTIONS]
        targets = (clang.getCursorReferenced(raw.cursor) for raw in used)
        own = (self.symbol(each) for each in targets if self.is_own_declaration(each))
        return texts, list(dict.fromkeys(own))

    def is_own_declaration(self, cursor: Cursor) -> bool:
        return bool(clang.isDeclaration(cursor.kind)) and self.parsed.is_own(cursor)


def innermost(found: ClangType) -> ClangType:
    while found.kind in ARRAYS:
        found = clang.getCanonicalType(clang.getElementType(found))
    return found


def type_arguments(record: ClangType) -> list[ClangType]:
    count = clang.Type_getNumTemplateArguments(record)
    given = (clang.Type_getTemplateArgumentAsType(record, n) for n in range(count))
    return [clang.getCanonicalType(each) for each in given if each.kind != T.INVALID]


def scopes(cursor: Cursor) -> list[Cursor]:
    """Itself and what it is declared in, innermost first."""
    found = []
    while exists(cursor) and cursor.kind != K.TRANSLATION_UNIT:
        found.append(cursor)
        cursor = clang.getCursorSemanticParent(cursor)
    return found


def qualified_name(cursor: Cursor) -> str:
    around = (each for each in scopes(cursor)[::-1] if each.kind != K.LINKAGE_SPEC)
    named = (each for each in around if not clang.Cursor_isInlineNamespace(each))
    return "::".join(filter(None, map(spelling, named)))


def is_dependent(cursor: Cursor) -> bool:
    """Whether it is, or is in, a template's own text."""
    return any(each.kind in TEMPLATES for each in scopes(cursor))


def is_instance(cursor: Cursor) -> bool:
    return any(exists(clang.getSpecializedCursorTemplate(each)) for each in scopes(cursor))


def is_kernel(function: Cursor) -> bool:
    has_marks = function.kind == K.FUNCTION_DECL and clang.Cursor_hasAttrs(function)
    return bool(has_marks) and any(mark.kind == K.CUDAGLOBAL_ATTR for mark in children(function))


def is_closure(record: Cursor) -> bool:
    return record.kind == K.CLASS_DECL and spelling(record).startswith("(lambda at ")


def is_binding(cursor: Cursor) -> bool:
    """The variable that it is a part of is unexposed too, and is named `[a, b]`."""
    return cursor.kind == K.UNEXPOSED_DECL and not spelling(cursor).startswith("[")


def is_copying(method: Cursor) -> bool:
    return bool(
        clang.CXXConstructor_isCopyConstructor(method)
        or clang.CXXConstructor_isMoveConstructor(method)
        or clang.CXXMethod_isCopyAssignmentOperator(method)
        or clang.CXXMethod_isMoveAssignmentOperator(method)
    )


def default_of(field: Cursor) -> Cursor | None:
    """A member's initializer. An array's length is an expression too, and so is a width."""
    given = [each for each in children(field) if each.kind in EXPRESSIONS]
    if not given or clang.Cursor_isBitField(field):
        return None
    is_length = type_of(field).kind in ARRAYS and type_of(given[-1]).kind not in ARRAYS
    is_argument = type_of(field).kind == T.RECORD and type_of(given[-1]).kind != T.RECORD
    return None if is_length or is_argument else given[-1]


def _field_name(field: Cursor) -> str:
    owner = decoded(clang.getTypeSpelling(type_of(clang.getCursorSemanticParent(field))))
    return f"{owner}::{spelling(field)}"


def _function_traits(cursor: Cursor, name: str, marks: set[int]) -> Trait:
    is_method = cursor.kind != K.FUNCTION_DECL and not clang.CXXMethod_isStatic(cursor)
    is_special = cursor.kind not in (K.FUNCTION_DECL, K.CXX_METHOD)
    found = {
        Trait.KERNEL: K.CUDAGLOBAL_ATTR in marks,
        Trait.METHOD: is_method,
        Trait.CONST_METHOD: clang.CXXMethod_isConst(cursor),
        Trait.UNNAMED: is_special or re.match(r"operator\b", name),
        Trait.VIRTUAL: clang.CXXMethod_isVirtual(cursor),
        Trait.DESTRUCTOR: cursor.kind == K.DESTRUCTOR,
        Trait.LAMBDA: is_method and is_closure(clang.getCursorSemanticParent(cursor)),
        Trait.INSTANCE: is_instance(cursor),
    }
    return Trait(sum(trait for trait, holds in found.items() if holds))


def _variable_traits(cursor: Cursor, marks: set[int]) -> Trait:
    found = {
        Trait.PARAMETER: cursor.kind == K.PARM_DECL,
        Trait.BINDING: is_binding(cursor),
        Trait.EXTERN: clang.Cursor_getStorageClass(cursor) == _EXTERN_STORAGE,
        Trait.ON_DEVICE: marks & {K.CUDADEVICE_ATTR, K.CUDACONSTANT_ATTR},
    }
    return Trait(sum(trait for trait, holds in found.items() if holds))


def _field_traits(field: Cursor) -> Trait:
    owner = clang.getCursorSemanticParent(field)
    alignment = max(clang.Type_getAlignOf(type_of(field)), 1)
    found = {
        # The step through an anonymous member is not shown, so its storage has two names.
        Trait.OVERLAID: owner.kind == K.UNION_DECL or clang.Cursor_isAnonymousRecordDecl(owner),
        Trait.BIT_FIELD: clang.Cursor_isBitField(field),
        Trait.MUTABLE: clang.CXXField_isMutable(field),
        Trait.MISALIGNED: max(clang.Cursor_getOffsetOfField(field), 0) % (8 * alignment),
    }
    return Trait(sum(trait for trait, holds in found.items() if holds))


def _storage(cursor: Cursor, declared: ClangType, marks: set[int]) -> Storage:
    if K.CUDASHARED_ATTR in marks:
        return Storage.SHARED
    if clang.Cursor_hasVarDeclGlobalStorage(cursor) <= 0:
        return Storage.AUTOMATIC
    is_const = clang.isConstQualifiedType(declared) and not clang.isVolatileQualifiedType(declared)
    return Storage.CONSTANT if is_const or K.CUDACONSTANT_ATTR in marks else Storage.STATIC


def _is_constant(cursor: Cursor, declared: ClangType, traits: Trait) -> bool:
    is_fixed = clang.isConstQualifiedType(declared) and not clang.isVolatileQualifiedType(declared)
    is_number = _KINDS.get(declared.kind) in ("bool", "int", "float", "enum")
    return is_fixed and is_number and not traits & (Trait.PARAMETER | Trait.ON_DEVICE)


def _integer_arguments(function: Cursor) -> list[int | None]:
    return [
        clang.Cursor_getTemplateArgumentValue(function, n)
        if clang.Cursor_getTemplateArgumentKind(function, n) == _INTEGRAL_ARGUMENT
        else None
        for n in range(clang.Cursor_getNumTemplateArguments(function))
    ]
