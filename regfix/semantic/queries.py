"""What an expression of the source is: its type, its value, its callee. None means unknown."""

from collections.abc import Iterable
from dataclasses import replace

from tree_sitter import Node

from regfix.semantic import numbers
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of, pattern_of, standing_doubts
from regfix.semantic.kinds import Op, Sort, Storage, Trait
from regfix.semantic.numbers import Number
from regfix.semantic.program import Program
from regfix.semantic.programming_model import Result
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.tree import Body, Symbol
from regfix.semantic.tree import Node as Resolved
from regfix.semantic.types import DOUBLE, FLOAT, INT, Kind, Type
from regfix.semantic.variation import POSITION_MACROS, variation_of
from regfix.source.lexing import identifiers
from regfix.source.syntax import arguments, field, unparenthesized

_OPERATIONS = (Op.CAST, Op.UNARY, Op.BINARY, Op.CONDITIONAL)
_NEED_CONSTEXPR = (Kind.FLOAT, Kind.ARRAY, Kind.RECORD)


def resolved(function: Function, node: Node) -> list[tuple[Body, Resolved]]:
    """The expression in each instance that has it. Empty if some build's is not among them."""
    return [] if is_doubted(function, unparenthesized(node)) else as_built(function, node)


def is_doubted(function: Function, node: Node) -> bool:
    """Whether a build that was not parsed may read it in another way."""
    span = function.file.span(node)
    return any(doubt.span.overlaps(span) for doubt in standing_doubts(function))


def as_built(function: Function, node: Node) -> list[tuple[Body, Resolved]]:
    """The same, whatever other builds may make of it."""
    span = unparenthesized(node).byte_range
    bodies = instances_of(function).around(*span)
    return [(body, each) for body in bodies for each in body.by_span.get(span, ())]


def as_written(node: Resolved) -> Resolved:
    """Past the conversions that nobody wrote, a class's own among them."""
    while True:
        node = node.uncast
        callee = node.symbol if node.op is Op.CALL else None
        is_conversion = callee and callee.name.startswith("operator ")
        owner = node.children[0] if is_conversion and node.children else None
        if owner is None or owner.op is not Op.ADDRESS or owner.end != node.end:
            return node
        node = owner.children[0]


def as_given(node: Resolved) -> Resolved:
    """Also past a constructor that nobody wrote, whose parameter may bind what it is given."""
    while (node := as_written(node)).op is Op.CONSTRUCT and node.children:
        if (node.children[0].start, node.children[0].end) != (node.start, node.end):
            break
        node = node.children[0]
    return node


def possible_types(function: Function, subject: Node | Variable) -> frozenset[Type] | None:
    """In each instantiation and each configuration that is in sight."""
    symbols = symbols_of(function)
    variable = subject if isinstance(subject, Variable) else symbols.resolve(subject)
    if variable and (variable is subject or subject == variable.identifier):
        if is_doubted(function, variable.identifier):
            return None
        found = set(declared_types(function, variable))
    elif isinstance(subject, Node):
        nodes = [as_written(each) for _, each in resolved(function, subject)]
        found = {each.type for each in nodes}
        if FLOAT in found and any(_is_double_for_nvcc(function, each) for each in nodes):
            found.add(DOUBLE)
    return frozenset(found) if found and all(t.kind is not Kind.OTHER for t in found) else None


def type_of(function: Function, subject: Node | Variable) -> Type | None:
    """Its type, if no flag or template argument can change that.

    An array whose length may differ has no `length`.
    """
    found = possible_types(function, subject)
    if not found or is_generic(function, subject):
        return None
    is_array = all(type_.kind is Kind.ARRAY for type_ in found)
    if is_array and (len(found) > 1 or _is_open(function, _basis(function, subject))):
        found = frozenset(map(_without_length, found))
    return next(iter(found)) if len(found) == 1 else None


def has_open_type(function: Function, subject: Node | Variable) -> bool:
    """Whether a flag may give it another type, so that an edit must not spell this build's."""
    return not _basis(function, subject).isdisjoint(variation_of(function.program).open_types)


def may_be_specialised(function: Function, node: Node) -> bool:
    """Whether its value may rest on which specialisation of a template is chosen."""
    return not _basis(function, node).isdisjoint(variation_of(function.program).specialised)


def has_open_literal(function: Function, node: Node) -> bool:
    """Whether a flag may change its type by the way that a number is spelled."""
    return not _basis(function, node).isdisjoint(variation_of(function.program).open_literals)


def is_generic(function: Function, subject: Node | Variable) -> bool:
    """Whether a template argument or a flag may give it a type that is not in sight."""
    if has_open_type(function, subject):
        return True
    node = subject.identifier if isinstance(subject, Variable) else unparenthesized(subject)
    around = instances_of(function).around(node.start_byte, node.end_byte)
    if not any(Trait.INSTANCE in body.symbol.traits for body in around):
        return False
    return (node.start_byte, node.end_byte) not in _typed_in_pattern(function)


def declared_types(function: Function, variable: Variable) -> list[Type]:
    """With `reference` and `restrict`, which are no part of a value's type."""
    return [symbol.type for symbol in symbols_of(function).meanings(variable)]


def may_be_reference(function: Function, variable: Variable) -> bool:
    found = declared_types(function, variable)
    return not found or any(t.reference or t.kind is Kind.OTHER for t in found)


def has_bare_base_type(function: Function, variable: Variable) -> bool:
    """Whether its `base_type` hides no `const` or `&`, so that it can declare a new variable."""
    for type_ in declared_types(function, variable):
        is_forwarded = b"&&" in (variable.declarator.text or b"").partition(b"=")[0]
        if type_.reference and (is_forwarded or "reference" not in variable.shape):
            return False
        # An array carries the `const` of its elements.
        while type_.innermost.element:
            type_ = type_.innermost.element
        if type_.const and variable.specifiers.isdisjoint(("const", "constexpr")):
            return False
    return True


def is_deduced(function: Function, variable: Variable) -> bool:
    """Whether its type follows its first value, even behind a macro."""
    written = identifiers(variable.base_type.encode())
    return not function.program.macros.names_behind(written).isdisjoint(("auto", "decltype"))


def has_kind(function: Function, variable: Variable, *kinds: Kind) -> bool:
    """In every instance, and as no reference."""
    found = declared_types(function, variable)
    return not may_be_reference(function, variable) and all(type_.kind in kinds for type_ in found)


def is_number(function: Function, variable: Variable) -> bool:
    is_steady = not any(type_.volatile for type_ in declared_types(function, variable))
    return is_steady and has_kind(function, variable, Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.ENUM)


def is_private(function: Function, variable: Variable) -> bool:
    """Whether each thread has its own, for one call."""
    found = symbols_of(function).meanings(variable)
    return bool(found) and all(symbol.storage is Storage.AUTOMATIC for symbol in found)


def constant_value(function: Function, node: Node) -> int | float | None:
    """Its value, if that is the same in every build and every instantiation."""
    values = {value_of(body, each) for body, each in resolved(function, node)}
    amounts = {value.amount if value else None for value in values}
    if len(amounts) != 1 or None in amounts or _is_open(function, _basis(function, node)):
        return None
    return amounts.pop()


def current_value(function: Function, node: Node) -> int | float | None:
    """Its value with this unit's flags. Good for estimates, never for a proof."""
    found = as_built(function, node)
    values = (value_of(body, each) for body, each in found if body.model is found[0][0].model)
    return max((value.amount for value in values if value), default=None)


def is_constant_expression(function: Function, node: Node) -> bool:
    """Whether the compiler can evaluate it in every build, whatever the value."""
    found = resolved(function, node)
    return bool(found) and all(_is_constexpr(function, each) for _, each in found)


def is_only_folded(program: Program, symbols: Iterable[Symbol]) -> bool:
    """Whether a value may rest on a merely `const` real or array, which `static_assert` refuses."""
    pending, seen = list(symbols), set()
    while pending:
        symbol = pending.pop()
        if symbol.sort is Sort.VARIABLE and symbol not in seen and not _is_marked(program, symbol):
            if symbol.type.kind in _NEED_CONSTEXPR:
                return True
            seen.add(symbol)
            pending += symbol.basis
    return False


def is_runtime_value(function: Function, node: Node) -> bool:
    found = as_built(function, node)
    return any(value_of(b, each) is None and each.uncast.op is not Op.CONSTANT for b, each in found)


def callees_of(function: Function, call: Node) -> list[Symbol]:
    """One for each instance. Empty unless it is a direct call, not virtual, in all of them."""
    found = [as_written(each) for _, each in resolved(function, call)]
    is_direct = all(each.op is Op.CALL and each.symbol and not each.detail for each in found)
    return [each.named for each in found] if is_direct else []


def is_mapped_element(function: Function, call: Node) -> bool:
    """Whether it is one such as the `x(i, j)` of a Kokkos View."""
    callees = callees_of(function, call) if call.type == "call_expression" else []
    found = map(function.program.language.behaviour, callees)
    return bool(callees) and all(each and each.result is Result.MAPPED for each in found)


def symbols_behind(function: Function, node: Node) -> set[Symbol]:
    """The project's symbols that it names, also through a macro."""
    start, end = node.byte_range
    bodies = instances_of(function).around(start, end)
    return {symbol for body in bodies for at, symbol in body.mentions if start <= at < end}


def can_be_asserted(function: Function, node: Node) -> bool:
    """Whether every compiler takes it in a `static_assert`."""
    is_folded = is_only_folded(function.program, symbols_behind(function, node))
    return is_constant_expression(function, node) and not is_folded


def math_function(function: Function, call: Node) -> tuple[str, str] | None:
    """The namespace and name of the library's function that it calls in every instance."""
    found = [function.program.language.math_function(each) for each in callees_of(function, call)]
    names = {each and each[1] for each in found}
    return max(filter(None, found)) if found and len(names) == 1 and None not in names else None


def as_cast(function: Function, node: Node) -> tuple[Node, Node] | None:
    """The type and the operand of a cast in any spelling, even one that parses as a call."""
    if node.type in ("cast_expression", "compound_literal_expression"):
        target, operand = field(node, "type"), field(node, "value")
        is_braced = operand and operand.type == "initializer_list"
        items = operand.named_children if operand and is_braced else [operand]
    else:
        target, items = field(node, "function"), [*arguments(node)]
        if target and target.type == "template_function":
            target = next(iter(arguments(target)), None)
    found = [each.uncast for _, each in resolved(function, node)] if target else []
    is_cast = bool(found) and all(each.op is Op.CAST for each in found)
    return (target, items[0]) if is_cast and target and len(items) == 1 and items[0] else None


def lies_in_object(function: Function, place: Node) -> bool:
    """For `s.a.b`: whether storing to it touches that part of `s` and nothing else."""
    found = [each.uncast for _, each in resolved(function, place)]
    for node in found:
        while node.op is Op.MEMBER:
            if node.named.type.reference or Trait.BIT_FIELD in node.named.traits:
                return False
            node = node.children[0]
        if node.op is not Op.NAME or not node.named.is_local:
            return False
    return bool(found)


def value_of(body: Body, root: Resolved) -> Number | None:
    """In this instance. It does not recurse, since a long sum nests as deep as it is long."""
    known: dict[Resolved, Number | None] = body.derived.setdefault(Number, {})
    pending = [root]
    while pending:
        node = pending[-1]
        parts = node.children if node.op in _OPERATIONS and node.value is None else ()
        if waiting := [part for part in parts if part not in known]:
            pending += waiting
        else:
            known[pending.pop()] = _folded(node, [known[part] for part in parts])
    return known[root]


def _folded(node: Resolved, operands: list[Number | None]) -> Number | None:
    type_ = node.type if node.type.kind is not Kind.OTHER else INT
    if node.value is not None:
        return numbers.converted(Number(node.value, type_), type_)
    given = [operand for operand in operands if operand]
    if not given or len(given) < len(operands):
        return None
    if node.op is Op.UNARY:
        return numbers.unary(node.detail, *given)
    if node.op is Op.BINARY:
        return numbers.binary(node.detail, *given)
    chosen = given[0] if node.op is Op.CAST else given[1 if given[0].amount else 2]
    is_punned = node.op is Op.CAST and node.is_place and node.detail
    return None if is_punned else numbers.converted(chosen, type_)


def _is_constexpr(function: Function, root: Resolved) -> bool:
    pending = [root]
    while pending:
        node = pending.pop()
        if node.op is Op.NAME and node.is_place and node.type.kind in _NEED_CONSTEXPR:
            # Clang gives a value to what is only `const`, but it is no constant expression.
            if not _is_marked(function.program, node.named) or not node.type.const:
                return False
        elif node.op in (*_OPERATIONS, Op.AGGREGATE) and node.value is None:
            pending += node.children
        elif node.op in (Op.INDEX, Op.MEMBER) and node.value is not None:
            pending += (each for each in node.walk() if each.op is Op.NAME and each.is_place)
        elif node.value is None and node.op is not Op.CONSTANT:
            return False
    return True


def _is_marked(program: Program, variable: Symbol) -> bool:
    texts = map(variation_of(program).names_in, variable.text)
    return variable.is_library or any("constexpr" in names for names in texts)


def _basis(function: Function, subject: Node | Variable) -> frozenset[str]:
    variation, instances = variation_of(function.program), instances_of(function)
    if isinstance(subject, Node) and (variable := symbols_of(function).resolve(subject)):
        subject = variable
    if isinstance(subject, Variable):
        meanings = symbols_of(function).meanings(subject)
        written = field(subject.declaration, "type")
        own = frozenset().union(*(variation.basis_of(s) for s in meanings))
        return own | _basis(function, written) if written and written.type != "identifier" else own
    start, end = subject.start_byte, subject.end_byte
    bodies = instances.around(start, end)
    return frozenset().union(*(variation.rests_on(body, start, end) for body in bodies))


def _is_open(function: Function, names: frozenset[str]) -> bool:
    variation = variation_of(function.program)
    is_generic_value = function.template_parameters and names & variation.template_parameters
    return variation.may_set(names) or bool(is_generic_value or names & POSITION_MACROS)


def _without_length(array: Type) -> Type:
    if array.kind is not Kind.ARRAY or array.element is None:
        return array
    spelling, element = f"{array.innermost.spelling}[]", _without_length(array.element)
    return replace(array, spelling=spelling, element=element, length=None, size=None)


@derived
def _typed_in_pattern(function: Function) -> set[tuple[int, int]]:
    """The expressions and declared names of a template whose types depend on no parameter."""
    if (pattern := pattern_of(function)) is None:
        return set()
    spans = {span: as_written(nodes[-1]).type for span, nodes in pattern.by_span.items()}
    declared = [*pattern.parameters, *(n.named for n in pattern.nodes if n.op is Op.DECLARE)]
    spans |= {(each.offset, each.offset + len(each.name)): each.type for each in declared}
    return {span for span, type_ in spans.items() if _is_modelled(type_)}


def _is_modelled(type_: Type) -> bool:
    return _is_modelled(type_.element) if type_.element else type_.kind is not Kind.OTHER


def _is_double_for_nvcc(function: Function, root: Resolved) -> bool:
    """Clang keeps an overload from before C++11, by which `pow(float, int)` is a float."""
    pending, language = [root], function.program.language
    if "pow" not in function.names_used:
        return False
    while pending:
        node = pending.pop()
        if node.type.unqualified != FLOAT or (node.op is Op.CAST and node.detail):
            continue
        if node.op is Op.CALL and node.symbol and (math := language.math_function(node.symbol)):
            if math[1] == "pow" and node.symbol.parameters[1].is_integer:
                return True
            pending += node.children if not math[1].endswith("f") else ()
        elif node.op is Op.NAME and node.named.sort is Sort.VARIABLE:
            pending += _deduced_values(function).get(node.named, ())
        elif node.op in _OPERATIONS:
            pending += node.children
    return False


@derived
def _deduced_values(function: Function) -> dict[Symbol, list[Resolved]]:
    """The initializers of its `auto` variables."""
    symbols = symbols_of(function)
    declarations = (n for b in instances_of(function).all for n in b.nodes if n.op is Op.DECLARE)
    return {
        node.named: [*node.children]
        for node in declarations
        if (variable := symbols.variable_of(node.named)) and "auto" in variable.base_type
    }


def is_data_pointer(function: Function, variable: Variable) -> bool:
    """Or a library's handle that is used like one."""
    types = declared_types(function, variable)
    if types and all(map(function.program.language.is_data_handle, types)):
        return True
    is_code = any(each.element is None or each.element.kind is Kind.FUNCTION for each in types)
    return has_kind(function, variable, Kind.POINTER) and not is_code


def varies_between_builds(function: Function, node: Node) -> bool:
    """Whether a flag or an `#if` may change its value."""
    names, variation = _basis(function, node), variation_of(function.program)
    return not names.isdisjoint(variation.overridable) or bool(variation.groups_behind(names, {}))
