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
may be shared. `no-overlap` in `regfix.toml` stands in for the proof.

**Unsafe** when a launch, or the origin of an argument, is not known.

**Advice** when a launch passes one allocation twice, when threads may exchange data through the
pointer by a barrier, fence, atomic or `volatile`, or when the kernel waits for an earlier grid.

A SYCL lambda gets `[[intel::kernel_args_restrict]]`, which speaks for all that it captures. The
proof needs distinct `sycl::malloc_*` calls or buffers, and no local accessor. Where it fails, an
accessor whose type is deduced can get `no_alias` by itself. Functors are left alone.
"""

from collections.abc import Iterator

from regfix.analysis.launch import aliasing
from regfix.dialects.sycl import RESTRICT_ALL
from regfix.rewrite import sycl_attributes
from regfix.rewrite.context import listed
from regfix.rewrite.math_calls import is_library_name
from regfix.rewrite.restrict import restrict_all_edits, restrict_assumption, restrict_edits
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import Function, Role
from regfix.semantic.scopes import Variable
from regfix.source.edit import Edit
from regfix.source.syntax import compact, holds

_NO_ALIAS = b", sycl::ext::oneapi::accessor_property_list{sycl::ext::oneapi::no_alias}"
_DEDUCED = ("sycl::accessor", "cl::sycl::accessor", "accessor")
_MAY_OVERLAP = "may overlap other data, which fixes the order of accesses"


@rule("restrict", __doc__)
def find(function: Function, context: Context) -> Iterator[Finding]:
    if sycl_attributes.is_kernel(function):
        yield from _captures(function)
    for pointer in aliasing.pointers_of(function) if function.role is Role.KERNEL else ():
        if not aliasing.is_restrict(function, pointer) and aliasing.is_used(function, pointer):
            yield from _parameter(function, pointer)


def _parameter(kernel: Function, pointer: Variable) -> Iterator[Finding]:
    span, found = kernel.file.span(pointer.identifier), aliasing.overlap(kernel, pointer)
    if found.is_refuted:
        yield Finding(span, f"`{pointer.name}` cannot be `__restrict__`: {found.reason}")
    elif edits := restrict_edits(kernel, pointer):
        is_written = aliasing.is_written(kernel, pointer)
        fix = Fix(
            f"mark `{pointer.name}` as `__restrict__`",
            edits,
            assumption=restrict_assumption(f"`{pointer.name}`", found),
            blind=found.is_proven,
            promise=0.25 if is_written else 0.15,
            bundles=("all", "written" if is_written else "read-only"),
        )
        yield Finding(span, f"`{pointer.name}` {_MAY_OVERLAP}", (fix,))


def _captures(kernel: Function) -> Iterator[Finding]:
    data = aliasing.pointers_of(kernel)
    if len(data) < 2 or RESTRICT_ALL in kernel.specifiers:
        return
    span, found = sycl_attributes.head_span(kernel), aliasing.overlap_of_all(kernel)
    names = listed([variable.name for variable in data])
    if found.is_refuted:
        yield Finding(span, f"the kernel cannot have `{RESTRICT_ALL}`: {found.reason}")
    elif edits := restrict_all_edits(kernel):
        fix = Fix(
            f"add `[[intel::{RESTRICT_ALL}]]`",
            edits,
            assumption=restrict_assumption(names, found),
            blind=found.is_proven,
            promise=0.25,
        )
        yield Finding(span, f"{names} may overlap, which fixes the order of accesses", (fix,))
    for variable in () if found.is_proven else data:
        if not aliasing.is_local_memory(kernel, variable):
            yield from _no_alias(kernel, variable)


def _is_only_indexed(kernel: Function, accessor: Variable) -> bool:
    """And only here: its new type converts to no other, and other kernels have no proof."""
    path, root, scope = kernel.file.path, kernel.file.root, accessor.scope
    places = (at for each, at in kernel.program.occurrences(accessor.name) if each == path)
    later = (at for at in places if accessor.declarator.end_byte <= at < scope.end_byte)
    uses = (root.descendant_for_byte_range(at, at + 1) for at in later)
    return all(
        use and use.parent and use.parent.type == "subscript_expression" and holds(kernel.body, use)
        for use in uses
    )


def _no_alias(kernel: Function, accessor: Variable) -> Iterator[Finding]:
    """The property is part of the accessor's type, so that type must be deduced."""
    file, written = kernel.file, compact(accessor.declarator)
    has_properties = "no_init" in written or "prop" in written
    is_deduced = accessor.base_type in _DEDUCED and is_library_name(kernel, accessor.base_type)
    if not is_deduced or has_properties or "=" in written or not _is_only_indexed(kernel, accessor):
        return
    found = aliasing.overlap(kernel, accessor)
    if not found.is_refuted:
        fix = Fix(
            f"give `{accessor.name}` the property `no_alias`",
            (Edit.insert(file.path, accessor.declarator.end_byte - 1, _NO_ALIAS),),
            assumption=restrict_assumption(f"`{accessor.name}`", found),
            promise=0.15,
            bundles=("accessors",),
        )
        yield Finding(file.span(accessor.identifier), f"`{accessor.name}` {_MAY_OVERLAP}", (fix,))
