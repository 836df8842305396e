"""Writes to the user's files: all of a patch, or none of it."""

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from regfix.errors import RegfixError
from regfix.plan.journal import Rewrite, journalled, overwrite, undo
from regfix.plan.patch import Patch
from regfix.project.files import FOLDER, describe, display, read_bytes
from regfix.system.cancel import checkpoint
from regfix.system.shutdown import FINISH_FIRST

_ANYONE_WRITES = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def write_patch(patch: Patch, home: Path) -> None:
    """In place, which keeps links, owners and attributes. The journal in `home` covers a kill."""
    rewrites = _by_real_path(patch)
    if not rewrites:
        return
    with FINISH_FIRST:
        checkpoint()
        for rewrite in rewrites:
            _check(rewrite)
        home = home if os.access(home, os.W_OK) else rewrites[0].path.parent
        path = home / FOLDER
        try:
            with journalled(home, rewrites):
                try:
                    for path, _, after in rewrites:
                        overwrite(path, after)
                except BaseException:
                    undo(rewrites)
                    raise
        except OSError as error:
            is_whole = all(read_bytes(each.path) == each.before for each in rewrites)
            state = "no file was changed" if is_whole else "the next run will undo the rest"
            raise RegfixError(
                f"cannot write {display(path)}: {describe(error)}; {state}"
            ) from error


def make_folder(root: Path) -> None:
    """The one for our own files, which git is to ignore."""
    write_file(root / FOLDER / ".gitignore", b"*\n")


def write_file(path: Path, data: bytes) -> None:
    """Replaces one of our own files in a single step."""
    real = path.resolve()
    try:
        if real.exists() and not real.is_file():  # such as /dev/stdout
            path.write_bytes(data)
            return
        real.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".regfix-", dir=real.parent) as folder:
            (draft := Path(folder, real.name)).touch()
            overwrite(draft, data)
            if real.exists():
                with suppress(PermissionError):  # only root may give a file away
                    os.chown(draft, -1, real.stat().st_gid)
                    os.chown(draft, real.stat().st_uid, -1)
                shutil.copymode(real, draft)
            draft.replace(real)
    except OSError as error:
        raise RegfixError(f"cannot write {display(path)}: {describe(error)}") from error


def _by_real_path(patch: Patch) -> list[Rewrite]:
    rewrites: dict[object, Rewrite] = {}
    for file in patch:
        path = file.path.resolve()
        identity = (path.stat().st_dev, path.stat().st_ino) if path.exists() else path
        if (
            rewrites.setdefault(identity, Rewrite(path, file.before, file.after)).after
            != file.after
        ):
            raise RegfixError(f"{display(file.path)}: has different edits under another name")
    return [rewrite for rewrite in rewrites.values() if rewrite.after != rewrite.before]


def _check(rewrite: Rewrite) -> None:
    path = rewrite.path
    if read_bytes(path) != rewrite.before:
        raise RegfixError(f"{display(path)}: changed while regfix ran; no file was changed")
    # Root may write to anything.
    if not (path.stat().st_mode & _ANYONE_WRITES and os.access(path, os.W_OK)):
        raise RegfixError(f"{display(path)}: is read-only; no file was changed")
