"""Gives a SYCL kernel that needs scratch on an Intel GPU a narrower sub-group.

The work-items of a sub-group share one hardware thread's registers, so half as many each get twice
as much. Half as many also run at once, which makes it a **trade**. A device that lacks the size
throws.

```cpp
[=](sycl::nd_item<1> item) [[sycl::reqd_sub_group_size(16)]] { ... }
```

The attribute is added, or the one that is there is lowered. dg2, mtl and tgllp go down to 8, the
others to 16. It is offered only where every target is an Intel GPU.

**Safe** where the result cannot depend on the width. The kernel and all that it calls must be in
sight, since a library may use sub-groups inside. They must use no sub-group and no group algorithm.
And they must have no way to count on work-items running in step: no local memory, barrier, fence,
atomic or `volatile`, and over an `nd_range` no read of memory that another work-item may write.

With the large register file, which a link flag or the runtime may choose, a work-group holds only
32 sub-groups. So the edit is **unsafe** unless every launch is proven to fit in those.

**Advice** otherwise.
"""

import re
from collections.abc import Iterator

from regfix.analysis.launch.block_bound import BlockBound, block_bound, known_blocks
from regfix.analysis.launch.sub_groups import dependence_on_width
from regfix.dialects.sycl.launches import takes_work_groups
from regfix.gpu.architectures import INTEL
from regfix.rewrite import sycl_attributes
from regfix.rewrite.context import has_spills
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function
from regfix.source.edit import Edit, Span

_REQUIRED = re.compile(rb"\breqd_sub_group_size\s*\(\s*(\d+)\s*\)")
_LANE_BYTES = 4
# In a work-group, with the large register file.
_MOST_SUB_GROUPS = 32


@rule("sub-group-size", __doc__)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if not sycl_attributes.is_kernel(function) or not function.parameter_nodes:
        return
    if not context.targets or any(target.name not in INTEL for target in context.targets):
        return
    # A sub-group's floats fill at least one register.
    narrowest = max(INTEL[target.name].register_bytes for target in context.targets) // _LANE_BYTES
    crowded = (m.resources for m in context.measurements if m.resources.is_in_memory)
    width = max((resources.simd_width for resources in crowded), default=0)
    sizes = [size for size in (width // 2, width // 4) if size >= narrowest]
    if not sizes:
        return
    span = sycl_attributes.head_span(function)
    message = f"{width} work-items share each thread's registers"
    if reason := dependence_on_width(function):
        yield Finding(span, f"{message}; fewer may change the result, because {reason}")
        return
    largest = max((total.value for _, total in known_blocks(function)), default=0)
    sizes = [size for size in sizes if largest <= _MOST_SUB_GROUPS * size]
    if not sizes:
        reason = f"a work-group of {largest} would not launch with the large register file"
        yield Finding(span, f"{message}; with fewer, {reason}")
        return
    fixes = tuple(
        Fix(
            f"use sub-groups of {size}",
            (edit,),
            assumption=_size_assumption(function, size),
            cost=f"a device with no sub-groups of {size} throws",
            # As `grf-size` does: icpx warns where a kernel has both.
            claims=(span,),
            promise=(0.9 if has_spills(context) else 0.5) * 2 * size / width,
        )
        for size in sizes
        if (edit := _required(function, size))
    )
    if fixes:
        yield Finding(span, message, fixes)


def _size_assumption(kernel: Function, size: int) -> str | None:
    """The link or the runtime may choose the large register file, which no source shows."""
    most = _MOST_SUB_GROUPS * size
    bound = block_bound(kernel) if takes_work_groups(kernel) else None
    if bound is None or (isinstance(bound, BlockBound) and bound.is_fixed and bound.value <= most):
        return None
    return f"no work-group has more than {most} work-items"


def _required(kernel: Function, size: int) -> Edit | None:
    file = kernel.file
    if written := _REQUIRED.search(file.code, kernel.span.start, kernel.body.start_byte):
        return Edit.replace(Span(file.path, *written.span(1)), b"%d" % size)
    if any(word.endswith("sub_group_size") for word in kernel.specifiers):
        return None
    return sycl_attributes.add_attribute(kernel, f"sycl::reqd_sub_group_size({size})")
