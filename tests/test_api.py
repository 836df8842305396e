import re
from pathlib import Path

import pytest
from support.rules import program_of

from regfix import api
from regfix.source.syntax import find

SOURCE = """
#ifndef N
#define N 4
#endif
typedef float real;
constexpr int kTwo = 2;
namespace own { __device__ float expf(float v) { return v; } }
struct Hook { __device__ virtual void run() {} };
__device__ void bump(int &v) { v++; }
__device__ void unseen();
__global__ void k(real *p, int n, Hook *hook) { %s; }
"""


def asked(folder, expression):
    [kernel] = program_of(folder, SOURCE % expression).kernels
    return kernel, kernel.body.named_children[0].named_children[0]


def test_a_type_is_seen_behind_its_typedef(tmp_path):
    found = api.type_of(*asked(tmp_path, "p[n] * 2"))
    assert (found.kind, found.spelling, found.size) == ("float", "float", 4)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("expf(*p)", api.Callee("expf", is_library=True)),
        ("own::expf(*p)", api.Callee("own::expf", is_library=False)),
        ("hook->run()", None),
        ("n + 1", None),
    ],
)
def test_a_callee_is_the_resolved_declaration(tmp_path, call, expected):
    assert api.callee_of(*asked(tmp_path, call)) == expected


@pytest.mark.parametrize(
    ("expression", "expected"), [("kTwo * 3", 6), ("N * 3", None), ("n", None)]
)
def test_a_constant_holds_in_every_build(tmp_path, expression, expected):
    assert api.constant_value(*asked(tmp_path, expression)) == expected


def test_effects_follow_calls(tmp_path):
    assert api.effects_of(*asked(tmp_path, "p[n] + 1")).is_pure
    assert [v.name for v in api.effects_of(*asked(tmp_path, "bump(n)")).writes] == ["n"]
    assert api.effects_of(*asked(tmp_path, "unseen()")).opaque


def test_nothing_is_known_of_a_function_with_an_error(tmp_path):
    question = asked(tmp_path, "expf(kTwo); undeclared()")
    assert api.type_of(*question) is api.callee_of(*question) is None
    assert api.constant_value(*question) is None
    assert not api.effects_of(*question).is_pure


def test_the_guide_names_all_of_it_and_its_example_proves(tmp_path):
    guide = (Path(__file__).parents[1] / "docs/writing-rules.md").read_text()
    assert [name for name in api.__all__ if f"`{name}" not in guide] == []
    example = {}
    exec(re.findall(r"```python\n(.*?)```", guide, re.S)[1], example)
    kernel, _ = asked(tmp_path, "powf(*p, kTwo); powf(*p, N); powf(p[n++], 2)")
    calls = find(kernel.body, "call_expression")
    assert [example["is_plain_square"](kernel, call) for call in calls] == [True, False, False]
