"""What the measurements say that a function's kernels suffer from."""

from collections.abc import Iterable

from regfix.gpu.resources import Limiter
from regfix.gpu.targets import Dialect, Vendor
from regfix.rewrite.portability import is_portable
from regfix.rule import Context
from regfix.semantic.function import Function

_MOST_NAMED = 4
_BY_REGISTERS = (Limiter.REGISTERS, Limiter.GRF_MODE)
_USUAL_VENDOR = {Dialect.CUDA: Vendor.NVIDIA, Dialect.HIP: Vendor.AMD, Dialect.SYCL: Vendor.INTEL}
_OTHER_PLATFORMS = (
    *("__HIP_PLATFORM_NVIDIA__", "__HIP_PLATFORM_NVCC__", "__HIP_CPU_RT__"),
    *("__CUDACC__", "__NVCC__", "__CUDA_ARCH__", "cuda_runtime"),
)


def has_spills(context: Context) -> bool:
    return any(each.resources.spill_bytes > 0 for each in context.measurements)


def wants_registers(context: Context) -> bool:
    """Whether fewer registers could help. With nothing measured, or with timing, they could."""
    limited = (each.occupancy.limiter in _BY_REGISTERS for each in context.measurements)
    return context.timed or not context.measurements or has_spills(context) or any(limited)


def has_scratch(context: Context) -> bool:
    """Whether the stack holds more than the math library's frame."""
    found = (each.resources for each in context.measurements)
    return any(resources.scratch_bytes > resources.library_bytes for resources in found)


def vendors(context: Context, function: Function) -> list[Vendor]:
    usual = _USUAL_VENDOR[function.program.dialect]
    return sorted({target.vendor for target in context.targets} or {usual})


def is_for_amd_alone(function: Function, context: Context) -> bool:
    """Whether it is HIP, and nothing shows that it is built for another platform too."""
    program = function.program
    is_hip = program.dialect is Dialect.HIP and vendors(context, function) == [Vendor.AMD]
    has_others = is_portable(function) or any(map(program.paths_naming, _OTHER_PLATFORMS))
    return is_hip and not has_others


def listed(names: Iterable[str]) -> str:
    """`a`, `b` and 3 more."""
    quoted = [f"`{name}`" for name in dict.fromkeys(names)]
    if len(quoted) > _MOST_NAMED:
        quoted[_MOST_NAMED - 1 :] = [f"{len(quoted) - _MOST_NAMED + 1} more"]
    return " and ".join(filter(None, (", ".join(quoted[:-1]), *quoted[-1:])))
