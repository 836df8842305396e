"""Puts many small function bodies into one program, so that one compile tries them all."""

import re

from support.cpu import run_many_on_cpu
from support.rules import run_rule
from support.toolbox import bench, write

PARAMETERS = "double x, double y, float f, int n, double *p"
MAIN = """
__global__ void all(double *out, double x, double y, float f, int n) {
  double p[8];
%s}
int main() {
  double *out, result[%d];
  cudaMalloc(&out, sizeof result);
  for (int n : {0, 1, 3, 60000}) {
    all<<<1, 1>>>(out, 0.7 + n, n == 1 ? 1.7 : -2.25, 4097.0f + n, n);
    cudaMemcpy(result, out, sizeof result, cudaMemcpyDeviceToHost);
    for (double value : result) printf("%%.13g\\n", value);
  }
}
"""
CALL = "  for (int i = 0; i < 8; i++) p[i] = x + i;\n  out[{0}] = case_{0}(x, y, f, n, p);\n"
CUDA_HEADERS = "#include <cuda_runtime.h>\n#include <cmath>\n#include <cstdio>\n"


def program(preamble, bodies):
    functions = "".join(
        f"__device__ double case_{index}({PARAMETERS}) {{\n  {body}\n}} // case\n"
        for index, body in enumerate(bodies)
    )
    calls = "".join(CALL.format(index) for index in range(len(bodies)))
    return CUDA_HEADERS + preamble + functions + MAIN % (calls, len(bodies))


def as_hip(source):
    return source.replace("cuda_runtime", "hip/hip_runtime").replace("cuda", "hip")


class Rewrite:
    """What the safe fixes of one rule make of some bodies."""

    def __init__(self, rule, folder, preamble, bodies, *, hip=False, **settings):
        self.folder, self.arch = folder, "gfx90a" if hip else "sm_90"
        self.before = (as_hip if hip else str)(program(preamble, bodies))
        self.found = run_rule(rule, folder, self.before, **settings)
        self.after = self.found.rewritten()
        rewritten = re.findall(r"double case_\d+\(.*?\{\n  (.*?)\n\} // case", self.after, re.S)
        self.bodies = dict(zip(bodies, rewritten, strict=True))

    def results(self, *flags):
        """The output before, and after."""
        return run_many_on_cpu([self.before, self.after], flags)

    def measured(self):
        """The resources of the rewritten kernel, from the real compiler."""
        return bench(write(self.folder / "after.cu", self.after), self.arch).measure()["all"]
