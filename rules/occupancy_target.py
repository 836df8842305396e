"""A kernel is a few registers short of the next occupancy step, or a cap makes it spill.

A compiler that is told which occupancy to aim for often reaches it by scheduling differently, with
no spill. The rule tries the next steps, each in the vendor's own terms.

| Target | Written as |
|---|---|
| AMD | `amdgpu_waves_per_eu(waves per SIMD)` |
| NVIDIA, block size proven | `__launch_bounds__(threads, blocks per multiprocessor)` |
| NVIDIA, otherwise | `__maxnreg__(registers)`, which takes effect from CUDA 12.4 |
| [Kokkos](../layers.md#launchbounds) | `LaunchBounds<threads, waves or blocks>` in the policy |

```cuda
__global__ void collide(double *cells)
```

becomes

```cuda
// Caps the registers, so that more threads run at once.
#ifdef __gfx90a__
__attribute__((amdgpu_waves_per_eu(5)))
#endif
__global__ void collide(double *cells)
```

Where a kernel spills under a cap, the rule tries the steps above that cap instead. Under
`regfix tune` it tries every step in both directions: with more registers and fewer warps, a kernel
can keep more loads in flight, and that wins as often as the reverse.

A cap stands behind a guard, which keeps it from the builds that it could break:

- On AMD, it is for the chips that were measured. On NVIDIA it is too, where it would be out of
  range on some other card.
- nvlink refuses a cap below the registers of a function that the kernel calls. So a cap is left
  out under `-rdc`; or, if that is how it was measured and linked, under `-G`.
- Where the file writes its bounds with a macro, or chooses their blocks with one, so does the
  rule. An argument that is not a number stays, under `#else`.

**Advice** where the kernel calls into another file, since that link is not checked.

**Safe**: a register budget changes no result. The rule needs measurements, so it finds nothing
with `--no-verify`. A target that is only reached by spilling is a trade at best, and on
NVIDIA so is one that gains nothing but warps.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from regfix.analysis.launch.block_bound import BlockBound, block_bound
from regfix.analysis.launch.launches import BLOCK_SIZE, residency_assumption
from regfix.dialects.kokkos.policies import FEWEST_THREADS
from regfix.gpu.architectures import AMD
from regfix.gpu.occupancy import counted_registers, occupancy, staircase
from regfix.gpu.resources import Limiter, Measurement
from regfix.gpu.targets import Dialect, Vendor
from regfix.rewrite import attributes, caps
from regfix.rewrite.attributes import (
    LAUNCH_BOUNDS,
    MAX_REGISTERS,
    WAVES,
    WORK_GROUP_SIZE,
    Attribute,
)
from regfix.rewrite.kokkos_bounds import USUAL_THREADS, Bounds, bounds_of
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function, Role
from regfix.semantic.prototypes import has_attribute
from regfix.source.edit import Edit, Span

# For the reader of a cap, and of one that is lifted.
_REASONS = (
    "Caps the registers, so that more threads run at once.",
    "Allows more registers, though fewer threads then run at once.",
)
_STEPS_DOWN = 3
_STEPS_UP = 2
# No schedule sheds more of a kernel's registers than this without spilling.
_MOST_SHED = 0.42
_WAVES_OF_ANY_CHIP = min(gpu.max_waves for gpu in AMD.values())


@dataclass(frozen=True)
class _Step:
    kernel: Function
    start: Measurement
    registers: int

    @property
    def is_upwards(self) -> bool:
        return self.registers > counted_registers(self.start.resources)

    @property
    def shed(self) -> float:
        return 1 - self.registers / counted_registers(self.start.resources)

    def waves(self, block_size: int | None) -> float:
        steps = staircase(self.start.resources, block_size)
        return next(waves for registers, waves in steps if registers >= self.registers)

    def fix(self, summary: str, edits: list[Edit], *claims: Span) -> Fix:
        why = _REASONS[self.is_upwards]
        return Fix(
            summary,
            (*(attributes.comment(self.kernel, why, _REASONS) if edits else ()), *edits),
            assumption=residency_assumption(self.kernel) if self.is_upwards else None,
            claims=claims,
            promise=0.4 if self.is_upwards else round(max(0.85 - 2 * self.shed, 0.15), 2),
            cap=None if self.is_upwards else self.registers,
        )


@rule("occupancy-target", __doc__, measured_only=True, for_any_type=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    is_kokkos = not context.timed and isinstance(bounds_of(function), Bounds)
    if function.role is not Role.KERNEL and not is_kokkos:
        return
    for vendor, own in ((Vendor.AMD, _amd_fix), (Vendor.NVIDIA, _nvidia_fix)):
        starts, build = _starts(context, vendor), _kokkos_fix if is_kokkos else own
        starts = [_in_small_blocks(start) for start in starts] if is_kokkos else starts
        for choose in (_every_step_down, _every_step_up) if context.timed else (_likely_steps,):
            steps = [step for start in starts for step in choose(function, start)]
            steps.sort(key=lambda step: abs(step.shed))
            if steps:
                yield from _findings(context, steps, build)


def _findings(
    context: Context, steps: list[_Step], build: Callable[[Function, Context, _Step], Fix | None]
) -> Iterator[Finding]:
    kernel, message = steps[0].kernel, _message(steps[0])
    if caps.is_unlinked(context):
        why = "a cap must suit the functions that it calls in other files"
        yield Finding(attributes.name_span(kernel), f"{message}, but {why}")
        return
    fixes: dict[tuple[Edit, ...], Fix] = {}
    for fix in filter(None, (build(kernel, context, step) for step in steps)):
        fixes.setdefault(fix.edits, fix)
    if fixes:
        yield Finding(attributes.name_span(kernel), message, tuple(fixes.values()))


def _starts(context: Context, vendor: Vendor) -> list[Measurement]:
    """On each target, the instantiation that needs the most: one cap holds for them all."""
    own = [each for each in context.measurements if each.resources.target.vendor is vendor]
    ordered = sorted(own, key=lambda m: (counted_registers(m.resources), m.resources.spill_bytes))
    return list({each.resources.target: each for each in ordered}.values())


def _in_small_blocks(start: Measurement) -> Measurement:
    """Kokkos makes its blocks as small as the bound says, so every step is in reach."""
    return Measurement(start.resources, occupancy(start.resources, FEWEST_THREADS), FEWEST_THREADS)


def _likely_steps(kernel: Function, start: Measurement) -> list[_Step]:
    if start.resources.spill_bytes > 0:
        return _every_step_up(kernel, start)[:_STEPS_UP]
    if start.occupancy.limiter is not Limiter.REGISTERS:
        return []
    nearest = _every_step_down(kernel, start)[::-1][:_STEPS_DOWN]
    return [step for step in nearest if step.shed <= _MOST_SHED]


def _every_step_up(kernel: Function, start: Measurement) -> list[_Step]:
    stairs = staircase(start.resources, start.block_size)
    steps = (_Step(kernel, start, registers) for registers, waves in stairs if waves)
    return [step for step in steps if step.is_upwards]


def _every_step_down(kernel: Function, start: Measurement) -> list[_Step]:
    stairs = staircase(start.resources, start.block_size)
    return [_Step(kernel, start, most) for most, waves in stairs if waves > start.occupancy.waves]


def _message(step: _Step) -> str:
    resources = step.start.resources
    now, target = counted_registers(resources), resources.target.name
    if step.is_upwards and not resources.spill_bytes:
        return f"it has {now} registers on {target}, and more would let more work overlap"
    if step.is_upwards:
        return f"it spills at {now} registers on {target}, where a lower occupancy allows more"
    return f"it has {now} registers on {target}, and the next occupancy step is at {step.registers}"


def _amd_fix(kernel: Function, context: Context, step: _Step) -> Fix | None:
    waves = max(math.floor(step.waves(None)), 1)
    summary = f"aim for {waves} {'wave' if waves == 1 else 'waves'} per SIMD"
    bounds, guard = attributes.editable(kernel, LAUNCH_BOUNDS), caps.waves_guard(context, waves)
    if guard is None:
        return None
    if written := attributes.editable(kernel, WAVES):
        # It stands inside `__attribute__`, so it cannot be given a guard.
        is_in_range = waves <= _WAVES_OF_ANY_CHIP or set(guard) <= set(written.guard)
        if len(written.arguments) > 1 or written.number(0) in (None, waves) or not is_in_range:
            return None
        return step.fix(summary, [written.with_argument(0, str(waves))], written.span)
    is_bounded = has_attribute(kernel, LAUNCH_BOUNDS)
    if has_attribute(kernel, WAVES) or (is_bounded and not bounds):
        return None
    if bounds and len(bounds.arguments) > 1:
        is_lower = waves < (bounds.number(1) or 0)
        edit = bounds.replaced(
            f"{bounds.name}({bounds.text(0)}, {waves})", () if is_lower else guard
        )
        return (
            step.fix(summary, [edit], bounds.span) if edit and bounds.number(1) != waves else None
        )
    edits = [attributes.add(kernel, f"__attribute__(({WAVES}({waves})))", guard)]
    if not step.is_upwards:
        return step.fix(summary, edits)
    # Blocks of 1024 threads are what sets the cap, so only a smaller bound can lift it.
    bound = block_bound(kernel)
    if not isinstance(bound, BlockBound) or is_bounded or has_attribute(kernel, WORK_GROUP_SIZE):
        return None
    text = attributes.bounds_text(kernel, bound.text)
    edits.append(attributes.add(kernel, text, caps.bound_guard(kernel, context, bound.value)))
    edits = [*attributes.origin(kernel, bound), *edits]
    return step.fix(f"add `{text}` and {summary}", edits, attributes.name_span(kernel))


def _kokkos_fix(body: Function, _: Context, step: _Step) -> Fix | None:
    bounds, is_amd = bounds_of(body), step.start.resources.target.vendor is Vendor.AMD
    for threads in (USUAL_THREADS, FEWEST_THREADS):
        least = math.floor(step.waves(threads)) if is_amd else _blocks(step, threads)
        is_reached = is_amd or step.waves(threads) == step.waves(FEWEST_THREADS)
        if isinstance(bounds, Bounds) and least and is_reached and bounds.allows(threads, least):
            plain = step.fix("", [])
            # Few variants are tried behind a library, and a bound is the likeliest to tell.
            return bounds.fix(threads, least, 0.9 + plain.promise / 20, plain.cap)
    return None


def _nvidia_fix(kernel: Function, context: Context, step: _Step) -> Fix | None:
    # Built for AMD, the second argument would mean waves.
    is_cuda = kernel.program.dialect is Dialect.CUDA
    if has_attribute(kernel, LAUNCH_BOUNDS):
        written, threads = (
            attributes.editable(kernel, LAUNCH_BOUNDS),
            step.start.resources.max_threads,
        )
        return (
            _in_bound(context, step, written, threads) if written and threads and is_cuda else None
        )
    bound = None if has_attribute(kernel, MAX_REGISTERS, BLOCK_SIZE) else block_bound(kernel)
    if is_cuda and isinstance(bound, BlockBound):
        # There is room for one block of any size.
        is_one = context.timed and _blocks(step, bound.value) == 1
        if bound.is_fixed or is_one:
            return _new_bound(context, step, bound)
    cap, guard = f"{MAX_REGISTERS}({step.registers})", caps.link_guard(kernel, context)
    edit: Edit | None = attributes.add(kernel, cap, (*caps.HAS_MAX_REGISTERS, *guard))
    if has_attribute(kernel, MAX_REGISTERS):
        written = attributes.editable(kernel, MAX_REGISTERS)
        is_literal = written is not None and written.number(0) is not None
        guard = () if step.is_upwards else guard
        edit = written.replaced(cap, guard) if written and is_literal else None
    summary = f"allow {step.registers} registers"
    return step.fix(summary, [edit], attributes.name_span(kernel)) if edit else None


def _new_bound(context: Context, step: _Step, bound: BlockBound) -> Fix | None:
    kernel, blocks = step.kernel, _blocks(step, bound.value)
    guard = caps.blocks_guard(kernel, context, bound.value, blocks) if blocks else None
    if guard is None:
        return None
    if macro := caps.projects_blocks(kernel, bound.text, blocks):
        guard = caps.link_guard(kernel, context)
    text = attributes.bounds_text(kernel, bound.text, macro or str(blocks))
    edits = [*attributes.origin(kernel, bound), attributes.add(kernel, text, guard)]
    return step.fix(_for_blocks(blocks), edits, attributes.name_span(kernel))


def _in_bound(context: Context, step: _Step, written: Attribute, threads: int) -> Fix | None:
    kernel, blocks = step.kernel, _blocks(step, threads)
    least = written.number(1) if written.arguments[1:] else 1
    # What is not a number may be another in another build, and is the project's to keep.
    is_open = least is None or not _has_fixed_threads(kernel, written)
    guard = caps.blocks_guard(kernel, context, threads, blocks, only_measured=is_open)
    if least and blocks < least:
        guard = ()
    if guard is None or not blocks:
        return None
    edit = written.replaced(attributes.bounds_text(kernel, written.text(0), str(blocks)), guard)
    return step.fix(_for_blocks(blocks), [edit], written.span) if edit else None


def _has_fixed_threads(kernel: Function, written: Attribute) -> bool:
    if written.number(0):
        return True
    bound = block_bound(kernel)
    return isinstance(bound, BlockBound) and bound.is_fixed and bound.text == written.text(0)


def _blocks(step: _Step, threads: int) -> int:
    return int(step.waves(threads)) // math.ceil(threads / step.start.resources.simd_width)


def _for_blocks(count: int) -> str:
    return f"aim for {count} {'block' if count == 1 else 'blocks'} per multiprocessor"
