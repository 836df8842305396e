"""Every dependency at the lowest version that pyproject.toml allows."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

from support.command import CUBE, HIP, PROGRAM, lay_out
from support.lsp import Client

SETUP = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
LOWEST = [each.partition(",")[0].replace(">=", "==") for each in SETUP["project"]["dependencies"]]


def test_the_lowest_versions_do_every_job(tmp_path):
    assert all("==" in each for each in LOWEST)
    install = ("install", "--quiet", "--target", tmp_path / "site", *LOWEST)
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    first = {"PYTHONPATH": str(tmp_path / "site")}
    files = {"k.hip": HIP + CUBE, "k.cu": CUBE, ".gitignore": "old/\n", "old/k.cu": "broken"}
    work = lay_out(tmp_path / "work", {**files, ".clang-format": "SpacesInSquareBrackets: true\n"})

    def run(*arguments, status):
        done = subprocess.run(
            [*PROGRAM, *arguments], cwd=work, env=os.environ | first, capture_output=True, text=True
        )
        assert (done.returncode, "a fault in regfix" in done.stderr) == (status, False), done.stderr
        return done.stdout

    assert "--accept-trades" in run("suggest", "--help", status=0)
    run("check", "--output-format", "no-such", status=2)
    assert "k.cu:3" in run("check", ".", "--export-fixes", "fixes.yaml", status=1)
    assert "confirmed" in run("suggest", "k.hip", "--arch", "gfx90a", status=1)
    with Client(work, environment=first, measure=False) as client:
        client.open(work / "k.cu", CUBE)
        assert [each["code"] for each in client.diagnostics(work / "k.cu")] == ["pow-integer"]
    lay_out(work, {"k.diff": run("check", "k.hip", "--output-format", "diff", status=1)})
    run("apply", "--patch", "k.diff", "--arch", "gfx90a", status=0)
    assert "out[ threadIdx.x ] = x * x * x;" in (work / "k.hip").read_text()
