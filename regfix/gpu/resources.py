"""What a compiler says that a kernel needs, and the occupancy that follows."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from regfix.gpu.targets import Target
from regfix.gpu.work import Work

# With no more than these, a kernel has at least half of the warps that fit on NVIDIA and on CDNA.
_FEW_REGISTERS = 64


class ScratchLine(NamedTuple):
    file: str
    line: int
    in_loop: bool


@dataclass(frozen=True)
class Resources:
    """One compiled kernel on one target. A template has one for each instantiation."""

    target: Target
    symbol: str
    # Demangled, with template arguments and parameter types.
    name: str
    # Per thread; VGPRs on AMD. None on Intel, whose compiler gives only `grf_mode`.
    registers: int | None
    agprs: int = 0
    sgprs: int = 0
    # Bytes per thread that go to memory: spill stores on NVIDIA, 4 a spilled VGPR on AMD.
    spill_bytes: int = 0
    sgpr_spills: int = 0
    # Bytes per thread of stack in all: spills, local arrays and the math library's frame.
    scratch_bytes: int = 0
    # The part of `scratch_bytes` that is the math library's own, which no edit is to blame for.
    library_bytes: int = 0
    shared_bytes: int = 0
    # Bytes of machine code, with the functions that it calls; 0 where the compiler does not say.
    code_bytes: int = 0
    # None on Intel, and on NVIDIA before Volta, whose machine code is not read.
    work: Work | None = None
    # The block size that the compiled kernel is bounded to, if it is.
    max_threads: int | None = None
    # The compiler's own waves per SIMD on AMD, or threads per XVE on Intel.
    compiler_waves: int | None = None
    # Lanes of a wave, warp or sub-group.
    simd_width: int = 32
    grf_mode: int | None = None
    # Where the lambda starts or the functor is named, in the text compiled. Only SYCL says.
    file: str = ""
    line: int = 0
    column: int = 0
    # What its launches add to `shared_bytes`; None where they do not show it.
    dynamic_shared_bytes: int | None = 0
    # It calls into another file, and was measured without that.
    unlinked: bool = False
    # Where it accesses scratch. None unless that was asked for, and the toolchain can say.
    scratch_lines: tuple[ScratchLine, ...] | None = field(default=None, compare=False)

    @property
    def all_shared_bytes(self) -> int:
        return self.shared_bytes + (self.dynamic_shared_bytes or 0)

    @property
    def spill_per_lane(self) -> float:
        """Comparable across SIMD widths: Intel counts bytes for a whole hardware thread."""
        return self.spill_bytes / (self.simd_width if self.grf_mode else 1)

    @property
    def scratch_per_lane(self) -> float:
        return self.scratch_bytes / (self.simd_width if self.grf_mode else 1)

    @property
    def own_scratch(self) -> float:
        """For each lane, without the math library's."""
        return self.scratch_per_lane - self.library_bytes

    @property
    def is_in_memory(self) -> bool:
        return self.spill_bytes > 0 or self.own_scratch > 0


class Limiter(StrEnum):
    NONE = "nothing"
    REGISTERS = "registers"
    SGPRS = "SGPRs"
    SHARED = "shared memory"
    BLOCK_SIZE = "block size"
    GRF_MODE = "GRF mode"
    ATTRIBUTE = "waves-per-EU attribute"


@dataclass(frozen=True)
class Occupancy:
    """Waves per SIMD on AMD, warps per SM on NVIDIA, threads per XVE on Intel."""

    waves: float
    max_waves: int
    limiter: Limiter
    # Registers to shed for the next step, and its waves; None where fewer would not help.
    shed: int | None = None
    next_waves: float | None = None


@dataclass(frozen=True)
class Measurement:
    resources: Resources
    occupancy: Occupancy
    # The block size behind `occupancy`; None where it is not known.
    block_size: int | None = None

    @property
    def is_pressured(self) -> bool:
        used, limiter = self.resources, self.occupancy.limiter
        is_large = (used.registers or 0) + used.agprs > _FEW_REGISTERS
        return is_large or used.is_in_memory or limiter in (Limiter.SGPRS, Limiter.GRF_MODE)

    @property
    def severity(self) -> tuple[int, float, int]:
        """Sorts last the kernel that is under most pressure."""
        used, share = self.resources, self.occupancy.waves / self.occupancy.max_waves
        in_memory = max(used.spill_bytes, used.scratch_bytes - used.library_bytes)
        return in_memory, -share, used.registers or 0
