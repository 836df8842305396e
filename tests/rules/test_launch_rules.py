"""The rules that rest on launch analysis: restrict, launch-bounds, occupancy-target."""

from dataclasses import replace

import pytest
from support.cpu import run_on_cpu
from support.pressure import GFX90A, SM90, measured
from support.rules import run_rule
from support.toolbox import bench

from regfix.search.kernel import pair

HIP = "#include <hip/hip_runtime.h>\n"

PROGRAM = """#include <cstdio>
#ifndef BLOCK
#define BLOCK 4
#endif
typedef const float *Input;
template <class T> __global__ void blend(Input, const T *weights, T[]);
template <class T>
__global__ void blend(Input in, const T* const weights, T out[]) {
  out[threadIdx.x] = weights[0] * in[threadIdx.x];
  out[threadIdx.x] += in[threadIdx.x];
}
template __global__ void blend<float>(Input, const float *, float *);
__global__ void twice(const float *in, float *out) {
  out[threadIdx.x] = in[threadIdx.x];
  out[threadIdx.x] += 2 * in[threadIdx.x];
}
int main() {
  float host[BLOCK] = {1, 2, 3, 4}, *a, *b, *w;
  cudaMalloc(&a, sizeof host), cudaMalloc(&b, sizeof host), cudaMalloc(&w, sizeof host);
  cudaMemcpy(a, host, sizeof host, cudaMemcpyHostToDevice);
  cudaMemcpy(w, host, sizeof host, cudaMemcpyHostToDevice);
  for (int i = 0; i < 3; ++i) {
    blend<float><<<1, BLOCK>>>(a, w, b);
    float *last = a; a = b; b = last;
  }
  twice<<<1, 2>>>(a, a);
  cudaMemcpy(host, a, sizeof host, cudaMemcpyDeviceToHost);
  for (float value : host) printf("%g\\n", value);
}
"""


def launched(head, block="256", before=""):
    return f"{before}{head} k(int *p) {{ *p = 1; }}\nint main(int n) {{ k<<<1, {block}>>>(0); }}\n"


def heads(found):
    """What each fix makes of the text before the kernel's name."""
    return [found.rewritten(fix).removeprefix(HIP).partition(" k(")[0] for fix in found.fixes]


def test_restrict_and_bounds_keep_results_and_build_on_both_vendors(tmp_path):
    restricted = run_rule("restrict", tmp_path, PROGRAM)
    bounded = run_rule("launch-bounds", tmp_path, PROGRAM)
    assert all(fix.blind for fix in restricted.fixes + bounded.fixes)
    text = restricted.rewritten(*restricted.fixes, *bounded.fixes)
    assert (
        "void __launch_bounds__(BLOCK) blend(Input __restrict__ in,"
        " const T* const __restrict__ weights, T *__restrict__ out) {"
    ) in text
    assert "blend(Input, const T *__restrict__ weights, T[]);" in text
    assert "void __launch_bounds__(2) twice(const float *in, float *out)" in text
    assert run_on_cpu(text, ["-DBLOCK=8"]) == run_on_cpu(PROGRAM, ["-DBLOCK=8"])
    (tmp_path / "a.cu").write_text(text)
    (tmp_path / "a.hip").write_text(HIP + text.replace("cuda", "hip"))
    for name, arch in (("a.cu", "sm_90"), ("a.hip", "gfx90a")):
        assert {r.max_threads for r in bench(tmp_path / name, arch).measure().values()} == {2, 4}


def test_a_launch_in_place_gets_advice_that_names_it(tmp_path):
    advice = [f.message for f in run_rule("restrict", tmp_path, PROGRAM).findings if not f.fixes]
    assert len(advice) == 2
    assert all("kernel.cu:26 passes one buffer as both" in message for message in advice)


@pytest.mark.parametrize(
    ("parameter", "body"),
    [
        ("int *p", "int *&r = p; *r = 1;"),
        ("int *p", "View v(p); *v.at = 1;"),
        ("int *p", "*p = peek(p);"),
        ("Row p", "p[0] = 1;"),
    ],
)
def test_restrict_is_left_out_where_it_would_not_compile(tmp_path, parameter, body):
    source = f"""typedef int Row[4];
struct View {{ int *at; __device__ View(int *const &p) : at(p) {{}} }};
__device__ int peek(int *const &p) {{ return *p; }}
__global__ void k({parameter}, int *q) {{ {body} *q = 2; }}"""
    fixes = run_rule("restrict", tmp_path, source).fixes
    assert [fix.summary for fix in fixes] == ["mark `q` as `__restrict__`"]


def test_restrict_without_a_proof_is_unsafe_and_comes_in_bundles(tmp_path):
    source = (
        "__global__ void k(const int *a, int *b, int *__restrict c, int *idle) { *b = *a + *c; }"
    )
    found = run_rule("restrict", tmp_path, source)
    assert [fix.bundles for fix in found.fixes] == [("all", "read-only"), ("all", "written")]
    assert all("no `main`" in fix.assumption and not fix.blind for fix in found.fixes)
    assert "const int *__restrict a, int *__restrict b" in found.rewritten(*found.fixes)


@pytest.mark.parametrize(
    "head",
    [
        "__global__ void __launch_bounds__(256)",
        "#define BOUNDS __launch_bounds__(512)\n__global__ void BOUNDS",
        "__global__ void __launch_bounds__(512) k(int *);\n__global__ void",
        "#ifdef __maxnreg__\n__maxnreg__(64)\n#endif\n__global__ void",
        "__global__ __attribute__((amdgpu_flat_work_group_size(1, 256))) void",
    ],
)
def test_a_kernel_gets_no_second_bound(tmp_path, head):
    assert not run_rule("launch-bounds", tmp_path, launched(head)).findings


def test_a_bound_that_is_not_proven_is_unsafe_or_advice(tmp_path):
    (finding,) = run_rule("launch-bounds", tmp_path, launched("__global__ void", "f()")).findings
    assert not finding.fixes
    assert "kernel.cu:2" in finding.message
    library = launched("__global__ void").replace("main", "run")
    (fix,) = run_rule("launch-bounds", tmp_path, library).fixes
    assert "more than 256 threads" in fix.assumption
    assert not fix.blind


def test_a_cooperative_grid_may_stop_fitting(tmp_path):
    launch = "cudaLaunchCooperativeKernel((void *)k, 512, 256, 0, 0, 0)"
    source = launched("__global__ void").replace("k<<<1, 256>>>(0)", launch)
    (fix,) = run_rule("launch-bounds", tmp_path, source).fixes
    assert "cooperative" in fix.assumption


def test_existing_bounds_are_repaired(tmp_path):
    source = launched("__global__ void __launch_bounds__(1024, 8)", before=HIP)
    found = run_rule("launch-bounds", tmp_path, source, **measured(GFX90A, 64, spill_bytes=80))
    assert heads(found) == [
        "__global__ void __launch_bounds__(256, 8)",
        "__global__ void __launch_bounds__(1024)",
    ]
    assert "waves per SIMD" in found.findings[1].message
    assert not any(fix.blind for fix in found.fixes)
    sound = launched("__global__ void __launch_bounds__(256, 2)")
    assert not run_rule("launch-bounds", tmp_path, sound, **measured(SM90, 64)).findings


def amd(waves):
    return f"#ifdef __gfx90a__\n__attribute__((amdgpu_waves_per_eu({waves})))\n#endif\n"


def capped(registers):
    guard = "defined(__NVCC__) && defined(__maxnreg__) && !defined(__CUDACC_RDC__)"
    return f"#if {guard}\n__maxnreg__({registers})\n#endif\n"


PLAIN = "__global__ void"
FEWER = "// Caps the registers, so that more threads run at once.\n"
MORE = "// Allows more registers, though fewer threads then run at once.\n"
TARGETS = [
    ([FEWER + amd(n) + PLAIN for n in (5, 6, 7)], launched(PLAIN, "n", HIP), measured(GFX90A, 104)),
    ([FEWER + amd(6) + PLAIN], launched(FEWER + amd(5) + PLAIN, "512", HIP),
     measured(GFX90A, 96, 768)),
    ([FEWER + capped(n) + PLAIN for n in (96, 80, 72)], launched(PLAIN, "n"),
     measured(SM90, 112)),
    ([f"{FEWER}#ifndef __CUDACC_RDC__\n__launch_bounds__(256, 3)\n#endif\n{PLAIN}"],
     launched(PLAIN), measured(SM90, 112, 256)),
    ([f"{MORE}{PLAIN} __launch_bounds__(256, {n})" for n in (3, 2)],
     launched(f"{FEWER}{PLAIN} __launch_bounds__(256, 4)"),
     measured(SM90, 64, 256, spill_bytes=8, max_threads=256)),
    ([f"{MORE}{amd(n)}{PLAIN} __launch_bounds__(256)" for n in (3, 2)],
     launched(PLAIN, before=HIP), measured(GFX90A, 128, 256, spill_bytes=8)),
    ([], launched(PLAIN, "n", HIP), measured(GFX90A, 128, spill_bytes=8)),
    ([], launched(PLAIN), measured(SM90, 32, 256)),
    ([], launched(PLAIN), measured(SM90, 112, 256, shared_bytes=200_000)),
    ([], launched(PLAIN), {}),
]  # fmt: skip


@pytest.mark.parametrize(("expected", "source", "context"), TARGETS, ids=range(len(TARGETS)))
def test_occupancy_targets_follow_the_vendors_steps(tmp_path, expected, source, context):
    assert heads(run_rule("occupancy-target", tmp_path, source, **context)) == expected


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (f"{PLAIN} k(int *a,\n{' ' * 18}int *b)", "__launch_bounds__(256)\n__global__ void k("),
        (f"{PLAIN} k(int *a, int *{'b' * 40})", "__launch_bounds__(256)\n__global__ void k("),
        (f"{PLAIN} k(\n    int *a, int *b)", "__global__ void __launch_bounds__(256) k("),
        (f"[[gnu::used]] {PLAIN} k(int *a,\n  int *b)", "void __launch_bounds__(256) k("),
    ],
)
def test_a_bound_takes_a_line_of_its_own_rather_than_move_the_parameters(tmp_path, head, expected):
    source = head + " { *a = 1; }\nint main() { k<<<1, 256>>>(0, 0); }\n"
    assert expected in run_rule("launch-bounds", tmp_path, source).rewritten()


@pytest.mark.parametrize(("target", "guard"), [(GFX90A, "#ifdef"), (SM90, "#ifndef")])
def test_in_a_header_of_two_vendors_a_bound_is_for_the_one_measured(tmp_path, target, guard):
    host = '#include "k.h"\nint main() { k<<<1, 64>>>(0); }\n'
    sources = {GFX90A: HIP + host, SM90: "#include <cuda_runtime.h>\n" + host}
    own = sources.pop(target)
    others = {"k.h": f"{PLAIN} k(int *a) {{ *a = 1; }}\n", "other.cu": sources.popitem()[1]}
    found = run_rule("launch-bounds", tmp_path, own, others=others, **measured(target, 128))
    header = found.rewritten(path=tmp_path / "k.h")
    assert header.startswith(f"{guard} __HIP__\n__launch_bounds__(64)\n#endif\n{PLAIN} k(")


def test_where_fixes_are_timed_every_step_upwards_is_offered(tmp_path):
    source = """__global__ void k() { if (threadIdx.x == 255) printf("the last thread ran\\n"); }
int main() { k<<<1, 256>>>(); }"""
    found = run_rule("occupancy-target", tmp_path, source, timed=True, **measured(SM90, 32, 256))
    assert [fix.summary.split()[2] for fix in found.fixes] == ["6", "5", "4", "3", "2", "1"]
    assert not any(fix.assumption for fix in found.fixes)
    assert run_on_cpu(found.rewritten(found.fixes[-1])) == run_on_cpu(source)


def test_a_bound_that_a_flag_can_raise_gets_only_one_block(tmp_path):
    source = launched(PLAIN, "B", "#ifndef B\n#define B 256\n#endif\n")
    found = run_rule("occupancy-target", tmp_path, source, timed=True, **measured(SM90, 32, 256))
    bounded = [text for text in map(found.rewritten, found.fixes) if "__launch_bounds__" in text]
    assert len(found.fixes) > len(bounded) == 1 and "__launch_bounds__(B, 1)" in bounded[0]


BY_CARD = "#if __CUDA_ARCH__ == 900\n#define BLOCKS 3\n#else\n#define BLOCKS 2\n#endif\n"
BOUNDS = """#ifdef UNBOUNDED
#define BOUNDS(threads, blocks)
#else
#define BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#endif
"""


def test_a_cap_is_written_with_the_projects_own_macros(tmp_path):
    before = f"{BY_CARD}{BOUNDS}__global__ void BOUNDS(256, BLOCKS) other() {{}}\n"
    source = launched(PLAIN, before=before)
    found = run_rule("occupancy-target", tmp_path, source, **measured(SM90, 112, 256))
    assert f"BOUNDS(256, BLOCKS)\n#endif\n{PLAIN} k(" in found.rewritten(found.fixes[-1])


@pytest.mark.parametrize("rule", ["occupancy-target", "launch-bounds"])
def test_a_macro_in_a_bound_stays_for_the_other_cards(tmp_path, rule):
    source = launched(f"{PLAIN} __launch_bounds__(256, BLOCKS)", before=BY_CARD)
    figures = measured(SM90, 80, 256, spill_bytes=8, max_threads=256)
    found = run_rule(rule, tmp_path, source, **figures)
    assert found.fixes
    for text in map(found.rewritten, found.fixes):
        assert "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900" in text
        assert "#else\n__launch_bounds__(256, BLOCKS)\n#endif" in text


def test_maxnreg_and_a_launch_bound_are_never_combined(tmp_path):
    source = launched(PLAIN, "B", "#ifndef B\n#define B 128\n#endif\n")
    cap = run_rule("occupancy-target", tmp_path, source, **measured(SM90, 112, 128)).fixes[0]
    (bound,) = run_rule("launch-bounds", tmp_path, source).fixes
    assert cap.claims[0].overlaps(bound.claims[0])


HEAVY = """template <int N> __global__ void k(float *p) {
  float v[N];
#pragma unroll
  for (int i = 0; i < N; ++i) v[i] = p[threadIdx.x + 64 * i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < N; ++i) p[threadIdx.x + 64 * i] = v[i] * v[N - 1 - i];
}
template __global__ void k<100>(float *);
"""


def test_both_guarded_caps_bind_and_build_on_both_vendors(tmp_path):
    heavy = HEAVY.replace("\n", "\r\n")
    fixes = [
        run_rule("occupancy-target", tmp_path, heavy, **measured(target, 112)).fixes[0]
        for target in (GFX90A, SM90)
    ]
    text = run_rule("occupancy-target", tmp_path, heavy).rewritten(*fixes)
    assert text.count("\n") == text.count("\r\n")
    (tmp_path / "a.hip").write_bytes((HIP + text).encode())
    (tmp_path / "a.cu").write_bytes(text.encode())
    for name, arch in (("a.cu", "sm_90"), ("a.hip", "gfx90a")):
        (resources,) = bench(tmp_path / name, arch).measure().values()
        assert 80 < resources.registers <= 96
    again = run_rule("occupancy-target", tmp_path, text, **measured(SM90, 96))
    assert "__maxnreg__(80)" in again.rewritten(again.fixes[0])


def test_a_bound_that_shows_a_smaller_block_is_no_gain_by_itself():
    (at_largest_launch,) = measured(GFX90A, 70, 1024)["measurements"]
    before, after = pair(at_largest_launch, replace(at_largest_launch.resources, max_threads=64))
    assert before.occupancy.waves == after.occupancy.waves == 7


@pytest.mark.parametrize(
    ("rule", "context"),
    [
        ("launch-bounds", {}),
        ("occupancy-target", measured(SM90, 70, 100)),
        ("occupancy-target", measured(GFX90A, 128, 100, spill_bytes=64)),
    ],
)
def test_a_bare_number_says_in_which_file_its_launch_is(tmp_path, rule, context):
    kernel = "__global__ void step(float *p) { *p = 1; }\n"
    main = '#include "step.h"\nint main() { int threads = 100; step<<<1, threads>>>(0); }\n'
    found = run_rule(rule, tmp_path, main, others={"step.h": kernel}, **context)
    head = found.rewritten(found.fixes[0], path=tmp_path / "step.h")
    assert (
        "__launch_bounds__(100" in head.split("// The bound must cover its blocks in kernel.cu.")[1]
    )
