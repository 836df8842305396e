"""Parks values in shared memory (LDS on AMD), which is far closer than scratch.

A value that is set early and used rarely holds its registers through the kernel's peak. In a slot
of shared memory it holds none, and each use costs one load.

```cpp
const double scale = expensive(x);                           // before

__shared__ double scale_parked[256];                         // after
const double &scale = scale_parked[threadIdx.x] = expensive(x);
```

An empty `asm` at the peak makes the compiler forget what it stored. This needs a proven block size.

From CUDA 13 on, the compiler can also put its own spills there:

```cpp
asm volatile(".pragma \\"enable_smem_spilling\\";");
```

The line is guarded against other compilers, older toolkits, `-rdc` and `-G`. It also fails under
`nvcc -Ofc`, which no macro shows, so it is unsafe unless it was checked against a build database.
It is unsafe too where a launch may be out of sight. It is withheld from a kernel with dynamic
shared memory, and where
blocks are not whole warps: under such a launch bound, ptxas 13.0 reserves too little shared memory
for the last warp, and the kernel faults.

In a kernel that does not spill, either edit comes with the register cap for the next occupancy
step, or the compiler would find another use for the registers.

Both are trades: they seldom make a kernel much faster, and can make it far slower. Let
`regfix tune` or `--bench` decide.
"""

from collections.abc import Iterator
from dataclasses import replace

from regfix.analysis.flow.loops import loops_around, loops_of
from regfix.analysis.launch import launches, shared_memory
from regfix.analysis.launch.block_bound import BlockBound, block_bound, known_blocks
from regfix.analysis.pressure.liveness import liveness_of
from regfix.fix import Fix
from regfix.gpu.targets import Dialect, Vendor
from regfix.rewrite.asm_barrier import GUARDS, hiding_edits, takes_asm, written_types
from regfix.rewrite.attributes import LAUNCH_BOUNDS, editable
from regfix.rewrite.context import has_spills, listed, vendors, wants_registers
from regfix.rewrite.lines import lines_before, statement_holding
from regfix.rewrite.shared_slices import Slice, fit_assumption, free_bytes, interleaved, parked
from regfix.rule import Context, Finding, rule
from regfix.semantic.function import Function, Role
from regfix.semantic.prototypes import has_attribute
from regfix.semantic.queries import is_constant_expression
from regfix.semantic.scopes import Variable
from regfix.semantic.symbols import symbols_of
from regfix.semantic.unknown import Unknown
from regfix.source.edit import Edit
from regfix.source.syntax import enclosing

from . import occupancy_target

_PRAGMA = (
    b"// Spills go to shared memory, which is nearer than scratch.",
    b"#if defined(__NVCC__) && defined(__CUDA_ARCH__) && __CUDACC_VER_MAJOR__ >= 13 && "
    b"!defined(__CUDACC_RDC__) && !defined(__CUDACC_EWP__) && !defined(__CUDACC_DEBUG__)",
    rb'asm volatile(".pragma \"enable_smem_spilling\";");',
    b"#endif",
)
_COST = "shared memory is slower than registers"
# Below this many registers, a kernel has little to gain from a further step.
_CROWDED = 64
_REGISTER_BYTES = 4
_WARP = 32
# In lines.
_SHORTEST_LIFE = 6
# How often a loop is taken to repeat a use.
_TRIPS = 8


@rule("shared-spill", __doc__, measured_only=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if function.program.dialect is Dialect.SYCL:
        return
    most = max((each.resources.registers or 0 for each in context.measurements), default=0)
    if wants_registers(context) and (has_spills(context) or most > _CROWDED):
        yield from _compiler_spills(function, context)
        yield from _parked_values(function, context)


def _compiler_spills(kernel: Function, context: Context) -> Iterator[Finding]:
    if kernel.role is not Role.KERNEL or Vendor.NVIDIA not in vendors(context, kernel):
        return
    statements, file = kernel.body.named_children, kernel.file
    if not statements or b"enable_smem_spilling" in file.data[kernel.span.start : kernel.span.end]:
        return
    if shared_memory.uses_dynamic_shared(kernel) or shared_memory.dynamic_shared_bytes(kernel) != 0:
        return
    if _has_partial_warp(kernel, context):
        return
    gap = launches.launches_of(kernel, launches.shared_memory).gap
    unproven = [f"no launch asks for dynamic shared memory ({gap.reason})"] if gap else []
    if not context.settings.build_path:
        unproven.append("no build uses `-Ofc` (a build database would show it)")
    if _bound_can_change(kernel):
        unproven.append(f"every build's block size is a multiple of {_WARP}")
    alone = Fix(
        "let the compiler spill to shared memory",
        (lines_before(file, statements[0], _PRAGMA),),
        assumption=", and ".join(unproven) or None,
        cost=_COST,
        promise=0.55,
    )
    own = tuple(m for m in context.measurements if m.resources.target.vendor is Vendor.NVIDIA)
    measured = replace(context, measurements=own)
    fixes = (alone,) if has_spills(measured) else tuple(_under_caps(kernel, measured, alone))
    if fixes:
        message = "what does not fit in registers goes to scratch memory"
        yield Finding(file.span(kernel.body.children[0]), message, fixes)


def _has_partial_warp(kernel: Function, context: Context) -> bool:
    """Under the bound that it has, or one that another fix may give it."""
    sizes = [each.resources.max_threads or 0 for each in context.measurements]
    sizes += [total.value for _, total in known_blocks(kernel) if total.is_exact]
    if isinstance(bound := block_bound(kernel), BlockBound):
        sizes.append(bound.value)
    return any(size % _WARP for size in sizes)


def _bound_can_change(kernel: Function) -> bool:
    bound = block_bound(kernel)
    if isinstance(bound, BlockBound) and not bound.is_fixed:
        return True
    if not has_attribute(kernel, LAUNCH_BOUNDS):
        return False
    written = editable(kernel, LAUNCH_BOUNDS)
    proven = bound.text if isinstance(bound, BlockBound) else None
    return not written or not (written.number(0) or written.text(0) == proven)


def _under_caps(kernel: Function, measured: Context, base: Fix) -> Iterator[Fix]:
    """A compiler uses what registers its occupancy leaves it, so room that is made needs a cap."""
    found = occupancy_target.find.find(kernel, replace(measured, timed=False))
    caps = [fix for finding in found for fix in finding.fixes if not fix.assumption]
    for cap, share in zip(caps, (0.75, 0.35), strict=False):
        yield replace(
            base,
            summary=f"{cap.summary}, and {base.summary}",
            edits=(*cap.edits, *base.edits),
            claims=(*cap.claims, *base.claims),
            promise=base.promise * share,
        )


def _parked_values(function: Function, context: Context) -> Iterator[Finding]:
    idle = _idle_at_peak(function)
    fence = _fence_at_peak(function, context) if idle else ()
    slots = shared_memory.slots_of(function) if fence else None
    if slots is None or isinstance(slots, Unknown):
        return
    moved = {v: (interleaved if v.is_array else parked)(function, v, slots) for v in idle}
    slices = {variable: each for variable, each in moved.items() if each}
    wanted, free = _bytes_to_shed(context), free_bytes(function, slots, context)
    fixes = []
    for chosen in dict.fromkeys(_filling(slices, size, free) for size in (wanted, 2 * wanted)):
        if part := {variable: slices[variable] for variable in chosen}:
            fix = Fix(
                f"park {listed([variable.name for variable in part])} in shared memory",
                (*(edit for each in part.values() for edit in each.edits), *fence),
                assumption=fit_assumption(function, slots, part, context),
                cost=_COST,
                claims=tuple(claim for each in part.values() for claim in each.claims),
                promise=0.35,
                relies_on=written_types(function, part),
            )
            fixes.append(fix)
    if not has_spills(context) and len(slots.kernels) == 1:
        fixes = [next(_under_caps(slots.kernels[0], context, fix), fix) for fix in fixes]
    if fixes:
        first = next(iter(slices))
        message = f"`{first.name}` and others are held through the peak, and seldom used"
        yield Finding(function.file.span(first.identifier), message, tuple(fixes))


def _fence_at_peak(function: Function, context: Context) -> tuple[Edit, ...]:
    """Without it, the compiler would keep a copy of what it stored."""
    liveness, targeted = liveness_of(function), vendors(context, function)
    statement = statement_holding(next(n for n, live in liveness.points if live == liveness.peak))
    if statement is None or not takes_asm(function, statement) or set(targeted) - set(GUARDS):
        return ()
    is_plain = statement.parent is not None and statement.parent.type == "compound_statement"
    following = statement.next_named_sibling if is_plain else None
    return hiding_edits(function, following or statement, targeted, memory=True)


def _filling(slices: dict[Variable, Slice], wanted: int, free: int) -> tuple[Variable, ...]:
    chosen, taken = [], 0
    for variable, each in slices.items():
        if taken < wanted and taken + each.size <= free:
            chosen.append(variable)
            taken += each.size
    return tuple(chosen)


def _bytes_to_shed(context: Context) -> int:
    """The estimate of what is live is rough, so a little more is parked than is needed."""
    needs = (
        min(each.resources.spill_bytes, 64) or _REGISTER_BYTES * (each.occupancy.shed or 0)
        for each in context.measurements
    )
    return max(needs) + 2 * _REGISTER_BYTES


def _idle_at_peak(function: Function) -> list[Variable]:
    """Those with the fewest uses for their size and life come first."""
    counters = {counter for loop in loops_of(function) for counter in loop.counters}
    scores = {}
    for value in liveness_of(function).live_at_peak:
        variable = value.variable
        if not variable or variable.is_parameter or variable in counters or not value.registers:
            continue
        if value.last - value.first < _SHORTEST_LIFE:
            continue
        uses = symbols_of(function).uses(variable)
        # An index that is read anew each time gives each element an address of its own.
        is_index = sum(bool(enclosing(use, ("subscript_argument_list",))) for use in uses) > 2
        if uses and not is_index and not is_constant_expression(function, uses[0]):
            count = sum(_TRIPS ** len(loops_around(function, use)) for use in uses)
            scores[variable] = count / (value.words * (value.last - value.first + 1))
    return sorted(scores, key=lambda variable: scores[variable])
