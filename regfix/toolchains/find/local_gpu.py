"""The GPUs of this machine, asked of their drivers without starting a process."""

import ctypes
import re
from functools import cache
from pathlib import Path

from regfix.gpu.architectures import INTEL, chip, known_target
from regfix.gpu.targets import Target, Vendor


@cache
def local_gpu(vendor: Vendor, sysfs: Path = Path("/sys")) -> Target | None:
    if vendor is Vendor.NVIDIA:
        names = _nvidia()
    else:
        names = _amd(sysfs) if vendor is Vendor.AMD else _intel(sysfs)
    return next(filter(None, map(known_target, names)), None)


def _amd(sysfs: Path) -> list[str]:
    """Largest first, so that a card comes before the graphics of the CPU."""
    found = []
    for node in sysfs.glob("class/kfd/kfd/topology/nodes/*/properties"):
        properties = dict(re.findall(r"(\w+) (\d+)", _text(node)))
        version = int(properties.get("gfx_target_version", 0))
        name = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
        found.append((int(properties.get("simd_count", 0)), name))
    return [name for _, name in sorted(found, reverse=True)]


def _intel(sysfs: Path) -> list[str]:
    """In the order of the table, where cards come before the graphics of CPUs."""
    found = [
        chip(_text(card / "device").strip())
        for card in sysfs.glob("class/drm/renderD*/device")
        if _text(card / "vendor").strip() == "0x8086"
    ]
    return [name for name in INTEL if name in found]


def _nvidia() -> list[str]:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return []
    if nvml.nvmlInit_v2():
        return []
    device, major, minor = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int()
    if not nvml.nvmlDeviceGetHandleByIndex_v2(0, ctypes.byref(device)):
        nvml.nvmlDeviceGetCudaComputeCapability(device, ctypes.byref(major), ctypes.byref(minor))
    nvml.nvmlShutdown()
    return [f"sm_{major.value}{minor.value}"]


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # a batch scheduler hides the GPUs of other jobs
        return ""
