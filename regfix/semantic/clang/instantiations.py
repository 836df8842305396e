"""Finds a unit's definitions, and what each refers to. Libclang lists no instantiations."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from regfix.semantic.clang.bindings import (
    FUNCTIONS,
    RECORDS,
    TEMPLATES,
    ClangType,
    Cursor,
    K,
    T,
    children,
    clang,
    exists,
    spelling,
    type_of,
)
from regfix.semantic.clang.tables import (
    Tables,
    default_of,
    innermost,
    is_dependent,
    is_instance,
    is_kernel,
    type_arguments,
)
from regfix.semantic.kinds import INSTANCE_PREFIX

_SCOPES = {K.NAMESPACE, K.LINKAGE_SPEC, K.UNEXPOSED_DECL, K.FRIEND_DECL, *RECORDS, *TEMPLATES}
_SCOPES -= {K.FUNCTION_TEMPLATE}
_USES = (K.DECL_REF_EXPR, K.MEMBER_REF_EXPR, K.CALL_EXPR)
_PREPROCESSING = range(500, 504)
# Of a library's instantiations that may call back into the project.
_MOST_FOLLOWED = 20_000


class Definitions:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        is_own = tables.parsed.is_own
        found = children(tables.parsed.root, lambda c: c.kind in _SCOPES and is_own(c))
        self._declared = [c for c in found if c.kind not in _PREPROCESSING and is_own(c)]
        uses = (c for c in found if c.kind == K.MACRO_INSTANTIATION and is_own(c))
        tables.parsed.macro_ends = {(p, at): end for p, at, end in map(tables.parsed.extent, uses)}
        self._is_own_type: dict[int, bool] = {}
        self._sizes: dict[int, int] = {}
        # By number: all that each piece of code refers to, a library's too.
        self._callees: dict[int, list[int]] = {}
        tables.own_names = set(map(spelling, self._declared))

    def written(self) -> list[list[Any]]:
        """The functions with a body outside other functions, templates among them."""
        kinds = {*FUNCTIONS, K.FUNCTION_TEMPLATE}
        found = (c for c in self._declared if c.kind in kinds and clang.isCursorDefinition(c))
        return [self._row(each) for each in found]

    def declarations(self) -> list[list[Any]]:
        """Where each function is named by a prototype or a definition."""
        tables, kinds = self._tables, {*FUNCTIONS, K.FUNCTION_TEMPLATE}
        found = (each for each in self._declared if each.kind in kinds)
        return [[tables.number(each), *tables.parsed.place_of(each)] for each in found]

    def references(self) -> dict[str, Any]:
        """From what is no template, through the instantiations that it causes."""
        tables, uses, rows, followed = self._tables, {}, [], 0
        roots = (root for each in self._declared for root in self._roots(each))
        pending = list({tables.number(each): each for each in roots}.values())[::-1]
        seen = set(map(tables.number, pending))
        while pending and followed < _MOST_FOLLOWED:
            user = pending.pop()
            used, is_own = self._used_by(user), tables.parsed.is_own(user)
            followed += not is_own
            self._callees[tables.number(user)] = list(map(tables.number, used))
            if is_own and user.kind in FUNCTIONS:
                rows.append(self._row(user))
                tables.symbol(user)
            if own := [tables.symbol(each) for each in used if tables.parsed.is_own(each)]:
                uses[tables.symbol(user)] = own
            for target in (each for each in used if tables.number(each) not in seen):
                seen.add(tables.number(target))
                definition = clang.getCursorDefinition(target)
                if exists(definition) and self._may_lead_home(definition):
                    pending.append(definition)
        lists = {"definitions": rows, "uses": [*uses.items()], "sizes": [*self._sizes.items()]}
        return {**lists, "kernels": self._kernels(), "is_complete": not pending}

    def _roots(self, cursor: Cursor) -> list[Cursor]:
        """An explicit instantiation of a class stands for its methods."""
        found = [cursor] if cursor.kind in FUNCTIONS or cursor.kind == K.VAR_DECL else []
        if cursor.kind in RECORDS and exists(clang.getSpecializedCursorTemplate(cursor)):
            methods = map(clang.getCursorDefinition, self._tables.parts(type_of(cursor)).methods)
            found = list(filter(self._tables.is_own_declaration, methods))
        return [c for c in found if clang.isCursorDefinition(c) and not is_dependent(c)]

    def _kernels(self) -> list[list[Any]]:
        """Each instantiated kernel, what it calls in the project, and the calls that lead to it."""
        tables, callers, rows = self._tables, defaultdict(list), []
        for user, callees in self._callees.items():
            for callee in callees:
                callers[callee].append(user)
        cursors = {number: tables.cursors[number] for number in self._callees}
        own = {number for number, cursor in cursors.items() if tables.parsed.is_own(cursor)}
        instances = {number for number, cursor in cursors.items() if is_instance(cursor)}
        # Copying a functor refers to its virtual methods, which may launch it in other ways.
        virtual = {number for number in own if clang.CXXMethod_isVirtual(cursors[number])}
        for kernel in sorted(number for number in instances if is_kernel(cursors[number])):
            below = _closure(kernel, self._callees, cursors.keys() - own)
            above = _closure(kernel, callers, instances - virtual)
            entries = (each for user in below for each in self._callees[user] if each in own)
            calls = ((user, each) for each in above for user in callers[each] if user in own)
            rows.append([
                tables.symbol(cursors[kernel]),
                [tables.symbol(cursors[each]) for each in dict.fromkeys(entries)],
                [(tables.symbol(cursors[user]), callee) for user, callee in calls],
            ])  # fmt: skip
        return rows

    def _row(self, function: Cursor) -> list[Any]:
        extent = self._tables.parsed.extent(function)
        return [self._tables.number(function), *extent, spelling(function), is_dependent(function)]

    def _used_by(self, user: Cursor) -> list[Cursor]:
        """Functions and static variables. A lambda's body is a user of its own."""
        found: list[Cursor] = []
        inside, called = children(user, lambda _: True), set[object]()
        self._sizes[self._tables.number(user)] = len(inside)
        for cursor in inside:
            if cursor.kind in _USES:
                target = clang.getCursorReferenced(cursor)
                if target.kind in FUNCTIONS or clang.Cursor_hasVarDeclGlobalStorage(target) > 0:
                    found.append(target)
                if cursor.kind == K.CALL_EXPR and target.declaration not in called:
                    called.add(target.declaration)
                    inside += self._in_defaults(target)
                if target.kind == K.CONSTRUCTOR and self._tables.parsed.is_own(target):
                    found += self._run_by_making(type_of(clang.getCursorSemanticParent(target)))
            elif cursor.kind == K.INIT_LIST_EXPR and self._is_own(type_of(cursor)):
                found += self._run_by_making(innermost(type_of(cursor)))
            elif cursor.kind == K.LAMBDA_EXPR:
                methods = self._tables.parts(type_of(cursor)).methods
                found += [method for method in methods if spelling(method) == "operator()"]
        if user.kind == K.VAR_DECL and spelling(user).startswith(INSTANCE_PREFIX):
            pointee = clang.getPointeeType(type_of(user))
            found += self._tables.parts(pointee).methods if pointee.kind == T.RECORD else []
        return list({each.declaration: each for each in found if not is_dependent(each)}.values())

    def _in_defaults(self, callee: Cursor) -> list[Cursor]:
        """A default argument runs in the caller, where libclang does not show it."""
        if callee.kind not in FUNCTIONS or not self._tables.parsed.is_own(callee):
            return []
        count = clang.Cursor_getNumArguments(callee)
        parameters = (clang.Cursor_getArgument(callee, n) for n in range(count))
        values = filter(exists, map(clang.Cursor_getVarDeclInitializer, parameters))
        return [each for value in values for each in (value, *children(value, lambda _: True))]

    def _run_by_making(self, made: ClangType) -> list[Cursor]:
        """Its members' defaults and constructors, then its destructor and virtual functions."""
        found, pending = [], [made] if made.kind == T.RECORD else []
        for record in pending:
            parts = self._tables.parts(record)
            kinds = (K.DESTRUCTOR,) if record is made else (K.DESTRUCTOR, K.CONSTRUCTOR)
            found += [m for m in parts.methods if m.kind in kinds or clang.CXXMethod_isVirtual(m)]
            found += filter(default_of, parts.fields)
            pending += filter(self._is_own, parts.subobjects)
        return found

    def _may_lead_home(self, definition: Cursor) -> bool:
        if self._tables.parsed.is_own(definition):
            return True
        if definition.kind not in FUNCTIONS or not is_instance(definition):
            return False
        return self._is_made_from_own(definition)

    def _is_made_from_own(self, scope: Cursor) -> bool:
        """Of a function or a class."""
        if scope.kind not in FUNCTIONS:
            return scope.kind in RECORDS and self._is_own(type_of(scope))
        signature, count = type_of(scope), clang.Cursor_getNumTemplateArguments(scope)
        given = [clang.getArgType(signature, n) for n in range(clang.getNumArgTypes(signature))]
        arguments = (clang.Cursor_getTemplateArgumentType(scope, n) for n in range(count))
        given += (clang.getCanonicalType(each) for each in arguments if each.kind != T.INVALID)
        is_own = any(map(self._is_own, [*given, clang.getResultType(signature)]))
        return is_own or self._is_made_from_own(clang.getCursorSemanticParent(scope))

    def _is_own(self, found: ClangType) -> bool:
        """Whether it is, or is made from, one of the project's classes."""
        if found.identity not in self._is_own_type:
            self._is_own_type[found.identity] = False
            inner = innermost(found)
            if (pointee := clang.getPointeeType(inner)).kind != T.INVALID:
                self._is_own_type[found.identity] = self._is_own(pointee)
            elif inner.kind == T.RECORD:
                declaration = clang.getTypeDeclaration(inner)
                is_own = (
                    self._tables.parsed.is_own(declaration)
                    or any(map(self._is_own, type_arguments(inner)))
                    # A library's own lambda may capture what the function around it was given.
                    or self._is_made_from_own(clang.getCursorSemanticParent(declaration))
                )
                self._is_own_type[found.identity] = is_own
        return self._is_own_type[found.identity]


def _closure(start: int, edges: Mapping[int, list[int]], passable: Collection[int]) -> list[int]:
    found, seen = [start], {start}
    for number in found:
        new = [each for each in edges[number] if each in passable and each not in seen]
        found += new
        seen.update(new)
    return found
