"""Gives a SYCL kernel that spills on an Intel GPU the large register file, or takes it back.

A hardware thread has 128 registers, or 256 if the kernel asks, in which case half as many threads
run. The larger file also lets the compiler keep larger private arrays in registers.

```cpp
cgh.parallel_for<Step>(range, [=](sycl::nd_item<1> item) { ... });
```

becomes, with the extension's header and two namespace aliases added,

```cpp
syclex::nd_launch<Step>(cgh,
                        syclex::launch_config{range, syclex::properties{intelex::grf_size<256>}},
                        [=](sycl::nd_item<1> item) { ... });
```

The lambda stays as it is, with its attributes. A functor gets a `get(properties_tag)` member. Where
the launch's event is used, where it waits for events, and for `single_task`, the property becomes
an argument of the launch, an overload that DPC++ marks as deprecated. If only some instantiations
or targets spill, `grf_size_automatic` is tried too.

**Safe** on an Intel GPU, and always a **trade**: it halves the threads, and **the program throws on
a CPU device**. It is offered only if every target has the mode (all but tgllp), and only for a
kernel that is measured to use memory. An edit that removes the spill for free comes first.

The mode halves the largest work-group unless the SIMD width is 32. Where the measured width leaves
less room than before, the edit is kept only if every launch is proven, or stated, to fit.

A kernel that asks for 256 registers and fits in 128 is given `grf_size<128>`.

**Advice** where a work-group is seen to have over 512 work-items, which may not fit in half the
threads, and for a launch with a reduction or with properties that are not written in it.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from regfix.analysis.host.terms import product_of
from regfix.analysis.launch.block_bound import block_shapes
from regfix.dialects.sycl.launches import launches_of_lambda
from regfix.gpu.architectures import INTEL
from regfix.rewrite import sycl_attributes
from regfix.rewrite.context import has_scratch, has_spills
from regfix.rule import Context, Finding, Fix, rule
from regfix.semantic.function import CLASSES, Function
from regfix.semantic.unknown import Unknown
from regfix.source.edit import Edit, Span
from regfix.source.syntax import enclosing
from regfix.source.syntax import find as find_nodes

from .properties import DEPRECATED, property_edits

_HEADER = "sycl/ext/intel/experimental/grf_size_properties.hpp"
_SMALL, _LARGE = 128, 256
# Half the threads of an Xe core, at the narrowest SIMD width.
_LARGEST_WORK_GROUP = 512
_MODE = re.compile(rb"\b(?:grf_size\s*<\s*(\w+)\s*>|grf_size_automatic|register_alloc_mode)")


@rule("grf-size", __doc__)
def find(function: Function, context: Context) -> Iterator[Finding]:
    gpus = [INTEL.get(target.name) for target in context.targets]
    if not sycl_attributes.is_kernel(function) or not context.measurements:
        return
    if not all(gpu and gpu.has_large_grf for gpu in gpus):
        return
    stated = _stated_modes(function)
    sizes = [Span(function.file.path, *match.span(1)) for match in stated if match[1]]
    modes = {each.resources.grf_mode for each in context.measurements}
    if sizes and modes == {_LARGE} and not has_spills(context):
        yield _unneeded(sizes)
    elif has_scratch(context) and _SMALL in modes and len(sizes) == len(stated):
        yield _too_small(function, context, sizes)


def _stated_modes(kernel: Function) -> list[re.Match[bytes]]:
    """In its class, or in its launches and the variables that those name."""
    if kernel.is_lambda:
        launches = launches_of_lambda(kernel) or []
        places = [n for each in launches for n in (each.range, *each.extras) if n]
        for node in places if kernel.owner else ():
            places += [each for each in _declarators_named(kernel, node) if each not in places]
    else:
        places = [enclosing(kernel.node, CLASSES) or kernel.node]
    return [m for n in places for m in _MODE.finditer(kernel.file.code, n.start_byte, n.end_byte)]


def _declarators_named(kernel: Function, node: Node) -> list[Node]:
    assert kernel.owner
    variables = map(kernel.owner.written.visible, find_nodes(node, "identifier"))
    return [variable.declarator for variable in variables if variable]


def _unneeded(sizes: list[Span]) -> Finding:
    fix = Fix(f"ask for {_SMALL} registers", _resized(sizes, _SMALL), promise=0.9)
    message = f"{_LARGE} registers halve the threads, and the kernel may not need them"
    return Finding(sizes[0], message, (fix,))


def _resized(sizes: list[Span], size: int) -> tuple[Edit, ...]:
    return tuple(Edit.replace(span, b"%d" % size) for span in sizes)


def _too_small(kernel: Function, context: Context, sizes: list[Span]) -> Finding:
    span = sycl_attributes.head_span(kernel)
    message = f"the kernel does not fit in {_SMALL} registers"
    shapes = block_shapes(kernel)
    known = [] if isinstance(shapes, Unknown) else [product_of(shape).value for shape in shapes]
    if (largest := max(known, default=0)) > _LARGEST_WORK_GROUP:
        reason = f"a work-group of {largest} may not fit in the threads that {_LARGE} leave"
        return Finding(span, f"{message}, but {reason}")
    cost = "the program throws on a CPU device"
    fixes: list[Fix] = []
    is_mixed = any(not each.resources.scratch_bytes for each in context.measurements)
    for mode in (f"grf_size<{_LARGE}>", *["grf_size_automatic"] * (is_mixed and not sizes)):
        made = (_resized(sizes, _LARGE), None) if sizes else _with_mode(kernel, mode)
        if made is None:
            return Finding(span, f"{message}, but its launch cannot be given `{mode}` as written")
        edits, caveat = made
        promise = (0.95 if has_spills(context) else 0.6) / (len(fixes) + 1)
        fix = Fix(f"ask for `{mode}`", edits, None, caveat, cost, (span,), promise=promise)
        fixes.append(fix)
    return Finding(span, message, tuple(fixes))


def _with_mode(kernel: Function, mode: str) -> tuple[tuple[Edit, ...], str | None] | None:
    """The edits, and a caveat."""
    intel, declared = sycl_attributes.namespace(kernel, sycl_attributes.INTEL)
    made = property_edits(kernel, f"{intel}::{mode}")
    if made is None:
        return None
    caveats = [DEPRECATED] * made.is_deprecated
    if "reqd_sub_group_size" in kernel.specifiers:
        caveats.append("icpx warns of an ignored attribute, though it applies both")
    edits = (*sycl_attributes.include(kernel, _HEADER), *declared, *made.edits)
    return edits, "; ".join(caveats) or None
