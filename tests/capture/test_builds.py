"""What `regfix capture` records of a build, and what the other commands make of it."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import CUBE, HIP, PROGRAM, commit_all, database, git, lay_out, regfix
from support.toolbox import write

from regfix.gpu.architectures import parse_target
from regfix.gpu.targets import Dialect
from regfix.project.config import load_settings
from regfix.system.process import Runner
from regfix.toolchains.find.discovery import find_compiler

CAPTURED = ".regfix/compile_commands.json"
NEEDS_FLAGS = '#include "stride.h"\n' + CUBE.replace("in[threadIdx.x]", "in[threadIdx.x * STRIDE]")
STRIDE = "#define STRIDE (2 * FROM_BUILD)\n"


def real(dialect, arch):
    compiler = find_compiler(dialect, parse_target(arch), (), (), Runner(300))[0].candidate
    return shlex.join([*compiler.command, *compiler.flags])


@pytest.fixture(scope="module")
def nvcc():
    return real(Dialect.CUDA, "sm_80")


def capture(folder, script):
    command = [*PROGRAM, "capture", "--", "sh", "-ec", script]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")


def entries(folder):
    """Each as its file and its arguments."""
    listed = json.loads((folder / CAPTURED).read_text(errors="surrogateescape"))
    return [(os.path.relpath(each["file"], folder), each["arguments"]) for each in listed]


def stand_ins(folder, **bodies):
    """Programs in `bin`, for the tests that only ask which command line is recorded."""
    for name, body in bodies.items():
        write(folder / "bin" / name, f"#!/usr/bin/env sh\n{body}\n", executable=True)


def test_from_a_parallel_make_to_a_patch_that_builds(tmp_path):
    write(
        tmp_path / "rocm/hipcc",
        f'#!/bin/sh -e\n{real(Dialect.HIP, "gfx942")} -x hip "$@"\n',
        executable=True,
    )
    makefile = """
all: k.o host.o
k.o: src/k.cpp ; rocm/hipcc -O3 --offload-arch=gfx942 -Iinclude -DFROM_BUILD=1 -c $< -o $@
host.o: src/host.cpp ; c++ -MM $< && c++ -c $< -o $@
"""
    files = {"src/k.cpp": HIP + NEEDS_FLAGS, "src/host.cpp": "int n;\n", "include/stride.h": STRIDE}
    lay_out(tmp_path, {"Makefile": makefile, "compile_commands.json": "theirs", **files})

    done = capture(tmp_path, "make -j2")
    assert done.returncode == 0, done.stderr
    assert done.stderr == f"note: Recorded 1 GPU file and 1 for the host in {CAPTURED}.\n"
    programs = [(file, words[0]) for file, words in entries(tmp_path)]
    assert programs == [
        ("src/host.cpp", shutil.which("c++")),
        ("src/k.cpp", f"{tmp_path}/rocm/hipcc"),
    ]
    assert (tmp_path / "compile_commands.json").read_text() == "theirs"
    assert "up to date, clean it" in capture(tmp_path, "make -j2").stderr

    done = regfix(tmp_path, "apply", "src", "--select", "pow-integer", "--output-format", "json")
    assert [figures["target"] for figures in done.json["kernels"][0]["after"]] == ["gfx942"]
    assert "pow" not in (tmp_path / "src/k.cpp").read_text()
    assert "Recorded 1 GPU file in" in capture(tmp_path, "make").stderr


def test_a_build_in_a_folder_that_it_removes(tmp_path, nvcc):
    """As pip's: an absolute compiler, and neither the folder nor the response file lasts."""
    name = os.fsdecode(b"caf\xe9 'k'.cu")
    lay_out(tmp_path, {name: "", "k.cu": NEEDS_FLAGS, "my include/stride.h": STRIDE})
    script = f"""
        mkdir -p temp; cd temp; echo '-I"../my include" -DFROM_BUILD=1' > flags
        env -i PATH="$PATH" {nvcc} --options-file flags -arch=sm_80 -c ../k.cu
        cc -x c -c ../caf*.cu; cd ..; rm -r temp
    """
    assert capture(tmp_path, script).returncode == 0
    assert [file for file, _ in entries(tmp_path)] == [name, "k.cu"]
    done = regfix(tmp_path, "report", "k.cu", "--output-format", "json")
    assert done.json["kernels"][0]["before"][0]["target"] == "sm_80", done.err

    shutil.rmtree(tmp_path / "my include")
    assert "capture are gone (my include)" in regfix(tmp_path, "report", "k.cu").err


def test_cmakes_trial_compiles_are_left_out(tmp_path):
    project = "cmake_minimum_required(VERSION 3.25)\nproject(app C)\nadd_library(app a.c)\n"
    lay_out(tmp_path, {"CMakeLists.txt": project, "a.c": "int a;\n", "k.cu": ""})
    stand_ins(tmp_path, nvcc="")
    cmake = Path(sys.executable).with_name("cmake")
    capture(tmp_path, f"{cmake} -B build; {cmake} --build build; bin/nvcc -c k.cu")
    assert [file for file, _ in entries(tmp_path)] == ["a.c", "k.cu"]


def test_the_outermost_gpu_compile_is_recorded_once(tmp_path):
    names = ("a.cpp", "b.cpp", "c.cu", "d.cu", "e.cu", "f.cpp", "inner.cpp")
    lay_out(tmp_path, dict.fromkeys(names, ""))
    stand_ins(
        tmp_path,
        nvcc="case $* in *-c*) gcc -c inner.cpp; esac",
        nvcc_wrapper='exec nvcc -x cu "$@"',
        mpicxx='hipcc -Impi "$@"',
        mpicc='gcc -Impi "$@"',
        unknown='shift; nvcc_wrapper "$@"',
        **dict.fromkeys(("gcc", "hipcc", "ccache"), ""),
    )
    script = """
        PATH=$PWD/bin:$PATH
        unknown g++ -c a.cpp; mpicxx -c b.cpp; ccache nvcc -c c.cu; mpicc -DHOST -c f.cpp
        nvcc d.cu e.cu x.o -o app; nvcc -E c.cu; nvcc x.o -o app; cat c.cu
    """
    capture(tmp_path, script)
    assert [(file, shlex.join(words)) for file, words in entries(tmp_path)] == [
        ("a.cpp", f"{tmp_path}/bin/nvcc_wrapper -c a.cpp"),
        ("b.cpp", f"{tmp_path}/bin/hipcc -Impi -c b.cpp"),
        ("c.cu", f"{tmp_path}/bin/nvcc -c c.cu"),
        ("d.cu", f"{tmp_path}/bin/nvcc d.cu -o app"),
        ("e.cu", f"{tmp_path}/bin/nvcc e.cu -o app"),
        ("f.cpp", f"{tmp_path}/bin/mpicc -DHOST -c f.cpp"),
    ]


def test_a_later_capture_adds_and_replaces_even_if_it_fails(tmp_path):
    lay_out(tmp_path, dict.fromkeys(("a.cu", "b.cu", "c.cu", "old.cu"), ""))
    stand_ins(tmp_path, nvcc="")
    capture(tmp_path, "for f in a b old; do bin/nvcc -DFIRST -c $f.cu; done")
    script = "rm old.cu; bin/nvcc -DX b.cu -o x; bin/nvcc -DY b.cu -o y; bin/nvcc -DZ c.cu; exit 3"
    done = capture(tmp_path, script)
    assert done.returncode == 3
    assert "beside 1 captured earlier" in done.stderr and "files may be missing" in done.stderr
    found = [(file, words[1]) for file, words in entries(tmp_path)]
    assert found == [("a.cu", "-DFIRST"), ("b.cu", "-DX"), ("b.cu", "-DY"), ("c.cu", "-DZ")]


def test_what_the_build_removed_is_named(tmp_path):
    lay_out(tmp_path, {"k.cu": "", "copy/k.cu": "", "env/torch.h": ""})
    stand_ins(tmp_path, nvcc="")
    script = "bin/nvcc -Ienv -Inever k.cu; bin/nvcc copy/k.cu; rm -r env copy; bin/nvcc @lost k.cu"
    done = capture(tmp_path, script)
    assert done.returncode == 0 and "not recorded: lost: no such file" in done.stderr
    assert "since removed (copy/k.cu)" in done.stderr
    assert "that it used (env)" in done.stderr and "--no-build-isolation" in done.stderr
    assert [file for file, _ in entries(tmp_path)] == ["k.cu"]


@pytest.fixture
def captured(tmp_path):
    folder = lay_out(tmp_path / "project", {"k.cu": CUBE})
    stand_ins(folder, nvcc=f"touch {tmp_path}/ran")
    capture(folder, "bin/nvcc -c k.cu")
    (tmp_path / "ran").unlink()
    return folder


def test_it_is_the_default_and_outlasts_clean(captured):
    assert "Kept the capture" in regfix(captured, "clean").out
    assert load_settings(captured).build_path == captured / CAPTURED
    assert "other/compile_commands.json: no" in regfix(captured, "report", ".", "-p", "other").err
    lay_out(captured, {"regfix.toml": 'build-path = "build"'})
    assert load_settings(captured).build_path == captured / "build"
    assert "`build-path` in regfix.toml comes first" in capture(captured, "bin/nvcc k.cu").stderr


def test_check_runs_no_program_of_it(captured):
    assert regfix(captured, "check", ".").status == 1
    assert not (captured.parent / "ran").exists()


@pytest.mark.parametrize("how", ["copied", "committed", "damaged"])
def test_one_that_is_not_this_folders_own_is_neither_run_nor_lost(captured, how):
    if how == "copied":
        captured = shutil.copytree(captured, captured.with_name("copy"))
    elif how == "committed":
        commit_all(captured)
        git(captured, "add", "--force", ".regfix")
    else:
        (captured / CAPTURED).write_text("[{")
    before = (captured / CAPTURED).read_bytes()
    regfix(captured, "report", "k.cu", "--arch", "sm_80")
    done = capture(captured, "bin/nvcc -c k.cu")
    assert done.returncode == 2 and "move it away" in done.stderr
    assert not (captured.parent / "ran").exists()
    assert (captured / CAPTURED).read_bytes() == before


def test_an_error_names_the_database_that_lies_unused(tmp_path, nvcc):
    lay_out(tmp_path, {"k.cu": NEEDS_FLAGS, "include/stride.h": STRIDE})

    def last_line(*options):
        return regfix(tmp_path, "report", "k.cu", "--arch=sm_80", *options).err.splitlines()[-1]

    assert "regfix capture -- make" in last_line()
    database(tmp_path, ("k.cu", nvcc))
    assert last_line() == "compile_commands.json was not used; `-p .` takes the flags from it."
    database(tmp_path / "build", ("../k.cu", nvcc))
    assert "`-p build`" in last_line()
    assert "-p" not in last_line("-p", "build")
