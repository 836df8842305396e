"""Whether each thread of a function can have a piece of shared memory to itself."""

import re
from dataclasses import dataclass

from regfix.analysis.callers import every_kernel_running, is_recursive
from regfix.analysis.constants import constant_value
from regfix.analysis.declarations import declarations_named
from regfix.analysis.host.view import Unproven
from regfix.analysis.launch.block_bound import BlockBound, block_bound
from regfix.analysis.launch.launches import launches_of
from regfix.analysis.launch.work_groups import local_bytes
from regfix.analysis.sycl.launches import local_linear_id
from regfix.analysis.sycl.names import is_sycl
from regfix.semantic.function import Function, per_function
from regfix.source.lexing import identifiers
from regfix.source.syntax import enclosing

_EXTERN_SHARED = re.compile(
    rb"\bextern\b[^;{}()]*(?:\([^;{}]*\))?[^;{}()]*\b__shared__|\b__shared__\s+extern\b"
    rb"|\bHIP_DYNAMIC_SHARED\b"
)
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


@per_function
def slots_of(function: Function) -> Slots | Unproven:
    if "constexpr" in function.specifiers or is_recursive(function):
        return Unproven(f"`{function.name}` is recursive or constexpr")
    kernels = every_kernel_running(function)
    if not kernels:
        return Unproven(f"not every kernel that runs `{function.name}` is in sight")
    bounds = [block_bound(kernel) for kernel in kernels]
    sizes = [dynamic_shared_bytes(kernel) for kernel in kernels]
    if unknown := next((each for each in (*bounds, *sizes) if isinstance(each, Unproven)), None):
        return unknown
    proven = [bound for bound in bounds if isinstance(bound, BlockBound)]
    dynamic = max(size for size in sizes if isinstance(size, int))
    count = max(bound.value for bound in proven)
    is_fixed = all(bound.is_fixed for bound in proven)
    is_visible = kernels == [function] and not _is_shadowed(function, proven[0].text)
    if not is_fixed and (dynamic or not is_visible):
        return Unproven("the block size differs between builds")
    if dynamic and kernels != [function] and _is_templated(function):
        return Unproven("each instantiation would take its share beside dynamic shared memory")
    if _is_shadowed(function, "threadIdx + blockDim") or _hides_built_ins(function):
        return Unproven("a variable hides `threadIdx` or `blockDim`")
    index = "threadIdx.x" if all(bound.is_one_dimensional for bound in proven) else _FLAT_INDEX
    own = local_linear_id(function, kernels) if is_sycl(function.program) else index
    if isinstance(own, Unproven):
        return own
    written = _operand(function, proven[0]) if is_visible else str(count)
    return Slots((*kernels,), count, written, own, dynamic, not is_fixed and not function.template)


def dynamic_shared_bytes(kernel: Function) -> int | Unproven:
    """Static shared memory that is added must leave a launch this much, and all of its blocks."""
    if is_sycl(kernel.program):
        return local_bytes(kernel)
    launches, sizes = launches_of(kernel), [0]
    if launches.gap and uses_dynamic_shared(kernel):
        return launches.gap
    for launch in launches.seen:
        if launch.is_cooperative:
            return Unproven(f"the launch at {launch.site.where} needs all its blocks resident")
        if launch.shared:
            host = launch.site.function
            size = constant_value(host, launch.shared) if host else None
            if size is None:
                return Unproven(f"the shared memory at {launch.site.where} is not a constant")
            sizes.append(int(size))
    return max(sizes)


def uses_dynamic_shared(kernel: Function) -> bool:
    """Whether it may name an `extern __shared__` array: any outside another function counts."""
    program = kernel.program
    reached = program.reach(kernel)
    for path in program.paths:
        file = program.file(path)
        for match in _EXTERN_SHARED.finditer(file.code):
            holder = program.function_at(file, match.start(), outermost=True)
            if holder is None or holder in reached or holder.qualifiers:
                return True
    return False


def _operand(function: Function, bound: BlockBound) -> str:
    """A name needs parentheses too after `#define BLOCK 32 + 32`."""
    macros = function.program.macros
    bodies = (
        m.body for name in macros.names_behind([bound.text]) for m in macros.definitions(name)
    )
    return bound.operand if all(re.fullmatch(rb"\w+", b) for b in bodies) else f"({bound.text})"


def _is_templated(function: Function) -> bool:
    listed = (node.text or b"" for node in function.parameter_nodes)
    is_generic = any("auto" in identifiers(parameter) for parameter in listed)
    return is_generic or enclosing(function.node, ("template_declaration",)) is not None


def _hides_built_ins(method: Function) -> bool:
    names = ("threadIdx", "blockDim") if method.qualifiers else ()
    return any(d.is_member for name in names for d in declarations_named(method.program, name))


def _is_shadowed(function: Function, expression: str) -> bool:
    names = function.program.macros.names_behind(identifiers(expression.encode()))
    return any(function.scopes.named(name) for name in names)
