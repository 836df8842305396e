import itertools
import shlex
import subprocess
from dataclasses import replace

import pytest
from support.toolbox import bench, write

from regfix.errors import RegfixError
from regfix.gpu.architectures import NVIDIA, known_targets, multiprocessors, parse_target
from regfix.gpu.occupancy import occupancy, staircase
from regfix.gpu.resources import Limiter, Occupancy, Resources
from regfix.project.command import parse_flags
from regfix.system import installs

ORACLE = """#include <cuda_occupancy.h>
#include <cstdio>
int main() {
  int sm, threads, pool, reserve, registers, block, shared;
  while (scanf("%d%d%d%d%d%d%d", &sm, &threads, &pool, &reserve, &registers, &block, &shared) > 0) {
    cudaOccDeviceProp gpu;
    gpu.computeMajor = sm / 10, gpu.computeMinor = sm % 10, gpu.numSms = 1, gpu.warpSize = 32;
    gpu.maxThreadsPerBlock = 1024, gpu.maxThreadsPerMultiprocessor = threads;
    gpu.regsPerMultiprocessor = 65536, gpu.regsPerBlock = sm == 53 || sm == 62 ? 32768 : 65536;
    gpu.sharedMemPerBlock = 48 * 1024, gpu.sharedMemPerMultiprocessor = pool;
    gpu.sharedMemPerBlockOptin = pool - reserve, gpu.reservedSharedMemPerBlock = reserve;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers, kernel.sharedSizeBytes = shared;
    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, block, 0)) return 1;
    printf("%d\\n", result.activeBlocksPerMultiprocessor * ((block + 31) / 32));
  }
}"""


def kernel(arch, registers, **fields):
    width = 64 if arch.startswith("gfx9") else 32
    return Resources(parse_target(arch), "k", "k", registers, simd_width=width, **fields)


@pytest.mark.parametrize("is_old", [False, True])
def test_nvidia_agrees_with_cuda_occupancy_h(tmp_path, is_old):
    old = installs.installed("cuda12") / "conda/targets/x86_64-linux"
    include = (old if is_old else installs.wheel_cuda_roots()[0]) / "include"
    cards = [name for name in NVIDIA if (int(name[3:]) < 70) == is_old]
    source = write(tmp_path / "oracle.cpp", ORACLE)
    subprocess.run(["g++", "-I", include, source, "-o", tmp_path / "oracle"], check=True)
    sizes = ((16, 32, 33, 41, 64, 65, 80, 97, 129, 169, 255), (32, 96, 100, 256, 640, 1024))
    cases = list(itertools.product(cards, *sizes, (0, 5000, 16384, 49152)))
    lines = [
        f"{arch[3:]} {gpu.max_warps * 32} {gpu.shared_bytes} {gpu.shared_reserve} "
        + " ".join(map(str, figures))
        for arch, *figures in cases
        for gpu in [NVIDIA[arch]]
    ]
    said = subprocess.check_output([tmp_path / "oracle"], input="\n".join(lines), text=True)
    for (arch, registers, block, shared), warps in zip(cases, said.split(), strict=True):
        ours = occupancy(kernel(arch, registers, shared_bytes=shared), block).waves
        assert ours == int(warps), (arch, registers, block, shared)


def pinned(name, register, attributes="", body=""):
    return (
        f'extern "C" __attribute__((global)) {attributes} void {name}(int* p) '
        f'{{ asm volatile("" ::: {register}); {body} }}\n'
    )


@pytest.mark.parametrize(
    "arch",
    [
        *("gfx906", "gfx908", "gfx90a", "gfx90c", "gfx942", "gfx1010", "gfx1012", "gfx1030"),
        *("gfx1033", "gfx1100", "gfx1152", "gfx1201"),
    ],
)
def test_amd_agrees_with_the_compiler(tmp_path, arch):
    bound = "__attribute__((amdgpu_flat_work_group_size(1, 256)))"
    text = "".join(pinned(f"v{n}", f'"v{n}"', bound) for n in range(3, 256, 4))
    text += "".join(pinned(f"s{n}", f'"s{n}"', bound) for n in range(70, 100, 3))
    text += "".join(pinned(f"free{n}", f'"v{n}"') for n in (10, 40, 60))
    for words in (1000, 4096, 9000):
        use = f"__attribute__((shared)) volatile int s[{words}]; *p = s[*p];"
        text += pinned(f"shared{words}", '"v1"', bound, use)
    if arch in ("gfx908", "gfx90a", "gfx942"):
        text += "".join(pinned(f"a{n}", f'"v40", "a{n}"', bound) for n in (3, 50, 120, 250))
    path = write(tmp_path / "a.hip", text)
    kernels = bench(path, arch, flags=("-nogpuinc", "-nogpulib")).measure()
    assert len(kernels) > 75
    for resources in kernels.values():
        ours = occupancy(replace(resources, compiler_waves=None), None).waves
        # RDNA's blocks of eight waves fill a SIMD two at a time, which the compiler ignores.
        slack = 1 if resources.simd_width == 32 and resources.compiler_waves % 2 else 0
        assert resources.compiler_waves - slack == ours, resources.name


def test_the_next_step():
    lbm = kernel("gfx90a", 104, sgprs=100, compiler_waves=4)
    assert occupancy(lbm, None) == Occupancy(4, 8, Limiter.REGISTERS, shed=8, next_waves=5)
    assert occupancy(lbm, 512) == Occupancy(4, 8, Limiter.REGISTERS, shed=24, next_waves=6)
    steps = [(64, 8), (72, 7), (80, 6), (96, 5), (128, 4), (168, 3), (256, 2), (512, 1)]
    assert staircase(lbm, None) == steps
    assert occupancy(kernel("sm_90", 112), None) == Occupancy(16, 64, Limiter.REGISTERS, 16, 20)


@pytest.mark.parametrize(
    ("resources", "block", "waves", "limiter"),
    [
        (kernel("gfx90a", 20), 256, 8, Limiter.NONE),
        (kernel("gfx90a", 20, sgprs=104), None, 7, Limiter.SGPRS),
        (kernel("gfx90a", 104, shared_bytes=16384), 256, 4, Limiter.SHARED),
        (kernel("gfx90a", 20, shared_bytes=65536), 64, 0.25, Limiter.SHARED),
        (kernel("gfx90a", 20), 768, 6, Limiter.BLOCK_SIZE),
        (kernel("gfx90a", 20, compiler_waves=2, max_threads=256), None, 2, Limiter.ATTRIBUTE),
        (kernel("sm_90", 20), 32, 32, Limiter.BLOCK_SIZE),
        (kernel("sm_90", 20, max_threads=32), None, 32, Limiter.BLOCK_SIZE),
        (kernel("pvc", None, grf_mode=256, compiler_waves=4), None, 4, Limiter.GRF_MODE),
        (kernel("tgllp", None, grf_mode=128, compiler_waves=7), None, 7, Limiter.NONE),
    ],
)
def test_limits_that_fewer_registers_would_not_lift(resources, block, waves, limiter):
    found = occupancy(resources, block)
    assert (found.waves, found.limiter, found.shed) == (waves, limiter, None)


@pytest.mark.parametrize(
    ("arch", "used", "blocks"),
    [("gfx90a", 10900, 5), ("gfx950", 10240, 16), ("gfx950", 10241, 14), ("gfx1100", 13000, 9)],
)
def test_lds_is_given_in_whole_granules(arch, used, blocks):
    resources = kernel(arch, 20, shared_bytes=used)
    assert occupancy(resources, resources.simd_width).waves == blocks / 4


@pytest.mark.parametrize(
    ("flags", "names"),
    [
        ("-arch=sm_50 -gencode arch=compute_62,code=sm_62 -arch=sm_101a", "sm_50 sm_62 sm_101a"),
        ("--offload-arch=gfx90c,gfx1153,gfx1012:xnack-", "gfx90c gfx1153 gfx1012:xnack-"),
        ("--offload-arch=gfx10-3-generic,gfx11-generic", "gfx10-3-generic gfx11-generic"),
        ("-fsycl-targets=intel_gpu_bmg_g21,intel_gpu_lnl_m", "bmg lnl"),
        ("-fsycl-targets=spir64_gen -Xs '-device acm-g10,12.60.7,0xe20b'", "dg2 pvc bmg"),
    ],
)  # fmt: skip
def test_the_spellings_that_builds_use(tmp_path, flags, names):
    targets = known_targets(parse_flags(shlex.split(flags), tmp_path).arch)
    assert [target.name for target in targets] == names.split()


def test_target_names():
    assert multiprocessors(parse_target("sm_90a")) == 132
    assert multiprocessors(parse_target("gfx90a:sramecc+:xnack-")) == 104
    with pytest.raises(RegfixError, match=r"'sm90'\. Did you mean sm_90"):
        parse_target("sm90")
