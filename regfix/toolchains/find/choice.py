"""Which targets a unit is measured for."""

from pathlib import Path

from regfix.gpu.architectures import parse_target
from regfix.gpu.targets import Dialect, Target, Vendor
from regfix.project.unit import Unit
from regfix.toolchains.find.local_gpu import local_gpu

DEFAULTS = {
    Dialect.HIP: Target("gfx90a", Vendor.AMD),
    Dialect.CUDA: Target("sm_90", Vendor.NVIDIA),
    Dialect.SYCL: Target("pvc", Vendor.INTEL),
}


def choose_targets(unit: Unit) -> tuple[tuple[Target, ...], str | None]:
    """The targets, and a note where they are not simply the ones asked for."""
    asked = tuple(dict.fromkeys(map(parse_target, unit.arch)))
    language = unit.dialect.value.upper()
    default = DEFAULTS[unit.dialect]
    if unit.dialect is Dialect.HIP and unit.compiler and Path(unit.compiler[0]).name == "nvcc":
        default = DEFAULTS[Dialect.CUDA]
    fitting = tuple(t for t in asked if unit.dialect is Dialect.SYCL or t.vendor is default.vendor)
    if not fitting and unit.dialect is Dialect.HIP:
        fitting = tuple(target for target in asked if target.vendor is Vendor.NVIDIA)
    if fitting == asked and asked:
        return asked, None
    if fitting:
        names = ", ".join(target.name for target in fitting)
        return fitting, f"{language} files were measured for {names} only."
    local = local_gpu(default.vendor)
    chosen = local or default
    why = f"No --arch fits {language} files" if asked else "With no --arch"
    kind = "this machine's GPU" if local else "the default"
    subject = "so they" if asked else f"{language} files"
    return (chosen,), f"{why}, {subject} were measured for {chosen.name}, {kind}."
