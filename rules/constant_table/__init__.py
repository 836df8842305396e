"""Makes a local table of constants `static const`.

A local array that is indexed at run time lives in scratch memory, and every thread fills its own
copy on every call. A static table exists once, and is read through the cache.

```cuda
int levels[64];
for (int i = 0; i < 64; i++) levels[i] = 255 * i / STEPS;
return levels[bin];
```

```cuda
static const int levels[64] = {0, 4, 8, 12, /* ... */ 255};
static_assert(STEPS == 63, "levels was computed for these values");
return levels[bin];
```

**Safe** for an array of numbers or plain structs with a constant initializer that nothing writes
to, also not through a helper. If a helper takes it as a pointer to non-const and only reads it, the
table becomes `static` alone, which SYCL does not allow.

**Safe** for an array of up to 1024 numbers that its own block fills with constants, by assignments,
loops and helpers. regfix runs that code and writes down the values. A `static_assert` guards the
named constants that they came from. A fill that depends on a `-D` flag, a template
argument or the math library is left alone.

With no compiler to measure, only tables that are sure to cost scratch are reported: those of at
least 40 bytes whose index is not known after unrolling. On HIP, clang already shares a table that
has an initializer. A `constexpr` function cannot hold a static variable.
"""

from collections.abc import Iterator
from dataclasses import replace

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.effects.uses import Access, Usage, accesses
from regfix.analysis.flow.subscripts import element_usages, local_arrays
from regfix.analysis.flow.variables import declared_by
from regfix.gpu.targets import Dialect
from regfix.rewrite.context import has_scratch
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function
from regfix.semantic.queries import is_constant_expression, is_private, possible_types, type_of
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.source.edit import Edit, Span
from regfix.source.syntax import enclosing, text

from .fill import constant_fill
from .nominees import nominees

# nvcc keeps smaller tables in registers.
_SMALLEST_COSTLY_BYTES = 40
# These must stay in front of the specifiers.
_ATTRIBUTES = ("[[", "alignas")


@rule("constant-table", __doc__, quick=True, nominate=nominees)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if not function.specifiers.isdisjoint(("constexpr", "consteval")):
        return
    for table in symbols_of(function).variables:
        if not (table.is_array and _looks_constant(function, table)):
            continue
        is_wanted = has_scratch(context) or "constant-table" in context.settings.select
        if not (is_wanted or _may_be_costly(function, table)) or not (fix := _fix(function, table)):
            continue
        if any(_is_costly(function, each) for each in declared_by(function, table.declaration)):
            fix = replace(fix, blind=True, promise=0.95)
        elif not is_wanted:
            continue
        message = f"every thread builds its own copy of the constant table `{table.name}`"
        yield Finding(function.file.span(table.identifier), message, (fix,))


def _looks_constant(function: Function, table: Variable) -> bool:
    if not is_private(function, table) or not symbols_of(function).uses(table):
        return False
    if table.specifiers & {"volatile", "register"}:
        return False
    # A lambda is `constexpr` without saying so.
    if enclosing(table.declaration, ("lambda_expression",)) not in (None, function.node):
        return False
    block = table.declaration.parent
    if block is None or block.type in ("for_statement", "init_statement", "condition_clause"):
        return False
    siblings = declared_by(function, table.declaration)
    if table.initializer is None:
        type_ = type_of(function, table)
        return siblings == [table] and type_ is not None and type_.innermost.is_arithmetic
    return siblings[0] is table and all(_keeps_constants(function, each) for each in siblings)


def _keeps_constants(function: Function, table: Variable) -> bool:
    """Rules out an accumulator with no need to know its type."""
    if not table.is_array or element_usages(function, table) & {Usage.WRITE, Usage.UPDATE}:
        return False
    return table.initializer is not None and _is_constant(function, table.initializer)


def _is_constant(function: Function, value: Node) -> bool:
    if value.type == "initializer_list":
        return all(_is_constant(function, item) for item in value.named_children)
    if value.type == "initializer_pair":
        return _is_constant(function, value.named_children[-1])
    return value.type == "string_literal" or is_constant_expression(function, value)


def _may_be_costly(function: Function, table: Variable) -> bool:
    if table.initializer and function.program.dialect is not Dialect.CUDA:
        return False
    type_ = type_of(function, table)
    return type_ is None or type_.size is None or type_.size >= _SMALLEST_COSTLY_BYTES


def _is_costly(function: Function, table: Variable) -> bool:
    indexing = local_arrays(function).get(table) if _may_be_costly(function, table) else None
    return indexing is not None and bool(indexing.dynamic)


def _fix(function: Function, table: Variable) -> Fix | None:
    siblings = declared_by(function, table.declaration)
    uses = {use: access for v in siblings for use, access in accesses(function, v).items()}
    writes = [use for use, access in uses.items() if access is Access.WRITES]
    is_const = not table.specifiers.isdisjoint(("const", "constexpr"))
    if not is_const and any(symbols_of(function).has_hidden_use(v) for v in siblings):
        return None
    # A static variable cannot be named in a lambda's captures.
    if any(enclosing(use, ("lambda_capture_specifier",)) for use in uses):
        return None
    fill = None
    if table.initializer is None:
        fill = constant_fill(function, table, writes[-1]) if writes else None
        if fill is None:
            return None
    elif (writes and not is_const) or not all(_is_plain(function, v) for v in siblings):
        return None
    file = function.file
    kept = [a for use, a in uses.items() if not fill or not fill.claim.contains(file.span(use))]
    if function.program.dialect is Dialect.SYCL and Access.BORROWS in kept and not is_const:
        return None
    words = b"static " if is_const or Access.BORROWS in kept else b"static const "
    first = next(n for n in table.declaration.named_children if not text(n).startswith(_ATTRIBUTES))
    head = Span(file.path, first.start_byte, first.end_byte)
    return Fix(
        f"make `{table.name}` a static table" + ", with its values worked out" * bool(fill),
        (Edit.replace(head, words, head), *(fill.edits if fill else ())),
        claims=(fill.claim if fill else file.span(table.declaration),),
        bundles=("all",),
    )


def _is_plain(function: Function, table: Variable) -> bool:
    """Whether its size is fixed, and its elements need no code to be made."""
    types = possible_types(function, table) or frozenset()
    is_fixed = bool(types) and all(t.size and t.is_plain for t in types)
    # A constructor that converts an item is shown by neither the item nor the type.
    if effects_of(function, table.declaration).opaque:
        return False
    return is_fixed and not any(t.volatile or t.holds_addresses for t in types)
