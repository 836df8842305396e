# ruff: noqa: E501 (a case reads best on one line)
import pytest
from support.pressure import assert_equal_results, run_pressured

HEAVY = "x = pow(x, 0.3) + exp(-x) * log(x) + tanh(x) * erf(x) + cbrt(x);"
LAUNCH = "kernel<<<1, 4>>>(out, on, 2);"


def program(body=f"if (flag) {HEAVY}", launch=LAUNCH, flag="bool flag", top="", head=""):
    return f"""#include <stdio.h>
{top}
{head}__global__ void kernel(double *out, {flag}, int n) {{
  double x = out[threadIdx.x] + threadIdx.x + n;
  {body}
  out[threadIdx.x] = x;
}}
int main(int argc, char **) {{
  static double out[4];
  for (int on = 0; on < 5; on++) {{
    {launch}
    for (double each : out) printf("%a ", each);
  }}
}}
"""


MODES = f"switch (flag) {{ case 1: {HEAVY} break; case 3: x /= 2; }}\n  if (!flag) x++;"
TEMPLATE = "template <class T = int> "
TAKEN = {
    program(head=TEMPLATE): "template <bool flag, class T = int> __global__",
    program(head=TEMPLATE, launch=LAUNCH.replace("<<<", "<> <<<")): "else kernel<false> <<<",
    program(
        head=TEMPLATE, launch=LAUNCH.replace("<<<", "<char><<<")
    ): "else kernel<false, char><<<",
    program(head="template <class T> ", launch="run(out, on);")
    .replace("(double *out,", "(T *out,")
    .replace(
        "int main", f"template <class T> void run(T *out, bool on) {{ {LAUNCH} }}\nint main"
    ): "{ if (on) kernel<true><<<1, 4>>>(out, 2);",
    program(flag="/* Where. */ bool flag"): "kernel(double *out /* Where. */ , int n)",
    program(): "    if (on) kernel<true><<<1, 4>>>(out, 2);\n    else kernel<false><<<1, 4>>>(out, 2);",
    program(launch="kernel<<<1, 4>>>(out, false, 2);"): "    kernel<false><<<1, 4>>>(out, 2);",
    program(launch=f"if (on < 3) {LAUNCH} else out[0]++;"): "if (on < 3) { if (on) kernel<true>",
    program(
        MODES.replace("3:", "HALF:"), flag="int flag", top="enum { HALF = 3 };"
    ): "else if (on == 3) kernel<3><<<1, 4>>>(out, 2);\n    else kernel<2><<<",
    program(
        "x = step(x, flag);",
        top=f"__device__ double step(double x, bool b) {{ if (b) {HEAVY} return x; }}",
    ): "template <bool flag>\n__global__ void kernel(double *out, int n)",
}


def test_each_launch_chooses_with_equal_results(tmp_path):
    versions = []
    for source, written in TAKEN.items():
        found = run_pressured("specialize", tmp_path, source)
        assert written in found.rewritten() and all(fix.cost for fix in found.fixes)
        versions.append([source, found.rewritten()])
    launch = "hipLaunchKernelGGL(kernel, 1, 4, 0, 0, out, on % 2, 2);"
    source = program(launch=launch, top="#include <hip/hip_runtime.h>")
    patched = run_pressured("specialize", tmp_path, source, "gfx90a").rewritten()
    assert "if (on % 2) hipLaunchKernelGGL(kernel<true>, 1, 4, 0, 0, out, 2);" in patched
    versions.append([source, patched])
    source = source.replace("__global__", TEMPLATE + "__global__").replace(
        "(kernel", "(kernel<char>"
    )
    patched = run_pressured("specialize", tmp_path, source, "gfx90a").rewritten()
    assert "else hipLaunchKernelGGL((kernel<false, char>), 1, 4, 0, 0, out, 2);" in patched
    assert_equal_results([*versions, [source, patched]])


ADVISED = {
    "its address taken": program(launch=f"{LAUNCH} void *kept = (void *)kernel;"),
    "a launch in a macro": program(launch="RUN;", top=f"#define RUN {LAUNCH[:-1]}"),
    "a launch in another build": program(launch=f"{LAUNCH}\n#ifdef X\n kernel<<<1, 1>>>(out, Y, 1);\n#endif"),
    "a launch in an expression": program(launch=f"{LAUNCH[:-1]}, on++;"),
    "an argument with an effect": program(launch="kernel<<<1, 4>>>(out, on++, 2);"),
    "an argument that the grid changes": program(launch="kernel<<<++on, 4>>>(out, on, 2);"),
    "an argument that is cut short": program(MODES, "kernel<<<1, 4>>>(out, on * 0.5, 2);", "int flag"),
    "an argument that a macro regroups": program(MODES, "kernel<<<1, 4>>>(out, ON, 2);", "int flag", "#define ON on & 2"),
    "its type named": program(launch=f"{LAUNCH} using Type = decltype(&kernel);"),
    "a prototype": program(top="__global__ void kernel(double *, bool, int);"),
    "an explicit instantiation": program(head=TEMPLATE).replace("int main", "template __global__ void kernel<int>(double *, bool, int);\nint main"),
    "a specialisation": program(head=TEMPLATE).replace("int main", "template <> __global__ void kernel<char>(double *, bool, int) {}\nint main"),
    "a launch that nothing instantiates": program().replace("int main", "template <class T> void unused(T *out) { kernel<<<1, 1>>>(out, true, 1); }\nint main"),
    "a flag of any type": program().replace("int main", f"template <class T> void run(double *out, T on) {{ {LAUNCH} }}\nint main").replace("    kernel<<<1, 4>>>(out, on, 2);", "run(out, on); run(out, 0.5);"),
    "a pack among the arguments": program(launch="run(out, on, 2);", head="template <class... A> ").replace("int n)", "int n, A...)").replace(
        "int main", "template <class... A> void run(double *o, A... a) { kernel<<<1, 4>>>(o, a..., 3, 4); }\nint main"),
    "its name in the kernel's head": program(top="const int flag = 128;", head="__launch_bounds__(flag) "),
    "C linkage": program(head='extern "C" '),
    "a static variable": program(f"static int runs; x += runs++; if (flag) {HEAVY}"),
    "a block of C linkage": program(head='extern "C" { static ').replace("int main", "}\nint main"),
    "C linkage in another build": program(top='#ifdef C\nextern "C" {\n#endif').replace("int main", "#ifdef C\n}\n#endif\nint main"),
    "a struct of its own": program(f"struct P {{ int a; }}; Box<P>::Item p; if (flag) {HEAVY}", top="template <class T> struct Box { using Item = T; };"),
    "an enum of its own, by a macro": program(f"COUNT; x += ITEMS; if (flag) {HEAVY}", top="#define COUNT enum { ITEMS = 4 }"),
    "a lambda's static variable": program(f"x += [] {{ static int runs; return runs++; }}(); if (flag) {HEAVY}"),
    "a lambda in the launch": program(launch="kernel<<<1, 4>>>(out, on, [] { static int i; return ++i; }());"),
    "the same by a macro": program(launch="kernel<<<1, 4>>>(out, on, NEXT);", top="#define NEXT ({ static int i; ++i; })"),
    "C linkage by a macro": program(top='#define BEGIN extern "C" {\n#define END }\nBEGIN\n__device__ int other;', head="static ").replace("int main", "END\nint main"),
    "a struct that it only declares": program(f"struct P; Box<P>::Item p; if (flag) {HEAVY}", top="template <class T> struct Box { using Item = int; };"),
    "its line as an argument": program(launch="kernel<<<1, 4>>>(out, on, __LINE__);"),
    "an attribute on the flag": program(flag="__grid_constant__ const bool flag"),
    "no main": program().replace("main", "run"),
}  # fmt: skip


@pytest.mark.parametrize("source", ADVISED.values(), ids=ADVISED)
def test_where_a_launch_cannot_choose_each_side_is_only_measured(tmp_path, source):
    found = run_pressured("specialize", tmp_path, source)
    assert not found.fixes and len(found.findings) > 1
    assert all(finding.what_if for finding in found.findings)


LOOK_ALIKES = {
    "captured by name": program(f"x += [flag] {{ return flag; }}(); if (flag) {HEAVY}"),
    "its size taken": program(f"const int k = sizeof(flag); x += k; if (flag) {HEAVY}"),
    "light code": program("if (flag) x++;"),
    "it changes": program(f"flag &= x > 3; if (flag) {HEAVY}"),
    "its address taken": program(f"const bool *p = &flag; if (flag) {HEAVY}"),
    "its name declared again": program(f"if (flag) {{ int flag = 1; {HEAVY} }}"),
    "a number": program(f"if (flag) {HEAVY} x += flag;", flag="int flag"),
    "a limit": program(f"if (flag > 2) {HEAVY}", flag="int flag"),
    "compared with a variable": program(f"if (flag == n) {HEAVY}", flag="int flag"),
    "a case in a macro": program(MODES.replace("case 3", "OTHER"), flag="int flag", top="#define OTHER case 3"),
}  # fmt: skip


@pytest.mark.parametrize("source", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_stay(tmp_path, source):
    assert not run_pressured("specialize", tmp_path, source).findings
