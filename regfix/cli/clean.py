"""`regfix clean`."""

import shutil
from pathlib import Path

from regfix.cli.streams import print_lines
from regfix.plan.store import discard_plan
from regfix.project.captured import capture_path
from regfix.project.config import find_root
from regfix.project.files import FOLDER, display
from regfix.system import cache


def clean() -> None:
    """Remove the saved plan and the cached compiler reports. A capture stays."""
    root = find_root(Path.cwd())
    folder, kept = root / FOLDER, []
    removed = [f"{cache.clear() / 2**20:.1f} MiB of cached reports"]
    if folder.is_dir() and not folder.is_symlink():
        # Only a whole build could bring it back.
        if capture_path(root).exists():
            discard_plan(root)
            removed.insert(0, "any saved plan")
            kept = [f"Kept the capture, {display(capture_path(root))}."]
        else:
            shutil.rmtree(folder)
            removed.insert(0, f"{display(folder)}/")
    print_lines([f"Removed {' and '.join(removed)}.", *kept])
