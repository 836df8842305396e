"""Records a patch while it is written, so that the next run can undo one that was cut off."""

import fcntl
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from regfix.project.files import FOLDER, display


class Rewrite(NamedTuple):
    path: Path
    before: bytes
    after: bytes


@contextmanager
def journalled(home: Path, rewrites: Sequence[Rewrite]) -> Iterator[None]:
    """The journal stays for as long as the files are neither all old nor all new."""
    (home / FOLDER).mkdir(exist_ok=True)
    descriptor, name = tempfile.mkstemp(".json", "journal-", home / FOLDER)
    try:
        with os.fdopen(descriptor, "w") as journal:
            _lock(journal)
            files = [(str(r.path), r.before.hex(), r.after.hex()) for r in rewrites]
            json.dump({"identity": _identity(journal), "files": files}, journal)
            journal.flush()
            os.fsync(descriptor)
            yield
    finally:
        if not _is_partial(rewrites):
            _remove(Path(name))


def recover(home: Path) -> list[str]:
    """Undoes what killed runs left half done, and says so."""
    notes = []
    for path in sorted((home / FOLDER).glob("journal-*.json")):
        with suppress(FileNotFoundError, PermissionError), path.open("r+") as journal:
            # Another user's could name any file of this one's.
            if path.stat().st_uid != os.getuid() or not _lock(journal):
                continue
            rewrites = _read(journal)
            if _is_partial(rewrites) and (undone := undo(rewrites)):
                names = ", ".join(map(display, undone))
                notes.append(f"A run was cut off halfway through a patch; restored {names}.")
            _remove(path)
    return notes


def overwrite(path: Path, data: bytes) -> None:
    with path.open("r+b") as stream:
        stream.write(data)
        stream.truncate()
        os.fsync(stream.fileno())


def undo(rewrites: Sequence[Rewrite]) -> list[Path]:
    touched = [rewrite for rewrite in rewrites if _is_touched(rewrite)]
    for rewrite in touched:
        overwrite(rewrite.path, rewrite.before)
    return [rewrite.path for rewrite in touched]


def _is_partial(rewrites: Sequence[Rewrite]) -> bool:
    return any(map(_is_touched, rewrites)) and any(map(_is_unfinished, rewrites))


def _is_touched(rewrite: Rewrite) -> bool:
    data = _content(rewrite)
    return data == rewrite.after or (data != rewrite.before and _is_unfinished(rewrite))


def _is_unfinished(rewrite: Rewrite) -> bool:
    """Old, or new up to a point and old from there. Any other text is the user's own since."""
    data = _content(rewrite)
    if data is None or data == rewrite.after:
        return False
    pairs = enumerate(zip(data, rewrite.after, strict=False))
    written = next((at for at, (a, b) in pairs if a != b), min(len(data), len(rewrite.after)))
    return data[written:] == rewrite.before[written:]


def _content(rewrite: Rewrite) -> bytes | None:
    return rewrite.path.read_bytes() if rewrite.path.is_file() else None


def _read(journal: IO[str]) -> list[Rewrite]:
    """Nothing from one that was itself cut off, or that came with a copy of the project."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        body = json.load(journal)
        files = body["files"] if body["identity"] == _identity(journal) else []
        return [Rewrite(Path(n), bytes.fromhex(old), bytes.fromhex(new)) for n, old, new in files]
    return []


def _identity(journal: IO[str]) -> int:
    return os.fstat(journal.fileno()).st_ino


def _lock(journal: IO[str]) -> bool:
    """False while its writer lives. Some clusters' file systems have no locks."""
    try:
        fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _remove(journal: Path) -> None:
    journal.unlink(missing_ok=True)
    with suppress(OSError):  # unless it holds a plan
        journal.parent.rmdir()
