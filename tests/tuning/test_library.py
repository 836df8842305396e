"""The injected library, and the programs of the GPU tests, as far as they go with no GPU."""

import ctypes
import subprocess
from pathlib import Path

import pytest
from support.builds import nvcc

from regfix.errors import MissingCompilerError
from regfix.gpu.architectures import parse_target
from regfix.gpu.targets import Dialect
from regfix.project.project import Project
from regfix.project.settings import Settings
from regfix.project.unit import Unit
from regfix.replay import nvidia
from regfix.toolchains.toolbox import Toolbox

SM90 = parse_target("sm_90")
PROGRAMS = Path(__file__).parents[1] / "fixtures/replay"


def with_nvcc(folder, path, *flags):
    unit = Unit(path, Dialect.CUDA, folder, flags, (str(nvcc()[0]),))
    return Toolbox(Project(folder, Settings())), unit, SM90


def test_it_builds_once_and_is_idle_without_regfix(tmp_path, commands):
    first = nvidia.injection(*with_nvcc(tmp_path, tmp_path / "k.cu"), tmp_path)
    commands.clear()
    again = nvidia.injection(*with_nvcc(tmp_path, tmp_path / "k.cu"), tmp_path)
    assert first.environment == again.environment
    assert not any("-shared" in command for command in commands)
    assert list(first.helpers.instructions) == ["regfix_compare"]
    assert ctypes.CDLL(first.environment["CUDA_INJECTION64_PATH"]).InitializeInjection() == 1


def test_a_toolkit_without_cupti_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("regfix.replay.nvidia.library._LAYOUTS", ())
    with pytest.raises(MissingCompilerError, match=r"needs CUPTI.*regfix\[cuda\]"):
        nvidia.injection(*with_nvcc(tmp_path, tmp_path / "k.cu"), tmp_path)


@pytest.mark.parametrize("flags", [(), ("-rdc=true",)])
def test_variables_keep_their_names_in_an_edited_file(tmp_path, flags):
    path = PROGRAMS / "features.cu"
    views = ({}, {path: b"// Another text.\n" + path.read_bytes()})
    first, second = (nvidia.compile(*with_nvcc(tmp_path, path, *flags), view) for view in views)
    names = first[0].code.image.variables.keys()
    assert names == second[0].code.image.variables.keys()
    assert all(
        any(word in name for name in names) for word in ("scale", "total", "before", "calls")
    )
    assert not any(kernel.code.obstacle for kernel in first)


def test_the_programs_of_the_gpu_tests_compile(tmp_path):
    sources = sorted(PROGRAMS.glob("*.cu"))
    assert sources
    subprocess.run([*nvcc(), "-arch=sm_90", "-ptx", *sources], cwd=tmp_path, check=True)
