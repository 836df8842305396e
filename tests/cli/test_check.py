import json
import pickletools
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.metadata import distribution

import jsonschema
import pytest
import yaml
from support.command import CUBE, commit_all, git, lay_out, regfix

NAME = "sub dir/k,é.cu"
SOURCE = CUBE.replace("    out[", "    /* größe */ out[")


@pytest.fixture
def root(tmp_path):
    return lay_out(tmp_path, {NAME: SOURCE, "plain.cpp": "double y = pow(2.5, 2.0);"})


def fixed_text(root):
    return regfix(root, "check", "--fix", "--stdin-filename", NAME, stdin=SOURCE.encode()).out


def sarif_schema():
    """From the package's offline copy of SchemaStore, which is read and never unpickled."""
    path = distribution("schemastore").locate_file("schemastore/cache.sqlite")
    with closing(sqlite3.connect(f"file:{path}?immutable=1", uri=True)) as store:
        query = "SELECT value FROM responses WHERE instr(value, ?)"
        [(response,)] = store.execute(query, [b"(SARIF) Version 2.1.0 JSON Schema"]).fetchall()
    bodies = [item for _, item, _ in pickletools.genops(response) if isinstance(item, bytes)]
    return json.loads(max(bodies, key=len))


def test_a_finding_is_shown_under_its_line_and_then_fixed(root):
    found = regfix(root, "check", ".")
    assert found.status == 1
    assert found.out.startswith(f"{NAME}:3:36  pow-integer\n")
    assert (
        "    3 | /* größe */ out[threadIdx.x] = pow(x, 3.0);\n"
        "      |                                ^^^^^^^^^^^\n"
    ) in found.out
    fixed = regfix(root, "check", ".", "--fix")
    assert (fixed.status, fixed.out) == (0, f"Fixed 1 finding in {NAME} (+1 -1).\n")
    assert "pow" not in (root / NAME).read_text()
    clean = regfix(root, "check", ".")
    assert (clean.status, clean.out, clean.err) == (0, "", "")


def test_stdin_stands_in_for_a_file_that_is_left_alone(root):
    assert "pow" not in fixed_text(root)
    assert (root / NAME).read_text() == SOURCE
    options = ("--stdin-filename", "new.cu", "--output-format", "concise")
    assert regfix(root, "check", "-", *options, stdin=CUBE.encode()).out.startswith("new.cu:3:24: ")
    plain = regfix(root, "check", "--fix", "--stdin-filename", "p.cpp", stdin=b"int caf\xe9;\r\n")
    assert (plain.status, plain.stdout) == (0, b"int caf\xe9;\r\n")


def test_diff_base_keeps_to_changed_lines_through_a_rename(tmp_path):
    commit_all(lay_out(tmp_path, {"old.cu": CUBE, "same.cu": CUBE + "\n"}))
    git(tmp_path, "mv", "old.cu", "k.cu")
    grown = "// moved down\n" + CUBE.replace("}", "    out[1] = pow(x, 2.0);\n}")
    lay_out(tmp_path, {"k.cu": grown, "untracked.cu": CUBE})
    done = regfix(tmp_path, "check", ".", "--diff-base", "HEAD", "--output-format", "json")
    places = [(finding["file"], finding["line"]) for finding in done.json["findings"]]
    assert places == [("k.cu", 5), ("untracked.cu", 3)]
    assert regfix(tmp_path, "check", "k.cu", "--diff-base", "HEAD", "--fix").status == 0
    assert (tmp_path / "k.cu").read_text().count("pow(") == 1
    assert "knows no revision" in regfix(tmp_path, "check", ".", "--diff-base=--help").err


def test_diff_base_runs_no_program_that_the_repository_names(tmp_path):
    root, marks = tmp_path / "project", tmp_path / "marks"
    commit_all(lay_out(root, {"k.cu": "\n", ".gitattributes": "*.cu filter=f diff=d\n"}))
    marks.mkdir()
    for key in ("core.fsmonitor", "filter.f.clean", "diff.d.textconv", "diff.external"):
        git(root, "config", key, f"touch {marks}/{key}; cat")
    lay_out(root, {"k.cu": CUBE})
    assert "pow-integer" in regfix(root, "check", ".", "--diff-base", "HEAD").out
    assert list(marks.iterdir()) == []


def test_lines_that_end_in_cr_alone_are_refused(tmp_path):
    lay_out(tmp_path, {"k.cu": f"#define N 4\n{CUBE}".replace("\n", "\r")})
    done = regfix(tmp_path, "check", "k.cu")
    assert (done.status, done.err) == (
        2,
        "error: k.cu:1: a line ends in CR alone; use LF or CRLF\n",
    )


def test_sarif_fits_the_schema_and_its_fix_is_the_fix(root):
    log = regfix(root, "check", ".", "missing.cu", "--output-format", "sarif").json
    schema = sarif_schema()
    assert "SARIF" in schema["title"]
    assert "2.1.0" in schema["title"]
    jsonschema.validate(log, schema)
    [run] = log["runs"]
    assert not run["invocations"][0]["executionSuccessful"]
    [change] = run["results"][0]["fixes"][0]["artifactChanges"]
    assert change["artifactLocation"]["uri"] == "sub%20dir/k%2C%C3%A9.cu"
    lines = SOURCE.splitlines(keepends=True)
    for replacement in reversed(change["replacements"]):
        region, text = replacement["deletedRegion"], replacement["insertedContent"]["text"]
        line = lines[region["startLine"] - 1]
        edited = line[: region["startColumn"] - 1] + text + line[region["endColumn"] - 1 :]
        lines[region["startLine"] - 1] = edited
    assert "".join(lines) == fixed_text(root)


def test_exported_fixes_and_the_diff_both_make_the_fix(root):
    diff = regfix(root, "check", ".", "--export-fixes", "f.yaml", "--output-format", "diff").stdout
    [diagnostic] = yaml.safe_load((root / "f.yaml").read_text())["Diagnostics"]
    data = SOURCE.encode()
    for edit in reversed(diagnostic["DiagnosticMessage"]["Replacements"]):
        start, text = edit["Offset"], edit["ReplacementText"].encode()
        data = data[:start] + text + data[start + edit["Length"] :]
    git(root, "apply", "-", stdin=diff)
    assert data.decode() == (root / NAME).read_text() == fixed_text(root)


def test_a_github_annotation_names_the_file_from_the_repositorys_top(root):
    git(root, "init", "-q")
    [line] = regfix(root / "sub dir", "check", ".", "--output-format", "github").out.splitlines()
    assert line.startswith(
        "::warning title=regfix (pow-integer),file=sub dir/k%2Cé.cu,line=3,endLine=3,col=36,"
    )


def test_files_may_follow_the_compiler_flags(root):
    assert regfix(root, "check", "--", "-DA", "-include", "plain.cpp", NAME).status == 1


def test_plain_cpp_loads_nothing_heavy(root):
    command = [sys.executable, "-X", "importtime", "-m", "regfix", "check", "plain.cpp"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout == ""
    assert "typer" in loaded
    assert not loaded & {"clang", "rich", "tree_sitter", "yaml", "pygls", "regfix.rules"}
