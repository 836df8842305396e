"""Which targets a unit is measured for."""

from pathlib import Path

from regfix.gpu.architectures import known_target, known_targets
from regfix.gpu.targets import Dialect, Target, Vendor
from regfix.project.unit import Unit
from regfix.toolchains.find.local_gpu import local_gpu

DEFAULTS = {
    Dialect.HIP: Target("gfx90a", Vendor.AMD),
    Dialect.CUDA: Target("sm_90", Vendor.NVIDIA),
    Dialect.SYCL: Target("pvc", Vendor.INTEL),
}


def choose_targets(unit: Unit) -> tuple[tuple[Target, ...], list[str]]:
    """The targets, and notes where they are not simply the ones asked for."""
    targets, note = _fitting(unit, known_targets(unit.arch))
    unknown = (name for name in unit.arch if not known_target(name))
    notes = [f"Passed over {name}, a target that regfix does not know." for name in unknown]
    return targets, [*notes, *filter(None, [note])]


def _fitting(unit: Unit, asked: tuple[Target, ...]) -> tuple[tuple[Target, ...], str | None]:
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
    why = f"No --arch fits {language} files" if unit.arch else "With no --arch"
    kind = "this machine's GPU" if local else "the default"
    subject = "so they" if unit.arch else f"{language} files"
    return (chosen,), f"{why}, {subject} were measured for {chosen.name}, {kind}."
