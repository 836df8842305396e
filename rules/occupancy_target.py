"""A kernel is a few registers short of the next occupancy step, or a cap makes it spill.

A compiler that is told which occupancy to aim for often reaches it by scheduling differently, with
no spill. The rule tries the next steps, each in the vendor's own terms and behind a guard, so that
other compilers still build the file.

| Target | Written as |
|---|---|
| AMD | `amdgpu_waves_per_eu(waves per SIMD)` |
| NVIDIA, block size proven | `__launch_bounds__(threads, blocks per multiprocessor)` |
| NVIDIA, otherwise | `__maxnreg__(registers)`, which takes effect from CUDA 12.4 |

```cuda
__global__ void collide(double *cells)
```

becomes

```cuda
#ifdef __AMDGCN__
__attribute__((amdgpu_waves_per_eu(5)))
#endif
__global__ void collide(double *cells)
```

Where a kernel spills under a cap, the rule tries the steps above that cap instead.

**Safe**: a register budget changes no result. The rule needs measurements, so it finds nothing
with `--no-verify`. A target that is only reached by spilling is a trade at best, and on
NVIDIA so is one that takes 8 registers or more.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from regfix.analysis.launch.block_bound import BlockBound, block_bound
from regfix.analysis.launch.launches import residency_assumption
from regfix.fix import Merit
from regfix.gpu.occupancy import counted_registers, staircase
from regfix.gpu.resources import Limiter, Measurement
from regfix.gpu.targets import Dialect, Vendor
from regfix.rewrite import attributes
from regfix.rewrite.attributes import LAUNCH_BOUNDS, MAX_REGISTERS, WAVES, WORK_GROUP_SIZE
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function, Role
from regfix.source.edit import Edit, Span

_STEPS_DOWN = 3
_STEPS_UP = 2
# No schedule sheds more of a kernel's registers than this without spilling.
_MOST_SHED = 0.42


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
        return Fix(
            summary,
            tuple(edits),
            assumption=residency_assumption(self.kernel) if self.is_upwards else None,
            claims=claims,
            promise=0.4 if self.is_upwards else round(max(0.85 - 2 * self.shed, 0.15), 2),
            cap=None if self.is_upwards else self.registers,
        )


@rule("occupancy-target", __doc__, measured_only=True, for_any_type=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if function.role is not Role.KERNEL:
        return
    for vendor, build in ((Vendor.AMD, _amd_fix), (Vendor.NVIDIA, _nvidia_fix)):
        steps = [step for start in _starts(context, vendor) for step in _steps(function, start)]
        steps.sort(key=lambda step: abs(step.shed))
        fixes: dict[tuple[Edit, ...], Fix] = {}
        for fix in filter(None, (build(function, step) for step in steps)):
            fixes.setdefault(fix.edits, fix)
        if fixes:
            yield Finding(attributes.name_span(function), _message(steps[0]), tuple(fixes.values()))


def _starts(context: Context, vendor: Vendor) -> list[Measurement]:
    """On each target, the instantiation that needs the most: one cap holds for them all."""
    own = [each for each in context.measurements if each.resources.target.vendor is vendor]
    ordered = sorted(own, key=lambda m: (counted_registers(m.resources), m.resources.spill_bytes))
    return list({each.resources.target: each for each in ordered}.values())


def _steps(kernel: Function, start: Measurement) -> list[_Step]:
    stairs = staircase(start.resources, start.block_size)
    steps = [(_Step(kernel, start, registers), waves) for registers, waves in stairs]
    if start.resources.spill_bytes > 0:
        return [step for step, waves in steps if step.is_upwards and waves][:_STEPS_UP]
    if start.occupancy.limiter is not Limiter.REGISTERS:
        return []
    better = [step for step, waves in steps if waves > start.occupancy.waves]
    return [step for step in better[::-1][:_STEPS_DOWN] if step.shed <= _MOST_SHED]


def _message(step: _Step) -> str:
    resources = step.start.resources
    now, target = counted_registers(resources), resources.target.name
    if step.is_upwards:
        return f"it spills at {now} registers on {target}, where a lower occupancy allows more"
    return f"it has {now} registers on {target}, and the next occupancy step is at {step.registers}"


def _amd_fix(kernel: Function, step: _Step) -> Fix | None:
    waves = str(max(math.floor(step.waves(None)), 1))
    summary = f"aim for {waves} {'wave' if waves == '1' else 'waves'} per SIMD"
    bounds = attributes.editable(kernel, LAUNCH_BOUNDS)
    if written := attributes.editable(kernel, WAVES):
        if len(written.arguments) > 1 or written.text(0) == waves:
            return None
        return step.fix(summary, [written.with_argument(0, waves)], written.span)
    is_bounded = attributes.has_attribute(kernel, LAUNCH_BOUNDS)
    if attributes.has_attribute(kernel, WAVES) or (is_bounded and not bounds):
        return None
    if bounds and len(bounds.arguments) > 1:
        edit = bounds.with_argument(1, waves)
        return step.fix(summary, [edit], edit.span) if bounds.text(1) != waves else None
    edits = [attributes.add_guarded(kernel, "__AMDGCN__", f"__attribute__(({WAVES}({waves})))")]
    if not step.is_upwards:
        return step.fix(summary, edits)
    # Blocks of 1024 threads are what sets the cap, so only a smaller bound can lift it.
    bound = block_bound(kernel)
    has_size = attributes.has_attribute(kernel, WORK_GROUP_SIZE)
    if not isinstance(bound, BlockBound) or is_bounded or has_size:
        return None
    edits.append(attributes.add_bounds(kernel, bound.text))
    summary = f"add `{LAUNCH_BOUNDS}({bound.text})` and {summary}"
    return replace(step.fix(summary, edits, attributes.name_span(kernel)), merit=Merit.TRUE_BOUND)


def _nvidia_fix(kernel: Function, step: _Step) -> Fix | None:
    summary = f"allow {step.registers} registers"
    if attributes.has_attribute(kernel, MAX_REGISTERS):
        written = attributes.editable(kernel, MAX_REGISTERS)
        edits = [written.with_argument(0, str(step.registers))] if written else []
        return step.fix(summary, edits, attributes.name_span(kernel)) if edits else None
    # Built for AMD, the second argument would mean waves.
    is_cuda = kernel.program.dialect is Dialect.CUDA
    if attributes.has_attribute(kernel, LAUNCH_BOUNDS):
        written = attributes.editable(kernel, LAUNCH_BOUNDS)
        threads = step.start.resources.max_threads
        blocks = _blocks(step, threads) if threads and is_cuda else None
        if not written or not blocks:
            return None
        edit = written.with_argument(1, blocks)
        return step.fix(_for_blocks(blocks), [edit], written.span)
    bound = block_bound(kernel)
    if is_cuda and isinstance(bound, BlockBound) and bound.is_fixed:
        if blocks := _blocks(step, bound.value):
            edit = attributes.add_bounds(kernel, f"{bound.text}, {blocks}")
            return step.fix(_for_blocks(blocks), [edit], attributes.name_span(kernel))
        return None
    edit = attributes.add_guarded(kernel, MAX_REGISTERS, f"{MAX_REGISTERS}({step.registers})")
    return step.fix(summary, [edit], attributes.name_span(kernel))


def _blocks(step: _Step, threads: int) -> str | None:
    count = int(step.waves(threads)) // math.ceil(threads / step.start.resources.simd_width)
    return str(count) if count else None


def _for_blocks(count: str) -> str:
    return f"aim for {count} {'block' if count == '1' else 'blocks'} per multiprocessor"
