# ruff: noqa: E501 (a case reads best on one line)
import pytest
from support.pressure import assert_equal_results, run_pressured

HELPERS = """
#define NAME_IT const int id = k + t
#define LAST a[k]
#define SPELL(x) (x + sizeof #x)
struct Pair { float x, y; };
struct Noting { float *to; __device__ ~Noting() { *to += 1; } };
__device__ void bump(float &v) { v += 1; }
extern __device__ void unseen();
"""
MAIN = """
int main() {
  float host[64], *in, *out;
  for (int i = 0; i < 64; i++) host[i] = (i * i %% 11) * 0.25f;
  cudaMalloc(&in, sizeof host); cudaMalloc(&out, sizeof host);
  cudaMemcpy(in, host, sizeof host, cudaMemcpyHostToDevice);
  cudaMemcpy(out, host, sizeof host, cudaMemcpyHostToDevice);
  kernel<<<1, 4>>>(in, %s, 4, 5);
  cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
  for (float each : host) printf("%%.9g ", each);
}
"""
FOR = "for (int k = 0; k < n; k++)"
MAKE, GUARD = f"{FOR} a[k] = in[k * width + t];", "if (t >= width) return;"


def program(*lines, given="out", head="float a[8], sum = 0;", top=""):
    body = "".join(
        f"  {line}".rstrip() + "\n" for line in ("const int t = threadIdx.x;", head, *lines)
    )
    kernel = f"__global__ void kernel(float *in, float *out, int width, int n) {{\n{body}"
    text = f"#include <cstdio>\n{HELPERS}{top}\n{kernel}  out[60 + t] = sum;\n}}\n"
    return text + (MAIN % given if given else "")


def loop(*lines):
    return "\n  ".join([f"  {FOR} {{", *(f"  {line}" for line in lines), "}\n"])


FUSED = {
    "two lines": (
        program(MAKE, f"{FOR} sum += a[k];"),
        "  float sum = 0;\n" + loop("float a = in[k * width + t];", "sum += a;"),
    ),
    "comments, and a statement between": (
        program(
            "// Load.", f"{FOR} {{", "  a[k] = in[k];  // One.", "}  // Done.", "", "float scale = 2;",
            "// Add.", "for (int j = 0; j < n; ++j) { sum += scale * a[j] + j; }",
        ),
        "  float scale = 2;\n  // Load.\n"
        + loop("float a = in[k];  // One.", "// Done.", "// Add.", "sum += scale * a + k;"),
    ),
    "comments apart, and an array between": (
        program(
            MAKE, "", "// Part two.", "", "constexpr int N = 8;", "float b[N];  // In watts.",
            "", "// Scale.", "", f"{FOR}  // Each.", "{", "  b[k] = 2 * a[k];", "}", f"{FOR} sum += b[k];",
        ),
        "  // Part two.\n\n  // In watts.\n"
        + loop("float a = in[k * width + t];", "// Scale.", "// Each.", "float b = 2 * a;", "sum += b;"),
    ),
    "one element of memory in each trip": (
        program(
            GUARD, f"{FOR} {{", "  const int at = k * width + t;", "  a[k] = out[at] * 2;", "}",
            f"{FOR} {{", "  const int at = k * width + t;", "  out[at] -= a[k] * a[k];", "}",
        ),
        loop("const int at = k * width + t;", "float a = out[at] * 2;", "out[at] -= a * a;"),
    ),
    "a name in both": (
        program(
            f"{FOR} {{ float v = in[k]; a[k] = v * v; }}",
            f"{FOR} {{ float v = in[k + 1]; sum += v * a[k]; }}",
        ),
        "float v2 = in[k]; float a = v2 * v2;",
    ),
    "an element that is not always set": (
        program(
            f"{FOR} if (k != t) a[k] += in[k];", f"{FOR} sum = 2 * sum + a[k];",
            head="float sum = 0, a[8] = {0};",
        ),
        "  float sum = 0;\n"
        + loop("float a = 0;", "if (k != t) a += in[k];", "sum = 2 * sum + a;"),
    ),
    "structs": (
        program(
            f"{FOR} {{ a[k].x = in[k]; a[k].y = t; }}", f"{FOR} sum += a[k].x * a[k].y;",
            head="float sum = 0;\n  Pair a[8];",
        ),
        loop("Pair a;", "a.x = in[k]; a.y = t;", "sum += a.x * a.y;"),
    ),
    "two pointers": (
        program(MAKE, f"{FOR} out[8 * t + k] = a[k];"), "float *__restrict__ in, float *out",
    ),
    "a constant with no other use": (
        program(
            MAKE, f"{FOR} sum += a[k];", head="float a[N], sum = M;",
            top="constexpr int N = 8, M = 1;",
        ),
        "constexpr int M = 1;",
    ),
}  # fmt: skip


def test_loops_become_one_with_equal_results(tmp_path):
    versions = []
    for name, (source, written) in FUSED.items():
        rewritten = run_pressured("loop-fusion", tmp_path, source).rewritten()
        assert written in rewritten and rewritten.count("k < n") == 1, f"{name}\n{rewritten}"
        versions.append([source, rewritten])
    assert_equal_results(versions)


def test_line_ends_and_tabs_are_the_files_own(tmp_path):
    source, _ = FUSED["comments, and a statement between"]
    plain = run_pressured("loop-fusion", tmp_path, source).rewritten()
    odd = run_pressured("loop-fusion", tmp_path, source.replace("\n", "\r\n").replace("  ", "\t"))
    assert odd.rewritten() == plain.replace("\n", "\r\n").replace("  ", "\t")


def test_two_pointers_are_assumed_apart_unless_a_launch_shows_that_they_are_not(tmp_path):
    lines = MAKE, f"{FOR} out[8 * t + k] = a[k];"
    (fix,) = run_pressured("loop-fusion", tmp_path, program(*lines, given=None)).fixes
    assert "nothing else reaches the data" in fix.assumption
    assert not run_pressured("loop-fusion", tmp_path, program(*lines, given="in")).fixes


@pytest.mark.parametrize("other", ["narrow-index", "pow-integer"])
def test_it_is_not_combined_with_an_edit_that_it_would_carry_too_far(tmp_path, other):
    header = "for (size_t k = 0; k < 8; k++)"
    source = program(f"{header} a[k] = powf(in[k] - 1, 2);", f"{header} sum += a[k] * (k << 40);")
    (fusion,) = run_pressured("loop-fusion", tmp_path, source).fixes
    assert fusion.clashes(run_pressured(other, tmp_path, source).fixes[0])


ADD = f"{FOR} sum += a[k];"
LOOK_ALIKES = {
    "another element": (MAKE, f"{FOR} sum += a[n - 1 - k];"),
    "a use after the loops": (MAKE, ADD, "sum += a[0];"),
    "a use in a macro": (MAKE, f"{FOR} sum += a[k] + LAST;"),
    "an element spelled": (MAKE, f"{FOR} sum += SPELL(a[k]);"),
    "an address kept": (f"float *p;\n  {FOR} {{ a[k] = k; p = &a[k]; }}", f"{FOR} sum += a[k] + *p;"),
    "a total of the first": (f"{FOR} sum += a[k] = in[k];", f"{FOR} out[k] = a[k] / sum;"),
    "a total taken between": (f"{FOR} sum += a[k] = in[k];", "t ? n : sum *= 2;", ADD),
    "another limit": (MAKE, "for (int k = 0; k <= n; k++) sum += a[k];"),
    "another start": (MAKE, "for (int k = 1; k < n; k++) sum += a[k];"),
    "another step": (MAKE, "for (int k = 0; k < n; k += 2) sum += a[k];"),
    "the limit changed between": (MAKE, "n--;", ADD),
    "the limit changed inside": (f"{FOR} a[k] = n--;", ADD),
    "the counter changed": (f"{FOR} a[k] = in[k++];", ADD),
    "a break": (f"{FOR} {{ a[k] = in[k]; if (k == t) break; }}", ADD),
    "a continue": (f"{FOR} {{ a[k] = 1; if (k == t) continue; a[k]++; }}", ADD),
    "a return between": (f"{FOR} out[k] = a[k] = k;", "if (t) return;", ADD),
    "a barrier": (f"{FOR} {{ a[k] = in[k]; __syncthreads(); }}", ADD),
    "unknown code": (MAKE, f"{FOR} {{ unseen(); sum += a[k]; }}"),
    "a store ahead": (GUARD, MAKE, f"{FOR} in[(k + 1) * width + t] = a[k];"),
    "a stride that may be zero": (MAKE, f"{FOR} in[k * width + t] += a[k];"),
    "a guard that lets it be": ("if (t > width) return;", MAKE, f"{FOR} in[k * width + t] += a[k];"),
    "one element for all trips": (f"{FOR} a[k] = in[t];", f"{FOR} in[t] += a[k];"),
    "one element for two trips": (f"{FOR} a[k] = in[k / 2];", f"{FOR} in[k / 2] += a[k];"),
    "a second name for it": ("float *p = in + 1;", f"{FOR} a[k] = in[k];", f"{FOR} p[k] = a[k];"),
    "a store by a call": (f"{FOR} a[k] = in[k];", f"{FOR} {{ bump(in[k + 1]); sum += a[k]; }}"),
    "shared memory": (
        "__shared__ float s[8];", f"{FOR} a[k] = s[k];", f"{FOR} s[7 - k] = a[k];",
    ),
    "values from an outer trip": (
        "while (width--) {", f"{FOR} if (width == 3) a[k] = k;", ADD, "}",
    ),
    "an object that would live longer": (f"{FOR} {{ Noting e{{in}}; a[k] = k; }}", ADD),
    "constants of one name": (
        f"{FOR} {{ static const int S = 0; a[k] = in[k + S]; }}",
        f"{FOR} {{ static const int S = 1; in[k + S] = a[k]; }}",
    ),
    "a macro's variable in both": (f"{FOR} {{ NAME_IT; a[k] = id; }}", f"{FOR} {{ NAME_IT; sum += a[k] * id; }}"),
    "a name that a pragma has": (
        f"{FOR} {{ constexpr int V = 2;", "#pragma unroll V", "while (sum < V) sum++; a[k] = 1; }",
        f"{FOR} {{ const int V = 3; out[k] = a[k] * V; }}",
    ),
    "another unrolling": (MAKE, "#pragma unroll 2", ADD),
    "another build's loop": (MAKE, "#ifdef X", f"{FOR} a[k]++;", "#endif", ADD),
    "suppressed": (MAKE, f"{ADD}  // NOLINT"),
}  # fmt: skip


@pytest.mark.parametrize("lines", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_stay(tmp_path, lines):
    assert not run_pressured("loop-fusion", tmp_path, program(*lines, given=None)).fixes
