"""Runs code that computes with constants alone, such as the loops that fill a table."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import permutations

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.flow.variables import declared_by, is_own
from regfix.semantic import numbers
from regfix.semantic.call_graph import definitions_called
from regfix.semantic.function import Function
from regfix.semantic.instances import obstacle_of
from regfix.semantic.macro_arguments import has_loose_macro
from regfix.semantic.numbers import Number
from regfix.semantic.queries import (
    as_cast,
    can_be_asserted,
    constant_value,
    resolved,
    symbols_behind,
    type_of,
)
from regfix.semantic.scopes import Variable
from regfix.semantic.statements import is_whole_statement
from regfix.semantic.symbols import symbols_of
from regfix.semantic.tree import Symbol
from regfix.semantic.types import BOOL, INT, Kind, Type, integer_range
from regfix.source.syntax import (
    arguments,
    callee_name,
    field,
    find,
    operator,
    text,
    unparenthesized,
)

_MOST_STEPS = 100_000
_DEEPEST_CALL = 8
_ONE = Number(1, INT)


class NotConstantError(Exception):
    """The code does something that cannot be foreseen, or runs for too long."""


@dataclass(frozen=True)
class Place:
    """A scalar or an array within the storage of a variable."""

    type: Type
    cells: dict[int, Number] = dataclasses.field(default_factory=dict)
    offset: int = 0

    def element(self, index: int) -> "Place":
        inner = self.type.element if self.type.kind is Kind.ARRAY else None
        if not inner or not 0 <= index < (self.type.length or 0):
            raise NotConstantError
        return Place(inner, self.cells, self.offset + index * scalar_count(inner))


def scalar_count(type_: Type) -> int:
    if type_.kind is not Kind.ARRAY or type_.element is None:
        return 1
    return (type_.length or 0) * scalar_count(type_.element)


class Interpreter:
    """Knows arithmetic, local arrays, `if`, loops, and calls of the project's own functions."""

    def __init__(self, function: Function) -> None:
        # Of the call that is running.
        self._function = function
        self._places: dict[Variable, Place] = {}
        self._result: Number | None = None
        self._depth = 0
        self._steps = 0
        self._has_real_product = False
        self._constants: dict[Node, Number] = {}
        self._is_statement = cache(is_whole_statement)
        # The named constants of the outermost function that the results rest on.
        self.inputs: dict[str, Number] = {}
        self.has_constexpr_inputs = True
        # Those that a callee names, with the symbols behind each.
        self.callee_inputs: dict[str, set[Symbol]] = defaultdict(set)
        self.callees: list[Function] = []

    def place_of(self, variable: Variable) -> Place:
        """Storage is made on first use, and holds nothing until it is written."""
        if variable not in self._places:
            type_ = type_of(self._function, variable)
            is_plain = is_own(self._function, variable) and not variable.conditional
            if not is_plain or not type_ or not type_.innermost.is_arithmetic or type_.volatile:
                raise NotConstantError
            self._places[variable] = Place(type_)
        return self._places[variable]

    def declare(self, variable: Variable) -> None:
        self._places.pop(variable, None)
        place = self.place_of(variable)
        if variable.initializer:
            self._store(place, self._value(variable.initializer))

    def run(self, node: Node | None) -> str | None:
        """Gives the type of the `break`, `continue` or `return` that ended it, if one did."""
        self._step()
        if node is None:
            return None
        if not self._is_statement(self._function, node):
            raise NotConstantError
        match node.type:
            case "compound_statement" | "else_clause":
                return next(filter(None, map(self.run, node.named_children)), None)
            case "break_statement" | "continue_statement":
                return node.type
            case "return_statement":
                self._result = self._value(node.named_children[0]) if node.named_children else None
                return node.type
            case "if_statement":
                return self.run(self._arm_taken(node))
            case "for_statement" | "while_statement":
                return self._loop(node)
            case "declaration":
                for variable in declared_by(self._function, node):
                    self.declare(variable)
            case _:
                for part in node.named_children if node.type == "expression_statement" else [node]:
                    self._evaluate(part)
        return None

    def _arm_taken(self, branch: Node) -> Node | None:
        is_true = self._value(field(branch, "condition")).amount
        return field(branch, "consequence" if is_true else "alternative")

    def _loop(self, node: Node) -> str | None:
        self.run(field(node, "initializer"))
        while self._value(field(node, "condition")).amount:
            jump = self.run(field(node, "body"))
            if jump in ("break_statement", "return_statement"):
                return jump if jump == "return_statement" else None
            self.run(field(node, "update"))
        return None

    def _step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise NotConstantError

    def _value(self, node: Node | None) -> Number:
        found = self._evaluate(node)
        if isinstance(found, Place):
            found = found.cells.get(found.offset) if found.type.is_arithmetic else None
        return _sure(found)

    def _place(self, node: Node | None) -> Place:
        found = self._evaluate(node)
        if not isinstance(found, Place):
            raise NotConstantError
        return found

    def _store(self, place: Place, value: Number) -> Number:
        place.cells[place.offset] = _sure(numbers.converted(value, place.type))
        return place.cells[place.offset]

    def _evaluate(self, node: Node | None) -> Number | Place | None:
        self._step()
        if node is None:
            raise NotConstantError
        node = unparenthesized(node)
        if node in self._constants:
            return self._constants[node]
        if cast := as_cast(self._function, node):
            return self._as_result(node, self._value(cast[1]))
        match node.type:
            case "condition_clause" if node.named_child_count == 1:
                return self._value(node.named_children[0])
            case "comma_expression":
                self._evaluate(field(node, "left"))
                return self._evaluate(field(node, "right"))
            case "subscript_expression" if listed := field(node, "indices"):
                array = self._place(field(node, "argument"))
                return array.element(int(self._value(listed.named_children[0]).amount))
            case "unary_expression":
                return _sure(numbers.unary(operator(node), self._value(field(node, "argument"))))
            case "binary_expression":
                return self._binary(node)
            case "conditional_expression":
                return self._as_result(node, self._value(self._arm_taken(node)))
            case "assignment_expression" | "update_expression":
                return self._change(node)
            case "call_expression" if callee_name(node) not in self._function.program.macros:
                return self._call(node)
        return self._leaf(node)

    def _as_result(self, expression: Node, value: Number) -> Number:
        type_ = type_of(self._function, expression)
        return _sure(numbers.converted(value, type_) if type_ else None)

    def _leaf(self, node: Node) -> Number | Place:
        function = self._function
        variable, amount = symbols_of(function).resolve(node), constant_value(function, node)
        if amount is None and variable and variable.name not in function.program.macros:
            return self.place_of(variable)
        type_ = type_of(function, node)
        if amount is None or not type_ or has_loose_macro(function.program, node):
            raise NotConstantError
        value = Number(amount, INT if type_.kind is Kind.ENUM else type_.unqualified)
        if type_.kind is Kind.ENUM and amount not in integer_range(INT):
            raise NotConstantError
        is_name = node.type in ("identifier", "qualified_identifier")
        if is_name and (not self._depth or not variable):
            name = self._qualified(node) if self._depth else text(node)
            self.inputs[f"int({name})" if type_.kind is Kind.ENUM else name] = value
            self.has_constexpr_inputs &= can_be_asserted(function, node)
            if self._depth:
                self.callee_inputs[name] |= symbols_behind(function, node)
        if type_.kind is Kind.ENUM:
            value = _sure(numbers.converted(value, _promotion(function, node)))
        self._constants[node] = value
        return value

    def _qualified(self, node: Node) -> str:
        """A callee's constant, as code outside its namespace would name it."""
        (_, found), *_ = resolved(self._function, node)
        symbol = found.uncast.symbol
        if symbol is None or text(node) in self._function.program.macros:
            return text(node)
        return symbol.written

    def _binary(self, node: Node) -> Number:
        sign, left = operator(node), self._value(field(node, "left"))
        if sign in ("&&", "||") and bool(left.amount) == (sign == "||"):
            return _sure(numbers.converted(left, BOOL))
        return self._computed(sign, left, self._value(field(node, "right")))

    def _computed(self, sign: str, left: Number, right: Number) -> Number:
        result = _sure(numbers.binary(sign, left, right))
        if result.type.kind is Kind.FLOAT:
            # A GPU might have fused the two, with another result.
            if sign in ("+", "-") and self._has_real_product:
                raise NotConstantError
            self._has_real_product |= sign in ("*", "/")
        return result

    def _change(self, node: Node) -> Number:
        sign = operator(node)
        if node.type == "assignment_expression":
            value = self._value(field(node, "right"))
            place = self._place(field(node, "left"))
            if sign != "=":
                value = self._computed(sign[:-1], _sure(place.cells.get(place.offset)), value)
            return self._store(place, value)
        place = self._place(field(node, "argument"))
        old = _sure(place.cells.get(place.offset))
        new = self._store(place, self._computed(sign[0], old, _ONE))
        return new if text(node).startswith(sign) else old

    def _call(self, node: Node) -> Number | None:
        callees = definitions_called(self._function, node)
        is_direct = not any(find(field(node, "function") or node, "field_expression"))
        if len(callees) != 1 or not is_direct or self._depth >= _DEEPEST_CALL:
            raise NotConstantError
        callee, caller = callees[0], (self._function, self._places, self._depth)
        if obstacle_of(callee) or len(callee.parameters) != len(arguments(node)):
            raise NotConstantError
        self.callees += [callee] * (callee not in self.callees)
        self._places = dict(self._bound(callee, arguments(node)))
        self._function, self._depth = callee, self._depth + 1
        result = self._result if self.run(callee.body) else None
        self._function, self._places, self._depth = caller
        return result and self._as_result(node, result)

    def _bound(self, callee: Function, given: list[Node]) -> Iterator[tuple[Variable, Place]]:
        # The order in which arguments are evaluated is the compiler's choice.
        pairs = permutations((effects_of(self._function, node) for node in given), 2)
        if any(one.writes & (other.reads | other.writes) for one, other in pairs):
            raise NotConstantError
        for parameter, node in zip(callee.parameters, given, strict=True):
            type_ = parameter and type_of(callee, parameter)
            if not parameter or not type_:
                raise NotConstantError
            if type_.reference or type_.kind is Kind.POINTER:
                place = self._place(node)
                is_same = type_.innermost.unqualified == place.type.innermost.unqualified
                if not is_same and (type_.kind, place.type.kind) != (Kind.POINTER, Kind.ARRAY):
                    raise NotConstantError
            else:
                self._store(place := Place(type_), self._value(node))
            yield parameter, place


def _promotion(function: Function, enumerator: Node) -> Type:
    """It goes by the whole enumeration and its underlying type, so clang is asked."""
    found = set()
    for _, node in resolved(function, enumerator):
        while node.type.kind is Kind.ENUM and node.parent and node.parent.uncast is node.uncast:
            node = node.parent
        found.add(INT if node.type.kind is Kind.ENUM else node.type)
    if len(found) != 1:
        raise NotConstantError
    return found.pop()


def _sure(number: Number | None) -> Number:
    if number is None:
        raise NotConstantError
    return number
