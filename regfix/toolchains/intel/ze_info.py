"""Reads the figures of Intel GPU kernels from the `.ze_info` of the binaries that ocloc builds."""

import contextlib
import math
import re
import struct

from regfix.gpu.resources import Resources
from regfix.gpu.targets import Target
from regfix.toolchains.elf import sections

_ZE_INFO = re.compile(rb"---\nversion:[^\0]*?\nkernels:\n((?: .*\n)*)")
_FIELD = re.compile(r"^      (\w+): +(.+)", re.MULTILINE)
_PSEUDO_KERNEL = "Intel_Symbol_Table_Void_Program"
# What the compiler reserves for a call whose target it cannot see.
_GUESSED_SPILL = 65536


def parse_binary(binary: bytes, target: Target) -> tuple[list[Resources], list[str]]:
    """The kernels, and the symbols of those whose spill and private sizes are not known."""
    sizes = _code_sizes(binary)
    kernels, unknown = [], []
    for document in _ZE_INFO.findall(binary):
        for entry in re.split(r"(?m)^  - name: +", document.decode(errors="replace"))[1:]:
            symbol = entry.split()[0].strip("'")
            if symbol == _PSEUDO_KERNEL:
                continue
            fields = dict(_FIELD.findall(entry))
            if "has_stack_calls" in fields and int(fields.get("spill_size", 0)) >= _GUESSED_SPILL:
                fields |= {"spill_size": "0", "private_size": "0"}
                unknown.append(symbol)
            kernels.append(_kernel(target, symbol, fields, sizes.get(f".text.{symbol}", 0)))
    return kernels, unknown


def _kernel(target: Target, symbol: str, fields: dict[str, str], code_bytes: int) -> Resources:
    spill = int(fields.get("spill_size", 0))
    required = re.findall(r"\d+", fields.get("required_work_group_size", ""))
    return Resources(
        target=target,
        symbol=symbol,
        name=symbol,
        registers=None,
        spill_bytes=spill,
        scratch_bytes=spill + int(fields.get("private_size", 0)),
        shared_bytes=int(fields.get("slm_size", 0)),
        code_bytes=code_bytes,
        max_threads=math.prod(map(int, required)) if required else None,
        compiler_waves=int(fields.get("eu_thread_count", 0)) or None,
        simd_width=int(fields["simd_size"]),
        grf_mode=int(fields["grf_count"]),
    )


def _code_sizes(binary: bytes) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for image in re.finditer(b"\x7fELF\x02", binary):
        # The same bytes may turn up in a table of constants.
        with contextlib.suppress(struct.error, IndexError, ValueError, OverflowError):
            sizes |= {name: len(data) for name, data in sections(binary, image.start()).items()}
    return sizes
