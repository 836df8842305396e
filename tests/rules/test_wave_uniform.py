import pytest
from support.cpu import run_many_on_cpu
from support.pressure import GFX90A, SM90, assert_equal_results, measure_all, run_pressured
from support.rules import run_rule

BUILTIN = "__builtin_amdgcn_readfirstlane"
INDEX = "const int i = blockIdx.x * blockDim.x + threadIdx.x;"


def program(line, block="256", top=""):
    return f"""#include <stdio.h>
{top}
__global__ void kernel(const double *in, double *out) {{
  {line}
  double m[16];
  for (int k = 0; k < 16; k++) m[k] = in[16 * w + k];
  double *own = out + 1024 * blockIdx.x + threadIdx.x + blockDim.x * threadIdx.y;
  for (int j = 0; j < in[0]; j++)
    for (int k = 0; k < 16; k++) *own = *own * m[k] + j;
}}
int main(int argc, char **) {{
  static double in[1024], out[2048];
  for (int i = 0; i < 1024; i++) in[i] = 2 - (i % 37) / 32.0;
  kernel<<<2, {block}>>>(in, out);
  for (double each : out) printf("%a ", each);
}}
"""


def found_in(folder, source):
    return run_pressured(
        "wave-uniform", folder, "#include <hip/hip_runtime.h>\n" + source, "gfx90a"
    )


PROVEN = {
    ("int w = threadIdx.x / 64;", "256"): f"int w = {BUILTIN}(threadIdx.x / 64);",
    ("int w = threadIdx.x / 64;", "100"): f"int w = {BUILTIN}(threadIdx.x / 64);",
    ("auto w = threadIdx.x >> 7;", "256"): f"auto w = unsigned({BUILTIN}(threadIdx.x >> 7));",
    ("size_t w = threadIdx.x / warpSize;", "256"): f"w = {BUILTIN}(threadIdx.x / warpSize);",
    (f"{INDEX} int w = 1 + i / 64;", "192"): f"int w = 1 + {BUILTIN}(i / 64);",
    ("int w = threadIdx.y;", "dim3(64, 4)"): f"int w = {BUILTIN}(threadIdx.y);",
    ("int w = (threadIdx.y * blockDim.x + threadIdx.x) / 64;", "dim3(128, 2)"): BUILTIN,
}


def test_a_waves_value_is_read_from_its_first_lane_with_equal_results(tmp_path):
    sources = [program(*case) for case in PROVEN]
    rewritten = [found_in(tmp_path, source).rewritten() for source in sources]
    for text, written in zip(rewritten, PROVEN.values(), strict=True):
        assert written in text
    # The CPU's `warpSize` is NVIDIA's.
    versions = zip(sources, rewritten, strict=True)
    assert_equal_results([[each.replace("warpSize", "64") for each in pair] for pair in versions])


def test_the_cpu_shows_a_value_that_a_wave_does_not_share():
    lines = ("int w = threadIdx.x / 32;", f"int w = {BUILTIN}(threadIdx.x / 32);")
    before, after = run_many_on_cpu([program(line) for line in lines])
    assert before != after


def test_beside_nvidia_it_stands_behind_a_macro_that_both_compile(tmp_path):
    source = program("int w = threadIdx.x / 64;")
    text = "#include <hip/hip_runtime.h>\n" + source
    both = run_rule("wave-uniform", tmp_path, text, name="k.hip", targets=[GFX90A, SM90])
    patched = both.rewritten().partition("\n")[2]
    assert "int w = WAVE_UNIFORM(threadIdx.x / 64);" in patched
    before, after = measure_all(tmp_path, "gfx90a", [source, patched])
    assert after.registers < before.registers - 20
    before, after = measure_all(tmp_path, "sm_90", [source, patched])
    assert after.registers == before.registers
    asking = program("int w = threadIdx.x / 64;", top="#ifdef __HIP_PLATFORM_NVIDIA__\n#endif")
    assert "WAVE_UNIFORM(" in found_in(tmp_path, asking).rewritten()


@pytest.mark.parametrize(
    ("block", "top"), [("argc * 64", ""), ("SIZE", "#ifndef SIZE\n#define SIZE 256\n#endif")]
)
def test_a_shape_that_is_not_known_is_assumed(tmp_path, block, top):
    fixes = found_in(tmp_path, program(f"{INDEX} int w = i / 64;", block, top)).fixes
    assert fixes and all("is a multiple of 64" in fix.assumption for fix in fixes)


def test_a_templates_comma_does_not_split_the_macros_argument(tmp_path):
    top = "#ifdef __CUDACC__\n#endif\ntemplate <int, int> struct C { static const int wave = 64; };"
    found = found_in(tmp_path, program("int w = threadIdx.x / C<1, 2>::wave;", top=top))
    assert "WAVE_UNIFORM((threadIdx.x / C<1, 2>::wave));" in found.rewritten()


@pytest.mark.parametrize(("block", "count"), [(128, 2), (96, 0)])
@pytest.mark.parametrize("later", ["", "; __device__ int slot(int w)"])
def test_a_kernel_may_reach_a_helper_by_a_default_argument(tmp_path, later, block, count):
    source = f"""__device__ int wave() {{ return (blockIdx.x * blockDim.x + threadIdx.x) / 64; }}
    __device__ int slot(int w = wave()) {later} {{ return w; }}
    __global__ void direct(int *out) {{ *out = wave(); }}
    __global__ void other(int *out) {{ *out = slot(); }}
    int main() {{ direct<<<1, 256>>>(nullptr); other<<<2, {block}>>>(nullptr); }}"""
    assert len(found_in(tmp_path, source).safe_fixes) == count


@pytest.mark.parametrize("first", ["int w = wave()) : w(w", ") : w(wave()"])
@pytest.mark.parametrize("outer", ["struct B { A a; };", "struct B : A { __device__ B() {} };"])
def test_a_kernel_may_reach_a_helper_by_a_constructor_that_nobody_names(tmp_path, outer, first):
    source = f"""__device__ int wave() {{ return (blockIdx.x * blockDim.x + threadIdx.x) / 64; }}
    struct A {{ int w; __device__ A({first}) {{}} }};
    {outer}
    __global__ void direct(int *out) {{ *out = wave(); }}
    __global__ void other(B *out) {{ B b; *out = b; }}
    int main() {{ direct<<<1, 256>>>(nullptr); other<<<2, 96>>>(nullptr); }}"""
    assert not found_in(tmp_path, source).safe_fixes


LOOK_ALIKES = {
    "half a wave": ("int w = threadIdx.x / 32;", "256"),
    "a wave and a half": ("int w = threadIdx.x / 96;", "256"),
    "a short shift": ("int w = threadIdx.x >> 5;", "256"),
    "the lane": ("int w = threadIdx.x % 64;", "256"),
    "an offset": ("int w = (threadIdx.x + 1) / 64;", "256"),
    "a multiple": ("int w = threadIdx.x * 2 / 64;", "256"),
    "twice the index": ("int w = (threadIdx.x + threadIdx.x) / 64;", "256"),
    "a negative index": ("int i = threadIdx.x - 64; int w = i / 64 + 1;", "256"),
    "an index that changes": ("int i = threadIdx.x; i++; int w = i / 64;", "256"),
    "an index cut short": ("signed char i = threadIdx.x; int w = i / 64 + 2;", "256"),
    "a loaded offset": ("int w = (threadIdx.x + 64 * int(in[threadIdx.x])) / 64;", "256"),
    "a real quotient": ("int w = threadIdx.x / 64.0;", "256"),
    "a wave size of its own": ("const int warpSize = 32; int w = threadIdx.x / warpSize;", "256"),
    "a divisor that a flag sets": (
        "\n#ifndef WAVE\n#define WAVE 64\n#endif\nint w = threadIdx.x / WAVE;", "256",
    ),
    "rows that split a wave": ("int w = threadIdx.x / 64;", "dim3(96, 2)"),
    "short rows": ("int w = threadIdx.y;", "dim3(32, 8)"),
    "blocks that split a wave": (f"{INDEX} int w = i / 64;", "96"),
    "done already": (f"int w = {BUILTIN}(threadIdx.x / 64);", "256"),
}  # fmt: skip


@pytest.mark.parametrize("case", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_stay(tmp_path, case):
    assert not found_in(tmp_path, program(*case)).fixes
