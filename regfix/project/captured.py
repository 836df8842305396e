"""Where `regfix capture` keeps its database, and whether the one there is this user's own."""

import os
import shutil
from pathlib import Path

from regfix.project.database import NAME
from regfix.project.files import FOLDER, real
from regfix.project.git import git_names, git_root


def capture_path(root: Path) -> Path:
    return real(root) / FOLDER / NAME


def origin_path(root: Path) -> Path:
    """Holds the name of the root in which the capture was made."""
    return capture_path(root).with_name("captured-in")


def own_capture(root: Path) -> Path | None:
    """One that came with the folder would run a stranger's programs, or read another checkout."""
    path, origin = capture_path(root), origin_path(root)
    if not (path.is_file() and origin.is_file() and os.access(origin, os.R_OK)):
        return None
    return None if _is_tracked(root) or origin.read_bytes() != bytes(real(root)) else path


def _is_tracked(root: Path) -> bool:
    if not (git_root(root) and shutil.which("git")):
        return False
    # The folder itself is listed if it is a link or a submodule.
    return not {FOLDER, f"{FOLDER}/{NAME}"}.isdisjoint(git_names(root, "ls-files", "-z", FOLDER))
