"""A file that libclang is slow to parse holds up nothing else."""

import time

import pytest
from support import lsp
from support.command import CUBE, lay_out
from support.lsp import Client, line_of
from support.macros import doubling

HANG_SECONDS = 20


@pytest.fixture
def busy(tmp_path, monkeypatch):
    """A server that has started on a slow file, which has since been closed."""
    monkeypatch.setattr(lsp, "PATIENCE", HANG_SECONDS)
    slow = lay_out(tmp_path, {"slow.cu": doubling(), "k.cu": CUBE}) / "slow.cu"
    with Client(tmp_path, measure=False) as client:
        client.open(slow, doubling())
        client.diagnostics(slow)
        # The deeper check starts after a pause in typing, and nothing announces it.
        time.sleep(2)
        client.notify("textDocument/didClose", textDocument={"uri": slow.as_uri()})
        yield client


def test_another_file_gets_its_actions_and_sigterm_ends_the_server(busy, tmp_path):
    busy.open(path := tmp_path / "k.cu", CUBE)
    fix, *_ = busy.actions(path, line_of(CUBE, "pow"), only=["quickfix"])
    assert "pow" in fix["title"]
    busy.process.terminate()
    assert busy.process.wait(HANG_SECONDS) is not None
