"""Made-up measurements that set a rule going, and checks of what it then writes."""

from support.cpu import run_many_on_cpu
from support.rules import run_rule
from support.toolbox import bench, write

from regfix.gpu.architectures import parse_target
from regfix.gpu.occupancy import occupancy
from regfix.gpu.resources import Limiter, Measurement, Occupancy, Resources

GFX90A, SM90 = parse_target("gfx90a"), parse_target("sm_90")
SUFFIXES = {"sm_90": "cu", "gfx90a": "hip"}
HEADER = "#include <stdio.h>\n"
RUNTIMES = {"sm_90": "", "gfx90a": "#include <hip/hip_runtime.h>\n"}


def measured(target, registers, block_size=None, **figures):
    """The options that make `run_rule` see one kernel, with the occupancy that follows."""
    width = 64 if target is GFX90A else 32
    resources = Resources(target, "k", "k", registers, simd_width=width, **figures)
    found = Measurement(resources, occupancy(resources, block_size), block_size)
    return {"targets": [target], "measurements": [found]}


def run_pressured(rule, folder, source, arch="sm_90", *, figures=None, **options):
    """As `run_rule`, for a kernel that is short of registers and has scratch."""
    target = parse_target(arch)
    resources = Resources(
        target, "k", "k", **{"registers": 100, "scratch_bytes": 64, **(figures or {})}
    )
    measured = Measurement(resources, Occupancy(16, 64, Limiter.REGISTERS, 4, 20))
    options.setdefault("name", f"kernel.{SUFFIXES[arch]}")
    return run_rule(rule, folder, source, targets=[target], measurements=[measured], **options)


def program(body, helpers="", block="64", launch=""):
    """A whole program around a kernel that reads `in` and `n`, and gives `out[t]`."""
    return f"""{HEADER}{helpers}
__global__ void kernel(const int *in, float *out, int n) {{
  const int t = threadIdx.x + blockDim.x * threadIdx.y;
{body}
}}
int main(int argc, char **) {{
  static int in[4096];
  static float out[128];
  for (int i = 0; i < 4096; i++) in[i] = (i * i / 3 + i / 5) % 8;
  kernel<<<1, {block}{launch}>>>(in, out, 5);
  for (int i = 0; i < 128; i++) printf("%a ", out[i]);
}}
"""


def assert_equal_results(versions):
    """Each item is a program and its rewrites. All run in one compile."""
    outputs = iter(run_many_on_cpu([source for group in versions for source in group]))
    for original, *rewrites in versions:
        expected = next(outputs)
        assert rewrites and len(set(expected.split())) > 2, original
        for rewrite in rewrites:
            assert rewrite != original
            assert next(outputs) == expected, rewrite


def measure_all(folder, arch, sources):
    """The resources of the `kernel` of each program, from one compile."""
    parts = (
        f"namespace p{number} {{\n{source.removeprefix(HEADER)}\n}}\n"
        for number, source in enumerate(sources)
    )
    path = write(folder / "all" / f"all.{SUFFIXES[arch]}", RUNTIMES[arch] + HEADER + "".join(parts))
    found = bench(path, arch).measure()
    return [found[f"p{number}::kernel"] for number in range(len(sources))]
