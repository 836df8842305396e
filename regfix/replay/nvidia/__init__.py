"""Replay on NVIDIA GPUs, through CUPTI."""

from regfix.gpu.architectures import chip
from regfix.gpu.targets import Target
from regfix.replay.nvidia.cubin import compile, is_same_build, read_image
from regfix.replay.nvidia.library import injection

__all__ = ["compile", "injection", "is_same_build", "read_image", "runs_on"]


def runs_on(target: Target, card: Target) -> bool:
    """Machine code also runs on the later cards of its generation."""
    built, present = (int(chip(each.name).removeprefix("sm_")) for each in (target, card))
    return built // 10 == present // 10 and built <= present
