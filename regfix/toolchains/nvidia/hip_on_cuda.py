"""Builds a HIP file for an NVIDIA GPU the way that HIP itself does: as CUDA, with names mapped."""

import re
from collections.abc import Iterable
from pathlib import Path

from regfix.gpu.targets import Dialect, Target, Vendor
from regfix.project.unit import Unit

NOTE = "HIP files were measured for NVIDIA as CUDA, with HIP's runtime names mapped to CUDA's."

_HEADERS = Path(__file__).parent / "include/hip_on_cuda"
_NAME = re.compile(rb"\bhip([A-Z]\w*)")
_SAME_HEADERS = {
    "hip_runtime_api.h": "hip/hip_runtime.h",
    "hip_fp16.h": "cuda_fp16.h",
    "hip_bf16.h": "cuda_bf16.h",
    "hip_cooperative_groups.h": "cooperative_groups.h",
}


def applies(unit: Unit, target: Target) -> bool:
    return unit.dialect is Dialect.HIP and target.vendor is Vendor.NVIDIA


def include_flags(texts: Iterable[bytes], scratch: Path) -> list[str]:
    """Flags that supply HIP's headers to a unit made of these texts."""
    folder = scratch / "hip_on_cuda"
    (folder / "hip").mkdir(parents=True)
    for name, same in _SAME_HEADERS.items():
        (folder / "hip" / name).write_text(f"#include <{same}>\n")
    text = b"\n".join(texts)
    # The user's own macros keep their names.
    own = set(re.findall(rb"#\s*define\s+hip([A-Z]\w*)", text))
    names = sorted(name.decode() for name in set(_NAME.findall(text)) - own)
    macros = (f"#ifndef hip{name}\n#define hip{name} cuda{name}\n#endif\n" for name in names)
    (folder / "regfix_hip_names.h").write_text("".join(macros))
    return ["-isystem", str(_HEADERS), "-isystem", str(folder), "-include", "hip/hip_runtime.h"]
