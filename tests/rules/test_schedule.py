import re
from itertools import accumulate, pairwise

import pytest
from support.cpu import run_many_on_cpu
from support.rules import run_rule

from regfix.gpu.architectures import parse_target
from regfix.gpu.occupancy import occupancy
from regfix.gpu.resources import Measurement, Resources

MAIN = """
int main() {
  double h[64];
  for (int i = 0; i < 64; ++i) h[i] = 0.25 * (i %% 7) - 0.5;
  double *a, *b;
  cudaMalloc(&a, sizeof h);
  cudaMalloc(&b, sizeof h);
  cudaMemcpy(a, h, sizeof h, cudaMemcpyHostToDevice);
  cudaMemcpy(b, h, sizeof h, cudaMemcpyHostToDevice);
  kernel<<<1, 2>>>(%s, b, 1.5);
  cudaMemcpy(h, b, sizeof h, cudaMemcpyDeviceToHost);
  for (double v : h) printf("%%.17g\\n", v);
}
"""


def program(lines, given="a"):
    head = "#include <cstdio>\n__global__ void kernel(const double *in, double *out, double s) {\n"
    body = "".join(f"  {line}\n" for line in ["int t = 16 * threadIdx.x;", *lines])
    return f"{head}{body}}}\n" + (MAIN % given if given else "")


def staged(count, *between):
    loads = [f"double v{i} = in[t + {i}] * s;  // Load {i}." for i in range(count)]
    return [*loads, *between, *(f"out[t + {i + 1}] = v{i} * v{i};" for i in range(count))]


# The second use of `tmp` would end three values, if only it could pass the first.
REUSED = [
    "double tmp;",
    "double a = in[t], b = in[t + 1], c = in[t + 2];",
    "tmp = a * s;",
    "double d = tmp * tmp, e = tmp + 1, f = tmp + 2, g = tmp + 3;",
    "out[t] = d * e + f * g;",
    "out[t + 1] = d + e + f + g + tmp;",
    "tmp = a * b + c;",
    "out[t + 2] = tmp;",
    "tmp = s;",
    "out[t + 3] = tmp;",
]
ELEMENTS = [
    "double f[6];",
    *(f"f[{i}] = s * (t + {i});" for i in range(6)),
    *(f"out[t + {i}] = f[{i}];" for i in range(6)),
]


def lines_of(text):
    lines = text.replace("__restrict__ ", "").splitlines()
    return sorted(line for line in lines if not line.endswith(" to save registers."))


def test_results_are_stored_before_more_are_started(tmp_path):
    source = program(staged(6))
    rewritten = run_rule("schedule", tmp_path, source).rewritten()
    steps = (1 if word == "double v" else -1 for word in re.findall(r"double v|out\[", rewritten))
    assert max(accumulate(steps)) <= 2
    assert "__restrict__" in rewritten
    assert lines_of(rewritten) == lines_of(source)


def test_with_no_launch_in_sight_it_is_unsafe(tmp_path):
    fixes = run_rule("schedule", tmp_path, program(staged(6), given=None)).fixes
    assert fixes
    assert all("nothing else reaches" in fix.assumption for fix in fixes)


@pytest.mark.parametrize(
    "source",
    [
        program(staged(6), given="b"),
        program(staged(6, "__syncthreads();")),
        program(staged(6, "if (s < 0) return;")),
        program([line for i in range(6) for line in staged(6)[i::6]]),
    ],
    ids=["aliased", "barrier", "return", "in order already"],
)
def test_look_alikes_stay(tmp_path, source):
    assert not run_rule("schedule", tmp_path, source).fixes


def test_elements_of_a_local_array_are_separate_values(tmp_path):
    rewritten = run_rule("schedule", tmp_path, program(ELEMENTS)).rewritten()
    assert rewritten.index("out[t + 0]") < rewritten.index("f[5] =")


def test_a_reused_temporary_is_renamed_only_where_its_values_overlap(tmp_path):
    found = run_rule("schedule", tmp_path, program(REUSED))
    renaming = [found.rewritten(fix) for fix in found.safe_fixes if "renaming `tmp`" in fix.summary]
    assert renaming
    assert all(len(re.findall(r"double tmp_\d = ", text)) == 1 for text in renaming)


def test_an_index_is_not_renamed(tmp_path):
    lines = [
        "int i;",
        *(s for n in range(4) for s in (f"i = t + {3 - n};", f"out[i + {n}] += s * {n};")),
    ]
    assert not run_rule("schedule", tmp_path, program(lines)).fixes


def measured(registers):
    resources = Resources(parse_target("sm_90"), "kernel", "kernel", registers)
    return [Measurement(resources, occupancy(resources, None))]


def test_only_a_kernel_that_is_short_of_registers_gets_samples_and_always_the_same(tmp_path):
    def edits(**options):
        return [
            fix.edits for fix in run_rule("schedule", tmp_path, program(staged(8)), **options).fixes
        ]

    assert not edits(measurements=measured(16))
    assert len(edits(measurements=measured(128))) > len(edits())
    assert edits(measurements=measured(128)) == edits(measurements=measured(128))


def test_every_order_keeps_the_results(tmp_path):
    loop = "for (int k = 0; k < 2; ++k) s += k;"
    pairs = []
    for lines in (staged(6), staged(4, loop), REUSED, ELEMENTS, staged(14) + ELEMENTS):
        found = run_rule("schedule", tmp_path, program(lines), measurements=measured(128))
        assert found.safe_fixes
        forms = (form for fix in found.safe_fixes for form in (fix, *fix.simpler[:2]))
        pairs += [(program(lines), found.rewritten(form)) for form in forms]
    outputs = run_many_on_cpu([text for pair in pairs for text in pair])
    assert outputs[::2] == outputs[1::2]


def test_a_long_body_is_taken_in_windows_that_go_together(tmp_path):
    lines = [re.sub(r"\bv(\d)", rf"v{n}_\1", line) for n in range(30) for line in staged(4)]
    found = run_rule("schedule", tmp_path, program(lines))
    claims = sorted(finding.fixes[0].claims[0] for finding in found.findings)
    assert len(claims) > 1
    assert not any(a.overlaps(b) for a, b in pairwise(claims))
    assert lines_of(found.rewritten()) == lines_of(program(lines))


def test_a_declaration_that_sets_nothing_stays_where_it_is(tmp_path):
    lines = ["double sum;", "int unused[4];", *staged(6), "sum = s;", "out[t] = sum;"]
    found = run_rule("schedule", tmp_path, source := program(lines), measurements=measured(120))
    assert len(found.fixes) > 2
    for fix in found.fixes:
        after = found.rewritten(fix)
        assert after.index("double sum;") < after.index("int unused[4];") < after.index("sum = s;")
        assert after.index("int unused[4];") < source.index("double v2")


def test_to_take_two_series_by_turns_is_one_move_with_one_comment(tmp_path):
    found = run_rule("schedule", tmp_path, program(staged(14)))
    assert not found.fixes[0].cost
    assert found.rewritten().count("// From here on, statements are ordered to save") == 1


def test_a_scattered_order_is_a_trade_whose_parts_are_not(tmp_path):
    lines = [f"double v{i} = in[t + {i}]{' * s' * i};" for i in range(6)]
    lines += [f"out[t + {i}] = v{i}{' + s' * i};" for i in range(6)]
    found = run_rule("schedule", tmp_path, program(lines))
    assert found.fixes[0].cost and found.fixes[0].simpler
    for part in found.fixes[0].simpler:
        assert not part.cost
        assert len(re.findall("// Done this (?:early|late)", found.rewritten(part))) in (1, 2)
