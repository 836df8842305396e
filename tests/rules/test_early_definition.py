import pytest
from support.cpu import run_many_on_cpu
from support.pressure import run_pressured
from support.rules import run_rule

WORK = """\
  float x = in[t];
  float p1 = x * x + 1.0f;
  float p2 = p1 * x - 2.0f;
  float p3 = p2 * x + p1;
"""
MAIN = """
int main() {
  float h[64];
  for (int i = 0; i < 64; ++i) h[i] = 0.25f * (i %% 7) - 0.5f;
  float *a, *b;
  cudaMalloc(&a, sizeof h);
  cudaMalloc(&b, sizeof h);
  cudaMemcpy(a, h, sizeof h, cudaMemcpyHostToDevice);
  cudaMemcpy(b, h, sizeof h, cudaMemcpyHostToDevice);
  kernel<<<1, 4>>>(%s, b, 1.5f, 2);
  cudaMemcpy(h, b, sizeof h, cudaMemcpyDeviceToHost);
  for (float v : h) printf("%%.9g\\n", v);
}
"""


def program(body, before="", given="a"):
    head = "__global__ void kernel(const float *in, float *out, float s, int n) {\n"
    kernel = f"#include <cstdio>\n{before}\n{head}  int t = threadIdx.x;\n{body}}}\n"
    return kernel + (MAIN % given if given else "")


def blindly(folder, source):
    found = run_rule("early-definition", folder, source)
    fixes = [fix for fix in found.fixes if fix.blind]
    return found.rewritten(*fixes) if fixes else source


LOOP = "#pragma unroll\n  for (int k = 0; k < n; ++k) out[t] += d * p3;\n"
HINTED_LOOP = LOOP.replace("#pragma unroll", "#ifdef UNROLL\n#pragma unroll\n#endif")
MOVES = {
    "with its comments": (
        f"  // Why.\n  float d = s * t;  // How.\n{WORK}  out[t] = p3 + d;\n",
        f"{WORK}  // Why.\n  float d = s * t;  // How.\n  out[t] = p3 + d;\n",
    ),
    "an assignment": (
        f"  float d;\n  d = s * t;\n{WORK}  out[t] = p3 + d;\n",
        f"  float d;\n{WORK}  d = s * t;\n  out[t] = p3 + d;\n",
    ),
    "with its slice": (
        f"  float c = s + t;\n  float d = c * c;\n{WORK}  out[t] = p3 + d;\n",
        f"{WORK}  float c = s + t;\n  float d = c * c;\n  out[t] = p3 + d;\n",
    ),
    "up to a loop, and above its pragma": (
        f"  float d = s * t;\n{WORK}{LOOP}",
        f"{WORK}  float d = s * t;\n{LOOP}",
    ),
    "above a pragma under an #if": (
        f"  float d = s * t;\n{WORK}{HINTED_LOOP}",
        f"{WORK}  float d = s * t;\n{HINTED_LOOP}",
    ),
    "past a barrier and a return": (
        "  float d = s * t;\n  __syncthreads();\n  if (t > n) return;\n  out[t] = d;\n",
        "  __syncthreads();\n  if (t > n) return;\n  float d = s * t;\n  out[t] = d;\n",
    ),
    "into one branch": (
        "  float c = in[t];\n  float d = c * s;\n"
        "  if (t < 1) {\n    out[t] = 0;\n  } else if (t < 3) {\n    out[t] = d;\n  }\n",
        "  if (t < 1) {\n    out[t] = 0;\n  } else if (t < 3) {\n"
        "    float c = in[t];\n    float d = c * s;\n    out[t] = d;\n  }\n",
    ),
    "a paragraph, with its blank line": (
        f"\n  float d = s * t;\n\n{WORK}  out[t] = p3 + d;\n",
        f"\n{WORK}  float d = s * t;\n  out[t] = p3 + d;\n",
    ),
}
LOAD_PAST_STORES = """\
  float old = in[t];
  out[t] = s;
  out[t + 4] = s;
  out[t + 8] = s;
  out[t + 12] = old;
"""


@pytest.mark.parametrize(("before", "after"), MOVES.values(), ids=MOVES)
def test_a_definition_moves_down_and_then_rests(tmp_path, before, after):
    assert blindly(tmp_path, program(before)) == program(after)
    assert blindly(tmp_path, program(after)) == program(after)


def test_line_ends_are_kept(tmp_path):
    before, after = (program(body).replace("\n", "\r\n") for body in MOVES["into one branch"])
    assert blindly(tmp_path, before) == after


def test_a_move_past_a_store_carries_the_proven_restrict(tmp_path):
    moved = blindly(tmp_path, program(LOAD_PAST_STORES))
    assert "__restrict__" in moved
    assert moved.index("out[t + 8]") < moved.index("float old")


def test_it_is_unsafe_with_no_launch_in_sight(tmp_path):
    fixes = run_rule("early-definition", tmp_path, program(LOAD_PAST_STORES, given=None)).fixes
    down = [fix for fix in fixes if "down" in fix.summary]
    assert [("nothing else reaches" in fix.assumption, fix.blind) for fix in down] == [
        (True, False)
    ]


@pytest.mark.parametrize("qualifier", ["", "__restrict__ "])
def test_a_launch_that_aliases_forbids_it(tmp_path, qualifier):
    source = program(LOAD_PAST_STORES, given="b").replace("*in", f"*{qualifier}in")
    assert not [
        f for f in run_rule("early-definition", tmp_path, source).fixes if "down" in f.summary
    ]


LAST_USE = f"  float d = in[t + 4];\n  out[t + 4] = d;\n{WORK}  out[t] = p3;\n  out[t + 8] = d;\n"


def test_a_last_use_moves_up(tmp_path):
    found = run_rule("early-definition", tmp_path, program(LAST_USE))
    (fix,) = found.safe_fixes
    assert not fix.blind
    why = "// Done this early, so that fewer values need registers at once."
    assert f"= d;\n  {why}\n  out[t + 8] = d;\n  float x" in found.rewritten(fix)


XYZ = "".join(f"  float d{axis} = s * (t + {at});\n" for at, axis in enumerate("xyz"))


def test_a_series_moves_whole_and_stays_a_paragraph(tmp_path):
    uses = "  out[t] = p3 + dz;\n  out[t + 4] = dy - dx;\n"
    moved = blindly(tmp_path, program(f"\n{XYZ}\n{WORK}{uses}"))
    assert moved == program(f"\n{WORK}\n{XYZ}\n{uses}")


def test_a_paragraph_is_set_off_from_the_blocks_beside_it(tmp_path):
    above = f"{WORK}  if (p3 < n) {{\n    out[t] = p3;\n  }}\n"
    below = "  for (int k = 0; k < n; k++) {\n    out[t + 4] += dy - dx * dz;\n  }\n"
    moved = blindly(tmp_path, program(f"\n{XYZ}\n{above}{below}"))
    assert moved == program(f"\n{above}\n{XYZ}\n{below}")


def test_to_break_up_a_series_is_a_trade(tmp_path):
    source = program(f"{XYZ}  out[t + 4] = dx + dy;\n{WORK}  out[t] = p3 + dz;\n")
    assert blindly(tmp_path, source) == source
    (fix,) = (found := run_pressured("early-definition", tmp_path, source)).fixes
    assert (
        "// Done this late, so that fewer values need registers at once.\n  float dz"
        in found.rewritten(fix)
    )
    assert fix.summary == "move `dz` down to its first use" and fix.cost


def test_every_move_keeps_the_results(tmp_path):
    sources = [
        program(b) for b in (*(pair[0] for pair in MOVES.values()), LOAD_PAST_STORES, LAST_USE)
    ]
    pairs = []
    for source in sources:
        found = run_rule("early-definition", tmp_path, source)
        pairs += [(source, found.rewritten(fix)) for fix in found.safe_fixes]
    outputs = run_many_on_cpu([text for pair in pairs for text in pair])
    assert len(pairs) >= len(sources)
    assert outputs[::2] == outputs[1::2]


def between(definition, obstacle, use="out[t] = p3 + d;"):
    return f"  {definition}\n{WORK}  {obstacle}\n  {use}\n"


SCALED = "float d = s * t;"
SHARED = "__shared__ float tile[8], other[8];\n  float d = tile[t];"
LOOK_ALIKES = {
    "operand written": between(SCALED, "if (n) s = 0;"),
    "operand written by a macro": between(SCALED, "RESET;"),
    "operand written by a call": between(SCALED, "clear(s);"),
    "operand written by another name": "  float *to = &s;\n" + between(SCALED, "*to = 0;"),
    "operand written by a lambda": "  auto f = [&] { s = 0; };\n" + between(SCALED, "f();"),
    "operand written in another build": between(SCALED, "\n#ifdef X\n  s = 0;\n#endif"),
    "operand written by a macro's reference": between(SCALED, "reset(s);"),
    "operand written by a math function's namesake": between(SCALED, "saturate(s);"),
    "global read by a member's default": between("float d = Scaled().by * t;", "scale = p3;"),
    "named by a pragma": "  const int c = 2;\n  const int d = 2 * c;\n#pragma unroll d\n"
    + between("for (int k = 0; k < n; ++k) s += k;", ""),
    "a comment that runs on": between(f"{SCALED}  // \\\n", ""),
    "operand's name taken": between("float d = scale * t;", "float scale = p3;"),
    "macro redefined": between("float d = K * t;", "\n#undef K\n#define K 3"),
    "side effect": between("float d = s * n++;", "if (t) return;"),
    "load past a barrier": between("float d = in[t + 1];", "__syncthreads();"),
    "load past a warp operation": between(SHARED, "p3 = __shfl_sync(~0u, p3, 0);"),
    "load past an unknown call": between("float d = in[t + 1];", "unseen();"),
    "load past a store to it": between("float d = out[t + 1];", "out[n] = p3;"),
    "shared load past a store to another element": between(SHARED, "tile[t + 1] = p3;"),
    "shared load past a store to another array": between(SHARED, "other[t] = p3;"),
    "load past a store to the next lane's": between("float d = out[t + 1];", "out[t] = p3;"),
    "index changed between": "  float f[4] = {s};\n"
    + between("float d = f[n + 1];", "n--;\n  f[n + 2] = p3;"),
    "member of a union": "  Bits u;\n" + between("float d = u.real * t;", "u.whole = n;"),
    "volatile": between("float d = *(volatile float *)out;", ""),
    "clock": between("float d = clock();", ""),
    "a goto": between(SCALED, "again: if (--n) goto again;"),
    "a break, for an outer variable": "  float d = 0;\n  while (n--) {\n"
    + between("d = s * t;", "if (p3 > 0) break;")
    + "  }\n  out[1] = d;\n",
    "suppressed": between(f"{SCALED}  // NOLINT(early-definition)", ""),
    "a pragma that sets a mode": "  {\n"
    + between(f"#pragma clang fp contract(off)\n  {SCALED}", "")
    + "  }\n",
    "a constant": between("float d = 2.5f;", ""),
    "a copy": between("float d = s;", ""),
    "a short hop": f"  {SCALED}\n  float x = in[t];\n  out[t] = x + d;\n",
    "a loop": f"  {SCALED}\n  for (int k = 0; k < n; ++k) {{\n    out[k] = d;\n  }}\n",
    "both branches": f"  {SCALED}\n  if (n) {{\n  *out = d;\n  }} else {{\n  s = d;\n  }}\n",
    "a test that writes": f"  {SCALED}\n  if (s++ > 0) {{\n    out[0] = d;\n  }}\n",
    "a test that declares": f"  {SCALED}\n  if (int s = n) {{\n    out[0] = d;\n  }}\n",
    "a name used later": f"  {SCALED}\n  if (n) {{\n    out[0] = d;\n  }}\n  out[1] = sizeof d;\n",
}
HELPERS = """
#define RESET s = 0
#define K 2
union Bits { float real; int whole; };
__device__ float scale;
__device__ void clear(float &v) { v = 0; }
struct Scaled { float by = scale; };
__device__ void saturate(float &v);
#define INOUT(T) T &
__device__ void reset(INOUT(float) v) { v = 0; }
extern __device__ void unseen();
"""


@pytest.mark.parametrize("body", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_stay(tmp_path, body):
    source = program(body, HELPERS, given=None)
    found = run_rule("early-definition", tmp_path, source, unknown=["reset"])
    assert not [fix.summary for fix in found.fixes if "`d`" in fix.summary.partition(" up,")[0]]


def test_a_texture_fetch_stays_above_a_store(tmp_path):
    body = f"  float d = tex1Dfetch<float>(n, t) * s;\n  out[t] = 0;\n{WORK}  out[t] += p3 + d;\n"
    source = program(body, given=None)
    text = run_rule("early-definition", tmp_path, source).rewritten()
    assert text.index("tex1Dfetch") < text.index("out[t] = 0")
