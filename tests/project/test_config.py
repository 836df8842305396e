from dataclasses import fields
from pathlib import Path

import pytest
from support.command import lay_out

from regfix.errors import RegfixError
from regfix.project.config import find_root, load_settings
from regfix.project.settings import Effort, KernelFacts, Settings

VERSION_1 = Path(__file__).parents[1] / "fixtures/version-1"


def test_a_version_1_file_sets_every_option():
    settings = load_settings(VERSION_1)
    assert settings.compiler == ("CC", "-x", "hip")
    assert settings.launcher == (str(VERSION_1 / "tools/wrap"), "-n1")
    assert settings.build_path == VERSION_1 / "build"
    assert settings.effort is Effort.THOROUGH
    assert settings.kernels == {"lbm::collide": KernelFacts(128, frozenset({"f_in", "f_out"}))}
    untouched = [f.name for f in fields(Settings) if getattr(settings, f.name) == f.default]
    # These came after that file, or only from the command line.
    assert untouched == ["paths", "trailing_flags", "launches"]


def test_a_file_from_a_windows_editor_reads_the_same(tmp_path):
    lay_out(tmp_path, {"regfix.toml": b'\xef\xbb\xbfarch = ["sm_80"]\r\njobs = 2'})
    assert load_settings(tmp_path) == Settings(arch=("sm_80",), jobs=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("unsafe_fixes = true", "unknown key `unsafe_fixes`; did you mean `unsafe-fixes`"),
        ('bench = "make run"', "unknown key `bench`"),
        ("[kernels.k]\nblocks = 1", "unknown key `kernels.k.blocks`"),
        ('arch = "sm_80"', "`arch` must be a list of strings"),
        ("jobs = true", "`jobs` must be a whole number"),
        ("timeout = nan", "`timeout` must be a number of seconds"),
        ("[kernels.k]\nblock-size = 4096", "`kernels.k.block-size` must be a number of threads"),
        ("kernels = 3", r"\[kernels.NAME\]"),
        ('paths = ["src"]', r'\[paths."PATTERN"\]'),
        ('[paths."src/"]\nflag = []', 'unknown key `paths."src/".flag`; did you mean `flags`'),
        ('[paths.src]\nflags = "-O2"', '`paths."src".flags` must be a list of strings'),
        ('[paths."./src"]\nflags = []', "can match no file"),
        ("effort = []", "one of quick, normal, thorough"),
        ('compiler = "\'nvcc"', "no closing quotation"),
        ("version = 2", "has version 2; this regfix reads version 1"),
        ("arch = [", "regfix.toml: "),
        (b"# caf\xe9", "not UTF-8"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(RegfixError, match=message):
        load_settings(lay_out(tmp_path, {"regfix.toml": text}))


def test_the_root_is_the_config_then_the_repository_then_the_folder(tmp_path):
    start = lay_out(tmp_path / "a/b/c", {"k.cu": ""})
    assert find_root(start / "k.cu") == start
    (tmp_path / ".git").mkdir()
    assert find_root(start) == tmp_path
    lay_out(tmp_path, {"a/regfix.toml": ""})
    assert find_root(start) == tmp_path / "a"
