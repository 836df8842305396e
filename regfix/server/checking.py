"""Diagnostics: from the syntax at once, then with libclang when the typing pauses."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lsprotocol import types

from regfix.engine.check import check
from regfix.engine.results import Checked, Diagnostic
from regfix.errors import RegfixError
from regfix.project.project import Project
from regfix.server.background import Lane, Tasks
from regfix.server.editor import Editor
from regfix.server.outline import Outline, outline
from regfix.server.workspace import Document, Snapshot, Workspace
from regfix.source.edit import Span

PAUSE_SECONDS = 0.4


@dataclass(frozen=True)
class Findings:
    document: Document
    outline: Outline
    checked: Checked


class Checker:
    def __init__(self, editor: Editor, workspace: Workspace) -> None:
        self._editor = editor
        self._workspace = workspace
        self._quick_lane, self._full_lane = self.lanes = Lane(), Lane()
        self._quick = Tasks(editor.report_failure)
        self._full = Tasks(editor.report_failure)
        self._findings: dict[str, Findings] = {}
        # What only libclang could find. It stays on show until libclang has looked again.
        self._kept: dict[str, list[Diagnostic]] = {}
        self._awaited: dict[str, asyncio.Event] = {}

    def check(self, document: Document) -> None:
        self._full.cancel(document.uri)
        self._awaited[document.uri] = asyncio.Event()
        self._quick.start(document.uri, self._quick_pass(document))

    def forget(self, uri: str) -> None:
        self._quick.cancel(uri)
        self._full.cancel(uri)
        for table in (self._findings, self._kept, self._awaited):
            table.pop(uri, None)
        self._editor.server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(uri, [])
        )

    def affected_by(self, document: Document) -> list[Document]:
        """Itself, then the open documents that include it."""
        return [document] + [
            self._workspace.documents[uri]
            for uri, findings in self._findings.items()
            if uri != document.uri and document.path in findings.outline.headers
        ]

    async def findings(self, uri: str, *, complete: bool = False) -> Findings | None:
        """For the text as it now stands; None if it could not be checked."""
        while uri in self._quick or (complete and uri in self._full):
            await self._quick.wait(uri)
            if complete and uri in self._full:
                self._awaited[uri].set()
                await self._full.wait(uri)
        return self._findings.get(uri)

    async def _quick_pass(self, document: Document) -> None:
        snapshot = self._workspace.snapshot(document)
        try:
            findings = await self._quick_lane.run(lambda: _find(snapshot, complete=False))
        except Exception:
            self._findings.pop(document.uri, None)
            self._publish(document, [])
            raise
        if earlier := self._findings.get(document.uri):
            kept = self._kept.get(document.uri, [])
            self._kept[document.uri] = list(_moved(kept, earlier.document.data, document.data))
        self._show(findings)
        self._full.start(document.uri, self._full_pass(snapshot, findings))

    async def _full_pass(self, snapshot: Snapshot, quick: Findings) -> None:
        uri = snapshot.document.uri
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._awaited[uri].wait(), PAUSE_SECONDS)
        findings = await self._full_lane.run(lambda: _find(snapshot, complete=True))
        found_quickly = set(map(_identity, quick.checked.diagnostics))
        self._kept[uri] = [
            each for each in findings.checked.diagnostics if _identity(each) not in found_quickly
        ]
        for error in findings.checked.errors:
            self._editor.log(error)
        self._show(findings)

    def _show(self, findings: Findings) -> None:
        uri = findings.document.uri
        self._findings[uri] = findings
        shown = [*self._kept.get(uri, []), *findings.checked.diagnostics]
        self._publish(findings.document, list({_identity(each): each for each in shown}.values()))

    def _publish(self, document: Document, diagnostics: list[Diagnostic]) -> None:
        in_order = sorted(diagnostics, key=_identity)
        self._editor.server.text_document_publish_diagnostics(
            types.PublishDiagnosticsParams(
                document.uri, [describe(document, each) for each in in_order], document.version
            )
        )


def describe(document: Document, diagnostic: Diagnostic) -> types.Diagnostic:
    safe = diagnostic.patch and not diagnostic.change.assumption
    return types.Diagnostic(
        range=document.positions.range(diagnostic.span.start, diagnostic.span.end),
        message=diagnostic.change.reason,
        severity=types.DiagnosticSeverity.Warning if safe else types.DiagnosticSeverity.Information,
        code=diagnostic.change.rule,
        source="regfix",
    )


def _find(snapshot: Snapshot, *, complete: bool) -> Findings:
    document, project = snapshot.document, snapshot.project()
    # Editors fix all on save, unseen, so no setting may let an unsafe fix into that patch.
    project.settings = replace(project.settings, unsafe_fixes=False)
    if project.excluded(document.path):
        return Findings(document, Outline(), Checked())
    checked = check(project, [document.path], libclang=complete)
    checked.diagnostics = [each for each in checked.diagnostics if each.span.path == document.path]
    return Findings(document, _outline_if_readable(project, document), checked)


def _outline_if_readable(project: Project, document: Document) -> Outline:
    try:
        return outline(project, document.path)
    except RegfixError:  # `check` has the same error
        return Outline()


def _identity(diagnostic: Diagnostic) -> tuple[Span, str]:
    return diagnostic.span, diagnostic.change.rule


def _moved(diagnostics: list[Diagnostic], old: bytes, new: bytes) -> Iterator[Diagnostic]:
    """Those that lie wholly before or after the edit, at their new places."""
    growth = len(new) - len(old)
    for diagnostic in diagnostics:
        span = diagnostic.span
        if new.startswith(old[: span.end + 1]):
            yield diagnostic
        elif new.endswith(old[max(span.start - 1, 0) :]):
            yield replace(diagnostic, span=Span(span.path, span.start + growth, span.end + growth))
