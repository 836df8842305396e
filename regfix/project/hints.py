"""What to try when a file does not compile for want of its build's flags."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from regfix.project.captured import capture_path
from regfix.project.database import NAME
from regfix.project.files import FOLDER, display, real
from regfix.project.includes import search_path
from regfix.project.unit import Unit

_USUAL_FOLDERS = (FOLDER, "build", ".", f"build/{FOLDER}")
KEEP_FOLDERS = "capture a build that keeps them, such as pip's with --no-build-isolation"


def hint(unit: Unit, root: Path, build_path: Path | None, is_listed: bool) -> str:
    is_captured = build_path == capture_path(root)
    if is_listed:
        lost = [folder for folder in include_folders(unit.flags) if not folder.exists()]
        if lost and is_captured:
            return f"Include folders of the capture are gone ({first_of(lost)}); {KEEP_FOLDERS}."
        return ""
    in_use = {real(build_path), real(build_path / NAME)} if build_path else set()
    for path in (root / folder / NAME for folder in _USUAL_FOLDERS):
        if os.path.isfile(path) and real(path) not in in_use:  # noqa: PTH113 (it never raises)
            option = f"-p {shlex.quote(display(path.parent))}"
            return f"{display(path)} was not used; `{option}` takes the flags from it."
    if is_captured:
        return f"The capture lacks {display(unit.path)}; capture a build that compiles it."
    if not (build_path or unit.flags):
        return "If it needs its build's flags, record them: `regfix capture -- make`."
    return ""


def include_folders(flags: Sequence[str]) -> list[Path]:
    search = search_path(flags, Path("/"))
    return [*search.quoted, *search.user, *search.system]


def first_of(paths: Sequence[Path]) -> str:
    return display(paths[0]) + f" and {len(paths) - 1} more" * (len(paths) > 1)
