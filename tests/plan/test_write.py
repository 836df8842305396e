import errno
import os
import shutil
import signal
import subprocess
import sys

import pytest
from support.command import CUBE, lay_out, regfix, snapshot

from regfix.errors import RegfixError
from regfix.plan.patch import FilePatch
from regfix.plan.write import write_patch
from regfix.source.edit import Replacement

FILES = {"a.cu": b"old a", "b.cu": b"old b", "sub/c.cu": b"old c"}


def patch_of(root, names=FILES):
    edit = (Replacement(0, 3, b"new"),)
    return tuple(FilePatch(root / name, (root / name).read_bytes(), edit) for name in names)


def failing(real, on_call, error, *, after=False):
    calls = []

    def stand_in(*arguments):
        calls.append(arguments)
        if len(calls) != on_call or after:
            real(*arguments)
        if len(calls) == on_call:
            raise error

    return stand_in


def test_the_mode_links_and_attributes_are_kept(tmp_path):
    lay_out(tmp_path, FILES)
    (tmp_path / "a.cu").chmod(0o750)
    (tmp_path / "link.cu").symlink_to("sub/c.cu")
    (tmp_path / "twin.cu").hardlink_to(tmp_path / "a.cu")
    os.setxattr(tmp_path / "a.cu", "user.origin", b"kept")
    write_patch(patch_of(tmp_path, ["a.cu", "link.cu"]), tmp_path)
    assert (tmp_path / "a.cu").stat().st_mode & 0o777 == 0o750
    assert (tmp_path / "link.cu").is_symlink()
    assert os.getxattr(tmp_path / "a.cu", "user.origin") == b"kept"
    changed = {"a.cu": b"new a", "twin.cu": b"new a", "sub/c.cu": b"new c", "link.cu": b"new c"}
    assert snapshot(tmp_path) == FILES | changed


def test_one_read_only_file_stops_them_all(tmp_path):
    (lay_out(tmp_path, FILES) / "sub/c.cu").chmod(0o444)
    with pytest.raises(RegfixError, match=r"c\.cu: is read-only"):
        write_patch(patch_of(tmp_path), tmp_path)
    assert snapshot(tmp_path) == FILES


def test_a_file_saved_during_the_search_is_not_overwritten(tmp_path):
    patch = patch_of(lay_out(tmp_path, FILES))
    lay_out(tmp_path, {"b.cu": "the user's"})
    with pytest.raises(RegfixError, match=r"b\.cu: changed while"):
        write_patch(patch, tmp_path)
    assert snapshot(tmp_path) == FILES | {"b.cu": b"the user's"}


@pytest.mark.parametrize("on_call", [1, 3])
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, on_call):
    patch = patch_of(lay_out(tmp_path, FILES))
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    monkeypatch.setattr(os, "fsync", failing(os.fsync, on_call, full))
    with pytest.raises(RegfixError, match="no space left on device; no file was changed"):
        write_patch(patch, tmp_path)
    assert snapshot(tmp_path) == FILES


@pytest.mark.parametrize("after", [False, True])
def test_an_interrupt_between_files_undoes_those_written(tmp_path, monkeypatch, after):
    patch = patch_of(lay_out(tmp_path, FILES))
    monkeypatch.setattr(os, "fsync", failing(os.fsync, 3, KeyboardInterrupt, after=after))
    with pytest.raises(KeyboardInterrupt):
        write_patch(patch, tmp_path)
    assert snapshot(tmp_path) == FILES
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.cu", "b.cu", "sub"]


SOURCES = {f"{name}.cu": CUBE.replace("cube", name).encode() for name in "abc"}
# Killed when it has written half of the second file.
KILLED = """
import os, signal
from regfix.cli import main
from regfix.plan import write

def overwrite(path, data, whole=write.overwrite):
    if path.name == "b.cu":
        with path.open("r+b") as stream:
            stream.write(data[:-8])
        os.kill(os.getpid(), signal.SIGKILL)
    whole(path, data)

write.overwrite = overwrite
main(["apply"])
"""


@pytest.fixture
def half_written(tmp_path):
    root = lay_out(tmp_path / "project", SOURCES)
    regfix(root, "suggest", ".", "--no-verify")
    assert subprocess.run([sys.executable, "-c", KILLED], cwd=root).returncode == -signal.SIGKILL
    assert [name for name, data in sorted(snapshot(root).items()) if data != SOURCES[name]] == [
        "a.cu",
        "b.cu",
    ]
    return root


def test_the_next_run_undoes_a_patch_that_was_killed(half_written):
    assert (
        "cut off halfway through a patch; restored a.cu, b.cu" in regfix(half_written, "clean").err
    )
    assert snapshot(half_written) == SOURCES
    assert not (half_written / ".regfix").exists()


def test_apply_finishes_a_patch_that_was_killed(half_written):
    assert regfix(half_written, "apply").status == 0
    done = {name: data.replace(b"pow(x, 3.0)", b"x * x * x") for name, data in SOURCES.items()}
    assert snapshot(half_written) == done


def test_undoing_spares_what_the_user_has_written_since(half_written):
    lay_out(half_written, {"a.cu": "// Mine.\n"})
    regfix(half_written, "clean")
    assert snapshot(half_written) == SOURCES | {"a.cu": b"// Mine.\n"}


def test_a_journal_that_came_with_a_copy_of_the_project_writes_nothing(half_written, tmp_path):
    before = snapshot(half_written)
    copy = shutil.copytree(half_written, tmp_path / "copy")
    assert regfix(copy, "check", "c.cu").err == ""
    assert snapshot(half_written) == snapshot(copy) == before
