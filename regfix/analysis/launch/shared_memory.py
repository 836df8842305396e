"""Whether each thread of a function can have a piece of shared memory to itself."""

import re
from contextlib import suppress
from dataclasses import dataclass

from regfix.analysis.effects.events import Region, Space
from regfix.analysis.effects.summary import effects_of
from regfix.analysis.host.bounds import Bounds
from regfix.analysis.host.runtime import Launch
from regfix.analysis.host.terms import product_of
from regfix.analysis.host.values import Value
from regfix.analysis.launch.block_bound import BlockBound, block_bound
from regfix.analysis.launch.launches import launches_of, shared_memory
from regfix.dialects.sycl.launches import local_linear_id
from regfix.semantic.call_graph import every_kernel_running, is_recursive, reach
from regfix.semantic.declared_names import definitions_behind
from regfix.semantic.derived import derived
from regfix.semantic.function import Function
from regfix.semantic.instances import instances_of
from regfix.semantic.kinds import Storage, Trait
from regfix.semantic.programming_model import Flag
from regfix.semantic.symbols import symbols_of
from regfix.semantic.unknown import Unknown
from regfix.semantic.variation import variation_of
from regfix.source.lexing import identifiers
from regfix.source.syntax import enclosing

_FLAT_INDEX = "threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)"


@dataclass(frozen=True)
class Slots:
    """One for each thread of the largest block that can run a function."""

    kernels: tuple[Function, ...]
    # In this build, and as a constant expression that is valid throughout the function.
    count: int
    count_text: str
    # A thread's own, as an expression.
    index_text: str
    # The most dynamic shared memory that a launch asks for.
    dynamic_bytes: int
    # A flag can give the blocks more threads.
    may_grow: bool


@derived
def slots_of(function: Function) -> Slots | Unknown:
    if "constexpr" in function.specifiers or is_recursive(function):
        return Unknown(f"`{function.name}` is recursive or constexpr")
    kernels = every_kernel_running(function)
    if not kernels:
        return Unknown(f"not every kernel that runs `{function.name}` is in sight")
    bounds = [block_bound(kernel) for kernel in kernels]
    sizes = [dynamic_shared_bytes(kernel) for kernel in kernels]
    if unknown := next((each for each in (*bounds, *sizes) if isinstance(each, Unknown)), None):
        return unknown
    proven = [bound for bound in bounds if isinstance(bound, BlockBound)]
    dynamic = max(size for size in sizes if isinstance(size, int))
    count = max(bound.value for bound in proven)
    is_fixed = all(bound.is_fixed for bound in proven)
    is_visible = kernels == [function] and not _is_shadowed(function, proven[0].text)
    if not is_fixed and (dynamic or not is_visible):
        return Unknown("the block size differs between builds")
    if dynamic and kernels != [function] and _is_templated(function):
        return Unknown("each instantiation would take its share beside dynamic shared memory")
    if _is_shadowed(function, "threadIdx + blockDim") or _hides_built_ins(function):
        return Unknown("a variable hides `threadIdx` or `blockDim`")
    index = "threadIdx.x" if all(bound.is_one_dimensional for bound in proven) else _FLAT_INDEX
    own = local_linear_id(function, kernels) if function.program.language.has_work_groups else index
    if isinstance(own, Unknown):
        return own
    written = _operand(function, proven[0]) if is_visible else str(count)
    return Slots((*kernels,), count, written, own, dynamic, not is_fixed and not function.template)


def dynamic_shared_bytes(kernel: Function) -> int | Unknown:
    """Static shared memory that is added must leave a launch this much, and all of its blocks."""
    launches, sizes = launches_of(kernel, shared_memory), [0]
    if launches.gap and (uses_dynamic_shared(kernel) or kernel.program.language.has_work_groups):
        return launches.gap
    # That call fails if static shared memory leaves less than it asks for.
    if any(run.sets_attribute for run in launches.runs):
        return Unknown("the host may reserve all the shared memory for it, by an attribute")
    for launch in launches.seen:
        if launch.is_cooperative:
            return Unknown(f"the launch at {launch.site.where} needs all its blocks resident")
        try:
            sizes.append(sum(size * _most(launch, counts) for counts, size in launch.shared))
        except Unknown:
            return Unknown(f"the shared memory at {launch.site.where} is not a constant")
    return max(sizes)


def uses_dynamic_shared(kernel: Function) -> bool:
    """Whether it may name an `extern __shared__` array."""
    effects = effects_of(kernel, kernel.body)
    is_unclear = Region(Space.SHARED) in effects.by_region or Flag.UNREADABLE in effects.flags
    return is_unclear or _names_extern_shared(kernel)


@derived
def names_dynamic_shared(kernel: Function) -> bool:
    """Whether it is seen to. Most units have no such array, and are not analysed for one."""
    naming = kernel.program.paths_naming
    may_have = naming("HIP_DYNAMIC_SHARED") or (naming("extern") and naming("__shared__"))
    with suppress(Unknown):
        return bool(may_have) and _names_extern_shared(kernel)
    return False


def _names_extern_shared(kernel: Function) -> bool:
    bodies = (body for function in reach(kernel) for body in instances_of(function).all)
    named = (node.symbol for body in bodies for node in body.nodes if node.symbol)
    return any(each.storage is Storage.SHARED and Trait.EXTERN in each.traits for each in named)


def _most(launch: Launch, counts: tuple[Value, ...]) -> int:
    found = Bounds(lambda _: None).together(counts, dict(launch.facts))
    return max((product_of(each).value for each in found), default=0)


def _operand(function: Function, bound: BlockBound) -> str:
    """A name needs parentheses too after `#define BLOCK 32 + 32`."""
    bodies = (macro.body for macro in definitions_behind(function.program.macros, bound.text))
    return bound.operand if all(re.fullmatch(rb"\w+", b) for b in bodies) else f"({bound.text})"


def _is_templated(function: Function) -> bool:
    listed = (node.text or b"" for node in function.parameter_nodes)
    is_generic = any("auto" in identifiers(parameter) for parameter in listed)
    return is_generic or enclosing(function.node, ("template_declaration",)) is not None


def _hides_built_ins(method: Function) -> bool:
    declared = variation_of(method.program).declared
    return bool(method.qualifiers) and ("threadIdx" in declared or "blockDim" in declared)


def _is_shadowed(function: Function, expression: str) -> bool:
    names = function.program.macros.names_behind(identifiers(expression.encode()))
    return any(symbols_of(function).named(name) for name in names)
