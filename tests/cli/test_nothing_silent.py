"""Every kernel is measured or named, and every target too."""

import pytest
from support.builds import nvcc
from support.command import CUBE, HIP, database, lay_out, regfix, snapshot


def report(folder, *arguments):
    done = regfix(folder, "report", "--output-format", "json", *arguments)
    assert done.status == 0, done.err
    return done


def targets(done):
    return [each["target"] for kernel in done.json["kernels"] for each in kernel["before"]]


def test_a_named_program_is_measured_though_a_test_includes_it(tmp_path):
    files = {
        "k.cuh": CUBE,
        "main.cu": '#include "k.cuh"\nint main() { cube<<<1, 32>>>(0, 0); }\n',
        "test.cu": '#define main run\n#include "main.cu"\n#undef main\nint main() { run(); }\n',
    }
    done = report(lay_out(tmp_path, files), "main.cu", "--arch", "sm_90")
    assert [kernel["name"] for kernel in done.json["kernels"]] == ["cube"]


@pytest.mark.parametrize(("call", "status"), [("k<<<1, 1>>>()", 2), ("run()", 0)])
def test_a_file_that_does_not_compile_is_an_error_if_it_launches(tmp_path, call, status):
    lay_out(tmp_path, {"main.cu": f'#include "elsewhere.h"\nint main() {{ {call}; }}\n'})
    done = regfix(tmp_path, "report", "main.cu", "--arch", "sm_90")
    assert (done.status, "elsewhere.h" in done.err) == (status, True)


def test_a_kernel_whose_source_cannot_be_placed_is_reported(tmp_path):
    files = {
        "library/each.h": "#define ON_DEVICE [=] __device__\n"
        "template <class F> __global__ void run(F f) { f(threadIdx.x); }\n"
        "template <class F> void each(F f) { run<<<1, 64>>>(f); }\n",
        "app/a.cpp": "#include <each.h>\n"
        "void zero(int *p) { each(ON_DEVICE(int i) { p[i] = 0; }); }",
    }
    flags = ("-x", "cu", "--extended-lambda", "-isystem", "../library")
    done = report(lay_out(tmp_path, files) / "app", "a.cpp", "--arch", "sm_90", "--", *flags)
    assert targets(done) == ["sm_90"]


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("k.cl", "kernel void k(global int *p) { *p = 1; }", "OpenCL kernels"),
        ("a.cpp", "void f() {\n#pragma omp target teams\n{}\n}", "OpenMP offload regions"),
        ("a.cpp", f'const char *text = R"({CUBE})";', "Kernels in strings"),
        ("a.py", f'kernel = RawKernel("""{CUBE}""", "cube")', "Kernels in strings"),
        ("a.cpp", "// __global__ void k();\n/*\n#pragma omp target\n*/", None),
    ],
)
def test_other_kinds_of_kernel_are_named(tmp_path, name, text, kind):
    lay_out(tmp_path, {name: text})
    for path in (name, "."):
        said = regfix(tmp_path, "suggest", path).err
        assert ("not supported" in said) == bool(kind)
        assert not kind or f"{kind} are not supported, and were passed over: {name}" in said


@pytest.mark.parametrize(
    ("command", "name"),
    [("nvc++ -cuda -gpu=cc80", "nvc++"), ("acpp -O3", "AdaptiveCpp"),
     ("clang++ --acpp-targets=generic -fsycl", "AdaptiveCpp")],
)  # fmt: skip
def test_an_unsupported_compilers_file_goes_to_no_other(tmp_path, commands, command, name):
    text = CUBE if name == "nvc++" else "#include <sycl/sycl.hpp>\n"
    text += "void f(sycl::queue &q) { q.single_task([] {}); }\n" * (name != "nvc++")
    database(lay_out(tmp_path, {"k.cpp": text}), ("k.cpp", command))
    done = regfix(tmp_path, "report", ".", "-p", ".")
    assert (done.status, commands) == (2, [])
    assert f"k.cpp is built with {name}, which regfix does not support" in done.err


def test_a_target_that_is_unknown_or_cannot_be_built_is_passed_over(tmp_path):
    cards = (f"-gencode arch=compute_{n},code=sm_{n}" for n in (35, 52, 80))
    database(lay_out(tmp_path, {"k.cu": CUBE}), ("k.cu", f"{nvcc()[0]} {' '.join(cards)}"))
    done = report(tmp_path, "k.cu", "-p", ".")
    assert targets(done) == ["sm_80"]
    assert "Passed over sm_35, a target that regfix does not know" in done.err
    assert "Passed over sm_52: cannot build" in done.err
    applied = regfix(tmp_path, "apply", "k.cu", "-p", ".", "--select", "pow-integer")
    assert (applied.status, "pow" in (tmp_path / "k.cu").read_text()) == (0, False)


@pytest.mark.parametrize(
    ("size", "figures"),
    [
        *((size, (49152, 12)) for size in ("48 * 1024", "bytes", "kibibytes(48)")),
        ("0", (0, 64)),
        ("n", (None, 64)),
    ],
)
def test_dynamic_shared_memory_is_counted_or_said_to_be_unknown(tmp_path, size, figures):
    text = "__global__ void k(int *p) { extern __shared__ int s[]; *p = s[*p]; }\n"
    text += "int kibibytes(int count) { return 1024 * count; }\n"
    text += f"void run(int n, int bytes) {{ k<<<9999, 128, {size}>>>(0); }}\n"
    text += "int main(int n, char **) { run(n, 48 * 1024); }\n"
    done = report(lay_out(tmp_path, {"k.cu": text}), "k.cu", "--arch", "sm_80")
    [found] = done.json["kernels"][0]["before"]
    assert (found["dynamic_shared_bytes"], found["waves"]) == figures
    assert ("dynamic shared memory of k is unknown" in done.err) == (size == "n")


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("k.cu", "-arch=sm_80 -MD --dependency-output k.d --keep -Xcompiler=-MMD,-MF,host.d"),
        ("k.hip", "--offload-arch=gfx90a -MMD -MFk.d -ftime-trace=k.json -save-temps=obj"),
    ],
)
def test_nothing_is_written_into_the_build(tmp_path, name, flags):
    before = snapshot(lay_out(tmp_path, {name: HIP * (name == "k.hip") + CUBE}))
    done = regfix(tmp_path, "suggest", name, "--select", "pow-integer", "--", *flags.split())
    assert (done.status, snapshot(tmp_path)) == (1, before)
