"""Gives 64-bit locals that only serve as indices a type of 32 bits."""

from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.flow.ranges import bounds_of, variable_bounds
from regfix.rule import Finding, Fix
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op, Trait
from regfix.semantic.macro_arguments import in_macro_argument
from regfix.semantic.queries import (
    has_open_literal,
    is_number,
    is_private,
    possible_types,
    resolved,
    type_of,
)
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import INT, UNSIGNED, Kind, Type, integer_range
from regfix.source.edit import Edit
from regfix.source.syntax import COMPARISONS, field, operator, unparenthesized, with_parentheses

_ARITHMETIC = frozenset({"+", "-", "*", "/", "%"})
# A negative operand beside an unsigned one gives a result that depends on their width.
_SIGN_MATTERS = frozenset({*COMPARISONS, "/=", "%="})


def wide_variables(function: Function) -> Iterator[Finding]:
    indices = _indices(function)
    if not indices:
        return
    proven = dict(indices)
    while doubted := [v for v in proven if not _is_proven(function, v, proven)]:
        proven = _whole_declarations(function, {v: proven[v] for v in proven if v not in doubted})
    fixes = [_fix(function, proven, is_proven=True)] if proven else []
    if len(proven) < len(indices):
        fixes.append(_fix(function, indices, is_proven=False))
    message = f"64-bit indices take two registers each: {_quoted(indices)}"
    yield Finding(function.file.span(next(iter(indices)).identifier), message, tuple(fixes))


def _indices(function: Function) -> dict[Variable, Type]:
    """Each with its narrow type."""
    found = {}
    for variable in symbols_of(function).variables:
        is_plain = is_private(function, variable) and is_number(function, variable)
        is_declared = variable.declaration.type == "declaration" and variable.base_type != "auto"
        if not is_plain or not is_declared or "constexpr" in variable.specifiers:
            continue
        type_ = type_of(function, variable)
        is_braced = variable.initializer and variable.initializer.type == "initializer_list"
        is_editable = not is_braced and not symbols_of(function).has_hidden_use(variable)
        if is_editable and type_ and type_.kind is Kind.INT and type_.bits == 64:
            found[variable] = INT if type_.signed else UNSIGNED
    while others := [v for v in found if not _only_indexes(function, v, found)]:
        found = _whole_declarations(function, {v: found[v] for v in found if v not in others})
    return _whole_declarations(function, found)


def _whole_declarations(function: Function, found: dict[Variable, Type]) -> dict[Variable, Type]:
    shared = {v.declaration for v in symbols_of(function).variables if v not in found}
    return {v: type_ for v, type_ in found.items() if v.declaration not in shared}


def _arithmetic(use: Node) -> list[Node]:
    """The use, and the sums and products around it, from the inside."""
    chain = [with_parentheses(use)]
    while (parent := chain[-1].parent) and parent.type == "binary_expression":
        if operator(parent) not in _ARITHMETIC:
            break
        chain.append(with_parentheses(parent))
    return chain


def _only_indexes(function: Function, variable: Variable, indices: dict[Variable, Type]) -> bool:
    """A value that only counts or is only compared may be a hash or a total."""
    ends = [_end(function, use, indices) for use in symbols_of(function).uses(variable)]
    return None not in ends and "index" in ends


def _end(function: Function, use: Node, indices: dict[Variable, Type]) -> str | None:
    chain = _arithmetic(use)
    top, parent = chain[-1], chain[-1].parent
    if parent is None or in_macro_argument(function, use):
        return None
    # An overloaded operator is chosen by the types of its operands.
    operations = (n for each in (*chain[1:], parent) for _, n in resolved(function, each))
    if any(each.uncast.op is Op.CALL for each in operations):
        return None
    if parent.type == "subscript_argument_list":
        owner = field(parent.parent, "argument")
        return "index" if owner and _is_address(function, owner) else None
    if len(chain) > 1 and _is_address(function, top):
        return "index"
    if parent.type == "update_expression" or operator(parent) in COMPARISONS:
        return "count"
    if parent.type not in ("init_declarator", "assignment_expression"):
        return None
    target = field(parent, "left") or field(parent, "declarator")
    receiver = symbols_of(function).resolve(target)
    if receiver is symbols_of(function).resolve(use):
        return "count" if operator(parent)[:-1] in ("", *_ARITHMETIC) else None
    return "index" if receiver in indices or (target and _is_address(function, target)) else None


def _is_address(function: Function, node: Node) -> bool:
    kinds = {type_.kind for type_ in possible_types(function, node) or ()}
    return bool(kinds) and kinds <= {Kind.POINTER, Kind.ARRAY}


def _is_proven(function: Function, variable: Variable, narrowed: dict[Variable, Type]) -> bool:
    """Nothing is negative, so signed and unsigned operands agree, and nothing overflows."""
    own = variable_bounds(function, variable)
    if own is None or not own.within(range(integer_range(narrowed[variable]).stop)):
        return False
    for use in symbols_of(function).uses(variable):
        chain = _arithmetic(use)
        parent = chain[-1].parent
        compared = parent.named_children if parent and operator(parent) in _SIGN_MATTERS else []
        if not all(_is_wide(function, n, narrowed) or _fits(function, n, 2**32) for n in compared):
            return False
        for node in chain[1:]:
            if _is_wide(function, node, narrowed):
                break
            operands = (node, *unparenthesized(node).named_children)
            if not all(_fits(function, operand, 2**31) for operand in operands):
                return False
    return True


def _fits(function: Function, node: Node, limit: int) -> bool:
    bounds = bounds_of(function, node)
    return bounds is not None and bounds.within(range(limit))


def _is_wide(function: Function, node: Node, narrowed: dict[Variable, Type]) -> bool:
    """Whether its type stays as it is: an address, or an unsigned 64-bit operand that remains."""
    node = unparenthesized(node)
    type_ = type_of(function, node)
    if type_ is None or type_.kind is not Kind.INT:
        return type_ is not None and type_.kind in (Kind.POINTER, Kind.ARRAY)
    if node.type == "binary_expression" and operator(node) in _ARITHMETIC:
        parts = (part for part in node.named_children if not _is_address(function, part))
        return any(_is_wide(function, part, narrowed) for part in parts)
    # A bit-field is promoted by its width, whatever its type.
    named = (each.uncast.symbol for _, each in resolved(function, node))
    is_bit_field = any(symbol and Trait.BIT_FIELD in symbol.traits for symbol in named)
    is_name = node.type in ("identifier", "field_expression") and not is_bit_field
    is_kept = is_name and symbols_of(function).resolve(node) not in narrowed
    return is_kept and type_.bits == 64 and not (type_.signed or has_open_literal(function, node))


def _quoted(variables: dict[Variable, Type]) -> str:
    return ", ".join(dict.fromkeys(f"`{variable.name}`" for variable in variables))


def _fix(function: Function, narrowed: dict[Variable, Type], *, is_proven: bool) -> Fix:
    file = function.file
    types = {field(v.declaration, "type"): type_ for v, type_ in narrowed.items()}
    assumption = f"{_quoted(narrowed)} and all index arithmetic on them stay within 0 to 2^31 - 1"
    spellings = {INT: b"int", UNSIGNED: b"unsigned"}
    return Fix(
        f"make {_quoted(narrowed)} 32 bits wide",
        tuple(Edit.replace(file.span(node), spellings[t]) for node, t in types.items() if node),
        assumption=None if is_proven else assumption,
        promise=0.1 if is_proven else min(0.2 + 0.05 * len(narrowed), 0.5),
    )
