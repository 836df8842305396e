"""Builds files with the real compilers, as a user would and with no part of regfix between."""

import subprocess

from regfix.semantic.clang.headers import clang_cuda_flags
from regfix.system import installs


def nvcc():
    root = installs.wheel_cuda_roots()[0]
    return [root / "bin/nvcc", f"-L{root}/lib"]


def nvcc_12_4():
    return [installs.installed("cuda12") / "conda/bin/nvcc", "-ccbin", "g++"]


def clang_cuda():
    clang = installs.installed("amd") / "conda/bin/clang++"
    lent = clang_cuda_flags(installs.wheel_cuda_roots()[0])
    return [clang, "--no-default-config", "--gcc-toolchain=/usr", "-x", "cuda", "-O3", *lent]


def assert_builds_in_silence(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, ""), command
