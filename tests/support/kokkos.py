"""The real Kokkos headers for each back end, and programs run on its OpenMP one."""

import os
import subprocess

from regfix.system.installs import toolchains_folder

from .rules import program_of

HOME = toolchains_folder() / "kokkos"
WRAPPER = HOME / "debian/usr/bin/nvcc_wrapper"
_COMMON = ("-std=c++20", "-O3", "-DNDEBUG")
HIP_FLAGS = (*_COMMON, f"-I{HOME}/hip")
CUDA_FLAGS = (
    *_COMMON, "-extended-lambda", "-expt-relaxed-constexpr", "-arch=sm_90",
    "-isystem", str(HOME / "cuda"),
)  # fmt: skip


def kokkos_program(folder, source, back_end="hip", **settings):
    given = (
        {"flags": HIP_FLAGS, "arch": ("gfx90a",)} if back_end == "hip" else {"flags": CUDA_FLAGS}
    )
    text = f"#include <Kokkos_Core.hpp>\n{source}"
    return program_of(folder, text, name="kernels.cpp", **given, **settings)


def by_label(program):
    return {label: k for k in program.kernels for label in program.language.labels(k)}


def run_on_host(source, *arguments):
    """What it prints."""
    libraries, program = HOME / "debian/usr/lib/x86_64-linux-gnu", source.with_suffix("")
    build = ["g++", "-std=c++20", "-fopenmp", "-isystem", HOME / "debian/usr/include/kokkos"]
    link = [libraries / "libkokkoscore.so", "-Wl,--allow-shlib-undefined"]
    subprocess.run([*build, source, *link, "-o", program], check=True)
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    threads = {"OMP_NUM_THREADS": "1", "OMP_PROC_BIND": "false"}
    command = [*loader, program, *arguments]
    return subprocess.check_output(command, env=os.environ | threads, text=True)
