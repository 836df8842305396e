"""All that a patch's proofs and figures rest on, and whether it still holds."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from regfix.errors import RegfixError
from regfix.plan.patch import Patch
from regfix.project.config import CONFIG_NAME
from regfix.project.discovery import Listing, walk
from regfix.project.files import display, is_script
from regfix.project.project import Project
from regfix.system import cache


@dataclass(frozen=True)
class Evidence:
    """Names are relative to a root, so it can move to another checkout."""

    # The SHA-256 of each file that is edited, or that the edits were judged by.
    digests: Mapping[str, str] = field(default_factory=dict)
    # For each project, the other folders in which a new source would void the proofs too.
    searched: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def difference(self, root: Path, trusted: Collection[Path] = ()) -> tuple[Path, str] | None:
        """A file, and whether it "has changed" or "is new". The caller checks those `trusted`."""
        for name, digest in sorted(self.digests.items()):
            path = absolute(root, name)
            if path not in trusted and not (
                path.is_file() and cache.file_digest(str(path)) == digest
            ):
                return path, "has changed"
        for name, folders in self.searched.items():
            listing = Listing(absolute(root, name), frozenset(absolute(root, f) for f in folders))
            for path in sorted(_found(listing)):
                if os.path.relpath(path, root) not in self.digests:
                    return path, "is new"
        return None


def evidence_for(root: Path, patch: Patch, project: Project) -> Evidence:
    """Proofs read the whole project, so any edit rests on all of it."""
    if not patch:
        return Evidence()
    name, listing = partial(os.path.relpath, start=root), project.listing()
    paths = {*project.sources(), *project.settings_files(), *_found(listing)}
    texts = project.texts(paths) | {file.path: file.before for file in patch}
    unread = [path for path in sorted(paths - texts.keys()) if path.is_file()]
    digests = {path: cache.file_digest(str(path)) for path in unread}
    for path in unread:
        if cache.changed_since([str(path)], project.started_ns):
            raise RegfixError(f"{display(path)} changed while regfix ran")
    digests |= {path: cache.digest(data) for path, data in texts.items()}
    return Evidence(
        {name(path): digest for path, digest in digests.items()},
        {name(listing.root): tuple(sorted(map(name, listing.folders)))},
    )


def absolute(root: Path, name: str) -> Path:
    return Path(os.path.normpath(root / name))


def _found(listing: Listing) -> set[Path]:
    def is_read(path: Path) -> bool:
        return is_script(path) or path.name == CONFIG_NAME

    found = {*listing.sources(), *walk(listing.root, listing.root, is_read)}
    return {path for path in (*found, listing.root / CONFIG_NAME) if path.is_file()}
