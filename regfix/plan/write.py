"""Writes to the user's files: all of a patch, or none of it."""

import os
import shutil
import stat
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from regfix.errors import RegfixError
from regfix.plan.patch import FilePatch, Patch
from regfix.project.files import describe, display, read_bytes
from regfix.system.cancel import checkpoint
from regfix.system.shutdown import FINISH_FIRST

_ANYONE_WRITES = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def write_patch(patch: Patch) -> None:
    """Whatever needs disk space is done first, so that both committing and undoing only rename."""
    files = _by_real_path(patch)
    with FINISH_FIRST, ExitStack() as scratch:
        checkpoint()
        staged = {}
        for path, file in files.items():
            try:
                _check(path, file)
                staged[path] = (_beside(path, file.after, scratch), _backup(path, file, scratch))
            except OSError as error:
                raise _failure(path, error) from error
        _commit(staged)


def write_file(path: Path, data: bytes) -> None:
    """Replaces one of our own files in a single step."""
    real = path.resolve()
    try:
        if real.exists() and not real.is_file():  # such as /dev/stdout
            path.write_bytes(data)
            return
        real.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as scratch:
            _beside(real, data, scratch).replace(real)
    except OSError as error:
        raise RegfixError(f"cannot write {display(path)}: {describe(error)}") from error


def _by_real_path(patch: Patch) -> dict[Path, FilePatch]:
    files: dict[Path, FilePatch] = {}
    for file in patch:
        if files.setdefault(file.path.resolve(), file).after != file.after:
            raise RegfixError(f"{display(file.path)}: has different edits under another name")
    return {path: file for path, file in files.items() if file.after != file.before}


def _check(path: Path, file: FilePatch) -> None:
    if read_bytes(path) != file.before:
        raise RegfixError(f"{display(path)}: changed while regfix ran; no file was changed")
    # A rename would pass over the file's mode, and root may write to anything.
    if not (path.stat().st_mode & _ANYONE_WRITES and os.access(path, os.W_OK)):
        raise RegfixError(f"{display(path)}: is read-only; no file was changed")


def _beside(path: Path, data: bytes, scratch: ExitStack) -> Path:
    """A new file in the folder of `path`, with its mode and owner."""
    folder = scratch.enter_context(tempfile.TemporaryDirectory(prefix=".regfix-", dir=path.parent))
    copy = Path(folder, path.name)
    with copy.open("wb") as stream:
        stream.write(data)
        stream.flush()
        os.fsync(stream.fileno())
    if path.exists():
        with suppress(PermissionError):  # only root may give a file away
            os.chown(copy, -1, path.stat().st_gid)
            os.chown(copy, path.stat().st_uid, -1)
        shutil.copymode(path, copy)
    return copy


def _backup(path: Path, file: FilePatch, scratch: ExitStack) -> Path:
    copy = _beside(path, file.before, scratch)
    shutil.copystat(path, copy)
    return copy


def _commit(staged: dict[Path, tuple[Path, Path]]) -> None:
    with ExitStack() as undo:
        for path, (new, old) in staged.items():
            undo.callback(_restore, path, new, old)
            try:
                new.replace(path)
            except OSError as error:
                raise _failure(path, error) from error
        undo.pop_all()


def _restore(path: Path, new: Path, old: Path) -> None:
    if not new.exists():
        old.replace(path)


def _failure(path: Path, error: OSError) -> RegfixError:
    return RegfixError(f"cannot write {display(path)}: {describe(error)}; no file was changed")
