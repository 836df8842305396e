import pytest
from support.cpu import run_many_on_cpu
from support.rules import program_of, run_rule

from regfix.engine.candidates import Inspector
from regfix.registry import rule_named
from regfix.rule import Context

HELPERS = """
#define AT t
#define SPELL(x) (x + sizeof #x)
#define RESET t = 0
struct Counting { float *p; int used; __device__ float &operator[](int i) { return p[i + used++]; } };
__device__ void clear(float &v) { v = 0; }
__device__ float first(const float &v) { return (&v)[1]; }
__device__ int next(int &i) { return ++i; }
__device__ int within(int i) { if (i > 9) __trap(); return i; }
extern __device__ void unseen();
"""  # noqa: E501
MAIN = """
int main() {
  float h[64];
  for (int i = 0; i < 64; ++i) h[i] = 0.25f * (i %% 7) + 0.5f;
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
DIVISION = "  float u = t / s;\n"


def program(body, helpers="", given="a"):
    head = "__global__ void kernel(float *in, float *out, float s, int n) {\n"
    kernel = f"#include <cstdio>\n{helpers}\n{head}  int t = threadIdx.x;\n{body}}}\n"
    return kernel + (MAIN % given if given else "")


def fixes_of(folder, source):
    return run_rule("late-load", folder, source).fixes


MOVES = {
    "past a division, and above its comment": (
        f"  // Why.\n{DIVISION}  out[t] = in[t] * u + in[t + 4];\n",
        "  const auto in_early = in[t];\n  const auto in_early_2 = in[t + 4];\n"
        f"  // Why.\n{DIVISION}  out[t] = in_early * u + in_early_2;\n",
    ),
    "past a loop, and above its pragma": (
        "#pragma unroll\n  for (int k = 0; k < n; ++k) s *= s;\n  out[t] = s + out[t];\n",
        "  const auto out_early = out[t];\n"
        "#pragma unroll\n  for (int k = 0; k < n; ++k) s *= s;\n  out[t] = s + out_early;\n",
    ),
    "no further than its index": (
        f"  int at = t / n;\n{DIVISION}  out[t] = in[at] * u;\n",
        f"  int at = t / n;\n  const auto in_early = in[at];\n{DIVISION}  out[t] = in_early * u;\n",
    ),
    "within its branch": (
        f"  if (t < n) {{\n{DIVISION}  out[t] = in[t] * u;\n  }}\n",
        f"  if (t < n) {{\n  const auto in_early = in[t];\n{DIVISION}  out[t] = in_early * u;\n  }}\n",  # noqa: E501
    ),
    "with the load of its index": (
        f"{DIVISION}  out[t] = in[(int)in[t]] * u;\n",
        f"  const auto in_early = in[(int)in[t]];\n{DIVISION}  out[t] = in_early * u;\n",
    ),
}
PAST_A_STORE = "  out[t] = s;\n  out[t + 4] = in[t];\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("before", "after"), MOVES.values(), ids=MOVES)
def test_a_load_moves_up_and_then_rests(tmp_path, before, after, newline):
    before, after = (program(body).replace("\n", newline) for body in (before, after))
    assert run_rule("late-load", tmp_path, before).rewritten() == after
    assert not fixes_of(tmp_path, after)


def test_a_move_past_a_store_needs_restrict(tmp_path):
    proven, unproven, refuted = (
        fixes_of(tmp_path, program(PAST_A_STORE, given=given)) for given in ("a", None, "b")
    )
    assert [("__restrict__" in fix.summary, fix.assumption) for fix in proven] == [(True, None)]
    assert ["nothing else reaches" in fix.assumption for fix in unproven] == [True]
    assert not refuted


def test_every_move_keeps_the_results(tmp_path):
    sources = [program(body) for body in (*(pair[0] for pair in MOVES.values()), PAST_A_STORE)]
    rewritten = [run_rule("late-load", tmp_path, source).rewritten() for source in sources]
    assert not set(sources) & set(rewritten)
    assert run_many_on_cpu(sources) == run_many_on_cpu(rewritten)


def test_it_runs_only_where_fixes_are_timed(tmp_path):
    parsed = program_of(tmp_path, program(PAST_A_STORE))
    inspector, rules = Inspector(parsed.project, lambda _: True), [rule_named("late-load")]
    (kernel,) = parsed.functions_named("kernel")
    untimed, timed = (Context(parsed.project.settings, timed=each) for each in (False, True))
    assert not inspector.findings(kernel, rules, untimed)
    assert inspector.findings(kernel, rules, timed)


def after(obstacle, use="out[t] = in[t] * u;"):
    return f"{DIVISION}  {obstacle}\n  {use}\n"


LOOK_ALIKES = {
    "a return": after("if (t >= n) return;"),
    "a trap in a call": after("within(t);"),
    "a trap in its own statement": after("", "float i = within(t), v = in[t];"),
    "a break": "  while (n--) {\n" + after("if (t > n) break;") + "  }\n",
    "a barrier": after("__syncthreads();"),
    "an atomic": after("atomicAdd(out, u);"),
    "an unknown call": after("unseen();"),
    "a store to it": after("in[t] = u;"),
    "a store to the next lane's": after("in[t + 1] = u;"),
    "a store by a call": after("clear(in[n]);"),
    "a store in its own statement": after("", "in[n] = u, out[t] = in[t];"),
    "its index changed": after("t = t / n;"),
    "its index changed by a macro": after("RESET;"),
    "its index changed in another build": after("\n#ifdef X\n  t = 0;\n#endif"),
    "its index changed in its own statement": after("", "float i = next(t), v = in[t];"),
    "its pointer changed": after("in += n;"),
    "an index with an effect": after("", "s = in[t++] * u;"),
    "a macro redefined": after("\n#undef AT\n#define AT n", "out[t] = in[AT] * u;"),
    "a position": after("", "out[t] = in[__LINE__] * u;"),
    "an arm of a conditional": after("", "out[t] = t < n ? in[t] : u;"),
    "the right of &&": after("", "out[t] = t < n && in[t] > u;"),
    "in a branch": after("", "if (t < n) out[t] = in[t];"),
    "in a lambda": after("", "auto f = [&] { return in[t]; };"),
    "bound to a reference": after("", "const float &v = in[t];"),
    "bound to a parameter": after("", "out[t] = first(in[t]);"),
    "its address taken": after("", "out[t] = *(&in[t] + 1);"),
    "updated": after("", "in[t] += u;"),
    "spelled by a macro": after("", "out[t] = SPELL(in[t]);"),
    "volatile": after("", "out[t] = ((volatile float *)in)[t];"),
    "a class's subscript": "  Counting c{in, 0};\n" + after("", "out[t] = c[t];"),
    "shared memory": "  __shared__ float tile[4];\n" + after("", "out[t] = tile[t];"),
    "a case label further down": "  switch (n) { case 0: {\n"
    + "  s = t / s;\n  out[t] = in[t];\n  case 1: out[t] = s;\n  } }\n",
    "suppressed": after("", "out[t] = in[t] * u;  // NOLINT(late-load)"),
    "nothing in its way": "  float u = t * s;\n  out[t] = in[t] * u;\n",
    "loaded already": "  s += in[t];\n" + after(""),
}


def test_what_the_look_alikes_resemble_is_taken(tmp_path):
    assert fixes_of(tmp_path, program(after("s *= u;"), HELPERS, given=None))


@pytest.mark.parametrize("body", LOOK_ALIKES.values(), ids=LOOK_ALIKES)
def test_look_alikes_stay(tmp_path, body):
    assert not [fix.summary for fix in fixes_of(tmp_path, program(body, HELPERS, given=None))]
