"""regfix as users get it: from a wheel, from a git URL, and through pre-commit."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import yaml
from support.command import CUBE, HIP, commit_all, git, lay_out

from regfix.project.files import HEADER_SUFFIXES, UNIT_SUFFIXES

CHECKOUT = Path(__file__).parents[2]
PACKAGED = ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml")


def run(*command, cwd=None, status=0, **variables):
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, so that what is tested is what is there now."""
    copy = tmp_path_factory.mktemp("regfix")
    for name in ("regfix", "rules"):
        shutil.copytree(CHECKOUT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in PACKAGED:
        shutil.copy(CHECKOUT / name, copy)
    commit_all(copy)
    return copy


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_outside_the_checkout_does_the_main_job(repository, tmp_path, origin):
    pip = (sys.executable, "-m", "pip")
    source = f"git+{repository.as_uri()}"
    if origin == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        [source] = tmp_path.glob("*.whl")
    venv.create(home := tmp_path / "venv")
    run(*pip, "--python", home / "bin/python", "install", "--no-deps", "--no-compile", source)
    # The dependencies are borrowed; pre-commit's install below resolves them for real.
    [site] = home.glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    work = lay_out(tmp_path / "work", {"k.cpp": HIP + CUBE})
    where = run(home / "bin/python", "-c", "import regfix.rules as r; print(r.__file__)", cwd=work)
    assert where.startswith(str(home))
    program = home / "bin/regfix"
    assert "confirmed" in run(program, "suggest", "k.cpp", "--arch", "gfx90a", cwd=work, status=1)
    run(program, "apply", cwd=work)
    assert "pow" not in (work / "k.cpp").read_text()


def test_the_hooks_match_every_kind_of_source():
    for hook in yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text()):
        matched = {s for s in UNIT_SUFFIXES | HEADER_SUFFIXES if re.search(hook["files"], "k" + s)}
        assert matched == UNIT_SUFFIXES | HEADER_SUFFIXES
        assert not re.search(hook["files"], "k.cu.txt")


def test_the_hooks_through_pre_commit(repository, tmp_path):
    square = HIP + CUBE.replace("3.0", "2.0")
    work = lay_out(tmp_path / "work", {"plain.cpp": "int main() {}\n"})
    commit_all(work)
    lay_out(work, {"k.hip": square, "plain.cpp": "int main() { return 0; }\n"})
    git(work, "add", "-A")
    (tools := tmp_path / "tools").mkdir()
    for tool in Path(shutil.which("git")).parent.iterdir():
        if not re.search("nvcc|hipcc|clang|icpx", tool.name):
            (tools / tool.name).symlink_to(tool)
    pre_commit = (sys.executable, "-m", "pre_commit")
    # pip reads 0 as "do not compile", which saves most of the install's time.
    common = {"PRE_COMMIT_HOME": str(tmp_path / "hooks"), "PIP_NO_COMPILE": "0"}
    bare = common | {"PATH": str(tools), "REGFIX_TOOLCHAINS_DIR": str(tools)}

    shown = run(*pre_commit, "try-repo", repository, "regfix-fix", cwd=work, status=1, **bare)
    assert "files were modified by this hook" in shown
    assert (work / "k.hip").read_text() == square.replace("pow(x, 2.0)", "x * x")

    # The other hooks as the manifest gives them, but with this regfix, which saves an install.
    manifest = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text())
    hooks = [hook | {"language": "system"} for hook in manifest if hook["id"] != "regfix-fix"]
    config = {"repos": [{"repo": "local", "hooks": hooks}]}
    common["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    lay_out(work, {".pre-commit-config.yaml": yaml.safe_dump(config)})
    record = ("report", ".", "--arch", "gfx90a", "--write-baseline", "regfix-baseline.json")
    run(sys.executable, "-m", "regfix", *record, cwd=work)
    git(work, "add", "-A")
    assert run(*pre_commit, "run", cwd=work, **common).count("Passed") == 2

    table = "double t[64] = {}; t[(int)x] = 1; x = t[(int)in[1]];\n    out["
    lay_out(work, {"k.hip": square.replace("out[", table)})
    git(work, "add", "-A")
    shown = run(*pre_commit, "run", cwd=work, status=1, **common)
    assert "pow-integer" in shown
    assert "more scratch" in shown
