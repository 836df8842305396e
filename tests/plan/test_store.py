import re
import shutil
from pathlib import Path

import pytest
from support.command import CUBE, database, git, lay_out, regfix

from regfix.errors import RegfixError
from regfix.plan import store
from regfix.plan.patch import FilePatch
from regfix.project.project import Project
from regfix.project.settings import Settings
from regfix.project.shards import Shard
from regfix.source.edit import Replacement

VERSION_1 = Path(__file__).parents[1] / "fixtures/version-1"


def save(root, name, shard=None):
    lay_out(root, {name: b"old \xe9"})
    patch = (FilePatch(root / name, b"old \xe9", (Replacement(0, 3, b"\xff\r\n\xc3\xa9"),)),)
    store.save_plan(root, store.make_plan(root, patch, Project(root, Settings()), shard))
    return patch


def saved(root):
    return store.current_patch(root, store.load_plan(root))


def test_a_plan_keeps_any_bytes_and_hides_from_git(tmp_path):
    git(tmp_path, "init", "-q")
    assert save(tmp_path, "k.cu") == saved(tmp_path)
    assert git(tmp_path, "status", "--short") == "?? k.cu\n"


def test_a_version_1_plan_still_applies(tmp_path):
    (tmp_path / ".regfix").mkdir()
    shutil.copy(VERSION_1 / "plan.json", tmp_path / ".regfix")
    lay_out(tmp_path, {"src/k.cu": "y = pow(x, 2.0);\n"})
    assert regfix(tmp_path, "apply").status == 0
    assert (tmp_path / "src/k.cu").read_text() == "y = x * x;\n"


@pytest.mark.parametrize("name", ["k.cuh", "main.cu"])
def test_a_change_to_an_edited_file_or_to_its_evidence_voids_the_plan(tmp_path, name):
    save(lay_out(tmp_path, {"main.cu": "launch"}), "k.cuh")
    lay_out(tmp_path, {name: "other"})
    with pytest.raises(RegfixError, match=f"{name}: has changed since the plan"):
        saved(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "has version 2"),
        ('"start": 0', '"start": 9', "damaged plan"),
        ('"start": 0', '"start": "0"', "damaged plan"),
        ('"end": 3', '"end": 4', "edits of .*k.cu are damaged"),
        ('"text": "', '"text": "x', "edits of .*k.cu are damaged"),
        ('"plan"', '"baseline"', "not a regfix plan"),
        ("}", "", "not valid JSON"),
    ],
)
def test_a_damaged_plan_is_refused(tmp_path, old, new, message):
    save(tmp_path, "k.cu")
    path = tmp_path / ".regfix/plan.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(RegfixError, match=message):
        saved(tmp_path)


def test_shards_replace_an_older_plan_and_apply_only_together(tmp_path):
    save(lay_out(tmp_path, dict.fromkeys(["a.cu", "b.cu"], b"old \xe9")), "stale.cu")
    first = save(tmp_path, "a.cu", Shard(1, 2))
    with pytest.raises(RegfixError, match="shard 2/2 is missing"):
        saved(tmp_path)
    second = save(tmp_path, "b.cu", Shard(2, 2))
    assert saved(tmp_path) == first + second


def test_an_edit_past_the_end_of_its_file_is_refused_in_a_version_1_plan_too(tmp_path):
    plan = re.sub(r'"end": \d+', '"end": 99999', (VERSION_1 / "plan.json").read_text())
    lay_out(tmp_path, {".regfix/plan.json": plan, "src/k.cu": "y = pow(x, 2.0);\n"})
    assert "are damaged" in regfix(tmp_path, "apply").err
    assert (tmp_path / "src/k.cu").read_text() == "y = pow(x, 2.0);\n"


LAUNCHED = {
    "k.cu": "__global__ void k(int *p) { *p = 1; }\nvoid run(int n) { k<<<9, n>>>(0); }\n",
    "main.cu": "void run(int n);\nint main() { run(128); }\n",
    "regfix.toml": "",
    "flags.rsp": "-DA",
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("main.cu", LAUNCHED["main.cu"].replace("128", "1024")),
        ("main.cu", None),
        ("new/more.cu", "void run(int n);\nvoid more() { run(1024); }\n"),
        ("drive.py", "library.run(1024)\n"),
        ("regfix.toml", "[kernels.k]\nblock-size = 1024\n"),
        ("compile_commands.json", "[]"),
        ("flags.rsp", "-DB"),
    ],
)
def test_a_plan_rests_on_all_that_its_proofs_read(tmp_path, name, text):
    database(lay_out(tmp_path, LAUNCHED), ("k.cu", "nvcc @flags.rsp"), ("main.cu", "nvcc"))
    shown = regfix(tmp_path, "suggest", "k.cu", "-p", ".", "--no-verify").out
    assert "__launch_bounds__(128)" in shown
    if text is None:
        (tmp_path / name).unlink()
    else:
        lay_out(tmp_path, {name: text})
    refused = regfix(tmp_path, "apply")
    assert (refused.status, (tmp_path / "k.cu").read_text()) == (2, LAUNCHED["k.cu"])
    assert re.search(f"{name}: (has changed|is new) since the plan was made", refused.err)


def test_a_plan_outlives_a_build_and_a_move(tmp_path):
    assert regfix(lay_out(tmp_path / "old", LAUNCHED), "suggest", ".", "--no-verify").status == 1
    moved = lay_out((tmp_path / "old").rename(tmp_path / "new"), {"k.o": b"\0", "notes.md": ""})
    assert regfix(moved, "apply").status == 0
    assert "__launch_bounds__(128)" in (moved / "k.cu").read_text()


@pytest.mark.parametrize(
    "failing", [("k.cu", "--test", "false"), ("missing.cu",), ("k.cu", "--no-such-option")]
)
def test_a_suggest_that_fails_leaves_no_older_plan(tmp_path, failing):
    assert regfix(lay_out(tmp_path, {"k.cu": CUBE}), "suggest", "k.cu", "--no-verify").status == 1
    assert regfix(tmp_path, "suggest", "--no-verify", *failing).status == 2
    assert "no saved plan" in regfix(tmp_path, "apply").err
    assert (tmp_path / "k.cu").read_text() == CUBE
