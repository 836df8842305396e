"""Which module builds a dialect for a target."""

from typing import Protocol

from regfix.gpu.resources import Resources
from regfix.gpu.targets import Dialect, Target, Vendor
from regfix.toolchains.amd import build as amd
from regfix.toolchains.intel import build as sycl
from regfix.toolchains.job import Job
from regfix.toolchains.nvidia import build as nvidia


class Backend(Protocol):
    # Arguments for `command`: to go as far as machine code, and to stop after clang's front end.
    WHOLE_BUILD: tuple[str]
    FRONT_END: tuple[str]
    # What a precompiled header must start with.
    PREAMBLE: bytes

    def command(self, job: Job, *arguments: str) -> list[str]:
        """The compiler's command line for the job's device code."""

    def build(self, job: Job) -> list[Resources]:
        """Compiles, and reads each kernel's figures. Names are still mangled."""


def backend(dialect: Dialect, target: Target) -> Backend:
    if dialect is Dialect.SYCL:
        return sycl
    if target.vendor is Vendor.AMD:
        return amd
    return nvidia
