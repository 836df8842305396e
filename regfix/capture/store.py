"""Adds a build's compiles to the project's capture."""

import fcntl
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from regfix.capture.compiles import Compile
from regfix.errors import RegfixError
from regfix.plan.write import make_folder, write_file
from regfix.project.captured import capture_path, origin_path, own_capture
from regfix.project.database import read_entries
from regfix.project.files import canonical, display, real

Entry = dict[str, Any]


def earlier_entries(root: Path) -> list[Entry]:
    """Raises unless they can be added to."""
    path = capture_path(root)
    if not os.access(path.parent if path.parent.is_dir() else root, os.W_OK):
        raise RegfixError(f"cannot write {display(path)}: its folder is read-only")
    if not os.path.lexists(path):
        return []
    try:
        if not own_capture(root):
            raise RegfixError(f"{display(path)}: was not captured in this folder, or is in git")
        return read_entries(path)
    except RegfixError as error:
        raise RegfixError(f"{error}; move it away, then capture a whole build") from error


def add(root: Path, compiles: Sequence[Compile]) -> int:
    """They replace all earlier entries of their files. Returns how many other files remain."""
    make_folder(root)
    with origin_path(root).open("ab") as origin:
        # Two captures may end at once.
        fcntl.flock(origin, fcntl.LOCK_EX)
        new = {each.source for each in compiles}
        files = ((_file(entry), entry) for entry in earlier_entries(root))
        kept = [(file, entry) for file, entry in files if file not in new and file.exists()]
        entries = [*(entry for _, entry in kept), *map(_entry, compiles)]
        entries.sort(key=lambda entry: (entry["file"], str(entry)))
        lines = ",\n".join(json.dumps(entry, ensure_ascii=False) for entry in entries)
        if not capture_path(root).exists():
            origin.truncate(0)
            origin.write(bytes(real(root)))
            origin.flush()
        write_file(capture_path(root), f"[\n{lines}\n]\n".encode("utf-8", "surrogateescape"))
    return len({file for file, _ in kept})


def _file(entry: Entry) -> Path:
    return canonical(Path(entry["directory"], entry["file"]))


def _entry(compile: Compile) -> Entry:
    return {
        "file": str(compile.source),
        "directory": str(compile.directory),
        "arguments": compile.words,
    }
