import pytest
from support.cpu import run_many_on_cpu
from support.expressions import Rewrite

REWRITES = {
    "f = 0.5 * f + sqrt(2. * M_PI * f); return f;": "f = 0.5f * f + sqrt(2.f * float(M_PI) * f);",
    "f *= 1e-3; return f;": "f *= 1e-3f;",
    "return f / n > 0.1;": "f / n > 0.1f;",
    "float g = expf(-1.0 / f); return g;": "expf(-1.0f / f);",
}
LEFT_ALONE = [
    "y = 0.5 * f; return y;",
    "f = 0.5 * f * x; return f;",
    "f = 1.0 / 3; return f;",
    "f = f * 1e-60 * 1e60; return f;",
    "f = 0.5 * (double)f; return f;",
]


def test_float_constants_are_unsafe_and_give_nearly_equal_results(tmp_path):
    rewrite = Rewrite("float-precision", tmp_path, "", list(REWRITES))
    assert not rewrite.found.safe_fixes
    after = rewrite.found.rewritten(*rewrite.found.fixes)
    assert [expected for expected in REWRITES.values() if expected not in after] == []
    old, new = ([*map(float, out.split())] for out in run_many_on_cpu([rewrite.before, after]))
    assert new == pytest.approx(old, rel=1e-6)


def test_leaves_real_doubles_alone(tmp_path):
    assert not Rewrite("float-precision", tmp_path, "", LEFT_ALONE).found.findings
