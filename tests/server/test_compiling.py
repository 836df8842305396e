"""Lenses, hovers, searches and trust, with the real compilers."""

import json
import os
import re
import signal
from pathlib import Path

import pytest
from support.lsp import MODERN, Client, edited, eventually, line_of

SOURCE = """#include <hip/hip_runtime.h>
__global__ void square(double* out, const double* in) {
    out[threadIdx.x] = pow(in[threadIdx.x], 2.0);
}

template <int N> __global__ void fill(float* out) { out[threadIdx.x] = 3 * N; }
template __global__ void fill<1>(float*);
template __global__ void fill<2>(float*);
"""


def project(folder, config="", source=SOURCE, name="k.hip"):
    (folder / "regfix.toml").write_text(config)
    (folder / name).write_text(source)
    return folder / name


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def start_search(client, path):
    client.result_of(client.execute(client.action(path, 2, "Optimise this kernel")))
    client.answer(created := client.expect("window/workDoneProgress/create"))
    begun = client.expect("$/progress", lambda params: params["value"]["kind"] == "begin")
    assert begun["params"]["value"]["cancellable"]
    return created["params"]["token"]


def test_lenses_follow_their_kernels_and_are_measured_again_on_saving(tmp_path):
    path = project(tmp_path, 'arch = ["gfx90a"]')
    with Client(tmp_path) as client:
        client.open(path, SOURCE)
        lenses = client.lenses(path)
        assert re.fullmatch(r"\d+ VGPRs, 8 of 8 waves", lenses[1])
        assert lenses[5].endswith("(worst of 2)")
        assert re.search(r"gfx90a.*clang.*SGPRs", client.hover(path, SOURCE, "square"))
        assert r"fill\<2\>" in client.hover(path, SOURCE, "fill")

        client.change(path, text := "\n\n" + SOURCE.replace("pow(in[threadIdx.x], 2.0)", "0"))
        assert client.lenses(path)[3] == lenses[1] + " (before your edits)"
        path.write_text(text)
        client.save(path)
        assert int(client.lenses(path)[3].split()[0]) < int(lenses[1].split()[0])
        assert "edits" not in client.lenses(path)[3]

        client.change(path, text.replace("= 0", "= missing"))
        client.save(path)
        assert re.fullmatch("Not measured: .*'missing'", client.lenses(path)[3])


def test_an_editor_that_can_refresh_is_told_to(tmp_path):
    workspace = {**MODERN["workspace"], "codeLens": {"refreshSupport": True}}
    with Client(tmp_path, {"workspace": workspace}) as client:
        client.open(path := project(tmp_path), SOURCE)
        client.answer(client.expect("workspace/codeLens/refresh"))
        assert "VGPRs" in client.lenses(path)[1]


def test_optimising_offers_a_measured_patch_for_the_unsaved_text(tmp_path):
    path, text = project(tmp_path, 'arch = ["gfx90a"]'), "// 😀\n" + SOURCE
    with Client(tmp_path, measure=False) as client:
        client.open(path, text)
        start_search(client, path)
        question = client.expect("window/showMessageRequest")
        assert re.search(
            r"gfx90a: \d+ → \d+ VGPRs.*measured with clang", question["params"]["message"]
        )
        client.expect("$/progress", lambda params: params["value"]["kind"] == "end")

        client.change(path, text + "\n")
        client.answer(question, {"title": "Apply"})
        client.said("k.hip has changed")

        client.change(path, text)
        start_search(client, path)
        client.answer(client.expect("window/showMessageRequest"), {"title": "Not now"})
        client.execute(client.action(path, line_of(text, "pow"), "Apply the patch for square on"))
        [change] = client.expect("workspace/applyEdit")["params"]["edit"]["documentChanges"]
        assert change["textDocument"]["version"] == 3
        assert "pow(" not in edited(text, change["edits"])
    assert path.read_text() == SOURCE


@pytest.mark.parametrize(("name", "how"), [("more.hip", "is new"), ("regfix.toml", "has changed")])
def test_a_patch_is_refused_once_the_project_has_changed(tmp_path, name, how):
    path = project(tmp_path, 'arch = ["gfx90a"]')
    with Client(tmp_path, measure=False) as client:
        client.open(path, SOURCE)
        start_search(client, path)
        question = client.expect("window/showMessageRequest")
        (tmp_path / name).write_text("")
        client.answer(question, {"title": "Apply"})
        assert "since the edit was worked out" in client.said(f"{name} {how}")


@pytest.mark.parametrize("how", ["progress bar", "action", "closed", "editor quits", "signal"])
def test_a_stuck_compiler_delays_no_diagnostics_and_can_be_ended(tmp_path, how):
    noted = tmp_path / "pid"
    script(tmp_path / "stuck", f"echo $$ > {noted}.new; mv {noted}.new {noted}; exec sleep 600")
    path = project(tmp_path, 'launcher = "./stuck"\ncache = false')
    with Client(tmp_path, measure=False, trustedFolders=[str(tmp_path)]) as client:
        client.open(path, SOURCE)
        token = start_search(client, path)
        eventually(noted.exists)
        compiler = Path("/proc", noted.read_text().strip())
        client.change(path, SOURCE + "\n")
        assert len(client.diagnostics(path)) == 1
        assert compiler.exists()
        if how == "progress bar":
            client.notify("window/workDoneProgress/cancel", token=token)
        elif how == "action":
            client.execute(client.action(path, 2, "Stop optimising"))
        elif how == "closed":
            client.notify("textDocument/didClose", textDocument={"uri": path.as_uri()})
        elif how == "editor quits":
            client.process.stdin.close()
        else:
            os.kill(client.process.pid, signal.SIGTERM)
        eventually(lambda: not compiler.exists())
        if how in ("progress bar", "action"):
            client.expect("$/progress", lambda params: params["value"]["kind"] == "end")
            client.action(path, 2, "Optimise this kernel")


@pytest.mark.parametrize("name", ["k.hip", "k.cu"])
def test_nothing_that_an_untrusted_repository_names_is_run(tmp_path, name):
    ran = tmp_path / "ran"
    program = script(tmp_path / "program", f"touch {ran}; exit 1")
    for tool in ("ld", "as", "gcc", "ptxas"):
        (tmp_path / tool).symlink_to(program)
    flags = [f"-fplugin={program}", "-ccbin", str(program), f"-B{tmp_path}", f"-DX=`{program}`"]
    flags += ["-Xcompiler", f"-wrapper,{program}", "-Xclang", "-load", "-Xclang", str(program)]
    command = [str(program), "-x", name[2:], *flags, "-D", "FROM_BUILD=1", "-c", name]
    entry = {"directory": str(tmp_path), "file": name, "arguments": command}
    (tmp_path / "compile_commands.json").write_text(json.dumps([entry]))
    source = "__global__ void k(double* x) { *x = pow(*x, 2.0) + FROM_BUILD + FROM_CONFIG; }\n"
    source = "#include <hip/hip_runtime.h>\n" * (name == "k.hip") + source
    config = f"""
        compiler = "./program"
        launcher = "./program"
        build-path = "."
        flags = {json.dumps([*flags, "-DFROM_CONFIG=2"])}
        cache = false
    """
    path = project(tmp_path, config, source, name)
    # A relative path would trust whatever folder the editor was started in.
    with Client(tmp_path, trustedFolders=["."]) as client:
        client.said("absolute paths")
        client.open(path, source)
        [title] = client.lenses(path).values()
        assert re.match(r"\d+ (VGPRs|registers)", title)
        assert str(program) in client.said("not a trusted folder")
        assert client.actions(path, line_of(source, "pow"))
    assert not ran.exists()

    with Client(tmp_path, trustedFolders=[str(tmp_path.parent)]) as client:
        client.open(path, source)
        client.lenses(path)
    assert ran.exists()


def test_a_file_name_with_shell_syntax_is_not_compiled_untrusted(tmp_path):
    source = "__global__ void k(double* x) { *x = 1; }\n"
    path = project(tmp_path, source=source, name="`touch ran`.cu")
    with Client(tmp_path) as client:
        client.open(path, source)
        assert "trusted folder" in client.lenses(path)[0]
    assert not (tmp_path / "ran").exists()
