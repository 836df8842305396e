import json
import shlex
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.command import CUBE, database, lay_out

from regfix.errors import RegfixError
from regfix.project.command import parse_command, split_words
from regfix.project.config import load_settings
from regfix.project.project import Project
from regfix.project.settings import Settings


def built(root, commands, files, **settings):
    entries = [
        {"directory": str(root / "build"), "file": f"../{name}", "command": f"{line} -c ../{name}"}
        for name, line in commands
    ]
    lay_out(root, files | {"build/compile_commands.json": json.dumps(entries)})
    return Project(root, Settings(build_path=root / "build", **settings))


def test_an_nvcc_line_as_cmake_writes_it(tmp_path):
    line = (
        '/usr/bin/ccache /cuda/bin/nvcc -forward-unknown-to-host-compiler -DNAME=\\"a\\ b\\" '
        '--options-file CMakeFiles/k.dir/includes_CUDA.rsp -O3 "--generate-code=arch=compute_80,'
        'code=[compute_80,sm_80]" -gencode arch=compute_90,code=compute_90 -Xcompiler -MD,-fPIC '
        "-MD -MT k.o -MF k.o.d -x cu -rdc=true -o k.o"
    )
    options = '-I"../my include" -isystem=/opt/lib'
    files = {"k.cu": CUBE, "build/CMakeFiles/k.dir/includes_CUDA.rsp": options}
    unit = built(tmp_path, [("k.cu", line)], files).unit(tmp_path / "k.cu")
    assert (unit.compiler, unit.arch) == (("/cuda/bin/nvcc",), ("sm_80", "sm_90"))
    assert unit.directory == tmp_path / "build"
    assert unit.flags == (
        *("-forward-unknown-to-host-compiler", '-DNAME="a b"', f"-I{tmp_path}/my include"),
        *("-isystem", "/opt/lib", "-O3", "-Xcompiler", "-fPIC", "-rdc=true"),
    )


@pytest.mark.parametrize(
    ("line", "dialect", "arch", "flags"),
    [
        ("env A=1 clang++ -xhip @more.rsp", "hip", "gfx90a:xnack+ gfx942", "-fgpu-rdc"),
        ("hipcc --amdgpu-target=gfx908", "hip", "gfx908", ""),
        ("nvcc -arch sm_90a -dc", "cuda", "sm_90a", "-rdc=true"),
        ("nvcc_wrapper -arch=sm_90", "cuda", "sm_90", ""),
        (
            "kokkos_launch_compiler nvcc_wrapper c++ c++ -DKOKKOS_DEPENDENCE -arch=sm_80",
            "cuda",
            "sm_80",
            "-DKOKKOS_DEPENDENCE",
        ),
        ("kokkos_launch_compiler nvcc_wrapper c++ c++ -O2", None, "", "-O2"),
        ("c++ -DKOKKOS_DEPENDENCE -arch=sm_80", "cuda", "sm_80", "-ccbin c++ -DKOKKOS_DEPENDENCE"),
        ("nvcc -arch=native", "cuda", "", ""),
        ("icpx -fsycl -fsycl-targets=intel_gpu_pvc,amd_gpu_gfx90a", "sycl", "gfx90a pvc", "-fsycl"),
        (
            "icpx -fsycl -Xs '-device pvc,dg2 -options -g'",
            "sycl",
            "pvc dg2",
            "-fsycl -Xs '-options -g'",
        ),
        ("g++ -x c++ -include cmath", None, "", "-include cmath"),
    ],
)
def test_targets_and_language_are_taken_out_of_the_flags(tmp_path, line, dialect, arch, flags):
    lay_out(tmp_path, {"more.rsp": "--offload-arch=gfx90a:xnack+,gfx942\r\n-fgpu-rdc"})
    command = parse_command([*shlex.split(line), "k.cpp"], tmp_path, tmp_path / "k.cpp")
    assert (command.dialect, command.arch) == (dialect, tuple(arch.split()))
    assert command.flags == tuple(shlex.split(flags))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text("a \n\\\"'#", max_size=12))
def test_words_are_split_as_by_a_shell(line):
    try:
        expected = shlex.split(line)
    except ValueError:
        with pytest.raises(ValueError, match="No "):
            split_words(line)
    else:
        assert split_words(line) == expected


def test_a_header_is_measured_in_each_configuration_that_builds_it_for_a_gpu(tmp_path):
    include = "#include <k.h>"
    files = {"inc/k.h": CUBE, "a.cpp": include, "host.cpp": include, "unbuilt.cu": include}
    hip = "clang++ -x hip -I../inc"
    commands = [("a.cpp", f"{hip} -DA"), ("a.cpp", f"{hip} -DB"), ("host.cpp", "g++ -I../inc")]
    project = built(tmp_path, commands, files, arch=("gfx942",), flags=("-g",))
    units = project.units(tmp_path / "inc/k.h")
    assert [(unit.path.name, unit.flags[1:], unit.arch) for unit in units] == [
        ("a.cpp", ("-DA", "-g"), ("gfx942",)),
        ("a.cpp", ("-DB", "-g"), ("gfx942",)),
    ]
    assert project.unit(tmp_path / "inc/k.h").flags == units[0].flags


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "CMAKE_EXPORT_COMPILE_COMMANDS"),
        ({"compile_commands.json": "[{"}, "not valid JSON"),
        ({"compile_commands.json": '[{"file": "k.cu"}]'}, "each with `directory`"),
    ],
)
def test_a_bad_database_is_named(tmp_path, files, message):
    with pytest.raises(RegfixError, match=message):
        Project(lay_out(tmp_path, files), Settings(build_path=tmp_path))


def test_a_bad_command_fails_only_its_own_file(tmp_path):
    files = {"a.cu": CUBE, "b.cu": CUBE, "c.cu": CUBE, "build/loop": "@loop"}
    project = built(
        tmp_path, [("a.cu", "nvcc @gone"), ("b.cu", "nvcc @loop"), ("c.cu", "nvcc")], files
    )
    for name, message in [("a.cu", "gone: no such file"), ("b.cu", "without end")]:
        with pytest.raises(RegfixError, match=message):
            project.units(tmp_path / name)
    assert len(project.mentions("cube")) == 3
    assert project.units(tmp_path / "c.cu")[0].compiler == ("nvcc",)


def test_flags_by_path_come_after_the_projects_and_before_the_command_lines(tmp_path):
    config = """
        flags = ["-DALL"]
        [paths."old/"]
        flags = ["-Iold/inc", "@old/more.rsp"]
        [paths."*.cu"]
        flags = ["-DCU"]
    """
    files = {"old/a.cu": '#include "a.h"\n' + CUBE, "old/inc/a.h": "", "b.cu": CUBE, "c.hip": CUBE}
    lay_out(tmp_path, {"regfix.toml": config, "old/more.rsp": "-arch=sm_80", **files})
    database(tmp_path, ("old/a.cu", "nvcc -DBUILD -arch=sm_90"))
    settings = replace(load_settings(tmp_path), build_path=tmp_path, trailing_flags=("-DLAST",))
    project = Project(tmp_path, settings)
    a, b, c = (project.unit(tmp_path / name) for name in ("old/a.cu", "b.cu", "c.hip"))
    assert a.flags == ("-DBUILD", "-DALL", f"-I{tmp_path}/old/inc", "-DCU", "-DLAST")
    assert (a.arch, b.arch, a.headers) == (("sm_80",), ("sm_90",), (tmp_path / "old/inc/a.h",))
    assert (b.flags[2:], c.flags[2:]) == (("-DCU", "-DLAST"), ("-DLAST",))
    # Plans and remembered searches rest on these.
    assert {tmp_path / "regfix.toml", tmp_path / "old/more.rsp"} <= {*project.settings_files()}
