import json

import pytest
from support.command import CUBE, lay_out

from regfix.errors import RegfixError
from regfix.project.config import load_settings
from regfix.project.database import Database
from regfix.project.settings import Settings
from regfix.server.trust import UntrustedProject

KEPT = ("-I/a b", "-isystem", "/c", "-DN=(1+2)", "-UX", "-std=c++20", "-O2", "--use_fast_math")
WITHHELD = ("-DA=1,@more", "-DB=$(x)", "-Wp,-x", "-fpass-plugin=x", "--config=x", "-Xclang", "-O1")


def units(path, flags=()):
    settings, buffers = Settings(flags=flags), {path: b"__global__ void k() {}\n"}
    return UntrustedProject(path.parent, settings, buffers, Database).units(path)


def test_only_flags_that_are_known_to_be_harmless_remain(tmp_path):
    [unit] = units(tmp_path / "k.cu", WITHHELD + KEPT)
    assert unit.flags == KEPT


def test_a_capture_and_flags_by_path_are_held_to_the_same_rules(tmp_path):
    entry = {"directory": str(tmp_path), "file": "k.cu", "command": "./nvcc -ccbin ./x -DA k.cu"}
    files = {
        ".regfix/compile_commands.json": json.dumps([entry]),
        ".regfix/captured-in": str(tmp_path),
        "regfix.toml": '[paths."*.cu"]\nflags = ["-fplugin=./x", "-DB"]',
        "k.cu": CUBE,
    }
    project = UntrustedProject(lay_out(tmp_path, files), load_settings(tmp_path), {}, Database)
    [unit] = project.builds(tmp_path / "k.cu")
    assert (unit.compiler, unit.flags) == ((), ("-DA", "-DB"))
    assert project.withheld == {f"{tmp_path}/nvcc", "-ccbin ./x", "-fplugin=./x"}


def test_a_file_name_that_could_name_options_is_refused(tmp_path):
    with pytest.raises(RegfixError, match="trusted folder"):
        units(tmp_path / "@k.cu")
