"""Compiles to a cubin, and reads its kernels and variables."""

import re
import struct

from regfix.gpu.targets import Target
from regfix.project.unit import Unit
from regfix.replay.vendor import Code, Image, Loadable
from regfix.system import cache
from regfix.toolchains.elf import objects, sections
from regfix.toolchains.nvidia.build import CUBIN, LINKED, reached_ptx
from regfix.toolchains.symbols import stable_symbol
from regfix.toolchains.toolbox import Edits, Toolbox

_TEXT = ".text."
# Restoring the memory would not undo these.
_LASTING = {
    r"\bsu(st|red)\.": "it writes to a surface",
    r"\bcall\b[^;]*\b(malloc|free)\b": "it uses the device's heap",
    r"\bcall\b[^;]*(cudaLaunchDevice|cudaCDP2Launch)": "it launches other kernels",
}
_UNLINKED = "its file has relocatable code, and does not link by itself"
_OPCODE = 0xFFF


def compile(toolbox: Toolbox, unit: Unit, target: Target, view: Edits) -> list[Loadable]:
    with toolbox.compiled(unit, target, view) as (job, kernels):
        is_linked = (job.scratch / LINKED).exists()
        data = job.output(LINKED if is_linked else CUBIN)
        ptx = reached_ptx(job.output("*.ptx").decode(errors="replace"))
    image, parts = read_image(data), sections(data)
    symbols = {stable_symbol(symbol): symbol for symbol in image.instructions}
    texts = {stable_symbol(symbol): text for symbol, text in ptx.items()}
    found = []
    for kernel in kernels:
        symbol = symbols[kernel.symbol]
        lasting = (why for sign, why in _LASTING.items() if re.search(sign, texts[kernel.symbol]))
        obstacle = next(lasting, _UNLINKED if unit.is_relocatable and not is_linked else None)
        # Linked, a kernel's instructions do not show those of its callees.
        digest = cache.key(
            cache.digest(image.instructions[symbol] + parts.get(f".nv.constant2.{symbol}", b"")),
            unit.is_relocatable and texts[kernel.symbol],
            (kernel.registers, kernel.scratch_bytes, kernel.shared_bytes, kernel.max_threads),
        )
        found.append(Loadable(**vars(kernel), code=Code(digest, image, symbol, obstacle)))
    return found


def read_image(data: bytes) -> Image:
    parts = sections(data)
    code = {name[len(_TEXT) :]: part for name, part in parts.items() if name.startswith(_TEXT)}
    # The compiler numbers its own strings and tables, with a `$`, anew in each compile.
    names = (name for name in objects(parts) if name.isidentifier())
    return Image(data, code, {stable_symbol(name): name for name in names})


def is_same_build(ours: bytes, theirs: bytes, unit: Unit) -> bool:
    """The program's link puts other addresses into relocatable code."""
    return _opcodes(ours) == _opcodes(theirs) if unit.is_relocatable else ours == theirs


def _opcodes(instructions: bytes) -> list[int]:
    whole = instructions[: len(instructions) // 16 * 16]
    return [head & _OPCODE for (head,) in struct.iter_unpack("<H14x", whole)]
