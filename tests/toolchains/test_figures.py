"""Every field of a report, from the real compilers."""

import re
import subprocess
from pathlib import Path

import pytest
from support.toolbox import bench, write

from regfix.gpu.architectures import parse_target
from regfix.system import installs
from regfix.toolchains.amd.build import parse_assembly
from regfix.toolchains.logs import read_log

FIXTURES = Path(__file__).parent.parent / "fixtures/toolchains"
CUDA = (FIXTURES / "figures.cu").read_text()
HIP = "#include <hip/hip_runtime.h>\n" + CUDA
SYCL = FIXTURES / "figures_sycl.cpp"


def test_cuda(tmp_path):
    kernels = bench(write(tmp_path / "a.cu", CUDA), "sm_90").measure()
    calls, sine, indexed, staged = kernels.values()
    assert (calls.name, calls.symbol) == ("calls(float*, int)", "_Z5callsPfi")
    assert (calls.registers, calls.max_threads) == (32, 1024)
    assert calls.spill_bytes > 100, "the callee's spills"
    assert calls.code_bytes > indexed.code_bytes > staged.code_bytes > 0
    assert sine.scratch_bytes == sine.library_bytes == 40
    assert staged.work.loads == 2, "shared memory's are left out"
    assert calls.work.loads > 72, "a callee's count"
    assert (indexed.scratch_bytes, indexed.library_bytes, indexed.spill_bytes) == (400, 0, 0)
    assert staged.name == "void (anonymous namespace)::staged<128>(float*)"
    assert (staged.shared_bytes, staged.max_threads, sine.max_threads) == (16384, 128, None)


def test_hip_agrees_with_the_remarks(tmp_path, commands):
    hip = bench(write(tmp_path / "a.cpp", HIP), "gfx90a", flags=("-fgpu-rdc", "-Werror"))
    kernels = list(hip.measure().values())
    assert any("-fgpu-rdc" in note for note in hip.toolbox.notes)
    command = commands[-1][: commands[-1].index("-o")]
    remarks = ["-Rpass-analysis=kernel-resource-usage", "-o", "-", "-x", "hip", hip.unit.path]
    log = subprocess.run([*command, *remarks], capture_output=True, text=True, check=True).stderr
    fields = ("name", "registers", "agprs", "sgprs", "scratch_bytes", "shared_bytes")
    for ours, theirs in zip(kernels, read_log(log), strict=True):
        assert [getattr(ours, f) for f in fields] == [getattr(theirs, f) for f in fields]
        assert ours.compiler_waves == theirs.waves
    calls, sine, indexed, staged = kernels
    assert calls.spill_bytes > 0, "the callee saves registers"
    assert calls.code_bytes > sine.code_bytes > staged.code_bytes > 0
    assert indexed.scratch_bytes >= 400
    assert (staged.max_threads, sine.max_threads, sine.simd_width) == (128, None, 64)


def test_symbolic_comments_fall_back_on_the_metadata():
    assembly = (
        "\t.type\tk,@function\nk:\n; codeLenInByte = 96\n; NumVgprs: k.num_vgpr\n"
        "; Occupancy: occupancy(8, 8, 512)\n\t.amdgpu_metadata\n---\namdhsa.kernels:\n"
        "  - .agpr_count:     32\n    .args:\n      - .name:           p\n"
        "    .group_segment_fixed_size: 0\n    .max_flat_workgroup_size: 1024\n"
        "    .name:           k\n    .private_segment_fixed_size: 16\n    .sgpr_count:     40\n"
        "    .vgpr_count:     76\n    .wavefront_size: 64\n"
    )
    (kernel,) = parse_assembly(assembly, parse_target("gfx90a"))
    assert (kernel.registers, kernel.agprs, kernel.compiler_waves) == (44, 32, None)


@pytest.mark.parametrize("flags", [(), ("-rdc=true",)])
def test_symbols_do_not_change_with_the_view(tmp_path, flags):
    path = write(tmp_path / "a.cu", CUDA[CUDA.index("namespace {") :])
    cuda = bench(path, "sm_90", flags=flags)
    edited = {path: b"__device__ int first;\n" + path.read_bytes()}
    assert cuda.measure(edited) == cuda.measure()


def test_rdc_takes_the_linkers_registers(tmp_path):
    text = CUDA[: CUDA.index("__global__ void sine")].replace("__launch_bounds__(1024, 2)", "")
    linked = bench(write(tmp_path / "a.cu", text), "sm_90", flags=("-rdc=true",))
    assert linked.measure()["calls"].registers > 72
    text = "__device__ float far(float);\n__global__ void k(float* p) { *p = far(*p); }\n"
    alone = bench(write(tmp_path / "b.cu", text), "sm_90", flags=("-rdc", "true"))
    assert alone.measure()["k"].registers
    assert any("does not link alone" in note for note in alone.toolbox.notes)


def test_clang_as_the_cuda_compiler(tmp_path):
    clang = str(installs.installed("amd") / "conda/bin/clang++")
    path = write(tmp_path / "a.cu", CUDA[CUDA.index("__global__ void sine") :])
    compiler = (clang, "--no-default-config", "--gcc-toolchain=/usr")
    cuda = bench(path, "sm_80", compiler=compiler, flags=("--use_fast_math", "-Xcompiler", "-fPIC"))
    assert cuda.toolbox.compiler(cuda.unit, cuda.target).startswith("clang 19.")
    assert cuda.measure()["indexed"].scratch_bytes == 400


def test_hip_as_cuda(tmp_path):
    text = """#include <hip/hip_runtime.h>
    template <int A, int B> __global__ void k(float* p) { p[hipThreadIdx_x] = A + B; }
    int main() {
      float* p;
      if (hipMalloc(&p, 4) != hipSuccess) return 1;
      hipLaunchKernelGGL(HIP_KERNEL_NAME(k<1, 2>), dim3(1), dim3(1), 0, 0, p);
    }"""
    hip = bench(write(tmp_path / "a.cpp", text), "sm_90")
    assert list(hip.measure()) == ["void k<1, 2>"]
    assert any("as CUDA" in note for note in hip.toolbox.notes)


def test_sycl_on_intel(commands):
    sycl = bench(SYCL, "pvc", flags=("-DFOREIGN_CALL",), cache=False)
    kernels = sycl.measure()
    assert list(kernels) == ["Add<3>", "launch", "Named", "Indexed", "Calls"]
    assert [kernel.line for kernel in kernels.values()] == [3, 9, 10, 12, 22]
    assert {kernel.file for kernel in kernels.values()} == {str(SYCL)}
    indexed = kernels["Indexed"]
    assert (indexed.registers, indexed.grf_mode, indexed.compiler_waves) == (None, 128, 8)
    assert (indexed.scratch_per_lane, indexed.spill_bytes) == (600 * 4, 0)
    assert indexed.code_bytes > 0
    assert kernels["Calls"].scratch_bytes == 0
    assert any("only guesses" in note for note in sycl.toolbox.notes)

    assert sycl.measure({SYCL: SYCL.read_bytes() + b"\n"}) == kernels
    assert "-include-pch" in commands[-1]


def test_sycl_keeps_the_kernels_that_a_gpu_without_doubles_runs():
    sycl = bench(SYCL, "dg2", flags=("-DDOUBLES",))
    assert list(sycl.measure()) == ["Add<3>", "launch", "Named", "Indexed"]
    assert any("no double" in note for note in sycl.toolbox.notes)


@pytest.mark.parametrize("arch", ["gfx90a", "sm_90"])
def test_sycl_on_other_gpus(arch):
    kernels = bench(SYCL, arch).measure()
    assert list(kernels) == ["Add<3>", "launch", "Named", "Indexed"]
    assert all(kernel.registers and kernel.code_bytes for kernel in kernels.values())
    assert kernels["Indexed"].scratch_bytes >= 600 * 4


@pytest.mark.parametrize(("arch", "text"), [("gfx90a", HIP), ("sm_90", CUDA)], ids=["hip", "cuda"])
def test_live_registers_peak_in_the_loop(tmp_path, arch, text):
    text = re.sub(r"__noinline__|__launch_bounds__\(1024, 2\)", "", text)
    path = write(tmp_path / "a.cu", text[: text.index("__global__ void sine")])
    lines = {line.strip(): number for number, line in enumerate(text.splitlines(), 1)}
    loop = next(number for line, number in lines.items() if "(i + 7)" in line)
    gpu = bench(path, arch)
    kernel = gpu.measure()["calls"]
    profile = gpu.toolbox.live_registers(gpu.unit, gpu.target, kernel.symbol)
    assert {file for file, _ in profile} == {path}
    assert 72 <= profile[path, loop] <= kernel.registers
    assert gpu.toolbox.live_registers(gpu.unit, gpu.target, "absent") is None
