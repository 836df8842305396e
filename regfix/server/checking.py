"""Diagnostics, in two passes.

The quick pass shows what the rules nominate, by syntax alone, in the functions that an edit
touched; what was found on other lines moves with the text. When the typing pauses, the full pass
asks clang.
"""

import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from lsprotocol import types

from regfix.engine.check import check, nominated
from regfix.engine.results import Diagnostic
from regfix.errors import RegfixError
from regfix.plan.patch import Patch
from regfix.project.database import Database
from regfix.server.background import Lane, Tasks
from regfix.server.difference import difference
from regfix.server.editor import Editor
from regfix.server.outline import Outline, outline
from regfix.server.workspace import Document, Snapshot, Workspace

PAUSE_SECONDS = 0.4

# A large one takes seconds to read. The full pass reads it anew, and so corrects a stale one.
_kept_database = lru_cache(maxsize=4)(Database)


@dataclass(frozen=True)
class Findings:
    document: Document
    outline: Outline
    # Their patches are for this text only after a full pass.
    diagnostics: tuple[Diagnostic, ...] = ()
    is_full: bool = False
    safe_fixes: Patch = ()


class Checker:
    def __init__(self, editor: Editor, workspace: Workspace) -> None:
        self._editor = editor
        self._workspace = workspace
        self._quick_lane, self._full_lane = self.lanes = Lane(), Lane()
        self._quick = Tasks(editor.report_failure)
        self._full = Tasks(editor.report_failure)
        self._findings: dict[str, Findings] = {}
        self._hurry: dict[str, asyncio.Event] = {}

    def check(self, document: Document) -> None:
        self._full.cancel(document.uri)
        self._hurry[document.uri] = asyncio.Event()
        self._quick.start(document.uri, self._quick_pass(document))

    def forget(self, uri: str) -> None:
        self._quick.cancel(uri)
        self._full.cancel(uri)
        self._findings.pop(uri, None)
        self._hurry.pop(uri, None)
        self._editor.publish(uri, [])

    def affected_by(self, document: Document) -> list[Document]:
        """Itself, then the open documents that include it."""
        return [document] + [
            self._workspace.documents[uri]
            for uri, findings in self._findings.items()
            if uri != document.uri and document.path in findings.outline.headers
        ]

    async def findings(self, uri: str) -> Findings | None:
        """For the text as it now stands; None if it could not be checked."""
        await self._quick.wait(uri)
        return self._findings.get(uri)

    async def full_findings(self, uri: str, *, hurry: bool) -> Findings | None:
        """With `hurry`, the full pass does not wait for a pause."""
        while uri in self._quick or uri in self._full:
            if hurry:
                self._hurry[uri].set()
            await self._quick.wait(uri)
            await self._full.wait(uri)
        findings = self._findings.get(uri)
        return findings if findings and findings.is_full else None

    async def _quick_pass(self, document: Document) -> None:
        snapshot, earlier = self._workspace.snapshot(document), self._findings.get(document.uri)
        try:
            findings = await self._quick_lane.run(lambda: _look_quickly(snapshot, earlier))
        except Exception:
            self._findings.pop(document.uri, None)
            self._publish(document, ())
            raise
        self._show(findings)
        self._full.start(document.uri, self._full_pass(snapshot, findings))

    async def _full_pass(self, snapshot: Snapshot, quick: Findings) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PAUSE_SECONDS):
                await self._hurry[snapshot.document.uri].wait()
        findings, errors = await self._full_lane.run(lambda: _look_fully(snapshot, quick))
        for error in errors:
            self._editor.log(error)
        self._show(findings)

    def _show(self, findings: Findings) -> None:
        self._findings[findings.document.uri] = findings
        self._publish(findings.document, findings.diagnostics)

    def _publish(self, document: Document, diagnostics: Iterable[Diagnostic]) -> None:
        described = [describe(document, each) for each in diagnostics]
        self._editor.publish(document.uri, described, document.version)


def describe(document: Document, diagnostic: Diagnostic) -> types.Diagnostic:
    safe = diagnostic.patch and not diagnostic.change.assumption
    return types.Diagnostic(
        range=document.positions.range(diagnostic.span.start, diagnostic.span.end),
        message=diagnostic.change.reason,
        severity=types.DiagnosticSeverity.Warning if safe else types.DiagnosticSeverity.Information,
        code=diagnostic.change.rule,
        source="regfix",
    )


def _look_quickly(snapshot: Snapshot, earlier: Findings | None) -> Findings:
    document, project = snapshot.document, snapshot.project(_kept_database, unsafe_fixes=False)
    if project.excluded(document.path):
        return Findings(document, Outline())
    try:
        kernels = outline(project, document.path)
    except RegfixError:  # past a limit; the full pass logs which
        return Findings(document, Outline())
    edit = difference(earlier.document.data if earlier else b"", document.data)
    carried = [
        replace(diagnostic, span=span)
        for diagnostic in (earlier.diagnostics if earlier else ())
        if (span := edit.moved(diagnostic.span))
    ]
    fresh = nominated(project, document.path, edit.touches)
    return Findings(document, kernels, _distinct(document, [*fresh, *carried]))


def _look_fully(snapshot: Snapshot, quick: Findings) -> tuple[Findings, list[str]]:
    # Editors fix all on save, unseen, so no setting may let an unsafe fix into that patch.
    document, project = snapshot.document, snapshot.project(unsafe_fixes=False)
    paths = [] if project.excluded(document.path) else [document.path]
    checked = check(project, paths)
    diagnostics = _distinct(document, checked.diagnostics)
    return Findings(document, quick.outline, diagnostics, True, checked.patch), checked.errors


def _distinct(document: Document, diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    own = {(d.span, d.change.rule): d for d in diagnostics if d.span.path == document.path}
    return tuple(own[key] for key in sorted(own))
