"""The main job on the lattice-Boltzmann example, from the command line."""

import shutil
from pathlib import Path

import pytest
from support.builds import assert_every_compiler_takes
from support.command import commit_all, git, regfix

from regfix.engine.report import report
from regfix.engine.suggest import suggest
from regfix.plan.diff import unified_diff
from regfix.project.project import Project
from regfix.project.settings import Settings

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(("name", "arch"), [("lbm.cpp", "gfx90a"), ("lbm.cu", "sm_90")])
def test_the_example_gains_what_is_shown_and_no_more_is_found(tmp_path, name, arch):
    source = Path(shutil.copy(EXAMPLES / name, tmp_path))
    commit_all(tmp_path)
    outcome = suggest(Project(tmp_path, Settings(arch=(arch,))), [source])
    (kernel,) = (kernel for kernel in outcome.kernels if kernel.changes)
    assert kernel.verdict == "confirmed"
    assert kernel.after[0].occupancy.waves > kernel.before[0].occupancy.waves
    assert not git(tmp_path, "status", "--porcelain")

    git(tmp_path, "apply", stdin=unified_diff(outcome.patch, tmp_path))
    applied = report(Project(tmp_path, Settings(arch=(arch,), cache=False)), [source])
    (again,) = (each for each in applied.kernels if each.name == kernel.name)
    assert again.before == kernel.after
    assert regfix(tmp_path, "suggest", name, "--arch", arch).status == 0
    if source.suffix == ".cu":
        assert_every_compiler_takes(tmp_path, name)
