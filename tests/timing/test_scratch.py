"""The copies in which the user's commands run."""

import os
import subprocess
import time

import pytest

from regfix.errors import RegfixError
from regfix.plan.patch import FilePatch
from regfix.project.project import Project
from regfix.project.settings import Settings
from regfix.source.edit import Replacement
from regfix.timing import scratch
from regfix.timing.commands import Commands
from regfix.timing.scratch import Snapshot, mirror, redirect
from regfix.timing.workbench import open_workbench


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def copied(root):
    Snapshot(root, []).copy_to(root.parent / "copy", (), [])
    return mirror(root.parent / "copy", root)


def test_no_link_leads_back(root, tmp_path):
    inside, outside = root / "inside", tmp_path / "data" / "outside"
    outside.parent.mkdir()
    for path in inside, outside:
        path.write_text("kept")
    (root / "hard").hardlink_to(inside)
    (root / "absolute").symlink_to(inside)
    (root / "folder").symlink_to("../data")
    (root / "dangling").symlink_to(tmp_path / "missing")
    (root / "loop").symlink_to("loop")
    (root / "self").symlink_to(root)
    os.mkfifo(root / "pipe")
    copy = copied(root)
    assert (copy / "folder" / "outside").read_text() == "kept"
    for name in "hard", "absolute", "folder/outside", "dangling", "self/inside":
        (copy / name).write_text("spoilt")
    assert inside.read_text() == outside.read_text() == "kept"
    assert not (tmp_path / "missing").exists()


def test_configured_build_folders_are_left_empty(root):
    for name in (
        "CMakeLists.txt",
        "CMakeCache.txt",
        "build/CMakeCache.txt",
        "build/app",
        ".git/HEAD",
    ):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    assert sorted(path.name for path in copied(root).rglob("*")) == ["CMakeLists.txt", "build"]


def test_a_stale_product_is_rebuilt_though_the_makefile_omits_the_header(root, monkeypatch):
    header = root.parent / "common" / "kernel.h"
    header.parent.mkdir()
    header.write_text("old")
    (root / "main.cu").write_text('#include "../common/kernel.h"\n')
    (root / "Makefile").write_text("app: main.cu\n\tcp ../common/kernel.h app\n")
    subprocess.run(["make", "-s"], cwd=root, check=True)
    os.utime(root / "app", (time.time() + 3600,) * 2)
    monkeypatch.chdir(root)
    patch = (FilePatch(header, b"old", (Replacement(0, 3, b"new"),)),)
    commands = Commands(test="make && grep old app")
    with open_workbench(Project(root, Settings()), [], commands, None) as workbench:
        assert not workbench.passes(patch)
    assert header.read_text() == "old"


def test_only_the_projects_own_path_is_redirected(root):
    base = root.parent / "copy"
    command = "cc -I{0}/include '{0}' {1}-old /mnt{1}"
    expected = command.format(mirror(base, root), root)
    assert redirect(command.format(root, root), root, base) == expected


@pytest.mark.parametrize("spelling", ["{}/link/k.cu", "~/link/k.cu", "$HOME/project/k.cu", "$K"])
def test_any_way_into_the_project_leads_to_the_patched_copy(root, monkeypatch, spelling):
    (root / "k.cu").write_text("old")
    (root.parent / "link").symlink_to(root)
    monkeypatch.setenv("HOME", str(root.parent))
    monkeypatch.setenv("K", str(root.parent / "link/k.cu"))
    monkeypatch.chdir(root.parent / "link")
    patch = (FilePatch(root / "k.cu", b"old", (Replacement(0, 3, b"new"),)),)
    commands = Commands(test=f"grep old {spelling.format(root.parent)}")
    with open_workbench(Project(root, Settings()), [], commands, None) as workbench:
        assert workbench.passes(())
        assert not workbench.passes(patch)


def test_a_project_too_large_to_copy_is_refused(root, monkeypatch):
    monkeypatch.setattr(scratch, "MAX_BYTES", 10)
    (root / "data.bin").write_bytes(bytes(11))
    with pytest.raises(RegfixError, match=r"too large to copy.*data\.bin"):
        Snapshot(root, [])
