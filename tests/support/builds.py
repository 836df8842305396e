"""Builds files with the real compilers, as a user would and with no part of regfix between."""

import subprocess

from regfix.semantic.clang.headers import CLANG_CUDA_STAND_INS
from regfix.system import installs


def nvcc():
    root = installs.wheel_cuda_roots()[0]
    return [root / "bin/nvcc", f"-L{root}/lib"]


def nvcc_12_4():
    return [installs.installed("cuda12") / "conda/bin/nvcc", "-ccbin", "g++"]


def clang():
    program = installs.installed("amd") / "conda/bin/clang++"
    return [program, "--no-default-config", "--gcc-toolchain=/usr", "-O3"]


def clang_cuda():
    """With CUDA 12.4, since clang 19 cannot drive a later `fatbinary`."""
    home = installs.installed("cuda12") / "conda"
    toolkit = (f"--cuda-path={home}/targets/x86_64-linux", f"-B{home}/bin")
    quiet = ("-idirafter", CLANG_CUDA_STAND_INS, "-Wno-unknown-cuda-version")
    return [*clang(), "-x", "cuda", *toolkit, *quiet]


def assert_builds_in_silence(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert (done.returncode, said) == (0, ""), f"{command}\n{said}"


def assert_every_compiler_takes(folder, name):
    for command in (
        [*nvcc_12_4(), "-arch=sm_60"],
        [*nvcc_12_4(), "-arch=sm_90"],
        [*clang_cuda(), "--offload-arch=sm_90", "-Wall"],
        [*nvcc(), "-arch=sm_89"],
    ):
        assert_builds_in_silence(folder, *command, "-c", name, "-o", "out.o")
