"""Which module builds a dialect for a target."""

from typing import Protocol

from regfix.targets import Dialect, Target, Vendor
from regfix.toolchains import amd, nvidia
from regfix.toolchains.job import Job
from regfix.toolchains.resources import Resources


class Backend(Protocol):
    def command(self, job: Job, *arguments: str) -> list[str]:
        """The compiler's command line for the job's device code."""

    def build(self, job: Job) -> list[Resources]:
        """Compiles, and reads each kernel's figures. Names are still mangled."""


def backend(dialect: Dialect, target: Target) -> Backend:
    return amd if target.vendor is Vendor.AMD else nvidia
