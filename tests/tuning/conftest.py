"""These tests tune the same few files, so a compile that was run once is recalled."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from regfix.system.process import Runner


@pytest.fixture
def tmp_path(tmp_path_factory):
    """The same for each test, since a compiler's output holds its paths."""
    folder = tmp_path_factory.getbasetemp() / "tuning"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


@pytest.fixture(scope="session")
def compiles():
    return {}


def files_in(folder, pattern="*"):
    found = (path for path in folder.rglob(pattern) if path.is_file() and not path.is_symlink())
    return {path.relative_to(folder): path.read_bytes() for path in sorted(found)}


@pytest.fixture(autouse=True)
def recalled_compiles(monkeypatch, tmp_path, compiles):
    run = Runner.run

    def recalling(self, command, directory, environment, **options):
        scratch = Path(environment.get("TMPDIR", ""))
        if Path(command[0]).name != "nvcc" or not scratch.name:
            return run(self, command, directory, environment, **options)
        sources = [files_in(tmp_path, pattern) for pattern in ("*.cu", "*.cuh", "*.h")]
        key = repr((command, files_in(scratch), sources)).replace(scratch.name, "")
        if key not in compiles:
            done = run(self, command, directory, environment, **options)
            compiles[key] = done, files_in(scratch), os.fsencode(scratch.name)
            return done
        done, outputs, old_name = compiles[key]
        for name, data in outputs.items():
            (scratch / name).write_bytes(data.replace(old_name, os.fsencode(scratch.name)))
        return replace(done, data=done.data.replace(old_name, os.fsencode(scratch.name)))

    monkeypatch.setattr(Runner, "run", recalling)
