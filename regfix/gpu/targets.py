"""The languages that regfix reads and the GPUs that it measures for."""

from dataclasses import dataclass
from enum import StrEnum


class Dialect(StrEnum):
    CUDA = "cuda"
    HIP = "hip"
    SYCL = "sycl"


class Vendor(StrEnum):
    AMD = "amd"
    NVIDIA = "nvidia"
    INTEL = "intel"


@dataclass(frozen=True, order=True)
class Target:
    """One GPU architecture, named as `--arch` takes it."""

    name: str
    vendor: Vendor
