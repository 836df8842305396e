"""`regfix clean`."""

import shutil
from pathlib import Path

from regfix.cli.streams import print_lines
from regfix.plan.stored import FOLDER
from regfix.project.config import find_root
from regfix.project.files import display
from regfix.system import cache


def clean() -> None:
    """Remove the saved plan and the cached compiler reports."""
    folder = find_root(Path.cwd()) / FOLDER
    removed = [f"{cache.clear() / 2**20:.1f} MiB of cached reports"]
    if folder.is_dir() and not folder.is_symlink():
        shutil.rmtree(folder)
        removed.insert(0, f"{display(folder)}/")
    print_lines([f"Removed {' and '.join(removed)}."])
