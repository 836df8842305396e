import codecs

import pytest
from support.lsp import MODERN, Client, edited, line_of, text_in

KERNEL = """#include <hip/hip_runtime.h>
__global__ void square(double* out, double x) {
    out[threadIdx.x] = pow(x, 2.0);
}
"""
FIXED = KERNEL.replace("pow(x, 2.0)", "x * x")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with Client(tmp_path_factory.mktemp("editor"), measure=False) as client:
        yield client


def applied(text, action, encoding="utf-16"):
    [change] = action["edit"]["documentChanges"]
    return edited(text, change["edits"], encoding)


def test_diagnostics_follow_text_that_was_never_saved(client, tmp_path):
    path = tmp_path / "né w%20.hip"
    client.open(path, KERNEL)
    [found] = client.diagnostics(path)
    assert (found["source"], found["code"]) == ("regfix", "pow-integer")
    assert text_in(KERNEL, found["range"]) == "pow(x, 2.0)"
    client.change(path, FIXED)
    assert client.diagnostics(path) == []
    assert not path.exists()


@pytest.mark.parametrize(
    "unfinished", ["__global__ void next(double* out) {\n    out[0] = (1 +", "/* note", '"text']
)
def test_half_written_text_leaves_the_rest_checked(client, tmp_path, unfinished):
    client.open(path := tmp_path / "k.hip", KERNEL + unfinished)
    assert [found["code"] for found in client.diagnostics(path)] == ["pow-integer"]


def test_every_prefix_of_a_file_is_survived(client, tmp_path):
    client.open(path := tmp_path / "k.hip", "\ud83d\0")
    assert client.diagnostics(path) == []
    for end in range(0, len(KERNEL), 3):
        client.change(path, KERNEL[:end])
        client.diagnostics(path)
    client.change(path, KERNEL)
    assert len(client.diagnostics(path)) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
def test_positions_count_what_the_editor_counts(tmp_path, encoding):
    capabilities = {**MODERN, "general": {"positionEncodings": [encoding]}}
    with Client(tmp_path, capabilities, measure=False) as client:
        assert client.capabilities["positionEncoding"] == encoding
        for number, (mark, newline) in enumerate([("", "\n"), ("\ufeff", "\r\n")]):
            text = mark + KERNEL.replace("    out", "\f// \u2028\n\t/* é € 😀 */ out")
            text = text.replace("\n", newline)
            client.open(path := tmp_path / f"k{number}.hip", text)
            [found] = client.diagnostics(path)
            assert text_in(text, found["range"], encoding) == "pow(x, 2.0)"
            [fix, *_] = client.actions(path, found["range"]["start"]["line"])
            assert applied(text, fix, encoding) == text.replace("pow(x, 2.0)", "x * x")


def test_the_editors_text_wins_over_the_bytes_on_disk(client, tmp_path):
    text = KERNEL.replace("    out", "    /* größe */ out")
    path = tmp_path / "k.hip"
    path.write_bytes(codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode("latin-1"))
    client.open(path, text)
    [fix, *_] = client.actions(path, 2)
    assert applied(text, fix) == text.replace("pow(x, 2.0)", "x * x")


def test_a_quick_fix_needs_no_resolving_and_names_its_version(client, tmp_path):
    client.open(path := tmp_path / "k.hip", FIXED)
    client.change(path, KERNEL)
    [fix, *_] = client.actions(path, 2, only=["quickfix"])
    assert fix["isPreferred"]
    assert fix["edit"]["documentChanges"][0]["textDocument"] == {"uri": path.as_uri(), "version": 2}
    assert applied(KERNEL, fix) == FIXED
    assert client.actions(path, 0, only=["quickfix"]) == []


def test_a_quick_fix_follows_the_projects_style(tmp_path):
    (tmp_path / ".clang-format").write_text("IndentWidth: 4\nColumnLimit: 60\n")
    text = KERNEL.replace("] = pow", "]=pow")
    with Client(tmp_path, measure=False) as client:
        client.open(path := tmp_path / "k.hip", text)
        [fix, *_] = client.actions(path, 2, only=["quickfix"])
    assert applied(text, fix) == FIXED


@pytest.mark.parametrize("ending", ["", " // why", " // NOLINT(other)", " /* runs\n on */", " \\"])
def test_suppressing_silences_the_line(client, tmp_path, ending):
    text = KERNEL.replace("2.0);", "2.0);" + ending)
    client.open(path := tmp_path / "k.hip", text)
    suppressed = applied(text, client.action(path, 2, "Suppress pow-integer"))
    assert suppressed.count("NOLINT") == 1
    client.change(path, suppressed)
    assert client.diagnostics(path) == []


def test_fix_all_takes_only_safe_fixes(client, tmp_path):
    (tmp_path / "regfix.toml").write_text('unsafe-fixes = true\nselect = ["pow-integer"]\n')
    text = KERNEL.replace("}", "    out[1] = pow(x, 3.0);\n    out[2] = pow(x, 7.0);\n}")
    client.open(path := tmp_path / "k.hip", text)
    [action] = client.actions(path, 0, only=["source.fixAll"])
    assert action["kind"] == "source.fixAll.regfix"
    fixed = applied(text, action)
    assert fixed.count("pow(") == 1
    assert "pow(x, 7.0)" in fixed
    [unsafe, *_] = client.actions(path, line_of(text, "7.0"))
    assert "unsafe" in unsafe["title"]
    assert not unsafe["isPreferred"]


def test_an_editor_that_ignores_versions_gets_no_stale_edit(tmp_path):
    with Client(tmp_path, {"workspace": {"applyEdit": True}}, measure=False) as client:
        client.open(path := tmp_path / "k.hip", KERNEL)
        [stale, *_] = client.actions(path, 2)
        assert "edit" not in stale
        client.change(path, "\n" + KERNEL)
        client.result_of(client.execute(stale))
        client.said("k.hip has changed")

        client.execute(client.actions(path, 3)[0])
        request = client.expect("workspace/applyEdit")
        assert edited("\n" + KERNEL, request["params"]["edit"]["changes"][path.as_uri()]) == (
            "\n" + FIXED
        )


def test_editing_a_header_checks_the_files_that_include_it(client, tmp_path):
    (header := tmp_path / "power.h").write_text("constexpr double POWER = 2.5;\n")
    text = '#include "power.h"\n' + KERNEL.replace("2.0", "POWER")
    client.open(path := tmp_path / "k.hip", text)
    assert client.diagnostics(path) == []
    client.open(header, "constexpr double POWER = 2.0;\n")
    client.expect(
        "textDocument/publishDiagnostics", lambda p: p["uri"] == path.as_uri() and p["diagnostics"]
    )
    assert "x * x" in applied(text, client.actions(path, 3)[0])


def test_hovering_a_finding_shows_its_rule(client, tmp_path):
    client.open(path := tmp_path / "k.hip", KERNEL)
    assert "pow-integer" in client.hover(path, KERNEL, "pow(")
    assert client.hover(path, KERNEL, "#include") is None


def test_closing_clears_the_diagnostics(client, tmp_path):
    client.open(path := tmp_path / "k.hip", KERNEL)
    client.diagnostics(path)
    client.notify("textDocument/didClose", textDocument={"uri": path.as_uri()})
    client.expect(
        "textDocument/publishDiagnostics",
        lambda p: p["uri"] == path.as_uri() and not p["diagnostics"],
    )
    assert client.actions(path, 2) == []


def test_a_broken_config_is_named_and_can_be_mended(client, tmp_path):
    (tmp_path / "regfix.toml").write_text("arhc = []\n")
    client.open(path := tmp_path / "k.hip", KERNEL)
    assert client.diagnostics(path) == []
    client.said("unknown key `arhc`")
    (tmp_path / "regfix.toml").unlink()
    client.change(path, KERNEL)
    assert len(client.diagnostics(path)) == 1


def test_it_exits_when_told_to(tmp_path):
    with Client(tmp_path, measure=False) as client:
        client.open(tmp_path / "k.hip", KERNEL)
        client.request("shutdown")
        client.notify("exit")
        assert client.process.wait(60) == 0


def test_what_only_libclang_finds_stays_on_show_while_typing(client, tmp_path):
    text = KERNEL.replace("out[", "auto y = x;\nout[").replace("pow(x, 2.0)", "pow(y, 1 + 1)")
    client.open(path := tmp_path / "k.hip", text)
    assert client.diagnostics(path) == []
    assert len(client.diagnostics(path)) == 1
    client.change(path, text := text.replace("auto y", "\nint unfinished = (;\nauto y"))
    [found] = client.diagnostics(path)
    assert text_in(text, found["range"]) == "pow(y, 1 + 1)"
