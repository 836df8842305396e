"""Input that is costly to analyse gets an answer, not a hang."""

import json
import resource
import subprocess

from support.command import CUBE, PROGRAM, lay_out
from support.macros import accessor_tree, doubling

CPU_SECONDS = 20
MEMORY_BYTES = 4 << 30


def limited(folder, *arguments):
    """CPU time, unlike the clock, does not depend on what else the machine is doing."""

    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))

    command = [*PROGRAM, *arguments]
    return subprocess.run(
        command, cwd=folder, preexec_fn=limit, capture_output=True, text=True, timeout=240
    )


def test_a_tree_of_unused_macros_does_not_stall_a_kernel(tmp_path):
    lay_out(tmp_path, {"tree.h": accessor_tree(), "k.cu": f'#include "tree.h"\n{CUBE}'})
    done = limited(tmp_path, "report", "k.cu", "--arch=sm_90", "--output-format=json")
    assert done.returncode == 0, done.stderr
    [kernel] = json.loads(done.stdout)["kernels"]
    assert kernel["before"] and not kernel["skipped"]
    assert "pow-integer" in limited(tmp_path, "check", "k.cu").stdout


def test_a_macro_that_doubles_is_checked_or_refused_and_other_files_are_done(tmp_path):
    lay_out(tmp_path, {"doubling.cu": doubling(), "plain.cu": CUBE})
    done = limited(tmp_path, "check", ".", "--output-format=concise")
    assert done.returncode in (1, 2), done.stderr
    assert "a fault in regfix" not in done.stderr
    assert "plain.cu" in done.stdout


def test_a_vast_header_that_nothing_includes_is_not_read(tmp_path):
    with (lay_out(tmp_path, {"k.cu": CUBE}) / "table.h").open("wb") as table:
        table.truncate(2 * MEMORY_BYTES)
    done = limited(tmp_path, "suggest", "k.cu", "--no-verify")
    assert (done.returncode, "pow-integer" in done.stdout) == (1, True), done.stderr
