"""What `restrict` and `launch-bounds` promise a compiler, in SYCL's spelling."""

from collections.abc import Iterator

from regfix.analysis.launch.aliasing import is_local_memory, overlap, overlap_of_all, pointers_of
from regfix.analysis.launch.block_bound import block_shapes
from regfix.analysis.launch.proof import Overlap
from regfix.dialects.sycl import RESTRICT_ALL
from regfix.dialects.sycl.launches import index_type
from regfix.fix import Merit
from regfix.rewrite import sycl_attributes
from regfix.rewrite.context import has_spills, listed_names
from regfix.rule import Context, Finding, Fix
from regfix.semantic.function import Function
from regfix.semantic.scopes import Variable
from regfix.semantic.unknown import Unknown
from regfix.source.edit import Edit
from regfix.source.syntax import compact

_NO_ALIAS = b", sycl::ext::oneapi::accessor_property_list{sycl::ext::oneapi::no_alias}"
_DEDUCED = ("sycl::accessor", "cl::sycl::accessor", "accessor")


def restrictions(kernel: Function) -> Iterator[Finding]:
    data = pointers_of(kernel)
    if len(data) < 2 or RESTRICT_ALL in kernel.specifiers:
        return
    span, found = sycl_attributes.head_span(kernel), overlap_of_all(kernel)
    names = listed_names([variable.name for variable in data])
    if found.is_refuted:
        yield Finding(span, f"the kernel cannot have `{RESTRICT_ALL}`: {found.reason}")
    elif edits := restrict_all_edits(kernel):
        fix = Fix(
            f"add `[[intel::{RESTRICT_ALL}]]`",
            edits,
            assumption=_assumption(names, found),
            blind=found.is_proven,
            promise=0.25,
        )
        yield Finding(span, f"{names} may overlap, which fixes the order of accesses", (fix,))
    for variable in () if found.is_proven else data:
        if not is_local_memory(kernel, variable):
            yield from _no_alias(kernel, variable)


def restrict_all_edits(kernel: Function) -> tuple[Edit, ...] | None:
    """None where the attribute cannot be written, is there already, or is seen to be wrong."""
    if RESTRICT_ALL in kernel.specifiers or overlap_of_all(kernel).is_refuted:
        return None
    edit = sycl_attributes.add_attribute(kernel, f"intel::{RESTRICT_ALL}")
    return (edit,) if edit else None


def _assumption(names: str, found: Overlap) -> str | None:
    claim = f"nothing else reaches the data of {names} (not proven: {found.reason})"
    return None if found.is_proven else claim


def _no_alias(kernel: Function, accessor: Variable) -> Iterator[Finding]:
    """The property is part of the accessor's type, so that type must be deduced."""
    file, written = kernel.file, compact(accessor.declarator)
    has_properties = "no_init" in written or "prop" in written
    if accessor.base_type not in _DEDUCED or has_properties or "=" in written:
        return
    found = overlap(kernel, accessor)
    if not found.is_refuted:
        fix = Fix(
            f"give `{accessor.name}` the property `no_alias`",
            (Edit.insert(file.path, accessor.declarator.end_byte - 1, _NO_ALIAS),),
            assumption=_assumption(f"`{accessor.name}`", found),
            promise=0.15,
            bundles=("accessors",),
        )
        message = f"`{accessor.name}` may overlap other data, which fixes the order of accesses"
        yield Finding(file.span(accessor.identifier), message, (fix,))


def required_size(kernel: Function, context: Context) -> Iterator[Finding]:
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
        fix = Fix(f"add `[[{attribute}]]`", (edit,), promise=promise, merit=Merit.TRUE_BOUND)
        yield Finding(span, message, (fix,))
