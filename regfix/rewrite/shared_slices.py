"""Moves a thread's own variable into its slice of the block's shared memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from regfix.analysis.effects.summary import effects_of
from regfix.analysis.effects.uses import Usage
from regfix.analysis.flow.subscripts import element_of, element_usages
from regfix.analysis.flow.variables import declared_by, is_own
from regfix.analysis.launch.block_bound import MOST_THREADS
from regfix.analysis.launch.shared_memory import Slots
from regfix.gpu.targets import Dialect, Vendor
from regfix.rewrite.asm_barrier import takes_asm
from regfix.rewrite.context import vendors
from regfix.rewrite.hoisting import block_of
from regfix.rewrite.lines import is_listed, line_break, lines_before
from regfix.rewrite.names import joined
from regfix.rewrite.selects import Array
from regfix.rewrite.sycl_attributes import in_local_memory
from regfix.rule import Context
from regfix.semantic.function import Function
from regfix.semantic.queries import (
    constant_value,
    has_bare_base_type,
    possible_types,
    type_of,
    varies_between_builds,
)
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.types import Type
from regfix.source import layout
from regfix.source.edit import Edit, Span
from regfix.source.syntax import compact, field, find, text, walk

BANK_BYTES = 4
# Of a block, without asking for more at the launch.
_LIMITS = {Vendor.NVIDIA: 48 * 1024, Vendor.AMD: 64 * 1024, Vendor.INTEL: 64 * 1024}
# Dynamic shared memory starts at an aligned address.
_ALIGNMENT_BYTES = 1024
_WHY = b"// A slice for each thread. As a local array it would be in scratch."
_WHY_PARKED = b"// Kept in shared memory, to free its registers."
_UNUSUAL = frozenset({"volatile", "constexpr", "alignas", "auto", "register"})


@dataclass(frozen=True)
class Slice:
    edits: tuple[Edit, ...]
    claims: tuple[Span, ...]
    # For each thread.
    size: int


def free_bytes(function: Function, slots: Slots, context: Context) -> int:
    """For each thread, beside what the kernels already use."""
    limit = min(_LIMITS.get(vendor, 0) for vendor in vendors(context, function))
    used = max((each.resources.shared_bytes for each in context.measurements), default=None)
    if used is None and slots.dynamic_bytes:
        return 0
    taken = (used or 0) + (slots.dynamic_bytes and slots.dynamic_bytes + _ALIGNMENT_BYTES)
    if taken <= _LIMITS[Vendor.NVIDIA]:
        # HIP and SYCL that fit an NVIDIA GPU must still do so.
        limit = min(limit, _LIMITS[Vendor.NVIDIA])
    return (limit - taken) // slots.count


def fit_assumption(
    function: Function, slots: Slots, slices: Mapping[Variable, Slice], context: Context
) -> str | None:
    """Too much static shared memory does not compile, and a flag may make the slices larger."""
    extents = (extent for variable in slices for extent in variable.extents if extent)
    may_grow = any(varies_between_builds(function, e) for e in extents)
    room = free_bytes(function, slots, context) * slots.count
    most = sum(each.size for each in slices.values()) * MOST_THREADS
    if may_grow or (slots.may_grow and most > room):
        return "the slices also fit in shared memory in a build with larger sizes"
    return None


def _stored_type(function: Function, variable: Variable, slots: Slots) -> Type | None:
    """Its largest type, if its declaration is plain enough to be moved."""
    declaration = variable.declaration
    if declaration.type != "declaration" or not is_listed(declaration):
        return None
    if not is_own(function, variable) or not has_bare_base_type(function, variable):
        return None
    if not variable.initializer and _may_be_jumped_past(function, declaration):
        return None
    if variable.specifiers & _UNUSUAL or field(field(declaration, "type"), "body"):
        return None
    marks = function.file.decorations_in(function.file.start_of(declaration), declaration.end_byte)
    if marks or not takes_asm(function, declaration) or "decltype" in function.names_used:
        return None
    # Too much static shared memory does not compile, but too much beside dynamic fails at launch.
    exact, types = type_of(function, variable), possible_types(function, variable)
    if not types or (slots.dynamic_bytes and not (exact and exact.size)):
        return None
    is_const = "const" in variable.specifiers
    # Shared memory is never constructed or destroyed.
    if not all(t.size and t.is_plain and not t.volatile for t in types):
        return None
    if any(type_.innermost.const != is_const for type_ in types):
        return None
    return max(types, key=lambda type_: type_.size or 0)


def _claims_of(function: Function, variable: Variable, slots: Slots) -> tuple[Span, ...]:
    """Beside dynamic shared memory nothing checks the sum, so only one such fix is made."""
    ends = (kernel.file.span(kernel.body.children[-1]) for kernel in slots.kernels)
    return (function.file.span(variable.declarator), *(ends if slots.dynamic_bytes else ()))


def interleaved(function: Function, array: Variable, slots: Slots) -> Slice | None:
    """`a[i]` becomes `a[i][thread]`. A thread keeps to its own banks, whatever the indices."""
    type_, ends = _stored_type(function, array, slots), _element_ends(function, array)
    is_alone = declared_by(function, array.declaration) == [array]
    if not type_ or ends is None or not is_alone or not all(array.extents):
        return None
    element = type_.innermost
    if not element.is_arithmetic or element.const or not _starts_at_zero(function, array):
        return None
    file, spread = function.file, max(BANK_BYTES // (element.size or 1), 1)
    thread, lines = slots.index_text, []
    if thread != "threadIdx.x" or spread > 1:
        thread = function.fresh_name(joined(function, array.name, "slot"))
        index = slots.index_text if spread == 1 else f"{spread} * ({slots.index_text})"
        lines.append(f"const unsigned {thread} = {index.replace('(threadIdx.x)', 'threadIdx.x')};")
    if array.initializer:
        lines += _zeroing(function, array, thread)
    shape, start = _bare_declarator(array), array.declaration.start_byte
    columns = slots.count_text if spread == 1 else f"{spread} * {slots.count_text}"
    gap = line_break(file, start)
    head: list[bytes | Span] = [b"__shared__ "]
    head += [Span(file.path, start, shape.end_byte), f"[{columns}];".encode()]
    needed: tuple[Edit, ...] = ()
    if function.program.dialect is Dialect.SYCL:
        extents = compact(shape).removeprefix(array.name)
        stored = f"{array.base_type}{extents}[{columns}]".encode()
        storage, needed = in_local_memory(function, stored)
        head = [storage, f" {array.name};".encode()]
    if layout.starts_line(file, start):
        head.insert(0, _WHY + gap)
    rest = (gap + line.encode() for line in lines)
    declared = Edit.replace(file.span(array.declaration), *head, *rest)
    uses = (Edit.replace(file.span(end), f"][{thread}]".encode()) for end in ends)
    claims = _claims_of(function, array, slots)
    return Slice((*needed, declared, *uses), claims, (type_.size or 0) * spread)


def contiguous(function: Function, variable: Variable, slots: Slots) -> Slice | None:
    """The name becomes a reference to a whole slice, so pointers into it work as before.

    Slices lie an odd number of banks apart: threads that use the same index do not collide.
    """
    type_, file = _stored_type(function, variable, slots), function.file
    if not type_ or set(variable.shape) - {"array"} or not all(variable.extents):
        return None
    if not _initializer_can_lead(function, variable):
        return None
    unit = max(type_.innermost.alignment or 0, BANK_BYTES)
    size = type_.size or 0
    padding = unit if size % (2 * unit) == 0 else 0
    shape = _bare_declarator(variable)
    slices = function.fresh_name(joined(function, variable.name, "slices"))
    filler = f" char {function.fresh_name('padding')}[{unit}];"
    member = f"{variable.base_type} {compact(shape)};" + filler * bool(padding)
    own = f"{slices}[{slots.index_text}]"
    lines = [f"__shared__ struct {{ {member} }} {slices}[{slots.count_text}];".encode()]
    needed: tuple[Edit, ...] = ()
    if function.program.dialect is Dialect.SYCL:
        one = function.fresh_name(joined(function, variable.name, "slice"))
        storage, needed = in_local_memory(function, f"{one}[{slots.count_text}]".encode())
        lines = [f"struct {one} {{ {member} }};".encode(), storage + f" {slices};".encode()]
    if value := variable.initializer:
        lines.append(f"{own} = {{".encode() + file.data[value.start_byte : value.end_byte] + b"};")
    name, rest = variable.name, Span(file.path, variable.identifier.end_byte, shape.end_byte)
    reference = f"(&{name})" if variable.shape else f"&{name}"
    pieces = reference.encode(), rest, f" = {own}.{name}".encode()
    bound = Edit.replace(file.span(variable.declarator), *pieces)
    ahead = lines_before(file, variable.declaration, [_WHY, *lines])
    claims = _claims_of(function, variable, slots)
    if value and not _reads_nothing(function, value):
        # A statement that is moved to just above it could land below the new lines.
        claims += (Span(file.path, ahead.span.start - 1, ahead.span.start),)
    return Slice((*needed, ahead, bound), claims, size + padding)


def parked(function: Function, number: Variable, slots: Slots) -> Slice | None:
    """The name becomes a reference. A volatile one would cost AMD a 64-bit address each."""
    type_, file = _stored_type(function, number, slots), function.file
    value, declaration = number.initializer, number.declaration
    if not type_ or not type_.is_arithmetic or (type_.size or 0) < BANK_BYTES or number.shape:
        return None
    if value and value.type in ("argument_list", "initializer_list"):
        return None
    if not _is_used_plainly(function, number):
        return None
    store = function.fresh_name(joined(function, number.name, "parked"))
    storage = f"__shared__ {number.base_type} {store}[{slots.count_text}];"
    pieces: list[bytes | Span] = [f"&{number.name} = {store}[{slots.index_text}]".encode()]
    pieces += [b" = ", file.span(value)] if value else []
    ahead = lines_before(file, declaration, [_WHY_PARKED, storage.encode()])
    bound = Edit.replace(file.span(number.declarator), *pieces)
    return Slice((ahead, bound), _claims_of(function, number, slots), type_.size or 0)


def _may_be_jumped_past(function: Function, declaration: Node) -> bool:
    """A jump may pass a declaration only while that has no initializer."""
    block = block_of(declaration) or function.body
    if "case_statement" in (block.type, *(node.type for node in block.named_children)):
        return True
    labels = find(block, "labeled_statement")
    return any(label.start_byte > declaration.start_byte for label in labels)


def _bare_declarator(variable: Variable) -> Node:
    has_value = variable.declarator.type == "init_declarator"
    return (has_value and field(variable.declarator, "declarator")) or variable.declarator


def _element_ends(function: Function, array: Variable) -> list[Node] | None:
    """The last bracket of every use, if each only reads or stores one element."""
    if set(array.shape) != {"array"} or not _is_used_plainly(function, array):
        return None
    elements = (element_of(use, len(array.shape)) for use in symbols_of(function).uses(array))
    return [each[0].children[-1].children[-1] for each in elements if each]


def _is_used_plainly(function: Function, variable: Variable) -> bool:
    """Whether every use only reads or stores a number, in the function's own text."""
    if variable.conditional or symbols_of(function).has_hidden_use(variable):
        return False
    is_inline = all(takes_asm(function, use) for use in symbols_of(function).uses(variable))
    return is_inline and Usage.OTHER not in element_usages(function, variable)


def _starts_at_zero(function: Function, array: Variable) -> bool:
    """Also where it has no initializer."""
    value = array.initializer
    if value is None:
        return True
    items = [n for n in walk(value, skip=("number_literal",)) if n.type != "initializer_list"]
    is_literal = all(item.type == "number_literal" for item in items) and "-" not in text(value)
    return is_literal and all(constant_value(function, item) == 0 for item in items)


def _zeroing(function: Function, array: Variable, thread: str) -> Sequence[str]:
    counters = [function.fresh_name("k" * (depth + 1)) for depth in range(len(array.extents))]
    extent = Array(function, (array.identifier,), array).extent
    loops = (f"for (int {k} = 0; {k} < {extent(depth)}; {k}++)" for depth, k in enumerate(counters))
    element = array.name + "".join(f"[{counter}]" for counter in counters)
    return [f"{' '.join(loops)} {element}[{thread}] = 0;"]


def _initializer_can_lead(function: Function, variable: Variable) -> bool:
    """It is evaluated before the whole declaration, instead of in its turn."""
    value = variable.initializer
    if value is None:
        return True
    names = function.program.macros.names_behind(map(text, find(value, "identifier")))
    if value.type == "argument_list" or variable.name in names:
        return False
    is_first = field(variable.declaration, "declarator") == variable.declarator
    return is_first or _reads_nothing(function, value)


def _reads_nothing(function: Function, value: Node) -> bool:
    effects = effects_of(function, value)
    return effects.is_pure and not effects.reads and not effects.loads
