"""A kernel's `__launch_bounds__` is missing, or does not fit its launches.

With no bound, a HIP compiler plans for blocks of 1024 threads, which caps a kernel at 128
registers on gfx90a and spills the rest. The true block size lifts that cap. A bound can also raise
register use and lower occupancy, so it is measured like any other edit.

```cuda
__global__ void step(float *cells)
...
step<<<grid, dim3(TILE_X, TILE_Y)>>>(cells);
```

becomes

```cuda
__global__ void __launch_bounds__(TILE_X * TILE_Y) step(float *cells)
```

The rule also repairs a bound that is there: a first argument above every launch, and a second
argument that forces spills. That one counts blocks per multiprocessor in CUDA but waves per SIMD
in HIP, so a value that was carried over asks for something else. A macro in a bound is never
deleted: as the first argument it is left alone, and as the second it stays for the other cards.

On NVIDIA, a bound of over 256 threads is also a cap. In a kernel that calls the project's
functions, it is [guarded like one](occupancy-target.md). In a header that CUDA and HIP sources
share, a new bound is guarded for the vendor that it was measured on.

**Safe** when the bound covers every launch in every build configuration, or `--block-size` or
`regfix.toml` states it. Changing the second argument is always safe.

**Unsafe** when the launches in sight have a bound but there may be others, or when a cooperative
launch does not ask the runtime how many blocks fit. Under `regfix tune`, the largest block of the
run is such a bound too.

**Advice** when a block size is only known at run time.

A Kokkos kernel gets `Kokkos::LaunchBounds<256, 1>` in its policy, and a bare count becomes a
`RangePolicy`. Kokkos then launches no larger block, so that is **safe** for a range, and for a team
or a tile that Kokkos sizes or whose size is a constant. Any other team or tile size is assumed to
fit. See [layers](../layers.md#launchbounds).

Where another layer's launch gives the bound as a template argument, as `ParallelFor<1024>` does or
by its default, a spilling kernel is offered 256 there. That is **unsafe**, since what the layer
does with the number is not proven. Where the launch does not show the bound, its measured effect
is **advice**.

A SYCL kernel gets `[[sycl::reqd_work_group_size]]`, with the sizes in the order of its `nd_range`.
That is no bound: every launch must be proven to have exactly this size.
"""

from collections.abc import Iterator

from regfix.analysis.launch.block_bound import (
    MOST_THREADS,
    BlockBound,
    block_assumption,
    block_bound,
    block_shapes,
    likely_bound,
)
from regfix.analysis.launch.launches import BLOCK_SIZE, residency_assumption
from regfix.dialects.kokkos.launches import is_run_by_kokkos
from regfix.dialects.sycl.launches import index_type
from regfix.gpu.targets import Vendor
from regfix.rewrite import attributes, caps, sycl_attributes
from regfix.rewrite.attributes import LAUNCH_BOUNDS, MAX_REGISTERS, WORK_GROUP_SIZE, Attribute
from regfix.rewrite.context import has_spills, vendors, wants_registers
from regfix.rewrite.kokkos_bounds import USUAL_THREADS, bounds_of
from regfix.rewrite.layer_bounds import bound_edits, overriding_edit
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function, Role
from regfix.semantic.launch_sites import launch_sites
from regfix.semantic.layers import is_innermost, kernels_running
from regfix.semantic.prototypes import has_attribute
from regfix.semantic.unknown import Unknown
from regfix.source.edit import Edit


@rule("launch-bounds", __doc__, for_any_type=True)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if sycl_attributes.is_kernel(function) and wants_registers(context):
        yield from _required_size(function, context)
    # A replay has the blocks that the layer chose under the old bound.
    is_measured = context.measurements and not context.timed
    if is_measured and kernels_running(function) and wants_registers(context):
        yield from _in_policy(function, context)
        yield from _in_layer(function, context)
    if function.role is not Role.KERNEL:
        return
    if not has_attribute(function, LAUNCH_BOUNDS, MAX_REGISTERS, WORK_GROUP_SIZE, BLOCK_SIZE):
        yield _missing(function, context)
    elif written := attributes.editable(function, LAUNCH_BOUNDS):
        yield from _too_large(function, written, context)
        yield from _too_demanding(function, written, context)


def _missing(kernel: Function, context: Context) -> Finding:
    span, bound = attributes.name_span(kernel), block_bound(kernel)
    assumption = residency_assumption(kernel)
    message = f"`{kernel.name}` has no launch bound, so it is compiled for blocks of any size"
    if not isinstance(bound, BlockBound):
        likely = likely_bound(kernel)
        if not likely:
            return Finding(span, f"{message}. None is proven, because {bound.reason}")
        assumption = block_assumption(kernel, likely.text, bound)
        bound = likely
    is_amd = Vendor.AMD in vendors(context, kernel)
    text = attributes.bounds_text(kernel, bound.text)
    guard = caps.bound_guard(kernel, context, bound.value)
    fix = Fix(
        f"add `{text}`",
        (*attributes.origin(kernel, bound), attributes.add(kernel, text, guard)),
        assumption=assumption,
        claims=(span,),
        blind=assumption is None,
        promise=0.98 if is_amd and has_spills(context) else 0.35 if is_amd else 0.25,
    )
    return Finding(span, message, (fix,))


def _too_large(kernel: Function, written: Attribute, context: Context) -> Iterator[Finding]:
    if attributes.names_macro(kernel, written, 0):
        return
    measured = (each.resources.max_threads or 0 for each in context.measurements)
    allowed = written.number(0) or min(max(measured, default=0), MOST_THREADS)
    bound = block_bound(kernel) if allowed else None
    if isinstance(bound, BlockBound) and bound.value < allowed and bound.text != written.text(0):
        summary = f"lower the launch bound to `{bound.text}`"
        fix = _repair(kernel, summary, written.with_argument(0, bound.text), context)
        message = f"the bound allows {allowed} threads, but no block has more than {bound.value}"
        yield Finding(written.arguments[0], message, (fix,))


def _too_demanding(kernel: Function, written: Attribute, context: Context) -> Iterator[Finding]:
    if len(written.arguments) != 2:
        return
    least, span = written.text(1), written.arguments[1]
    is_amd = Vendor.AMD in vendors(context, kernel)
    # A macro is the project's choice for each card, so it stays for those that were not measured.
    guard = (
        caps.measured_guard(kernel, context) if attributes.names_macro(kernel, written, 1) else ()
    )

    def repairs(summary: str, *arguments: str) -> tuple[Fix, ...]:
        text = attributes.bounds_text(kernel, written.text(0), *arguments)
        edit = None if guard is None else written.replaced(text, guard)
        return (_repair(kernel, summary, edit, context),) if edit else ()

    drop = repairs("drop the bound's second argument")
    if is_amd and least != "1":
        message = f"in HIP, `{least}` asks for waves per SIMD, not for blocks as it does in CUDA"
        if context.measurements and not has_spills(context):
            yield Finding(span, f"{message}; it causes no spills on these targets")
        else:
            yield Finding(span, message, drop)
    elif has_spills(context) and least != "1":
        # With one argument ptxas still aims for an occupancy of its own choice.
        one = repairs("ask for just one block on a multiprocessor", "1")
        message = f"making room for `{least}` blocks on a multiprocessor forces spills"
        yield Finding(span, message, (*drop, *one))


def _repair(kernel: Function, summary: str, edit: Edit, context: Context) -> Fix:
    return Fix(
        summary,
        (edit,),
        assumption=residency_assumption(kernel),
        claims=(edit.span,),
        promise=0.9 if has_spills(context) else 0.2,
    )


def _in_policy(body: Function, context: Context) -> Iterator[Finding]:
    if (bounds := bounds_of(body)) is None:
        return
    message = "Kokkos compiles it for blocks of any size"
    if isinstance(bounds, Unknown):
        if has_spills(context):
            why = f"`LaunchBounds` in its policy would change that, but {bounds.reason}"
            yield Finding(sycl_attributes.head_span(body), f"{message}. {why}")
        return
    threads = max(USUAL_THREADS, 1 << (bounds.least - 1).bit_length())
    if threads < (allowed := _allowed_threads(context)) and bounds.allows(threads, 1):
        is_amd = Vendor.AMD in vendors(context, body)
        promise = 0.98 if has_spills(context) else 0.6 if is_amd else 0.2
        message = message if allowed == MOST_THREADS else f"its policy allows {allowed} threads"
        yield Finding(bounds.span, message, (bounds.fix(threads, 1, promise),))


def _in_layer(body: Function, context: Context) -> Iterator[Finding]:
    """Of a layer that is not modelled, whose own bound is what makes the kernel spill."""
    sites, old, new = launch_sites(body), _allowed_threads(context), USUAL_THREADS
    is_held_down = has_spills(context) and old > new
    if not (sites and is_held_down and is_innermost(body)) or is_run_by_kokkos(body):
        return
    span, layer = sites[0].host.file.span(sites[0].call), sites[0].handovers[0].callee.qualified
    message = f"`{layer}` compiles it for blocks of {old} threads"
    if edits := bound_edits(body, old, new):
        assumption = f"`{layer}` then launches blocks of {new} threads, and the body works in those"
        summary = f"give `{layer}` a bound of {new}"
        fix = Fix(summary, edits, assumption=assumption, claims=(span,), promise=0.98)
        yield Finding(span, message, (fix,))
    else:
        what_if = ((overriding_edit(body, new),),)
        yield Finding(
            span, f"{message}, which its launch does not show. A bound of {new}", (), what_if
        )


def _allowed_threads(context: Context) -> int:
    return max(each.resources.max_threads or MOST_THREADS for each in context.measurements)


def _required_size(kernel: Function, context: Context) -> Iterator[Finding]:
    """Unlike a launch bound it is exact: a launch with any other size throws."""
    kind, dimensions = index_type(kernel)
    if kind != "nd_item" or any(word.endswith("work_group_size") for word in kernel.specifiers):
        return
    span, shapes = sycl_attributes.head_span(kernel), block_shapes(kernel)
    message = "the kernel has no required work-group size, so it is compiled for any"
    if isinstance(shapes, Unknown):
        yield Finding(span, f"{message}. None is proven, because {shapes.reason}")
        return
    texts = {", ".join(term.text for term in shape) for shape in shapes}
    is_exact = all(term.is_exact for shape in shapes for term in shape)
    if len(texts) != 1 or not is_exact or str(len(shapes[0])) != dimensions:
        yield Finding(span, f"{message}. Its launches have no one exact size")
        return
    attribute = f"sycl::reqd_work_group_size({texts.pop()})"
    if edit := sycl_attributes.add_attribute(kernel, attribute):
        promise = 0.3 if has_spills(context) else 0.1
        fix = Fix(f"add `[[{attribute}]]`", (edit,), promise=promise)
        yield Finding(span, message, (fix,))
