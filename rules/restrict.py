"""A kernel's pointer parameter could be `__restrict__`.

Without the qualifier, the compiler must assume that any store may change what any pointer reads.
It then keeps loads and stores in source order, and holds values in registers until their turn.
The qualifier can also raise register use, since loads may start earlier, so the parameters that
get it are chosen by measurement.

```cuda
__global__ void triad(const float *x, const float *y, float *z)
```

becomes

```cuda
__global__ void triad(const float *__restrict__ x, const float *y, float *__restrict__ z)
```

**Safe** when every launch in the project is in sight and gives the parameter an allocation that no
other written argument shares, and the kernel has no other way to that data. Data that is only read
may be shared. `no_overlap` in `regfix.toml` stands in for the proof.

**Unsafe** when a launch, or the origin of an argument, is not known.

**Advice** when a launch passes one allocation twice, when threads may exchange data through the
pointer by a barrier, fence, atomic or `volatile`, or when the kernel waits for an earlier grid.

A SYCL lambda gets `[[intel::kernel_args_restrict]]`, which speaks for all that it captures. The
proof needs distinct `sycl::malloc_*` calls or buffers, and no local accessor. Where it fails, an
accessor whose type is deduced can get `no_alias` by itself. Functors are left alone.
"""

from collections.abc import Iterator

from regfix.analysis.launch.aliasing import is_restrict, is_used, is_written, overlap, pointers_of
from regfix.rewrite import sycl_attributes
from regfix.rewrite.restrict import restrict_assumption, restrict_edits
from regfix.rewrite.sycl_promises import restrictions
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function, Role
from regfix.semantic.scopes import Variable


@rule("restrict", __doc__)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if sycl_attributes.is_kernel(function):
        yield from restrictions(function)
    if function.role is not Role.KERNEL:
        return
    pointers = pointers_of(function)
    for pointer in pointers:
        if is_restrict(function, pointer) or not is_used(function, pointer):
            continue
        span, found = function.file.span(pointer.identifier), overlap(function, pointer)
        if found.is_refuted:
            yield Finding(span, f"`{pointer.name}` cannot be `__restrict__`: {found.reason}")
        elif fix := _fix(function, pointer):
            message = f"`{pointer.name}` may overlap other data, which fixes the order of accesses"
            yield Finding(span, message, (fix,))


def _fix(kernel: Function, pointer: Variable) -> Fix | None:
    edits = restrict_edits(kernel, pointer)
    if not edits:
        return None
    assumption = restrict_assumption(kernel, pointer)
    return Fix(
        f"mark `{pointer.name}` as `__restrict__`",
        edits,
        assumption=assumption,
        blind=assumption is None,
        promise=0.25 if is_written(kernel, pointer) else 0.15,
        bundles=("all", "written" if is_written(kernel, pointer) else "read-only"),
    )
