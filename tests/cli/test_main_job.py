"""From `suggest` to an applied patch, with the real compilers."""

import os
import pty
import subprocess

import pytest
from support.command import CUBE, HIP, PROGRAM, Done, git, lay_out, regfix, snapshot

POW = ("--select", "pow-integer")


def measured(done, when):
    return [figures for kernel in done.json["kernels"] for figures in kernel[when]]


@pytest.mark.parametrize(
    ("name", "text", "arch"), [("k.cu", CUBE, "sm_80"), ("k.cpp", HIP + CUBE, "gfx90a")]
)
def test_suggest_then_apply_gives_the_figures_shown(tmp_path, name, text, arch):
    root = lay_out(tmp_path / "ours", {name: text})
    target = (name, "--arch", arch)
    suggested = regfix(root, "suggest", *target, *POW, "--output-format", "json")
    assert suggested.status == 1
    assert snapshot(root) == {name: text.encode()}
    assert suggested.json["kernels"][0]["verdict"] == "confirmed"

    by_git = lay_out(tmp_path / "git", {name: text})
    diff = regfix(root, "suggest", *target, *POW, "--output-format", "diff").stdout
    git(by_git, "apply", "-", stdin=diff)
    assert regfix(root, "apply").out.endswith(f"Patched {name} (+1 -1).\n")
    assert snapshot(root) == snapshot(by_git) != {name: text.encode()}

    reported = regfix(root, "report", *target, "--output-format", "json")
    assert measured(reported, "before") == measured(suggested, "after")
    assert "no saved plan" in regfix(root, "apply").err
    assert regfix(root, "suggest", *target, *POW).status == 0
    assert regfix(root, "apply") == Done(0, b"Nothing to apply.\n", "")


def test_a_plan_is_refused_once_a_launch_has_changed(tmp_path):
    main = '#include "k.cuh"\nint main() { cube<<<1, 32>>>(0, 0); }\n'
    lay_out(tmp_path, {"k.cuh": CUBE, "main.cu": main})
    assert regfix(tmp_path, "suggest", "k.cuh", "--no-verify").status == 1
    lay_out(tmp_path, {"main.cu": main.replace("32", "64")})
    refused = regfix(tmp_path, "apply")
    assert (refused.status, (tmp_path / "k.cuh").read_text()) == (2, CUBE)
    assert "main.cu: has changed since the plan was made" in refused.err
    lay_out(tmp_path, {"main.cu": main})
    assert regfix(tmp_path, "apply").status == 0


def test_the_users_patch_is_applied_whatever_it_gains_unless_it_does_not_compile(tmp_path):
    lay_out(tmp_path, {"k.cpp": HIP + CUBE})
    diff = (
        "--- k.cpp\n+++ k.cpp\n@@ -3 +3 @@\n-    double x = in[threadIdx.x];\n+    double x = {};\n"
    )
    command = ("apply", "--patch", "-", "--arch", "gfx90a")
    broken = regfix(tmp_path, *command, stdin=diff.format("nowhere").encode())
    assert (broken.status, (tmp_path / "k.cpp").read_text()) == (2, HIP + CUBE)
    assert "undeclared identifier 'nowhere'" in broken.err
    done = regfix(tmp_path, *command, stdin=diff.format("in[threadIdx.x + 1]").encode())
    assert done.status == 0
    assert "cube  rejected" in done.out
    assert "VGPRs" in done.out
    assert "threadIdx.x + 1" in (tmp_path / "k.cpp").read_text()


def test_with_no_compiler_findings_are_shown_but_not_applied(tmp_path):
    lay_out(tmp_path, {"k.cu": CUBE})
    options = ("k.cu", "--compiler", "no-such-nvcc", *POW)
    shown = regfix(tmp_path, "suggest", *options)
    assert shown.status == 1
    assert "cube  unmeasured" in shown.out
    assert "no-such-nvcc" in shown.err
    refused = regfix(tmp_path, "apply", *options)
    assert (refused.status, (tmp_path / "k.cu").read_text()) == (2, CUBE)
    assert "--no-verify" in refused.err


def test_odd_files_get_the_same_edit_and_keep_their_bytes(tmp_path):
    forms = {
        "clean.hip": lambda text: text,
        "crlf.hip": lambda text: text.replace(b"\n", b"\r\n"),
        "bom.hip": lambda text: b"\xef\xbb\xbf" + text,
        "latin.hip": lambda text: text.replace(b"    out[", b"    /* gr\xf6\xdfe */ out["),
        "unended.hip": lambda text: text.rstrip(),
        "my dir/données [é].hip": lambda text: text.replace(b"    ", b"\t"),
    }
    lay_out(tmp_path, {name: form((HIP + CUBE).encode()) for name, form in forms.items()})
    done = regfix(tmp_path, "apply", ".", "--arch", "gfx90a", *POW)
    assert done.status == 0
    assert "my dir/données [é].hip:2  cube  confirmed" in done.out
    clean = (tmp_path / "clean.hip").read_bytes()
    assert b"pow" not in clean
    assert snapshot(tmp_path) == {name: form(clean) for name, form in forms.items()}


def test_flags_and_options_come_from_the_config_and_then_the_command_line(tmp_path):
    config = 'arch = ["gfx906"]\nflags = ["-Iinclude"]\nexclude = ["old"]'
    source = (
        HIP + "#include <name.h>\n#include <value.h>\n__global__ void NAME(int* p) { *p = ONE; }"
    )
    files = {"regfix.toml": config, "include/name.h": "", "src/v/value.h": "#define ONE 1"}
    lay_out(tmp_path, files | {"src/k.cpp": source, "src/old/x.cu": "broken"})
    done = regfix(tmp_path / "src", "report", ".", "--arch", "gfx942", "--", "-Iv", "-DNAME=named")
    assert (done.status, done.err) == (0, "")
    assert done.out.startswith("gfx942  clang")
    assert "named" in done.out


def test_a_path_in_another_project_follows_that_projects_config(tmp_path):
    lay_out(tmp_path, {"there/k.cu": CUBE, "there/regfix.toml": "verify = false", "here/x": ""})
    assert "unmeasured" in regfix(tmp_path / "here", "suggest", "../there/k.cu").out
    assert regfix(tmp_path / "here", "apply").status == 0
    assert "pow" not in (tmp_path / "there/k.cu").read_text()


def test_progress_is_shown_only_on_a_terminal(tmp_path):
    lay_out(tmp_path, {"k.hip": HIP + CUBE})
    reader, terminal = pty.openpty()
    command = [*PROGRAM, "report", "k.hip", "--arch", "gfx90a"]
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(command, cwd=tmp_path, stderr=terminal, env=environment, check=True)
    shown = os.read(reader, 1 << 16)
    os.close(reader)
    os.close(terminal)
    assert b"Compiling" in shown
    assert regfix(tmp_path, *command[3:]).err == ""


def test_the_small_commands(tmp_path, monkeypatch):
    monkeypatch.setenv("REGFIX_CACHE_DIR", str(tmp_path / "cache"))
    lay_out(tmp_path, {"k.cu": CUBE, "cache/entries/ab/abc": "{}"})
    assert regfix(tmp_path, "--version").out.startswith("regfix ")
    assert "pow-integer  " in regfix(tmp_path, "rule").out
    assert regfix(tmp_path, "rule", "pow-integer").out.startswith("# pow-integer\n")
    regfix(tmp_path, "suggest", "k.cu", "--no-verify")
    assert regfix(tmp_path, "clean").status == 0
    assert (snapshot(tmp_path), (tmp_path / ".regfix").exists()) == ({"k.cu": CUBE.encode()}, False)


def test_doctor_says_how_to_get_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("REGFIX_TOOLCHAINS_DIR", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    done = regfix(tmp_path, "doctor")
    assert done.status == 0
    assert "SYCL for pvc  missing" in done.out
    assert "install-toolchains" in done.out
