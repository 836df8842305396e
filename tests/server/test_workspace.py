"""Edits to files that the editor has not opened, whose bytes it will decode itself."""

import codecs

import pytest

from regfix.errors import RegfixError
from regfix.plan.patch import FilePatch
from regfix.server.workspace import Workspace
from regfix.source.edit import Replacement


def patch_on_disk(path, data):
    path.write_bytes(data)
    start = data.index(b"old")
    return (FilePatch(path, data, (Replacement(start, start + 3, b"new"),)),)


@pytest.mark.parametrize(
    ("data", "place"),
    [(codecs.BOM_UTF8 + "/*é*/old".encode(), (0, 5)), (b"a\r\nb\rc old\r\n", (2, 2))],
)
def test_positions_are_those_of_the_decoded_file(tmp_path, data, place):
    [file] = Workspace("utf-16", ()).edits(patch_on_disk(tmp_path / "a.h", data))
    start = file.edits[0].range.start
    assert (start.line, start.character) == place
    assert file.text_document.version is None


def test_a_latin_1_file_must_be_opened_first(tmp_path):
    with pytest.raises(RegfixError, match="not UTF-8"):
        Workspace("utf-16", ()).edits(patch_on_disk(tmp_path / "a.h", b"/*\xe9*/old"))


def test_a_file_that_changed_on_disk_is_refused(tmp_path):
    patch = patch_on_disk(path := tmp_path / "a.h", b"old")
    path.write_bytes(b" old")
    with pytest.raises(RegfixError, match="has changed"):
        Workspace("utf-16", ()).edits(patch)
