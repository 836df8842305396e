import errno
import os
from pathlib import Path

import pytest
from support.command import lay_out, snapshot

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


def test_the_mode_and_links_are_kept(tmp_path):
    lay_out(tmp_path, FILES)
    (tmp_path / "a.cu").chmod(0o750)
    (tmp_path / "link.cu").symlink_to("sub/c.cu")
    write_patch(patch_of(tmp_path, ["a.cu", "link.cu"]))
    assert (tmp_path / "a.cu").stat().st_mode & 0o777 == 0o750
    assert (tmp_path / "link.cu").is_symlink()
    changed = {"a.cu": b"new a", "sub/c.cu": b"new c", "link.cu": b"new c"}
    assert snapshot(tmp_path) == FILES | changed


def test_one_read_only_file_stops_them_all(tmp_path):
    (lay_out(tmp_path, FILES) / "sub/c.cu").chmod(0o444)
    with pytest.raises(RegfixError, match=r"c\.cu: is read-only"):
        write_patch(patch_of(tmp_path))
    assert snapshot(tmp_path) == FILES


def test_a_file_saved_during_the_search_is_not_overwritten(tmp_path):
    patch = patch_of(lay_out(tmp_path, FILES))
    lay_out(tmp_path, {"b.cu": "the user's"})
    with pytest.raises(RegfixError, match=r"b\.cu: changed while"):
        write_patch(patch)
    assert snapshot(tmp_path) == FILES | {"b.cu": b"the user's"}


@pytest.mark.parametrize(("owner", "name"), [(os, "fsync"), (Path, "replace")])
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, owner, name):
    patch = patch_of(lay_out(tmp_path, FILES))
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    monkeypatch.setattr(owner, name, failing(getattr(owner, name), 3, full))
    with pytest.raises(RegfixError, match="no space left on device; no file was changed"):
        write_patch(patch)
    assert snapshot(tmp_path) == FILES


@pytest.mark.parametrize("after", [False, True])
def test_an_interrupt_between_files_undoes_those_written(tmp_path, monkeypatch, after):
    patch = patch_of(lay_out(tmp_path, FILES))
    monkeypatch.setattr(Path, "replace", failing(Path.replace, 2, KeyboardInterrupt, after=after))
    with pytest.raises(KeyboardInterrupt):
        write_patch(patch)
    assert snapshot(tmp_path) == FILES
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.cu", "b.cu", "sub"]
