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
argument or the math library is left alone. Structs and vectors must each be set in turn, as by
`t[0] = {1, 2};`.

A fill that calls a helper or has comments says more than its values would. Where a compiler
measures, and from C++14 on, it moves into a `constexpr` method instead, and its helpers become
`constexpr`. The values are then a **trade**.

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
from regfix.semantic.queries import declared_types, is_private, possible_types, type_of
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.source.edit import Edit, Span
from regfix.source.syntax import enclosing, text

from .fill import Fill, braced_fill, constant_fill, is_constant
from .generator import generator_fix
from .nominees import nominees

# nvcc keeps smaller tables in registers.
_SMALLEST_COSTLY_BYTES = 40
# These must stay in front of the specifiers.
_ATTRIBUTES = ("[[", "alignas")
_UNEXPLAINED = "the values take the place of the code that says where they come from"


@rule("constant-table", __doc__, quick=True, nominate=nominees)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if not function.specifiers.isdisjoint(("constexpr", "consteval")):
        return
    for table in symbols_of(function).variables:
        if not (table.is_array and _looks_constant(function, table)):
            continue
        is_wanted = has_scratch(context) or "constant-table" in context.settings.select
        is_tried = is_wanted or _may_be_costly(function, table)
        if not is_tried or not (fixes := _fixes(function, table, context)):
            continue
        if any(_is_costly(function, each) for each in declared_by(function, table.declaration)):
            fixes = [replace(fix, blind=not fix.cost, promise=0.95) for fix in fixes]
        elif not is_wanted:
            continue
        message = f"every thread builds its own copy of the constant table `{table.name}`"
        yield Finding(function.file.span(table.identifier), message, tuple(fixes))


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
        is_filled = type_ is not None and (
            type_.innermost.is_arithmetic or type_.layout is not None
        )
        return siblings == [table] and is_filled
    return siblings[0] is table and all(_keeps_constants(function, each) for each in siblings)


def _keeps_constants(function: Function, table: Variable) -> bool:
    """Rules out an accumulator with no need to know its type."""
    if not table.is_array or element_usages(function, table) & {Usage.WRITE, Usage.UPDATE}:
        return False
    return table.initializer is not None and is_constant(function, table.initializer)


def _may_be_costly(function: Function, table: Variable) -> bool:
    if table.initializer and function.program.dialect is not Dialect.CUDA:
        return False
    type_ = type_of(function, table)
    return type_ is None or type_.size is None or type_.size >= _SMALLEST_COSTLY_BYTES


def _is_costly(function: Function, table: Variable) -> bool:
    indexing = local_arrays(function).get(table) if _may_be_costly(function, table) else None
    return indexing is not None and bool(indexing.dynamic)


def _fixes(function: Function, table: Variable, context: Context) -> list[Fix]:
    siblings = declared_by(function, table.declaration)
    uses = {use: access for v in siblings for use, access in accesses(function, v).items()}
    writes = [use for use, access in uses.items() if access is Access.WRITES]
    is_const = not table.specifiers.isdisjoint(("const", "constexpr"))
    if not is_const and any(symbols_of(function).has_hidden_use(v) for v in siblings):
        return []
    # A static variable cannot be named in a lambda's captures.
    if any(enclosing(use, ("lambda_capture_specifier",)) for use in uses):
        return []
    fill = _fill(function, table, writes[-1]) if writes and table.initializer is None else None
    if not fill and (table.initializer is None or (writes and not is_const)):
        return []
    if not fill and not all(_is_plain(function, each) for each in siblings):
        return []
    file = function.file
    kept = [a for use, a in uses.items() if not fill or not fill.claim.contains(file.span(use))]
    is_borrowed, constructs = Access.BORROWS in kept, bool(fill and fill.constructs)
    if is_borrowed and not is_const and (constructs or function.program.dialect is Dialect.SYCL):
        return []
    if constructs and not context.measurements:
        return []
    qualifier = b"constexpr " if constructs else b"" if is_const or is_borrowed else b"const "
    first = next(n for n in table.declaration.named_children if not text(n).startswith(_ATTRIBUTES))
    head = Span(file.path, first.start_byte, first.end_byte)
    fix = Fix(
        f"make `{table.name}` a static table" + ", with its values worked out" * bool(fill),
        (Edit.replace(head, b"static " + qualifier, head), *(fill.edits if fill else ())),
        claims=(fill.claim if fill else file.span(table.declaration),),
        bundles=("all",),
    )
    is_wanted = fill and fill.loses_origin and context.measurements and not is_borrowed
    generator = generator_fix(function, table, fill) if fill and is_wanted else None
    return [generator, replace(fix, cost=_UNEXPLAINED)] if generator else [fix]


def _fill(function: Function, table: Variable, last_write: Node) -> Fill | None:
    if not any(each.layout for each in declared_types(function, table)):
        return constant_fill(function, table, last_write)
    fill = braced_fill(function, table) if _is_plain(function, table) else None
    return fill if fill and last_write.end_byte <= fill.claim.end else None


def _is_plain(function: Function, table: Variable) -> bool:
    """Whether its size is fixed, and its elements need no code to be made."""
    types = possible_types(function, table) or frozenset()
    is_fixed = bool(types) and all(t.size and t.is_plain for t in types)
    # A constructor that converts an item is shown by neither the item nor the type.
    if effects_of(function, table.declaration).opaque:
        return False
    return is_fixed and not any(t.volatile or t.holds_addresses for t in types)
