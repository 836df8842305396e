import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.command import git, lay_out

from regfix.errors import RegfixError
from regfix.plan.diff import unified_diff
from regfix.plan.parse import parse_diff
from regfix.plan.patch import FilePatch
from regfix.project.files import read_source
from regfix.source.edit import Replacement

LINES = b"".join(b"line %d\n" % number for number in range(30))
ODD_FILES = {
    "crlf.cu": LINES.replace(b"\n", b"\r\n"),
    "bom.cu": b"\xef\xbb\xbf" + LINES,
    "latin.cu": LINES.replace(b"line 1\n", b"caf\xe9 \x85\x0c\r\r\n"),
    "unended.cu": LINES[:-1],
    "my dir/données 1.cu": LINES,
    'quo"te\\.cu': LINES,
}


def edited(path, data):
    middle = data.index(b"line 20")
    edits = [(0, 0, b"// top\n"), (middle, middle + 4, b"LINE"), (len(data) - 1, len(data), b"!")]
    return FilePatch(path, data, tuple(Replacement(*edit) for edit in edits))


def afters(diff, root):
    return {file.path: file.after for file in parse_diff(diff, root, read_source)}


@pytest.mark.parametrize("in_repository", [False, True])
def test_git_and_regfix_both_apply_the_diff_of_odd_files(tmp_path, in_repository):
    root = lay_out(tmp_path / "project", ODD_FILES)
    if in_repository:
        git(tmp_path, "init", "-q")
    patch = tuple(edited(root / name, data) for name, data in ODD_FILES.items())
    diff, expected = unified_diff(patch, root), {file.path: file.after for file in patch}
    assert afters(diff, root) == expected
    git(root, "apply", "-", stdin=diff)
    assert {path: path.read_bytes() for path in expected} == expected


TEXT = st.lists(st.sampled_from([b"a\n", b"b\n", b"\n", b"c", b"\r\n", b"-- x\n"]), max_size=25)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(TEXT.map(b"".join), st.lists(st.integers(0, 60), max_size=6), st.data())
def test_any_patch_survives_the_round_trip(tmp_path_factory, before, offsets, data):
    root = lay_out(tmp_path_factory.getbasetemp() / "round-trip", {"k.cu": before})
    cuts = sorted(min(offset, len(before)) for offset in offsets)
    spans = zip(cuts[::2], cuts[1::2], strict=False)
    edits = tuple(Replacement(*span, b"".join(data.draw(TEXT)[:3])) for span in spans)
    file = FilePatch(root / "k.cu", before, edits)
    diff = unified_diff((file,), root)
    assert afters(diff, root).get(file.path, before) == file.after
    if diff:
        git(root, "apply", "-", stdin=diff)
    assert file.path.read_bytes() == file.after


@pytest.mark.parametrize(("old", "new"), [("k.cu", "new.cu"), ("k.cu.orig", "k.cu")])
def test_the_users_own_diff_is_read_though_its_lines_have_moved(tmp_path, old, new):
    lay_out(tmp_path, {old: LINES, new: LINES.replace(b"line 9", b"nine")})
    diff = subprocess.run(["diff", "-u", old, new], cwd=tmp_path, capture_output=True).stdout
    moved = b"// new\r\n" * 5 + LINES.replace(b"\n", b"\r\n")
    lay_out(tmp_path, {"k.cu": moved})
    for saved in (diff, b"\xef\xbb\xbf" + diff.replace(b"\n", b"\r\n")):
        assert afters(saved, tmp_path) == {tmp_path / "k.cu": moved.replace(b"line 9", b"nine")}


@pytest.mark.parametrize(
    ("old", "new", "hunk", "message"),
    [
        ("a/../out.cu", "b/../out.cu", "-x\n+y\n", "outside the project"),
        ("a/link.cu", "b/link.cu", "-x\n+y\n", "outside the project"),
        ("a/.git/config", "b/.git/config", "-x\n+y\n", "outside the project"),
        ("a/gone.cu", "b/gone.cu", "-x\n+y\n", "gone.cu, which is not here"),
        ("a/k.cu", "/dev/null", "-x\n+y\n", "use `git apply`"),
        ("a/k.cu", "b/k.cu", "-z\n+y\n", "k.cu:1: the patch does not match"),
        ("a/k.cu", "b/k.cu", "-x\n", "malformed"),
    ],
)
def test_a_patch_that_does_not_fit_is_refused(tmp_path, old, new, hunk, message):
    lay_out(tmp_path, dict.fromkeys(["out.cu", "p/k.cu", "p/.git/config"], "x\n"))
    (tmp_path / "p/link.cu").symlink_to("../out.cu")
    with pytest.raises(RegfixError, match=message):
        afters(f"--- {old}\n+++ {new}\n@@ -1 +1 @@\n{hunk}".encode(), tmp_path / "p")
