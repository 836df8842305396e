"""The emulator that every equal-result test relies on."""

import pytest
from support.cpu import LAUNCH_FAILURE, CpuError, Run, run_batch, run_on_cpu

ROTATE = """
#include <hip/hip_runtime.h>
#define STEP %d
template <int N, class T> __global__ void __launch_bounds__(N) rotate(T *v) {
  extern __shared__ T tile[];
  tile[threadIdx.x] = v[threadIdx.x];
  __syncthreads();
  v[threadIdx.x] = tile[(threadIdx.x + STEP) %% N] + 10 * __shfl_xor(v[threadIdx.x], 1);
}
int main() {
  int *v;
  hipMallocManaged(&v, 4 * sizeof(int));
  for (int i = 0; i < 4; ++i) v[i] = i;
  void *args[] = {&v};
  %s;
  for (int i = 0; i < 4; ++i) printf("%%d ", v[i]);
}
"""


def test_a_batch_keeps_its_programs_apart():
    runs = run_batch(
        [
            ROTATE % (1, "rotate<4><<<1, 4, 16>>>(v)"),
            ROTATE % (2, "hipLaunchKernelGGL(HIP_KERNEL_NAME(rotate<4, int>), 1, 4, 16, 0, v)"),
            ROTATE % (3, "rotate<2><<<1, 4, 16>>>(v)"),
            ROTATE % (3, "hipLaunchKernel((const void *)rotate<4, int>, 1, 4, args, 16, 0)"),
        ]
    )
    assert runs == [
        Run(0, "11 2 33 20 "),
        Run(0, "12 3 30 21 "),
        Run(LAUNCH_FAILURE, ""),
        Run(0, "13 0 31 22 "),
    ]


def test_a_program_that_does_not_compile_shows_the_error():
    with pytest.raises(CpuError, match="missing_name"):
        run_on_cpu(b"int main() { return missing_name; }")
