"""Gets a small local array out of scratch memory.

Registers cannot be indexed. So an array stays in registers only if every index is a constant once
loops are unrolled and helpers are inlined; otherwise all of it goes to scratch, which is as slow
as global memory. There are four ways out, and the compiler says which one works.

| Way | Edit | Needs |
|---|---|---|
| Unrolling | `#pragma unroll` on the loops that index it, `__forceinline__` on helpers that get it | Loops of constant count |
| Capping | `for (i = 0; i < n; i++) S` to `for (i = 0; i < LENGTH; i++) if (i < n) S` | Every trip uses `a[i]`, and `n` does not change |
| Selects | `a[i]` to a lambda that compares `i` with every index | At most 64 numbers |
| Shared memory | A slice for each thread | A proven block size, and room |

```cpp
int count[16] = {0};                                         // before
count[value]++;

__shared__ int count[16][256];                               // after
for (int k = 0; k < 16; k++) count[k][threadIdx.x] = 0;
count[value][threadIdx.x]++;
```

In this layout no two threads of a warp share a bank. An array that is also used through a pointer
becomes a reference to a contiguous, padded slice instead.

Every edit is safe, but for a slice that a `-D` flag could make too large to compile. Shared memory
is withheld from a recursive function, from one that a kernel out of sight may run, and beside
dynamic shared memory of unknown size. Selects and contiguous slices are **trades**, since they make
the code harder to read. Over more than 16 elements, a select also costs more than the load that it
replaces.

In SYCL the shared memory is a `work_group_static`, for kernels over an `nd_range` whose local
accessors have known sizes. On an Intel GPU that is a trade. No helper is marked for inlining.
"""  # noqa: E501

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from tree_sitter import Node

from regfix.analysis.effects.uses import Usage
from regfix.analysis.flow.loops import Folding, Loop, loops_around, weight_of
from regfix.analysis.flow.subscripts import Indexing, array_indexed_by, element_usages, local_arrays
from regfix.analysis.flow.variables import object_of
from regfix.analysis.launch.shared_memory import Slots, slots_of
from regfix.fix import Fix
from regfix.gpu.occupancy import occupancy
from regfix.gpu.resources import Measurement
from regfix.gpu.targets import Vendor
from regfix.rewrite.context import has_scratch, vendors
from regfix.rewrite.inlining import force_inline_edit
from regfix.rewrite.pragmas import FULLY, hint_of, unroll_edit
from regfix.rewrite.selects import Array, select_edits
from regfix.rewrite.shared_slices import contiguous, fit_assumption, free_bytes, interleaved
from regfix.rule import Context, Finding, rule
from regfix.semantic.function import Function
from regfix.semantic.kinds import Op
from regfix.semantic.queries import resolved
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.tree import Node as Resolved
from regfix.semantic.unknown import Unknown
from regfix.source.edit import Edit, Span
from regfix.source.syntax import compact
from regfix.source.syntax import find as find_nodes

from .trip_count import capping_edits

_REGISTERS = "every array in registers"
_UNSEEN_COST = "local memory limits how many work-groups run at once, which no report shows"
_WRAPPED = "the array becomes a reference into a generated struct"
_CHEAP_SELECTS = 16
# In operations. Compilers unroll and inline less than this unasked.
_UNASKED = 60
_MOST_TRIPS, _MOST_OPERATIONS = 128, 60_000


@rule("indexed-array", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if context.measurements and not has_scratch(context):
        return
    arrays = local_arrays(function)
    room = _Room(function, context)
    by_size = sorted(arrays, key=lambda v: -Array(function, (v.identifier,), v).elements)
    for variable in by_size:
        if arrays[variable].dynamic and not _is_table(function, variable):
            yield _dynamic(function, variable, arrays[variable], room)
    if context.measurements:
        yield from _unrolling(arrays, room)
        yield from _members(function)


def _is_table(function: Function, variable: Variable) -> bool:
    """Constants that are only read belong in static storage."""
    value = variable.initializer
    if value is None or Folding(function).of(value) is None or not variable.is_array:
        return False
    is_read = element_usages(function, variable) <= {Usage.READ}
    return is_read or not variable.specifiers.isdisjoint(("const", "constexpr"))


class _Room:
    """Hands out shared memory, and keeps count so that a bundle of slices fits."""

    def __init__(self, function: Function, context: Context) -> None:
        self.function, self._context = function, context
        self._bundled = 0
        # Why the last variable got no slice.
        self.reason = ""

    def fixes(self, variable: Variable, indexing: Indexing, promise: float) -> Iterator[Fix]:
        function, slots = self.function, slots_of(self.function)
        if isinstance(slots, Unknown):
            self.reason = slots.reason
            return
        free = free_bytes(function, slots, self._context)
        spread = interleaved(function, variable, slots)
        packed = None if indexing.is_cast else contiguous(function, variable, slots)
        if spread and packed and not self._is_too_wide(spread.size, packed.size, slots):
            packed = None
        self.reason = "it does not fit" if spread or packed else "of how it is declared or used"
        fitting = [each for each in (spread, packed) if each and each.size <= free]
        is_intel = Vendor.INTEL in vendors(self._context, function)
        for rank, each in enumerate(fitting):
            is_bundled = rank == 0 and self._bundled + each.size <= free
            self._bundled += each.size * is_bundled
            yield Fix(
                f"keep `{variable.name}` in shared memory" + ", packed" * rank,
                each.edits,
                assumption=fit_assumption(function, slots, {variable: each}, self._context),
                cost=_UNSEEN_COST if is_intel else _WRAPPED if each is packed else None,
                claims=each.claims,
                promise=promise * (0.5 if rank else 1.0),
                bundles=(f"the slices of {function.name}",) * is_bundled,
            )

    def _is_too_wide(self, spread: int, packed: int, slots: Slots) -> bool:
        """Whether a bank for each small element costs room or occupancy that packing saves."""

        def waves(each: Measurement, size: int) -> float:
            shared = each.resources.shared_bytes + size * slots.count
            return occupancy(replace(each.resources, shared_bytes=shared), slots.count).waves

        measured = self._context.measurements
        is_too_large = packed <= free_bytes(self.function, slots, self._context) < spread
        return is_too_large or any(waves(each, spread) < waves(each, packed) for each in measured)


def _dynamic(function: Function, variable: Variable, indexing: Indexing, room: _Room) -> Finding:
    fixes = (*room.fixes(variable, indexing, 0.85), *_in_registers(function, variable, indexing))
    index, holder = next(iter(indexing.dynamic.items()))
    message = (
        f"`{variable.name}` is likely to be in scratch memory, since its index at line "
        f"{holder.file.line(index.start_byte)} is not a constant"
    )
    if not fixes:
        message += f"; it cannot go to shared memory because {room.reason}"
    return Finding(function.file.span(variable.identifier), message, fixes)


def _in_registers(function: Function, variable: Variable, indexing: Indexing) -> Iterator[Fix]:
    if any(holder is not function for holder in indexing.dynamic.values()):
        return
    indices = list(indexing.dynamic)
    caps = {index: _cap_for(function, index) for index in indices}
    capping = [edit for edits in caps.values() for edit in edits]
    choices = [(capping, [index for index in indices if not caps[index]])] if capping else []
    for rank, (edits, rest) in enumerate([*choices, ([], indices)]):
        arrays = _arrays_indexed_by(function, rest, variable)
        selects = [select_edits(array) for array in arrays or ()]
        if arrays is None or not all(selects):
            continue
        ways = ["capped loops"] * bool(edits) + ["selects"] * bool(selects)
        yield Fix(
            f"keep `{variable.name}` in registers with {' and '.join(ways)}",
            (*dict.fromkeys(edits), *(edit for each in selects for edit in each)),
            cost=next(map(_cost_of_selects, arrays), None),
            claims=(function.file.span(variable.identifier), *map(_first_use, arrays)),
            promise=0.35 if rank else 0.7,
            bundles=() if rank else (_REGISTERS,),
        )


def _cap_for(function: Function, index: Node) -> tuple[Edit, ...]:
    counter = symbols_of(function).resolve(index)
    loop = next((each for each in loops_around(function, index) if counter in each.counters), None)
    return (loop and capping_edits(loop)) or ()


def _arrays_indexed_by(
    function: Function, indices: list[Node], owner: Variable
) -> list[Array] | None:
    """None where one goes through a pointer."""
    uses: dict[str, dict[Node, None]] = defaultdict(dict)
    for index in indices:
        array = array_indexed_by(index)
        if array is None or object_of(function, array) is not owner:
            return None
        uses[compact(array)][array] = None
    return [Array(function, tuple(each), owner) for each in uses.values()]


def _first_use(array: Array) -> Span:
    """The selects are defined just before it, so no statement may move across it."""
    return min(map(array.function.file.span, array.uses))


def _cost_of_selects(array: Array) -> str:
    count = array.elements
    dear = f", and each access takes {count} comparisons" * (count > _CHEAP_SELECTS)
    return f"`{array.written}` gets accessor lambdas{dear}"


def _unrolling(arrays: dict[Variable, Indexing], room: _Room) -> Iterator[Finding]:
    """A finding for each loop and helper, so that the patch keeps only those that it needs."""
    loops: dict[Loop, Variable] = {}
    helpers: dict[Function, Variable] = {}
    for variable, indexing in arrays.items():
        needed = sorted(indexing.loops, key=lambda loop: (loop.function.span, loop.line))
        if any(map(_is_too_long, needed)) and not indexing.dynamic:
            if fixes := tuple(room.fixes(variable, indexing, 0.6)):
                message = f"`{variable.name}` is indexed by a loop that is too long to unroll"
                yield Finding(room.function.file.span(variable.identifier), message, fixes)
        else:
            loops = dict.fromkeys(needed, variable) | loops
            helpers = dict.fromkeys(indexing.helpers, variable) | helpers
    for loop, variable in loops.items():
        size = loop.weight * loop.copies
        if (size > _UNASKED or hint_of(loop)) and (edit := unroll_edit(loop, FULLY)):
            summary = f"unroll the loop that indexes `{variable.name}`"
            promise = 0.3 + 0.4 * size / (size + 300)
            fix = Fix(summary, (edit,), promise=promise, bundles=(_REGISTERS, "unrolling"))
            message = f"`{variable.name}` is in scratch memory unless this loop is unrolled"
            yield Finding(loop.function.file.span(loop.node.children[0]), message, (fix,))
    for helper, variable in helpers.items():
        in_loops = sum(each.weight for each in loops if each.function is helper)
        size = weight_of(helper.body) + in_loops
        if size > _UNASKED and helper.name_node and (edit := force_inline_edit(helper)):
            summary = f"inline `{helper.name}`, which gets `{variable.name}`"
            claims = (helper.file.span(helper.name_node),)
            fix = Fix(summary, (edit,), claims=claims, promise=0.15, bundles=("inlining",))
            message = f"`{variable.name}` is in scratch memory unless `{helper.name}` is inlined"
            yield Finding(helper.file.span(helper.name_node), message, (fix,))


def _is_too_long(loop: Loop) -> bool:
    return (loop.trips or 0) > _MOST_TRIPS or loop.weight * loop.copies > _MOST_OPERATIONS


def _members(method: Function) -> Iterator[Finding]:
    """Arrays of the method's own object, which may well be a local of the kernel."""
    uses: dict[str, dict[Node, None]] = defaultdict(dict)
    folding = Folding(method)
    for listed in find_nodes(method.body, "subscript_argument_list") if method.qualifiers else ():
        member = array_indexed_by(listed.named_children[0]) if listed.named_children else None
        if member and _is_own_member(method, member) and folding.of(listed) is None:
            uses[compact(member)][member] = None
    for written, nodes in uses.items():
        array = Array(method, tuple(nodes), None)
        if edits := select_edits(array):
            summary = f"read `{written}` with selects"
            cost = _cost_of_selects(array)
            claims = (_first_use(array),)
            fix = Fix(summary, edits, cost=cost, claims=claims, promise=0.55, bundles=(_REGISTERS,))
            message = f"a local object is in scratch memory while `{written}` has a variable index"
            yield Finding(method.file.span(array.uses[0]), message, (fix,))


def _is_own_member(method: Function, array: Node) -> bool:
    def is_of_this(node: Resolved) -> bool:
        is_arrow = node.op is Op.MEMBER and node.children[0].op is Op.DEREFERENCE
        pointer = node.children[0].children[0] if is_arrow else node
        return is_arrow and pointer.op is Op.NAME and pointer.named.name == "this"

    found = [each.uncast for _, each in resolved(method, array)]
    return bool(found) and all(map(is_of_this, found))
