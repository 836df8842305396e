"""Finding a compiler, speaking its flags, and ending it."""

import os
import threading
import time
from pathlib import Path

import pytest
from support.toolbox import bench, write

from regfix.errors import CompileError, MissingCompilerError
from regfix.gpu.targets import Dialect, Vendor
from regfix.project.unit import Unit
from regfix.semantic.clang.headers import vendor_include_flags
from regfix.system import installs
from regfix.system.cancel import CancelledError, cancelled_by
from regfix.toolchains.compiler import Family
from regfix.toolchains.find import choice
from regfix.toolchains.find.local_gpu import local_gpu
from regfix.toolchains.flags import for_family

CUDA = "__global__ void k(float* p) { *p = 1; }\n"
HIP = "#include <hip/hip_runtime.h>\n" + CUDA


def script(path, body):
    return str(write(path, f"#!/bin/sh\n{body}\n", executable=True))


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@pytest.fixture
def hanging(tmp_path):
    """An nvcc whose child hangs on hang.cu, and the file where that child's number goes."""
    nvcc, pid = installs.wheel_cuda_roots()[0] / "bin/nvcc", tmp_path / "pid"
    hang = f"sleep 600 & echo $! > {pid}.new; mv {pid}.new {pid}; wait"
    return script(
        tmp_path / "nvcc", f'case "$*" in *hang.cu*) {hang};; esac\nexec {nvcc} "$@"'
    ), pid


def test_a_timeout_ends_the_children_and_is_not_cached(tmp_path, hanging):
    compiler, pid = hanging
    path = write(tmp_path / "hang.cu", CUDA)
    cuda = bench(path, "sm_90", compiler=(compiler,))
    cuda.toolbox.compiler(cuda.unit, cuda.target)
    for _ in range(2):
        with pytest.raises(CompileError, match="timed out after 1 s"):
            bench(path, "sm_90", compiler=(compiler,), timeout=1).measure()
        wait_until(lambda: has_ended(int(pid.read_text())))
        pid.unlink()


def test_cancel(tmp_path, hanging):
    compiler, pid = hanging
    cuda = bench(write(tmp_path / "hang.cu", CUDA), "sm_90", compiler=(compiler,))
    cancelled = threading.Event()
    threading.Thread(target=lambda: (wait_until(pid.exists), cancelled.set())).start()
    for _ in range(2):
        with cancelled_by(cancelled), pytest.raises(CancelledError):
            cuda.measure()
    wait_until(lambda: has_ended(int(pid.read_text())))


def test_a_launcher_goes_before_each_compile(tmp_path):
    launcher = script(tmp_path / "srun", f'shift; echo "$@" >> {tmp_path}/log; exec "$@"')
    assert bench(write(tmp_path / "a.cu", CUDA), "sm_90", launcher=(launcher, "-n1")).measure()
    assert "a.cu" in (tmp_path / "log").read_text()


def test_the_users_rocm_comes_first_if_it_builds(tmp_path, monkeypatch):
    home = installs.installed("amd")
    real = (
        f"exec {home}/conda/bin/clang++ --no-default-config --gcc-toolchain=/usr "
        f'--rocm-path={home}/debian/usr --rocm-device-lib-path={home}/conda/lib/amdgcn/bitcode "$@"'
    )
    version = 'if [ "$1" = --version ]; then echo AMD clang version 99.0; exit; fi'
    monkeypatch.setenv("PATH", f"{tmp_path}/wrappers{os.pathsep}{os.environ['PATH']}")
    path = write(tmp_path / "a.cpp", HIP)

    script(tmp_path / "wrappers/hipcc", f"{version}\n{real}")
    hip = bench(path, "gfx90a")
    assert hip.toolbox.compiler(hip.unit, hip.target) == "AMD clang 99.0"

    script(tmp_path / "wrappers/hipcc", f"{version}\necho error: no device library; exit 1")
    hip = bench(path, "gfx90a")
    assert hip.toolbox.compiler(hip.unit, hip.target) != "AMD clang 99.0"
    assert any("hipcc: error: no device library" in note for note in hip.toolbox.notes)


@pytest.mark.parametrize(
    ("compiler", "message"),
    [(("absent-cc",), "cannot run absent-cc"), (("g++",), "neither nvcc nor a clang")],
)
def test_a_given_compiler_is_never_replaced(tmp_path, compiler, message):
    with pytest.raises(MissingCompilerError, match=message):
        bench(write(tmp_path / "a.cpp", HIP), "gfx90a", compiler=compiler).measure()


def test_with_no_compiler_it_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setenv("REGFIX_TOOLCHAINS_DIR", str(tmp_path))
    monkeypatch.setattr(installs, "own_rocm_roots", list)
    with pytest.raises(MissingCompilerError, match="scripts/install-toolchains amd"):
        bench(write(tmp_path / "a.cpp", HIP), "gfx90a").measure()


@pytest.mark.parametrize(
    ("family", "given", "expected"),
    [
        (Family.NVCC, "-Werror all-warnings -D A -std c++17 -I /a", "-DA -std=c++17 -I/a"),
        (Family.NVCC, "-rdc true -dlto -lcuda -Xptxas -O2", "-Xptxas -O2"),
        (Family.NVCC, "-ffast-math -std=gnu++20 -fgpu-rdc", "--use_fast_math -std=c++20"),
        (Family.NVCC, "-Xcompiler -Wall,-Werror", "-Xcompiler -Wall,-w"),
        (Family.CLANG, "-Werror -O2 -save-temps -mllvm -lsr-x", "-O2 -mllvm -lsr-x"),
        (Family.CLANG, "--expt-relaxed-constexpr -Xcompiler=-fPIC -use_fast_math", "-ffast-math"),
        (Family.CLANG, "-maxrregcount 40", "-Xcuda-ptxas --maxrregcount=40"),
        (Family.NVCC, "-lineinfo -maxrregcount=40", "-lineinfo -maxrregcount=40"),
    ],
)
def test_flags(family, given, expected):
    assert for_family(given.split(), family) == expected.split()


@pytest.mark.parametrize(
    ("dialect", "asked", "chosen", "noted"),
    [
        (Dialect.HIP, "gfx90a gfx942", "gfx90a gfx942", False),
        (Dialect.HIP, "sm_80 gfx942", "gfx942", True),
        (Dialect.HIP, "sm_80", "sm_80", False),
        (Dialect.CUDA, "sm_80 gfx942 pvc", "sm_80", True),
        (Dialect.CUDA, "gfx942", "sm_90", True),
        (Dialect.SYCL, "sm_80 gfx942 bmg", "sm_80 gfx942 bmg", False),
        (Dialect.SYCL, "", "pvc", True),
    ],
)
def test_each_unit_takes_the_targets_that_fit(monkeypatch, dialect, asked, chosen, noted):
    monkeypatch.setattr(choice, "local_gpu", lambda _: None)
    unit = Unit(Path("/a"), dialect, Path("/"), arch=tuple(asked.split()))
    targets, note = choice.choose_targets(unit)
    assert ([target.name for target in targets], bool(note)) == (chosen.split(), noted)


def test_local_gpus(tmp_path):
    for node, (simds, version) in enumerate([(0, 0), (4, 100306), (416, 90010)]):
        text = f"simd_count {simds}\ngfx_target_version {version}\n"
        write(tmp_path / f"class/kfd/kfd/topology/nodes/{node}/properties", text)
    write(tmp_path / "class/drm/renderD128/device/vendor", "0x8086\n")
    write(tmp_path / "class/drm/renderD128/device/device", "0x56a0\n")
    assert local_gpu(Vendor.AMD, tmp_path).name == "gfx90a"
    assert local_gpu(Vendor.INTEL, tmp_path).name == "dg2"
    assert local_gpu(Vendor.AMD, tmp_path / "none") is None


@pytest.mark.parametrize("dialect", Dialect)
def test_vendor_headers_are_found(dialect):
    assert vendor_include_flags(dialect) is not None
