"""The user's own build has the last word on a patch."""

import pytest
from support.builds import clang
from support.command import CUBE, HIP, database, lay_out, regfix
from support.word_rules import BODY, KERNEL, SIZED, replacing

from regfix import registry

CLANG = " ".join(map(str, [*clang(), "-x hip --offload-arch=gfx90a"]))
TWO = SIZED + KERNEL.format("a") + BODY + KERNEL.format("b") + BODY.replace("SIZE", "(64)")
SOUND = replacing("sound", b"(64)", b"8")


@pytest.fixture
def apply(tmp_path, monkeypatch):
    def run(*rules):
        monkeypatch.setattr(registry, "all_rules", lambda: list(rules))
        options = ("--select", ",".join(each.name for each in rules), "--output-format", "json")
        done = regfix(tmp_path, "apply", ".", "-p", ".", *options)
        assert done.status == 0, done.err
        made = [c["summary"] for kernel in done.json["kernels"] for c in kernel["changes"]]
        return made, [(d["changes"][0]["summary"], d["cause"]) for d in done.json["dropped"]]

    return run


@pytest.mark.parametrize("flags", ["-Wold-style-cast", "-Werror=old-style-cast"])
def test_a_new_warning_drops_the_edit_at_fault_and_the_next_best_is_made(tmp_path, apply, flags):
    database(lay_out(tmp_path, {"k.hip": TWO}), ("k.hip", f"{CLANG} {flags}"))
    made, dropped = apply(replacing("cast", b"SIZE", b"(int)8", b"16"), SOUND)
    assert made == ["16", "8"]
    assert dropped == [
        ("(int)8", "the build of k.hip warns: use of old-style cast [-Wold-style-cast]")
    ]


def test_a_warning_that_was_there_before_drops_nothing(tmp_path, apply):
    text = TWO.replace("n / 2", "(int)n / 2")
    database(lay_out(tmp_path, {"k.hip": text}), ("k.hip", f"{CLANG} -Wold-style-cast"))
    assert apply(SOUND) == (["8"], [])


def test_every_target_of_the_build_is_checked_though_one_is_measured(tmp_path, apply):
    text = "#ifndef __gfx906__\n#define FEW 8\n#endif\n" + TWO
    lay_out(tmp_path, {"k.hip": text, "regfix.toml": 'arch = ["gfx90a"]'})
    database(tmp_path, ("k.hip", f"{CLANG} --offload-arch=gfx906"))
    made, [(summary, cause)] = apply(replacing("few", b"SIZE", b"FEW"), SOUND)
    assert (made, summary) == (["8"], "FEW")
    assert "undeclared identifier 'FEW'" in cause


def test_a_host_compiler_that_reads_the_edited_header_is_heard(tmp_path, apply):
    files = {
        "keep.h": f"#define SIZE 64\ninline EVERYWHERE void keep(float *x, int n) {BODY}",
        "k.hip": f'{HIP}#define EVERYWHERE __host__ __device__\n#include "keep.h"\n'
        + KERNEL.format("k")
        + "{ keep(x, n); }\n",
        "host.cpp": '#define EVERYWHERE\n#include "keep.h"\n',
    }
    database(lay_out(tmp_path, files), ("k.hip", CLANG), ("host.cpp", "g++"))
    made, [(summary, cause)] = apply(replacing("own", b"SIZE", b"sizeof(dim3)", b"32"))
    assert (made, summary) == (["32"], "sizeof(dim3)")
    assert cause.startswith("the build of host.cpp fails")


def test_the_users_own_patch_is_applied_with_a_note_of_its_warning(tmp_path):
    database(lay_out(tmp_path, {"k.hip": HIP + CUBE}), ("k.hip", f"{CLANG} -Wall"))
    diff = b"--- k.hip\n+++ k.hip\n@@ -4,0 +5 @@\n+    int idle;\n"
    done = regfix(tmp_path, "apply", "--patch", "-", "-p", ".", stdin=diff)
    assert done.status == 0
    assert "With the patch, the build of k.hip warns: unused variable 'idle'" in done.err
