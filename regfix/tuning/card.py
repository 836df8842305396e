"""Which GPU, target and backend a run of `tune` has."""

from collections.abc import Sequence

from regfix.errors import RegfixError
from regfix.gpu.targets import Dialect, Target, Vendor
from regfix.project.unit import Unit
from regfix.replay import nvidia
from regfix.replay.vendor import Backend
from regfix.toolchains.find.choice import choose_targets
from regfix.toolchains.find.local_gpu import local_gpu

BACKENDS: dict[Vendor, Backend] = {Vendor.NVIDIA: nvidia}
WAY_ON = "`regfix suggest --bench` times whole runs instead"


def is_replayable(unit: Unit) -> bool:
    vendors = {target.vendor for target in choose_targets(unit)[0]}
    return unit.dialect is not Dialect.SYCL and not vendors.isdisjoint(BACKENDS)


def target_here(units: Sequence[Unit]) -> Target:
    """Of the build's targets, the one whose machine code this machine's GPU runs."""
    usable = list(filter(is_replayable, units))
    if not usable:
        raise RegfixError(
            "`regfix tune` replays only CUDA on NVIDIA GPUs, and these files are SYCL, or are "
            f"built for AMD or Intel; {WAY_ON}"
        )
    targets = {t for unit in usable for t in choose_targets(unit)[0] if t.vendor in BACKENDS}
    vendor = min(targets).vendor
    if not (card := local_gpu(vendor)):
        raise RegfixError(
            "`regfix tune` needs an NVIDIA GPU, and this machine shows none that regfix knows; "
            "`regfix suggest` needs no GPU"
        )
    if fitting := [target for target in targets if BACKENDS[vendor].runs_on(target, card)]:
        return max(fitting, key=lambda target: (len(target.name), target.name))
    names = ", ".join(sorted(target.name for target in targets))
    raise RegfixError(f"the build is for {names}, but this GPU is {card.name}; build for that")
