import shutil
from pathlib import Path

import pytest
from support.command import git, lay_out, regfix

from regfix.errors import RegfixError
from regfix.plan import store
from regfix.plan.patch import FilePatch
from regfix.project.shards import Shard
from regfix.source.edit import Replacement

VERSION_1 = Path(__file__).parents[1] / "fixtures/version-1"


def save(root, name, shard=None, inputs=()):
    lay_out(root, {name: b"old \xe9"})
    patch = (FilePatch(root / name, b"old \xe9", (Replacement(0, 3, b"\xff\r\n\xc3\xa9"),)),)
    texts = {root / other: (root / other).read_bytes() for other in inputs}
    store.save_plan(root, store.make_plan(root, patch, texts, shard))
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
    save(lay_out(tmp_path, {"main.cu": "launch"}), "k.cuh", inputs=["main.cu"])
    lay_out(tmp_path, {name: "other"})
    with pytest.raises(RegfixError, match=f"{name}: has changed since the plan"):
        saved(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "has version 2"),
        ('"start": 0', '"start": 9', "damaged plan"),
        ('"start": 0', '"start": "0"', "damaged plan"),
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
    save(tmp_path, "stale.cu")
    first = save(tmp_path, "a.cu", Shard(1, 2))
    with pytest.raises(RegfixError, match="shard 2/2 is missing"):
        saved(tmp_path)
    second = save(tmp_path, "b.cu", Shard(2, 2))
    assert saved(tmp_path) == first + second
