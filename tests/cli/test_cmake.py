"""From a real CMake build to an applied patch."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import HIP, lay_out, regfix

from regfix.gpu.architectures import parse_target
from regfix.gpu.targets import Dialect
from regfix.system.process import Runner
from regfix.toolchains.find.discovery import find_compiler

CMAKE = Path(sys.executable).with_name("cmake")
KERNEL = """\
#pragma once
template <typename T> __global__ void cube(T* out, const T* in) {
    T x = in[threadIdx.x * STRIDE];
    out[threadIdx.x] = pow(x, 3.0);
}
"""
MAIN = "#include <app/cube.h>\nvoid run(double* a, double* b) { cube<<<1, 64>>>(a, b); }\n"
TARGET = """
add_library(app OBJECT src/{source})
target_include_directories(app PRIVATE "my include")
target_compile_definitions(app PRIVATE STRIDE=2)
"""
CUDA_PROJECT = """
project(app CUDA)
set(CMAKE_CUDA_ARCHITECTURES 80)
set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)
"""
# As most HIP projects do, and as needs no ROCm runtime: the HIP compiler builds the C++.
HIP_PROJECT = """
project(app CXX)
add_compile_options(-xhip --offload-arch=gfx942 -fgpu-rdc {flags})
"""


@pytest.mark.parametrize(
    ("dialect", "arch", "language", "source", "project"),
    [
        (Dialect.CUDA, "sm_80", "CUDA", "main.cu", CUDA_PROJECT),
        (Dialect.HIP, "gfx942", "CXX", "main.cpp", HIP_PROJECT),
    ],
    ids=["cuda", "hip"],
)
def test_a_kernel_in_a_header_is_patched(tmp_path, dialect, arch, language, source, project):
    compiler = find_compiler(dialect, parse_target(arch), (), (), Runner(300))[0].candidate
    head = project.format(flags=f'"SHELL:{shlex.join(compiler.flags)}"')
    files = {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.25)"
        + head
        + TARGET.format(source=source),
        "regfix.toml": 'launches = "all-here"',
        "my include/app/cube.h": KERNEL,
        f"src/{source}": HIP * (dialect is Dialect.HIP) + MAIN,
    }
    settings = {
        f"{language}_COMPILER": compiler.command[0],
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
        "EXPORT_COMPILE_COMMANDS": "ON",
        "BUILD_TYPE": "Release",
    }
    configure = [CMAKE, "-B", "build", *(f"-DCMAKE_{k}={v}" for k, v in settings.items())]
    subprocess.run(configure, cwd=lay_out(tmp_path, files), check=True)

    options = ("-p", "build", "--select", "pow-integer", "--output-format", "json")
    done = regfix(tmp_path, "apply", "my include", *options)
    assert done.status == 0, done.err
    [kernel] = done.json["kernels"]
    assert (kernel["file"], kernel["verdict"]) == ("my include/app/cube.h", "confirmed")
    assert [figures["target"] for figures in kernel["after"]] == [arch]
    assert "pow" not in (tmp_path / "my include/app/cube.h").read_text()
