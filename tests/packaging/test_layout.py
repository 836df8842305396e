"""What pyproject.toml says of the packages holds."""

import subprocess
import sys
import tomllib
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
SETUP = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["setuptools"]
FOLDERS = {
    ".".join((package, *marker.parent.relative_to(CHECKOUT / folder).parts)): marker.parent
    for package, folder in SETUP["package-dir"].items()
    for marker in (CHECKOUT / folder).rglob("__init__.py")
}


def test_imports_point_one_way():
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_package_is_listed():
    assert sorted(SETUP["packages"]) == sorted(FOLDERS)


def test_every_file_is_shipped():
    folders, patterns = FOLDERS.values(), ["*.py", *SETUP["package-data"]["*"]]
    shipped = {file for folder in folders for each in patterns for file in folder.glob(each)}
    present = {file for folder in folders for file in folder.rglob("*") if file.is_file()}
    assert {file for file in present - shipped if file.suffix != ".pyc"} == set()
