"""The editor's open files, and the projects that they make with the files on disk."""

import codecs
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.uris import to_fs_path

from regfix.errors import RegfixError
from regfix.plan.patch import FilePatch, Patch
from regfix.project.config import find_root, load_settings
from regfix.project.database import Database
from regfix.project.files import canonical, display, read_bytes
from regfix.project.project import Project
from regfix.server.positions import Positions, decode, encode
from regfix.server.trust import UntrustedProject


@dataclass(frozen=True, eq=False)
class Document:
    """One version of an open file. The editor has decoded it, so `data` is always UTF-8."""

    uri: str
    path: Path
    version: int
    data: bytes
    position_encoding: str

    @cached_property
    def positions(self) -> Positions:
        return Positions(self.data, self.position_encoding)


@dataclass(frozen=True)
class Snapshot:
    """A document with the others as they stood. Safe to hand to another thread."""

    document: Document
    buffers: Mapping[Path, bytes]
    trusted_folders: tuple[Path, ...]

    def project(
        self, open_database: Callable[[Path], Database] = Database, **overrides: Any
    ) -> Project:
        """`overrides` are fields of `Settings`."""
        root = find_root(self.document.path)
        is_trusted = any(root.is_relative_to(folder) for folder in self.trusted_folders)
        kind = Project if is_trusted else UntrustedProject
        return kind(root, replace(load_settings(root), **overrides), self.buffers, open_database)


@dataclass
class Workspace:
    position_encoding: str
    trusted_folders: tuple[Path, ...]
    documents: dict[str, Document] = field(default_factory=dict)

    def put(self, uri: str, version: int, text: str) -> Document | None:
        """None for text that has no place on disk, and so no project."""
        if (path := to_fs_path(uri)) is None:
            return None
        self.documents[uri] = Document(
            uri, canonical(Path(path)), version, encode(text), self.position_encoding
        )
        return self.documents[uri]

    def snapshot(self, document: Document) -> Snapshot:
        buffers = {each.path: each.data for each in (*self.documents.values(), document)}
        return Snapshot(document, buffers, self.trusted_folders)

    def require_unchanged(self, texts: Mapping[Path, bytes]) -> None:
        for path, data in texts.items():
            document = self._open_at(path)
            if data != (document.data if document else read_bytes(path)):
                raise RegfixError(f"{display(path)} has changed since the edit was worked out")

    def edits(self, patch: Patch) -> list[types.TextDocumentEdit]:
        """Raises unless the patch was made for the text as it now stands."""
        self.require_unchanged({file.path: file.before for file in patch})
        return [self._edit(file) for file in patch]

    def _edit(self, file: FilePatch) -> types.TextDocumentEdit:
        document = self._open_at(file.path)
        positions = document.positions if document else self._positions_on_disk(file)
        uri, version = (document.uri, document.version) if document else (file.path.as_uri(), None)
        named = types.OptionalVersionedTextDocumentIdentifier(uri=uri, version=version)
        edits = [
            types.TextEdit(positions.range(each.start, each.end), decode(each.text))
            for each in file.replacements
        ]
        return types.TextDocumentEdit(named, edits)

    def _positions_on_disk(self, file: FilePatch) -> Positions:
        try:
            file.before.decode()
        except UnicodeDecodeError as error:
            raise RegfixError(
                f"{display(file.path)} is not UTF-8, so only the editor knows its characters; "
                "open it, then try again"
            ) from error
        mark = len(codecs.BOM_UTF8) if file.before.startswith(codecs.BOM_UTF8) else 0
        return Positions(file.before, self.position_encoding, hidden=mark)

    def _open_at(self, path: Path) -> Document | None:
        return next((each for each in self.documents.values() if each.path == path), None)
