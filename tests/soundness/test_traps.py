"""Programs in which the obvious rewrite is wrong, or a fix is plainly right, in CUDA and in HIP.

Each entry of an `expected.json` has:
  stdout       the program's exact output
  forbid       patterns that the rewritten source must not match
  require      patterns that it must match
  min_threads  the least first argument of any `__launch_bounds__` that is a number
  variants     further runs, each with its `flags`, `args` and `stdout`
"""

import json
import re
from contextlib import chdir
from pathlib import Path

import pytest
from support.cpu import Run, run_batch, run_on_cpu

from regfix.cli import main

FOLDER = Path(__file__).parents[1] / "fixtures" / "traps"
TRAPS = {
    f"{kind}/{name}": expected
    for kind in ("safe", "unsafe")
    for name, expected in json.loads((FOLDER / kind / "expected.json").read_text()).items()
}
# A launch that is seen to alias forbids `restrict`, whatever the user is ready to assume.
SEEN_TO_ALIAS = [
    f"unsafe/{name}.cu"
    for name in (
        "motion_alias_store",
        "restrict_offsets",
        "restrict_same_buffer",
        "restrict_wrapper",
    )
]
CASES = [
    *((name, dialect, "safe") for dialect in ("cuda", "hip") for name in TRAPS),
    *((name, dialect, "unsafe") for dialect in ("cuda", "hip") for name in SEEN_TO_ALIAS),
]
each_case = pytest.mark.parametrize("case", CASES, ids="-".join)


def as_hip(source):
    newline = b"\r\n" if b"\r\n" in source else b"\n"
    source = source.replace(b"#include <cuda_runtime.h>" + newline, b"")
    source = re.sub(rb"\bcuda(?=[A-Z])", b"hip", source)
    # HIP's pow(float, int) is a float already, so there the trap needs a double exponent.
    source = source.replace(b"out[2 * t] = pow(a, 2);", b"out[2 * t] = pow(a, 2.0);")
    launch = rb"(?<!::)\b(\w+)<<<((?:[^,(]|\([^)]*\))+), ([^{}]+?)>>>\("
    source = re.sub(launch, rb"hipLaunchKernelGGL(\1, \2, \3, 0, 0, ", source)
    return b"#include <hip/hip_runtime.h>" + newline + source


def rewrite(folder, name, dialect, safety):
    source = (FOLDER / name).read_bytes()
    path = folder / ("trap.cpp" if dialect == "hip" else "trap.cu")
    path.write_bytes(as_hip(source) if dialect == "hip" else source)
    with chdir(folder), pytest.raises(SystemExit) as ending:
        main(["apply", ".", "--no-verify", *["--unsafe-fixes"] * (safety == "unsafe")])
    assert ending.value.code == 0
    return path.read_bytes()


@pytest.fixture(scope="module")
def rewritten(tmp_path_factory):
    return {case: rewrite(tmp_path_factory.mktemp("trap"), *case) for case in CASES}


@pytest.fixture(scope="module")
def runs(rewritten):
    return dict(zip(CASES, run_batch(rewritten.values()), strict=True))


@each_case
def test_trap(case, rewritten, runs):
    expected, text = TRAPS[case[0]], rewritten[case].decode()
    assert [pattern for pattern in expected["forbid"] if re.search(pattern, text)] == [], text
    assert [p for p in expected.get("require", []) if not re.search(p, text)] == [], text
    for bound in re.findall(r"__launch_bounds__\s*\(\s*(\d+)[uUlL]*\s*[,)]", text):
        assert int(bound) >= expected["min_threads"], text
    assert runs[case] == Run(0, expected["stdout"]), text
    for variant in expected.get("variants", []):
        assert run_on_cpu(text, variant["flags"], variant["args"]) == variant["stdout"], text
