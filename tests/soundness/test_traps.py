"""Programs in which the obvious rewrite is wrong, or a fix is plainly right, in CUDA and in HIP.

Each entry of an `expected.json` has:
  stdout       the program's exact output
  forbid       patterns that the rewritten source must not match
  require      patterns that it must match
  min_threads  the least first argument of any `__launch_bounds__` that is a number
  flags        what the device compiler needs to accept it
  alone        kept out of the batch: it counts with `__COUNTER__`, or a wrong edit breaks its build
  variants     further runs, each with its `flags`, `args` and `stdout`
"""

import json
import re
from pathlib import Path

import pytest
from support.command import regfix
from support.cpu import Run, run_batch, run_on_cpu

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
    # Beside the opening comment, so that `__LINE__` keeps its values.
    gap = b" " if source.startswith(b"//") else newline
    return b"#include <hip/hip_runtime.h>" + gap + source


def rewrite(folder, name, dialect, safety):
    """The source after `apply`, and what that says of each kernel."""
    source = (FOLDER / name).read_bytes()
    path = folder / ("trap.cpp" if dialect == "hip" else "trap.cu")
    path.write_bytes(as_hip(source) if dialect == "hip" else source)
    options = ["--output-format=json", *["--unsafe-fixes"] * (safety == "unsafe")]
    done = regfix(
        folder, "apply", ".", "--no-verify", *options, "--", *TRAPS[name].get("flags", [])
    )
    assert done.status == 0, done.err
    return path.read_bytes(), done.json["kernels"]


@pytest.fixture(scope="module")
def rewritten(tmp_path_factory):
    return {case: rewrite(tmp_path_factory.mktemp("trap"), *case) for case in CASES}


@pytest.fixture(scope="module")
def runs(rewritten):
    batched = [case for case in CASES if not TRAPS[case[0]].get("alone")]
    return dict(zip(batched, run_batch(rewritten[case][0] for case in batched), strict=True))


@each_case
def test_trap(case, rewritten, runs):
    source, kernels = rewritten[case]
    expected, text = TRAPS[case[0]], source.decode()
    assert kernels and not any(kernel["skipped"] for kernel in kernels), kernels
    assert [pattern for pattern in expected["forbid"] if re.search(pattern, text)] == [], text
    assert [p for p in expected.get("require", []) if not re.search(p, text)] == [], text
    for bound in re.findall(r"__launch_bounds__\s*\(\s*(\d+)[uUlL]*\s*[,)]", text):
        assert int(bound) >= expected.get("min_threads", 0), text
    run = runs[case] if case in runs else Run(0, run_on_cpu(text))
    assert run == Run(0, expected["stdout"]), text
    for variant in expected.get("variants", []):
        assert run_on_cpu(text, variant["flags"], variant["args"]) == variant["stdout"], text
