"""Programs that the CPU cannot judge, each beside a near twin on which the same edit is right."""

import re
from pathlib import Path

import pytest
from support.command import lay_out, regfix
from support.rules import run_rule

FOLDER = Path(__file__).parents[1] / "fixtures" / "faults"
each_twin = pytest.mark.parametrize("is_twin", [False, True], ids=["trap", "twin"])

TUNED = """\
#include <cuda_runtime.h>
#include <tune.h>
__global__ void k(float *p) { p[threadIdx.x] = 1; }
int main() {
  float *p;
  cudaMalloc(&p, 4096);
  int threads = 128;
  current_block_size(threads);
  k<<<1, threads>>>(p);
}
"""
MACRO_IN_SIGNATURE = """\
#define BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
template <class real>
__global__ void
BOUNDS (128, 1)
first(real *a) { a[threadIdx.x] = pow(a[threadIdx.x], 2.0); }
template __global__ void first(double *);
"""
MACRO_HEADING_A_LOOP = """\
#define GRID_LOOP(i, n) \\
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += gridDim.x * blockDim.x)
__global__ void second(double *b, int n) {
  if (n >= 0) {
    GRID_LOOP(i, n * 2) {
      b[i] = pow(b[i], 2.0);
    }
  }
}
"""


def files_of(name):
    return {path.name: path.read_text() for path in (FOLDER / name).iterdir() if path.is_file()}


def replaced(text, old, new):
    assert old in text
    return text.replace(old, new)


def applied(folder, files, *arguments, edited="k.cu", arch=None):
    """The edited file. The fixes are measured only if there is an `arch`."""
    how = f"--arch={arch}" if arch else "--no-verify"
    done = regfix(lay_out(folder, files), "apply", ".", how, "--output-format=json", *arguments)
    assert done.status == 0, done.err
    kernels = done.json["kernels"]
    assert kernels and not any(kernel["skipped"] for kernel in kernels), kernels
    return (folder / edited).read_text()


@each_twin
def test_a_load_stays_before_a_write_through_an_atomic_ref(tmp_path, is_twin):
    source = files_of("atomic_ref")["k.cu"]
    if is_twin:
        source = replaced(source, "cuda::atomic_ref<float, cuda::thread_scope_device>(x[i])", "dt")
    text = applied(tmp_path, {"k.cu": source})
    assert (text.index("float before") > text.index("  total += sum")) == is_twin, text


@each_twin
def test_a_load_stays_before_a_library_barrier_that_has_a_namesake(tmp_path, is_twin):
    source = files_of("library_namesake")["k.cu"]
    if is_twin:
        own = (
            "  Cache cache{dt, 0};\n  sync(cache);\n  sum += cache.home;\n  out[i] = sum * left;\n"
        )
        start, end = source.index("  cg::sync(cta);\n  tile[i]"), source.index("}\nint main")
        source = source[:start] + own + source[end:]
    text = applied(tmp_path, {"k.cu": source})
    barriers = text[: text.index("float left")].count("  cg::sync")
    assert barriers == 1, text
    assert not is_twin or text.index("float left") > text.index("  sync(cache)"), text


@each_twin
def test_a_library_may_raise_the_block_size(tmp_path, is_twin):
    header = f"inline void current_block_size(int {'' if is_twin else '&'}n) {{ n = 512; }}\n"
    library = lay_out(tmp_path / "library", {"tune.h": header})
    text = applied(tmp_path / "project", {"k.cu": TUNED}, "--", "-isystem", library)
    bounds = re.findall(r"__launch_bounds__\((\w+)", text)
    assert bounds in ([["128"]] if is_twin else [[], ["512"]]), text


@each_twin
def test_an_inherited_typedef_is_the_base_classes(tmp_path, is_twin):
    source = files_of("inherited_typedef")["k.cu"]
    if is_twin:
        source = replaced(source, "<int *>", "<double *>")
    code = applied(tmp_path, {"k.cu": source}).partition("\n")[2]
    assert bool(re.search(r"\* \(?side \* side", code)) == is_twin, code


@each_twin
def test_calls_nested_through_a_callback_share_no_slice(tmp_path, is_twin):
    source = files_of("nested_callback")["k.cu"]
    if is_twin:
        source = replaced(
            source, "integrate([](float v, float b) { return b * v; }, a * u, 4)", "a"
        )
        source = replaced(source, "f((k + 0.5f) / n, arg)", "(k + 0.5f) / n * arg")
    options = ("--accept-trades", "--select=indexed-array")
    text = applied(tmp_path, {"k.cu": source}, *options, arch="sm_90")
    assert ("__shared__" in text) == is_twin, text


@each_twin
def test_a_tests_main_does_not_bound_a_kernel_that_python_loads(tmp_path, is_twin):
    files = files_of("ctypes_library")
    if is_twin:
        del files["run.py"]
        files = {name: replaced(text, 'extern "C" ', "") for name, text in files.items()}
    text = applied(tmp_path, files, "--select=launch-bounds", edited="solver.hip")
    assert ("__launch_bounds__" in text) == is_twin, text


@each_twin
def test_a_self_tests_main_does_not_bound_a_librarys_kernel(tmp_path, is_twin):
    files = files_of("self_test_main")
    if is_twin:
        del files["app.hip"]
        files["solver.hip"] = re.sub(r"#ifdef.*|#endif", "", files["solver.hip"])
    text = applied(tmp_path, files, "--select=launch-bounds", edited="solver.hip")
    assert ("__launch_bounds__(64" in text) == is_twin, text


@pytest.mark.parametrize(
    "source", [MACRO_IN_SIGNATURE, MACRO_HEADING_A_LOOP], ids=["signature", "loop"]
)
def test_a_kernel_with_a_macro_is_analysed(tmp_path, source):
    assert "pow(" not in applied(tmp_path, {"k.cu": source}, arch="sm_90")


@pytest.mark.parametrize(("other", "is_fixed"), [(2, True), (3, False)])
def test_a_lambda_heeds_an_if_around_the_declaration_of_what_it_captures(tmp_path, other, is_fixed):
    source = f"""template <class F> __global__ void each(F f) {{ f(threadIdx.x); }}
void step(double *x) {{
#ifdef OTHER
  constexpr int power = {other};
#else
  constexpr int power = 2;
#endif
  each<<<1, 8>>>([=] __device__(int i) {{ x[i] = pow(x[i], power); }});
}}
"""
    assert bool(run_rule("pow-integer", tmp_path, source).safe_fixes) == is_fixed
